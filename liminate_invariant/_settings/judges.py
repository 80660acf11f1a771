"""Finds the files that a probe judges with, so that a change to them cannot vouch for itself.

A command cannot be told from the code that it checks, so these guesses err towards too many files.
A `protect` pattern that starts with `!` takes one out.
"""

import ast
import configparser
import fnmatch
import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from .._support.files import decode
from ..probes._repository.protection import named_by_command

Read = Callable[[str], bytes | None]
"""Gives a file by its path from the top of the work tree."""

_LAUNCHER = re.compile(
    r"(?:ba|z|da)?sh|pwsh|python[\d.]*|node|tsx|deno|bun|ruby|perl|php|go|env|exec|source|\.|timeout"
    r"|uv|poetry|pdm|pipenv|npx|run|\d+s?|if|then|!"
)
_TOKEN = re.compile(r"""[;&|(`\n]|[^\s'";&|()`]+""")
_LINTERS = {
    "ruff": ("ruff.toml", ".ruff.toml"),
    "flake8": (".flake8",),
    "mypy": ("mypy.ini", ".mypy.ini"),
    "pylint": ("pylintrc", ".pylintrc"),
    "eslint": ("eslint.config.*", ".eslintrc*", ".eslintignore", "eslint-suppressions.json"),
    "biome": ("biome.json*",),
    "golangci-lint": (".golangci.*",),
}
"""The files that each reads, in whichever folder they lie."""
_SHARED = ("pyproject.toml", "setup.cfg", "tox.ini", "package.json")


def linters_in(argv: Sequence[str]) -> list[str]:
    return [name for name in _LINTERS if re.search(rf"\b{name}\b", " ".join(argv))]


def settings_of(linter: str, path: str, content: Callable[[], bytes | None]) -> object:
    """What a file says to a linter: all of it, its table in a shared file, or None."""
    name = posixpath.basename(path)
    if any(fnmatch.fnmatch(name, pattern) for pattern in _LINTERS[linter]):
        return content()
    if name not in _SHARED or (data := content()) is None:
        return None
    try:
        text = decode(data)
        if name == "pyproject.toml":
            return tomllib.loads(text).get("tool", {}).get(linter)
        if name == "package.json":
            return {k: v for k, v in json.loads(text).items() if k.startswith(linter)} or None
        (sections := configparser.RawConfigParser()).read_string(text)
        return {k: dict(v) for k, v in sections.items() if k.startswith(linter)} or None
    except (ValueError, AttributeError, configparser.Error):
        return data


def scripts_of(root: Path, prefix: str, argv: Sequence[str], read: Read) -> set[str]:
    """The programs that a command starts in the folder `prefix`, and the scripts that they name."""
    programs, starts = [], True
    for last, word in zip(["", *argv], argv, strict=False):
        for token in _TOKEN.findall(word) if re.fullmatch(r"-[a-z]*c", last) else [word]:
            if token in ";&|(`\n":
                starts = True
            elif token.endswith((".sh", ".bash", ".mk")) or (
                starts and not token.startswith("-") and "=" not in token
            ):
                programs.append(token.replace(" ", "\0"))
                starts = bool(_LAUNCHER.fullmatch(posixpath.basename(token)))
    return named_by_command(root, prefix, " ".join(programs), read)


def modules_of(folder: str, reference: str, read: Read) -> set[str]:
    """The paths that importing `MODULE:NAME` may load, whether or not there is such a file."""
    where = reference.rpartition(":")[0]
    if where.endswith(".py"):
        waiting = [posixpath.normpath(folder + where)]
        folder = posixpath.dirname(waiting[0])
    else:
        waiting = list(_files(folder, where))
    found: set[str] = set()
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            waiting += _imported(folder, path, read(path) or b"")
    return found


def _imported(folder: str, path: str, source: bytes) -> Iterator[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _files(folder, alias.name)
        elif isinstance(node, ast.ImportFrom):
            start = posixpath.join(path, *[".."] * node.level) if node.level else folder
            for alias in node.names:
                yield from _files(start, f"{node.module or ''}.{alias.name}".lstrip("."))


def _files(folder: str, module: str) -> Iterator[str]:
    parts = module.split(".")
    for end in range(1, len(parts) + 1):
        stem = posixpath.normpath(posixpath.join(folder, *parts[:end]))
        yield from (f"{stem}.py", f"{stem}.pyc", f"{stem}/__init__.py", f"{stem}/__init__.pyc")
