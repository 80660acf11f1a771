"""Makes an agent of a pydantic-ai agent."""

import contextlib
import copy
import dataclasses
import inspect
import json
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, NoReturn

from liminate_invariant import AgentResponse, AgentTask, EffectBlocked, Guard, render_messages

from ._answers import Adapter, keeps_turns, read, respond, usage_of
from ._asyncio import on_asyncio
from ._checks import needs, refuse, wrong_type
from ._endings import (
    BLOCKED,
    CUT_OFF,
    EMPTY,
    PAUSED,
    REFUSED,
    UNUSABLE,
    bad_output,
    ending_problem,
    is_rejected_request,
    provider_failure,
    quoting,
)
from ._guarding import (
    HOSTED,
    MAX_BLOCKED_REPLIES,
    block_behind,
    check_names,
    guard_function,
    is_guarded,
    listed,
    unguarded,
)
from ._pauses import kept_turns, paused, paused_state
from ._per_run import PerTask, RunKeywords
from ._rivals import contradicted, misread, only_in_commentary, rival_calls
from ._structured import SchemaUse, decimals_as_text, declined_in, or_declined
from ._written import with_digits, with_written_keys

with needs("pydantic-ai", __name__):
    from pydantic_ai import (
        Agent,
        AgentRunResult,
        DeferredToolRequests,
        RunContext,
        StructuredDict,
        Tool,
        ToolReturn,
        exceptions,
    )
    from pydantic_ai.agent import AbstractAgent
    from pydantic_ai.capabilities import AbstractCapability, ReinjectSystemPrompt
    from pydantic_ai.messages import (
        ModelMessage,
        ModelResponse,
        NativeToolCallPart,
        TextPart,
    )
    from pydantic_ai.usage import RunUsage

    from ._pydantic_ai_messages import as_model_messages, dump_messages, load_messages
    from ._pydantic_ai_pauses import pause_in, resuming, state_of

__all__ = ["from_agent", "guard_tools"]

_NO_FUNCTION = "Filter it out of its toolset, and give the agent a guarded function that calls it."


def from_agent(
    agent: AbstractAgent[Any, Any],
    *,
    keep_conversation: bool = False,
    terse: bool = False,
    per_task: PerTask | None = None,
    **run_kwargs: Any,
) -> Adapter:
    """Make an agent that calls `agent.run` once a cycle, and reads its output or text.

    In a run with `output`, that type becomes an output tool, unless the agent has an output type or
    output validators of its own, or the type holds itself. `output_type=str` turns that off. The
    cost is the one that pydantic-ai works out. A chat refuses `conversation` and `message_history`.

    A pause stores the agent's state, but not `deps`, which the adapter gives again. The request for
    approval lists each paused call in `arguments["calls"]`. `CallDeferred` cannot be resumed, so it
    gives no answer.

    Before each request, the tools are checked against the guard's rules. A tool counts as guarded
    if it came from `guard_tools`, or if its function has `@guard.tool` or directly calls one that
    has. One that reaches such a function only through `ctx.deps` counts as unguarded.

    Args:
        agent: The pydantic-ai agent.
        keep_conversation: Whether each cycle continues the conversation of the one before.
        terse: Whether to use the short form of the prompt, as in `render_prompt`.
        per_task: Maps the task to more keywords, such as the `deps` of its run.
        **run_kwargs: For `agent.run`, except `user_prompt` and `usage`.

    Returns:
        An agent for `run`.

    Raises:
        OptionError: `agent` is no such agent, or a keyword would set what the adapter sets.
    """
    if not isinstance(agent, AbstractAgent):
        raise wrong_type("from_agent", "a pydantic-ai Agent", agent)

    def check(given: Mapping[str, Any]) -> None:
        refuse(given, ("user_prompt", "usage"), "the adapter sets it for each call")
        if keep_conversation:
            refuse(given, ("conversation",), "keep_conversation keeps one for each run")

    keywords = RunKeywords(
        run_kwargs,
        per_task,
        check,
        histories=("conversation",),
        earlier=("message_history",),
        deps="deps",
    )
    caller = _Caller(agent, keep_conversation, terse)

    async def adapter(task: AgentTask) -> AgentResponse:
        with keywords.for_call(task) as given:
            return await on_asyncio(lambda: caller.ask(task, given))

    adapter.__name__ = agent.name or "pydantic-ai"
    return adapter


