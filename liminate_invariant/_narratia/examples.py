"""Makes a run's failure fit to be shown to a proposer or a person: short, and without secrets."""

import itertools
from collections.abc import Mapping
from typing import Any

from .._models.learnings import RunExample
from .._models.masked_values import masked_by_default
from .._models.result import InvariantResult
from .._models.values import snapshot, written
from .._support.masking import DefaultMask
from .._support.text import one_line

_MOST_VALUES = 30
_LONGEST_VALUE = 200
_LONGEST_MESSAGE = 400


def example_of(result: InvariantResult, message: str, values: Mapping[str, Any]) -> RunExample:
    # A stored run keeps its answers and samples as they were judged, so they may hold secrets.
    mask = DefaultMask()
    mask.show(dict(values))
    for report in result.history:
        mask.show([report.answer, report.ground])
    shown = {}
    first_values = dict(itertools.islice(values.items(), _MOST_VALUES))
    for name, value in masked_by_default(snapshot(first_values), mask).items():
        text = written(value)
        if len(text) > _LONGEST_VALUE:
            value = one_line(text, _LONGEST_VALUE)
        shown[name] = value
    message = one_line(mask.in_conversation(message), _LONGEST_MESSAGE)
    return RunExample(run_id=result.run_id, message=message, values=shown)
