"""How the change in a work tree becomes a run without an agent: what `verify` does.

The work is done before we start, so nothing in the tree is trusted to judge it. The settings, the
contract, its packs and given values are read from the base. `suite` and `changes` get the base as
theirs, and a `NAME-before` is measured in a copy of it. Any other probe can only run in the work
tree, so an edit to the files that it judges with needs a person, as one to the settings does.
"""

import functools
import os
import posixpath
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._core.fingerprint import TOUCHED
from .._guards.runs import check_session_exists
from .._models.errors import InputError
from .._models.probe import JudgeFiles, Probe, StatefulProbe
from .._models.probing import ProbeError
from .._models.result import JudgedChange
from .._runtime.declared_files import declared_by, keyed
from .._runtime.probes import BEFORE
from .._runtime.run import answering
from .._runtime.snapshot import compare
from .._runtime.snapshot import take as take_snapshot
from .._runtime.spec import Baseline, Options, RunSpec
from .._runtime.store import Store
from .._storage.store import backend_of
from .._worktree.git import find_root
from .._worktree.paths import Matcher, check_patterns, shown
from .._worktree.trees import newer_than, take
from .base import choose_base, head_of, text_at
from .commands import split_command
from .files import read_text
from .guards import guard_of_calls
from .model import Settings
from .probes import ChangesTable, ProbeTable, PythonTable, RunsCommand, SuiteTable, with_editable
from .run import HOW_TO_ACCEPT, load_rules
from .settings import FILE, find_config, from_disk, parse_config, same_settings
from .workflows import edited_workflows


