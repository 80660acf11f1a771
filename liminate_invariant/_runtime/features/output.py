"""Gives a run's result its typed output, which the core has only as JSON data."""

from ..._models.result import InvariantResult
from ..checking import Checker
from ..driver import Driver, Feature


class TypedOutput(Feature):
    def __init__(self, checker: Checker) -> None:
        self._checker = checker

    def complete(self, driver: Driver, result: InvariantResult) -> InvariantResult:
        return result.model_copy(update={"output": self._checker.last_output(driver.state)})
