"""Finds the tracker that SPEC names, and sets the session up to measure it."""

import sys

import pytest

from .._cli.exits import InputError
from .._cli.files import MAX_BYTES, check_writable
from .._cli.imports import load_object
from .._cli.requests import load_request
from .._coverage.tracker import CoverageTracker
from .gate import Gate
from .recording import Recorder
from .settings import Given, Settings
from .summary import inert


def start(config: pytest.Config, settings: Settings) -> CoverageTracker:
    spec, save = settings.spec, settings.save
    measure = settings.measure and not config.getoption("collectonly")
    judge = measure and not hasattr(config, "workerinput")  # An xdist worker only records.
    try:
        tracker, earlier = _from_file(spec) if _is_file(spec) else _from_module(spec)
        if judge and save:
            check_writable(save.path, keep=[spec.path] if _is_file(spec) else [])
    except InputError as error:
        raise pytest.UsageError(inert(str(error))) from None
    if measure:
        config.pluginmanager.register(Recorder(tracker), "invariant-cov-recorder")
    if judge:
        config.pluginmanager.register(Gate(tracker, settings, earlier), "invariant-cov-gate")
    return tracker


def _is_file(spec: Given) -> bool:
    _, colon, name = spec.text.rpartition(":")
    dotted = all(part.isidentifier() for part in name.split("."))
    return not (colon and dotted) or name.endswith(".json")


def _from_file(spec: Given) -> tuple[CoverageTracker, int]:
    """The tracker, and how many records came with it."""
    try:
        request, orphans = load_request(spec.path, (), MAX_BYTES, drop=True)
    except InputError as error:
        hint = "" if spec.path.suffix == ".json" else "\nhint: name a tracker as MODULE:NAME."
        raise InputError(f"{spec.name}: {error}{hint}") from None
    return CoverageTracker(request.graph, request.invariants), len(request.evidence) + orphans


def _from_module(spec: Given) -> tuple[CoverageTracker, int]:
    if str(spec.folder) not in sys.path:
        sys.path.insert(0, str(spec.folder))
    by_path = spec.text.rpartition(":")[0].endswith(".py")
    found = load_object(spec.name, str(spec.path) if by_path else spec.text)
    if not isinstance(found, CoverageTracker):
        kind = type(found).__name__
        raise InputError(f"{spec.name}: {spec.text} is of type {kind}, not a CoverageTracker.")
    return found, len(found.request().evidence)
