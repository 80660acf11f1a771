"""`audit`: recorded conversations, judged by a guard's rules."""

import contextlib
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..._models.errors import InputError, OptionError
from ..._support.signals import run_until_stopped
from ..exits import BAD_INPUT, NOT_PASSED, PASSED
from ..options.common import JsonFlag, Repeated, option
from ..options.formats import FormatFlags

if TYPE_CHECKING:
    from ..._guards.audit import Auditor
    from ..._reports.audit import AuditSum

_EXAMPLES_ON_A_TERMINAL = 3

GuardArgument = Annotated[
    str, typer.Argument(metavar="GUARD", help="A policy's .toml file, or a Guard as MODULE:NAME.")
]
FilesArgument = Annotated[
    list[Path],
    typer.Argument(metavar="FILE...", help="JSON or JSON Lines; - reads standard input."),
]
FactsOption = Annotated[
    Repeated,
    option(
        "--facts",
        "[TOOL=]MODULE:NAME",
        "A mapping of tools to facts functions, or one tool's function. May be repeated.",
    ),
]
CoverageFlag = Annotated[
    bool, option("--coverage", "", "Also show which of the rules' boundaries no call has met.")
]


def audit(
    guard: GuardArgument,
    files: FilesArgument,
    formats: FormatFlags,
    facts: FactsOption = None,
    json: JsonFlag = False,
    coverage: CoverageFlag = False,
) -> int:
    """Judge the tool calls in recorded conversations by a guard's rules.

    Exits with 0 if every rule held, 1 if one was broken or could not be judged, and 2 on bad input.
    If a tool has `says`, a reply that the calls do not back also gives 1.
    """
    from ..._coverage.tracker import CoverageTracker
    from ..._guards.audit import Auditor
    from ..._reports import terminal
    from ..._reports.audit import describe_audit
    from ..._reports.console import as_json, console_for
    from ..._reports.coverage import coverage_part, left_out_cases
    from ..._settings.guards import load_guard

    formats.check(files)
    if json and formats.prints:
        raise InputError("--json and a report would both go to standard output. Give it a file.")
    with contextlib.redirect_stdout(sys.stderr):  # What users' code prints must not spoil ours.
        rules = load_guard("audit", guard)
        auditor = Auditor(rules, _load_facts(facts or []))
        tracker = None
        if coverage:
            tracker = CoverageTracker.from_guard(rules, modes=["DIRECT"])
        total = run_until_stopped(lambda: _sum_up(auditor, files))
    data = total.as_data() if json else {}
    document = describe_audit(total)
    if tracker:
        report = tracker.report()
        data["coverage"] = report.model_dump(mode="json")
        data["coverage_skipped"] = [rule.model_dump() for rule in tracker.skipped]
        cases = [*document.cases, *left_out_cases(report, "skipped")]
        document = replace(document, cases=cases, coverage=coverage_part(report, tracker.request()))
    stream = sys.stderr if json or formats.prints else sys.stdout
    in_short = describe_audit(total, _EXAMPLES_ON_A_TERMINAL)
    terminal.show(console_for(stream), replace(in_short, coverage=document.coverage))
    if json:
        sys.stdout.write(as_json(data))
    formats.write(document)
    if total.unread:
        return BAD_INPUT
    if total.violations or total.unjudged or total.replies_fail:
        return NOT_PASSED
    return PASSED


def _load_facts(references: list[str]) -> dict[str, Any]:
    from ..._settings.lookup import load_object

    facts: dict[str, Any] = {}
    for given in references:
        tool, _, reference = given.rpartition("=")
        found = load_object("--facts", reference)
        if tool:
            found = {tool: found}
        if not isinstance(found, Mapping):
            raise InputError(
                f"--facts: {given} is not a mapping of tools to functions.\n"
                f"hint: for one tool's function, write --facts TOOL={given}"
            )
        for tool in facts.keys() & found.keys():
            raise InputError(f"--facts gives {tool} two functions.")
        facts |= found
    return facts


async def _sum_up(auditor: "Auditor", files: list[Path]) -> "AuditSum":
    import anyio.lowlevel

    from ..._reports.audit import AuditSum, Place
    from ..._settings.conversations import read_conversations
    from ..._settings.files import name_of

    total = AuditSum(auditor.ruled, has_says=bool(auditor.says))
    for path in files:
        number = 0
        for number, found in enumerate(read_conversations(path), start=1):
            await anyio.lowlevel.checkpoint()  # So that a signal is heard.
            place = Place(found.file, found.line, found.id or str(number))
            if found.fault:
                total.unread.append((place, found.fault))
                continue
            try:
                total.add(place, await auditor.replay(found.messages))
            except OptionError as error:
                total.unread.append((place, str(error)))
        if not number:
            total.unread.append((Place(name_of(path), 1, "1"), "The file holds no conversation."))
    return total
