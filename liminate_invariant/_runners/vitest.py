"""Vitest."""

from collections.abc import Sequence

from .command import starts
from .javascript import JavaScriptRunner
from .results import Test


class Vitest(JavaScriptRunner):
    name = "vitest"

    def is_named_in(self, argv: Sequence[str]) -> bool:
        return starts(argv, "vitest")

    def may_stand_for_others(self, test: Test) -> bool:
        return True
