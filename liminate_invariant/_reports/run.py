"""A run's result as a report."""

from collections.abc import Iterator

from liminate_coverage import CoverageRequest

from .._models.reports import CycleReport
from .._models.result import ClaimOutcome, InvariantResult
from .._models.verdicts import Cause, ClaimState, ClaimStatus
from .._support.text import count
from .changes import answers
from .coverage import coverage_part
from .records import Case, Cell, ClaimRow, Note, Report, Run, Tone, Verdict
from .run_notes import background, last_detail, problems

_STATES: dict[ClaimState, tuple[str, Tone]] = {
    ClaimState.STABLE_PASS: ("pass", "good"),
    ClaimState.STABLE_FAIL: ("fail", "bad"),
    ClaimState.FLAKY: ("flaky", "flaky"),
    ClaimState.UNKNOWN: ("unknown", "open"),
    ClaimState.PENDING: ("pending", "open"),
}
_BASES = {"probe": "measured", "agent": "on the agent's word", "mixed": "partly measured"}


def describe_run(result: InvariantResult, request: CoverageRequest | None = None) -> Report:
    """`request` lends its graph to the result's coverage."""
    verdict = _verdict(result)
    run = Run(
        cycles=[report.cycle for report in result.history],
        claims=[_row(result, claim) for claim in result.claims],
        answers=answers(result.history),
        problems=problems(result),
        background=background(result),
    )
    facts = [Note("Goal", text=result.goal)] if result.goal else []
    facts.append(Note(f"Run of {result.run_date}", result.run_id))
    coverage = coverage_part(result.coverage, request) if result.coverage else None
    return Report("run", verdict, facts, list(_cases(result, verdict)), run, coverage)


def _verdict(result: InvariantResult) -> Verdict:
    spent = count(result.total_cycles, "cycle")
    if result.usage.total_tokens:
        spent += f", {count(result.usage.total_tokens, 'token')}"
    summary = f"{len(result.passed)} of {count(len(result.claims), 'claim')} passed ({spent})."
    if result.pending:
        summary += f" {count(len(result.pending), 'claim')} pending."
    if result.effect_failures:
        summary += " A guarded effect was blocked or fell short."
    if result.error:
        summary += " The run ended on an error."
    faults = result.escalated or result.effect_failures or result.error
    # A stored file may have been edited, so the flag alone does not earn a pass.
    if result.converged and not faults and not result.pending:
        return Verdict("good", "Converged", summary)
    return Verdict("open" if result.pending and not faults else "bad", "Not converged", summary)


def _row(result: InvariantResult, claim: ClaimOutcome) -> ClaimRow:
    cells = [_cell(report, claim.name) for report in result.history]
    basis = _BASES[claim.basis]
    return ClaimRow(claim.line, claim.name, claim.owners, basis, cells, _outcome(claim))


def _cell(report: CycleReport, name: str) -> Cell:
    if name not in report.claim_states:
        return Cell("not yet a rule", "none")
    return Cell(*_STATES[report.claim_states[name]], marks=report.verdicts.get(name, ()))


def _outcome(claim: ClaimOutcome) -> Cell:
    if claim.status is not ClaimStatus.ESCALATED:
        return Cell(str(claim.status), "open" if claim.status is ClaimStatus.PENDING else "good")
    word = f"escalated: {claim.cause.replace('_', ' ')}" if claim.cause else "escalated"
    return Cell(word, "flaky" if claim.cause is Cause.FLAKY else "bad")


def _cases(result: InvariantResult, verdict: Verdict) -> Iterator[Case]:
    # Without this case, a run whose claims are all passed or pending would show no failure.
    if verdict.tone == "good":
        yield Case("run", "the run converged", "pass")
    else:
        yield Case("run", "the run converged", "failure", "not converged", verdict.summary)
    if error := result.error:
        message = f"{error.member}: {error}" if error.member else str(error)
        yield Case("run", "the run ended without an error", "error", error.type, message)
    for number, failure in enumerate(result.effect_failures, 1):
        name = f"guarded effect {number}"
        yield Case("effects", name, "failure", failure["status"], failure["message"])
    for claim in result.claims:
        name, message = f"line {claim.line}: {claim.name}", claim.message or ""
        if claim.status is ClaimStatus.ESCALATED:
            message = f"{message}\n{last_detail(result, claim)}".strip()
            yield Case("claims", name, "failure", str(claim.cause or claim.status), message)
        elif claim.status is ClaimStatus.PENDING:
            yield Case("claims", name, "skipped", "pending", message)
        else:
            yield Case("claims", name, "pass")
    for rule in result.out_of_window:
        name = f"line {rule.line}: {rule.name}"
        yield Case("claims", name, "skipped", "not in force", rule.reason)
