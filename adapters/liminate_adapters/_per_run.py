"""Keeps what one run leaves in a session or in its deps from reaching another run."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from liminate_invariant import AgentTask, OptionError

from ._checks import refuse, wrong_type
from ._fields import fields_of

PerTask = Callable[[AgentTask], Mapping[str, Any]]

_CHAT_HAS_ITS_OWN = "a chat keeps the history itself, without the replies that it has rejected"
_MAX_COMPARED = 10_000
_SCALARS = (str, bytes, int, float)


class RunKeywords:
    """The keywords for a framework's own call: those of the adapter, and those of one task.

    Args:
        shared: The keywords that the adapter was given.
        per_task: The user's function that gives more of them.
        check: Raises for a keyword that the adapter sets itself.
        histories: The keywords whose object collects a conversation.
        earlier: The other keywords that give the model a conversation.
        deps: The keyword whose object the agent's tools get.
    """

    def __init__(
        self,
        shared: Mapping[str, Any],
        per_task: PerTask | None,
        check: Callable[[Mapping[str, Any]], None],
        *,
        histories: tuple[str, ...],
        earlier: tuple[str, ...],
        deps: str,
    ) -> None:
        if per_task is not None and not callable(per_task):
            raise wrong_type("from_agent", "a function as per_task", per_task)
        check(shared)
        self._shared = shared
        self._per_task = per_task
        self._check = check
        self._histories = histories
        self._earlier = earlier
        self._deps = deps
        self._lock = threading.Lock()
        self._first_run: str | None = None
        self._serves_several = False
        self._changed: str | None = None
        """The keyword whose shared object holds something that a run put there."""

    @contextlib.contextmanager
    def for_call(self, task: AgentTask) -> Iterator[dict[str, Any]]:
        own = self._per_task(task) if self._per_task else {}
        if not isinstance(own, Mapping):
            raise wrong_type("from_agent", "per_task to return a dict of keywords", own)
        self._check(own)
        shared = {key: value for key, value in self._shared.items() if key not in own}
        if task.is_chat:
            refuse({**shared, **own}, (*self._histories, *self._earlier), _CHAT_HAS_ITS_OWN)
        with self._lock:
            if self._first_run is None:
                self._first_run = task.run_id
            if task.run_id != self._first_run:
                self._serves_several = True
            for name in self._histories:
                if shared.get(name) is not None:
                    self._changed = name
        self._refuse_mixing(task)
        before = _contents(shared.get(self._deps))
        try:
            yield {**shared, **own}
        finally:
            if _contents(shared.get(self._deps)) != before:
                self._changed = self._deps
        # Runs that overlap may have read each other's changes during this very call.
        if self._changed == self._deps:
            self._refuse_mixing(task)

    def _refuse_mixing(self, task: AgentTask) -> None:
        if self._changed is None or not self._serves_several:
            return
        if self._changed in self._histories and task.run_id == self._first_run:
            return
        raise OptionError(
            f"Several runs share the adapter's {self._changed}=, so one would see what another "
            f'left there. Give per_task=lambda task: {{"{self._changed}": ...}} instead, and '
            "return one for each task.run_id, or the same one if they are meant to share it."
        )


def _contents(deps: object) -> list[object]:
    """The plain data in an object. A client or a connection is shared, and is not looked into."""
    found: list[object] = []
    waiting = [deps]
    while waiting and len(found) < _MAX_COMPARED:
        part = waiting.pop()
        if isinstance(part, Mapping) and not isinstance(part, dict):
            continue  # Reading it may be a request.
        fields = fields_of(part)
        if fields is not None:
            found.append(len(fields))
            waiting += list(fields.values())
        elif isinstance(part, list | tuple | set):
            found.append(len(part))
            waiting += list(part)
        elif isinstance(part, _SCALARS):
            found.append(part)
        else:
            found.append(type(part))
    return found
