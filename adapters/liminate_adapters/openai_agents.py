"""Makes an agent of an agent of the OpenAI Agents SDK."""

import dataclasses
import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from liminate_invariant import AgentResponse, AgentTask, Guard, Usage, render_messages

from ._answers import Adapter, keeps_turns, read, respond, usage_of
from ._asyncio import on_asyncio
from ._checks import instances, needs, refuse, wrong_type
from ._endings import (
    BLOCKED,
    EMPTY,
    REFUSED,
    TOOL_RESULT,
    UNUSABLE,
    bad_output,
    ending_problem,
    is_rejected_request,
    quoting,
)
from ._fields import as_json, wants_answer
from ._guarding import block_behind, check_names, listed
from ._openai_agents_items import as_items
from ._openai_replies import ProviderReply
from ._pauses import kept_turns, paused, paused_state
from ._per_run import PerTask, RunKeywords
from ._rivals import misread, only_in_commentary
from ._structured import SchemaUse, declined_in, or_declined
from ._written import with_digits, with_written_keys

with needs("openai-agents", __name__):
    from agents import (
        Agent,
        FunctionTool,
        Handoff,
        ItemHelpers,
        RunConfig,
        RunContextWrapper,
        Runner,
        RunResult,
        function_tool,
    )
    from agents.agent_output import AgentOutputSchemaBase
    from agents.exceptions import MaxTurnsExceeded, ModelBehaviorError, ModelRefusalError
    from agents.mcp import MCPServer
    from agents.run_config import ToolErrorFormatterArgs
    from agents.run_error_handlers import RunErrorData, RunErrorHandlerInput

    from ._openai_agents_guard import Reason, guarded_copy
    from ._openai_agents_pauses import pause_in, resuming, state_of
    from ._openai_agents_unguarded import ToolCheck
    from ._openai_listener import listening

__all__ = ["from_agent", "guard_tools"]

_HISTORIES = ("session", "conversation_id")
_TOOL_CALLS = ("function_call", "custom_tool_call")


def from_agent(
    agent: Agent[Any],
    *,
    keep_conversation: bool = False,
    terse: bool = False,
    per_task: PerTask | None = None,
    agents: Iterable[Agent[Any]] = (),
    **run_kwargs: Any,
) -> Adapter:
    """Make an agent that calls `Runner.run` once a cycle, and reads its final output.

    In a run with `output`, that type becomes the `output_type` of the agent that starts the turn,
    unless it has its own. A kept conversation continues with the agent that received the last
    hand-off, unless that one is reached only through `handoff(...)` or its name is not unique. Each
    turn of a chat starts with the first agent. A chat refuses `session`, `conversation_id` and
    `previous_response_id`.

    A pause stores the run's state, but not `context`, which the adapter gives again. The request
    for approval lists each paused call in `arguments["calls"]`.

    Before each request, the tools are checked against the guard's rules. A tool counts as guarded
    if it came from `guard_tools`, or if its function has `@guard.tool` or directly calls one that
    has. An agent behind `as_tool()` does not show its tools, so a run whose guard has rules is
    refused until `agents` lists it.

    The SDK discards a reply's ending and its cost. To see them, the adapter wraps
    `chat.completions.create` and `responses.create` of the async `openai` client, for the whole
    process. The wrappers change no request or response.

    Args:
        agent: The SDK's agent.
        keep_conversation: Whether each cycle continues the conversation of the one before.
        terse: Whether to use the short form of the prompt, as in `render_prompt`.
        per_task: Maps the task to more keywords, such as the `session` or `context` of its run.
        agents: Agents behind `handoff()` or `as_tool()`, to check for unguarded tools at the start.
        **run_kwargs: For `Runner.run`, except `input` and `starting_agent`.

    Returns:
        An agent for `run`.

    Raises:
        OptionError: `agent` is no such agent, or a keyword would set what the adapter sets.
    """
    if not isinstance(agent, Agent):
        raise wrong_type("from_agent", "an Agent of the OpenAI Agents SDK", agent)

    def check(given: Mapping[str, Any]) -> None:
        refuse(given, ("input", "starting_agent"), "the adapter sets it for each call")
        if keep_conversation:
            own_history = (*_HISTORIES, "previous_response_id")
            refuse(given, own_history, "keep_conversation keeps a conversation for each run")

    keywords = RunKeywords(
        run_kwargs,
        per_task,
        check,
        histories=_HISTORIES,
        earlier=("previous_response_id",),
        deps="context",
    )
    caller = _Caller(agent, instances("agents", agents, Agent), keep_conversation, terse)

    async def adapter(task: AgentTask) -> AgentResponse:
        with keywords.for_call(task) as given:
            return await on_asyncio(lambda: caller.ask(task, given))

    adapter.__name__ = agent.name
    return adapter


