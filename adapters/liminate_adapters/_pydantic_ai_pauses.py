"""Stores a run of pydantic-ai that waits for approval, and resumes it with a person's decision."""

from typing import Any

from pydantic_ai import AgentRunResult, DeferredToolRequests, DeferredToolResults, ToolDenied

from liminate_invariant import Approval, Pause

from ._pauses import denial, note_arguments, pause_for, refuse_masked, request_for
from ._pydantic_ai_messages import dump_messages, load_messages

# A mask for long numbers would make these unreadable, and the model reads none of them.
_MEASUREMENTS = ("timestamp", "request_timestamp", "duration", "usage")


def pause_in(result: AgentRunResult[Any]) -> Pause | None:
    """None unless the run waits for approvals alone. No decision gives a deferred call a result."""
    waiting = result.output
    if not isinstance(waiting, DeferredToolRequests) or waiting.calls:
        return None
    return pause_for([request_for(one.tool_name, one.args or {}) for one in waiting.approvals])


def state_of(result: AgentRunResult[Any]) -> dict[str, Any]:
    messages = dump_messages(result.all_messages())
    for message in messages:
        for key in _MEASUREMENTS:
            message.pop(key, None)
        for part in message["parts"]:
            part.pop("timestamp", None)
    calls = result.output.approvals
    return {
        "messages": messages,
        "ids": [call.tool_call_id for call in calls],
        "calls": note_arguments(call.args for call in calls),
    }


def resuming(state: dict[str, Any], decision: Approval) -> dict[str, Any]:
    """The keywords with which `agent.run` goes on."""
    verdict: bool | ToolDenied = ToolDenied(denial(decision))
    if decision.status == "approved":
        refuse_masked(state["calls"])
        verdict = True
    results = DeferredToolResults(approvals=dict.fromkeys(state["ids"], verdict))
    return {"message_history": load_messages(state["messages"]), "deferred_tool_results": results}
