"""Splits a command that was typed as one text, and finds its program."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from .._models.errors import InputError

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
        command = _WINDOWS_PART.sub(_escape_backslashes, command)
    command = _QUOTED.sub(_drop_continuation, command).strip()
    try:
        argv = shlex.split(command)
    except ValueError as error:
        raise InputError(f"{flag}: cannot split {command!r}: {str(error).lower()}.") from None
    if not argv or not argv[0]:
        raise InputError(f"{flag}: the command is empty.")
    if "\xa0" in _QUOTED.sub("-", command):  # As one word, `-e file` makes `test` pass.
        raise InputError(f"{flag}: {command!r} holds a no-break space. Type a plain one.")
    needs_shell = _shell_syntax(command)
    if needs_shell:
        raise InputError(
            f"{flag}: {needs_shell[0]!r} needs a shell, and commands run without one.\n"
            f"hint: put it in single quotes, or write: sh -c {shlex.quote(command)}"
        )
    return argv


def _escape_backslashes(part: re.Match[str]) -> str:
    if part[0].startswith("'"):
        return part[0]
    return _BACKSLASH.sub(r"\\\\", part[0])


def _drop_continuation(part: re.Match[str]) -> str:
    """shlex would keep a continued line's break as an argument."""
    return "" if part[0] == "\\\n" else part[0]


def _hide_literal(part: re.Match[str]) -> str:
    """A shell expands what stands in double quotes, and nothing else that is quoted."""
    return part[0] if part[0].startswith('"') else "-"


def _shell_syntax(command: str) -> re.Match[str] | None:
    """Taken as plain arguments, `true && false`, `test -n "$KEY"` and `test ! -e *.rej` pass."""
    bare = _QUOTED.sub("-", command)
    expanded = _QUOTED.sub(_hide_literal, command)
    return _OPERATOR.search(bare) or _EXPANSION.search(expanded) or _ASSIGNMENT.match(command)


def find_command(flag: str, command: str | list[str], cwd: Path) -> list[str]:
    """The command's arguments, once its program is known to be there."""
    argv = split_command(flag, command)
    if os.path.dirname(argv[0]):
        program = cwd / argv[0]
        if shutil.which(program) is None:
            raise InputError(f"{flag}: {program} is not an executable file.")
    elif shutil.which(argv[0]) is None:
        raise InputError(f"{flag}: there is no program {argv[0]!r} on the PATH.")
    return argv


def split_pair(flag: str, form: str, given: str) -> tuple[str, str]:
    """The two sides of an argument such as `NAME=CMD`."""
    name, _, value = (part.strip() for part in given.partition("="))
    if not name or not value:
        raise InputError(f"{flag} takes {form}, not {given!r}.")
    return name, value