@dataclasses.dataclass(frozen=True)
class _Caller:
    agent: Agent[Any]
    others: list[Agent[Any]]
    keep: bool
    terse: bool
    schema: SchemaUse = dataclasses.field(default_factory=SchemaUse)

    async def ask(self, task: AgentTask, given: dict[str, Any]) -> AgentResponse:
        keep = keeps_turns(self.keep, task)
        kept: Any = {"items": [], "agent": None}
        if keep and kept_turns(task):
            kept = kept_turns(task)
        items: Any = [*kept["items"], *as_items(render_messages(task, terse=self.terse))]
        agent = _named(kept["agent"], self.agent)
        has_our_schema = False
        if task.resuming and not paused_state(task, "run")["has_our_schema"]:
            self.schema.turn_off(task)  # Another process may have found that it is rejected.
        if task.output_schema and agent.output_type is None and self.schema.is_on(task):
            agent = agent.clone(output_type=_Schema(or_declined(task.output_schema, task)))
            has_our_schema = True
        hooks = _RunHooks()
        options = hooks.options(given)
        context = options["context"]
        check = ToolCheck(task.guarded_tools, self.others)
        options["run_config"] = await check.start(agent, context, options["run_config"])
        start = items
        if task.resuming:
            start = await resuming(paused_state(task, "run"), task.resuming, agent, context)
        try:
            with listening(hooks.heard):
                run: Any = await Runner.run(agent, start, **options)
        except Exception as error:
            run = hooks.invalid or getattr(error, "run_data", None)
            check.finish(run)
            # Once the model has replied, a tool may have run, and must not run again.
            has_replied = context.usage.requests or task.resuming
            if has_our_schema and is_rejected_request(error) and not has_replied:
                self.schema.turn_off(task)
                return await self.ask(task, given)
            problem = hooks.explain(error)
            if problem is None:
                raise
        else:
            check.finish(run)
            problem = hooks.problem_of(run, task)
            if run.interruptions and not problem:
                state = {**state_of(run), "has_our_schema": has_our_schema}
                return paused(pause_in(run), state, task, hooks.usage(run.context_wrapper))
        # The SDK may resume in a wrapper of its own.
        usage = hooks.usage(getattr(run, "context_wrapper", context))
        final = _text(run, commentary=False) if run else ""
        why = declined_in([final], task)
        if why:
            return AgentResponse(usage=usage, declined=why)
        if has_our_schema and hooks.was_empty():
            self.schema.turn_off(task)
        if not problem:
            answer = _answer(run, final, task)
            problem = only_in_commentary(answer, _text(run, commentary=True), final, task)
        if problem:
            memory = None
            if keep and run:
                calls = _calls_so_far(run)
                if calls:
                    memory = _memory([*items, *calls], run)
            return AgentResponse(usage=usage, problem=problem, memory=memory)
        memory = _memory(run.to_input_list(), run) if keep else None
        return respond(answer, task, usage, memory)


def _answer(run: RunResult, final: str, task: AgentTask) -> AgentResponse:
    output = run.final_output
    if isinstance(output, str):
        # The SDK takes the last message, even if that is commentary.
        if output and _text(run, commentary=True).endswith(output):
            return read(final, task)
        return read(output, task)
    return with_written_keys(read(with_digits(output, [final]), task), output, final, task)


