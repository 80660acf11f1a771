"""Makes an agent of a LangChain runnable: a chat model, a chain, an agent or a graph."""

import contextlib
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from liminate_invariant import AgentResponse, AgentTask, Guard, OptionError, Usage

from ._answers import Adapter, keeps_turns, respond
from ._asyncio import on_asyncio
from ._checks import needs, wrong_type
from ._endings import EMPTY, GRAPH_PAUSED, TOOL_RESULT, ProviderError, is_rejected_request, quoting
from ._fields import as_json, normalize_key, wants_answer
from ._guarding import check_names, listed, unguarded
from ._pauses import kept_turns, paused
from ._structured import SchemaUse, decimals_as_text, or_declined

with needs("langchain", __name__):
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage, BaseMessage, messages_from_dict, messages_to_dict
    from langchain_core.tools import BaseTool
    from langchain_core.tools import tool as as_tool
    from langgraph.types import Interrupt, StateSnapshot

    from ._langchain_callbacks import RunnableWatcher, StopCall, watching
    from ._langchain_guard import guarded_copy, is_guarded_tool
    from ._langchain_input import (
        default_input,
        is_sync_only,
        refuse_unseen_breakpoints,
        saving_graph,
        tools_in,
        with_history,
    )
    from ._langchain_messages import spent_on
    from ._langchain_output import (
        altered_by_type,
        answer_in,
        as_the_model_wrote,
        conversation,
        ends_on_rejected_answer,
        interrupted,
        messages_in,
        misparsed,
        without_commentary,
    )
    from ._langchain_pauses import Stop, checkpoint_of, pause_at

__all__ = ["from_runnable", "guard_tools"]

_STALE = "The answer is left over from an earlier call. Give it anew:"
_UNWRITTEN = "A value is missing, since no step of the graph wrote it:"


def from_runnable(
    x: Any,
    *,
    to_input: Callable[[AgentTask], Any] | None = None,
    from_output: Callable[[Any], Any] | None = None,
    keep_conversation: bool = False,
    terse: bool = False,
    config: Mapping[str, Any] | None = None,
) -> Adapter:
    """Make an agent that calls `x.ainvoke` once a cycle, or `x.invoke` if `x` can only run so.

    The input depends on the first step of `x`. A chat model gets a list of messages, and a graph
    whose input has `messages` gets them under that key. A template with one variable gets the
    prompt in it. Any other graph or template needs `to_input`. Anything else gets the prompt as
    text, or messages in a chat or with `keep_conversation`. In a chat, have `to_input` build on
    `render_messages(task)`.

    A graph's answer is its `structured_response`, or else its state if that holds a wanted name, or
    else the model's last message. It is refused if those disagree. So if a node changes the model's
    value on purpose, or the answer is a `return_direct` tool's result, pick it with `from_output`.
    A reducer's starting value is missing until a node writes that key. In a run with `output`, a
    bare chat model is called through `with_structured_output`.

    With a `thread_id` in `config`, only the keys that this call was given or wrote are read. If a
    node returns the whole state, only the keys that it changed count as written, and a node that is
    served from the cache writes none. A later step, as in `graph | fn`, reads the whole state, so
    its answer is refused if a wanted value is left over there. A chat ignores the `thread_id`.

    `interrupt(value)` makes a request for approval whose `arguments` are `{"question": value}`.
    Paused calls are listed in `arguments["calls"]`. The node that asked runs again from its start,
    and the process that resumes must be able to read the checkpointer. A breakpoint such as
    `interrupt_before` cannot be resumed, and neither can a graph that has no checkpointer or does
    not come first in `x`. They give no answer, and the agent is asked again.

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

    is_async = hasattr(x, "ainvoke") and not is_sync_only(x)
    chosen: Adapter = async_agent if is_async else agent
    chosen.__name__ = str(getattr(x, "name", None) or type(x).__name__)
    return chosen


def guard_tools(guard: Guard, tools: Iterable[Any], *, partial: bool = False) -> list[Any]:
    """Guard each tool by the guard's rule for its name. One that has no rule is only recorded.

    The model reads a blocked call's reason as the tool's result.

    If the model keeps trying blocked calls, its turn ends at the tenth such reply. If a tool node
    of your own handles errors, the model hears of a blocked call only in the next cycle. A call
    that raises `interrupt()` is not counted, and is judged anew when it is made again.

    A repeated call gets the first result, and a `ToolMessage` or `Command` is given the new call's
    id, which `@guard.tool` alone does not do. After a resume, a `Command` that holds a `Send` is
    given to the model as data, and is not followed.

    A `BaseTool` subclass is run inside a function tool, so a trace shows each call twice. Such a
    tool cannot have an argument named `config`.

    Args:
        guard: The guard, with its rules declared.
        tools: Tools or functions. A provider's own tool, given as a dict, is passed on as it is.
        partial: Whether the guard may have rules for tools that a later call will guard.

    Returns:
        Guarded copies, with the same names and schemas. The originals stay unguarded.

    Raises:
        OptionError: A rule's tool is not in the list, or lacks an argument that the rule needs.
    """
    made = []
    for tool in listed(guard, tools):
        if inspect.isroutine(tool):
            tool = as_tool(tool)
        if not isinstance(tool, BaseTool | dict):
            raise wrong_type("guard_tools", "LangChain tools or functions", tool)
        made.append(tool)
    check_names(guard, [tool.name for tool in made if isinstance(tool, BaseTool)], partial=partial)
    guarded = []
    for tool in made:
        if isinstance(tool, BaseTool):
            tool = guarded_copy(guard, tool)
        guarded.append(tool)
    return guarded


@dataclass
class _Call:
    """One call of a runnable."""

    task: AgentTask
    thread: str
    options: dict[str, Any]
    given: Any = None
    sent: list[BaseMessage] = field(default_factory=list)
    """The messages in the input, if the conversation is kept."""
    written: list[str] = field(default_factory=list)
    """The keys of the graph's state that were written before its pause."""
    output: Any = None
    error: BaseException | None = None

    def may_have_paused(self, watch: RunnableWatcher) -> bool:
        """A step after a graph that has paused fails if it misses a value. That is no error."""
        if self.error is None:
            return True
        return bool(watch.pauses) and self.error not in watch.tools.errors


