"""Reads what follows the answer in a reply, which may show that answer to be a draft."""

import contextlib
import re
from collections.abc import Mapping
from typing import Any

from .._models.values import letters_of, normalize_key
from .._support.strict_json import BadJSON, loads, same
from .._support.text import folded_form
from .scanning import Unreadable

# A key and its value in prose, in YAML, or in JSON whose quotes are escaped.
_STATED = re.compile(
    r"""(?<![\w-])(?P<key>[\w-]++)[\\"'”*`]*+[ \t]*+:[ \t*`]*+(?:\\")?+(?=(?P<value>"""
    r"""[$€£]?+(?P<number>-?\d[\d,]*+(?:\.\d++)?+)(?![\w:-])|"(?:[^"\\\n]|\\.){0,500}+"|"""
    r"""true\b|false\b|[\w-]++(?=\r?(?m:$)|\\")))"""
)
_OPEN_FENCE = re.compile(r"(?<!`)`{3,}+json\w*+\s*+\Z", re.IGNORECASE)
_END_OF_DRAFT = re.compile(r"[\s`~]*+</(?:draft|example)>", re.IGNORECASE)


def check_afterword(answer: Mapping[str, Any], after: str, wanted: Mapping[str, str]) -> None:
    """`wanted` has each name by its normalized form. Raises `Unreadable`."""
    if _OPEN_FENCE.search(after):
        raise Unreadable("The reply is cut off at the start of a further answer.")
    if _END_OF_DRAFT.match(after):
        raise Unreadable("The reply's only answer is marked as a draft or an example.")
    keys = {letters_of(key): key for key in answer if normalize_key(key) in wanted}
    for stated in _STATED.finditer(after):
        key = keys.get(letters_of(stated["key"]))
        if key is not None and _contradicts(stated, answer[key]):
            name = wanted[normalize_key(key)]
            raise Unreadable(f'After its answer, the reply gives another value for "{name}".')


def _contradicts(stated: re.Match[str], value: Any) -> bool:
    wordy = isinstance(value, str) and not value[:1].isdigit()
    if isinstance(value, list | dict) or (wordy and stated["number"]):
        return False  # It is a count or a heading, as in "Tests: 12 passed".
    text = (stated["number"] or "").replace(",", "") or stated["value"]
    for read in (text, text.strip('"')):
        with contextlib.suppress(BadJSON):
            if same(loads(read), value):
                return False
    # A text may be repeated in part: "80 USD" is read here as far as its number.
    start = folded_form(str(value)[: 2 * len(text) + 20])  # No more, or the time would be square.
    return not f"{start} ".startswith(folded_form(text.strip('"')) + " ")
