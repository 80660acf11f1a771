"""Compiling contracts, and checking values against them without an agent."""

import json
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from random import Random

import liminate_invariant as invariant

from ..scene import Way, Work, command, scene

ON_RECORDS = """
require total is equal to sum amount of lines
require each line in lines amount is not above paid of line
require each line in lines sku matches "[A-Z][0-9]+"
"""
EACH_IS_KNOWN = "require each id in cited known includes id"


def claims(size: int, draw: Random) -> tuple[str, dict[str, object]]:
    """A contract of several kinds of rule that has not been compiled before, and passing values."""
    lines = []
    values: dict[str, object] = {}
    for number in range(size):
        name, bound = f"field-{number}", draw.randrange(10, 1_000_000)
        rule, value = draw.choice(
            [
                (f"require {name} is below {bound}", 1),
                (f'forbid {name} is "state {bound}"', "open"),
                (f"require {name} is above 0 and {name} is not above {bound}", 5),
                (f'require {name} is "done" because "ticket {bound}"', "done"),
            ]
        )
        lines.append(rule)
        values[name] = value
    return "\n".join(lines), values


def ids(count: int, draw: Random) -> list[str]:
    return [f"doc-{number}" for number in draw.sample(range(10**9), count)]


def invoice(size: int, draw: Random) -> dict[str, object]:
    lines = []
    total = Decimal(0)
    for number in range(size):
        amount = Decimal(draw.randrange(1, 500)) / 100
        lines.append({"sku": f"A{number}", "amount": amount, "paid": 5})
        total += amount
    return {"lines": lines, "total": total}


@scene("compiling a contract", Way.PYTHON, 1_000, "claims")
def compiling(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    text, values = claims(size, draw)

    def work() -> None:
        assert invariant.Contract(text).inputs.keys() == values.keys()

    yield work


@scene("compiling definitions that chain", Way.PYTHON, 300, "definitions")
def chained_definitions(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    steps = [draw.randrange(1, 100) for _ in range(size)]
    lines = [
        f"remember a number called n{number + 1} from n{number} plus {step}"
        for number, step in enumerate(steps)
    ]
    text = "\n".join([*lines, f"require n{size} is {sum(steps)}"])

    def work() -> None:
        assert invariant.Contract(text).check({"n0": 0})

    yield work


@scene("checking records", Way.PYTHON, 1_000, "records")
def checking_records(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    contract, values = invariant.Contract(ON_RECORDS), invoice(size, draw)

    def work() -> None:
        assert contract.check(values)

    yield work


@scene("cited ids, among ten times as many known ones", Way.PYTHON, 1_000, "ids")
def membership(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    known = ids(10 * size, draw)
    answer = {"cited": draw.sample(known, size)}

    def work() -> None:
        result = invariant.run_sync(EACH_IS_KNOWN, lambda task: answer, given={"known": known})
        assert result.converged

    yield work


@scene("rules on a given table of ten columns", Way.PYTHON, 3_000, "rows")
def given_table(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    columns = [f"column-{number}" for number in range(10)]
    rows = [{column: draw.randrange(1, 1_000) for column in columns} for _ in range(size)]
    answer = {"total": sum(row["column-0"] for row in rows)}
    contract = """
        require total is equal to sum column-0 of rows
        require each row in rows column-1 is above 0 and column-2 is below 1000
    """

    def work() -> None:
        assert invariant.run_sync(contract, lambda task: answer, given={"rows": rows}).converged

    yield work


@scene("check, of a contract and values", Way.COMMAND_LINE, 500, "claims")
def check_claims(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    text, values = claims(size, draw)
    yield _check(text, values, folder)


@scene("check, of records", Way.COMMAND_LINE, 5_000, "records")
def check_records(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    yield _check(ON_RECORDS, invoice(size, draw), folder)


def _check(contract: str, values: dict[str, object], folder: Path) -> Work:
    (folder / "rules.limn").write_text(contract)
    (folder / "values.json").write_text(json.dumps(values, default=float))

    def work() -> None:
        report = command(folder, "check", "rules.limn", "--values", "values.json", "--json")
        assert json.loads(report)["passed"]

    return work
