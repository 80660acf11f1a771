"""Reads a run's state from a checkpoint or a result, in whichever format it was stored."""

import json
from typing import Any

from pydantic import ValidationError

from .._core.state import State
from .._core.stored import schema
from .._models.checkpoints import FORMAT_VERSION, LazyText, unseal
from .._models.errors import CheckpointError
from .._models.exchange import STORED
from .._models.reports import CycleReport
from .._models.result import InvariantResult
from .._support.text import clip
from .migrations.states import from_format_2

_WHAT = "The run's stored state"
_UNKNOWN_KEY = ("extra_forbidden", "unexpected_keyword_argument")


def load(text: str | LazyText) -> State:
    """The state without its history."""
    try:
        stored = _upgraded(json.loads(str(text)))
    except CheckpointError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise CheckpointError(f"{_WHAT} cannot be read.") from None
    try:
        state = schema().validate_json(json.dumps(stored), context=STORED, extra="forbid")
    except ValidationError as error:
        raise _refusal(_WHAT, error) from None
    assert state is not None
    return state


def _upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    version = stored.pop("format_version", 1)  # Format 1 has no such key.
    if type(version) is not int or not 1 <= version <= FORMAT_VERSION:
        raise CheckpointError(f"{_WHAT} has a format_version that this release does not read.")
    if version <= 2:
        return from_format_2(stored)
    return stored


def restore(checkpoint: object) -> tuple[str, State]:
    """The contract's text and the state, from a checkpoint or from the result that holds it."""
    if isinstance(checkpoint, InvariantResult):  # Sealing it would copy its history many times.
        state = load(checkpoint.resume_state)
        return checkpoint.contract, state.with_history(checkpoint.history)
    contents = unseal(checkpoint)
    state = load(contents.state)
    try:
        history = [
            CycleReport.model_validate_json(report, context=STORED) for report in contents.history
        ]
    except ValidationError as error:
        raise _refusal("The checkpoint's history", error) from None
    return contents.contract, state.with_history(history)


def _refusal(what: str, error: ValidationError) -> CheckpointError:
    faults = error.errors(include_input=False)
    # An unknown key is reported first, since it points to a newer release.
    fault = min(faults, key=lambda fault: fault["type"] not in _UNKNOWN_KEY)
    key = json.dumps(clip(".".join(map(str, fault["loc"])), 200))
    if fault["type"] in _UNKNOWN_KEY:
        return CheckpointError(
            f"{what} has the key {key}, which this release does not know. "
            "Resume it with the release that wrote it, or a later one."
        )
    place = f" at {key}" if fault["loc"] else ""
    return CheckpointError(f"{what} cannot be read{place}.")
