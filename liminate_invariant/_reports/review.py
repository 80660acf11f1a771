"""Describes a run that waits for a person: the edits to decide on, and how to approve them."""

from .._models.result import InvariantResult, RunStatus, status_of
from .._models.review import Review
from .._support.text import count, inert_line
from .document import Document, Headline, JUnitCase, Note, Section, as_lines
from .facts import run_facts

NEEDS_A_PERSON = "Needs a person"
_LAPSED = "The token that was given has lapsed, since it is not for the edits as they are now."


def open_review(result: InvariantResult) -> Review | None:
    """The run's review, if it is a person's turn. A call that waits comes first."""
    if result.needs_review and not result.waiting and status_of(result) is RunStatus.PENDING:
        return result.review
    return None


def describe_review(result: InvariantResult, review: Review) -> Document:
    notes = []
    for edit in review.edits:
        path, reasons = inert_line(edit.path), tuple(edit.reasons)
        notes.append(Note("", path, detail=edit.diff, is_diff=True, points=reasons))
    edits = Section("Edits to decide on", notes, "open", is_whole=True)
    summary = f"{count(len(notes), 'edit')} to approve. Nothing else failed."
    if review.lapsed:
        summary += f" {_LAPSED}"
    step = "verify again" if result.change else "resume the run"
    closing = how_to_approve(step, review.token)
    return left_to_a_person(result, NEEDS_A_PERSON, summary, edits, closing)


def how_to_approve(step: str, token: str) -> str:
    # The closing line is not escaped, and a saved result may have been edited, so only the token's
    # letters and digits are kept.
    token = "".join(filter(str.isalnum, token))
    return f"If you agree, {step} with --approve {token}"


def left_to_a_person(
    result: InvariantResult, title: str, summary: str, to_decide: Section, closing: str
) -> Document:
    """The document of a run that lacks only a person's decision."""
    name = "the change passed" if result.change else "the run converged"
    message = "\n".join([summary, *as_lines(to_decide), closing])
    kind = "verify" if result.change else "run"
    return Document(
        kind=kind,
        verdict=Headline("open", title, summary),
        facts=run_facts(result),
        cases=[JUnitCase("run", name, "failure", title.lower(), message)],
        seconds=result.duration,
        sections=[to_decide],
        closing=closing,
    )


def approved_edits(result: InvariantResult) -> Section:
    notes = []
    if result.review and result.review.approved:
        notes = [Note("", edit.path) for edit in result.review.edits]
    return Section("Edits that a person approved", notes)
