"""What a graph and its invariants call for, and a bounded store of the evidence for it."""

import hashlib
import threading
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto

from liminate_coverage import (
    Bound,
    Cardinality,
    CoverageRequest,
    Evidence,
    Graph,
    Invariant,
    Membership,
    resolve,
)

from .._models.evidence import Drift, Findings
from .positions import Position

ObligationKey = tuple[str, str, str]
"""An obligation: its invariant's id, its mode and its condition."""


class Treatment(Enum):
    """What the rules made of a value."""

    ACCEPTED = auto()
    REFUSED = auto()
    """They refused because of this value, and would refuse the nearest one past the limit too."""
    UNCLEAR = auto()


def condition_of(invariant: Invariant, position: Position) -> str | None:
    """The resolver's name for a position.

    None for a count that is not next to its limit, which no obligation is about.
    """
    if isinstance(invariant, Bound):
        side = ("BELOW", "AT", "ABOVE")[position.offset + 1]
        if position.summed:
            return f"MULTI_ACTION_{side}"
        return f"{side}_THRESHOLD"
    if isinstance(invariant, Membership):
        is_member = position.satisfies == (invariant.comparison == "IN")
        return "MEMBER" if is_member else "NON_MEMBER"
    if isinstance(invariant, Cardinality):
        return {-1: "N_MINUS_1", 0: "N", 1: "N_PLUS_1"}.get(position.offset)
    return "A_BEFORE_B" if position.satisfies else "B_ONLY"


def witness_id(digest: str, run_id: str, cycle: int) -> str:
    """A witness is the resolver's word for where a piece of evidence came from."""
    return f"{contract_judge(digest)}/run:{run_id}/cycle:{cycle}"


def contract_judge(digest: str) -> str:
    """A judge is one text of the rules. Its name begins the witness ids of its evidence."""
    return f"contract:{digest}"


def guard_judge(digest: str) -> str:
    return f"guard:{digest}"


def judge_of(witness: str) -> str | None:
    head = witness.partition("/")[0]
    if head.startswith(("contract:", "guard:")):
        return head
    return None


def guard_witness(run_id: str, cycle: int) -> str:
    """It names no contract, since a guard's evidence holds whatever the contract says."""
    return f"run:{run_id}/cycle:{cycle}"


def contract_of(witness: str) -> str | None:
    """The digest in a witness id that a run made."""
    head = witness.partition("/")[0]
    if head.startswith("contract:"):
        return head.removeprefix("contract:")
    return None


class Obligations:
    """The checks that a graph and its invariants call for. It never changes, so needs no lock."""

    def __init__(self, graph: Graph, invariants: list[Invariant]) -> None:
        self.graph = graph
        self.invariants = invariants
        report = resolve(self.request([]))
        self.signatures = {one.invariant_id: one.invariant_signature for one in report.invariants}
        self._retired: dict[str, str] = {}
        for name, signature in self.signatures.items():
            self._retired[name] = hashlib.sha256(f"retired {signature}".encode()).hexdigest()
        self.entrypoint = next(iter(report.entrypoints), "")
        self.by_id = {invariant.id: invariant for invariant in invariants}
        self.surfaces = {invariant.id: invariant.effect for invariant in invariants}
        self.required = {(one.invariant_id, one.mode, one.condition) for one in report.obligations}
        self.unreachable: dict[ObligationKey, str] = {}
        for one in report.unreachable_obligations:
            self.unreachable[one.invariant_id, one.mode, one.condition] = one.reason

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

    def retired(self, record: Evidence) -> Evidence:
        """A record from another text of the rules, signed so that any resolver finds it stale."""
        signature = self._retired[record.invariant_id]
        return record.model_copy(update={"invariant_signature": signature})

    def restored(self, record: Evidence) -> Evidence:
        """The record with its own signature again, if it was retired."""
        if record.invariant_signature != self._retired.get(record.invariant_id):
            return record
        signature = self.signatures[record.invariant_id]
        return record.model_copy(update={"invariant_signature": signature})

    def signed(self, record: Evidence, wanted: str | None) -> Evidence:
        """The record, retired unless it is from the wanted text of the rules or from no text."""
        judge = judge_of(record.witness_id)
        if judge is None or wanted is None:
            return record
        if judge == wanted:
            return self.restored(record)
        return self.retired(record)

    def observe(
        self,
        findings: Findings,
        invariant: Invariant,
        position: Position,
        treatment: Treatment,
        mode: str,
        witness: str,
    ) -> None:
        """Add what one answer or call shows of an invariant, if it shows anything."""
        # A value that obeys and is refused all the same shows nothing about this invariant.
        if treatment is Treatment.UNCLEAR or (
            treatment is Treatment.REFUSED and position.satisfies
        ):
            return
        condition = condition_of(invariant, position)
        if condition is not None:
            passed = position.satisfies or treatment is Treatment.REFUSED
            self.note(findings, (invariant.id, mode, condition), passed=passed, witness=witness)
        # No call can make a count of 0, so the call that goes on from 0 stands for that count too.
        if position.is_the_only_call:
            self.note(findings, (invariant.id, mode, "N_MINUS_1"), passed=True, witness=witness)

    def note(self, findings: Findings, key: ObligationKey, *, passed: bool, witness: str) -> None:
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
        result = "PASS" if passed else "FAIL"
        verdict = {"invariant_signature": self.signatures[name], "result": result}
        record = Evidence.model_validate(where | verdict)
        if record not in findings.evidence:
            findings.evidence.append(record)


