"""The guard behind `tracker.effect`, and its sessions: one for each run or scope."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from .._core.messages import Called
from .._core.state import GuardSlot
from .._guards.attempts import Tool, catch_up, guarded, returns_text, signature_of
from .._guards.calls import GuardAttempt
from .._guards.declared import declare_rule
from .._guards.guard import Guard
from .._guards.ledger import Ledger, LedgerStore, ledgers_of
from .._guards.once import ANY_TOOL
from .._guards.rules import NEEDS_FAILED_IF
from .._guards.run_calls import RunCalls
from .._guards.runs import RunGuard
from .._guards.sessions import PLACES, call_mode, setting
from .._guards.state import EndedCall, GuardState
from .._guards.tools import state_of
from .._models.effect_notes import effect_notes, unlisted_note
from .._models.effects import LOST, Call
from .._models.errors import InvariantError, OptionError
from .._models.events import CallDecided
from .._models.evidence import Findings
from .._models.exchange import Failure
from .calls import call_findings, closing_findings
from .effect_rules import rule_for
from .evidence import Obligations, guard_witness


class EffectGuard(Guard):
    """The guard that enforces a tracker's invariants.

    It declares a rule for every effect at once, since an agent may wrap its tools during a run.
    """

    def __init__(self, obligations: Obligations, keep: Callable[[Findings], None]) -> None:
        super().__init__()
        self._obligations = obligations
        self._keep = keep
        self._state.entered_by = "coverage=tracker and any `with tracker.scope():` block"
        for node in obligations.graph.nodes:
            if node.type == "effect":
                declare_rule(self._state, rule_for(node.id, obligations.invariants), None)
        self._state.tallies = ()  # Its totals are one run's, so no other stored call adds to them.
        self._listener = self._hear  # A guard holds its watchers only weakly.
        self._state.watch(self._listener)

    @property
    def tools(self) -> list[str]:
        """The effects that have been given a function."""
        return list(self._state.parameters)

    def describe_rules(self) -> dict[str, str]:
        """A run may be resumed under other invariants, so it keeps no digest of them."""
        return {}

    def wrap(self, effect: str, tool: Tool, **options: Any) -> Tool:
        """`options` are fields of the rule. Each function of one effect may have its own."""
        gives_text = returns_text(signature_of(tool))
        below: GuardState | None = None
        wrapped_by = Guard.of(tool)
        if wrapped_by:
            guard, name = wrapped_by
            below = state_of(guard)
            options["below"] = (below, name)
            if below.mode == "enforce":
                options["enforced_below"] = below.rules[name]
            options["failed_if"] = options["failed_if"] or below.rules[name].failed_if
        rule = replace(self._state.rules[effect], **options)
        if gives_text and effect in self._state.awaited and not (rule.failed_if or rule.shadow):
            raise OptionError(NEEDS_FAILED_IF.format(effect))
        self._state.rules = {**self._state.rules, effect: rule}
        self._state.parameters[effect] = None

        def begin(arguments: dict[str, Any]) -> GuardAttempt:
            mode = call_mode(retrying=False)
            # The guard below shows the call to its runs, and they must not list it twice.
            place = below.place() if below else None
            listed = not (place and place.runs)
            notes = effect_notes(
                mode, watched=rule.shadow, listed=listed, allow_negative=options["allow_negative"]
            )
            return GuardAttempt(self._state, rule, arguments, notes=notes)

        return guarded(tool, begin)

    def slot(self, run_id: str) -> GuardSlot:
        """Make its part of a new run's state. A nested run shares the outer run's totals."""
        unique = os.urandom(4).hex()
        session = f"effects:{run_id}:{unique}"
        around = self._state.place()
        if around and around.in_run:
            session = around.session
        return GuardSlot(session, call_prefix=f"{unique}-", own_session=True)

    @contextmanager
    def outside_scope(self) -> Iterator[None]:
        """A run begins at zero even in a scope, and its calls are not that scope's."""
        places = dict(PLACES.get() or {})
        if self._state in places and not places[self._state].in_run:
            del places[self._state]
        with setting(PLACES, places or None):
            yield

    @contextmanager
    def scope(self, unmet: list[Failure]) -> Iterator[None]:
        if self._state.place():
            raise InvariantError("A scope inside a run or another scope would escape its caps.")
        name = f"scope:{os.urandom(8).hex()}"
        ledger = self._state.ledger
        calls = RunCalls(name, GuardSlot(name), (), log_values=False, listening=False)
        calls.begin_turn(0)
        try:
            with self._state.enter(name, ledger, calls, own=True):
                yield
        finally:
            calls.asking = False
            catch_up((self._state, name))
            ledger.free(name)
            called, _ = calls.drain()
            made = called.calls if called else []
            findings = closing_findings(self._obligations, made, name)
            self._keep(findings)
            unmet += findings.failures

    def _hear(self, ended: EndedCall) -> None:
        call = ended.call
        witness = call.run_id or f"session/call:{call.id}"
        if call.cycle:
            witness = guard_witness(call.run_id, call.cycle)
        findings = call_findings(self._obligations, ended, witness)
        if ended.run and ended.run.on_findings:
            ended.run.on_findings(findings)
        else:
            self._keep(findings)


class RunEffects(RunGuard):
    """One run's side of its tracker's guard. The core also hears of the calls' evidence."""

    def __init__(
        self,
        guard: EffectGuard,
        run_id: str,
        slot: GuardSlot,
        store: LedgerStore | None,
        keep: Callable[[Findings], None] | None,
        *,
        log_values: bool,
        listening: bool,
        ledger: Ledger | None = None,
    ) -> None:
        """`keep` is given each call's evidence at once."""
        super().__init__(
            guard,
            run_id,
            slot,
            None,
            store,
            log_values=log_values,
            listening=listening,
            ledger=ledger,
        )
        self._effects = guard
        self._store = store
        self._keep = keep
        self._unread: list[Findings] = []
        self._calls.slot_name = "effects"
        self._calls.on_findings = self._take

    @contextmanager
    def in_session(self) -> Iterator[None]:
        with self._effects.outside_scope(), super().in_session():
            yield

    def _stored_elsewhere(self) -> list[Call]:
        if self._store is None:
            return []
        return ledgers_of(self._store).old_effect_calls(self._calls.run_id, self._slot)

    def _lose(self, why: str) -> None:
        if self._effects.tools:
            super()._lose(why)
            return
        # Most trackers guard nothing, so only an effect that is guarded later hears of this.
        self._calls.note(Call(ANY_TOOL, reason=why, id=LOST + ANY_TOOL, digests=unlisted_note()))

    def _take(self, findings: Findings) -> None:
        self._unread.append(findings)
        if self._keep:
            self._keep(findings)

    def drain(self) -> tuple[Called | None, list[CallDecided]]:
        called, decisions = super().drain()
        while self._unread:
            called = called or Called([], [], slot_name="effects")
            called.findings += self._unread.pop(0)
        return called, decisions
