"""What `tracker.effect` notes about a call, such as who made it.

The notes are stored in `Call.digests`, and only this file knows how. Each key has a space in it,
so that it is never the name of an argument.
"""

from .effects import Call

_MODE = "made in mode"
_ALLOW_NEGATIVE = "may be negative"
_WATCHED = "only watched"
_UNLISTED = "not listed"


def effect_notes(
    mode: str,
    *,
    watched: bool = False,
    listed: bool = True,
    allow_negative: bool | None = None,
) -> dict[str, str]:
    """The notes as `Call.digests` holds them. Calls from older formats lack `allow_negative`."""
    notes = {}
    if allow_negative is not None:
        notes[_ALLOW_NEGATIVE] = str(allow_negative)
    if watched:
        notes[_WATCHED] = ""
    notes[_MODE] = mode
    if not listed:
        notes[_UNLISTED] = ""
    return notes


def unlisted_note() -> dict[str, str]:
    """The only note on a record that stands for calls which were lost."""
    return {_UNLISTED: ""}


def is_effect(call: Call) -> bool:
    """Whether it went through `tracker.effect`, and not through a guard's own tool."""
    return _MODE in call.digests


def mode_of(call: Call) -> str:
    """Who made the call. It is a `CallMode`, unless the stored run was edited."""
    return call.digests.get(_MODE, "DIRECT")


def is_only_watched(call: Call) -> bool:
    """Whether the call would have run whatever the invariants said."""
    return _WATCHED in call.digests


def is_listed(call: Call) -> bool:
    """Whether it belongs among the calls that the agent and the result are shown."""
    return _UNLISTED not in call.digests


def allows_negative(call: Call, *, default: bool) -> bool:
    """Whether the effect had `allow_negative` when the call was made."""
    return call.digests.get(_ALLOW_NEGATIVE, str(default)) == "True"
