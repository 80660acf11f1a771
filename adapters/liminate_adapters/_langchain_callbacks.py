"""Watches one call of a runnable through LangChain's callbacks.

Its output may show neither the tokens spent, nor how a reply ended, nor which keys of a graph's
state this call wrote and which its thread held before.
"""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook
from pydantic import BaseModel, ValidationError

from liminate_invariant import Usage

from ._answers import CUT_OFF, REFUSED, UNUSABLE, bad_ending, completion_tokens, fields_of, quoting


@dataclass
class _GraphRun:
    thread: object = None
    given: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    state: Mapping[str, Any] = field(default_factory=dict)

    def ended_in(self, output: object) -> bool:
        # A graph returns another dict than the one that it shows to callbacks.
        return (
            isinstance(output, Mapping)
            and output.keys() == self.state.keys()
            and all(output[key] is value for key, value in self.state.items())
        )


class StateWrites:
    """Follows the nodes by their callbacks, since a graph may be anywhere inside a runnable."""

    def __init__(self) -> None:
        self._inputs: dict[UUID, set[str]] = {}
        self._graphs: dict[UUID, _GraphRun] = {}
        self._nodes: dict[UUID, _GraphRun] = {}
        self._ended: list[_GraphRun] = []

    def start(self, run: UUID, inputs: object, details: Mapping[str, Any]) -> None:
        self._inputs[run] = _keys(inputs)
        parent = details.get("parent_run_id")
        if parent and any(tag.startswith("graph:step:") for tag in details.get("tags") or ()):
            thread = (details.get("metadata") or {}).get("thread_id")
            graph = _GraphRun(thread, self._inputs.get(parent, set()))
            self._nodes[run] = self._graphs.setdefault(parent, graph)

    def end(self, run: UUID, output: object) -> None:
        if graph := self._nodes.pop(run, None):
            # A subgraph hands back the whole state, with what it never touched.
            inner = next((g for g in reversed(self._ended) if g.ended_in(output)), None)
            graph.written |= inner.written if inner else _keys(output)
        if (graph := self._graphs.pop(run, None)) and isinstance(output, Mapping):
            graph.state = output
            self._ended.append(graph)

    def left_over(self, own_thread: str) -> dict[str, Any]:
        """What the outermost graph ended with, and this call neither gave nor wrote."""
        if not self._ended or (graph := self._ended[-1]).thread in (None, own_thread):
            return {}
        fresh = graph.given | graph.written
        return {key: value for key, value in graph.state.items() if key not in fresh}

    def is_state(self, output: object) -> bool:
        return bool(self._ended) and self._ended[-1].ended_in(output)


def _keys(update: Any) -> set[str]:
    """The keys that a node's result sets, in each of the forms that LangGraph takes."""
    if isinstance(update, list | tuple):
        return {
            key
            for part in update
            if _is_command(part) or isinstance(part, Mapping)
            for key in _keys(part)
        }
    if _is_command(update):
        pairs = isinstance(update.update, list | tuple)
        if pairs and all(isinstance(pair, tuple) and len(pair) == 2 for pair in update.update):
            return _keys(dict(update.update))
        return _keys(update.update)
    fields = fields_of(update) or {}
    keys = update.model_fields_set if isinstance(update, BaseModel) else fields.keys()
    return {key for key in keys if not (key == "messages" and _is_empty(fields[key]))}


def _is_command(update: object) -> bool:
    return type(update).__name__ == "Command" and hasattr(update, "update")


def _is_empty(messages: object) -> bool:
    return isinstance(messages, list | tuple) and not messages


_REASON_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
# By name, since they come from packages that may not be installed.
_ERRORS = {
    "LengthFinishReasonError": CUT_OFF,
    "ContentFilterFinishReasonError": REFUSED,
    "ModelRefusalError": REFUSED,
    "OpenAIRefusalError": REFUSED,
    "OutputParserException": UNUSABLE,
    "StructuredOutputError": UNUSABLE,
}


class RunnableWatcher(BaseCallbackHandler):
    """What the models did during one call of a runnable."""

    run_inline = True

    def __init__(self) -> None:
        self.usage = Usage()
        self.calls = 0
        self.ending: str | None = None
        """What was wrong with the way the last reply ended."""
        self.parsed: list[tuple[Any, Any]] = []
        """What each output parser was given, and what it made of that."""
        self.writes = StateWrites()
        self._lock = threading.Lock()
        self._parsers: dict[UUID, Any] = {}
        self._from_replies: list[BaseException] = []
        self._from_tools: list[BaseException] = []

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        for first, *_others in filter(None, response.generations):
            message = getattr(first, "message", None)
            if isinstance(message, AIMessage):
                self._note(usage_of(message), ending_of(message))
            else:
                counts = (response.llm_output or {}).get("token_usage") or {}
                reason = (first.generation_info or {}).get("finish_reason")
                self._note(Usage.model_validate(counts), bad_ending(reason))

    def on_llm_error(self, error: BaseException, **_: Any) -> None:
        self._from_replies.append(error)
        self._note(completion_tokens(getattr(error, "completion", None)), None)

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **more: Any) -> None:
        if more.get("run_type") == "parser":
            self._parsers[run_id] = inputs
        with self._lock:
            self.writes.start(run_id, inputs, more)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        if run_id in self._parsers:
            self.parsed.append((self._parsers[run_id], outputs))
        with self._lock:
            self.writes.end(run_id, outputs)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if run_id in self._parsers:
            self._from_replies.append(error)
        if type(error).__name__ == "ParentCommand":  # How a subgraph writes to its parent.
            with self._lock:
                self.writes.end(run_id, error.args[0])

    def on_tool_error(self, error: BaseException, **_: Any) -> None:
        self._from_tools.append(error)

    def explain(self, error: Exception) -> str | None:
        """The problem with the reply that an error stands for, if it stands for one."""
        if error in self._from_tools:
            return None
        problem = next(filter(None, (_ERRORS.get(t.__name__) for t in type(error).__mro__)), None)
        if isinstance(error, ValidationError) and error in self._from_replies:
            problem = UNUSABLE
        if problem is None or problem == CUT_OFF:
            return problem
        return self.ending or quoting(problem, error)

    def _note(self, usage: Usage, ending: str | None) -> None:
        with self._lock:
            self.usage += usage
            self.calls += 1
            self.ending = ending


# Unlike a callback in the config, this displaces none that the user has bound or inherited.
_current: ContextVar[RunnableWatcher | None] = ContextVar("liminate_adapters_watch", default=None)
register_configure_hook(_current, inheritable=True)


@contextmanager
def watching() -> Iterator[RunnableWatcher]:
    watch = RunnableWatcher()
    token = _current.set(watch)
    try:
        yield watch
    finally:
        _current.reset(token)


def usage_of(message: AIMessage) -> Usage:
    return Usage.model_validate(message.usage_metadata or {})


def ending_of(message: AIMessage) -> str | None:
    blocks = [block for block in message.content if isinstance(block, dict)]
    for part in (message.additional_kwargs, *blocks):
        if part.get("refusal") or part.get("type") == "refusal":
            return quoting(REFUSED, part.get("refusal") or "")
    return bad_ending(*map(message.response_metadata.get, _REASON_KEYS))
