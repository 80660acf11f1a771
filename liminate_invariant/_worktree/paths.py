"""Sorts paths: by patterns as git reads them, and into caches, dependencies and ignored files.

Paths are relative to the top of the work tree, with forward slashes, unless a name says otherwise.
"""

import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pathspec import GitIgnoreSpec
from pydantic import AfterValidator

from .._models.validation import ReadAs, StrPath, Wanted, checked, where
from .._support.own_files import is_own
from .space import cache_folder

CODE = re.compile(r".*\.(?:py|[cm]?[jt]sx?|go)$", re.DOTALL)
CACHES = frozenset(
    """.git __pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .benchmarks .coverage
    .nyc_output .eslintcache .parcel-cache .turbo .gradle .DS_Store""".split()  # noqa: SIM905
)
_DEPENDENCIES = frozenset(
    {"node_modules", "site-packages", "__pypackages__", ".tox", ".nox", ".pixi", ".direnv"}
)


def is_cache(name: str) -> bool:
    """Whether an entry of a dependency folder is one that tools write as they run."""
    return name in CACHES or name.startswith((".cache", ".vite"))


def _as_patterns(given: Sequence[StrPath]) -> list[str]:
    texts = []
    for one in given:
        text = os.fspath(one)
        if text.startswith("./"):
            text = text[1:]
        if not _is_pattern(text):
            raise ValueError(f"it has {text!r}, which git would not read as a pattern.")
        texts.append(text)
    return texts


_Pattern = Annotated[StrPath, where(lambda one: os.fspath(one).strip())]
Patterns = Annotated[
    Sequence[str],
    ReadAs(Sequence[_Pattern]),
    Wanted('a list of patterns, such as ["src/**"]', collection=True),
    AfterValidator(_as_patterns),
]


def check_patterns(option: str, given: Sequence[StrPath] | None) -> list[str]:
    texts: list[str] | None = checked(Patterns | None, given, option)
    return texts or []


def _is_pattern(text: str) -> bool:
    try:
        patterns([text])
    except ValueError:
        return False
    return True


def patterns(lines: Iterable[str]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(lines, backend="simple")


class Matcher:
    """The user's patterns, as if they stood in a .gitignore in the probe's folder."""

    def __init__(self, lines: Sequence[str], root: Path, prefix: str) -> None:
        self._prefix = prefix
        self._spec = patterns(_from_folder(line, root / prefix) for line in lines)

    def __call__(self, path: str) -> bool | None:
        """None if no pattern speaks of the path, and False if one with `!` does."""
        if not path.startswith(self._prefix):
            return None
        return self._spec.check_file(path[len(self._prefix) :]).include


def _from_folder(line: str, folder: Path) -> str:
    """An absolute path into the folder means that file."""
    real = Path(os.path.realpath(os.path.dirname(line)), os.path.basename(line))
    if os.path.isabs(line) and real.is_relative_to(folder):
        return f"/{real.relative_to(folder).as_posix()}"
    return line


def shown(path: str, prefix: str) -> str:
    """As seen from the probe's folder, and fit to be stored as UTF-8."""
    if prefix:
        path = posixpath.relpath(f"/{path}", f"/{prefix}")
    return os.fsencode(path).decode(errors="backslashreplace")


def parents(path: str) -> list[str]:
    """From the top down, each with its closing slash. The first is the empty text."""
    return ["", *(path[: at + 1] for at, mark in enumerate(path[:-1]) if mark == "/")]


class Ignores:
    """Ignore rules, by the folder whose .gitignore held them."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self.texts = dict(texts)
        self._specs: dict[str, GitIgnoreSpec] = {}

    def add(self, folder: str, content: bytes) -> None:
        text = os.fsdecode(content).removeprefix("\ufeff")
        self.texts[folder] = f"{self.texts.get(folder, '')}\n{text}"
        self._specs.pop(folder, None)

    def match(self, path: str) -> bool:
        """Whether this entry is ignored, if the folders above it are not. A folder ends in `/`."""
        for folder in reversed(parents(path)):
            if folder not in self.texts:
                continue
            if folder not in self._specs:
                lines = self.texts[folder].splitlines()
                self._specs[folder] = patterns(filter(_is_pattern, lines))
            verdict = self._specs[folder].check_file(path[len(folder) :]).include
            if verdict is not None:
                return verdict
        return False

    def cover(self, path: str) -> bool:
        return any(map(self.match, [*parents(path)[1:], path]))


@dataclass(slots=True)
class Survey:
    """Walks folders, and sorts what it finds. Caches and dependency folders are not entered."""

    root: Path
    ignores: Ignores
    deep: bool
    """Whether ignored folders are entered."""
    tracked: Collection[str] = ()
    """Files that count whatever the rules say, and their folders."""
    entering: Callable[[str], None] = lambda folder: None
    files: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    dependencies: list[str] = field(default_factory=list)
    empty: list[str] = field(default_factory=list)
    nested: list[str] = field(default_factory=list)
    """Linked work trees, which are no part of this one."""
    _ours: Path = field(default_factory=cache_folder)

    def visit(self, path: str) -> None:
        """A path at any depth. A folder ends in `/`."""
        if CACHES.isdisjoint(path.split("/")):
            self._sort(path, any(map(self.ignores.match, parents(path)[1:])))

    def _sort_file(self, path: str, ignored: bool) -> None:
        if posixpath.basename(path).startswith(".coverage.") or is_own(f"{self.root}/{path}"):
            return
        if path not in self.tracked and (ignored or self.ignores.match(path)):
            self.ignored.append(path)
        else:
            self.files.append(path)

    def _sort(self, path: str, ignored: bool) -> None:
        if path and not path.endswith("/"):
            self._sort_file(path, ignored)
            return
        ignored = ignored or (bool(path) and self.ignores.match(path))
        if path in self.tracked or not path:
            self._enter(path, ignored)
        elif _is_linked_work_tree(self.root / path):
            self.nested.append(path[:-1])
        elif _holds_dependencies(self.root / path, ignored):
            self.dependencies.append(path[:-1])
        elif (self.deep or not ignored) and self.root / path != self._ours:
            self._enter(path, ignored)

    def _enter(self, folder: str, ignored: bool) -> None:
        try:
            entries = list(os.scandir(self.root / folder))
        except OSError as error:
            if ignored or isinstance(error, FileNotFoundError):
                return
            raise
        self.entering(folder)
        if not entries:
            self.empty.append(folder)
        for entry in entries:
            if entry.name in CACHES:
                continue
            if entry.is_dir(follow_symlinks=False):
                self._sort(f"{folder}{entry.name}/", ignored)
            elif entry.is_symlink() or entry.is_file():
                self._sort(folder + entry.name, ignored)


def _is_linked_work_tree(folder: Path) -> bool:
    """As `git worktree add` makes one: the folder and a repository each name the other."""
    try:
        link = os.fsdecode((folder / ".git").read_bytes()).removeprefix("gitdir:").strip()
        back = os.fsdecode((folder / link / "gitdir").read_bytes()).strip()
        return (folder / link / back).samefile(folder / ".git")
    except (OSError, ValueError):
        return False


def _holds_dependencies(folder: Path, ignored: bool) -> bool:
    if folder.name in _DEPENDENCIES or (ignored and folder.name in ("vendor", ".yarn")):
        return True
    return any(os.path.isfile(folder / mark) for mark in ("pyvenv.cfg", "conda-meta/history"))
