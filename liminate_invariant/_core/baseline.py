"""The baseline phase: what is measured once, before the agent is first asked.

A stateful probe begins, and each `NAME-before` takes the samples that then stand in every cycle.
They go one at a time, in the order in which they were given, since one may write what the next
reads.
"""

import heapq
from collections.abc import Iterator
from dataclasses import replace
from graphlib import TopologicalSorter

from .._contract import Rules
from .._models.probe import ProbeContext
from .messages import Measured
from .sampling import ProbeSamples
from .state import State


def baseline_order(state: State) -> Iterator[str]:
    """The probes whose baseline is not complete, each as soon as those in its `after` are past."""
    specs = state.sampling.probes
    owed = [name for name in specs if owes_baseline(state, name)]
    places = {name: place for place, name in enumerate(owed)}
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for name, place in places.items():
        sorter.add(place, *(places[other] for other in specs[name].after if other in places))
    sorter.prepare()
    ready: list[int] = []
    while sorter.is_active():
        for place in sorter.get_ready():
            heapq.heappush(ready, place)
        first = heapq.heappop(ready)
        yield owed[first]
        sorter.done(first)


def owes_baseline(state: State, name: str) -> bool:
    spec = state.sampling.probes[name]
    if spec.baseline_of is None:
        return spec.stateful and name not in state.sampling.probe_states
    usable = sum(sample.error is None for sample in state.sampling.baseline.get(name, ()))
    return usable < (spec.samples or 1)


def take_baseline(rules: Rules, state: State, measured: Measured) -> str | None:
    """Keep a sample. If it shows that there can be no baseline, say why."""
    name, sample = measured.probe, measured.sample
    if state.sampling.probes[name].stateful:
        if sample.error is not None:
            return f"{name}: {sample.error.message}\n{sample.detail or ''}".strip()
        keep_probe_state(state, measured)
        return None
    baseline = state.sampling.baseline
    samples = [*baseline.get(name, ()), sample]
    state.sampling = replace(state.sampling, baseline=baseline | {name: samples})
    series = ProbeSamples(name, rules)
    for taken in samples:
        series.add(taken)
    return series.broken or series.waiting


def keep_probe_state(state: State, measured: Measured) -> None:
    sampling, name = state.sampling, measured.probe
    state.sampling = replace(
        sampling,
        probe_states=sampling.probe_states | {name: measured.state},
        outdated=tuple(other for other in sampling.outdated if other != name),
    )


def context_for(rules: Rules, state: State, name: str) -> ProbeContext | None:
    if not state.sampling.probes[name].stateful:
        return None
    return ProbeContext(
        state.cycle.number,
        state.sampling.probe_states.get(name),
        frozenset(rules.inputs[name].fields) or None,
        state.policy["stabilization_k"],
        state.sequential_test([name]),
        max(state.policy["stabilization_k"], state.policy["confirm_samples"]),
        has_goal=bool(state.goal),
    )
