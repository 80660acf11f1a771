"""Separates a reply's reasoning, prose, quoted code and JSON in one pass.

Every pattern here is possessive, bounded or consumes what it looks at, so the time is linear.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from .reasoning import CLOSING, OPENING, bare_answer, closing_of

# What was meant as data, valid or not. `{name}` and `[0, 100)` are prose.
_OBJECT = r"""\{\s*+(?:["'“‘}#]|/[/*]|[\w-]*+\s*+(?::|\Z))"""
_LIST = r"""\[(?:[\s\d,.-]|true|false|null)*+(?:[{\["]|\Z)"""
_FENCE = r"(?m:^)[ \t>]*+(?P<fence>`{3,}+(?![^`\n]*+`)|~{3,}+)[ \t]*+(?P<language>\w*+)"
_SPAN = r"(?<!`)(?P<ticks>`{1,3}+)(?!`)(?P<span>[^\n]{1,500}?)(?<!`)(?P=ticks)(?!`)"
_REASONING = f"(?P<opening>{OPENING})|(?P<closing>{CLOSING})"
_MARKS = re.compile(f"{_REASONING}|{_FENCE}|{_SPAN}", re.IGNORECASE)
_MARKS_AND_DATA = re.compile(f"{_MARKS.pattern}|(?P<data>{_OBJECT}|{_LIST})", re.IGNORECASE)
_TOKEN = re.compile(
    rf'"(?:[^"\\]++|\\.)*+"?|(?P<mark>{CLOSING})|(?P<open>[{{\[])|(?P<close>[}}\]])',
    re.IGNORECASE | re.DOTALL,
)
_KEY_BEFORE = re.compile(r"""(?:["'”’]|[{,][ \t\r]*+\n?[ \t]*+[\w-]++)\s*+:\s*+\Z""")
_CODE_BEFORE = re.compile(r"(?:\breturn|[=(])[ \t]*+\Z")
_NOT_A_LANGUAGE = re.compile(r"|json\w*|te?xt|plain\w*|markdown|md|output", re.IGNORECASE)
_LOOK_BACK = 200


class Unreadable(Exception):
    """Its text says why, as a sentence for the agent."""


class Data(NamedTuple):
    """An outermost bracketed stretch that looks like JSON."""

    text: str
    closed: bool
    quoted: bool
    """Whether it is a part of some code that the reply quotes."""


@dataclass(frozen=True, slots=True)
class Scanned:
    text: str
    """The reply without its reasoning."""
    data: list[Data]


class _Code(NamedTuple):
    """A fenced block or a span in backticks."""

    start: int
    end: int
    after: int
    """Where its closing mark ends."""
    program: bool
    """False for a block that may hold an answer among other text."""


def scan(text: str, *, data: bool) -> Scanned:
    """With `data`, a mark inside a JSON string is part of the string."""
    return _Scanner(text, _MARKS_AND_DATA if data else _MARKS).scan()


class _Scanner:
    def __init__(self, text: str, pattern: re.Pattern[str]) -> None:
        self.text, self.pattern = text, pattern
        self.kept: list[str] = []
        self.kept_to = 0
        self.found: list[Data] = []
        self.unclosed_fences: set[str] = set()

    def scan(self) -> Scanned:
        position = 0
        while match := self.pattern.search(self.text, position):
            if match["opening"]:
                position = self._skip_reasoning(match)
            elif match["closing"]:
                position = self._restart(match.end())
            elif match.lastgroup == "data":
                position = self._take_data(match.start(), None)
            elif code := self._code_at(match):
                position = self._scan_code(code)
            else:
                position = match.end()
        text = "".join(self.kept) + self.text[self.kept_to :]
        return Scanned(bare_answer(text, reasoned=self.kept_to > 0), self.found)

    def _skip_reasoning(self, opening: re.Match[str]) -> int:
        closing = closing_of(opening[0]).search(self.text, opening.end())
        if closing is None:
            mark = opening[0].strip()
            raise Unreadable(f"The reply was cut off in its reasoning: {mark} is never closed.")
        self.kept.append(self.text[self.kept_to : opening.start()])
        self.kept_to = closing.end()
        return closing.end()

    def _restart(self, position: int) -> int:
        """After a closing mark that stands alone: all so far was reasoning."""
        self.kept, self.found, self.kept_to = [], [], position
        return position

    def _code_at(self, match: re.Match[str]) -> _Code | None:
        if not (fence := match["fence"]):
            return _Code(*match.span("span"), match.end(), program=len(match["ticks"]) < 3)
        if fence[0] not in self.unclosed_fences:
            closing = re.compile(rf"\n[ \t>]*+{fence[0]}{{{len(fence)},}}+[ \t\r]*+$", re.MULTILINE)
            if end := closing.search(self.text, match.end()):
                program = not _NOT_A_LANGUAGE.fullmatch(match["language"])
                return _Code(match.end(), end.start(), end.end(), program)
        self.unclosed_fences.add(fence[0])
        return None

    def _scan_code(self, code: _Code) -> int:
        """Nothing that is opened in code reaches beyond it."""
        position = code.start
        while match := self.pattern.search(self.text, position, code.end):
            position = match.end()
            if match["opening"]:
                closing = closing_of(match[0]).search(self.text, position, code.end)
                position = closing.end() if closing else code.end
            elif match["closing"] and self.text[position : position + 1] not in "`'\"":
                # Reasoning may leave a backtick open, so only a mark in quotes is passed over.
                return self._restart(position)
            elif match.lastgroup == "data":
                position = self._take_data(match.start(), code)
            elif match["ticks"]:
                position = match.start("span")
        return code.after

    def _take_data(self, start: int, code: _Code | None) -> int:
        end, closed = _end_of_data(self.text, start, code.end if code else len(self.text))
        quoted = code is not None and self._is_quoted(start, end, closed, code)
        self.found.append(Data(self.text[start:end], closed, quoted))
        return end

    def _is_quoted(self, start: int, end: int, closed: bool, code: _Code) -> bool:
        before = self.text[max(code.start, start - _LOOK_BACK) : start]
        if not code.program:
            return bool(_CODE_BEFORE.search(before))
        after = self.text[end : min(code.end, end + _LOOK_BACK)]
        # A block's first line may go on after its language, and a comment may head an answer.
        lines = before.split("\n")[1:] if "\n" in before else [before]
        around = [line.strip() for line in (*lines, *after.split("\n"))]
        return not closed or any(line and not line.startswith(("//", "#")) for line in around)


def _end_of_data(text: str, start: int, limit: int) -> tuple[int, bool]:
    """Where the stretch ends, and whether its brackets are closed there."""
    opened: list[str] = []
    for token in _TOKEN.finditer(text, start, limit):
        at = token.start()
        if token.lastgroup == "mark":  # It was a draft, left unfinished.
            return at, False
        if token.lastgroup == "open":
            if opened[-1:] == [token[0]] == ["{"] and not _is_value(text, at):
                return at, False
            opened.append(token[0])
        elif token.lastgroup == "close":
            opened.pop()
            if not opened:
                return token.end(), True
    return limit, False


def _is_value(text: str, at: int) -> bool:
    """Whether a key comes before this brace. If none does, the object before it was left open."""
    before = text[max(at - _LOOK_BACK, 0) : at]
    return before.isspace() or bool(_KEY_BEFORE.search(before))
