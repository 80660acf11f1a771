"""Checks a caller's arguments and gathers them, before anything runs."""

import contextlib
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Generic, NamedTuple

from typing_extensions import TypeForm

from .._agents.team import Team
from .._contract import (
    Contract,
    ContractSource,
    Rules,
    as_contract,
    bind,
    load_packs,
    no_contract,
    stored_settings,
    with_optional,
)
from .._core.messages import Proceed, Resumed
from .._core.state import State
from .._coverage.tracker import CoverageTracker
from .._effects.guard import Guard
from .._effects.runs import call_lists, check_guard, join, lists_again
from .._formats.checkpoint import check_fits, restore
from .._models.errors import CheckpointError, OptionError, did_you_mean
from .._models.exchange import Agent
from .._models.labels import RunId, check_run_id, check_tags
from .._models.policy import PolicyOptions, check_count, check_flag, make_policy
from .._models.probe import Probe
from .._models.reports import CycleReport
from .._models.result import InvariantResult, JudgedChange, OutputT
from .._models.values import normalize_key, writable
from .._narratia.proposer import Narratia
from .._storage.store import BaseStore
from .._support.clock import utc_today
from .._support.masking import Mask
from .checking import (
    Checker,
    Checks,
    Given,
    check_secrets,
    given_again,
    given_names,
    implied_optional,
    take_given,
)
from .judge_files import Watch, digests, files_of
from .probes import Probes, as_before, bind_probes, check_probes, measured_names
from .storing import latest_copy


class Options(PolicyOptions, Generic[OutputT], total=False):
    """The keyword arguments of every entry point."""

    output: TypeForm[OutputT] | None
    given: Given | None
    checks: Checks | None
    domain_packs: Iterable[Any] | None
    narratia: Narratia | None
    coverage: CoverageTracker | None
    guard: Guard | None
    session: str | None
    on_cycle: Callable[[CycleReport], object] | None
    log_values: bool
    store: BaseStore | None
    tags: Mapping[str, str] | None
    run_id: RunId | None


_OPTION_NAMES = Options.__optional_keys__
_POLICY_NAMES = PolicyOptions.__optional_keys__


@dataclass(frozen=True, slots=True)
class Setup:
    rules: Rules
    state: State
    agent: Agent
    probes: dict[str, Probe]
    options: Options
    first: Proceed | Resumed
    checker: Checker
    save: Callable[[InvariantResult], object] | None = None
    """Called, and awaited if need be, with the unfinished result: at the run's start, after each
    cycle, and if the run is cancelled. What it raises ends the run."""
    mask: Mask | None = None
    change: JudgedChange | None = None
    """What `verify` judges, for the result to carry."""
    watch: Watch | None = None


def prepare(
    contract: ContractSource | None,
    agent: Agent,
    goal: str | None,
    probes: Probes | None,
    options: Options,
    files: Iterable[os.PathLike[str]] | None = None,
) -> Setup:
    """`files` are those that the contract and its packs came from, if they do not show that."""
    tuning = check_options(options)
    policy = make_policy(**tuning)
    goal = check_goal(goal)
    given = check_probes(probes)
    today = utc_today()
    compiled = (
        no_contract() if contract is None else as_contract(contract, options.get("domain_packs"))
    )
    measured, (trusted, hidden) = measured_names(compiled, given), given_names(options.get("given"))
    guard = options.get("guard")
    trusted += call_lists(compiled, (*measured, *trusted), guard.tools if guard else None)
    compiled = with_optional(
        compiled, implied_optional(options.get("output"), (*measured, *trusted))
    )
    rules = bind(compiled, measured, today, trusted, hidden)
    state = State(
        run_id=_given_id(options) or os.urandom(8).hex(),
        run_date=today,
        started_at=datetime.now(UTC),
        duration=0.0,
        policy=policy,
        digest=rules.contract.digest,
        recipe=stored_settings(rules.contract),
        goal=goal,
    )
    if any(getattr(probe.fn, "guards_judge", False) for probe in given.values()):
        paths = files_of(compiled, options.get("domain_packs")) if files is None else files
        state.judge_files = digests(paths)
    return assemble(rules, state, agent, given, options, Proceed())


def assemble(
    rules: Rules,
    state: State,
    agent: Agent,
    probes: dict[str, Probe],
    options: Options,
    first: Proceed | Resumed,
) -> Setup:
    """Joins the caller's functions to a new or a restored state."""
    if not callable(agent):
        raise OptionError(f"The agent must be a function, not {type(agent).__name__}.")
    bound, specs = bind_probes(rules, probes, state.policy["stabilization_k"])
    if isinstance(agent, Team):
        if options.get("output") is not None:
            raise OptionError("A team answers with flat values, so it cannot have an output type.")
        agent._check([name for name in rules.inputs if name not in rules.given], bound)
    state.probes = as_before(state.probes, specs)
    state.tags |= check_tags(options.get("tags"))
    state.has_proposer = options.get("narratia") is not None
    join(rules, state, options.get("guard"), options.get("session"))
    take_given(rules, state, options.get("given") or {})
    check_secrets(rules, state)
    checker = Checker(rules, state, options.get("output"), options.get("checks"))
    return Setup(rules, state, agent, bound, options, first, checker)


