"""The gate's decisions, for people."""

from .._models.proposals import Decision
from .terminal import one_line

_LONGEST = 400


def admitted_text(decision: Decision) -> str:
    rule = " ".join(line.strip() for line in (decision.handler or "").split("\n"))
    return f"{rule} (advice only)" if decision.advisory else rule


def rejected_text(decision: Decision) -> str:
    why = f"{decision.code}: {one_line(decision.message, _LONGEST)}"
    return f"{why}\n  {one_line(decision.proposal, _LONGEST)}" if decision.proposal else why
