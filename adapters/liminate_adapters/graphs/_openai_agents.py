"""Read an OpenAI Agents agent."""

from collections.abc import Iterable, Mapping
from typing import Any

from liminate_invariant import OptionError

from .._extras import needs
from ._agents import Agents
from ._code import referred
from ._records import DerivedGraph, GraphError


def from_openai_agents(
    agent: object, *, tools: Mapping[str, Iterable[str]] | None = None, order: Iterable[str] = ()
) -> DerivedGraph:
    """The graph of an agent, its hand-offs and the agents that it uses as tools.

    `tools` gives the tool names of each MCP server, by the server's name. `order` picks the order
    that SEQUENCE sees among effects that can come in any.
    """
    with needs("openai-agents", "from_openai_agents"):
        from agents import Agent
    if not isinstance(agent, Agent):
        raise OptionError(f"from_openai_agents takes an agents.Agent, not {type(agent)!r}.")
    agents = Agents(tools)
    agents.flow.assumptions.append(
        "Every tool and hand-off counts as enabled. Hooks and guardrails have no effects."
    )
    return agents.derive(agent, _read, order)


def _read(agents: Agents, agent: Any, step: str) -> None:
    for tool in agent.tools:
        _read_tool(agents, tool, step)
    for server in agent.mcp_servers:
        for name in agents.stated_tools(step, server.name):
            agents.tool(step, name)
    for handoff in agent.handoffs:
        agents.hand_off(step, _target(handoff, step))


def _read_tool(agents: Agents, tool: Any, step: str) -> None:
    from agents import Agent, FunctionTool, HostedMCPTool

    if isinstance(tool, HostedMCPTool):
        allowed = tool.tool_config.get("allowed_tools")
        if not (isinstance(allowed, list) and allowed):
            allowed = agents.stated_tools(step, tool.tool_config["server_label"])
        for name in allowed:
            agents.tool(step, name)
    elif not isinstance(tool, FunctionTool):
        agents.tool(step, tool.name)
    elif tool._agent_instance is not None:  # the only trace that as_tool() leaves
        agents.tool(step, tool.qualified_name, [tool._agent_instance])
    else:
        function = getattr(tool, "__wrapped__", tool.on_invoke_tool)
        agents.tool(step, tool.qualified_name, referred(function, (Agent,)))


def _target(handoff: Any, step: str) -> object:
    from agents import Agent

    if isinstance(handoff, Agent):
        return handoff
    # Publicly, a Handoff tells its agent only by being invoked, which runs the user's callback.
    if handoff._agent_ref is not None and (target := handoff._agent_ref()) is not None:
        return target
    raise GraphError(
        f"The hand-off {handoff.tool_name!r} of {step!r} picks its agent at run time. "
        "Make it with agents.handoff(agent), once for each agent that it may pick.",
        handoff.tool_name,
    )
