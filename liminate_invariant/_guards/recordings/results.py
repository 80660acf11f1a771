"""Reads the text of a recorded result."""

import ast
from typing import Any

from ..._agents.conversation import UNKNOWN_OUTCOME
from ..._models.values import snapshot
from ..._support.strict_json import BadJSON, loads

# Python's parser takes over 200 bytes of memory for each character.
_LONGEST_LITERAL = 250_000
_REFUSALS = (
    "Tool execution was not approved.",  # The OpenAI Agents SDK.
    "The tool call was denied.",  # pydantic-ai.
    "User rejected the tool call for `",  # LangChain.
)
_RAISED = "An error occurred while running the tool."  # The OpenAI Agents SDK.


def parsed(content: Any) -> Any:
    """A result as its tool returned it, as far as its text tells."""
    if not isinstance(content, str):
        return snapshot(content)
    try:
        return snapshot(loads(content))
    except BadJSON:
        pass
    # Many loops record `str(result)`, and the text "False" must not pass for a success.
    is_literal = content in ("True", "False", "None") or content.startswith(("{'", "[{'", "['"))
    if is_literal and len(content) <= _LONGEST_LITERAL:
        try:
            return snapshot(ast.literal_eval(content))
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            pass
    return snapshot(content)


def was_not_approved(content: Any) -> bool:
    """Whether a framework wrote this in place of a result, for a tool that it did not run."""
    return isinstance(content, str) and content.startswith(_REFUSALS)


def stands_for_an_exception(content: Any) -> bool:
    """Whether a framework or a chat wrote this in place of a result, for a tool that raised."""
    return isinstance(content, str) and content.startswith((_RAISED, UNKNOWN_OUTCOME))
