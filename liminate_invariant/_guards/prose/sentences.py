"""Splits a reply, which may be Markdown, into sentences."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_PLAIN = str.maketrans({"\u2019": "'", "\u2018": "'", "\u02bc": "'", "*": None, "`": None})
_MARKER = re.compile(r"(?:[-*+\u2022]|\d{1,3}[.)])\s+")
_END = re.compile(r"(?<=[.!?])[\"')\u201d]?\s+(?![a-z])|(?<=[!?])\s+|(?<=[a-z]{4}\.)\s+")
_ABBREVIATION = re.compile(r"\b(?:Mrs?|Ms|Dr|St|No|Ref|Jan|Feb|Aug|Sept?|Oct|Nov|Dec)\.$")


@dataclass(slots=True)
class Sentence:
    text: str
    is_item: bool
    """Whether it is in a list."""
    items: list["Sentence"] = field(default_factory=list)
    """If it ends in a colon, the first sentence of each item of the list that follows."""


@dataclass(slots=True)
class _OpenList:
    heading: Sentence
    heading_indent: int
    """-1 for a heading that is not itself in a list."""
    item_indent: int | None = None


def sentences_of(reply: str) -> list[Sentence]:
    found: list[Sentence] = []
    lists: list[_OpenList] = []
    for line in _prose_lines(reply):
        text = line.lstrip()
        indent = len(line) - len(text)
        marker = _MARKER.match(text)
        if marker:
            text = text[marker.end() :]
        sentences = [Sentence(part, bool(marker)) for part in _split(text.translate(_PLAIN))]
        if not sentences:
            continue
        found += sentences
        if marker:
            _add_item(lists, sentences[0], indent)
        elif not indent:
            lists.clear()
        if sentences[-1].text.endswith(":"):
            heading_indent = indent if marker else -1
            lists.append(_OpenList(sentences[-1], heading_indent))
    return found


def _add_item(lists: list[_OpenList], item: Sentence, indent: int) -> None:
    while lists and lists[-1].heading_indent >= indent:
        lists.pop()
    if not lists:
        return
    innermost = lists[-1]
    if innermost.item_indent is None:
        innermost.item_indent = indent
    if indent <= innermost.item_indent:
        innermost.heading.items.append(item)


def _prose_lines(reply: str) -> Iterator[str]:
    """Code, quotations and a model's thoughts are not what the agent tells the person."""
    if reply.lstrip().startswith("<think>"):
        reply = reply.partition("</think>")[2]
    in_code = False
    for line in reply.splitlines():
        text = line.lstrip()
        if text.startswith("```") and text.count("```") == 1:
            in_code = not in_code
        elif not (in_code or text.startswith(">")):
            yield line


def _split(line: str) -> Iterator[str]:
    start = 0
    for end in _END.finditer(line):
        if not _ABBREVIATION.search(line, max(start, end.start() - 5), end.start()):
            yield line[start : end.end()].strip()
            start = end.end()
    rest = line[start:].strip()
    if rest:
        yield rest
