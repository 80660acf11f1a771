"""Joins one run to a guard: its session, its agent's calls, and the lists that claims read."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

from .._contract import Contract, Rules, inputs_given, lists_read
from .._core.calls import list_name, lists_in
from .._core.messages import Called, GuardNews
from .._core.state import IN_A_STORE, GuardSlot
from .._models.approvals import Approval, Pause
from .._models.effects import LOST, Call
from .._models.errors import CheckpointError, OptionError, did_you_mean
from .._models.events import CallDecided
from .._models.exchange import AgentTask
from .._models.store_errors import StoreError
from .._models.values import is_masked, normalize_key
from .._support.masking import DEFAULT_MASK
from .._support.workers import Workers
from .arguments import argument_of
from .attempts import catch_up, catch_up_async
from .declared import check_declared
from .guard import Guard
from .ledger import Ledger, LedgerStore
from .memory import MemoryLedger
from .once import ANY_TOOL
from .rules import earnings
from .run_approvals import RunApprovals
from .run_calls import RunCalls
from .sessions import PROBE_PREFIX, setting
from .state import NEEDS_A_STORE, GuardState
from .tools import state_of

_LOST = "A worker was lost while the agent was at work, and no store tells of its calls."
_UNSEEN = "The ledger could not tell which calls were made while the agent was at work."


def call_lists(
    contract: Contract, supplied: Sequence[str], tools: Sequence[str] | None
) -> tuple[str, ...]:
    """The inputs that a guard with these tools supplies, besides those that are `supplied`.

    Refuses a contract in which the agent could vouch for its own calls.
    """
    guarded = tools is not None
    tools = tools or []
    for name in lists_in(supplied, tools):
        raise OptionError(f"The guard supplies {name}, so no probe or given value may.")
    if "calls" not in contract.text.lower():
        return ()
    names = [*supplied, *map(list_name, tools)]
    inputs = inputs_given(contract, names)
    listlike = lists_read(contract, names)
    lists = lists_in(inputs, tools)
    others = set(map(normalize_key, supplied))
    for name, kind in inputs.items():
        if name in lists and name not in listlike:
            raise OptionError(f"{name} is a list of calls, but the contract reads it as {kind}.")
        key = normalize_key(name)
        if name in lists or key in others or name not in listlike or not key.endswith("-calls"):
            continue
        if guarded:
            hint = did_you_mean(name, map(list_name, tools))
            raise OptionError(f"The contract reads {name}, but the guard has no such tool.{hint}")
        raise OptionError(
            f"The contract reads {name}, the calls of a guarded tool, which an agent may not "
            "supply. Give the run its guard=, or rename the list if it is something else."
        )
    return tuple(lists)


def guard_slot(
    guard: Guard, rules: Rules, run_id: str, session: str | None, store: LedgerStore | None
) -> GuardSlot:
    """Check that the guard can serve a new run, and make the guard's part of the run's state."""
    check_declared(state_of(guard))
    # The list would be empty whatever the agent did.
    for name in lists_in(rules.given, guard.unapplied):
        raise OptionError(
            f"The contract reads {name}, but that tool has only a rule, so its calls would not "
            "be seen. Wrap its function with guard.tool() before the run."
        )
    if guard.mode == "enforce":
        _check_enforceable(guard, store)
    unique = os.urandom(4).hex()
    place = state_of(guard).place()
    is_own = session is None and place is None
    if session is None and place:
        session = place.session
    elif session is None:
        session = f"run:{run_id}:{unique}"
    return GuardSlot(
        session,
        tuple(guard.tools),
        guard.mode,
        guard.describe_rules(),
        call_prefix=f"{unique}-",
        own_session=is_own,
        judged_arguments=_judged_arguments(guard, rules),
    )


def _judged_arguments(guard: Guard, rules: Rules) -> dict[str, tuple[str, ...]]:
    judged = {}
    for tool, rule in state_of(guard).rules.items():
        fields = [limit.per for limit in rule.limits]
        fields += state_of(guard).awaited.get(tool, ())
        for name in lists_in(rules.given, [tool]):
            fields += rules.inputs[name].fields
        names = {normalize_key(argument_of(field)) for field in fields if field}
        if names:
            judged[tool] = tuple(sorted(names))
    return judged


def _check_enforceable(guard: Guard, store: LedgerStore | None) -> None:
    unapplied = guard.unapplied
    for tool in unapplied:
        if state_of(guard).rules[tool].has_checks:
            wrapped = [other for other in guard.tools if other not in unapplied]
            raise OptionError(
                f"The guard has a rule for {tool}, but no tool of that name has been wrapped, so "
                f"the rule would stop nothing.{did_you_mean(tool, wrapped)} Wrap it with "
                "guard.tool() or an adapter's guard_tools() before the run."
            )
    state_of(guard).fact_tools.check()
    if state_of(guard).spans_sessions and not state_of(guard).ledger_in(store).blocking:
        raise OptionError(NEEDS_A_STORE)


def loses_requests(guard: Guard | None, store: LedgerStore | None) -> bool:
    """Whether the guard may ask for an approval that no other process could give."""
    if guard is None or guard.mode != "enforce" or not state_of(guard).asks_for_approvals:
        return False
    return store is None and state_of(guard).store is None


def workers_for(guard: Guard, store: LedgerStore | None) -> Workers:
    """The threads in which to wait for the guard's ledger."""
    return state_of(guard).ledger_in(store).workers


