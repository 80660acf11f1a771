"""A user's function that looks up the facts for a call."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from .._models.effects import Call
from .._models.errors import OptionError
from .._models.validation import (
    Function,
    checked,
)
from .arguments import Arguments

Facts = Callable[..., Any]


class FactsFunction:
    """A user's lookup, whose parameters are filled by name."""

    def __init__(self, fn: Facts) -> None:
        self.fn: Facts = checked(Function, fn, "facts")
        parameters = inspect.signature(fn).parameters.values()
        if any(p.kind is p.POSITIONAL_ONLY and p.default is p.empty for p in parameters):
            raise OptionError("The parameters of facts are filled by name, not by position.")
        named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        self.names = {p.name for p in named}
        self.takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters)
        self.required = [p.name for p in named if p.default is p.empty and p.name != "calls"]
        self.wants_calls = "calls" in self.names

    def parameters(self, arguments: Arguments, calls: list[Call]) -> dict[str, Any]:
        given = {k: v for k, v in arguments.items() if self.takes_all or k in self.names}
        return given | {"calls": calls} if self.wants_calls else given

    @staticmethod
    def read(found: Any) -> dict[str, Any]:
        if not isinstance(found, Mapping):
            raise TypeError(f"facts must return a mapping of names, not {type(found).__name__}")
        return {str(name): value for name, value in found.items()}
