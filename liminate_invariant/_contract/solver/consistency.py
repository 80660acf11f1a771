"""Looks for contradictions: within a contract, and between it and a proposed handler."""

from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from liminate import parser as ast

from ..._models.errors import ContractError
from ..._models.proposals import GateCode, Rejected
from ..binding import Rules
from ..compile.parsing import Statement
from ..compile.program import Program
from ..compile.statements import operations
from ..evaluate.inputs import Invalid, read
from ..evaluate.judging import INVALID_VALUE, failures
from .deciding import Goal, Inconclusive, Problem
from .failing import claims_that_cannot_fail
from .forms import pass_together_by_form
from .handlers import ProposedHandler
from .search import OutOfResources


def find_conflict(rules: Rules) -> list[int]:
    """Lines that no values can satisfy together; none if there is no proof of such lines."""
    steps = _may_conflict(rules)
    if not steps:
        return []
    problem = Problem(rules.program, rules.supplied, steps, {})
    try:
        if problem.possible(("claims",), None):
            return []
        return problem.lines_against(("claims",))
    except (OutOfResources, Inconclusive):
        return []


def _may_conflict(rules: Rules) -> list[int]:
    """The steps of the claims, less those on an input whose claims can plainly all pass."""
    readers: dict[str, list[int]] = {}
    for step, claim in zip(rules.steps, rules.claims, strict=True):
        for name in claim.inputs:
            readers.setdefault(name, []).append(step)
    harmless: set[int] = set()
    for name, steps in readers.items():
        if pass_together_by_form(rules.program, name, steps):
            harmless.update(steps)
    return [step for step in rules.steps if step not in harmless]


def adds_constraint(rules: Rules, handler: ProposedHandler) -> bool | None:
    """Whether the handler rules out anything new, or None if that could not be told.

    Raises `Rejected` if it must not be added.
    """
    try:
        return _Proposal(rules, handler).adds_constraint()
    except OutOfResources:
        raise Rejected(GateCode.UNDECIDABLE, "The solver reached its resource limit.") from None
    except Inconclusive:
        message = "No contradiction was proved, but no values were found that would rule one out."
        raise Rejected(GateCode.UNDECIDABLE, message) from None


class _Proposal:
    def __init__(self, rules: Rules, handler: ProposedHandler) -> None:
        self._rules = rules
        self._program = handler.program
        self._claims = _linked(rules, handler.inputs)
        self._step = step = handler.program.steps[-1]
        node = step.statement.node
        self._guard = [ast.RequireNode(node.condition)]
        if node.unless is not None:
            self._guard.append(ast.ForbidNode(node.unless))
        self._body = operations(node.action)
        goals = {
            "guard": Goal(step.index, self._guard),
            "body": Goal(step.index, self._body),
            "broken": Goal(step.index, [node], passes=False),
        }
        self._problem = Problem(handler.program, rules.supplied, self._claims, goals)

    def adds_constraint(self) -> bool | None:
        if not self._possible("claims", "guard", "body"):
            if not self._possible("guard"):
                raise Rejected(GateCode.CONTRADICTION, "Its guard can never hold.")
            if not self._possible("claims", "body"):
                raise self._contradiction("Its body", "claims", "body")
            if self._possible("claims", "guard"):
                what = "Once its guard holds, its body"
                raise self._contradiction(what, "claims", "guard", "body")
        # A contract that adopted such a rule would be refused.
        refused = list(claims_that_cannot_fail(self._program, [self._step.index]))
        if refused or not self._possible("broken"):
            raise Rejected(GateCode.CONTRADICTION, "No value can fail it.")
        try:
            return self._possible("claims", "broken")
        except (OutOfResources, Inconclusive):  # Either way, the rule is no contradiction.
            return None

    def _possible(self, *names: str) -> bool:
        return self._problem.possible(names, self._judge)

    def _contradiction(self, what: str, *names: str) -> Rejected:
        lines = self._problem.lines_against(names)
        if not lines:
            return Rejected(GateCode.CONTRADICTION, f"{what} can never hold.", lines)
        noun = "lines" if len(lines) > 1 else "line"
        message = f"{what} cannot hold together with {noun} {', '.join(map(str, lines))}."
        return Rejected(GateCode.CONTRADICTION, message, lines)

    @cached_property
    def _with_parts_as_claims(self) -> Program:
        """The program in which each part of the handler is a claim of its own too, at the end."""
        statement = self._step.statement
        parts = [Statement("", statement.line, node) for node in (*self._guard, *self._body)]
        compiled = self._rules.compiled
        try:
            return compiled.resolve(self._rules.supplied, extra=[statement, *parts])
        except ContractError:  # With the handler twice over, the contract may be too large.
            raise Inconclusive from None

    def _judge(self, values: Mapping[str, Any]) -> set[str]:
        handler = self._step.index
        guard = range(handler + 1, handler + 1 + len(self._guard))
        body = range(guard.stop, len(self._with_parts_as_claims.steps))
        steps = [*self._claims, handler, *guard, *body]
        failed = _failed(self._with_parts_as_claims, values, steps, self._rules.supplied)
        if failed is None:
            return set()
        groups: dict[str, Iterable[int]] = {"claims": self._claims, "guard": guard, "body": body}
        seen = {name for name, group in groups.items() if failed.isdisjoint(group)}
        if handler in failed:
            seen.add("broken")
        return seen


def _failed(
    program: Program, given: Mapping[str, Any], steps: Sequence[int], trusted: Container[str]
) -> set[int] | None:
    """The steps that the judge fails. None for invalid or oversized values, which show nothing."""
    values = {}
    for name, symbol in program.inputs.items():
        if given.get(name) is not None:
            values[name] = read(name, symbol.type, given[name])
        elif name in given:
            values[name] = None
    if Invalid in map(type, values.values()):
        return None
    verdicts = failures(program, values, steps, {}, trusted)
    for verdict in verdicts.values():
        if verdict.status == INVALID_VALUE or verdict.past_limit:
            return None
    return set(verdicts)


def _linked(rules: Rules, inputs: frozenset[str]) -> list[int]:
    """The steps of the claims that share an input with these, directly or through each other."""
    readers: dict[str, list[int]] = {}
    for number, claim in enumerate(rules.claims):
        for name in claim.inputs:
            readers.setdefault(name, []).append(number)
    found: set[int] = set()
    waiting = list(inputs)
    while waiting:
        for number in readers.pop(waiting.pop(), ()):
            found.add(number)
            waiting += rules.claims[number].inputs
    return [rules.steps[number] for number in sorted(found)]
