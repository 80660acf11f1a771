"""Makes the rules, the first state and the functions of the run that a `RunSpec` describes."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, cast

from .._agents.team import Team, check_owners
from .._contract import (
    Contract,
    Rules,
    as_contract,
    bind,
    check_rules,
    no_contract,
    probes_read,
    stored_settings,
    with_optional,
)
from .._core.calls import list_name
from .._core.resuming import check_supplied
from .._core.state import (
    NOT_JUDGED,
    ContractSlot,
    FilesSlot,
    MaskSlot,
    NarratiaSlot,
    ProbeSpec,
    SamplingSlot,
    State,
)
from .._coverage.tracker import tracker_state
from .._guards.runs import call_lists, guard_slot
from .._models.errors import CheckpointError, InputError, OptionError
from .._models.policy import DEFAULT_POLICY, PolicyOptions
from .._models.probe import Probe, StatefulProbe
from .._models.values import writable
from .._storage.store import backend_of
from .._storage.writing import check_writable
from .checking import Checker
from .judge_files import digest_of_content, digests, files_of
from .performing import Performer
from .probes import bind_probes, check_trusted_names, measured_names
from .spec import Options, RunSpec, check_arguments
from .trusted import hidden_names, trusted_slot, with_stored


@dataclass(slots=True)
class PreparedRun:
    spec: RunSpec
    options: Options
    """The spec's, checked."""
    rules: Rules
    state: State
    performer: Performer


def describe(spec: RunSpec, options: Options, stored: State | None = None) -> PreparedRun:
    """The run as if it were new. A stored one lends it what the caller need not give again."""
    check_arguments(spec)
    started_at = datetime.now(UTC)
    if stored is None:
        run_id = str(options.get("run_id") or os.urandom(8).hex())
        today = spec.run_date or started_at.date()
    else:
        run_id = stored.run_id
        today = stored.run_date
    policy = _policy(options, stored)
    probes = {name: Probe(probe) for name, probe in (spec.probes or {}).items()}
    checker = Checker(options.get("output"), options.get("checks") or {})
    rules, given = _rules(spec, options, stored, probes, checker, today)
    guard = options.get("guard")
    narratia = options.get("narratia")

    # A feature that the run does not use keeps its empty slot.
    slots: dict[str, Any] = {}
    bound: dict[str, Probe] = {}
    if probes:
        bound, specs = bind_probes(rules, probes, policy["stabilization_k"])
        slots["sampling"] = _sampling_slot(spec, specs)
    if probes or spec.snapshot is not None:
        slots["files"] = _files_slot(spec, probes)
    if given:
        slots["trusted"] = trusted_slot(rules, given)
    if checker.claims:
        slots["checking"] = checker.slot()
    if guard:
        session = options.get("session")
        if session is None and stored and stored.guard:
            session = stored.guard.session
        slots["guard"] = guard_slot(guard, rules, run_id, session, options.get("store"))
        if spec.turn:
            slots["guard"] = replace(slots["guard"], inherited=tuple(spec.turn.inherited))
    tracker = options.get("coverage")
    if tracker:
        slots["effects"] = tracker_state(tracker).effects.slot(run_id)
    if narratia is not None:
        slots["narratia"] = NarratiaSlot(has_proposer=True)
    if options.get("mask") or spec.mask_patterns or spec.mask_variables:
        has_option = bool(options.get("mask"))
        slots["mask"] = MaskSlot(has_option, tuple(spec.mask_patterns), tuple(spec.mask_variables))

    if isinstance(spec.agent, Team):
        if checker.type is not None:
            raise OptionError("A team answers with flat values, so it cannot have an output type.")
        check_owners(spec.agent, [name for name in rules.inputs if name not in rules.given], bound)
    path = options.get("save")
    if path:
        _check_save(Path(path), spec, options)
    for probe in probes.values():
        if "hidden" in probe.settings:
            _check_out_of_sight(probe, spec, options)
    state = State(
        run_id=run_id,
        run_date=today,
        policy=policy,
        started_at=started_at,
        duration=0.0,
        tags=dict(options.get("tags") or {}),
        goal=spec.goal and writable(spec.goal),
        change=spec.change,
        approval=options.get("approve"),
        is_turn=spec.turn is not None,
        progress=[NOT_JUDGED] * len(rules.claims),
        contract=ContractSlot(rules.contract.digest, stored_settings(rules.contract)),
        **slots,
    )
    performer = Performer(spec.agent, bound, checker, narratia, rules, policy["agent_timeout"])
    return PreparedRun(spec, options, rules, state, performer)


