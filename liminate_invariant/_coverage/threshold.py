"""Whether a coverage report meets a threshold."""

from liminate_coverage import CoverageReport

from .._support.text import count
from .left_out import left_out_of, required_in


def shortfall(report: CoverageReport, threshold: float) -> str | None:
    """Why the report does not meet the threshold; None if it does."""
    counts = report.coverage
    if counts.ratio is None:
        return "nothing is required, so there is no ratio"
    if counts.conflicting:
        return f"the evidence conflicts on {count(counts.conflicting, 'obligation')}"
    # Or deleting the one test that passes would turn a conflict into a gap that is let through.
    failed = sum(bool(obligation.failing_witnesses) for obligation in report.obligations)
    if failed:
        return f"a check failed on {count(failed, 'obligation')}"
    ratio, required = counts.ratio, required_in(report)
    if required != counts.required:
        ratio = round(counts.covered / required, 4)
    if ratio >= threshold:
        return None
    left_out = len(left_out_of(report))
    if left_out:
        return f"the ratio is {ratio}, with {count(left_out, 'rule')} left out"
    return f"the ratio is {ratio}"
