"""Finds what a setting names: the Python object of `MODULE:NAME`, or a command and its program."""

import functools
import importlib
import importlib.util
import os
import re
import shlex
import shutil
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
        base, by_path = folder or Path.cwd(), where.endswith(".py")
        found: Any = _import_file(base / where) if by_path else _import_module(where, base)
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
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
    return f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""


_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.DOTALL)
_OPERATOR = re.compile(r"[|&;<>]+|[*\n]|(?<!\S)~")
_EXPANSION = re.compile(r"`|\$[({?]|\$\w+")
# On Windows a backslash is part of a path, unless it stands before a quote or a line's end.
_WINDOWS_PART = re.compile(r"""'[^']*'|"(?:\\"|[^"])*"|\\"|\\\n|\\""")
_BACKSLASH = re.compile(r'\\(?!["\n])')
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")


def split_command(flag: str, command: str | list[str]) -> list[str]:
    """The arguments of a command typed as one string. No shell ever sees it."""
    if isinstance(command, list):
        return command
    if sys.platform == "win32":
        command = _WINDOWS_PART.sub(
            lambda m: m[0] if m[0][0] == "'" else _BACKSLASH.sub(r"\\\\", m[0]), command
        )
    # shlex would keep a continued line's break as an argument.
    command = _QUOTED.sub(lambda m: "" if m[0] == "\\\n" else m[0], command).strip()
    try:
        argv = shlex.split(command)
    except ValueError as error:
        raise InputError(f"{flag}: cannot split {command!r}: {str(error).lower()}.") from None
    if not argv or not argv[0]:
        raise InputError(f"{flag}: the command is empty.")
    if "\xa0" in _QUOTED.sub("-", command):  # As one word, `-e file` makes `test` pass.
        raise InputError(f"{flag}: {command!r} holds a no-break space. Type a plain one.")
    if needs_shell := _shell_syntax(command):
        raise InputError(
            f"{flag}: {needs_shell[0]!r} needs a shell, and commands run without one.\n"
            f"hint: put it in single quotes, or write: sh -c {shlex.quote(command)}"
        )
    return argv


def _shell_syntax(command: str) -> re.Match[str] | None:
    """Taken as plain arguments, `true && false`, `test -n "$KEY"` and `test ! -e *.rej` pass."""
    bare = _QUOTED.sub("-", command)
    expanded = _QUOTED.sub(lambda m: m[0] if m[0].startswith('"') else "-", command)
    return _OPERATOR.search(bare) or _EXPANSION.search(expanded) or _ASSIGNMENT.match(command)


def find_command(flag: str, command: str | list[str], cwd: Path) -> list[str]:
    """The command's arguments, once its program is known to be there."""
    argv = split_command(flag, command)
    if not os.path.dirname(argv[0]):
        if shutil.which(argv[0]) is None:
            raise InputError(f"{flag}: there is no program {argv[0]!r} on the PATH.")
    elif shutil.which(program := cwd / argv[0]) is None:
        raise InputError(f"{flag}: {program} is not an executable file.")
    return argv


def split_pair(flag: str, form: str, given: str) -> tuple[str, str]:
    """The two sides of an argument such as `NAME=CMD`."""
    name, _, value = (part.strip() for part in given.partition("="))
    if not name or not value:
        raise InputError(f"{flag} takes {form}, not {given!r}.")
    return name, value
