"""Node's own runner, `node:test`."""

from collections.abc import Sequence
from dataclasses import replace

from .base import MAX_SELECTED, add_output
from .command import Command
from .javascript import JavaScriptRunner, title_pattern
from .reports.junit_xml import Case
from .reports.running import Results
from .results import Run, Test


class Node(JavaScriptRunner):
    name = "node"

    def is_named_in(self, argv: Sequence[str]) -> bool:
        return "--test" in argv

    def select(self, command: Command, tests: Sequence[Test], like: Run) -> Command | None:
        if len(tests) > MAX_SELECTED or any(test.whole for test in tests):
            return None
        if not self.is_named_in(command.argv):
            return None
        argv = list(command.argv)
        argv.insert(argv.index("--test") + 1, f"--test-name-pattern={title_pattern(tests)}")
        return replace(command, argv=argv)

    def read(self, results: Results, command: Command) -> Run:
        run = super().read(results, command)
        add_output(run, results, command)
        return run

    def test_of(self, case: Case, file: str, command: Command) -> Test:
        test = super().test_of(case, file, command)
        # Node lists a file that ended before its first test as one test that passed.
        if test.whole and test.passes and b"node:test" in (command.root / file).read_bytes():
            test.passes = 0
        return test

    def stands_for(self, whole: str, key: str) -> bool | None:
        return None
