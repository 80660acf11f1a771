"""Tells the log, the runs and the guard's listener of a decision on a call."""

from .._agents.calling import USER_ERRORS
from .._models.effects import Breach, Call, default_mask_for
from .._models.events import CallDecided
from .._models.reports import ErrorInfo
from .._telemetry.logs import RunLog
from .rules import ToolRule
from .sessions import Place
from .state import GuardState


def log_of(guard: GuardState, place: Place, call: Call) -> RunLog:
    log_values = guard.log_values or bool(place.runs and place.runs[-1].log_values)
    return RunLog(call.run_id, log_values=log_values)


def announce(
    guard: GuardState,
    rule: ToolRule,
    place: Place,
    made: Call,
    breaches: list[Breach],
    *,
    repeats: Call | None = None,
    waits: bool = False,
) -> None:
    log = log_of(guard, place, made)
    if breaches:
        mask = default_mask_for(made)
        breaches = [one.model_copy(update={"message": mask(one.message)}) for one in breaches]
    event = CallDecided(
        run_id=made.run_id,
        cycle=made.cycle,
        call_id=(repeats or made).id,
        tool=made.tool,
        session=place.session,
        mode=guard.mode,
        allowed=not breaches,
        rules=[breach.rule for breach in breaches] or rule.texts,
        breaches=breaches,
        replayed=repeats is not None,
        waits=waits,
    )
    log.decision(event)
    for run in place.runs:
        run.tell(event)
    try:
        if guard.on_event:
            guard.on_event(event)
    except USER_ERRORS as error:
        log.observer_failed(made.cycle, ErrorInfo.of(error))


def blocked_text(tool: str) -> str:
    """The first words that a model reads of a blocked call. An audit knows such a call by them."""
    return f"The call of {tool} was blocked and did not run:"
