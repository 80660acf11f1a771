"""Recognises a project's test runners and linters, and gives the command for each."""

from collections.abc import Iterator

from .._runners.javascript import node_tool, package_json
from .._runners.known import RUNNERS
from .._runners.project import Project, Tool
from .._runners.python import python_tool, says


def test_commands(project: Project) -> Iterator[Tool]:
    for runner in RUNNERS:
        yield from runner.commands(project)


def linters(project: Project) -> Iterator[Tool]:
    if (own := project.has("ruff.toml", ".ruff.toml")) or says(project, r"^\[tool\.ruff\b"):
        command = [python_tool(project, "ruff"), "check", "--no-fix", "--no-cache"]
        yield Tool("ruff", command, protect=["ruff.toml", ".ruff.toml"] if own else [])
    elif (own := project.has(".flake8")) or says(project, r"^\[flake8\]"):
        yield Tool("flake8", [python_tool(project, "flake8")], protect=own)
    if (own := project.has("eslint.config.*", ".eslintrc*")) or "eslintConfig" in package_json(
        project
    ):
        yield Tool("eslint", [*node_tool(project, "eslint"), "."], protect=own)
    elif own := project.has("biome.json*"):
        yield Tool("biome", [*node_tool(project, "biome"), "lint"], protect=own)
    if own := project.has(".golangci.*"):
        yield Tool("golangci-lint", ["golangci-lint", "run"], protect=own)
