"""Makes an agent of any endpoint that speaks OpenAI's chat completions."""

from typing import Any

from liminate_invariant import AgentResponse, AgentTask, Kind, OptionError, render_prompt

from ._answers import REFUSED, UNUSABLE, Adapter, bad_ending, completion_tokens, quoting, respond
from ._checks import needs, wrong_type
from ._structured import or_declined

with needs("openai", __name__):
    from openai import AsyncOpenAI, OpenAI
    from openai.types.chat import ChatCompletion

__all__ = ["from_client"]


def from_client(
    client: OpenAI | AsyncOpenAI,
    *,
    model: str,
    keep_conversation: bool = False,
    terse: bool = False,
    **create_kwargs: Any,
) -> Adapter:
    """Make an agent that asks a model for JSON in the schema of `output` or the wanted values.

    Args:
        client: The client of the endpoint, sync or async.
        model: The model's name.
        keep_conversation: Whether each cycle continues the conversation of the one before.
        terse: Whether to use the short form of the prompt, as in `render_prompt`.
        **create_kwargs: For `chat.completions.create`. Any `messages` come before the prompt, and
            `response_format=None` asks for no schema.

    Returns:
        An agent for `run`.

    Raises:
        OptionError: `client` is no such client, or `stream` is set.
    """
    if not isinstance(client, OpenAI | AsyncOpenAI):
        raise wrong_type("from_client", "an OpenAI or AsyncOpenAI client", client)
    if create_kwargs.get("stream"):
        raise OptionError("stream= cannot be given: only a whole reply can be checked.")
    opening = list(create_kwargs.pop("messages", None) or ())
    create: Any = client.chat.completions.create

    def request(task: AgentTask, turns: list[Any]) -> dict[str, Any]:
        arguments = {"response_format": _response_format(task), **create_kwargs}
        if arguments["response_format"] is None:
            del arguments["response_format"]
        return {**arguments, "model": model, "messages": [*opening, *turns]}

    def agent(task: AgentTask) -> AgentResponse:
        turns = _turns(task, keep_conversation, terse)
        return _read(create(**request(task, turns)), task, turns, keep_conversation)

    async def async_agent(task: AgentTask) -> AgentResponse:
        turns = _turns(task, keep_conversation, terse)
        return _read(await create(**request(task, turns)), task, turns, keep_conversation)

    chosen: Adapter = async_agent if isinstance(client, AsyncOpenAI) else agent
    chosen.__name__ = str(model)
    return chosen


def _turns(task: AgentTask, keep: bool, terse: bool) -> list[Any]:
    earlier = task.memory if keep and task.memory else []
    return [*earlier, {"role": "user", "content": render_prompt(task, terse=terse)}]


def _response_format(task: AgentTask) -> dict[str, Any] | None:
    if not (task.wanted or task.output_schema):
        return None
    schema = task.output_schema or {
        "type": "object",
        "properties": {name: kind.json_schema() for name, kind in task.wanted.items()},
        "required": list(task.wanted),
        "additionalProperties": False,
    }
    # Strict mode requires every key, so it leaves no way to decline. A model that has been told
    # of a failure needs one, and few output types fit that mode.
    if task.output_schema or task.failures:
        schema, strict = or_declined(schema, task), False
    else:
        strict = not any(map(_is_open_record, task.wanted.values()))
    return {
        "type": "json_schema",
        "json_schema": {"name": "answer", "schema": schema, "strict": strict},
    }


def _is_open_record(kind: Kind) -> bool:
    # Strict mode refuses an object whose keys are not listed.
    if kind.fields:
        return any(map(_is_open_record, kind.fields.values()))
    return "record" in (kind.shape, kind.item.shape)


def _read(completion: object, task: AgentTask, turns: list[Any], keep: bool) -> AgentResponse:
    if not isinstance(completion, ChatCompletion):
        raise TypeError(
            quoting("The endpoint sent no chat completion. Check base_url:", completion)
        )
    usage = completion_tokens(completion)
    if problem := _problem(completion):
        return AgentResponse(usage=usage, problem=problem)
    content = completion.choices[0].message.content
    memory = [*turns, {"role": "assistant", "content": content}] if keep and content else None
    return respond(content or "", task, usage, memory)


def _problem(completion: ChatCompletion) -> str | None:
    # The client does not validate a response, so any field may be None.
    if not completion.choices or not completion.choices[0].message:
        return quoting(f"{UNUSABLE} It holds no message.", getattr(completion, "error", ""))
    choice = completion.choices[0]
    if choice.message.refusal:
        return quoting(REFUSED, choice.message.refusal)
    if choice.message.tool_calls:
        return f"{UNUSABLE} It calls a tool, and none is run. Give the answer itself."
    return bad_ending(choice.finish_reason)
