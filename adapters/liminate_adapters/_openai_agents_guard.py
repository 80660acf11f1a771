"""Guards a tool of the OpenAI Agents SDK, so that a blocked call's reason is its result."""

import copy
import inspect
import json
from typing import Any

from agents import FunctionTool, ModelBehaviorError, function_tool
from agents.function_schema import function_schema
from agents.tool import (
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from liminate_invariant import EffectBlocked, Guard

from ._guarding import Function, guard_function


class Reason(str):
    """A tool's result that says why it was blocked."""

    __slots__ = ()


def guarded_copy(guard: Guard, tool: FunctionTool) -> FunctionTool:
    function = getattr(tool, "__wrapped__", None)
    made = copy.copy(tool)
    made.on_invoke_tool = (
        _from_function(guard, tool, function) if function else _from_json(guard, tool)
    )
    made = copy.copy(made)  # Which binds the invoker to this tool's way of handling errors.
    if tool.output_json_schema is not None:
        made.on_invoke_tool = _past_the_schema(made.on_invoke_tool)
    return made


def _past_the_schema(inner: Function) -> Function:
    """The SDK spares a result its output schema only once its default error handler has run."""
    by_default = FunctionTool("blocked", "", {}, inner)

    async def invoke(context: ToolContext[Any], text: str) -> Any:
        if isinstance(result := await inner(context, text), Reason):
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


def _from_json(guard: Guard, tool: FunctionTool) -> Function:
    """For a tool that gets the model's JSON as it is, such as an agent or a tool of MCP."""
    # An error that had been turned into text would look like a success to the guard.
    raising = set_function_tool_failure_error_function(copy.copy(tool), None)
    handles_errors = not inspect.isroutine(tool.on_invoke_tool)

    async def body(_invocation: tuple[ToolContext[Any], str], /, **_: Any) -> Any:
        return await raising.on_invoke_tool(*_invocation)

    fields = tool.params_json_schema.get("properties", ())
    guarded = guard_function(
        guard, tool.name, body, is_async=True, injected=["_invocation"], fields=fields
    )

    async def invoke(context: ToolContext[Any], text: str) -> Any:
        try:
            return await guarded((context, text), **_arguments(tool.name, text))
        except EffectBlocked as block:
            return Reason(block)
        except Exception as error:
            words = handles_errors and await maybe_invoke_function_tool_failure_error_function(
                function_tool=tool, context=context, error=error
            )
            if not words:
                raise
            return words

    return invoke


def _arguments(name: str, text: str) -> dict[str, Any]:
    try:
        arguments = json.loads(text or "{}")
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        raise ModelBehaviorError(f"The arguments of {name} are not a JSON object.")
    return arguments
