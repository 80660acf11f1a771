"""Makes an agent of any endpoint that speaks OpenAI's chat completions."""

from dataclasses import dataclass, field
from typing import Any

from liminate_invariant import AgentResponse, AgentTask, Kind, OptionError, render_messages

from ._answers import Adapter, keeps_turns, respond
from ._checks import needs, wrong_type
from ._endings import UNUSABLE, bad_output, is_rejected_request, quoting
from ._openai_replies import read_completion
from ._structured import SchemaUse, or_declined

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

    It calls the chat completions API, runs no tools and does not stream. Without `output`, the
    schema is strict until the model is told of a failure, and from then on it also lets the model
    decline. In a chat it asks for text.

    A reply counts only if it ended in a way that is known to be good, such as `stop`, or if the
    provider states no ending.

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
    caller = _Caller({**create_kwargs, "model": model}, opening, keep_conversation, terse)

    def agent(task: AgentTask) -> AgentResponse:
        request = caller.request(task)
        try:
            completion = create(**request)
        except Exception as error:
            return caller.failed(error, task, request) or agent(task)
        return caller.read(completion, task, request)

    async def async_agent(task: AgentTask) -> AgentResponse:
        request = caller.request(task)
        try:
            completion = await create(**request)
        except Exception as error:
            return caller.failed(error, task, request) or await async_agent(task)
        return caller.read(completion, task, request)

    chosen: Adapter = async_agent if isinstance(client, AsyncOpenAI) else agent
    chosen.__name__ = str(model)
    return chosen


@dataclass(frozen=True)
class _Caller:
    given: dict[str, Any]
    opening: list[Any]
    keep: bool
    terse: bool
    schema: SchemaUse = field(default_factory=SchemaUse)

    def request(self, task: AgentTask) -> dict[str, Any]:
        earlier = []
        if keeps_turns(self.keep, task) and task.memory:
            earlier = task.memory
        new = render_messages(task, terse=self.terse)
        ours = _response_format(task) if self.schema.is_on(task) else None
        request = {"response_format": ours, **self.given}
        if request["response_format"] is None:
            del request["response_format"]
        return {**request, "messages": [*self.opening, *earlier, *new]}

    def failed(
        self, error: Exception, task: AgentTask, request: dict[str, Any]
    ) -> AgentResponse | None:
        """The response that an error stands for, or None to ask again without our schema."""
        problem = bad_output(error)
        if problem:
            return AgentResponse(problem=problem)
        if not (self._has_our_schema(request) and is_rejected_request(error)):
            raise error
        self.schema.turn_off(task)
        return None

    def read(self, completion: object, task: AgentTask, request: dict[str, Any]) -> AgentResponse:
        if not isinstance(completion, ChatCompletion):
            raise TypeError(
                quoting("The endpoint sent no chat completion. Check base_url:", completion)
            )
        reply = read_completion(completion)
        problem = reply.problem
        if reply.failure:
            problem = bad_output(reply.failure)
            if problem is None:
                raise reply.failure
        if reply.calls_tools and not problem:
            problem = f"{UNUSABLE} It calls a tool, and none is run. Give the answer itself."
        if problem:
            return AgentResponse(usage=reply.usage, problem=problem)
        if self._has_our_schema(request) and not str(reply.text).strip():
            self.schema.turn_off(task)
        memory = None
        if keeps_turns(self.keep, task) and reply.text:
            turns = request["messages"][len(self.opening) :]
            memory = [*turns, {"role": "assistant", "content": reply.text}]
        return respond(reply.text, task, reply.usage, memory)

    def _has_our_schema(self, request: dict[str, Any]) -> bool:
        return "response_format" in request and "response_format" not in self.given


def _response_format(task: AgentTask) -> dict[str, Any] | None:
    if task.is_chat or not (task.wanted or task.output_schema):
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
        schema = or_declined(schema, task)
        strict = False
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
