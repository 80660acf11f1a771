"""Derive the coverage resolver's graph from an agent. No framework is imported until used.

Where the framework leaves room for doubt, the graph assumes that a path exists. It may therefore
ask for checks that you cannot bring about.

- An agent or a LangGraph node becomes the node `agent:NAME`. A plain LangGraph node is an effect or
  a delegate only if you list it in `effects` or `delegates`.
- A tool, enabled or not, or a pydantic-ai output function becomes a repeatable effect with its
  name.
- A hand-off, a subgraph, `as_tool()`, or an agent named in a tool's code becomes a `DELEGATED`
  edge. Whatever may run afterwards is reached in that mode too.
- A loop, a tool-calling turn or a retry policy adds `RETRY` edges, and makes the effects in and
  after it repeatable.

A derived graph has these limits:

- It holds only one order of each pair of tools, so a `SEQUENCE` invariant reports the other order
  as `ORDER_UNREACHABLE` although it can happen. To check both, derive the graph twice, with
  opposite values of `order`.
- `SEQUENCE` always requires `B_ONLY`, even where the edges force A to come first. It cannot tell a
  first call from a later one.
- Only a function and the helpers in its own module are read. An agent that arrives through state or
  dependencies is missed. So is a `Command` that another module builds, if its target can also be
  reached in another way.
- Tools that `run()` or middleware adds are missed, and so is a provider's tool that is given to
  `create_agent` as a dict.
- A tracker does not see hand-offs. Make a delegate's calls inside `tracker.delegated()`.
"""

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
