"""Match evidence to obligations, and write the report."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from operator import attrgetter, itemgetter
from typing import Any

from ._errors import CoverageError, show
from ._obligations import Plan
from ._report import (
    LIMITATIONS,
    POLICY,
    Counts,
    CoverageReport,
    InvariantReport,
    Obligation,
    Progress,
    StaleEvidence,
    UnreachableObligation,
)
from ._request import Condition, CoverageRequest, Mode
from ._shape import Record
from ._signature import COVERAGE_MODEL
from ._validate import Loaded, RequestLike, load

# Witness ids by invariant id, condition, mode and result.
_Witnesses = dict[tuple[str, Condition, Mode, str], set[str]]

_record_key = itemgetter(
    "invariant_id", "condition", "mode", "surface", "invariant_signature", "result", "witness_id"
)


def resolve(request: RequestLike) -> CoverageReport:
    """List the checks that the graph calls for, and which of them the evidence covers.

    The request is a model, or a mapping in wire form that may hold models at any depth.
    Bad input raises `CoverageError`.
    """
    return report_on(load(request))


def drop_orphans(request: RequestLike) -> tuple[CoverageRequest, int]:
    """The request without the records that belong to no obligation, and how many those were."""
    loaded = load(request)
    plans = _plans(loaded)
    kept = [record for record in loaded.records if not _orphaned(record, plans)]
    return loaded._replace(records=kept).to_request(), len(loaded.records) - len(kept)


def report_on(loaded: Loaded) -> CoverageReport:
    plans = _plans(loaded)
    witnesses, stale = _match(loaded.records, plans)
    by_plan = {plan: _obligations(plan, witnesses) for plan in plans.values()}
    obligations = tuple(o for found in by_plan.values() for o in found)
    counts = _count(obligations)
    return CoverageReport(
        schema_version="1.0",
        capability="ci007",
        coverage_model=COVERAGE_MODEL,
        status=_progress(counts) or "NO_REACHABLE_OBLIGATIONS",
        coverage=counts,
        entrypoints=tuple(loaded.topology.entrypoints),
        invariants=tuple(_summary(plan, _count(found)) for plan, found in by_plan.items()),
        obligations=obligations,
        uncovered_obligations=tuple(o for o in obligations if o.status == "UNCOVERED"),
        unreachable_obligations=tuple(
            UnreachableObligation(**_candidate(plan, *case), reason=reason)
            for plan in plans.values()
            for case, reason in plan.reasons.items()
            if reason
        ),
        conflicting_evidence=tuple(o for o in obligations if o.status == "CONFLICTING"),
        stale_evidence=stale,
        coverage_policy=POLICY,
        limitations=LIMITATIONS,
    )


def _plans(loaded: Loaded) -> dict[str, Plan]:
    invariants = sorted(loaded.invariants, key=attrgetter("id"))
    return {invariant.id: Plan(invariant, loaded.topology) for invariant in invariants}


def _orphaned(record: Record, plans: dict[str, Plan]) -> tuple[str, str] | None:
    """The key at fault and the cause, if the record is neither stale nor for an obligation."""
    plan = plans.get(record["invariant_id"])
    if plan is None:
        return "invariant_id", f"No invariant has the id {show(record['invariant_id'])}"
    if record["invariant_signature"] != plan.signature:
        return None
    if record["surface"] != plan.invariant.effect:
        effect = show(plan.invariant.effect)
        return "surface", f"The invariant is on {effect}, not on {show(record['surface'])}"
    case = condition, mode = record["condition"], record["mode"]
    if case in plan.required:
        return None
    if case not in plan.reasons:
        return "condition", f"The invariant has {', '.join(plan.satisfies)}, not {condition}"
    reason = plan.reasons[case]
    key = {"SURFACE_UNREACHABLE": "surface", "MODE_UNREACHABLE": "mode"}.get(str(reason))
    return key or "condition", f"{mode}/{condition} is not required ({reason})"


def _match(
    evidence: Iterable[Record], plans: dict[str, Plan]
) -> tuple[_Witnesses, tuple[StaleEvidence, ...]]:
    witnesses: _Witnesses = defaultdict(set)
    stale = {}
    for i, record in enumerate(evidence):
        if fault := _orphaned(record, plans):
            message = f"{fault[1]}. Mend or drop the record."
            raise CoverageError("EVIDENCE_WITHOUT_OBLIGATION", message, f"evidence[{i}].{fault[0]}")
        expected = plans[record["invariant_id"]].signature
        if record["invariant_signature"] == expected:
            key = record["invariant_id"], record["condition"], record["mode"], record["result"]
            witnesses[key].add(record["witness_id"])
        else:
            stale[_record_key(record)] = StaleEvidence(**record, expected_signature=expected)
    return witnesses, tuple(stale[key] for key in sorted(stale))


def _candidate(plan: Plan, condition: Condition, mode: Mode) -> dict[str, Any]:
    return {
        "invariant_id": plan.invariant.id,
        "invariant_signature": plan.signature,
        "surface": plan.invariant.effect,
        "mode": mode,
        "condition": condition,
        "expected_case": "SATISFIES" if plan.satisfies[condition] else "VIOLATES",
    }


def _obligations(plan: Plan, witnesses: _Witnesses) -> list[Obligation]:
    found = []
    for case in sorted(plan.required):
        passing = tuple(sorted(witnesses.get((plan.invariant.id, *case, "PASS"), ())))
        failing = tuple(sorted(witnesses.get((plan.invariant.id, *case, "FAIL"), ())))
        found.append(
            Obligation(
                **_candidate(plan, *case),
                status=("CONFLICTING" if failing else "COVERED") if passing else "UNCOVERED",
                passing_witnesses=passing,
                failing_witnesses=failing,
            )
        )
    return found


def _count(obligations: Iterable[Obligation]) -> Counts:
    statuses = Counter(obligation.status for obligation in obligations)
    required, covered = statuses.total(), statuses["COVERED"]
    return Counts(
        required=required,
        covered=covered,
        uncovered=statuses["UNCOVERED"],
        conflicting=statuses["CONFLICTING"],
        # In integers, since `round` takes halves to the even side.
        ratio=(20_000 * covered + required) // (2 * required) / 10_000 if required else None,
    )


def _progress(counts: Counts) -> Progress | None:
    if not counts.required:
        return None
    if counts.conflicting:
        return "CONFLICTING_EVIDENCE"
    return "GAPS_FOUND" if counts.uncovered else "COVERED"


def _summary(plan: Plan, counts: Counts) -> InvariantReport:
    return InvariantReport(
        invariant_id=plan.invariant.id,
        invariant_signature=plan.signature,
        normalized_invariant=plan.invariant,
        coverage=counts,
        status=_progress(counts) or "UNREACHABLE",
    )
