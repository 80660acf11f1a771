"""How a `Config` becomes a new run, a resumed one or a batch.

Preparing one imports the user's modules and reads their files.
"""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from .._contract import Contract, Rules, stored_settings
from .._coverage.tracker import CoverageTracker
from .._formats.checkpoint import load
from .._models.errors import CheckpointError, InputError
from .._models.exchange import Agent
from .._models.probe import Probe
from .._models.result import InvariantResult
from .._models.values import normalize_key
from .._runtime.checking import given_names
from .._runtime.jobs import BatchJob, digest_of
from .._runtime.setup import Options, Setup, prepare, prepare_restored, restore_run
from .coverage import import_tracker
from .probe_files import ProbeFiles

if TYPE_CHECKING:
    from .model import Config

TrackerLoader = Callable[[Contract, Sequence[str]], CoverageTracker | None]
"""Finds the tracker for a contract and the names of its probes."""


def load_probes(config: "Config", cwd: Path) -> dict[str, Probe]:
    return {name: table.load(name, cwd) for name, table in config.probes.items()}


def load_rules(config: "Config", probes: Mapping[str, Probe], options: Options) -> Rules:
    names, hidden = given_names(options.get("given"))
    contract = dataclasses.replace(config._contract(), given=names, hidden=hidden)
    return contract.load_for(probes, options.get("output"))


def prepare_run(
    config: "Config",
    cwd: Path,
    given: Options,
    load_tracker: TrackerLoader | None = None,
    agent: Agent | None = None,
) -> Setup:
    """The `given` options and `agent` override the config's."""
    probes = load_probes(config, cwd)
    rules = load_rules(config, probes, given := config._data() | given)
    options = _options(config, rules, cwd, given, load_tracker)
    agent = _agent(config, rules, cwd, options) if agent is None else agent
    setup = prepare(rules.contract, agent, config.goal, probes, options, config._judge_files())
    return dataclasses.replace(setup, mask=config.mask.load(), watch=ProbeFiles.of(config, cwd))


def prepare_resumed(
    config: "Config",
    cwd: Path,
    given: Options,
    load_tracker: TrackerLoader | None,
    stored: InvariantResult,
    hint: str | None,
    more_cycles: int | None,
    agent: Agent | None = None,
) -> Setup:
    """Declarations that are not given again are the run's."""
    probes, contract = load_probes(config, cwd), config._contract()
    given = config._data() | given
    source: Contract | str
    if contract.inputs or contract.strict:
        typed = set(map(normalize_key, contract.given))
        kept = [n for n in load(stored.resume_state).given if normalize_key(n) not in typed]
        contract = dataclasses.replace(contract, given=(*contract.given, *kept))
        source = contract.load_for(probes, given.get("output")).contract
    else:
        source = contract.text()
    own = Options(domain_packs=contract.domain_packs, given=given.get("given"))
    try:
        restored = restore_run(stored, probes, own, source)
    except CheckpointError as error:
        message = str(error).replace("replay()", "`replay`")
        raise InputError(
            message.replace("domain_packs", "--pack files").replace(
                "as Hidden", "with --given-hidden"
            )
        ) from None
    options = _options(config, restored.rules, cwd, given, load_tracker)
    agent = _agent(config, restored.rules, cwd, options) if agent is None else agent
    setup = prepare_restored(restored, agent, options, hint, more_cycles)
    return dataclasses.replace(setup, mask=config.mask.load(), watch=ProbeFiles.of(config, cwd))


class BatchSetup(NamedTuple):
    rules: Rules
    digest: str
    prepare_job: Callable[[BatchJob, InvariantResult | None], Setup]


def prepare_batch(
    config: "Config", base: Path, given: Options, tracker: str | None, meaning: Mapping[str, Any]
) -> BatchSetup:
    """`meaning` is the probes' description, as far as it decides what a pass means."""
    probes = load_probes(config, base)
    rules = load_rules(config, probes, given := config._data() | given)
    options = _options(config, rules, base, given, None)
    contract, agent, mask = rules.contract, _agent(config, rules, base, options), config.mask.load()
    if tracker is not None:
        options["coverage"] = import_tracker(tracker)
    prefix, store = options.pop("run_id"), options["store"]
    if store:
        store._database().open()
    # What would fail every job is refused once, here.
    state = prepare(contract, agent, None, probes, options).state
    policy = state.policy

    def prepare_job(job: BatchJob, earlier: InvariantResult | None) -> Setup:
        its_agent, its_probes = agent, probes
        if (cwd := base / job.cwd) != base:
            if not os.path.isdir(cwd):
                raise InputError(f'"cwd": there is no folder {job.cwd}.')
            its_agent, its_probes = config.agent.load(rules, cwd), load_probes(config, cwd)
        run_id = prefix and f"{prefix}/{job.id}"
        if earlier is None and run_id and store:
            # A batch that was stopped has left the runs that were under way in the store.
            left = store._fetch(str(run_id))
            earlier = (
                left if left is not None and not left.finished and left.goal == job.goal else None
            )
        if earlier is None:
            files, own = config._judge_files(), options | Options(run_id=run_id)
            setup = prepare(contract, its_agent, job.goal, its_probes, own, files)
        else:
            restored = restore_run(earlier, its_probes, options, contract)
            setup = prepare_restored(restored, its_agent, options, None, None)
        return dataclasses.replace(setup, mask=mask, watch=ProbeFiles.of(config, cwd))

    # Of all that decides what `verified` means. The agent and the budgets do not.
    sampling = [policy["stabilization_k"], policy["confirm_samples"], policy["flaky_threshold"]]
    settings = dataclasses.astuple(stored_settings(contract))
    # Settings that came later count only where they are used, so that earlier output still fits.
    rule_book = [contract.digest, settings if any(settings[3:]) else settings[:3]]
    # A hidden value has no digest, so the worker judges again each result that rests on one.
    data = [state.given, state.hidden, config.output, state.output_schema]
    decisive = [rule_book, meaning, sampling, *([data] if any(data) else [])]
    return BatchSetup(rules, digest_of(decisive), prepare_job)


def _options(
    config: "Config", rules: Rules, cwd: Path, given: Options, load_tracker: TrackerLoader | None
) -> Options:
    tracker = load_tracker and load_tracker(rules.contract, list(rules.probes.values()))
    loaded = {"narratia": config.narratia.load(cwd), "coverage": tracker}
    return cast(Options, {**config.policy, **loaded, **given, **config._labels(given)})


def _agent(config: "Config", rules: Rules, cwd: Path, options: Options) -> Agent:
    config.agent.check_budget(options)
    return config.agent.load(rules, cwd)
