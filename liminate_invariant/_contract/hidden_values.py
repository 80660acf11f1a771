"""Keeps the caller's hidden values out of what a failure tells the agent."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from .._models.values import copy_json
from .evaluate.inputs import Invalid, show
from .evaluate.judging import INVALID_VALUE, MISSING_VALUE, ClaimVerdict
from .operands import Time

_NUMERAL = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")


def without_hidden(
    verdict: ClaimVerdict,
    inputs: Sequence[str],
    reason: str,
    hidden: frozenset[str],
    values: Mapping[str, Any],
) -> ClaimVerdict:
    """If a claim's `inputs` include a hidden value, says only that it failed, and its `reason`.

    Nothing of the verdict is kept: a sum, an item's number or a status may come from that value.
    """
    secrets = [name for name in inputs if name in hidden]
    if not secrets:
        return verdict
    others = [name for name in inputs if name not in hidden]
    shown = {}
    facts = []
    problems = []
    for name in others:
        if name not in values:
            facts.append(f"{name} is missing")
        elif isinstance(values[name], Invalid):
            problems.append(values[name].why)
        else:
            shown[name] = values[name]
            facts.append(f"{name} is {show(values[name])}")
    if problems:
        return ClaimVerdict(False, INVALID_VALUE, " ".join(problems), copy_json(shown), {})
    message = "The rule does not hold"
    if facts:
        message += " where " + " and ".join(facts)
    message += f". It also reads {' and '.join(secrets)}, which you are not shown."
    if not any(_quotes(reason, values.get(name)) for name in hidden):
        message += reason
    status = "REQUIREMENT_NOT_MET" if len(shown) == len(others) else MISSING_VALUE
    return ClaimVerdict(False, status, message, copy_json(shown), {})


def _quotes(reason: str, value: Any) -> bool:
    """Whether a rule's reason holds this value or a part of it, as one made from a template may."""
    if isinstance(value, Invalid):
        return True  # It was not read, so nothing can be said of its parts.
    if isinstance(value, Mapping):
        return any(_quotes(reason, part) for part in value.values())
    if isinstance(value, list):
        return any(_quotes(reason, part) for part in value)
    if isinstance(value, date | Time):
        return value.isoformat()[:10] in reason
    if isinstance(value, int | float) and not isinstance(value, bool):
        numerals = [float(found.replace(",", "")) for found in _NUMERAL.findall(reason)]
        return abs(float(value)) in numerals
    if isinstance(value, str) and value.strip():
        return bool(re.search(rf"(?<!\w){re.escape(value.strip())}(?!\w)", reason, re.IGNORECASE))
    return False
