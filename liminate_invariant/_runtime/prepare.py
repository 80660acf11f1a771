"""`prepare`: checks a `RunSpec`, and makes the state and the functions that its run needs.

A resume is described just as a new run is. The stored run then goes on under that description, if
the two have the same judge or the caller accepts the difference.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple, cast

from .._agents.team import Team
from .._contract import (
    Contract,
    ContractSource,
    Rules,
    as_contract,
    bind,
    load_packs,
    no_contract,
    probes_read,
    stored_settings,
    with_optional,
)
from .._core import fingerprint
from .._core.calls import list_name
from .._core.consistency import check_history, check_progress
from .._core.resuming import Renewal, check_sources, continued
from .._core.state import (
    NOT_JUDGED,
    ContractSlot,
    FilesSlot,
    NarratiaSlot,
    ProbeSpec,
    SamplingSlot,
    State,
)
from .._effects.runs import call_lists, guard_slot
from .._models.errors import CheckpointError, ContractError, OptionError
from .._models.policy import DEFAULT_POLICY, PolicyOptions
from .._models.probe import Probe, StatefulProbe
from .._models.values import writable
from .._storage.checkpoints import restore
from .._storage.sql import latest_copy
from .checking import Checker
from .judge_files import digests, files_of
from .performing import Performer
from .probes import bind_probes, measured_names
from .spec import Options, Resume, RunSpec, check_arguments, check_options
from .trusted import hidden_names, secrets_differ, trusted_slot, with_stored


@dataclass(slots=True)
class PreparedRun:
    spec: RunSpec
    options: Options
    """The spec's, checked."""
    rules: Rules
    state: State
    performer: Performer


def prepare(spec: RunSpec) -> PreparedRun:
    """Whatever is wrong with a run is raised here, before its agent is called."""
    if spec.resume is None:
        run = _described(spec, check_options(spec.options), None)
        run.performer.checker.check_names(run.rules)
        return run
    stored, run, found = compare(spec, spec.resume)
    if found and not spec.resume.accept_changes:
        raise fingerprint.refusal(found)
    return _resumed(run, stored, spec.resume, found)


def _described(spec: RunSpec, options: Options, stored: State | None) -> PreparedRun:
    """The run as if it were new. A stored one lends it what the caller need not give again."""
    check_arguments(spec)
    started_at = datetime.now(UTC)
    today = stored.run_date if stored else spec.run_date or started_at.date()
    run_id = stored.run_id if stored else str(options.get("run_id") or os.urandom(8).hex())
    policy = _policy(options, stored)
    probes = {name: Probe(probe) for name, probe in (spec.probes or {}).items()}
    checker = Checker(options.get("output"), options.get("checks") or {})
    given = options.get("given") or {}
    guard, narratia = options.get("guard"), options.get("narratia")

    if spec.contract is None:
        contract = no_contract()
    else:
        contract = as_contract(spec.contract, options.get("domain_packs"))
    measured = measured_names(contract, probes)
    tools = guard.tools if guard else None
    if stored:
        check_sources(stored, contract, [*measured, *given], hidden_names(given))
        given = with_stored(given, stored, contract)
        tools = _tools_again(stored, contract, tools)
    trusted = (*given, *call_lists(contract, (*measured, *given), tools))
    if checker.type is not None:
        contract = with_optional(contract, checker.implied_optional((*measured, *trusted)))
    rules = bind(contract, measured, today, trusted, hidden_names(given))

    # A feature that the run does not use keeps its empty slot.
    slots: dict[str, Any] = {}
    bound: dict[str, Probe] = {}
    if probes:
        bound, specs = bind_probes(rules, probes, policy["stabilization_k"])
        slots["sampling"] = _sampling_slot(spec, specs)
    if probes or spec.sources is not None:
        slots["files"] = _files_slot(spec, contract, probes)
    if given:
        slots["trusted"] = trusted_slot(rules, given)
    if checker.claims:
        slots["checking"] = checker.slot()
    if guard:
        session = options.get("session")
        if session is None and stored and stored.guard:
            session = stored.guard.session
        slots["guard"] = guard_slot(guard, rules, run_id, session)
    if narratia is not None:
        slots["narratia"] = NarratiaSlot(has_proposer=True)
    if isinstance(spec.agent, Team):
        if checker.type is not None:
            raise OptionError("A team answers with flat values, so it cannot have an output type.")
        spec.agent._check([name for name in rules.inputs if name not in rules.given], bound)
    state = State(
        run_id=run_id,
        run_date=today,
        policy=policy,
        started_at=started_at,
        duration=0.0,
        tags=dict(options.get("tags") or {}),
        goal=spec.goal and writable(spec.goal),
        change=spec.change,
        progress=[NOT_JUDGED] * len(rules.claims),
        contract=ContractSlot(contract.digest, stored_settings(contract)),
        **slots,
    )
    performer = Performer(spec.agent, bound, checker, narratia, rules, policy["agent_timeout"])
    return PreparedRun(spec, options, rules, state, performer)


