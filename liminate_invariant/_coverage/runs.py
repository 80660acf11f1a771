"""Finds a run's evidence for a tracker's invariants."""

from collections.abc import Container

from .._contract import Rules
from .._core.sampling import ClaimEvaluator
from .._core.state import State
from .._models.evidence import Findings
from .calls import closing_findings
from .claims import claim_evidence
from .evidence import Obligations, guard_witness


class CoverageCollector:
    """The core's `EvidenceCollector`. It needs no tracker, so it can be made from stored data."""

    def __init__(self, obligations: Obligations, guarded: Container[str]) -> None:
        self._obligations = obligations
        self._guarded = guarded

    def of_cycle(self, rules: Rules, state: State, evaluator: ClaimEvaluator) -> Findings:
        return claim_evidence(self._obligations, self._guarded, rules, state, evaluator)

    def of_ending(self, state: State) -> Findings:
        witness = guard_witness(state.run_id, state.cycle.number)
        calls = state.effects.calls if state.effects else ()
        return closing_findings(self._obligations, calls, witness)
