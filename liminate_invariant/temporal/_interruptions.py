"""After two seconds of work, Temporal interrupts a workflow's task, and retries it for ever."""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from temporalio import workflow

from .._models.errors import InvariantError

T = TypeVar("T")

_MAX_INTERRUPTIONS = 2
_unfinished = Counter[tuple[str, int]]()


def uninterrupted(cached: Callable[..., T], *args: Any) -> T:
    """Call in a thread, which finishes regardless, so that a retried task finds the cache warm."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(cached, *args).result()


@contextmanager
def limit_interruptions(step: int) -> Iterator[None]:
    """For work that no cache helps: fail the run once this worker has been interrupted enough."""
    key = (workflow.info().run_id, step)
    # A step that is replayed has succeeded before, and the history holds what followed.
    if _unfinished[key] >= _MAX_INTERRUPTIONS and not workflow.unsafe.is_replaying():
        del _unfinished[key]
        raise InvariantError(
            "Judging the claims keeps taking longer than the two seconds that Temporal gives a "
            "workflow. Use shorter lists, move the heavy check into a probe, or add workers."
        )
    _unfinished[key] += 1
    yield
    del _unfinished[key]
