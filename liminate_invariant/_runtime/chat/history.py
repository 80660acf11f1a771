"""A chat's history. Nothing is stored for it but the turns' results, which have numbered ids.

A store refuses a second run with the same id, so two processes cannot take the same turn.
"""

import hashlib

import anyio

from ..._agents.conversation import exchange_of
from ..._guards.ledger import Ledger
from ..._models.effects import Call
from ..._models.exchange import REPLY, Message
from ..._models.result import InvariantResult
from ..._models.values import why_unreadable
from ..._storage.store import BaseStore, runs_named, workers_of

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


class History:
    def __init__(self, session: str, store: BaseStore | None, ledger: Ledger) -> None:
        self.messages: list[Message] = []
        self.calls: list[Call] = []
        self._session, self._store, self._ledger = session, store, ledger
        self._turns = 0
        # A session's name may be too long for a run's id.
        self._digest = hashlib.sha256(session.encode(errors="replace")).hexdigest()[:32]

    @property
    def next_id(self) -> str:
        return self._id_of(self._turns + 1)

    def _id_of(self, turn: int) -> str:
        return f"chat-{self._digest}-{turn}"

    def add(self, result: InvariantResult, calls: list[Call]) -> None:
        self.messages += exchange_of(result.goal, calls, accepted_reply(result))
        self.calls += calls
        self._turns += 1

    async def catch_up(self) -> None:
        """Take in the turns that others have stored, and wait for one that is under way."""
        if self._store is not None:
            while await workers_of(self._store).run(self._read, self._store):
                await anyio.sleep(_PAUSE)

    def _read(self, store: BaseStore) -> bool:
        """True if it has stopped at a turn that is under way."""
        while True:
            ids = [self._id_of(self._turns + 1 + n) for n in range(_BATCH)]
            found = runs_named(store, ids)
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
