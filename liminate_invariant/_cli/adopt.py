"""`adopt`: commits the rules that a run admitted to the contract's file."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from .._contract import Rules
from .._models.proposals import Decision, GateCode
from .._narratia.gate import decide
from .contract_flags import ContractFlags
from .decisions import admitted_text, rejected_text
from .draft import Draft
from .exits import NOT_PASSED, PASSED
from .options import option
from .results import probe_names, read_result
from .terminal import console_for, count, say, show_section

ResultArgument = Annotated[
    Path, typer.Argument(metavar="RESULT", help="From `run --save`; - reads standard input.")
]
WriteFlag = Annotated[bool, option("--write", "", "Append the admitted rules to CONTRACT.")]


@dataclass
class _Outcome:
    admitted: list[Decision] = field(default_factory=list)
    present: list[Decision] = field(default_factory=list)
    rejected: list[Decision] = field(default_factory=list)


def adopt(result: ResultArgument, contract_flags: ContractFlags, write: WriteFlag = False) -> int:
    """Gate a run's new rules against today's contract, show the diff, and append them.

    Exits with 0 if the gate rejects none, 1 if it does, and 2 on bad input.
    """
    stored = read_result(result)
    draft = Draft(contract_flags.contract)
    probes = contract_flags.still_read(probe_names(stored), draft.text)
    outcome = _gate(stored.new_handlers, draft, lambda text: contract_flags.load(probes, text))
    if write and outcome.admitted:
        draft.save()
    console = console_for(sys.stdout)
    say(console, _summary(outcome, contract_flags.contract, write), "bold")
    _show(console, outcome, draft)
    return NOT_PASSED if outcome.rejected else PASSED


def _gate(handlers: list[str], draft: Draft, load: Callable[[str], Rules]) -> _Outcome:
    """Adds each admitted handler to the draft, whose very text the next one is judged against."""
    outcome, rules = _Outcome(), load(draft.text)
    while True:
        known, again = len(outcome.admitted), []
        for handler in handlers:
            decision = decide(handler, rules)
            if decision.handler is not None:
                draft.add(decision.handler)
                rules = load(draft.text)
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
