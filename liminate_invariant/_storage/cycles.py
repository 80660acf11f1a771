"""Keeps the earlier cycles of an unfinished run beside its row, so that each is written once.

A run's history is its cycles in this table, and then those in its row. Whoever writes the row's
result changes the table in the same transaction, and `EARLIER` reads it in the row's own query.
"""

from collections.abc import Sequence

import sqlalchemy as sa
from pydantic import TypeAdapter

from .._models.exchange import STORED
from .._models.reports import CycleReport
from .._models.result import InvariantResult
from .._support.growing import shared_start
from .schema import cycles, runs

EARLIER = (
    sa.select(sa.func.aggregate_strings(cycles.c.report, ","))
    .where(cycles.c.run == runs.c.number)
    .scalar_subquery()
    .label("earlier")
)
"""A column for a query of runs: the run's cycles in this table, in no order, or else null."""

_REPORTS = TypeAdapter(list[CycleReport])
_ADD = cycles.insert()
_DROP = cycles.delete().where(
    cycles.c.run == sa.bindparam("of"), cycles.c.number > sa.bindparam("after")
)


def split(result: InvariantResult) -> tuple[list[CycleReport], InvariantResult]:
    """The cycles for this table, and the result for the row. A finished run is all in its row."""
    if result.finished or len(result.history) < 2:
        return [], result
    return result.history[:-1], result.model_copy(update={"history": result.history[-1:]})


def joined(earlier: str | None, rest: InvariantResult) -> InvariantResult:
    """The whole result, from the column `EARLIER` and the row's own result."""
    if earlier is None:
        return rest
    reports = _REPORTS.validate_json(f"[{earlier}]", context=STORED)
    reports.sort(key=lambda report: report.cycle)
    return rest.model_copy(update={"history": reports + rest.history})


def write_cycles(
    connection: sa.Connection,
    run: int,
    reports: Sequence[CycleReport],
    written: Sequence[CycleReport] | None = None,
) -> None:
    """Make these the run's cycles in the table. `written` are those that it has, if that is known.

    A cycle that was masked anew is another object, so it replaces the one that was written.
    """
    kept = shared_start(written or (), reports)
    if written is None or kept < len(written):
        connection.execute(_DROP, {"of": run, "after": kept})
    rows = [
        {"run": run, "number": number, "report": report.model_dump_json()}
        for number, report in enumerate(reports[kept:], start=kept + 1)
    ]
    if rows:
        connection.execute(_ADD, rows)
