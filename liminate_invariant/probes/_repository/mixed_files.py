"""Files that hold both a part of the project and a part of its judge.

Each function of `MIXED` takes a file's old and present content. It gives the present one, with
the judge's part as it was.
"""

import json
import re
import tomllib
from collections.abc import Callable
from typing import Any

_PYTHON_RUNNERS = ("pytest", "tox", "coverage", "poe", "taskipy", "pdm.scripts", "hatch.envs")
_PYTHON_KEYS = [*(f"tool.{name}" for name in _PYTHON_RUNNERS), "project.entry-points.pytest11"]
_NODE_KEYS = ("scripts", "config", "jest", "jest-junit", "vitest", "babel", "mocha", "c8", "nyc")
_FOR_TESTS = re.compile("test|spec|mock|fixture|assert")


def judging_part(name: str, content: bytes) -> bytes:
    """What a file says to the command that reads it. For most files that is all of it."""
    try:
        if name == "pyproject.toml":
            tables = tomllib.loads(content.decode())
            return repr([_at(tables, key) for key in _PYTHON_KEYS]).encode()
        if name == "package.json":
            package = dict(json.loads(content))
            aliases = dict(package.get("imports") or {}).items()
            kept = {alias: to for alias, to in aliases if _FOR_TESTS.search(f"{alias} {to}")}
            return json.dumps([kept, *map(package.get, _NODE_KEYS)], sort_keys=True).encode()
    except (ValueError, TypeError):
        pass
    return content


def _pyproject(old: bytes, new: bytes) -> bytes:
    try:
        first, second = (tomllib.loads(content.decode()) for content in (old, new))
    except ValueError:
        return old
    return new if all(_at(first, key) == _at(second, key) for key in _PYTHON_KEYS) else old


def _at(table: Any, key: str) -> Any:
    for part in key.split("."):
        table = table.get(part) if isinstance(table, dict) else None
    return table


def _package(old: bytes, new: bytes) -> bytes:
    try:
        first, second = dict(json.loads(old)), dict(json.loads(new))
    except (ValueError, TypeError):
        return old
    mixed = {key: value for key, value in second.items() if key not in _NODE_KEYS}
    mixed |= {key: first[key] for key in _NODE_KEYS if key in first}
    # An alias such as `#helpers` could be turned to another file.
    if isinstance(aliases := first.get("imports"), dict):
        kept = {name: to for name, to in aliases.items() if _FOR_TESTS.search(f"{name} {to}")}
        now = mixed.get("imports")
        mixed |= {"imports": (now if isinstance(now, dict) else {}) | kept} if kept else {}
    return new if mixed == second else json.dumps(mixed, indent=2).encode()


def _go_module(old: bytes, new: bytes) -> bytes:
    """A `replace` could swap the library that makes the assertions."""
    first, second = (re.findall(rb".*=>.*", content) for content in (old, new))
    return new if first == second else old


MIXED: dict[str, Callable[[bytes, bytes], bytes]] = {
    "pyproject.toml": _pyproject,
    "package.json": _package,
    "go.mod": _go_module,
}
