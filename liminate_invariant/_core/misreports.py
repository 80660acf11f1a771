"""Finds what an agent falsely said of a probe's value.

A misreport keeps its cycle from converging, so a true statement in other words must not be one.
Nothing here decides a claim: rules read only what the probe measured.
"""

from decimal import Decimal
from fractions import Fraction
from typing import Any

from .._contract import Rules, as_number
from .._models.reports import Misreport
from .._models.values import normalize_key
from .._support.numbers import exact
from .._support.text import loose_form
from .sampling import ProbeSamples
from .state import Cycle

_SYNONYMS = (
    {"pass", "passed", "passes", "passing", "ok", "success", "successful", "green", "true"},
    {"fail", "failed", "fails", "failing", "failure", "red", "false"},
)


def find_misreports(rules: Rules, cycle: Cycle, probes: dict[str, ProbeSamples]) -> list[Misreport]:
    if not probes:
        return []
    measured = {normalize_key(name): name for name, series in probes.items() if series}
    answers: list[tuple[str | None, dict[str, Any]]]
    answers = [(name, member.answer) for name, member in cycle.members.items()]
    found: dict[tuple[str | None, str], Misreport] = {}
    for member, answer in answers or [(None, cycle.answer)]:
        for key, claimed in answer.items():
            name = measured.get(normalize_key(key))
            if name is None or (member, name) in found:
                continue
            # On flaky ground the agent may have seen any of the values, so one match clears it.
            as_read = rules.read(name, claimed)
            if not any(as_read == one or _agrees(claimed, one) for one in probes[name].distinct):
                found[member, name] = Misreport(
                    name=name,
                    claimed=claimed,
                    measured=probes[name].last,
                    cycle=cycle.number,
                    member=member,
                )
    return list(found.values())


def _agrees(claimed: Any, measured: Any) -> bool:
    if claimed is None:  # The agent has stated nothing.
        return True
    if isinstance(claimed, dict) and isinstance(measured, dict):
        # Of a record, the agent answers only for the fields that it states and the probe has.
        stated = {normalize_key(field): value for field, value in claimed.items()}
        return all(_agrees(stated.get(normalize_key(key)), part) for key, part in measured.items())
    if isinstance(claimed, list) and isinstance(measured, list):
        return len(claimed) == len(measured) and all(map(_agrees, claimed, measured))
    if isinstance(claimed, dict | list) or isinstance(measured, dict | list):
        return False
    said, found = _number(claimed), _number(measured)
    if said is not None and found is not None:
        return _is_rounded(said, found)
    words = {loose_form(str(claimed)), loose_form(str(measured))}
    return len(words) == 1 or any(words <= synonyms for synonyms in _SYNONYMS)


def _number(value: Any) -> Fraction | None:
    if isinstance(value, str):
        value = value.strip().removesuffix("%").replace(",", "")
    number = as_number(value)
    return None if number is None else exact(number)


def _is_rounded(said: Fraction, found: Fraction) -> bool:
    """Whether what was found is what was said, to as many places as the agent gave."""
    exponent = (Decimal(said.numerator) / said.denominator).as_tuple().exponent
    places = max(-int(exponent), 0)
    return abs(said - found) <= Fraction(1, 2 * 10**places)
