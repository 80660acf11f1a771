"""A framework's stop for a person: what it asks, and the memory from which it goes on."""

import contextlib
import json
from collections.abc import Iterable
from typing import Any

from liminate_invariant import AgentResponse, AgentTask, Approval, OptionError, Pause, Usage

from ._fields import as_json

_PAUSED_AT = "paused_at"
_MASKED = "***"


def request_for(tool: str, arguments: Any) -> dict[str, Any]:
    """One call that waits. It has no id, so that it is the same when the model makes it again."""
    if isinstance(arguments, str):
        with contextlib.suppress(ValueError, RecursionError):
            arguments = json.loads(arguments or "{}")
    return {"tool": tool, "arguments": as_json(arguments)}


def pause_for(requests: list[dict[str, Any]]) -> Pause:
    """One pause for all the requests of a stop. A request with no tool is a question."""
    if len(requests) == 1 and not requests[0]["tool"]:
        return Pause(arguments=requests[0]["arguments"])
    names = [request["tool"] for request in requests if request["tool"]]
    return Pause(tool=", ".join(names), arguments={"calls": requests})


def paused(pause: Pause, state: dict[str, Any], task: AgentTask, usage: Usage) -> AgentResponse:
    """The response of a framework that can go on from `state`."""
    memory = {_PAUSED_AT: as_json(state), "kept": kept_turns(task)}
    return AgentResponse(paused=pause, memory=memory, usage=usage)


def kept_turns(task: AgentTask) -> Any:
    """The conversation that `keep_conversation` has kept, without any turn that was paused."""
    if _is_of_a_pause(task.memory):
        return task.memory["kept"]
    return task.memory


def paused_state(task: AgentTask, key: str) -> dict[str, Any]:
    """The state to go on from. Only this adapter's has the key."""
    if not _is_of_a_pause(task.memory) or key not in task.memory[_PAUSED_AT]:
        raise OptionError("Another agent made this pause. Resume it with that agent.")
    state: dict[str, Any] = task.memory[_PAUSED_AT]
    return state


def _is_of_a_pause(memory: object) -> bool:
    return isinstance(memory, dict) and _PAUSED_AT in memory


def denial(decision: Approval) -> str:
    """What the model reads as the result of a call that was denied."""
    return f"A person has denied this call, so it was not made. {decision.note or ''}".strip()


def shielded(text: str) -> list[int]:
    """An id or a digest as bytes, since a mask for long numbers would match a part of its text."""
    return list(text.encode())


def unshielded(stored: list[int]) -> str:
    return bytes(stored).decode()


def count_masks(data: object) -> int:
    return json.dumps(as_json(data)).count(_MASKED)


def note_arguments(arguments: Iterable[Any]) -> dict[str, Any]:
    """The arguments as the framework holds them, so that `refuse_masked` can tell of a change."""
    listed = list(arguments)
    return {"arguments": listed, "masks": count_masks(listed)}


def refuse_masked(noted: dict[str, Any]) -> None:
    """A stored pause has lost its secrets, and a tool must not run with stars in their place."""
    if count_masks(noted["arguments"]) != noted["masks"]:
        raise OptionError(
            "The approved call was not made, since one of its arguments was masked when the pause "
            "was stored. Have the tool look that value up itself, or ask with approve_if instead."
        )
