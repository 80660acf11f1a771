"""Takes a call's turn among processes, and looks up its facts."""

import functools
import inspect
import time
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import anyio.from_thread

from .._agents.calling import USER_ERRORS
from .._models.effects import Breach, Call
from .._models.errors import InvariantError
from .._models.reports import ErrorInfo
from .._models.values import normalize_key
from .._support.calls import call, resolve
from .announcing import log_of
from .arguments import Arguments, recorded
from .facts import FactsFunction
from .ledger import SharedTurn
from .outcomes import is_pause
from .rules import ToolRule, unjudged
from .sessions import Place
from .state import GuardState
from .turns import Turns


class Lookup:
    """What one call gathers before it is decided. Only a call that takes turns has one."""

    turn: SharedTurn | None = None
    """Its turn among processes, from its lookup until it is settled or refused."""
    failure: Breach | None = None
    """Why the call has no facts to be judged on."""
    cause: BaseException | None = None
    """What the facts function raised."""
    _unusable: Exception | None = None
    """The error that the ledger raised when the call tried to take its turn."""

    def __init__(
        self,
        guard: GuardState,
        rule: ToolRule,
        place: Place,
        call: Call,
        arguments: Arguments,
        turns: Turns,
    ) -> None:
        self._guard = guard
        self._rule = rule
        self._place = place
        self._call = call
        self._arguments = arguments
        self._turns = turns
        self._ledger = place.ledger
        self.facts: dict[str, Any] = {}

    def gather(self, *, alone: bool) -> None:
        """Gather what the decision needs. `alone` is false if the call ahead has not ended."""
        if alone and self._wants_turn():
            for pause in self._pauses():
                alone = self._try_turn()
                if alone:
                    break
                time.sleep(pause)
        function = self._facts_function(alone)
        if function is None:
            return
        try:
            found = function.fn(**self._parameters(function))
            if inspect.isawaitable(found):
                with anyio.from_thread.start_blocking_portal() as portal:
                    found = portal.call(resolve, found)
            self.facts = function.read(found)
        except USER_ERRORS as error:
            self._fail(error)

    async def gather_async(self, *, alone: bool) -> None:
        workers = self._ledger.workers
        if alone and self._wants_turn():
            for pause in self._pauses():
                alone = await workers.run(self._try_turn)
                if alone:
                    break
                await anyio.sleep(pause)
        function = self._facts_function(alone)
        if function is None:
            return
        try:
            if self._ledger.blocking and function.wants_calls:
                given = await workers.run(functools.partial(self._parameters, function), ahead=True)
            else:
                given = self._parameters(function)
            self.facts = function.read(await call(function.fn, **given))
        except USER_ERRORS as error:
            self._fail(error)

    def record_again(self) -> None:
        """While the call waited, its caller may have changed an argument that the tool will get."""
        before = self._call.arguments
        if not any(isinstance(value, dict | list) for value in before.values()):
            return
        now = recorded(self._arguments)
        self._call.arguments = now
        function = self._rule.facts
        if function is None or self.failure:
            return
        if function.parameters(before, []) != function.parameters(now, []):
            self.failure = unjudged("facts", "Its arguments changed while it waited for its facts.")

    def trusted(self, named: frozenset[str] | None) -> Collection[str]:
        """The arguments that cannot be standing in for a fact."""
        rule = self._rule
        known = self._guard.fact_names
        given = frozenset(map(normalize_key, self.facts))
        known[rule.tool] = known.get(rule.tool, frozenset()) | given
        if named is None:
            named = frozenset(map(normalize_key, self._call.arguments))
        posing = rule.posing(self._call.arguments, self.facts, known[rule.tool])
        return (named | rule.arguments | given) - (posing - given)

    def check_turn(self) -> None:
        if self._unusable:
            raise self._unusable
        if self._rule.facts and not self.failure and self.turn and not self.turn.is_held():
            raise InvariantError("The connection was lost while the facts were looked up.")

    def leave(self) -> None:
        turn = self.turn
        self.turn = None
        if turn:
            turn.leave()

    def _wants_turn(self) -> bool:
        # A limit needs a turn only to wait for a call that may fail, and so free its amount.
        rule = self._rule
        return self._ledger.blocking and bool(rule.facts or (rule.limits and rule.failed_if))

    def _pauses(self) -> Iterator[float]:
        """Create the call's turn among processes, and yield the pause after each try to take it.

        The tries end at the store's timeout. Limits are still enforced on a call that has no turn.
        """
        # A key begins with the guard, which means nothing to another process.
        turn = self._ledger.turn([key[1:] for key in self._turns.keys])
        self.turn = turn
        waited = 0.0  # Only the pauses count, since a try may wait in this process's own queue.
        while turn and waited <= turn.patience:
            pause = min(0.001 + waited / 10, 0.02)
            yield pause
            waited += pause

    def _try_turn(self) -> bool:
        """Whether the tries are over, since the turn is taken or the ledger has raised an error."""
        turn = self.turn
        try:
            return turn is not None and turn.take()
        except Exception as error:
            self._unusable = error
            return True

    def _facts_function(self, alone: bool) -> FactsFunction | None:
        """The function to call. None if the rule has none, or if its facts could not be used."""
        if self._rule.facts and not alone:
            why = "An earlier call has not ended, and may change the facts."
            self.failure = unjudged("facts", why)
        if self.failure or self._unusable:
            return None
        return self._rule.facts

    def _parameters(self, function: FactsFunction) -> dict[str, Any]:
        calls: Sequence[Call] = ()
        if function.wants_calls:
            calls = self._ledger.history(self._place.session)
        return function.parameters(self._arguments, calls)

    def _fail(self, error: BaseException) -> None:
        if is_pause(error):
            raise error
        self.cause = error
        # The error may hold anything, such as a database's address, so the model is not told it.
        log_of(self._guard, self._place, self._call).lookup_failed(self._call, ErrorInfo.of(error))
        self.failure = unjudged("facts", "Its facts could not be looked up.")
