"""The options that make a run gather coverage evidence."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from .._contract import Contract
from .._coverage.tracker import CoverageTracker
from .._models.errors import OptionError
from .exits import InputError
from .files import check_writable
from .options import option
from .requests import naming

_PANEL = "Coverage"


@dataclass(frozen=True)
class CoverageFlags:
    coverage: Annotated[
        bool, option("--coverage", "", "Show the cases that the run exercised.", _PANEL)
    ] = False
    coverage_file: Annotated[
        Path | None,
        option("--coverage-file", "FILE", "The same, gathered over runs in FILE.", _PANEL),
    ] = None

    def target(self, keep: Sequence[Path], result_file: Path | None) -> Path | None:
        """Where to save. It is absolute, since Python code may change the current folder."""
        if (path := self.coverage_file) is None:
            return None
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
        if path is not None and path.exists():
            return _load(path)
        if path is None and not self.coverage:
            return None
        try:
            return CoverageTracker.from_contract(contract, probes=probes)
        except OptionError as error:
            raise InputError(
                f"cannot derive coverage from the contract: {error}\n"
                "hint: declare a graph and invariants in a request, and give it as --coverage-file."
            ) from None


def _load(path: Path) -> CoverageTracker:
    try:
        with naming(path):
            return CoverageTracker.load(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None


def save_tracker(tracker: CoverageTracker, path: Path) -> None:
    try:
        tracker.save(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from None
