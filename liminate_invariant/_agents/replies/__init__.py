"""Reads the answer out of a model's reply, or says why the reply gives none.

1. `message.py` finds the model's final message. Reasoning, commentary before a tool call, an echo
   of our prompt and the JSON that a CLI prints around the message are no part of it.
2. `pieces.py` cuts the message into prose, quoted code and JSON.
3. `objects.py` takes the last JSON object as the answer, if no other JSON disputes it.
4. `prose.py` checks that the words around that object do not take it back or call it an example.

If the whole message is one value, `values.py` replaces the last two steps. If it is a chat's reply
to a person, `chat.py` replaces them.
"""

from .message import MAX_REPLY, ModelReply, text_of
from .objects import parse_reply
from .pieces import Unreadable, without_reasoning
from .values import parse_value

__all__ = [
    "MAX_REPLY",
    "ModelReply",
    "Unreadable",
    "parse_reply",
    "parse_value",
    "text_of",
    "without_reasoning",
]
