"""What the person is told of a run."""

from collections.abc import Iterator

from .._models.result import InvariantResult
from .._support.text import count, excerpt, inert_line

_LISTED = 8
OVERTAKEN = "NOT VERIFIED. The rules held, but code was edited while it was being checked."
PLANNING = "The agent is in plan mode and may not edit, so it was not sent back."


def begun(contract: str) -> str:
    return f"Each stop of the agent is checked against {contract}."


def blocked(result: InvariantResult) -> str:
    sent_back = f"Not done after {count(result.total_cycles, 'stop')}, so the agent was sent back."
    return "\n".join([sent_back, *_permits(result)])


def passed(result: InvariantResult, editable: list[str]) -> str:
    lines = [f"Verified: {count(len(result.claims), 'rule')} passed."]
    lines += [f"You allowed edits to: {', '.join(editable)}"] if editable else []
    words = [claim.name for claim in result.claims if claim.basis == "agent"]
    return "\n".join(
        [*lines, *_few([f"On the agent's word alone: {w}" for w in words]), *_flaky(result)]
    )


def unfinished(result: InvariantResult) -> str:
    opening = "NOT VERIFIED. The agent was allowed to stop, but its work is not shown to be done."
    lines = [opening, *_few(list(_reasons(result))), *_flaky(result), *_permits(result)]
    if any(failure["status"] == "JUDGE_CHANGED" for failure in result.effect_failures):
        lines.append("If you changed the rules yourself, quit the tool and start a new session.")
    return "\n".join(lines)


def _reasons(result: InvariantResult) -> Iterator[str]:
    if result.declined:
        yield f"The agent declined: {result.declined}"
    else:
        for claim in (*result.escalated, *result.pending):
            yield f"{claim.name} ({claim.cause or claim.status}): {claim.message}"
    yield from (failure["message"] for failure in result.effect_failures)
    if result.error:
        yield str(result.error)


def _flaky(result: InvariantResult) -> list[str]:
    names = sorted({name for claim in result.claims for name in claim.flaky})
    return _few([f"Flaky: {name}" for name in names])


def _permits(result: InvariantResult) -> list[str]:
    lines = _few([f"editable: {name}" for name in result.needs_editable])
    how = "If these old tests are meant to change, begin your next prompt with:"
    return [how, *lines] if lines else []


def _few(lines: list[str]) -> list[str]:
    more = len(lines) - _LISTED
    shown = [inert_line(excerpt(line, 500)) for line in lines[:_LISTED]]
    return [*shown, f"... and {more:,} more."] if more > 0 else shown
