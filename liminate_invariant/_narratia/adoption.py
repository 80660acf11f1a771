"""Gates the rules that a run admitted once more, before they join the contract for good."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta

from .._contract import ProposedHandler, Rules, adds_constraint, bind, check_proposal
from .._models.errors import ContractError
from .._models.proposals import Decision, GateCode, Rejected
from .gate import decide


@dataclass
class Adoption:
    admitted: list[Decision] = field(default_factory=list)
    present: list[Decision] = field(default_factory=list)
    rejected: list[Decision] = field(default_factory=list)


def gate_handlers(
    handlers: list[str], rules: Rules, probes: list[str], append: Callable[[str], Rules]
) -> Adoption:
    """`append` adds a handler to the contract, whose very text the next one is judged against."""
    outcome = Adoption()
    while True:
        admitted_before = len(outcome.admitted)
        again = []
        for handler in handlers:
            decision = _decide_for_good(handler, rules, probes)
            if decision.handler is not None:
                rules = append(decision.handler)
                outcome.admitted.append(decision)
            elif decision.code is GateCode.DUPLICATE:
                outcome.present.append(decision)
            else:
                outcome.rejected.append(decision)
                again.append(handler)
        if len(outcome.admitted) == admitted_before:
            return outcome
        # A later rule can turn a rejected one into advice, which a second `adopt` would then add.
        handlers = again
        outcome.rejected = []


def _decide_for_good(proposal: str, rules: Rules, probes: Sequence[str]) -> Decision:
    """An adopted rule stays, so it must also fit the claims of every later day."""

    def vet(handler: ProposedHandler) -> None:
        for later in _later_rules(rules, probes):
            # If the lines that read one of its names have ended by then, today's reading stands.
            with contextlib.suppress(Rejected):
                handler = check_proposal(later, proposal)
            try:
                adds_constraint(later, handler)
            except Rejected as why:
                raise Rejected(why.code, f"From {later.today}: {why}", why.lines) from None

    today = decide(proposal, rules)
    if not today.admitted:
        return today
    return decide(proposal, rules, vet)


def _later_rules(rules: Rules, probes: Sequence[str]) -> Iterator[Rules]:
    days = set()
    for index in rules.program.checks:
        line = rules.program.steps[index].statement
        if line.starting:
            days.add(line.starting)
        # A line's end can let a guard hold that was only advice.
        if line.until and line.until < date.max:
            days.add(line.until + timedelta(1))
    for day in sorted(day for day in days if day > rules.today):
        with contextlib.suppress(ContractError):  # No claim is in force on that day.
            yield bind(rules.contract, tuple(probes), day)
