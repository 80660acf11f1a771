"""Finds the Python function that `MODULE:NAME` names."""

import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from .._models.errors import did_you_mean
from .._models.reports import ErrorInfo
from .exits import InputError


def load_object(flag: str, reference: str) -> Any:
    """`MODULE` is a dotted name, looked for in the current folder first, or a `.py` file."""
    where, _, name = reference.rpartition(":")
    if not where or not name:
        raise InputError(f"{flag} takes MODULE:NAME, such as agents:fix, not {reference!r}.")
    try:
        found: Any = _import_file(Path(where)) if where.endswith(".py") else _import_module(where)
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


def _import_module(name: str) -> ModuleType:
    _look_in(Path.cwd())
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    path = path.resolve(strict=True)
    _look_in(path.parent)
    # An agent and a probe from one file must share its state, however they name it.
    for name in (path.stem, str(path)):
        if getattr(sys.modules.get(name), "__file__", None) == str(path):
            return sys.modules[name]
    name = str(path) if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError("it is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _look_in(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _place(error: BaseException) -> str:
    """The last line of a module's own code that ran, in place of a traceback."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
    return f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
