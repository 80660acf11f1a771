"""Watches one call of a runnable through LangChain's callbacks.

Its output may show neither the tokens spent, nor how a reply ended, nor that a graph inside it
paused, nor which keys of a graph's state this call wrote.
"""

import inspect
import json
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult
from langchain_core.tools import BaseTool
from langchain_core.tracers.context import register_configure_hook
from langgraph.callbacks import GraphCallbackHandler, GraphInterruptEvent, GraphResumeEvent
from langgraph.errors import GraphInterrupt, GraphRecursionError, ParentCommand
from pydantic import ValidationError

from liminate_invariant import AgentTask, OptionError, Usage

from ._answers import usage_of
from ._endings import (
    BLOCKED,
    CUT_OFF,
    EMPTY,
    GRAPH_PAUSED,
    REFUSED,
    UNFINISHED,
    UNUSABLE,
    ProviderError,
    bad_output,
    ending_problem,
    provider_failure,
    quoting,
)
from ._fields import fields_of
from ._guarding import block_behind, unguarded
from ._langchain_guard import is_guarded_tool
from ._langchain_messages import ending_of, reasons_of, spent_on, text_of
from ._langchain_state import StateWrites
from ._langchain_tools import ToolCalls
from ._structured import declined_in

_MAX_IDLE_REPLIES = 3
_CREATE_AGENT = "langchain_create_agent"
# By name, since they come from packages that may not be installed.
_ERRORS = {
    "LengthFinishReasonError": CUT_OFF,
    "ContentFilterFinishReasonError": REFUSED,
    "IncompleteStreamError": UNFINISHED,
    "ModelRefusalError": REFUSED,
    "OpenAIRefusalError": REFUSED,
    "OutputParserException": UNUSABLE,
    "StructuredOutputError": UNUSABLE,
}


class StopCall(BaseException):
    """Ends a call from a callback. LangChain logs and swallows an `Exception` there."""


