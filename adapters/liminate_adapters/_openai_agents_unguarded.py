"""Refuses an agent of the OpenAI Agents SDK that could call a tool past the guard's rule for it."""

import contextlib
import dataclasses
import inspect
from typing import Any

from agents import Agent, FunctionTool, HostedMCPTool, RunConfig, RunContextWrapper, UserError
from agents.run_config import CallModelData, ModelInputData
from agents.tool import get_function_tool_origin

from liminate_invariant import OptionError

from ._guarding import HOSTED, is_guarded, unguarded

_FROM_MCP = (
    "It comes from mcp_servers. Give the agent guard_tools(guard, await agent.get_mcp_tools(...), "
    "mcp_servers=[server]) as its tools instead."
)
_NO_FUNCTION_TOOL = "guard_tools() guards only function tools, so make it one."


class ToolCheck:
    """Looks at the agents' tools before a turn, and again before each call of a model."""

    def __init__(self, ruled: list[str], others: list[Agent[Any]]) -> None:
        self._ruled = ruled
        self._others = others
        self._users_filter: Any = None
        self._refusal: OptionError | None = None
        """It is kept, since the SDK turns the error of an agent that is a tool into text."""

    async def start(
        self, first: Agent[Any], context: RunContextWrapper[Any], config: RunConfig
    ) -> RunConfig:
        """Check all reachable agents, and return a config that checks again before each request."""
        if not self._ruled:
            return config
        for agent in _reachable([first, *self._others]):
            self._check_own_tools(agent)
            # A server may be connected only at the hand-off. Its tools are then checked later.
            with contextlib.suppress(UserError):
                await self._check_servers(agent, context)
        self._users_filter = config.call_model_input_filter
        return dataclasses.replace(config, call_model_input_filter=self._before_model)

    def finish(self, run: Any) -> None:
        """Raise any refusal from the turn, or one for a hosted MCP call of a tool that has a rule.

        If a hosted server has no `allowed_tools`, its tools are not known until it has called them.
        """
        if self._refusal:
            raise self._refusal from None
        for response in getattr(run, "raw_responses", ()):
            for item in response.output:
                if item.type == "mcp_call" and item.name in self._ruled:
                    raise unguarded(item.name, HOSTED)

    async def _before_model(self, call: CallModelData[Any]) -> ModelInputData:
        if self._refusal:
            raise self._refusal
        try:
            self._check_own_tools(call.agent)
            await self._check_servers(call.agent, RunContextWrapper(call.context))
        except OptionError as refusal:
            self._refusal = refusal
            raise
        if self._users_filter is None:
            return call.model_data
        filtered: ModelInputData = self._users_filter(call)
        if inspect.isawaitable(filtered):
            filtered = await filtered
        return filtered

    def _check_own_tools(self, agent: Agent[Any]) -> None:
        for tool in agent.tools:
            if isinstance(tool, FunctionTool):
                self._require_its_agent(tool)
            if isinstance(tool, HostedMCPTool):
                allowed: Any = tool.tool_config.get("allowed_tools") or ()
                if isinstance(allowed, dict):
                    allowed = allowed.get("tool_names") or ()
                for name in allowed:
                    if name in self._ruled:
                        raise unguarded(name, HOSTED)
            elif tool.name in self._ruled and getattr(tool, "is_enabled", True):
                function = getattr(tool, "__wrapped__", getattr(tool, "on_invoke_tool", None))
                if function and is_guarded(function, tool.name):
                    continue
                if hasattr(tool, "params_json_schema"):
                    raise unguarded(tool.name)
                raise unguarded(tool.name, _NO_FUNCTION_TOOL)

    def _require_its_agent(self, tool: FunctionTool) -> None:
        """An agent that is a tool may have a config of its own, so our filter would not see it."""
        name = getattr(get_function_tool_origin(tool), "agent_name", None)
        if name is not None and not any(other.name == name for other in self._others):
            raise OptionError(
                f"The tool {tool.name} runs the agent {name!r}, whose own tools must be checked "
                "against the guard's rules. Pass that agent too: from_agent(..., agents=[agent])."
            )

    async def _check_servers(self, agent: Agent[Any], context: RunContextWrapper[Any]) -> None:
        for server in agent.mcp_servers:
            for tool in await server.list_tools(context, agent):
                if tool.name in self._ruled:
                    raise unguarded(tool.name, _FROM_MCP)


def _reachable(known: list[Agent[Any]]) -> list[Agent[Any]]:
    """These agents, and those that they hand off to. A `Handoff` object does not show its agent."""
    found = list(known)
    for agent in found:
        for target in agent.handoffs:
            if isinstance(target, Agent) and not any(target is seen for seen in found):
                found.append(target)
    return found
