"""What JavaScript's test runners have in common."""

import itertools
import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from .._support.text import uncoloured
from .._worktree.paths import parents
from . import bail, v8_lines
from .base import MAX_SELECTED, Runner
from .command import Command, starts
from .namesakes import namesakes, ranked
from .npm import packaging
from .npm.manifest import TEST_PATH, package_json, parsed, table
from .npm.scripts import NPX, ScriptStep, cannot_keep, command_line, steps_of_tests
from .npm.source import source_patterns
from .project import Package, Project, Tool
from .reports.running import Results
from .results import Run, Test, is_no_test


class JavaScriptRunner(Runner):
    suffixes: tuple[str, ...] = (
        *(".js", ".jsx", ".cjs", ".mjs", ".ts", ".tsx", ".cts", ".mts", ".vue", ".svelte"),
    )
    flags: tuple[str, ...] = ()
    """What `init` puts before the project's own arguments."""
    dropped = ""
    """A regular expression for the flags in a script that would wait, write files or hide tests."""
    dropped_with_value = ""
    """Dropped flags that take a value. The next word is dropped too, unless it is a flag."""
    settings_files: tuple[str, ...] = ()
    """Globs for the names of the files in which the tool looks for its settings."""
    options_variable = ""
    """The variable from which the tool takes further flags, if it has one."""
    totals: re.Pattern[str] | None = None
    """Matches the tool's summary lines.

    The groups are the counts of each outcome, and the total.
    """
    recorded_as = "node"
    """The name that v8_recorder.cjs gives to the processes in which the tests run."""
    if_unrecorded = "The test command must pass NODE_OPTIONS on to them."
    """What to try if those processes recorded nothing."""

    # The project

    def commands(self, project: Project) -> list[Tool]:
        steps = steps_of_tests(project)
        runs = [at for at, step in enumerate(steps) if step.runner]
        if not runs:
            return self._without_script(project, steps)
        tools: list[Tool] = []
        for at in runs:
            step = steps[at]
            if step.runner != self.name:
                continue
            before = [one for one in steps[:at] if not one.runner]
            after = steps[at + 1 :] if at == runs[-1] else []
            words = [*step.program, *self.flags, *self.kept(step.arguments)]
            name = f"{self.name}-{len(tools) + 1}" if tools else self.name
            tools.append(Tool(name, command_line(step, words, before, after), step.env))
        return tools

    def _without_script(self, project: Project, steps: list[ScriptStep]) -> list[Tool]:
        if not self.is_set_up_in(project):
            return []
        if steps:
            raise cannot_keep(steps[-1].text, f"it does not start {self.name} by name")
        return [Tool(self.name, [*self.program(), *self.flags])]

    def program(self) -> list[str]:
        return [*NPX, self.name]

    def is_set_up_in(self, project: Project) -> bool:
        manifest = package_json(project)
        declared = table(manifest, "dependencies") | table(manifest, "devDependencies")
        has_settings = self.name in manifest or project.has(f"{self.name}.config.*")
        return bool(self.name in declared or has_settings)

    def kept(self, arguments: Sequence[str]) -> list[str]:
        """A script's arguments, less those that keep it from running the whole suite once."""
        kept = []
        value_may_follow = switch_came_last = False
        for word in arguments:
            is_value = value_may_follow and not word.startswith("-")
            is_value |= switch_came_last and bool(re.fullmatch(r"\d+|true|false", word))
            flag, equals, _ = word.partition("=")
            takes_value = bool(re.fullmatch(self.dropped_with_value, flag))
            is_switch = bool(re.fullmatch(self.dropped, flag))
            value_may_follow = takes_value and not equals
            switch_came_last = is_switch and not equals
            if not (is_value or takes_value or is_switch):
                kept.append(word)
        return kept

    def is_named_in(self, argv: Sequence[str]) -> bool:
        return starts(argv, self.name)

    def source(self, project: Project) -> list[str]:
        return source_patterns(project, self.suffixes)

    def package_of(self, path: str, project: Project) -> Package | None:
        for folder in reversed(parents(path)[1:]):
            # A package.json without a name only says how the files beside it are to be read.
            name = (parsed(project.read(f"{folder}package.json")) or {}).get("name")
            if isinstance(name, str):
                by_name = rf"""['"]{re.escape(name)}['"/]"""
                if self._a_test_has(by_name, project):
                    return Package(folder, by_name)
                return Package(folder, None)
        return Package("", None)

    def _a_test_has(self, pattern: str, project: Project) -> bool:
        for path in project.files:
            is_test = path.endswith(self.suffixes) and TEST_PATH.search(path)
            if is_test and re.search(pattern, project.text(path)):
                return True
        return False

    def with_new_packaging(self, path: str, old: bytes, new: bytes) -> bytes:
        # A package among the tests is a helper or a fixture, so its entry points must stay as they
        # were.
        if posixpath.basename(path) != "package.json" or TEST_PATH.search(path):
            return old
        return packaging.with_new_packaging(old, new)

    def changes_dependencies(self, path: str, old: bytes, new: bytes) -> bool:
        return packaging.changes_dependencies(path, old, new)

    # Its commands

    def select(self, command: Command, tests: Sequence[Test], like: Run) -> Command | None:
        if not tests or len(tests) > MAX_SELECTED or not all(test.file for test in tests):
            return None
        start = self.start_of_arguments(command.argv)
        if start is None or "--" in command.argv[start:]:
            return None
        by_title = not any(test.whole or is_no_test(test.name) for test in tests)
        return self.selected(_without_later_steps(command), start, tests, like, by_title=by_title)

    def start_of_arguments(self, argv: Sequence[str]) -> int | None:
        """Return the index at which the tool's own arguments begin.

        Return None if the command hides the tool, so that more arguments might not reach it.
        """
        for at, word in enumerate(argv):
            if self.is_named_in([word]):
                return at + 1
        return None

    def selected(
        self, command: Command, start: int, tests: Sequence[Test], like: Run, *, by_title: bool
    ) -> Command | None:
        """A command for the files of these tests and, with `by_title`, for only their titles."""
        raise NotImplementedError

    # The lines that its tests run

    def cannot_measure(self, project: Project) -> str:
        return ""

    def measuring(self, command: Command, folder: Path) -> Command:
        return v8_lines.recording(command, folder)

    def unrun_lines(self, command: Command, folder: Path) -> dict[str, list[int]]:
        return v8_lines.unrun_lines(command, folder, self.recorded_as, self.if_unrecorded)

    # Its reports

    def read(self, results: Results, command: Command) -> Run:
        groups = namesakes(results.report.cases)
        cases = []
        for group in groups:
            cases += ranked(group)
        report = replace(results.report, cases=cases)
        run = super().read(replace(results, report=report), command)
        # The tests of a run are in the order of its cases, and then come the unloaded files.
        tests = iter(run.tests.values())
        for group in groups:
            alike = list(itertools.islice(tests, len(group)))
            if not all(test.failures for test in alike):
                for test in alike:
                    test.ambiguous = bool(test.failures)
        loaded = {test.file for test in run.tests.values() if not test.whole}
        for test in tests:
            test.ambiguous = test.file in loaded
        return run

    def stopped_early(self, results: Results, command: Command) -> bool:
        if not results.report.failing:
            return False
        if self._totals_fall_short(uncoloured(results.finished.stdout)):
            return True
        limit = self._bail(results, command)
        return 0 < limit <= results.report.failed

    def _totals_fall_short(self, output: str) -> bool:
        """Whether the tool's summary counts files or tests that have no outcome."""
        if self.totals is None:
            return False
        for counts, total in self.totals.findall(output):
            if sum(map(int, re.findall(r"\d+", counts))) < int(total):
                return True
        return False

    def _bail(self, results: Results, command: Command) -> int:
        """The number of failures at which the tool gives up. 0 if it never does."""
        line = bail.with_scripts(" ".join(command.argv), command.folder, self.name)
        line = f"{command.variable(self.options_variable)} {line}"
        limit = bail.limit_in_flags(line)
        if limit is None:
            folders = _folders_of_settings(results, command)
            limit = bail.limit_in_settings(line, folders, self.name, self.settings_files)
        return limit or 0

    def stands_for(self, whole: str, key: str) -> bool | None:
        return key.startswith((f"{whole}::", f"{whole}.", f"{whole} > "))


