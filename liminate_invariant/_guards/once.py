"""Keeps a run from making an effect twice, by answering a repeated call from the first one.

An agent that is asked again tends to begin again. Its first call with certain arguments then gets
the result of the first earlier call with them, its second that of the second, and so on.

A later call on the same thing may have undone the earlier one, as `cancel` undoes `book`. The agent
may then repeat `book` only if `cancel` follows again. If it repeats `book` after `cancel`, the
repeat is blocked. If it repeats only `book`, its cycle fails.
"""

from collections import Counter
from collections.abc import Callable, Collection
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple

from .._models.effects import (
    LOST,
    REAL_ARGUMENTS,
    STRAY,
    Call,
    call_signature,
    digest_of_arguments,
    masked_call,
    was_recorded,
)
from .._models.errors import InvariantError
from .._support.credentials import secrets_in
from .._support.digests import short_digest
from .._support.growing import shared_start
from .._support.masking import MASK
from .undoing import Suspects, Undoing, without_secrets

ANY_TOOL = "any tool"
"""The tool name in a `LOST` placeholder, if the guard has no tools yet."""

_ADVICE = "If the first call still stands, do not repeat it. If it was undone, say so."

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
    return call_signature(without_secrets(call))


def _is_unknown(call: Call) -> bool:
    return call.outcome == "unknown"


class Returned(NamedTuple):
    """What the caller of a tool got."""

    result: Any
    is_awaited: bool = False
    """Whether a sync tool gave it by way of a coroutine."""


class Repeat(NamedTuple):
    """What is known of a call that an earlier turn has made."""

    earlier: Call
    refusal: str = ""
    """Why the earlier result cannot stand in for the call, if it cannot."""


class _Past:
    """The calls of earlier turns, indexed. It is added to as each turn begins."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.ids: set[str] = set()
        self.repeatable: dict[str, list[Call]] = {}
        """By signature, the calls that had their effect or may have had it."""
        self.numbers: Counter[str] = Counter()
        """How many idempotency keys each signature has used up."""
        self.masked: set[tuple[str, str]] = set()
        """The tool and the run of each call that is known only by its arguments' digest."""
        self.lost: Call | None = None

    def add(self, call: Call) -> None:
        self.calls.append(call)
        self.ids.add(call.id)
        if call.id.startswith(LOST):
            self.lost = call
        elif call.outcome != "blocked" and not call.id.startswith(STRAY):
            same = call_signature(call)
            digest = call.digests.get(REAL_ARGUMENTS)
            if digest:
                same = digest
                self.masked.add((call.tool, call.run_id))
            if call.outcome != "unknown":
                self.numbers[same] += 1
            if call.outcome != "failed":
                self.repeatable.setdefault(same, []).append(call)


