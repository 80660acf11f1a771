"""Describes the result of `verify`, which has no agent and no cycles: it passed, or it did not."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from .._core.review import JUDGE_CHANGED
from .._models.result import ClaimOutcome, InvariantResult, JudgedChange, RunStatus, status_of
from .._models.verdicts import Cause, ClaimStatus, EscalationReason
from .._support.text import count
from .assurance import assurance
from .document import Cell, Document, Headline, JUnitCase, Note, Section, Tone, non_empty
from .run_sections import last_details
from .waiting import waiting_calls

_TONES: dict[str, Tone] = {"passed": "good", "flaky": "flaky", "pending": "open"}
EDITED = "The change edits these files, and was judged without those edits"
OWN = "The change was judged by these files as it has them, so read them"


def word_for(claim: ClaimOutcome) -> str:
    if claim.status is ClaimStatus.PENDING:
        return "pending"
    if claim.status is not ClaimStatus.ESCALATED:
        return "passed"
    if claim.cause is Cause.FLAKY:
        return "flaky"
    if claim.escalation_reason is EscalationReason.GROUND:
        return "not measured"
    return "failed"


def unreviewed(result: InvariantResult, change: JudgedChange) -> list[str]:
    """The edited settings, contract and workflows. Empty if the result has any review."""
    return [] if result.review else change.edited


def as_change(run: Document, result: InvariantResult, change: JudgedChange) -> Document:
    """`run` describes the result as any run."""
    assert run.run is not None
    rows = []
    for row, claim in zip(run.run.claims, result.claims, strict=True):
        word = word_for(claim)
        rows.append(replace(row, cells=[], passes="", outcome=Cell(word, _TONES.get(word, "bad"))))
    part = replace(run.run, cycles=[], claims=rows, answers=[], problems=_problems(result, change))
    verdict = _verdict(result)
    facts = [Note("Compared with", change.base[:12], change.chosen), *run.facts]
    cases = list(_cases(run, result, verdict))
    return replace(run, kind="verify", verdict=verdict, facts=facts, cases=cases, run=part)


def _problems(result: InvariantResult, change: JudgedChange) -> list[Section]:
    details = last_details(result)
    by_word: dict[str, list[Note]] = {}
    for claim in result.claims:
        word = word_for(claim)
        # An error that ended it all is every claim's message, and is said once, below.
        repeats_error = result.error and claim.message == result.error.message
        if word != "passed" and not repeats_error:
            detail = details.get(claim.name, "")
            note = Note(f"Line {claim.line}", claim.name, claim.message or "", detail)
            by_word.setdefault(word, []).append(note)
    of_claims = []
    for word, notes in by_word.items():
        of_claims.append(Section(word.capitalize(), notes, _TONES.get(word, "bad")))
    others = [Note("", text=failure["message"]) for failure in result.effect_failures]
    if result.error:
        others.append(Note("", text=str(result.error)))
    return non_empty(
        *of_claims,
        Section("Other failures", others, "bad"),
        waiting_calls(result),
        Section(EDITED, [Note("", path) for path in unreviewed(result, change)], "open"),
        Section(OWN, [Note("", path) for path in change.own], "open"),
    )


def _verdict(result: InvariantResult) -> Headline:
    if not result.finished:
        return Headline("bad", "Unfinished", "It was stopped, or is under way.")
    words = Counter(map(word_for, result.claims))
    summary = f"{words['passed']} of {count(words.total(), 'claim')} passed"
    for word in sorted(words.keys() - {"passed"}):
        summary += f", {words[word]} {word}"
    summary += "." + assurance(result)
    status = status_of(result)
    if status is RunStatus.CONVERGED:
        return Headline("good", "Passed", summary)
    if status is RunStatus.PENDING:
        return Headline("open", "Pending", summary)
    by_chance = {claim.cause for claim in result.escalated} == {Cause.FLAKY}
    # An edit to the judge is no failure. It comes up for review once the rest passes.
    only_edits = all(failure["status"] == JUDGE_CHANGED for failure in result.effect_failures)
    if by_chance and only_edits:
        return Headline("flaky", "Flaky", summary)
    return Headline("bad", "Failed", summary)


def _cases(run: Document, result: InvariantResult, verdict: Headline) -> Iterator[JUnitCase]:
    whole, *others = run.cases
    word = verdict.title.lower() if whole.kind else ""
    yield replace(whole, name="the change passed", kind=word, message=verdict.summary)
    words = {str(claim.cause): word_for(claim) for claim in result.escalated}
    yield from (replace(case, kind=words.get(case.kind, case.kind)) for case in others)
