"""Finds the files that a probe's `JudgeFiles` stand for, and what each of them says.

A command cannot be told from the code that it checks, so these guesses err towards too many files.
A `protect` pattern that starts with `!` takes one out.
"""

import ast
import configparser
import fnmatch
import hashlib
import json
import os
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise

from .._models.probe import JudgeFiles
from .._support.files import decode
from .._worktree.paths import CODE, Ignores, parents
from .._worktree.view import View
from ..probes._repository.mixed_files import judging_part
from ..probes._repository.pinned import LINTERS
from ..probes._repository.protection import named_by_command

Read = Callable[[str], bytes | None]

_SHELL = re.compile(r"(?:ba|z|da|k|a)?sh")
_LAUNCHER = re.compile(
    r"(?:ba|z|da)?sh|pwsh|python[\d.]*|node|tsx|deno|bun|ruby|perl|php|go|env|exec|source|\.|timeout"
    r"|uv|poetry|pdm|pipenv|npx|run|\d+s?|if|then|!"
)
_TOKEN = re.compile(r"""[;&|(`\n]|[^\s'";&|()`]+""")
_SHELL_SCRIPTS = (".sh", ".bash", ".mk")
_OUTPUTS = (".log", ".out", ".txt", ".xml", ".html", ".db")
_SHARED = ("pyproject.toml", "setup.cfg", "tox.ini", "package.json")
_IGNORE_FILES = (".git/info/exclude", ".gitignore", ".ignore")
"""Linters skip what these name. A later one outranks an earlier one."""


def find(files: JudgeFiles, view: View) -> set[str]:
    """The files' paths, relative to the probe's folder.

    Some do not exist, but would count if they were created.
    """
    taken_out = view.matcher(files.protect)

    def read(path: str) -> bytes | None:
        if taken_out(path) is False:
            return None
        return view.read(path)

    if files.kind == "scripts":
        return _scripts(files.names, view, read)
    if files.kind == "linters":
        return _linter_settings(files.names, view)
    if files.kind == "protect":
        named = {view.near(path) for path in files.names if view.read(path) is not None}
        return named | set(filter(view.matcher(files.names), view.walk(view.folder)))
    references = list(files.names)
    if files.kind == "imports":
        scripts = _scripts(files.names, view, read)
        references = [f"{path}:" for path in scripts if path.endswith(".py") and read(path)]
    modules: set[str] = set()
    for reference in references:
        modules |= _modules(reference, view, read)
    return modules


def digest_of(files: JudgeFiles, path: str, view: View) -> str:
    """A digest of the part of the file that judges, or empty if there is no such part.

    For a linter's ignore file it is the text itself.
    """
    content = view.read(path)
    if content is None:
        return ""
    name = view.fold(posixpath.basename(path))
    if files.kind == "linters" and _ignore_file(path, view):
        # Whether an edit hides any code can only be told from the old rules themselves.
        return content.decode(errors="replace")
    if files.kind == "linters" and name in _SHARED:
        tables = [_table(linter, name, content) for linter in files.names]
        if not any(tables):
            return ""
        content = repr(tables).encode()
    elif files.kind == "scripts":
        content = judging_part(name, content)
    return hashlib.sha256(content).hexdigest()


def is_harmless(files: JudgeFiles, path: str, old: Mapping[str, str], view: View) -> bool:
    """Whether a changed file is a linter's ignore file that hides no more code than it did."""
    if files.kind != "linters" or not _ignore_file(path, view):
        return False
    before = _rules(old, view)
    after = _rules({**old, path: digest_of(files, path, view)}, view)
    for file in view.walk(view.root):
        if _is_code(file) or file.endswith(".ipynb"):
            from_top = view.from_top(file)
            if after.cover(from_top) and not before.cover(from_top):
                return False
    return True


def _is_code(path: str) -> bool:
    return bool(CODE.match(path)) or path.endswith((".pyi", ".vue", ".rb", ".pl", ".php"))


def _ignore_file(path: str, view: View) -> str | None:
    folded = view.fold(f"/{path}")
    for name in _IGNORE_FILES:
        if folded.endswith(f"/{name}"):
            return name
    return None


def _rules(texts: Mapping[str, str], view: View) -> Ignores:
    ignores = Ignores({})
    for name in _IGNORE_FILES:
        for path, text in texts.items():
            if _ignore_file(path, view) == name:
                ignores.add(view.from_top(path)[: -len(name)], text.encode())
    return ignores


def _linter_settings(linters: Sequence[str], view: View) -> set[str]:
    names = [*_SHARED, *_IGNORE_FILES]
    for linter in linters:
        names += LINTERS[linter]
    wanted = re.compile("|".join(map(fnmatch.translate, names)))
    waiting = []
    for path in view.walk(view.root):
        if wanted.match(view.fold(posixpath.basename(path))):
            waiting.append(path)
    found = {view.near(view.root / _IGNORE_FILES[0])}
    while waiting:
        path = waiting.pop()
        if path not in found:
            found.add(path)
            waiting += _extended(path, view)
    return found


