"""One call of a `Guard`'s tool: deciding on it, and keeping its record until it is settled."""

import inspect
import os
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from .._agents.calling import USER_ERRORS
from .._models.approvals import Approval
from .._models.effects import Breach, Call, Outcome, call_signature
from .._models.errors import ApprovalNeeded, EffectBlocked, InvariantError, OptionError
from .._models.reports import ErrorInfo
from .._models.values import snapshot
from .._support.clock import utc_today
from .._support.text import one_line
from .._telemetry.logs import RunLog, is_listening
from .._telemetry.tracing import is_recording
from .announcing import announce, blocked_text, log_of
from .arguments import Arguments, digests_of_opaque, recorded
from .consent import ask_for, is_undecided, lacking
from .ledger import Totals
from .lookups import Lookup
from .once import Returned
from .outcomes import is_pause
from .repeats import find_repeat, is_effect, purpose_of, repeat_below, why_uncountable
from .rules import ToolRule, earnings, unjudged
from .sessions import PROBE_PREFIX, call_mode
from .state import NEEDS_A_STORE, EndedCall, GuardState, place_of
from .turns import Turns

_ABOVE: ContextVar["GuardAttempt | None"] = ContextVar("invariant_above", default=None)
"""The latest call of a `tracker.effect` that wraps a `guard.tool`.

The inner guard uses it to tell the outer one that it replayed a result, and the tool did not run.
"""


