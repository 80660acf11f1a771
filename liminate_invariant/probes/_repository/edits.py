"""Collects what a person must decide on, as one `Edit` for each file."""

import posixpath
from dataclasses import dataclass, field

from ..._models.review import Edit
from ..._support.diffs import as_text, hunks
from ..._support.digests import long_digest
from ..._support.text import excerpt
from ..._syntax.records import Remark
from ..._worktree.paths import shown
from .pinned import digests
from .runs import TestRuns

_MOST_REASONS = 10


@dataclass
class _Questions:
    reasons: list[str] = field(default_factory=list)
    subjects: set[str] = field(default_factory=set)
    """The tests and functions that the reasons name. They go into the edit's digest in place of the
    reasons, whose line numbers may change.
    """
    lines: set[int] | None = field(default_factory=set)
    """The lines to decide on. It is None if the person must decide on the file's whole edit."""


class Edits:
    def __init__(self, runs: TestRuns) -> None:
        self._runs = runs
        self._files: dict[str, _Questions] = {}

    def add_file(self, path: str, reason: str, subjects: list[str]) -> None:
        questions = self._files.setdefault(path, _Questions())
        questions.reasons.append(reason)
        questions.subjects.update(subjects)
        questions.lines = None

    def add_remark(self, kind: str, remark: Remark) -> None:
        questions = self._files.setdefault(remark.path, _Questions())
        questions.reasons.append(f"{excerpt(remark.name, 300)} {remark.why}.")
        questions.subjects.add(f"{kind} {remark.name}")
        # An edit anywhere in a test file may be what has weakened the test.
        if kind == "weakened" or not remark.lines:
            questions.lines = None
        elif questions.lines is not None:
            questions.lines.update(remark.lines)

    def all(self) -> list[Edit]:
        return [self._edit(path, questions) for path, questions in sorted(self._files.items())]

    def _edit(self, path: str, questions: _Questions) -> Edit:
        runs = self._runs
        reasons = list(dict.fromkeys(questions.reasons))
        if len(reasons) > _MOST_REASONS:
            reasons[_MOST_REASONS:] = [f"There are {len(reasons) - _MOST_REASONS} more."]
        file = runs.baseline.root / path
        parts: list[list[str]] = []
        content: object = None
        if path in runs.tree.changes:
            edit = runs.edit_of(path)
            content = runs.tree.changes[path]
            if posixpath.basename(path).startswith(".env"):
                reasons.append("It may hold secrets, so it is not shown.")
            else:
                parts = hunks(edit.old, edit.new, questions.lines)
            if questions.lines and any(hunk[1:] for hunk in parts):
                content = [hunk[1:] for hunk in parts]
        elif path in runs.tree.ignored:
            content = list(digests([file]).values())
        digest = long_digest([path, sorted(questions.subjects), content])
        if not path:
            return Edit(
                path="(tests)", reasons=reasons, diff=as_text(parts), digest=digest, file=""
            )
        name = shown(path, runs.layout.prefix)
        return Edit(path=name, reasons=reasons, diff=as_text(parts), digest=digest, file=str(file))
