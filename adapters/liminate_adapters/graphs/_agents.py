"""Reads agents that are one model calling tools in a loop: OpenAI Agents and pydantic-ai."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from liminate_invariant import OptionError

from .._checks import instances, names_by_key, needs, require_known
from .._code import referred
from ._flow import Flow
from ._graph import DerivedGraph, GraphError, derive


class AgentWalker:
    """Visits each agent once, however many others lead to it."""

    def __init__(self, tools: Mapping[str, Iterable[str]] | None) -> None:
        self.flow = Flow()
        self._stated = names_by_key("tools", tools)
        self._asked: set[str] = set()
        self._steps: dict[int, str] = {}
        self._todo: list[tuple[Any, str]] = []

    def derive(
        self, root: Any, read: Callable[["AgentWalker", Any, str], None], order: Iterable[str]
    ) -> DerivedGraph:
        self._step(root)
        for agent, step in self._todo:
            read(self, agent, step)
        require_known("tools", self._stated, self._asked)
        return derive(self.flow, order)

    def tool(self, step: str, name: str, delegates: Iterable[Any] = ()) -> None:
        """The model gets the tool's result, and may call again."""
        self.flow.tool(step, name)
        self.flow.link(step, step)
        for agent in delegates:
            self.hand_off(step, agent)
            self.flow.link(self._step(agent), step)

    def hand_off(self, step: str, agent: Any) -> None:
        self.flow.link(step, self._step(agent), "DELEGATED")

    def stated_tools(self, step: str, source: str) -> list[str]:
        """The caller's word for tools that only a running agent could list."""
        if source not in self._stated:
            raise GraphError(
                f"{step!r} gets tools from {source!r}, which lists them only at run time. "
                f"Name them: tools={{{source!r}: [...]}}.",
                source,
            )
        self._asked.add(source)
        self.flow.assumptions.append(f"{source!r} has no tools but those given in tools=.")
        return self._stated[source]

    def _step(self, agent: Any) -> str:
        if id(agent) not in self._steps:
            self._steps[id(agent)] = self.flow.step(agent.name or "unnamed")
            self._todo.append((agent, self._steps[id(agent)]))
        return self._steps[id(agent)]


def from_openai_agents(
    agent: object,
    *,
    tools: Mapping[str, Iterable[str]] | None = None,
    order: Iterable[str] = (),
    agents: Iterable[object] = (),
) -> DerivedGraph:
    """Derive the graph of an agent, its hand-offs and the agents that it uses as tools.

    Args:
        agent: An agent of the OpenAI Agents SDK.
        tools: The tool names of each MCP server, by the server's name.
        order: Effects in the order that SEQUENCE is to see, where they can come in any.
        agents: The agents behind `handoff()` and `as_tool()`, which tell only an agent's name.

    Returns:
        The graph, and what it takes for granted.

    Raises:
        GraphError: Part of the graph cannot be told. The message says what to pass.
        OptionError: An argument is of the wrong kind, or names something that is not there.
    """
    with needs("openai-agents", "from_openai_agents"):
        from agents import Agent
    if not isinstance(agent, Agent):
        raise OptionError(f"from_openai_agents takes an agents.Agent, not {type(agent)!r}.")
    given = instances("agents", agents, Agent)
    walker = AgentWalker(tools)
    walker.flow.assumptions.append(
        "Every tool and hand-off counts as enabled. Hooks and guardrails have no effects."
    )
    if given:
        walker.flow.assumptions.append("A hand-off leads only to an agent of the name it states.")
    return walker.derive(agent, functools.partial(_read_openai_agent, given=given), order)


def _read_openai_agent(agents: AgentWalker, agent: Any, step: str, given: list[Any]) -> None:
    from agents import Agent

    for tool in agent.tools:
        _read_openai_tool(agents, tool, step, given)
    for server in agent.mcp_servers:
        for name in agents.stated_tools(step, server.name):
            agents.tool(step, name)
    for handoff in agent.handoffs:
        if isinstance(handoff, Agent):
            agents.hand_off(step, handoff)
            continue
        for target in _agents_named(handoff.agent_name, given, step, handoff.tool_name):
            agents.hand_off(step, target)


def _read_openai_tool(agents: AgentWalker, tool: Any, step: str, given: list[Any]) -> None:
    from agents import Agent, FunctionTool, HostedMCPTool
    from agents.tool import get_function_tool_origin

    if isinstance(tool, HostedMCPTool):
        allowed = tool.tool_config.get("allowed_tools")
        if not (isinstance(allowed, list) and allowed):
            allowed = agents.stated_tools(step, tool.tool_config["server_label"])
        for name in allowed:
            agents.tool(step, name)
    elif not isinstance(tool, FunctionTool):
        agents.tool(step, tool.name)
    else:
        inner_name = getattr(get_function_tool_origin(tool), "agent_name", None)
        if inner_name is None:
            delegates = referred(getattr(tool, "__wrapped__", tool.on_invoke_tool), (Agent,))
        else:
            delegates = _agents_named(inner_name, given, step, tool.name)
        agents.tool(step, tool.qualified_name, delegates)