@dataclasses.dataclass(frozen=True)
class _Caller:
    agent: AbstractAgent[Any, Any]
    keep: bool
    terse: bool
    schema: SchemaUse = dataclasses.field(default_factory=SchemaUse)

    async def ask(self, task: AgentTask, given: dict[str, Any]) -> AgentResponse:
        spent = RunUsage()  # Filled in place, so it is known when the run raises too.
        our_type = None if "output_type" in given else self._output_type(task)
        hooks = _RunHooks(task, has_our_schema=our_type is not None)
        # An inferred name would be that of our variable, and be written to the user's agent.
        options = {"infer_name": False, "output_type": our_type, **given}
        options |= {"usage": spent, "capabilities": [*(given.get("capabilities") or ()), hooks]}
        options |= self._conversation(task)
        if task.is_chat:  # pydantic-ai expects a history to hold the system prompt already.
            options["capabilities"].insert(0, ReinjectSystemPrompt())
        try:
            result = await self.agent.run(**options)
        except Exception as error:
            if hooks.refuses_our_schema(error):
                self.schema.turn_off(task)
                return await self.ask(task, given)
            problem = hooks.explain(error)
            if problem is None:
                raise
        else:
            answer = hooks.answer_in(result)
            problem = hooks.problem_of(result, answer)
            pause = pause_in(result)
            if pause and not problem:
                return paused(pause, state_of(result), task, usage_of(spent))
        usage = usage_of(spent)
        keep = keeps_turns(self.keep, task)
        why = declined_in(hooks.said.values(), task)
        if why:
            return AgentResponse(usage=usage, declined=why)
        if hooks.has_our_schema and hooks.was_empty():
            self.schema.turn_off(task)
        if problem:
            # A model that forgot the calls of a failed turn would make them again.
            memory = dump_messages(hooks.sent) if keep and hooks.called else None
            return AgentResponse(usage=usage, problem=problem, memory=memory)
        memory = dump_messages(result.all_messages()) if keep else None
        return respond(answer, task, usage, memory)

    def _conversation(self, task: AgentTask) -> dict[str, Any]:
        """The keywords of `agent.run` that say what the model reads."""
        if task.resuming:
            return resuming(paused_state(task, "messages"), task.resuming)
        messages = render_messages(task, terse=self.terse)
        keywords = {}
        if messages[-1]["role"] == "user":
            keywords["user_prompt"] = messages.pop()["content"]
        if task.is_chat:
            keywords["message_history"] = as_model_messages(messages)
        elif self.keep and kept_turns(task):
            keywords["message_history"] = load_messages(kept_turns(task))
        return keywords

    def _output_type(self, task: AgentTask) -> Any:
        """An output tool for an agent that has no type of its own. Text is still read."""
        untyped = isinstance(self.agent, Agent) and self.agent.output_type is str
        if task.output_schema and untyped and self.schema.is_on(task):
            schema = decimals_as_text(or_declined(task.output_schema, task))
            with contextlib.suppress(exceptions.UserError):  # It takes no type that holds itself.
                return [StructuredDict(schema), str]
        return None


def guard_tools(guard: Guard, tools: Iterable[Any], *, partial: bool = False) -> list[Any]:
    """Guard each tool by the guard's rule for its name. One that has no rule is only recorded.

    The model reads a blocked call's reason as the tool's result.

    If the model keeps trying blocked calls, its turn ends at the tenth such reply. A repeated call
    gets the first result.

    A call that raises `ApprovalRequired`, `ModelRetry` or `CallDeferred(kind="question")` is not
    counted, and is judged anew when it is made again. A facts function may pause in the same ways.
    Any other `CallDeferred` is carried out elsewhere, so it counts towards its limits with the
    outcome `unknown`. If a facts function raises that one, the call is blocked.

    Args:
        guard: The guard, with its rules declared.
        tools: `Tool` objects or functions. For a `FunctionToolset`, give its `tools.values()`.
        partial: Whether the guard may have rules for tools that a later call will guard.

    Returns:
        Guarded copies, with the same names and schemas. The originals stay unguarded.

    Raises:
        OptionError: A rule's tool is not in the list, or lacks an argument that the rule needs.
    """
    made = []
    for tool in listed(guard, tools):
        if inspect.isroutine(tool):
            tool = Tool(tool)
        made.append(tool)
    for tool in made:
        if not isinstance(tool, Tool):
            raise wrong_type("guard_tools", "pydantic-ai tools or functions", tool)
    check_names(guard, [tool.name for tool in made], partial=partial)
    return [_guarded_copy(guard, tool) for tool in made]


def _guarded_copy(guard: Guard, tool: Tool[Any]) -> Tool[Any]:
    schema = tool.function_schema
    made = copy.copy(tool)
    made.function = guard_function(
        guard,
        tool.name,
        schema.function,
        is_async=schema.is_async,
        injected=list(inspect.signature(schema.function).parameters)[: schema.takes_ctx],
        fields=schema.json_schema.get("properties", ()),
        on_block=_fail,
        on_replay=_revived,
    )
    made.function_schema = dataclasses.replace(schema, function=made.function)
    return made


