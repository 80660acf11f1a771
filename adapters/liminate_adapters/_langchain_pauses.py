"""Tells a person what a graph's interrupts ask, and gives the graph their decision.

The graph's own checkpointer keeps its state. Our memory only says where to find that.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from langgraph.types import Command, Interrupt, StateSnapshot

from liminate_invariant import AgentTask, Approval, OptionError, Pause

from ._pauses import count_masks, denial, pause_for, paused_state, request_for, shielded, unshielded

_GONE = (
    "The graph's checkpointer no longer has this pause. To resume in another process, use a "
    "checkpointer that both can read. Do not let another call use the thread meanwhile."
)


@dataclass(frozen=True)
class Stop:
    """Where a graph waits."""

    thread: str
    """The thread that we made for the call. A run uses the user's instead, if there is one."""
    checkpoint: str
    interrupts: list[str]
    written: list[str]
    """The keys of the state that the call has written so far."""

    @classmethod
    def of(cls, task: AgentTask) -> Self:
        return cls(**json.loads(unshielded(paused_state(task, "stop")["stop"])))

    def as_state(self) -> dict[str, Any]:
        return {"stop": shielded(json.dumps(asdict(self)))}

    def command(self, snapshot: StateSnapshot, decision: Approval) -> Command[Any]:
        """The input that resumes the graph, provided that it still asks what was decided."""
        waiting = [one for one in snapshot.interrupts if one.id in self.interrupts]
        if not waiting or checkpoint_of(snapshot) != self.checkpoint:
            raise OptionError(_GONE)
        # A node's second question has the checkpoint and the id of its first.
        is_masked = count_masks(decision.arguments) > 0
        if not is_masked and pause_at(waiting).arguments != decision.arguments:
            raise OptionError(_GONE)
        return Command(resume={one.id: _answer_to(one.value, decision) for one in waiting})


def checkpoint_of(snapshot: StateSnapshot) -> str:
    return str(snapshot.config["configurable"].get("checkpoint_id"))


def pause_at(interrupts: Sequence[Interrupt]) -> Pause:
    requests = []
    for interrupt in interrupts:
        value = interrupt.value
        if _is_about_one_call(value):
            requests.append(request_for(value["name"], value["args"]))
        elif _is_about_calls(value):
            requests += [request_for(one["name"], one["args"]) for one in value["action_requests"]]
        else:
            requests.append(request_for("", {"question": value}))
    return pause_for(requests)


def _answer_to(value: Any, decision: Approval) -> Any:
    is_approved = decision.status == "approved"
    if is_approved:
        verdict = {"type": "approve"}
    else:
        verdict = {"type": "reject", "message": denial(decision)}
    if _is_about_one_call(value):
        return verdict
    if _is_about_calls(value):
        return {"decisions": [verdict] * len(value["action_requests"])}
    if is_approved and decision.note:
        return decision.note
    return is_approved


def _is_about_calls(value: object) -> bool:
    """How `HumanInTheLoopMiddleware` asks by default."""
    return isinstance(value, Mapping) and value.keys() >= {"action_requests", "review_configs"}


def _is_about_one_call(value: object) -> bool:
    """How it asks with `interrupt_mode="per_call"`."""
    if not isinstance(value, Mapping) or value.get("type") != "tool_approval":
        return False
    return value.keys() >= {"tool_call_id", "name", "args"}
