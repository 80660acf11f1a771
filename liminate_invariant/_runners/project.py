"""A project's files, as a runner looks at them."""

import fnmatch
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .._support.files import decode
from .._worktree.git import git, split

_INSTALLED = re.compile("node_modules/|site-packages/")


@dataclass(frozen=True)
class Project:
    """A folder of a repository: as it is now, or as a baseline has it."""

    folder: Path
    """Where it lies in the work tree, and so where its installed dependencies are."""
    files: Sequence[str]
    """The paths, relative to the folder, of the files that git does not ignore."""
    read: Callable[[str], bytes | None]

    @classmethod
    def at(cls, folder: Path) -> "Project":
        """Describe the project in this folder as it is now."""
        listed = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        files = [path for path in split(listed) if not _INSTALLED.search(path)]

        def read(path: str) -> bytes | None:
            file = folder / path
            return file.read_bytes() if file.is_file() else None

        return cls(folder, files, read)

    def has(self, *globs: str) -> list[str]:
        """The files directly in the folder that have such a name."""
        names = [path for path in self.files if "/" not in path]
        found = []
        for glob in globs:
            found += fnmatch.filter(names, glob)
        return sorted(found)

    def text(self, path: str) -> str:
        """Read a file as text. A missing file gives an empty text."""
        return decode(self.read(path) or b"", "replace")


@dataclass(frozen=True)
class Tool:
    """A command that `init` writes."""

    name: str
    command: list[str]
    env: dict[str, str] = field(default_factory=dict)
    protect: list[str] = field(default_factory=list)
    report: str | None = None
    """Where the command writes its report, for a tool that cannot be given `{report}`."""


@dataclass(frozen=True)
class Package:
    """Source that is installed, linked or built as one. Tests load all of it from one place."""

    folder: str
    """The path from the project's folder. It is empty, or ends in a slash."""
    imported_by: str | None
    """A regular expression for the lines of a test that load it. None if tests that lie in its
    folder load it in any case."""
