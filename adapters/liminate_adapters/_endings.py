"""Decides whether a reply ended well, and which errors of a provider are about a reply.

A reply counts only if it ended in a way that we know to be good.
"""

import re
from collections.abc import Mapping

CUT_OFF = "The reply was cut off before its end. Give a shorter one."
REFUSED = "The reply was a refusal, or was withheld by a content filter."
PAUSED = "The agent paused before it had an answer, in a way that cannot be resumed."
GRAPH_PAUSED = (
    "The graph paused before it had an answer, and cannot be resumed. That takes interrupt(), in a "
    "graph that has a checkpointer and is the runnable's first step."
)
UNUSABLE = "The reply could not be used."
EMPTY = "The reply was empty."
UNFINISHED = "The reply stopped before the model had ended it. Give it again."
TOOL_RESULT = "The turn ended on a tool's result, which is no answer. Give the answer yourself."
BLOCKED = "A blocked call ended your turn before you answered."

# The words of providers and frameworks for a reply that the model ended of its own accord.
GOOD_ENDINGS = (
    *("stop", "stop_sequence", "end_turn", "eos", "eos_token", "complete", "completed"),
    *("tool_call", "tool_calls", "tool_use", "function_call"),
)
# LangChain joins the endings of a stream's chunks, and some servers send theirs twice.
_GOOD = re.compile(f"(?:{'|'.join(GOOD_ENDINGS)})+")

# These decide nothing. They only choose a sentence that helps the model more.
_HINTS = {
    CUT_OFF: ("length", "max_tokens", "max_output_tokens", "context_window", "incomplete"),
    REFUSED: ("content_filter", "refusal", "safety", "recitation", "guardrail", "prohibited"),
    PAUSED: ("pause_turn", "suspended", "interrupted"),
    "The model's provider ended the reply with an error. Give it again.": ("error",),
}

# The codes with which a provider rejects what its own model wrote.
_BAD_OUTPUT_CODES = ("json_validate_failed", "tool_use_failed", "output_parse_failed")
_MAX_QUOTED = 400
_MAX_CAUSES = 10


class ProviderError(RuntimeError):
    """A failure that a provider reported in a response of status 200."""

    def __init__(self, body: object) -> None:
        super().__init__(quoting("The model's provider reported an error:", body))
        self.body = body


def quoting(problem: str, cause: object) -> str:
    text = " ".join(str(cause).split())
    if len(text) > _MAX_QUOTED:
        text = f"{text[:_MAX_QUOTED]}..."
    return f"{problem} {text}".rstrip()


def ending_problem(*reasons: object, streamed: bool = False) -> str | None:
    """What is wrong with the way that a reply ended. Give the most telling reason first."""
    stated = [str(getattr(reason, "name", reason)) for reason in reasons if reason]
    if streamed and not stated:
        return UNFINISHED
    for ending in stated:
        if not _GOOD.fullmatch(ending.lower()):
            return quoting(_hint(ending.lower()), f'Its ending was "{ending}".')
    return None


def _hint(ending: str) -> str:
    for sentence, words in _HINTS.items():
        if any(word in ending for word in words):
            return sentence
    return "The reply did not end in a way that is known to be complete. Give it again."


def provider_failure(*reasons: object, error: object = None) -> ProviderError | None:
    """The error to raise for a response that reports a failure in the place of a reply."""
    if error:
        return ProviderError(error)
    if "failed" in reasons:
        return ProviderError('The response has the status "failed".')
    return None


def bad_output(error: BaseException) -> str | None:
    """The problem with the reply, if a provider's error reports the model's bad output.

    Any other error of a provider is to be raised, since no feedback to the model can mend it.
    """
    for cause in _causes(error):
        # LangChain raises the error of a response of status 200 as a `ValueError`'s argument.
        for body in (getattr(cause, "body", None), *cause.args[:1]):
            body = _field(body, "error") or body
            code = _field(body, "code")
            if code in _BAD_OUTPUT_CODES:
                return quoting(UNUSABLE, _field(body, "message") or code)
    return None


def is_rejected_request(error: BaseException) -> bool:
    """Whether a provider would not take the request as it was put."""
    statuses = [getattr(cause, "status_code", None) for cause in _causes(error)]
    return (400 in statuses or 422 in statuses) and bad_output(error) is None


def _causes(error: BaseException) -> list[BaseException]:
    chain = [error]
    while chain[-1].__cause__ is not None and len(chain) < _MAX_CAUSES:
        chain.append(chain[-1].__cause__)
    return chain


def _field(body: object, name: str) -> object:
    if isinstance(body, Mapping):
        return body.get(name)
    return getattr(body, name, None)
