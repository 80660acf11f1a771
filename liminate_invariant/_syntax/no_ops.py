"""Tells a function that does nothing on purpose from one that nobody has written yet."""

import functools
from collections import defaultdict
from collections.abc import Sequence

from .dialects import DIALECTS
from .dialects.base import UNFINISHED, body_of
from .languages import text_of
from .outline import Function, Outline, functions_of

_CALLS_OR_ASSIGNS = ("(argument_list", "(arguments", "=")


class NoOps:
    def __init__(self, files: Sequence[Outline]) -> None:
        self._functions = functions_of(files)

    def is_deliberate(self, stub: Function) -> bool:
        """Whether the changed files show why a function with an empty body is there."""
        scope, _, name = stub.name.rpartition(".")
        owner = scope.rpartition(".")[2]
        # A method that a subclass overrides is abstract in all but name.
        if owner in self._real_methods.get(name, ()):
            return True
        if UNFINISHED.search(text_of(body_of(stub.node))):
            return False
        # An empty method of a private class is taken for a deliberate stand-in if another class
        # implements a method of that name.
        if owner.startswith("_") and name in self._real_methods:
            return True
        is_private = name.startswith("_") or stub.outer is not None
        return is_private and (stub.file.path, name) in self._values

    def refuses_on_purpose(self, function: Function) -> bool:
        """Whether a function that only raises is abstract, or turns off an inherited method."""
        if self.is_deliberate(function):
            return True
        if UNFINISHED.search(text_of(body_of(function.node))):
            return False
        dialect = DIALECTS[function.file.family]
        name = function.name.rpartition(".")[2]
        inherited = {f"{base}.{name}" for base in dialect.base_classes(function.node)}
        is_inherited = any(other.name in inherited for other in self._functions)
        return is_inherited or dialect.is_override(function.node)

    @functools.cached_property
    def _real_methods(self) -> dict[str, set[str]]:
        """The names of the methods that do something, and what their classes inherit from."""
        found = defaultdict(set)
        for function in self._functions:
            dialect = DIALECTS[function.file.family]
            scope, _, name = function.name.rpartition(".")
            if scope and not dialect.is_stub(function.node):
                found[name].update(dialect.base_classes(function.node))
        return dict(found)

    @functools.cached_property
    def _values(self) -> set[tuple[str, str]]:
        """The words that each file uses but does not call or assign, as with a default callback."""
        found = set()
        for function in self._functions:
            for statement in function.statements:
                words = [word for word in statement.key if word != ")"]
                for word, following in zip(words, [*words[1:], ""], strict=False):
                    if following not in _CALLS_OR_ASSIGNS:
                        found.add((function.file.path, word))
        return found
