"""The baseline phase: what is measured once, before the agent is first asked.

A stateful probe begins, and each `NAME-before` takes the samples that then stand in every cycle.
They go one at a time, in the order of `State.probes`, since one may write what the next reads.
"""

from collections.abc import Iterator

from .._contract import Rules
from .._models.probe import ProbeContext
from .messages import Measured
from .sampling import ProbeSamples
from .state import State


def baseline_owed(state: State) -> Iterator[str]:
    """The probes whose baseline is not complete, and that wait for no other."""
    owed = [name for name in state.probes if _owes(state, name)]
    return (name for name in owed if set(state.probes[name].after or ()).isdisjoint(owed))


def _owes(state: State, name: str) -> bool:
    spec = state.probes[name]
    if spec.baseline_of is None:
        return spec.stateful and name not in state.probe_states
    usable = sum(sample.error is None for sample in state.baseline.get(name, ()))
    return usable < (spec.samples or 1)


def take_baseline(rules: Rules, state: State, measured: Measured) -> str | None:
    """Keep a sample. If it shows that there can be no baseline, say why."""
    name, sample = measured.probe, measured.sample
    if state.probes[name].stateful:
        if sample.error is not None:
            return f"{name}: {sample.error.message}\n{sample.detail or ''}".strip()
        state.probe_states[name] = measured.state
        return None
    series, samples = ProbeSamples(name, rules), state.baseline.setdefault(name, [])
    samples.append(sample)
    for taken in samples:
        series.add(taken)
    return series.broken or series.waiting


def context_for(rules: Rules, state: State, name: str) -> ProbeContext | None:
    if not state.probes[name].stateful:
        return None
    return ProbeContext(
        state.cycle.number,
        state.probe_states.get(name),
        frozenset(rules.inputs[name].fields) or None,
        state.policy["stabilization_k"],
        state.sequential_test([name]),
        max(state.policy["stabilization_k"], state.policy["confirm_samples"]),
    )