@dataclasses.dataclass
class _Schema(AgentOutputSchemaBase):
    """Asks for JSON, and leaves the reply as text: the loop validates it, field by field."""

    schema: dict[str, Any]

    def is_plain_text(self) -> bool:
        return False

    def name(self) -> str:
        return "answer"

    def json_schema(self) -> dict[str, Any]:
        return self.schema

    def is_strict_json_schema(self) -> bool:
        return False

    def validate_json(self, json_str: str) -> str:
        return json_str


def guard_tools(
    guard: Guard,
    tools: Iterable[Any],
    *,
    partial: bool = False,
    mcp_servers: Iterable[MCPServer] = (),
) -> list[Any]:
    """Guard each tool by the guard's rule for its name. One that has no rule is only recorded.

    The model reads a blocked call's reason as the tool's result.

    If the model keeps trying blocked calls, its turn ends at the limit of `max_turns`. If a
    `failure_error_function` of your own handles errors, the model hears of a blocked call only in
    the next cycle. A repeated call gets the first result.

    To guard an MCP server's tools, list them with `Agent.get_mcp_tools`, pass them here with the
    server, and give the agent the copies as `tools` in place of `mcp_servers`. A result that the
    server marks as an error is then never a success. To see that mark, this function sets the
    server's `custom_data_extractor`, and still calls any that you gave.

    Args:
        guard: The guard, with its rules declared.
        tools: Function tools or functions. Any other tool, such as a hosted one, is passed on.
        partial: Whether the guard may have rules for tools that a later call will guard.
        mcp_servers: The servers that any of the tools come from.

    Returns:
        Guarded copies, with the same names and schemas. The originals stay unguarded.

    Raises:
        OptionError: A rule's tool is not in the list, or lacks an argument that the rule needs,
            or a tool's MCP server is not given.
    """
    made = []
    for tool in listed(guard, tools):
        if inspect.isroutine(tool):
            tool = function_tool(tool)
        made.append(tool)
    names = [tool.name for tool in made if isinstance(tool, FunctionTool)]
    check_names(guard, names, partial=partial)
    servers = instances("mcp_servers", mcp_servers, MCPServer)
    guarded = []
    for tool in made:
        if isinstance(tool, FunctionTool):
            tool = guarded_copy(guard, tool, servers)
        guarded.append(tool)
    return guarded


