"""What replays found, for people: one run's changes, or how a batch's runs would flip."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rich.console import Console

from ..._models.replays import Change, Replay
from ..._models.values import brief
from ..._models.verdicts import ClaimState
from ..._support.text import count
from .console import TableCell, say, show_section, show_table

_KINDS = ("now_fail", "now_pass", "cannot_tell", "other")
_SHOWN = 10


class ReplayedRun(NamedTuple):
    id: str | int | None
    cycles: int
    replay: Replay


def show_replay(console: Console, replay: Replay, cycles: int) -> None:
    if replay.changes:
        headings = ("Cycle", "Line", "Claim", "Before", "After", "Why")
        show_table(console, headings, [_row(change) for change in replay.changes])
        console.print()
    before = "converged" if replay.converged_before else "did not converge"
    after = "passes" if replay.converged else "does not pass"
    changes = (
        f"Changed verdicts: {len(replay.changes)}." if replay.changes else "No verdict changes."
    )
    ending = f"The run {before}, and its last answer {after} this contract."
    if replay.waits:
        ending = "The run waits for approval of a call, so it is pending under any contract."
    say(console, f"{changes} {ending}", "bold")
    if _stops_sooner(replay, cycles):
        say(console, f"It would have stopped at cycle {replay.first_passing_cycle} of {cycles}.")


def _row(change: Change) -> list[TableCell]:
    before = change.before or "(new)"
    after = (change.after or "(removed)", "green" if _passes(change.after) else "red")
    return [str(change.cycle), str(change.line), change.claim, before, after, change.message or ""]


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
    return "now_fail" if _passes(change.before) else "other"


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
        if replay.converged != replay.converged_before:
            (self.now_pass if replay.converged else self.now_fail).append(run.id)
        # A run counts once for each claim, by its latest change.
        latest = {(c.line, c.claim): _kind_of(c, run.cycles) for c in replay.changes}
        for claim, kind in latest.items():
            self.claims.setdefault(claim, Counter())[kind] += 1

    def as_data(self) -> dict[str, Any]:
        claims = [
            {"line": line, "claim": name, **{kind: kinds[kind] for kind in _KINDS}}
            for (line, name), kinds in sorted(self.claims.items())
        ]
        return vars(self) | {"claims": claims}

    def show(self, console: Console) -> None:
        if claims := self.as_data()["claims"]:
            headings = ("Line", "Claim", *(kind.replace("_", " ").capitalize() for kind in _KINDS))
            show_table(console, headings, [list(map(str, claim.values())) for claim in claims])
        else:
            say(console, "No verdict changes.")
        show_section(console, "Converged, and would not", _some(self.now_fail))
        show_section(console, "Did not converge, and would", _some(self.now_pass))
        console.print()
        changed = f"{len(self.now_fail)} would no longer converge, {len(self.now_pass)} now would"
        sooner = f", {self.stop_sooner} would stop sooner" if self.stop_sooner else ""
        say(console, f"{count(self.runs, 'run')}: {changed}{sooner}.", "bold")
        if self.without_result:
            say(console, f"Left out: {count(self.without_result, 'job')} that did not start.")


def _some(ids: list[str | int | None]) -> list[str]:
    more = f" and {len(ids) - _SHOWN} more" if len(ids) > _SHOWN else ""
    return [", ".join(brief(name, 60) for name in ids[:_SHOWN]) + more] if ids else []
