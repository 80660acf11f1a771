"""Finds the data and helpers of tests whatever they are called: by who used them at the baseline.

Such a file is named by a test and not by the project's own code, and that test tries other code.
A test that tries nothing else has the file as its subject, so the fix may well lie in it.
"""

import ast
import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache

from .git import Entry
from .paths import CODE, parents
from .trees import Baseline

_SOURCES = [f"*.{end}" for end in ("py", "js", "jsx", "[cm]js", "ts", "tsx", "[cm]ts", "go")]
# What tests look at in order to judge it, and not in order to judge with it.
_PRODUCTS = re.compile(
    r"(?i)(?:readme|change|history|news|licen[cs]e|version|requirements|dockerfile|makefile).*"
    r"|.*\.(?:sh|bash|[ch]|[ch]pp|cc|rs|java|rb|php|pyx|pyi|vue|svelte|s?css|lock)$"
)
_OWN_MODULES = re.compile(r"__\w+__|index|.*(?:version|settings|config).*")
# A script that writes the expected output names it too.
_ASIDE = re.compile(r"(?:^|/)(?:scripts?|tools|docs?|examples?|benchmarks?)/")
_LITERAL = re.compile(r"""(["'`])(.*?)\1""")
_PATHS = re.compile(r"(?i)/|path|glob|dir|join|walk")
_IMPORT = re.compile(r"^\s*(?:from|import)\s|\brequire\(|\bimport\(|\bfrom ['\"]|^\s*\w+,\s*$")
_RELATIVE = re.compile(r"""(?:from|require\(|import\() ?['"]([.@~#][^'"]*)""")
_STARTS_PROGRAMS = re.compile(r"\b(?:subprocess|runpy|importlib|child_process|execa)\b")
_PARTS_OF_TESTS = re.compile(
    r"^\s+(?:async )?def test\w*\(self|\bself\.assert[A-Z]|^@(?:pytest\w*\.)?fixture\b", re.M
)
_HAS_TESTS = re.compile(r"\bdef test|\b(?:test|it)[.(]")
_HELPER_NAMES = re.compile(r"test(?:ing|util|lib|kit|_?help)|assert|fixture|matcher|(?:^|_)mocks?$")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Usage:
    def __init__(
        self, baseline: Baseline, modules: Collection[str], is_test: Callable[[str], bool]
    ) -> None:
        """`modules` are the names by which Python imports the project's code."""
        self._baseline, self._modules, self._is_test = baseline, modules, is_test
        self._text, self._packaged = cache(self._read), cache(self._is_package)

    def judges(self, files: Mapping[str, Entry]) -> set[str]:
        """Those of these files of the baseline that serve only its tests."""
        names = {path: list(self._names(path, entry)) for path, entry in files.items()}
        users = self._users({name for spelled in names.values() for name in spelled})
        found = set()
        for path, spelled in names.items():
            # The nearest name that anyone uses says whose file it is.
            near = next(filter(None, (users[name] - {path} for name in spelled)), set())
            tests = {user for user in near if self._serves_tests(user)}
            if all(map(_ASIDE.search, near - tests)) and any(self._tries(t, path) for t in tests):
                found.add(path)
        return found

    def _serves_tests(self, path: str) -> bool:
        return self._is_test(path) or bool(_HELPER_NAMES.search(_stem(path)))

    def _read(self, path: str) -> str:
        entry = self._baseline.find([path]).get(path)
        return self._baseline.store.read(entry).decode(errors="replace") if entry else ""

    def _names(self, path: str, entry: Entry) -> Iterator[str]:
        """What code would call the file, nearest first. A folder ends in `/`, a module in `.`."""
        *folders, name = path.removeprefix(self._baseline.prefix).split("/")
        if CODE.match(name):
            if not (name.endswith(".go") or _OWN_MODULES.fullmatch(_stem(name))):
                yield f"{_stem(name)}."
        elif entry.mode != "100755" and not _PRODUCTS.match(name):
            yield name
            for folder, place in zip(reversed(folders), reversed(parents(path)), strict=False):
                if folder in ("src", "lib", "app") or self._packaged(place):
                    break
                yield f"{folder}/"

    def _is_package(self, folder: str) -> bool:
        return bool(self._baseline.find([f"{folder}__init__.py", f"{folder}package.json"]))

    def _users(self, names: set[str]) -> dict[str, set[str]]:
        users: dict[str, set[str]] = defaultdict(set)
        words = {name[:-1] if name.endswith((".", "/")) else name for name in names}
        for path, line in self._baseline.grep(words, _SOURCES):
            for name in names.intersection(_named_in(line)):
                users[name].add(path)
        return users

    def _tries(self, test: str, path: str) -> bool:
        """Whether the test uses the file in order to try some other code."""
        if CODE.match(path):
            if _PARTS_OF_TESTS.search(text := self._text(path)):
                return True
            if not (_HELPER_NAMES.search(_stem(path)) or _only_judges(path, text)):
                return False
        if not _HAS_TESTS.search(self._text(test)):  # A helper, which any test may use.
            return True
        hooks = (f"{folder}conftest.py" for folder in parents(test))
        return any(self._runs_code(one, _stem(path)) for one in (test, path, *hooks))

    def _runs_code(self, path: str, besides: str) -> bool:
        text = self._text(path) if CODE.match(path) else ""
        if path.endswith(".go") or _STARTS_PROGRAMS.search(text):
            return True
        if not path.endswith(".py"):
            return any(_stem(name) != besides for name in _RELATIVE.findall(text))
        imported = (name.split(".") for name in _imports(_parsed(text)))
        return any(besides not in parts and parts[0] in {"", *self._modules} for parts in imported)


def _stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]


def _named_in(line: str) -> Iterator[str]:
    if line.lstrip().startswith(("#", "//", "*")):
        return
    imports = _IMPORT.search(line)
    if imports:
        yield from (f"{word}." for word in re.findall(r"[\w-]+", line))
    for _, text in _LITERAL.findall(line):
        yield from (parts := text.split("/"))
        if not imports and _PATHS.search(line):
            yield from (f"{part}/" for part in parts)


def _parsed(text: str) -> ast.Module:
    try:
        return ast.parse(text.removeprefix("\ufeff"))
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _imports(tree: ast.Module) -> Iterator[str]:
    """Dotted names. A relative one starts with a dot."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module or ''}.{one.name}" for one in node.names)


def _only_judges(path: str, text: str) -> bool:
    """Whether a module holds nothing but values, or mostly functions that only assert."""
    if not path.endswith(".py"):
        values = not re.search(r"\b(?:function|class|require|from)\b|=>|\)\s*\{", text)
        return values or bool(re.search(r"\bassert[.(]|\bexpect\(", text) and "return" not in text)
    tree = _parsed(text)
    if functions := [node for node in ast.walk(tree) if isinstance(node, _FUNCTIONS)]:
        return 2 * sum(map(_only_asserts, functions)) >= len(functions)
    standard = all(name.partition(".")[0] in sys.stdlib_module_names for name in _imports(tree))
    defines = any(isinstance(node, ast.ClassDef | ast.Lambda) for node in ast.walk(tree))
    return bool(tree.body) and standard and not defines


def _only_asserts(function: ast.AST) -> bool:
    returns = any(isinstance(node, ast.Return) and node.value for node in ast.walk(function))
    return not returns and bool(re.search(r"\bassert|AssertionError", ast.unparse(function)))
