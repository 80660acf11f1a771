"""Makes an agent of a pydantic-ai agent."""

import contextlib
import copy
import dataclasses
import inspect
import json
from collections.abc import Iterable
from typing import Any, NoReturn

from liminate_invariant import AgentResponse, AgentTask, EffectBlocked, Guard, render_prompt

from ._answers import (
    BLOCKED,
    CUT_OFF,
    EMPTY,
    MAX_BLOCKED_REPLIES,
    PAUSED,
    REFUSED,
    UNUSABLE,
    Adapter,
    as_json,
    bad_ending,
    block_behind,
    contradicted,
    misread,
    quoting,
    read,
    respond,
    rival_calls,
    tokens,
)
from ._asyncio import on_asyncio
from ._checks import needs, refuse, wrong_type
from ._guarding import HOSTED, check_names, guard_function, is_guarded, listed, unguarded
from ._structured import decimals_as_text, declined_in, or_declined, with_digits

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
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.messages import (
        ModelMessage,
        ModelMessagesTypeAdapter,
        ModelResponse,
        NativeToolCallPart,
        ToolReturnPart,
    )
    from pydantic_ai.usage import RunUsage

__all__ = ["from_agent", "guard_tools"]

# How pydantic-ai answers a call of an output tool. Nothing public tells those from other tools.
_OUTPUT_REPLIES = ("Final result processed", "Output tool ")
_NO_FUNCTION = "Filter it out of its toolset, and give the agent a guarded function that calls it."


def from_agent(
    agent: AbstractAgent[Any, Any],
    *,
    keep_conversation: bool = False,
    terse: bool = False,
    **run_kwargs: Any,
) -> Adapter:
    """Make an agent that calls `agent.run` once a cycle, and reads its output or text.

    Args:
        agent: The pydantic-ai agent.
        keep_conversation: Whether each cycle continues the conversation of the one before.
        terse: Whether to use the short form of the prompt, as in `render_prompt`.
        **run_kwargs: For `agent.run`, except `user_prompt` and `usage`.

    Returns:
        An agent for `run`.

    Raises:
        OptionError: `agent` is no such agent, or a keyword would set what the adapter sets.
    """
    if not isinstance(agent, AbstractAgent):
        raise wrong_type("from_agent", "a pydantic-ai Agent", agent)
    refuse(run_kwargs, ("user_prompt", "usage"), "the adapter sets it for each call")
    if keep_conversation:
        refuse(run_kwargs, ("conversation",), "keep_conversation keeps one for each run")

    async def adapter(task: AgentTask) -> AgentResponse:
        return await on_asyncio(lambda: _ask(agent, task, keep_conversation, terse, run_kwargs))

    adapter.__name__ = agent.name or "pydantic-ai"
    return adapter


async def _ask(
    agent: AbstractAgent[Any, Any], task: AgentTask, keep: bool, terse: bool, given: dict[str, Any]
) -> AgentResponse:
    spent = RunUsage()  # Filled in place, so it is known when the run raises too.
    turn = _Turn(task)
    # An inferred name would be that of our variable, and be written to the user's agent.
    options = {"infer_name": False, "output_type": _output_type(agent, task), **given}
    options |= {"usage": spent, "capabilities": [*(given.get("capabilities") or ()), turn]}
    if keep and task.memory:
        options["message_history"] = ModelMessagesTypeAdapter.validate_json(json.dumps(task.memory))
    try:
        result = await agent.run(render_prompt(task, terse=terse), **options)
    except Exception as error:
        if (problem := turn.explain(error)) is None:
            raise
    else:
        problem = _ending(result) or _conflict(result, task)
    if why := declined_in(turn.said.values(), task):
        return AgentResponse(usage=tokens(spent), declined=why)
    if problem:
        # A model that forgot the calls of a failed turn would make them again.
        memory = _dump(turn.sent) if keep and turn.called else None
        return AgentResponse(usage=tokens(spent), problem=problem, memory=memory)
    memory = _dump(result.all_messages()) if keep else None
    return respond(with_digits(result.output, turn.said.values()), task, tokens(spent), memory)


def _output_type(agent: AbstractAgent[Any, Any], task: AgentTask) -> Any:
    """An output tool for an agent that has no type of its own. Text is still read."""
    # pydantic-ai refuses another type where there are validators, which nothing public shows.
    untyped = isinstance(agent, Agent) and agent.output_type is str and not agent._output_validators
    if task.output_schema and untyped:
        with contextlib.suppress(exceptions.UserError):  # It takes no type that holds itself.
            return [StructuredDict(decimals_as_text(or_declined(task.output_schema, task))), str]
    return None


