"""The options that describe a run, for `run`, `resume` and `batch`.

Each flag fills the field of its name. `_cli/overrides.py` lays them over the settings.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from .common import ContractFlags, Repeated, option, panel
from .policy import PolicyFlags

_AGENT = {
    "--agent MODULE:NAME": "A Python function from task to answer.",
    "--agent-cmd CMD": "A command that reads a prompt on standard input.",
    "--agent-preset NAME": "A coding agent's CLI: claude, codex or gemini.",
    "--agent-args FLAGS": "More flags for the preset's CLI, as one string.",
    "--source NAME": "The command's whole reply is this input's value.",
    "--output MODULE:NAME": "The answer's type, such as a pydantic model.",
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
    output: str | None = None
    goal: str | None = None
    goal_file: Path | None = None
    cwd: Path | None = None


_PROBE = {
    "--probe NAME=CMD": '"pass" if the command exits with 0, else "fail".',
    "--probe-output NAME=CMD": "The command's output, as text.",
    "--probe-json NAME=CMD": "The command's output, as JSON.",
    "--probe-junit NAME=CMD": "Test counts from the JUnit XML written to {report}.",
    "--probe-suite NAME=CMD": "The same, but the tests as they were judge the code as it is.",
    "--probe-changes NAME": "What has changed in the git work tree. NAME=PATTERN sets --allow.",
    "--junit-report NAME=FILE": "The XML's file, folder or glob, if not {report}.",
    "--probe-http NAME=URL": '"pass" on status 200, else "fail". It needs the http extra.',
    "--probe-python NAME=MODULE:NAME": "A Python function or Probe.",
    "--pending-status NAME=CODE": "The exit status by which a --probe says pending.",
    "--accept-status NAME=CODE": "A further status that an output or HTTP probe accepts.",
    "--probe-env NAME=VAR=VALUE": "Set a variable for this probe's command.",
    "--protect NAME=PATTERN": "Files that judge the work, and that the agent may not change.",
    "--editable TEST": "An old test, or a pattern of files that judge, that may be changed.",
    "--suite-source NAME=PATTERN": "A suite's code under test. Other files stay as they were.",
    "--hidden-tests NAME=FOLDER": "Further tests for this suite, which the agent never sees.",
    "--quarantine NAME=TEST": "A test, or a pattern of test files, whose failure does not count.",
    "--allow NAME=PATTERN": "Paths that may change, for a --probe-changes.",
    "--base REF": "The git revision that suites and changes are compared with.",
    "--baseline NAME": "Also measure this probe before the agent starts, as NAME-before.",
    "--pass-rate NAME=RATE": "Sample this probe until it is shown to pass this often.",
    "--confidence NAME=LEVEL": "How sure --pass-rate must be. Default: 0.95.",
    "--samples NAME=N": "Take N samples of this probe for any verdict.",
    "--probe-timeout NAME=SECONDS": "Time for one sample of this probe.",
    "--independent NAME": "The agent cannot change what this probe reads.",
    "--after NAME=OTHER": "Begin this probe once OTHER has all its samples.",
}


@dataclass(frozen=True)
class _ProbeFlags:
    probe: Repeated = None
    probe_output: Repeated = None
    probe_json: Repeated = None
    probe_junit: Repeated = None
    probe_suite: Repeated = None
    probe_changes: Repeated = None
    junit_report: Repeated = None
    probe_http: Repeated = None
    probe_python: Repeated = None
    pending_status: Repeated = None
    accept_status: Repeated = None
    probe_env: Repeated = None
    protect: Repeated = None
    editable: Repeated = None
    suite_source: Repeated = None
    hidden_tests: Repeated = None
    quarantine: Repeated = None
    allow: Repeated = None
    base: str | None = None
    baseline: Repeated = None
    pass_rate: Repeated = None
    confidence: Repeated = None
    samples: Repeated = None
    probe_timeout: Repeated = None
    independent: Repeated = None
    after: Repeated = None


ProbeFlags = Annotated[_ProbeFlags, panel("Probes (each may be repeated)", _PROBE)]

PROPOSER = {
    "--narratia MODULE:NAME": "A Narratia, or a function from prompt to reply.",
    "--narratia-cmd CMD": "A command that reads a prompt on standard input.",
}


@dataclass(frozen=True)
class ProposerFlags:
    narratia: str | None = None
    narratia_cmd: str | None = None


_JUDGE = {
    "--check NAME=MODULE:NAME": "A Python check of the answer. May be repeated.",
    "--guard GUARD": "The Guard of a Python agent's tools: MODULE:NAME, or its policy's .toml.",
    "--session NAME": "The guard's session.",
    "--mask PATTERN": "Show what matches as ***. May be repeated.",
    "--mask-env VAR": "The same for this variable's value.",
}


@dataclass(frozen=True)
class _JudgeFlags:
    check: Repeated = None
    guard: str | None = None
    session: str | None = None
    mask: Repeated = None
    mask_env: Repeated = None


JudgeFlags = Annotated[_JudgeFlags, panel("Checks, guard and secrets", _JUDGE)]

_STORE = {
    "--store FILE|URL": "Keep the run in this SQLite file or Postgres database.",
    "--tag NAME=VALUE": "Label the run, as in prompt=v7. May be repeated.",
    "--run-id ID": "The run's id. In a batch, each job's run is ID/JOB.",
}


@dataclass(frozen=True)
class _StoreFlags:
    store: str | None = None
    tag: Repeated = None
    run_id: str | None = None


StoreFlags = Annotated[_StoreFlags, panel("Store", _STORE)]


@dataclass(frozen=True)
class RunFlags:
    contract: ContractFlags
    agent: Annotated[AgentFlags, panel("Agent", _AGENT)]
    probes: ProbeFlags
    judge: JudgeFlags
    policy: PolicyFlags
    proposer: Annotated[ProposerFlags, panel("Proposer", PROPOSER)]
    stored: StoreFlags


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
AcceptFlag = Annotated[
    bool, option("--accept-changes", "", "Go on under a changed judge, and judge everything again.")
]
ApproveOption = Annotated[
    str | None, option("--approve", "TOKEN", "Accept the edits of the review that gave TOKEN.")
]
FreshFlag = Annotated[bool, option("--fresh", "", "Run every test, even if its result is known.")]
OutputOption = Annotated[str | None, panel("Contract", _AGENT)["output"]]
TrackerOption = Annotated[str | None, panel("Coverage", _COVERAGE)["tracker"]]
