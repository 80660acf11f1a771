"""The description of a whole run, and how it becomes a new run, a resumed one or a batch."""

import dataclasses
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, cast

from .._agents.command import command_agent, command_model
from .._agents.presets import PRESETS, preset_agent
from .._contract import Contract, Rules, stored_settings
from .._coverage.tracker import CoverageTracker
from .._models.errors import CheckpointError, InputError, did_you_mean
from .._models.exchange import Agent
from .._models.policy import PolicyOptions
from .._models.result import InvariantResult
from .._models.values import normalize_key
from .._narratia.proposer import Narratia, NarratiaReference
from .._runtime.jobs import BatchJob, digest_of
from .._runtime.probes import Probes
from .._runtime.setup import (
    Options,
    RestoredRun,
    Setup,
    prepare,
    prepare_restored,
    prepare_resume,
    restore_run,
)
from .contract import ContractConfig
from .coverage import import_tracker
from .files import name_of, read_bytes
from .lookup import find_command, load_object, split_command
from .probes import ProbeConfig

TrackerLoader = Callable[[Contract, Sequence[str]], CoverageTracker | None]
"""Finds the tracker for a contract and the names of its probes."""


@dataclass(frozen=True)
class AgentConfig:
    """Who does the work, what it is, and where."""

    agent: str | None = None
    agent_cmd: str | None = None
    source: str | None = None
    goal: str | None = None
    cwd: Path | None = None
    agent_preset: str | None = None
    agent_args: str | None = None
    goal_file: Path | None = None

    def read_goal(self) -> str | None:
        if self.goal_file is None:
            return self.goal
        if self.goal is not None:
            raise InputError("give only one of --goal and --goal-file.")
        goal = read_bytes(self.goal_file).decode("utf-8-sig", "replace").strip()
        if not goal or "\0" in goal or "\ufffd" in goal:
            why = "is not UTF-8 text" if goal else "is empty"
            raise InputError(f"--goal-file: {name_of(self.goal_file)} {why}.")
        return goal.replace("\r\n", "\n")

    def folder(self) -> Path:
        """Where commands run. It is absolute, since Python code may change the current folder."""
        if not os.path.isdir(folder := self.cwd or Path()):
            raise InputError(f"--cwd: there is no folder {folder}.")
        return folder.absolute()

    def check_budget(self, options: Mapping[str, Any]) -> None:
        """A budget that nothing counts against would be no limit at all."""
        for unit, flag in ("tokens", "token"), ("cost", "cost"):
            if options.get(f"{flag}_budget") is not None and self.agent_cmd is not None:
                raise InputError(
                    f"--{flag}-budget cannot limit --agent-cmd: a command reports no {unit}."
                )
        preset = PRESETS.get(self.agent_preset or "")
        if options.get("cost_budget") is not None and preset and not preset.reports_cost:
            raise InputError(
                f"--cost-budget cannot limit {self.agent_preset}, which reports no cost. "
                "Use --token-budget."
            )

    def load(self, rules: Rules, cwd: Path) -> Agent:
        if [self.agent, self.agent_cmd, self.agent_preset].count(None) != 2:
            raise InputError(
                "give exactly one of --agent MODULE:NAME, --agent-cmd CMD and --agent-preset NAME."
            )
        if self.agent_args is not None and self.agent_preset is None:
            raise InputError("--agent-args needs --agent-preset.")
        if self.agent is None:
            self._check_source(rules)
            if self.agent_cmd is None:
                return self._load_preset(self.agent_preset or "", cwd)
            return command_agent(find_command("--agent-cmd", self.agent_cmd, cwd), cwd, self.source)
        if self.source is not None:
            raise InputError("--source needs --agent-cmd. In Python, use simple(fn, source=...).")
        if not callable(agent := load_object("--agent", self.agent)):
            raise InputError(f"--agent: {self.agent} is {type(agent).__name__}, not a function.")
        return cast(Agent, agent)

    def _load_preset(self, name: str, cwd: Path) -> Agent:
        if name not in PRESETS:
            hint = did_you_mean(name, PRESETS) or f" Choose from {', '.join(PRESETS)}."
            raise InputError(f"--agent-preset: there is no preset {name!r}.{hint}")
        # By its full name, since on Windows npm installs a `.cmd` file.
        if (program := shutil.which(name)) is None:
            raise InputError(f"--agent-preset: there is no program {name!r} on the PATH.")
        given = (self.agent_args or "").strip()
        extra = split_command("--agent-args", given) if given else []
        return preset_agent(name, os.path.abspath(program), extra, cwd, self.source)

    def _check_source(self, rules: Rules) -> None:
        if self.source is None:
            return
        if normalize_key(self.source) not in map(normalize_key, rules.inputs):
            near = did_you_mean(normalize_key(self.source), rules.inputs)
            raise InputError(f"--source: the contract has no input {self.source!r}.{near}")


