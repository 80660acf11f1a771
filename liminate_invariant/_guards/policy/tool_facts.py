"""Facts that are the results of other tools: live, and as a recording shows them."""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..._models.checks import Hidden
from ..._models.effects import Call
from ..._models.errors import InvariantError
from ..._models.values import snapshot, whole_numbers
from ..._support.calls import call, is_async, resolve
from ..arguments import Arguments, defaults_of
from ..facts import FactsFunction
from ..outcomes import reports_an_error
from .failures import FailedIf
from .results import read_result
from .tables import FactTable

CallTool = Callable[[str, dict[str, Any]], Any]
"""Gives the result of the tool of this name for these arguments. It may be sync or async."""


class NoFact(InvariantError):
    """A fact's tool gave nothing that a rule may rest on."""


class _FromTools(FactsFunction):
    """What a live lookup and a recorded one share: they read and give the same names."""

    def __init__(self, facts: Mapping[str, FactTable], failures: Mapping[str, FailedIf]) -> None:
        """`failures` has the `failed_if` of each tool that has one."""
        self._facts = facts
        self._failures = failures
        self.gives = frozenset(facts)
        self.names = set()
        for fact in facts.values():
            self.names.update(fact.arguments.values())
        self.required = sorted(self.names)
        self.takes_all = False
        self.wants_calls = False

    def _arguments_for(self, name: str, arguments: Arguments) -> dict[str, Any]:
        filled = {}
        for parameter, argument in self._facts[name].arguments.items():
            # The two tools may have different defaults, and the fact would be of another thing.
            if argument not in arguments:
                raise NoFact(f"The fact {name} needs the argument {argument}, which was not given.")
            filled[parameter] = arguments[argument]
        return filled

    def _fact(self, name: str, result: Any) -> Any:
        fact = self._facts[name]
        reading = read_result(result)
        failed_if = self._failures.get(fact.tool)
        if reading.is_error or isinstance(result, BaseException):
            has_failed = True
        elif failed_if:
            has_failed = failed_if(result)
        else:
            # False is the honest answer of a tool such as `is_member`.
            has_failed = reading.value is not False and reports_an_error(reading.value, fact.tool)
        if has_failed:
            raise NoFact(f"The result of {fact.tool} reports an error.")
        if fact.hidden:
            return Hidden(reading.value)
        return reading.value


class RecordedFacts(_FromTools):
    """Each fact is its tool's last successful result for the same arguments."""

    def __init__(
        self,
        facts: Mapping[str, FactTable],
        failures: Mapping[str, FailedIf],
        signatures: Mapping[str, inspect.Signature],
    ) -> None:
        """`signatures` are the guard's, which it adds to as its tools are wrapped."""
        super().__init__(facts, failures)
        self._signatures = signatures
        self.fn = self._look_up
        self._tools = {fact.tool for fact in facts.values()}
        self._results: dict[str, Any] = {}
        """By `_question`, the last answer among the calls that have been read."""
        self._calls_read = 0

    def for_conversation(self) -> "RecordedFacts":
        return RecordedFacts(self._facts, self._failures, self._signatures)

    def parameters(self, arguments: Arguments, calls: Sequence[Call]) -> dict[str, Any]:
        return {"arguments": arguments, "calls": calls}

    async def _look_up(self, arguments: Arguments, calls: Sequence[Call]) -> dict[str, Any]:
        for made in calls[self._calls_read :]:
            is_an_answer = made.outcome == "succeeded" or made.result is False
            if made.tool in self._tools and is_an_answer:
                self._results[_question(made.tool, made.arguments)] = made.result
        self._calls_read = len(calls)
        return {name: self._last(name, arguments) for name in self._facts}

    def _last(self, name: str, arguments: Arguments) -> Any:
        tool = self._facts[name].tool
        # An audit fills in the defaults of each recorded call.
        defaults = defaults_of(self._signatures.get(tool, inspect.Signature()))
        wanted = _question(tool, snapshot(defaults | self._arguments_for(name, arguments)))
        if wanted not in self._results:
            raise NoFact(f"No earlier call of {tool} with the same arguments succeeded.")
        return self._fact(name, self._results[wanted])


def _question(tool: str, arguments: Any) -> str:
    return json.dumps([tool, whole_numbers(arguments)], sort_keys=True)


class ToolFacts(_FromTools):
    """Each fact is what its tool returns now."""

    def __init__(
        self,
        facts: Mapping[str, FactTable],
        failures: Mapping[str, FailedIf],
        call_tool: CallTool,
        recorded: RecordedFacts,
    ) -> None:
        super().__init__(facts, failures)
        self._call_tool = call_tool
        self.fn = self._look_up_async if is_async(call_tool) else self._look_up
        self.recorded = recorded

    def _look_up(self, /, **arguments: Any) -> Any:
        """Call the tools in this thread. If one gives an awaitable, return a coroutine."""
        found: dict[str, Any] = {}
        for name, fact in self._facts.items():
            result = self._call_tool(fact.tool, self._arguments_for(name, arguments))
            if inspect.isawaitable(result):
                return self._go_on(arguments, found, {name: result})
            found[name] = self._fact(name, result)
        return found

    async def _look_up_async(self, /, **arguments: Any) -> dict[str, Any]:
        return await self._go_on(arguments, {}, {})

    async def _go_on(
        self, arguments: Arguments, found: dict[str, Any], begun: dict[str, Any]
    ) -> dict[str, Any]:
        for name, fact in self._facts.items():
            if name in begun:
                found[name] = self._fact(name, await resolve(begun[name]))
            elif name not in found:
                given = self._arguments_for(name, arguments)
                found[name] = self._fact(name, await call(self._call_tool, fact.tool, given))
        return found
