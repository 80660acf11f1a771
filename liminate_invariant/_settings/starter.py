"""The settings and the contract that `init` writes."""

import contextlib
import json
import os
import re
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .._models.errors import InputError
from .._models.probing import ProbeError
from .._runners.npm.scripts import dropped_wrappers
from .._runners.project import Project, Tool
from .._storage.writing import write_file
from .._syntax.languages import can_parse
from .._worktree.git import find_root
from .covered import note_base
from .detection import linters
from .settings import FILE, PYPROJECT, from_disk, parse_config
from .tryout import Suite, called, fault_of, try_suites

CONTRACT = "done.limn"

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
_COMMENTS = {
    "untested": "The tests run each changed function, and notice if a new one is emptied.",
    "weakened": "No old test has stopped running, or lost an assertion.",
    "fitted": "No code looks made for the tests. This is a list of patterns, so 0 proves nothing.",
}
"""The comment above each rule that `init` writes only if the project can measure its field."""
_CHANGES_RULE = f"""
-- Something has changed, and only in the paths that {FILE} allows.
require files of diff is above 0
require outside of diff is 0

-- Turn this on if every change must bring a test that fails without it.
-- require proving of suite is above 0
"""


@dataclass
class _Draft:
    settings: str = _SETTINGS
    contract: str = _TESTS_RULE
    remarks: list[str] = field(default_factory=list)
    names: set[str] = field(default_factory=set)

    def add_suite(self, suite: Suite, *, is_on: bool) -> None:
        tool = suite.tool
        # A rule reads a name as one word, which starts with a letter.
        prefix = re.sub(r"[^a-z0-9]+", "-", suite.folder.lower())
        prefix = re.sub(r"^[^a-z]+", "", prefix)
        if not prefix:
            prefix = tool.name.partition(":")[0] + "-"
        name = self._name("suite", f"{prefix}suite")
        # The settings give a report's path from their own folder.
        report = tool.report and suite.folder + tool.report
        more = {"source": suite.source, "report": report, "timeout": suite.timeout}
        table = _table(name, {"kind": "suite"} | _keys(tool, suite.folder) | more)
        rules = f"require failed of {name} is 0\n"
        unmeasured = _unmeasured(suite)
        if is_on:
            for key, comment in _COMMENTS.items():
                if key not in unmeasured:
                    rules += f"-- {comment}\nrequire {key} of {name} is 0\n"
            self._add(table, rules)
        else:
            self._add(table, rules, off_until="it has tests")
        first, _, rest = suite.outcome().partition("\n")
        remark = f"Tests: {called(tool, suite.folder)}. {first}"
        if not is_on:
            remark += " Its rule is off."
        self.remarks.append(f"{remark}\n{textwrap.indent(rest, '  ')}".rstrip())
        if ".js" in suite.runner.suffixes:
            for wrapper in dropped_wrappers(suite.project):
                self.remarks.append(
                    f"  The command leaves out {wrapper}, so any coverage threshold is not "
                    "checked. To keep one, add a probe that runs the test script."
                )
        if is_on and unmeasured:
            why = next(iter(unmeasured.values()))
            self.remarks.append(f"  No rule for {', '.join(unmeasured)}. {why}")

    def add_linter(self, linter: Tool, folder: str, fault: str) -> None:
        name = self._name("lint", linter.name)
        table = _table(name, _keys(linter, folder) | {"samples": 1})
        self.contract += "\n"
        rule = f'require {name} is "pass"\n'
        remark = f"Linter: {called(linter, folder)}."
        if fault:
            self._add(table, rule, off_until=f"{linter.name} passes")
            remark += f" It {fault}, so its rule is off."
        else:
            self._add(table, rule)
        self.remarks.append(remark)

    def _add(self, table: str, rule: str, off_until: str = "") -> None:
        if off_until:
            table = textwrap.indent(table, "# ")
            rule = f"-- Turn this on, with its probe in {FILE}, once {off_until}.\n-- {rule}"
        self.settings += f"\n{table}"
        self.contract += rule

    def _name(self, usual: str, other: str) -> str:
        name = other if usual in self.names else usual
        number = 1
        while name in self.names:
            number += 1
            name = f"{other}-{number}"
        self.names.add(name)
        return name


def write_starter(folder: Path, say: Callable[[str], None]) -> tuple[list[str], list[str]]:
    """The names of the files that were written, and remarks for the user. `say` gets progress."""
    root = find_root(folder)
    _check_unset(folder)
    try:
        top = Project.at(folder)
    except ProbeError as error:
        raise InputError(str(error)) from None
    suites, faults = try_suites(top, say)
    if not suites:
        raise InputError(
            "\n".join(faults)
            or "found no tests of a runner that init knows in this folder.\n"
            "hint: any runner that writes JUnit XML will do. See Settings, in the manual."
        )
    draft = _Draft()
    # A suite without tests gives no verdict, and so would keep the others from giving one.
    all_are_empty = all(suite.is_empty for suite in suites)
    for suite in sorted(suites, key=lambda suite: suite.is_empty):
        draft.add_suite(suite, is_on=all_are_empty or not suite.is_empty)
    draft.remarks += [f"Tests left out: {fault}" for fault in faults]
    draft.settings += _CHANGES
    draft.contract += _CHANGES_RULE
    projects = {"": top} | {suite.folder: suite.project for suite in suites}
    for where, project in projects.items():
        for linter in linters(project):
            say(f"Trying {called(linter, where)}")
            draft.add_linter(linter, where, fault_of(linter, project.folder))
    write_file(folder / CONTRACT, draft.contract.encode(), shared=True)
    write_file(folder / FILE, draft.settings.encode(), shared=True)
    with contextlib.suppress(ProbeError):  # There may be no commit yet.
        note_base(root, "HEAD")
    return [FILE, CONTRACT], draft.remarks


def _unmeasured(suite: Suite) -> dict[str, str]:
    """The fields that cannot be measured for this suite, each with the reason."""
    if not any(can_parse(f"code{suffix}") for suffix in suite.runner.suffixes):
        return dict.fromkeys(_COMMENTS, "Only Python, JavaScript, TypeScript and Go can be parsed.")
    why = suite.runner.cannot_measure(suite.project)
    if why:
        return {"untested": why}
    return {}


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


def _keys(tool: Tool, folder: str) -> dict[str, object]:
    keys: dict[str, object] = {"cwd": folder.removesuffix("/"), "command": tool.command}
    keys["protect"] = tool.protect
    return keys | {f"env.{variable}": text for variable, text in tool.env.items()}


def _table(name: str, keys: Mapping[str, object]) -> str:
    lines = [f"[probes.{name}]\n"]
    for key, value in keys.items():
        # A variable counts even when it is empty.
        if value or key.startswith("env."):
            # TOML reads JSON's texts, numbers and lists.
            lines.append(f"{key} = {json.dumps(value, ensure_ascii=False)}\n")
    return "".join(lines)
