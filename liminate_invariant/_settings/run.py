"""How `Settings` become the `RunSpec` of a new run or a resumed one.

That imports the user's modules and reads their files.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from .._contract import Contract, Rules
from .._coverage.tracker import CoverageTracker
from .._guards.runs import loses_requests
from .._models.errors import InputError
from .._models.exchange import Agent, AgentTask
from .._models.probe import Probe
from .._models.result import InvariantResult
from .._models.values import normalize_key
from .._runtime.prepare import compare
from .._runtime.spec import Options, Resume, RunSpec, check_options
from .._runtime.trusted import hidden_names
from .._storage.checkpoints import load
from .contract import ContractConfig
from .model import Settings
from .probes import SuiteTable, with_editable

HOW_TO_ACCEPT = (
    'If it is the code under test, a person gives the probe protect = ["!{path}"], or '
    "--protect {exempt}."
)

TrackerLoader = Callable[[Contract, Sequence[str]], CoverageTracker | None]
"""Finds the tracker for a contract and the names of its probes."""


def load_probes(config: Settings, cwd: Path) -> dict[str, Probe]:
    # What a suite allows to be edited may be among another probe's files too.
    editable: list[str] = []
    for table in config.probes.values():
        if isinstance(table, SuiteTable):
            editable += table.editable or ()
    probes = {}
    for name, table in config.probes.items():
        if not isinstance(table, SuiteTable):
            table = with_editable(table, editable)
        probes[name] = table.load(name, cwd)
    return probes


def load_rules(config: Settings, probes: Mapping[str, Probe], options: Options) -> Rules:
    return _rules(config.contract_source(), probes, options)


def _rules(
    contract: ContractConfig,
    probes: Mapping[str, Probe],
    options: Options,
    stored_names: Sequence[str] = (),
) -> Rules:
    """`stored_names` are those of the given values that a stored run holds."""
    checked = check_options(options)
    given = checked.get("given") or {}
    guard = checked.get("guard")
    typed = set(map(normalize_key, given))
    kept = [name for name in stored_names if normalize_key(name) not in typed]
    calls: tuple[str, ...] = ()
    if guard:
        calls = contract.lists_of_calls([*probes, *given], guard.tools)
    names = (*given, *filter(contract.reads, kept), *calls)
    contract = replace(contract, given=names, hidden=hidden_names(given))
    return contract.load_for(probes, options.get("output"))


def describe_run(
    config: Settings,
    cwd: Path,
    given: Options,
    load_tracker: TrackerLoader | None = None,
    agent: Agent | None = None,
) -> tuple[RunSpec, Rules]:
    """The `given` options and `agent` override the config's."""
    if agent is None:
        config.import_guarded_agent()
    probes = load_probes(config, cwd)
    options = config.run_options(given)
    rules = load_rules(config, probes, options)
    spec = RunSpec(rules.contract, _unasked, config.goal, probes, options)
    return _completed(spec, config, rules, cwd, load_tracker, agent), rules


def describe_resume(
    config: Settings,
    cwd: Path,
    given: Options,
    resume: Resume,
    load_tracker: TrackerLoader | None = None,
    agent: Agent | None = None,
) -> RunSpec:
    """Declarations that are not given again are the run's."""
    if agent is None:
        config.import_guarded_agent()
    probes = load_probes(config, cwd)
    options = config.run_options(given)
    contract = config.contract_source()
    source: Contract | str
    if contract.inputs or contract.strict is not None:
        assert isinstance(resume.checkpoint, InvariantResult)
        stored_names = list(load(resume.checkpoint.resume_state).trusted.given)
        source = _rules(contract, probes, options, stored_names).contract
    else:
        source = contract.text()
        options["domain_packs"] = contract.domain_packs
    spec = RunSpec(source, _unasked, None, probes, options, resume)
    rules = compare(spec, resume).described.rules
    return _completed(spec, config, rules, cwd, load_tracker, agent)


def for_a_command(spec: RunSpec) -> RunSpec:
    """A command's process ends with its run, and its guard's memory with it."""
    if loses_requests(spec.options.get("guard"), spec.options.get("store")):
        raise InputError(
            "the guard has a rule with approve_if, and without a store its requests would be lost "
            "when this command ends.\n"
            "hint: give --store, and decide with `approvals`."
        )
    return replace(spec, ends_process=True)


def _unasked(task: AgentTask) -> None:
    """Stands in for the agent until the rules are known, against which the real one is checked."""
    raise AssertionError("This agent is never asked.")


def _completed(
    spec: RunSpec,
    config: Settings,
    rules: Rules,
    cwd: Path,
    load_tracker: TrackerLoader | None,
    agent: Agent | None,
) -> RunSpec:
    """The spec with its agent, proposer and tracker, and the files that must stay unchanged."""
    loaded: dict[str, object] = {"narratia": config.narratia.load(cwd)}
    if load_tracker:
        tracker = load_tracker(rules.contract, list(rules.probes.values()))
        if tracker:
            loaded["coverage"] = tracker
    options = cast(Options, {**loaded, **spec.options})
    if agent is None:
        config.agent.check_budget(options)
        agent = config.agent.load(rules, cwd)
    return replace(
        spec,
        agent=agent,
        options=options,
        rule_files=config.judge_files(),
        mask_patterns=config.mask.storable(),
        mask_variables=config.mask.env,
        how_to_accept=HOW_TO_ACCEPT,
    )
