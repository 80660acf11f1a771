"""Asks Z3 for contradictions: within a contract, and between it and a proposed handler."""

import contextlib

from ..._models.proposals import GateCode, Rejected
from ..rules import Rules
from .encoding import Encoder, Unsupported
from .handlers import ProposedHandler
from .search import OutOfResources, Solver


def find_conflict(rules: Rules) -> list[int]:
    """Lines that no values can satisfy together; none if no such lines could be found."""
    encoder, claims = Encoder(rules.program), {}
    for index in rules.steps:
        statement = rules.program.steps[index].statement
        # Leaving a claim out can hide a conflict, but cannot make one up.
        with contextlib.suppress(Unsupported, RecursionError):
            claims[statement.line] = encoder.holds(statement.node)
    solver = Solver(encoder.preamble(), claims, {})
    try:
        return [] if solver.possible("claims") else solver.lines_against()
    except OutOfResources:
        return []


def adds_constraint(rules: Rules, handler: ProposedHandler) -> bool:
    """Whether the handler rules out anything new. Raises `Rejected` if it must not be added."""
    solver = _solver(rules, handler)
    try:
        if not solver.possible("guard"):
            raise Rejected(GateCode.CONTRADICTION, "Its guard can never hold.")
        if not solver.possible("claims", "body"):
            raise _contradiction("Its body", solver.lines_against("body"))
        if solver.possible("claims", "guard") and not solver.possible("claims", "guard", "body"):
            raise _contradiction(
                "Once its guard holds, its body", solver.lines_against("guard", "body")
            )
        if not solver.possible("guard", "broken"):  # A contract that adopted it would be refused.
            raise Rejected(GateCode.CONTRADICTION, "No value can fail it.")
        return solver.possible("claims", "guard", "broken")
    except OutOfResources:
        raise Rejected(GateCode.UNDECIDABLE, "The solver reached its resource limit.") from None


def _contradiction(what: str, lines: list[int]) -> Rejected:
    where = f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}"
    verdict = f"cannot hold together with {where}" if lines else "can never hold"
    return Rejected(GateCode.CONTRADICTION, f"{what} {verdict}.", lines)


def _solver(rules: Rules, handler: ProposedHandler) -> Solver:
    encoder, steps = Encoder(handler.program), handler.program.steps
    lines: list[int] = []
    try:
        node = steps[-1].statement.node
        body = encoder.holds(node.action)
        named = {"guard": encoder.guard(node), "body": body, "broken": f"(not {body})"}
        claims = {}
        for index in _linked(rules, handler.inputs):
            statement = steps[index].statement
            lines = [statement.line]
            claims[statement.line] = encoder.holds(statement.node)
    except (Unsupported, RecursionError) as error:
        where = f"Line {lines[0]}, which is linked to it," if lines else "It"
        what = error if isinstance(error, Unsupported) else "too long a chain of definitions"
        message = f"{where} uses {what}, so a contradiction cannot be ruled out."
        raise Rejected(GateCode.UNDECIDABLE, message, lines) from None
    return Solver(encoder.preamble(), claims, named)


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