MAX_WITNESSES = 3
MAX_RECORDS = 10_000
"""What one resolver request can hold."""


class EvidenceStore:
    def __init__(self, obligations: Obligations) -> None:
        self._obligations = obligations
        slots = 2 * max(1, len(obligations.required))
        self._depth = min(MAX_WITNESSES, MAX_RECORDS // slots)
        self._lock = threading.Lock()
        # PASS and FAIL have a slot each, so that no number of passes hides a failure.
        self._current: dict[tuple[str, str, str, str], deque[Evidence]] = {}
        self._stale: OrderedDict[Evidence, None] = OrderedDict()
        self._most_stale = MAX_RECORDS - slots * self._depth
        self._drift: dict[tuple[str, str, str], Drift] = {}
        self._judges: dict[str, str] = {}
        """By effect, the text of the rules whose evidence counts, where that is known."""

    def add(self, evidence: Iterable[Evidence], drift: Iterable[Drift] = ()) -> None:
        """The records must be ones that the resolver accepts."""
        with self._lock:
            for record in evidence:
                if self._obligations.counts(self._obligations.restored(record)):
                    self._keep(record)
                else:
                    self._stale[record] = None
                    if len(self._stale) > self._most_stale:
                        self._stale.popitem(last=False)
            for one in drift:
                self._drift[one.invariant_id, one.mode, one.condition] = one

    def use_judges(self, judges: Mapping[str, str]) -> None:
        """On these effects, count no evidence from any other text of the rules."""
        with self._lock:
            self._judges |= judges

    def _keep(self, record: Evidence) -> None:
        key = (record.invariant_id, record.mode, record.condition, record.result)
        witnesses = self._current.setdefault(key, deque(maxlen=self._depth))
        if any(kept.witness_id == record.witness_id for kept in witnesses):
            return
        if len(witnesses) == self._depth:
            # A judge's only witness is dropped last, so that its FAIL counts again if that text
            # of the rules returns.
            sources = Counter(judge_of(kept.witness_id) for kept in (*witnesses, record))
            wanted = self._judges.get(record.surface)

            def dispensable(kept: Evidence) -> tuple[int, bool]:
                judge = judge_of(kept.witness_id)
                return sources[judge], judge != wanted

            witnesses.remove(max(witnesses, key=dispensable))
        witnesses.append(record)

    def remove(self, unwanted: Callable[[str], bool]) -> int:
        """Drop the records with such a witness id, and count them."""
        removed = 0
        with self._lock:
            for witnesses in self._current.values():
                kept = [record for record in witnesses if not unwanted(record.witness_id)]
                removed += len(witnesses) - len(kept)
                witnesses.clear()
                witnesses.extend(kept)
            for record in list(self._stale):
                if unwanted(record.witness_id):
                    del self._stale[record]
                    removed += 1
        return removed

    def evidence(self) -> list[Evidence]:
        with self._lock:
            kept = []
            for key in sorted(self._current):
                for record in self._current[key]:
                    kept.append(self._obligations.signed(record, self._judges.get(record.surface)))
            return [*kept, *self._stale]

    def drift(self) -> list[Drift]:
        with self._lock:
            return [self._drift[key] for key in sorted(self._drift)]
