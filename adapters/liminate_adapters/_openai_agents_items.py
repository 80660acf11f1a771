"""Turns OpenAI chat messages into the input items of the OpenAI Agents SDK."""

from collections.abc import Iterable, Mapping
from typing import Any


def as_items(messages: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    items = []
    for message in messages:
        if message["role"] == "tool":
            result = {"call_id": message["tool_call_id"], "output": message["content"]}
            items.append({"type": "function_call_output", **result})
        elif message["content"]:
            items.append({"role": message["role"], "content": message["content"]})
        for call in message.get("tool_calls", ()):
            items.append({"type": "function_call", "call_id": call["id"], **call["function"]})
    return items
