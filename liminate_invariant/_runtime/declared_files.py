"""The files that a run's probes say they judge with, by their keys in a `Snapshot`."""

from collections.abc import Mapping

from .._models.probe import JudgeFiles, Probe
from .._models.values import normalize_key
from .._support.digests import short_digest


def declared_by(probes: Mapping[str, object]) -> dict[str, JudgeFiles]:
    declared: dict[str, JudgeFiles] = {}
    for name, probe in probes.items():
        if isinstance(probe, Probe):
            declared |= keyed(name, probe.files)
    return declared


def keyed(name: str, declarations: tuple[JudgeFiles, ...]) -> dict[str, JudgeFiles]:
    declared = {}
    for files in declarations:
        key = normalize_key(name)
        # A probe keeps its `protect` digests when its patterns change. A changed command gets a new
        # key, since it has other scripts.
        if files.kind != "protect" or key in declared:
            key += f":{files.kind}:{files.identity or short_digest(files.names)}"
        declared[key] = files
    return declared
