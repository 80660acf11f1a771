"""The guard behind `tracker.effect`: each run or scope has a ledger, which its calls go to."""

import copy
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

from .._agents.calling import MEMBER
from .._models.effects import Call, CallMode, EarlyCall, EffectTotals, LedgerState, Outcome
from .._models.errors import EffectBlocked, InvariantError
from .._models.exchange import Failure, claimless_failure
from .._models.reports import ErrorInfo
from .._telemetry.logs import RunLog
from .arguments import Arguments
from .attempts import Attempt, Tool, catch_up, guarded
from .calls import recorded
from .invariants import (
    BoundRule,
    EffectRule,
    GuardedCall,
    OrderRule,
    RuleCheck,
    check_floor,
    meter,
)
from .ledger import ONE, Entry, Ledger, Meter, Totals
from .memory import MemoryLedger
from .sessions import call_mode, forked, setting

_BY_FIELD = ("sums", "gains", "delivered")
_EARLIER = "It stands for the calls that the run made without this store."


class LedgerRecord(NamedTuple):
    """What the ledger has learnt: the checks whose outcome is now known, which may be none."""

    mode: CallMode
    checks: list[RuleCheck]
    refused: bool = False
    """Whether the guard, or the tool itself, refused the call."""
    failure: Failure | None = None
    """What the agent is to be told."""


class EffectLedger:
    """One run's or scope's ledger, which starts from a stored state and can give one."""

    def __init__(
        self,
        rules: Sequence[EffectRule],
        state: LedgerState,
        listener: Callable[[LedgerRecord], None],
    ) -> None:
        """`listener` hears of every call that is admitted, blocked or settled, under the lock."""
        self.rules = rules
        self.retrying = False
        self.closed = False
        self.process = os.getpid()
        self.lock = threading.RLock()
        self.totals = MemoryLedger()
        self.shared: Ledger | None = None
        """The run's in a store. Calls are then decided on its totals, of which these are a copy."""
        self.run_id, self.cycle = "", 0
        self._state = copy.deepcopy(state)
        self._listener = listener
        brought = Entry("", None, dict(_meters_in(state)), {})
        self.totals.reserve(brought, Call(tool=""), (), lambda _: True)

    def share(self, shared: Ledger) -> None:
        """Before any call: the store and this ledger each learn what only the other has counted."""
        self.shared = shared
        stored: dict[Meter, Fraction] = {}
        meters = _meters_of(self.rules)

        def read(totals: Totals) -> bool:
            stored.update(totals)
            return False

        shared.reserve(Entry("", None, {}, {}), Call(""), [*set().union(*meters.values())], read)
        for effect, names in meters.items():
            known, calls = self.totals.totals(names), meter(effect, "calls")
            ahead = {
                name: stored[name] - known[name] for name in names if stored[name] != known[name]
            }
            if known[calls] > stored[calls]:
                entry = Entry(os.urandom(8).hex(), None, {m: -d for m, d in ahead.items()}, {})
                earlier = Call(effect, {}, None, "succeeded", _EARLIER, entry.id, self.run_id)
                shared.restore(entry, earlier)
            elif ahead.keys() - {meter(effect, "enforced")}:
                entry = Entry("", None, ahead, {})
                mode = self._state.surfaces.get(effect, EffectTotals()).mode
                with self.lock:
                    self.totals.restore(entry, Call(effect))
                    self.admitted(
                        effect, mode, entry, enforced=stored[meter(effect, "enforced")] > 0
                    )
                    self.record(LedgerRecord(mode, []))

    def admitted(self, effect: str, mode: CallMode, entry: Entry, *, enforced: bool) -> None:
        totals = self._state.surfaces.setdefault(effect, EffectTotals())
        totals.mode, totals.enforced = mode, totals.enforced or enforced
        for _, total, field in (charged.key for charged in (*entry.holds, *entry.earns)):
            if total in _BY_FIELD:
                getattr(totals, total).setdefault(field, "0")
        # It has now come, after any calls that should have waited for it.
        for rule in self.rules if self._state.early else ():
            if isinstance(rule, OrderRule) and rule.before == effect:
                for early in self._state.early:
                    early.followed |= early.invariant_id == rule.id

    def record(self, record: LedgerRecord) -> None:
        for check in record.checks:
            if isinstance(check.rule, OrderRule) and not check.satisfied:
                early = EarlyCall(check.rule.id, record.mode, record.refused)
                self._state.early += [] if early in self._state.early else [early]
        self._listener(record)

    def snapshot(self) -> LedgerState:
        with self.lock:
            state = copy.deepcopy(self._state)
            now = self.totals.totals(name for name, _ in _meters_in(state))
        for effect, totals in state.surfaces.items():
            totals.calls = int(now[meter(effect, "calls")])
            totals.returned = now[meter(effect, "returned")] > 0
            for total in _BY_FIELD:
                sums = getattr(totals, total)
                sums.update({field: str(now[meter(effect, total, field)]) for field in sums})
        return state

    def close(self) -> None:
        if self.shared is None:
            catch_up(self)
        with self.lock:
            self.closed = True