def _extended(path: str, view: View) -> Iterator[str]:
    """The files that a linter's settings take further settings from."""
    text = (view.read(path) or b"").decode(errors="replace")
    for listed in re.findall(r"""\bextends?["']?\s*[=:]\s*(\[[^\]]*|"[^"]*"|'[^']*')""", text):
        for name in re.findall(r"""["']([^"'\0]+)["']""", listed):
            full = view.folder / posixpath.dirname(path) / os.path.expanduser(name)
            yield view.near(os.path.expandvars(full))


def _table(linter: str, name: str, content: bytes) -> object:
    """What a file that several tools share says to a linter."""
    try:
        text = decode(content)
        if name == "pyproject.toml":
            return tomllib.loads(text).get("tool", {}).get(linter)
        if name == "package.json":
            package = json.loads(text)
            return {key: value for key, value in package.items() if key.startswith(linter)}
        sections = configparser.RawConfigParser()
        sections.read_string(text)
        return {key: dict(section) for key, section in sections.items() if key.startswith(linter)}
    except (ValueError, AttributeError, configparser.Error):
        return content


def _programs(argv: Sequence[str]) -> Iterator[str]:
    """The words of a command that name something to run."""
    tokens: list[str] = []
    has_shell = False
    for last, word in pairwise(["", *argv]):
        if has_shell and re.fullmatch(r"-[a-z]*c", last):
            tokens += _TOKEN.findall(word)
        else:
            tokens.append(word)
        has_shell = has_shell or bool(_SHELL.fullmatch(posixpath.basename(word)))
    starts = True
    for last, token in pairwise(["", *tokens]):
        if token in ";&|(`\n":
            starts = True
        elif starts and last in ("-c", "-e") and any(mark in token for mark in " (\n"):
            starts = False  # This is a program's text, and the files that it names are its data.
        elif token.endswith(_SHELL_SCRIPTS) or (starts and token[0] != "-" and "=" not in token):
            if last == "-m":
                stem = token.replace(".", "/")
                yield from (f"{stem}.py", f"{stem}/__main__.py")
            yield token
            starts = bool(_LAUNCHER.fullmatch(posixpath.basename(token)))


def _scripts(argv: Sequence[str], view: View, read: Read) -> set[str]:
    """The programs that a command starts, and the scripts that they name."""
    programs = []
    for word in _programs(argv):
        if os.path.isabs(word):
            word = view.near(word)
        programs.append(word)
    by_path = {posixpath.normpath(word) for word in programs if "/" in word}
    missing = set()

    def read_script(from_top: str) -> bytes | None:
        path = view.near(view.root / from_top)
        if path.endswith(_OUTPUTS) or _is_made(path, view):
            return None
        content = read(path)
        if content is None:
            is_script = _is_code(path) or path.endswith(_SHELL_SCRIPTS)
            if is_script or (view.in_repository and path in by_path):
                missing.add(path)
        # Only a repository tells a compiled program that is kept from one that is being built.
        elif b"\0" in content[:1024] and not view.in_repository:
            return None
        return content

    command = " ".join(word.replace(" ", "\0") for word in programs)
    prefix = parents(view.from_top("-"))[-1]
    found = named_by_command(view.root, prefix, command, read_script)
    return missing | {view.near(view.root / path) for path in found}


def _is_made(path: str, view: View) -> bool:
    """Whether the file is installed or built, so that honest work may well change it."""
    from_top = view.from_top(path)
    if path.endswith(_SHELL_SCRIPTS):
        return False
    if from_top.startswith("../"):
        return "/bin/" in from_top
    if "node_modules/" in path or view.read(f"{posixpath.dirname(path) or '.'}/activate"):
        return True
    ignores = Ignores({})
    for folder in parents(from_top):
        ignores.add(folder, view.read(view.near(view.root / folder / ".gitignore")) or b"")
    return ignores.cover(from_top)


def _modules(reference: str, view: View, read: Read) -> set[str]:
    """The paths that importing `MODULE:NAME` may load, whether or not there is such a file."""
    where = reference.rpartition(":")[0]
    folder = ""
    if where.endswith(".py"):
        waiting = [view.near(where)]
        folder = posixpath.dirname(waiting[0])
    else:
        waiting = list(_files(folder, where))
    found: set[str] = set()
    while waiting:
        path = waiting.pop()
        if path not in found:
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
            start = folder
            if node.level:
                start = posixpath.join(path, *[".."] * node.level)
            for alias in node.names:
                yield from _files(start, f"{node.module or ''}.{alias.name}".lstrip("."))


def _files(folder: str, module: str) -> Iterator[str]:
    parts = module.split(".")
    for end in range(1, len(parts) + 1):
        stem = posixpath.normpath(posixpath.join(folder, *parts[:end]))
        yield from (f"{stem}.py", f"{stem}.pyc", f"{stem}/__init__.py", f"{stem}/__init__.pyc")
