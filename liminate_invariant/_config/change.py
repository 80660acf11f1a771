"""How the change in a work tree becomes a run without an agent: what `verify` does.

The work is done before we start, so nothing in the tree is trusted to judge it. The settings, the
contract, its packs and given values are read from the base. `suite` and `changes` get the base as
theirs, and a `NAME-before` is measured in a copy of it. Any other probe can only run in the work
tree, so it gives no value if the change touches the files that it judges with.
"""

import dataclasses
import functools
import os
import posixpath
import shlex
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from .._models.errors import InputError
from .._models.probe import Probe, StatefulProbe
from .._models.result import JudgedChange
from .._runtime.probes import BEFORE
from .._runtime.setup import Options, Setup, prepare
from .._runtime.store import Store
from ..probes._repository.git import Entry, find_root
from ..probes._repository.mixed_files import MIXED
from ..probes._repository.paths import Matcher, check_patterns, shown
from ..probes._repository.suite import copy_of
from ..probes._repository.trees import take
from ..probes._shared import ProbeError
from .base import choose_base, text_at
from .files import read_text
from .judges import linters_in, modules_of, scripts_of, settings_of
from .lookup import split_command
from .model import Config
from .probes import ChangesTable, ProbeTable, PythonTable, RunsCommand, SuiteTable
from .run import load_rules
from .settings import FILE, find_config, from_disk, parse_config, same_settings


