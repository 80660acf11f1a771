"""Keeps a run from making an effect twice, by answering a repeated call from the first one.

An agent that is asked again tends to begin again. Its first call with certain arguments then gets
the result of the first earlier call with them, its second that of the second, and so on.
"""

from collections import Counter
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple

from .._models.effects import REAL_ARGUMENTS, Call
from .._models.errors import InvariantError
from .._support.credentials import is_secret_name, secrets_in
from .._support.digests import short_digest
from .._support.masking import MASK

LOST = "lost "
"""The id prefix of a placeholder for calls that may have been made but were not recorded."""
ANY_TOOL = "any tool"
"""The tool name in a `LOST` placeholder, if the guard has no tools yet."""

KEY: ContextVar[str | None] = ContextVar("invariant_idempotency_key", default=None)


def idempotency_key() -> str:
    """From inside a guarded tool: a key for its provider, by which that can refuse a repeat.

    Returns:
        The same text whenever a run makes this very call again, as after a timeout or a crash. Two
        calls that are meant as two effects get different keys, as do all calls outside a run.

    Raises:
        InvariantError: No guarded tool is running.
    """
    key = KEY.get()
    if key is None:
        raise InvariantError("idempotency_key() is for the body of a guarded tool.")
    return key


def _without_secrets(call: Call) -> str:
    others = {name: value for name, value in call.arguments.items() if not is_secret_name(name)}
    return replace(call, arguments=others)._signature()


class Returned(NamedTuple):
    """What the caller of a tool got."""

    result: Any
    is_awaited: bool = False
    """Whether a sync tool gave it by way of a coroutine."""


class Repeats:
    """One run's calls, by their signatures. Its caller holds a lock."""

    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._earlier: dict[str, list[Call]] = {}
        """By signature, the calls of earlier turns that the agent has not yet repeated in this one.
        """
        self.lost: Call | None = None
        """A record of lost calls. They may have been of any tool, even one declared later."""
        self._masked: set[tuple[str, str]] = set()
        """The tool and the run of each earlier call that is known only by its arguments' digest."""
        self._numbers: Counter[str] = Counter()
        """How many idempotency keys each signature has used up."""
        self._free: dict[str, list[int]] = {}
        """By signature, the key numbers of paused calls and of those whose outcome is unknown.

        The next call with that signature reuses one, so that the provider sees the same key.
        """
        self.returned: dict[str, Returned] = {}
        """What each call returned, by its id. Calls from before a resume are not here."""

    def begin_turn(self, calls: Iterable[Call]) -> None:
        self._earlier, self.lost, self._numbers, self._free = {}, None, Counter(), {}
        # Those that succeeded come first, since the agent may have tried again after an error.
        for call in sorted(calls, key=lambda call: call.outcome == "unknown"):
            if call.id.startswith(LOST):
                self.lost = call
            elif call.outcome != "blocked" and not call.id.startswith("stray "):
                same = call._signature()
                if digest := call.digests.get(REAL_ARGUMENTS):
                    same = digest
                    self._masked.add((call.tool, call.run_id))
                self._numbers[same] += call.outcome != "unknown"
                if call.outcome != "failed":
                    self._earlier.setdefault(same, []).append(call)

    def earlier(self, call: Call, made: Iterable[Call]) -> Call | None:
        """The earlier call that this one repeats, which succeeded or has an unknown outcome.

        If there is none but the run has lost calls, this is their placeholder. `made` are all the
        run's calls so far.
        """
        if not self._earlier:
            return self.lost
        found = self._with_arguments_of(call)
        if not found and (mask := MASK.get()):
            # A resumed run knows its earlier calls only without their secrets.
            found = self._with_arguments_of(call._masked(mask))
        if not found:
            return self._with_another_secret(call, made) or self.lost
        return found.pop(0) if found[0].outcome == "succeeded" else found[0]

    def _with_another_secret(self, call: Call, made: Iterable[Call]) -> Call | None:
        """An agent that logs in again passes a new token to what is otherwise the same call."""
        secrets = set(secrets_in(call.arguments))
        if not secrets:
            return None
        same = _without_secrets(call)
        alike = (c for c in self._earlier.values() if c and _without_secrets(c[0]) == same)
        found = next(alike, None)
        if found is None or found[0].outcome != "succeeded":
            return found[0] if found else None
        if secrets <= {secret for one in made for secret in secrets_in(one.result)}:
            return found.pop(0)
        # A secret that no tool gave may be the very thing that the call is about.
        return replace(found[0], outcome="unknown", reason="It differed only in a secret.")

    def _with_arguments_of(self, call: Call) -> list[Call] | None:
        same = call._signature()
        for tool, run_id in self._masked:
            if tool == call.tool:
                digest = call._digest_of_arguments(run_id)
                if masked := self._earlier.pop(digest, None):
                    self._earlier[same] = masked + self._earlier.get(same, [])
                self._numbers[same] += self._numbers.pop(digest, 0)
        return self._earlier.get(same)

    def take_key(self, same: str) -> tuple[int, str]:
        if free := self._free.get(same):
            number = free.pop()
        else:
            number = self._numbers[same]
            self._numbers[same] += 1
        parts = [self._run_id, same, number]
        return number, short_digest(parts) + short_digest([parts])

    def give_back(self, same: str, number: int) -> None:
        self._free.setdefault(same, []).append(number)
