"""Turns a command typed as one string into arguments. No shell ever sees it."""

import re
import shlex

from .exits import InputError

_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.DOTALL)
_OPERATOR = re.compile(r"[|&;<>]+|`|\$[({]|\$\w+|\n")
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
    # Passed on as arguments, `true && false` would pass.
    needs_shell = _OPERATOR.search(_QUOTED.sub(" ", command)) or _ASSIGNMENT.match(command)
    if needs_shell:
        raise InputError(
            f"{flag}: {needs_shell[0]!r} needs a shell, and commands run without one.\n"
            f"hint: quote it if it is an argument, or write: sh -c {shlex.quote(command)}"
        )
    return argv
