"""Tells whether a change touches the files that a probe of the settings judges with.

`verify` asks about the change since its base. A run, and so a hook, asks about the agent's work.
"""

import contextlib
import os
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from .._models.errors import InputError, OptionError
from .._models.probing import ProbeError
from .._worktree.git import Entry, find_root
from .._worktree.paths import Matcher, check_patterns, shown
from .._worktree.trees import Baseline, Listing, take
from ..probes._repository.mixed_files import MIXED
from .judges import linters_in, modules_of, scripts_of, settings_of
from .lookup import split_command
from .probes import ProbeTable, PythonTable, RunsCommand, SuiteTable

if TYPE_CHECKING:
    from .model import Config


class TreeChange:
    """What differs between a work tree and a baseline of it. `here` is where paths are typed."""

    def __init__(self, baseline: Baseline, here: Path, editable: Sequence[str]) -> None:
        self._baseline, self.root, self._here = baseline, baseline.root, here
        self._editable = list(editable)
        self.paths = baseline.tree().changes
        self._own: set[str] = set()
        """The judge's files that the change has edited with leave."""
        self._unset = False
        """Whether the change brings the first settings, and so its own judge in any case."""

    def _inside(self, file: Path) -> str | None:
        """Its path from the top. No link in the tree is followed: the change may have made it."""
        full = Path(os.path.abspath(file))
        top = next((p for p in reversed([full, *full.parents]) if p.resolve() == self.root), None)
        return None if top is None else full.relative_to(top).as_posix()

    def _prefix(self, folder: Path) -> str | None:
        path = self._inside(folder)
        return path and f"{path}/".removeprefix("./")

    def _shown(self, path: str) -> str:
        return shown(path, self._prefix(self._here) or "")

    def _permitted(self, path: str) -> bool:
        """Only by its very name. A pattern that was meant for tests must not cover the contract."""
        return path in (self._inside(Path(name)) for name in self._editable)

    def touched_judges(self, name: str, table: ProbeTable, cwd: Path) -> list[str]:
        if isinstance(table, PythonTable):
            folder = table._base("kind") or self._here
            return self._touched(self._modules(folder, table.function), folder, table.protect or ())
        if not isinstance(table, RunsCommand):
            return []
        folder, argv = table._in(cwd), split_command(f"probes.{name}", table.command)
        scripts = scripts_of(self.root, self._prefix(folder) or "", argv, self._content)
        linters = linters_in(argv)
        tuned = [p for p in self.paths if any(self._tunes(one, p) for one in linters)]
        return self._touched(scripts, folder, table.protect or (), tuned)

    def _tunes(self, linter: str, path: str) -> bool:
        def said(entry: Entry | None) -> object:
            return settings_of(linter, path, lambda: entry and self._baseline.store.read(entry))

        return said(self.paths[path].before) != said(self.paths[path].after)

    def _modules(self, folder: Path | None, reference: str) -> set[str]:
        where, _, name = reference.rpartition(":")
        if where.endswith(".py"):
            path = self._inside((folder or self._here) / where)
            return modules_of("", f"{path}:{name}", self._content) if path else set()
        prefix = self._prefix(folder or self._here)
        return set() if prefix is None else modules_of(prefix, reference, self._content)

    def _content(self, path: str) -> bytes | None:
        """As the base has it, or else as it was added."""
        if path in self.paths:
            return self._baseline.store.read(next(filter(None, self.paths[path])))
        file = self.root / path
        return file.read_bytes() if os.path.isfile(file) else None

    def _touched(
        self,
        guessed: Iterable[str],
        folder: Path,
        protect: Sequence[str],
        surely: Sequence[str] = (),
    ) -> list[str]:
        """Those of a probe's own files that have changed without leave."""
        prefix = self._prefix(folder) or ""
        chosen = Matcher(check_patterns("protect", list(protect)), self.root, prefix)
        editable = Matcher(self._editable, self.root, prefix)
        # A file may be named from outside the folder, or by way of a link.
        named = {*guessed, *(posixpath.normpath(prefix + pattern) for pattern in protect)}
        named |= {self._inside((self.root / path).resolve()) or "" for path in named}
        folders = {path[:at] for path in named for at, mark in enumerate(path) if mark == "/"}
        touched = []
        for path in self.paths:
            guess = path in folders or path in surely
            guess = guess or (path in named and self._judging_part_changed(path))
            if guess if (said := chosen(path)) is None else said:
                if self._unset or editable(path) or self._permitted(path):
                    self._own.add(path)
                else:
                    touched.append(self._shown(path))
        return touched

    def _judging_part_changed(self, path: str) -> bool:
        mix, (before, after) = MIXED.get(posixpath.basename(path)), self.paths[path]
        if not (mix and before and after):
            return True
        new = self._baseline.store.read(after)
        return mix(self._baseline.store.read(before), new) != new


@dataclass
class ProbeFiles:
    """The `Watch` of a run whose probes come from settings, and work in a git repository."""

    root: Path
    cwd: Path
    tables: dict[str, ProbeTable]
    editable: list[str]

    @classmethod
    def of(cls, config: "Config", cwd: Path) -> "ProbeFiles | None":
        try:
            root = find_root(cwd := cwd.resolve())
        except OptionError:
            return None
        if config._file is None or not ((root / ".git").is_file() or (root / ".git/HEAD").exists()):
            return None
        written = {name: t for name, t in config.probes.items() if "kind" not in t._flags}
        tables = {n: t for n, t in written.items() if _has_files(n, t, root, cwd)}
        suites = (table for table in config.probes.values() if isinstance(table, SuiteTable))
        editable = [one for table in suites for one in table.editable or ()]
        return cls(root, cwd, tables, editable) if tables else None

    def begin(self) -> dict[str, str]:
        # A command probe itself watches what its `protect` names, ignored or not.
        chosen = [
            Matcher(
                table.protect, self.root, _prefix_of(table._base("kind") or self.cwd, self.root)
            )
            for table in self.tables.values()
            if isinstance(table, PythonTable) and table.protect
        ]

        def keeping(listing: Listing) -> list[str]:
            return [path for path in listing.ignored if any(one(path) for one in chosen)]

        try:
            return take(self.root, None, keeping if chosen else None).key
        except ProbeError as error:
            raise InputError(str(error)) from None

    def touched(self, key: Mapping[str, str]) -> list[str]:
        try:
            change = TreeChange(Baseline(key, self.root), self.cwd, self.editable)
            found = (change.touched_judges(n, table, self.cwd) for n, table in self.tables.items())
            return sorted({path for paths in found for path in paths})
        except (ProbeError, FileNotFoundError) as error:
            raise InputError(str(error)) from None


def _has_files(name: str, table: ProbeTable, root: Path, cwd: Path) -> bool:
    """If no probe has any, the run is spared a baseline."""
    if not isinstance(table, RunsCommand) or isinstance(table, SuiteTable):
        return isinstance(table, PythonTable)

    def read(path: str) -> bytes | None:
        with contextlib.suppress(OSError, ValueError):
            return (root / path).read_bytes() if (root / path).is_file() else None
        return None

    argv = split_command(name, table.command)
    return bool(linters_in(argv) or scripts_of(root, _prefix_of(table._in(cwd), root), argv, read))


def _prefix_of(folder: Path, root: Path) -> str:
    return f"{Path(os.path.relpath(folder.resolve(), root)).as_posix()}/".removeprefix("./")
