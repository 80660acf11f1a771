"""Guesses from names alone which tests are for which changed functions.

A test can reach a function without naming it, so this only says which tests to try first.
"""

import re
from collections.abc import Mapping, Sequence

from .languages import text_of
from .records import ChangedFunction, FileEdit, ListedTest
from .written_tests import WrittenTests

_WORD = re.compile(r"\w+")


class Mentions:
    def __init__(
        self,
        edits: Sequence[FileEdit],
        functions: Sequence[ChangedFunction],
        files: Mapping[str, bytes],
        tests: Sequence[ListedTest],
    ) -> None:
        """`edits` hold the functions, and `files` hold the tests."""
        names = set(map(_called_as, functions))
        self._callers: dict[str, set[str]] = {name: set() for name in names}
        self._tests: dict[str, set[str]] = {name: set() for name in names}
        self._naming_none: set[str] = set()

        lines = {edit.path: edit.new.decode(errors="replace").split("\n") for edit in edits}
        for function in functions:
            code = "\n".join(lines[function.path][function.first - 1 : function.last])
            for name in names.intersection(_WORD.findall(code)):
                self._callers[name].add(_called_as(function))

        written = WrittenTests(files.items())
        for test in tests:
            definition = written.find(test)
            # A doctest has no definition, and is listed under the name of its function.
            code = text_of(definition.node) if definition else test.name
            named = names.intersection(_WORD.findall(code))
            for name in named:
                self._tests[name].add(test.key)
            if not named:
                self._naming_none.add(test.key)

    def tests_for(self, function: ChangedFunction) -> set[str]:
        """The tests that name it, name a changed caller of it, or name no changed function."""
        found = set(self._naming_none)
        waiting = [_called_as(function)]
        seen = set(waiting)
        while waiting:
            name = waiting.pop()
            found |= self._tests[name]
            waiting += self._callers[name] - seen
            seen |= self._callers[name]
        return found


def _called_as(function: ChangedFunction) -> str:
    """The word by which code uses it. For a constructor or an operator, that is its class."""
    for word in reversed(_WORD.findall(function.name)):
        if word != "constructor" and not word.endswith("__"):
            return str(word)
    return function.name
