"""Mocha."""

import re
from collections.abc import Sequence
from dataclasses import replace

from .command import Command, starts
from .javascript import JavaScriptRunner, any_of, escaped
from .project import Project
from .reports.junit_xml import ParsedReport
from .results import Run, Test


class Mocha(JavaScriptRunner):
    name = "mocha"
    flags = ("--reporter=xunit", "--reporter-option=output={report}", "--no-bail")
    dropped = r"--(?:watch|bail|pass-on-failing-test-suite)|-[bw]"
    dropped_with_value = r"--(?:reporter|reporter-options?|watch-files|watch-ignore)|-[RO]"
    settings_files = (".mocharc*",)
    options_variable = "MOCHA_OPTIONS"

    def is_set_up_in(self, project: Project) -> bool:
        return super().is_set_up_in(project) or bool(project.has(".mocharc*"))

    def wrote(self, listing: ParsedReport) -> bool:
        return listing.title == "Mocha Tests"

    def is_named_in(self, argv: Sequence[str]) -> bool:
        # The reporter gives Mocha away where a shell hides its name.
        has_reporter = any(re.search(r"\bmocha --reporter=xunit\b", word) for word in argv)
        return has_reporter or starts(argv, "mocha", "_mocha")

    def selected(
        self, command: Command, start: int, tests: Sequence[Test], like: Run, *, by_title: bool
    ) -> Command | None:
        if " --reporter=xunit" in command.argv[start - 1]:
            return None
        # Any file may set up the others, so those without tests must still be loaded.
        wanted = {test.file for test in tests}
        others = {test.file for test in like.tests.values()} - wanted - {""}
        words = [f"--ignore={path.removeprefix(command.prefix)}" for path in sorted(others)]
        # Mocha refuses a second kind of filter.
        if by_title and any(re.match(r"-f$|--fgrep", word) for word in command.argv[start:]):
            return None
        if by_title:
            titles = [_full_title(key, test.name) for key, test in _with_ids(tests, like)]
            # A report lists no test that the user's filter left out, so ours can take its place.
            words += [f"--grep={any_of(titles)}", "--no-invert"]
            own = [word for word in command.argv[start:] if word not in ("-i", "--invert")]
            command = replace(command, argv=[*command.argv[:start], *own])
        return command.with_words(*words)


def _with_ids(tests: Sequence[Test], like: Run) -> list[tuple[str, Test]]:
    """Tests of two suites can be equal in every field, so they are known by identity."""
    wanted = {id(test) for test in tests}
    return [(key, test) for key, test in like.tests.items() if id(test) in wanted]


def _full_title(key: str, name: str) -> str:
    """A regular expression for a test's full title.

    `key` holds the file, the suites' titles if they differ from the name, and the name.
    """
    suites, found, _ = key.partition("::")[2].rpartition(f"::{name}")
    if found:
        return escaped(f"{suites} {name}")
    return f"(?:{escaped(name)} )?{escaped(name)}"