class Repeats:
    """One run's calls, by their signatures. Its caller holds a lock.

    `made` is always the run's calls so far by id, oldest first.
    """

    def __init__(self, run_id: str, is_effect: Callable[[str], bool]) -> None:
        self._run_id = run_id
        self._undoing = Undoing(is_effect, was_recorded)
        self._past = _Past()
        self._replayed: dict[str, Call] = {}
        """By id, the calls of earlier turns that this one has replayed, in that order."""
        self._this_turn = Suspects()
        """The calls that this turn has made or replayed."""
        self._earlier: dict[str, list[Call]] = {}
        """By signature, the calls of earlier turns that the agent has not yet repeated in this one.

        `_unrepeated` adds a signature when the turn first needs it.
        """
        self._but_for_secrets: dict[str, list[list[Call]]] | None = None
        """The lists in `_earlier`, by their signatures without secrets. None until it is needed."""
        self.lost: Call | None = None
        """A record of lost calls. They may have been of any tool, even one declared later."""
        self._numbers: Counter[str] = Counter()
        """How many idempotency keys each signature has used up."""
        self._free: dict[str, list[int]] = {}
        """By signature, the key numbers of paused calls and of those whose outcome is unknown.

        The next call with that signature reuses one, so that the provider sees the same key.
        """
        self.returned: dict[str, Returned] = {}
        """What each call returned, by its id. Calls from before a resume are not here."""

    def begin_turn(self, calls: Collection[Call]) -> None:
        listed = list(calls)
        if shared_start(self._past.calls, listed) < len(self._past.calls):
            self._past = _Past()  # An earlier call has ended since, or has been withdrawn.
        for call in listed[len(self._past.calls) :]:
            self._past.add(call)
        self._replayed = {}
        self._this_turn = Suspects()
        self._but_for_secrets = None
        self._earlier = {}
        self._free = {}
        self.lost = self._past.lost
        self._numbers = self._past.numbers.copy()

    def _unrepeated(self, same: str) -> list[Call]:
        if same not in self._earlier:
            # Those that succeeded come first, since the agent may have tried again after an error.
            self._earlier[same] = sorted(self._past.repeatable.get(same, ()), key=_is_unknown)
        return self._earlier[same]

    def repeat(self, call: Call, made: dict[str, Call]) -> Repeat | None:
        """Match a call with the earlier one that it repeats.

        If there is none but the run has lost calls, it is matched with their placeholder.
        """
        waiting = None
        if self._past.repeatable:
            waiting = self._waiting_for(call, made)
        earlier = waiting[0] if waiting else self.lost
        if earlier is None:
            return None
        if not waiting or earlier.outcome != "succeeded":
            why = f"The same call may have had its effect already. {earlier.reason}"
            return Repeat(earlier, why.strip())
        self._read_new(made)
        for later in self._undoing.later_calls(earlier, self._this_turn, made):
            why = (
                f"The same call succeeded earlier, and a call of {later.tool} since then may "
                f"have undone it. To make it again could have its effect twice. {_ADVICE}"
            )
            return Repeat(earlier, why)
        waiting.pop(0)
        self._replayed[earlier.id] = earlier
        if earlier.id in made:
            self._undoing.suspect(earlier, self._this_turn)
        return Repeat(earlier)

    def _read_new(self, made: dict[str, Call]) -> None:
        for call in self._undoing.read_new(made):
            if call.id not in self._past.ids:
                self._undoing.suspect(call, self._this_turn)

    def end_turn(self, made: dict[str, Call]) -> list[str]:
        """A failure message for each replayed call whose possible undoing was not repeated too."""
        replayed = self._replayed
        self._replayed = {}
        if not replayed:
            return []
        # A tool that always runs is repeated by a new call, and not by a replay.
        made_again = set()
        for call in made.values():
            if call.id not in self._past.ids and call.outcome != "blocked":
                made_again.add(self._undoing.signature(call))
        left_out = Suspects()
        for call in made.values():
            is_unrepeated = (
                call.id in self._past.ids and call.id not in replayed and was_recorded(call)
            )
            if is_unrepeated and self._undoing.signature(call) not in made_again:
                self._undoing.suspect(call, left_out)
        messages: dict[str, str] = {}
        for earlier in replayed.values():
            for later in self._undoing.later_calls(earlier, left_out, made):
                if later.id not in messages:
                    messages[later.id] = (
                        f"The call of {earlier.tool} did not run. It got the result of the same "
                        f"call in an earlier turn, which a later call of {later.tool} may have "
                        f"undone. {_ADVICE}"
                    )
        return list(dict.fromkeys(messages.values()))

    def _waiting_for(self, call: Call, made: dict[str, Call]) -> list[Call] | None:
        """The earlier calls like this one that have not been replayed, next one first."""
        found = self._with_arguments_of(call)
        mask = MASK.get()
        if not found and mask:
            # A resumed run knows its earlier calls only without their secrets.
            found = self._with_arguments_of(masked_call(call, mask))
        return found or self._with_another_secret(call, made)

    def _with_another_secret(self, call: Call, made: dict[str, Call]) -> list[Call] | None:
        """An agent that logs in again passes a new token to what is otherwise the same call."""
        secrets = set(secrets_in(call.arguments))
        if not secrets:
            return None
        found = self._alike_but_for_secrets(call)
        if found is None or found[0].outcome != "succeeded":
            return found
        for one in reversed(made.values()):
            secrets.difference_update(secrets_in(one.result))
            if not secrets:
                return found
        # A secret that no tool gave may be the very thing that the call is about.
        return [replace(found[0], outcome="unknown", reason="It differed only in a secret.")]

    def _alike_but_for_secrets(self, call: Call) -> list[Call] | None:
        if self._but_for_secrets is None:
            self._but_for_secrets = {}
            signatures = self._past.repeatable | self._earlier
            unrepeated = [self._unrepeated(signature) for signature in signatures]
            waiting = [calls for calls in unrepeated if calls]
            for calls in sorted(waiting, key=lambda calls: _is_unknown(calls[0])):
                self._but_for_secrets.setdefault(_without_secrets(calls[0]), []).append(calls)
        for calls in self._but_for_secrets.get(_without_secrets(call), []):
            if calls:
                return calls
        return None

    def _with_arguments_of(self, call: Call) -> list[Call] | None:
        same = call_signature(call)
        for tool, run_id in self._past.masked:
            if tool == call.tool:
                digest = digest_of_arguments(call, run_id)
                masked = self._unrepeated(digest)
                if masked:
                    self._earlier[digest] = []
                    self._earlier[same] = masked + self._unrepeated(same)
                    self._but_for_secrets = None
                self._numbers[same] += self._numbers.pop(digest, 0)
        return self._unrepeated(same)

    def take_key(self, same: str) -> tuple[int, str]:
        free = self._free.get(same)
        if free:
            number = free.pop()
        else:
            number = self._numbers[same]
            self._numbers[same] += 1
        parts = [self._run_id, same, number]
        return number, short_digest(parts) + short_digest([parts])

    def give_back(self, same: str, number: int) -> None:
        self._free.setdefault(same, []).append(number)
