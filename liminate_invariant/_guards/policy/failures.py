"""A policy's `failed_if`, as the function that `Guard.rule` takes."""

from collections.abc import Callable
from typing import Any

from ..._contract import strict_contract
from ..._models.errors import InvariantError, OptionError
from ..._support.clock import utc_today
from ..._support.regex import compile_re2
from ..declaring import reading_condition
from ..rules import ToolRule
from .results import read_result
from .tables import PatternTable

FailedIf = Callable[[Any], bool]


class Undecided(InvariantError):
    """The result shows neither a failure nor a success, so the call's outcome is unknown."""


def failure_test(written: str | PatternTable) -> FailedIf:
    if isinstance(written, PatternTable):
        return _by_pattern(written.pattern)
    return _by_condition(written.strip())


def _by_pattern(pattern: str) -> FailedIf:
    try:
        compiled = compile_re2(pattern)
    except ValueError as error:
        raise OptionError(f"The pattern cannot be read: {error}.") from None
    if compiled.search("") and compiled.search("?"):
        raise OptionError("The pattern is found in any text, so no call would count.")

    def failed_if(result: Any) -> bool:
        return compiled.search(read_result(result).as_text()) is not None

    return failed_if


def _by_condition(condition: str) -> FailedIf:
    if len(condition.splitlines()) != 1:
        raise OptionError("It must be a condition on one line, as in 'ok of result is false'.")
    # A missing or doubtful value fails any claim, so a failed `require` does not show that the
    # condition is false. Only a `forbid` that passes shows that.
    with reading_condition("failed_if", condition, "ok of result is false"):
        holds = _on_result(f"require {condition}")
    does_not_hold = _on_result(f"forbid {condition}")

    def failed_if(result: Any) -> bool:
        values = {"result": read_result(result).value}
        today = utc_today()
        if not holds.judge(values, {}, today):
            return True
        doubts = does_not_hold.judge(values, {}, today)
        if doubts:
            raise Undecided(doubts[0].message)
        return False

    return failed_if


def _on_result(claim: str) -> ToolRule:
    contract = strict_contract(claim, ["result"])
    for name in contract.inputs:
        if name != "result":
            raise OptionError(f"It can read only result. For a field, write: {name} of result")
    return ToolRule("failed_if", contract)
