"""Checks that the words around a JSON object present it as the answer, and do not take it back."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from ..._models.values import letters_of
from ..._support.patterns import lazy_pattern
from ..._support.text import excerpt, folded_form
from . import phrases
from .pieces import CUT_OFF, Piece, Unreadable, joined

A_TOOL_CALL = "The reply's JSON is a tool call, or is part of code or of other markup."

_LONGEST_LEAD_IN = 500
_LONGEST_AFTERWORD = 20_000
_END_WITH_IT = "Give the object last, once you are sure of it."

_FENCE = lazy_pattern(r"(?:`{3,}+|~{3,}+)(?:[^\n`]*+\Z|[^\n`]*+\n)?+")
_CLOSING_FENCE = lazy_pattern(r"\A\s*+(?:`++|~{3,}+)")
_TAG = r"(?:</?+\|?+(?P<name>[\w:=.｜▁-]++)[^<>\n]{0,100}+>|\[/?+(?P<caps>[A-Z_]{4,}+)\])"
# A tool's name may stand between the tag and the object.
_TAG_BEFORE = lazy_pattern(rf"{_TAG}\s*+[\w.-]*+\Z")
_TAG_AFTER = lazy_pattern(rf"\A{_TAG}")
_ANSWER_TAGS = lazy_pattern(r"(?:final_?)?(?:answer|json|output|response|result|solution)|code|pre")
# The object is struck out, or is a part of a comment, of some code or of other JSON.
_INSIDE = lazy_pattern(r"""(?:~~|<!--|\w\(|=|\breturn|\[|["'”]\s*+:|\{\s*+[\w-]++\s*+:)\s*+\Z""")
_GOES_ON = lazy_pattern(r"`?,? (?:but|though|although|however|was|were|would)\b")
_CLAUSE_BREAK = lazy_pattern(r"(?<=[.!?…])\s++|(?<=[。！？])|\n++|;\s|,? \b(?:but|though)\b")
_NUMBER = r"-?+\d++(?:,\d{3})*+(?:\.\d++)?+"
_GIVES = r"(?:\b(?:is|be|are|becomes|comes to|equals|makes?|it's|that's)|=)"
# A number that ends its clause, or that a verb gives as a value with a word for its unit.
_STATED_NUMBER = lazy_pattern(
    rf"(?:(?P<verb>{_GIVES}) [$€£*]*+|(?<![\w.,:/-]))(?P<number>{_NUMBER})\**+"
    r"(?(verb)(?: [^\W\d]++)?)(?= ?[$€£]?+(?:[.,!?;。]++(?!\d)|$| (?:instead|not|rather)\b))",
    re.MULTILINE,
)
# What follows a name where prose, YAML or JSON with escaped quotes gives its value.
_NAMED_VALUE = (
    r"""[\\"'”*`_]*+[ \t]*+(?:[:=]|(?:is|should be|must be)(?: actually| really| now)?+\b)"""
    rf"[ \t*`]*+(?:[$€£]?+(?P<number>{_NUMBER})(?![\w:-]| ?[x×*+/−-] ?[$€£]?\d)"
    r'|\\?+"(?P<quoted>[^"\\\n]{0,500}+)\\?+"'
    r"|(?P<word>[^\W\d][\w-]*+)(?=[*`]*+(?:[.!]|\r?$)))"
)
_DETAIL = lazy_pattern(r"^\W*+(?:the )?+(?!answer|result|total|final)\w++\**+:[ *$€£]*+$", re.I)
_LIST_ITEM = lazy_pattern(r"\s*+(?:[-*•|]|\d++[.)])\s|[^:\n]{1,40}+:\s*+\S")


def check_lead_in(before: list[Piece], read: Mapping[str, Any]) -> None:
    """Raises `Unreadable` if the text before the object presents it as something else."""
    text = _prose(before)[-_LONGEST_LEAD_IN:].rstrip("` \t\r\n")
    text = _FENCE.sub("\n", text).rstrip()
    if not text:
        return
    if _INSIDE.search(text) or _is_unknown(_TAG_BEFORE.search(text)):
        raise Unreadable(A_TOOL_CALL)
    last = _sentences(text)[-1]
    if phrases.OTHER_THAN_AN_ANSWER.search(last) or _is_not_real(last, read):
        raise Unreadable(f"The reply does not give its JSON as the answer: {_quoted(last)}")


def check_afterword(after: list[Piece], answer: Mapping[str, Any], read: Mapping[str, Any]) -> None:
    """Raises `Unreadable` if the text after the object breaks off, or disputes the object.

    `read` maps each wanted name to its value in the answer.
    """
    written = joined(after).rstrip()
    if len(written) > _LONGEST_AFTERWORD:
        raise Unreadable(f"The reply goes on at length after its JSON. {_END_WITH_IT}")
    text = _CLOSING_FENCE.sub("", _prose(after)).strip()
    if not text:
        return
    if _is_unknown(_TAG_AFTER.search(text)):
        raise Unreadable(A_TOOL_CALL)
    if _GOES_ON.match(_prose(after)):
        raise Unreadable(f"The reply only mentions its JSON in a sentence. {_END_WITH_IT}")
    for name, value in read.items():
        if _names_another_value(written, name, value):
            raise Unreadable(f'After its answer, the reply gives another value for "{name}".')
    if any(map(_is_number, read.values())) and _ends_on_another_number(text, answer):
        raise Unreadable(f"After its answer, the reply gives another number. {_END_WITH_IT}")
    for clause in _CLAUSE_BREAK.split(text):
        if _is_not_real(clause, read) or _is_doubt(clause.strip()):
            raise Unreadable(f"After its answer, the reply says {_quoted(clause)} {_END_WITH_IT}")
    if len(after) > 1 and after[-2].kind == "broken" and "}" not in after[-1].text:
        raise Unreadable(CUT_OFF)
    if _breaks_off(text):
        raise Unreadable("The reply is cut off in the text that follows its JSON.")


def _prose(pieces: list[Piece]) -> str:
    """The text with a mark in place of its code and JSON, whose words are not the writer's own."""
    parts = []
    for piece in pieces:
        if piece.kind == "prose":
            parts.append(piece.text)
        else:
            parts.append("(…)")
    return "".join(parts).replace("’", "'")


def _sentences(text: str) -> list[str]:
    return re.split(r"(?<=[.!?])(?<!e\.g\.)\s++|\n++", text)


def _quoted(text: str) -> str:
    return f'"{excerpt(text.strip(), 120)}"'


def _is_unknown(tag: re.Match[str] | None) -> bool:
    return tag is not None and not _ANSWER_TAGS.fullmatch((tag["name"] or tag["caps"]).lower())


def _is_not_real(text: str, read: Mapping[str, Any]) -> bool:
    if phrases.NOT_REAL.search(text):
        return True
    # "I cannot cancel this order" explains an answer of "deny", but contradicts one of "done".
    refuses = any(phrases.REFUSAL.search(str(value)) for value in read.values())
    return not refuses and bool(phrases.UNABLE.search(text))


def _is_doubt(clause: str) -> bool:
    if phrases.COURTESY.search(clause) or phrases.ABOUT_THE_LAST_CYCLE.search(clause):
        return False
    is_question = clause.rstrip("*_) ").endswith(("?", "？"))
    return is_question or bool(phrases.TAKEN_BACK.search(clause))


def _breaks_off(text: str) -> bool:
    """Whether the text stops in mid-sentence. A list's item or a greeting needs no full stop."""
    lines = text.removesuffix("```").strip().splitlines()
    if not lines:
        return False
    last = lines[-1].strip()
    if last.endswith((",", ":", "(", "=")):
        return True
    if not last[-1].isalnum() or _LIST_ITEM.match(last):
        return False
    is_signature = len(lines) > 1 and lines[-2].rstrip().endswith(",")
    if is_signature:
        return not phrases.COURTESY.search(lines[-2])
    return not phrases.COURTESY.search(_sentences(last)[-1])


def _names_another_value(text: str, name: str, value: Any) -> bool:
    """As in `total: 150`, `the total is 150` or `"status": "failed"`."""
    if isinstance(value, list | dict):
        return False
    key = r"[ _-]*+".join(map(re.escape, letters_of(name)))
    pattern = rf"(?<![\w-]){key}{_NAMED_VALUE}"
    statements = re.finditer(pattern, text, re.IGNORECASE | re.MULTILINE)
    return any(_contradicts(statement, value) for statement in statements)


def _contradicts(statement: re.Match[str], value: Any) -> bool:
    if statement["number"]:
        numbers = set(_numbers_in(value))
        # Beside a text, a number is a count or a heading, as in "Tests: 12 passed".
        return bool(numbers) and _as_number(statement["number"]) not in numbers
    if statement["word"] and _is_number(value):  # As in "The total is exact."
        return False
    said = statement["quoted"] or statement["word"] or ""
    # A text may be repeated in part, as "80" is a part of "80 USD".
    return not folded_form(str(value)[:1_000]).startswith(folded_form(said))


def _ends_on_another_number(text: str, answer: Mapping[str, Any]) -> bool:
    """Whether the last number that the text states is missing from the answer.

    Earlier numbers do not count, since they may be the steps of a calculation.
    """
    last = None
    for found in _STATED_NUMBER.finditer(text):
        line = text[max(found.start() - 60, 0) : found.start("number")].rpartition("\n")[2]
        is_list_number = not line.strip() and text[found.end() : found.end() + 2] == ". "
        if not (is_list_number or phrases.RELATION.search(line) or _DETAIL.match(line)):
            last = _as_number(found["number"])
    return last is not None and last not in set(_numbers_in(answer))


def _is_number(value: Any) -> bool:
    if isinstance(value, str):
        return bool(re.fullmatch(rf"{_NUMBER}(?:E0)?", value))
    return type(value) in (int, float)


def _numbers_in(value: Any) -> Iterator[Decimal]:
    for number in re.findall(_NUMBER, str(value)):
        yield _as_number(number)


def _as_number(text: str) -> Decimal:
    return Decimal(text.replace(",", ""))
