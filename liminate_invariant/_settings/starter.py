"""The settings and the contract that `init` writes."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from .._models.errors import InputError
from .._models.probing import ProbeError
from .._runners.project import Project, Tool
from .._storage.writing import write_file
from .._worktree.git import find_root
from .detection import linters, test_commands
from .settings import FILE, PYPROJECT, from_disk, parse_config

CONTRACT = "done.limn"
_LINT_SECONDS = 30

_SETTINGS = f"""\
# How a change to this project is measured. The rules are in the contract.
contract = "{CONTRACT}"
"""
_CHANGES = """
[probes.diff]
kind = "changes"
# The paths that may change, as in a .gitignore. Narrow them, to ["src/**", "tests/**"] say.
allow = ["*", "!.env", "!*.orig", "!*.rej"]
"""
_TESTS_RULE = """\
-- The tests pass, both as they stood before the change and as they stand now.
-- If some are known to fail, write broken in place of failed.
"""
_CHANGES_RULE = f"""
-- Something has changed, and only in the paths that {FILE} allows.
require files of diff is above 0
require outside of diff is 0

-- Turn this on if every change must bring a test that fails without it.
-- require proving of suite is above 0
"""


def write_starter(folder: Path) -> tuple[list[str], list[str]]:
    """The names of the files that were written, and remarks for the user."""
    find_root(folder)
    _check_unset(folder)
    try:
        project = Project.at(folder)
    except ProbeError as error:
        raise InputError(str(error)) from None
    if not (runners := list(test_commands(project))):
        raise InputError(
            "found no tests of pytest, Jest, Vitest, node:test or Go in this folder.\n"
            "hint: any runner that writes JUnit XML will do. See Settings, in the manual."
        )
    settings, contract, remarks = _SETTINGS, _TESTS_RULE, []
    for runner in runners:
        name = "suite" if runner is runners[0] else f"{runner.name.partition(':')[0]}-suite"
        settings += f"\n{_table(name, runner, kind='suite')}"
        contract += f"require failed of {name} is 0\n"
        remarks.append(f"Tests: {runner.name}.{_advice(runner, folder)}")
    settings, contract = settings + _CHANGES, contract + _CHANGES_RULE
    for number, linter in enumerate(linters(project)):
        name = linter.name if number else "lint"
        table, rule = _table(name, linter, samples=1), f'require {name} is "pass"\n'
        if fault := _fault_of(linter, folder):
            table = "".join(f"# {line}" for line in table.splitlines(keepends=True))
            rule = (
                f"-- Turn this on, with its probe in {FILE}, once {linter.name} passes.\n-- {rule}"
            )
        settings, contract = f"{settings}\n{table}", f"{contract}\n{rule}"
        remarks.append(f"Linter: {linter.name}.{fault and f' It {fault}, so its rule is off.'}")
    write_file(folder / CONTRACT, contract.encode())
    write_file(folder / FILE, settings.encode())
    return [FILE, CONTRACT], remarks


def _check_unset(folder: Path) -> None:
    taken = [name for name in (FILE, CONTRACT) if os.path.lexists(folder / name)]
    text = from_disk(folder / PYPROJECT)
    if text is not None and parse_config(text, folder / PYPROJECT):
        taken.append(f"the settings in {PYPROJECT}")
    if taken:
        raise InputError(
            f"this folder already has {' and '.join(taken)}, so nothing was written.\n"
            "hint: `liminate-invariant check` shows how the project is set up."
        )


def _table(name: str, tool: Tool, **more: str | int) -> str:
    keys = more | {"command": tool.command, "protect": tool.protect}
    keys |= {f"env.{variable}": text for variable, text in tool.env.items()}
    # TOML reads JSON's texts, numbers and lists.
    lines = (f"{key} = {json.dumps(v, ensure_ascii=False)}\n" for key, v in keys.items() if v)
    return f"[probes.{name}]\n{''.join(lines)}"


def _advice(runner: Tool, folder: Path) -> str:
    program = "go" if runner.name == "go" else runner.command[0]
    if os.path.isabs(program):
        return f" It is not on the PATH, so the command names {program}, which only you have."
    if program == "npx" or not shutil.which(folder / program if "/" in program else program):
        return " It was not found here. Install it before you go on."
    return ""


def _fault_of(linter: Tool, folder: Path) -> str:
    """A rule that fails before anything has changed would refuse every change."""
    try:
        done = subprocess.run(
            linter.command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_LINT_SECONDS,
        )
    except OSError:
        return "is not installed"
    except subprocess.TimeoutExpired:
        return f"took over {_LINT_SECONDS} seconds"
    return "does not pass today" if done.returncode else ""
