"""When a stored session is idle, and what becomes of it then."""

import contextlib
import os
import threading
import time
import weakref
from collections.abc import Iterator
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy import bindparam

from .._models.store_errors import StoreError
from .database import Database
from .entered import EnteredSessions
from .meters import digest
from .schema import calls, pruned, sessions

_LONGEST_PAUSE = 60


@dataclass(slots=True)
class _Use:
    """A time for which this process has kept a session, on `time.monotonic`."""

    began: float
    ended: float = 0.0
    blocks: int = 0
    """How many are keeping it now."""
    life: str | None = None
    seen: float = 0.0
    """When the database gave that life a whole new idle time."""


def note_edit(connection: sa.Connection, session_id: str | None) -> None:
    """Make every process read the session's calls again. Call this before locking any of them."""
    edited = sessions.update().where(sessions.c.id == session_id)
    connection.execute(edited.values(edits=sessions.c.edits + 1))


class Sessions:
    """Entering a session may not wait for I/O, so a thread tells the database of it later."""

    def __init__(self, database: Database, entered: EnteredSessions, idle: float) -> None:
        self._entered = entered
        self._database = database
        self._idle = idle
        self._lock = threading.Lock()
        self._uses: dict[str, _Use] = {}
        self._renewer: threading.Thread | None = None
        now = database.now
        this = sessions.c.id == bindparam("session")
        alive = sessions.c.ends > now - bindparam("kept", type_=sa.Double)
        new = database.insert(sessions).values(
            id=bindparam("session"), life=bindparam("new"), ends=now + idle
        )
        life = sa.case((alive, sessions.c.life), else_=new.excluded.life)
        # Guards with different timeouts may share a session.
        later = sa.case(
            (sessions.c.ends > new.excluded.ends, sessions.c.ends), else_=new.excluded.ends
        )
        use = new.on_conflict_do_update(index_elements=["id"], set_={"life": life, "ends": later})
        self._use = database.compile(use.returning(sessions.c.life))
        self._life = sa.select(sessions.c.life).where(this, alive)
        self._state = self._life.add_columns(sessions.c.edits)
        ends = now + bindparam("left", type_=sa.Double)
        extend = sessions.update().where(this, alive, sessions.c.ends < ends, database.no_sync)
        self._extend = database.compile(extend.values(ends=ends))

    def use(self, connection: sa.Connection, session: str) -> str:
        """The session's life, which is a new one if it was idle for too long."""
        [(life,)] = self._use.run(connection, **self._parameters(session), new=os.urandom(8).hex())
        return str(life)

    def remember(self, session: str, life: str, since: float) -> None:
        """Note what `use` gave, once that is committed."""
        use = self._uses.get(session)
        if use:
            use.life = life
            use.seen = since

    def known(self, session: str) -> str | None:
        """The session's life, if that was renewed a moment ago, and so cannot have ended."""
        use = self._uses.get(session)
        if use and time.monotonic() - use.seen < min(self._idle / 10, 5):
            return use.life
        return None

    def state(self, session: str) -> tuple[str, int] | None:
        """Its life and the number of its edits. None if it is idle."""
        rows = self._database.read(self._state.params(self._parameters(session)))
        if not rows:
            return None
        return rows[0].life, rows[0].edits

    def life(self, session: str) -> sa.ScalarSelect[str]:
        return self._life.params(self._parameters(session)).scalar_subquery()

    def has_lost_calls(self, session: str) -> bool:
        name = digest(session)
        of_earlier_life = calls.c.life.is_distinct_from(self.life(session))
        dropped = sa.exists().where(calls.c.session == name, of_earlier_life)
        query = sa.select(dropped | sa.exists().where(pruned.c.session == name))
        return bool(self._database.read(query)[0][0])

    @contextlib.contextmanager
    def keeping(self, session: str) -> Iterator[None]:
        with self._lock:
            use = self._recent(session)
            if use is None:
                use = self._uses[session] = _Use(time.monotonic())
                self._entered.add(session, self._idle)
            use.blocks += 1
            if not (self._renewer and self._renewer.is_alive()):
                self._renewer = threading.Thread(
                    target=self._keep_renewing, name="invariant", daemon=True
                )
                self._renewer.start()
        try:
            yield
        finally:
            with self._lock:
                use.blocks -= 1
                use.ended = time.monotonic()

    def _recent(self, session: str) -> _Use | None:
        use = self._uses.get(session)
        if use and (use.blocks or time.monotonic() - use.ended < self._idle):
            return use
        return None

    def _parameters(self, session: str) -> dict[str, object]:
        use = self._recent(session)
        kept = time.monotonic() - use.began if use else 0.0
        return {"session": digest(session), "kept": kept}

    def _keep_renewing(self) -> None:
        while True:
            time.sleep(min(self._idle / 3, _LONGEST_PAUSE))
            with self._lock:
                now = time.monotonic()
                uses = list(self._uses.items())
                if not uses:
                    self._renewer = None
                    return
            for session, use in uses:
                left = self._idle
                if not use.blocks:
                    left -= time.monotonic() - use.ended
                try:
                    if left > 0:
                        self._database.change(self._extend, **self._parameters(session), left=left)
                except StoreError:
                    break
                with self._lock:
                    if self._uses[session] is use and not use.blocks and use.ended < now:
                        del self._uses[session]


_SHARED: weakref.WeakValueDictionary[tuple[Database, float], Sessions] = (
    weakref.WeakValueDictionary()
)


def shared_sessions(database: Database, entered: EnteredSessions, idle: float) -> Sessions:
    """One for all guards with this idle time, since each run may have a guard of its own."""
    found = _SHARED.get((database, idle))
    if found is None:
        found = _SHARED[database, idle] = Sessions(database, entered, idle)
    return found