@dataclass(frozen=True)
class _RunnableCaller:
    runnable: Any
    to_input: Callable[[AgentTask], Any]
    from_output: Callable[[Any], Any] | None
    keep: bool
    config: Mapping[str, Any] | None
    schema: SchemaUse = field(default_factory=SchemaUse)

    async def ainvoke(self, task: AgentTask) -> AgentResponse:
        call = self._call(task)
        graph = saving_graph(self.runnable)
        if task.resuming:
            self._resume(call, await graph.aget_state(call.options["config"]))
        runnable = self._with_schema(task)
        with watching(task, call.written) as watch:
            try:
                call.output = await runnable.ainvoke(call.given, **call.options)
            except (Exception, StopCall) as error:
                # Only a bare chat model has our schema, so no tool is run twice.
                if runnable is not self.runnable and is_rejected_request(error):
                    self.schema.turn_off(task)
                    return await self.ainvoke(task)
                call.error = error
            finally:
                if runnable is not self.runnable and watch.empty and not watch.ending:
                    self.schema.turn_off(task)
        snapshot = None
        if graph is not None and call.may_have_paused(watch):
            snapshot = await graph.aget_state(call.options["config"])
        return self._finish(call, watch, snapshot)

    def invoke(self, task: AgentTask) -> AgentResponse:
        call = self._call(task)
        graph = saving_graph(self.runnable)
        if task.resuming:
            self._resume(call, graph.get_state(call.options["config"]))
        with watching(task, call.written) as watch:
            try:
                call.output = self.runnable.invoke(call.given, **call.options)
            except (Exception, StopCall) as error:
                call.error = error
        snapshot = None
        if graph is not None and call.may_have_paused(watch):
            snapshot = graph.get_state(call.options["config"])
        return self._finish(call, watch, snapshot)

    def _call(self, task: AgentTask) -> _Call:
        self._refuse_unguarded(task)
        if not task.resuming:
            thread = _new_thread(task)
            given, sent = self._input(task)
            return _Call(task, thread, self._options(task, thread), given=given, sent=sent)
        if saving_graph(self.runnable) is None:
            raise OptionError("To resume a graph's pause, compile the graph with its checkpointer.")
        stop = Stop.of(task)
        return _Call(task, stop.thread, self._options(task, stop.thread), written=stop.written)

    def _resume(self, call: _Call, snapshot: StateSnapshot) -> None:
        assert call.task.resuming is not None
        call.given = Stop.of(call.task).command(snapshot, call.task.resuming)
        if keeps_turns(self.keep, call.task):
            messages = messages_in(snapshot.values)
            while messages and messages[-1].type != "human":
                messages.pop()
            call.sent = messages

    def _finish(
        self, call: _Call, watch: RunnableWatcher, snapshot: StateSnapshot | None
    ) -> AgentResponse:
        if snapshot is not None and not watch.refusal:
            waiting = [one for one in snapshot.interrupts if one.id in watch.interrupts]
            if waiting:
                return _at_interrupts(waiting, snapshot, call, watch)
            if snapshot.next:
                watch.pauses.add(call.thread)
        if call.error is not None:
            return _failed(call.error, call.sent, watch)
        return self._read(call.output, call.task, call.sent, watch, call.thread)

    def _refuse_unguarded(self, task: AgentTask) -> None:
        if task.guarded_tools:
            for tool in tools_in(self.runnable):
                if tool.name in task.guarded_tools and not is_guarded_tool(tool):
                    raise unguarded(tool.name)

    def _with_schema(self, task: AgentTask) -> Any:
        """Only a bare chat model can be given a schema. Anything else was built with its own."""
        is_bare = isinstance(self.runnable, BaseChatModel) and not self.from_output
        if task.output_schema and is_bare and self.schema.is_on(task):
            schema = decimals_as_text(or_declined(task.output_schema, task)) | {"title": "answer"}
            with contextlib.suppress(NotImplementedError):
                return self.runnable.with_structured_output(schema, include_raw=True)
        return self.runnable

    def _input(self, task: AgentTask) -> tuple[Any, list[BaseMessage]]:
        if not keeps_turns(self.keep, task):
            return self.to_input(task), []
        return with_history(self.to_input(task), messages_from_dict(kept_turns(task) or []))

    def _options(self, task: AgentTask, thread: str) -> dict[str, Any]:
        config = dict(self.config or {})
        if task.is_chat:
            # A thread of the user's would get the history twice, and the replies that we reject.
            config["configurable"] = {**config.get("configurable", {}), "thread_id": thread}
        elif saving_graph(self.runnable) is not None:
            bound = (getattr(self.runnable, "config", None) or {}).get("configurable", {})
            config["configurable"] = {
                "thread_id": thread,
                **bound,
                **config.get("configurable", {}),
            }
        return {"config": config} if config else {}

    def _read(
        self,
        output: Any,
        task: AgentTask,
        sent: list[BaseMessage],
        watch: RunnableWatcher,
        thread: str,
    ) -> AgentResponse:
        if watch.refusal:
            raise watch.refusal
        usage = _usage(output, watch)
        why = watch.declined()
        if why:
            return AgentResponse(usage=usage, declined=why)
        if watch.pauses or interrupted(output):
            return _no_answer(GRAPH_PAUSED, usage, sent, watch)
        if watch.failure and (watch.failed_in_agent or isinstance(watch.failure, ProviderError)):
            return _failed(watch.failure, sent, watch)
        # Before the output is believed: some parsers close JSON that was cut off.
        problem = watch.ending or misparsed(watch, task)
        if problem:
            return _no_answer(problem, usage, sent, watch)
        if wants_answer(task) and ends_on_rejected_answer(output, watch):
            return _no_answer(TOOL_RESULT, usage, sent, watch)
        answer = as_the_model_wrote(self._answer(output, task, watch, thread), watch)
        if answer.problem and watch.failure:  # Something caught the error, and has no answer.
            return _failed(watch.failure, sent, watch)
        if answer.problem and watch.empty:
            return _no_answer(EMPTY, usage, sent, watch)
        turns = conversation(sent, output, answer) if sent else []
        # Providers refuse a history that ends in a tool call without its result.
        if turns and getattr(turns[-1], "tool_calls", None):
            turns = _calls_so_far(sent, watch)
        return respond(answer, task, usage, _stored(turns))

    def _answer(
        self, output: Any, task: AgentTask, watch: RunnableWatcher, thread: str
    ) -> AgentResponse:
        """Only what this call produced: not a reducer's default, or an earlier call's answer."""
        old = watch.writes.left_over(thread)
        blank = watch.writes.defaults() if wants_answer(task) else {}
        not_written = old | blank
        is_state = watch.writes.is_state(output)
        if is_state:
            if not_written:
                output = {key: value for key, value in output.items() if key not in not_written}
        elif wants_answer(task):
            # A later step has read the whole state, so nothing can be taken out of it.
            stale = _stale_answers(old, blank, task)
            if stale:
                return AgentResponse(problem=quoting(_STALE, ", ".join(stale)))
        if self.from_output:
            try:
                output = self.from_output(output)
            except KeyError as error:
                if not error.args or error.args[0] not in not_written:
                    raise
                key = error.args[0]
                problem = _UNWRITTEN if key in blank else _STALE
                return AgentResponse(problem=quoting(problem, key))
        answer = answer_in(without_commentary(output, watch.reply), task, list(watch.said.values()))
        if is_state or not blank:
            return answer
        return _without_defaults(answer, blank)


