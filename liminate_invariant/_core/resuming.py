"""Stores a run's state, and makes a stored one ready to go on."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter

from pydantic import TypeAdapter, ValidationError

from .._contract import Rules, with_handlers
from .._models.checkpoints import unseal
from .._models.errors import CheckpointError
from .._models.evidence import Findings
from .._models.reports import CycleReport
from .state import Cycle, State

_STATE = TypeAdapter(State)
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
        return _STATE.validate_json(stored)
    except ValidationError:
        raise CheckpointError("The run's stored state cannot be read.") from None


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
    cycles = state.cycle.number - (state.phase == "asking")
    claims = len(with_handlers(rules, state.handlers).claims)
    if (claims, cycles) != (len(state.tracks), len(state.history)):
        raise CheckpointError("The checkpoint's state does not match its contract and history.")


def reopen_cycle(state: State) -> bool:
    """Undo the closing of a last cycle whose ground was pending or unknown. True if there is one.

    Usable samples stay, so that a failing one still counts against its claim.
    """
    cycle = state.cycle
    if not state.ended or cycle.tracks_before is None:
        return False
    report = state.history.pop()
    state.tracks, cycle.tracks_before, cycle.in_flight = (
        [track.copy() for track in cycle.tracks_before],
        None,
        [],
    )
    cycle.findings.absorb(Findings([e for e in report.evidence if not _from_claims(e.witness_id)]))
    cycle.samples = {
        name: [sample for sample in samples if sample.error is None and not sample.pending]
        for name, samples in cycle.samples.items()
    }
    state.phase = "probing"
    return True


def _from_claims(witness: str) -> bool:
    return witness.startswith("contract:")


def lift_escalations(state: State) -> None:
    """A person has stepped in, so what came before no longer shows that the agent is stuck."""
    for track in state.tracks:
        track.cause = None
        track.failed_on.clear()
