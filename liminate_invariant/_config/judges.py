"""Finds the files that a probe judges with, so that a change to them cannot vouch for itself.

A command cannot be told from the code that it checks, so these guesses err towards too many files.
A `protect` pattern that starts with `!` takes one out.
"""

import ast
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ..probes._repository.protection import named_by_command

Read = Callable[[str], bytes | None]
"""Gives a file by its path from the top of the work tree."""

_LAUNCHER = re.compile(
    r"(?:ba|z|da)?sh|pwsh|python[\d.]*|node|tsx|deno|bun|ruby|perl|php|go|env|exec|source|\.|timeout"
    r"|uv|poetry|pdm|pipenv|npx|run|\d+s?|if|then|!"
)
_TOKEN = re.compile(r"""[;&|(`\n]|[^\s'";&|()`]+""")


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