class GuardAttempt:
    """One call of a guarded tool. `attempts.py` takes it through its steps."""

    turns: Turns | None = None
    """The turns that the call takes in this process. None if its rule needs no turn."""
    lookup: Lookup | None = None
    """Its facts, and its turn among processes. None if its rule needs no turn."""
    promise: Any = None
    """The future or coroutine that the tool returned, if it did."""
    _was_replayed_below = False
    _cause: BaseException | None = None
    _watched: EndedCall | None = None
    _approval: Approval | None = None
    """The request or the decision, if the call needs a person."""
    _key_taken: tuple[str, int] | None = None
    """The call's signature, and the number of its idempotency key."""

    def __init__(
        self,
        guard: GuardState,
        rule: ToolRule,
        arguments: Arguments,
        named: frozenset[str] | None = None,
        notes: dict[str, str] | None = None,
    ) -> None:
        """If the tool has `**kwargs`, `named` has its declared parameters, normalized."""
        self._named = named
        self._guard = guard
        self._rule = rule
        self._arguments = arguments
        self._enforce = guard.mode == "enforce" and not rule.shadow
        place = place_of(guard, rule.tool)
        self._place = place
        self._ledger = place.ledger
        self.blocking = place.ledger.blocking
        self.workers = place.ledger.workers
        if rule.limits and guard.spans_sessions and self._enforce and not self.blocking:
            raise OptionError(NEEDS_A_STORE)
        self.session = (guard, place.session)
        made = Call(rule.tool, recorded(arguments))
        self._call = made
        if rule.takes_turns:
            things = [(guard, "", *thing) for thing in rule.things(arguments)]
            self.turns = Turns((guard, place.session, rule.tool), things)
            self.lookup = Lookup(guard, rule, place, made, arguments, self.turns)
        made.id = self.key = os.urandom(8).hex()
        if place.runs:
            made.digests = digests_of_opaque(arguments, made.arguments)
            made.run_id = place.runs[-1].run_id
            made.cycle = place.runs[-1].cycle
            # By its prefix, each run that the call counts for can find it on the ledger.
            made.id = "".join(run.prefix for run in reversed(place.runs)) + made.id
        elif place.in_run:
            made.id = PROBE_PREFIX + made.id
        if notes:
            made.digests.update(notes)
        if rule.below:
            _ABOVE.set(self)

    def replayed(self) -> Returned | None:
        """The result of the earlier call that this one repeats, or None if the tool should run.

        Raises `EffectBlocked` if the earlier call may not stand, or if the run has lost calls.
        """
        rule, place = self._rule, self._place
        if not (place.runs and self._enforce):
            return None
        if not is_effect(rule, place):
            self._block_for(why_uncountable(rule, place))
            return None
        found = find_repeat(self._call, place)
        if found is None:
            return None
        self._block_for(found.repeat.refusal)
        earlier = found.repeat.earlier
        for run in found.runs:
            run.note(earlier, purpose_of(rule, self._call))
        announce(self._guard, rule, place, self._call, [], repeats=earlier)
        above = _ABOVE.get()
        if above:
            above.note_replay_by(self._guard, rule.tool)
        repeat_below(rule, self._call)
        return found.runs[0].result_of(earlier)

    def _block_for(self, doubt: str | None) -> None:
        """Block the call if there is a doubt about the run's earlier calls."""
        if doubt:
            breaches = [unjudged("once", doubt)]
            announce(self._guard, self._rule, self._place, self._call, breaches)
            self._refuse(breaches)

    def reserve(self) -> None:
        """Decide, and put the call on the ledger or raise `EffectBlocked`."""
        rule = self._rule
        session = self._place.session
        made = self._call
        lookup = self.lookup
        facts: dict[str, Any] = {}
        trusted = None
        if lookup:
            lookup.record_again()
            facts = lookup.facts
            self._cause = lookup.cause
        decision = rule.weigh(made, self._arguments, facts, session)
        needs_approval = False
        if lookup and lookup.failure:
            # Report the failed lookup once, and not again for each limit that needs a fact.
            decision.caps[:] = [cap for cap in decision.caps if cap.most is not None]
            decision.breaches.append(lookup.failure)
        else:
            if lookup and rule.facts:
                trusted = lookup.trusted(self._named)
            today = utc_today()
            # The contract's breaches are reported before those of the limits.
            decision.breaches[:0] = rule.judge(made.arguments, facts, today, trusted)
            if rule.approval:
                # A condition that cannot be judged blocks the call, as any such rule does.
                found = rule.approval.judge(made.arguments, facts, today, trusted)
                decision.breaches.extend(breach for breach in found if not breach.judged)
                needs_approval = bool(found)
        awaited = self._guard.awaited.get(rule.tool)
        earns: Totals = {}
        if awaited:
            earns = earnings(rule.tool, awaited, self._arguments, session)
        self._entry = decision.entry(made, session, earns)
        if self._place.runs:
            self._begin()
        try:
            if self.blocking and rule.limits:
                self._ledger.recount(self._guard.tallies)
            if lookup and self.blocking:
                lookup.check_turn()
            breaches, totals = decision.reserve(
                self._ledger, self._entry, made, enforce=self._enforce
            )
            if needs_approval and not breaches:
                breaches = self._ask_a_person()
        except Exception as error:
            self._cause = error
            breaches = [unjudged("ledger", f"The ledger cannot be used: {_told(error)}")]
        else:
            if self._guard.watchers:
                mode = call_mode(retrying=made.cycle > 1)
                run = self._place.runs[-1] if self._place.runs else None
                self._watched = EndedCall(
                    made, rule, facts, decision.caps, totals, breaches, mode, run=run
                )
        if breaches or self._place.runs or self._guard.on_event or is_listening() or is_recording():
            waits = is_undecided(self._approval)
            announce(self._guard, rule, self._place, self._call, breaches, waits=waits)
        if self._guard.runs and not self._place.runs and not (breaches and self._enforce):
            self._raise_doubts()
        if breaches:
            self._refuse(breaches)
        if self._place.runs:
            signature = call_signature(made)
            outermost = self._place.runs[0]
            number, self.key = outermost.take_key(signature)
            self._key_taken = signature, number

    def _ask_a_person(self) -> list[Breach]:
        if self._enforce:
            lasts = self._guard.approval_timeout
            self._approval = ask_for(self._call, self._entry, self._rule, self._place, lasts)
            self._call = replace(self._call, approval=self._approval.id)
        return lacking(self._rule, self._approval)

    def _refuse(self, breaches: list[Breach]) -> None:
        """Raises `EffectBlocked`, except in shadow mode."""
        rule = self._rule
        broken = tuple(breach.rule for breach in breaches)
        self._call = replace(self._call, broken=list(dict.fromkeys(broken)))
        reasons = " ".join(dict.fromkeys(breach.message for breach in breaches))
        if not self._enforce:
            self._note("unknown", f"The call of {rule.tool} would have been blocked: {reasons}")
            return
        message = f"{blocked_text(rule.tool)} {reasons}"
        self._note("blocked", message)
        self._tell_watchers()
        if is_undecided(self._approval):
            raise ApprovalNeeded(message, rule.tool, broken, self._call.approval)
        raise EffectBlocked(message, rule.tool, broken) from self._cause

    def returned(self, result: Any) -> None:
        if self._was_replayed_below:  # The tool did not run, so this was no further call.
            self.withdraw()
            return
        is_awaited = self._rule.tool in self._guard.awaited
        try:
            outcome, why = self._rule.outcome(result, self._call.arguments, is_awaited=is_awaited)
        except USER_ERRORS as error:
            outcome = "unknown"
            why = f"Its result could not be judged: {_told(error)}"
            if self._rule.failed_if:
                why = f"failed_if raised {_told(error)}"
        self._settle(outcome, result, why)

    def raised(self, error: BaseException) -> None:
        outcome: Outcome = "failed" if isinstance(error, self._rule.refuses) else "unknown"
        self._settle(outcome, None, f"It raised {_told(error)}")

    def ended_on(self, error: BaseException) -> None:
        if is_pause(error):
            self.withdraw()
        else:
            self.raised(error)

    @property
    def has_shared_turn(self) -> bool:
        return self.lookup is not None and self.lookup.turn is not None

    def leave(self) -> None:
        if self.lookup:
            self.lookup.leave()

    def withdraw(self) -> None:
        """Undo `reserve`, for a call that is not made after all."""
        self._give_back_key()
        for run in self._place.runs:
            run.withdraw(self._call)
        try:
            self._ledger.withdraw(self._entry, self._call)
            if self._approval:
                self._ledger.approvals.give_back(self._approval)
        except Exception as error:  # The call then stays counted, and the pause must still happen.
            self._log().settling_failed(self._call, ErrorInfo.of(error))
        self.leave()

    def _give_back_key(self) -> None:
        if self._key_taken:
            self._place.runs[0].give_back_key(*self._key_taken)

    def _raise_doubts(self) -> None:
        """A thread that enters a run's session by name is not in the run, but may work for it."""
        for run in self._guard.runs.copy():
            if run.session == self._place.session and not self._place.in_run:
                run.doubt(self._rule.tool)

    def _begin(self) -> None:
        """Show the call to its runs before it can happen, so that no verdict overlooks it."""
        noted = []
        for run, turn in zip(self._place.runs, self._place.agent_turns, strict=True):
            only_in_turn = turn if self._enforce else None
            noted.append(run.note(self._call, only_in_turn=only_in_turn))
        if not all(noted):
            late = (
                f"{self._rule.tool} was called after its agent's turn had ended, and did not run."
            )
            if any(noted):
                self._note("blocked", f"{blocked_text(self._rule.tool)} {late}")
            raise InvariantError(late)

    def _note(self, outcome: Outcome, reason: str, result: Any = None) -> None:
        # The record is made anew, since the one from before may be in a result already.
        old = self._call
        self._call = Call(
            old.tool,
            old.arguments,
            result,
            outcome,
            reason,
            old.id,
            old.run_id,
            old.cycle,
            old.broken,
            old.digests,
            old.approval,
        )
        for run in self._place.runs:
            run.note(self._call, purpose_of(self._rule, self._call))

    def _settle(self, outcome: Outcome, result: Any, why: str) -> None:
        reason = self._call.reason
        if why:
            reason = f"{reason} {why}".lstrip()
        self._note(outcome, reason, snapshot(result))
        if outcome == "unknown":
            self._give_back_key()
        elif self._place.runs and self._enforce and is_effect(self._rule, self._place):
            returned = Returned(result, is_awaited=inspect.iscoroutine(self.promise))
            if self.promise is not None and not returned.is_awaited:
                returned = Returned(self.promise)
            for run in self._place.runs:
                run.keep_result(self._call, returned)
        try:
            self._ledger.settle(self._entry, self._call)
        except Exception as error:  # The tool has run, so its caller must still get the result.
            self._log().settling_failed(self._call, ErrorInfo.of(error))
        self._tell_watchers()
        self.leave()

    def note_replay_by(self, guard: GuardState, tool: str) -> None:
        """Hear that a guard gave an earlier result, in case it guards this call's own function."""
        if self._rule.below == (guard, tool):
            self._was_replayed_below = True

    def _tell_watchers(self) -> None:
        try:
            if self._watched:
                self._guard.tell(self._watched._replace(call=self._call))
        except Exception as error:  # The tool may have run, so its caller must get the result.
            self._log().observer_failed(self._call.cycle, ErrorInfo.of(error))

    def _log(self) -> RunLog:
        return log_of(self._guard, self._place, self._call)


def lookup_failed(error: BaseException) -> Breach:
    return unjudged("facts", f"Its facts could not be looked up: {_told(error)}")


def _told(error: BaseException) -> str:
    return one_line(str(ErrorInfo.of(error)), 300).rstrip(".") + "."
