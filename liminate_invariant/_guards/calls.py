"""One call of a `Guard`'s tool, from its lookup to its settling."""

import functools
import inspect
import os
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import anyio.from_thread
import anyio.to_thread

from .._agents.calling import USER_ERRORS
from .._models.effects import Breach, Call, CallMode, Outcome
from .._models.errors import EffectBlocked, InvariantError
from .._models.events import CallDecided
from .._models.reports import ErrorInfo
from .._models.values import is_masked, snapshot, writable
from .._support.calls import call, resolve
from .._support.clock import utc_today
from .._support.text import one_line
from .._telemetry.logs import RunLog, is_listening
from .arguments import Arguments
from .attempts import Attempt
from .ledger import Ledger, Totals
from .rules import Cap, FactsFunction, ToolRule, earnings, unjudged
from .sessions import PLACES, PROBE_PREFIX, Place, RunCalls, call_mode, forked

# What frameworks hand to a tool besides the model's arguments. It holds clients and their keys.
_CONTEXTS = frozenset(("RunContext", "RunContextWrapper", "ToolContext", "ToolRuntime"))


class Ended(NamedTuple):
    """A call that was blocked or settled, with all that it was decided on."""

    call: Call
    rule: ToolRule
    facts: Arguments
    caps: list[Cap]
    totals: Totals
    """Of the caps' meters before the call, where that is known."""
    breaches: list[Breach]
    mode: CallMode = "DIRECT"
    recorded: bool = False
    """Whether it comes from an audit."""


@dataclass(eq=False, slots=True)
class GuardState:
    """What a guard's calls share."""

    ledger: Ledger
    mode: Literal["enforce", "shadow"]
    on_event: Callable[[CallDecided], object] | None
    log_values: bool
    awaited: dict[str, frozenset[str | None]] = field(default_factory=dict)
    """By tool, the arguments by which an `after` refers to its calls."""
    runs: set[RunCalls] = field(default_factory=set)
    """Those whose agents are at work."""
    watchers: tuple[weakref.ref[Callable[[Ended], None]], ...] = ()

    def tell(self, ended: Ended) -> None:
        for reference in self.watchers:
            if watcher := reference():
                watcher(ended)


