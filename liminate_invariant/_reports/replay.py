"""Describes what replays found: one run's changes, or how a batch's runs would flip."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._models.replays import Change, Replay
from .._models.values import brief
from .._models.verdicts import ClaimState
from .._support.text import count
from .document import Document, Headline, Note, Section, Table, TableCell, Tone, non_empty
from .wording import some_of

_KINDS = ("now_fail", "now_pass", "cannot_tell", "other")
_SHOWN = 10


class ReplayedRun(NamedTuple):
    id: str | int | None
    cycles: int
    replay: Replay


def describe_replay(replay: Replay, cycles: int) -> Document:
    title, tables = "No verdict changes", []
    if replay.changes:
        title = f"Changed verdicts: {len(replay.changes)}"
        headings = ("Cycle", "Line", "Claim", "Before", "After", "Why")
        tables.append(Table("", headings, list(map(_row, replay.changes))))
    before = "converged" if replay.converged_before else "did not converge"
    after = "passes" if replay.converged else "does not pass"
    summary = f"The run {before}, and its last answer {after} this contract."
    if replay.waits:
        summary = "The run waits for approval of a call, so it is pending under any contract."
    closing = ""
    if _stops_sooner(replay, cycles):
        closing = f"It would have stopped at cycle {replay.first_passing_cycle} of {cycles}."
    verdict = Headline("none", title, summary, lead=f"{title}.")
    return Document("replay", verdict, tables=tables, closing=closing)


def _row(change: Change) -> list[TableCell]:
    tone: Tone = "good" if _passes(change.after) else "bad"
    return [
        TableCell(str(change.cycle)),
        TableCell(str(change.line)),
        TableCell(change.claim),
        TableCell(change.before or "(new)"),
        TableCell(change.after or "(removed)", tone),
        TableCell(change.message or ""),
    ]


def _passes(state: ClaimState | None) -> bool:
    return state in (None, ClaimState.STABLE_PASS)


def _stops_sooner(replay: Replay, cycles: int) -> bool:
    return (replay.first_passing_cycle or cycles) < cycles


def _kind_of(change: Change, cycles: int) -> str:
    if change.cycle != cycles:
        return "other"
    if change.after in (ClaimState.UNKNOWN, ClaimState.PENDING):
        return "cannot_tell"
    if _passes(change.after):
        return "now_pass"
    if _passes(change.before):
        return "now_fail"
    return "other"


@dataclass
class ReplayTotals:
    runs: int = 0
    without_result: int = 0
    stop_sooner: int = 0
    now_fail: list[str | int | None] = field(default_factory=list)
    now_pass: list[str | int | None] = field(default_factory=list)
    claims: dict[tuple[int, str], Counter[str]] = field(default_factory=dict)

    def add(self, run: ReplayedRun) -> None:
        replay = run.replay
        self.runs += 1
        self.stop_sooner += _stops_sooner(replay, run.cycles)
        if replay.converged and not replay.converged_before:
            self.now_pass.append(run.id)
        elif replay.converged_before and not replay.converged:
            self.now_fail.append(run.id)
        # A run counts once for each claim, by its latest change.
        latest = {(change.line, change.claim): change for change in replay.changes}
        for claim, change in latest.items():
            self.claims.setdefault(claim, Counter())[_kind_of(change, run.cycles)] += 1

    def as_data(self) -> dict[str, Any]:
        claims = []
        for (line, name), kinds in sorted(self.claims.items()):
            counts = {kind: kinds[kind] for kind in _KINDS}
            claims.append({"line": line, "claim": name, **counts})
        return vars(self) | {"claims": claims}


def describe_replays(totals: ReplayTotals) -> Document:
    rows = []
    for claim in totals.as_data()["claims"]:
        rows.append([TableCell(str(value)) for value in claim.values()])
    facts, tables = [], []
    if rows:
        headings = ("Line", "Claim", "Now fail", "Now pass", "Cannot tell", "Other")
        tables.append(Table("", headings, rows))
    else:
        facts.append(Note("No verdict changes."))
    sections = non_empty(
        Section("Converged, and would not", _id_notes(totals.now_fail), "bad"),
        Section("Did not converge, and would", _id_notes(totals.now_pass), "good"),
    )
    summary = f"{len(totals.now_fail)} would no longer converge, {len(totals.now_pass)} now would"
    if totals.stop_sooner:
        summary += f", {totals.stop_sooner} would stop sooner"
    closing = ""
    if totals.without_result:
        closing = f"Left out: {count(totals.without_result, 'job')} that did not start."
    verdict = Headline("none", count(totals.runs, "run"), f"{summary}.")
    return Document("replay", verdict, facts, tables=tables, sections=sections, closing=closing)


def _id_notes(ids: list[str | int | None]) -> list[Note]:
    if not ids:
        return []
    return [Note("", some_of([brief(name, 60) for name in ids], _SHOWN))]
