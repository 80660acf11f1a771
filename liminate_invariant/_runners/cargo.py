"""Cargo."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from .._worktree.paths import parents
from . import rust_tests
from .base import MAX_SELECTED, Runner
from .cargo_builds import forget_stale_builds, with_own_builds, workspace_of
from .command import Command
from .modules import beside, literal, module_of, text_of
from .project import Package, Project, Tool
from .reports.cargo_text import BUILD, MAIN, WHOLE
from .reports.junit_xml import Case
from .reports.running import Results
from .results import Run, Test
from .tables import items, toml

_OPTIONS = '--no-fail-fast --message-format=json-render-diagnostics "$@" > "$0" 2>&1'
# Any other value would change the lines that are read.
_PLAIN_OUTPUT = {
    "CARGO_TERM_QUIET": "false",
    "CARGO_TERM_VERBOSE": "false",
    "RUST_TEST_NOCAPTURE": "0",
}
_TEST_NAME = re.compile(r"[\w:#]+")
_FAULTY_FILE = re.compile(r"^ *--> (.+\.rs):\d+:\d+$", re.MULTILINE)
_ONLY_TESTS = re.compile(r"(?:^|/)(?:tests|benches)/(?!(?:.*/)?src/)")


class Cargo(Runner):
    name = "cargo"
    suffixes = (".rs",)

    def commands(self, project: Project) -> list[Tool]:
        if not project.has("Cargo.toml"):
            return []
        scope = "--workspace " if "workspace" in toml(project.text("Cargo.toml")) else ""
        return [Tool("cargo", ["sh", "-c", f"cargo test {scope}{_OPTIONS}", "{report}"])]

    def is_named_in(self, argv: Sequence[str]) -> bool:
        return bool(re.search(r"\bcargo (?:\+\S+ )?(?:test|nextest)\b", " ".join(argv)))

    def source(self, project: Project) -> list[str]:
        patterns: list[str] = []
        tests: list[str] = []
        roots = set()
        for path in project.files:
            if posixpath.basename(path) != "Cargo.toml":
                continue
            crate = parents(path)[-1]
            manifest = toml(project.text(path))
            named = [beside(path, one) for one in _paths(manifest, "lib", "bin")]
            folders = sorted({f"{crate}src/", *(parents(one)[-1] for one in named)})
            patterns += [f"{literal(folder)}**/*.rs" for folder in folders]
            patterns += [literal(f"{crate}build.rs"), f"{literal(crate)}examples/**/*.rs"]
            tests += [f"{literal(crate)}{folder}/**" for folder in ("tests", "benches", "vendor")]
            tests += [literal(beside(path, one)) for one in _paths(manifest, "test", "bench")]
            roots.update(named)
        for path in project.files:
            if not path.endswith(".rs") or _ONLY_TESTS.search(path):
                continue
            text = project.text(path)
            if re.search(r"\binclude\w*!", text):
                patterns += map(literal, rust_tests.included_by_code(path, text))
            if "test" in text and re.search(r"\bmod\s+[\w#]+\s*;", text):
                tests += _test_modules(path, text, is_root=path in roots)
        return [*patterns, *(f"!{pattern}" for pattern in tests)]

    def package_of(self, path: str, project: Project) -> Package | None:
        return module_of(path, project, "Cargo.toml")

    def with_old_tests(self, path: str, old: bytes, new: bytes, *, listed: bool) -> bytes:
        if path.endswith(".rs"):
            return rust_tests.with_old_tests(old, new, listed=listed)
        return super().with_old_tests(path, old, new, listed=listed)

    def holds_code_too(self, test: Test, key: str) -> bool:
        return test.file.endswith(".rs") and not _ONLY_TESTS.search(test.file)

    def changes_dependencies(self, path: str, old: bytes, new: bytes) -> bool:
        name = posixpath.basename(path)
        if name != "Cargo.toml":
            return name == "Cargo.lock"
        before = toml(old.decode(errors="replace"))
        after = toml(new.decode(errors="replace"))
        return _dependencies(before) != _dependencies(after)

    def prepared(self, command: Command) -> Command:
        workspace = workspace_of(command)
        if workspace is None and not self.is_named_in(command.argv):
            return command
        for name, text in _PLAIN_OUTPUT.items():
            command = command.with_variable(name, text)
        if command.root != command.origin:
            command = with_own_builds(command)
        if workspace:
            forget_stale_builds(command, workspace)
        return command

    def select(self, command: Command, tests: Sequence[Test], like: Run) -> Command | None:
        # A doctest has spaces in its name, at which rustdoc would split it.
        named = all(_TEST_NAME.fullmatch(test.name) and not test.whole for test in tests)
        takes_words = len(command.argv) == 4 and command.argv[2].endswith(_OPTIONS)
        if not named or not takes_words or len(tests) > MAX_SELECTED:
            return None
        return command.with_words("--", "--exact", *sorted({test.name for test in tests}))

    def read(self, results: Results, command: Command) -> Run:
        run = super().read(results, command)
        _give_files(run, command)
        return run

    def stopped_early(self, results: Results, command: Command) -> bool:
        failed = any(case.id != BUILD for case in results.report.failing)
        goes_on = "--no-fail-fast" in " ".join(command.argv)
        return failed and self.is_named_in(command.argv) and not goes_on

    def test_of(self, case: Case, file: str, command: Command) -> Test:
        test = super().test_of(case, file, command)
        test.whole = case.name in (BUILD, WHOLE)
        faulty = _FAULTY_FILE.search(case.trace)
        if case.name == BUILD and faulty:
            test.file = _in_workspace(faulty[1], command)
        elif not file:
            test.file = _in_workspace(case.file, command)
        # Name no source file here. It would be protected as a test, and then no fix in it would
        # count.
        if test.whole and not _ONLY_TESTS.search(test.file):
            test.file = ""
        return test

    def stands_for(self, whole: str, key: str) -> bool | None:
        return key != whole and (whole == BUILD or key.startswith(whole.removesuffix(WHOLE)))

    def may_stand_for_others(self, test: Test) -> bool:
        return test.whole or test.name == MAIN


def _paths(manifest: dict[str, Any], *kinds: str) -> Iterator[str]:
    for kind in kinds:
        for target in items(manifest.get(kind)):
            if isinstance(target, dict) and isinstance(target.get("path"), str):
                yield target["path"]


def _dependencies(table: dict[str, Any]) -> dict[str, Any]:
    """A manifest's dependency tables, including those for the workspace and for each platform."""
    found = {}
    for key, value in table.items():
        if key.endswith("dependencies") or key in ("patch", "replace", "features"):
            found[key] = value
        elif isinstance(value, dict):
            inner = _dependencies(value)
            if inner:
                found[key] = inner
    return found


