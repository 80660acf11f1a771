"""Jest."""

from collections.abc import Sequence

from .command import Command, starts
from .javascript import JavaScriptRunner


class Jest(JavaScriptRunner):
    name = "jest"

    def is_named_in(self, argv: Sequence[str]) -> bool:
        return starts(argv, "jest")

    def prepared(self, command: Command) -> Command:
        return command.with_variable("JEST_JUNIT_ADD_FILE_ATTRIBUTE", "true")
