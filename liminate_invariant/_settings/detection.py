"""Finds the projects in a folder, and their test commands and linters."""

import posixpath
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import replace

from .._runners.project import Project, Tool
from .._worktree.paths import parents

# The files that mark the top of a project, each with its ecosystem.
_MANIFESTS = {
    **dict.fromkeys(["pyproject.toml", "setup.py", "setup.cfg", "manage.py"], "python"),
    **dict.fromkeys(["go.mod", "go.work"], "go"),
    "package.json": "javascript",
    "Cargo.toml": "rust",
    "pom.xml": "java",
}
# A project inside such a folder is an illustration, a test's input, or someone else's.
_NOT_OURS = re.compile(
    r"(?:^|/)(?:\.[^/]+|_*(?:examples?|samples?|demos?|templates?|fixtures?|test-?data|tests?"
    r"|vendor(?:ed)?|third[-_]?party|externals?|docs?|bench(?:es|marks?)?|fuzz)_*)/",
    re.IGNORECASE,
)
_SHARED = ("pyproject.toml", "setup.cfg", "tox.ini")
_ENVIRONMENTS = (".venv/bin", "venv/bin", ".venv/Scripts", "venv/Scripts")


def projects_in(top: Project) -> Iterator[tuple[str, Project]]:
    """Pairs of a folder and its project, outer ones first. A folder is empty or ends in a slash."""
    ecosystems: dict[str, set[str]] = {"": set()}
    for path in top.files:
        ecosystem = _MANIFESTS.get(posixpath.basename(path))
        if ecosystem:
            ecosystems.setdefault(parents(path)[-1], set()).add(ecosystem)
    for folder in sorted(ecosystems):
        if _NOT_OURS.search(folder):
            continue
        # An inner project of the same ecosystem may be a member of this one's workspace.
        inner = (other for other in ecosystems if other != folder and other.startswith(folder))
        foreign = tuple(other for other in inner if not ecosystems[other] & ecosystems[folder])
        yield folder, _part(top, folder, foreign)


def _part(top: Project, folder: str, without: tuple[str, ...]) -> Project:
    paths = (path for path in top.files if path.startswith(folder) and not path.startswith(without))
    return replace(
        top,
        folder=top.folder / folder,
        files=[path.removeprefix(folder) for path in paths],
        read=lambda path: top.read(folder + path),
    )


def linters(project: Project) -> Iterator[Tool]:
    """Type checkers count as linters."""
    yield from _python_linters(project)
    yield from _javascript_linters(project)
    own = project.has(".golangci.*")
    if own:
        yield Tool("golangci-lint", ["golangci-lint", "run"], protect=own)


def _python_linters(project: Project) -> Iterator[Tool]:
    shared = "\n".join(map(project.text, _SHARED))
    own = project.has("ruff.toml", ".ruff.toml")
    if own or re.search(r"(?m)^\[tool\.ruff\b", shared):
        command = _python_command(project, "ruff", "check", "--no-fix", "--no-cache")
        protect = ["ruff.toml", ".ruff.toml"] if own else []
        yield Tool("ruff", command, protect=protect)
    elif project.has(".flake8") or re.search(r"(?m)^\[flake8\]", shared):
        yield Tool("flake8", _python_command(project, "flake8"), protect=project.has(".flake8"))
    own = project.has("mypy.ini", ".mypy.ini")
    texts = "\n".join([*map(project.text, own), shared])
    section = re.search(r"(?ms)^\[(?:tool\.)?mypy\](.*?)(?:^\[|\Z)", texts)
    if section:
        names_files = re.search(r"(?m)^(?:files|packages|modules)\s*=", section[1])
        targets = [] if names_files else ["."]
        command = _python_command(project, "mypy", "--cache-dir=/dev/null", *targets)
        yield Tool("mypy", command, protect=own)


def _python_command(project: Project, *words: str) -> list[str]:
    """A hook may run where the project's environment is not active, and CI may have none."""
    if f'\nname = "{words[0]}"' in project.text("uv.lock") and shutil.which("uv"):
        return ["uv", "run", "--frozen", *words]
    for folder in _ENVIRONMENTS:
        if shutil.which(words[0], path=project.folder / folder):
            # A linked work tree borrows the environment of the main one.
            main = "$(git rev-parse --git-common-dir)/../$(git rev-parse --show-prefix)"
            search = f'PATH="{folder}:$PATH:{main}{folder}"'
            return ["sh", "-c", f"{search}; {shlex.join(words)}"]
    return list(words)


def _javascript_linters(project: Project) -> Iterator[Tool]:
    # npx also finds a tool that a workspace has installed further up.
    npx = ["npx", "--no-install", "--offline"]
    eslint = project.has("eslint.config.*", ".eslintrc*")
    biome = project.has("biome.json*")
    if eslint or '"eslintConfig"' in project.text("package.json"):
        yield Tool("eslint", [*npx, "eslint", "."], protect=eslint)
    elif biome:
        yield Tool("biome", [*npx, "biome", "lint"], protect=biome)
    if not project.has("tsconfig.json"):
        return
    settings = project.text("tsconfig.json")
    parts = ["."]
    # Such a file checks nothing itself, and only lists others.
    if re.search(r'"files"\s*:\s*\[\s*\]', settings) and '"include"' not in settings:
        parts = re.findall(r'"path"\s*:\s*"([^"]+)"', settings)
    writing_nothing = ["--noEmit", "--composite", "false", "--incremental", "false"]
    for part in parts:
        yield Tool("tsc", [*npx, "tsc", "-p", part, *writing_nothing], protect=["tsconfig*.json"])
