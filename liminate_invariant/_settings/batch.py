"""How a `Config` becomes the `RunSpec` of each job of a batch."""

import functools
import os
import sys
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from .._core import fingerprint
from .._models.errors import InputError
from .._models.result import InvariantResult
from .._runtime.jobs import BatchJob
from .._runtime.judge_files import digests
from .._runtime.prepare import prepare
from .._runtime.spec import Options, RunSpec
from .._storage.checkpoints import load
from ..probes._repository.pinned import protected_files
from .coverage import import_tracker
from .judges import modules_of, scripts_of
from .lookup import split_command
from .model import Config
from .probe_files import ProbeFiles
from .probes import PythonTable, RunsCommand, SuiteTable
from .run import describe_run, load_probes

_SAMPLING = ("stabilization_k", "confirm_samples", "flaky_threshold")
"""The options that decide what a pass means. The agent and the budgets do not."""


class ConfiguredBatch:
    """The `BatchPlan` that settings and flags describe."""

    def __init__(self, config: Config, base: Path, given: Options, tracker: str | None) -> None:
        if tracker is not None:
            given = given | Options(coverage=import_tracker(tracker))
        self._config, self._base = config, base
        self._spec, self.rules = describe_run(config, base, given)
        self._prefix = self._spec.options.pop("run_id", None)
        if store := self._spec.options.get("store"):
            store._database().open()
        # What would fail every job is refused once, here.
        self._fresh = prepare(self._spec).state
        self.modules = self._digests(_modules(config))
        self._scripts_in = functools.lru_cache(64)(self._scripts)

    def spec_for(self, job: BatchJob) -> RunSpec:
        spec, cwd = self._spec, self._base / job.cwd
        if cwd != self._base:
            if not os.path.isdir(cwd):
                raise InputError(f'"cwd": there is no folder {job.cwd}.')
            spec = replace(
                spec,
                agent=self._config.agent.load(self.rules, cwd),
                probes=load_probes(self._config, cwd),
                watch=ProbeFiles.of(self._config, cwd),
            )
        options = spec.options.copy()
        if self._prefix is not None:
            options["run_id"] = f"{self._prefix}/{job.id}"
        sources = self.modules | self._scripts_in(cwd)
        return replace(spec, goal=job.goal, options=options, sources=sources)

    def differences(self, result: InvariantResult) -> list[str]:
        stored = load(result.resume_state)
        found = fingerprint.differences(stored, self._fresh)
        was, now = dict(stored.policy), dict(self._fresh.policy)
        for name in _SAMPLING:
            if was.get(name) != now[name]:
                found.append(f"{name} was {was.get(name)}, and is {now[name]} now.")
        return found

    def _scripts(self, cwd: Path) -> dict[str, str]:
        paths: set[Path] = set()
        for name, table in self._config.probes.items():
            if isinstance(table, PythonTable) and table.protect:
                folder = (table._base("kind") or self._base).resolve()
                paths.update(folder / path for path in protected_files(table.protect, folder))
            # A suite is judged by its baseline's files, whatever has become of them since.
            elif isinstance(table, RunsCommand) and not isinstance(table, SuiteTable):
                argv = split_command(f"probes.{name}", table.command)
                paths |= _files_of_command(argv, table.protect, table._in(cwd).resolve())
        return self._digests(paths)

    def _digests(self, paths: Iterable[Path]) -> dict[str, str]:
        """By the path from the batch's folder, so that they stay the same if that is moved."""
        base = self._base.resolve()
        return {os.path.relpath(path, base): digest for path, digest in digests(paths).items()}


def _files_of_command(argv: list[str], protect: list[str] | None, folder: Path) -> set[Path]:
    """Its scripts, the user's modules that it runs or that they import, and what it protects."""
    top = Path(folder.anchor)
    prefix = f"{folder.relative_to(top).as_posix()}/"
    paths = {top / path for path in scripts_of(top, prefix, argv, functools.partial(_content, top))}
    for script in [path for path in paths if path.suffix == ".py"]:
        paths |= _imported(script.parent, f"{script.name}:")
    for flag, module in pairwise(" ".join(argv).split()):
        if flag == "-m":
            paths |= _imported(folder, f"{module}.__main__:")
    if protect:
        paths.update(folder / path for path in protected_files(protect, folder))
    return paths


def _imported(folder: Path, reference: str) -> set[Path]:
    found = modules_of("", reference, functools.partial(_content, folder))
    return {(folder / path).resolve() for path in found if path.endswith(".py")}


def _modules(config: Config) -> set[Path]:
    """The files of the Python code that judges, and of the user's modules that those import."""
    paths: set[Path] = set()
    for folder, reference in config._judging_code():
        paths |= _imported((folder or Path.cwd()).resolve(), reference)
        if installed := getattr(sys.modules.get(reference.rpartition(":")[0]), "__file__", None):
            paths.add(Path(installed).resolve())
    return paths


def _content(folder: Path, path: str) -> bytes | None:
    try:
        return (folder / path).read_bytes() if (folder / path).is_file() else None
    except (OSError, ValueError):
        return None
