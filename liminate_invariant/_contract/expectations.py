"""Judges a contract's `expect` lines. They are no claims, so they are reported and fail nothing."""

from collections.abc import Mapping
from typing import Any

from .._models.errors import ContractError
from .._models.reports import Omissions
from .._models.result import UnmetExpectation
from .binding import Rules, bind
from .contract import with_settings


def unmet_expectations(
    rules: Rules, answer: Mapping[str, Any], typed: Omissions | None, supplied: Mapping[str, Any]
) -> list[UnmetExpectation]:
    """`supplied` has the values of the probes and of the caller, as they were judged."""
    settings = rules.compiled.settings._replace(expect_as_require=True)
    try:
        strict = bind(with_settings(rules.contract.text, settings), *rules.bound_with)
    except ContractError as error:
        return [_unjudged(rules, error)]
    values, extras = strict.read_answer(answer, typed=typed)
    values |= {name: supplied[name] for name in strict.supplied if name in supplied}
    expecting = []
    for index, step in enumerate(strict.steps):
        if len(strict.program.steps[step].checks) > len(rules.program.steps[step].checks):
            expecting.append(index)
    unmet = []
    for index, verdict in sorted(strict.failures(values, expecting, extras).items()):
        step = strict.steps[index]
        # A line may be a claim as well, and that claim's own failure is reported as such.
        if step in rules.steps and rules.failures(values, [rules.steps.index(step)], extras):
            continue
        claim = strict.claims[index]
        unmet.append(UnmetExpectation(name=claim.name, line=claim.line, message=verdict.message))
    return unmet


def _unjudged(rules: Rules, error: ContractError) -> UnmetExpectation:
    line = error.line or 1
    name = rules.contract.text.split("\n")[line - 1].strip()
    return UnmetExpectation(name=name, line=line, message=f"It could not be checked: {error}")
