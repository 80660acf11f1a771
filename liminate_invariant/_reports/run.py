"""Describes a run as a `Document`: its claims, what went wrong, and how its answers changed."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from liminate_coverage import CoverageRequest

from .._core.review import JUDGE_CHANGED
from .._models.exchange import Failure
from .._models.proposals import Decision
from .._models.reports import CycleReport
from .._models.result import ClaimOutcome, InvariantResult, RunStatus, place_of, status_of
from .._models.values import brief, why_unreadable, written
from .._models.verdicts import Cause, ClaimState, ClaimStatus
from .._support.text import clip, count, dollars
from .assurance import assurance
from .change import as_change
from .coverage import coverage_part, left_out_cases
from .document import (
    AnswerChanges,
    Cell,
    ClaimRow,
    Document,
    Headline,
    JUnitCase,
    Note,
    RunPart,
    Section,
    Tone,
    ValueChange,
    as_lines,
    non_empty,
)
from .findings import finding_sections
from .review import approved_edits, describe_review, open_review
from .waiting import describe_waiting, is_waiting, waiting_calls

_STATES: dict[ClaimState, tuple[str, Tone]] = {
    ClaimState.STABLE_PASS: ("pass", "good"),
    ClaimState.STABLE_FAIL: ("fail", "bad"),
    ClaimState.FLAKY: ("flaky", "flaky"),
    ClaimState.UNKNOWN: ("unknown", "open"),
    ClaimState.PENDING: ("pending", "open"),
}
_FLAKY_TESTS = "Flaky tests, which passed only when tried again"
_BASES = {
    "probe": "measured",
    "agent": "on the agent's word",
    "mixed": "partly measured",
    "given": "given",
    "calls": "on the guard's record of calls",
    "check": "checked in Python",
}
# By a failure's status: the heading for such failures, and the word for one.
_OBSTACLES = {
    JUDGE_CHANGED: ("The rules were changed during the run", "changed rule file"),
    "MASKED_ANSWER": ("The answer was stored masked", "masked answer"),
    "OVERSIZED_ANSWER": ("The answer was too large to read", "oversized answer"),
    "UNBACKED_REPLY": ("The reply reports what the calls do not show", "unbacked sentence"),
    "MISREPORT": ("", "misreport"),  # All misreports have a section of their own.
}
_EFFECTS = "Guarded effects that were blocked or fell short", "effect failure"
_JUNIT_NOTES = 100


def describe_run(result: InvariantResult, request: CoverageRequest | None = None) -> Document:
    """`request` lends its graph to the result's coverage."""
    if is_waiting(result):
        return describe_waiting(result)
    if review := open_review(result):
        return describe_review(result, review)
    verdict = _verdict(result)
    run = RunPart(
        cycles=[report.cycle for report in result.history],
        claims=[_row(result, claim) for claim in result.claims],
        answers=answers(result.history)
        if any(c.answer or c.members for c in result.history)
        else [],
        problems=problems(result),
        findings=finding_sections(result),
        background=background(result),
    )
    facts = [Note("Goal", text=result.goal)] if result.goal else []
    facts.append(Note(f"Run of {result.run_date}", result.run_id))
    coverage = coverage_part(result.coverage, request) if result.coverage else None
    cases = list(_cases(result, verdict, run.findings))
    if result.coverage:
        cases += left_out_cases(result.coverage, "skipped")
    document = Document("run", verdict, facts, cases, run, coverage, result.duration)
    if result.change is None:
        return document
    details = last_details(result)
    endings = [_ending(details.get(claim.name, "")) for claim in result.claims]
    return as_change(document, result, result.change, endings)


def _verdict(result: InvariantResult) -> Headline:
    spent = count(result.total_cycles, "cycle")
    if result.usage.total_tokens:
        spent += f", {count(result.usage.total_tokens, 'token')}"
    if result.usage.cost:
        spent += f", {dollars(result.usage.cost)}"
    summary = f"{len(result.passed)} of {count(len(result.claims), 'claim')} passed ({spent})."
    if result.pending:
        summary += f" {count(len(result.pending), 'claim')} pending."
    if result.effect_failures:
        summary += f" In the way: {obstacle_counts(result)}."
    if result.declined:
        summary += " The agent declined."
    if result.error:
        summary += f" {error_title(result)}."
    if not result.finished:
        return Headline("bad", "Unfinished", f"The run was stopped, or is under way. {summary}")
    status = status_of(result)
    if status is RunStatus.CONVERGED:
        return Headline("good", "Converged", summary + assurance(result))
    return Headline("open" if status is RunStatus.PENDING else "bad", "Not converged", summary)


