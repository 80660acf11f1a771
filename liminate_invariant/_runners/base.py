"""What we must know of a tool that runs tests."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from .._models.probing import ending
from .._support.text import uncoloured
from .._worktree.paths import CODE
from .command import Command
from .project import Package, Project, Tool
from .reports.junit_xml import Case, ParsedReport
from .reports.running import Results
from .results import Run, Test

MAX_SELECTED = 200
_TRACES = 20
# Runners list these in place of the tests of a file or package that they could not run.
_STAND_INS = re.compile(r"TestMain|initializationError|.*\[(?:build|setup) failed\]")
# Parts of an id that differ in each run: an address, a random UUID, a temporary name, the time.
_FLEETING = re.compile(
    r"(?<= at )0x[0-9a-fA-F]{6,}|\b[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}"
    r"|(?<=[/\\]tmp)[a-z0-9_]{8}(?![a-z0-9_])|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d\.\d{3,}"
)
# A parameter is what stands in brackets, or a word that is a number, a time or a hexadecimal id.
_PARAMETERS = re.compile(r"\[.*\]|\b(?=[\w.:-]*\d)[0-9a-f][0-9a-fTZ.:-]*\b")
_COVERAGE_TABLE = re.compile(r"[-_]{3} coverage: |% Stmts")
_COVERAGE = re.compile(
    r"(?i)coverage failure|required test coverage|coverage threshold|coverage for"
)


class NotMeasured(Exception):
    """The tests ran, but it is not known which lines they ran."""


class Runner:
    """The base class handles any command that writes JUnit XML. Each known tool has a subclass."""

    name = ""
    """The name by which `Run.runner` refers to this runner."""
    suffixes: tuple[str, ...] = (
        *(".py", ".js", ".jsx", ".cjs", ".mjs", ".ts", ".tsx", ".cts", ".mts", ".go", ".rs"),
        *(".java", ".kt", ".scala", ".cs", ".rb", ".php", ".swift", ".dart", ".ex", ".lua"),
        *(".c", ".h", ".cc", ".cpp", ".hpp", ".pl", ".pm", ".sh"),
    )
    """The file suffixes of the code that this runner's tests load."""
    built_apart: tuple[str, ...] = ()
    """The suffixes of source that some other tool must compile before the tests can load it."""

    # The project

    def commands(self, project: Project) -> list[Tool]:
        """The test commands that `init` writes. Empty if the project does not use this tool.

        Raises:
            InputError: The project's own test command has a step that cannot be kept.
        """
        return []

    def is_named_in(self, argv: Sequence[str]) -> bool:
        return False

    def source(self, project: Project) -> list[str]:
        """Patterns, as in a .gitignore, of the files that are the code under test.

        They may match tests as well, which `suite` takes out again.
        """
        return [f"*{suffix}" for suffix in self.suffixes]

    def package_of(self, path: str, project: Project) -> Package | None:
        """The package that holds this source file. None if no test could load the file from
        anywhere else."""
        return Package("", None)

    def with_old_tests(self, path: str, old: bytes, new: bytes, *, listed: bool) -> bytes:
        """The new content of a changed source file, with any tests in it put back as they were.

        `listed` says whether the baseline's report listed a test in this file.
        """
        return old if listed else new

    def holds_code_too(self, test: Test, key: str) -> bool:
        """Whether the test lies in a file of the code that it tries, as a doctest does."""
        return False

    def with_new_packaging(self, path: str, old: bytes, new: bytes) -> bytes:
        """The version of a changed non-source file that the old tests run with.

        It is the old content, except for edits that only describe the package or list its source.
        """
        return old

    def changes_dependencies(self, path: str, old: bytes, new: bytes) -> bool:
        """Whether this edit changes the dependencies. A missing file is passed as empty bytes."""
        return False

    # Its commands

    def in_its_environment(self, command: Command) -> Command:
        """Return the command, with the project's own programs on the PATH. No file is changed."""
        return command

    def prepared(self, command: Command) -> Command:
        """The command, set up to run every test without cached results.

        Every runner prepares every command, since a wrapper script may hide which tool it starts.
        """
        return command

    def select(self, command: Command, tests: Sequence[Test], like: Run) -> Command | None:
        """A command for just these tests of the run `like`. None if there is no such command.

        A test that is `whole` stands for all those of its file.
        """
        return None

    # The lines that its tests run

    def cannot_measure(self, project: Project) -> str:
        """Why lines cannot be measured in this project, in a sentence. Empty if they can."""
        return "This test runner does not tell which lines were run."

    def measures_slowly(self, command: Command) -> bool:
        """Whether measuring lines can make the tests take several times as long."""
        return False

    def measuring(self, command: Command, folder: Path) -> Command:
        """Return the command, set up to record which lines of `command.measured` run.

        The records go in `folder`. Every runner is called with every command, as for `prepared`, so
        another runner may already have written there.
        """
        return command

    def unrun_lines(self, command: Command, folder: Path) -> dict[str, list[int]]:
        """Read the records in the folder, and return them in the form of `Run.unrun`.

        Raises:
            NotMeasured: Nothing was recorded, or it cannot be trusted.
        """
        raise NotMeasured("This test runner does not tell which lines were run.")

    # Its reports

    def wrote(self, listing: ParsedReport) -> bool:
        """Whether the report shows that it comes from this runner."""
        return listing.title == f"{self.name} tests"

    def read(self, results: Results, command: Command) -> Run:
        report = results.report
        output = uncoloured(results.finished.stdout)
        run = Run(runner=self.name, stopped=self.stopped_early(results, command))
        run.coverage = bool(_COVERAGE_TABLE.search(output) or _COVERAGE.search(output))
        files: dict[str, str] = {}
        alike: Counter[str] = Counter()
        traced: set[str] = set()
        for case in report.cases:
            where = case.file or case.classname or case.name
            if where not in files:
                files[where] = self.file_of(case, command)
            key = command.plain(case.id)
            steady = _FLEETING.sub("...", key)
            if steady != key:
                alike[steady] += 1
                key = f"{steady} #{alike[steady]}"
            test = run.tests[key] = self.test_of(case, files[where], command)
            # One broken import stops many files, and its trace is worth reading once.
            cause = case.message if test.whole and "Error" in case.message else key
            is_new = case.trace != case.message and cause not in traced
            if case.failing and is_new and len(traced) < _TRACES:
                traced.add(cause)
                test.why += f"\n{command.plain(case.trace)}"
        for file, why in report.unloaded.items():
            path = command.find(file)
            name = path.removeprefix(command.prefix) or file
            run.tests[name] = Test(name, path, failures=1, whole=True, why=command.plain(why))
        if report.failed and not report.failing:
            run.doubt = f"Tests failed that the report does not name. {ending(results.finished)}"
        elif not report.unloaded:
            run.doubt = results.doubt()
        run.doubt = command.plain(run.doubt)
        return run

    def stopped_early(self, results: Results, command: Command) -> bool:
        """Whether the tool gave up at a failure, and left other tests untried."""
        return False

    def file_of(self, case: Case, command: Command) -> str:
        if not case.file and CODE.match(case.name):
            return command.find(case.name)
        return command.find(case.file)

    def test_of(self, case: Case, file: str, command: Command) -> Test:
        test = Test(command.plain(case.name), file, why=command.plain(case.message))
        test.passes = int(case.outcome in ("passed", "flaky"))
        test.failures = int(case.failing or case.outcome == "flaky")
        test.expected_to_fail = case.outcome == "expected failure"
        if file and test.name.endswith(posixpath.basename(file)):
            test.whole = True
        else:
            test.whole = bool(case.failing and _STAND_INS.fullmatch(case.name))
        return test

    def stands_for(self, whole: str, key: str) -> bool | None:
        """Whether an entry for a file or package covers a test. None if the ids do not tell."""
        return None

    def family_of(self, key: str) -> str:
        """A test's id without its parameters, which may shift or differ from run to run."""
        place, colons, name = key.rpartition("::")
        return place + colons + _PARAMETERS.sub("...", name)

    def may_stand_for_others(self, test: Test) -> bool:
        """Whether a failing entry may be replaced by the tests in it, once they load."""
        return test.whole


def add_output(run: Run, results: Results, command: Command) -> None:
    """Add the tool's last output to each file that could not be loaded.

    Some tools do not give the cause in their report.
    """
    for test in run.tests.values():
        if test.whole and test.failures:
            test.why += f"\n{command.plain(ending(results.finished))}"
