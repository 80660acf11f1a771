"""The options that describe a run, for `run`, `resume` and `batch`.

Each flag fills the field of its name in a class of `_config`, which has its type and default.
"""

from dataclasses import dataclass
from typing import Annotated, cast

from ..._config.coverage import CoverageConfig
from ..._config.probes import ProbeConfig
from ..._config.run import AgentConfig, ProposerConfig, RunConfig
from ..._models.errors import InputError
from ..._runtime.setup import Options
from .common import ARGUMENTS, ContractFlags, panel
from .policy import PolicyFlags, flag_for

_AGENT = {
    "--agent MODULE:NAME": "A Python function from task to answer.",
    "--agent-cmd CMD": "A command that reads a prompt on standard input.",
    "--agent-preset NAME": "A coding agent's CLI: claude, codex or gemini.",
    "--agent-args FLAGS": "More flags for the preset's CLI, as one string.",
    "--source NAME": "The command's whole reply is this input's value.",
    "--goal TEXT": "The job, in words.",
    "--goal-file FILE": "The job, from a file.",
    "--cwd FOLDER": "Where the agent's and the probes' commands run.",
}
_PROBE = {
    "--probe NAME=CMD": '"pass" if the command exits with 0, else "fail".',
    "--probe-output NAME=CMD": "The command's output, as text.",
    "--probe-json NAME=CMD": "The command's output, as JSON.",
    "--probe-junit NAME=CMD": "Test counts from the JUnit XML written to {report}.",
    "--junit-report NAME=FILE": "The XML's file, folder or glob, if not {report}.",
    "--probe-http NAME=URL": "An HTTP check.",
    "--probe-python NAME=MODULE:NAME": "A Python function or Probe.",
    "--pending-status NAME=CODE": "The exit status by which a --probe says pending.",
    "--samples NAME=N": "Take N samples of this probe for any verdict.",
    "--probe-timeout NAME=SECONDS": "Time for one sample of this probe.",
    "--independent NAME": "The agent cannot change what this probe reads.",
    "--after NAME=OTHER": "Begin this probe once OTHER has all its samples.",
}
_PROPOSER = {
    "--narratia MODULE:NAME": "A Narratia, or a function from prompt to reply.",
    "--narratia-cmd CMD": "A command that reads a prompt on standard input.",
}
_COVERAGE = {
    "--coverage": "Show the cases that the run exercised.",
    "--coverage-file FILE": "The same, gathered over runs in FILE.",
    "--drop-other-contracts": "Forget FILE's evidence from other texts.",
    "--tracker MODULE:NAME": "The tracker that guards a Python agent's tools.",
}

AgentFlags = Annotated[AgentConfig, panel("Agent", _AGENT)]
ProbeFlags = Annotated[ProbeConfig, panel("Probes (each may be repeated)", _PROBE)]
ProposerFlags = Annotated[ProposerConfig, panel("Proposer", _PROPOSER)]
CoverageFlags = Annotated[CoverageConfig, panel("Coverage", _COVERAGE)]
TrackerOption = Annotated[str | None, panel("Coverage", _COVERAGE)["tracker"]]


@dataclass(frozen=True)
class RunFlags:
    contract: ContractFlags
    agent: AgentFlags
    probes: ProbeFlags
    policy: PolicyFlags
    proposer: ProposerFlags

    def config(self, log_values: bool) -> RunConfig:
        tuning = self.policy.keywords()
        unused = [name for name in tuning if name.startswith("narratia")]
        if unused and self.proposer.narratia is None and self.proposer.narratia_cmd is None:
            raise InputError(
                f"{flag_for(unused[0])} needs a proposer: --narratia or --narratia-cmd."
            )
        self.agent.check_budget(tuning)
        options = cast(Options, dict(tuning, log_values=log_values))
        return RunConfig(
            self.contract, self.agent, self.probes, self.proposer, options, ARGUMENTS.get(())
        )