def obstacles(result: InvariantResult) -> list[Section]:
    """What keeps a run from converging beside its claims, by kind."""
    notes: dict[str, list[Note]] = {}
    for failure in result.effect_failures:
        notes.setdefault(_obstacle(failure)[0], []).append(Note("", text=failure["message"]))
    return [Section(title, found, "bad") for title, found in notes.items() if title]


def obstacle_counts(result: InvariantResult) -> str:
    words = Counter(_obstacle(failure)[1] for failure in result.effect_failures)
    return ", ".join(count(number, word) for word, number in words.items())


def _obstacle(failure: Failure) -> tuple[str, str]:
    return _OBSTACLES.get(failure["status"], _EFFECTS)


def lacks_baseline(result: InvariantResult) -> bool:
    return result.error is not None and result.error.type == "BaselineError"


def error_title(result: InvariantResult) -> str:
    return (
        "The baseline could not be measured"
        if lacks_baseline(result)
        else "The run ended on an error"
    )


def error_text(result: InvariantResult) -> str:
    if result.error and lacks_baseline(result):
        return result.error.message.removeprefix(f"{error_title(result)}. ")
    return str(result.error or "")


def explained(result: InvariantResult) -> list[ClaimOutcome]:
    """The escalated claims that have more to say than the run's own ending does."""
    if lacks_baseline(result):
        return []
    return [c for c in result.escalated if c.cause not in (Cause.DECLINED, Cause.UNFINISHED)]


def _row(result: InvariantResult, claim: ClaimOutcome) -> ClaimRow:
    cells = [_cell(report, claim.name) for report in result.history]
    basis = "the answer's type" if place_of(claim) == "output" else _BASES[claim.basis]
    return ClaimRow(claim.line, claim.name, claim.owners, basis, cells, _outcome(claim))


def _cell(report: CycleReport, name: str) -> Cell:
    if name not in report.claim_states:
        return Cell("not yet a rule", "none")
    word, tone = _STATES[report.claim_states[name]]
    return Cell("declined" if report.declined else word, tone, marks=report.verdicts.get(name, ()))


def _outcome(claim: ClaimOutcome) -> Cell:
    if claim.status is not ClaimStatus.ESCALATED:
        return Cell(str(claim.status), "open" if claim.status is ClaimStatus.PENDING else "good")
    if claim.cause is Cause.UNFINISHED:
        return Cell("not checked yet", "open")
    word = f"escalated: {claim.cause.replace('_', ' ')}" if claim.cause else "escalated"
    return Cell(word, "flaky" if claim.cause is Cause.FLAKY else "bad")


def _cases(
    result: InvariantResult, verdict: Headline, findings: Sequence[Section]
) -> Iterator[JUnitCase]:
    # As text, since a known failure with a case of its own would turn a converged run red.
    output = "\n\n".join(
        f"{section.title}\n" + textwrap.indent("\n".join(as_lines(section, _JUNIT_NOTES)), "  ")
        for section in findings
    )
    # Without this case, a run whose claims are all passed or pending would show no failure.
    if verdict.tone == "good":
        yield JUnitCase("run", "the run converged", "pass", output=output)
    else:
        word = "not converged" if result.finished else "unfinished"
        yield JUnitCase("run", "the run converged", "failure", word, verdict.summary, output)
    if error := result.error:
        message = f"{error.member}: {error}" if error.member else str(error)
        yield JUnitCase("run", "the run ended without an error", "error", error.type, message)
    for number, failure in enumerate(result.effect_failures, 1):
        own = _OBSTACLES.get(failure["status"])
        group, name = ("run", own[1]) if own else ("effects", "guarded effect")
        yield JUnitCase(group, f"{name} {number}", "failure", failure["status"], failure["message"])
    details = last_details(result)
    for claim in result.claims:
        name, message = f"{place_of(claim)}: {claim.name}", claim.message or ""
        case = JUnitCase("claims", name, "pass")
        if claim.flaky:
            case = replace(case, output="\n".join([f"{_FLAKY_TESTS}:", *claim.flaky]))
        if claim.status is ClaimStatus.ESCALATED:
            detail = _ending(details.get(claim.name, ""))
            message = f"{message}\n{detail}".strip()
            kind = str(claim.cause or claim.status)
            case = replace(case, outcome="failure", kind=kind, message=message)
        elif claim.status is ClaimStatus.PENDING:
            case = replace(case, outcome="skipped", kind="pending", message=message)
        yield case
    for rule in result.out_of_window:
        name = f"line {rule.line}: {rule.name}"
        yield JUnitCase("claims", name, "skipped", "not in force", rule.reason)