def says_of(guard: Guard) -> dict[str, tuple[str, ...]]:
    """By tool, the words with which a reply reports a call of it."""
    return {tool: rule.says for tool, rule in state_of(guard).rules.items() if rule.says}


def store_of(guard: Guard) -> LedgerStore | None:
    return state_of(guard).store


def ledger_for_chat(guard: Guard, store: LedgerStore | None) -> Ledger:
    """Any process may take a stored chat's next turn, so its limits are counted in that store."""
    return state_of(guard).ledger_in(store, own_session=True)


def check_session_exists(guard: Guard, session: str | None, store: LedgerStore | None) -> None:
    """Refuse an unknown session, since `verify` would take it for one that made no calls."""
    if session is None:
        if state_of(guard).place() is None:
            raise OptionError("verify has no agent, so it judges a session's calls. Give session=.")
    elif not state_of(guard).ledger_in(store).knows(session):
        raise OptionError(
            f"The guard has no session {session!r}, so its calls cannot be judged. It may be "
            "misspelt or have expired, or its calls may be in another process and on no store."
        )


def adopt_session(guard: Guard) -> None:
    """From inside an agent: count the session's calls, and those that wait, as the run's own."""
    place = state_of(guard).place()
    assert place is not None
    catch_up((state_of(guard), place.session))
    if place.ledger.expired(place.session):
        raise OptionError(
            "The session has expired, and its calls with it. To verify sessions that idle for "
            "so long, give the guard a longer session_timeout before they begin."
        )
    for call in place.ledger.calls(place.session):
        place.runs[-1].note(replace(call, cycle=place.runs[-1].cycle))
    for request in place.ledger.approvals.open_in(place.session):
        place.runs[-1].note_approval(request.approval)


def _restore_calls(
    guard: GuardState, ledger: Ledger, session: str, run_id: str, calls: Iterable[Call]
) -> list[Call]:
    """Put a stored run's calls on the ledger, if it lacks them. Gives the ledger's calls."""
    calls = [call for call in calls if call.outcome != "blocked"]
    ledger.reopen(session, calls)
    known = {call.id for call in ledger.calls(session)}
    latest = {call.id: call for call in (*calls, *ledger.calls(session, run_id))}
    for call in latest.values():
        rule = guard.rules.get(call.tool)
        if rule is None or call.id in known:
            continue
        awaited = guard.awaited.get(call.tool, ())
        earns = earnings(call.tool, awaited, call.arguments, session)
        weighed = rule.weigh(call, call.arguments, {}, session)
        if len(weighed.caps) < len(rule.limits) and is_masked(call.arguments):
            raise CheckpointError(
                f"A call of {call.tool} was stored with a masked argument, so its limits "
                "cannot count it again. Give the guard a store, which keeps the totals."
            )
        ledger.restore(weighed.entry(call, session, earns), call)
    return ledger.calls(session, run_id)


