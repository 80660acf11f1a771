"""What a test run is asked to do, as the runner's own process reads it.

This folder is on the tests' PYTHONPATH. Their Python may be 3.8, with nothing of ours installed.
"""

from __future__ import annotations

import base64
import json
import os
import re
import zlib

VARIABLE = "INVARIANT_PYTHON_TESTS"
SUBTESTS = "invariant.subtests"
"""A property of a test in the report: how many of its subtests passed, and how many skipped."""


class Request:
    def __init__(self, text: str) -> None:
        given = json.loads(zlib.decompress(base64.b64decode(text)))
        self.folder: str = os.path.realpath(given["folder"])
        self.selects = "tests" in given
        self.files = {os.path.realpath(path) for path in given.get("files", ())}
        """All that must be loaded. Empty if that is not known."""
        self._whole = {os.path.realpath(path) for path in given.get("whole", ())}
        self._tests = set(given.get("tests", ()))
        self._families = set(given.get("families", ()))
        self._root, self._origin = given["root"], given["origin"]

    def needs(self, path: str) -> bool:
        """Whether a file or folder may hold a test that is wanted."""
        real = os.path.realpath(path)
        if not self.files or real in self.files:
            return True
        return any(file.startswith(os.path.join(real, "")) for file in self.files)

    def wants(self, file: str, classname: str, name: str) -> bool:
        """`classname` and `name` are as the report will give them."""
        if not self.selects or os.path.realpath(file) in self._whole:
            return True
        name = name.strip().replace(self._root, self._origin)
        family = name.partition("[")[0]
        return f"{classname}::{name}" in self._tests or f"{classname}::{family}" in self._families


def dotted(path: str) -> str:
    """A file as the start of a class name in the report."""
    return re.sub(r"\.py$", "", path).replace(os.sep, ".").replace("/", ".")