def _fail(block: EffectBlocked) -> NoReturn:
    raise exceptions.ToolFailed(str(block)) from block


def _revived(result: Any) -> Any:
    """After a resume a `ToolReturn` is JSON data, and the model would read its metadata too."""
    if isinstance(result, dict) and result.get("kind") == "tool-return":
        kept = ("return_value", "content", "metadata", "tools")
        return ToolReturn(**{key: result[key] for key in kept if key in result})
    return result


def _refuse_unguarded(ctx: RunContext[Any], request: Any, ruled: list[str]) -> None:
    """Toolsets may change from step to step, so this looks at the tools of one request."""
    offered = ctx.tool_manager.tools if ctx.tool_manager else None
    for shown_as, listing in (offered or {}).items():
        tool: Any = listing
        while hasattr(tool, "source_tool"):
            tool = tool.source_tool
        # Only a function's listing has a `call_func`, which is a method of its schema.
        schema = getattr(getattr(tool, "call_func", None), "__self__", None)
        function = getattr(schema, "function", None)
        for name in (shown_as, getattr(tool, "original_name", None)):
            if name in ruled and function is None:
                raise unguarded(name, _NO_FUNCTION)
            if name in ruled and function and not is_guarded(function, name):
                raise unguarded(name)
    for native in request.model_request_parameters.native_tools:
        for name in getattr(native, "allowed_tools", None) or ():
            if name in ruled:
                raise unguarded(name, HOSTED)


