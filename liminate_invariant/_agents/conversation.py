"""Puts a chat's turn into messages for a model, in the form of OpenAI's chat completions."""

import json
from collections.abc import Iterable
from typing import Any

from .._models.effects import Call, was_recorded
from .._models.exchange import AgentTask, Message
from .._support.numbers import unquoted
from .notes import approval_notes, describe_failures

_UNSEEN = "[A note from the system that checks your work. The person does not see it.]"
_REJECTED = "Your last reply was not sent, because:"
_AGAIN = (
    "Write the reply again. Say only what the calls above show, and do not repeat a call that "
    "succeeded. Do not mention this note."
)
_GO_ON = "The person has said nothing new. Go on from where the conversation stands."
UNKNOWN_OUTCOME = "Error: the call may or may not have had its effect."
"""In a history, the result of a call of unknown outcome begins so. An audit looks for it."""
_ROLES = {"user": "Person", "assistant": "You", "tool": "Result"}


def turn_messages(task: AgentTask) -> list[Message]:
    """The history, the person's words, this turn's calls so far, and any note of ours."""
    messages = [*(task.history or ()), *exchange_of(task.goal, task.calls, None)]
    notes = []
    if task.approvals:
        notes.append(approval_notes(task.approvals))
    if task.failures:
        notes += [describe_failures(task.failures, _REJECTED), _AGAIN]
    elif task.goal is None:
        notes.append(_GO_ON)
    if notes:
        messages.append({"role": "user", "content": "\n\n".join([_UNSEEN, *notes])})
    return messages


def turn_prompt(task: AgentTask) -> str:
    """The same as one text, for a model that takes no messages."""
    lines = ["This is a conversation between you and a person."]
    for message in turn_messages(task):
        calls = message.get("tool_calls")
        if calls:
            function = calls[0]["function"]
            lines.append(f"You called {function['name']} with {function['arguments']}")
        elif message["content"].startswith(_UNSEEN):
            lines.append(message["content"])
        else:
            # Indented, so that no line of a message can pass for the start of another.
            said = message["content"].replace("\n", "\n  ")
            lines.append(f"{_ROLES[message['role']]}: {said}")
    return "\n\n".join([*lines, "Reply with only your next message to the person."])


def exchange_of(words: str | None, calls: Iterable[Call], reply: str | None) -> list[Message]:
    """One turn, as it stands in a history."""
    messages: list[Message] = []
    if words is not None:
        messages.append({"role": "user", "content": words})
    for call in calls:
        if not was_recorded(call):
            continue
        function = {"name": call.tool, "arguments": _as_json(call.arguments)}
        request = {"id": call.id, "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [request]})
        messages.append({"role": "tool", "tool_call_id": call.id, "content": _result_of(call)})
    if reply is not None:
        messages.append({"role": "assistant", "content": reply})
    return messages


def _result_of(call: Call) -> str:
    if call.outcome == "blocked":
        return call.reason
    if call.outcome == "unknown" and call.result is None:
        return f"{UNKNOWN_OUTCOME} {call.reason}".strip()
    if isinstance(call.result, str):
        return call.result
    return _as_json(call.result)


def _as_json(value: Any) -> str:
    return unquoted(json.dumps(value, ensure_ascii=False))
