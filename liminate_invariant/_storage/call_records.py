"""A guarded call and its session, as the text that a store's table holds."""

import json
from dataclasses import fields
from typing import Any

from .._models.effects import Call

_FIELDS = [field.name for field in fields(Call)]


def dump_call(session: str | None, call: Call) -> str:
    # Queries search this text, so the order of keys matters. A recount needs the tool first, and
    # `since` needs the session last.
    return json.dumps(fields_of(call) | {"session": session})


def load_call(record: str) -> tuple[str | None, Call]:
    """The session is None for a call that `tracker.effect` guarded in release 0.3.0 or earlier."""
    values = json.loads(record)
    session = values.pop("session")
    return session, Call(**values)


def fields_of(call: Call) -> dict[str, Any]:
    return {name: getattr(call, name) for name in _FIELDS}
