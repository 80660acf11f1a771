"""Keeps a bounded amount of evidence, for any number of runs and threads."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable

from liminate_coverage import Evidence

from .._models.evidence import Drift
from .obligations import Obligations
from .witness import contract_of

MAX_WITNESSES = 3
MAX_RECORDS = 10_000
"""What one resolver request can hold."""


class Store:
    def __init__(self, obligations: Obligations) -> None:
        self._obligations = obligations
        slots = 2 * max(1, len(obligations.required))
        self._depth = min(MAX_WITNESSES, MAX_RECORDS // slots)
        self._lock = threading.Lock()
        # PASS and FAIL have a slot each, so that no number of passes hides a failure.
        self._current: dict[tuple[str, str, str, str], deque[Evidence]] = {}
        self._stale: deque[Evidence] = deque(maxlen=MAX_RECORDS - slots * self._depth)
        self._drift: dict[tuple[str, str, str], Drift] = {}

    def add(self, evidence: Iterable[Evidence], drift: Iterable[Drift] = ()) -> None:
        """The records must be ones that the resolver accepts."""
        with self._lock:
            stale = dict.fromkeys(self._stale) if self._stale else {}
            for record in evidence:
                if self._obligations.counts(record):
                    self._keep(record)
                elif record not in stale:
                    stale[record] = None
                    self._stale.append(record)
            self._drift |= {(d.invariant_id, d.mode, d.condition): d for d in drift}

    def _keep(self, record: Evidence) -> None:
        key = (record.invariant_id, record.mode, record.condition, record.result)
        witnesses = self._current.setdefault(key, deque(maxlen=self._depth))
        if record in witnesses:
            return
        if len(witnesses) == self._depth:
            # A contract's only witness goes last, so that going back to it finds its FAIL again.
            sources = Counter(contract_of(kept.witness_id) for kept in (*witnesses, record))
            witnesses.remove(max(witnesses, key=lambda kept: sources[contract_of(kept.witness_id)]))
        witnesses.append(record)

    def remove(self, unwanted: Callable[[str], bool]) -> int:
        """Drop the records with such a witness id, and count them."""
        removed = 0
        with self._lock:
            for witnesses in (*self._current.values(), self._stale):
                kept = [record for record in witnesses if not unwanted(record.witness_id)]
                removed += len(witnesses) - len(kept)
                witnesses.clear()
                witnesses.extend(kept)
        return removed

    def evidence(self) -> list[Evidence]:
        with self._lock:
            slots = [self._current[key] for key in sorted(self._current)]
            return [record for witnesses in (*slots, self._stale) for record in witnesses]

    def drift(self) -> list[Drift]:
        with self._lock:
            return [self._drift[key] for key in sorted(self._drift)]
