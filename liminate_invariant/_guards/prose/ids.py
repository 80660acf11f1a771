"""Finds the ids that a report names, and tells which of them no call backs."""

import re
from typing import NamedTuple

from .clauses import clauses_of
from .evidence import CallIndex, ToolEvidence, key_of
from .inflections import stem
from .reports import ReportedAction, read
from .sentences import Sentence
from .tokens import Token

_NO_ID = re.compile(r"\d{4}-\d\d-\d\d.*|\d+(?:st|nd|rd|th|am|pm|h|x|kg|s)|\d+(?:-\d+)?-[a-z]+")
_LABELS = frozenset(("id", "ids", "number", "no", ":", "with"))
_SHORTEST_NUMBER = 3
_LINKS = frozenset((",", "and"))


class NamedId(NamedTuple):
    written: str
    noun: str
    """The stem of the word that introduces it, such as `order`."""

    @property
    def key(self) -> str:
        return key_of(self.written)


def ids_of(report: ReportedAction, sentence: Sentence) -> list[NamedId]:
    """The ids in the report's clause and, if that ends in a colon, in the list that follows."""
    found = ids_in(report.tokens)
    if report.tokens[-1].word == ":":
        for item in sentence.items:
            reading = read(item)
            # An item that is a report, or that owns up to a failure, speaks for itself.
            if not (reading.reports or reading.is_negative):
                for clause in clauses_of(item.text)[:1]:
                    found += ids_in(clause.tokens)
    return found


def ids_in(tokens: list[Token]) -> list[NamedId]:
    found = []
    noun = ""
    for token in tokens:
        written = token.written
        is_code = any(map(str.isdigit, written)) or (len(written) > 4 and written.isupper())
        if token.amount is None and is_code and not _NO_ID.fullmatch(written.lower()):
            found.append(NamedId(written, noun))
            if written.isdigit() and len(written) < _SHORTEST_NUMBER:
                noun = ""  # It counts what follows, as in "an order with 2 PS5 games".
        elif token.word not in _LABELS and token.word not in _LINKS:
            noun = stem(token.word)
    return found


def unbacked(ids: list[NamedId], backing: list[ToolEvidence], calls: CallIndex) -> list[NamedId]:
    """The ids that are in none of the backing calls.

    Only ids of a kind that those calls take as arguments count. So if the tool takes an order's id,
    "order A1, on flight HA12" needs no call with the flight's number.
    """
    missing = []
    for named in ids:
        is_held = any(named.key in evidence.kinds_of_id for evidence in backing)
        if not is_held and _is_taken(named, backing, calls):
            missing.append(named)
    return missing


def is_an_id(named: NamedId, evidence: list[ToolEvidence]) -> bool:
    """A plain number is an id only after a noun that names some call's argument, as `order` may."""
    if not named.written.isdigit():
        return True
    is_introduced = bool(named.noun) and any(named.noun in one.argument_kinds for one in evidence)
    return is_introduced and len(named.written) >= _SHORTEST_NUMBER


def _is_taken(named: NamedId, backing: list[ToolEvidence], calls: CallIndex) -> bool:
    if named.written.isdigit():  # A plain number is more often a count or a day than an id.
        return is_an_id(named, backing)
    taken: set[str] = set()
    for evidence in backing:
        taken |= evidence.argument_kinds
    if named.noun and named.noun in taken:
        return True
    kinds: set[str] = set()
    for evidence in calls.evidence(calls.tools):
        kinds.update(evidence.kinds_of_id.get(named.key, ()))
    if kinds - {""} and "" not in taken:
        return not kinds.isdisjoint(taken)
    return any(len(named.key) in evidence.id_lengths for evidence in backing)