def _rules(
    spec: RunSpec,
    options: Options,
    stored: State | None,
    probes: Mapping[str, Probe],
    checker: Checker,
    today: date,
) -> tuple[Rules, Mapping[str, Any]]:
    """The contract, bound to all that supplies its inputs, and the given values among those."""
    if spec.contract is None:
        contract = no_contract()
    else:
        contract = as_contract(spec.contract, options.get("domain_packs"))
    measured = measured_names(contract, probes)
    given = options.get("given") or {}
    guard = options.get("guard")
    hidden = hidden_names(given)
    tools = guard.tools if guard else None
    if stored:
        given = with_stored(given, stored, contract)
        check_supplied(stored, contract, [*measured, *given], hidden)
        tools = _tools_again(stored, contract, tools)
    trusted = (*given, *call_lists(contract, (*measured, *given), tools))
    if checker.type is not None:
        contract = with_optional(contract, checker.implied_optional((*measured, *trusted)))
    rules = bind(contract, measured, today, trusted, hidden)
    check_trusted_names(rules)
    check_rules(rules)
    return rules, given


def _policy(options: Options, stored: State | None) -> PolicyOptions:
    earlier = stored.policy if stored else DEFAULT_POLICY
    policy: dict[str, Any] = dict(earlier)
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
    # Given the earlier run's samples and states, the baseline phase has nothing left to measure.
    return SamplingSlot(
        probes, baseline=spec.baseline.samples, probe_states=spec.baseline.probe_states
    )


def _files_slot(spec: RunSpec, probes: Mapping[str, Probe]) -> FilesSlot:
    pinned = {}
    if any(map(_guards_judge, probes.values())):
        pinned = digests(_rule_files(spec))
    for path, content in spec.earlier.items():
        pinned[path] = ""
        if content is not None:
            pinned[path] = digest_of_content(path, content)
    watched_tree = spec.baseline.watched_tree if spec.baseline else {}
    return FilesSlot(pinned, watched_tree, spec.snapshot)


def _guards_judge(probe: Probe) -> bool:
    if isinstance(probe.fn, StatefulProbe):
        return probe.fn.guards_judge
    return bool(probe.files)


def _rule_files(spec: RunSpec) -> Sequence[str | os.PathLike[str]]:
    if spec.rule_files is not None:
        return spec.rule_files
    return files_of(spec.contract, spec.options.get("domain_packs"))


def _check_out_of_sight(probe: Probe, spec: RunSpec, options: Options) -> None:
    """A run's result names its hidden tests, and so does the state that a resume needs."""
    # It brings in git, which most runs never need.
    from .._worktree.view import top_of

    database = options.get("store")
    places: list[str | os.PathLike[str] | None] = [options.get("save")]
    if database:
        places += backend_of(database).files()
    places += [store.path for store in spec.stores]
    top = top_of(Path(probe.folder or "").resolve())
    for place in places:
        if place and Path(place).resolve().is_relative_to(top):
            raise OptionError(
                f"{place} would name the hidden tests, and lies where the agent works. "
                f"Keep it outside {top}."
            )


def _check_save(path: Path, spec: RunSpec, options: Options) -> None:
    """A slip in `save` must not overwrite a file that the run reads."""
    store = options.get("store")
    read = [Path(file) for file in _rule_files(spec)]
    if store:
        read += backend_of(store).files()
    try:
        check_writable(path, keep=read)
    except InputError as error:
        raise OptionError(f"save: {error}") from None
