"""Vitest."""

import re
from collections.abc import Sequence
from dataclasses import replace

from .command import Command
from .javascript import (
    JavaScriptRunner,
    any_of,
    escaped,
    paths_of,
    with_title_filter,
    without_paths,
)
from .results import Run, Test
from .vitest_in_source import MARK, with_old_blocks

_MODES = ("run", "watch", "dev")
_TEST_FILE = re.compile(r"\.(?:test|spec)(?:-d)?\.\w+$|(?:^|/)__tests__/")


class Vitest(JavaScriptRunner):
    name = "vitest"
    flags = ("run", "--reporter=default", "--reporter=junit", "--outputFile={report}", "--bail=0")
    dropped = r"--(?:watch|run|coverage|coverage\.enabled|ui|open|update|passWithNoTests)|-[uw]"
    dropped_with_value = r"--(?:reporter|outputFile(?:\.\w+)?|bail|changed|shard)"
    settings_files = ("vitest.config.*", "vite.config.*")
    totals = re.compile(r"^ +(?:Test Files|Tests)  (\d+ [\w |]+) \((\d+)\)$", re.MULTILINE)
    recorded_as = "vitest"
    if_unrecorded = (
        "They must run in Node, with NODE_OPTIONS passed on, and with Vitest's coverage either off "
        "or set to the v8 provider."
    )

    def kept(self, arguments: Sequence[str]) -> list[str]:
        return [word for word in super().kept(arguments) if word not in _MODES]

    def with_old_tests(self, path: str, old: bytes, new: bytes, *, listed: bool) -> bytes:
        if MARK not in old and listed:
            return old
        mixed = with_old_blocks(old, new)
        if mixed is not None:
            return mixed
        return old if listed else new

    def holds_code_too(self, test: Test, key: str) -> bool:
        return bool(test.file) and not _TEST_FILE.search(test.file)

    def selected(
        self, command: Command, start: int, tests: Sequence[Test], like: Run, *, by_title: bool
    ) -> Command | None:
        if "run" in command.argv[start:]:
            start = command.argv.index("run", start) + 1
        arguments = without_paths(command.argv[start:], ("--run", "--globals"))
        if by_title:
            # The report joins the parts of a title with a sign that the filter may not see.
            titles = (escaped(test.name).replace(" > ", " (?:> )?") for test in tests)
            arguments = with_title_filter(arguments, any_of(titles))
        if like.coverage:
            arguments = [word for word in arguments if word != "--coverage"]
            arguments.append("--coverage.enabled=false")
        # Vitest takes a path as a part of a name, so a.test.ts would bring a.test.tsx along.
        paths = paths_of(tests, command)
        for other in paths_of(list(like.tests.values()), command):
            if other not in paths and other.startswith(tuple(paths)):
                arguments.append("--exclude=" + re.sub(r"[][*?(){}!]", r"\\\g<0>", other))
        return replace(command, argv=[*command.argv[:start], *paths, *arguments])

    def may_stand_for_others(self, test: Test) -> bool:
        return True
