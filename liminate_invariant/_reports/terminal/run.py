"""One run on a terminal: its events as they happen, and then its result."""

import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console

from ..._core.review import JUDGE_CHANGED
from ..._models.events import (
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
from ..._models.proposals import Decision
from ..._models.reports import CycleReport, Misreport
from ..._models.result import ClaimOutcome, InvariantResult, RunStatus, place_of, status_of
from ..._models.values import brief
from ..._models.verdicts import ClaimState, ClaimStatus
from ..._support.text import count, dollars, one_line
from ..assurance import assurance
from ..document import as_lines
from ..findings import finding_sections
from ..review import describe_review, open_review
from ..run import (
    call_notes,
    error_text,
    error_title,
    explained,
    flaky_tests,
    last_details,
    obstacle_counts,
    obstacles,
    reservations,
)
from ..waiting import describe_waiting, is_waiting, waiting_calls
from .activity import show_activity
from .console import TableCell, say, show_section, show_table
from .document import show_ending, show_sections

_STYLES = {
    ClaimStatus.VERIFIED: "green",
    ClaimStatus.CORRECTED: "cyan",
    ClaimStatus.PENDING: "blue",
}
_DETAIL_LINES = 6
_MOST_NOTES = 10
STATUS_STYLES = {
    RunStatus.CONVERGED: "bold green",
    RunStatus.NOT_CONVERGED: "bold red",
    RunStatus.PENDING: "bold blue",
    RunStatus.NOT_STARTED: "bold red",
}


def show_result(console: Console, result: InvariantResult) -> None:
    if is_waiting(result):
        show_sections(console, [waiting_calls(result)])
        return
    if review := open_review(result):
        show_sections(console, describe_review(result, review).sections)
        return
    rows = [_row(claim) for claim in result.claims]
    show_table(console, ("Line", "Claim", "Status", "Cause", "Passes"), rows)
    show_section(console, "The agent declined", [result.declined] if result.declined else [])
    details = last_details(result)
    for claim in explained(result):
        console.print()
        say(
            console,
            f"{place_of(claim).capitalize()}: {claim.escalation_reason} ({claim.cause})",
            "red",
        )
        for text in filter(None, (claim.message, _ending(details.get(claim.name, "")))):
            say(console, text, indent=2)
    waiting = [f"{place_of(claim)}: {claim.message}" for claim in result.pending]
    show_section(console, "Pending (`resume` takes a saved result further)", waiting)
    for section in [*obstacles(result), *finding_sections(result), *reservations(result)]:
        show_section(console, section.title, as_lines(section, _MOST_NOTES))
    show_sections(console, [waiting_calls(result)])
    calls = [
        " ".join(filter(None, (n.label and f"{n.label}:", n.subject, n.text)))
        for n in call_notes(result)
    ]
    show_section(console, "Tool calls", calls)
    show_section(console, "Flaky tests, which passed only when tried again", flaky_tests(result))
    shown = [f"{place_of(claim)}: {claim.shown}" for claim in result.claims if claim.shown]
    show_section(console, "Pass rates", shown)
    show_section(
        console, "The agent's last words", [result.last_words] if result.last_words else []
    )
    show_section(console, "Misreports", _misreports(result))
    admitted = [admitted_text(decision) for decision in result.admitted_proposals]
    show_section(console, "Rules admitted for this run (`adopt` keeps them)", admitted)
    # A proposer that fails in one way does so every cycle.
    rejected = dict.fromkeys(map(rejected_text, result.rejected_proposals))
    show_section(console, "Rejected proposals", list(rejected))
    show_section(console, "On the agent's word alone", _unmeasured(result))
    unmet = [f"line {e.line}: {e.name} ({e.message})" for e in result.unmet_expectations]
    show_section(console, "Expectations that did not hold", unmet)
    skipped = [f"line {r.line}: {r.name} ({r.reason})" for r in result.out_of_window]
    show_section(console, "Not in force", skipped)
    show_section(console, error_title(result), [error_text(result)] if result.error else [])


def show_verdict(console: Console, result: InvariantResult) -> None:
    if is_waiting(result):
        show_ending(console, describe_waiting(result))
        return
    if review := open_review(result):
        show_ending(console, describe_review(result, review))
        return
    console.print()
    say(console, _summary(result) + assurance(result), STATUS_STYLES[status_of(result)])


def misreport_text(misreport: Misreport) -> str:
    said, found = brief(misreport.claimed), brief(misreport.measured)
    return f"{misreport.name}: the agent said {said}, the probe found {found}"


def _row(claim: ClaimOutcome) -> list[TableCell]:
    status = (str(claim.status), _STYLES.get(claim.status, "red"))
    passes = f"{claim.passes}/{claim.samples}"
    return [str(claim.line or place_of(claim)), claim.name, status, str(claim.cause or ""), passes]


def _ending(detail: str) -> str:
    lines = [line[:300] for line in detail.split("\n") if line.strip()]
    return "\n".join(lines if len(lines) <= _DETAIL_LINES else ["...", *lines[-_DETAIL_LINES:]])


def _misreports(result: InvariantResult) -> list[str]:
    cycles: dict[str, list[str]] = {}
    for misreport in result.misreports:
        cycles.setdefault(misreport_text(misreport), []).append(str(misreport.cycle))
    return [
        f"{text} ({'cycle' if len(seen) == 1 else 'cycles'} {', '.join(seen)})"
        for text, seen in cycles.items()
    ]


def _unmeasured(result: InvariantResult) -> list[str]:
    """A forgotten `--probe` leaves the agent to vouch for itself, and that must show."""
    lines = [str(claim.line) for claim in result.passed if claim.basis == "agent" and claim.line]
    word = "line" if len(lines) == 1 else "lines"
    return [f"no probe is read on {word} {', '.join(lines)}"] if lines else []


def _summary(result: InvariantResult) -> str:
    verdict = status_of(result).capitalize() if result.finished else "Unfinished"
    claims = f"{len(result.passed)} of {count(len(result.claims), 'claim')}"
    tokens = f", {count(result.usage.total_tokens, 'token')}" if result.usage.total_tokens else ""
    tokens += f", {dollars(result.usage.cost)}" if result.usage.cost else ""
    rest = f", {len(result.pending)} pending" if result.pending else ""
    if result.effect_failures:
        rest += f", {obstacle_counts(result)}"
    return f"{verdict}: {claims} passed{rest} ({count(result.total_cycles, 'cycle')}{tokens})."


_LONGEST = 400


def admitted_text(decision: Decision) -> str:
    rule = " ".join(line.strip() for line in (decision.handler or "").split("\n"))
    return f"{rule} (advice only)" if decision.advisory else rule


def rejected_text(decision: Decision) -> str:
    why = f"{decision.code}: {one_line(decision.message, _LONGEST)}"
    return f"{why}\n  {one_line(decision.proposal, _LONGEST)}" if decision.proposal else why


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
    with show_activity(console, "starting") as spin:

        def show(event: Event) -> None:
            _write(console, event)
            if activity := _activity(event):
                spin(activity)

        yield show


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
        case AgentAnswered(declined=str(why)):
            _event_line(console, "agent", f"declined: {one_line(why)}", "red")
        case AgentAnswered(problem=str(problem)):
            _event_line(console, "agent", f"no usable answer: {one_line(problem)}", "red")
        case AgentAnswered():
            _event_line(console, "agent", brief(event.answer, 240) if event.answer else "done")
        case CallDecided(waits=True):
            _event_line(console, "waits", f"{one_line(event.tool)} needs approval", "blue")
        case ClaimJudged(state=ClaimState.PENDING, samples=0):
            _event_line(console, "pending", one_line(event.claim), "blue")
        case ClaimJudged():
            word, style = _STATES.get(event.state, (event.state, ""))
            _event_line(
                console, word, f"{one_line(event.claim)} ({event.passes}/{event.samples})", style
            )
        case ProposalAdmitted():
            _event_line(console, "admitted", admitted_text(event.decision), "cyan")
        case ProposalRejected():
            _event_line(console, "rejected", rejected_text(event.decision), "yellow")
        case CycleFinished():
            _write_report(console, event.report)


def _write_report(console: Console, report: CycleReport) -> None:
    for misreport in report.misreports:
        _event_line(console, "misreport", misreport_text(misreport), "magenta")
    for failure in report.failures:
        if failure["kind"] == "effect":
            label = "rules" if failure["status"] == JUDGE_CHANGED else "effect"
            _event_line(console, label, one_line(failure["message"], 240), "red")
    found = (f for taken in report.samples.values() for s in taken[-1:] for f in s.findings)
    if names := [finding.subject for finding in found if finding.kind == "needs editable"]:
        tests = one_line(", ".join(names), 240)
        _event_line(console, "caught", f"changed, and does not pass as it stood: {tests}", "red")


def _event_line(console: Console, label: str, text: str, style: str = "") -> None:
    say(console, text, style, indent=12, label=f"  {label}")
