"""Finds the proposals in a model's reply. Nothing that looks like a rule is passed over."""

import re
from dataclasses import dataclass

from .._agents.replies import without_reasoning
from .._models.proposals import MAX_PROPOSAL
from .._support.patterns import lazy_pattern

_TEST = r"(?:\b(?:is|includes|contains|matches|exists)\b|[<>=])"
_BULLET = lazy_pattern(r"^(?:[-*>]|\d{1,3}[.)])\s+")
_WHEN = lazy_pattern(r"(?:inherited\s+)?when\s", re.IGNORECASE)
_CONDITION = lazy_pattern(r"(?:inherited\s+)?(?:when|whenever|if|unless)\s", re.IGNORECASE)
_RULE = lazy_pattern(r"(?:inherited\s+)?(?:require|forbid)\s", re.IGNORECASE)
_STATEMENT = lazy_pattern(
    r"(?:inherited\s+)?(?:when|whenever|if|unless|require|forbid|expect|permit|each|choose|define"
    r"|remember|starting|until)\s",
    re.IGNORECASE,
)
_COMPARISON = lazy_pattern(_TEST, re.IGNORECASE)
_RULE_IN_PROSE = lazy_pattern(
    rf"\b(?:require|forbid)\s+(?:each\s|[\w-]++(?:\s+of\s+[\w-]++)*+\s*{_TEST})", re.IGNORECASE
)
_SAME_LINE = lazy_pattern(r"[:,]?\s+(?:then\s+)?(?=(?:require|forbid)\s)", re.IGNORECASE)


@dataclass
class _Passage:
    """A line, and those that belong under it."""

    lines: list[str]
    indent: int
    is_flat: bool
    """Whether a rule belongs to it without being indented, as some models write a body."""

    @property
    def is_block(self) -> bool:
        return len(self.lines) > 1 and bool(_WHEN.match(self.lines[0]))

    def takes(self, indent: int, line: str) -> bool:
        if _WHEN.match(line):
            # Taken alone, a `when` under another condition would be a rule that nobody proposed.
            awaits_body = len(self.lines) == 1 and _CONDITION.match(self.lines[0])
            return bool(awaits_body) and indent > self.indent and _looks_like_a_rule(self.lines[0])
        # Any indented line is kept, for the same reason.
        return indent > self.indent or (self.is_flat and bool(_RULE.match(line)))


def find_proposals(reply: str) -> list[str]:
    """The `when` blocks come first, so that the other parts cannot use up the reply's quota."""
    text = without_reasoning(reply).strip()
    parts = _parts(text)
    blocks = [part for part in parts if part.is_block]
    if not blocks:
        if text.strip("`.*").upper() in ("", "NONE"):
            return []
        # The reply goes to the gate whole, so that it is recorded and gets a reason.
        return [text]
    others = [part for part in parts if not part.is_block]
    strays = [part for part in others if any(map(_looks_like_a_rule, part.lines))]
    return ["\n  ".join(part.lines) for part in blocks + strays]


def _parts(text: str) -> list[_Passage]:
    parts: list[_Passage] = []
    current = None
    for raw in text.splitlines():
        indent = len(raw) - len(raw.lstrip())
        line = _BULLET.sub("", raw.strip()).strip("`")
        if raw.lstrip().startswith("```"):
            current = None
        if not line:
            continue
        if current is not None and current.takes(indent, line):
            current.lines.append(line)
            current.is_flat = current.is_flat and indent <= current.indent
        elif _CONDITION.match(line):
            current = _Passage(_split_once(line), indent, is_flat=True)
            parts.append(current)
        else:
            parts.append(_Passage([line], indent, is_flat=False))
            current = None
    return parts


def _looks_like_a_rule(line: str) -> bool:
    line = line[:MAX_PROPOSAL]
    if _RULE_IN_PROSE.search(line):
        return True
    if not _STATEMENT.match(line):
        return False
    if line[0].islower():
        return True
    is_sentence = line.endswith((".", ":", "!", "?"))
    return not is_sentence and bool(_COMPARISON.search(line))


def _split_once(line: str) -> list[str]:
    """A header, and the rule that a model put on the same line."""
    for found in _SAME_LINE.finditer(line[:MAX_PROPOSAL]):
        if line.count('"', 0, found.start()) % 2 == 0:
            return [line[: found.start()], line[found.end() :]]
    return [line]