def _folders_of_settings(results: Results, command: Command) -> list[Path]:
    """Where the tool may have found its settings, from a failing test up to the repository's top.

    The command may have changed to a package's folder, so its own folder is not the first.
    """
    start = (command.folder / results.report.failing[0].file).parent
    if not start.is_relative_to(command.folder):
        start = command.folder
    folders = []
    for folder in (start, *start.parents):
        folders.append(folder)
        if (folder / ".git").exists() and command.folder.is_relative_to(folder):
            break
    return folders


def escaped(title: str) -> str:
    """Escape a test's title for use in a JavaScript regular expression."""
    return re.sub(r"[][\\^$.*+?(){}|/]", r"\\\g<0>", title).replace("\n", r"\n")


def any_of(titles: Iterable[str]) -> str:
    """Make a regex for exactly these titles. It allows spaces around one, which reports omit."""
    return rf"^\s*(?:{'|'.join(sorted(set(titles)))})\s*$"


def paths_of(tests: Sequence[Test], command: Command) -> list[str]:
    """Return the tests' files as absolute paths, since the command may change its folder."""
    return sorted({str(command.root / test.file) for test in tests})


def with_title_filter(arguments: Sequence[str], pattern: str) -> list[str]:
    """Add a filter on titles to the arguments of Jest or Vitest.

    They take only one filter, so it is combined with the user's own, and a title must match both.
    """
    kept = []
    words = iter(arguments)
    for word in words:
        flag, _, value = word.partition("=")
        if flag in ("-t", "--testNamePattern", "--test-name-pattern"):
            own = value or next(words, "")
            pattern = rf"^(?=[\s\S]*?(?:{own})){pattern}"
        else:
            kept.append(word)
    return [*kept, f"--testNamePattern={pattern}"]


def without_paths(arguments: Sequence[str], switches: Collection[str]) -> list[str]:
    """A word after a flag may be its value, so it stays unless that flag is one of `switches`."""
    kept = []
    may_be_value = False
    for word in arguments:
        if word.startswith("-") or may_be_value:
            kept.append(word)
        may_be_value = word.startswith("-") and "=" not in word and word not in switches
    return kept


def _without_later_steps(command: Command) -> Command:
    """`init` keeps steps after the tests, such as a type check. Only a whole run needs those."""
    if list(command.argv[:2]) != ["sh", "-c"]:
        return command
    script = re.sub(r'("\$@"\)?) && .*', r"\1", command.argv[2], count=1)
    return replace(command, argv=["sh", "-c", script, *command.argv[3:]])
