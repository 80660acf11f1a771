"""The ledger of a guard that has no store."""

import os
import threading
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fractions import Fraction
from time import monotonic

from .._models.effects import Call
from .._models.errors import CheckpointError
from .._support.workers import SHARED
from .approvals import Approvals, MemoryRequests
from .facts import CallList, CallLog
from .ledger import ZERO, LedgerEntry, Meter, Tally, Totals


@dataclass(slots=True)
class _Session:
    """What is dropped once a session is idle."""

    used: float
    own: bool = False
    calls: CallLog = field(default_factory=CallLog)
    earned: dict[Meter, Fraction] = field(default_factory=dict)


_REMEMBERED_NAMES = 10_000


class MemoryLedger:
    """A `Ledger` for one process. It drops a session's calls after `idle` seconds without use."""

    blocking = False
    workers = SHARED

    def __init__(
        self, idle: float = float("inf"), clock: Callable[[], float] | None = None
    ) -> None:
        self.identity = os.urandom(8).hex()
        self.approvals = Approvals(MemoryRequests())
        self._idle = idle
        self._clock = clock or monotonic
        self._lock = threading.RLock()
        self._sessions: OrderedDict[str, _Session] = OrderedDict()
        """The longest idle comes first."""
        self._kept: Counter[str] = Counter()
        self._dropped: OrderedDict[int, int] = OrderedDict()
        """How many calls each recently dropped session had, by the hash of its name.

        It lists only sessions that were made for one run, so that a stale checkpoint can be
        refused.
        """
        self._expired: set[int] = set()
        """The hashes of the named sessions whose calls have been dropped."""
        self._caps: dict[str, dict[Meter, Fraction]] = {}
        """By session, the totals of its limits. Those of a named session are kept for good."""
        self._counted: dict[str, set[str]] = {}
        """By expired session, the ids of a resumed run's calls that have been counted already."""
        self._lasting: dict[Meter, Fraction] = {}
        self._timed: dict[tuple[str, Meter], Fraction] = {}
        """By entry and meter, the amounts that will leave a window."""
        self._leaving: dict[float, deque[tuple[float, str, Meter]]] = {}
        """For each length of window, when they will, in order."""

    def recount(self, tallies: Sequence[Tally]) -> None:
        """There is nothing to recount, since this ledger serves one guard with fixed limits."""

    def reserve(
        self,
        entry: LedgerEntry,
        call: Call,
        reads: Sequence[Meter],
        decide: Callable[[Totals], bool],
    ) -> bool:
        with self._lock:
            now = self._catch_up()
            if entry.session is not None:
                self._use(entry.session, now)
            totals = self.totals(reads) if reads else {}
            if not decide(totals):
                return False
            if entry.session is not None:
                self._sessions[entry.session].calls[entry.id] = call
            for meter, amount in entry.holds.items():
                self._add(meter, amount)
                if meter.window is not None:
                    self._timed[entry.id, meter] = amount
                    queue = self._leaving.setdefault(meter.window, deque())
                    queue.append((now + meter.window, entry.id, meter))
            return True

    def settle(self, entry: LedgerEntry, call: Call) -> None:
        with self._lock:
            session = None
            if entry.session is not None:
                session = self._sessions.get(entry.session)
            is_listed = session is not None and entry.id in session.calls  # Else it has expired.
            if session and is_listed:
                session.calls[entry.id] = call
            if not (entry.holds or entry.earns):
                return
            if call.outcome == "failed":
                for meter, amount in entry.holds.items():
                    if meter.window is not None:
                        self._add(meter, -self._timed.pop((entry.id, meter), ZERO))
                    elif meter.session is None or meter.session in self._caps:
                        self._add(meter, -amount)
            if call.outcome == "succeeded":
                for meter, amount in entry.earns.items():
                    if is_listed or meter.session is None:
                        self._add(meter, amount)

    def withdraw(self, entry: LedgerEntry, call: Call) -> None:
        with self._lock:
            self.settle(entry, replace(call, outcome="failed"))
            session = self._sessions.get(entry.session or "")
            if session:
                session.calls.discard(entry.id)

    def reopen(self, session: str, calls: Collection[Call]) -> None:
        with self._lock:
            self._catch_up()
            if not self.expired(session):
                return
            had = self._dropped.get(hash(session))
            if had is not None:
                if had > len(calls):
                    raise CheckpointError(
                        "The run has made guarded calls since this checkpoint, and its limits "
                        "would not count them. Resume from its latest result."
                    )
                del self._dropped[hash(session)]
            self._counted[session] = {call.id for call in calls}

    def restore(self, entry: LedgerEntry, call: Call) -> None:
        with self._lock:
            name = entry.session or ""
            counted = self._counted.get(name, set())
            if entry.id in counted:
                # Only a run's own session has dropped totals, and only those that have no window.
                is_own = name in self._sessions and self._sessions[name].own
                dropped = {}
                for meter, amount in entry.holds.items():
                    if is_own and meter.session and meter.window is None:
                        dropped[meter] = amount
                entry = entry._replace(holds=dropped)
            self.reserve(entry, call, (), lambda _: True)
            self.settle(entry, call)

    def free(self, session: str) -> None:
        with self._lock:
            if session in self._sessions and session not in self._kept:
                self._drop(session)

    def turn(self, keys: Sequence[tuple[str, ...]]) -> None:
        return None

    def mark(self) -> None:
        return None

    def since(self, mark: str, session: str, part: str | None = None) -> None:
        return None

    def calls(self, session: str, run_id: str | None = None) -> list[Call]:
        return list(self.history(session))

    def history(self, session: str) -> CallList:
        with self._lock:
            self._catch_up()
            found = self._sessions.get(session)
            if found is None:
                return CallList([])
            return found.calls.view()

    def knows(self, session: str) -> bool:
        with self._lock:
            return session in self._sessions or self.expired(session)

    def expired(self, session: str) -> bool:
        with self._lock:
            self._catch_up()
            return hash(session) in self._expired or hash(session) in self._dropped

    @contextmanager
    def keeping(self, session: str, *, own: bool = False) -> Iterator[None]:
        with self._lock:
            kept = self._use(session, self._catch_up())
            if own:
                kept.own = True
            self._kept[session] += 1
        try:
            yield
        finally:
            with self._lock:
                self._kept[session] -= 1
                if not self._kept[session]:
                    del self._kept[session]
                self._use(session, self._clock())

    def totals(self, meters: Iterable[Meter]) -> dict[Meter, Fraction]:
        with self._lock:
            return {meter: self._home(meter).get(meter, ZERO) for meter in meters}

    def _home(self, meter: Meter) -> dict[Meter, Fraction]:
        # A window may be longer than a session's idle time, and empties by itself.
        if meter.session is None or meter.window is not None:
            return self._lasting
        if meter.lapses:
            return self._sessions[meter.session].earned
        return self._caps.setdefault(meter.session, {})

    def _add(self, meter: Meter, amount: Fraction) -> None:
        totals = self._home(meter)
        total = totals.pop(meter, ZERO) + amount
        if total:
            totals[meter] = total

    def _use(self, name: str, now: float) -> _Session:
        session = self._sessions.get(name)
        if session is None:
            session = self._sessions[name] = _Session(now)
        session.used = now
        self._sessions.move_to_end(name)
        return session

    def _catch_up(self) -> float:
        """Forget what time has run out on, and give the time."""
        now = self._clock()
        for queue in self._leaving.values():
            while queue and queue[0][0] <= now:
                _, entry, meter = queue.popleft()
                self._add(meter, -self._timed.pop((entry, meter), ZERO))
        while self._sessions:
            name, session = next(iter(self._sessions.items()))
            if now - session.used < self._idle:
                break
            if name in self._kept:
                self._use(name, now)
            else:
                self._drop(name)
        return now

    def _drop(self, name: str) -> None:
        session = self._sessions.pop(name)
        self._counted.pop(name, None)
        if session.own or not self._caps.get(name):
            self._caps.pop(name, None)
        if session.calls and not session.own:
            self._expired.add(hash(name))
        elif session.calls:
            self._dropped[hash(name)] = len(session.calls)
            if len(self._dropped) > _REMEMBERED_NAMES:
                self._dropped.popitem(last=False)
