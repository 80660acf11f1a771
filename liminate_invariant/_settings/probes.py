"""The `[probes.NAME]` tables. To add a kind, write its class and list it in `KINDS`."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainValidator, SerializeAsAny, ValidationInfo

# Not `from .. import`, which would load every public name, and so this module again.
import liminate_invariant.probes as ready

from .._models.errors import InputError, OptionError, did_you_mean
from .._models.probe import JudgeFiles, Probe, with_files
from .._worktree.paths import check_patterns
from .commands import split_command
from .lookup import distrust_bytecode, load_object
from .table import Command, LocalPath, Table, Texts, shown


class ProbeTable(Table):
    """Any probe. Each key here but `kind` is the argument of `Probe` of that name."""

    kind: str = "command"
    samples: int | None = None
    timeout: float | None = None
    independent: bool | None = None
    after: Texts | None = None
    baseline: bool | None = None
    pass_rate: float | None = None
    confidence: float | None = None

    def load(self, name: str, cwd: Path) -> Probe:
        """The probe, with any command set to run in `cwd`."""
        label = self.flag_of("kind") or f"probes.{name}"
        with _labelled(label):
            probe = self._make(label, cwd)
        for key, value in self.common().items():
            with _labelled(self.label(f"probes.{name}", key)):
                if key == "after":
                    value = [*probe.after, *value]
                probe = Probe(probe, **{key: value})
        return with_files(probe, self._allowing(probe.files))

    def files(self, name: str, cwd: Path) -> tuple[JudgeFiles, ...]:
        """The files that it judges with, found without running any of them."""
        return self.load(name, cwd).files

    def _allowing(self, files: tuple[JudgeFiles, ...]) -> tuple[JudgeFiles, ...]:
        editable = tuple(check_patterns("editable", getattr(self, "editable", None)))
        return tuple(replace(one, editable=editable) for one in files)

    def common(self) -> dict[str, Any]:
        """Those of the settings that any probe can have, and that are given."""
        return self.model_dump(include=set(ProbeTable.model_fields) - {"kind"}, exclude_none=True)

    def _make(self, label: str, cwd: Path) -> Probe:
        raise NotImplementedError


class FolderTable(ProbeTable):
    """A probe that measures a folder."""

    cwd: str | None = None
    """From the run's folder, which in a batch is each job's own."""

    def folder_in(self, cwd: Path) -> Path:
        folder = cwd / (self.cwd or "")
        if not folder.is_dir():
            raise OptionError(f"there is no folder {folder}.")
        return folder


class RunsCommand(FolderTable):
    command: Command
    env: dict[str, str] | None = None
    protect: Texts | None = None
    editable: Texts | None = None

    def _arguments(self, label: str, cwd: Path) -> dict[str, Any]:
        """Each key that is given is the argument of that name."""
        own = self.model_fields_set - {*ProbeTable.model_fields, "command"}
        given = {key: getattr(self, key) for key in own}
        if not isinstance(self, SuiteTable):
            given.pop("editable", None)  # It goes to the probe's files.
        return given | {"argv": split_command(label, self.command), "cwd": self.folder_in(cwd)}


class CommandTable(RunsCommand):
    pending: int | None = None

    def _make(self, label: str, cwd: Path) -> Probe:
        return ready.command(**self._arguments(label, cwd))


class OutputTable(RunsCommand):
    status: int | list[int] = 0

    def _make(self, label: str, cwd: Path) -> Probe:
        return ready.output(**self._arguments(label, cwd), json=self.kind == "json")


class JunitTable(RunsCommand):
    report: str | None = None

    def _make(self, label: str, cwd: Path) -> Probe:
        return ready.junit(**self._arguments(label, cwd))

    def _arguments(self, label: str, cwd: Path) -> dict[str, Any]:
        if self.report is None and "{report}" not in f"{self.command} {self.env}":
            flag, _, name = label.partition(" ")
            other = f"--junit-report {name}=FILE" if flag.startswith("--") else "the key report"
            raise OptionError(
                "say where the XML goes. Put {report} in the command, as in "
                f"'pytest --junitxml={{report}}', or give {other}."
            )
        return super()._arguments(label, cwd)


class SuiteTable(JunitTable):
    base: str | None = None
    source: Texts | None = None
    hidden: LocalPath | None = None
    quarantine: Texts | None = None
    fresh: bool = False

    def _make(self, label: str, cwd: Path) -> Probe:
        return ready.suite(**self._arguments(label, cwd))


class ChangesTable(FolderTable):
    base: str | None = None
    allow: Texts | None = None

    def _make(self, label: str, cwd: Path) -> Probe:
        return ready.changes(cwd=self.folder_in(cwd), allow=self.allow, base=self.base)


class HttpTable(ProbeTable):
    url: str
    status: int | list[int] = 200
    headers: dict[str, str] | None = None

    def _make(self, label: str, cwd: Path) -> Probe:
        return ready.http(self.url, status=self.status, headers=self.headers)


class PythonTable(ProbeTable):
    function: str
    protect: Texts | None = None
    editable: Texts | None = None

    def files(self, name: str, cwd: Path) -> tuple[JudgeFiles, ...]:
        return self._allowing(self._own_files())

    def _own_files(self) -> tuple[JudgeFiles, ...]:
        folder = self.folder_of("kind") or Path.cwd()
        protect = tuple(check_patterns("protect", self.protect))
        modules = JudgeFiles("modules", (self.function,), folder, protect)
        if all(pattern.startswith("!") for pattern in protect):
            return (modules,)
        return modules, JudgeFiles("protect", protect, folder, protect)

    def _make(self, label: str, cwd: Path) -> Probe:
        folder = self.folder_of("kind")
        distrust_bytecode((folder or Path.cwd()).resolve())
        own = self._own_files()  # Before the import, which may change the current folder.
        probe = Probe(load_object(label, self.function, folder))
        taken_out = tuple(pattern for pattern in own[0].protect if pattern.startswith("!"))
        inner = [replace(one, protect=one.protect + taken_out) for one in probe.files]
        return with_files(probe, [*inner, *own])


KINDS: dict[str, type[ProbeTable]] = {
    "command": CommandTable,
    "output": OutputTable,
    "json": OutputTable,
    "junit": JunitTable,
    "suite": SuiteTable,
    "changes": ChangesTable,
    "http": HttpTable,
    "python": PythonTable,
}


def _of_its_kind(given: Any, info: ValidationInfo) -> ProbeTable:
    if not isinstance(given, Mapping):
        raise ValueError(f'it must be a table, as in {{command = "pytest"}}, not {shown(given)}.')
    kind = given.get("kind", "command")
    if not isinstance(kind, str) or kind not in KINDS:
        near = did_you_mean(str(kind).lower(), KINDS) or f" The kinds are: {', '.join(KINDS)}."
        raise ValueError(f"there is no kind {shown(kind)}.{near}")
    return KINDS[kind].model_validate(given, context=info.context)


AnyProbeTable = Annotated[ProbeTable, PlainValidator(_of_its_kind), SerializeAsAny()]


def with_editable(table: ProbeTable, patterns: Sequence[str]) -> ProbeTable:
    if not patterns or not isinstance(table, RunsCommand | PythonTable):
        return table
    return table.model_copy(update={"editable": [*(table.editable or ()), *patterns]})


def rebased(table: ProbeTable, folder: Path, cwd: Path) -> ProbeTable:
    """The table with its paths, which are written from `folder`, as a run in `cwd` needs them.

    They stay relative, so that they follow `--cwd`, a batch's job and a scratch copy.
    """
    update: dict[str, str] = {}
    own = getattr(table, "cwd", None)
    if own:
        update["cwd"] = os.path.relpath(folder / own, cwd)
        cwd = folder / own
    report = getattr(table, "report", None)
    if report and not os.path.isabs(report):
        update["report"] = os.path.relpath(folder / report, cwd)
    return table.model_copy(update=update)


@contextlib.contextmanager
def _labelled(label: str) -> Iterator[None]:
    try:
        yield
    except OptionError as error:
        raise InputError(f"{label}: {error}") from None
