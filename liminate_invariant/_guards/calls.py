"""One call of a `Guard`'s tool, from its lookup to its settling."""

import functools
import inspect
import os
import time
from collections.abc import Collection, Iterator
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import anyio.from_thread

from .._agents.calling import USER_ERRORS
from .._models.approvals import Approval
from .._models.effects import Breach, Call, Outcome
from .._models.errors import ApprovalNeeded, EffectBlocked, InvariantError, OptionError
from .._models.events import CallDecided
from .._models.reports import ErrorInfo
from .._models.values import normalize_key, snapshot
from .._support.calls import call, resolve
from .._support.clock import utc_today
from .._support.text import one_line
from .._telemetry.logs import RunLog, is_listening
from .._telemetry.tracing import is_recording
from .approvals import refusal_of
from .arguments import Arguments, digests_of_opaque, recorded
from .facts import FactsFunction
from .ledger import SharedTurn
from .once import Returned
from .outcomes import is_pause
from .rules import ToolRule, earnings, unjudged
from .sessions import PLACES, PROBE_PREFIX, call_mode
from .state import NEEDS_A_STORE, Ended, GuardState, place_of
from .turns import Turns

_ABOVE: ContextVar["GuardAttempt | None"] = ContextVar("invariant_above", default=None)
"""The latest call of a `tracker.effect` that wraps a `guard.tool`.

The inner guard uses it to tell the outer one that it replayed a result, and the tool did not run.
"""


