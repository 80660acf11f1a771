"""Reads a response of the `openai` client, which does not validate it: any field may be None."""

from dataclasses import dataclass
from typing import Any

from liminate_invariant import Usage

from ._answers import usage_of
from ._endings import REFUSED, ProviderError, ending_problem, provider_failure, quoting


@dataclass(frozen=True)
class ProviderReply:
    usage: Usage
    text: str = ""
    calls_tools: bool = False
    problem: str | None = None
    failure: ProviderError | None = None


def read_completion(completion: Any) -> ProviderReply:
    usage = usage_of(completion.usage)
    choice = completion.choices[0] if completion.choices else None
    ending = getattr(choice, "finish_reason", None)
    error = getattr(completion, "error", None) or getattr(choice, "error", None)
    failure = provider_failure(ending, error=error)
    if choice is None:
        return ProviderReply(
            usage, failure=failure or ProviderError("The response holds no reply.")
        )
    message = choice.message
    if message is None:
        return ProviderReply(usage, problem=ending_problem(ending), failure=failure)
    if message.refusal:
        problem: str | None = quoting(REFUSED, message.refusal)
    else:
        problem = ending_problem(ending)
    calls_tools = bool(message.tool_calls or message.function_call)
    return ProviderReply(usage, message.content or "", calls_tools, problem, failure)


def read_response(response: Any) -> ProviderReply:
    """For the Responses API."""
    items = response.output or ()
    why = getattr(response.incomplete_details, "reason", None)
    text = response.output_text if items else ""
    return ProviderReply(
        usage_of(response.usage),
        text=text,
        calls_tools=any(item.type == "function_call" for item in items),
        problem=ending_problem(why, response.status),
        failure=provider_failure(response.status, error=response.error),
    )
