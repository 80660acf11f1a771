"""On a worker without a store: one attempt at an agent's turn tells the next of its calls.

An attempt that ends in an error, as when its worker shuts down, puts them in its last heartbeat,
which the server hands to the next attempt. One that is killed leaves no word, and a heartbeat from
before would not do: a call may have followed it.
"""

from dataclasses import dataclass

from temporalio import activity

from .._core.state import GuardSlotName
from .._guards.runs import RunGuard
from .._models.effects import Call
from ._payloads import as_json, from_text


@dataclass(frozen=True, slots=True)
class _LastHeartbeat:
    attempt: int
    calls: dict[GuardSlotName, list[Call]]
    is_all: bool


class Attempts:
    """The guarded calls of this activity's attempts so far."""

    def __init__(self, max_bytes: int) -> None:
        info = activity.info()
        self._number = info.attempt
        self._max_bytes = max_bytes
        self.calls: dict[GuardSlotName, list[Call]] = {}
        self.is_all = info.attempt == 1
        """Whether the attempts can have made no other call."""
        if info.heartbeat_details:
            last = from_text(_LastHeartbeat, info.heartbeat_details[0])
            self.calls = last.calls
            self.is_all = last.is_all and last.attempt == info.attempt - 1

    def take_calls(self, guards: dict[GuardSlotName, RunGuard]) -> None:
        """Record the calls when the agent's turn ends. One still under way stays unknown."""
        self.calls = {name: guard.calls for name, guard in guards.items()}

    def send_last_heartbeat(self) -> None:
        """Send the calls in a last heartbeat. Call this only when the attempt can make no more."""
        data = as_json(_LastHeartbeat(self._number, self.calls, self.is_all))
        # The text is quoted once more on its way, which may double it.
        if 2 * len(data) <= self._max_bytes:
            activity.heartbeat(data.decode())
