"""Recognises a project's test runners and linters, and gives the command for each."""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._models.errors import InputError
from .._support.files import decode
from ..probes._repository.git import git, split
from .files import read_bytes, read_text

_JS_FLAGS = {
    "jest": ["--ci", "--json", "--outputFile={report}"],
    "vitest": ["--reporter=default", "--reporter=junit", "--outputFile={report}"],
    "node:test": [
        *("--test", "--test-reporter=junit", "--test-reporter-destination={report}"),
        *("--test-reporter=spec", "--test-reporter-destination=stdout"),
    ],
}
# Of the flags in a project's own script, those that would wait, write files, or hide tests.
_WITH_VALUE = re.compile(r"--(?:reporters?|outputFile|test-reporter(?:-destination)?)(?:[=.].*)?")
_UNWANTED = re.compile(
    r"--(?:watch(?:All)?|coverage\S*|collectCoverage|bail|ui|update\w*|ci|json|run|test"
    r"|onlyChanged|passWithNoTests)(?:=.*)?|-[uo]|run|watch"
)
_PYTHON_TEST = re.compile(r"(?:^|/)(?:test_[^/]*|[^/]*_test|conftest)\.py$")


@dataclass(frozen=True)
class Tool:
    name: str
    command: list[str]
    env: dict[str, str] = field(default_factory=dict)
    protect: list[str] = field(default_factory=list)


class Project:
    """A folder in a git repository."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        listed = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        self._files = [p for p in split(listed) if not re.search("node_modules/|site-packages/", p)]
        self._package = self._read_package()

    def runners(self) -> Iterator[Tool]:
        if self._uses_pytest():
            # So that the tests import this tree, whether or not it is installed.
            path = "src" if any(re.match(r"src/.*\.py$", p) for p in self._files) else "."
            path = path if path == "." else os.pathsep.join([path, "."])
            command = [self._python_tool("pytest"), "--junitxml={report}"]
            yield Tool("pytest", command, {"PYTHONPATH": path})
        if runner := self._js_runner():
            yield runner
        if self._has("go.mod"):
            yield Tool("go", ["sh", "-c", 'go test -json ./... > "$0"', "{report}"])

    def linters(self) -> Iterator[Tool]:
        if (own := self._has("ruff.toml", ".ruff.toml")) or self._says(r"^\[tool\.ruff\b"):
            command = [self._python_tool("ruff"), "check", "--no-fix", "--no-cache"]
            yield Tool("ruff", command, protect=["ruff.toml", ".ruff.toml"] if own else [])
        elif (own := self._has(".flake8")) or self._says(r"^\[flake8\]"):
            yield Tool("flake8", [self._python_tool("flake8")], protect=own)
        if (own := self._has("eslint.config.*", ".eslintrc*")) or "eslintConfig" in self._package:
            yield Tool("eslint", [*self._node_tool("eslint"), "."], protect=own)
        elif own := self._has("biome.json*"):
            yield Tool("biome", [*self._node_tool("biome"), "lint"], protect=own)
        if own := self._has(".golangci.*"):
            yield Tool("golangci-lint", ["golangci-lint", "run"], protect=own)

    def _has(self, *globs: str) -> list[str]:
        return sorted(file.name for glob in globs for file in self._folder.glob(glob))

    def _says(self, pattern: str) -> bool:
        files = self._has("pyproject.toml", "setup.cfg", "tox.ini")
        texts = (decode(read_bytes(self._folder / name), "replace") for name in files)
        return any(re.search(pattern, text, re.MULTILINE) for text in texts)

    def _uses_pytest(self) -> bool:
        if self._has("pytest.ini", "pytest.toml") or self._says(r"^\[(?:tool[.:])?pytest\b"):
            return True
        # A stray script in a project of another language is no suite.
        other = self._has("package.json", "go.mod") and not self._has("pyproject.toml", "setup.*")
        return not other and any(map(_PYTHON_TEST.search, self._files))

    def _python_tool(self, name: str) -> str:
        """The project's own environment comes first: a hook may run where that is not active."""
        for folder in (".venv/bin", "venv/bin", ".venv/Scripts", "venv/Scripts"):
            if shutil.which(name, path=self._folder / folder):
                return f"{folder}/{name}"
        beside = shutil.which(name, path=os.path.dirname(sys.executable))
        return beside if beside and not shutil.which(name) else name

    def _node_tool(self, name: str) -> list[str]:
        own = f"node_modules/.bin/{name}"
        return [own] if (self._folder / own).exists() else ["npx", "--no-install", name]

    def _read_package(self) -> dict[str, Any]:
        if not (file := self._folder / "package.json").is_file():
            return {}
        try:
            return dict(json.loads(read_text(file)))
        except (ValueError, TypeError) as error:
            raise InputError(f"{file} is not a JSON object: {error}.") from None

    def _table(self, key: str) -> dict[str, Any]:
        return table if isinstance(table := self._package.get(key), dict) else {}

    def _js_runner(self) -> Tool | None:
        scripts = self._table("scripts")
        names = sorted((n for n in scripts if re.search("test|unit", n)), key=len)
        for step in (s for name in names for s in re.split(r"&&|\|\||[;|]", str(scripts[name]))):
            if found := self._from_script(step):
                return found
        declared = self._table("dependencies") | self._table("devDependencies")
        for name in ("vitest", "jest"):
            if name in declared or name in self._package or self._has(f"{name}.config.*"):
                return self._js_tool(name, [], {})
        tests = (p for p in self._files if re.search(r"test.*\.[cm]?[jt]s$", p))
        files = (self._folder / path for path in tests)
        if any(file.is_file() and b"node:test" in file.read_bytes() for file in files):
            return self._js_tool("node:test", [], {})
        return None

    def _from_script(self, step: str) -> Tool | None:
        """The runner in one command of a script, with the variables and arguments that it has."""
        try:
            words = shlex.split(step)
        except ValueError:
            return None
        for at, word in enumerate(words):
            name = re.sub(r".*/|\.m?js$", "", word)
            name = "node:test" if name == "node" and "--test" in words[at:] else name
            if name in _JS_FLAGS:
                env = dict(w.split("=", 1) for w in words[:at] if re.match(r"\w+=", w))
                if "node" in words[:at] and (flags := words[words.index("node") + 1 : at]):
                    env["NODE_OPTIONS"] = " ".join(flags)
                return self._js_tool(name, _wanted(words[at + 1 :]), env)
        return None

    def _js_tool(self, name: str, arguments: list[str], env: dict[str, str]) -> Tool:
        if name != "node:test":
            program = self._node_tool(name) + ["run"] * (name == "vitest")
            return Tool(name, [*program, *_JS_FLAGS[name], *arguments], env)
        command = ["node", *_JS_FLAGS[name], *arguments]
        if any("*" in word and "**" not in word for word in arguments):  # Node 20 expands no glob.
            globbed = (w if re.fullmatch(r"[\w./*-]+", w) else shlex.quote(w) for w in command)
            command = ["sh", "-c", " ".join(globbed)]
        return Tool(name, command, env)


def _wanted(arguments: list[str]) -> list[str]:
    kept, words = [], iter(arguments)
    for word in words:
        if _WITH_VALUE.fullmatch(word):
            if "=" not in word:
                next(words, None)
        elif not _UNWANTED.fullmatch(word):
            kept.append(word)
    return kept
