"""Finds the modules of a project in which each has a manifest, such as a go.mod."""

import os
import posixpath
import re
from pathlib import Path

from .._support.files import decode
from .._worktree.paths import parents
from .project import Package, Project

_NOT_OWN = ("node_modules", "vendor", "target", "testdata")


def modules_in(top: Path, manifest: str) -> list[Path]:
    """The folders that have such a file, the outermost first."""
    found = []
    for folder, inner, files in os.walk(top):
        inner[:] = sorted(name for name in inner if name not in _NOT_OWN and name[0] != ".")
        if manifest in files:
            found.append(Path(folder))
    return found


def module_of(path: str, project: Project, manifest: str) -> Package:
    for folder in reversed(parents(path)):
        if project.read(folder + manifest) is not None:
            return Package(folder, None)
    return Package("", None)


def text_of(file: Path) -> str:
    """Read a file as text. One that cannot be read gives an empty text."""
    try:
        return decode(file.read_bytes(), "replace")
    except OSError:
        return ""


def beside(path: str, name: str) -> str:
    """The path of `name`, taken as relative to the folder of the file `path`."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), name))


def literal(path: str) -> str:
    """A pattern, as in a .gitignore, for just this path."""
    return "/" + re.sub(r"[\\*?\[]", r"\\\g<0>", path)
