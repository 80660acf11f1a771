"""Runs as the tests' Python starts, since this folder is put first on its PYTHONPATH.

In a scratch copy, it redirects imports to the copy, because an editable install names the work tree
by its absolute path. If lines are measured, it starts the recorder before any of the project is
imported. This file must work on Python 3.7.
"""

from __future__ import annotations

import contextlib
import importlib.machinery
import importlib.util
import json
import os
import sys
from typing import Any

PLACES = json.loads(os.environ.get("INVARIANT_SCRATCH", "null"))
LINES = os.environ.get("INVARIANT_LINES")


def moved(path: str) -> str | None:
    """The same place in the copy, or None if the path is not part of the project."""
    real = os.path.join(os.path.realpath(path), "")
    if not real.startswith(PLACES["root"]) or real.startswith(tuple(PLACES["shared"])):
        return None
    return os.path.normpath(str(PLACES["copy"]) + real[len(PLACES["root"]) :])


def path_hook(path: str) -> Any:
    """For a folder that joins sys.path later."""
    twin = moved(path)
    if twin is None:
        raise ImportError
    machinery = importlib.machinery
    return machinery.FileFinder(
        twin,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    )


class Finder:
    """For installs that bring a finder of their own, or a link."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec = None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)
                if spec:
                    break
        twin = spec and spec.has_location and spec.origin and moved(spec.origin)
        if not twin:
            return spec
        if not os.path.exists(twin):
            raise ModuleNotFoundError("No module named " + repr(name), name=name)
        return importlib.util.spec_from_file_location(name, twin)


def turn_imports() -> None:
    sys.path[:] = [moved(entry) or entry for entry in sys.path]
    sys.path_hooks.insert(0, path_hook)
    sys.path_importer_cache.clear()
    sys.meta_path.insert(0, Finder())
    with open(PLACES["mark"], "w"):
        pass


def start() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    if LINES:
        # The tests must run in any case. That nothing was recorded is noticed afterwards.
        with contextlib.suppress(Exception):
            importlib.import_module("invariant_lines").Recorder(LINES).listen()
    if PLACES:
        turn_imports()
    # This file stands in front of the one that would have run.
    hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if hidden and hidden.loader:
        hidden.loader.exec_module(importlib.util.module_from_spec(hidden))


if __name__ == "sitecustomize":
    start()
