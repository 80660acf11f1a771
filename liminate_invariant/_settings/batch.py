"""How `Settings` become the `RunSpec` of each job of a batch."""

import functools
import os
import sys
from dataclasses import replace
from pathlib import Path

from .._core import fingerprint
from .._core.state import Snapshot
from .._models.errors import InputError
from .._models.probe import JudgeFiles
from .._models.result import InvariantResult
from .._runtime.declared_files import declared_by, keyed
from .._runtime.jobs import BatchJob
from .._runtime.prepare import prepare
from .._runtime.snapshot import take
from .._runtime.spec import Options, RunSpec
from .._storage.checkpoints import load
from .._storage.store import backend_of
from .coverage import import_tracker
from .model import Settings
from .run import describe_run, for_a_command, load_probes

_SAMPLING = ("stabilization_k", "confirm_samples", "flaky_threshold")
"""The options that decide what a pass means. The agent and the budgets do not."""


class ConfiguredBatch:
    """The `BatchPlan` that settings and flags describe."""

    def __init__(self, config: Settings, base: Path, given: Options, tracker: str | None) -> None:
        if tracker is not None:
            given = given | Options(coverage=import_tracker(tracker))
        self._config = config
        self._base = base
        spec, self.rules = describe_run(config, base, given)
        self._spec = for_a_command(spec)
        self._prefix = self._spec.options.pop("run_id", None)
        store = self._spec.options.get("store")
        if store:
            backend_of(store).database().open()
        # What would fail every job is refused once, here.
        self._fresh = prepare(self._spec).state
        self.modules = take(_judging_code(config))
        # Jobs that share a folder share a snapshot, so none begins from what another's agent left.
        self._snapshot_in = functools.cache(self._snapshot)

    def spec_for(self, job: BatchJob) -> RunSpec:
        spec = self._spec
        cwd = self._base / job.cwd
        if cwd != self._base:
            if not os.path.isdir(cwd):
                raise InputError(f'"cwd": there is no folder {job.cwd}.')
            spec = replace(
                spec,
                agent=self._config.agent.load(self.rules, cwd),
                probes=load_probes(self._config, cwd),
            )
        options = spec.options.copy()
        if self._prefix is not None:
            options["run_id"] = f"{self._prefix}/{job.id}"
        return replace(spec, goal=job.goal, options=options, snapshot=self._snapshot_in(cwd))

    def differences(self, result: InvariantResult) -> list[str]:
        stored = load(result.resume_state)
        found = fingerprint.differences(stored, self._fresh)
        was = dict(stored.policy)
        now = dict(self._fresh.policy)
        for name in _SAMPLING:
            if was.get(name) != now[name]:
                found.append(f"{name} was {was.get(name)}, and is {now[name]} now.")
        return found

    def _snapshot(self, cwd: Path) -> Snapshot:
        probes = self._spec.probes
        if cwd != self._base:
            probes = load_probes(self._config, cwd)
        declared = declared_by(probes or {})
        for key, files in list(declared.items()):
            if files.kind == "scripts":
                declared[f"{key}:imports"] = replace(files, kind="imports")
        return {**self.modules, **take(declared)}


def _judging_code(config: Settings) -> dict[str, JudgeFiles]:
    """The Python code that judges every job alike, wherever it is installed."""
    declared: dict[str, JudgeFiles] = {}
    for folder, reference in config.judging_code():
        names = [reference]
        installed = getattr(sys.modules.get(reference.rpartition(":")[0]), "__file__", None)
        if installed:
            names.append(f"{installed}:")
        files = JudgeFiles("checks", tuple(names), folder or Path.cwd(), identity=reference)
        declared |= keyed("", (files,))
    return declared
