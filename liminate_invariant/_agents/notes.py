"""Puts into words what an agent is told of earlier cycles: its failures, and people's decisions."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from .._models.approvals import Approval
from .._models.exchange import Failure
from .._models.values import brief
from .._support.text import excerpt

MAX_FAILURES = 20
MAX_MESSAGE = 600
MAX_DETAILS = 5
MAX_DETAIL = 4_000
MAX_VALUE = 400
MAX_CALLS = 50

_DECISIONS = {
    "waiting": "still waits for a person's approval, and has not run.",
    "approved": "has been approved, but has not run. Make that very call again now.",
    "denied": "has been denied by a person, and will not run.",
}


def approval_notes(approvals: Sequence[Approval]) -> str:
    """No id is given, since an agent that can run commands could approve its own call with one."""
    lines = []
    for approval in approvals[-MAX_CALLS:]:
        call = written_call(approval.tool, approval.arguments)
        line = f"The call {call} {_DECISIONS[approval.status]}"
        if approval.note:
            line += f" The approver's note: {on_one_line(approval.note, MAX_MESSAGE)}"
        lines.append(line)
    return "\n".join(lines)


def written_call(tool: str, arguments: Mapping[str, Any]) -> str:
    # Not a JSON object, which a tool that echoes its prompt would hand back as an answer.
    given = ", ".join(f"{name}={brief(value)}" for name, value in arguments.items())
    return f"{tool}({on_one_line(given, MAX_VALUE)})"


def describe_failures(failures: Sequence[Failure], heading: str) -> str:
    lines = [heading]
    details: dict[str, list[str]] = {}
    for number, failure in enumerate(failures[:MAX_FAILURES], start=1):
        lines.append(f"{number}. {on_one_line(failure['message'], MAX_MESSAGE)}")
        if failure["claim"]:
            lines.append(f"   Rule: {on_one_line(failure['claim'], 200)}")
        detail = (failure["detail"] or "").strip()
        if detail:
            details.setdefault(detail, []).append(str(number))
    lines += left_out(len(failures) - MAX_FAILURES)
    for index, (detail, numbers) in enumerate(details.items()):
        label = f"\nDetail for {', '.join(numbers)}:"
        if index < MAX_DETAILS:
            lines += [label, fenced(excerpt(detail, MAX_DETAIL))]
        else:
            lines.append(f"{label} left out.")
    return "\n".join(lines)


def left_out(count: int) -> list[str]:
    if count <= 0:
        return []
    return [f"... and {count:,} more."]


def on_one_line(text: str, limit: int) -> str:
    return " ".join(excerpt(text, limit).splitlines())


def fenced(text: str) -> str:
    # Longer than any run of backticks inside, so that a log cannot end its own block.
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    body = text.strip("\r\n").rstrip()
    return f"{fence}\n{body}\n{fence}"
