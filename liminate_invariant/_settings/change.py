"""How the change in a work tree becomes a run without an agent: what `verify` does.

The work is done before we start, so nothing in the tree is trusted to judge it. The settings, the
contract, its packs and given values are read from the base. `suite` and `changes` get the base as
theirs, and a `NAME-before` is measured in a copy of it. Any other probe can only run in the work
tree, so it gives no value if the change touches the files that it judges with.
"""

import functools
import os
import posixpath
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .._core.fingerprint import TOUCHED
from .._effects.runs import check_session_exists
from .._models.errors import InputError
from .._models.probe import Probe, StatefulProbe
from .._models.probing import ProbeError
from .._models.result import JudgedChange
from .._runtime.probes import BEFORE
from .._runtime.run import answering
from .._runtime.spec import Baseline, Options, RunSpec
from .._runtime.store import Store
from .._worktree.git import find_root
from .._worktree.paths import Matcher, check_patterns
from .._worktree.trees import newer_than, take
from ..probes._repository.suite import copy_of
from .base import choose_base, text_at
from .files import read_text
from .lookup import split_command
from .model import Config
from .probe_files import TreeChange
from .probes import ChangesTable, ProbeTable, PythonTable, RunsCommand, SuiteTable
from .run import load_rules
from .settings import FILE, find_config, from_disk, parse_config, same_settings


class Change(TreeChange):
    """What differs between the current folder's work tree and its base."""

    def __init__(self, base: str | None, editable: Sequence[str]) -> None:
        root, editable = find_root(Path.cwd()), check_patterns("--editable", list(editable))
        try:
            self.base = choose_base(root, base)
            super().__init__(take(root, self.base.revision), Path.cwd(), editable)
        except ProbeError as error:
            raise InputError(str(error)) from None
        self._judge = self.base.revision
        """The commit that the settings come from."""
        self._edited = {path for path in self.paths if posixpath.basename(path) == FILE}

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

    def record(self) -> JudgedChange:
        """Once the run is prepared."""
        return JudgedChange(
            base=self.base.revision,
            chosen=self.base.chosen,
            edited=sorted(map(self._shown, self._edited - self._own)),
            own=sorted(map(self._shown, self._own)),
        )

    def describe(self, config: Config, answer: dict[str, Any] | None) -> RunSpec:
        """`answer` stands in for what an agent would say."""
        cwd = config._workdir()
        probes: dict[str, Probe] = {}
        for name, table in config.probes.items():
            probes |= self._probes(config, name, table, cwd)
        config = config if answer is not None else config.model_copy(update={"output": None})
        judges = {self._inside(file) or "" for file in config.given_hidden.values()}
        for folder, reference in config._judging_objects():
            judges |= self._modules(folder, reference)
        if touched := self._touched(judges, self._here, ()):
            raise InputError(_refusal(touched))
        options = config._options(Options(max_cycles=1))
        rules = load_rules(config, probes, options)
        if answer is None and (missing := [n for n in rules.inputs if n not in rules.supplied]):
            raise InputError(
                f"no probe supplies {', '.join(missing)}, and verify asks no agent.\n"
                "hint: give it a probe, or give its value with --values FILE."
            )
        if guard := options.get("guard"):
            check_session_exists(guard, options.get("session"))
        return RunSpec(
            rules.contract,
            answering(answer or {}, guard),
            probes=probes,
            options=options,
            rule_files=config._judge_files(),
            mask_patterns=config.mask.storable(),
            mask_variables=config.mask.env,
            # With it, a resume of this run still compares the files of probes with the base.
            baseline=Baseline({}, {}, self._baseline.key),
            change=self.record(),
        )

    def _probes(self, config: Config, name: str, table: ProbeTable, cwd: Path) -> dict[str, Probe]:
        """The probes for `NAME` and `NAME-before`."""
        reads = config._contract().reads
        before = bool(table.baseline) and reads(name + BEFORE)
        names = [name] * (not before or reads(name)) + [name + BEFORE] * before
        if isinstance(table, SuiteTable | ChangesTable):
            return dict.fromkeys(names, self._on_the_base(name, table, cwd))
        if touched := self.touched_judges(name, table, cwd) + self._unproven(table, cwd):
            why = f"{_refusal(touched)}\nIf that is the code under test, give the probe "
            why += 'protect = ["!PATH"] in the settings.'
            refused = Probe(_failing(why), samples=1).with_settings({TOUCHED: ", ".join(touched)})
            return dict.fromkeys(names, refused)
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

    def _on_the_base(self, name: str, table: SuiteTable | ChangesTable, cwd: Path) -> Probe:
        if isinstance(table, SuiteTable):
            editable = [*(table.editable or ()), *self._editable]
            table = table.model_copy(update={"editable": editable})
        based = table.model_copy(update={"base": self.base.revision}).load(name, cwd)
        # The run's state keeps the baseline, so a resume need not name the base that we chose.
        return based.with_settings(table.load(name, cwd).settings)

    def _unproven(self, table: ProbeTable, cwd: Path) -> list[str]:
        """Ignored files that `protect` names. Only their age can show that they are untouched."""
        if self._unset or not (
            protect := check_patterns("protect", getattr(table, "protect", None))
        ):
            return []
        folder = table._in(cwd) if isinstance(table, RunsCommand) else table._base("kind") or cwd
        chosen = Matcher(protect, self.root, self._prefix(folder) or "")
        editable = Matcher(self._editable, self.root, self._prefix(self._here) or "")
        ignored = (path for path in self._baseline.tree(lambda _: False).ignored if chosen(path))
        newer = newer_than(self.root, self.base.revision, ignored)
        return [self._shown(path) for path in newer if not editable(path)]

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
