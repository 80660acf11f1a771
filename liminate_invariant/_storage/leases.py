"""The leases by which one worker at a time drives a stored run, and their renewal."""

import functools
import os
import threading
import time
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from liminate_coverage import Evidence

from .._models.reports import CycleReport
from .._models.result import InvariantResult, standing_of
from .._models.store_errors import StoreError
from .._support.growing import shared_start
from .cycles import split, write_cycles
from .database import Database
from .runs import Fence, take_row, write_evidence, write_tags
from .schema import runs

_BATCH = 500
_IS_HELD = (runs.c.id == sa.bindparam("run"), runs.c.lease == sa.bindparam("token"))
_UPDATE = runs.update().where(*_IS_HELD).returning(runs.c.number)
"""Sets the columns that it is given. It is built once, since that takes longer than to run it."""


class Lease:
    """The right to drive one run. Each write checks it, so a worker that lost it writes nothing.

    Set `result`, and then call a method in a thread. Whichever thread comes last, it is the latest
    result that is stored.
    """

    def __init__(self, renewer: "Renewer", result: InvariantResult) -> None:
        self.result = result
        self.run_id = result.run_id
        self.ends = 0.0
        """On `time.monotonic`, and never later than it does on the database's clock."""
        self.token = os.urandom(16).hex()
        self._renewer = renewer
        self._database = renewer.database
        self.fence = Fence(self._database.identity, self.run_id, self.token)
        self._lock = threading.Lock()
        self._held = False
        self._over = False
        self._saved = result
        self._cycles: list[CycleReport] | None = None
        """Those that are stored beside the row. None if that is not known."""
        self._tags: Mapping[str, str] = {}
        self._evidence: set[Evidence] = set(result.evidence)

    def take(self, resuming: bool) -> None:
        def write(connection: sa.Connection) -> float:
            began = time.monotonic()
            seconds = self._renewer.seconds
            lease = {"lease": self.token, "lease_until": self._database.now + seconds}
            take_row(self._database, connection, self.result, lease, resuming=resuming)
            return began + seconds

        with self._lock:
            if not self._over:
                # Whatever makes SQLite forget this ends the worker too, and the save that comes
                # before the agent is asked waits for the disk.
                self.ends = self._database.write(write, durable=not self._database.is_sqlite)
                if not resuming:
                    self._tags = self.result.tags  # They were written with the new row.
                    self._cycles = []
                self._held = True
                self._renewer.add(self)

    def save(self, release: bool) -> None:
        with self._lock:
            if self._held:
                self._save(release)
            if release:
                self._held = False
                self._over = True
                self._renewer.discard(self)

    def abandon(self) -> None:
        """Save and release it if that can be done at the first try, and else let it run out."""
        try:
            self.save(release=True)
        finally:
            self._renewer.discard(self)

    def lost(self) -> StoreError:
        return StoreError(
            f"This worker's lease on the run {self.run_id!r} ran out, so it stopped. "
            "Another worker may have gone on with the run.",
            "leased",
        )

    def _save(self, release: bool) -> None:
        result = self.result
        update = _UPDATE
        changes: dict[str, Any] = {}
        earlier, rest = split(result)
        is_new = result is not self._saved
        if is_new:
            update = self._renewer.timed_update
            changes = {"status": standing_of(result), "result": rest.model_dump_json()}
        if release:
            changes |= {"lease_until": 0}
        evidence = self._new_evidence(result)
        written = self._cycles

        def write(connection: sa.Connection) -> None:
            number = connection.scalar(update, {"run": self.run_id, "token": self.token, **changes})
            if number is None:
                raise self.lost()
            if is_new:
                write_cycles(connection, number, earlier, written)
            if result.tags != self._tags:
                write_tags(connection, number, result.tags)
            write_evidence(self._database, connection, evidence)

        if changes:
            self._cycles = None  # A commit that is cut off may have happened, or not.
            self._database.write(write)
            self._cycles = earlier if is_new else written
        self._saved = result
        self._tags = result.tags
        self._evidence.update(evidence)

    def _new_evidence(self, result: InvariantResult) -> list[Evidence]:
        saved = shared_start(self._saved.history, result.history)
        found: list[Evidence] = []
        for report in result.history[saved:]:
            found += report.evidence
        return [record for record in found + result.final_evidence if record not in self._evidence]


class Renewer:
    """Renews all of a store's leases together, in one thread that no other work can hold up."""

    def __init__(self, database: Database, seconds: float) -> None:
        self.database, self.seconds = database, seconds
        self.process = os.getpid()
        self.timed_update = _UPDATE.values(saved_at=database.now)
        """The update with which a lease saves a result. It also notes the time."""
        self._lock = threading.Lock()
        self._leases: set[Lease] = set()
        self._alone: set[Lease] = set()
        """Those that are being renewed by themselves just now."""
        self._running = False

    def add(self, lease: Lease) -> None:
        with self._lock:
            self._leases.add(lease)
            if not self._running:
                threading.Thread(
                    target=self._keep_renewing, name="invariant-lease", daemon=True
                ).start()
                self._running = True

    def discard(self, lease: Lease) -> None:
        with self._lock:
            self._leases.discard(lease)

    def _keep_renewing(self) -> None:
        while True:
            time.sleep(min(self.seconds / 30, 1))
            with self._lock:
                if not self._leases:
                    self._running = False
                    return
            try:
                self._renew_due()
            except StoreError:
                continue

    def _renew_due(self) -> None:
        soon = time.monotonic() + self.seconds * 2 / 3
        with self._lock:
            due = [lease for lease in self._leases - self._alone if lease.ends <= soon]
        for start in range(0, len(due), _BATCH):
            # One run's locked row must not cost every other run its lease.
            for lease in self._renew(due[start : start + _BATCH], skip_locked=True):
                with self._lock:
                    self._alone.add(lease)
                self.database.workers.start(functools.partial(self._renew_alone, lease), ahead=True)

    def _renew_alone(self, lease: Lease) -> None:
        try:
            if self._renew([lease], skip_locked=False):
                lease.ends = 0
                self.discard(lease)
        finally:
            with self._lock:
                self._alone.discard(lease)

    def _renew(self, leases: list[Lease], *, skip_locked: bool) -> list[Lease]:
        """Renew the leases, and return those that could not be renewed."""
        held = sa.select(runs.c.number).where(
            runs.c.id.in_([lease.run_id for lease in leases]),
            runs.c.lease.in_([lease.token for lease in leases]),
            runs.c.lease_until > 0,
        )
        held = held.with_for_update(skip_locked=skip_locked).correlate(None)
        longer = runs.update().where(runs.c.number.in_(held)).returning(runs.c.lease)
        longer = longer.values(lease_until=self.database.now + self.seconds)

        def write(connection: sa.Connection) -> tuple[float, set[str]]:
            began = time.monotonic()
            return began + self.seconds, set(connection.scalars(longer))

        ends, renewed = self.database.write(write, ahead=True)
        for lease in leases:
            if lease.token in renewed:
                lease.ends = ends
        return [lease for lease in leases if lease.token not in renewed]
