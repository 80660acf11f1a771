"""Finds the old tests whose results may differ if some changed files are put back as they were.

The other tests need no second run. Only two kinds of file are known to affect few tests: a test
file whose edit alters nothing shared, and a document. Any other file may affect every test.
"""

import posixpath
import re
from collections.abc import Collection

from ..._runners.results import Run
from ..._syntax.isolation import keeps_to_itself
from ..._syntax.languages import can_parse
from .protection import is_code, is_named_as_test
from .runs import TestRuns

_DOCUMENT = re.compile(
    r"\.(?:md|rst|adoc|limn)$|(?:^|/)(?:docs?|\.github)/"
    r"|(?:^|/)(?:(?:LICENSE|CHANGES|CHANGELOG|AUTHORS|NEWS)(?:\.txt)?|invariant\.toml"
    r"|\.editorconfig|\.pre-commit-config\.yaml|\.readthedocs\.ya?ml)$"
    # Every run of the tests uses the dependencies that are installed, whatever these say.
    r"|(?:^|/)(?:package-lock\.json|pnpm-lock\.yaml|(?:yarn|uv|poetry|pdm)\.lock)$"
)
_QUOTE = "[\"'`]"


def is_document(path: str, runs: TestRuns) -> bool:
    if runs.protection.covers(path) or path in runs.layout.documented:
        return False
    return bool(_DOCUMENT.search(path))


def reach_of(paths: Collection[str], runs: TestRuns, before: Run) -> set[str] | None:
    """The baseline's test files that these changed files may affect. None if that may be any."""
    listed = set(runs.layout.tests)
    # A test whose file is not known cannot be run alone. Its file is not among those listed, so an
    # edit to that file is taken to affect every test.
    if not listed or any(test.failures and not test.file for test in before.tests.values()):
        return None
    reached: set[str] = set()
    words: set[str] = set()
    patterns = []
    for path in paths:
        folder = path.removeprefix(runs.layout.prefix).partition("/")[0]
        name = posixpath.basename(path)
        stem, suffix = posixpath.splitext(name)
        if is_document(path, runs):
            words |= {name, stem, folder, suffix[1:]}
            patterns.append(_naming_a_document(name, folder))
        elif _is_self_contained_test(path, runs):
            words.add(stem)
            patterns.append(rf"\b{re.escape(stem)}\b")
            reached |= {path} & listed
            # Tests that failed at the baseline are always rerun, since a new test, and not the
            # source, may be what makes them pass now.
            reached |= {test.file for test in before.tests.values() if test.failures}
        else:
            return None
    for file in _files_that_say(re.compile("|".join(patterns)), words, runs):
        if file in listed:
            reached.add(file)
        elif file not in paths and _may_be_loaded(file, runs):
            return None
    return reached


def _naming_a_document(name: str, folder: str) -> str:
    """A regex for code that may refer to a document, by its name, its folder or its suffix."""
    stem, suffix = map(re.escape, posixpath.splitext(name))
    forms = [re.escape(name), rf"{_QUOTE}(?:\.+/)*{re.escape(folder)}(?:/|{_QUOTE})"]
    if suffix:
        forms += [rf"{_QUOTE}{stem}{_QUOTE}", rf"(?:{_QUOTE}|[*}}]|%s){suffix}\b"]
    return "|".join(forms)


def _is_self_contained_test(path: str, runs: TestRuns) -> bool:
    is_new = runs.tree.changes[path].before is None
    if not is_code(path) and (path in runs.layout.tests or (is_new and _is_like(path, runs))):
        # A plugin reads it as one case. Only a doctest could run code of its own.
        return b">>>" not in runs.edit_of(path).new
    if path not in runs.layout.tests and not (is_new and is_named_as_test(path)):
        return False
    if path in runs.layout.scripts or runs.protection.runs_unasked(path):
        return False
    return can_parse(path) and keeps_to_itself(runs.edit_of(path))


def _is_like(path: str, runs: TestRuns) -> bool:
    """Whether files with its suffix yield tests, in its folder or in one beside that."""
    area = posixpath.dirname(posixpath.dirname(path))
    suffix = posixpath.splitext(path)[1]
    alike = (test for test in runs.layout.tests if suffix and test.endswith(suffix))
    return any(posixpath.dirname(posixpath.dirname(test)) == area for test in alike)


def _files_that_say(pattern: re.Pattern[str], words: set[str], runs: TestRuns) -> set[str]:
    """Find the files of code that match the pattern, either at the baseline or now."""
    suffixes = runs.overlay.runner.suffixes
    lines = runs.baseline.grep(words, [f"*{suffix}" for suffix in suffixes])
    for path in runs.tree.changes:
        if path.endswith(suffixes):
            lines.append((path, runs.edit_of(path).new.decode(errors="replace")))
    return {file for file, text in lines if pattern.search(text)}


def _may_be_loaded(file: str, runs: TestRuns) -> bool:
    """Whether a test may load this file. None loads `setup.py`, or one such as `docs/conf.py`."""
    return posixpath.basename(file) != "setup.py" and not is_document(file, runs)
