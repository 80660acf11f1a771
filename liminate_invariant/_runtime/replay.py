"""Judges a recorded run under another contract. It calls no agent and no probe."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from .._contract import (
    Contract,
    ContractSource,
    Rules,
    as_contract,
    bind,
    probes_read,
    with_optional,
)
from .._core.cycle import close_cycle
from .._core.sampling import ClaimEvaluator, plan_for
from .._core.state import ClaimProgress, Cycle, State
from .._effects.runs import call_lists
from .._formats.checkpoint import check_history, load
from .._models.errors import OptionError
from .._models.replays import Change, Replay
from .._models.reports import CycleReport
from .._models.result import ClaimOutcome, InvariantResult
from .._models.values import normalize_key
from .._models.verdicts import ClaimState
from .checking import Given, given_names, take_given
from .probes import check_outcomes


def replay(
    result: InvariantResult,
    contract: ContractSource,
    *,
    domain_packs: Iterable[Any] | None = None,
    given: Given | None = None,
) -> Replay:
    """Which verdicts would have differed, on the same answers and samples, on the run's own date.

    A claim that needs more samples than were recorded is `unknown`. No check is run again: each
    counts as it was recorded.

    Args:
        result: The recorded run.
        contract: The edited contract, in any form that `run` takes.
        domain_packs: Liminate packs whose words that contract uses.
        given: The run's hidden values, and any given value that it did not have.
    """
    if not isinstance(result, InvariantResult):
        raise OptionError(f"replay needs an InvariantResult, not {type(result).__name__}.")
    recorded, edited = load(result.resume_state), as_contract(contract, domain_packs)
    check_history(recorded, result.history)
    # A `Contract` says for itself what is optional, but text cannot.
    declared = () if isinstance(contract, Contract) else recorded.recipe.optional
    edited = with_optional(edited, (*declared, *recorded.recipe.implied))
    trusted = _trusted(recorded, edited, given)
    measured, (names, hidden) = probes_read(edited, recorded.probes), given_names(trusted)
    tools = None if recorded.session is None else recorded.tools
    names += call_lists(edited, (*measured, *names), tools)
    rules = bind(edited, measured, result.run_date, names, hidden)
    for name, old_name in rules.probes.items():
        check_outcomes(rules, name, recorded.probes[old_name].outcomes)
    state = State(
        result.run_id,
        result.run_date,
        # No stall is called here, so none needs the further samples that would confirm it.
        recorded.policy | {"stall_after": sys.maxsize, "acquisition_budget": None},
        probes={name: recorded.probes[old] for name, old in rules.probes.items()},
        tools=recorded.tools,
        phase="probing",
        progress=[ClaimProgress() for _ in rules.claims],
    )
    take_given(rules, state, trusted)
    outcomes = [claim for claim in result.claims if claim.line]
    predecessors = _predecessors(outcomes, rules)
    changes: list[Change] = []
    passing = []
    for old in result.history:
        state.calls = [call for call in recorded.calls if call.cycle <= old.cycle]
        _judge_again(rules, state, old)
        changes += _changes(old, outcomes, predecessors, rules, state)
        blocked = any(failure["kind"] == "effect" for failure in old.failures) or (
            bool(state.cycle.findings.failures)
            or any(old.claim_states[name] is not ClaimState.STABLE_PASS for name in recorded.checks)
        )
        if not blocked and all(track.state is ClaimState.STABLE_PASS for track in state.progress):
            passing.append(old.cycle)
    whole = not recorded.cut_off and not result.effect_failures
    return Replay(
        run_id=result.run_id,
        converged_before=result.converged,
        converged=whole and passing[-1:] == [result.total_cycles],
        first_passing_cycle=next(iter(passing), None),
        changes=changes,
    )


def _trusted(recorded: State, edited: Contract, given: Given | None) -> Given:
    """Without its value, a name would be read from the agent's answer."""
    names = set(map(normalize_key, given_names(given)[0]))
    for name in probes_read(edited, recorded.hidden):
        if normalize_key(name) not in names:
            raise OptionError(f"The run had the hidden value {name!r}. Give it again in `given`.")
    kept = (
        name for name in probes_read(edited, recorded.given) if normalize_key(name) not in names
    )
    return {**{name: recorded.given[name] for name in kept}, **(given or {})}


def _judge_again(rules: Rules, state: State, old: CycleReport) -> None:
    plan = plan_for(rules)
    samples = {name: old.samples.get(recorded, []) for name, recorded in rules.probes.items()}
    state.cycle = Cycle(old.cycle, old.answer, old.problem, samples=samples)
    state.attempts = old.cycle
    state.cycle.declined, state.cycle.validated = old.declined, old.validated
    close_cycle(plan, state, ClaimEvaluator(plan, state), None, out_of_time=False)


def _predecessors(old: list[ClaimOutcome], rules: Rules) -> dict[str, str]:
    """Each new claim's old one: that with its text, or else an edited one on its line."""
    names, kept = {claim.name for claim in old}, {claim.name for claim in rules.claims}
    edited = {claim.line: claim.name for claim in old if claim.name not in kept}
    pairs = ((c.name, c.name if c.name in names else edited.get(c.line)) for c in rules.claims)
    return {new: former for new, former in pairs if former is not None}


def _changes(
    old: CycleReport,
    outcomes: list[ClaimOutcome],
    predecessors: dict[str, str],
    rules: Rules,
    state: State,
) -> Iterator[Change]:
    rows: list[tuple[int, str, str | None, ClaimProgress]] = [
        (claim.line, claim.name, predecessors.get(claim.name), track)
        for claim, track in zip(rules.claims, state.progress, strict=True)
    ]
    followed = set(predecessors.values())
    rows += [(c.line, c.name, c.name, ClaimProgress()) for c in outcomes if c.name not in followed]
    for line, name, former, track in rows:
        before = old.claim_states.get(former or "")
        # A claim that is absent stops nothing, just as one that passes.
        if (before or ClaimState.STABLE_PASS) != (track.state or ClaimState.STABLE_PASS):
            unknown = track.cause == "out_of_samples"
            yield Change(
                cycle=old.cycle,
                line=line,
                claim=name,
                old_claim=former,
                before=before,
                after=track.state,
                message="Too few samples were recorded to tell." if unknown else track.message,
            )
