"""Recognises the tests, helpers, data, settings and wrappers that lie among the source.

Only the source is taken from a change, so these patterns can only make a verdict stricter. A file
that is protected needlessly costs a test run, unless the fix itself lies in it.
"""

import enum
import fnmatch
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ..._runners.base import Runner
from ..._support.digests import long_digest
from ..._worktree.git import SYMLINK, Entry, in_batches
from ..._worktree.paths import CODE, Matcher, parents
from ..._worktree.trees import Baseline, FileChange, Listing
from .usage import Usage


def _names(globs: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs.split())))


_TESTS = _names(
    """test_* test-* test.py tests.py test.*js test.*ts *_test.* *_tests.* *-test.* *.test.*
    *.test-d.* *.tst.* *.spec.*js *.spec.*ts *.spec.[jt]sx"""
)
_HOOKS = _names("conftest.* sitecustomize.* usercustomize.* pytest pytest.py*")
_SETTINGS = _names(
    """pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml setup.cfg pyproject.toml
    entry_points.txt .coveragerc .env.test* package.json .npmrc jest.* jest-* vitest.* vitest-*
    vite.config.* babel.config.* .babelrc* .swcrc .mocharc* node.config.json setupTests.* go.mod
    go.work *.snap *.snapshot *.ambr *.golden *.approved.*"""
)
_FOLDERS = _names(
    """test tests __tests__ __mocks__ __snapshots__ __fixtures__ testdata test[_-]data testutil
    testutils test[_-]utils testhelpers test[_-]helpers test[_-]support"""
)
# These could also be the names of a project's own code.
_DATA = _names("fixtures snapshots golden goldens cassettes expected* *[_-]expected.* *cases.*")
_TEST_FOLDERS = _names(
    "testing spec specs e2e checks qa t *[_-]test *[_-]tests test[_-]* tests[_-]*"
)
_HELPERS = _names("*testing* *testutil* *testlib* *testkit* *assert* *fixture* *matcher*")
_MAYBE_HELPERS = _names("*helper* *util* *support* *common* *check* *verify* *expect* *harness*")
# Git-ignored files in these folders are built from the code, so a fix changes them.
_BUILT = _names("build _build dist target *.egg-info")
_FRAMEWORK = re.compile(
    rb"^(?:import|from) _?pytest\b|^def pytest_|\bexpect\.extend\(|(?:from|require\() ?['\"]"
    rb"(?:vitest|node:test|chai|@jest/globals|@testing-library/[\w-]+)['\"]",
    re.MULTILINE,
)
_GO_TESTING = re.compile(rb'^(?:import)?\s+"testing"|\bTestingT\b', re.MULTILINE)
_ASSERTS = re.compile(rb"\bassert|Assertion|\bexpect\(|\bpytest\b")
_DEFINES_TESTS = re.compile(rb"^\s*(?:async )?def (?:test|check)|^class Test", re.MULTILINE)

_WORD = re.compile(r"""[^\s'"`;&|()=,\[\]{}]+""")
_READS = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile"),
    "nox": ("noxfile.py",),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "hatch": ("hatch.toml",),
    **dict.fromkeys(("npm", "pnpm", "yarn"), ("package.json",)),
}
# A file that follows one of these words in a command is being checked, and is not a test script.
_EXAMINERS = _names("--cov --source --doctest-modules --findRelatedTests mypy check flake8 eslint")
_SCRIPTS = _names("*.sh *.bash *.mk *.ini *.config.* *[_-]test* test* runtests* ?akefile")
_TOOLS = re.compile(r"(?:^|/)(?:scripts?|tools|\.?ci)/")
_LOADERS = ("-m", "-p", "-r", "--require", "--import", "node")
_PLUGINS = re.compile(r"""pytest_plugins\s*=\s*([\[(][^\])]*|\S+)|[\s"']-p["', ]*(\S+)""")
_LOADED = re.compile(
    r"(?:setupFiles\w*|globalSetup|globalTeardown|testEnvironment|testRunner|runner"
    r"|reporters|snapshotSerializers|testResultsProcessor|testSequencer|resolver|preset)"
    r"""["']?\s*[:=]\s*([\[(][^\])]*|\S+)"""
)


