"""Go's own runner."""

import os
import posixpath
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from .._support.text import excerpt, uncoloured
from .._worktree.paths import parents
from .base import MAX_SELECTED, NotMeasured, Runner, add_output
from .command import Command
from .go_lines import coverage_flags, unrun_in, with_coverage
from .modules import literal, module_of, modules_in, text_of
from .project import Package, Project, Tool
from .reports.junit_xml import ParsedReport
from .reports.running import Results
from .results import Run, Test

_EVERY_PACKAGE = "./..."
_IN_MODULE = 'go test -json "$@" > "$0"'
# `./...` stops at a nested module. Go is asked each time, so a module that joins later is tested.
_IN_WORKSPACE = 'go list -m -f "{{.Dir}}/..." | tr "\\n" "\\000" | xargs -0 go test -json > "$0"'
_BUILT_WITH_GO = (".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx", ".m", ".s", ".S")
_DEPENDENCIES = ("go.mod", "go.sum", "go.work", "go.work.sum")
_GO_ERRORS = re.compile(r"^=== Errors\n(.*\.go:\d+.*)^DONE ", re.MULTILINE | re.DOTALL)
_MODULE = re.compile(r'^\s*module[\s("]+([^\s")]+)', re.MULTILINE)
_TEST = re.compile(r"^func\s+((?:Test|Example|Fuzz|Benchmark)\w*)\s*\(", re.MULTILINE)
_FAULTY_TEST_FILE = re.compile(r"([^\s/\\]+_test\.go):\d+:\d+: ")
_OWN_COVERAGE = re.compile(r"(?<![\w-])--?(?:test\.)?cover(?:profile|pkg)\b")
_FAILFAST = re.compile(r"-(?:test\.)?failfast(?:=(\w+))?")
_EMBED = re.compile(r"^\s*//go:embed[ \t]+(.*)", re.MULTILINE)
_EMBEDDED = re.compile(r'"([^"]+)"|`([^`]+)`|(\S+)')


class Go(Runner):
    name = "go"
    suffixes = (".go",)

    def commands(self, project: Project) -> list[Tool]:
        if project.has("go.work"):
            return [Tool("go", ["sh", "-c", _IN_WORKSPACE, "{report}"])]
        if project.has("go.mod"):
            env = {"GOWORK": "off"} if _is_left_out_of_workspace(project.folder) else {}
            return [Tool("go", ["sh", "-c", _IN_MODULE, "{report}", _EVERY_PACKAGE], env)]
        return []

    def wrote(self, listing: ParsedReport) -> bool:
        return listing.go

    def is_named_in(self, argv: Sequence[str]) -> bool:
        return bool(re.search(r"\bgo test\b|\bgotestsum\b", " ".join(argv)))

    def source(self, project: Project) -> list[str]:
        code = []
        for path in project.files:
            is_own = not path.endswith("_test.go") and "/vendor/" not in f"/{path}"
            if path.endswith(".go") and is_own:
                code.append(path)
        packages = {parents(path)[-1] for path in code}
        patterns = ["*.go"]
        for suffix in _BUILT_WITH_GO:
            folders = {parents(path)[-1] for path in project.files if path.endswith(suffix)}
            patterns += [f"{literal(folder)}*{suffix}" for folder in sorted(folders & packages)]
        for path in code:
            patterns += _embedded(path, project.text(path))
        return [*patterns, "!*_test.go", "!**/testdata/**", "!**/vendor/**"]

    def package_of(self, path: str, project: Project) -> Package | None:
        return module_of(path, project, "go.mod")

    def changes_dependencies(self, path: str, old: bytes, new: bytes) -> bool:
        return posixpath.basename(path) in _DEPENDENCIES or path.endswith("vendor/modules.txt")

    def prepared(self, command: Command) -> Command:
        # Without -count=1, Go would report cached results.
        return _with_flags(command, "-count=1 -failfast=false")

    def select(self, command: Command, tests: Sequence[Test], like: Run) -> Command | None:
        if len(tests) > MAX_SELECTED or any(test.whole for test in tests):
            return None
        wanted = {(test.file, test.name) for test in tests}
        keys = [key for key, test in like.tests.items() if (test.file, test.name) in wanted]
        if keys and command.argv[-1] == _EVERY_PACKAGE:
            packages = sorted({key.partition("::")[0] for key in keys})
            command = replace(command, argv=[*command.argv[:-1], *packages])
        names = "|".join(sorted({test.name.partition("/")[0] for test in tests}))
        return _with_flags(command, f"-run=^({names})$")

    def cannot_measure(self, project: Project) -> str:
        return ""

    def measuring(self, command: Command, folder: Path) -> Command:
        packages = sorted({posixpath.dirname(name) for name in _measured(command)})
        if not packages or _has_own_coverage(command):
            return command
        argv = with_coverage(command.argv, packages, folder)
        if argv != list(command.argv):
            return replace(command, argv=argv)
        # This is the second choice, since GOFLAGS also reaches any `go` that a test starts.
        flags = " ".join(f'"{flag}"' for flag in coverage_flags(packages, folder))
        return _with_flags(command, flags)

    def unrun_lines(self, command: Command, folder: Path) -> dict[str, list[int]]:
        files = _measured(command)
        if not files:
            return {}
        if _has_own_coverage(command) and not _mentions(command, folder):
            raise NotMeasured(
                "Go writes only one coverage profile. To have lines measured, take -coverprofile "
                "and -coverpkg out of the test command and GOFLAGS."
            )
        return unrun_in(folder, command.root, files)

    def read(self, results: Results, command: Command) -> Run:
        run = super().read(results, command)
        add_output(run, results, command)
        _give_files(run, command.root)
        # An older Go leaves a package that does not compile out of the report.
        output = uncoloured(results.finished.stdout)
        errors = _GO_ERRORS.search(output)
        if results.finished.returncode and errors:
            why = command.plain(excerpt(errors[1].strip(), 1_500))
            run.tests["(Go packages)"] = Test("(Go packages)", failures=1, whole=True, why=why)
        return run

    def stopped_early(self, results: Results, command: Command) -> bool:
        if not results.report.failing:
            return False
        # The command's own flags override those in GOFLAGS, and the last one holds.
        values = _FAILFAST.findall(" ".join([_default_flags(command), *command.argv]))
        return bool(values) and values[-1].lower() not in ("false", "f", "0")

    def stands_for(self, whole: str, key: str) -> bool | None:
        if "::" not in whole:
            return None
        return key != whole and key.startswith(f"{whole.partition('::')[0]}::")


