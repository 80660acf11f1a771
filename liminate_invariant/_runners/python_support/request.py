"""Tells our modules in `python-path`, which run inside the user's Python, what to do."""

import base64
import json
import os
import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..command import Command
from ..results import Run, Test

_MODULES = Path(__file__).parent.with_name("python-path")
_VARIABLE = "INVARIANT_PYTHON_TESTS"
# Windows allows a variable little more than this.
_LONGEST = 30_000
_CLASS = re.compile(r"([^:]*)::(?![^:\[]*::)")


def with_our_modules(command: Command) -> Command:
    searched = command.variable("PYTHONPATH")
    if str(_MODULES) not in searched.split(os.pathsep):
        searched = f"{searched}{os.pathsep}{_MODULES}" if searched else str(_MODULES)
        command = command.with_variable("PYTHONPATH", searched)
    if _VARIABLE in command.env:
        return command
    return command.with_variable(_VARIABLE, _encoded(command, {}))


def selecting(command: Command, tests: Sequence[Test], like: Run) -> Command | None:
    keys = {id(test): key for key, test in like.tests.items()}
    whole: set[str] = set()
    exact: set[str] = set()
    families: set[str] = set()
    for test in tests:
        key = keys.get(id(test), "")
        classname = _CLASS.search(key)
        if test.whole or not classname:
            if not test.file:
                return None
            whole.add(str(command.root / test.file))
        elif key.endswith(f"::{test.name}"):
            exact.add(f"{classname[1]}::{test.name}")
        else:
            # Its parameters differ in each run, or it shares its id with another test.
            families.add(f"{classname[1]}::{test.name.partition('[')[0]}")
    files = set()
    if all(test.file for test in tests):
        files = {str(command.root / test.file) for test in tests}
    wanted = {"files": files, "whole": whole, "tests": exact, "families": families}
    text = _encoded(command, wanted)
    if len(text) > _LONGEST and files:
        text = _encoded(command, {"files": files, "whole": files, "tests": set()})
    if len(text) > _LONGEST:
        return None
    return command.with_variable(_VARIABLE, text)


def _encoded(command: Command, wanted: Mapping[str, set[str]]) -> str:
    places = {"folder": command.folder, "root": command.root, "origin": command.origin}
    request: dict[str, object] = {name: str(path) for name, path in places.items()}
    request |= {name: sorted(values) for name, values in wanted.items()}
    return base64.b64encode(zlib.compress(json.dumps(request).encode())).decode()
