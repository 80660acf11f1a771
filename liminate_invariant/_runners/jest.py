"""Jest."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .command import Command
from .javascript import JavaScriptRunner, any_of, escaped, paths_of, with_title_filter
from .results import Run, Test

_HIDE_FLAGS = Path(__file__).with_name("jest_flags.cjs")


class Jest(JavaScriptRunner):
    name = "jest"
    flags = ("--ci", "--json", "--outputFile={report}", "--bail=0")
    dropped = (
        r"--(?:watch|watchAll|coverage|collectCoverage|bail|updateSnapshot|ci|json|onlyChanged"
        r"|onlyFailures|lastCommit|changedFilesWithAncestor|passWithNoTests)|-[bfou]"
    )
    dropped_with_value = r"--(?:outputFile|changedSince|shard)"
    settings_files = ("jest.config.*",)
    totals = re.compile(r"^Test Suites: ((?:\d+ \w+, )+)\d+ of (\d+) total", re.MULTILINE)
    recorded_as = "jest"

    def kept(self, arguments: Sequence[str]) -> list[str]:
        kept = []
        is_reporter = False
        for word in arguments:
            # This flag takes every word up to the next one.
            if word.startswith("-"):
                is_reporter = word.partition("=")[0] == "--reporters"
            if not is_reporter:
                kept.append(word)
        return super().kept(kept)

    def prepared(self, command: Command) -> Command:
        command = command.with_variable("JEST_JUNIT_ADD_FILE_ATTRIBUTE", "true")
        if any(re.search(r"(?:^|[\s/])jest(?:\.js)?(?:\s|$)", word) for word in command.argv):
            path = json.dumps(str(_HIDE_FLAGS), ensure_ascii=False)
            return command.with_options("NODE_OPTIONS", f"--require={path}")
        return command

    def selected(
        self, command: Command, start: int, tests: Sequence[Test], like: Run, *, by_title: bool
    ) -> Command | None:
        arguments = list(command.argv[start:])
        if by_title:
            arguments = with_title_filter(arguments, any_of(escaped(test.name) for test in tests))
        if like.coverage:
            arguments.append("--coverage=false")
        # Jest now reads the user's patterns as paths too, and passes over those of no test file.
        arguments += ["--runTestsByPath", *paths_of(tests, command)]
        return replace(command, argv=[*command.argv[:start], *arguments])
