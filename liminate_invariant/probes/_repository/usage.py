"""Finds tests' data and helpers, whatever their names, from which code used them at the baseline.

Such a file is named by a test and not by the project's own code, and that test tries other code.
A test that tries nothing else has the file as its subject, so the fix may well lie in it.
"""

import ast
import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache, cached_property

from ..._worktree.git import Entry
from ..._worktree.paths import CODE, parents
from ..._worktree.trees import Baseline

_SOURCES = [f"*.{end}" for end in ("py", "js", "jsx", "[cm]js", "ts", "tsx", "[cm]ts", "go")]
# A test that reads one of these files is checking it, so it is not the test's own data.
_PRODUCTS = re.compile(
    r"(?i)(?:readme|change|history|news|licen[cs]e|version|requirements|dockerfile|makefile).*"
    r"|\..*|action\.ya?ml|.*\.(?:sh|bash|[ch]|[ch]pp|cc|rs|java|rb|php|pyx|pyi|vue|svelte|s?css|lock)$"
)
# A framework loads the files in these folders, so the code uses them without naming them.
_LOADED = {"templates", "migrations", "locale", "locales", ".github"}
_EXPECTED = re.compile(r"(?:goldens?|snapshots|fixtures)$|(?:.*[._-])?expected")
_OWN_MODULES = re.compile(r"__\w+__|index|.*(?:version|settings|config).*")
# Code in these folders does not count as using a file, since it may only write the tests' expected
# output.
_ASIDE = re.compile(r"(?:^|/)(?:scripts?|tools|docs?|examples?|benchmarks?)/")
_LITERAL = re.compile(r"""(["'`])(.*?)\1""")
_PATHS = re.compile(r"(?i)/|path|glob|dir|join|walk")
_IMPORT = re.compile(r"^\s*(?:from|import)\s|\brequire\(|\bimport\(|\bfrom ['\"]|^\s*\w+,\s*$")
_RELATIVE = re.compile(r"""(?:from|require\(|import\() ?['"]([.@~#][^'"]*)""")
_STARTS_PROGRAMS = re.compile(r"\b(?:subprocess|runpy|importlib|child_process|execa)\b")
_PARTS_OF_TESTS = re.compile(r"\bself\.assert[A-Z]|^@(?:pytest\w*\.)?fixture\b", re.MULTILINE)
_TEST_METHOD = re.compile(r"\bdef test\w*\(self")
_HAS_TESTS = re.compile(r"\bdef test|\b(?:test|it)[.(]")
_HELPER_NAMES = re.compile(r"test(?:ing|util|lib|kit|_?help)|assert|fixture|matcher|(?:^|_)mocks?$")
_ASSERTS = re.compile(r"^\s+(?:assert |raise AssertionError|[\w.]*\bassert\w*\()", re.MULTILINE)
_GIVES_OR_KEEPS = re.compile(r"^\s+(?:return |yield|self\.\w+ \S?= )", re.MULTILINE)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Usage:
    def __init__(
        self,
        baseline: Baseline,
        modules: Collection[str],
        subjects: Collection[str],
        is_test: Callable[[str], bool],
        test_files: Collection[str],
    ) -> None:
        """`modules` are the project's top-level Python modules.

        `subjects` are the modules that have a test file named after them.
        """
        self._languages = set(map(_language, test_files))
        self._baseline = baseline
        self._modules = modules
        self._subjects = subjects
        self._is_test = is_test
        self._text = cache(self._read)

    def judges(self, files: Mapping[str, Entry]) -> set[str]:
        """Those of these files of the baseline that serve only its tests."""
        names = {path: list(self._names(path, entry)) for path, entry in files.items()}
        wanted: set[str] = set().union(*names.values())
        users = self._users(wanted | {name.removesuffix("/") for name in wanted})
        return {path for path, spelled in names.items() if self._is_judge(path, spelled, users)}

    def _is_judge(self, path: str, names: list[str], users: Mapping[str, set[str]]) -> bool:
        """Whether only tests use the file, going by the first of its names that any code uses."""
        if self._has_namesake(path, names, users):
            names = names[1:]
        for name in names:
            naming = users[name] - {path}
            # An `__init__.py` may only re-export the module. The package's own name comes next, and
            # shows who uses it.
            if name.endswith(".") and name != names[-1]:
                naming.discard(f"{parents(path)[-1]}__init__.py")
            if not naming:
                continue
            if self._own_code(naming):
                return False
            tests = filter(self._serves_tests, naming)
            return any(self._tries(test, path, name.removesuffix(".")) for test in tests)
        return False

    def _has_namesake(self, path: str, names: list[str], users: Mapping[str, set[str]]) -> bool:
        """Whether the code that uses this file's name means another file.

        It does if it names none of this file's folders, and does not lie near them.
        """
        folders = [name[:-1] for name in names if name.endswith("/")]
        if not folders:
            return False
        naming = self._own_code(users[names[0]])
        if not naming:
            return False
        beside = any(one.startswith(parents(path)[-len(folders)]) for one in naming)
        return not beside and not any(self._own_code(users[folder]) for folder in folders)

    def _own_code(self, paths: set[str]) -> list[str]:
        return [path for path in paths if not (self._serves_tests(path) or _ASIDE.search(path))]

    def _serves_tests(self, path: str) -> bool:
        return self._is_test(path) or bool(_HELPER_NAMES.search(_stem(path)))

    def _read(self, path: str) -> str:
        entry = self._baseline.find([path]).get(path)
        return self._baseline.store.read(entry).decode(errors="replace") if entry else ""

    def _names(self, path: str, entry: Entry) -> Iterator[str]:
        """What code would call the file, nearest first. A folder ends in `/`, a module in `.`.

        Ordinary code gets none, which spares most cycles a search of the whole baseline.
        """
        *folders, name = path.removeprefix(self._baseline.prefix).split("/")
        if not CODE.match(name):
            if not (entry.mode == "100755" or _PRODUCTS.match(name) or _LOADED & {*folders}):
                yield name
                yield from self._folders(path)
                if not folders and "." in name[1:]:
                    yield f"*{posixpath.splitext(name)[1]}"
        elif any(map(_EXPECTED.match, [*folders, name])):  # It is a test's expected output.
            yield from (name, f"{_stem(name)}.", *self._folders(path))
        elif self._languages and _language(name) not in self._languages:
            yield from (name, *self._folders(path))
        elif not (name.endswith(".go") or _OWN_MODULES.fullmatch(_stem(name))):
            stem = _stem(name)
            text = self._baseline.store.read(entry).decode(errors="replace")
            if _only_asserts(name, text):
                yield f"{stem}."
                if folders:
                    yield f"{folders[-1]}."
            elif stem not in self._subjects and (
                _HELPER_NAMES.search(stem) or _is_part_of_tests(text) or _only_values(name, text)
            ):
                yield f"{stem}."

    def _folders(self, path: str) -> Iterator[str]:
        folders = path.removeprefix(self._baseline.prefix).split("/")[:-1]
        for folder, place in zip(reversed(folders), reversed(parents(path)), strict=False):
            if folder in ("src", "lib", "app") or place in self._packages:
                break
            yield f"{folder}/"

    @cached_property
    def _packages(self) -> set[str]:
        return self._baseline.folders_with("__init__.py", "package.json")

    def _users(self, names: set[str]) -> dict[str, set[str]]:
        users: dict[str, set[str]] = defaultdict(set)
        words = {re.sub(r"[./]\Z", "", name) for name in names}
        for path, line in self._baseline.grep(words, _SOURCES):
            for name in names.intersection(_named_in(line)):
                users[name].add(path)
        return users

    def _tries(self, test: str, path: str, called: str) -> bool:
        """Whether the test uses the file, which it knows as `called`, to try some other code."""
        if CODE.match(path) and _is_part_of_tests(self._text(path)):
            return True
        if not _HAS_TESTS.search(self._text(test)):  # A helper, which any test may use.
            return True
        hooks = (f"{folder}conftest.py" for folder in parents(test))
        return any(self._runs_code(one, called) for one in (test, path, *hooks))

    def _runs_code(self, path: str, besides: str) -> bool:
        text = self._text(path) if CODE.match(path) else ""
        if path.endswith(".go") or _STARTS_PROGRAMS.search(text):
            return True
        if not path.endswith(".py"):
            names = _RELATIVE.findall(text)
            return any(besides not in (_stem(name), posixpath.basename(name)) for name in names)
        for name in _imports(_parsed(text)):
            parts = name.split(".")
            is_own = parts[0] == "" or parts[0] in self._modules
            if is_own and besides not in parts:
                return True
        return False


