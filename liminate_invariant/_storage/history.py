"""What this process knows of its sessions' calls, so that a facts function reads each only once.

It also has the real values of the process's own calls, which the store may hold only masked.
"""

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from sqlalchemy import bindparam

from .._guards.facts import CallList, CallLog
from .._models.effects import Call
from .._models.errors import InvariantError
from .call_records import load_call
from .database import Database
from .schema import calls

_CALLS = sa.select(calls.c.number, calls.c.id, calls.c.record, calls.c.ended, calls.c.hidden)
_LATER = _CALLS.where(
    calls.c.life == bindparam("life"), calls.c.number > bindparam("last")
).order_by(calls.c.number)
_BATCH = 500
_HIDDEN = "a run's mask= has hidden values in the calls that another process made in this session"


class CallCache:
    """This process's cache of one session's calls.

    It reads only new and unended calls, which works because they are committed in numbered order.
    """

    def __init__(self) -> None:
        self.real: dict[str, Call] = {}
        """By id, this process's calls that were masked as they were stored."""
        self.keepers = 0
        self.ends = 0.0
        """When the cache may be dropped, on `time.monotonic`, if no `keeping` block is using it."""
        self.state: tuple[str, int] | None = None
        """The session's life and edits when its calls were last read."""
        self.lock = threading.Lock()
        self._start_again()

    def _start_again(self) -> None:
        self._log = CallLog()
        self._last = 0
        self._under_way: set[str] = set()
        self._hidden: set[str] = set()

    def read(self, database: Database, life: str, edits: int) -> CallList:
        """`life` and `edits` are the session's, as they are now."""
        with self.lock:
            if self.state != (life, edits) or not self._read_endings(database):
                self.state = life, edits
                self._start_again()
            for row in database.read(_LATER.params(life=life, last=self._last)):
                self._note(row)
                self._last = row.number
            # A lookup would find no earlier call with such a value, and so allow a second one.
            if self._hidden:
                raise InvariantError(_HIDDEN)
            return self._log.view()

    def _read_endings(self, database: Database) -> bool:
        """Read again the calls that were under way, and return False if one has been withdrawn.

        The cache must then be rebuilt, since SQLite may have given that call's number to another.
        """
        waiting = list(self._under_way)
        for start in range(0, len(waiting), _BATCH):
            ids = waiting[start : start + _BATCH]
            rows = database.read(_CALLS.where(calls.c.id.in_(ids)))
            if len(rows) < len(ids):
                return False
            for row in rows:
                self._note(row)
        return True

    def _note(self, row: sa.Row[Any]) -> None:
        _, call = load_call(row.record)
        real = self.real.get(row.id)
        if real:
            call = replace(call, arguments=real.arguments, result=real.result)
        elif row.hidden:
            self._hidden.add(row.id)
        self._log[row.id] = call
        if row.ended:
            self._under_way.discard(row.id)
        else:
            self._under_way.add(row.id)


class CallCaches:
    """By database and session, so that all guards and stores of the process share them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._all: OrderedDict[tuple[str, str], CallCache] = OrderedDict()
        """The longest unused comes first."""

    @contextmanager
    def keeping(self, database: Database, session: str, idle: float) -> Iterator[CallCache]:
        key = database.identity, session
        with self._lock:
            self._forget_idle()
            if key not in self._all:
                self._all[key] = CallCache()
            self._all.move_to_end(key)
            cache = self._all[key]
            cache.keepers += 1
        try:
            yield cache
        finally:
            with self._lock:
                cache.keepers -= 1
                cache.ends = max(cache.ends, time.monotonic() + idle)
                if not (cache.keepers or cache.real or cache.state):
                    self._all.pop(key, None)

    def free(self, database: Database, session: str) -> None:
        key = database.identity, session
        with self._lock:
            if key in self._all and not self._all[key].keepers:
                del self._all[key]

    def _forget_idle(self) -> None:
        now = time.monotonic()
        for _ in range(len(self._all)):
            key, cache = next(iter(self._all.items()))
            if cache.ends > now:
                return
            if cache.keepers:
                self._all.move_to_end(key)
                return
            del self._all[key]

    def after_fork(self) -> None:
        """A thread of the parent's may have been in the middle of a change."""
        self._lock = threading.Lock()
        for cache in self._all.values():
            cache.lock = threading.Lock()
            cache.state = None


CALL_CACHES = CallCaches()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=CALL_CACHES.after_fork)
