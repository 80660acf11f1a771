"""Shows a run's events as they happen."""

import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console

from .._models.events import (
    AgentAnswered,
    ClaimJudged,
    CycleFinished,
    CycleStarted,
    Event,
    ProbeSampled,
    ProposalAdmitted,
    ProposalRejected,
)
from .._models.reports import CycleReport
from .._models.verdicts import ClaimState
from .._support.text import count
from .decisions import admitted_text, rejected_text
from .table import misreport_text
from .terminal import brief, one_line, plain, say

_STATES = {
    ClaimState.STABLE_PASS: ("pass", "green"),
    ClaimState.STABLE_FAIL: ("fail", "red"),
    ClaimState.FLAKY: ("flaky", "yellow"),
    ClaimState.UNKNOWN: ("unknown", "yellow"),
    ClaimState.PENDING: ("pending", "blue"),
}


@contextlib.contextmanager
def show_progress(console: Console) -> Iterator[Callable[[Event], None]]:
    """A function to give each event to. On a terminal, a spinner says what is going on."""
    status = console.status("starting", spinner="line")

    def show(event: Event) -> None:
        _write(console, event)
        if activity := _activity(event):
            status.update(plain(activity, console))

    with status if console.is_interactive else contextlib.nullcontext():
        yield show
    console.print()


def _activity(event: Event) -> str | None:
    match event:
        case CycleStarted():
            return "asking the agent"
        case AgentAnswered():
            return "checking"
        case ProbeSampled():
            return f"sampled {event.probe} ({count(event.call, 'call')})"
    return None


def _write(console: Console, event: Event) -> None:
    match event:
        case CycleStarted():
            told = count(len(event.feedback), "failure")
            suffix = f": the agent is told of {told}" if event.feedback else ""
            say(console, f"Cycle {event.cycle}{suffix}", "bold")
        case AgentAnswered(problem=str(problem)):
            _row(console, "agent", f"unreadable reply: {one_line(problem)}", "red")
        case AgentAnswered():
            _row(console, "agent", brief(event.answer, 240) if event.answer else "done")
        case ClaimJudged(state=ClaimState.PENDING, samples=0):
            _row(console, "pending", one_line(event.claim), "blue")
        case ClaimJudged():
            word, style = _STATES.get(event.state, (event.state, ""))
            _row(console, word, f"{one_line(event.claim)} ({event.passes}/{event.samples})", style)
        case ProposalAdmitted():
            _row(console, "admitted", admitted_text(event.decision), "cyan")
        case ProposalRejected():
            _row(console, "rejected", rejected_text(event.decision), "yellow")
        case CycleFinished():
            _write_report(console, event.report)


def _write_report(console: Console, report: CycleReport) -> None:
    for misreport in report.misreports:
        _row(console, "misreport", misreport_text(misreport), "magenta")
    for failure in report.failures:
        if failure["kind"] == "effect":
            _row(console, "effect", one_line(failure["message"], 240), "red")


def _row(console: Console, label: str, text: str, style: str = "") -> None:
    say(console, text, style, indent=12, label=f"  {label}")
