"""The inside of a `Store`: its database, opened on first use, and the work that waits for it."""

import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from .._core.state import GuardSlot
from .._coverage.evidence import contract_of
from .._coverage.tracker import CoverageTracker, tracker_state
from .._guards.ledger import Ledger
from .._models.effects import Call, Outcome
from .._models.result import InvariantResult
from .._support.workers import Workers
from .address import Address

if TYPE_CHECKING:
    from .database import Database
    from .entered import EnteredSessions
    from .leases import Lease, Renewer


class StoreBackend:
    """What the rest of the package uses of a store. `store.backend_of` gives a store's."""

    def __init__(self, address: Address, *, lease: float, timeout: float, create: bool) -> None:
        self.address = address
        self.lease = lease
        self.timeout = timeout
        self.create = create
        self._lock = threading.Lock()
        self._opened: Database | None = None
        self._entered: EnteredSessions | None = None
        self.workers = Workers()
        self._renewer: Renewer | None = None

    def close(self) -> None:
        if self._entered:
            self._entered.wait()
        if self._opened:
            self._opened.close()

    def files(self) -> list[Path]:
        """The file of a SQLite store. A store on a server has none."""
        return [Path(self.address.name)] if self.address.url is None else []

    def database(self) -> "Database":
        from .database import Database

        with self._lock:
            if self._opened is None:
                self._opened = Database(
                    self.address, self.timeout, self.workers, create=self.create
                )
            return self._opened

    def fetch(self, run_id: str) -> InvariantResult | None:
        from . import runs

        return runs.fetch(self.database(), run_id)

    def runs_named(self, run_ids: list[str]) -> dict[str, tuple[InvariantResult | None, bool]]:
        """As `runs.named`."""
        from . import runs

        return runs.named(self.database(), run_ids)

    def prune(self, age: float, evidence: bool) -> int:
        from . import pruning, runs

        database = self.database()
        cutoff = database.time() - age
        pruned = runs.prune(database, cutoff, evidence=evidence)
        pruning.prune_ledger(database, cutoff)
        return pruned

    def settle(self, call_id: str, outcome: Outcome) -> None:
        from . import ledger

        ledger.settle_by_hand(self.database(), call_id, outcome)

    def ledger(self, idle: float) -> Ledger:
        from . import entered, ledger

        database = self.database()
        with self._lock:
            if self._entered is None:
                self._entered = entered.EnteredSessions(database)
        return ledger.StoredLedger(database, self._entered, idle)

    def old_effect_calls(self, run_id: str, slot: GuardSlot) -> list[Call]:
        from .migrations import old_effects

        return old_effects.later_calls(self.database(), run_id, slot)

    def gather(self, tracker: CoverageTracker, contract: str | None = None) -> list[str]:
        """With a contract's digest, the evidence of runs under any other is left out.

        Returns the tracker's doubts about which text of the rules is today's.
        """
        from . import runs

        known = tracker_state(tracker).obligations
        records = []
        for record in runs.evidence_for(self.database(), known.signatures.values()):
            if not known.counts(record):
                continue
            if contract is None or contract_of(record.witness_id) in (None, contract):
                records.append(record)
        return tracker_state(tracker).merge(records)

    def lease_on(self, result: InvariantResult) -> "Lease":
        from .leases import Lease, Renewer

        database = self.database()
        with self._lock:
            # A forked child must not keep its parent's leases alive.
            if self._renewer is None or self._renewer.process != os.getpid():
                self._renewer = Renewer(database, self.lease)
            return Lease(self._renewer, result)