_DETAIL_LINES = 12


def problems(result: InvariantResult) -> list[Section]:
    """What stood in the way of convergence, and what the agent said that was not so."""
    declined = [Note("", detail=result.declined)] if result.declined else []
    details = last_details(result)
    escalated = [_escalated(claim, details.get(claim.name, "")) for claim in explained(result)]
    return non_empty(
        Section(error_title(result), list(_error_notes(result)), "bad"),
        Section("The agent declined", declined, "bad"),
        *obstacles(result),
        waiting_calls(result),
        Section("Escalated claims", escalated, "bad"),
        Section(
            "Pending claims",
            [Note(place_of(c).capitalize(), c.name, c.message or "") for c in result.pending],
            "open",
        ),
        Section("Misreports", _by_cycle(_misreports(result)), "bad"),
    )


def background(result: InvariantResult) -> list[Section]:
    members = result.usage_by_member.items()
    words = [Note("", detail=result.last_words)] if result.last_words else []
    return non_empty(
        Section("The agent's last words", words),
        Section(_FLAKY_TESTS, [Note("", name) for name in flaky_tests(result)], "flaky"),
        *reservations(result),
        Section(
            "Expectations that did not hold",
            [Note(f"Line {e.line}", e.name, e.message) for e in result.unmet_expectations],
        ),
        Section("Pass rates", [Note("", c.name, c.shown) for c in result.claims if c.shown]),
        Section("Rules admitted for this run", [_decided(d) for d in result.admitted_proposals]),
        Section("Rejected rules", [_decided(d) for d in result.rejected_proposals]),
        Section("Tool calls", call_notes(result)),
        Section("Guarded calls blocked earlier", _by_cycle(_earlier(result, of_rules=False))),
        Section("Rules that were changed earlier", _by_cycle(_earlier(result, of_rules=True))),
        Section("Replies that could not be read", _by_cycle(_unread(result))),
        Section("Probe calls that gave no value", _by_cycle(_probe_errors(result))),
        Section("Seen, although the graph declares it unreachable", _by_cycle(_drift(result))),
        Section(
            "Not in force", [Note(f"Line {r.line}", r.name, r.reason) for r in result.out_of_window]
        ),
        Section(
            "Tokens by member",
            [Note(count(u.total_tokens, "token"), name) for name, u in members if u.total_tokens],
        ),
    )


def reservations(result: InvariantResult) -> list[Section]:
    """What a reader should know before trusting the passes."""
    flaked = [claim for claim in result.passed if claim.was_flaky]
    changes = [
        Note(f"From cycle {change.cycle}", text=difference)
        for change in result.accepted_changes
        for difference in change.differences or ["No difference was found."]
    ]
    return non_empty(
        Section(
            "Passed on ground that was flaky",
            [
                Note(place_of(claim).capitalize(), claim.name, claim.message or "")
                for claim in flaked
            ],
            "flaky",
        ),
        Section("Changes to the judge that were accepted", changes),
        approved_edits(result),
    )


def flaky_tests(result: InvariantResult) -> list[str]:
    """Those that have no finding of their own."""
    told = {f.subject for found in result.findings.values() for f in found if f.kind == "flaky"}
    return sorted({name for claim in result.claims for name in claim.flaky} - told)


_MAX_CALLS = 100


def call_notes(result: InvariantResult) -> list[Note]:
    """The guard's calls in order. Of very many, those that went wrong are the first to be kept."""
    calls = list(enumerate(result.calls))
    kept = sorted(calls, key=lambda c: c[1].outcome == "succeeded" and not c[1].reason)[:_MAX_CALLS]
    notes = []
    for _, call in sorted(kept, key=lambda c: c[0]):
        arguments = ", ".join(f"{name}={brief(value)}" for name, value in call.arguments.items())
        gave = "" if call.result is None else f"It returned {brief(call.result)}."
        label, text = f"Cycle {call.cycle}, {call.outcome}", f"{call.reason} {gave}".strip()
        notes.append(Note(label, f"{call.tool}({clip(arguments)})", text))
    rest = len(calls) - len(kept)
    return notes + ([Note("", text=f"And {count(rest, 'more call')}.")] if rest else [])


def last_details(result: InvariantResult) -> dict[str, str]:
    """By claim, what the probes said about its failure in the last cycle."""
    failures = result.history[-1].failures if result.history else []
    details: dict[str, str] = {}
    for failure in failures:
        if failure["detail"]:
            details.setdefault(failure["claim"], failure["detail"])
    return details


