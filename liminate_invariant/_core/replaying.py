"""Judges the recorded cycles of a run under other rules."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace

from .._contract import Rules
from .._models.reports import CycleReport
from .cycle import close_cycle
from .plan import plan_for
from .sampling import ClaimEvaluator
from .state import NOT_JUDGED, Cycle, SamplingSlot, State, TrustedSlot


def states_under(
    rules: Rules, recorded: State, trusted: TrustedSlot, history: Iterable[CycleReport]
) -> Iterator[State]:
    """Yield the state after each recorded cycle, as it would have been under `rules`.

    The same object is changed and yielded each time, so read it before taking the next.
    """
    plan = plan_for(rules)
    probes = {name: recorded.sampling.probes[old] for name, old in rules.probes.items()}
    state = State(
        recorded.run_id,
        recorded.run_date,
        # No stall is called here, so none needs the further samples that would confirm it.
        recorded.policy | {"stall_after": sys.maxsize, "acquisition_budget": None},
        phase="probing",
        progress=[NOT_JUDGED] * len(rules.claims),
        sampling=SamplingSlot(probes),
        trusted=trusted,
    )
    for report in history:
        if recorded.guard is not None:
            calls = tuple(call for call in recorded.calls if call.cycle <= report.cycle)
            state.guard = replace(recorded.guard, calls=calls)
        state.cycle = Cycle(
            report.cycle,
            report.answer,
            report.problem,
            report.declined,
            report.validated,
            omissions=report.omissions,
            samples={name: report.samples.get(old, []) for name, old in rules.probes.items()},
        )
        close_cycle(plan, state, ClaimEvaluator(plan, state), None, out_of_time=False)
        yield state
