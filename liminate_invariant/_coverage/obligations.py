"""What a graph and its invariants call for, and which observations count towards it."""

from liminate_coverage import CoverageRequest, Evidence, Graph, Invariant, resolve

from .._models.evidence import Drift, Findings

Key = tuple[str, str, str]
"""An obligation: its invariant's id, its mode and its condition."""


class Obligations:
    """It never changes, so it is shared without a lock."""

    def __init__(self, graph: Graph, invariants: list[Invariant]) -> None:
        self.graph = graph
        self.invariants = invariants
        report = resolve(self.request([]))
        self.signatures = {i.invariant_id: i.invariant_signature for i in report.invariants}
        self.surfaces = {invariant.id: invariant.effect for invariant in invariants}
        self.required = {(o.invariant_id, o.mode, o.condition) for o in report.obligations}
        self.unreachable: dict[Key, str] = {
            (o.invariant_id, o.mode, o.condition): o.reason for o in report.unreachable_obligations
        }

    def request(self, evidence: list[Evidence]) -> CoverageRequest:
        return CoverageRequest(graph=self.graph, invariants=self.invariants, evidence=evidence)

    def counts(self, record: Evidence) -> bool:
        """Whether the record is current, and about a required obligation."""
        name = record.invariant_id
        return (
            (name, record.mode, record.condition) in self.required
            and record.invariant_signature == self.signatures[name]
            and record.surface == self.surfaces[name]
        )

    def note(self, findings: Findings, key: Key, *, passed: bool, witness: str) -> None:
        """Add an observation as evidence or, if the graph rules it out, as drift."""
        name, mode, condition = key
        where = {
            "invariant_id": name,
            "surface": self.surfaces[name],
            "mode": mode,
            "condition": condition,
            "witness_id": witness,
        }
        if key in self.unreachable:
            findings.drift.append(Drift(**where, reason=self.unreachable[key]))
            return
        verdict = {
            "invariant_signature": self.signatures[name],
            "result": "PASS" if passed else "FAIL",
        }
        record = Evidence.model_validate(where | verdict)
        if record not in findings.evidence:
            findings.evidence.append(record)
