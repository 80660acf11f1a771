"""Says what a pass rests on: a person's approval, and what the tests show."""

from .._models.result import InvariantResult, RunStatus, status_of
from .._support.text import count
from .findings import suite_findings


def assurance(result: InvariantResult) -> str:
    """Sentences for the end of a verdict, each after a space. Empty unless the run passed."""
    if status_of(result) is not RunStatus.CONVERGED:
        return ""
    text = ""
    if result.review and result.review.approved:
        text += f" A person approved {count(len(result.review.edits), 'edit')}."
    kinds = {found.kind for found in suite_findings(result)}
    if "broken" in kinds:
        text += " Some tests broke, which the contract allows."
    elif kinds & {"proving", "fixed"}:
        text += " A test shows that the change works."
    elif "sampled" in kinds:
        text += " Nothing broke, but no test shows that the change works."
    return text
