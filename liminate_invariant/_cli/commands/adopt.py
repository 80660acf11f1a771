"""`adopt`: commits the rules that a run admitted to the contract's file."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated

from rich.console import Console

from ..._config.contract import ContractFlags, Draft
from ..._config.results import ResultArgument, probe_names, read_result
from ..._contract import ProposedHandler, Rules, adds_constraint, bind, check_proposal
from ..._models.errors import ContractError
from ..._models.proposals import Decision, GateCode, Rejected
from ..._narratia.gate import decide
from ..._reports.terminal.console import console_for, say, show_section
from ..._reports.terminal.run import admitted_text, rejected_text
from ..._support.text import count
from ..exits import NOT_PASSED, PASSED
from ..options.common import option

WriteFlag = Annotated[bool, option("--write", "", "Append the admitted rules to CONTRACT.")]


@dataclass
class _Outcome:
    admitted: list[Decision] = field(default_factory=list)
    present: list[Decision] = field(default_factory=list)
    rejected: list[Decision] = field(default_factory=list)


def adopt(result: ResultArgument, contract_flags: ContractFlags, write: WriteFlag = False) -> int:
    """Gate a run's new rules for today and later dates, show the diff, and append them.

    Exits with 0 if the gate rejects none, 1 if it does, and 2 on bad input.
    """
    stored = read_result(result)
    draft = Draft(contract_flags.contract)
    probes = contract_flags.still_read(probe_names(stored), draft.text)
    outcome = _gate(stored.new_handlers, draft, probes, contract_flags.load)
    if write and outcome.admitted:
        draft.save()
    console = console_for(sys.stdout)
    say(console, _summary(outcome, contract_flags.contract, write), "bold")
    _show(console, outcome, draft)
    return NOT_PASSED if outcome.rejected else PASSED


def _gate(
    handlers: list[str], draft: Draft, probes: list[str], load: Callable[[list[str], str], Rules]
) -> _Outcome:
    """Adds each admitted handler to the draft, whose very text the next one is judged against."""
    outcome, rules = _Outcome(), load(probes, draft.text)
    while True:
        known, again = len(outcome.admitted), []
        for handler in handlers:
            decision = _decide_for_good(handler, rules, probes)
            if decision.handler is not None:
                draft.add(decision.handler)
                rules = load(probes, draft.text)
                outcome.admitted.append(decision)
            elif decision.code is GateCode.DUPLICATE:
                outcome.present.append(decision)
            else:
                outcome.rejected.append(decision)
                again.append(handler)
        if len(outcome.admitted) == known:
            return outcome
        # A later rule can turn a rejected one into advice, which a second `adopt` would then add.
        handlers, outcome.rejected = again, []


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

    return decide(proposal, rules) and decide(proposal, rules, vet)


def _later_rules(rules: Rules, probes: Sequence[str]) -> Iterator[Rules]:
    lines = [step.statement for step in rules.program.steps if step.checks]
    days = {line.starting for line in lines if line.starting}
    # A line's end can let a guard hold that was only advice.
    days |= {line.until + timedelta(1) for line in lines if line.until and line.until < date.max}
    for day in sorted(day for day in days if day > rules.today):
        with contextlib.suppress(ContractError):  # No claim is in force on that day.
            yield bind(rules.contract, tuple(probes), day)


def _summary(outcome: _Outcome, path: Path, written: bool) -> str:
    if not outcome.admitted:
        none = not outcome.present and not outcome.rejected
        return "Nothing to add: the run admitted no rule." if none else "Nothing to add."
    rules = count(len(outcome.admitted), "rule")
    return f"Added {rules} to {path}." if written else f"--write would add {rules} to {path}."


def _show(console: Console, outcome: _Outcome, draft: Draft) -> None:
    if diff := draft.diff():
        console.print()
    for line in diff:
        say(console, line, "green" if line.startswith("+") else "")
    advice = [admitted_text(decision) for decision in outcome.admitted if decision.advisory]
    show_section(console, "Admitted, although they add no constraint", advice)
    show_section(console, "Already there", [f"line {d.lines[0]}" for d in outcome.present])
    show_section(console, "Rejected", [rejected_text(d) for d in outcome.rejected])
