"""A chat's history. Nothing is stored for it but the turns' results, which have numbered ids.

A store refuses a second run with the same id, so two processes cannot take the same turn.
"""

import hashlib
from collections.abc import Sequence

import anyio

from ..._agents.conversation import exchange_of
from ..._guards.ledger import Ledger
from ..._models.effects import Call
from ..._models.exchange import REPLY, Message
from ..._models.result import InvariantResult
from ..._models.values import why_unreadable
from ..._storage.store import BaseStore, backend_of, workers_of

_BATCH = 50
_PAUSE = 0.1


def accepted_reply(result: InvariantResult) -> str | None:
    """A turn's reply counts if everything passed, even while a call waits for approval."""
    if not result.finished or result.error or result.effect_failures:
        return None
    if len(result.passed) < len(result.claims):
        return None
    # A masked reply is stored as an unreadable value, whose "reason" is the masked text.
    reply = result.answer[REPLY]
    return why_unreadable(reply) or str(reply)


def new_calls(calls: Sequence[Call], earlier: Sequence[Call]) -> list[Call]:
    """The calls that are not among the earlier ones.

    A turn that only replays an earlier turn's call lists that call too, under the same id.
    """
    if not calls:
        return []
    known = {call.id for call in earlier}
    return [call for call in calls if call.id not in known]


class History:
    def __init__(self, session: str, store: BaseStore | None, ledger: Ledger) -> None:
        self.messages: list[Message] = []
        self.calls: list[Call] = []
        self._session = session
        self._store = store
        self._ledger = ledger
        self._turns = 0
        self._last_request = 0
        """How many of the calls were made before the person's latest words."""
        # A session's name may be too long for a run's id.
        self._digest = hashlib.sha256(session.encode(errors="replace")).hexdigest()[:32]

    @property
    def next_id(self) -> str:
        return self._id_of(self._turns + 1)

    def _id_of(self, turn: int) -> str:
        return f"chat-{self._digest}-{turn}"

    def add(self, result: InvariantResult, calls: list[Call]) -> None:
        calls = new_calls(calls, self.calls)
        if result.goal is not None:
            self._last_request = len(self.calls)
        self.messages += exchange_of(result.goal, calls, accepted_reply(result))
        self.calls += calls
        self._turns += 1

    def unfinished_work(self) -> list[Call]:
        """The calls that an agent may make again when it goes on with no new words from the person.

        They are those since the person's latest words, and those of any turn that has a call which
        waited and has not run. A call like one that waited is left out, since that one is to run.
        """
        waited = {call.approval: call for call in self.calls if call.approval}
        unrun = [call for call in waited.values() if call.outcome == "blocked"]
        turns = {call.run_id for call in unrun}
        work = []
        for index, call in enumerate(self.calls):
            if index >= self._last_request or call.run_id in turns:
                work.append(call)
        to_run = [(call.tool, call.arguments) for call in unrun]
        return [call for call in work if (call.tool, call.arguments) not in to_run]

    async def catch_up(self) -> None:
        """Take in the turns that others have stored, and wait for one that is under way."""
        if self._store is not None:
            while await workers_of(self._store).run(self._read, self._store):
                await anyio.sleep(_PAUSE)

    def _read(self, store: BaseStore) -> bool:
        """True if it has stopped at a turn that is under way."""
        while True:
            first = self._turns + 1
            ids = [self._id_of(turn) for turn in range(first, first + _BATCH)]
            found = backend_of(store).runs_named(ids)
            for run_id in ids:
                if run_id not in found:
                    return False
                result, is_held = found[run_id]
                if is_held:
                    return True
                if result is None:  # It has been pruned.
                    self._turns += 1
                else:
                    self.add(result, self._calls_of(result))

    def _calls_of(self, result: InvariantResult) -> list[Call]:
        """If its process was killed, a turn made calls that only the guard's ledger tells of."""
        if result.finished:
            return result.calls
        calls = {call.id: call for call in result.calls}
        for call in self._ledger.calls(self._session, result.run_id):
            if call.run_id == result.run_id:
                calls[call.id] = call
        return list(calls.values())
