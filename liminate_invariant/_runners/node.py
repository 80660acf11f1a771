"""Node's own runner, `node:test`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

from .base import add_output
from .command import Command
from .javascript import JavaScriptRunner, any_of, escaped, paths_of, without_paths
from .project import Project
from .reports.junit_xml import Case, ParsedReport
from .reports.running import Results
from .results import Run, Test

_JUNIT = re.compile(r"(?<=--test-reporter[= ])junit(?![\w./-])")
_REPORTER = Path(__file__).with_name("node_reporter.mjs")


class Node(JavaScriptRunner):
    name = "node"
    flags = (
        *("--test", "--test-reporter=junit", "--test-reporter-destination={report}"),
        *("--test-reporter=spec", "--test-reporter-destination=stdout"),
    )
    dropped = r"--(?:test|watch|test-only|test-update-snapshots)"
    dropped_with_value = r"--(?:test-reporter|test-reporter-destination|test-shard|watch-path)"

    def program(self) -> list[str]:
        return ["node"]

    def is_set_up_in(self, project: Project) -> bool:
        return self._a_test_has(r"""['"]node:test['"]""", project)

    def wrote(self, listing: ParsedReport) -> bool:
        return bool(listing.node_totals)

    def is_named_in(self, argv: Sequence[str]) -> bool:
        return "--test" in argv

    def prepared(self, command: Command) -> Command:
        """Node 20's report names no files, so a reporter of ours adds them."""
        argv = list(command.argv)
        for at, word in enumerate(argv):
            if word == "junit" and argv[at - 1] == "--test-reporter":
                argv[at] = _reporter()
            else:
                argv[at] = _JUNIT.sub(lambda _: _reporter(), word)
        options = command.variable("NODE_OPTIONS")
        if _JUNIT.search(options):
            command = command.with_variable("NODE_OPTIONS", _JUNIT.sub(_reporter(), options))
        return replace(command, argv=argv)

    def selected(
        self, command: Command, start: int, tests: Sequence[Test], like: Run, *, by_title: bool
    ) -> Command | None:
        arguments = without_paths(command.argv[start:], ())
        if by_title:
            # Node runs what matches any one pattern, so ours would undo the user's.
            if any(word.startswith("--test-name-pattern") for word in command.argv):
                return None
            titles = any_of(escaped(test.name) for test in tests)
            arguments.insert(0, f"--test-name-pattern={titles}")
        # A test's id includes its file only if an earlier file has a test with the same id. That
        # file must run too, or the id would change.
        holders = []
        whole_files = {test.file for test in tests if test.whole}
        for key, test in like.tests.items():
            holder = like.tests.get(key.removeprefix(f"{test.file}::"))
            if holder and (test.file in whole_files or test in tests):
                holders.append(holder)
        files = paths_of([*tests, *holders], command)
        return replace(command, argv=[*command.argv[:start], *arguments, *files])

    def read(self, results: Results, command: Command) -> Run:
        report = replace(results.report, cases=_with_files(results.report.cases, command))
        run = super().read(replace(results, report=report), command)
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


def _reporter() -> str:
    """Our reporter as a `data:` URL, so that Node can load it even inside a container."""
    # With everything escaped, it is one plain word in a shell's script as well.
    return f"data:text/javascript,{quote(_REPORTER.read_bytes(), safe='')}"


def _with_files(cases: Sequence[Case], command: Command) -> list[Case]:
    """Give each case its file.

    The file is part of a test's id only if a file that sorts earlier has a test with the same id.
    """
    owners: dict[str, str] = {}
    found = []
    for case in sorted(cases, key=lambda case: case.file):
        if case.file.startswith("file:"):
            path = url2pathname(urlsplit(case.file).path)
            key = case.id.removeprefix(f"{case.file}::")
            unnumbered = key if key.endswith(case.name) else key.rpartition(" (")[0]
            if owners.setdefault(unnumbered or key, path) != path:
                key = f"{command.find(path) or path}::{key}"
            found.append(replace(case, id=key, file=path))
        else:
            found.append(case)
    return found
