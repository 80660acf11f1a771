"""Holds a coverage report against a threshold."""

from liminate_coverage import CoverageReport

from .._support.text import count


def shortfall(report: CoverageReport, threshold: float) -> str | None:
    """Why the report does not meet it; None if it does."""
    tally = report.coverage
    if tally.ratio is None:
        return "nothing is required, so there is no ratio"
    if tally.conflicting:
        return f"the evidence conflicts on {count(tally.conflicting, 'obligation')}"
    return f"the ratio is {tally.ratio}" if tally.ratio < threshold else None
