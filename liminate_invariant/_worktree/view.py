"""Reads the files around a folder: as they are, or as a baseline has them."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from .._support.processes import StrPath
from .git import SYMLINK
from .paths import Ignores, Matcher, Survey
from .trees import Baseline

_MAX_LINKS = 40


def top_of(folder: Path) -> Path:
    """The top of its work tree or, outside a repository, the folder itself."""
    for candidate in (folder, *folder.parents):
        if (candidate / ".git").exists():
            return candidate
    return folder


def ignores_case(folder: Path) -> bool:
    other = str(folder).swapcase()
    return other != str(folder) and os.path.exists(other) and os.path.samefile(other, folder)


class View:
    """Paths are relative to `folder`. A file outside the baseline is read as it is now."""

    def __init__(self, folder: StrPath, baseline: Baseline | None = None) -> None:
        self.folder = Path(folder).resolve()
        self.root = top_of(self.folder)
        self.in_repository = os.path.exists(self.root / ".git")
        self.fold: Callable[[str], str] = str.lower if ignores_case(self.folder) else str
        """Gives one spelling to the names that the file system takes for the same."""
        self._baseline = baseline
        self._before = {}
        if baseline:
            for path, change in baseline.tree().changes.items():
                self._before[baseline.root / path] = change.before
        # A file that was renamed by its case alone is both deleted and added. It did exist.
        in_order = sorted(self._before.items(), key=lambda item: item[1] is not None)
        self._folded = {self.fold(str(path)): entry for path, entry in in_order}

    def near(self, path: StrPath) -> str:
        return Path(os.path.relpath(self.folder / path, self.folder)).as_posix()

    def from_top(self, path: str) -> str:
        return Path(os.path.relpath(self.folder / path, self.root)).as_posix()

    def matcher(self, lines: Sequence[str]) -> Callable[[str], bool | None]:
        """As `Matcher`, but a file that is named outright may lie anywhere."""
        patterns = Matcher([self.fold(line) for line in lines], self.folder, "")
        named = {}
        for line in lines:
            named[self.fold(self.near(line.removeprefix("!")))] = not line.startswith("!")

        def matches(path: str) -> bool | None:
            said = patterns(self.fold(path))
            if said is None:
                return named.get(self.fold(path))
            return said

        return matches

    def walk(self, top: Path) -> list[str]:
        """The files under a folder, but for caches and dependencies. Some may not exist."""
        survey = Survey(top, Ignores({}), deep=False)
        survey.visit("")
        paths = survey.files
        if top != self.folder:
            way_up = f"{self.near(top)}/"
            inside = self.from_top("-")[:-1]
            paths = []
            for path in survey.files:
                if path.startswith(inside):
                    paths.append(path.removeprefix(inside))
                else:
                    paths.append(way_up + path)
        return paths + [self.near(path) for path in self._before if path.is_relative_to(top)]

    def read(self, path: str) -> bytes | None:
        try:
            return self._read(Path(os.path.normpath(self.folder / path)), _MAX_LINKS)
        except (OSError, ValueError):
            return None

    def _read(self, file: Path, links_left: int) -> bytes | None:
        if self._baseline is None:
            return _content_now(file)
        # Links are followed as the baseline has them, since the change may have turned one.
        for part in (*reversed(file.parents), file):
            key = self.fold(str(part))
            entry = self._folded.get(key)
            if key not in self._folded and part.is_symlink():
                target = os.readlink(part)
            elif entry and entry.mode == SYMLINK:
                target = os.fsdecode(self._baseline.store.read(entry))
            elif key in self._folded:
                entry = self._folded.get(self.fold(str(file)))
                return self._baseline.store.read(entry) if entry else None
            else:
                continue
            if not links_left:
                return None
            onward = os.path.normpath(part.parent / target / file.relative_to(part))
            return self._read(Path(onward), links_left - 1)
        return _content_now(file)


def _content_now(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() else None
