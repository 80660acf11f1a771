"""Refuses a stored state that does not fit its contract and its history.

A checksum shows damage only since it was made, and a stored result is sealed on demand.
"""

from collections.abc import Sequence
from typing import get_args

from .._contract import Rules, with_handlers
from .._models.effect_notes import mode_of
from .._models.effects import CallMode
from .._models.errors import CheckpointError, InvariantError
from .._models.policy import DEFAULT_POLICY
from .._models.reports import CycleReport
from .._models.verdicts import ClaimState
from .baseline import owes_baseline
from .state import State

_MISMATCH = "The run's stored state does not match its contract and history."


def check_history(state: State, history: Sequence[CycleReport]) -> None:
    if state.policy.keys() != DEFAULT_POLICY.keys():
        raise CheckpointError(_MISMATCH)
    if any(mode_of(call) not in get_args(CallMode) for call in state.all_calls):
        raise CheckpointError(_MISMATCH)
    if any(decision.admitted != bool(decision.handler) for decision in state.narratia.decisions):
        raise CheckpointError(_MISMATCH)
    if state.phase == "baseline" and not history and not state.cycle.number:
        return
    if not (_cycles_fit(state, history) and _samples_fit(state, history)):
        raise CheckpointError(_MISMATCH)


def _cycles_fit(state: State, history: Sequence[CycleReport]) -> bool:
    cycle = state.cycle
    for number, report in enumerate(history, start=1):
        if report.cycle != number:
            return False
    if state.phase == "asking":
        return cycle.number == len(history) + 1 and cycle.progress_before is None
    if state.phase in ("reporting", "consulting"):
        return bool(history) and cycle.number == len(history)
    return False


def _samples_fit(state: State, history: Sequence[CycleReport]) -> bool:
    probes = state.sampling.probes.keys()
    if state.cycle.samples.keys() != probes:
        return False
    for report in history:
        if report.cycle >= state.judged_from and report.samples.keys() != probes:
            return False
    return not any(owes_baseline(state, name) for name in probes)


def check_progress(rules: Rules, state: State) -> None:
    try:
        names = [claim.name for claim in with_handlers(rules, state.handlers).claims]
    except InvariantError:
        raise CheckpointError("The checkpoint's admitted rules do not fit its contract.") from None
    if not _progress_fits(names, state):
        raise CheckpointError(_MISMATCH)


def _progress_fits(names: list[str], state: State) -> bool:
    cycle = state.cycle
    if len(names) != len(state.progress):
        return False
    if not all(0 <= claim.passes <= claim.samples for claim in state.all_progress):
        return False
    if cycle.progress_before is not None and len(cycle.progress_before) != len(names):
        return False
    if len(state.history) < state.judged_from:
        return all(claim.state is None for claim in state.all_progress)
    last = state.history[-1]
    for name, claim in zip([*names, *state.checking.checks], state.all_progress, strict=True):
        recorded = last.claim_states.get(name)
        if state.cut_off:
            # Samples taken since then may have belied a pass.
            fits = claim.state is recorded or claim.state is ClaimState.FLAKY
        else:
            fits = claim.state is recorded and recorded is not None
        if not fits:
            return False
    return state.cut_off or cycle.answer == last.answer
