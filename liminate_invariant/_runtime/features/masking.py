"""Keeps secrets out of all that leaves a run, and out of what its agent and proposer are told."""

from functools import partial
from typing import TypeVar, cast

from ..._core.messages import Command, Observation
from ..._guards.sessions import setting
from ..._models.effects import Call
from ..._models.reports import CycleReport
from ..._models.result import InvariantResult
from ..._support.growing import GrowingMap
from ..._support.masking import MASK, Mask, RememberingMask
from ..driver import Driver, Feature, Perform, Rest
from ..masking import masked_command, masked_record

T = TypeVar("T")


class Masking(Feature):
    def __init__(self, mask: Mask) -> None:
        self._mask = mask
        self._remembering = RememberingMask(mask)
        self._masked_calls = GrowingMap[Call, Call](partial(masked_record, mask=mask))
        self._masked_history = GrowingMap[CycleReport, CycleReport](
            partial(masked_record, mask=mask)
        )

    async def around_run(self, driver: Driver, rest: Rest) -> InvariantResult:
        with setting(MASK, self._mask):
            return await rest()

    async def around_command(
        self, driver: Driver, command: Command, perform: Perform
    ) -> Observation:
        return await perform(masked_command(command, self._mask, self._masked_calls))

    def conceal(self, record: T) -> T:
        if isinstance(record, InvariantResult):
            return cast(T, self._masked_result(record))
        return masked_record(record, self._mask)

    def _masked_result(self, result: InvariantResult) -> InvariantResult:
        """A run is saved after every cycle, and each cycle needs masking only once."""
        rest = masked_record(result.model_copy(update={"history": []}), self._remembering)
        return rest.model_copy(update={"history": self._masked_history(result.history)})
