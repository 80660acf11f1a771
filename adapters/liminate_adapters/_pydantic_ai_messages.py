"""Makes the messages of pydantic-ai from OpenAI chat messages, and stores them as JSON."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from ._fields import as_json


def dump_messages(messages: list[ModelMessage]) -> Any:
    return as_json(ModelMessagesTypeAdapter.dump_python(messages, mode="json", fallback=str))


def load_messages(stored: Any) -> list[ModelMessage]:
    return ModelMessagesTypeAdapter.validate_json(json.dumps(stored))


def as_model_messages(messages: Iterable[Mapping[str, Any]]) -> list[ModelMessage]:
    converted: list[ModelMessage] = []
    tool_of_call: dict[str, str] = {}
    for message in messages:
        if message["role"] == "user":
            converted.append(ModelRequest([UserPromptPart(message["content"])]))
        elif message["role"] == "tool":
            call_id = message["tool_call_id"]
            result = ToolReturnPart(tool_of_call[call_id], message["content"], tool_call_id=call_id)
            converted.append(ModelRequest([result]))
        else:
            parts: list[TextPart | ToolCallPart] = []
            if message["content"]:
                parts.append(TextPart(message["content"]))
            for call in message.get("tool_calls", ()):
                name = call["function"]["name"]
                arguments = call["function"]["arguments"]
                tool_of_call[call["id"]] = name
                parts.append(ToolCallPart(name, arguments, tool_call_id=call["id"]))
            converted.append(ModelResponse(parts))
    return converted
