"""Where this process's threads wait for a connection, or for SQLite's one place to write."""

import threading
import time
from collections import deque

from .._models.store_errors import StoreFault
from .._support.workers import QUEUED_AT


class WaitQueue:
    """First come, first served. The timeout runs only while the queue stands still.

    So no caller fails merely because many are ahead of it. If the database is stuck, all who wait
    give up together, and not one timeout after another.
    """

    def __init__(self, places: int, timeout: float) -> None:
        self._free = places
        self._timeout = timeout
        self._lock = threading.Lock()
        self._waiting: deque[threading.Event] = deque()
        self._moved = 0.0
        self.fault: StoreFault | None = None
        """The error of the last thread to leave, if the database was locked or unreachable."""

    def enter(self, *, ahead: bool = False) -> bool:
        """False, without a place, if the queue has stood still for the whole timeout."""
        now = time.monotonic()
        with self._lock:
            if self._free:
                self._free -= 1
                if not self.fault:
                    self._moved = now
                return True
            called = threading.Event()
            if ahead:
                self._waiting.appendleft(called)
            else:
                self._waiting.append(called)
        arrived = QUEUED_AT.get() or now
        try:
            while True:
                left = max(arrived, self._moved) + self._timeout - time.monotonic()
                if left <= 0:
                    break
                if called.wait(left):
                    return True
        except BaseException:
            if not self._give_up(called):
                self.leave(self.fault)
            raise
        return not self._give_up(called)

    def leave(self, fault: StoreFault | None) -> None:
        with self._lock:
            self.fault = fault
            if not fault:
                self._moved = time.monotonic()
            if self._waiting:
                self._waiting.popleft().set()
            else:
                self._free += 1

    def _give_up(self, called: threading.Event) -> bool:
        """Leave the queue. Returns False if the caller was given a place in the meantime."""
        with self._lock:
            if called.is_set():
                return False
            self._waiting.remove(called)
            return True