def guard_tools(guard: Guard, tools: Iterable[Any], *, partial: bool = False) -> list[Any]:
    """Guard each tool by the guard's rule for its name. One that has no rule is only recorded.

    The model reads a blocked call's reason as the tool's result.

    Args:
        guard: The guard, with its rules declared.
        tools: `Tool` objects or functions. For a `FunctionToolset`, give its `tools.values()`.
        partial: Whether the guard may have rules for tools that a later call will guard.

    Returns:
        Guarded copies, with the same names and schemas. The originals stay unguarded.

    Raises:
        OptionError: A rule's tool is not in the list, or lacks an argument that the rule needs.
    """
    made = [Tool(t) if inspect.isroutine(t) else t for t in listed(guard, tools)]
    for tool in made:
        if not isinstance(tool, Tool):
            raise wrong_type("guard_tools", "pydantic-ai tools or functions", tool)
    check_names(guard, [tool.name for tool in made], partial=partial)
    return [_guarded_copy(guard, tool) for tool in made]


def _guarded_copy(guard: Guard, tool: Tool[Any]) -> Tool[Any]:
    schema, made = tool.function_schema, copy.copy(tool)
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


class _Turn(AbstractCapability[Any]):
    """Gives the model the reason for a blocked call, and notes what an error would not show."""

    def __init__(self, task: AgentTask) -> None:
        super().__init__()
        self.task = task
        self.said: dict[str | None, str] = {}
        """The last reply's text, and by id the arguments of its calls that no ordinary tool ran."""
        self.sent: list[ModelMessage] = []
        self.reply: ModelResponse | None = None
        self.called = False
        self.blocked_replies: set[int] = set()

    async def before_model_request(self, ctx: RunContext[Any], request_context: Any) -> Any:
        if declined_in(self.said.values(), self.task):  # Or it would be pressed for an answer.
            raise exceptions.UnexpectedModelBehavior("The model declined.")
        if self.task.guarded_tools:
            _refuse_unguarded(ctx, request_context, self.task.guarded_tools)
        self.sent, self.reply, self.said = list(ctx.messages), None, {}
        return request_context

    async def after_model_request(self, ctx: RunContext[Any], **given: Any) -> ModelResponse:
        reply: ModelResponse = given["response"]
        for part in reply.parts:
            # The provider has called a tool of an MCP server, which no list had named.
            if isinstance(part, NativeToolCallPart) and part.tool_name.startswith("mcp_server"):
                name = part.args_as_dict().get("tool_name")
                if name in self.task.guarded_tools:
                    raise unguarded(name, HOSTED)
        self.reply, self.said = reply, {None: reply.text or ""}
        for call in reply.tool_calls:  # Text is kept as it came, since parsing rounds its numbers.
            text = call.args if isinstance(call.args, str) else call.args_as_json_str()
            self.said[call.tool_call_id] = text
        return reply

    async def before_tool_execute(self, ctx: RunContext[Any], **given: Any) -> Any:
        self.called = True
        self.said.pop(given["call"].tool_call_id, None)
        return given["args"]

    async def wrap_tool_execute(self, ctx: RunContext[Any], **given: Any) -> Any:
        try:
            return await given["handler"](given["args"])
        except Exception as error:
            if (block := block_behind(error)) is None:
                raise
        self.blocked_replies.add(ctx.run_step)
        if len(self.blocked_replies) >= MAX_BLOCKED_REPLIES:
            raise block
        _fail(block)

    def explain(self, error: Exception) -> str | None:
        """The problem with the reply that an error stands for, if it stands for one."""
        at_limit = isinstance(error, exceptions.UsageLimitExceeded)
        if block_behind(error) or (at_limit and self.blocked_replies):
            return BLOCKED
        providers = isinstance(error, exceptions.ModelAPIError)
        if providers or not isinstance(error, exceptions.UnexpectedModelBehavior):
            return None
        if isinstance(error, exceptions.OutputTokenLimitExceeded):
            return CUT_OFF
        if isinstance(error, exceptions.ContentFilterError):
            return REFUSED
        if self.reply and (ending := _ending_of(self.reply)):
            return ending
        if self.reply and not (self.reply.tool_calls or (self.reply.text or "").strip()):
            return EMPTY
        return quoting(UNUSABLE, error.__cause__ or error.message)


def _ending(result: AgentRunResult[Any]) -> str | None:
    paused = isinstance(result.output, DeferredToolRequests)
    return PAUSED if paused else _ending_of(result.response)


def _ending_of(reply: ModelResponse) -> str | None:
    # A reason that pydantic-ai does not know for a provider is kept only in the details.
    given = (reply.provider_details or {}).get("finish_reason")
    return bad_ending(reply.finish_reason, reply.state, given)


def _conflict(result: AgentRunResult[Any], task: AgentTask) -> str | None:
    """pydantic-ai takes the first answer in a reply, and passes over any other."""
    names = {
        part.tool_name
        for part in result.all_messages()[-1].parts
        if isinstance(part, ToolReturnPart) and str(part.content).startswith(_OUTPUT_REPLIES)
    }
    calls = [call.args_as_dict() for call in result.response.tool_calls if call.tool_name in names]
    text = result.response.text or ""
    if not calls:
        return misread(text, result.output, task)
    return rival_calls(calls, task) or contradicted(read(result.output, task).claims, text, task)


def _dump(messages: list[Any]) -> Any:
    return as_json(ModelMessagesTypeAdapter.dump_python(messages, mode="json", fallback=str))
