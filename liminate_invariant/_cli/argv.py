"""Turns a command typed as one string into arguments. No shell ever sees it."""

import re
import shlex

from .exits import InputError

_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.DOTALL)
_OPERATOR = re.compile(r"[|&;<>]+|[*\n]|(?<!\S)~")
_EXPANSION = re.compile(r"`|\$[({?]|\$\w+")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")


def split_command(flag: str, command: str) -> list[str]:
    # shlex would keep a continued line's break as an argument.
    command = _QUOTED.sub(lambda m: "" if m[0] == "\\\n" else m[0], command).strip()
    try:
        argv = shlex.split(command)
    except ValueError as error:
        raise InputError(f"{flag}: cannot split {command!r}: {str(error).lower()}.") from None
    if not argv or not argv[0]:
        raise InputError(f"{flag}: the command is empty.")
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
