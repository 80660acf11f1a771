"""Performs one of the core's commands with the caller's functions, in any driver."""

from dataclasses import dataclass, field

from .._agents.calling import ask, measure
from .._contract import Rules
from .._core.feedback import MASKED_ANSWER
from .._core.messages import (
    Answered,
    Ask,
    Checked,
    Command,
    Consult,
    Measure,
    Measured,
    Observation,
    Proceed,
    Recall,
    ReportCycle,
    RunCheck,
)
from .._models.exchange import Agent
from .._models.probe import Probe
from .._models.reports import CheckResult, ErrorInfo, Sample
from .._models.values import is_masked
from .._narratia.consulting import consult
from .._narratia.proposer import Narratia
from .checking import Checker
from .default_masking import consult_without_secrets, task_without_secrets
from .told_calls import ToldCalls


@dataclass(slots=True)
class Performer:
    agent: Agent
    probes: dict[str, Probe]
    """By the name of the input that each supplies."""
    checker: Checker
    narratia: Narratia | None
    rules: Rules
    agent_timeout: float | None
    _told_calls: ToldCalls = field(default_factory=ToldCalls, init=False)

    async def perform(self, command: Command) -> Observation:
        """Whatever the caller's function does ends in an observation, never in an exception.

        No function judges an answer that was stored masked, since it would not see the secret.
        """
        match command:
            case Ask(task=task):
                if task.failures or task.calls:
                    task = task_without_secrets(task)
                if task.calls:
                    task = task.model_copy(update={"calls": self._told_calls(task.calls)})
                asked = await ask(self.agent, task, self.agent_timeout)
                if isinstance(asked, Answered):
                    return self.checker.validate(asked.response, command.task.cycle, self.rules)
                return asked
            case Measure(answer=answer) if answer and is_masked(answer):
                lost = ErrorInfo(type="MaskedAnswer", message=MASKED_ANSWER)
                return Measured(command.probe, Sample(error=lost))
            case RunCheck(judged=judged) if is_masked(judged.answer):
                return Checked(command.name, CheckResult(passed=False, messages=[MASKED_ANSWER]))
            case Measure():
                return await measure(self.probes[command.probe], command)
            case RunCheck():
                return await self.checker.run(command)
            case Recall():
                return self.checker.recall(command, self.rules)
            case Consult():
                assert self.narratia is not None
                return await consult(self.narratia, self.rules, consult_without_secrets(command))
            case ReportCycle():
                return Proceed()
