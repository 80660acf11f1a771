"""Words the tests' outcomes: as lines for the agent, and as findings for a person."""

import shlex
import textwrap
from collections.abc import Iterable, Sequence

from ..._models.probe import Finding
from ..._models.probing import MAX_DETAIL
from ..._support.text import excerpt
from .outcomes import TestOutcome

_TRACES = 3
_KINDS = ("flaky", "broken", "failed", "removed", "fixed", "added", "quarantined")
"""The kinds of finding, in the order in which they are shown."""


def feedback(
    outcomes: Sequence[TestOutcome], *, known_failures: bool, removals: bool, tests_changed: bool
) -> list[str]:
    """Write the lines for the agent.

    They must not vary unless its work does, or no stall would be seen.
    """
    told = []
    for outcome in outcomes:
        counts = (outcome.failed and known_failures) or (outcome.removed and removals)
        if outcome.broken or counts or (outcome.unloadable and not outcome.quarantined):
            told.append(outcome)
    told.sort(key=lambda outcome: (not outcome.why, not outcome.broken, outcome.key))
    lines: list[str] = []
    for index, outcome in enumerate(told):
        if sum(map(len, lines)) > MAX_DETAIL:
            lines.append(f"... and {len(told) - index} more.")
            break
        lines.append(f"{excerpt(outcome.key, 300)} {outcome.description.for_agent}.")
        if outcome.why:
            why = outcome.why if index < _TRACES else outcome.why.partition("\n")[0]
            lines.append(textwrap.indent(why, "    "))
    if tests_changed and any(outcome.permit for outcome in told):
        lines.append(
            "The tests are judged as they stood before you started, so changing them does not "
            "help. Keep the behaviour that they check, unless the task is to change it."
        )
    return lines


def findings(outcomes: Sequence[TestOutcome], permits: Iterable[str]) -> list[Finding]:
    """Make a finding, for a person to read, of each test to which something happened."""
    needed = []
    for name in sorted(permits):
        note = f"If this change is meant, allow it with --editable {shlex.quote(name)}"
        needed.append(Finding(subject=name, kind="needs editable", note=note))
    found = []
    for outcome in outcomes:
        kind = _kind_of(outcome)
        if kind:
            found.append(Finding(subject=excerpt(outcome.key, 300), kind=kind, note=_note(outcome)))
    found.sort(key=lambda finding: _KINDS.index(finding.kind))
    return needed + found


def _kind_of(outcome: TestOutcome) -> str | None:
    if outcome.flaky:
        return "flaky"
    if outcome.quarantined and outcome.why:
        return "quarantined"
    for kind in ("broken", "failed", "removed", "fixed", "added"):
        if getattr(outcome, kind):
            return kind
    return None


def _note(outcome: TestOutcome) -> str:
    sentences = [f"It {outcome.description.for_person}."]
    if outcome.samples:
        sentences.append(outcome.samples)
    if outcome.quarantined:
        sentences.append("It is in quarantine.")
    if outcome.editable:
        sentences.append("It is editable, so its present version judges.")
    return " ".join(sentences)