@dataclass
class Layout:
    """What the baseline shows of where the tests are. It is stored with the run."""

    prefix: str
    folders: list[str] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    """Files that the command or a runner's settings name."""
    subjects: list[str] = field(default_factory=list)
    """The modules that have a test file named after them, and so are no helpers."""
    modules: dict[str, list[str]] = field(default_factory=dict)
    """For each folder that Python may import from, the names that it held."""
    tests: list[str] = field(default_factory=list)
    """The files that yielded tests, as the runner said."""
    documented: list[str] = field(default_factory=list)
    """Files of the source that yielded tests, such as doctests."""
    outputs: list[str] = field(default_factory=list)
    """Files that the tests write."""
    unproven: dict[str, int] = field(default_factory=dict)
    """Protected files that git ignores and that are newer than `base`, with their times."""
    runner: str = ""
    source: list[str] = field(default_factory=list)
    """Patterns of the code under test. Without any, it is all code that the runner loads."""
    set_up: str = ""
    """A digest of the scripts and settings that decide what the command runs."""
    ignored_until: int | None = None
    """Copies leave out git-ignored files changed after this moment, which may be the agent's."""
    base_made_at: int | None = None
    """The time of the commit, if the baseline is one."""
    generated: list[str] = field(default_factory=list)
    """Ignored code, newer than that commit, without which its own tests do not pass."""


class TestFileKind(enum.IntEnum):
    """How a file yields its tests. If a run shows several kinds for one file, the highest wins."""

    AMONG_CODE = 1
    """Its tests lie among the code that they try, as doctests do."""
    UNLOADED = 2
    """One entry stands for the whole file."""
    TESTS = 3


def is_code(path: str) -> bool:
    return path.endswith(Runner.suffixes)


def is_named_as_test(path: str) -> bool:
    return bool(_TESTS.match(posixpath.basename(path)))


def is_setting(path: str) -> bool:
    return bool(_SETTINGS.match(posixpath.basename(path)))


def is_built(path: str) -> bool:
    """Whether it lies in a folder of build products."""
    return any(map(_BUILT.match, path.split("/")[:-1]))


def survey_layout(listing: Listing, argv: Sequence[str], searched: Sequence[Path]) -> Layout:
    """Find where the tests are. `searched` are the folders that Python is told to import from."""
    root, prefix = listing.root, listing.prefix
    paths, read = listing.paths, listing.read
    names = {path: posixpath.basename(path) for path in paths}
    tests = [path for path, name in names.items() if _TESTS.match(name) and CODE.match(name)]
    folders = _test_folders(tests, prefix)
    subjects = {re.sub(r"^test[_-]|[_-]test$", "", names[path].split(".")[0]) for path in tests}
    modules = _modules_by_folder(listing, searched)
    words = []
    for word in argv:
        # The command is split at spaces later, so a NUL stands in for each space in a file's name.
        if read(_path(root, prefix, word)):
            word = word.replace(" ", "\0")
        words.append(word)
    scripts = named_by_command(root, prefix, " ".join(words), read)
    for path, name in names.items():
        is_snapshot = name.endswith((".snap", ".golden"))
        if (_SETTINGS.match(name) or _HOOKS.match(name)) and not is_snapshot:
            scripts |= _named_by_settings(root, path, read)
    layout = Layout(prefix, sorted(folders), sorted(scripts), sorted(subjects), modules)
    settings = [path for path in paths if parents(path)[-1] in ("", prefix) and is_setting(path)]
    deciding = sorted({*scripts, *settings})
    layout.set_up = long_digest([(path, os.fsdecode(read(path) or b"")) for path in deciding])
    return layout


def _test_folders(tests: list[str], prefix: str) -> set[str]:
    """The folders with a name such as `spec` that hold a test, directly or as its top folder."""
    folders = set()
    for path in tests:
        top = prefix + path.removeprefix(prefix).split("/")[0] + "/"
        for folder in (parents(path)[-1], top):
            name = posixpath.basename(folder[:-1])
            if not prefix.startswith(folder) and _TEST_FOLDERS.match(name):
                folders.add(folder)
    return folders


def _modules_by_folder(listing: Listing, searched: Sequence[Path]) -> dict[str, list[str]]:
    prefix = listing.prefix
    folders = {"", prefix, f"{prefix}src/", f"{prefix}lib/"}
    for place in searched:
        folders.add("".join(f"{part}/" for part in place.relative_to(listing.root).parts))
    modules = {}
    for folder in folders:
        names = {_module(path, folder) for path in listing.paths if path.startswith(folder)}
        modules[folder] = sorted(names)
    return modules


def _module(path: str, folder: str) -> str:
    name = path[len(folder) :].partition("/")[0].partition(".")[0]
    return name if name.isidentifier() else ""


def _path(root: Path, folder: str, word: str) -> str:
    if word.startswith(f"{root}/"):
        return posixpath.normpath(word.removeprefix(f"{root}/"))
    return posixpath.normpath(folder + word)


def _spellings(root: Path, folders: Sequence[str], word: str, *, loaded: bool) -> Iterator[str]:
    """The paths that a word may stand for: as a file, or if it is `loaded` as a module."""
    word = re.sub(r"^(?:\$\w+|<rootDir>)/", "", word.replace("\0", " ").removeprefix("@"))
    module = word.replace(".", "/")
    forms = [word, word.lstrip("/")]
    if loaded:
        forms += [f"{word}.js", f"{word}.ts", f"{module}.py", f"{module}/__main__.py"]
    for folder in folders:
        for form in forms:
            yield _path(root, folder, form)


