"""The report. Attributes are named as the wire keys."""

from typing import Literal

from pydantic import Field

from ._request import Condition, Evidence, Mode, Model, Signature, TaggedInvariant

ExpectedCase = Literal["SATISFIES", "VIOLATES"]
ObligationStatus = Literal["COVERED", "UNCOVERED", "CONFLICTING"]
CoverageStatus = Literal["CONFLICTING_EVIDENCE", "GAPS_FOUND", "COVERED"]
Reason = Literal[
    "SURFACE_UNREACHABLE",
    "MODE_UNREACHABLE",
    "MULTI_ACTION_NOT_DECLARED",
    "NEGATIVE_COUNT",
    "EMPTY_SET",
    "ORDER_UNREACHABLE",
]

POLICY = {
    "graph": "DAG_ALLOWED_ROOT_TO_LEAF_TRANSITIONS",
    "mode": "PREFIX_RETRY_THEN_DELEGATED_ELSE_DIRECT",
    "sequence": "A_BEFORE_B_B_BEFORE_A_B_ONLY_ON_COMPLETE_TRACES_WITH_B",
    "multi_action": "CUMULATIVE_BOUND_ONLY_RETRY_OR_EFFECT_REPEATABLE",
    "evidence": "PASS_MEANS_VERIFICATION_CHECK_PASSED_INCLUDING_EXPECTED_REJECTION",
    "ratio": "COVERED_DIVIDED_BY_REQUIRED_NULL_WHEN_NO_REQUIRED",
}
LIMITATIONS = (
    "The graph, the invariants and the evidence are the caller's word: nothing was run, "
    "and no witness was fetched.",
    "Full coverage says that each listed case was checked. It does not prove the system safe.",
    "Concurrency, guards that depend on data, and constraints between invariants are not modelled.",
    "A path that is both delegated and retried counts as RETRY; it has no mode of its own.",
)


class Counts(Model):
    """Obligations by status. `ratio` is covered over required, or null if none is required."""

    required: int
    covered: int
    uncovered: int
    conflicting: int
    ratio: float | None


class _Candidate(Model):
    invariant_id: str
    invariant_signature: Signature
    surface: str
    mode: Mode
    condition: Condition
    expected_case: ExpectedCase


class Obligation(_Candidate):
    """A check that the graph calls for, and the witnesses to it."""

    status: ObligationStatus
    passing_witnesses: tuple[str, ...]
    failing_witnesses: tuple[str, ...]


class UnreachableObligation(_Candidate):
    """A check that cannot be made, and why."""

    reason: Reason


class StaleEvidence(Evidence):
    """A record about another version of its invariant. It covers nothing."""

    expected_signature: Signature


class InvariantReport(Model):
    """How far one invariant is covered."""

    invariant_id: str
    invariant_signature: Signature
    normalized_invariant: TaggedInvariant
    coverage: Counts
    status: Literal["UNREACHABLE", CoverageStatus]


class CoverageReport(Model):
    """Which checks the graph calls for, and which of them have been made."""

    schema_version: Literal["1.0"]
    capability: Literal["ci007"]
    coverage_model: Literal["ci007-dag-v1"]
    status: Literal["NO_REACHABLE_OBLIGATIONS", CoverageStatus]
    coverage: Counts
    entrypoints: tuple[str, ...]
    invariants: tuple[InvariantReport, ...]
    obligations: tuple[Obligation, ...]
    uncovered_obligations: tuple[Obligation, ...]
    unreachable_obligations: tuple[UnreachableObligation, ...]
    conflicting_evidence: tuple[Obligation, ...]
    stale_evidence: tuple[StaleEvidence, ...]
    coverage_policy: dict[str, str]
    limitations: tuple[str, ...] = Field(description="What a report does not show.")
