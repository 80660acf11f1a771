"""A contract on a terminal: how `check` reads and judges it, and what `adopt` adds to it."""

from pathlib import Path
from typing import Any

from rich.console import Console

from ..._narratia.adoption import Adoption
from ..._support.text import count
from .console import TableCell, say, show_section, show_table
from .run import admitted_text, rejected_text


def show_check(console: Console, report: dict[str, Any]) -> None:
    claims = report["claims"]
    judged = "passed" in claims[0]
    headings = ("Line", "Claim", "Verdict" if judged else "Reads")
    show_table(console, headings, [_row(claim) for claim in claims])
    if report["inputs"]:
        console.print()
        show_table(console, ("Input", "Kind"), [list(pair) for pair in report["inputs"].items()])
    failed = [claim for claim in claims if claim.get("passed") is False]
    for heading, form, items in (
        ("Words read as text (quote them, or use --input)", "{word}", report["text_words"]),
        ("Notes", "{remark}", report["notes"]),
        ("Not in force", "{name} ({reason})", report["out_of_window"]),
        ("Failures", "{message}", failed),
    ):
        if items:
            console.print()
            say(console, heading, "bold")
        for item in items:
            say(console, f"line {item['line']}: {form.format_map(item)}", indent=2)
    if beyond := report["beyond_plain"]:
        console.print()
        say(
            console,
            f"Beyond plain Liminate: line{'s' * (len(beyond) > 1)} {', '.join(map(str, beyond))}",
        )
    show_section(console, "Samples", [f"{name}: {cost}" for name, cost in report["costs"].items()])
    show_section(console, "The values do not have the output's type", report.get("invalid", []))
    if judged:
        console.print()
        summary = f"{len(claims) - len(failed)} of {count(len(claims), 'claim')} passed."
        say(console, summary, "bold red" if failed or report.get("invalid") else "bold green")
    if conflict := report["conflict"]:
        _show_conflict(console, [claim for claim in claims if claim["line"] in conflict])


def _show_conflict(console: Console, claims: list[dict[str, Any]]) -> None:
    why = "these lines cannot hold together" if len(claims) > 1 else "this line can never hold"
    console.print()
    say(console, f"Nothing can satisfy this contract: {why}.", "bold red")
    for claim in claims:
        say(console, f"line {claim['line']}: {claim['name']}", indent=2)


def _row(claim: dict[str, Any]) -> list[TableCell]:
    last: TableCell = ", ".join(claim["inputs"])
    if "passed" in claim:
        last = ("pass", "green") if claim["passed"] else ("fail", "red")
    return [str(claim["line"]), claim["name"], last]


def show_adoption(
    console: Console, outcome: Adoption, path: Path, diff: list[str], written: bool
) -> None:
    say(console, _summary(outcome, path, written), "bold")
    if diff:
        console.print()
    for line in diff:
        say(console, line, "green" if line.startswith("+") else "")
    advice = [admitted_text(decision) for decision in outcome.admitted if decision.advisory]
    show_section(console, "Admitted, although they add no constraint", advice)
    show_section(console, "Already there", [f"line {d.lines[0]}" for d in outcome.present])
    show_section(console, "Rejected", [rejected_text(d) for d in outcome.rejected])


def _summary(outcome: Adoption, path: Path, written: bool) -> str:
    if not outcome.admitted:
        none = not outcome.present and not outcome.rejected
        return "Nothing to add: no rule was admitted." if none else "Nothing to add."
    rules = count(len(outcome.admitted), "rule")
    return f"Added {rules} to {path}." if written else f"--write would add {rules} to {path}."