def _meters_in(state: LedgerState) -> Iterator[tuple[Meter, Fraction]]:
    for effect, totals in state.surfaces.items():
        yield meter(effect, "calls"), Fraction(totals.calls)
        yield meter(effect, "returned"), Fraction(totals.returned)
        for total in _BY_FIELD:
            for field, amount in getattr(totals, total).items():
                yield meter(effect, total, field), Fraction(amount)


def _meters_of(rules: Sequence[EffectRule]) -> dict[str, set[Meter]]:
    """By effect, all that a call can change."""
    meters: dict[str, set[Meter]] = {}
    for rule in rules:
        for effect in (rule.effect, rule.before) if isinstance(rule, OrderRule) else (rule.effect,):
            counts = (meter(effect, total) for total in ("calls", "returned", "enforced"))
            meters.setdefault(effect, set()).update(counts)
        if isinstance(rule, BoundRule) and rule.cumulative:
            meters[rule.effect].update(meter(rule.effect, total, rule.field) for total in _BY_FIELD)
    return meters


def closing_records(rules: Sequence[EffectRule], state: LedgerState) -> Iterator[LedgerRecord]:
    """The lower bounds on totals, which can be judged only when a run or scope ends."""
    for rule in rules:
        totals = state.surfaces.get(rule.effect)
        if isinstance(rule, BoundRule) and rule.is_floor and totals and totals.calls:
            check, failure = check_floor(rule, totals), None
            if totals.enforced and not check.satisfied:
                failure = claimless_failure("effect", "EFFECT_UNMET", f"{check.why} ({rule.id}).")
            yield LedgerRecord(totals.mode, [check], failure=failure)


LEDGERS: ContextVar[Mapping[object, EffectLedger] | None] = ContextVar(
    "invariant_ledgers", default=None
)
"""By the owner of the guards that write to each."""


@contextmanager
def using_ledger(owner: object, ledger: EffectLedger) -> Iterator[None]:
    """The owner's guarded calls in this block go to the ledger, which then closes."""
    ledgers: Mapping[object, EffectLedger] | None = {owner: ledger}
    with setting(LEDGERS, ledgers):
        try:
            yield
        finally:
            ledger.close()


def without_ledgers() -> AbstractContextManager[None]:
    """For a run with no guards, which must not spend from a ledger around it."""
    return setting(LEDGERS, None) if LEDGERS.get() else nullcontext()


@dataclass(frozen=True, slots=True)
class EffectDecorator:
    owner: object
    effect: str
    enforce: bool
    refuses: tuple[type[BaseException], ...]
    allow_negative: bool

    def __call__(self, tool: Tool) -> Tool:
        return guarded(tool, lambda arguments: _EffectAttempt(self, arguments))