def check_options(options: Options) -> dict[str, Any]:
    """Those of the options that are for `make_policy`, which checks their values."""
    for name in options.keys() - _OPTION_NAMES:
        if name in ("goal", "probes"):
            raise OptionError(f"{name} belongs to one run, and is given where that run begins.")
        known = [*_OPTION_NAMES, "goal", "probes"]
        raise OptionError(f"There is no option {name!r}.{did_you_mean(name, known)}")
    check_flag("log_values", options.get("log_values", False))
    check_guard(options.get("guard"), options.get("session"))
    if not isinstance(options.get("store"), BaseStore | None):
        raise OptionError('store must be a Store, such as Store("runs.db").')
    check_tags(options.get("tags"))
    observer = options.get("on_cycle")
    if observer is not None and not callable(observer):
        raise OptionError(f"on_cycle must be a function, not {type(observer).__name__}.")
    if not isinstance(options.get("coverage"), CoverageTracker | None):
        raise OptionError(
            "coverage must be a CoverageTracker, such as CoverageTracker.from_contract(...)."
        )
    narratia = options.get("narratia")
    if narratia is not None and not callable(getattr(narratia, "generalize", None)):
        raise OptionError(
            "narratia needs a generalize method. Wrap a function in NarratiaReference."
        )
    return {name: value for name, value in options.items() if name in _POLICY_NAMES}


def _given_id(options: Options) -> str | None:
    run_id = options.get("run_id")
    return None if run_id is None else check_run_id(run_id)


def check_goal(goal: str | None) -> str | None:
    if goal is not None and not isinstance(goal, str):
        raise OptionError(f"goal must be text, not {type(goal).__name__}.")
    return goal and writable(goal)


def prepare_resume(
    checkpoint: object,
    agent: Agent,
    probes: Probes | None,
    options: Options,
    *,
    contract: ContractSource | None = None,
    hint: str | None = None,
    more_cycles: int | None = None,
) -> Setup:
    if isinstance(store := options.get("store"), BaseStore):
        checkpoint = latest_copy(store, checkpoint)
    restored = restore_run(checkpoint, probes, options, contract)
    return prepare_restored(restored, agent, options, hint, more_cycles)


class RestoredRun(NamedTuple):
    rules: Rules
    state: State
    probes: dict[str, Probe]


def restore_run(
    checkpoint: object, probes: Probes | None, options: Options, contract: ContractSource | None
) -> RestoredRun:
    """A stored run, once the contract and the probes are known to be its own."""
    text, state = restore(checkpoint)
    check_options(options)
    if _given_id(options) not in (None, state.run_id):
        raise CheckpointError(f"The run's id is {state.run_id!r}, and cannot be changed.")
    given = check_probes(probes)
    compiled = _same_contract(
        text if contract is None else contract, state, options.get("domain_packs")
    )
    # Without its probe, a name would be the agent's to vouch for.
    names = measured_names(compiled, given)
    if missing := [n for n in state.probes if normalize_key(n) not in map(normalize_key, names)]:
        raise CheckpointError(f"The run had probes that are not given: {', '.join(missing)}.")
    trusted, hidden = given_again(state, options.get("given"))
    trusted += lists_again(compiled, state, options.get("guard"))
    rules = bind(compiled, names, state.run_date, trusted, hidden)
    if added := sorted(rules.probes.keys() - state.probes.keys()):
        raise CheckpointError(f"The run had no probe for: {', '.join(added)}.")
    check_fits(rules, state)
    return RestoredRun(rules, state, given)


def prepare_restored(
    restored: RestoredRun, agent: Agent, options: Options, hint: str | None, more_cycles: int | None
) -> Setup:
    rules, state, probes = restored
    # Without it, a total that fell short would go unjudged, and the run would converge.
    if state.ledger.surfaces and options.get("coverage") is None:
        raise CheckpointError("The run made guarded calls. Give its coverage tracker again.")
    renewed = _renew(state, check_options(options), hint, more_cycles)
    return assemble(rules, state, agent, probes, options, Resumed(renewed))


def _same_contract(source: ContractSource, state: State, domain_packs: Any) -> Contract:
    contract = None
    if source == "":
        contract = no_contract()
    elif isinstance(source, Contract):
        contract = with_optional(as_contract(source, domain_packs), state.recipe.implied)
    else:
        packs = load_packs(domain_packs)
        if tuple(pack.fingerprint for pack in packs) != state.recipe.packs:
            names = ", ".join(pack.rpartition(" ")[0] for pack in state.recipe.packs) or "none"
            raise CheckpointError(f"Give the same domain_packs as the run had: {names}.")
        # Stored declarations that no longer fit the text show that it has changed.
        with contextlib.suppress(OptionError):
            contract = state.recipe.compile(source, packs)
    if contract is None or (contract.digest, stored_settings(contract)) != (
        state.digest,
        state.recipe,
    ):
        raise CheckpointError(
            "The contract has changed since the checkpoint was made, so its verdicts no longer "
            "hold. Start a new run, or see what the change does with replay()."
        )
    return contract


def _renew(state: State, tuning: dict[str, Any], hint: str | None, more: int | None) -> bool:
    """Apply the caller's changes, and say whether they give escalated claims another chance."""
    if hint is not None and not (isinstance(hint, str) and hint.strip()):
        raise OptionError("hint must be some text.")
    if more is not None and "max_cycles" in tuning:
        raise OptionError("Give more_cycles or max_cycles, not both.")
    done, allowed = len(state.history), state.policy["max_cycles"]
    if more is not None:
        tuning["max_cycles"] = done + check_count("more_cycles", more, least=1)
    elif hint is not None:
        tuning.setdefault("max_cycles", max(allowed, done + 1))
    state.policy = make_policy(**state.policy | tuning)
    state.hint = state.hint if hint is None else writable(hint)
    return hint is not None or more is not None or state.policy["max_cycles"] > allowed
