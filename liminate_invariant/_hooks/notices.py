"""What the person is told of a run."""

from collections.abc import Iterator

from .._core.review import JUDGE_CHANGED
from .._models.result import InvariantResult
from .._models.review import Review
from .._reports.assurance import assurance
from .._support.text import count, excerpt, inert, inert_line
from .protocol import HookReply

_LISTED = 8
_ROOM = 7_000
"""Bytes for the edits of a review, which leaves every tool room for the rest of the notice."""
OVERTAKEN = "NOT VERIFIED. The rules held, but code was edited while it was being checked."
PLANNING = "The agent is in plan mode and may not edit, so it was not sent back."
NEW_RULES = "This work was judged by the earlier rules. From now on, the edited ones hold."
OLD_RULES = "The edited rules cannot be used, so the earlier ones still hold: {}"


def begun(contract: str) -> str:
    return f"Each stop of the agent is checked against {contract}."


def blocked(result: InvariantResult) -> str:
    return f"Not done after {count(result.total_cycles, 'stop')}, so the agent was sent back."


def passed(result: InvariantResult, editable: list[str]) -> str:
    lines = [f"Verified: {count(len(result.claims), 'rule')} passed.{assurance(result)}"]
    if result.review:
        paths = dict.fromkeys(edit.path for edit in result.review.edits)
        lines += _few([f"You approved the edit to {path}" for path in paths])
    if editable:
        lines.append(f"You allowed edits to: {', '.join(editable)}")
    unproven = [claim.name for claim in result.claims if claim.basis == "agent"]
    lines += _few([f"On the agent's word alone: {name}" for name in unproven])
    lines += _flaky(result)
    return "\n".join(lines)


def for_review(review: Review) -> HookReply:
    """Build the notice that asks the person to approve edits.

    The token goes in this notice, and never in the agent's feedback.
    """
    lines = ["NEEDS YOUR REVIEW. The work passes only if you approve these edits."]
    if review.lapsed:
        lines.append("Your approval was not for the edits as they are now.")
    lines += _edits(review)
    how = "To approve them, begin your next prompt with this line:"
    return HookReply("\n".join(lines), last_lines=f"\n{how}\napprove: {review.token}")


def _edits(review: Review) -> list[str]:
    """The shorter edits are shown whole, and the longer share the room that is left."""
    texts = []
    for edit in review.edits:
        heading = f"{edit.path}: {excerpt(' '.join(edit.reasons), 500)}"
        texts.append(f"\n{inert_line(heading)}\n{inert(edit.diff)}".rstrip())
    room = _ROOM
    shown = {}
    for done, text in enumerate(sorted(texts, key=lambda text: len(text.encode()))):
        shown[text] = _shortened(text, room // (len(texts) - done))
        room -= len(shown[text].encode())
    return [shown[text] for text in texts]


def _shortened(text: str, room: int) -> str:
    if len(text.encode()) <= room:
        return text
    kept = text.encode()[: max(room, 0)].decode(errors="ignore").split("\n")[:-1]
    lines = text.split("\n")
    kept = lines[: max(len(kept), 2)]  # The file is always named.
    rest = len(lines) - len(kept)
    if rest:
        kept.append(f"@@ {count(rest, 'more line')} not shown. Read the file. @@")
    return "\n".join(kept)


def unfinished(result: InvariantResult) -> str:
    opening = "NOT VERIFIED. The agent was allowed to stop, but its work is not shown to be done."
    lines = [opening, *_few(list(_reasons(result))), *_flaky(result), *_permits(result)]
    if any(failure["status"] == JUDGE_CHANGED for failure in result.effect_failures):
        lines.append("If you changed the rules yourself, quit the tool and start a new session.")
    return "\n".join(lines)


def _reasons(result: InvariantResult) -> Iterator[str]:
    if result.declined:
        yield f"The agent declined: {result.declined}"
    else:
        for claim in (*result.escalated, *result.pending):
            yield f"{claim.name} ({claim.cause or claim.status}): {claim.message}"
    for failure in result.effect_failures:
        yield failure["message"]
    if result.error:
        yield str(result.error)


def _flaky(result: InvariantResult) -> list[str]:
    names: set[str] = set()
    for claim in result.claims:
        names.update(claim.flaky)
    return _few([f"Flaky: {name}" for name in sorted(names)])


def _permits(result: InvariantResult) -> list[str]:
    lines = _few([f"editable: {name}" for name in result.needs_editable])
    if not lines:
        return []
    return ["If these old tests are meant to change, begin your next prompt with:", *lines]


def _few(lines: list[str]) -> list[str]:
    more = len(lines) - _LISTED
    shown = [inert_line(excerpt(line, 500)) for line in lines[:_LISTED]]
    if more > 0:
        shown.append(f"... and {more:,} more.")
    return shown
