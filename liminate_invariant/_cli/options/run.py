"""The options that describe a run, for `run`, `resume` and `batch`.

Each flag fills the field of its name. `_cli/overrides.py` lays them over the settings.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from .common import ContractFlags, Repeated, panel
from .policy import PolicyFlags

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


@dataclass(frozen=True)
class AgentFlags:
    agent: str | None = None
    agent_cmd: str | None = None
    agent_preset: str | None = None
    agent_args: str | None = None
    source: str | None = None
    goal: str | None = None
    goal_file: Path | None = None
    cwd: Path | None = None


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


@dataclass(frozen=True)
class ProbeFlags:
    probe: Repeated = None
    probe_output: Repeated = None
    probe_json: Repeated = None
    probe_junit: Repeated = None
    junit_report: Repeated = None
    probe_http: Repeated = None
    probe_python: Repeated = None
    pending_status: Repeated = None
    samples: Repeated = None
    probe_timeout: Repeated = None
    independent: Repeated = None
    after: Repeated = None


_PROPOSER = {
    "--narratia MODULE:NAME": "A Narratia, or a function from prompt to reply.",
    "--narratia-cmd CMD": "A command that reads a prompt on standard input.",
}


@dataclass(frozen=True)
class ProposerFlags:
    narratia: str | None = None
    narratia_cmd: str | None = None


@dataclass(frozen=True)
class RunFlags:
    contract: ContractFlags
    agent: Annotated[AgentFlags, panel("Agent", _AGENT)]
    probes: Annotated[ProbeFlags, panel("Probes (each may be repeated)", _PROBE)]
    policy: PolicyFlags
    proposer: Annotated[ProposerFlags, panel("Proposer", _PROPOSER)]


_COVERAGE = {
    "--coverage": "Show the cases that the run exercised.",
    "--coverage-file FILE": "The same, gathered over runs in FILE.",
    "--drop-other-contracts": "Forget FILE's evidence from other texts.",
    "--tracker MODULE:NAME": "The tracker that guards a Python agent's tools.",
}


@dataclass(frozen=True)
class _CoverageFlags:
    coverage: bool = False
    coverage_file: Path | None = None
    drop_other_contracts: bool = False
    tracker: str | None = None


CoverageFlags = Annotated[_CoverageFlags, panel("Coverage", _COVERAGE)]
TrackerOption = Annotated[str | None, panel("Coverage", _COVERAGE)["tracker"]]