def _stale_answers(old: dict[str, Any], blank: dict[str, Any], task: AgentTask) -> list[str]:
    """The keys in which an earlier call left something that could pass for this one's answer."""
    answers = set(map(normalize_key, ("structured_response", "messages", *task.wanted)))
    stale = []
    for key, value in old.items():
        if key not in blank and value is not None and normalize_key(key) in answers:
            stale.append(key)
    return stale


def _without_defaults(answer: AgentResponse, blank: dict[str, Any]) -> AgentResponse:
    """The answer, less the values that a later step only passed on from a reducer's start."""
    defaults = {normalize_key(key): as_json(value) for key, value in blank.items()}
    claims = {}
    for name, value in answer.claims.items():
        key = normalize_key(name)
        if key not in defaults or defaults[key] != value:
            claims[name] = value
    if len(claims) == len(answer.claims):
        return answer
    return AgentResponse(claims)


def _at_interrupts(
    waiting: list[Interrupt], snapshot: StateSnapshot, call: _Call, watch: RunnableWatcher
) -> AgentResponse:
    usage = _usage(call.output, watch)
    if watch.failure and (watch.failed_in_agent or isinstance(watch.failure, ProviderError)):
        return _failed(watch.failure, call.sent, watch)
    # After the pause, nothing would show what the model wrote, or how its reply ended.
    problem = watch.ending or misparsed(watch, call.task) or altered_by_type(watch)
    if problem:
        return _no_answer(problem, usage, call.sent, watch)
    ids = [interrupt.id for interrupt in waiting]
    stop = Stop(call.thread, checkpoint_of(snapshot), ids, watch.writes.so_far())
    return paused(pause_at(waiting), stop.as_state(), call.task, usage)


