"""Turns a cycle's verdicts into evidence. It is a pure function of the cycle."""

from collections.abc import Container
from typing import Any

from .._contract import Invalid, Recent, Rules
from .._core.state import State
from .._core.tally import Tally
from .._models.evidence import Findings
from .._models.verdicts import ClaimState
from .obligations import Obligations
from .ties import Tie, tie

_STABLE = (ClaimState.STABLE_PASS, ClaimState.STABLE_FAIL)


def witness_id(digest: str, run_id: str, cycle: int) -> str:
    return f"contract:{digest}/run:{run_id}/cycle:{cycle}"


def guard_witness(run_id: str, cycle: int) -> str:
    """It names no contract, since a guard's evidence holds whatever the contract says."""
    return f"run:{run_id}/cycle:{cycle}"


def contract_of(witness: str) -> str | None:
    """The digest in a witness id that a run made."""
    head = witness.partition("/")[0]
    return head.removeprefix("contract:") if head.startswith("contract:") else None


def observe(
    obligations: Obligations, guarded: Container[str], rules: Rules, state: State, tally: Tally
) -> Findings:
    """`guarded` holds the surfaces that take their evidence from a guard alone."""
    findings = Findings()
    witness = witness_id(state.digest, state.run_id, state.cycle.number)
    for bond in _ties(rules, obligations):
        mode = state.mode_of(bond.name)
        if mode is None or bond.invariant.effect in guarded:
            continue
        for given in _valid_values(bond.name, tally):
            case = bond.case(given)
            if case is None or case.condition is None:
                continue
            passed = _verdict(bond, case.satisfies, rules, state, tally)
            if passed is not None:
                key = (bond.invariant.id, mode, case.condition)
                obligations.note(findings, key, passed=passed, witness=witness)
    return findings


def _tie_all(rules: Rules, obligations: Obligations) -> list[Tie]:
    return [bond for invariant in obligations.invariants if (bond := tie(rules, invariant))]


_ties = Recent(_tie_all, lambda rules: rules.contract.text)


def _valid_values(name: str, tally: Tally) -> list[Any]:
    if name in tally.series:
        return tally.series[name].distinct
    given = tally.given.get(name)
    return [] if given is None or isinstance(given, Invalid) else [given]


def _verdict(bond: Tie, satisfies: bool, rules: Rules, state: State, tally: Tally) -> bool | None:
    """Whether the contract did as the invariant says; None where this cycle does not show."""
    tracks = {index: state.tracks[index] for index in bond.claims}
    if any(track.state not in _STABLE for track in tracks.values()):
        return None
    failed = [index for index, track in tracks.items() if track.passes < track.samples]
    if not failed:
        return satisfies
    if satisfies or bond.name in rules.probes:
        return None
    own = len(rules.claims) - len(state.handlers)
    refusing = (i for i in failed if i < own and tracks[i].state is ClaimState.STABLE_FAIL)
    values = tally.given | tally.ground()
    return any(bond.refused_for_it(index, values, tally.shadows) for index in refusing) or None