def _policy(options: Options, stored: State | None) -> PolicyOptions:
    policy: dict[str, Any] = dict(DEFAULT_POLICY)
    if stored:
        policy.update(stored.policy)
    for name, value in options.items():
        if name in policy:
            policy[name] = value
    return cast(PolicyOptions, policy)


def _tools_again(stored: State, contract: Contract, tools: list[str] | None) -> list[str] | None:
    """Only a tool that the guard had from the start, and still has, has all of its calls listed."""
    if stored.guard is None:
        return tools
    if tools is None:
        raise CheckpointError("The run had a guard. Give it again.")
    lost = [list_name(tool) for tool in stored.guard.tools if tool not in tools]
    for name in probes_read(contract, lost):
        raise CheckpointError(f"The run reads {name}, but this guard has no such tool.")
    return [tool for tool in stored.guard.tools if tool in tools]


def _sampling_slot(spec: RunSpec, probes: dict[str, ProbeSpec]) -> SamplingSlot:
    if spec.baseline is None:
        return SamplingSlot(probes)
    # With these, the baseline phase has nothing left to measure.
    return SamplingSlot(
        probes, baseline=spec.baseline.samples, probe_states=spec.baseline.probe_states
    )


def _files_slot(spec: RunSpec, contract: Contract, probes: Mapping[str, Probe]) -> FilesSlot:
    pinned = {}
    if any(isinstance(p.fn, StatefulProbe) and p.fn.guards_judge for p in probes.values()):
        paths = spec.rule_files
        if paths is None:
            paths = files_of(contract, spec.options.get("domain_packs"))
        pinned = digests(paths)
    watched_tree = spec.baseline.watched_tree if spec.baseline else {}
    return FilesSlot(pinned, watched_tree, spec.sources)


class Comparison(NamedTuple):
    stored: State
    described: PreparedRun
    """As if it were a new run."""
    differences: list[str]
    """Between their judges."""


def compare(spec: RunSpec, resume: Resume) -> Comparison:
    options, checkpoint = check_options(spec.options), resume.checkpoint
    if store := options.get("store"):
        checkpoint = latest_copy(store, checkpoint)
    text, stored = restore(checkpoint)
    check_history(stored, stored.history)
    if options.get("run_id") not in (None, stored.run_id):
        raise CheckpointError(f"The run's id is {stored.run_id!r}, and cannot be changed.")

    source = text if spec.contract is None else spec.contract
    contract = _declared_as_stored(source, stored.contract, options, resume)
    try:
        run = _described(replace(spec, contract=contract), options, stored)
    except (ContractError, OptionError):
        # That the probes or the values do not fit another contract would only mislead.
        now = ContractSlot(contract.digest, stored_settings(contract))
        changed = list(fingerprint.contract_differences(stored.contract, now))
        if changed and not resume.accept_changes:
            raise fingerprint.refusal(changed) from None
        raise

    found = [*fingerprint.differences(stored, run.state), *_other_folders(stored, run.state)]
    if not found:
        check_progress(run.rules, stored)
        if secrets_differ(run.rules, stored, run.state.trusted):
            found.append("A hidden value is not the one that the run had.")
    return Comparison(stored, run, found)


def _declared_as_stored(
    source: ContractSource, stored: ContractSlot, options: Options, resume: Resume
) -> Contract:
    """A `Contract` says for itself how it is to be read, but a text is read as the run's was."""
    if isinstance(source, Contract):
        return source
    if source == "":
        return no_contract()
    packs = load_packs(options.get("domain_packs"))
    recipe = replace(stored.recipe, packs=tuple(pack.fingerprint for pack in packs), implied=())
    changed = list(fingerprint.contract_differences(stored, replace(stored, recipe=recipe)))
    if changed and not resume.accept_changes:
        raise fingerprint.refusal(changed)
    try:
        return recipe.compile(source, packs)
    except OptionError as error:
        if not resume.accept_changes:
            raise fingerprint.refusal([fingerprint.CONTRACT_CHANGED]) from None
        raise OptionError(
            f"The run's declarations do not fit the new contract: {error} Declare its inputs anew."
        ) from None


def _other_folders(stored: State, fresh: State) -> Iterator[str]:
    """Where the old folder is gone, the project has been moved, and is still the same one."""
    for name, now in fresh.sampling.probes.items():
        was = stored.sampling.probes.get(name)
        if (
            was
            and was.folder
            and now.folder not in (None, was.folder)
            and os.path.isdir(was.folder)
        ):
            yield f"The probe {name} measured {was.folder}, and would now measure {now.folder}."


def _resumed(run: PreparedRun, stored: State, resume: Resume, found: list[str]) -> PreparedRun:
    # Without it, a total that fell short would go unjudged, and the run would converge.
    if stored.effects.surfaces and run.options.get("coverage") is None:
        raise CheckpointError("The run made guarded calls. Give its coverage tracker again.")
    checker = run.performer.checker
    checker.check_names(run.rules)
    hint = resume.hint and writable(resume.hint)
    renewal = Renewal(hint, resume.more_cycles, found if resume.accept_changes else None)
    state = continued(stored, run.state, run.rules, renewal)
    check_progress(run.rules, state)
    checker.last_output(state)
    return replace(run, state=state)
