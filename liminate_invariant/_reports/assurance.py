"""Says what a pass rests on: a person's approval, and what the tests show."""

from .._models.result import InvariantResult, RunStatus, status_of
from .._support.text import count
from .findings import suite_samples


def assurance(result: InvariantResult) -> str:
    """Sentences for the end of a verdict, each after a space. Empty unless the run passed."""
    if status_of(result) is not RunStatus.CONVERGED:
        return ""
    text = ""
    if result.review and result.review.approved:
        text += f" A person approved {count(len(result.review.edits), 'edit')}."
    samples = suite_samples(result)
    kinds: set[str] = set()
    for sample in samples:
        kinds.update(found.kind for found in sample.findings)
    # A suite tries new tests on the old code only if a rule reads one of these fields.
    was_tried = any(sample.value.keys() & {"proving", "untested"} for sample in samples)
    if "broken" in kinds:
        text += " Some tests broke, which the contract allows."
    elif kinds & {"proving", "fixed"}:
        text += " A test shows that the change works."
    elif "sampled" in kinds and was_tried:
        text += " Nothing broke, but no test shows that the change works."
    elif "sampled" in kinds:
        text += " Nothing broke. No rule asks whether a test shows that the change works."
    return text
