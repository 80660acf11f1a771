"""A probe of what has changed in a work tree."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..._models.probe import Finding, Probe, ProbeContext, Reading, StatefulProbe
from ..._models.validation import (
    Seconds,
    StrPath,
    validated,
)
from ..._support.calls import call
from ..._support.text import count, inert_line
from ..._worktree.git import Store, spare_index, split
from ..._worktree.paths import Matcher, Patterns, shown
from ..._worktree.trees import Baseline, FileChange, Revision, take
from .._digests import settings_of

_LISTED = 30


@validated
def changes(
    *,
    cwd: StrPath | None = None,
    allow: Patterns | None = None,
    base: Revision | None = None,
    timeout: Seconds | None = None,
) -> Probe:
    """A probe of what differs from the baseline: `files`, `lines`, `paths` and `outside`.

    `paths` lists the changed paths, and `files` counts them. `lines` counts those added and
    removed. `outside` counts the changed paths that `allow` does not match.

    Deletions, modes, links and untracked files count, anywhere in the repository. A rename has two
    paths, and a binary file has no lines. Caches and files that git ignored at the baseline do not
    count.

    The run's own result, coverage file, store and test reports do not count either. If the agent
    writes in one of those, other than a store or a batch's output, it counts again. Send a log of
    the run to a file outside the repository.

    Args:
        cwd: A folder in a git repository. Paths and patterns are relative to it.
        allow: Patterns, as in a .gitignore, of the paths that may change.
        base: The git revision to compare with. Default: the work tree as the run finds it.
        timeout: As for `Probe`.
    """
    measured = _Changes(cwd, list(allow or ()), base)
    probe = Probe(measured, samples=1, timeout=timeout, folder=cwd or ".")
    return probe.with_settings(settings_of(changes, allow=measured.allow, base=base))


@dataclass(frozen=True)
class _Changes(StatefulProbe):
    guards_judge = True

    cwd: StrPath | None
    allow: list[str] = field(hash=False)
    base: str | None

    async def begin(self, fields: frozenset[str] | None) -> Any:
        return (await call(take, self.cwd, self.base)).key

    async def begin_again(self, state: Any, fields: frozenset[str] | None) -> Any:
        baseline: Baseline = await call(Baseline, state, self.cwd)
        if baseline.serves(self.base):
            return baseline.key
        return await self.begin(fields)

    async def measure(self, context: ProbeContext) -> Reading:
        reading: Reading = await call(self._read, context.state)
        return reading

    def identity(self, state: Any) -> str:
        """Identify the tree.

        The result is equal at two moments only if the probe would give the same value at both.
        """
        baseline = Baseline(state, self.cwd)
        tree = baseline.tree()
        return " ".join([tree.identity(), *_new_folders(baseline, tree.dependencies)])

    def _read(self, state: Any) -> Reading:
        baseline = Baseline(state, self.cwd)
        tree = baseline.tree()
        allowed = Matcher(self.allow, baseline.root, baseline.prefix)
        lines, notes = _line_counts(baseline.store, tree.changes, baseline.prefix)
        kinds = {path: change.kind for path, change in tree.changes.items()}
        kinds |= dict.fromkeys(_new_folders(baseline, tree.dependencies), "added")
        findings, outside = [], []
        for path, kind in sorted(kinds.items()):
            name = shown(path, baseline.prefix)
            note = notes.get(path, "a folder of dependencies")
            if not allowed(path):
                outside.append(f"{inert_line(name)}: you {kind} it")
                if self.allow:
                    note += "; outside the allowed paths"
            findings.append(Finding(subject=name, kind=kind, note=note))
        paths = [finding.subject for finding in findings]
        value = {"files": len(paths), "lines": lines, "paths": paths, "outside": len(outside)}
        detail = [f"You changed {count(lines, 'line')} in {count(len(paths), 'file')}."]
        if outside and self.allow:
            detail += [f"Only {', '.join(self.allow)} may change. Put these back:", *_few(outside)]
        else:
            listed = [f"{inert_line(one.subject)}: {one.kind}, {one.note}" for one in findings]
            detail += _few(listed)
        return Reading(value, "\n".join(detail), findings=findings)


def _few(lines: list[str]) -> list[str]:
    more = len(lines) - _LISTED
    if more <= 0:
        return lines
    return [*lines[:_LISTED], f"... and {more} more."]


def _new_folders(baseline: Baseline, dependencies: list[str]) -> list[str]:
    """The new folders of dependencies. Each counts as one path, or anything could be hidden in one.

    A folder with only dotted entries does not count, since it is usually a runner's cache.
    """
    folders = []
    for path in dependencies:
        if path in baseline.dependencies or baseline.ignores.cover(f"{path}/"):
            continue
        if not all(name.startswith(".") for name in os.listdir(baseline.root / path)):
            folders.append(f"{path}/")
    return sorted(folders)


def _line_counts(
    store: Store, changed: Mapping[str, FileChange], prefix: str
) -> tuple[int, dict[str, str]]:
    """The lines added and removed, and a note on each path."""
    if not changed:
        return 0, {}
    with spare_index() as old, spare_index() as new:
        store.put(old, {path: change.before for path, change in changed.items()})
        store.put(new, {path: change.after for path, change in changed.items()})
        tree = store.git(old, "write-tree").decode().strip()
        rows = iter(split(store.git(new, "diff-index", "--cached", "--numstat", "-z", "-M", tree)))
    total, notes = 0, {}
    for row in rows:
        added, removed, path = row.split("\t", 2)
        if added == "-":
            note = "binary"
        else:
            note = f"+{added} -{removed}"
            total += int(added) + int(removed)
        if not path:
            source, path = next(rows), next(rows)
            notes[source] = f"renamed to {shown(path, prefix)}"
            note += f", renamed from {shown(source, prefix)}"
        before, after = changed[path]
        if before and after and before.mode != after.mode:
            note += f", mode {before.mode} to {after.mode}"
        notes[path] = note
    return total, notes
