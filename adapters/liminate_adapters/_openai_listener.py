"""Hears the responses that the `openai` client gets during one turn of an agent.

The OpenAI Agents SDK drops a reply's ending and its cost, and none of its hooks sees them. So the
client's two `create` methods are wrapped, as tracing libraries wrap them. The wrappers change
neither a request nor a response, and note nothing outside a turn.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from openai.resources.chat.completions import AsyncCompletions
from openai.resources.responses import AsyncResponses
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from ._openai_replies import ProviderReply, read_completion, read_response

_heard: ContextVar[list[ProviderReply] | None] = ContextVar(
    "liminate_adapters_replies", default=None
)


@contextmanager
def listening(heard: list[ProviderReply]) -> Iterator[None]:
    """Adds each reply to the list."""
    _wrap_client()
    token = _heard.set(heard)
    try:
        yield
    finally:
        _heard.reset(token)


@functools.cache
def _wrap_client() -> None:
    _wrap(AsyncCompletions, ChatCompletion, read_completion)
    _wrap(AsyncResponses, Response, read_response)


def _wrap(resource: Any, kind: type, read: Callable[[Any], ProviderReply]) -> None:
    create = resource.create

    @functools.wraps(create)
    async def noting(*args: Any, **kwargs: Any) -> Any:
        response = await create(*args, **kwargs)
        heard = _heard.get()
        if heard is not None and isinstance(response, kind):
            heard.append(read(response))
        return response

    resource.create = noting
