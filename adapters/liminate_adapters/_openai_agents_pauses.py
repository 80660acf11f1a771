"""Stores a run of the OpenAI Agents SDK that waits for approval, and resumes it with a decision."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

from agents import Agent, RunContextWrapper, RunResult, RunState, ToolApprovalItem

from liminate_invariant import Approval, Pause

from ._fields import as_json
from ._pauses import (
    count_masks,
    denial,
    note_arguments,
    pause_for,
    refuse_masked,
    request_for,
    shielded,
    unshielded,
)

_MASKS = "masks_in_calls"
_IDS_AND_STATUS = ("id", "call_id", "status")


def pause_in(result: RunResult) -> Pause:
    requests = []
    for waiting in result.interruptions:
        requests.append(request_for(waiting.qualified_name or "tool", _arguments(waiting)))
    return pause_for(requests)


def state_of(result: RunResult) -> dict[str, Any]:
    stored = as_json(result.to_state().to_json(context_serializer=lambda _: {}))
    for run in _runs_in(stored):
        # The context may hold clients and secrets, and a resume gives it again.
        run["context"]["context"] = None
        # The usage is reported with the pause, and must not count twice.
        for counted in (run["context"], *run["model_responses"], run.get("last_model_response")):
            if counted:
                counted["usage"] = {}
        _convert_digests(run, shielded)
        run[_MASKS] = [count_masks(call["arguments"]) for call in _calls_in(run)]
    return {"run": stored, "calls": note_arguments(map(_arguments, result.interruptions))}


def _runs_in(stored: object) -> Iterator[dict[str, Any]]:
    """An agent that is a tool has a state of its own inside the run's."""
    if isinstance(stored, dict):
        if "$schemaVersion" in stored:
            yield stored
        stored = list(stored.values())
    if isinstance(stored, list):
        for part in stored:
            yield from _runs_in(part)


def _convert_digests(run: dict[str, Any], convert: Callable[[Any], Any]) -> None:
    for invocation in run["context"]["tool_invocations"].values():
        for key in ("approval_scope", "fingerprint"):
            invocation[key] = convert(invocation[key])


def _calls_in(run: dict[str, Any]) -> list[dict[str, Any]]:
    calls = []
    for response in run["model_responses"]:
        calls += [item for item in response["output"] if item.get("type") == "function_call"]
    return calls


def _drop_digests_of_masked_calls(run: dict[str, Any]) -> None:
    """The SDK refuses a state in which a call differs from its digest.

    Such a call has been made already, or is denied, so none runs with masked arguments.
    """
    for call, masks in zip(_calls_in(run), run.pop(_MASKS), strict=True):
        if count_masks(call["arguments"]) != masks:
            run["context"]["tool_invocations"].pop(call["call_id"], None)


async def resuming(
    state: dict[str, Any], decision: Approval, agent: Agent[Any], context: RunContextWrapper[Any]
) -> RunState[Any, Any]:
    """The input with which `Runner.run` goes on."""
    if decision.status == "approved":
        refuse_masked(state["calls"])
    stored = copy.deepcopy(state["run"])
    for inner in _runs_in(stored):
        _convert_digests(inner, unshielded)
        _drop_digests_of_masked_calls(inner)
    run = await RunState.from_json(agent, stored, context_override=context)
    for waiting in run.get_interruptions():
        if decision.status == "approved":
            run.approve(waiting)
        else:
            run.reject(waiting, rejection_message=denial(decision))
    return run


def _arguments(waiting: ToolApprovalItem) -> Any:
    if waiting.arguments is not None:
        return waiting.arguments
    # A shell call or a patch has no arguments, and says what it does in fields of its own.
    fields = as_json(waiting.raw_item)
    return {key: value for key, value in fields.items() if key not in _IDS_AND_STATUS}
