"""Stores a run's state, and reads a stored one back if it is whole."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter

from pydantic import TypeAdapter, ValidationError

from .._contract import Rules, with_handlers
from .._models.checkpoints import unseal
from .._models.errors import CheckpointError, InvariantError
from .._models.evidence import Findings
from .._models.reports import CycleReport
from .._models.verdicts import ClaimState
from .state import Cycle, State

_STATE = TypeAdapter(State)
_FRACTION = re.compile(r"-?[0-9]{1,2000}(?:/[1-9][0-9]{0,2000})?")
_MISMATCH = "The run's stored state does not match its contract and history."
# Several times as fast as `copy.copy`, on a path that every cycle takes.
_STATE_FIELDS = attrgetter(*State.__dataclass_fields__)
_CYCLE_FIELDS = attrgetter(*Cycle.__dataclass_fields__)


def dump(state: State) -> str:
    """All but the history, which results and reports hold already."""
    return _STATE.dump_json(_without_history(state)).decode()


def dump_later(state: State) -> Callable[[], str]:
    """`dump` of the state as it is now. Few cycles' checkpoints are ever asked for."""
    moment = _without_history(state)
    # Only these are changed in place after a cycle has closed; all else is replaced.
    moment.tracks = [track.copy() for track in state.tracks]
    moment.cycle = Cycle(*_CYCLE_FIELDS(state.cycle))
    moment.cycle.findings = Findings(failures=list(state.cycle.findings.failures))
    moment.decisions, moment.usage_by_member = list(state.decisions), dict(state.usage_by_member)
    return partial(dump, moment)


def _without_history(state: State) -> State:
    shallow = State(*_STATE_FIELDS(state))
    shallow.history = []
    return shallow


def load(stored: str) -> State:
    try:
        state = _STATE.validate_json(stored)
    except ValidationError:
        state = None
    if state is None or not _is_sound(state):
        raise CheckpointError("The run's stored state cannot be read.")
    return state


def _is_sound(state: State) -> bool:
    """What the types of its fields cannot say."""
    books = (one for s in state.books.surfaces.values() for one in (s.sums, s.gains, s.delivered))
    sums = [total for totals in books for total in totals.values()]
    return (
        all(map(_FRACTION.fullmatch, sums))
        and all(spec.samples is None or spec.samples >= 1 for spec in state.probes.values())
        and all(decision.admitted == bool(decision.handler) for decision in state.decisions)
    )


def restore(checkpoint: object) -> tuple[str, State]:
    """The contract's text and the state."""
    contents = unseal(checkpoint)
    state = load(contents.state)
    try:
        state.history = [CycleReport.model_validate_json(report) for report in contents.history]
    except ValidationError:
        raise CheckpointError("The checkpoint's history cannot be read.") from None
    return contents.contract, state


def check_fits(rules: Rules, state: State) -> None:
    """A checksum shows damage only since it was made, and a stored result is sealed on demand."""
    check_history(state, state.history)
    try:
        names = [claim.name for claim in with_handlers(rules, state.handlers).claims]
    except InvariantError:
        raise CheckpointError("The checkpoint's admitted rules do not fit its contract.") from None
    if not _tracks_fit(names, state):
        raise CheckpointError(_MISMATCH)


def check_history(state: State, history: Sequence[CycleReport]) -> None:
    cycle, asking = state.cycle, state.phase == "asking"
    if (
        state.phase not in ("asking", "reporting", "consulting")
        or cycle.number != len(history) + asking
        or [report.cycle for report in history] != list(range(1, len(history) + 1))
        or cycle.samples.keys() != state.probes.keys()
        or any(report.samples.keys() != state.probes.keys() for report in history)
        or not (cycle.tracks_before is None if asking else history)
    ):
        raise CheckpointError(_MISMATCH)


def _tracks_fit(names: list[str], state: State) -> bool:
    cycle = state.cycle
    if len(names) != len(state.tracks) or len(names) != len(cycle.tracks_before or names):
        return False
    last = state.history[-1].claim_states if state.history else {}
    pairs = [(track.state, last.get(name)) for name, track in zip(names, state.tracks, strict=True)]
    if state.phase == "asking":  # Samples taken since then may have belied a pass.
        return all(now is then or now is ClaimState.FLAKY for now, then in pairs)
    return (
        all(now is then and now is not None for now, then in pairs)
        and cycle.answer == state.history[-1].answer
        and cycle.tracks_before != []
    )
