"""Makes an agent of an agent of the OpenAI Agents SDK."""

from typing import Any

from liminate_invariant import AgentResponse, AgentTask, render_prompt

from ._answers import (
    PAUSED,
    REFUSED,
    UNUSABLE,
    Adapter,
    as_json,
    bad_ending,
    misread,
    quoting,
    respond,
    tokens,
)
from ._asyncio import on_asyncio
from ._checks import needs, refuse, wrong_type

with needs("openai-agents", __name__):
    from agents import Agent, Handoff, ItemHelpers, RunContextWrapper, Runner, RunResult
    from agents.exceptions import ModelBehaviorError, ModelRefusalError

__all__ = ["from_agent"]

_OWN_HISTORY = ("session", "conversation_id", "previous_response_id")


def from_agent(
    agent: Agent[Any], *, keep_conversation: bool = False, terse: bool = False, **run_kwargs: Any
) -> Adapter:
    """Make an agent that calls `Runner.run` once a cycle, and reads its final output.

    Args:
        agent: The SDK's agent.
        keep_conversation: Whether each cycle continues the conversation of the one before.
        terse: Whether to use the short form of the prompt, as in `render_prompt`.
        **run_kwargs: For `Runner.run`, except `input` and `starting_agent`.

    Returns:
        An agent for `run`.

    Raises:
        OptionError: `agent` is no such agent, or a keyword would set what the adapter sets.
    """
    if not isinstance(agent, Agent):
        raise wrong_type("from_agent", "an Agent of the OpenAI Agents SDK", agent)
    refuse(run_kwargs, ("input", "starting_agent"), "the adapter sets it for each call")
    if keep_conversation:
        refuse(run_kwargs, _OWN_HISTORY, "keep_conversation keeps a conversation for each run")
    context = run_kwargs.pop("context", None)
    if isinstance(context, RunContextWrapper):
        context = context.context

    async def ask(task: AgentTask) -> AgentResponse:
        kept = task.memory if keep_conversation and task.memory else {"items": [], "agent": None}
        items: Any = [*kept["items"], {"role": "user", "content": render_prompt(task, terse=terse)}]
        # Our own wrapper, since an error about the model's output comes without its usage.
        wrapper = RunContextWrapper(context)
        try:
            result = await Runner.run(
                _named(kept["agent"], agent), items, context=wrapper, **run_kwargs
            )
        except ModelRefusalError as error:
            problem = quoting(REFUSED, error.refusal)
            return AgentResponse(usage=tokens(wrapper.usage), problem=problem)
        except ModelBehaviorError as error:
            problem = quoting(UNUSABLE, error.message)
            return AgentResponse(usage=tokens(wrapper.usage), problem=problem)
        return _read(result, task, keep_conversation)

    async def adapter(task: AgentTask) -> AgentResponse:
        return await on_asyncio(lambda: ask(task))

    adapter.__name__ = agent.name
    return adapter


def _read(result: RunResult, task: AgentTask, keep: bool) -> AgentResponse:
    usage = tokens(result.context_wrapper.usage)
    last = [item for response in result.raw_responses[-1:] for item in response.output]
    statuses = [getattr(item, "status", None) for item in last if item.type == "message"]
    if problem := PAUSED if result.interruptions else bad_ending(*statuses):
        return AgentResponse(usage=usage, problem=problem)
    # Of several messages, the SDK takes the last as the output.
    text = "\n".join(ItemHelpers.extract_text(item) or "" for item in last)
    if problem := misread(text, result.final_output, task):
        return AgentResponse(usage=usage, problem=problem)
    memory = {"items": result.to_input_list(), "agent": result.last_agent.name} if keep else None
    return respond(result.final_output, task, usage, as_json(memory))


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
