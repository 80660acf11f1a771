"""The options that describe a run, for `run`, `resume` and `batch`.

Each class gives a flag to each field of a description in `_config`, which knows what to do with it.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, cast

from ..._config.coverage import CoverageConfig
from ..._config.lookup import Repeated
from ..._config.probes import ProbeConfig
from ..._config.run import AgentConfig, ProposerConfig, RunConfig
from ..._models.errors import InputError
from ..._runtime.setup import Options
from .common import ContractFlags, option
from .policy import PolicyFlags, flag_for

TrackerOption = Annotated[
    str | None,
    option(
        "--tracker", "MODULE:NAME", "The tracker that guards a Python agent's tools.", "Coverage"
    ),
]


@dataclass(frozen=True)
class AgentFlags(AgentConfig):
    agent: Annotated[
        str | None,
        option("--agent", "MODULE:NAME", "A Python function from task to answer.", "Agent"),
    ] = None
    agent_cmd: Annotated[
        str | None,
        option("--agent-cmd", "CMD", "A command that reads a prompt on standard input.", "Agent"),
    ] = None
    source: Annotated[
        str | None,
        option("--source", "NAME", "The command's whole reply is this input's value.", "Agent"),
    ] = None
    goal: Annotated[str | None, option("--goal", "TEXT", "The job, in words.", "Agent")] = None
    cwd: Annotated[
        Path | None,
        option("--cwd", "FOLDER", "Where the agent's and the probes' commands run.", "Agent"),
    ] = None


def _probe(flag: str, metavar: str, text: str) -> Any:
    return option(flag, metavar, text, "Probes (each may be repeated)")


@dataclass(frozen=True)
class ProbeFlags(ProbeConfig):
    probe: Annotated[
        Repeated, _probe("--probe", "NAME=CMD", '"pass" if the command exits with 0, else "fail".')
    ] = None
    probe_output: Annotated[
        Repeated, _probe("--probe-output", "NAME=CMD", "The command's output, as text.")
    ] = None
    probe_json: Annotated[
        Repeated, _probe("--probe-json", "NAME=CMD", "The command's output, as JSON.")
    ] = None
    probe_junit: Annotated[
        Repeated,
        _probe("--probe-junit", "NAME=CMD", "Test counts from the JUnit XML written to {report}."),
    ] = None
    junit_report: Annotated[
        Repeated, _probe("--junit-report", "NAME=FILE", "Where the XML goes, if not to {report}.")
    ] = None
    probe_http: Annotated[Repeated, _probe("--probe-http", "NAME=URL", "An HTTP check.")] = None
    probe_python: Annotated[
        Repeated, _probe("--probe-python", "NAME=MODULE:NAME", "A Python function or Probe.")
    ] = None
    pending_status: Annotated[
        Repeated,
        _probe("--pending-status", "NAME=CODE", "The exit status by which a --probe says pending."),
    ] = None
    samples: Annotated[
        Repeated, _probe("--samples", "NAME=N", "Take N samples of this probe for any verdict.")
    ] = None
    probe_timeout: Annotated[
        Repeated, _probe("--probe-timeout", "NAME=SECONDS", "Time for one sample of this probe.")
    ] = None
    independent: Annotated[
        Repeated, _probe("--independent", "NAME", "The agent cannot change what this probe reads.")
    ] = None


@dataclass(frozen=True)
class ProposerFlags(ProposerConfig):
    narratia: Annotated[
        str | None,
        option(
            "--narratia",
            "MODULE:NAME",
            "A Narratia, or a function from prompt to reply.",
            "Proposer",
        ),
    ] = None
    narratia_cmd: Annotated[
        str | None,
        option(
            "--narratia-cmd", "CMD", "A command that reads a prompt on standard input.", "Proposer"
        ),
    ] = None


@dataclass(frozen=True)
class CoverageFlags(CoverageConfig):
    coverage: Annotated[
        bool, option("--coverage", "", "Show the cases that the run exercised.", "Coverage")
    ] = False
    coverage_file: Annotated[
        Path | None,
        option("--coverage-file", "FILE", "The same, gathered over runs in FILE.", "Coverage"),
    ] = None
    drop_other_contracts: Annotated[
        bool,
        option(
            "--drop-other-contracts", "", "Forget FILE's evidence from other texts.", "Coverage"
        ),
    ] = False
    tracker: TrackerOption = None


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
        self.agent.check_budget(tuning.get("token_budget"))
        options = cast(Options, dict(tuning, log_values=log_values))
        return RunConfig(self.contract, self.agent, self.probes, self.proposer, options)