def _failed(error: BaseException, sent: list[BaseMessage], watch: RunnableWatcher) -> AgentResponse:
    if watch.refusal:
        raise watch.refusal from None
    why = watch.declined()
    if why:
        return AgentResponse(usage=watch.usage, declined=why)
    problem = watch.explain(error)
    if problem is None:
        raise error
    return _no_answer(problem, watch.usage, sent, watch)


def _no_answer(
    problem: str, usage: Usage, sent: list[BaseMessage], watch: RunnableWatcher
) -> AgentResponse:
    return AgentResponse(usage=usage, problem=problem, memory=_stored(_calls_so_far(sent, watch)))


def _calls_so_far(sent: list[BaseMessage], watch: RunnableWatcher) -> list[BaseMessage]:
    """A model that forgot the calls of a failed turn would make them again."""
    calls = watch.tools.messages()
    if not sent or not calls:
        return []
    return [*sent, *calls]


def _stored(turns: list[BaseMessage]) -> Any:
    return as_json(messages_to_dict(turns)) if turns else None


def _new_thread(task: AgentTask) -> str:
    # One for each call, so that no run sees another's state or a stale answer.
    return f"{task.idempotency_key}/{uuid4().hex[:8]}"


def _usage(output: Any, watch: RunnableWatcher) -> Usage:
    if watch.calls or watch.task.resuming:  # The messages before a pause were counted with it.
        return watch.usage
    # The models ran out of our sight, so count the messages since the last prompt.
    usage = Usage()
    for message in reversed(messages_in(output)):
        if message.type == "human":
            break
        if isinstance(message, AIMessage):
            usage += spent_on(message)
    return usage
