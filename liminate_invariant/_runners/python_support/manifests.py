"""Tells apart the changes to a project's packaging files."""

import ast
import posixpath
import re
import tomllib
from typing import Any

from ..tables import at, mapping, toml
from .files import ini, setup_arguments

_ABOUT = (
    *("name", "version", "description", "readme", "keywords", "classifiers", "scripts"),
    *("authors", "maintainers", "license", "license-files", "urls"),
)
# The keys of a pyproject.toml that neither judge the code nor ask for a dependency.
_PACKAGING = (
    *(f"project.{key}" for key in _ABOUT),
    *(f"tool.poetry.{key}" for key in (*_ABOUT, "packages", "include")),
    *(f"tool.setuptools.{key}" for key in ("packages", "py-modules", "package-data")),
    "tool.hatch.build.targets.wheel.packages",
    "tool.pdm.build.includes",
)
_DEPENDENCIES = (
    *("project.dependencies", "project.optional-dependencies", "project.requires-python"),
    *("dependency-groups", "build-system.requires", "tool.uv", "tool.pixi", "tool.hatch.envs"),
    *("tool.poetry.dependencies", "tool.poetry.dev-dependencies", "tool.poetry.group"),
    *("tool.poetry.extras", "tool.poetry.source", "tool.pdm.dev-dependencies"),
    *("tool.pdm.resolution", "tool.setuptools.dynamic.dependencies"),
    "tool.setuptools.dynamic.optional-dependencies",
)
_REQUIRES = re.compile(r".*_requires?$|deps$|extras$|dependency_groups$|\*\*$")
_LISTS = re.compile(
    r"(?:requirements|constraints).*\.(?:txt|in)$|\.lock$"
    r"|(?:^|/)(?:Pipfile|pylock\.[^/]*toml|environment[^/]*\.ya?ml|\.python-version)$"
)


def only_names_source(path: str, old: bytes, new: bytes) -> bool:
    """Whether a change to a file does no more than describe the project or list its source."""
    if posixpath.basename(path) != "pyproject.toml" or not old:
        return False
    try:
        first = tomllib.loads(old.decode())
        second = tomllib.loads(new.decode())
    except ValueError:
        return False
    for key in _PACKAGING:
        _remove(first, key)
        _remove(second, key)
    return first == second


def _remove(table: dict[str, Any], path: str) -> None:
    key, _, rest = path.partition(".")
    if rest:
        _remove(mapping(table.get(key)), rest)
    if not rest or table.get(key) == {}:
        table.pop(key, None)


def asks_for_other_packages(path: str, old: bytes, new: bytes) -> bool:
    if _LISTS.search(path):
        return old != new
    name = posixpath.basename(path)
    first = _asked(name, old.decode(errors="replace"))
    second = _asked(name, new.decode(errors="replace"))
    return first != second


def _asked(name: str, text: str) -> object:
    if name == "pyproject.toml":
        table = toml(text)
        return [at(table, key) or None for key in _DEPENDENCIES]
    if name in ("setup.cfg", "tox.ini"):
        lists = {}
        for section, options in ini(text).items():
            for key, value in options.items():
                if section == "options.extras_require" or _REQUIRES.match(key):
                    lists[section, key] = value.split()
        return lists
    if name == "setup.py":
        asked = {key: value for key, value in setup_arguments(text).items() if _REQUIRES.match(key)}
        # What is computed could depend on any line of the script.
        if any(isinstance(value, ast.AST) for value in asked.values()):
            return text
        return asked
    return None
