"""Match evidence to obligations, and write the report."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from operator import attrgetter
from typing import Any, get_args

from pydantic import StrictStr, TypeAdapter, create_model

from ._errors import CoverageError, show
from ._obligations import COVERAGE_MODEL, InvariantChecks
from ._report import (
    LIMITATIONS,
    POLICY,
    Counts,
    CoverageReport,
    CoverageStatus,
    InvariantReport,
    Obligation,
    ObligationStatus,
    StaleEvidence,
    UnreachableObligation,
)
from ._request import Condition, CoverageRequest, Evidence, Mode
from ._validate import CheckedRequest, RequestLike, check_request
from ._wire import FINDING_KEYS, Finding, Records, finding_of

# Witness ids by invariant id, condition, mode and result.
_WitnessIds = dict[tuple[str, Condition, Mode, str], tuple[str, ...]]

_CONDITIONS = frozenset(get_args(Condition))


def resolve(request: RequestLike) -> CoverageReport:
    """List the checks that the graph calls for, and which of them the evidence covers.

    A case that cannot happen is not required. It is listed with the first `reason` that applies:

    - `SURFACE_UNREACHABLE`: no path reaches the effect.
    - `MODE_UNREACHABLE`: no path reaches the effect in this mode.
    - `MULTI_ACTION_NOT_DECLARED`: the case needs several calls, and there is neither a retry nor a
      repeatable effect.
    - `NEGATIVE_COUNT`: the case is `N_MINUS_1`, and N is 0.
    - `EMPTY_SET`: the case is `MEMBER`, and the list of values is empty.
    - `ORDER_UNREACHABLE`: no path from an entrypoint to a leaf has the effects in this order and
      reaches B in this mode.

    Args:
        request: A `CoverageRequest`, or a mapping in wire form that may hold models at any depth.

    Returns:
        The report, with each obligation and its status.

    Raises:
        CoverageError: The request is malformed, its parts do not fit together, or a record of
            evidence belongs to no obligation.
    """
    return report_on(check_request(request))


def drop_orphans(request: RequestLike) -> tuple[CoverageRequest, int]:
    """Remove the evidence that belongs to no obligation, which `resolve` would refuse.

    Stale evidence, which is about another version of its invariant on the same effect, is kept.

    Args:
        request: A `CoverageRequest`, or a mapping in wire form that may hold models at any depth.

    Returns:
        The request without those records, and how many they were.

    Raises:
        CoverageError: The request is malformed, or its parts do not fit together.
    """
    checked = check_request(request, _evidence_of_any_condition())
    checks_by_id = _checks_by_id(checked)
    records = checked.records
    orphans = {finding for finding in records.witnesses if _why_orphaned(finding, checks_by_id)}
    kept = [record for record in records.listed if finding_of(record) not in orphans]
    return checked.with_evidence(kept), len(records.listed) - len(kept)


@cache
def _evidence_of_any_condition() -> type[Evidence]:
    """A record with an unknown condition is an orphan, but `Evidence` cannot hold one."""
    return create_model("Evidence", __base__=Evidence, condition=(StrictStr, ...))


def report_on(checked: CheckedRequest) -> CoverageReport:
    checks_by_id = _checks_by_id(checked)
    witnesses, stale = _match(checked.records, checks_by_id)
    obligations: list[Obligation] = []
    summaries = []
    unreachable = []
    for checks in checks_by_id.values():
        required = _obligations(checks, witnesses)
        obligations += required
        summaries.append(_summary(checks, _count(required)))
        for case, reason in checks.reasons.items():
            if reason:
                unreachable.append(
                    UnreachableObligation(**_candidate(checks, *case), reason=reason)
                )
    counts = _count(obligations)
    return CoverageReport(
        schema_version="1.0",
        capability="ci007",
        coverage_model=COVERAGE_MODEL,
        status=_status(counts) or "NO_REACHABLE_OBLIGATIONS",
        coverage=counts,
        entrypoints=tuple(checked.topology.entrypoints),
        invariants=tuple(summaries),
        obligations=tuple(obligations),
        uncovered_obligations=tuple(one for one in obligations if one.status == "UNCOVERED"),
        unreachable_obligations=tuple(unreachable),
        conflicting_evidence=tuple(one for one in obligations if one.status == "CONFLICTING"),
        stale_evidence=stale,
        coverage_policy=POLICY,
        limitations=LIMITATIONS,
    )


def _checks_by_id(checked: CheckedRequest) -> dict[str, InvariantChecks]:
    invariants = sorted(checked.invariants, key=attrgetter("id"))
    return {invariant.id: InvariantChecks(invariant, checked.topology) for invariant in invariants}


def _why_orphaned(
    finding: Finding, checks_by_id: dict[str, InvariantChecks]
) -> tuple[str, str] | None:
    """The key at fault and the cause, if the finding is neither stale nor for an obligation."""
    invariant_id, condition, mode, surface, signature, _ = finding
    checks = checks_by_id.get(invariant_id)
    if checks is None:
        return "invariant_id", f"No invariant has the id {show(invariant_id)}"
    if surface != checks.invariant.effect:
        effect = show(checks.invariant.effect)
        return "surface", f"The invariant is on {effect}, not on {show(surface)}"
    if signature != checks.signature and condition in _CONDITIONS:
        return None
    case = condition, mode
    if case in checks.required:
        return None
    if case not in checks.reasons:
        return "condition", f"The invariant has {', '.join(checks.satisfies)}, not {condition}"
    reason = checks.reasons[case]
    key = {"SURFACE_UNREACHABLE": "surface", "MODE_UNREACHABLE": "mode"}.get(str(reason))
    return key or "condition", f"{mode}/{condition} is not required ({reason})"


def _match(
    records: Records, checks_by_id: dict[str, InvariantChecks]
) -> tuple[_WitnessIds, tuple[StaleEvidence, ...]]:
    current: _WitnessIds = {}
    outdated = {}
    for finding, witness_ids in records.witnesses.items():
        fault = _why_orphaned(finding, checks_by_id)
        if fault:
            key, cause = fault
            place = list(map(finding_of, records.listed)).index(finding)
            message = f"{cause}. Mend or drop the record."
            raise CoverageError("EVIDENCE_WITHOUT_OBLIGATION", message, f"evidence[{place}].{key}")
        invariant_id, condition, mode, _, signature, result = finding
        distinct = tuple(sorted(set(witness_ids)))
        if signature == checks_by_id[invariant_id].signature:
            current[invariant_id, condition, mode, result] = distinct
        else:
            outdated[finding] = distinct
    stale: list[dict[str, str]] = []
    for finding in sorted(outdated):
        shared = dict(zip(FINDING_KEYS, finding, strict=True))
        shared["expected_signature"] = checks_by_id[shared["invariant_id"]].signature
        stale += [{**shared, "witness_id": witness_id} for witness_id in outdated[finding]]
    return current, _stale_records().validate_python(stale)


@cache
def _stale_records() -> TypeAdapter[tuple[StaleEvidence, ...]]:
    return TypeAdapter(tuple[StaleEvidence, ...])


def _candidate(checks: InvariantChecks, condition: Condition, mode: Mode) -> dict[str, Any]:
    return {
        "invariant_id": checks.invariant.id,
        "invariant_signature": checks.signature,
        "surface": checks.invariant.effect,
        "mode": mode,
        "condition": condition,
        "expected_case": "SATISFIES" if checks.satisfies[condition] else "VIOLATES",
    }


def _obligations(checks: InvariantChecks, witnesses: _WitnessIds) -> list[Obligation]:
    found = []
    for case in sorted(checks.required):
        passing = witnesses.get((checks.invariant.id, *case, "PASS"), ())
        failing = witnesses.get((checks.invariant.id, *case, "FAIL"), ())
        status: ObligationStatus
        if not passing:
            status = "UNCOVERED"
        elif failing:
            status = "CONFLICTING"
        else:
            status = "COVERED"
        found.append(
            Obligation(
                **_candidate(checks, *case),
                status=status,
                passing_witnesses=passing,
                failing_witnesses=failing,
            )
        )
    return found


def _count(obligations: Iterable[Obligation]) -> Counts:
    statuses = Counter(obligation.status for obligation in obligations)
    required = statuses.total()
    covered = statuses["COVERED"]
    ratio = None
    if required:
        # This rounds to four places in integers, since `round` takes halves to the even side.
        ratio = (20_000 * covered + required) // (2 * required) / 10_000
    return Counts(
        required=required,
        covered=covered,
        uncovered=statuses["UNCOVERED"],
        conflicting=statuses["CONFLICTING"],
        ratio=ratio,
    )


def _status(counts: Counts) -> CoverageStatus | None:
    if not counts.required:
        return None
    if counts.conflicting:
        return "CONFLICTING_EVIDENCE"
    return "GAPS_FOUND" if counts.uncovered else "COVERED"


def _summary(checks: InvariantChecks, counts: Counts) -> InvariantReport:
    return InvariantReport(
        invariant_id=checks.invariant.id,
        invariant_signature=checks.signature,
        normalized_invariant=checks.invariant,
        coverage=counts,
        status=_status(counts) or "UNREACHABLE",
    )
