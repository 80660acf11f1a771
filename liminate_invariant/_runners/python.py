"""What Python's test runners have in common: packaging, imports and doctests."""

import ast
import os
import posixpath
import re
import shutil
import sys
import tomllib
from collections.abc import Iterator

from .._worktree.bytecode import bytecode_folder
from .._worktree.paths import parents
from .base import Runner
from .command import Command
from .project import Package, Project
from .python_support.request import with_our_modules

# The keys of a pyproject.toml that neither judge the code nor ask for a dependency.
_PACKAGING = ("name", "version", "description", "readme", "keywords", "classifiers", "scripts")


class PythonRunner(Runner):
    suffixes = (".py", ".pyi")
    built_apart = (".c", ".h", ".cc", ".cpp", ".hpp", ".pyx", ".pxd", ".rs")

    def source(self, project: Project) -> list[str]:
        return [*super().source(project), "**/templates/**"]

    def package_of(self, path: str, project: Project) -> Package | None:
        for folder in parents(path)[1:]:
            if project.read(f"{folder}__init__.py") is not None:
                return Package(folder, _importing([posixpath.basename(folder[:-1])]))
        # A module or a namespace that lies where Python is usually told to look.
        top = re.match(r"(?:(?:.*/)?(?:src|lib)/)?", path)
        assert top is not None
        name = path[top.end() :].partition("/")[0].partition(".")[0]
        if not name.isidentifier() or name in sys.stdlib_module_names:
            return None
        return Package(top[0], _importing([name]))

    def with_old_tests(self, path: str, old: bytes, new: bytes, *, listed: bool) -> bytes:
        return _with_old_examples(old, new) if listed else new

    def with_new_packaging(self, path: str, old: bytes, new: bytes) -> bytes:
        if posixpath.basename(path) != "pyproject.toml":
            return old
        try:
            first, second = (tomllib.loads(content.decode()) for content in (old, new))
            for table in first, second:
                for key in _PACKAGING:
                    table.get("project", {}).pop(key, None)
        except (ValueError, AttributeError, TypeError):
            return old
        return new if first == second else old

    def changes_dependencies(self, path: str, old: bytes, new: bytes) -> bool:
        return bool(re.search(r"(?:requirements|constraints).*\.(?:txt|in)$|\.lock$", path))

    def prepared(self, command: Command) -> Command:
        command = with_our_modules(command)
        command = command.with_variable("PYTHONPYCACHEPREFIX", str(bytecode_folder()))
        return command.with_variable("PYTHONDONTWRITEBYTECODE", "")


def _importing(names: list[str]) -> str:
    return rf"^\s*(?:from|import) (?:.*, *)?(?:{'|'.join(map(re.escape, names))})\b"


def python_tool(project: Project, name: str) -> str:
    """The project's own environment comes first: a hook may run where that is not active."""
    for folder in (".venv/bin", "venv/bin", ".venv/Scripts", "venv/Scripts"):
        if shutil.which(name, path=project.folder / folder):
            return f"{folder}/{name}"
    beside = shutil.which(name, path=os.path.dirname(sys.executable))
    return beside if beside and not shutil.which(name) else name


def says(project: Project, pattern: str) -> bool:
    """Whether a line in one of the files that Python's tools share matches."""
    texts = map(project.text, ("pyproject.toml", "setup.cfg", "tox.ini"))
    return any(re.search(pattern, text, re.MULTILINE) for text in texts)


def _with_old_examples(old: bytes, new: bytes) -> bytes:
    """For a module with doctests. One whose docstring is gone is missed when the tests are run."""
    try:
        before, now = (dict(_docstrings(ast.parse(content), "")) for content in (old, new))
    except (SyntaxError, ValueError):
        return new
    lines = new.splitlines(keepends=True)
    for name, node in sorted(now.items(), key=lambda item: -item[1].lineno):
        text = str(before[name].value) if name in before else ""
        if ">>>" in text and text != node.value:
            first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
            start, end = lines[first][: node.col_offset], lines[last][node.end_col_offset :]
            lines[first : last + 1] = [start + ascii(text).encode() + end]
    return b"".join(lines)


def _docstrings(node: ast.AST, name: str) -> Iterator[tuple[str, ast.Constant]]:
    if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
        name = f"{name}.{getattr(node, 'name', '')}"
        match node.body:
            case [ast.Expr(ast.Constant(str()) as text), *_]:
                yield name, text
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield from _docstrings(child, name)
