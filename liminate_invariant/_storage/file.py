"""A run that is kept in a JSON file of its own, as `save=`, `--save` and hooks keep one."""

import errno
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from pydantic import ValidationError

from .._models.errors import first_fault
from .._models.exchange import STORED
from .._models.result import InvariantResult
from .._models.store_errors import StoreError, StoreFault
from .._support.calls import call
from .._support.files import claim_output, replaceable, write_atomically
from .._support.own_files import settle
from .result_file import ResultLayout
from .run_store import RunStore


class FileRunStore(RunStore):
    """A file that cannot be written keeps a run from starting, but stops no work under way.

    `warn` hears once that a save in mid-run has failed.
    """

    def __init__(self, path: Path, warn: Callable[[str], object] | None = None) -> None:
        # Absolute, since an agent's code may change the current folder.
        self.path: Path = path.absolute()
        self._warn = warn
        self._begun = False
        self._laid_out = ResultLayout()
        claim_output(self.path)

    def load(self) -> InvariantResult | None:
        try:
            return InvariantResult.model_validate_json(self.path.read_bytes(), context=STORED)
        except FileNotFoundError:
            return None
        except ValidationError as error:
            message = f"{self.path} is not a run's result: {first_fault(error)}."
            raise StoreError(message, "damaged") from None

    async def save(self, result: InvariantResult) -> None:
        is_first_save = not self._begun
        self._begun = True
        # A pipe cannot take back what it was given, so it gets only the final result.
        if not (result.finished or replaceable(self.path)):
            return
        try:
            # A write that was abandoned could land after a later one.
            with anyio.CancelScope(shield=True):
                await call(self._write, result)
        except OSError as error:
            message = f"cannot write {self.path}: {error.strerror}."
            if result.finished or is_first_save:
                code: StoreFault = "full" if error.errno == errno.ENOSPC else "read-only"
                raise StoreError(message, code) from None
            if self._warn is not None:
                self._warn(f"{message} The run goes on, and will try again.")
                self._warn = None

    @asynccontextmanager
    async def holding(self, first: InvariantResult, *, resuming: bool) -> AsyncIterator[None]:
        try:
            async with super().holding(first, resuming=resuming):
                yield
        finally:
            settle(self.path)

    def _write(self, result: InvariantResult) -> None:
        write_atomically(self.path, self._laid_out(result), interim=not result.finished)
