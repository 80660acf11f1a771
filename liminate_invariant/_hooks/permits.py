"""Reads what a person allows on the first lines of a prompt."""

import re
from typing import NamedTuple

_EDITABLE = re.compile(r"\s*(?:editable:|--editable[ =])[ \t]*(\S.*)", re.IGNORECASE)
_APPROVE = re.compile(r"\s*(?:approve:|--approve[ =])[ \t]*(\S+)\s*", re.IGNORECASE)
TOKEN = re.compile(r"[0-9a-f]{32}")
"""The 32 repeats `TOKEN_LENGTH`, since importing `_models` would slow down every prompt."""


class Permits(NamedTuple):
    editable: list[str]
    approval: str
    """The text after `approve:`, which may not be a valid token. Empty if there is no such line."""


def permits_in(prompt: str) -> Permits | None:
    """Only from the first lines. What follows may quote the agent, a file or a log."""
    editable = []
    approval = ""
    for line in prompt.strip().splitlines():
        allowing = _EDITABLE.fullmatch(line)
        approving = _APPROVE.fullmatch(line)
        if allowing:
            name = _unquoted(allowing[1].strip())
            if name.strip():
                editable.append(name)
        elif approving:
            approval = _unquoted(approving[1])
        else:
            break
    if editable or approval:
        return Permits(editable, approval)
    return None


def _unquoted(text: str) -> str:
    if text[0] == text[-1] and text[0] in "'\"`":
        return text[1:-1]
    return text