class RunnableWatcher(GraphCallbackHandler):
    """What the models did during one call of a runnable."""

    run_inline = True

    def __init__(self, task: AgentTask, written: Iterable[str]) -> None:
        self.task = task
        self.said: dict[str | None, str] = {}
        """The last reply's text, and by id the arguments of its calls that no tool ran."""
        self.reply: AIMessage | None = None
        """The last reply, other than one that a tool asked for."""
        self.typed: object = None
        """The object that an output type made of that reply."""
        self.earlier: list[tuple[object, str]] = []
        """For each reply before that one, what an output type made of it, if any, and its text."""
        self.replied_in_agent = False
        """Whether that reply was given in `create_agent`."""
        self.usage = Usage()
        self.calls = 0
        self.ending: str | None = None
        """What was wrong with the way the last reply ended."""
        self.empty = False
        """Whether the last reply had neither text nor a tool call."""
        self.failure: Exception | None = None
        """What the last model call raised."""
        self.failed_in_agent = False
        """Whether that was in `create_agent`, whose middleware makes a reply of an error."""
        self.pauses: set[str] = set()
        """The nodes and checkpoints at which a graph stopped, and was not resumed."""
        self.interrupts: set[str] = set()
        """The ids of the interrupts that were raised. A graph's state also lists answered ones."""
        self.parsed: list[tuple[Any, Any]] = []
        """What each output parser was given, and what it made of that."""
        self.refusal: OptionError | None = None
        """Set if a tool that has a rule was about to run past the guard."""
        self.writes = StateWrites(written)
        self.tools = ToolCalls()
        self._lock = threading.Lock()
        self._parsers: dict[UUID, Any] = {}
        self._metadata: dict[UUID | None, Mapping[str, Any]] = {}
        self._idle: Counter[UUID | None] = Counter()
        self._from_replies: list[BaseException] = []
        self._streams: set[UUID] = set()

    def on_llm_new_token(self, token: Any, *, run_id: UUID, **_: Any) -> None:
        self._streams.add(run_id)

    def on_llm_end(self, response: LLMResult, **more: Any) -> None:
        streamed = more.get("run_id") in self._streams
        parent = more.get("parent_run_id")
        for generations in response.generations:
            if not generations:
                continue
            first = generations[0]
            message = getattr(first, "message", None)
            if isinstance(message, AIMessage):
                said = text_of(message).strip() or message.tool_calls or message.invalid_tool_calls
                self._note(spent_on(message), ending_of(message, streamed=streamed), empty=not said)
                self.failure = provider_failure(*reasons_of(message))
                if not self.tools.is_inside(parent):
                    self.tools.note_reply(message)
                    if self.said:
                        self.earlier.append((self.typed, list(self.said.values())[-1]))
                    self.reply = message
                    self.said = _said_in(message)
                    self.typed = message.additional_kwargs.get("parsed")
                    self.replied_in_agent = _asks_for_an_agent(self._metadata.get(parent, {}))
            else:
                counts = (response.llm_output or {}).get("token_usage")
                details = first.generation_info or {}
                reasons = details.get("finish_reason"), details.get("done_reason")
                ending = ending_problem(*reasons, streamed=streamed)
                self._note(usage_of(counts), ending, empty=not first.text.strip())
                self.reply = None
                self.said = {None: first.text}

    def on_llm_error(self, error: BaseException, **more: Any) -> None:
        self._from_replies.append(error)
        self.reply = reply = _rejected_reply(error)
        if reply:
            self._note(spent_on(reply), ending_of(reply), empty=False)
        else:
            counts = getattr(getattr(error, "completion", None), "usage", None)
            self._note(usage_of(counts), None, empty=False)
        self.said = _said_in(reply) if reply else {}
        if isinstance(error, Exception):
            self.failure = error
            metadata = self._metadata.get(more.get("parent_run_id"), {})
            self.failed_in_agent = _asks_for_an_agent(metadata)

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **more: Any) -> None:
        if more.get("run_type") == "parser":
            self._parsers[run_id] = inputs
        metadata = self._metadata[run_id] = more.get("metadata") or {}
        self.pauses.discard(metadata.get("langgraph_checkpoint_ns", ""))
        self.tools.start(run_id, more.get("parent_run_id"))
        with self._lock:
            self.writes.start(run_id, inputs, more)
        if more.get("name") == "model" and _asks_for_an_agent(metadata):
            self._stop_idling(more.get("parent_run_id"), inputs)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        if run_id in self._parsers:
            self.parsed.append((self._parsers[run_id], outputs))
            if not isinstance(outputs, str) and not self.tools.is_inside(run_id):
                self.typed = outputs
        elif isinstance(outputs, dict) and outputs.get("structured_response") is not None:
            is_agent = self._metadata.get(run_id, {}).get("ls_integration") == _CREATE_AGENT
            if is_agent and not self.tools.is_inside(run_id):
                self.typed = outputs["structured_response"]
        with self._lock:
            self.writes.end(run_id, outputs)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if run_id in self._parsers:
            self._from_replies.append(error)
        if isinstance(error, ParentCommand):  # How a subgraph writes to its parent.
            with self._lock:
                self.writes.end(run_id, error.args[0])
        node = self._metadata.get(run_id, {}).get("langgraph_checkpoint_ns")
        if isinstance(error, GraphInterrupt) and node:
            self.pauses.add(node)
            self.interrupts.update(interrupt.id for interrupt in error.args[0])

    def on_interrupt(self, event: GraphInterruptEvent) -> None:
        """A breakpoint raises in no node. A graph tells us of one only if a runnable wraps it."""
        if not event.interrupts:
            self.pauses.add(event.checkpoint_id)

    def on_resume(self, event: GraphResumeEvent) -> None:
        self.pauses.discard(event.checkpoint_id)

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **more: Any) -> None:
        name = (serialized or {}).get("name", "")
        if name in self.task.guarded_tools:
            tool = _starting_tool()
            if tool is None or not is_guarded_tool(tool):
                self.refusal = unguarded(name)
                raise StopCall
        self.tools.start(run_id, None, is_tool=True)
        self.said.pop(more.get("tool_call_id"), None)

    def on_tool_end(self, output: Any, **_: Any) -> None:
        self.tools.note_result(output)

    def on_tool_error(self, error: BaseException, **more: Any) -> None:
        self.tools.note_error(error, more.get("tool_call_id"))

    def declined(self) -> str | None:
        return declined_in(list(self.said.values()), self.task)

    def explain(self, error: BaseException) -> str | None:
        """The problem with the reply that an error stands for, if it stands for one."""
        out_of_steps = isinstance(error, GraphRecursionError)
        if block_behind(error) or (out_of_steps and self.tools.blocked_replies):
            return BLOCKED
        if error in self.tools.errors:
            return None
        if self.pauses:  # A later step missed what the graph had yet to write.
            return GRAPH_PAUSED
        if isinstance(self.failure, ProviderError):
            raise self.failure
        fault = bad_output(error) or self.ending
        if fault:
            return fault
        if self.empty:
            return EMPTY
        if isinstance(error, StopCall):
            return f"{UNUSABLE} Give the answer by calling the tool that is meant for it."
        if isinstance(error, ValidationError) and error in self._from_replies:
            return quoting(UNUSABLE, error)
        for kind in type(error).__mro__:
            problem = _ERRORS.get(kind.__name__)
            if problem in (CUT_OFF, UNFINISHED):
                return problem
            if problem:
                return quoting(problem, error)
        return None

    def _stop_idling(self, graph: UUID | None, state: object) -> None:
        """An agent that wants its answer as a tool call asks thousands of times, saying nothing."""
        messages = (fields_of(state) or {}).get("messages") or [None]
        if graph in self._idle and not self.tools.is_inside(graph) and self.declined():
            raise StopCall
        if graph in self._idle and isinstance(messages[-1], AIMessage):
            self._idle[graph] += 1
        else:
            self._idle[graph] = 0
        if self._idle[graph] >= _MAX_IDLE_REPLIES:
            raise StopCall

    def _note(self, usage: Usage, ending: str | None, *, empty: bool) -> None:
        with self._lock:
            self.usage += usage
            self.calls += 1
            self.ending = ending
            self.empty = empty
            self.failure = None


