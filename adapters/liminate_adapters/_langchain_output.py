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

from liminate_invariant import AgentResponse, AgentTask, parse_reply

from ._answers import read
from ._endings import PAUSED, TOOL_RESULT, UNUSABLE, quoting
from ._fields import as_json, fields_of, wanted_in, wants_answer
from ._langchain_callbacks import RunnableWatcher
from ._langchain_messages import ending_of, text_of
from ._rivals import contradicted, disagreement, misread, only_in_commentary, rival_calls
from ._written import with_digits, with_written_keys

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
        if state["parsed"] is None:
            return answer_in(state["raw"], task, said)
        return answer_in(state["parsed"], task, said)
    messages = messages_in(output)
    values = _less_messages(state)
    if state.get("structured_response") is not None:
        answer = read(with_digits(state["structured_response"], said), task)
    elif not messages:
        return read(with_digits(output, said), task)
    elif wanted_in(values, task) or _gives_up(values, task):
        answer = read(with_digits(values, said), task)
    else:
        return _in_message(messages[-1], task)
    problem = disagreement(answer.claims, values, task)
    if not problem:
        problem = contradicted(answer.claims, _last_words(messages), task)
    if problem:
        return AgentResponse(problem=problem)
    return answer


def as_the_model_wrote(answer: AgentResponse, watch: RunnableWatcher) -> AgentResponse:
    """Compares the answer with the model's replies, whatever steps came after them.

    An answer that came only from commentary is refused. Keys that a type dropped are put back.
    """
    task = watch.task
    reply = watch.reply
    # A call that no tool ran is that of an output tool, and it comes after the text.
    written = list(watch.said.values())[-1:]
    if reply is None or not written:
        return answer
    if not reply.tool_calls:
        commentary = text_of(reply, commentary=True)
        problem = only_in_commentary(answer, commentary, text_of(reply), task)
        if problem:
            return AgentResponse(problem=problem)
    if watch.typed is not None:
        answer = with_written_keys(answer, watch.typed, written[0], task)
    return _with_earlier_keys(answer, watch, written[0])


def _with_earlier_keys(answer: AgentResponse, watch: RunnableWatcher, last: str) -> AgentResponse:
    """An earlier typed reply is the source of the values that no later reply gave anew."""
    if all(typed is None for typed, _ in watch.earlier):
        return answer
    task = watch.task
    given_anew = _names_given(watch.typed, last, task)
    for typed, text in reversed(watch.earlier):
        names = _names_given(typed, text, task)
        if typed is not None and names and names.isdisjoint(given_anew):
            answer = with_written_keys(answer, typed, text, task)
        given_anew |= names
    return answer


def _names_given(typed: object, text: str, task: AgentTask) -> set[str]:
    values = parse_reply(text, task).claims if typed is None else fields_of(typed)
    return set(wanted_in(values or {}, task))


def altered_by_type(watch: RunnableWatcher) -> str | None:
    """Whether an output type made wanted values that the last reply does not have as written."""
    task = watch.task
    if isinstance(watch.typed, list):
        made = AgentResponse(dict.fromkeys(task.wanted, watch.typed))
    else:
        made = AgentResponse(fields_of(watch.typed))
    written = as_the_model_wrote(made, watch)
    if wanted_in(written.claims, task) == wanted_in(made.claims, task):
        return None
    return written.problem or f"{UNUSABLE} It has keys that were not asked for."


def without_commentary(output: Any, reply: AIMessage | None) -> Any:
    """A message's `text`, which `StrOutputParser` gives too, includes its commentary."""
    if reply is not None and isinstance(output, str) and output == reply.text:
        return text_of(reply)
    return output


def ends_on_rejected_answer(output: Any, watch: RunnableWatcher) -> bool:
    """`create_agent` stops once the model has called its output tool beside another tool.

    It does so even if that answer was invalid, and its last message is then a tool's result.
    """
    state = fields_of(output) or {}
    called_output_tool = any(call_id is not None for call_id in watch.said)
    messages = messages_in(output)
    ends_on_result = bool(messages) and isinstance(messages[-1], ToolMessage)
    if not (watch.replied_in_agent and called_output_tool and ends_on_result):
        return False
    return state.get("structured_response") is None


def misparsed(watch: RunnableWatcher, task: AgentTask) -> str | None:
    """Parsers close JSON that was cut off, and take the first of two answers."""
    for given, output in watch.parsed:
        if isinstance(output, str):
            continue
        calls = [call["args"] for call in getattr(given, "tool_calls", ())]
        text = text_of(given) if isinstance(given, BaseMessage) else str(given)
        problem = None
        if not isinstance(output, list):
            problem = rival_calls(calls, task)
        if not problem:
            problem = misread(text, output, task)
        if not problem and calls:
            problem = contradicted(calls[0], text, task)
        if problem:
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
        problem = ending_of(message)
        if problem:
            return AgentResponse(problem=problem)
        if _GAVE_UP.match(message.text):
            return AgentResponse(problem=quoting(UNUSABLE, message.text))
        if message.tool_calls or message.invalid_tool_calls:
            return AgentResponse(problem=f"{PAUSED} A tool that it called was not run.")
        return read(text_of(message), task)
    if isinstance(message, ToolMessage) and wants_answer(task):
        return AgentResponse(problem=TOOL_RESULT)
    # Our own prompt, whose goal may hold JSON, is not an answer.
    return read(None, task)


def _gives_up(state: Mapping[str, Any], task: AgentTask) -> bool:
    return task.may_decline and isinstance(state.get("declined"), str) and bool(state["declined"])


def _less_messages(state: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in state.items() if key != "messages"}


def _last_words(messages: list[BaseMessage]) -> str:
    """The text of the model's last message, if that came after the last prompt."""
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            return text_of(message)
        if isinstance(message, HumanMessage):
            break
    return ""