class Change:
    """What differs between the current folder's work tree and its base."""

    def __init__(self, base: str | None, editable: Sequence[str]) -> None:
        self._here = Path.cwd()
        self.root = find_root(self._here)
        self._editable = check_patterns("--editable", list(editable))
        try:
            self.base = choose_base(self.root, base)
            self._baseline = take(self.root, self.base.revision)
            self.paths = self._baseline.tree().changes
        except ProbeError as error:
            raise InputError(str(error)) from None
        self._judge = self.base.revision
        """The commit that the settings come from."""
        self._edited = {path for path in self.paths if posixpath.basename(path) == FILE}
        self._own: set[str] = set()
        self._unset = False
        """Whether the change brings the first settings, and so its own judge in any case."""

    def settings(self, file: Path | None, *, wanted: bool) -> Config:
        """`file` is `--config`. What the settings name is read from the same commit."""
        start = Path(os.path.abspath(file or ""))
        config = self._find(start) if wanted else None
        if config is None and file is not None:
            raise InputError(f"--config: there are no settings in {file}.")
        config = config or Config()
        config._read = functools.cache(self._read)
        return config

    def leave_out(self, store: Store) -> None:
        """Earlier runs in the work tree are no change."""
        if store._database().is_sqlite:  # This claims its files as our own.
            self.paths = self._baseline.tree().changes

    def _find(self, start: Path) -> Config | None:
        # Without the tip, a branch from before there were settings could bring its own.
        for revision in filter(None, (self.base.revision, self.base.tip)):
            self._judge = revision
            if (config := self._found(start)) and config._file:
                self._read(config._file)
                return config
        self._judge = self.base.revision
        config = _settings_in(start, from_disk)
        if config and config._file and (path := self._inside(config._file)):
            self._own.add(path)
            self._unset = True
        return config

    def _found(self, start: Path) -> Config | None:
        try:
            return _settings_in(start, self._trusted)
        except InputError as error:
            raise InputError(
                f"{error}\nhint: these are the base's settings. To be judged by a mended file, "
                "name it with --editable."
            ) from None

    def _trusted(self, file: Path) -> str | None:
        path = self._inside(file)
        if path is None or self._permitted(path):
            return from_disk(file)
        return text_at(self.root, self._judge, path)

    def _permitted(self, path: str) -> bool:
        """Only by its very name. A pattern that was meant for tests must not cover the contract."""
        return path in (self._inside(Path(name)) for name in self._editable)

    def _read(self, file: Path) -> str:
        if (path := self._inside(file)) is None:
            return read_text(file)
        old = text_at(self.root, self._judge, path)
        if old is None or self._permitted(path):
            # The base may hold it in a submodule, or as a link to elsewhere.
            if not self._permitted(path) and path in self.paths and self.paths[path].before:
                raise InputError(_refusal([self._shown(path)]))
            self._own.add(path)
            return read_text(file)
        touched = {path, self._inside(file.resolve())} & self.paths.keys()
        if touched and not same_settings(old, file):
            self._edited.add(path)
        return old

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

    def record(self) -> JudgedChange:
        """Once the run is prepared."""
        return JudgedChange(
            base=self.base.revision,
            chosen=self.base.chosen,
            edited=sorted(map(self._shown, self._edited - self._own)),
            own=sorted(map(self._shown, self._own)),
        )

    def prepare(self, config: Config, answer: dict[str, Any] | None) -> Setup:
        """`answer` stands in for what an agent would say."""
        cwd = config._workdir()
        probes: dict[str, Probe] = {}
        for name, table in config.probes.items():
            probes |= self._probes(config, name, table, cwd)
        config = config if answer is not None else config.model_copy(update={"output": None})
        judges = {self._inside(file) or "" for file in config.given_hidden.values()}
        if config.output:
            judges |= self._modules(config._base("output"), config.output)
        if touched := self._touched(judges, self._here, ()):
            raise InputError(_refusal(touched))
        options = Options(**{**config.policy, "max_cycles": 1}, **config._data())  # type: ignore[typeddict-item]
        options |= config._labels(options)
        rules = load_rules(config, probes, options)
        if answer is None and (missing := [n for n in rules.inputs if n not in rules.supplied]):
            raise InputError(
                f"no probe supplies {', '.join(missing)}, and verify asks no agent.\n"
                "hint: give it a probe, or give its value with --values FILE."
            )
        files = config._judge_files()
        setup = prepare(rules.contract, lambda _: answer or {}, None, probes, options, files)
        return dataclasses.replace(setup, mask=config.mask.load(), change=self.record())

    def _probes(self, config: Config, name: str, table: ProbeTable, cwd: Path) -> dict[str, Probe]:
        """The probes for `NAME` and `NAME-before`."""
        reads = config._contract().reads
        before = bool(table.baseline) and reads(name + BEFORE)
        names = [name] * (not before or reads(name)) + [name + BEFORE] * before
        if isinstance(table, SuiteTable | ChangesTable):
            update: dict[str, Any] = {"base": self.base.revision}
            if isinstance(table, SuiteTable):
                update["editable"] = [*(table.editable or ()), *self._editable]
            table = table.model_copy(update=update)
        elif touched := self._touched_judges(name, table, cwd):
            return dict.fromkeys(names, Probe(_failing(_refusal(touched)), samples=1))
        probe = table.load(name, cwd)
        if isinstance(table, PythonTable) and isinstance(probe.fn, StatefulProbe):
            raise InputError(
                f"verify cannot give the base to {table.function}, so it would compare the change "
                f"with itself.\nhint: give probes.{name} another kind than python."
            )
        probes = {name: Probe(probe, baseline=False)}
        if probe.baseline and reads(name + BEFORE):
            probes[name + BEFORE] = self._at_base(name, table, cwd, probe)
        return {key: probes[key] for key in names}

    def _at_base(self, name: str, table: ProbeTable, cwd: Path, like: Probe) -> Probe:
        if not isinstance(table, RunsCommand) or isinstance(table, SuiteTable) or table.after:
            raise InputError(
                f"verify cannot measure {name}{BEFORE}: only a command that waits for no other "
                "probe can be run in a copy of the base."
            )
        argv, folder = split_command(name, table.command), table._in(cwd)

        async def measure() -> Any:
            async with copy_of(self.base.revision, argv, folder, table.env or {}) as copy:
                moved = {"command": list(copy.argv), "env": dict(copy.env), "cwd": None}
                there = table.model_copy(update=moved | {"protect": None})
                return await there.load(name, copy.folder).fn()

        return Probe(measure, like.samples, like.timeout, outcomes=like.outcomes)

    def _touched_judges(self, name: str, table: ProbeTable, cwd: Path) -> list[str]:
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


def _settings_in(start: Path, read: Callable[[Path], str | None]) -> Config | None:
    if start.is_dir():
        return find_config(start, read)
    return None if (text := read(start)) is None else parse_config(text, start, read)


def _refusal(paths: list[str]) -> str:
    flags = " ".join(f"--editable {shlex.quote(path)}" for path in paths[:10])
    return f"The change touches {', '.join(paths[:10])}, which judges it. To allow that: {flags}"


def _failing(why: str) -> Callable[[], None]:
    def measure() -> None:
        raise ProbeError(why)

    return measure