class _RunHooks(AbstractCapability[Any]):
    """Gives the model the reason for a blocked call, and notes what an error would not show."""

    def __init__(self, task: AgentTask, *, has_our_schema: bool) -> None:
        super().__init__()
        self.task = task
        self.has_our_schema = has_our_schema
        self.requests = 0
        self.replies = 0
        self.streamed = False
        self.output_tools: set[str] = set()
        self.typed: tuple[object, str] | None = None
        """The last object that the output type made, and the JSON that it was made of."""
        self.said: dict[str | None, str] = {}
        """The last reply's text, and by id the arguments of its calls that no ordinary tool ran."""
        self.sent: list[ModelMessage] = []
        self.reply: ModelResponse | None = None
        self.called = False
        self.blocked_replies: set[int] = set()

    async def before_model_request(self, ctx: RunContext[Any], request_context: Any) -> Any:
        # pydantic-ai would press a model that has declined for an answer.
        if declined_in(self.said.values(), self.task):
            raise exceptions.UnexpectedModelBehavior("The model declined.")
        if self.task.guarded_tools:
            _refuse_unguarded(ctx, request_context, self.task.guarded_tools)
        self.sent = list(ctx.messages)
        self.reply = None
        self.said = {}
        self.typed = None
        self.requests += 1
        return request_context

    async def after_model_request(self, ctx: RunContext[Any], **given: Any) -> ModelResponse:
        reply: ModelResponse = given["response"]
        for part in reply.parts:
            # The provider has called a tool of an MCP server, which no list had named.
            if isinstance(part, NativeToolCallPart) and part.tool_name.startswith("mcp_server"):
                name = part.args_as_dict().get("tool_name")
                if name in self.task.guarded_tools:
                    raise unguarded(name, HOSTED)
        request = given["request_context"]
        self.replies += 1
        self.streamed = request.streaming
        self.output_tools = {tool.name for tool in request.model_request_parameters.output_tools}
        self.reply = reply
        self.said = {None: _text(reply, commentary=False)}
        for call in reply.tool_calls:  # Text is kept as it came, since parsing rounds its numbers.
            text = call.args if isinstance(call.args, str) else call.args_as_json_str()
            self.said[call.tool_call_id] = text
        failure = provider_failure(*_reasons(reply))
        if failure:
            raise failure
        return reply

    async def before_output_validate(self, ctx: RunContext[Any], **given: Any) -> Any:
        if self.has_our_schema and given["output_context"].tool_call:
            return _as_pydantic_ai_reads(given["output"], self.task.output_schema or {})
        return given["output"]

    async def before_output_process(self, ctx: RunContext[Any], **given: Any) -> Any:
        call = given["output_context"].tool_call
        if self.typed is None and not isinstance(given["output"], str):
            call_id = call.tool_call_id if call else None
            self.typed = given["output"], self.said.get(call_id, "")
        return given["output"]

    async def before_tool_execute(self, ctx: RunContext[Any], **given: Any) -> Any:
        self.called = True
        self.said.pop(given["call"].tool_call_id, None)
        return given["args"]

    async def wrap_tool_execute(self, ctx: RunContext[Any], **given: Any) -> Any:
        try:
            return await given["handler"](given["args"])
        except Exception as error:
            block = block_behind(error)
            if block is None:
                raise
        self.blocked_replies.add(ctx.run_step)
        if len(self.blocked_replies) >= MAX_BLOCKED_REPLIES:
            raise block
        _fail(block)

    def refuses_our_schema(self, error: Exception) -> bool:
        """Whether to ask again without it. A tool that has run must not run again."""
        if not self.has_our_schema or self.replies or self.called:
            return False
        # An agent with output validators accepts no other output type. The only sign of that is a
        # `UserError` before the first request.
        by_the_agent = isinstance(error, exceptions.UserError) and not self.requests
        return by_the_agent or is_rejected_request(error)

    def was_empty(self) -> bool:
        """Whether the last reply ended well, and had nothing in it."""
        if self.reply is None or self._ending_problem(self.reply):
            return False
        return not (self.reply.tool_calls or _text(self.reply, commentary=False).strip())

    def explain(self, error: Exception) -> str | None:
        """The problem with the reply that an error stands for, if it stands for one."""
        at_limit = isinstance(error, exceptions.UsageLimitExceeded)
        if block_behind(error) or (at_limit and self.blocked_replies):
            return BLOCKED
        providers = isinstance(error, exceptions.ModelAPIError)
        if providers or not isinstance(error, exceptions.UnexpectedModelBehavior):
            return bad_output(error)
        if isinstance(error, exceptions.OutputTokenLimitExceeded):
            return CUT_OFF
        if isinstance(error, exceptions.ContentFilterError):
            return REFUSED
        if self.was_empty():
            return EMPTY
        ending = self._ending_problem(self.reply) if self.reply else None
        return ending or quoting(UNUSABLE, error.__cause__ or error.message)

    def answer_in(self, result: AgentRunResult[Any]) -> AgentResponse:
        if isinstance(result.output, DeferredToolRequests):
            return AgentResponse()
        output = result.output
        commentary = _text(result.response, commentary=True)
        if isinstance(output, str) and commentary and output == result.response.text:
            output = _text(result.response, commentary=False)
        answer = read(with_digits(output, self.said.values()), self.task)
        if self.typed is None:
            return answer
        return with_written_keys(answer, *self.typed, self.task)

    def problem_of(self, result: AgentRunResult[Any], answer: AgentResponse) -> str | None:
        """pydantic-ai takes the first answer in a reply, however that reply ended."""
        reply = result.response
        task = self.task
        ending = self._ending_problem(reply)
        if ending:
            return ending
        if isinstance(result.output, DeferredToolRequests):
            return PAUSED if result.output.calls else None
        final = _text(reply, commentary=False)
        calls = []
        for call in reply.tool_calls:
            if call.tool_name in self.output_tools:
                calls.append(call.args_as_dict())
        if calls:
            return rival_calls(calls, task) or contradicted(answer.claims, final, task)
        commentary = _text(reply, commentary=True)
        problem = only_in_commentary(answer, commentary, final, task)
        return problem or misread(final, result.output, task)

    def _ending_problem(self, reply: ModelResponse) -> str | None:
        stated, translated = _reasons(reply)
        problem = ending_problem(stated, translated, reply.state)
        # For a stream that just stops, pydantic-ai makes up a reason of its own.
        return problem or ending_problem(stated, streamed=self.streamed)


def _reasons(reply: ModelResponse) -> tuple[object, object]:
    """The ending in the provider's own word, and in that of pydantic-ai."""
    return (reply.provider_details or {}).get("finish_reason"), reply.finish_reason


def _text(reply: ModelResponse, *, commentary: bool) -> str:
    """What a reply says in its commentary, or in its other parts."""
    parts = []
    for part in reply.parts:
        is_commentary = (part.provider_details or {}).get("phase") == "commentary"
        if not isinstance(part, TextPart) or is_commentary == commentary:
            parts.append(part)
    return dataclasses.replace(reply, parts=parts).text or ""


def _as_pydantic_ai_reads(arguments: Any, schema: Mapping[str, Any]) -> Any:
    """Its own output tool for a list also takes the list's JSON as text, as some models send it."""
    properties = schema.get("properties", {})
    if list(properties) != ["output"] or properties["output"].get("type") != "array":
        return arguments
    given = _decoded(arguments)
    if not isinstance(given, dict) or not isinstance(given.get("output"), str):
        return arguments
    return {**given, "output": _decoded(given["output"])}


def _decoded(value: Any) -> Any:
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value, parse_float=Decimal)
    return value
