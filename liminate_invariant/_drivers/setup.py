"""Checks a caller's arguments and gathers them, before anything runs."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from .._contract import ContractSource, Rules, as_contract, bind, recipe_of, texts_met
from .._core.messages import Proceed, Resumed
from .._core.state import State
from .._coverage.tracker import CoverageTracker
from .._models.errors import OptionError, did_you_mean
from .._models.exchange import Agent
from .._models.policy import Policy, PolicyOptions, check_flag
from .._models.probe import Probe
from .._models.reports import CycleReport
from .._models.values import writable
from .._narratia.protocol import Narratia
from .._parts.clock import utc_today
from .._parts.perform import describe_probe
from .._parts.team import Team

Probes = Mapping[str, Probe | Callable[..., Any]]


class Options(PolicyOptions, total=False):
    """The keyword arguments of every entry point."""

    domain_packs: Iterable[Any] | None
    narratia: Narratia | None
    coverage: CoverageTracker | None
    on_cycle: Callable[[CycleReport], object] | None
    log_values: bool


_OPTION_NAMES = Options.__optional_keys__
_POLICY_NAMES = PolicyOptions.__optional_keys__
_DEFAULT_POLICY = Policy()


@dataclass(frozen=True, slots=True)
class Setup:
    rules: Rules
    state: State
    agent: Agent
    probes: dict[str, Probe]
    options: Options
    first: Proceed | Resumed


def prepare(
    contract: ContractSource,
    agent: Agent,
    goal: str | None,
    probes: Probes | None,
    options: Options,
) -> Setup:
    tuning = check_options(options)
    policy = Policy(**tuning) if tuning else _DEFAULT_POLICY
    goal = check_goal(goal)
    given = check_probes(probes)
    today = utc_today()
    rules = bind(as_contract(contract, options.get("domain_packs")), tuple(given), today)
    state = State(
        run_id=os.urandom(8).hex(),
        run_date=today,
        policy=policy,
        digest=rules.contract.digest,
        recipe=recipe_of(rules.contract),
        goal=goal,
    )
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
    bound = {name: probes[spelling] for name, spelling in rules.probes.items()}
    for name, probe in bound.items():
        check_outcomes(rules, name, probe.outcomes)
    if isinstance(agent, Team):
        agent._check(rules.inputs, bound)
    state.probes = {name: describe_probe(name, probe) for name, probe in bound.items()}
    state.has_proposer = options.get("narratia") is not None
    return Setup(rules, state, agent, bound, options, first)


def check_options(options: Options) -> dict[str, Any]:
    """Those of the options that are a `Policy`'s, which checks their values."""
    for name in options.keys() - _OPTION_NAMES:
        if name in ("goal", "probes"):
            raise OptionError(f"{name} belongs to one run, and is given where that run begins.")
        known = [*_OPTION_NAMES, "goal", "probes"]
        raise OptionError(f"There is no option {name!r}.{did_you_mean(name, known)}")
    check_flag("log_values", options.get("log_values", False))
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


def check_goal(goal: str | None) -> str | None:
    if goal is not None and not isinstance(goal, str):
        raise OptionError(f"goal must be text, not {type(goal).__name__}.")
    return goal and writable(goal)


def check_outcomes(rules: Rules, name: str, outcomes: tuple[str, ...]) -> None:
    # `forbid tests is "failed"` would pass for ever on a probe that says "fail".
    for text in texts_met(rules, name) if outcomes else ():
        if text not in outcomes:
            raise OptionError(
                f'The contract compares {name} with "{text}", but its probe gives only '
                f"{' or '.join(map(json.dumps, outcomes))}."
            )


def check_probes(probes: Probes | None) -> dict[str, Probe]:
    if probes is None:
        return {}
    if not isinstance(probes, Mapping) or not all(isinstance(name, str) for name in probes):
        raise OptionError('probes must map names to functions, as in {"tests": run_tests}.')
    for name, probe in probes.items():
        if not isinstance(probe, Probe) and not callable(probe):
            raise OptionError(
                f"The probe {name!r} must be a function, not {type(probe).__name__}. "
                "Pass the function itself, without calling it."
            )
    return {name: Probe(probe) for name, probe in probes.items()}
