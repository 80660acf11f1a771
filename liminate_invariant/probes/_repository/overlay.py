"""Builds the tree that the old tests run in: the baseline, with the changed source laid over it.

Every other file stays as it was, whether or not we know what it is. `Protection` only takes
further files out of the source.
"""

import posixpath
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ..._runners.base import Runner
from ..._runners.known import runner_of
from ..._worktree.git import SYMLINK, Entry, git, in_batches, split
from ..._worktree.paths import Matcher
from ..._worktree.trees import Baseline, FileChange, Tree
from .protection import Layout, Protection, is_code
from .usage import named_in

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_PACKAGING = ("*.toml", "*.cfg", "*package.json")


@dataclass(frozen=True)
class SetAside:
    """The changed files that the old tests do not get, each with the version that they do get."""

    with_editable: dict[str, Entry | None] = field(default_factory=dict)
    """Every file that would be set aside if nothing were editable."""
    old: dict[str, Entry | None] = field(default_factory=dict)
    tests: dict[str, Entry | None] = field(default_factory=dict)
    """Those of `old` that are known to be tests, or to serve them."""
    unlike_base: list[str] = field(default_factory=list)
    """The changed files that the base's run also used.

    If there are any, a test that failed in that run is not excused as a known failure.
    """


@dataclass
class Overlay:
    baseline: Baseline
    tree: Tree
    layout: Layout
    protection: Protection
    editable: Callable[[str], bool | None]

    @cached_property
    def runner(self) -> Runner:
        return runner_of(self.layout.runner)

    @cached_property
    def _source(self) -> Matcher:
        return Matcher(self.layout.source, self.baseline.root, self.layout.prefix)

    def is_source(self, path: str) -> bool:
        """Whether the file is source, as far as its path can tell."""
        protected = self.protection.chosen(path)
        if protected is not None:
            return not protected
        return self._is_among_source(path) and not self.protection.surely(path)

    def _is_among_source(self, path: str) -> bool:
        # The source patterns cannot match a file outside the probe's folder.
        if not self.layout.source or not path.startswith(self.layout.prefix):
            return path.endswith(self.runner.suffixes)
        return bool(self._source(path))

    @cached_property
    def _newly_ignored(self) -> set[str]:
        """New code that git has been told to ignore since the baseline, and will not commit."""
        added = [path for path, change in self.tree.changes.items() if not change.before]
        listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--")
        found: set[str] = set()
        for paths in in_batches(list(filter(is_code, added))):
            found.update(split(git(self.baseline.root, "--literal-pathspecs", *listing, *paths)))
        return found

    def set_aside(self, *, with_base: bool) -> SetAside:
        """`with_base` says whether it matters which tests failed at the baseline."""
        every = self.old_versions()
        old = {path: version for path, version in every.items() if not self.editable(path)}
        unlike_base = self._unlike_the_base() if with_base else []
        return SetAside(every, old, self._tests_among(old), unlike_base)

    def _tests_among(self, old: Mapping[str, Entry | None]) -> dict[str, Entry | None]:
        protection = self.protection
        changes = {path: self.tree.changes[path] for path in old}
        known = protection.judges_among(self.baseline, changes)
        known.update(path for path in old if protection.chosen(path))
        known.update(path for path in old.keys() - self._newly_ignored if self.is_source(path))
        return {path: version for path, version in old.items() if path in known}

    def old_versions(self) -> dict[str, Entry | None]:
        """Map each changed file that the old tests do not get as it is to the version they get."""
        outputs = self.layout.outputs
        changes = {
            path: change for path, change in self.tree.changes.items() if path not in outputs
        }
        source = {path: change for path, change in changes.items() if self.is_source(path)}
        code: list[Entry | None] = []
        for path in filter(is_code, changes):
            code += changes[path]
        self.baseline.store.preload(code)
        judges = self.protection.judges_among(self.baseline, source) | self._newly_ignored
        old = {}
        for path, change in changes.items():
            version = self._version(path, change, is_source=path in source and path not in judges)
            if version != change.after:
                old[path] = version
        return old

    def _version(self, path: str, change: FileChange, *, is_source: bool) -> Entry | None:
        before, after = change
        whole = after if is_source else before
        if not after or not (before or is_source) or self.protection.chosen(path) is not None:
            return whole
        listed = path in self.layout.documented
        if after.mode == SYMLINK or (before and before.mode == SYMLINK):
            return before if listed else whole
        store = self.baseline.store
        old = store.read(before) if before else b""
        new = store.read(after)
        if old == new:
            return whole
        if is_source:
            mixed = self.runner.with_old_tests(path, old, new, listed=listed)
        else:
            mixed = self.runner.with_new_packaging(path, old, new)
        if mixed == old:
            return before
        if mixed == new:
            return after
        return Entry(after.mode, store.write(mixed))

    def left_out(self) -> list[str]:
        """The git-ignored files that the work may have written. A clone would not have them."""
        trusted_until = self.layout.ignored_until
        if trusted_until is None:
            trusted_until = self.baseline.taken_at
        late = {path for path, version in self.tree.ignored.items() if version[-1] > trusted_until}
        late.update(self.late_code())
        return sorted(path for path in late if not self._is_always_available(path))

    def late_code(self) -> list[str]:
        """Ignored code that is newer than the base, and that the base was not seen to need."""
        made = self.layout.base_made_at
        if made is None:
            return []
        late, generated = [], set(self.layout.generated)
        for path, version in self.tree.ignored.items():
            if version[-1] >= made and is_code(path) and path not in generated:
                late.append(path)
        return late

    def _is_always_available(self, path: str) -> bool:
        name = posixpath.basename(path)
        if name == ".env" or name.startswith(".env."):
            return True
        return bool(self.editable(path)) or self.protection.chosen(path) is False

    def named_by_base(self, paths: Collection[str]) -> list[str]:
        """Those of these ignored modules that the base's own source or packaging names."""
        stems = {path: posixpath.basename(path).partition(".")[0] for path in paths}
        globs = [*(f"*{suffix}" for suffix in self.runner.suffixes), *_PACKAGING]
        named: set[str] = set()
        for file, line in self.baseline.grep(set(stems.values()), globs):
            if self.is_source(file) or not is_code(file):
                named.update(name.partition(".")[0] for name in named_in(line))
        return [path for path, stem in stems.items() if stem in named]

    def _unlike_the_base(self) -> list[str]:
        """The changed dependency lists and Git LFS files. A base revision cannot be run with their
        old versions."""
        if self.baseline.as_found:
            return []
        unlike = []
        for path, change in self.tree.changes.items():
            if self.is_source(path):
                continue
            before, after = change
            old = self.baseline.store.read(before) if before else b""
            new = self.baseline.store.read(after) if after else b""
            if old.startswith(_LFS_POINTER) or self.runner.changes_dependencies(path, old, new):
                unlike.append(path)
        return unlike