def _test_modules(path: str, text: str, *, is_root: bool) -> Iterator[str]:
    """Patterns of the files that this one declares for tests alone."""
    folder, name = posixpath.split(path)
    if not (is_root or name in ("lib.rs", "main.rs", "mod.rs") or folder.endswith("src/bin")):
        folder = path.removesuffix(".rs")
    for module in rust_tests.declared_modules(path, text, folder):
        if module.for_tests:
            yield from map(literal, module.files)
            if f"{module.folder}.rs" in module.files:
                yield f"{literal(module.folder)}/**"


def _in_workspace(path: str, command: Command) -> str:
    """The compiler's paths start at the workspace, which may lie above the folder."""
    file = (workspace_of(command) or command.folder) / path
    if file.is_file() and file.is_relative_to(command.root):
        return posixpath.normpath(file.relative_to(command.root).as_posix())
    return ""


def _give_files(run: Run, command: Command) -> None:
    """Find each test's file by following its module path from its crate's root."""

    @cache
    def modules(path: str, folder: str) -> list[rust_tests.Module]:
        return rust_tests.declared_modules(path, text_of(command.root / path), folder)

    def file_of(names: tuple[str, ...], path: str, folder: str) -> str:
        for module in modules(path, folder):
            if names[: len(module.names)] == module.names:
                for file in module.files:
                    if (command.root / file).is_file():
                        return file_of(names[len(module.names) :], file, module.folder)
        return path

    tests = {}
    for key, test in run.tests.items():
        root = test.file
        if root and _TEST_NAME.fullmatch(test.name):
            names = tuple(test.name.replace("r#", "").split("::")[:-1])
            test.file = file_of(names, root, posixpath.dirname(root))
        # With its file in its id, a test in a new file cannot pose as the old one of that name.
        if test.file != root:
            file = test.file.removeprefix(command.prefix)
            key = key.replace("::", f"::{file}::", 1)
        tests[key] = test
    run.tests = tests
