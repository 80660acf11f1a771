"""What is inside one LangGraph node."""

from dataclasses import dataclass, field
from typing import Any

from ._code import members, mentions, referred

# Where LangChain's wrappers, chains and tools keep what they run.
_INSIDE = (
    "bound runnable fallbacks first middle last steps steps__ mapper branches default "
    "func afunc coroutine invoke ainvoke _run _arun"
)


@dataclass
class Contents:
    tools: list[str] = field(default_factory=list)
    graphs: list[Any] = field(default_factory=list)
    retries: bool = False
    jumps: bool = False
    """Its code builds a `Command(goto=...)` for its own graph."""
    leaves: bool = False
    """Its code builds one for the parent graph."""


def contents(runnable: object) -> Contents:
    from langchain_core.runnables import Runnable
    from langchain_core.runnables.retry import RunnableRetry
    from langchain_core.tools import BaseTool
    from langgraph.prebuilt import ToolNode
    from langgraph.pregel.protocol import PregelProtocol

    found = Contents()
    todo, seen = [runnable], set()
    for part in todo:
        if id(part) in seen:
            continue
        seen.add(id(part))
        if isinstance(part, PregelProtocol):
            found.graphs.append(part)
        elif isinstance(part, ToolNode):
            todo += part.tools_by_name.values()
        elif isinstance(part, dict | list | tuple):
            todo += part.values() if isinstance(part, dict) else part
        elif isinstance(part, Runnable):
            found.tools += [part.name] if isinstance(part, BaseTool) else []
            found.retries |= isinstance(part, RunnableRetry)
            todo += members(part, _INSIDE.split())
        elif callable(part):
            todo += referred(part, (Runnable,))
            if mentions(part, "goto"):
                leaves = mentions(part, "PARENT")
                found.leaves |= leaves
                found.jumps |= not leaves
    return found