def _ending(detail: str) -> str:
    lines = [clip(line) for line in detail.split("\n") if line.strip()]
    return "\n".join(lines if len(lines) <= _DETAIL_LINES else ["…", *lines[-_DETAIL_LINES:]])


def _escalated(claim: ClaimOutcome, detail: str) -> Note:
    label = f"{place_of(claim).capitalize()}, {claim.escalation_reason or claim.status}"
    label += f" ({claim.cause.replace('_', ' ')})" if claim.cause else ""
    return Note(label, claim.name, claim.message or "", _ending(detail))


def _error_notes(result: InvariantResult) -> Iterator[Note]:
    if lacks_baseline(result):
        yield Note("", detail=error_text(result))
    elif error := result.error:
        yield Note("Raised by member" if error.member else "", error.member or "", str(error))


def _decided(decision: Decision) -> Note:
    when = f"After cycle {decision.cycle}" if decision.cycle else "Proposed"
    if decision.admitted:
        label = f"{when}, advice only" if decision.advisory else when
        return Note(label, detail=decision.handler or decision.proposal)
    return Note(f"{when}, {decision.code}", text=decision.message, detail=decision.proposal)


def _by_cycle(found: Iterable[tuple[int, Note]]) -> list[Note]:
    """Each note once, labelled with all the cycles that it comes from."""
    cycles: dict[Note, dict[str, None]] = {}
    for cycle, note in found:
        cycles.setdefault(note, {})[str(cycle)] = None
    return [
        replace(note, label=f"{'Cycle' if len(seen) == 1 else 'Cycles'} {', '.join(seen)}")
        for note, seen in cycles.items()
    ]


def _misreports(result: InvariantResult) -> Iterator[tuple[int, Note]]:
    for found in result.misreports:
        said, measured = clip(written(found.claimed)), clip(written(found.measured))
        text = f"{found.member or 'The agent'} said {said}, but the probe found {measured}."
        yield found.cycle, Note("", found.name, text)


def _earlier(result: InvariantResult, *, of_rules: bool) -> Iterator[tuple[int, Note]]:
    for report in result.history:
        for failure in report.failures:
            gone = failure["kind"] == "effect" and failure not in result.effect_failures
            if gone and (failure["status"] == JUDGE_CHANGED) == of_rules:
                yield report.cycle, Note("", text=failure["message"])


def _unread(result: InvariantResult) -> Iterator[tuple[int, Note]]:
    for report in result.history:
        members = [(name, member.problem) for name, member in report.members.items()]
        for name, problem in [("", report.problem), *members]:
            if problem:
                yield report.cycle, Note("", name, problem)


def _probe_errors(result: InvariantResult) -> Iterator[tuple[int, Note]]:
    for report in result.history:
        for name, samples in report.samples.items():
            yield from ((report.cycle, Note("", name, str(s.error))) for s in samples if s.error)


def _drift(result: InvariantResult) -> Iterator[tuple[int, Note]]:
    for report in result.history:
        for d in report.drift:
            yield report.cycle, Note("", d.invariant_id, f"{d.mode}/{d.condition} ({d.reason})")


_LONGEST = 300
_LEAD_IN = 40
_ABSENT = object()


def answers(history: Sequence[CycleReport]) -> list[AnswerChanges]:
    found = []
    previous: dict[str, Any] = {}
    for report in history:
        asked = [name for name, member in report.members.items() if member.asked]
        found.append(AnswerChanges(report.cycle, list(_changes(previous, report.answer)), asked))
        previous = report.answer
    return found


def _changes(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> Iterator[ValueChange]:
    for key in {**new, **old}:
        before, after = old.get(key, _ABSENT), new.get(key, _ABSENT)
        if _is_record(before) and _is_record(after):
            yield from _changes(before, after, f"{prefix}{key}.")
            continue
        # Compared as written, since Python takes true for 1.
        was, now = (None if value is _ABSENT else written(value) for value in (before, after))
        if was != now:
            start = _start(was or "", now or "")
            yield ValueChange(prefix + key, _shortened(was, start), _shortened(now, start))


def _is_record(value: Any) -> bool:
    return isinstance(value, dict) and not why_unreadable(value)


def _start(was: str, now: str) -> int:
    """Where to begin two long values, so that cutting them short leaves their difference in."""
    pairs = enumerate(zip(was, now, strict=False))
    shared = next((i for i, (a, b) in pairs if a != b), min(len(was), len(now)))
    return shared - _LEAD_IN if shared > _LONGEST - _LEAD_IN else 0


def _shortened(text: str | None, start: int) -> str | None:
    return None if text is None else ("…" if start else "") + clip(text[start:], _LONGEST)
