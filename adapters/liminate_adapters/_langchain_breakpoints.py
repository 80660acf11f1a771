"""A graph that stops at `interrupt_before` or `interrupt_after` returns as if it were done."""

from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.runnables import Runnable

from liminate_invariant import OptionError

from ._langchain_input import first_step

# Where LangChain's wrappers, sequences, branches and lambdas keep the runnables inside them.
_PARTS = (
    *("bound", "runnable", "runnables", "fallbacks", "steps", "steps__"),
    *("mapper", "branches", "default", "deps"),
)
_BREAKPOINTS = ("interrupt_before", "interrupt_after")


def saving_graph(x: Any) -> Any:
    """The graph that `x` starts with, if its checkpointer can tell whether it is paused."""
    step = first_step(x)
    return None if getattr(step, "checkpointer", None) in (None, False, True) else step


def refuse_unseen_breakpoints(x: Any) -> None:
    saved = saving_graph(x)
    found = {id(x): x}
    waiting = [x]
    while waiting:
        part = waiting.pop()
        if part is saved:  # Its subgraphs pause it too.
            continue
        if (option := _breakpoint(part)) and (saved is None or first_step(part) is not saved):
            raise OptionError(
                f"A graph that stops at {option} would be judged half run. Remove {option}, or "
                "compile the graph with a checkpointer and make it the runnable's first step."
            )
        new = {id(inner): inner for inner in _inside(part) if id(inner) not in found}
        found |= new
        waiting += new.values()


def _breakpoint(x: Any) -> str | None:
    bound = getattr(x, "kwargs", None)
    for name in _BREAKPOINTS:
        if getattr(x, f"{name}_nodes", None) or (isinstance(bound, Mapping) and bound.get(name)):
            return name
    return None


def _inside(x: Any) -> Iterator[Any]:
    if hasattr(x, "get_subgraphs"):
        yield from (graph for _, graph in x.get_subgraphs())
    for name in _PARTS:
        yield from _runnables(getattr(x, name, None))


def _runnables(held: object) -> Iterator[Any]:
    if isinstance(held, Runnable):
        yield held
    elif isinstance(held, Mapping | list | tuple):
        for item in held.values() if isinstance(held, Mapping) else held:
            yield from _runnables(item)
