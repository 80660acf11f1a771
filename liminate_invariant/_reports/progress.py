"""Shows a run or a batch while it is under way: its events as they happen, and a spinner or bar."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
)

from .._core.review import JUDGE_CHANGED
from .._models.events import (
    AgentAnswered,
    CallDecided,
    ClaimJudged,
    CycleFinished,
    CycleStarted,
    Event,
    ProbeSampled,
    ProposalAdmitted,
    ProposalRejected,
)
from .._models.proposals import Decision
from .._models.reports import CycleReport
from .._models.result import JudgedChange, status_of
from .._models.values import brief
from .._models.verdicts import ClaimState
from .._storage.batch_entries import BatchEntry
from .._support.progress import LISTENER
from .._support.text import count, one_line
from .console import printable, say
from .run import STATES
from .terminal import COLOURS

_LONGEST = 240
_LONGEST_RULE = 400


@contextlib.contextmanager
def show_progress(console: Console) -> Iterator[Callable[[Event], None]]:
    """Gives a function to call with each event of a run."""
    with _show_activity(console, "starting") as spin:

        def show(event: Event) -> None:
            _write_event(console, event)
            match event:
                case CycleStarted():
                    spin("asking the agent")
                case AgentAnswered():
                    spin("checking")
                case ProbeSampled():
                    spin(f"sampled {event.probe} ({count(event.call, 'call')})")

        yield show


@contextlib.contextmanager
def show_measuring(console: Console, change: JudgedChange) -> Iterator[Callable[[Event], None]]:
    """Gives a function to call with each event of `verify`."""

    def show(event: Event) -> None:
        if isinstance(event, ProbeSampled) and event.call == 1:
            say(console, f"measured {event.probe}", indent=2)

    say(console, f"Judging the change since {change.chosen} ({change.base[:12]})", "bold")
    with _show_activity(console, "measuring"):
        yield show


@contextlib.contextmanager
def show_bar(
    console: Console, count_jobs: Callable[[], int | None], outcomes: Callable[[], str]
) -> Iterator[Callable[[BatchEntry], None]]:
    """Gives a function to call with each job that ends. `outcomes` sums up the jobs so far."""
    if not console.is_interactive:
        yield lambda entry: say(console, _job_line(entry))
        return
    total = count_jobs()
    text = TextColumn("{task.description}", markup=False)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), text)
    with Progress(*columns, console=console) as bar:
        task = bar.add_task("", total=total)
        yield lambda _: bar.update(task, advance=1, description=outcomes())
    console.print()


def _job_line(entry: BatchEntry) -> str:
    name = f"line {entry.line}" if entry.id is None else f"job {brief(entry.id)}"
    return f"{name}: {status_of(entry.result)}"


@contextlib.contextmanager
def _show_activity(console: Console, first: str) -> Iterator[Callable[[str], None]]:
    """Shows what probes announce. It gives a function that sets the text of a terminal's spinner.

    Start the run inside it, since a task keeps the listener that was set when it began.
    """
    started = time.monotonic()
    text = TextColumn("{task.description}", markup=False)
    spinner = Progress(
        SpinnerColumn("line"), TimeElapsedColumn(), text, console=console, transient=True
    )
    task = spinner.add_task(first, total=None)

    def spin(activity: str) -> None:
        spinner.update(task, description=printable(one_line(activity), console))

    def write(activity: str) -> None:
        say(console, f"[{time.monotonic() - started:.0f} s] {one_line(activity)}", indent=2)

    with contextlib.ExitStack() as stack:
        listener = spin if console.is_interactive else write
        stack.callback(LISTENER.reset, LISTENER.set(listener))
        if console.is_interactive:
            stack.enter_context(spinner)
        yield spin
    console.print()


def _write_event(console: Console, event: Event) -> None:
    match event:
        case CycleStarted():
            heading = f"Cycle {event.cycle}"
            if event.feedback:
                heading += f": the agent is told of {count(len(event.feedback), 'failure')}"
            say(console, heading, "bold")
        case AgentAnswered(declined=str(why)):
            _event_line(console, "agent", f"declined: {one_line(why)}", "red")
        case AgentAnswered(problem=str(problem)):
            _event_line(console, "agent", f"no usable answer: {one_line(problem)}", "red")
        case AgentAnswered():
            answer = brief(event.answer, _LONGEST) if event.answer else "done"
            _event_line(console, "agent", answer)
        case CallDecided(waits=True):
            _event_line(console, "waits", f"{one_line(event.tool)} needs approval", "blue")
        case ClaimJudged(state=ClaimState.PENDING, samples=0):
            _event_line(console, "pending", one_line(event.claim), "blue")
        case ClaimJudged():
            word, tone = STATES[event.state]
            text = f"{one_line(event.claim)} ({event.passes}/{event.samples})"
            _event_line(console, word, text, COLOURS[tone])
        case ProposalAdmitted():
            _event_line(console, "admitted", _admitted_text(event.decision), "cyan")
        case ProposalRejected():
            _event_line(console, "rejected", _rejected_text(event.decision), "yellow")
        case CycleFinished():
            _write_report(console, event.report)


def _admitted_text(decision: Decision) -> str:
    lines = (decision.handler or "").split("\n")
    rule = " ".join(line.strip() for line in lines)
    return f"{rule} (advice only)" if decision.advisory else rule


def _rejected_text(decision: Decision) -> str:
    text = f"{decision.code}: {one_line(decision.message, _LONGEST_RULE)}"
    if decision.proposal:
        text += f"\n  {one_line(decision.proposal, _LONGEST_RULE)}"
    return text


def _write_report(console: Console, report: CycleReport) -> None:
    for misreport in report.misreports:
        said, found = brief(misreport.claimed), brief(misreport.measured)
        text = f"{misreport.name}: the agent said {said}, the probe found {found}"
        _event_line(console, "misreport", text, "magenta")
    for failure in report.failures:
        if failure["kind"] == "effect":
            label = "rules" if failure["status"] == JUDGE_CHANGED else "effect"
            _event_line(console, label, one_line(failure["message"], _LONGEST), "red")
    edited_tests: list[str] = []
    for samples in report.samples.values():
        if samples:
            findings = samples[-1].findings
            edited_tests += [found.subject for found in findings if found.kind == "needs editable"]
    if edited_tests:
        tests = one_line(", ".join(edited_tests), _LONGEST)
        _event_line(console, "caught", f"changed, and does not pass as it stood: {tests}", "red")


def _event_line(console: Console, label: str, text: str, style: str = "") -> None:
    say(console, text, style, indent=12, label=f"  {label}")
