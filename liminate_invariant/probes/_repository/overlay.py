"""The tree in which the old tests judge: the baseline, with the change's source laid over it.

Every other file stays as it was, whether or not we know what it is. `Protection` only takes
further files out of the source.
"""

import posixpath
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

from ..._runners.base import Runner
from ..._runners.known import runner_of
from ..._worktree.git import SYMLINK, Entry
from ..._worktree.paths import Matcher
from ..._worktree.trees import Baseline, Change, Tree
from .protection import Layout, Protection, is_built, is_code
from .usage import named_in

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_PACKAGING = ("*.toml", "*.cfg", "*package.json")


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
        if (protected := self.protection.chosen(path)) is not None:
            return not protected
        return self._is_among_source(path) and not self.protection.surely(path)

    def _is_among_source(self, path: str) -> bool:
        # No pattern can speak of a package beside the probe's folder.
        if not self.layout.source or not path.startswith(self.layout.prefix):
            return path.endswith(self.runner.suffixes)
        return bool(self._source(path))

    def old_versions(self) -> dict[str, Entry | None]:
        """What takes the place of each changed file that is not taken from the change as it is."""
        changes = {p: c for p, c in self.tree.changes.items() if p not in self.layout.outputs}
        source = {path: change for path, change in changes.items() if self.is_source(path)}
        judges = self.protection.judges_among(self.baseline, source)
        old = {}
        for path, change in changes.items():
            version = self._version(path, change, is_source=path in source and path not in judges)
            if version != change.after:
                old[path] = version
        return old

    def _version(self, path: str, change: Change, *, is_source: bool) -> Entry | None:
        before, after = change
        whole = after if is_source else before
        if not after or not (before or is_source) or self.protection.chosen(path) is not None:
            return whole
        listed = path in self.layout.documented
        if after.mode == SYMLINK or (before and before.mode == SYMLINK):
            return before if listed else whole
        store = self.baseline.store
        old, new = store.read(before) if before else b"", store.read(after)
        if is_source:
            mixed = self.runner.with_old_tests(path, old, new, listed=listed)
        else:
            mixed = self.runner.with_new_packaging(path, old, new)
        if old == new:
            return whole
        if mixed in (old, new):
            return before if mixed == old else after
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
        late = []
        for path, version in self.tree.ignored.items():
            is_candidate = version[-1] >= made and is_code(path) and not is_built(path)
            if is_candidate and path not in self.layout.generated:
                late.append(path)
        return late

    def _is_always_available(self, path: str) -> bool:
        name = posixpath.basename(path)
        if name == ".env" or name.startswith(".env."):
            return True
        return bool(self.editable(path)) or self.protection.chosen(path) is False

    def named_by_base(self, paths: Collection[str]) -> list[str]:
        """Those of these ignored modules that the base's own source or packaging speaks of."""
        stems = {path: posixpath.basename(path).partition(".")[0] for path in paths}
        globs = [*(f"*{suffix}" for suffix in self.runner.suffixes), *_PACKAGING]
        named: set[str] = set()
        for file, line in self.baseline.grep(set(stems.values()), globs):
            if self.is_source(file) or not is_code(file):
                named.update(name.partition(".")[0] for name in named_in(line))
        return [path for path, stem in stems.items() if stem in named]

    def unlike_the_base(self) -> list[str]:
        """The changed dependency lists and Git LFS files. A base revision cannot be run with their
        old versions."""
        if self.baseline.as_found:
            return []
        unlike = []
        for path, change in self.tree.changes.items():
            if self.is_source(path):
                continue
            old, new = (self.baseline.store.read(entry) if entry else b"" for entry in change)
            if old.startswith(_LFS_POINTER) or self.runner.changes_dependencies(path, old, new):
                unlike.append(path)
        return unlike
