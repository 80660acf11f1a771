"""The wrapped functions that give a policy's facts, when the guard has no `call_tool`."""

import inspect
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from .._models.errors import OptionError, did_you_mean
from .._support.calls import is_async

_OTHERWISE = "Or give Guard.from_file a call_tool."


class FactUse(NamedTuple):
    place: str
    """The file and the key of the fact."""
    filled: Collection[str]
    """The tool's parameters that the fact fills."""


class FactTools:
    """Calls a fact's tool unguarded, so that the lookup is not among the agent's calls."""

    def __init__(self) -> None:
        self._uses: dict[str, list[FactUse]] = {}
        self._functions: dict[tuple[str, bool], Callable[..., Any]] = {}
        """By tool and by whether it is async, since a framework's tool may have one of each."""

    def want(self, tool: str, use: FactUse) -> None:
        self._uses.setdefault(tool, []).append(use)

    def offer(self, tool: str, function: Callable[..., Any]) -> None:
        """Take note of a tool's function, if some fact needs it."""
        if tool not in self._uses:
            return
        for use in self._uses[tool]:
            _check_parameters(tool, function, use)
        # A function that is defined for each request may hold one user's data.
        if self._functions.setdefault((tool, is_async(function)), function) != function:
            raise OptionError(
                f"{tool} gives a fact, and another function has been wrapped under that name, so "
                f"the fact could come from the wrong one. Wrap only one. {_OTHERWISE}"
            )

    def check(self) -> None:
        """Refuse to go on if some fact could never be looked up."""
        for tool in self._uses:
            self._function(tool)

    def call(self, tool: str, arguments: dict[str, Any]) -> Any:
        return self._function(tool)(**arguments)

    def _function(self, tool: str) -> Callable[..., Any]:
        # A framework's tool that has both may implement only the async one.
        function = self._functions.get((tool, True)) or self._functions.get((tool, False))
        if function is None:
            raise OptionError(
                f"{self._uses[tool][0].place}: The guard has no function for {tool}. Wrap it with "
                f"guard.tool() or an adapter's guard_tools() before the run. {_OTHERWISE}"
            )
        return function


def _check_parameters(tool: str, function: Callable[..., Any], use: FactUse) -> None:
    signature = inspect.signature(function)
    given = dict.fromkeys(use.filled)
    try:
        signature.bind_partial(**given)
    except TypeError as error:
        unknown = [name for name in given if name not in signature.parameters]
        hint = did_you_mean(unknown[0], signature.parameters) if unknown else ""
        raise OptionError(f"{use.place}: {tool} cannot be called: {error}.{hint}") from None
    try:
        signature.bind(**given)
    except TypeError as error:
        raise OptionError(
            f"{use.place}: {tool} cannot be called: {error}. Add it to arguments. {_OTHERWISE}"
        ) from None
