"""Which session and which run a guarded call belongs to, and what a run keeps of its calls."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

from .._agents.calling import MEMBER
from .._core.messages import Called
from .._models.effects import Call, CallMode
from .._models.errors import InvariantError
from .._models.events import CallDecided
from .._models.exchange import Failure, claimless_failure

T = TypeVar("T")

PROBE_PREFIX = "probe-"
"""Begins the id of a call that a probe or a check makes, and which is therefore no agent's."""

_MAX_FAILURES = 20
_STRAY = (
    "It was called outside this run while the agent was at work, perhaps by the agent. "
    "A thread of the agent's needs contextvars.copy_context()."
)


class RunCalls:
    """The calls that one run's agent makes. Any thread may add to it."""

    def __init__(
        self, run_id: str, session: str, prefix: str, *, log_values: bool, listening: bool
    ) -> None:
        self.run_id = run_id
        self.session = session
        self.prefix = prefix
        self.log_values = log_values
        self.listening = listening
        self.cycle = 0
        self.asking = False
        self._lock = threading.Lock()
        self._changed: dict[str, Call] = {}
        self._blocked: dict[str, list[Failure]] = {}
        self._events: list[CallDecided] = []

    def made(self, call: Call) -> bool:
        """Whether a call on the ledger is this run's, and not an earlier one's with the same id."""
        prefix = call.id[: call.id.find("-") + 1]
        return call.run_id == self.run_id and (not self.prefix or prefix in ("", self.prefix))

    def note(self, call: Call, *, only_if_asking: bool = False) -> bool:
        """Keep a call's latest state, and say whether it was kept."""
        with self._lock:
            if only_if_asking and not self.asking:
                return False
            self._changed[call.id] = call
            if call.outcome == "blocked":
                failure = claimless_failure("effect", "EFFECT_BLOCKED", call.reason, MEMBER.get())
                self._blocked.setdefault(call.tool, []).append(failure)
            elif call.outcome == "succeeded":
                # The agent has found a way that is allowed. Asked again, it might act twice.
                self._blocked.pop(call.tool, None)
            return True

    def doubt(self, tool: str) -> None:
        self.note(Call(tool=tool, reason=_STRAY, id=f"stray {tool}", cycle=self.cycle))

    def tell(self, event: CallDecided) -> None:
        with self._lock:
            self._events += [event] if self.listening else []

    def drain(self) -> tuple[Called | None, list[CallDecided]]:
        """What has happened since the last time."""
        with self._lock:
            calls, events, failures = list(self._changed.values()), self._events, []
            self._changed, self._events = {}, []
            if not self.asking:  # Until then, the agent may yet mend a blocked call.
                failures = [failure for some in self._blocked.values() for failure in some]
                self._blocked = {}
        return Called(calls, failures[-_MAX_FAILURES:]) if calls or failures else None, events


@dataclass(frozen=True, slots=True)
class Place:
    """Where a guard's calls are being made."""

    session: str
    runs: tuple[RunCalls, ...] = ()
    """The runs whose agents are making them, innermost last."""
    process: int = field(default_factory=os.getpid)
    in_run: bool = False
    """Whether they come from some run, as those of its probes do."""


PLACES: ContextVar[Mapping[object, Place] | None] = ContextVar("invariant_places", default=None)
"""By guard."""
DELEGATED = ContextVar("invariant_delegated", default=False)
RETRYING = ContextVar("invariant_retrying", default=False)


def call_mode(*, retrying: bool) -> CallMode:
    if retrying or RETRYING.get():
        return "RETRY"
    return "DELEGATED" if DELEGATED.get() or MEMBER.get() is not None else "DIRECT"


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def forked(tool: str) -> InvariantError:
    return InvariantError(
        f"{tool} was called in a forked process, which has only a copy of the ledger, so it did "
        "not run. Call it in the process of its run, scope or session."
    )
