"""Masks the secrets in a run's answers, samples and given values, where a record is kept or shown.

The caller gets those values as they are, so a run that keeps and shows nothing never looks at them.
"""

import json
from functools import partial
from typing import Any, TypeVar, cast

from pydantic_core import to_json

from .._core.state import Cycle, State
from .._models.checkpoints import LazyText
from .._models.effects import Call
from .._models.reports import CycleReport, Sample
from .._models.result import InvariantResult
from .._models.values import normalize_key
from .._support.growing import GrowingMap, shared_start
from .._support.masking import Mask, RememberingMask
from .._support.value_mask import ValueMask
from .masking import masked_record

T = TypeVar("T")


class ValueMasking:
    """Follows one run, and reads each of its cycles and calls only once."""

    def __init__(self, contract: str) -> None:
        self._mask = ValueMask(contract)
        self._has_secret = False
        self._cycles_read: int | None = None
        self._calls_read: tuple[Call, ...] = ()
        self._known: object = None
        self._history: GrowingMap[CycleReport, CycleReport]
        self._remembering: RememberingMask

    def conceal(self, record: T, state: State) -> T:
        """A result, a report or an event, which default masking has been applied to already."""
        self._read(state)
        if not self._has_secret:
            return record
        if not isinstance(record, InvariantResult):
            return masked_record(record, self._mask)
        self._forget_if_outdated()
        shown = masked_record(record.model_copy(update={"history": []}), self._remembering)
        kept: dict[str, Any] = {
            "history": self._history(record.history),
            "resume_state": _resumable(record, self._remembering),
        }
        # The next turn needs these calls to recognise a repeat.
        if state.is_turn:
            kept["calls"] = record.calls
        return cast(T, shown.model_copy(update=kept))

    def _forget_if_outdated(self) -> None:
        known = self._mask.known()
        if known != self._known:  # An earlier cycle may hold a secret that was learned only now.
            self._known = known
            self._history = GrowingMap(partial(masked_record, mask=self._mask))
            self._remembering = RememberingMask(self._mask)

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
        calls = state.all_calls
        for call in calls[shared_start(self._calls_read, calls) :]:
            self._mask.learn([call.arguments, call.result], plain_passwords=False)
        self._calls_read = calls
        if not self._has_secret:
            text = to_json(values).decode()
            self._has_secret = self._mask.knows_a_secret or self._mask(text) != text


def with_answer(masked: InvariantResult, result: InvariantResult) -> InvariantResult:
    """The masked result with the real last answer, also where a resume reads that answer."""
    if masked is result:
        return masked

    def restored() -> str:
        state, real = json.loads(str(masked.resume_state)), json.loads(str(result.resume_state))
        for part in ("cycle", "checking"):
            for name in real.get(part, {}).keys() & {"answer", "validated", "output"}:
                state[part][name] = real[part][name]
        return json.dumps(state, separators=(",", ":"))

    history = list(masked.history)
    if history:
        last = result.history[-1]
        answers = {"answer": last.answer, "validated": last.validated}
        history[-1] = history[-1].model_copy(update=answers)
    answered = set(map(normalize_key, result.answer))
    own = {name: value for name, value in result.values.items() if normalize_key(name) in answered}
    return masked.model_copy(
        update={
            "answer": result.answer,
            "output": result.output,
            "values": masked.values | own,
            "history": history,
            "resume_state": LazyText(restored),
        }
    )


def _values_of(cycle: Cycle | CycleReport) -> list[Any]:
    return [cycle.answer, cycle.validated, *_by_probe(cycle.samples)]


def _by_probe(samples: dict[str, list[Sample]]) -> list[Any]:
    values = []
    for name, taken in samples.items():
        for sample in taken:
            if isinstance(sample.value, str | list | dict):
                values.append({name.removesuffix("-before"): sample.value})
    return values


def _resumable(result: InvariantResult, mask: Mask) -> LazyText:
    """The masked state, with the real values put back where nobody could give them to a resume."""

    def restored() -> str:
        real = json.loads(str(result.resume_state))
        # A resumed run needs the arguments of a call to recognise a repeat of it.
        names = ["guard", "effects"]
        others = {name: part for name, part in real.items() if name not in names}
        state = masked_record(others, mask)
        if not result.converged:
            names += ["goal", "hint"]
            if "baseline" in real.get("sampling", ()):
                state["sampling"]["baseline"] = real["sampling"]["baseline"]
        state |= {name: real[name] for name in names if name in real}
        return json.dumps(state, separators=(",", ":"))

    return LazyText(restored)
