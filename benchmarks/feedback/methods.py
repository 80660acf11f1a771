"""The ways to ask again. All send the same first prompt, and so share the first reply."""

from collections.abc import Callable

from model import Messages

from liminate_invariant import AgentTask, render_prompt

Method = Callable[[AgentTask], Messages]


def said(text: str) -> Messages:
    return [{"role": "user", "content": text}]


def first_prompt(task: AgentTask) -> str:
    return render_prompt(task.model_copy(update={"previous": None, "failures": []}))


def retrying(task: AgentTask) -> Messages:
    return said(first_prompt(task))


def default(task: AgentTask) -> Messages:
    return said(render_prompt(task))


def quoting(task: AgentTask) -> Messages:
    """The first prompt, the failed answer, and its faults."""
    if not task.failures:
        return retrying(task)
    lines = [first_prompt(task), "", "This earlier answer was rejected:"]
    lines += [task.memory[-1]["content"], "", "Because:"]
    for number, failure in enumerate(task.failures, start=1):
        lines.append(f"{number}. {failure['message']}")
    lines += ["", "Reply with a new answer that avoids this."]
    return said("\n".join(lines))


def raw_error(task: AgentTask) -> Messages:
    """The conversation goes on, as pydantic-ai 2.82 words it after a `ModelRetry`."""
    if not task.failures:
        return retrying(task)
    faults = "\n".join(failure["message"] for failure in task.failures)
    return task.memory + said(
        "Your previous response failed the application's validation (this is automated feedback, "
        f"not a message from the user):\n<pyai:retry_feedback>\n{faults}\n</pyai:retry_feedback>"
    )


BASELINE = "plain retrying"
METHODS: dict[str, Method] = {BASELINE: retrying, "default": default}
RIVALS: dict[str, Method] = {"quoting": quoting, "raw error": raw_error}