def named_by_command(
    root: Path, prefix: str, command: str, read: Callable[[str], bytes | None]
) -> set[str]:
    """The files that the command names, and the scripts that those name in turn."""
    found: set[str] = set()
    waiting: list[tuple[str | None, str]] = [(None, command)]
    while waiting:
        source, text = waiting.pop()
        folders = [prefix]
        if source:
            folders.append(parents(source)[-1])
        words = _WORD.findall(text)
        shell = source and (source.endswith((".sh", ".bash")) or re.match("#!.*sh\\b", text))
        for last, word in zip(["", *words], words, strict=False):
            implied = {prefix + name for name in _READS.get(posixpath.basename(word), ())}
            # A script may name source to build or lint it, so only the scripts it names count.
            script = _SCRIPTS.match(posixpath.basename(word)) or (shell and _TOOLS.search(word))
            is_meant = script if source else not _EXAMINERS.match(last)
            paths = set(implied)
            if is_meant:
                paths.update(_spellings(root, folders, word, loaded=last in _LOADERS))
            for path in paths - found:
                content = read(path)
                if content is not None or path in implied:
                    found.add(path)
                    waiting.append((path, (content or b"")[:100_000].decode(errors="replace")))
    return found


def _named_by_settings(root: Path, path: str, read: Callable[[str], bytes | None]) -> set[str]:
    text = (read(path) or b"").decode(errors="replace")
    naming = _PLUGINS if path.endswith((".py", ".toml", ".ini", ".cfg")) else _LOADED
    words = _WORD.findall(" ".join(map("".join, naming.findall(text))))
    spelled: set[str] = set()
    for word in words:
        spelled.update(_spellings(root, [parents(path)[-1], ""], word, loaded=True))
    return {file for file in spelled if read(file) is not None}


class Protection:
    def __init__(
        self, layout: Layout, root: Path, protect: Sequence[str], installed: set[str]
    ) -> None:
        """`installed` are the names of modules that a new file must not shadow."""
        self._layout, self._root = layout, root
        self._tests = set(layout.tests)
        self._installed = (installed - {""}) | {"pytest", "_pytest", "pluggy", "py", "iniconfig"}
        self.chosen = Matcher(protect, root, layout.prefix)
        """What the probe's `protect` says of a path."""

    def covers(self, path: str) -> bool:
        """Whether the file is protected, as far as its path can tell."""
        chosen = self.chosen(path)
        if chosen is not None:
            return chosen
        return self.surely(path) or is_named_as_test(path)

    def surely(self, path: str) -> bool:
        """Whether the path alone shows that this file serves the tests, whatever it holds."""
        *folders, name = path.removeprefix(self._layout.prefix).split("/")
        return bool(
            path in self._layout.scripts
            or path in self._tests
            or path.startswith(tuple(self._layout.folders))
            or _SETTINGS.match(name)
            or any(map(_FOLDERS.match, folders))
            or (not is_code(name) and any(map(_DATA.match, [*folders, name])))
            or self.runs_unasked(path)
        )

    def runs_unasked(self, path: str) -> bool:
        """Whether the runner would load it by its name alone, or in place of another module."""
        if _HOOKS.match(posixpath.basename(path)):
            return True
        if not path.endswith((".py", ".pyc", ".so", ".pyd")):
            return False
        for folder, held in self._layout.modules.items():
            if path.startswith(folder):
                name = _module(path, folder)
                if name in self._installed and name not in held:
                    return True
        return False

    def judges_among(self, baseline: Baseline, source: Mapping[str, FileChange]) -> set[str]:
        """Those of these changed files that were written for the tests, or would replace one."""
        judges = set()
        existing: dict[str, Entry] = {}
        rivals: dict[str, set[str]] = {}
        for path, change in source.items():
            if not self._is_undecided(path):
                continue
            if self._is_judge(baseline, path, change.before):
                judges.add(path)
            elif change.before:
                existing[path] = change.before
            elif CODE.match(path):
                rivals[path] = _rivals(path)
        shadowed: dict[str, Entry] = {}
        for batch in in_batches(sorted(set().union(*rivals.values()))):
            shadowed |= baseline.find(batch)
        used = self._used_by_tests(baseline, existing | shadowed)
        used |= {path for path, old in shadowed.items() if self._is_judge(baseline, path, old)}
        judges |= used & existing.keys()
        return judges | {path for path, names in rivals.items() if used & names}

    def named_data(self, baseline: Baseline, ignored: Sequence[str]) -> set[str]:
        """Those of these ignored files that only tests use. Ignored code is mostly generated."""
        data = (path for path in ignored if not CODE.match(path) and self._is_undecided(path))
        unbuilt = (path for path in data if not is_built(path))
        return self._used_by_tests(baseline, dict.fromkeys(unbuilt, Entry("100644", "")))

    def _is_undecided(self, path: str) -> bool:
        return self.chosen(path) is None and path not in self._layout.documented

    def _used_by_tests(self, baseline: Baseline, files: Mapping[str, Entry]) -> set[str]:
        layout = self._layout
        modules: set[str] = set().union(*layout.modules.values())

        def is_test(path: str) -> bool:
            return self.covers(path) or path in layout.tests

        return Usage(baseline, modules, layout.subjects, is_test, layout.tests).judges(files)

    def _is_judge(self, baseline: Baseline, path: str, before: Entry | None) -> bool:
        if before and CODE.match(path) and not self.surely(path):
            return self._helps(baseline, path, before)
        return self.covers(path)

    def _helps(self, baseline: Baseline, path: str, entry: Entry) -> bool:
        """Whether code that lies among the project's own was written for the tests."""
        *folders, name = path.removeprefix(self._layout.prefix).split("/")
        read = partial(baseline.store.read, entry)
        if _TESTS.match(name):
            beside = any(parents(test)[-1] == parents(path)[-1] for test in self._layout.tests)
            return beside or name.endswith(".go") or not folders or bool(_ASSERTS.search(read()))
        if name.split(".")[0] in self._layout.subjects:
            return False
        if name.endswith(".go"):
            return bool(_GO_TESTING.search(read()))
        if any(map(_HELPERS.match, [*folders[-1:], name])):
            content = read()
            return bool(_ASSERTS.search(content) or _FRAMEWORK.search(content))
        if name.endswith(".py") and {"src", "lib"} & {*folders}:
            return False
        named = "src" not in folders and any(map(_MAYBE_HELPERS.match, [*folders[-1:], name]))
        content = read()
        if not (_FRAMEWORK.search(content) or (named and _ASSERTS.search(content))):
            return False
        return not (name.endswith(".py") and baseline.find([f"{parents(path)[-1]}__init__.py"]))

    def shares(self, baseline: Baseline, folder: str) -> bool:
        """Whether a folder of dependencies may be linked into a copy.

        A new one could hold tests or helpers, which would then reach the old tests unchecked.
        """
        was_there = folder in baseline.dependencies
        if was_there and (baseline.as_found or baseline.ignores.cover(f"{folder}/")):
            return True
        place = self._root / folder
        name = posixpath.basename(folder)
        if self.covers(f"{folder}/__init__.py") or name.startswith("test"):
            return False
        if name == "node_modules":
            return place.with_name("package.json").exists() or folder == name
        return name.startswith(".") or (place / "pyvenv.cfg").is_file()


