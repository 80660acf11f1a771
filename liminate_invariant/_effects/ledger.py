"""Admits or blocks the guarded calls of one run or scope, and keeps their totals.

A call is admitted before the tool runs, which reserves its amounts, and is settled afterwards. One
that is never settled, because the tool raised, stays in the totals: it may have had its effect.
"""

import copy
import inspect
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from fractions import Fraction
from typing import Any, Literal, NamedTuple

from .._agents.calling import MEMBER
from .._models.effects import CallMode, EarlyCall, EffectTotals, LedgerState
from .._models.errors import EffectBlocked, InvariantError
from .._models.exchange import Failure, claimless_failure
from .rules import BoundRule, EffectRule, GuardedCall, OrderRule, RuleCheck, check_floor


class LedgerRecord(NamedTuple):
    """What the ledger has learnt: the checks whose outcome is now known, which may be none."""

    mode: CallMode
    checks: list[RuleCheck]
    refused: bool = False
    """Whether the guard, or the tool itself, refused the call."""
    failure: Failure | None = None
    """What the agent is to be told."""


class Ledger:
    """One lock covers checking a call and adding it, so two cannot slip under a cap together."""

    def __init__(
        self,
        rules: Sequence[EffectRule],
        state: LedgerState,
        listener: Callable[[LedgerRecord], None],
    ) -> None:
        """`listener` hears of every call that is admitted, blocked or settled, under the lock."""
        self.retrying = False
        self.lock = threading.RLock()
        self._rules = rules
        self._state = copy.deepcopy(state)
        self._listener = listener
        self._closed = False
        self._process = os.getpid()
        self._promised: list[tuple[GuardedCall, Any, bool]] = []

    def admit(self, call: GuardedCall, *, enforce: bool) -> None:
        # Before the lock, which a fork may have copied while another thread held it.
        if os.getpid() != self._process:
            raise InvariantError(
                f"{call.effect} was called in a forked process, which has only a copy of the "
                "ledger, so it did not run. Call it in the process of its run or scope."
            )
        with self.lock:
            self.catch_up()
            if self._closed:
                raise InvariantError(f"{call.effect} was called after its run or scope had ended.")
            for rule in self._rules:
                if rule.effect == call.effect:
                    call.check(rule, self._state)
            if enforce and call.broken:
                raise self._block(call)
            self._add_to_totals(call, 1).enforced |= enforce
            self._mark_followed(call.effect)
            # A guard that only watches learns the outcome when the tool returns or refuses.
            self._record(LedgerRecord(call.mode, call.checks if enforce else []))

    def settle(
        self, call: GuardedCall, outcome: Literal["returned", "refused"], *, enforce: bool
    ) -> None:
        with self.lock:
            if outcome == "returned":
                totals = self._state.surfaces[call.effect]
                totals.returned = True
                for key, value in call.amounts.items():
                    _add(totals.delivered, key, max(value, Fraction(0)))
                self._record(LedgerRecord(call.mode, [] if enforce else call.checks))
            else:
                self._add_to_totals(call, -1)
                self._record(LedgerRecord(call.mode, call.broken, refused=True))

    def returned(self, call: GuardedCall, result: Any, *, enforce: bool) -> None:
        """A result that only promises the work settles the call once the work has succeeded."""
        with self.lock:
            if _is_promise(result):
                self._promised.append((call, result, enforce))
            else:
                self.settle(call, "returned", enforce=enforce)

    def catch_up(self) -> None:
        # Polled, since a future wakes those who wait for it before it runs its callbacks.
        with self.lock:
            promised, self._promised = self._promised, []
            for call, future, enforce in promised:
                if not hasattr(future, "cancelled") or not future.done():
                    self._promised.append((call, future, enforce))
                elif not future.cancelled() and future.exception() is None:
                    self.returned(call, future.result(), enforce=enforce)

    def snapshot(self) -> LedgerState:
        with self.lock:
            return copy.deepcopy(self._state)

    def close(self) -> None:
        with self.lock:
            self.catch_up()
            self._closed = True

    def _add_to_totals(self, call: GuardedCall, sign: int) -> EffectTotals:
        totals = self._state.surfaces.setdefault(call.effect, EffectTotals())
        totals.calls += sign
        totals.mode = call.mode
        for key, value in call.amounts.items():
            _add(totals.sums, key, sign * value)
            _add(totals.gains, key, sign * max(value, Fraction(0)))
        return totals

    def _mark_followed(self, effect: str) -> None:
        """Note that the effect has now come, after calls that should have waited for it."""
        for rule in self._rules if self._state.early else ():
            if isinstance(rule, OrderRule) and rule.before == effect:
                for early in self._state.early:
                    early.followed |= early.invariant_id == rule.id

    def _record(self, record: LedgerRecord) -> None:
        for check in record.checks:
            if isinstance(check.rule, OrderRule) and not check.satisfied:
                early = EarlyCall(check.rule.id, record.mode, record.refused)
                self._state.early += [] if early in self._state.early else [early]
        self._listener(record)

    def _block(self, call: GuardedCall) -> EffectBlocked:
        broken = call.broken
        reasons = "; ".join(f"{check.why} ({check.rule.id})" for check in broken)
        message = f"The call of {call.effect} was blocked and did not run: {reasons}."
        failure = claimless_failure("effect", "EFFECT_BLOCKED", message, MEMBER.get())
        self._record(LedgerRecord(call.mode, broken, refused=True, failure=failure))
        return EffectBlocked(message, call.effect, tuple(check.rule.id for check in broken))


def closing_records(rules: Sequence[EffectRule], state: LedgerState) -> Iterator[LedgerRecord]:
    """The lower bounds on totals, which can be judged only when a run or scope ends."""
    for rule in rules:
        totals = state.surfaces.get(rule.effect)
        if isinstance(rule, BoundRule) and rule.is_floor and totals and totals.calls:
            check, failure = check_floor(rule, totals), None
            if totals.enforced and not check.satisfied:
                failure = claimless_failure("effect", "EFFECT_UNMET", f"{check.why} ({rule.id}).")
            yield LedgerRecord(totals.mode, [check], failure=failure)


def _is_promise(result: Any) -> bool:
    return isinstance(result, Future) or inspect.isawaitable(result)


def _add(totals: dict[str, str], key: str, amount: Fraction) -> None:
    totals[key] = str(Fraction(totals.get(key, 0)) + amount)
