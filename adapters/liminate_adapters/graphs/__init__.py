"""Derive the coverage resolver's graph from an agent. No framework is imported until used."""

from ._agents import from_openai_agents, from_pydantic_ai
from ._graph import DerivedGraph, GraphError
from ._langgraph import from_langgraph

__all__ = [
    "DerivedGraph",
    "GraphError",
    "from_langgraph",
    "from_openai_agents",
    "from_pydantic_ai",
]
