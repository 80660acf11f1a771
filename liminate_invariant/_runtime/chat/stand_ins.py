"""The reply that a person gets in place of the agent's."""

from collections.abc import Callable

from ..._guards.prose import Says
from ..._guards.prose.evidence import is_lookup
from ..._models.effects import Call
from ..._models.validation import checked
from ..spec import Words

StandIn = str | Callable[[list[Call]], str]

_LABELS = {"succeeded": "Already done", "unknown": "Possibly done"}


def checked_stand_in(given: StandIn, name: str) -> StandIn:
    if callable(given):
        return given
    text: str = checked(Words, given, name)
    return text


def reply_of(stand_in: StandIn, calls: list[Call], says: Says) -> str:
    """It tells of the turn's effects, or the person would take it that nothing has happened."""
    effects = []
    for call in calls:
        if call.outcome in _LABELS and (call.tool in says or not is_lookup(call.tool)):
            effects.append(call)
    if callable(stand_in):
        return stand_in(effects)
    sentences = [stand_in]
    for outcome, label in _LABELS.items():
        # Only the tools are named, since their arguments may not be for the person.
        tools = [call.tool.replace("_", " ") for call in effects if call.outcome == outcome]
        if tools:
            sentences.append(f"{label}: {', '.join(dict.fromkeys(tools))}.")
    return " ".join(sentences)
