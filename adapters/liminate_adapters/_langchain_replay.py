"""Fits the result of an earlier call of a LangChain tool to the call that repeats it."""

import dataclasses
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage, convert_to_messages
from langgraph.types import Command

_COMMAND_KEYS = {field.name for field in dataclasses.fields(Command)}


def fitted(result: Any, call_id: str | None, *, is_pair: bool) -> Any:
    """The result as an answer to the call `call_id`. After a resume, it comes as JSON data."""
    if is_pair and isinstance(result, list | tuple) and len(result) == 2:
        content, artifact = result
        return fitted(content, call_id, is_pair=False), artifact
    if isinstance(result, list):
        return _answering([_revived(item) for item in result], call_id)
    return _answering([_revived(result)], call_id)[0]


def _revived(item: Any) -> Any:
    if not isinstance(item, dict):
        return item
    if item.get("type") == "tool" and "tool_call_id" in item:
        return ToolMessage(**item)
    if item.keys() == _COMMAND_KEYS and _names_nodes(item["goto"]):
        command: Command[Any] = Command(**item)
        messages = _messages_of(command)
        if messages:
            return _with_messages(command, convert_to_messages(messages))
        return command
    return item


def _names_nodes(goto: Any) -> bool:
    """Whether `goto` has only node names. A `Send` cannot be rebuilt from a call's record."""
    return isinstance(goto, str | list) and all(isinstance(node, str) for node in goto)


def _answering(items: list[Any], call_id: str | None) -> list[Any]:
    """The items, with the last tool message among them changed to answer the call `call_id`."""
    if call_id is None:
        return items
    for index in reversed(range(len(items))):
        item = items[index]
        if isinstance(item, ToolMessage):
            if item.tool_call_id != call_id:
                # With its old id, it would take the earlier message's place in a conversation.
                item = item.model_copy(update={"tool_call_id": call_id, "id": None})
        elif isinstance(item, Command) and _messages_of(item):
            item = _command_answering(item, call_id)
        else:
            continue
        return [*items[:index], item, *items[index + 1 :]]
    return items


def _command_answering(command: Command[Any], call_id: str) -> Command[Any]:
    messages = [_revived(message) for message in _messages_of(command)]
    for index in reversed(range(len(messages))):
        message = messages[index]
        if isinstance(message, AIMessage) and message.tool_calls:
            # A hand-off carries the conversation to the parent graph, each call with its answer.
            is_this_call = any(call["id"] == call_id for call in message.tool_calls)
            if is_this_call or command.graph == Command.PARENT:
                return command
            messages = messages[index + 1 :]
            break
    return _with_messages(command, _answering(messages, call_id))


def _messages_of(command: Command[Any]) -> list[Any]:
    if isinstance(command.update, dict):
        messages = command.update.get("messages")
        if isinstance(messages, list):
            return messages
    return []


def _with_messages(command: Command[Any], messages: list[Any]) -> Command[Any]:
    update: Any = command.update
    return dataclasses.replace(command, update={**update, "messages": messages})
