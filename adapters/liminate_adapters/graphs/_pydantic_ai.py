"""Read a pydantic-ai agent."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from liminate_invariant import OptionError

from .._extras import needs
from ._agents import Agents
from ._code import referred
from ._records import DerivedGraph


def from_pydantic_ai(
    agent: object, *, tools: Mapping[str, Iterable[str]] | None = None, order: Iterable[str] = ()
) -> DerivedGraph:
    """The graph of an agent and of the agents that its tools and output functions call.

    `tools` gives the tool names of each MCP or dynamic toolset, by the toolset's id. `order` picks
    the order that SEQUENCE sees among effects that can come in any.
    """
    with needs("pydantic-ai", "from_pydantic_ai"):
        from pydantic_ai.agent import AbstractAgent
    if not isinstance(agent, AbstractAgent):
        raise OptionError(f"from_pydantic_ai takes a pydantic_ai.Agent, not {type(agent)!r}.")
    agents = Agents(tools)
    agents.flow.assumptions.append(
        "Every tool counts as enabled. Nothing adds tools later: not run(), a wrapping toolset "
        "or a hook. An agent that a tool's code names is a delegate."
    )
    return agents.derive(agent, _read, order)


def _read(agents: Agents, agent: Any, step: str) -> None:
    from pydantic_ai.agent import AbstractAgent

    tools = [tool for toolset in agent.toolsets for tool in _tools(agents, toolset, step)]
    tools += [(f.__name__, f) for f in _output_functions(agent.output_type)]
    for native in agent.root_capability.get_native_tools():
        if callable(native):
            label = getattr(native, "__name__", type(native).__name__)
            tools += [(name, None) for name in agents.stated_tools(step, label)]
        elif native.kind == "mcp_server":
            listed = native.allowed_tools or agents.stated_tools(step, native.id)
            tools += [(name, None) for name in listed]
        elif native.kind != "tool_search":  # every agent has it, and it only finds other tools
            tools.append((native.kind, None))
    for name, function in tools:
        agents.tool(step, name, referred(function, (AbstractAgent,)))


def _tools(agents: Agents, toolset: Any, step: str) -> list[tuple[str, object]]:
    """Each tool's name as the model sees it, and its function if it has one."""
    from pydantic_ai import toolsets

    if isinstance(toolset, toolsets.FunctionToolset):
        return [(name, tool.function) for name, tool in toolset.tools.items()]
    if isinstance(toolset, toolsets.ExternalToolset):
        return [(tool.name, None) for tool in toolset.tool_defs]
    if isinstance(toolset, toolsets.CombinedToolset):
        return [tool for part in toolset.toolsets for tool in _tools(agents, part, step)]
    if not isinstance(toolset, toolsets.WrapperToolset):
        label = toolset.id or type(toolset).__name__
        return [(name, None) for name in agents.stated_tools(step, label)]
    inner = _tools(agents, toolset.wrapped, step)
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
