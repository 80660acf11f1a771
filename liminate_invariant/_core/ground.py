"""The usable values that the probes have given in one cycle."""

from typing import Any

from .._contract import Invalid, Rules
from .._models.reports import ErrorInfo, Sample
from .._support.strict_json import same

# With a space, so that it is the name of no exception that a probe might raise.
INVALID_VALUE = "invalid value"


class Series:
    """One probe's samples in one cycle."""

    def __init__(self, name: str, rules: Rules) -> None:
        self._name = name
        self._rules = rules
        self._just_failed = False
        self.samples: list[Sample] = []
        self.distinct: list[Any] = []
        self.keys: list[int] = []
        """Per usable sample, its value's place in `distinct`: equal values are judged once."""
        self.broken: str | None = None
        """Why this probe is not called again in this cycle."""
        self.waiting: str | None = None
        """The same, where its ground is not there yet."""

    def add(self, sample: Sample) -> Sample:
        """Take a sample in, and return it as it should be recorded."""
        if sample.error is not None and sample.error.type != INVALID_VALUE:
            if self._just_failed:
                self.broken = f"The probe {self._name} failed twice: {sample.error}"
            self._just_failed = True
            return sample
        self._just_failed = False
        if sample.pending:
            self.waiting = f"The probe {self._name} is pending. {sample.detail or ''}".strip()
            return sample
        value = self._rules.read(self._name, sample.value)
        if isinstance(value, Invalid):
            self.broken = f"The probe {self._name} gave an invalid value: {value.why}"
            error = ErrorInfo(type=INVALID_VALUE, message=value.why)
            return sample.model_copy(update={"error": error})
        key = next((i for i, seen in enumerate(self.distinct) if same(seen, value)), None)
        self.keys.append(len(self.distinct) if key is None else key)
        if key is None:
            self.distinct.append(value)
        self.samples.append(sample)
        return sample

    def __len__(self) -> int:
        return len(self.keys)

    def place(self, row: int) -> int:
        """Which sample stands in a row of pairs: a probe with fewer repeats its last."""
        return min(row, len(self.keys) - 1)

    @property
    def last(self) -> Any:
        return self.distinct[self.keys[-1]]

    def flipped(self) -> list[str]:
        """The parts that failed in some samples and not in others."""
        failing = [set(sample.failing) for sample in self.samples]
        return sorted(set.union(*failing) - set.intersection(*failing)) if failing else []
