"""Makes an agent of a pydantic-ai agent."""

import json
from typing import Any

from liminate_invariant import AgentResponse, AgentTask, render_prompt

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

with needs("pydantic-ai", __name__):
    from pydantic_ai import AgentRunResult, DeferredToolRequests, RunContext, exceptions
    from pydantic_ai.agent import AbstractAgent
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.messages import (
        ModelMessage,
        ModelMessagesTypeAdapter,
        ModelResponse,
        ToolReturnPart,
    )
    from pydantic_ai.usage import RunUsage

__all__ = ["from_agent"]

# How pydantic-ai answers a call of an output tool. Nothing public tells those from other tools.
_OUTPUT_REPLIES = ("Final result processed", "Output tool ")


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

    async def ask(task: AgentTask) -> AgentResponse:
        spent = RunUsage()  # Filled in place, so it is known when the run raises too.
        # An inferred name would be that of our variable, and be written to the user's agent.
        options = {"infer_name": False, **run_kwargs, "usage": spent}
        turn = _Turn()
        options["capabilities"] = [*(options.get("capabilities") or ()), turn]
        if keep_conversation and task.memory:
            kept = json.dumps(task.memory)
            options["message_history"] = ModelMessagesTypeAdapter.validate_json(kept)
        try:
            result = await agent.run(render_prompt(task, terse=terse), **options)
        except Exception as error:
            if (problem := turn.explain(error)) is None:
                raise
        else:
            if not (problem := _ending(result) or _conflict(result, task)):
                memory = _dump(result.all_messages()) if keep_conversation else None
                return respond(result.output, task, tokens(result.usage), memory)
        # A model that forgot the calls of a failed turn would make them again.
        memory = _dump(turn.sent) if keep_conversation and turn.called else None
        return AgentResponse(usage=tokens(spent), problem=problem, memory=memory)

    async def adapter(task: AgentTask) -> AgentResponse:
        return await on_asyncio(lambda: ask(task))

    adapter.__name__ = agent.name or "pydantic-ai"
    return adapter


class _Turn(AbstractCapability[Any]):
    """Gives the model the reason for a blocked call, and notes what an error would not show."""

    def __init__(self) -> None:
        super().__init__()
        self.sent: list[ModelMessage] = []
        self.reply: ModelResponse | None = None
        self.called = False
        self.blocked_replies: set[int] = set()

    async def before_model_request(self, ctx: RunContext[Any], request_context: Any) -> Any:
        self.sent, self.reply = list(ctx.messages), None
        return request_context

    async def after_model_request(self, ctx: RunContext[Any], **given: Any) -> ModelResponse:
        self.reply = reply = given["response"]
        return reply

    async def before_tool_execute(self, ctx: RunContext[Any], **given: Any) -> Any:
        self.called = True
        return given["args"]

    async def on_tool_execute_error(self, ctx: RunContext[Any], **given: Any) -> Any:
        if (block := block_behind(given["error"])) is None:
            raise given["error"]
        self.blocked_replies.add(ctx.run_step)
        if len(self.blocked_replies) >= MAX_BLOCKED_REPLIES:
            raise block
        raise exceptions.ToolFailed(str(block))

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