def _measured(command: Command) -> dict[str, str]:
    """The measured Go files, by the names that a coverage profile gives them."""
    files = {}
    for path in command.measured:
        if not path.endswith(".go") or not (command.root / path).is_file():
            continue
        for folder in reversed(parents(path)):
            named = _MODULE.search(text_of(command.root / folder / "go.mod"))
            if named:
                files[f"{named[1]}/{path.removeprefix(folder)}"] = path
                break
    return files


def _has_own_coverage(command: Command) -> bool:
    return bool(_OWN_COVERAGE.search(_all_flags(command)))


def _mentions(command: Command, folder: Path) -> bool:
    return folder.name in _all_flags(command)


def _all_flags(command: Command) -> str:
    return " ".join([*command.argv, command.variable("GOFLAGS")])


def _is_left_out_of_workspace(module: Path) -> bool:
    """Whether a go.work above this module omits it. Go then tests it only with GOWORK=off."""
    for folder in module.parents:
        text = text_of(folder / "go.work")
        if text:
            words = re.findall(r'[^\s"()]+', re.sub(r"//.*|.*=>.*", "", text))
            return all(Path(os.path.normpath(folder / word)) != module for word in words)
    return False


def _embedded(path: str, text: str) -> Iterator[str]:
    for line in _EMBED.findall(text):
        for spellings in _EMBEDDED.findall(line):
            yield literal(parents(path)[-1]) + "".join(spellings).removeprefix("all:")


def _with_flags(command: Command, flags: str) -> Command:
    return command.with_variable("GOFLAGS", f"{_default_flags(command)} {flags}".strip())


def _default_flags(command: Command) -> str:
    """Return Go's default flags: GOFLAGS if it is set, or else what `go env -w` stored."""
    return command.variable("GOFLAGS") or _stored_flags(command)


def _stored_flags(command: Command) -> str:
    file = command.variable("GOENV") or os.path.join(_settings_folder(command), "go", "env")
    if file == "off":
        return ""
    lines = re.findall(r"^GOFLAGS=(.*)", text_of(command.folder / file), re.MULTILINE)
    return lines[-1].strip() if lines else ""


def _settings_folder(command: Command) -> str:
    home = command.variable("HOME")
    by_system = {
        "win32": command.variable("APPDATA"),
        "darwin": f"{home}/Library/Application Support",
    }
    return by_system.get(sys.platform) or command.variable("XDG_CONFIG_HOME") or f"{home}/.config"


def _give_files(run: Run, root: Path) -> None:
    """Go names only a test's package, so its file is the one there that declares it."""
    modules: dict[str, Path] = {}
    for module in modules_in(root, "go.mod"):
        named = _MODULE.search(text_of(module / "go.mod"))
        if named:
            modules.setdefault(named[1], module)
    packages: dict[str, list[Test]] = {}
    for key, test in run.tests.items():
        packages.setdefault(key.partition("::")[0], []).append(test)
    for package, tests in packages.items():
        folder = _folder_of(package, modules)
        if folder is None:
            continue
        declared = {}
        for file in sorted(folder.glob("*_test.go")):
            for name in _TEST.findall(text_of(file)):
                declared[name] = file.name
        for test in tests:
            if test.whole:
                # A file with tests of its own is named through those, so a helper comes first.
                faulty = _FAULTY_TEST_FILE.findall(test.why)
                name = min(faulty, key=lambda one: one in declared.values(), default="")
            else:
                name = declared.get(test.name.partition("/")[0], "")
            if (folder / name).is_file():
                test.file = (folder / name).relative_to(root).as_posix()


def _folder_of(package: str, modules: dict[str, Path]) -> Path | None:
    for start in reversed(parents(f"{package}/-")):
        module = modules.get(start.removesuffix("/"))
        if module:
            return module / package[len(start) :]
    return None
