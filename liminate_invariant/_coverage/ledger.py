"""Admits or blocks the guarded calls of one run or scope, and keeps their books."""

import copy
import threading
from collections.abc import Callable
from fractions import Fraction
from typing import Literal

from liminate_coverage import Sequence

from .._agents.calling import MEMBER
from .._core.messages import Effects
from .._models.effects import EarlyCall, EffectTotals, LedgerState
from .._models.errors import EffectBlocked, InvariantError
from .._models.evidence import Findings
from .._models.exchange import claimless_failure
from .calls import Check, GuardedCall
from .evidence import Obligations

Outcome = Literal["returned", "refused"]

_MAX_FAILURES = 20


class Ledger:
    """One lock covers checking a call and booking it, so two cannot slip under a cap together."""

    def __init__(
        self,
        obligations: Obligations,
        books: LedgerState,
        witness: str,
        keep: Callable[[Findings], None],
    ) -> None:
        self.witness = witness
        self.retrying = False
        self._obligations = obligations
        self._books = copy.deepcopy(books)
        self._keep = keep
        self._lock = threading.Lock()
        self._news: Findings | None = None
        self._closed = False

    def admit(self, call: GuardedCall, *, enforce: bool) -> None:
        with self._lock:
            if self._closed:
                raise InvariantError(f"{call.surface} was called after its run or scope had ended.")
            self._news = self._news or Findings()
            for invariant in self._obligations.invariants:
                if invariant.effect == call.surface:
                    call.check(invariant, self._books)
            broken = [check for check in call.checks if not check.satisfied]
            if enforce and broken:
                self._note(call, broken, refused=True)
                raise self._block(call, broken)
            self._book(call, 1).enforced |= enforce
            self._note_order(call.surface)
            if enforce:
                self._note(call, call.checks, refused=False)

    def settle(self, call: GuardedCall, outcome: Outcome, *, enforce: bool) -> None:
        with self._lock:
            self._news = self._news or Findings()
            if outcome == "returned":
                surface = self._books.surfaces[call.surface]
                surface.returned = True
                for key, value in call.amounts.items():
                    _add(surface.delivered, key, max(value, Fraction(0)))
                self._note(call, [] if enforce else call.checks, refused=False)
            else:
                self._book(call, -1)
                self._note(call, [c for c in call.checks if not c.satisfied], refused=True)

    def drain(self) -> Effects | None:
        """What has happened since the last time; None if nothing has."""
        with self._lock:
            news, self._news = self._news, None
            return None if news is None else Effects(copy.deepcopy(self._books), news)

    def close(self) -> LedgerState:
        with self._lock:
            self._closed = True
            return copy.deepcopy(self._books)

    def _book(self, call: GuardedCall, sign: int) -> EffectTotals:
        surface = self._books.surfaces.setdefault(call.surface, EffectTotals())
        surface.calls += sign
        surface.mode = call.mode
        for key, value in call.amounts.items():
            _add(surface.sums, key, sign * value)
            _add(surface.gains, key, sign * max(value, Fraction(0)))
        return surface

    def _note_order(self, surface: str) -> None:
        for invariant in self._obligations.invariants if self._books.early else ():
            if isinstance(invariant, Sequence) and invariant.before == surface:
                for early in self._books.early:
                    early.followed |= early.invariant_id == invariant.id

    def _note(self, call: GuardedCall, checks: list[Check], *, refused: bool) -> None:
        assert self._news is not None
        findings = Findings()
        for invariant, case, _ in checks:
            if case is not None and case.condition is not None:
                key = (invariant.id, call.mode, case.condition)
                passed = case.satisfies != refused
                self._obligations.note(findings, key, passed=passed, witness=self.witness)
            elif isinstance(invariant, Sequence):
                early = EarlyCall(invariant.id, call.mode, refused)
                self._books.early += [] if early in self._books.early else [early]
        self._keep(findings)
        self._news.absorb(findings)

    def _block(self, call: GuardedCall, broken: list[Check]) -> EffectBlocked:
        assert self._news is not None
        reasons = "; ".join(f"{check.why} ({check.invariant.id})" for check in broken)
        message = f"The call of {call.surface} was blocked and did not run: {reasons}."
        if len(self._news.failures) < _MAX_FAILURES:
            self._news.absorb(
                Findings(
                    failures=[claimless_failure("effect", "EFFECT_BLOCKED", message, MEMBER.get())]
                )
            )
        return EffectBlocked(message, call.surface, tuple(check.invariant.id for check in broken))


def _add(totals: dict[str, str], key: str, amount: Fraction) -> None:
    totals[key] = str(Fraction(totals.get(key, 0)) + amount)
