"""Guards a LangChain tool, so that a blocked call's reason is its result."""

from contextvars import ContextVar
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langchain_core.tools.base import _get_injected_args_keys_from_signature as marked_as_injected
from langchain_core.tools.base import _get_runnable_config_param as config_parameter
from langchain_core.utils.pydantic import get_fields

from liminate_invariant import EffectBlocked, Guard

from ._guarding import Function, guard_function, is_guarded
from ._langchain_replay import fitted
from ._langchain_tools import LastBlock

_CALL_ID: ContextVar[str | None] = ContextVar("liminate_adapters_call_id", default=None)
"""The id of the tool call under way, which LangChain does not give to the tool's function."""


def guarded_copy(guard: Guard, tool: BaseTool) -> BaseTool:
    copy = tool.model_copy()
    # Set past pydantic, which allows fields only.
    vars(copy).update(
        (place, _guarded(guard, tool, getattr(tool, place), is_async=is_async))
        for place, is_async in _bodies(tool)
    )

    def run(*args: Any, **kwargs: Any) -> Any:
        token = _CALL_ID.set(kwargs.get("tool_call_id"))
        try:
            return type(copy).run(copy, *args, **kwargs)
        except EffectBlocked as block:
            return _result(block, copy.name, _CALL_ID.get())
        finally:
            _CALL_ID.reset(token)

    async def arun(*args: Any, **kwargs: Any) -> Any:
        token = _CALL_ID.set(kwargs.get("tool_call_id"))
        try:
            return await type(copy).arun(copy, *args, **kwargs)
        except EffectBlocked as block:
            return _result(block, copy.name, _CALL_ID.get())
        finally:
            _CALL_ID.reset(token)

    vars(copy).update(run=run, arun=arun)
    return copy


def is_guarded_tool(tool: BaseTool) -> bool:
    return all(is_guarded(getattr(tool, place), tool.name) for place, _ in _bodies(tool))


def _bodies(tool: BaseTool) -> list[tuple[str, bool]]:
    """The attributes that get the validated arguments, and whether each is async."""
    kind = type(tool)
    if any((kind._run, kind._arun) == (k._run, k._arun) for k in (StructuredTool, Tool)):
        return [(p, p == "coroutine") for p in ("func", "coroutine") if getattr(tool, p)]
    # The default `_arun` calls the copy's `_run`. Any other is bound to the unguarded original.
    return [("_run", False)] + ([] if kind._arun is BaseTool._arun else [("_arun", True)])


def _guarded(guard: Guard, tool: BaseTool, function: Function, *, is_async: bool) -> Function:
    injected = {"run_manager", "callbacks", config_parameter(function) or ""}
    injected |= marked_as_injected(function)
    shown = tool.tool_call_schema
    if isinstance(shown, dict):
        fields = list(shown.get("properties", ()))
    else:
        fields = list(get_fields(shown))
        injected |= get_fields(tool.get_input_schema()).keys() - fields
    is_pair = tool.response_format == "content_and_artifact"
    return guard_function(
        guard,
        tool.name,
        function,
        is_async=is_async,
        injected=injected,
        fields=fields,
        on_replay=lambda result: fitted(result, _CALL_ID.get(), is_pair=is_pair),
    )


def _result(block: EffectBlocked, name: str, call_id: str | None) -> ToolMessage | str:
    if isinstance(block, LastBlock):
        raise block
    if call_id is None:
        return str(block)
    return ToolMessage(str(block), tool_call_id=call_id, name=name, status="error")
