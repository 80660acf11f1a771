"""The wordings of feedback that were tried. They differ only from the second call on."""

import re
from collections.abc import Callable

from liminate_invariant import AgentTask, render_prompt

Wording = Callable[[AgentTask], str]


def no_feedback(task: AgentTask) -> str:
    return render_prompt(task.model_copy(update={"previous": None, "failures": []}))


def terse(task: AgentTask) -> str:
    return render_prompt(task, terse=True)


def fault_last(task: AgentTask) -> str:
    """Ends with `total is 24, but it must be 29`, and does not quote the answer or the rule."""
    return _ending_with(task, "Put this right:", [failure["message"] for failure in task.failures])


def demand_last(task: AgentTask) -> str:
    """Ends with `total must be 29`, and never shows the wrong value. `terse` is made from it."""
    messages = [failure["message"] for failure in task.failures]
    demands = [re.sub(r"^(\S+) is .*, but it must ", r"\1 must ", text) for text in messages]
    return _ending_with(task, "In your answer:", demands)


def _ending_with(task: AgentTask, heading: str, lines: list[str]) -> str:
    return no_feedback(task) + ("\n- ".join([f"\n\n{heading}", *lines]) if lines else "")


TRIED: dict[str, Wording] = {
    "default": render_prompt,
    "fault last": fault_last,
    "demand last": demand_last,
}
