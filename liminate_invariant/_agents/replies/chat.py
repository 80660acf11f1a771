"""Reads a reply in a chat, which is prose for a person."""

from ..._models.exchange import REPLY, AgentResponse
from .message import ModelReply, final_message, refuse_tool_call, text_of
from .pieces import Unreadable


def parse_chat_reply(text: ModelReply) -> AgentResponse:
    try:
        message = final_message(text_of(text), prompts=[])
        refuse_tool_call(message)
    except Unreadable as why:
        return AgentResponse(problem=str(why))
    if not message:
        return AgentResponse(problem="The reply is empty.")
    return AgentResponse({REPLY: message})
