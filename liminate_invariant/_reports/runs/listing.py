"""Describes a list of runs, with one row or one JSON object for each."""

from collections.abc import Iterable
from typing import Any

from ..._models.result import InvariantResult, began, standing_of
from ..._support.text import one_line
from ..document import Document, Headline, Table, TableCell, Tone
from ..facts import tags_of, when_of
from ..review import open_review
from ..waiting import name_of

_TONES: dict[str, Tone] = {"converged": "good", "not converged": "bad"}


def describe_list(results: Iterable[InvariantResult]) -> Document:
    rows = list(map(_row, results))
    if not rows:
        return Document("runs", Headline("none", "No runs", "There is no such run.", lead=""))
    table = Table("", ("Run", "Started (UTC)", "Status", "Cycles", "Tags", "Why"), rows)
    return Document("runs", Headline("none", "Runs", ""), tables=[table])


def _row(result: InvariantResult) -> list[TableCell]:
    standing = standing_of(result)
    return [
        TableCell(result.run_id),
        TableCell(when_of(result)),
        TableCell(standing, _TONES.get(standing, "open")),
        TableCell(str(result.total_cycles)),
        TableCell(" ".join(tags_of(result))),
        TableCell(one_line(why_not(result), 60)),
    ]


def summary_of(result: InvariantResult) -> dict[str, Any]:
    return {
        "run_id": result.run_id,
        "started_at": result.started_at and began(result).isoformat(),
        "run_date": result.run_date.isoformat(),
        "status": standing_of(result),
        "cycles": result.total_cycles,
        "tokens": result.usage.total_tokens,
        "duration": result.duration,
        "tags": result.tags,
        "why": why_not(result) or None,
    }


def why_not(result: InvariantResult) -> str:
    """The first thing that kept a finished run from converging, on one line."""
    if not result.finished:
        return ""
    return one_line(_first_obstacle(result))


def _first_obstacle(result: InvariantResult) -> str:
    if result.error:
        return str(result.error)
    if result.escalated:
        claim = result.escalated[0]
        cause = (claim.cause or "").replace("_", " ")
        return f"{claim.name} ({cause})"
    if result.effect_failures:
        return result.effect_failures[0]["message"]
    if result.waiting:
        return f"waits for approval: {', '.join(map(name_of, result.waiting))}"
    review = open_review(result)
    if review:
        return f"needs a person: {', '.join(edit.path for edit in review.edits)}"
    if result.pending:
        return result.pending[0].name
    return ""