class RunGuard:
    """One run's side of a guard. The core hears of what it finds through `news` and `drain`."""

    def __init__(
        self,
        guard: Guard,
        run_id: str,
        slot: GuardSlot,
        rules: Rules | None,
        store: LedgerStore | None,
        *,
        log_values: bool,
        listening: bool,
        ledger: Ledger | None = None,
        is_turn: bool = False,
    ) -> None:
        """`ledger` overrides the usual choice of ledger. Temporal gives one for each activity."""
        self._guard = guard
        self._slot = slot
        self._session = slot.session
        self._state = state_of(guard)
        self._mark = slot.ledger_mark
        around = self._state.place()
        if ledger is not None:
            self._ledger = ledger
        elif around and around.session == slot.session and not self._state.wants_a_store:
            self._ledger = around.ledger
        else:
            self._ledger = self._state.ledger_in(store, own_session=slot.own_session)
        self.workers = self._ledger.workers
        read = {tool for tool in slot.tools if rules and lists_in(rules.given, [tool])}

        # A reference to `self` would make a cycle, which keeps the run's results in memory until
        # the garbage collector next looks.
        state = self._state

        def is_effect(tool: str) -> bool:
            rule = state.rules.get(tool)
            return rule is not None and rule.is_effect(is_read=tool in read)

        self._calls = RunCalls(
            run_id, slot, read, log_values=log_values, listening=listening, is_effect=is_effect
        )
        self._calls.may_be_blocked = is_turn
        lasts = self._state.approval_timeout
        self._approvals = RunApprovals(self._ledger.approvals, self._calls, lasts)
        self._undecided: tuple[str, ...] = ()

    @property
    def asks_for_approvals(self) -> bool:
        return self._state.asks_for_approvals

    @property
    def is_stored(self) -> bool:
        return self._ledger.blocking

    @property
    def is_listened_to(self) -> bool:
        return self._calls.listening

    def on_news(self, wake: Callable[[], object]) -> None:
        self._calls.on_news = wake

    async def informed(self, task: AgentTask) -> AgentTask:
        if self._ledger.blocking:
            return await self.workers.run(self._approvals.informed, task)
        return self._approvals.informed(task)

    async def look_for_decisions(self, waiting: Sequence[Approval]) -> None:
        """As a run is resumed, find which of its requests are undecided, for the next `news`."""
        if waiting and self.keeps_pauses:
            undecided = await self.workers.run(self._approvals.undecided)
            self._undecided = tuple(approval.id for approval in undecided)

    async def decision_on(self, pause: Pause, memory: object) -> Approval:
        return await self.workers.run(self._approvals.decision_on, pause, memory)

    @property
    def keeps_pauses(self) -> bool:
        """False for the guard of a tracker's effects, through which no person can decide."""
        return self._calls.slot_name == "guard"

    @property
    def _keeps_calls_in(self) -> Literal["memory", "store"]:
        return "store" if self._ledger.blocking else "memory"

    @property
    def _ledger_id(self) -> str:
        if isinstance(self._ledger, MemoryLedger):
            return f"{self._ledger.identity}-{os.getpid()}"  # A fork has only a copy.
        return IN_A_STORE

    @property
    def calls(self) -> list[Call]:
        """All that the run knows of."""
        return self._calls.known()

    def news(self, *, at_work: bool) -> GuardNews:
        later_calls = self._keeps_calls_in if at_work else None
        digests = self._guard.describe_rules()
        slot_name = self._calls.slot_name
        return GuardNews(
            later_calls, self._mark, digests, self._ledger_id, slot_name, self._undecided
        )

    def restore(self, cycle: int, told: Sequence[Call] = (), *, is_all: bool = True) -> None:
        """Copy a resumed run's calls to the ledger, and the ledger's calls of that run to the run.

        `told` has the calls that an earlier Temporal attempt at this turn reported. `is_all` is
        false if that attempt may have made others.
        """
        self._calls.cycle = cycle
        for call in told:
            self._calls.note(call)
        if not is_all or self._lacks_later_calls():
            self._lose(_LOST)
        inner = f"-{self._calls.prefix}"
        delegated = [call for call in self._look_back(inner) if inner in call.id]
        delegated += self._stored_elsewhere()
        self._mark = None
        for call in delegated:
            self._calls.note(call)
        known = {call.id: call for call in self.calls if not call.id.startswith(LOST)}
        on_ledger = _restore_calls(
            self._state, self._ledger, self._session, self._calls.run_id, known.values()
        )
        for call in on_ledger:
            had = known.get(call.id)
            if had is None:
                is_news = self._calls.made(call)
            else:
                is_news = call.outcome not in (had.outcome, "unknown")
            if is_news:
                self._calls.note(call)

    def _stored_elsewhere(self) -> list[Call]:
        """Calls of the run that neither its state nor its session has."""
        return []

    def _lacks_later_calls(self) -> bool:
        """Whether the agent may have made calls since the run was saved that the ledger lacks."""
        slot = self._slot
        if slot.later_calls is None:
            return False
        if self._ledger.blocking:
            return slot.later_calls == "memory"
        if slot.ledger_id != self._ledger_id:
            return True
        # For a run's own session, the ledger itself refuses a checkpoint that lacks calls.
        return not slot.own_session and self._ledger.expired(self._session)

    def _lose(self, why: str) -> None:
        # An agent may guard its tools only when it is called.
        for tool in self._slot.tools or self._guard.tools or [ANY_TOOL]:
            self._calls.note(Call(tool, reason=why, id=LOST + tool, cycle=self._calls.cycle))

    async def watch(self) -> None:
        """Bookmark a stored ledger before the agent is asked, to find other processes' calls."""
        if self._calls.read and self._ledger.blocking:
            try:
                self._mark = await self.workers.run(self._ledger.mark)
            except StoreError as error:
                self._lose(f"{_UNSEEN} {error}")

    def _look_back(self, inner: str | None = None) -> list[Call]:
        """The ledger's calls since `watch`.

        A call in this session that belongs to no run may be the agent's, so the run records an
        unknown outcome for its tool.
        """
        if not self._mark:
            return []
        calls = self._ledger.since(self._mark, self._session, inner)
        if calls is None:
            self._lose(_LOST)
            return []
        for call in calls:
            is_stray = not (call.run_id or call.id.startswith(PROBE_PREFIX))
            if is_stray and call.tool in self._guard.tools:
                self._calls.doubt(call.tool)
        return calls

    @contextmanager
    def in_session(self) -> Iterator[None]:
        """For the whole run. What a probe or a check calls is guarded, but is not the agent's."""
        own = self._slot.own_session
        with (
            setting(DEFAULT_MASK, self._calls.mask),
            self._state.enter(self._session, self._ledger, in_run=True, own=own),
        ):
            yield

    def end(self) -> None:
        """Free the session if it was made for this run. The run's result still holds the calls."""
        if self._slot.own_session:
            self._ledger.free(self._session)

    @contextmanager
    def asking(self, cycle: int) -> Iterator[None]:
        calls = self._calls
        at_work = self._state.runs
        calls.begin_turn(cycle)
        at_work.add(calls)
        try:
            with self._state.enter(self._session, self._ledger, calls):
                yield
        finally:
            calls.asking = False
            at_work.discard(calls)

    async def settled(self) -> None:
        await catch_up_async((self._state, self._session), self.workers)
        if self._mark:
            try:
                await self.workers.run(self._look_back)
            except StoreError as error:
                self._lose(f"{_UNSEEN} {error}")
            self._mark = None

    def drain(self) -> tuple[Called | None, list[CallDecided]]:
        if not self._ledger.blocking:
            catch_up((self._state, self._session))
        return self._calls.drain()
