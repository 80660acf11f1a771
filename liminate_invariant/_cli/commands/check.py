"""`check`: how a contract is read, and whether a file of values meets it."""

import sys
from pathlib import Path
from typing import Annotated, Any

from rich.console import Console

from ..._config.contract import ContractFlags
from ..._config.files import read_json_object
from ..._contract import Rules, find_conflict
from ..._models.exchange import AgentResponse
from ..._reports.terminal.console import Cell, as_json, console_for, say, show_table
from ..._support.text import count
from ..exits import NOT_PASSED, PASSED
from ..options.common import JsonFlag, option

ValuesOption = Annotated[
    Path | None, option("--values", "FILE", "Judge this JSON object; - reads standard input.")
]


def check(
    contract_flags: ContractFlags, values: ValuesOption = None, json: JsonFlag = False
) -> int:
    """List a contract's claims and inputs, and judge a file of values.

    Exits with 0 if all is well, 1 if the values fail or no values could pass, and 2 on bad input.
    """
    rules = contract_flags.load()
    report = _describe(rules)
    if values is not None:
        _judge(rules, read_json_object(values), report)
    if report["conflict"]:
        report["passed"] = False
    if json:
        sys.stdout.write(as_json(report))
    else:
        _show(console_for(sys.stdout), report)
    return NOT_PASSED if report["passed"] is False else PASSED


def _describe(rules: Rules) -> dict[str, Any]:
    return {
        "format_version": 1,
        "passed": None,
        "conflict": find_conflict(rules),
        "claims": [
            {"name": c.name, "line": c.line, "inputs": sorted(c.inputs), "handler": c.handler}
            for c in rules.claims
        ],
        "inputs": dict(rules.inputs),
        "text_words": [{"word": word, "line": line} for word, line in rules.text_words],
        "notes": [{"line": line, "remark": remark} for line, remark in rules.notes],
        "out_of_window": [rule.model_dump() for rule in rules.out_of_window],
    }


def _judge(rules: Rules, given: dict[str, Any], report: dict[str, Any]) -> None:
    # The way an agent's answer takes, so that `check` and `run` cannot disagree.
    values, shadows = rules.read_answer(AgentResponse(given).claims)
    verdicts = rules.judge(values, range(len(rules.claims)), shadows)
    for claim, verdict in zip(report["claims"], verdicts, strict=True):
        claim.update(passed=verdict.passed, status=verdict.status, message=verdict.message)
    report["passed"] = all(verdict.passed for verdict in verdicts)


def _show(console: Console, report: dict[str, Any]) -> None:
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
    if judged:
        console.print()
        summary = f"{len(claims) - len(failed)} of {count(len(claims), 'claim')} passed."
        say(console, summary, "bold red" if failed else "bold green")
    if conflict := report["conflict"]:
        _show_conflict(console, [claim for claim in claims if claim["line"] in conflict])


def _show_conflict(console: Console, claims: list[dict[str, Any]]) -> None:
    why = "these lines cannot hold together" if len(claims) > 1 else "this line can never hold"
    console.print()
    say(console, f"Nothing can satisfy this contract: {why}.", "bold red")
    for claim in claims:
        say(console, f"line {claim['line']}: {claim['name']}", indent=2)


def _row(claim: dict[str, Any]) -> list[Cell]:
    last: Cell = ", ".join(claim["inputs"])
    if "passed" in claim:
        last = ("pass", "green") if claim["passed"] else ("fail", "red")
    return [str(claim["line"]), claim["name"], last]
