"""Guards a tool of the OpenAI Agents SDK, so that a blocked call's reason is its result."""

import copy
import inspect
import json
from contextvars import ContextVar
from typing import Any

from agents import FunctionTool, ModelBehaviorError, function_tool
from agents.function_schema import function_schema
from agents.mcp import MCPServer
from agents.tool import (
    get_function_tool_origin,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from liminate_invariant import EffectBlocked, Guard, OptionError

from ._guarding import Function, guard_function, guard_of, marked

_MCP_ERRORS: ContextVar[list[bool] | None] = ContextVar("liminate_adapters_mcp", default=None)
"""For the guarded call under way, whether its MCP server marked the result as an error."""


class Reason(str):
    """A tool's result that says why it was blocked."""

    __slots__ = ()


def guarded_copy(guard: Guard, tool: FunctionTool, servers: list[MCPServer]) -> FunctionTool:
    function = getattr(tool, "__wrapped__", None)
    made = copy.copy(tool)
    if guard_of(tool.on_invoke_tool) == (guard, tool.name):
        return made  # Guarded twice, it would count each call twice.
    if function:
        made.on_invoke_tool = _from_function(guard, tool, function)
    else:
        made.on_invoke_tool = _from_json(guard, tool, servers)
    made = copy.copy(made)  # Copying binds the invoker to this tool's way of handling errors.
    if tool.output_json_schema is not None:
        made.on_invoke_tool = marked(_past_the_schema(made.on_invoke_tool), guard, tool.name)
    return made


def _past_the_schema(inner: Function) -> Function:
    """The SDK spares a result its output schema only once its default error handler has run."""
    by_default = FunctionTool("blocked", "", {}, inner)

    async def invoke(context: ToolContext[Any], text: str) -> Any:
        result = await inner(context, text)
        if isinstance(result, Reason):
            await maybe_invoke_function_tool_failure_error_function(
                function_tool=by_default, context=context, error=RuntimeError(result)
            )
        return result

    return invoke


def _from_function(guard: Guard, tool: FunctionTool, function: Function) -> Function:
    """The SDK validates arguments inside its invoker, so a new one is made around the guard."""
    is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
    call = function if inspect.isroutine(function) else function.__call__  # type: ignore[operator]
    schema = function_schema(call, use_docstring_info=False, strict_json_schema=False)
    context = list(schema.signature.parameters)[: schema.takes_context]
    guarded = guard_function(
        guard, tool.name, call, is_async=is_async, injected=context, on_block=Reason
    )
    remade = function_tool(guarded, name_override=tool.name, strict_mode=tool.strict_json_schema)
    return remade.on_invoke_tool


def _from_json(guard: Guard, tool: FunctionTool, servers: list[MCPServer]) -> Function:
    """For a tool that gets the model's JSON as it is, such as an agent or a tool of MCP."""
    # An error that had been turned into text would look like a success to the guard.
    raising = set_function_tool_failure_error_function(copy.copy(tool), None)
    handles_errors = not inspect.isroutine(tool.on_invoke_tool)
    own_servers = _servers_of(tool, servers)
    guard.attach(tool.name, tool.params_json_schema.get("properties", ()), takes_more=True)
    for server in own_servers:
        _listen_for_errors(server)

    async def invoke(context: ToolContext[Any], text: str) -> Any:
        outputs = []

        async def run() -> Any:
            errors: list[bool] = []
            token = _MCP_ERRORS.set(errors)
            try:
                outputs.append(await raising.on_invoke_tool(context, text))
            finally:
                _MCP_ERRORS.reset(token)
            if own_servers and any(errors):
                return _as_error(outputs[0])
            return outputs[0]

        try:
            result = await guard.call_async(tool.name, _arguments(tool.name, text), run)
            return outputs[0] if outputs else result
        except EffectBlocked as block:
            return Reason(block)
        except Exception as error:
            if not handles_errors:
                raise
            words = await maybe_invoke_function_tool_failure_error_function(
                function_tool=tool, context=context, error=error
            )
            if not words:
                raise
            return words

    return marked(invoke, guard, tool.name)


def _servers_of(tool: FunctionTool, servers: list[MCPServer]) -> list[MCPServer]:
    """Those that the tool may come from. A tool tells only the name of its MCP server."""
    name = getattr(get_function_tool_origin(tool), "mcp_server_name", None)
    if name is None:
        return []
    named = [server for server in servers if server.name == name]
    if not named:
        raise OptionError(
            f"{tool.name} comes from the MCP server {name!r}, and only that server can tell "
            "whether a call failed. Pass it too: guard_tools(guard, tools, mcp_servers=[server])."
        )
    return named


class _ErrorListener:
    """The SDK drops an MCP result's `isError`, and shows it only to this hook of the server's."""

    def __init__(self, users_extractor: Function | None) -> None:
        self._users_extractor = users_extractor

    def __call__(self, call: Any) -> Any:
        errors = _MCP_ERRORS.get()
        if errors is not None:
            errors.append(bool(call.is_error))
        if self._users_extractor:
            return self._users_extractor(call)
        return None


def _listen_for_errors(server: MCPServer) -> None:
    extractor = server.custom_data_extractor
    if not isinstance(extractor, _ErrorListener):
        server.custom_data_extractor = _ErrorListener(extractor)


def _as_error(output: Any) -> Any:
    """For the guard: an MCP tool's output, with the flag that the SDK dropped."""
    if isinstance(output, dict):
        return {**output, "isError": True}
    return {"content": output, "isError": True}


def _arguments(name: str, text: str) -> dict[str, Any]:
    try:
        arguments = json.loads(text or "{}")
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        raise ModelBehaviorError(f"The arguments of {name} are not a JSON object.")
    return arguments
