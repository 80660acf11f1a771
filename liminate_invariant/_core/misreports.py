"""Finds where the agent's word on a probe's name differs from what was measured."""

from typing import Any

from .._contract import Rules
from .._models.reports import Misreport
from .._models.values import fold
from .ground import Series
from .state import Cycle


def find_misreports(rules: Rules, cycle: Cycle, probes: dict[str, Series]) -> list[Misreport]:
    measured = {fold(name): name for name, series in probes.items() if series}
    answers: list[tuple[str | None, dict[str, Any]]]
    answers = [(name, member.answer) for name, member in cycle.members.items()]
    found: dict[tuple[str | None, str], Misreport] = {}
    for member, answer in (answers or [(None, cycle.answer)]) if measured else ():
        for key, claimed in answer.items():
            name = measured.get(fold(key))
            if name is None or (member, name) in found:
                continue
            # On flaky ground the agent may have seen any of the values, so one match clears it.
            if not any(_agrees(rules, name, claimed, value) for value in probes[name].distinct):
                found[member, name] = Misreport(
                    name=name,
                    claimed=claimed,
                    measured=probes[name].last,
                    cycle=cycle.number,
                    member=member,
                )
    return list(found.values())


def _agrees(rules: Rules, name: str, claimed: Any, measured: Any) -> bool:
    if isinstance(claimed, dict) and isinstance(measured, dict):
        # Of a record, the agent answers only for the fields that it states and the probe has.
        stated = {fold(field): value for field, value in claimed.items()}
        claimed = {field: stated.get(fold(field), value) for field, value in measured.items()}
    return bool(rules.read(name, claimed) == measured)
