"""Reads a reply in a chat, which is prose for a person."""

import re

from ..._models.exchange import REPLY, AgentResponse
from .message import Reply, final_message, text_of
from .pieces import Unreadable

# A server that fails to parse a model's tool call passes it on as text.
_TOOL_CALL = re.compile(
    r"<\|?(?:tool_call|function=|function_call|python_tag|｜tool▁call)|\[TOOL_CALLS\]"
    r'|\A[\s\[]*+\{\s*+"name":\s*+"[^"]*+",\s*+"(?:arguments|parameters)":'
)


def parse_chat_reply(text: Reply) -> AgentResponse:
    try:
        message = final_message(text_of(text), prompts=[])
    except Unreadable as why:
        return AgentResponse(problem=str(why))
    if not message:
        return AgentResponse(problem="The reply is empty.")
    if _TOOL_CALL.search(message):
        return AgentResponse(problem="The reply holds a tool call as text, and no tool has run.")
    return AgentResponse({REPLY: message})