@dataclass(frozen=True)
class ProposerConfig:
    """The model that may propose lasting rules."""

    narratia: str | None = None
    narratia_cmd: str | None = None

    def load(self, cwd: Path) -> Narratia | None:
        if self.narratia_cmd is None:
            return None if self.narratia is None else _import_proposer(self.narratia)
        if self.narratia is not None:
            raise InputError("give only one of --narratia MODULE:NAME and --narratia-cmd CMD.")
        argv = find_command("--narratia-cmd", self.narratia_cmd, cwd)
        return NarratiaReference(command_model(argv, cwd))


def _import_proposer(reference: str) -> Narratia:
    found = load_object("--narratia", reference)
    if isinstance(found, type):
        raise InputError(f"--narratia: {reference} is a class. Name an instance of it.")
    if callable(getattr(found, "generalize", None)):
        return cast(Narratia, found)
    if not callable(found):
        raise InputError(
            f"--narratia: {reference} is {type(found).__name__}, which has no generalize method "
            "and is not a function."
        )
    return NarratiaReference(found)


class BatchSetup(NamedTuple):
    rules: Rules
    digest: str
    prepare_job: Callable[[BatchJob, InvariantResult | None], Setup]


@dataclass(frozen=True)
class RunConfig:
    """A run as a user describes it. Preparing it imports their modules and reads their files."""

    contract: ContractConfig
    agent: AgentConfig
    probes: ProbeConfig
    proposer: ProposerConfig
    options: Options
    """Those that are plain values, and need no loading."""
    typed: Sequence[str] = ()
    """The command line, if the description is from one."""

    def prepare(self, cwd: Path, load_tracker: TrackerLoader) -> Setup:
        probes = self.probes.load(cwd, self.typed)
        rules = self.contract.load(list(probes))
        agent, options = self._load(rules, cwd, load_tracker(rules.contract, list(probes)))
        return prepare(
            rules.contract, agent, self.agent.read_goal(), probes, options, self.contract.files()
        )

    def prepare_resume(
        self,
        cwd: Path,
        load_tracker: TrackerLoader,
        stored: InvariantResult,
        hint: str | None,
        more_cycles: int | None,
    ) -> Setup:
        restored = self._restore(stored, probes := self.probes.load(cwd, self.typed))
        rules = restored.rules
        agent, options = self._load(rules, cwd, load_tracker(rules.contract, list(probes)))
        return prepare_restored(restored, agent, options, hint, more_cycles)

    def prepare_batch(self, base: Path, tracker: str | None) -> BatchSetup:
        probes = self.probes.load(base, self.typed)
        rules = self.contract.load(list(probes))
        contract, (agent, options) = rules.contract, self._load(rules, base, None)
        if tracker is not None:
            options["coverage"] = import_tracker(tracker)
        # What would fail every job is refused once, here.
        policy = prepare(contract, agent, None, probes, options).state.policy

        def prepare_job(job: BatchJob, earlier: InvariantResult | None) -> Setup:
            its_agent, its_probes = agent, probes
            if (cwd := base / job.cwd) != base:
                if not os.path.isdir(cwd):
                    raise InputError(f'"cwd": there is no folder {job.cwd}.')
                its_agent, its_probes = (
                    self.agent.load(rules, cwd),
                    self.probes.load(cwd, self.typed),
                )
            if earlier is None:
                files = self.contract.files()
                return prepare(contract, its_agent, job.goal, its_probes, options, files)
            return prepare_resume(earlier, its_agent, its_probes, options, contract=contract)

        return BatchSetup(rules, _setup_digest(rules, self.probes, policy), prepare_job)

    def _load(
        self, rules: Rules, cwd: Path, tracker: CoverageTracker | None
    ) -> tuple[Agent, Options]:
        agent = self.agent.load(rules, cwd)
        return agent, {**self.options, "narratia": self.proposer.load(cwd), "coverage": tracker}

    def _restore(self, stored: InvariantResult, probes: Probes) -> RestoredRun:
        """Declarations that are not given again are the run's."""
        given = self.contract
        source = given.load(list(probes)).contract if given.inputs or given.strict else given.text()
        options = Options(domain_packs=given.domain_packs)
        try:
            return restore_run(stored, probes, options, source)
        except CheckpointError as error:
            message = str(error).replace("replay()", "`replay`")
            raise InputError(message.replace("domain_packs", "--pack files")) from None


def _setup_digest(rules: Rules, probes: ProbeConfig, policy: PolicyOptions) -> str:
    """Of all that decides what `verified` means. The agent and the budgets do not."""
    contract = [rules.contract.digest, dataclasses.astuple(stored_settings(rules.contract))]
    sampling = [policy["stabilization_k"], policy["confirm_samples"], policy["flaky_threshold"]]
    return digest_of([contract, probes.meaning(), sampling])
