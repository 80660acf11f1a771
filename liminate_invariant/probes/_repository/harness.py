"""Recognises edits to what runs the tests, which could let every later change pass.

The old tests run without such an edit, so it cannot help the change that makes it. But once it is
merged, it is part of the baseline.
"""

import json
import posixpath
import re
from collections.abc import Collection

from ..._runners.npm.manifest import scripts_started_by
from ..._syntax.records import FileEdit
from .mixed_files import judging_part

_RESULT_HOOKS = re.compile(
    rb"^[ \t]*def pytest_(?:runtest_(?:makereport|call|protocol|logreport)|pyfunc_call|runtestloop"
    rb"|report_teststatus|sessionfinish|cmdline_main)\b.*\n(?:(?:[ \t].*)?\r?\n|[ \t].*)*",
    re.MULTILINE,
)
_CHECKING_SCRIPT = re.compile("test|check|lint|type")


def alters_results(edit: FileEdit, scripts: Collection[str]) -> bool:
    """Whether the edit could change how tests are run or reported.

    `scripts` are the files that the test command or the runner's settings name.
    """
    name = posixpath.basename(edit.path)
    if name.endswith(".py") and edit.path not in scripts:
        return not set(_hooks(edit.new)) <= set(_hooks(edit.old))
    if edit.path not in scripts:
        return False
    if name == "package.json":
        old, new = _scripts(edit.old), _scripts(edit.new)
        if old is not None and new is not None:
            checks = list(filter(_CHECKING_SCRIPT.search, old))
            return scripts_started_by(checks, old) != scripts_started_by(checks, new)
    return judging_part(name, edit.old) != judging_part(name, edit.new)


def _hooks(content: bytes) -> list[bytes]:
    return [hook.strip() for hook in _RESULT_HOOKS.findall(content)]


def _scripts(manifest: bytes) -> dict[str, object] | None:
    """Read the scripts of a package.json, or None if it is invalid. A missing one has none."""
    try:
        return dict(json.loads(manifest or b"{}").get("scripts", {}))
    except (ValueError, AttributeError, TypeError):
        return None