def _agents_named(name: str, given: list[Any], step: str, tool_name: str) -> list[Any]:
    named = [agent for agent in given if agent.name == name]
    if not named:
        raise GraphError(
            f"{tool_name!r} of {step!r} leads to an agent named {name!r}, and does not show which "
            "agent that is. List it in agents=[...].",
            tool_name,
        )
    return named


def from_pydantic_ai(
    agent: object, *, tools: Mapping[str, Iterable[str]] | None = None, order: Iterable[str] = ()
) -> DerivedGraph:
    """Derive the graph of an agent and of the agents that its tools and output functions call.

    Args:
        agent: A pydantic-ai agent.
        tools: The tool names of each MCP or dynamic toolset, by the toolset's id.
        order: Effects in the order that SEQUENCE is to see, where they can come in any.

    Returns:
        The graph, and what it takes for granted.

    Raises:
        GraphError: Part of the graph cannot be told. The message says what to pass.
        OptionError: An argument is of the wrong kind, or names something that is not there.
    """
    with needs("pydantic-ai", "from_pydantic_ai"):
        from pydantic_ai.agent import AbstractAgent
    if not isinstance(agent, AbstractAgent):
        raise OptionError(f"from_pydantic_ai takes a pydantic_ai.Agent, not {type(agent)!r}.")
    agents = AgentWalker(tools)
    agents.flow.assumptions.append(
        "Every tool counts as enabled. Nothing adds tools later: not run(), a wrapping toolset "
        "or a hook. An agent that a tool's code names is a delegate."
    )
    return agents.derive(agent, _read_pydantic_agent, order)


def _read_pydantic_agent(agents: AgentWalker, agent: Any, step: str) -> None:
    from pydantic_ai.agent import AbstractAgent

    tools: list[tuple[str, object]] = []
    for toolset in agent.toolsets:
        tools += _toolset_tools(agents, toolset, step)
    tools += [(function.__name__, function) for function in _output_functions(agent.output_type)]
    for native in agent.root_capability.get_native_tools():
        if callable(native):
            label = getattr(native, "__name__", type(native).__name__)
            tools += [(name, None) for name in agents.stated_tools(step, label)]
        elif native.kind == "mcp_server":
            listed = native.allowed_tools or agents.stated_tools(step, native.id)
            tools += [(name, None) for name in listed]
        elif native.kind != "tool_search":  # Every agent has it, and it only finds other tools.
            tools.append((native.kind, None))
    for name, function in tools:
        agents.tool(step, name, referred(function, (AbstractAgent,)))


def _toolset_tools(agents: AgentWalker, toolset: Any, step: str) -> list[tuple[str, object]]:
    """Each tool's name as the model sees it, and its function if it has one."""
    from pydantic_ai import toolsets

    if isinstance(toolset, toolsets.FunctionToolset):
        return [(name, tool.function) for name, tool in toolset.tools.items()]
    if isinstance(toolset, toolsets.ExternalToolset):
        return [(tool.name, None) for tool in toolset.tool_defs]
    if isinstance(toolset, toolsets.CombinedToolset):
        combined = []
        for part in toolset.toolsets:
            combined += _toolset_tools(agents, part, step)
        return combined
    if not isinstance(toolset, toolsets.WrapperToolset):
        label = toolset.id or type(toolset).__name__
        return [(name, None) for name in agents.stated_tools(step, label)]
    inner = _toolset_tools(agents, toolset.wrapped, step)
    if isinstance(toolset, toolsets.PrefixedToolset):
        return [(f"{toolset.prefix}_{name}", function) for name, function in inner]
    if isinstance(toolset, toolsets.RenamedToolset):
        renamed = {old: new for new, old in toolset.name_map.items()}
        return [(renamed.get(name, name), function) for name, function in inner]
    return inner


def _output_functions(output: Any) -> Iterator[Any]:
    from pydantic_ai import NativeOutput, PromptedOutput, TextOutput, ToolOutput

    if inspect.isfunction(output) or inspect.ismethod(output):
        yield output
    elif isinstance(output, list | tuple):
        for choice in output:
            yield from _output_functions(choice)
    elif isinstance(output, ToolOutput):
        yield from _output_functions(output.output)
    elif isinstance(output, NativeOutput | PromptedOutput):
        yield from _output_functions(output.outputs)
    elif isinstance(output, TextOutput):
        yield from _output_functions(output.output_function)
