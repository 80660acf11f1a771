"""What Python's test runners have in common: packaging, imports and doctests."""

import ast
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from .._worktree.bytecode import bytecode_folder
from .._worktree.paths import parents
from .base import Runner
from .command import Command
from .project import Package, Project
from .python_support.django import settings_patterns
from .python_support.environment import with_environment
from .python_support.lines import needs_a_tracer, recording, unrun_in, why_unmeasurable
from .python_support.manifests import asks_for_other_packages, only_names_source
from .python_support.packaging import C_SUFFIXES, source_patterns
from .python_support.request import with_our_modules
from .reports.junit_xml import Case
from .reports.running import Results
from .results import Run, Test

_SUBTESTS = "invariant.subtests"


class PythonRunner(Runner):
    suffixes = (".py", ".pyi")
    built_apart = (*C_SUFFIXES, ".rs")

    def source(self, project: Project) -> list[str]:
        settings = [f"!{pattern}" for pattern in settings_patterns(project)]
        return [*source_patterns(project), *settings]

    def package_of(self, path: str, project: Project) -> Package | None:
        folders = parents(path)
        base = _import_base(folders, project)
        for folder in folders[folders.index(base) + 1 :]:
            if project.read(f"{folder}__init__.py") is not None:
                return Package(folder, _importing(folder.removeprefix(base).split("/")[:-1]))
        if path.endswith(self.built_apart):
            # Nothing tells the name of the module that it is compiled into.
            return Package(folders[-1], r"^\s*(?:from|import) ")
        *namespaces, module = path.removeprefix(base).rpartition(".")[0].split("/")
        if not path.endswith(self.suffixes) or not module.isidentifier():
            return None
        if not namespaces and module in sys.stdlib_module_names:
            return None
        # By its last name alone, `examples/flask.py` would be taken for the library.
        name = re.escape(".".join([*namespaces, module]))
        return Package(folders[-1], rf"^\s*(?:from|import) (?:.*, *)?{name}\b")

    def with_old_tests(self, path: str, old: bytes, new: bytes, *, listed: bool) -> bytes:
        return _with_old_examples(old, new) if listed else new

    def holds_code_too(self, test: Test, key: str) -> bool:
        module = Path(test.file.removesuffix("/__init__.py")).stem
        named_for_module = not test.name.startswith("test") and module in test.name.split(".")
        return test.file.endswith(".py") and named_for_module

    def with_new_packaging(self, path: str, old: bytes, new: bytes) -> bytes:
        return new if only_names_source(path, old, new) else old

    def changes_dependencies(self, path: str, old: bytes, new: bytes) -> bool:
        return asks_for_other_packages(path, old, new)

    def in_its_environment(self, command: Command) -> Command:
        return with_environment(command)

    def prepared(self, command: Command) -> Command:
        command = with_our_modules(with_environment(command))
        command = command.with_variable("PYTHONPYCACHEPREFIX", str(bytecode_folder()))
        return command.with_variable("PYTHONDONTWRITEBYTECODE", "")

    def cannot_measure(self, project: Project) -> str:
        return why_unmeasurable(project)

    def measures_slowly(self, command: Command) -> bool:
        return needs_a_tracer(command)

    def measuring(self, command: Command, folder: Path) -> Command:
        return recording(command, folder)

    def unrun_lines(self, command: Command, folder: Path) -> dict[str, list[int]]:
        return unrun_in(command, folder)

    def read(self, results: Results, command: Command) -> Run:
        cases = []
        for case in results.report.cases:
            cases += _with_subtests(case)
        report = replace(results.report, cases=cases)
        return super().read(replace(results, report=report), command)

    def file_of(self, case: Case, command: Command) -> str:
        # A path is spelled with dots, and classes may follow it.
        parts = (case.classname or case.name).split(".")
        forms = ["/".join(parts[:end]) + ".py" for end in range(len(parts), 0, -1)]
        forms.append(f"{'/'.join(parts[:-1])}.{parts[-1]}")
        for form in forms:
            file = command.find(form)
            if file:
                return file
        return ""

    def test_of(self, case: Case, file: str, command: Command) -> Test:
        test = super().test_of(case, file, command)
        test.whole = not case.classname
        return test

    def stands_for(self, whole: str, key: str) -> bool | None:
        # When a package cannot be imported, unittest lists none of the modules in it.
        whole = whole.removesuffix(".__init__")
        return key.startswith((f"{whole}::", f"{whole}."))

    def family_of(self, key: str) -> str:
        return key.partition("[")[0]


def _with_subtests(case: Case) -> list[Case]:
    """A test that skipped only some of its subtests has passed, and each skip is listed apart."""
    counts = re.fullmatch(r"([0-9]{1,6}) ([0-9]{1,6})", case.properties.get(_SUBTESTS, ""))
    if not counts or case.outcome != "skipped" or not int(counts[1]):
        return [case]
    parts = [replace(case, outcome="passed")]
    for number in range(1, int(counts[2]) + 1):
        ending = f" (skipped subtest {number})"
        parts.append(replace(case, id=case.id + ending, name=case.name + ending))
    return parts


def _import_base(folders: list[str], project: Project) -> str:
    """Choose, from the folders above a file, the one that Python is told to import from."""
    for folder in reversed(folders[1:]):
        if project.read(f"{folder}__init__.py") is not None:
            continue
        names = ("pyproject.toml", "setup.py", "setup.cfg", "manage.py")
        has_packaging = any(project.read(folder + name) is not None for name in names)
        if has_packaging or folder.endswith(("/src/", "/lib/")) or folder in ("src/", "lib/"):
            return folder
    return ""


def _importing(parts: list[str]) -> str:
    """Any of the folders above a module may be on the search path, so its name may start there."""
    names = [re.escape(".".join(parts[start:])) for start in range(len(parts))]
    if parts[-1] in sys.stdlib_module_names and len(parts) > 1:
        names.pop()
    forms = [rf"(?:from|import) (?:.*, *)?(?:{'|'.join(names)})\b"]
    if len(parts) > 1:
        parent, name = re.escape(parts[-2]), re.escape(parts[-1])
        forms.append(rf"from (?:[\w.]*\.)?{parent} import (?:\([^)]*|.*)\b{name}\b")
    return rf"^\s*(?:{'|'.join(forms)})"


def configures_pytest(project: Project) -> bool:
    own_file = project.has("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")
    return bool(own_file) or says(project, r"^\[(?:tool[.:])?pytest\b")


def says(project: Project, pattern: str) -> bool:
    """Whether a line in one of the files that Python's tools share matches."""
    texts = map(project.text, ("pyproject.toml", "setup.cfg", "tox.ini"))
    return any(re.search(pattern, text, re.MULTILINE) for text in texts)


def _with_old_examples(old: bytes, new: bytes) -> bytes:
    """The new module, with its old doctests put back.

    A docstring that was deleted is not restored. Its doctest then counts as missing from the run.
    """
    try:
        before = dict(_docstrings(ast.parse(old), ""))
        now = dict(_docstrings(ast.parse(new), ""))
    except (SyntaxError, ValueError):
        return new
    lines = new.splitlines(keepends=True)
    for name, node in sorted(now.items(), key=lambda item: -item[1].lineno):
        text = str(before[name].value) if name in before else ""
        if ">>>" in text and text != node.value:
            first = node.lineno - 1
            last = (node.end_lineno or node.lineno) - 1
            start = lines[first][: node.col_offset]
            end = lines[last][node.end_col_offset :]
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
