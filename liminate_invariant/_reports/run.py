"""Describes a run as a `Document`: its verdict, its claims, and its cases for a CI system."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace

from liminate_coverage import CoverageRequest

from .._models.reports import CycleReport
from .._models.result import ClaimOutcome, InvariantResult, RunStatus, place_of, status_of
from .._models.verdicts import Cause, ClaimState, ClaimStatus
from .._support.text import count, dollars
from .answers import answer_changes
from .assurance import assurance
from .change import as_change
from .coverage import coverage_part, left_out_cases
from .document import (
    Cell,
    ClaimRow,
    Document,
    Headline,
    JUnitCase,
    RunPart,
    Section,
    Tone,
    as_lines,
)
from .facts import run_facts
from .findings import finding_sections
from .review import describe_review, open_review
from .run_sections import (
    FLAKY_TESTS,
    OBSTACLES,
    background,
    last_details,
    obstacle_counts,
    problems,
)
from .waiting import describe_waiting, is_waiting

STATES: dict[ClaimState, tuple[str, Tone]] = {
    ClaimState.STABLE_PASS: ("pass", "good"),
    ClaimState.STABLE_FAIL: ("fail", "bad"),
    ClaimState.FLAKY: ("flaky", "flaky"),
    ClaimState.UNKNOWN: ("unknown", "open"),
    ClaimState.PENDING: ("pending", "open"),
}
STATUS_TONES: dict[RunStatus, Tone] = {
    RunStatus.CONVERGED: "good",
    RunStatus.NOT_CONVERGED: "bad",
    RunStatus.PENDING: "open",
    RunStatus.NOT_STARTED: "bad",
}
_BASES = {
    "probe": "measured",
    "agent": "on the agent's word",
    "mixed": "partly measured",
    "given": "given",
    "calls": "on the guard's record of calls",
    "check": "checked in Python",
}
_JUNIT_NOTES = 100


def describe_run(result: InvariantResult, request: CoverageRequest | None = None) -> Document:
    """`request` lends its graph to the result's coverage."""
    if is_waiting(result):
        return describe_waiting(result)
    review = open_review(result)
    if review:
        return describe_review(result, review)
    verdict = _verdict(result)
    run = RunPart(
        cycles=[report.cycle for report in result.history],
        claims=[_row(result, claim) for claim in result.claims],
        answers=answer_changes(result.history),
        problems=problems(result),
        findings=finding_sections(result),
        background=background(result),
    )
    cases = [*_run_cases(result, verdict, run.findings), *_claim_cases(result)]
    coverage = None
    if result.coverage:
        coverage = coverage_part(result.coverage, request)
        cases += left_out_cases(result.coverage, "skipped")
    document = Document("run", verdict, run_facts(result), cases, run, coverage, result.duration)
    if result.change is None:
        return document
    return as_change(document, result, result.change)


def _verdict(result: InvariantResult) -> Headline:
    summary = f"{len(result.passed)} of {count(len(result.claims), 'claim')} passed"
    if result.pending:
        summary += f", {len(result.pending)} pending"
    if result.effect_failures:
        summary += f", {obstacle_counts(result)}"
    spent = count(result.total_cycles, "cycle")
    if result.usage.total_tokens:
        spent += f", {count(result.usage.total_tokens, 'token')}"
    if result.usage.cost:
        spent += f", {dollars(result.usage.cost)}"
    summary += f" ({spent})."
    if not result.finished:
        return Headline("bad", "Unfinished", f"{summary} It was stopped, or is under way.")
    status = status_of(result)
    return Headline(STATUS_TONES[status], status.capitalize(), summary + assurance(result))


def _row(result: InvariantResult, claim: ClaimOutcome) -> ClaimRow:
    place = place_of(claim)
    basis = "the answer's type" if place == "output" else _BASES[claim.basis]
    return ClaimRow(
        line=claim.line,
        place=place,
        name=claim.name,
        owners=claim.owners,
        basis=basis,
        cells=[_cell(report, claim.name) for report in result.history],
        outcome=_outcome(claim),
        passes=f"{claim.passes}/{claim.samples}",
    )


def _cell(report: CycleReport, name: str) -> Cell:
    if name not in report.claim_states:
        return Cell("not yet a rule", "none")
    word, tone = STATES[report.claim_states[name]]
    if report.declined:
        word = "declined"
    return Cell(word, tone, marks=report.verdicts.get(name, ()))


def _outcome(claim: ClaimOutcome) -> Cell:
    if claim.status is ClaimStatus.PENDING:
        return Cell("pending", "open")
    if claim.status is not ClaimStatus.ESCALATED:
        return Cell(str(claim.status), "good")
    if claim.cause is None:
        return Cell("escalated", "bad")
    if claim.cause is Cause.UNFINISHED:
        return Cell("not checked yet", "open")
    tone: Tone = "flaky" if claim.cause is Cause.FLAKY else "bad"
    return Cell(f"escalated: {claim.cause.replace('_', ' ')}", tone)


def _run_cases(
    result: InvariantResult, verdict: Headline, findings: Sequence[Section]
) -> Iterator[JUnitCase]:
    # As text, since a known failure with a case of its own would turn a converged run red.
    output = "\n\n".join(map(_section_text, findings))
    # Without this case, a run whose claims are all passed or pending would show no failure.
    if verdict.tone == "good":
        yield JUnitCase("run", "the run converged", "pass", output=output)
    else:
        kind = "not converged" if result.finished else "unfinished"
        yield JUnitCase("run", "the run converged", "failure", kind, verdict.summary, output)
    error = result.error
    if error:
        message = f"{error.member}: {error}" if error.member else str(error)
        yield JUnitCase("run", "the run ended without an error", "error", error.type, message)
    for number, failure in enumerate(result.effect_failures, 1):
        status = failure["status"]
        if status in OBSTACLES:
            group, name = "run", OBSTACLES[status].noun
        else:
            group, name = "effects", "guarded effect"
        yield JUnitCase(group, f"{name} {number}", "failure", status, failure["message"])


def _section_text(section: Section) -> str:
    notes = "\n".join(as_lines(section, _JUNIT_NOTES))
    return f"{section.title}\n{textwrap.indent(notes, '  ')}"


def _claim_cases(result: InvariantResult) -> Iterator[JUnitCase]:
    details = last_details(result)
    for claim in result.claims:
        case = JUnitCase("claims", f"{place_of(claim)}: {claim.name}", "pass")
        message = claim.message or ""
        if claim.flaky:
            case = replace(case, output="\n".join([f"{FLAKY_TESTS}:", *claim.flaky]))
        if claim.status is ClaimStatus.ESCALATED:
            message = f"{message}\n{details.get(claim.name, '')}".strip()
            kind = str(claim.cause or claim.status)
            case = replace(case, outcome="failure", kind=kind, message=message)
        elif claim.status is ClaimStatus.PENDING:
            case = replace(case, outcome="skipped", kind="pending", message=message)
        yield case
    for rule in result.out_of_window:
        name = f"line {rule.line}: {rule.name}"
        yield JUnitCase("claims", name, "skipped", "not in force", rule.reason)
