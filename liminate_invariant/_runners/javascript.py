"""What JavaScript's test runners have in common: package.json, and its scripts."""

import json
import posixpath
import re
import shlex
from collections.abc import Sequence
from typing import Any

from .._models.errors import InputError
from .._worktree.paths import parents
from .base import MAX_SELECTED, Runner
from .command import Command
from .project import Package, Project, Tool
from .results import Run, Test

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
# The keys of a package.json that only name the source.
_PACKAGING = ("version", "main", "module", "exports", "bin", "types", "files")


class JavaScriptRunner(Runner):
    suffixes: tuple[str, ...] = (
        *(".js", ".jsx", ".cjs", ".mjs", ".ts", ".tsx", ".cts", ".mts", ".vue", ".svelte"),
    )

    def commands(self, project: Project) -> list[Tool]:
        tool = _tool_of(project)
        return [tool] if tool and tool.name.partition(":")[0] == self.name else []

    def package_of(self, path: str, project: Project) -> Package | None:
        for folder in reversed(parents(path)):
            if project.read(f"{folder}package.json") is not None:
                name = re.search(r'"name"\s*:\s*"([^"]+)"', project.text(f"{folder}package.json"))
                if folder and name:
                    return Package(folder, rf"""['"]{re.escape(name[1])}['"/]""")
                return Package(folder, None)
        return None

    def with_new_packaging(self, path: str, old: bytes, new: bytes) -> bytes:
        if posixpath.basename(path) != "package.json":
            return old
        try:
            first, second = dict(json.loads(old)), dict(json.loads(new))
        except (ValueError, TypeError):
            return old
        mixed = {key: value for key, value in first.items() if key not in _PACKAGING}
        mixed |= {key: second[key] for key in _PACKAGING if key in second}
        if mixed == first:
            return old
        return new if mixed == second else json.dumps(mixed, indent=2).encode()

    def changes_dependencies(self, path: str, old: bytes, new: bytes) -> bool:
        return posixpath.basename(path) in ("package-lock.json", "yarn.lock", "pnpm-lock.yaml")

    def select(self, command: Command, tests: Sequence[Test], like: Run) -> Command | None:
        if len(tests) > MAX_SELECTED or any(test.whole for test in tests):
            return None
        if not self.is_named_in(command.argv) or "--" in command.argv[2:]:
            return None
        plain = ["--coverage=false"] if like.coverage else []
        return command.with_words(f"--testNamePattern={title_pattern(tests)}", *plain)

    def stands_for(self, whole: str, key: str) -> bool | None:
        return key.startswith((f"{whole}::", f"{whole}.", f"{whole} > "))


def title_pattern(tests: Sequence[Test]) -> str:
    titles = (re.sub(r"[][\\^$.*+?(){}|/]", r"\\\g<0>", test.name) for test in tests)
    return f"({'|'.join(sorted(titles))})$".replace(" > ", " (> )?")


def node_tool(project: Project, name: str) -> list[str]:
    own = f"node_modules/.bin/{name}"
    return [own] if (project.folder / own).exists() else ["npx", "--no-install", name]


def package_json(project: Project) -> dict[str, Any]:
    if project.read("package.json") is None:
        return {}
    try:
        return dict(json.loads(project.text("package.json")))
    except (ValueError, TypeError) as error:
        file = project.folder / "package.json"
        raise InputError(f"{file} is not a JSON object: {error}.") from None


def _table(project: Project, key: str) -> dict[str, Any]:
    return table if isinstance(table := package_json(project).get(key), dict) else {}


def _tool_of(project: Project) -> Tool | None:
    scripts = _table(project, "scripts")
    names = sorted((n for n in scripts if re.search("test|unit", n)), key=len)
    for step in (s for name in names for s in re.split(r"&&|\|\||[;|]", str(scripts[name]))):
        if found := _from_script(project, step):
            return found
    declared = _table(project, "dependencies") | _table(project, "devDependencies")
    for name in ("vitest", "jest"):
        if name in declared or name in package_json(project) or project.has(f"{name}.config.*"):
            return _js_tool(project, name, [], {})
    tests = (p for p in project.files if re.search(r"test.*\.[cm]?[jt]s$", p))
    files = (project.folder / path for path in tests)
    if any(file.is_file() and b"node:test" in file.read_bytes() for file in files):
        return _js_tool(project, "node:test", [], {})
    return None


def _from_script(project: Project, step: str) -> Tool | None:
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
            return _js_tool(project, name, _wanted(words[at + 1 :]), env)
    return None


def _js_tool(project: Project, name: str, arguments: list[str], env: dict[str, str]) -> Tool:
    if name != "node:test":
        program = node_tool(project, name) + ["run"] * (name == "vitest")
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