class _EffectAttempt(Attempt):
    def __init__(self, guard: EffectDecorator, arguments: Arguments) -> None:
        self._guard = guard
        self._book = self.session = book = _ledger_for(guard.owner, guard.effect)
        self._mode = call_mode(retrying=book.retrying)
        self._call = GuardedCall(guard.effect, arguments, guard.allow_negative)
        self._rules = [rule for rule in book.rules if rule.effect == guard.effect]
        holds, earns = self._call.charges(self._rules)
        if book.shared and guard.enforce:
            holds = {**holds, meter(guard.effect, "enforced"): ONE}
        self._entry = Entry(os.urandom(8).hex(), None, holds, earns)
        self.blocking = book.shared is not None
        self._stored = Call(guard.effect, recorded(arguments) if book.shared else {})
        self._stored.id, self._stored.run_id = self._entry.id, book.run_id
        self._stored.cycle = book.cycle
        self._checks: list[RuleCheck] = []

    def reserve(self) -> None:
        book, effect, enforce = self._book, self._guard.effect, self._guard.enforce
        awaited = [meter(r.before, "returned") for r in self._rules if isinstance(r, OrderRule)]
        reads = [*self._entry.holds, *awaited]
        # Outside the lock, which the event loop takes too.
        shared = None if book.closed else self._reserve_in_store(reads)
        decide = self._decide if shared is None else lambda _: shared
        with book.lock:
            if book.closed:
                raise InvariantError(f"{effect} was called after its run or scope had ended.")
            if not book.totals.reserve(self._entry, self._stored, reads, decide):
                broken = self._broken()
                raise self._block("; ".join(f"{c.why} ({c.rule.id})" for c in broken), broken)
            book.admitted(effect, self._mode, self._entry, enforced=enforce)
            # A guard that only watches learns the outcome when the tool returns or refuses.
            book.record(LedgerRecord(self._mode, self._checks if enforce else []))

    def returned(self, result: Any) -> None:
        checks = [] if self._guard.enforce else self._checks
        self._settle("succeeded", LedgerRecord(self._mode, checks))

    def raised(self, error: BaseException) -> None:
        # Any other exception leaves the call in the totals: it may have had its effect.
        if isinstance(error, self._guard.refuses):
            self._settle("failed", LedgerRecord(self._mode, self._broken(), refused=True))

    def withdraw(self) -> None:
        self._settle("failed", LedgerRecord(self._mode, []))

    def _reserve_in_store(self, reads: list[Meter]) -> bool | None:
        if self._book.shared is None:
            return None
        try:
            return self._book.shared.reserve(self._entry, self._stored, reads, self._decide)
        except Exception as error:
            with self._book.lock:
                why = f"The ledger cannot be used: {str(error).rstrip('.')}"
                raise self._block(why, []) from error

    def _decide(self, totals: Totals) -> bool:
        self._checks = [check for r in self._rules if (check := self._call.check(r, totals))]
        return not (self._guard.enforce and self._broken())

    def _broken(self) -> list[RuleCheck]:
        return [check for check in self._checks if not check.satisfied]

    def _settle(self, outcome: Outcome, record: LedgerRecord) -> None:
        with self._book.lock:
            self._book.totals.settle(self._entry, Call(tool=self._guard.effect, outcome=outcome))
            self._book.record(record)
        if self._book.shared:
            ended = replace(self._stored, outcome=outcome)
            try:
                self._book.shared.settle(self._entry, ended)
            except Exception as error:  # The tool has run, so its caller must still get the result.
                RunLog(ended.run_id, log_values=False).settling_failed(ended, ErrorInfo.of(error))

    def _block(self, reasons: str, broken: list[RuleCheck]) -> EffectBlocked:
        effect = self._guard.effect
        message = f"The call of {effect} was blocked and did not run: {reasons}."
        failure = claimless_failure("effect", "EFFECT_BLOCKED", message, MEMBER.get())
        failure["broken"] = [check.rule.id for check in broken]
        self._book.record(LedgerRecord(self._mode, broken, refused=True, failure=failure))
        return EffectBlocked(message, effect, tuple(check.rule.id for check in broken))


def _ledger_for(owner: object, effect: str) -> EffectLedger:
    ledger = (LEDGERS.get() or {}).get(owner)
    if ledger is None:
        raise InvariantError(
            f"{effect} is guarded, and was called outside any run with coverage=tracker and any "
            "`with tracker.scope():` block. A thread of your own needs contextvars.copy_context()."
        )
    if ledger.process != os.getpid():
        raise forked(effect)
    return ledger
