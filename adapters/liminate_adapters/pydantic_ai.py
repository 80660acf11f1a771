"""Makes an agent of a pydantic-ai agent."""

import json
from typing import Any

from liminate_invariant import AgentResponse, AgentTask, render_prompt

from ._answers import (
    CUT_OFF,
    PAUSED,
    REFUSED,
    UNUSABLE,
    Adapter,
    as_json,
    bad_ending,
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
    from pydantic_ai import AgentRunResult, DeferredToolRequests, exceptions
    from pydantic_ai.agent import AbstractAgent
    from pydantic_ai.messages import ModelMessagesTypeAdapter, ToolReturnPart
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
        if keep_conversation and task.memory:
            kept = json.dumps(task.memory)
            options["message_history"] = ModelMessagesTypeAdapter.validate_json(kept)
        try:
            result = await agent.run(render_prompt(task, terse=terse), **options)
        except exceptions.UnexpectedModelBehavior as error:
            if isinstance(error, exceptions.ModelAPIError):  # The provider's fault.
                raise
            return AgentResponse(usage=tokens(spent), problem=_explain(error))
        usage = tokens(result.usage)
        if problem := _ending(result) or _conflict(result, task):
            return AgentResponse(usage=usage, problem=problem)
        memory = _dump(result.all_messages()) if keep_conversation else None
        return respond(result.output, task, usage, memory)

    async def adapter(task: AgentTask) -> AgentResponse:
        return await on_asyncio(lambda: ask(task))

    adapter.__name__ = agent.name or "pydantic-ai"
    return adapter


def _ending(result: AgentRunResult[Any]) -> str | None:
    if isinstance(result.output, DeferredToolRequests):
        return PAUSED
    return bad_ending(result.response.finish_reason, result.response.state)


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


def _explain(error: exceptions.UnexpectedModelBehavior) -> str:
    if isinstance(error, exceptions.OutputTokenLimitExceeded):
        return CUT_OFF
    if isinstance(error, exceptions.ContentFilterError):
        return REFUSED
    return quoting(UNUSABLE, error.__cause__ or error.message)
