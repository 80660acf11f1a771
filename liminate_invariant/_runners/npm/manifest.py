"""Reads a package.json, and finds the workspaces that it names."""

import fnmatch
import json
import posixpath
import re
from typing import Any

from ..._models.errors import InputError
from ..._worktree.paths import patterns
from ..project import Project

Manifest = dict[str, Any]

TEST_PATH = re.compile(
    r"(?i)(?:^|[/#._-])(?:tests?|testing|specs?|e2e|mocks?|fixtures?)(?:$|[/._-])"
)
_STARTS_SCRIPTS = re.compile(r"\b(?:npm|pnpm|yarn|run-[sp]|node --run)\b")


def package_json(project: Project, folder: str = "") -> Manifest:
    """Read a folder's package.json, or {} if it has none. `folder` is empty, or ends in a slash."""
    path = f"{folder}package.json"
    if project.read(path) is None:
        return {}
    try:
        return dict(json.loads(project.text(path)))
    except (ValueError, TypeError) as error:
        raise InputError(f"{project.folder / path} is not a JSON object: {error}.") from None


def parsed(content: bytes | str | None) -> Manifest | None:
    """Parse a manifest. Return None if it is not a JSON object."""
    try:
        value = json.loads(content or "")
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def table(manifest: Manifest, key: str) -> Manifest:
    value = manifest.get(key)
    return value if isinstance(value, dict) else {}


def texts(value: object) -> list[str]:
    """The strings among the values, at any depth."""
    if isinstance(value, str):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        found = []
        for item in value:
            found += texts(item)
        return found
    return []


def entry_points(manifest: Manifest) -> list[str]:
    named = texts([manifest.get(key) for key in ("main", "module", "exports", "bin")])
    return [posixpath.normpath(path) for path in named if not path.endswith(".json")]


def scripts_started_in(line: str, scripts: Manifest) -> list[str]:
    """The names of the scripts that a shell's line may start."""
    names = []
    for step in re.split(r"[;&|]", line):
        launcher = _STARTS_SCRIPTS.search(step)
        if launcher:
            for word in re.findall(r"[\w:*./-]+", step[launcher.end() :]):
                names += fnmatch.filter(scripts, word)
    return names


def scripts_started_by(names: list[str], scripts: Manifest) -> Manifest:
    """These scripts, their `pre` and `post` scripts, and all that those call in turn."""
    found = {}
    waiting = list(names)
    while waiting:
        name = waiting.pop()
        if name in found or name not in scripts:
            continue
        found[name] = scripts[name]
        waiting += [f"pre{name}", f"post{name}"]
        waiting += scripts_started_in(str(scripts[name]), scripts)
    return found


def workspaces(project: Project) -> list[str]:
    """Their folders, each with a closing slash."""
    declared = (parsed(project.read("package.json")) or {}).get("workspaces")
    if isinstance(declared, dict):
        declared = declared.get("packages")
    globs = texts(declared)
    listed = re.search(r"(?ms)^packages:(.*?)(?=^\w|\Z)", project.text("pnpm-workspace.yaml"))
    if listed:
        globs += re.findall(r"""(?m)^\s*-\s*['"]?([^'"\s]+)""", listed[1])
    lines = []
    for glob in globs:
        sign = "!" if glob.startswith("!") else ""
        lines.append(f"{sign}/{posixpath.normpath(glob.removeprefix('!'))}/package.json")
    wanted = patterns(lines)
    manifests = (path for path in project.files if path.endswith("/package.json"))
    return sorted(path.removesuffix("package.json") for path in wanted.match_files(manifests))
