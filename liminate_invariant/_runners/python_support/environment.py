"""Finds the project's virtual environment, so that a command need not give its path."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from ..._worktree.paths import parents
from ..command import Command, starts

_BIN = "Scripts" if os.name == "nt" else "bin"


def with_environment(command: Command) -> Command:
    """The project's own environment comes first: a hook may run where that is not active."""
    searched = (command.variable("PATH") or os.defpath).split(os.pathsep)
    home = _in_checkout(command.origin, command.prefix)
    if home is None and not command.variable("VIRTUAL_ENV"):
        home = _of_poetry(command.origin / command.prefix, os.pathsep.join(searched))
        # Poetry names an environment for its project's path, and would give a copy an empty one.
        if home and starts(command.argv, "poetry"):
            command = command.with_variable("VIRTUAL_ENV", str(home))
    if home is None:
        main = _main_checkout(command.origin)
        if main:
            home = _in_checkout(main, command.prefix)
    if home:
        searched.insert(0, str(home / _BIN))
    searched.append(os.path.dirname(sys.executable))
    command = command.with_variable("PATH", os.pathsep.join(dict.fromkeys(searched)))
    # A copy shares the user's environment, and uv would point that at the copy.
    shares = _in_checkout(command.root, command.prefix)
    if command.root != command.origin and (shares or command.variable("UV_PROJECT_ENVIRONMENT")):
        command = command.with_variable("UV_NO_SYNC", "1")
    return command


def _in_checkout(root: Path, prefix: str) -> Path | None:
    for folder in reversed(parents(f"{prefix}file")):
        for name in (".venv", "venv"):
            if os.path.isfile(root / folder / name / "pyvenv.cfg"):
                return root / folder / name
    return None


def _main_checkout(root: Path) -> Path | None:
    """Find the repository's main work tree. Return None unless `root` is a linked one."""
    try:
        own = root / os.fsdecode((root / ".git").read_bytes()).removeprefix("gitdir:").strip()
        common = (own / os.fsdecode((own / "commondir").read_bytes()).strip()).resolve()
    except (OSError, ValueError):
        return None
    return common.parent if common.name == ".git" else None


def _of_poetry(folder: Path, searched: str) -> Path | None:
    if not (folder / "poetry.lock").is_file():
        return None
    program = shutil.which("poetry", path=searched)
    return _ask_poetry(program, folder) if program else None


@functools.cache
def _ask_poetry(program: str, folder: Path) -> Path | None:
    argv = [program, "env", "info", "--path"]
    try:
        done = subprocess.run(
            argv, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=30
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    home = Path(os.fsdecode(done.stdout).strip())
    return home if home.is_absolute() and (home / "pyvenv.cfg").is_file() else None
