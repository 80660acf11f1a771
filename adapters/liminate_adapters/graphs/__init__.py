"""Derive the coverage resolver's graph from an agent. No framework is imported until used."""

from ._langgraph import from_langgraph
from ._openai_agents import from_openai_agents
from ._pydantic_ai import from_pydantic_ai
from ._records import DerivedGraph, GraphError

__all__ = [
    "DerivedGraph",
    "GraphError",
    "from_langgraph",
    "from_openai_agents",
    "from_pydantic_ai",
]
