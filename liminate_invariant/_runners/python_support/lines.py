"""Lends coverage.py to the tests' Python, and reads what `invariant_lines` recorded there."""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any

from ..._worktree.dependencies import program
from ..._worktree.scratch import STARTUP
from ..base import NotMeasured
from ..command import Command
from ..project import Project
from .commands import PYTHON
from .environment import with_environment

_VARIABLE = "INVARIANT_LINES"
_NOTHING = (
    "The tests' Python recorded no lines. The test command must keep PYTHONPATH and "
    f"{_VARIABLE}, and Python must exit normally and run without -I, -E or -S."
)


def why_unmeasurable(project: Project) -> str:
    """Return the reason if the project's Python is known to be too old, and otherwise "".

    A test run may still find that lines cannot be measured.
    """
    version = _version_of(Command([], {}, None, project.folder, "", project.folder))
    return _too_old() if version and version < _oldest_python() else ""


def needs_a_tracer(command: Command) -> bool:
    """Before Python 3.12, measuring any file slows down all code."""
    return _version_of(command) == (3, 11)


def _version_of(command: Command) -> tuple[int, ...]:
    """Return the version of the Python that the command is likely to start, or () if unknown."""
    command = with_environment(command)
    is_python = command.argv and os.path.basename(command.argv[0]).startswith("python")
    name = command.argv[0] if is_python else PYTHON
    python = program(name, command.folder, {"PATH": command.variable("PATH")})
    if python is None:
        return ()
    try:
        done = subprocess.run([python, "-V"], capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return ()
    return _version_in(done.stdout)


def recording(command: Command, folder: Path) -> Command:
    files = _measured(command)
    records = folder / "python"
    if not files or records.exists():
        return command
    records.mkdir()
    distribution = importlib.metadata.distribution("coverage")
    package = Path(str(distribution.locate_file("coverage")))
    # A process can initialise coverage.py's C extension only once from a given file. The project
    # may load this same file, so we load a copy.
    for tracer in package.glob("tracer.*"):
        shutil.copy(tracer, records)
    request = {
        "files": list(files),
        "coverage": [str(records), str(package)],
        "oldest": _oldest_python(),
        "too_old": _too_old(),
    }
    (records / "request.json").write_text(json.dumps(request), encoding="utf-8")
    searched = command.variable("PYTHONPATH").split(os.pathsep)
    if str(STARTUP) not in searched:
        others = [path for path in searched if path]
        command = command.with_variable("PYTHONPATH", os.pathsep.join([str(STARTUP), *others]))
    return command.with_variable(_VARIABLE, str(records))


def unrun_in(command: Command, folder: Path) -> dict[str, list[int]]:
    files = _measured(command)
    if not files:
        return {}
    records = _records(folder / "python")
    ran: dict[str, set[int]] = defaultdict(set)
    statements: dict[str, list[list[int]]] = {}
    for record in records:
        # If a process that a test started could not be measured, its lines merely count as unrun.
        if record.get("fault") and record.get("tests"):
            raise NotMeasured(command.plain(record["fault"]))
        if "ran" in record:
            ran[record["file"]].update(record["ran"])
        if "statements" in record:
            statements[record["file"]] = record["statements"]
    if not any(record.get("tests") for record in records):
        raise NotMeasured(_NOTHING)
    unrun = {}
    for file, found in statements.items():
        missed = []
        for lines in found:
            if ran[file].isdisjoint(lines):
                missed += lines
        unrun[files[file]] = sorted(missed)
    return unrun


def _measured(command: Command) -> dict[str, str]:
    """The measured Python files, by their real paths."""
    paths = [path for path in command.measured if path.endswith(".py")]
    return {os.path.realpath(command.root / path): path for path in paths}


def _records(folder: Path) -> list[dict[str, Any]]:
    records = []
    for file in sorted(folder.glob("*.jsonl")):
        # A process that was killed, or still runs, may have left its last line unfinished.
        *lines, _ = file.read_bytes().split(b"\n")
        try:
            records += [json.loads(line) for line in lines]
        except ValueError:
            raise NotMeasured("The record of the lines that the tests ran is damaged.") from None
    return records


def _oldest_python() -> tuple[int, ...]:
    return _version_in(importlib.metadata.metadata("coverage")["Requires-Python"])


def _too_old() -> str:
    oldest = ".".join(map(str, _oldest_python()))
    return f"To measure lines, coverage.py needs the tests to run with Python {oldest} or later."


def _version_in(text: str) -> tuple[int, ...]:
    found = re.search(r"(\d+)\.(\d+)", text)
    return tuple(map(int, found.groups())) if found else ()
