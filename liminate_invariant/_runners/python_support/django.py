"""Finds Django's settings, which are Python files among the code but decide how it is tested."""

import posixpath
import re

from ..project import Project
from .packaging import escaped

_NAMING = re.compile(
    r"(?:^|/)(?:manage\.py|runtests\.py|conftest\.py|[aw]sgi\.py|\.?pytest\.(?:ini|toml)|tox\.ini"
    r"|setup\.cfg|pyproject\.toml|Makefile|invariant\.toml)$"
)
_MODULE = re.compile(r"""(?:DJANGO_SETTINGS_MODULE|--ds|--settings)["'\]\s,:?=]+(\w[\w.]*)""")
_STAR_IMPORT = re.compile(r"^\s*from (\.*)([\w.]+) import \*", re.MULTILINE)


def settings_patterns(project: Project) -> list[str]:
    modules = {}
    for path in project.files:
        if path.endswith(".py"):
            modules[re.sub(r"(?:/__init__)?\.py$", "", path)] = path

    def named(name: str) -> list[str]:
        ending = "/" + name.replace(".", "/")
        return [module for module in modules if f"/{module}".endswith(ending)]

    waiting = []
    for path in filter(_NAMING.search, project.files):
        for name in _MODULE.findall(project.text(path)):
            waiting += named(name)
    found = set()
    while waiting:
        module = waiting.pop()
        if module in found or module not in modules:
            continue
        found.add(module)
        for dots, name in _STAR_IMPORT.findall(project.text(modules[module])):
            if dots:
                near = posixpath.join(modules[module], *[".."] * len(dots), *name.split("."))
                waiting.append(posixpath.normpath(near))
            else:
                waiting += named(name)
    patterns = set()
    for module in map(escaped, found):
        folder = posixpath.dirname(module)
        if "settings" in posixpath.basename(folder):
            patterns.add(f"/{folder}/**")
        else:
            # A new package of the same name would be imported in the module's place.
            patterns |= {f"/{module}.py", f"/{module}/**"}
            patterns.add(posixpath.join("/", folder, "*settings*.py"))
    return sorted(patterns)
