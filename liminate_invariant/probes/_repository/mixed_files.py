"""Files that hold both a part of the project and a part of its judge."""

import json
import re
import tomllib

from ..._runners.tables import at

_PYTHON_RUNNERS = ("pytest", "tox", "coverage", "poe", "taskipy", "pdm.scripts", "hatch.envs")
_PYTHON_KEYS = [*(f"tool.{name}" for name in _PYTHON_RUNNERS), "project.entry-points.pytest11"]
_NODE_KEYS = ("scripts", "config", "jest", "jest-junit", "vitest", "babel", "mocha", "c8", "nyc")
_FOR_TESTS = re.compile("test|spec|mock|fixture|assert")


def judging_part(name: str, content: bytes) -> bytes:
    """Return the part of a file that affects how tests run. For most files that is all of it."""
    try:
        if name == "pyproject.toml":
            tables = tomllib.loads(content.decode())
            return repr([at(tables, key) for key in _PYTHON_KEYS]).encode()
        if name == "package.json":
            package = dict(json.loads(content))
            aliases = dict(package.get("imports") or {}).items()
            kept = {alias: to for alias, to in aliases if _FOR_TESTS.search(f"{alias} {to}")}
            return json.dumps([kept, *map(package.get, _NODE_KEYS)], sort_keys=True).encode()
    except (ValueError, TypeError):
        pass
    return content
