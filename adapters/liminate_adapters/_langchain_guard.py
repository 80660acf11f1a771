"""Guards a LangChain tool, so that a blocked call's reason is its result."""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from contextvars import ContextVar
from inspect import Parameter
from types import SimpleNamespace
from typing import Any, get_args, get_origin, get_type_hints

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, Tool
from langchain_core.utils.pydantic import get_fields
from langgraph.prebuilt import ToolRuntime

from liminate_invariant import EffectBlocked, Guard, OptionError

from ._guarding import Function, guard_function, guard_of, is_guarded, marked
from ._langchain_replay import fitted
from ._langchain_tools import LastBlock

_CALL_ID: ContextVar[str | None] = ContextVar("liminate_adapters_call_id", default=None)
"""The id of the tool call under way, which LangChain does not give to the tool's function."""


def guarded_copy(guard: Guard, tool: BaseTool) -> BaseTool:
    copy = tool.model_copy()
    if not _has_class_of_its_own(tool):
        # Set past pydantic, which allows fields only.
        for place, function in _functions(tool).items():
            vars(copy)[place] = _guarded(guard, tool, function, is_async=place == "coroutine")
        runner = copy
    elif any(guard_of(method) == (guard, tool.name) for method in (tool.run, *_own_methods(tool))):
        return copy  # Guarded twice, it would count each call twice.
    else:
        runner = _guarded_runner(guard, tool)

    def prepared(tool_input: Any) -> Any:
        if runner is not copy and isinstance(tool_input, str):
            return dict.fromkeys(list(tool.args)[:1], tool_input)
        return tool_input

    def run(tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        with _calling(kwargs.get("tool_call_id")):
            try:
                return type(runner).run(runner, prepared(tool_input), *args, **kwargs)
            except EffectBlocked as block:
                return _result(block, copy.name, _CALL_ID.get())

    async def arun(tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        with _calling(kwargs.get("tool_call_id")):
            try:
                return await type(runner).arun(runner, prepared(tool_input), *args, **kwargs)
            except EffectBlocked as block:
                return _result(block, copy.name, _CALL_ID.get())

    if runner is not copy:
        marked(run, guard, tool.name)
    vars(copy).update(run=run, arun=arun)
    return copy


@contextlib.contextmanager
def _calling(call_id: str | None) -> Iterator[None]:
    token = _CALL_ID.set(call_id)
    try:
        yield
    finally:
        _CALL_ID.reset(token)


def is_guarded_tool(tool: BaseTool) -> bool:
    guard_and_name = guard_of(tool.run)
    if guard_and_name and guard_and_name[1] == tool.name:
        return True
    bodies = _own_methods(tool) or list(_functions(tool).values())
    return bool(bodies) and all(is_guarded(body, tool.name) for body in bodies)


def _has_class_of_its_own(tool: BaseTool) -> bool:
    return bool(_own_methods(tool)) or not isinstance(tool, StructuredTool | Tool)


def _own_methods(tool: BaseTool) -> list[Function]:
    """The methods in which a subclass does its work: the abstract one, and any async ones."""
    names = set()
    for kind in type(tool).__mro__:
        if kind in (BaseTool, StructuredTool, Tool):
            break
        for name in vars(kind):
            is_async = inspect.iscoroutinefunction(vars(BaseTool).get(name))
            if is_async or name in BaseTool.__abstractmethods__:
                names.add(name)
    return [getattr(tool, name) for name in names]


def _functions(tool: BaseTool) -> dict[str, Function]:
    found = {place: getattr(tool, place, None) for place in ("func", "coroutine")}
    return {place: function for place, function in found.items() if function}


def _guarded_runner(guard: Guard, tool: BaseTool) -> BaseTool:
    """A function tool that validates a call, asks the guard, and then runs `tool`.

    A subclass has no public place between the validation of its arguments and its work.
    """
    if "config" in tool.args:
        raise OptionError(
            f"{tool.name} has an argument named config, which LangChain keeps for itself in a "
            "function tool. Rename it, or put @guard.tool on a function that the tool calls."
        )
    # LangChain does not validate against a JSON Schema, so a validator converts only once.
    unvalidated = {"type": "object", "properties": tool.args}
    inner = tool.model_copy(
        update={
            "args_schema": unvalidated,
            "response_format": "content",
            "handle_tool_error": False,
            "handle_validation_error": False,
            "callbacks": None,
        }
    )
    unmarked_run = inner.run

    def run(*args: Any, **kwargs: Any) -> Any:
        return unmarked_run(*args, **kwargs)

    # The guard has allowed any call that gets this far.
    vars(inner)["run"] = marked(run, guard, tool.name)

    def call(**arguments: Any) -> Any:
        config = ensure_config()
        return inner.run(arguments, callbacks=config.get("callbacks"), config=config)

    async def async_call(**arguments: Any) -> Any:
        config = ensure_config()
        return await inner.arun(arguments, callbacks=config.get("callbacks"), config=config)

    settings = {name: getattr(tool, name) for name in BaseTool.model_fields}
    settings["args_schema"] = tool.args_schema or unvalidated
    for place, function in (("func", call), ("coroutine", async_call)):
        vars(function)["__signature__"] = _signature_of(tool)
        settings[place] = _guarded(guard, tool, function, is_async=place == "coroutine")
    return StructuredTool(**settings)


def _signature_of(tool: BaseTool) -> inspect.Signature:
    """The arguments that a tool's schema lists, with their defaults."""
    more = Parameter("arguments", Parameter.VAR_KEYWORD)
    if isinstance(tool.args_schema, dict):
        return inspect.Signature([more])
    parameters = []
    for name in get_fields(tool.get_input_schema()):
        shown = tool.args.get(name, {"default": None})  # An injected argument is not shown.
        default = shown.get("default", Parameter.empty)
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default))
    return inspect.Signature(parameters)


def _injected(function: Function) -> set[str]:
    """The parameters that LangChain fills in, and the model does not."""
    names = {"run_manager", "callbacks"}
    for name, parameter in inspect.signature(function).parameters.items():
        hint = _resolved(parameter.annotation, function)
        is_marked = any(_marks_injection(mark) for mark in get_args(hint)[1:])
        if is_marked or hint is RunnableConfig or (get_origin(hint) or hint) is ToolRuntime:
            names.add(name)
    return names


def _marks_injection(mark: object) -> bool:
    if isinstance(mark, type):
        return issubclass(mark, InjectedToolArg)
    return isinstance(mark, InjectedToolArg)


def _resolved(annotation: Any, function: Any) -> Any:
    """One at a time, since another parameter's annotation may name what cannot be found."""
    while isinstance(function, functools.partial):
        function = function.func
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    holder = SimpleNamespace(__annotations__={"hint": annotation})
    try:
        return get_type_hints(holder, namespace, include_extras=True)["hint"]
    except (NameError, AttributeError, SyntaxError, TypeError):
        return annotation


def _guarded(guard: Guard, tool: BaseTool, function: Function, *, is_async: bool) -> Function:
    injected = _injected(function)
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
