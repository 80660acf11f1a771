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


def last_answer(task: AgentTask) -> str:
    lines = [f"- {k}: {json.dumps(v, ensure_ascii=False)}" for k, v in task.previous.items()]
    return "\n".join(["Your last answer was:", *lines])


def quoting(task: AgentTask) -> Messages:
    """The default before 0.3: the last answer and its faults, and then the request."""
    if not task.failures:
        return retrying(task)
    lines = ["This was wrong, and must be put right:"]
    for number, failure in enumerate(task.failures, start=1):
        lines.append(f"{number}. {failure['message']}")
        if failure["claim"]:
            lines.append(f"   Rule: {failure['claim']}")
    *start, way_out, request = first_prompt(task).split("\n\n")
    quoted = [last_answer(task)] if task.previous else []
    return said("\n\n".join([*start, *quoted, "\n".join(lines), way_out, request]))


def quoting_until_repeated(task: AgentTask) -> Messages:
    repeated = task.previous and last_answer(task) in task.memory[0]["content"]
    return default(task) if repeated else quoting(task)


def faults_between(heading: str, ending: str) -> Method:
    def method(task: AgentTask) -> Messages:
        listed = "\n- ".join([f"\n\n{heading}", *faults(task)]) + ending.format(goal=task.goal)
        return said(first_prompt(task) + (listed if task.failures else ""))

    return method


METHODS: dict[str, Method] = {
    "plain retrying": retrying,
    "default": default,
    "terse": terse,
    "quoting": quoting,
    "quoting until repeated": quoting_until_repeated,
    "raw error": raw_error,
}
_REJECTED = "An earlier answer was rejected:"
IDEAS: dict[str, Method] = {
    "faults last": faults_between(
        "An earlier answer was rejected. Give a new one that avoids this:", ""
    ),
    "faults, then afresh": faults_between(
        _REJECTED, "\n\nWork the goal out afresh, and reply with a new answer that avoids this."
    ),
    "faults, then the goal": faults_between(_REJECTED, "\n\nStart afresh, and avoid that. {goal}"),
}
