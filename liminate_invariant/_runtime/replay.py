"""Judges a recorded run under another contract. It calls no agent and no probe."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from .._contract import (
    Contract,
    ContractSource,
    Rules,
    as_contract,
    bind,
    check_outcomes,
    check_rules,
    probes_read,
    with_optional,
)
from .._core.consistency import check_history
from .._core.replaying import states_under
from .._core.state import ClaimProgress, State
from .._guards.runs import call_lists
from .._models.errors import OptionError
from .._models.replays import Change, Replay
from .._models.reports import CycleReport
from .._models.result import ClaimOutcome, InvariantResult
from .._models.validation import checked
from .._models.values import normalize_key
from .._models.verdicts import ClaimState
from .._storage.checkpoints import load
from .spec import Given
from .trusted import hidden_names, masked_inputs, trusted_slot, with_stored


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

    Old and new claims are matched by their text, or failing that by their line. A run that ended
    with a call waiting for approval stays pending under any contract.

    Args:
        result: The recorded run.
        contract: The edited contract, in any form that `run` takes.
        domain_packs: Liminate packs whose words that contract uses.
        given: The run's hidden values, and any given value that it did not have.
    """
    if not isinstance(result, InvariantResult):
        raise OptionError(f"replay needs an InvariantResult, not {type(result).__name__}.")
    recorded = load(result.resume_state)
    edited = as_contract(contract, domain_packs)
    edited = with_recorded_optional(edited, recorded, is_text=not isinstance(contract, Contract))
    if given is None:
        given = {}
    values = checked(Given, given, "given")
    return replay_recorded(result, recorded, edited, values).replay


def with_recorded_optional(edited: Contract, recorded: State, *, is_text: bool) -> Contract:
    recipe = recorded.contract.recipe
    # A `Contract` says for itself what is optional, but text cannot.
    declared = recipe.optional if is_text else ()
    return with_optional(edited, (*declared, *recipe.implied))


class HiddenValueMissing(OptionError):
    """The contract reads a hidden value of the recorded run, and it was not given again."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name

    def __str__(self) -> str:
        return self.asking_for_it("in `given`")

    def asking_for_it(self, how: str) -> str:
        return f"The run had the hidden value {self.name!r}. Give it again {how}."


class Replayed(NamedTuple):
    replay: Replay
    rules: Rules
    last: State | None
    """The state after the last cycle under `rules`, if the run had a cycle."""


def replay_recorded(
    result: InvariantResult, recorded: State, edited: Contract, given: Given
) -> Replayed:
    """`recorded` is the result's own state, which takes longer to load than to replay."""
    check_history(recorded, result.history)
    recipe = recorded.contract.recipe
    trusted = _trusted(recorded, edited, given)
    measured = probes_read(edited, recorded.sampling.probes)
    tools = recorded.tools if recorded.guard else None
    names = (*trusted, *call_lists(edited, (*measured, *trusted), tools))
    rules = bind(edited, measured, result.run_date, names, hidden_names(trusted))
    if edited.digest != recorded.contract.digest or recipe.strict is not False:
        check_rules(rules)
    for name, old_name in rules.probes.items():
        check_outcomes(rules.program, name, recorded.sampling.probes[old_name].outcomes)
    outcomes = [claim for claim in result.claims if claim.line]
    predecessors = _predecessors(outcomes, rules)
    changes: list[Change] = []
    passing = []
    state = None
    again = states_under(rules, recorded, trusted_slot(rules, trusted), result.history)
    for old, state in zip(result.history, again, strict=True):
        changes += _changes(old, outcomes, predecessors, rules, state)
        if _would_converge(old, state, recorded) and not _waited(result, old.cycle):
            passing.append(old.cycle)
    whole = not recorded.cut_off and not result.effect_failures
    found = Replay(
        run_id=result.run_id,
        converged_before=result.converged,
        converged=whole and passing[-1:] == [result.total_cycles],
        first_passing_cycle=next(iter(passing), None),
        changes=changes,
        waits=bool(result.waiting),
    )
    return Replayed(found, rules, state)


def _trusted(recorded: State, edited: Contract, given: Given) -> Given:
    """Without its value, a name would be read from the agent's answer."""
    names = set(map(normalize_key, given))
    for name in probes_read(edited, recorded.trusted.hidden):
        if normalize_key(name) not in names:
            raise HiddenValueMissing(name)
    return with_stored(given, recorded, edited)


def _would_converge(old: CycleReport, state: State, recorded: State) -> bool:
    if state.cycle.findings.failures or any(one["kind"] == "effect" for one in old.failures):
        return False
    states = [progress.state for progress in state.progress]
    states += [old.claim_states.get(name) for name in recorded.checking.checks]
    return all(one is ClaimState.STABLE_PASS for one in states)


def _waited(result: InvariantResult, cycle: int) -> bool:
    """Whether a call lacked approval in that cycle, so that no contract can make it pass."""
    if cycle == result.total_cycles:
        return bool(result.waiting)
    for call in result.calls:
        if call.cycle == cycle and call.outcome == "blocked" and call.approval:
            return True
    return False


def _predecessors(old: list[ClaimOutcome], rules: Rules) -> dict[str, str]:
    """Each new claim's old one: that with its text, or else an edited one on its line."""
    old_names = {claim.name for claim in old}
    new_names = {claim.name for claim in rules.claims}
    edited = {claim.line: claim.name for claim in old if claim.name not in new_names}
    predecessors = {}
    for claim in rules.claims:
        if claim.name in old_names:
            predecessors[claim.name] = claim.name
        elif claim.line in edited:
            predecessors[claim.name] = edited[claim.line]
    return predecessors


def _changes(
    old: CycleReport,
    outcomes: list[ClaimOutcome],
    predecessors: dict[str, str],
    rules: Rules,
    state: State,
) -> Iterator[Change]:
    rows: list[tuple[int, str, str | None, ClaimProgress]] = []
    for claim, progress in zip(rules.claims, state.progress, strict=True):
        rows.append((claim.line, claim.name, predecessors.get(claim.name), progress))
    followed = set(predecessors.values())
    for outcome in outcomes:
        if outcome.name not in followed:
            rows.append((outcome.line, outcome.name, outcome.name, ClaimProgress()))
    for line, name, former, progress in rows:
        before = old.claim_states.get(former or "")
        after = progress.state
        # A claim that is absent stops nothing, just as one that passes.
        if (before or ClaimState.STABLE_PASS) != (after or ClaimState.STABLE_PASS):
            message = progress.message
            if progress.cause == "out_of_samples":
                message = "Too few samples were recorded to tell."
            if after is not ClaimState.STABLE_PASS and _reads_a_mask(rules, name, old):
                after = ClaimState.UNKNOWN
                message = "A value that it reads was stored masked."
            yield Change(
                cycle=old.cycle,
                line=line,
                claim=name,
                old_claim=former,
                before=before,
                after=after,
                message=message,
            )


def _reads_a_mask(rules: Rules, name: str, report: CycleReport) -> bool:
    read: set[str] = set()
    for claim in rules.claims:
        if claim.name == name:
            read.update(map(normalize_key, claim.inputs))
    return not read.isdisjoint(masked_inputs(report))
