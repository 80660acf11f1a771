"""Finds, loads and saves the tracker in which a run gathers coverage evidence."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._contract import Contract, Rules
from .._coverage.evidence import contract_of
from .._coverage.left_out import LEFT_OUT, without_left_out
from .._coverage.tracker import CoverageTracker, tracker_state
from .._models.errors import InputError
from .._storage.writing import check_writable, writing
from .._support.files import lock_for
from .._support.text import count
from .files import reading
from .lookup import load_object
from .requests import naming

_SHOWN = 3


@dataclass(frozen=True)
class CoverageConfig:
    """Whether a run gathers coverage evidence, and where that is kept."""

    coverage: bool = False
    coverage_file: Path | None = None
    drop_other_contracts: bool = False
    tracker: str | None = None

    def target(self, keep: Sequence[Path], result_file: Path | None) -> Path | None:
        """Where to save. It is absolute, since Python code may change the current folder."""
        path = self.coverage_file
        if path is None:
            if self.drop_other_contracts:
                raise InputError("--drop-other-contracts needs --coverage-file.")
            return None
        if self.tracker is not None:
            raise InputError("give only one of --tracker and --coverage-file.")
        check_writable(path, keep=keep)
        real = Path(os.path.realpath(path))
        if result_file is not None and real == Path(os.path.realpath(result_file)):
            raise InputError("--save and --coverage-file name one file. Give each its own.")
        if not os.access(real.parent, os.W_OK):  # A draft is written beside it.
            raise InputError(f"cannot write {path}: there is no writable folder {real.parent}.")
        return path.absolute()

    def load(
        self, path: Path | None, contract: Contract, probes: Sequence[str]
    ) -> CoverageTracker | None:
        if self.tracker is not None:
            return import_tracker(self.tracker)
        if path is not None and path.exists():
            with reading(path), naming(path):
                tracker = CoverageTracker.load(path)
            if self.drop_other_contracts:
                tracker.drop_other_contracts(contract)
            return tracker
        if path is None and not self.coverage:
            return None
        return CoverageTracker.from_contract(contract, probes=probes)

    def warnings(self, tracker: CoverageTracker | None, rules: Rules) -> Iterator[str]:
        """How the file's report could mislead about today's contract."""
        if tracker is None or self.coverage_file is None:
            return
        own = (None, rules.contract.digest)
        evidence = tracker.request().evidence
        foreign = sum(contract_of(record.witness_id) not in own for record in evidence)
        if foreign:
            yield (
                f"{self.coverage_file} holds {count(foreign, 'record')} from another text of the "
                "contract, which do not count. --drop-other-contracts deletes them."
            )
        missing = _missing(tracker, rules)
        if missing:
            listed = "; ".join(missing[:_SHOWN])
            if len(missing) > _SHOWN:
                listed += f" and {len(missing) - _SHOWN} more"
            yield (
                f"{self.coverage_file} lacks {count(len(missing), 'invariant')} of today's "
                f"contract: {listed}. Add them, or start a new file."
            )


def import_tracker(reference: str, flag: str = "--tracker") -> CoverageTracker:
    found = load_object(flag, reference)
    if not isinstance(found, CoverageTracker):
        kind = type(found).__name__
        raise InputError(f"{flag}: {reference} is {kind}, not a CoverageTracker.")
    return found


def _missing(tracker: CoverageTracker, rules: Rules) -> list[str]:
    derived = CoverageTracker.from_contract(rules.contract, probes=rules.probes.values())
    held = list(_meanings(tracker).values())
    return [name for name, meaning in _meanings(derived).items() if meaning not in held]


def _meanings(tracker: CoverageTracker) -> dict[str, dict[str, Any]]:
    """What each invariant says, whatever a declared file calls it and its surface."""
    meanings = {}
    for found in tracker.report().invariants:
        invariant = found.normalized_invariant
        if invariant.effect != LEFT_OUT:
            meanings[found.invariant_id] = invariant.model_dump(exclude={"id", "effect"})
    return meanings


class TrackerFile:
    """Adds a run's evidence to a file, to which other runs may be adding theirs."""

    def __init__(self, path: Path, tracker: CoverageTracker, only: Contract | None) -> None:
        """With `only`, the evidence of other contracts is forgotten."""
        self._path = path
        self._tracker = tracker
        self._only = only
        self._saved = set(tracker.request().evidence)

    def save(self) -> None:
        ours = without_left_out(self._tracker.request())
        with writing(self._path), lock_for(self._path), naming(self._path):
            merged = self._tracker
            if self._path.exists():
                theirs = without_left_out(CoverageTracker.load(self._path).request())
                # Runs that began before there was a file may have derived different invariants.
                invariants = {rule.id: rule for rule in (*ours.invariants, *theirs.invariants)}
                merged = CoverageTracker(theirs.graph, invariants.values(), theirs.evidence)
                judges = tracker_state(self._tracker).judges
                tracker_state(merged).use_judges(judges, self._tracker.skipped)
                if self._only is not None:
                    merged.drop_other_contracts(self._only)
                merged.add(record for record in ours.evidence if record not in self._saved)
            merged.save(self._path)
        self._saved = set(ours.evidence)