def _starting_tool() -> BaseTool | None:
    """A callback is told only a tool's name. The tool itself is the callback's nearest caller."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name in ("run", "arun"):
            caller = frame.f_locals.get("self")
            if isinstance(caller, BaseTool):
                return caller
        frame = frame.f_back
    return None


def _rejected_reply(error: BaseException) -> AIMessage | None:
    """A reply that the OpenAI client raised on, from the response that LangChain attaches."""
    response = getattr(error, "response", None)
    if not isinstance(error, ValidationError) or response is None:
        return None
    body = response.json()
    texts = [choice["message"].get("content") for choice in body.get("choices") or ()]
    for item in body.get("output") or ():
        texts += [part.get("text") for part in item.get("content") or ()]
    content = "".join(text for text in texts if text)
    usage: Any = usage_of(body.get("usage")).model_dump()
    return AIMessage(content, response_metadata=body, usage_metadata=usage)


def _said_in(message: AIMessage) -> dict[str | None, str]:
    calls = {call["id"]: json.dumps(call["args"], default=str) for call in message.tool_calls}
    return {None: text_of(message), **calls}


def _asks_for_an_agent(metadata: Mapping[str, Any]) -> bool:
    """Whether this is the step in which `create_agent` calls its model."""
    made_by = metadata.get("ls_integration")
    return metadata.get("langgraph_node") == "model" and made_by == _CREATE_AGENT


# Unlike a callback in the config, this displaces none that the user has bound or inherited.
_current: ContextVar[RunnableWatcher | None] = ContextVar("liminate_adapters_watch", default=None)
register_configure_hook(_current, inheritable=True)


@contextmanager
def watching(task: AgentTask, written: Iterable[str]) -> Iterator[RunnableWatcher]:
    """`written` are the keys of a graph's state that the call wrote before it paused."""
    watch = RunnableWatcher(task, written)
    token = _current.set(watch)
    try:
        yield watch
    finally:
        _current.reset(token)
