"""Makes an agent of an agent of the OpenAI Agents SDK."""

import copy
import dataclasses
import inspect
import re
from collections.abc import Iterable
from typing import Any

from liminate_invariant import AgentResponse, AgentTask, Guard, render_prompt

from ._answers import (
    BLOCKED,
    EMPTY,
    PAUSED,
    REFUSED,
    UNUSABLE,
    Adapter,
    as_json,
    bad_ending,
    block_behind,
    misread,
    quoting,
    respond,
    tokens,
)
from ._asyncio import on_asyncio
from ._checks import needs, refuse, wrong_type
from ._guarding import check_names, listed
from ._structured import declined_in, or_declined, with_digits

with needs("openai-agents", __name__):
    from agents import (
        Agent,
        FunctionTool,
        Handoff,
        ItemHelpers,
        OpenAIChatCompletionsModel,
        RunConfig,
        RunContextWrapper,
        Runner,
        RunResult,
        function_tool,
    )
    from agents.agent_output import AgentOutputSchemaBase
    from agents.exceptions import MaxTurnsExceeded, ModelBehaviorError, ModelRefusalError
    from agents.run_config import ToolErrorFormatterArgs
    from agents.run_error_handlers import RunErrorData, RunErrorHandlerInput

    from ._openai_agents_guard import Reason, guarded_copy
    from ._openai_agents_unguarded import ToolCheck

__all__ = ["from_agent", "guard_tools"]

_OWN_HISTORY = ("session", "conversation_id", "previous_response_id")
_REASON = re.compile(r"reason='(\w+)'")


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
    caller = _Caller(agent, keep_conversation, terse, run_kwargs)

    async def adapter(task: AgentTask) -> AgentResponse:
        return await on_asyncio(lambda: caller.ask(task))

    adapter.__name__ = agent.name
    return adapter


@dataclasses.dataclass(frozen=True)
class _Caller:
    agent: Agent[Any]
    keep: bool
    terse: bool
    given: dict[str, Any]

    async def ask(self, task: AgentTask) -> AgentResponse:
        kept = task.memory if self.keep and task.memory else {"items": [], "agent": None}
        prompt = {"role": "user", "content": render_prompt(task, terse=self.terse)}
        items: Any = [*kept["items"], prompt]
        turn = _Turn()
        agent = turn.watched(_named(kept["agent"], self.agent))
        if task.output_schema and agent.output_type is None:
            agent = agent.clone(output_type=_Schema(or_declined(task.output_schema, task)))
        options = turn.options(self.given)
        check = ToolCheck(task.guarded_tools)
        options["run_config"] = await check.start(agent, options["context"], options["run_config"])
        try:
            run: Any = await Runner.run(agent, items, **options)
        except Exception as error:
            check.finish(turn.invalid or getattr(error, "run_data", None))
            if (problem := turn.explain(error)) is None:
                raise
            run = turn.invalid or getattr(error, "run_data", None)
        else:
            check.finish(run)
            problem = turn.ending or _problem(run, task)
        usage = tokens(options["context"].usage)
        said = [_last_text(run)] if run else []
        if why := declined_in(said, task):
            return AgentResponse(usage=usage, declined=why)
        if problem:
            calls = _calls_so_far(run) if self.keep and run else []
            memory = _memory([*items, *calls], run) if calls else None
            return AgentResponse(usage=usage, problem=problem, memory=memory)
        memory = _memory(run.to_input_list(), run) if self.keep else None
        return respond(with_digits(run.final_output, said), task, usage, memory)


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


def guard_tools(guard: Guard, tools: Iterable[Any], *, partial: bool = False) -> list[Any]:
    """Guard each tool by the guard's rule for its name. One that has no rule is only recorded.

    The model reads a blocked call's reason as the tool's result.

    Args:
        guard: The guard, with its rules declared.
        tools: Function tools or functions. Any other tool, such as a hosted one, is passed on.
        partial: Whether the guard may have rules for tools that a later call will guard.

    Returns:
        Guarded copies, with the same names and schemas. The originals stay unguarded.

    Raises:
        OptionError: A rule's tool is not in the list, or lacks an argument that the rule needs.
    """
    made = [function_tool(t) if inspect.isroutine(t) else t for t in listed(guard, tools)]
    check_names(guard, [t.name for t in made if isinstance(t, FunctionTool)], partial=partial)
    return [guarded_copy(guard, t) if isinstance(t, FunctionTool) else t for t in made]


