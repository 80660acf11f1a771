"""The record of guarded calls: what a guard needs of one, and one that lives in memory.

A ledger knows no rule. It keeps exact running totals, called meters, so that a decision costs the
same however many calls came before. A cap on a sum or a count reads a meter, and so does "has this
customer been authenticated?".
"""

import threading
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from time import monotonic
from typing import NamedTuple, Protocol, runtime_checkable

from .._models.effects import Call

ZERO, ONE = Fraction(0), Fraction(1)


class Meter(NamedTuple):
    """Names a running total, which is the same in every process."""

    key: tuple[str, ...]
    session: str | None = None
    """The session that it belongs to, and may expire with; None if it is over all of them."""
    window: float | None = None
    """Seconds for which an amount counts, from its reservation, on the ledger's clock."""


Totals = Mapping[Meter, Fraction]


class Entry(NamedTuple):
    """A call that asks for a place on the ledger."""

    id: str
    session: str | None
    holds: Totals
    """What counts from the reservation on, unless the call is settled as failed."""
    earns: Totals
    """What counts only once the call is settled as succeeded. These meters have no window."""


class SharedTurn(Protocol):
    """One call's claim to be the only one of its tool in its session, in any process."""

    patience: float
    """Seconds for which it is worth waiting."""

    def take(self) -> bool:
        """Try once."""

    def is_held(self) -> bool:
        """Whether a turn that was taken has not been lost since."""

    def leave(self) -> None:
        """It never raises, and may be called again."""


class Ledger(Protocol):
    """Any thread may call any method. If `reserve` or `calls` raises, the call is blocked."""

    blocking: bool
    """Whether its methods wait for I/O, so that async callers must use a thread."""

    def reserve(
        self, entry: Entry, call: Call, reads: Sequence[Meter], decide: Callable[[Totals], bool]
    ) -> bool:
        """Read the meters and, if `decide` accepts their totals, add the entry, in one step.

        `decide` may be asked again, as when a transaction is retried. Its last answer is returned.
        """

    def settle(self, entry: Entry, call: Call) -> None:
        """Note how a reserved call ended. It is called at most once for each."""

    def restore(self, entry: Entry, call: Call) -> None:
        """Count a call of a resumed run, with its outcome, that its session does not list."""

    def calls(self, session: str, run_id: str | None = None) -> list[Call]:
        """A new list of the session's reserved calls, and any of the run, oldest first."""

    def mark(self) -> str | None:
        """Stands for this ledger at this moment. None if no other process shares it."""

    def since(self, mark: str, session: str, part: str | None = None) -> list[Call] | None:
        """The session's later calls, and any with `part` in its id. None for another's mark.

        With `part`, it searches the whole ledger, and so also a session that has expired.
        """

    def knows(self, session: str) -> bool:
        """Whether the session was ever passed to `keeping`, or has had a call.

        For a session that has expired, the answer may be either.
        """

    def expired(self, session: str) -> bool:
        """Whether it is known to have had calls, which `calls` no longer lists."""

    def turn(self, session: str, tool: str) -> SharedTurn | None:
        """None if no other process shares the ledger. This never waits for I/O."""

    def keeping(self, session: str) -> AbstractContextManager[None]:
        """The session is not idle in this block. This never waits for I/O."""


@runtime_checkable
class LedgerStore(Protocol):
    """A `Store`, as far as this layer knows it."""

    def _ledger(self, idle: float, run_id: str | None = None) -> Ledger: ...


@dataclass(slots=True)
class _Session:
    used: float
    called: bool = False
    """False while it has only been entered."""
    calls: dict[str, Call] = field(default_factory=dict)
    totals: dict[Meter, Fraction] = field(default_factory=dict)


_REMEMBERED_NAMES = 10_000


class MemoryLedger:
    """A `Ledger` for one process. It forgets a session that was idle for `idle` seconds."""

    blocking = False

    def __init__(
        self, idle: float = float("inf"), clock: Callable[[], float] | None = None
    ) -> None:
        self._idle = idle
        self._clock = clock or monotonic
        self._lock = threading.RLock()
        self._sessions: OrderedDict[str, _Session] = OrderedDict()
        """The longest idle comes first."""
        self._kept: Counter[str] = Counter()
        self._forgotten: deque[int] = deque(maxlen=_REMEMBERED_NAMES)
        """Hashes of the names of the sessions that expired last."""
        self._lasting: dict[Meter, Fraction] = {}
        self._timed: dict[tuple[str, Meter], Fraction] = {}
        """By entry and meter, the amounts that will leave a window."""
        self._leaving: dict[float, deque[tuple[float, str, Meter]]] = {}
        """For each length of window, when they will, in order."""

    def reserve(
        self, entry: Entry, call: Call, reads: Sequence[Meter], decide: Callable[[Totals], bool]
    ) -> bool:
        with self._lock:
            now = self._catch_up()
            if entry.session is not None:
                self._use(entry.session, now).called = True
            if not decide(self.totals(reads) if reads else {}):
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

    def settle(self, entry: Entry, call: Call) -> None:
        with self._lock:
            session = None if entry.session is None else self._sessions.get(entry.session)
            live = session is not None and entry.id in session.calls  # Else it has expired.
            if session and live:
                session.calls[entry.id] = call
            if not (entry.holds or entry.earns):
                return
            for meter, amount in entry.holds.items() if call.outcome == "failed" else ():
                if meter.window is not None:
                    self._add(meter, -self._timed.pop((entry.id, meter), ZERO))
                elif live or meter.session is None:
                    self._add(meter, -amount)
            for meter, amount in entry.earns.items() if call.outcome == "succeeded" else ():
                if live or meter.session is None:
                    self._add(meter, amount)

    def restore(self, entry: Entry, call: Call) -> None:
        self.reserve(entry, call, (), lambda _: True)
        self.settle(entry, call)

    def turn(self, session: str, tool: str) -> None:
        return None

    def mark(self) -> None:
        return None

    def since(self, mark: str, session: str, part: str | None = None) -> None:
        return None

    def calls(self, session: str, run_id: str | None = None) -> list[Call]:
        with self._lock:
            self._catch_up()
            found = self._sessions.get(session)
            return list(found.calls.values()) if found else []

    def knows(self, session: str) -> bool:
        with self._lock:
            return session in self._sessions or hash(session) in self._forgotten

    def expired(self, session: str) -> bool:
        with self._lock:
            self._catch_up()
            found = self._sessions.get(session)
            return not (found and found.called) and hash(session) in self._forgotten

    @contextmanager
    def keeping(self, session: str) -> Iterator[None]:
        with self._lock:
            self._use(session, self._catch_up())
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
        lasts = meter.session is None or meter.window is not None
        return self._lasting if lasts else self._sessions[meter.session or ""].totals

    def _add(self, meter: Meter, amount: Fraction) -> None:
        totals = self._home(meter)
        if total := totals.pop(meter, ZERO) + amount:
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
                if self._sessions.pop(name).calls:
                    self._forgotten.append(hash(name))
        return now
