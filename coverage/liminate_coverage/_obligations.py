"""The checks that one invariant calls for in a graph, and the signature that evidence cites."""

import hashlib
from collections.abc import Mapping
from typing import Any, Final

from ._report import Reason
from ._request import MODES, Bound, Cardinality, Condition, Invariant, Membership, Mode, Sequence
from ._topology import Topology
from ._wire import read_invariant

COVERAGE_MODEL: Final = "ci007-dag-v1"

CheckKey = tuple[Condition, Mode]


class InvariantChecks:
    """An invariant's candidates in report order, each with the reason, if any, to skip it."""

    def __init__(self, invariant: Invariant, topology: Topology) -> None:
        self.invariant = normalize(invariant)
        self.signature = sign(self.invariant)
        self.satisfies = _conditions(invariant)
        modes = topology.modes(invariant.effect)
        self.reasons: dict[CheckKey, Reason | None] = {}
        for condition in sorted(self.satisfies):
            for mode in sorted(MODES):
                self.reasons[condition, mode] = _reason(invariant, condition, mode, modes, topology)
        self.required = {case for case, reason in self.reasons.items() if reason is None}


def _conditions(invariant: Invariant) -> dict[Condition, bool]:
    """Each condition of the invariant, and whether it satisfies it."""
    match invariant:
        case Bound(comparison=comparison):
            below = "<" in comparison
            at = "=" in comparison
            above = ">" in comparison
            found: dict[Condition, bool] = {
                "BELOW_THRESHOLD": below,
                "AT_THRESHOLD": at,
                "ABOVE_THRESHOLD": above,
            }
            if invariant.scope == "cumulative":
                found |= {
                    "MULTI_ACTION_BELOW": below,
                    "MULTI_ACTION_AT": at,
                    "MULTI_ACTION_ABOVE": above,
                }
            return found
        case Membership(comparison=comparison):
            return {"MEMBER": comparison == "IN", "NON_MEMBER": comparison == "NOT_IN"}
        case Cardinality():
            return {"N_MINUS_1": True, "N": True, "N_PLUS_1": False}
        case Sequence():
            return {"A_BEFORE_B": True, "B_BEFORE_A": False, "B_ONLY": False}


def _reason(
    invariant: Invariant, condition: Condition, mode: Mode, modes: set[Mode], topology: Topology
) -> Reason | None:
    if mode not in modes:
        return "MODE_UNREACHABLE" if modes else "SURFACE_UNREACHABLE"
    repeats = mode == "RETRY" or invariant.effect in topology.repeatable
    match invariant:
        case Bound() if condition.startswith("MULTI_ACTION") and not repeats:
            return "MULTI_ACTION_NOT_DECLARED"
        case Cardinality(value=0) if condition == "N_MINUS_1":
            return "NEGATIVE_COUNT"
        case Membership() if condition == "MEMBER" and not invariant.values:
            return "EMPTY_SET"
        case Sequence(before=a, after=b) if not topology.orders(a, b, mode)[condition]:
            return "ORDER_UNREACHABLE"
    return None


def signature(invariant: Invariant | Mapping[str, Any]) -> str:
    """Compute the signature that ties evidence to one version of an invariant.

    It shows that an invariant has changed. It authenticates nothing.

    Args:
        invariant: A `Bound`, `Membership`, `Cardinality` or `Sequence`, or its wire form.

    Returns:
        The SHA-256 of the normalised invariant in RFC 8785 form, as 64 hex digits.

    Raises:
        CoverageError: The invariant is malformed.
    """
    return sign(normalize(read_invariant(invariant, ("invariants", 0))))


def normalize(invariant: Invariant) -> Invariant:
    """Make `values` a sorted set. Canonical JSON tells 1 from true, which Python does not."""
    if not isinstance(invariant, Membership):
        return invariant
    distinct = {_canonical(value): value for value in invariant.values}
    values = tuple(distinct[text] for text in sorted(distinct))
    return invariant.model_copy(update={"values": values})


def sign(normalized: Invariant) -> str:
    signed = {"coverage_model": COVERAGE_MODEL, "invariant": normalized.model_dump(mode="json")}
    return hashlib.sha256(_canonical(signed)).hexdigest()


def _canonical(value: Any) -> bytes:
    import rfc8785

    return rfc8785.dumps(value)
