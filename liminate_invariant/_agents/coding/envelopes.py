"""Opens the JSON that a coding agent's CLI prints around its model's last message.

A CLI prints one object, or a stream of events. Such keys as `result`, `response` and `status` are
the CLI's there, and must never be judged as the agent's.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

from ..._models.exchange import Usage
from .known import reader_of
from .output import Envelope, Printed, is_type

_START = re.compile(r'^[ \t]*+(?=(?:\[\s*+)?\{\s*+")', re.MULTILINE)
_DECODER = json.JSONDecoder(strict=False)
_MAX_BROKEN_LINES = 100


def unwrap(output: str) -> Envelope | None:
    """What a command's output holds, if it is an envelope. Lines of plain text are passed over."""
    values = []
    position = broken = 0
    while broken < _MAX_BROKEN_LINES:
        start = _START.search(output, position)
        if start is None:
            break
        try:
            value, position = _DECODER.raw_decode(output, start.end())
            values.append(value)
        except (ValueError, RecursionError):
            position = start.end() + 1
            broken += 1
    if "{" in output[position:]:
        return None
    return _envelope_of(values)


def _envelope_of(values: Sequence[Any]) -> Envelope | None:
    """None unless these JSON values end with a known CLI's event, apart from bare errors."""
    events: list[Printed] = []
    for value in values:
        if isinstance(value, list):
            events += [item for item in value if isinstance(item, dict)]
        elif isinstance(value, dict):
            events.append(value)
    for event in reversed(events):
        read = reader_of(event)
        if read:
            return read(events)
        # Any CLI may end on a bare error, which does not say whose it is.
        if not is_type(event, "error"):
            break
    return None


def is_event(value: Any) -> bool:
    return isinstance(value, dict) and reader_of(value) is not None


def usage_of(envelope: Envelope) -> Usage:
    inputs, outputs, cost = envelope.spent
    return Usage(input_tokens=int(inputs), output_tokens=int(outputs), cost=cost)