@dataclasses.dataclass
class _RunHooks:
    """Gives the model the reason for a blocked call, and notes what the SDK would not show."""

    users_formatter: Any = None
    blocked: bool = False
    heard: list[ProviderReply] = dataclasses.field(default_factory=list)
    """Every reply that the `openai` client got, those for guardrails and tools included."""
    invalid: RunErrorData | None = None
    """The run, if its last reply did not fit the output type."""

    def options(self, given: dict[str, Any]) -> dict[str, Any]:
        """The user's keywords for `Runner.run`, with our hooks among them."""
        context = given.get("context")
        config = given.get("run_config") or {}
        if isinstance(context, RunContextWrapper):
            context = context.context
        if not isinstance(config, RunConfig):
            config = RunConfig(**config)
        self.users_formatter = config.tool_error_formatter
        handlers = given.get("error_handlers") or {}
        return {
            **given,
            # Our own wrapper, since an error about the model's output comes without its usage.
            "context": RunContextWrapper(context),
            "run_config": dataclasses.replace(config, tool_error_formatter=self.word_error),
            "error_handlers": {"invalid_final_output": self.give_up, **handlers},
        }

    def usage(self, context: RunContextWrapper[Any]) -> Usage:
        cost = sum(reply.usage.cost for reply in self.heard)
        return usage_of(context.usage) + Usage(cost=cost)

    def was_empty(self) -> bool:
        """Whether the last reply ended well, and had nothing in it."""
        if not self.heard:
            return False
        last = self.heard[-1]
        return not (last.problem or last.calls_tools or str(last.text).strip())

    def problem_of(self, result: RunResult, task: AgentTask) -> str | None:
        """What is wrong with the last reply of a run that the SDK takes to be finished."""
        items = _last_items(result)
        if result.interruptions:
            return _problem_in(self._heard_as(items))
        if wants_answer(task) and any(item.type in _TOOL_CALLS for item in items):
            return TOOL_RESULT
        statuses = [item.status for item in items if item.type == "message"]
        problem = _problem_in(self._heard_as(items)) or ending_problem(*statuses)
        return problem or misread(_text(result, commentary=False), result.final_output, task)

    def _heard_as(self, items: list[Any]) -> ProviderReply | None:
        """The reply that these items came from. A guardrail's own may have come after it."""
        text = "".join(ItemHelpers.extract_text(item) or "" for item in items)
        for reply in reversed(self.heard):
            if reply.text == text:
                return reply
        # Something between the client and the SDK rewrote the text.
        return self.heard[-1] if self.heard else None

    async def word_error(self, failed: ToolErrorFormatterArgs[Any]) -> str | None:
        block = block_behind(failed.error)
        if block:
            self.blocked = True
            return str(block)
        if not self.users_formatter:
            return None
        words: str | None = self.users_formatter(failed)
        if inspect.isawaitable(words):
            words = await words
        return words

    def give_up(self, failed: RunErrorHandlerInput[Any]) -> None:
        """After an empty reply, the SDK would ask in the same words until its turns ran out."""
        self.invalid = failed.run_data
        if not _text(failed.run_data, commentary=False).strip():
            raise failed.error

    def explain(self, error: Exception) -> str | None:
        """The problem with the reply that an error stands for, if it stands for one."""
        if block_behind(error):
            return BLOCKED
        if isinstance(error, MaxTurnsExceeded):
            items = error.run_data.new_items if error.run_data else ()
            outputs = [getattr(item, "output", None) for item in items]
            if self.blocked or any(isinstance(output, Reason) for output in outputs):
                return BLOCKED
        if isinstance(error, ModelRefusalError):
            return quoting(REFUSED, error.refusal)
        last = self.heard[-1] if self.heard else None
        # The SDK replaces the error that `give_up` raised with one of another type.
        if self.invalid and not _text(self.invalid, commentary=False).strip():
            return _problem_in(last) or EMPTY
        if not isinstance(error, ModelBehaviorError):
            return bad_output(error)
        return _problem_in(last) or quoting(UNUSABLE, error.message)


def _problem_in(reply: ProviderReply | None) -> str | None:
    """It raises a provider's error, which the SDK ignores or blames on the model."""
    if reply is None:
        return None
    if reply.failure is None:
        return reply.problem
    problem = bad_output(reply.failure)
    if problem is None:
        raise reply.failure
    return problem


def _last_items(run: Any) -> list[Any]:
    if not run.raw_responses:
        return []
    return list(run.raw_responses[-1].output)


def _text(run: Any, *, commentary: bool) -> str:
    """What the last reply says in its commentary, or in its other messages."""
    texts = []
    for item in _last_items(run):
        is_commentary = getattr(item, "phase", None) == "commentary"
        if item.type == "message" and is_commentary == commentary:
            texts.append(ItemHelpers.extract_text(item) or "")
    return "\n".join(texts)


def _calls_so_far(run: Any) -> list[Any]:
    """The finished calls of a failed turn. A model that forgot them would make them again."""
    items = [item.to_input_item() for item in run.new_items if item.type != "tool_approval_item"]
    answered = {None}  # An item that is no call has no id, and is kept.
    end = 0
    for place, item in enumerate(items):
        if item.get("type", "").endswith("_output"):
            answered.add(item.get("call_id"))
            end = place + 1
    return [item for item in items[:end] if item.get("call_id") in answered]


def _memory(items: list[Any], run: Any) -> Any:
    return as_json({"items": items, "agent": run.last_agent.name})


def _named(name: str | None, first: Agent[Any]) -> Agent[Any]:
    """The agent that a hand-off left in charge; or the first, which can hand off again."""
    found = [first]
    for agent in found:
        for target in agent.handoffs:
            # A `Handoff` object may filter the history or run a hook, so it is not skipped.
            if not isinstance(target, Handoff) and not any(target is seen for seen in found):
                found.append(target)
    matches = [agent for agent in found if agent.name == name]
    return matches[0] if len(matches) == 1 else first