class GuardAttempt(Attempt):
    _no_facts: Breach | None = None
    _cause: BaseException | None = None
    _watched: Ended | None = None
    _unusable: Exception | None = None
    """Why the ledger gave no turn."""

    def __init__(
        self,
        guard: GuardState,
        rule: ToolRule,
        arguments: Arguments,
        named: frozenset[str] | None = None,
    ) -> None:
        """`named` has the tool's own parameters, if it also takes any that a model makes up."""
        self._trusted = None if named is None or not rule.facts else named | rule.arguments
        self._guard, self._rule, self._arguments = guard, rule, arguments
        self._enforce = guard.mode == "enforce"
        self._place = place = _place_of(guard, rule.tool)
        self.blocking = guard.ledger.blocking
        self.session = (guard, place.session)
        self.queue = (guard, place.session, rule.tool) if rule.facts or rule.limits else None
        self._facts: dict[str, Any] = {}
        self._call = made = Call(rule.tool, recorded(arguments))
        made.id = os.urandom(8).hex()
        if place.runs:
            made.run_id, made.cycle = place.runs[-1].run_id, place.runs[-1].cycle
            # So that each run that it counts for can find it on the ledger.
            made.id = "".join(run.prefix for run in reversed(place.runs)) + made.id
        elif place.in_run:
            made.id = PROBE_PREFIX + made.id

    def look_up(self, *, alone: bool) -> None:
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
                if alone := await anyio.to_thread.run_sync(self._try_turn):
                    break
                await anyio.sleep(pause)
        if facts := self._lookup(alone):
            try:
                fill = functools.partial(self._parameters, facts)
                waits = self.blocking and facts.wants_calls
                given = await anyio.to_thread.run_sync(fill) if waits else fill()
                self._facts = facts.read(await call(facts.fn, **given))
            except USER_ERRORS as error:
                self._lookup_failed(error)

    def reserve(self) -> None:
        rule, session, made = self._rule, self._place.session, self._call
        self._record_again()
        decision = rule.weigh(self._arguments, session)
        if self._no_facts:
            decision.breaches.append(self._no_facts)
        else:
            decision.breaches[:0] = rule.judge(
                made.arguments, self._facts, utc_today(), self._trusted
            )
        awaited = self._guard.awaited.get(rule.tool)
        earns = earnings(rule.tool, awaited, self._arguments, session) if awaited else {}
        self._entry = decision.entry(made, session, earns)
        if self._place.runs:
            self._begin()
        try:
            self._check_turn()
            breaches, totals = decision.reserve(
                self._guard.ledger, self._entry, made, enforce=self._enforce
            )
        except Exception as error:
            self._cause = error
            breaches = [unjudged("ledger", f"The ledger cannot be used: {_told(error)}")]
        else:
            if self._guard.watchers:
                mode = call_mode(retrying=made.cycle > 1)
                self._watched = Ended(
                    made, rule, self._facts, decision.caps, totals, breaches, mode
                )
        if breaches or self._place.runs or self._guard.on_event or is_listening():
            self._announce(breaches)
        if self._guard.runs and not self._place.runs and not (breaches and self._enforce):
            self._raise_doubts()
        if not breaches:
            return
        self._call = replace(made, broken=list(dict.fromkeys(b.rule for b in breaches)))
        reasons = " ".join(breach.message for breach in breaches)
        if not self._enforce:
            self._note("unknown", f"The call of {rule.tool} would have been blocked: {reasons}")
            return
        message = f"{blocked_text(rule.tool)} {reasons}"
        self._note("blocked", message)
        self._tell_watchers()
        raise EffectBlocked(message, rule.tool, tuple(b.rule for b in breaches)) from self._cause

    def returned(self, result: Any) -> None:
        try:
            outcome = self._rule.outcome(result)
        except USER_ERRORS as error:
            self._settle("unknown", result, f"failed_if raised {_told(error)}")
            return
        if outcome == "succeeded" and _marked_as_error(result):
            self._settle("unknown", result, "Its result is marked as an error.")
        else:
            self._settle(outcome, result, "")

    def raised(self, error: BaseException) -> None:
        self._settle("unknown", None, f"It raised {_told(error)}")

    def _wants_turn(self) -> bool:
        # A limit needs one only to wait for room that a failing call may give back.
        rule = self._rule
        return self.blocking and bool(rule.facts or (rule.limits and rule.failed_if))

    def _pauses(self) -> Iterator[float]:
        """Between tries at a turn among processes. Limits hold without one, so the wait can end."""
        self.turn = turn = self._guard.ledger.turn(self._place.session, self._rule.tool)
        began = time.monotonic()
        while turn and (waited := time.monotonic() - began) <= turn.patience:
            yield min(0.001 + waited / 10, 0.02)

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
            why = f"An earlier call of {self._rule.tool} has not ended, and may change the facts."
            self._no_facts = unjudged("facts", why)
        return None if self._no_facts or self._unusable else self._rule.facts

    def _parameters(self, facts: FactsFunction) -> dict[str, Any]:
        calls = self._guard.ledger.calls(self._place.session) if facts.wants_calls else []
        # A lookup would find no earlier call with such a value, and so allow a second one.
        if self.blocking and any(is_masked([c.arguments, c.result]) for c in calls):
            raise InvariantError("the store has the session's calls only with their secrets masked")
        return facts.parameters(self._arguments, calls)

    def _record_again(self) -> None:
        """While the call waited, its caller may have changed an argument that the tool will get."""
        facts, before = self._rule.facts, self._call.arguments
        if not (self.queue and any(isinstance(value, dict | list) for value in before.values())):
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
        self._cause = error
        self._no_facts = lookup_failed(error)

    def _begin(self) -> None:
        """Show the call to its runs before it can happen, so that no verdict overlooks it."""
        noted = [run.note(self._call, only_if_asking=self._enforce) for run in self._place.runs]
        if not all(noted):
            late = (
                f"{self._rule.tool} was called after its agent's turn had ended, and did not run."
            )
            if any(noted):
                self._note("blocked", late)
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
        )
        for run in self._place.runs:
            run.note(self._call)

    def _settle(self, outcome: Outcome, result: Any, why: str) -> None:
        reason = f"{self._call.reason} {why}".lstrip() if why else self._call.reason
        self._note(outcome, reason, snapshot(result))
        try:
            self._guard.ledger.settle(self._entry, self._call)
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

    def _announce(self, breaches: list[Breach]) -> None:
        guard, made, log = self._guard, self._call, self._log()
        event = CallDecided(
            run_id=made.run_id,
            cycle=made.cycle,
            call_id=made.id,
            tool=made.tool,
            session=self._place.session,
            mode=guard.mode,
            allowed=not breaches,
            rules=[breach.rule for breach in breaches] or self._rule.texts,
            breaches=breaches,
        )
        log.decision(event)
        for run in self._place.runs:
            run.tell(event)
        try:
            if guard.on_event:
                guard.on_event(event)
        except USER_ERRORS as error:
            log.observer_failed(made.cycle, ErrorInfo.of(error))


def _place_of(guard: GuardState, tool: str) -> Place:
    place = (PLACES.get() or {}).get(guard)
    if place is not None:
        if place.process != os.getpid() and (place.runs or guard.mode == "enforce"):
            raise forked(tool)
        return place
    if guard.mode == "enforce":
        raise InvariantError(
            f"{tool} is guarded, and was called outside any run with guard= and any "
            "`with guard.session(...):` block, so it did not run. A thread of your own needs "
            "contextvars.copy_context()."
        )
    for run in guard.runs.copy():
        run.doubt(tool)
    return Place(os.urandom(8).hex())


def recorded(arguments: Arguments) -> dict[str, Any]:
    return {
        writable(name): snapshot(value)
        for name, value in arguments.items()
        if not (name == "self" or (name == "cls" and isinstance(value, type)))
        and type(value).__name__ not in _CONTEXTS
    }


def _marked_as_error(result: Any) -> bool:
    """In LangChain's or MCP's way, which are also how they report a tool that raised."""
    match type(result).__name__:
        case "ToolMessage":
            return getattr(result, "status", None) == "error"
        case "CallToolResult":
            return any(getattr(result, flag, None) for flag in ("isError", "is_error"))
        case "Command" if isinstance(update := getattr(result, "update", None), dict):
            messages = update.get("messages")
            return any(
                map(_marked_as_error, messages if isinstance(messages, list) else [messages])
            )
    return False


def lookup_failed(error: BaseException) -> Breach:
    return unjudged("facts", f"Its facts could not be looked up: {_told(error)}")


def blocked_text(tool: str) -> str:
    """How the reason begins that a model reads, by which an audit knows a blocked call."""
    return f"The call of {tool} was blocked and did not run:"


def _told(error: BaseException) -> str:
    return one_line(str(ErrorInfo.of(error)), 300).rstrip(".") + "."
