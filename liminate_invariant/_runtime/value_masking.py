"""Masks the secrets in a run's answers, samples and given values, where a record is kept or shown.

The caller gets those values as they are, so a run that keeps and shows nothing never looks at them.
"""

import json
from typing import Any, TypeVar

from pydantic_core import to_json

from .._core.state import Cycle, State
from .._models.checkpoints import LazyText
from .._models.reports import CycleReport, Sample
from .._models.result import InvariantResult
from .._support.value_mask import ValueMask
from .masking import masked_record

T = TypeVar("T")


class ValueMasking:
    """Follows one run, and reads each of its cycles and calls only once."""

    def __init__(self, contract: str) -> None:
        self._mask = ValueMask(contract)
        self._has_secret = False
        self._cycles_read: int | None = None
        self._calls_read: set[tuple[str, str]] = set()

    def conceal(self, record: T, state: State) -> T:
        """A result, a report or an event, which default masking has been applied to already."""
        self._read(state)
        if not self._has_secret:
            return record
        shown = masked_record(record, self._mask)
        if isinstance(record, InvariantResult) and isinstance(shown, InvariantResult):
            kept: dict[str, Any] = {"resume_state": _resumable(shown.resume_state, record)}
            if state.is_turn:  # The next turn knows a repeat by these.
                kept["calls"] = record.calls
            return shown.model_copy(update=kept)  # type: ignore[return-value]
        return shown

    def _read(self, state: State) -> None:
        values = _values_of(state.cycle)
        if self._cycles_read is None:
            values.append(state.trusted.given)
        if not self._cycles_read:
            values += _by_probe(state.sampling.baseline)
        for report in state.history[self._cycles_read :]:
            values += _values_of(report)
        self._cycles_read = len(state.history)
        self._mask.learn(values)
        for call in state.all_calls:
            if (call.id, call.outcome) not in self._calls_read:
                self._calls_read.add((call.id, call.outcome))
                self._mask.learn([call.arguments, call.result], plain_passwords=False)
        if not self._has_secret:
            text = to_json(values).decode()
            self._has_secret = self._mask.knows_a_secret or self._mask(text) != text


def _values_of(cycle: Cycle | CycleReport) -> list[Any]:
    return [cycle.answer, cycle.validated, *_by_probe(cycle.samples)]


def _by_probe(samples: dict[str, list[Sample]]) -> list[Any]:
    values = []
    for name, taken in samples.items():
        for sample in taken:
            if isinstance(sample.value, str | list | dict):
                values.append({name.removesuffix("-before"): sample.value})
    return values


def _resumable(masked: LazyText, result: InvariantResult) -> LazyText:
    """The masked state, with the parts that nobody could give again as they are in the result."""

    def restored() -> str:
        state, real = json.loads(str(masked)), json.loads(str(result.resume_state))
        # A call is known for a repeat by its arguments.
        names = ["guard", "effects"]
        if not result.converged:
            names += "goal", "hint"
            if "baseline" in real.get("sampling", ()):
                state["sampling"]["baseline"] = real["sampling"]["baseline"]
        state |= {name: real[name] for name in names if name in real}
        return json.dumps(state, separators=(",", ":"))

    return LazyText(restored)