class WorkTreeChange:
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
        workflows = edited_workflows(self._baseline.store, self.paths)
        self._edited |= {path for path in workflows if not self._permitted(path)}
        self._own: set[str] = set()
        """The judge's files that the change has edited, and that `editable` allows it to."""
        self._unset = False
        """Whether the change brings the first settings, and so its own judge in any case."""
        self._snapshot: dict[str, Mapping[str, str]] = {}

    @property
    def has_commits(self) -> bool:
        """Whether part of the change is committed."""
        return head_of(self.root) not in (None, self.base.revision)

    def _inside(self, file: Path) -> str | None:
        """Its path from the top. No link in the tree is followed: the change may have made it."""
        full = Path(os.path.abspath(file))
        for top in reversed([full, *full.parents]):
            if top.resolve() == self.root:
                return full.relative_to(top).as_posix()
        return None

    def _prefix(self, folder: Path) -> str | None:
        path = self._inside(folder)
        return path and f"{path}/".removeprefix("./")

    def _shown(self, path: str) -> str:
        return shown(path, self._prefix(self._here) or "")

    def _permitted(self, path: str) -> bool:
        """Whether `--editable` names this exact path. A pattern meant for tests must not cover the
        contract."""
        return path in (self._inside(Path(name)) for name in self._editable)

    def _allowed(self) -> list[str]:
        """A probe reads patterns from its own folder, but a name is typed from the current one."""
        if self._unset:
            return ["*"]
        names = [name for name in self._editable if not name.startswith("!")]
        return [*self._editable, *map(os.path.abspath, names)]

    def _touched(self, declared: Mapping[str, JudgeFiles]) -> list[str]:
        """The judge's files that differ from the base's, and that `editable` does not cover."""
        lacking = {key: files for key, files in declared.items() if key not in self._snapshot}
        self._snapshot |= take_snapshot(lacking, self._baseline)
        touched = set()
        for edit in compare(declared, self._snapshot):
            path = self._inside(Path(edit.file)) or edit.file
            if edit.allowed:
                self._own.add(path)
            else:
                touched.add(self._shown(path))
        return sorted(touched)

    def settings(self, file: Path | None, *, wanted: bool) -> Settings:
        """`file` is `--config`. What the settings name is read from the same commit."""
        start = Path(os.path.abspath(file or ""))
        config = None
        if wanted:
            config = self._find(start)
        if config is None and file is not None:
            raise InputError(f"--config: there are no settings in {file}.")
        config = config or Settings()
        return config.with_reader(functools.cache(self._read))

    def leave_out(self, store: Store) -> None:
        """Earlier runs in the work tree are no change."""
        if backend_of(store).database().is_sqlite:  # This claims its files as our own.
            self.paths = self._baseline.tree().changes

    def _find(self, start: Path) -> Settings | None:
        # Without the tip, a branch from before there were settings could bring its own.
        for revision in (self.base.revision, self.base.tip):
            if not revision:
                continue
            self._judge = revision
            config = self._found(start)
            if config and config.file:
                self._read(config.file)
                return config
        self._judge = self.base.revision
        config = _settings_in(start, from_disk)
        if config and config.file:
            path = self._inside(config.file)
            if path:
                self._own.add(path)
                self._unset = True
        return config

    def _found(self, start: Path) -> Settings | None:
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
        path = self._inside(file)
        if path is None:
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

    def describe(
        self, config: Settings, answer: dict[str, Any] | None, approve: str | None = None
    ) -> RunSpec:
        """`answer` stands in for what an agent would say."""
        cwd = config.workdir()
        probes: dict[str, Probe] = {}
        for name, table in config.probes.items():
            probes |= self._probes(config, name, table, cwd)
        if answer is None:
            config = config.model_copy(update={"output": None})
        self._check_judges(config)
        own = Options(max_cycles=1, approve=approve)
        policy = config.policy_file()
        if policy:
            own["guard"] = guard_of_calls(config.label("", "guard"), policy, config.store)
        options = config.run_options(own)
        rules = load_rules(config, probes, options)
        missing = [name for name in rules.inputs if name not in rules.supplied]
        if answer is None and missing:
            raise InputError(
                f"no probe supplies {', '.join(missing)}, and verify asks no agent.\n"
                "hint: give it a probe, or give its value with --values FILE."
            )
        guard = options.get("guard")
        if guard:
            check_session_exists(guard, options.get("session"), options.get("store"))
        return RunSpec(
            rules.contract,
            answering(answer or {}, guard),
            probes=probes,
            options=options,
            rule_files=config.judge_files(),
            mask_patterns=config.mask.storable(),
            mask_variables=config.mask.env,
            # With it, a resume of this run still compares the files of probes with the base.
            baseline=Baseline({}, {}, self._baseline.key),
            snapshot=self._snapshot,
            how_to_accept=HOW_TO_ACCEPT,
            change=self.record(),
            earlier=self._earlier(),
        )

    def _check_judges(self, config: Settings) -> None:
        """Raises if the change touches a file of hidden values, or Python code that judges."""
        judges = []
        hidden = tuple(map(os.path.abspath, config.given_hidden.values()))
        if hidden:
            judges.append(JudgeFiles("protect", hidden, self._here, hidden))
        for folder, reference in config.judging_objects():
            judges.append(JudgeFiles("modules", (reference,), folder or self._here))
        allowed = tuple(self._allowed())
        declared = keyed("", tuple(replace(files, editable=allowed) for files in judges))
        touched = self._touched(declared)
        # The digest of a hidden value is secret, so these are no part of the run's snapshot.
        for key in declared:
            del self._snapshot[key]
        if touched:
            raise InputError(_refusal(touched))

    def _earlier(self) -> dict[str, bytes | None]:
        """What the edited settings, contract and workflows held when they were last trusted."""
        earlier: dict[str, bytes | None] = {}
        for path in sorted(self._edited - self._own):
            text = text_at(self.root, self._judge, path)
            earlier[str(self.root / path)] = None if text is None else text.encode()
        return earlier

    def _probes(
        self, config: Settings, name: str, table: ProbeTable, cwd: Path
    ) -> dict[str, Probe]:
        """The probes for `NAME` and `NAME-before`."""
        reads = config.contract_source().reads
        if not (table.baseline and reads(name + BEFORE)):
            names = [name]
        elif reads(name):
            names = [name, name + BEFORE]
        else:
            names = [name + BEFORE]
        if isinstance(table, SuiteTable | ChangesTable):
            return dict.fromkeys(names, self._on_the_base(name, table, cwd))
        table = with_editable(table, self._allowed())
        # This comes before the probe is loaded, since importing a forged module would run it.
        # A command runs in another process, and an edit to its files only needs a review.
        touched = self._touched(keyed(name, table.files(name, cwd)))
        if isinstance(table, RunsCommand):
            touched = []
        touched = sorted({*touched, *self._unproven(table, cwd)})
        if touched:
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
        self._touched(declared_by({name: probe}))  # A Python probe may turn out to be a command.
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
        if self._unset:
            return []
        protect = check_patterns("protect", getattr(table, "protect", None))
        if not protect:
            return []
        if isinstance(table, RunsCommand):
            folder = table.folder_in(cwd)
        else:
            folder = table.folder_of("kind") or cwd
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
        from ..probes._repository.suite import copy_of  # It loads every test runner.

        argv = split_command(name, table.command)
        folder = table.folder_in(cwd)

        async def measure() -> Any:
            async with copy_of(self.base.revision, argv, folder, table.env or {}) as copy:
                moved = {"command": list(copy.argv), "env": dict(copy.env), "cwd": None}
                there = table.model_copy(update=moved | {"protect": None})
                return await there.load(name, copy.folder).fn()

        return Probe(measure, like.samples, like.timeout, outcomes=like.outcomes)


def _settings_in(start: Path, read: Callable[[Path], str | None]) -> Settings | None:
    if start.is_dir():
        return find_config(start, read)
    text = read(start)
    if text is None:
        return None
    return parse_config(text, start, read)


def _refusal(paths: list[str]) -> str:
    flags = " ".join(f"--editable {shlex.quote(path)}" for path in paths[:10])
    return f"The change touches {', '.join(paths[:10])}, which judges it. To allow that: {flags}"


def _failing(why: str) -> Callable[[], None]:
    def measure() -> None:
        raise ProbeError(why)

    return measure
