"""Asks Z3 for contradictions: within a contract, and between it and a proposed handler."""

import contextlib
from collections.abc import Mapping, Sequence

from ..._models.proposals import GateCode, Rejected
from ..rules import Rules
from .encoding import Encoder, Unsupported
from .handlers import ProposedHandler

# Counted in the solver's own steps and not in seconds, so any machine gives the same verdict.
RESOURCE_LIMIT = 2_000_000
_MAX_LINES_TO_MINIMISE = 30


class OutOfResources(Exception):
    pass


class Solver:
    """One per question: threads must never share a Z3 context."""

    def __init__(self, preamble: str, claims: Mapping[int, str], named: Mapping[str, str]) -> None:
        """`claims` are by line. Formulas are switched on by name, and all claims by "claims"."""
        import z3

        self._z3 = z3
        self._context = z3.Context()
        self._lines = list(claims)
        switched = {f"line{line}": formula for line, formula in claims.items()}
        switched["claims"] = f"(and true {' '.join(switched)})"
        script = [preamble]
        for name, formula in {**switched, **named}.items():
            script.append(f"(declare-const {name} Bool)(assert (=> {name} {formula}))")
        self._solver = z3.SimpleSolver(ctx=self._context)
        self._solver.set("rlimit", RESOURCE_LIMIT)
        # Otherwise Z3 swaps the process's Ctrl-C handler for its own during each check.
        self._solver.set("ctrl_c", False)
        parsed = z3.parse_smt2_string("\n".join(script), ctx=self._context)
        # Days are whole numbers. Compared as reals, they can send the search on for ever.
        self._solver.add(z3.simplify(z3.And(*parsed), elim_to_real=True))

    def possible(self, *names: str) -> bool:
        switches = [self._z3.Bool(name, self._context) for name in names]
        outcome = self._solver.check(switches)
        if outcome == self._z3.unknown:
            raise OutOfResources
        return bool(outcome == self._z3.sat)

    def lines_against(self, *names: str) -> list[int]:
        """Lines that rule these formulas out, none of which can be spared if they are few."""
        self._possible_with(self._lines, names)
        blamed = {switch.decl().name() for switch in self._solver.unsat_core()}
        lines = [line for line in self._lines if f"line{line}" in blamed]
        for line in list(lines) if len(lines) <= _MAX_LINES_TO_MINIMISE else ():
            others = [other for other in lines if other != line]
            if not self._possible_with(others, names):
                lines = others
        return lines

    def _possible_with(self, lines: Sequence[int], names: Sequence[str]) -> bool:
        return self.possible(*(f"line{line}" for line in lines), *names)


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