class GuardAttempt:
    """One call of a guarded tool. `attempts.py` takes it through its steps."""

    turns: Turns | None = None
    """The turns that the call takes in this process. None if its rule needs no turn."""
    turn: SharedTurn | None = None
    """Its turn among processes, from its lookup until it is settled or refused."""
    promise: Any = None
    """The future or coroutine that the tool returned, if it did."""
    _was_replayed_below = False
    _no_facts: Breach | None = None
    _cause: BaseException | None = None
    _watched: Ended | None = None
    _unusable: Exception | None = None
    """The error that the ledger raised when the call tried to take its turn."""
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
        self._guard, self._rule, self._arguments = guard, rule, arguments
        self._enforce = guard.mode == "enforce" and not rule.shadow
        self._place = place = place_of(guard, rule.tool)
        self._ledger = place.ledger
        self.blocking = place.ledger.blocking
        self.workers = place.ledger.workers
        if rule.limits and guard.spans_sessions and self._enforce and not self.blocking:
            raise OptionError(NEEDS_A_STORE)
        self.session = (guard, place.session)
        if rule.takes_turns:
            things = [(guard, "", *thing) for thing in rule.things(arguments)]
            self.turns = Turns((guard, place.session, rule.tool), things)
        self._facts: dict[str, Any] = {}
        self._call = made = Call(rule.tool, recorded(arguments))
        made.id = self.key = os.urandom(8).hex()
        if place.runs:
            made.digests = digests_of_opaque(arguments, made.arguments)
            made.run_id, made.cycle = place.runs[-1].run_id, place.runs[-1].cycle
            # So that each run that it counts for can find it on the ledger.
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
        runs = self._place.runs
        if not runs:
            return None
        if not self._is_effect():
            self._check_countable()
            return None
        for index in reversed(range(len(runs))):
            repeat = runs[index].repeat(self._call, self._place.agent_turns[index])
            if repeat is None:
                continue
            earlier = repeat.earlier
            if repeat.refusal:
                breaches = [unjudged("once", repeat.refusal)]
                self._announce(breaches)
                self._refuse(breaches)
            # A run inside the one that made the call counts it as its own.
            for run in runs[index:]:
                run.note(earlier, self._purpose())
            self._announce([], repeats=earlier)
            if (above := _ABOVE.get()) and above._rule.below == (self._guard, self._rule.tool):
                above._was_replayed_below = True
            self._repeat_below()
            return runs[index].result_of(earlier)
        return None

    def _repeat_below(self) -> None:
        """A replay never reaches a guard that this one wraps, whose runs must still hear of it."""
        if self._rule.below is None:
            return
        guard, tool = self._rule.below
        place = (PLACES.get() or {}).get(guard)
        if place is None or guard.mode != "enforce":
            return
        made = replace(self._call, tool=tool)
        for run, turn in zip(place.runs, place.agent_turns, strict=True):
            repeat = run.repeat(made, turn)
            if repeat and repeat.refusal:
                reason = f"{blocked_text(tool)} {repeat.refusal}"
                run.note(replace(made, outcome="blocked", reason=reason, broken=["once"]))

    def _check_countable(self) -> None:
        """Block a repeatable tool with limits if the run lost calls that may have used them up."""
        if not (self._rule.limits and self._enforce):
            return
        for run in self._place.runs:
            if lost := run.lost():
                breaches = [unjudged("once", f"Its limits may be used up. {lost.reason}")]
                self._announce(breaches)
                self._refuse(breaches)

    def _is_effect(self) -> bool:
        rule = self._rule
        is_read = any(rule.tool in run.read for run in self._place.runs)
        return self._enforce and rule.is_effect(is_read=is_read)

    def _purpose(self) -> str:
        """The call's signature without the arguments that the agent may adjust, such as an amount.

        A blocked call and the later call that corrects it have the same purpose.
        """
        adjustable, arguments = self._rule.adjustable, self._call.arguments
        kept = {k: value for k, value in arguments.items() if normalize_key(k) not in adjustable}
        return Call(self._rule.tool, kept)._signature()

    def look_up(self, *, alone: bool) -> None:
        """Gather what the decision needs. `alone` is false if the call ahead has not ended."""
        if alone and self._wants_turn():
            for pause in self._pauses():
                if alone := self._try_turn():
                    break
                time.sleep(pause)
        if facts := self._lookup(alone):
            try:
                found = facts.fn(**self._parameters(facts))
                if inspect.isawaitable(found):
                    with anyio.from_thread.start_blocking_portal() as portal:
                        found = portal.call(resolve, found)
                self._facts = facts.read(found)
            except USER_ERRORS as error:
                self._lookup_failed(error)

    async def look_up_async(self, *, alone: bool) -> None:
        if alone and self._wants_turn():
            for pause in self._pauses():
                if alone := await self.workers.run(self._try_turn):
                    break
                await anyio.sleep(pause)
        if facts := self._lookup(alone):
            try:
                fill = functools.partial(self._parameters, facts)
                waits = self.blocking and facts.wants_calls
                given = await self.workers.run(fill, ahead=True) if waits else fill()
                self._facts = facts.read(await call(facts.fn, **given))
            except USER_ERRORS as error:
                self._lookup_failed(error)

    def reserve(self) -> None:
        """Decide, and put the call on the ledger or raise `EffectBlocked`."""
        rule, session, made = self._rule, self._place.session, self._call
        if self.turns:
            self._record_again()
        decision = rule.weigh(made, self._arguments, self._facts, session)
        needs_approval = False
        if self._no_facts:
            # Report the failed lookup once, and not again for each limit that needs a fact.
            decision.caps[:] = [cap for cap in decision.caps if cap.most is not None]
            decision.breaches.append(self._no_facts)
        else:
            given = made.arguments, self._facts, utc_today(), self._trusted()
            decision.breaches[:0] = rule.judge(*given)
            if rule.approval:
                # A condition that cannot be judged blocks the call, as any such rule does.
                found = rule.approval.judge(*given)
                decision.breaches.extend(breach for breach in found if not breach.judged)
                needs_approval = bool(found)
        awaited = self._guard.awaited.get(rule.tool)
        earns = earnings(rule.tool, awaited, self._arguments, session) if awaited else {}
        self._entry = decision.entry(made, session, earns)
        if self._place.runs:
            self._begin()
        try:
            if self.blocking and rule.limits:
                self._ledger.recount(self._guard.tallies)
            self._check_turn()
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
                self._watched = Ended(
                    made, rule, self._facts, decision.caps, totals, breaches, mode, run=run
                )
        if breaches or self._place.runs or self._guard.on_event or is_listening() or is_recording():
            self._announce(breaches)
        if self._guard.runs and not self._place.runs and not (breaches and self._enforce):
            self._raise_doubts()
        if breaches:
            self._refuse(breaches)
        if self._place.runs:
            same, outermost = made._signature(), self._place.runs[0]
            number, self.key = outermost.take_key(same)
            self._key_taken = same, number

    def _ask_a_person(self) -> list[Breach]:
        """For a call that has met every other rule, and so is on the ledger for now."""
        rule, approvals = self._rule, self._ledger.approvals
        if self._enforce:
            session, lasts = self._place.session, self._guard.approval_timeout
            try:
                self._approval = approvals.ask(session, self._call, rule.approve_if, lasts)
            finally:
                if not self._is_approved():
                    self._ledger.withdraw(self._entry, self._call)
            self._call = replace(self._call, approval=self._approval.id)
            for run in self._place.runs:
                run.note_approval(self._approval)
        if self._is_approved():
            return []
        return [Breach(rule=rule.approval_text, message=refusal_of(self._approval))]

    def _is_approved(self) -> bool:
        return self._approval is not None and self._approval.status == "approved"

    def _waits(self) -> bool:
        return self._approval is not None and self._approval.status == "waiting"

    def _trusted(self) -> Collection[str] | None:
        """The arguments that cannot be standing in for a fact. None if the tool has no facts."""
        rule, known = self._rule, self._guard.fact_names
        if rule.facts is None:
            return None
        given = frozenset(map(normalize_key, self._facts))
        known[rule.tool] = known.get(rule.tool, frozenset()) | given
        named = self._named
        if named is None:
            named = frozenset(map(normalize_key, self._call.arguments))
        posing = rule.posing(self._call.arguments, self._facts, known[rule.tool])
        return (named | rule.arguments | given) - (posing - given)

    def _refuse(self, breaches: list[Breach]) -> None:
        """Raises `EffectBlocked`, except in shadow mode."""
        rule = self._rule
        self._call = replace(self._call, broken=list(dict.fromkeys(b.rule for b in breaches)))
        reasons = " ".join(breach.message for breach in breaches)
        if not self._enforce:
            self._note("unknown", f"The call of {rule.tool} would have been blocked: {reasons}")
            return
        message = f"{blocked_text(rule.tool)} {reasons}"
        self._note("blocked", message)
        self._tell_watchers()
        broken = tuple(breach.rule for breach in breaches)
        if self._waits():
            raise ApprovalNeeded(message, rule.tool, broken, self._call.approval)
        raise EffectBlocked(message, rule.tool, broken) from self._cause

    def returned(self, result: Any) -> None:
        if self._was_replayed_below:  # The tool did not run, so this was no further call.
            self.withdraw()
            return
        is_awaited = self._rule.tool in self._guard.awaited
        try:
            outcome, why = self._rule.outcome(result, is_awaited=is_awaited)
        except USER_ERRORS as error:
            outcome, why = "unknown", f"Its result could not be judged: {_told(error)}"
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

    def leave(self) -> None:
        turn, self.turn = self.turn, None
        if turn:
            turn.leave()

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

    def _wants_turn(self) -> bool:
        # A limit needs a turn only so that it can wait for a call that may fail and free its
        # amount.
        rule = self._rule
        return (
            self.blocking
            and rule.takes_turns
            and bool(rule.facts or (rule.limits and rule.failed_if))
        )

    def _pauses(self) -> Iterator[float]:
        """Create the call's turn among processes, and yield the pause after each try to take it.

        The tries end at the store's timeout. Limits are still enforced on a call that has no turn.
        """
        assert self.turns is not None
        self.turn = turn = self._ledger.turn([key[1:] for key in self.turns.keys])
        waited = 0.0  # Only the pauses count, since a try may wait in this process's own queue.
        while turn and waited <= turn.patience:
            pause = min(0.001 + waited / 10, 0.02)
            yield pause
            waited += pause

    def _try_turn(self) -> bool:
        try:
            return bool((turn := self.turn) and turn.take())
        except Exception as error:
            self._unusable = error
            return True

    def _check_turn(self) -> None:
        if self._unusable:
            raise self._unusable
        if self._rule.facts and not self._no_facts and self.turn and not self.turn.is_held():
            raise InvariantError("The connection was lost while the facts were looked up.")

    def _lookup(self, alone: bool) -> FactsFunction | None:
        if self._rule.facts and not alone:
            why = "An earlier call has not ended, and may change the facts."
            self._no_facts = unjudged("facts", why)
        return None if self._no_facts or self._unusable else self._rule.facts

    def _parameters(self, facts: FactsFunction) -> dict[str, Any]:
        calls = self._ledger.history(self._place.session) if facts.wants_calls else ()
        return facts.parameters(self._arguments, calls)

    def _record_again(self) -> None:
        """While the call waited, its caller may have changed an argument that the tool will get."""
        facts, before = self._rule.facts, self._call.arguments
        if not any(isinstance(value, dict | list) for value in before.values()):
            return
        self._call.arguments = now = recorded(self._arguments)
        if (
            facts
            and not self._no_facts
            and facts.parameters(before, []) != facts.parameters(now, [])
        ):
            self._no_facts = unjudged(
                "facts", "Its arguments changed while it waited for its facts."
            )

    def _raise_doubts(self) -> None:
        """A thread that enters a run's session by name is not in the run, but may work for it."""
        for run in self._guard.runs.copy():
            if run.session == self._place.session and not self._place.in_run:
                run.doubt(self._rule.tool)

    def _lookup_failed(self, error: BaseException) -> None:
        if is_pause(error):
            raise error
        self._cause = error
        # The error may hold anything, such as a database's address, so the model is not told it.
        self._log().lookup_failed(self._call, ErrorInfo.of(error))
        self._no_facts = unjudged("facts", "Its facts could not be looked up.")

    def _begin(self) -> None:
        """Show the call to its runs before it can happen, so that no verdict overlooks it."""
        noted = [
            run.note(self._call, only_in_turn=turn if self._enforce else None)
            for run, turn in zip(self._place.runs, self._place.agent_turns, strict=True)
        ]
        if not all(noted):
            late = (
                f"{self._rule.tool} was called after its agent's turn had ended, and did not run."
            )
            if any(noted):
                self._note("blocked", f"{blocked_text(self._rule.tool)} {late}")
            raise InvariantError(late)

    def _note(self, outcome: Outcome, reason: str, result: Any = None) -> None:
        # A new record, since the one from before may be in a result already.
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
            run.note(self._call, self._purpose())

    def _settle(self, outcome: Outcome, result: Any, why: str) -> None:
        reason = f"{self._call.reason} {why}".lstrip() if why else self._call.reason
        self._note(outcome, reason, snapshot(result))
        if outcome == "unknown":
            self._give_back_key()
        elif self._place.runs and self._is_effect():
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

    def _tell_watchers(self) -> None:
        try:
            if self._watched:
                self._guard.tell(self._watched._replace(call=self._call))
        except Exception as error:  # The tool may have run, so its caller must get the result.
            self._log().observer_failed(self._call.cycle, ErrorInfo.of(error))

    def _log(self) -> RunLog:
        runs = self._place.runs
        values = self._guard.log_values or bool(runs and runs[-1].log_values)
        return RunLog(self._call.run_id, log_values=values)

    def _announce(self, breaches: list[Breach], repeats: Call | None = None) -> None:
        guard, made, log = self._guard, self._call, self._log()
        if breaches:
            mask = made._default_mask()
            breaches = [one.model_copy(update={"message": mask(one.message)}) for one in breaches]
        event = CallDecided(
            run_id=made.run_id,
            cycle=made.cycle,
            call_id=(repeats or made).id,
            tool=made.tool,
            session=self._place.session,
            mode=guard.mode,
            allowed=not breaches,
            rules=[breach.rule for breach in breaches] or self._rule.texts,
            breaches=breaches,
            replayed=repeats is not None,
            waits=self._waits(),
        )
        log.decision(event)
        for run in self._place.runs:
            run.tell(event)
        try:
            if guard.on_event:
                guard.on_event(event)
        except USER_ERRORS as error:
            log.observer_failed(made.cycle, ErrorInfo.of(error))


def lookup_failed(error: BaseException) -> Breach:
    return unjudged("facts", f"Its facts could not be looked up: {_told(error)}")


def blocked_text(tool: str) -> str:
    """How the reason begins that a model reads, by which an audit knows a blocked call."""
    return f"The call of {tool} was blocked and did not run:"


def _told(error: BaseException) -> str:
    return one_line(str(ErrorInfo.of(error)), 300).rstrip(".") + "."
