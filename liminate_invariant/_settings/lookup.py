"""Imports the Python object that a setting names as `MODULE:NAME`."""

import functools
import importlib
import importlib.util
import os
import sys
import traceback
from importlib import machinery
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from .._models.errors import InputError, did_you_mean
from .._models.reports import ErrorInfo


def load_object(flag: str, reference: str, folder: Path | None = None) -> Any:
    """`MODULE` is a dotted name, looked for in the folder first, or a `.py` file in it."""
    where, _, name = reference.rpartition(":")
    if not where or not name:
        raise InputError(f"{flag} takes MODULE:NAME, such as agents:fix, not {reference!r}.")
    try:
        base = folder or Path.cwd()
        found: Any
        if where.endswith(".py"):
            found = _import_file(base / where)
        else:
            found = _import_module(where, base)
        for part in name.split("."):
            if not hasattr(found, part):
                near = did_you_mean(part, (word for word in dir(found) if word[0] != "_"))
                raise InputError(f"{flag}: {where} has no {name!r}.{near}")
            found = getattr(found, part)
    except InputError:
        raise
    except (Exception, SystemExit) as error:  # A module that exits with 0 must not read as a pass.
        raise InputError(
            f"{flag}: cannot import {where}: {ErrorInfo.of(error)}{_place(error)}"
        ) from None
    return found


def _import_module(name: str, folder: Path) -> ModuleType:
    _look_in(folder)
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    path = path.resolve(strict=True)
    _look_in(path.parent)
    # An agent and a probe from one file must share its state, however they name it.
    for name in (path.stem, str(path)):
        if getattr(sys.modules.get(name), "__file__", None) == str(path):
            return sys.modules[name]
    name = str(path) if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path, loader=_FromSource(name, str(path)))
    if spec is None or spec.loader is None:
        raise ImportError("it is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _look_in(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


class _FromSource(machinery.SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


@functools.cache
def distrust_bytecode(folder: Path) -> None:
    """From now on, compile the project's own modules afresh.

    Python takes a file for unchanged if it has the same size, and time to the second. A probe
    would then judge the code as it was.
    """

    def is_own(entry: str) -> bool:
        return Path(entry).resolve().is_relative_to(folder) and "-packages" not in entry

    def finder(entry: str) -> machinery.FileFinder:
        if not (is_own(entry) and os.path.isdir(entry)):
            raise ImportError(entry)  # This passes it on to the next hook.
        return machinery.FileFinder(
            entry,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (_FromSource, machinery.SOURCE_SUFFIXES),
        )

    sys.path_hooks.insert(0, finder)
    for entry in list(filter(is_own, sys.path_importer_cache)):
        del sys.path_importer_cache[entry]


def _place(error: BaseException) -> str:
    """The last line of a module's own code that ran, in place of a traceback."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.name == "<module>":
            return f" ({frame.filename}, line {frame.lineno})"
    return ""
