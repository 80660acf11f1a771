"""Finds where the agent's word on a probe's name differs from what was measured."""

from typing import Any

from .._contract import Rules
from .._models.reports import Misreport
from .._models.values import fold
from .ground import Series
from .state import Cycle


def find_misreports(rules: Rules, cycle: Cycle, probes: dict[str, Series]) -> list[Misreport]:
    measured = {fold(name): name for name, series in probes.items() if series}
    found: dict[str, Misreport] = {}
    for key, claimed in cycle.answer.items() if measured else ():
        name = measured.get(fold(key))
        if name is None or name in found:
            continue
        # On flaky ground the agent may have seen any of the values, so one match clears it.
        if not any(_agrees(rules, name, claimed, value) for value in probes[name].distinct):
            found[name] = Misreport(
                name=name, claimed=claimed, measured=probes[name].last, cycle=cycle.number
            )
    return list(found.values())


def _agrees(rules: Rules, name: str, claimed: Any, measured: Any) -> bool:
    if isinstance(claimed, dict) and isinstance(measured, dict):
        # Of a record, the agent answers only for the fields that it states and the probe has.
        stated = {fold(field): value for field, value in claimed.items()}
        claimed = {field: stated.get(fold(field), value) for field, value in measured.items()}
    return bool(rules.read(name, claimed) == measured)
