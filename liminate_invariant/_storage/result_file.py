"""Lays a result out as its file holds it. A run is saved often, so each cycle is laid out once."""

from .._models.reports import CycleReport
from .._models.result import InvariantResult
from .._support.growing import GrowingMap

_HISTORY = b'\n  "history": ['
"""JSON text holds no raw line break, so only the result's own key is indented like this."""


class ResultLayout:
    def __init__(self) -> None:
        self._cycles = GrowingMap(_laid_out)

    def __call__(self, result: InvariantResult) -> list[bytes]:
        """The pieces of the file: the result as indented JSON in ASCII, and a line break."""
        rest = _json(result.model_copy(update={"history": []})) + b"\n"
        if not result.history:
            return [rest]
        before, key, after = rest.partition(_HISTORY)
        cycles = self._cycles(result.history)
        cycles[0] = cycles[0].removeprefix(b",")
        return [before, key, *cycles, b"\n  ", after]


def _laid_out(report: CycleReport) -> bytes:
    return (b",\n" + _json(report)).replace(b"\n", b"\n    ")


def _json(record: InvariantResult | CycleReport) -> bytes:
    return record.model_dump_json(indent=2, ensure_ascii=True).encode()
