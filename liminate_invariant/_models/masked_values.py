"""Makes copies of JSON data without its secrets."""

from collections.abc import Callable
from typing import Any

from .._support.credentials import holds_secrets, is_secret_value
from .._support.masking import MARK, Mask
from .values import unreadable, why_unreadable


def masked_data(value: Any, mask: Mask, *, judged: bool) -> Any:
    """A copy of plain data without what `mask` matches.

    `judged` says that rules may read the copy later. A masked value is then marked as unreadable,
    so that no rule can pass on `***`.
    """
    why = why_unreadable(value)
    if why is not None:
        return unreadable(mask(why))
    if isinstance(value, dict):
        record = {}
        for key, item in value.items():
            shown_key = mask(key)
            # A team's memory holds each member's last answer under "answer", to be judged again.
            record[shown_key] = masked_data(item, mask, judged=judged or key == "answer")
        return record
    if isinstance(value, list):
        return [masked_data(item, mask, judged=judged) for item in value]
    if value is None or isinstance(value, bool):
        return value
    shown = mask(str(value))
    if shown == str(value):
        return value
    if judged:
        return unreadable(shown)
    return shown


def masked_by_default(
    value: Any, mask: Callable[[str], str], *, by_name: bool = True, is_secret: bool = False
) -> Any:
    """A copy of JSON data with its secrets replaced by `***`.

    No value is made unreadable, so `is_masked` does not notice this masking. With `by_name`, a text
    under a key such as `password` is masked whole. `is_secret` says that `value` is under one.
    """
    if isinstance(value, str):
        if is_secret and is_secret_value(value):
            return MARK
        return mask(value)
    if isinstance(value, dict):
        shown = {}
        for key, item in value.items():
            secret = by_name and (is_secret or holds_secrets(key, item))
            shown[mask(key)] = masked_by_default(item, mask, by_name=by_name, is_secret=secret)
        return shown
    if isinstance(value, list):
        items = []
        for item in value:
            secret = is_secret and not isinstance(item, dict)
            items.append(masked_by_default(item, mask, by_name=by_name, is_secret=secret))
        return items
    return value


def masked_memory(memory: Any, mask: Callable[[str], str]) -> Any:
    """Mask an agent's memory as `masked_by_default` does, except for what is under "answer".

    A team keeps its members' last answers there, and those are judged again.
    """
    if not isinstance(memory, dict):
        return masked_by_default(memory, mask, by_name=False)
    shown = dict(memory)
    for key, part in memory.items():
        if key != "answer":
            shown[key] = masked_memory(part, mask)
    return shown
