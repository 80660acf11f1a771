"""Joins one run to a guard: its session, its agent's calls, and the lists that claims read."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Literal

from .._contract import Contract, Rules, inputs_given, lists_read, uses_additions
from .._core.calls import list_name, lists_in
from .._core.messages import Called
from .._core.state import State
from .._models.effects import Call
from .._models.errors import CheckpointError, OptionError, StoreError, did_you_mean
from .._models.events import CallDecided
from .._models.values import normalize_key
from .._support.calls import call as in_thread
from .attempts import catch_up, catch_up_async
from .guard import Guard, check_session, guarded_tools
from .sessions import PROBE_PREFIX, RunCalls

_LOST = "A worker was lost while the agent was at work, and no store tells of its calls."
_UNSEEN = "The ledger could not tell which calls were made while the agent was at work."


def check_guard(guard: object, session: object) -> None:
    if not isinstance(guard, Guard | None):
        raise OptionError(f"guard must be a Guard, not {type(guard).__name__}.")
    if session is not None:
        check_session(session)
        if guard is None:
            raise OptionError("session belongs to a guard. Give guard= too.")


def call_lists(
    contract: Contract, supplied: Sequence[str], tools: list[str] | None
) -> tuple[str, ...]:
    """The inputs that a guard with these tools supplies, besides those that are `supplied`.

    Refuses a contract in which the agent could vouch for its own calls.
    """
    guarded, tools = tools is not None, tools or []
    for name in lists_in(supplied, tools):
        raise OptionError(f"The guard supplies {name}, so no probe or given value may.")
    if "calls" not in contract.text.lower():
        return ()
    names = [*supplied, *map(list_name, tools)]
    inputs, listlike = inputs_given(contract, names), lists_read(contract, names)
    lists, others = lists_in(inputs, tools), set(map(normalize_key, supplied))
    for name, kind in inputs.items():
        if name in lists and name not in listlike:
            raise OptionError(f"{name} is a list of calls, but the contract reads it as {kind}.")
        key = normalize_key(name)
        if name in lists or key in others or name not in listlike or not key.endswith("-calls"):
            continue
        if guarded:
            hint = did_you_mean(name, map(list_name, tools))
            raise OptionError(f"The contract reads {name}, but the guard has no such tool.{hint}")
        # Before there were guards, such a list was the agent's. Those programs must still run.
        if uses_additions(contract) or lists_in([name], guarded_tools()):
            raise OptionError(
                f"The contract reads {name}, the calls of a guarded tool, which an agent may not "
                "supply. Give the run its guard=, or rename the list if it is something else."
            )
    return tuple(lists)


def lists_again(contract: Contract, state: State, guard: Guard | None) -> tuple[str, ...]:
    """`call_lists` for a stored run. The guard must still see the calls that they list."""
    lists = lists_in(inputs_given(contract, map(list_name, state.tools)), state.tools)
    for name in lists:
        if guard and not lists_in([name], guard.tools):
            raise CheckpointError(f"The run reads {name}, but this guard has no such tool.")
    return tuple(lists)


def join(rules: Rules, state: State, guard: Guard | None, session: str | None) -> None:
    """Note the guard in a new run's state, or see that a stored run has it again."""
    if guard:
        guard._check()
        # The list would be empty whatever the agent did.
        for name in lists_in(rules.given, set(guard.tools) - guard._parameters.keys()):
            raise OptionError(
                f"The contract reads {name}, but that tool has only a rule, so its calls would not "
                "be seen. Wrap its function with guard.tool() before the run."
            )
    if state.phase == "new":
        if guard:
            place = guard._place()
            unique = os.urandom(4).hex()
            state.call_prefix = f"{unique}-"
            state.session = session or (place.session if place else f"run:{state.run_id}:{unique}")
            state.tools = guard.tools
    elif (guard is None) != (state.session is None):
        had = "no guard, so it cannot be given one now" if guard else "a guard. Give it again"
        raise CheckpointError(f"The run had {had}.")
    elif session not in (None, state.session):
        raise CheckpointError(f"The run's session is {state.session!r}, and cannot be changed.")