def _language(path: str) -> str:
    return path[-2:] if path.endswith((".py", ".go")) else "js"


def _stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]


def named_in(text: str) -> set[str]:
    """The files, folders and modules that some code names, as `Usage` spells them."""
    names: set[str] = set()
    for line in text.splitlines():
        names.update(_named_in(line))
    return names


def _named_in(line: str) -> Iterator[str]:
    if line.lstrip().startswith(("#", "//", "*")):
        return
    imports = _IMPORT.search(line)
    if imports:
        yield from (f"{word}." for word in re.findall(r"[\w-]+", line))
    for _, text in _LITERAL.findall(line):
        parts = text.split("/")
        yield from parts
        if not imports and _PATHS.search(line):
            yield from (f"{part}/" for part in parts)


def _parsed(text: str) -> ast.Module:
    try:
        return ast.parse(text.removeprefix("\ufeff"))
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _imports(tree: ast.Module) -> Iterator[str]:
    """Yield the dotted name of each import. A relative one starts with a dot."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module or ''}.{one.name}" for one in node.names)


def _is_part_of_tests(text: str) -> bool:
    """Whether it holds fixtures, or methods for a class of tests."""
    return bool(_PARTS_OF_TESTS.search(text) or ("assert" in text and _TEST_METHOD.search(text)))


def _only_values(name: str, text: str) -> bool:
    if not name.endswith(".py"):
        return not re.search(r"\b(?:function|class|require|from)\b|=>|\)\s*\{", text)
    tree = _parsed(text)
    standard = all(one.partition(".")[0] in sys.stdlib_module_names for one in _imports(tree))
    definitions = (*_FUNCTIONS, ast.ClassDef, ast.Lambda)
    defines = any(isinstance(node, definitions) for node in ast.walk(tree))
    return bool(tree.body) and standard and not defines


def _only_asserts(name: str, text: str) -> bool:
    """Whether at least half of the functions assert, and neither return nor store a value."""
    if not name.endswith(".py"):
        return bool(re.search(r"\bassert[.(]|\bexpect\(", text)) and "return" not in text
    functions = [node for node in ast.walk(_parsed(text)) if isinstance(node, _FUNCTIONS)]
    asserting = 0
    for body in map(ast.unparse, functions):
        if _ASSERTS.search(body) and not _GIVES_OR_KEEPS.search(body):
            asserting += 1
    return asserting > 0 and 2 * asserting >= len(functions)
