"""What a chat keeps from turn to turn, so that a turn does not work through all earlier ones."""

import threading

from ..._guards.prose import CallIndex, Finding, Says, findings
from ..._models.effects import Call
from ..._models.exchange import Message
from ..._models.values import copy_json


class Carried:
    """A copy of the history and an index of the calls, which each turn extends.

    Each turn checks that they are still right, which is much quicker than making them again.
    """

    def __init__(self) -> None:
        self._lent: list[Message] = []
        self._indexed: list[Call] = []
        self._index = CallIndex()
        # The thread of a turn that was cancelled may still be reading the index.
        self._indexing = threading.Lock()

    def lend(self, history: list[Message]) -> list[Message]:
        """A copy of the history for the agent. It is copied afresh if an agent has edited it."""
        if history[: len(self._lent)] != self._lent:
            self._lent = []
        self._lent += copy_json(history[len(self._lent) :])
        return self._lent.copy()

    def findings(self, reply: str, calls: list[Call], says: Says) -> list[Finding]:
        """As `prose.findings`. The index is made anew if a call that it holds has changed."""
        with self._indexing:
            if calls[: len(self._indexed)] != self._indexed:
                self._indexed = []
                self._index = CallIndex()
            for call in calls[len(self._indexed) :]:
                self._index.add(call)
            self._indexed = calls
            return findings(reply, self._index, says)
