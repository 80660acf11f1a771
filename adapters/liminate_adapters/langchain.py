"""Makes an agent of a LangChain runnable: a chat model, a chain, an agent or a graph."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from liminate_invariant import AgentResponse, AgentTask, OptionError, Usage

from ._answers import PAUSED, Adapter, as_json, normalize_key, quoting
from ._asyncio import on_asyncio
from ._checks import needs, wrong_type

with needs("langchain", __name__):
    from langchain_core.messages import AIMessage, BaseMessage, messages_from_dict, messages_to_dict

    from ._langchain_callbacks import RunnableWatcher, usage_of, watching
    from ._langchain_input import (
        default_input,
        refuse_unseen_breakpoints,
        saving_graph,
        with_history,
    )
    from ._langchain_output import answer_in, conversation, interrupted, messages_in, misparsed

__all__ = ["from_runnable"]

_STALE = "The answer is left over from an earlier call. Give it anew:"


def from_runnable(
    x: Any,
    *,
    to_input: Callable[[AgentTask], Any] | None = None,
    from_output: Callable[[Any], Any] | None = None,
    keep_conversation: bool = False,
    terse: bool = False,
    config: Mapping[str, Any] | None = None,
) -> Adapter:
    """Make an agent that calls `x.ainvoke`, or else `x.invoke`, once a cycle.

    Args:
        x: A chat model, a chain, an agent or a compiled graph.
        to_input: Maps the task to the runnable's input. Default: the prompt, in the form it takes.
        from_output: Maps its output to a mapping, a dataclass, a pydantic model, a message or text.
        keep_conversation: Whether each cycle continues the conversation of the one before.
        terse: Whether to use the short form of the prompt, as in `render_prompt`.
        config: The `RunnableConfig` of each call.

    Returns:
        An agent for `run`.

    Raises:
        OptionError: An argument is of the wrong kind, it is not clear where the prompt goes, or a
            graph could stop at a breakpoint unseen.
    """
    if isinstance(x, type) or not (hasattr(x, "ainvoke") or hasattr(x, "invoke")):
        raise wrong_type("from_runnable", "an object with ainvoke or invoke", x)
    for name, hook in (("to_input", to_input), ("from_output", from_output)):
        if hook is not None and not callable(hook):
            raise wrong_type("from_runnable", f"a function as {name}", hook)
    if terse and to_input is not None:
        raise OptionError("With to_input, call render_prompt(task, terse=True) there instead.")
    refuse_unseen_breakpoints(x)
    to_input = to_input or default_input(x, keep_conversation, terse)
    caller = _RunnableCaller(x, to_input, from_output, keep_conversation, config)

    async def async_agent(task: AgentTask) -> AgentResponse:
        return await on_asyncio(lambda: caller.ainvoke(task))

    def agent(task: AgentTask) -> AgentResponse:
        return caller.invoke(task)

    chosen: Adapter = async_agent if hasattr(x, "ainvoke") else agent
    chosen.__name__ = str(getattr(x, "name", None) or type(x).__name__)
    return chosen


@dataclass(frozen=True)
class _RunnableCaller:
    x: Any
    to_input: Callable[[AgentTask], Any]
    from_output: Callable[[Any], Any] | None
    keep: bool
    config: Mapping[str, Any] | None

    async def ainvoke(self, task: AgentTask) -> AgentResponse:
        given, sent = self._input(task)
        thread = _new_thread(task)
        options = self._options(thread)
        with watching() as watch:
            try:
                output = await self.x.ainvoke(given, **options)
            except Exception as error:
                if (problem := watch.explain(error)) is None:
                    raise
                return AgentResponse(usage=watch.usage, problem=problem)
        if await self._at_breakpoint(options):
            return AgentResponse(usage=_usage(output, watch), problem=PAUSED)
        return self._read(output, task, sent, watch, thread)

    def invoke(self, task: AgentTask) -> AgentResponse:
        given, sent = self._input(task)
        thread = _new_thread(task)
        with watching() as watch:
            try:
                output = self.x.invoke(given, **self._options(thread))
            except Exception as error:
                if (problem := watch.explain(error)) is None:
                    raise
                return AgentResponse(usage=watch.usage, problem=problem)
        return self._read(output, task, sent, watch, thread)

    def _input(self, task: AgentTask) -> tuple[Any, list[BaseMessage]]:
        if not self.keep:
            return self.to_input(task), []
        return with_history(self.to_input(task), messages_from_dict(task.memory or []))

    def _options(self, thread: str) -> dict[str, Any]:
        config = dict(self.config or {})
        if saving_graph(self.x) is not None:
            bound = (getattr(self.x, "config", None) or {}).get("configurable", {})
            config["configurable"] = {
                "thread_id": thread,
                **bound,
                **config.get("configurable", {}),
            }
        return {"config": config} if config else {}

    async def _at_breakpoint(self, options: dict[str, Any]) -> bool:
        graph = saving_graph(self.x)
        return graph is not None and bool((await graph.aget_state(options["config"])).next)

    def _read(
        self,
        output: Any,
        task: AgentTask,
        sent: list[BaseMessage],
        watch: RunnableWatcher,
        thread: str,
    ) -> AgentResponse:
        usage = _usage(output, watch)
        # Before the output is believed: some parsers close JSON that was cut off.
        if problem := PAUSED if interrupted(output) else watch.ending or misparsed(watch, task):
            return AgentResponse(usage=usage, problem=problem)
        answer = self._answer(output, task, watch, thread)
        turns = conversation(sent, output, answer) if sent else []
        # Providers refuse a history that ends in a tool call without its result.
        usable = turns and not getattr(turns[-1], "tool_calls", None)
        memory = as_json(messages_to_dict(turns)) if usable else None
        return AgentResponse(answer.claims, usage, answer.problem, memory=memory)

    def _answer(
        self, output: Any, task: AgentTask, watch: RunnableWatcher, thread: str
    ) -> AgentResponse:
        """Only what this call produced: a shared thread still holds earlier answers."""
        old = watch.writes.left_over(thread)
        if old and watch.writes.is_state(output):
            output = {key: value for key, value in output.items() if key not in old}
        elif task.wanted:
            # A later step has read the whole state, so nothing can be taken out of it.
            answers = set(map(normalize_key, ("structured_response", "messages", *task.wanted)))
            if stale := [
                key for key in old if normalize_key(key) in answers and old[key] is not None
            ]:
                return AgentResponse(problem=quoting(_STALE, ", ".join(stale)))
        try:
            output = self.from_output(output) if self.from_output else output
        except KeyError as error:
            if not error.args or error.args[0] not in old:
                raise
            return AgentResponse(problem=quoting(_STALE, error.args[0]))
        return answer_in(output, task)


def _new_thread(task: AgentTask) -> str:
    # One for each call, so that no run sees another's state or a stale answer.
    return f"{task.idempotency_key}/{uuid4().hex[:8]}"


def _usage(output: Any, watch: RunnableWatcher) -> Usage:
    if watch.calls:
        return watch.usage
    # The models ran out of our sight, so count the messages since the last prompt.
    usage = Usage()
    for message in reversed(messages_in(output)):
        if message.type == "human":
            break
        if isinstance(message, AIMessage):
            usage += usage_of(message)
    return usage