def _rivals(path: str) -> set[str]:
    """The files in whose place an import could find this one."""
    module = re.sub(r"(?:/__init__|/index)?\.\w+$", "", path)
    if path.endswith(".py"):
        return {f"{module}.py"}
    rivals = set()
    if not path.endswith(".go"):
        for suffix in ("js", "ts", "tsx", "json"):
            rivals |= {f"{module}.{suffix}", f"{module}/index.{suffix}"}
    return rivals


def note_links(layout: Layout, baseline: Baseline, covers: Callable[[str], bool]) -> None:
    """Protect the target of each protected link, unless it is the project's own code."""
    entries = baseline.store.entries(baseline.index)
    for path, entry in entries.items():
        if entry.mode != SYMLINK or not (covers(path) or covers(f"{path}/-")):
            continue
        name = posixpath.basename(path)
        text = os.fsdecode(baseline.store.read(entry))
        target = _path(baseline.root, parents(path)[-1], text)
        if target in entries or (baseline.root / target).is_file():
            if _TESTS.match(name) or _HOOKS.match(name) or not CODE.match(target):
                layout.scripts.append(target)
        elif _FOLDERS.match(name) or not _holds_code(target, entries):
            layout.folders.append(f"{target}/")


def _holds_code(folder: str, paths: Iterable[str]) -> bool:
    return any(path.startswith(f"{folder}/") and CODE.match(path) for path in paths)


def note_tests(
    layout: Layout, files: Mapping[str, TestFileKind], read: Callable[[str], bytes]
) -> None:
    """Take in what the baseline's run showed. `files` says how each file yielded its tests."""
    for path, kind in sorted(files.items()):
        # With doctests on, a module of the project's own may be what could not be loaded.
        may_be_source = kind is TestFileKind.UNLOADED and path.endswith(".py")
        if kind is TestFileKind.AMONG_CODE:
            layout.documented.append(path)
        elif not may_be_source or _DEFINES_TESTS.search(read(path)):
            layout.tests.append(path)
