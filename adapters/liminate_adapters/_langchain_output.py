"""Finds the answer, and the conversation, in what a runnable returns."""

import json
import re
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    ToolMessage,
    convert_to_messages,
)

from liminate_invariant import AgentResponse, AgentTask

from ._answers import (
    PAUSED,
    UNUSABLE,
    as_json,
    contradicted,
    disagreement,
    fields_of,
    misread,
    quoting,
    read,
    rival_calls,
    wanted_in,
)
from ._langchain_callbacks import RunnableWatcher, ending_of
from ._structured import with_digits

# What `ModelRetryMiddleware` puts in the place of a reply. It may quote one that it rejected.
_GAVE_UP = re.compile(r"Model call failed after \d+ attempts? with ")


def answer_in(output: Any, task: AgentTask, said: list[str]) -> AgentResponse:
    """`said` is the model's last reply, as it wrote it."""
    if isinstance(output, BaseMessage):
        return _in_message(output, task)
    if isinstance(output, list) and output and isinstance(output[-1], BaseMessage):
        return _in_message(output[-1], task)
    state = fields_of(output) or {}
    if state.keys() >= {"raw", "parsed", "parsing_error"}:
        if state["parsing_error"]:
            return AgentResponse(problem=quoting(UNUSABLE, state["parsing_error"]))
        return answer_in(state["raw"] if state["parsed"] is None else state["parsed"], task, said)
    messages = messages_in(output)
    if state.get("structured_response") is not None:
        answer = read(with_digits(state["structured_response"], said), task)
    elif not messages:
        return read(with_digits(output, said), task)
    elif wanted_in(values := _less_messages(state), task) or _gives_up(values, task):
        answer = read(with_digits(values, said), task)
    else:
        return _in_message(messages[-1], task)
    problem = disagreement(answer.claims, _less_messages(state), task) or contradicted(
        answer.claims, _last_words(messages), task
    )
    return AgentResponse(problem=problem) if problem else answer


def misparsed(watch: RunnableWatcher, task: AgentTask) -> str | None:
    """Parsers close JSON that was cut off, and take the first of two answers."""
    for given, output in watch.parsed:
        if isinstance(output, str):
            continue
        calls = [call["args"] for call in getattr(given, "tool_calls", ())]
        if not isinstance(output, list) and (problem := rival_calls(calls, task)):
            return problem
        text = str(given.text if isinstance(given, BaseMessage) else given)
        if problem := misread(text, output, task):
            return problem
        if calls and (problem := contradicted(calls[0], text, task)):
            return problem
    return None


def messages_in(output: Any) -> list[BaseMessage]:
    """The messages of a graph's state, or a chat model's one."""
    if isinstance(output, BaseMessage):
        return [output]
    found = (fields_of(output) or {}).get("messages")
    # A model's own structured output may have a field of this name.
    if isinstance(found, list) and any(isinstance(item, BaseMessage) for item in found):
        return convert_to_messages(found)
    return []


def interrupted(output: Any) -> bool:
    return isinstance(output, Mapping) and "__interrupt__" in output


def conversation(sent: list[BaseMessage], output: Any, answer: AgentResponse) -> list[BaseMessage]:
    returned = messages_in(output)
    if returned and returned[0].type == sent[0].type and returned[0].content == sent[0].content:
        return returned  # A graph's state holds what it was sent.
    text = output if isinstance(output, str) else json.dumps(as_json(answer.claims))
    return [*sent, *(returned or [AIMessage(text)])]


def _in_message(message: BaseMessage, task: AgentTask) -> AgentResponse:
    if isinstance(message, AIMessage):
        if problem := ending_of(message):
            return AgentResponse(problem=problem)
        if _GAVE_UP.match(message.text):
            return AgentResponse(problem=quoting(UNUSABLE, message.text))
        if message.tool_calls or message.invalid_tool_calls:
            return AgentResponse(problem=f"{PAUSED} A tool that it called was not run.")
    elif not isinstance(message, ToolMessage):
        # Our own prompt, whose goal may hold JSON, is not an answer.
        return read(None, task)
    return read(str(message.text), task)


def _gives_up(state: Mapping[str, Any], task: AgentTask) -> bool:
    return task.may_decline and isinstance(state.get("declined"), str) and bool(state["declined"])


def _less_messages(state: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in state.items() if key != "messages"}


def _last_words(messages: list[BaseMessage]) -> str:
    """The text of the model's last message, if that came after the last prompt."""
    last = next((m for m in reversed(messages) if isinstance(m, AIMessage | HumanMessage)), None)
    return str(last.text) if isinstance(last, AIMessage) else ""
