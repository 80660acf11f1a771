"""Describes the result of `verify`, which has no agent and no cycles: it passed, or it did not."""

from collections.abc import Iterator
from dataclasses import replace

from .._core.review import JUDGE_CHANGED
from .._models.result import ClaimOutcome, InvariantResult, JudgedChange, RunStatus, status_of
from .._models.verdicts import Cause, ClaimStatus, EscalationReason
from .._support.text import count
from .assurance import assurance
from .document import Cell, Document, Headline, JUnitCase, Note, Section, Tone, non_empty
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
    return "not measured" if claim.escalation_reason is EscalationReason.GROUND else "failed"


def unreviewed(result: InvariantResult, change: JudgedChange) -> list[str]:
    """The edited settings, contract and workflows. Empty if the result has any review."""
    return [] if result.review else change.edited


def as_change(
    run: Document, result: InvariantResult, change: JudgedChange, details: list[str]
) -> Document:
    """`run` describes the result as any run, and `details` has what probes said of each claim."""
    assert run.run is not None
    verdict, words = _verdict(result), list(map(word_for, result.claims))
    rows = [
        replace(row, cells=[], outcome=Cell(word, _TONES.get(word, "bad")))
        for row, word in zip(run.run.claims, words, strict=True)
    ]
    notes: dict[str, list[Note]] = {}
    for claim, word, detail in zip(result.claims, words, details, strict=True):
        # An error that ended it all is every claim's message, and is said once, below.
        if word != "passed" and not (result.error and claim.message == result.error.message):
            note = Note(f"Line {claim.line}", claim.name, claim.message or "", detail)
            notes.setdefault(word, []).append(note)
    others = [failure["message"] for failure in result.effect_failures]
    others += [str(result.error)] if result.error else []
    problems = non_empty(
        *(
            Section(word.capitalize(), found, _TONES.get(word, "bad"))
            for word, found in notes.items()
        ),
        Section("Other failures", [Note("", text=text) for text in others], "bad"),
        waiting_calls(result),
        Section(EDITED, [Note("", path) for path in unreviewed(result, change)], "open"),
        Section(OWN, [Note("", path) for path in change.own], "open"),
    )
    background = [
        replace(section, notes=[_without_cycle(note) for note in section.notes])
        for section in run.run.background
    ]
    part = replace(
        run.run, cycles=[], claims=rows, answers=[], problems=problems, background=background
    )
    facts = [Note("Compared with", change.base[:12], change.chosen), *run.facts]
    cases = list(_cases(run, result, verdict))
    return replace(run, kind="verify", verdict=verdict, facts=facts, cases=cases, run=part)


def _verdict(result: InvariantResult) -> Headline:
    words = list(map(word_for, result.claims))
    summary = f"{words.count('passed')} of {count(len(words), 'claim')} passed"
    summary += "".join(f", {words.count(w)} {w}" for w in sorted(set(words) - {"passed"})) + "."
    if not result.finished:
        return Headline("bad", "Unfinished", "It was stopped, or is under way.")
    if (status := status_of(result)) is not RunStatus.NOT_CONVERGED:
        word = "passed" if status is RunStatus.CONVERGED else "pending"
    else:
        by_chance = set(words) - {"passed", "pending"} == {"flaky"}
        # An edit to the judge is no failure. It comes up for review once the rest passes.
        only_edits = all(one["status"] == JUDGE_CHANGED for one in result.effect_failures)
        word = "flaky" if by_chance and only_edits else "failed"
    return Headline(_TONES.get(word, "bad"), word.capitalize(), summary + assurance(result))


def _without_cycle(note: Note) -> Note:
    return replace(note, label="") if note.label == "Cycle 1" else note


def _cases(run: Document, result: InvariantResult, verdict: Headline) -> Iterator[JUnitCase]:
    whole, *others = run.cases
    word = verdict.title.lower() if whole.kind else ""
    yield replace(whole, name="the change passed", kind=word, message=verdict.summary)
    words = {str(claim.cause): word_for(claim) for claim in result.escalated}
    yield from (replace(case, kind=words.get(case.kind, case.kind)) for case in others)
