"""Reads the rules that `adopt` is offered: those of one run, or those that `learn` admitted."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from .._models.errors import InputError, first_fault
from .._models.learnings import Learning
from .._support.text import count
from .files import name_of, read_json_object
from .results import probe_names, result_from


class NewRules(NamedTuple):
    handlers: list[str]
    supplied: list[str]
    """The inputs that were not the agent's to supply."""
    learning: Learning | None = None

    def chosen(self, numbers: Sequence[int]) -> list[int]:
        """The numbers of the chosen rules, in order. No choice means all."""
        offered = range(1, len(self.handlers) + 1)
        for number in numbers:
            if number not in offered:
                raise InputError(f"--rule {number}: the file holds {count(len(offered), 'rule')}.")
        return sorted(set(numbers or offered))


def read_new_rules(path: Path) -> NewRules:
    data = read_json_object(path)
    if "learning_format" not in data:
        result = result_from(data, path)
        return NewRules(result.new_handlers, probe_names(result))
    try:
        learning = Learning.model_validate_json(json.dumps(data), strict=True)
    except ValidationError as error:
        raise InputError(
            f"{name_of(path)} is not the output of `learn --json`: {first_fault(error)}."
        ) from None
    return NewRules([rule.handler for rule in learning.rules], learning.supplied, learning)
