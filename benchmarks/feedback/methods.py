"""The ways to ask again. All send the same first prompt, and so share the first reply."""

import json
from collections.abc import Callable

from model import Messages

from liminate_invariant import AgentTask, render_prompt

Method = Callable[[AgentTask], Messages]


def said(text: str) -> Messages:
    return [{"role": "user", "content": text}]


def first_prompt(task: AgentTask) -> str:
    return render_prompt(task.model_copy(update={"previous": None, "failures": []}))


def faults(task: AgentTask) -> list[str]:
    return [failure["message"] for failure in task.failures]


def retrying(task: AgentTask) -> Messages:
    return said(first_prompt(task))


def default(task: AgentTask) -> Messages:
    return said(render_prompt(task))


def terse(task: AgentTask) -> Messages:
    return said(render_prompt(task, terse=True))


def raw_error(task: AgentTask) -> Messages:
    """The conversation goes on, as pydantic-ai 2.82 words it after a `ModelRetry`."""
    if not task.failures:
        return retrying(task)
    return task.memory + said(
        "Your previous response failed the application's validation (this is automated feedback, "
        "not a message from the user):\n<pyai:retry_feedback>\n"
        + "\n".join(faults(task))
        + "\n</pyai:retry_feedback>"
    )


METHODS: dict[str, Method] = {
    "plain retrying": retrying,
    "default": default,
    "terse": terse,
    "raw error": raw_error,
}