def check_verifiable(guard: Guard | None, session: str | None) -> None:
    if isinstance(guard, Guard) and session is None and guard._place() is None:
        raise OptionError("verify has no agent, so it judges a session's calls. Give session=.")


def adopt_session(guard: Guard) -> None:
    """From inside an agent: count all of the session's calls as the run's own."""
    place = guard._place()
    assert place is not None
    catch_up((guard._state, place.session))
    if guard._state.ledger.expired(place.session):
        raise OptionError("The session has expired, and its calls with it. Raise session_timeout.")
    for call in guard._state.ledger.calls(place.session):
        place.runs[-1].note(replace(call, cycle=place.runs[-1].cycle))


class RunGuard:
    def __init__(self, guard: Guard, state: State, *, log_values: bool, listening: bool) -> None:
        assert state.session is not None
        self._guard, self._state, self._session = guard, state, state.session
        self._calls = RunCalls(
            state.run_id,
            state.session,
            state.call_prefix,
            log_values=log_values,
            listening=listening,
        )

    @property
    def keeps_calls_in(self) -> Literal["memory", "store"]:
        return "store" if self._guard._state.ledger.blocking else "memory"

    def restore(self) -> None:
        """Let a resumed run and the ledger each learn of the calls that only the other knows."""
        later, self._state.later_calls = self._state.later_calls, None
        self._calls.cycle = self._state.cycle.number
        if later and "memory" in (later, self.keeps_calls_in):
            self._lose(_LOST)
        inner = f"-{self._calls.prefix}"
        delegated = [call for call in self._look_back(inner) if inner in call.id]
        self._state.ledger_mark = None
        for call in delegated:
            self._calls.note(call)
        known = {call.id: call for call in (*self._state.calls, *delegated)}
        for call in self._guard._restore(self._session, self._calls.run_id, known.values()):
            had = known.get(call.id)
            if had.outcome != call.outcome != "unknown" if had else self._calls.made(call):
                self._calls.note(call)

    def _lose(self, why: str) -> None:
        for tool in self._state.tools or self._guard.tools:
            self._calls.note(Call(tool, reason=why, id=f"lost {tool}", cycle=self._calls.cycle))

    async def watch(self) -> None:
        """Before the agent is asked. Only the ledger tells what other processes do meanwhile."""
        if (ledger := self._guard._state.ledger).blocking:
            try:
                self._state.ledger_mark = await in_thread(ledger.mark)
            except StoreError as error:
                self._lose(f"{_UNSEEN} {error}")

    def _look_back(self, inner: str | None = None) -> list[Call]:
        """The calls since `watch`. One in the session but in no run may be the agent's."""
        if not (mark := self._state.ledger_mark):
            return []
        calls = self._guard._state.ledger.since(mark, self._session, inner)
        if calls is None:
            self._lose(_LOST)
        for call in calls or ():
            stray = not (call.run_id or call.id.startswith(PROBE_PREFIX))
            if stray and call.tool in self._guard.tools:
                self._calls.doubt(call.tool)
        return calls or []

    def in_session(self) -> AbstractContextManager[None]:
        """For the whole run. What a probe or a check calls is guarded, but is not the agent's."""
        return self._guard._enter(self._session, in_run=True)

    @contextmanager
    def asking(self, cycle: int) -> Iterator[None]:
        calls, at_work = self._calls, self._guard._state.runs
        calls.cycle, calls.asking = cycle, True
        at_work.add(calls)
        try:
            with self._guard._enter(self._session, calls):
                yield
        finally:
            calls.asking = False
            at_work.discard(calls)

    async def settled(self) -> None:
        await catch_up_async((self._guard._state, self._session))
        if self._state.ledger_mark:
            try:
                await in_thread(self._look_back)
            except StoreError as error:
                self._lose(f"{_UNSEEN} {error}")
            self._state.ledger_mark = None

    def drain(self) -> tuple[Called | None, list[CallDecided]]:
        if not self._guard._state.ledger.blocking:
            catch_up((self._guard._state, self._session))
        return self._calls.drain()