@dataclasses.dataclass
class _Turn:
    """Gives the model the reason for a blocked call, and notes what the SDK would not show."""

    users_formatter: Any = None
    blocked: bool = False
    ending: str | None = None
    """What was wrong with the way the last chat completion ended."""
    invalid: RunErrorData | None = None
    """The run, if its last reply did not fit the output type."""

    def options(self, given: dict[str, Any]) -> dict[str, Any]:
        """The user's keywords for `Runner.run`, with our hooks among them."""
        context, config = given.get("context"), given.get("run_config") or {}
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

    def watched(self, agent: Agent[Any]) -> Agent[Any]:
        """The SDK drops the finish reason of a chat completion, and has no hook that sees it."""
        if not isinstance(agent.model, OpenAIChatCompletionsModel):
            return agent
        model: Any = copy.copy(agent.model)
        fetch: Any = agent.model._fetch_response

        async def noting(*args: Any, **kwargs: Any) -> Any:
            completion = await fetch(*args, **kwargs)
            for choice in (getattr(completion, "choices", None) or ())[:1]:
                goes_on = choice.message and choice.message.tool_calls
                self.ending = None if goes_on else bad_ending(choice.finish_reason)
            return completion

        model._fetch_response = noting
        return agent.clone(model=model)

    async def word_error(self, failed: ToolErrorFormatterArgs[Any]) -> str | None:
        if block := block_behind(failed.error):
            self.blocked = True
            return str(block)
        words = self.users_formatter(failed) if self.users_formatter else None
        return await words if inspect.isawaitable(words) else words

    def give_up(self, failed: RunErrorHandlerInput[Any]) -> None:
        """After an empty reply, the SDK would ask in the same words until its turns ran out."""
        self.invalid = failed.run_data
        if not _last_text(failed.run_data).strip():
            raise failed.error

    def explain(self, error: Exception) -> str | None:
        """The problem with the reply that an error stands for, if it stands for one."""
        if block_behind(error):
            return BLOCKED
        if isinstance(error, MaxTurnsExceeded):
            items = error.run_data.new_items if error.run_data else ()
            if self.blocked or any(isinstance(getattr(i, "output", None), Reason) for i in items):
                return BLOCKED
        if self.invalid and not _last_text(self.invalid).strip():
            return self.ending or EMPTY
        if isinstance(error, ModelRefusalError):
            return quoting(REFUSED, error.refusal)
        if not isinstance(error, ModelBehaviorError):
            return None
        # Of the Responses API, the SDK gives the reason only within its own message.
        ending = self.ending or bad_ending(*_REASON.findall(error.message))
        return ending or quoting(UNUSABLE, error.message)


def _problem(result: RunResult, task: AgentTask) -> str | None:
    last = [item for response in result.raw_responses[-1:] for item in response.output]
    statuses = [getattr(item, "status", None) for item in last if item.type == "message"]
    if problem := PAUSED if result.interruptions else bad_ending(*statuses):
        return problem
    return misread(_last_text(result), result.final_output, task)


def _last_text(run: Any) -> str:
    # Of several messages, the SDK takes the last as the output.
    last = [item for response in run.raw_responses[-1:] for item in response.output]
    return "\n".join(ItemHelpers.extract_text(item) or "" for item in last)


def _calls_so_far(run: Any) -> list[Any]:
    """The finished calls of a failed turn. A model that forgot them would make them again."""
    items = [item.to_input_item() for item in run.new_items if item.type != "tool_approval_item"]
    results = [n for n, item in enumerate(items) if item.get("type", "").endswith("_output")]
    answered = {None, *(items[n].get("call_id") for n in results)}
    return [
        item for item in items[: max(results, default=-1) + 1] if item.get("call_id") in answered
    ]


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
