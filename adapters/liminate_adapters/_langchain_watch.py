"""Watches the model calls inside a runnable, whose output may show neither tokens nor ending."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook
from pydantic import ValidationError

from liminate_invariant import Usage

from ._answers import CUT_OFF, REFUSED, UNUSABLE, bad_ending, completion_tokens, quoting
from ._langchain_state import Writes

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


class Watch(BaseCallbackHandler):
    """What the models did during one call of a runnable."""

    run_inline = True

    def __init__(self) -> None:
        self.usage = Usage()
        self.calls = 0
        self.ending: str | None = None
        """What was wrong with the way the last reply ended."""
        self.parsed: list[tuple[Any, Any]] = []
        """What each output parser was given, and what it made of that."""
        self.writes = Writes()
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
_current: ContextVar[Watch | None] = ContextVar("liminate_adapters_watch", default=None)
register_configure_hook(_current, inheritable=True)


@contextmanager
def watching() -> Iterator[Watch]:
    watch = Watch()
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
