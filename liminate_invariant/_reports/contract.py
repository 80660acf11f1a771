"""Describes a contract: how `check` reads and judges it, and what `adopt` adds to it."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._support.text import count
from .document import Document, Headline, Note, Section, Table, TableCell, non_empty
from .run_sections import rejected_note
from .wording import numbered

if TYPE_CHECKING:
    from .._narratia.adoption import Adoption


def describe_check(data: dict[str, Any]) -> Document:
    """`data` is what `check --json` prints."""
    claims = data["claims"]
    is_judged = "passed" in claims[0]
    last_heading = "Verdict" if is_judged else "Reads"
    tables = [Table("", ("Line", "Claim", last_heading), list(map(_claim_row, claims)))]
    if data["inputs"]:
        rows = [[TableCell(name), TableCell(kind)] for name, kind in data["inputs"].items()]
        tables.append(Table("", ("Input", "Kind"), rows))

    failed = [claim for claim in claims if claim.get("passed") is False]
    lapsed = [_on_line(rule, "{name} ({reason})") for rule in data["out_of_window"]]
    beyond_plain = []
    if data["beyond_plain"]:
        beyond_plain.append(Note(numbered("line", data["beyond_plain"])))
    invalid = [Note("", text=message) for message in data.get("invalid", [])]
    text_words = [_on_line(word, "{word}") for word in data["text_words"]]
    sections = non_empty(
        Section("Words read as text (quote them, or use --input)", text_words),
        Section("Notes", [_on_line(note, "{remark}") for note in data["notes"]]),
        Section("Not in force", lapsed),
        Section("Failures", [_on_line(claim, "{message}") for claim in failed], "bad"),
        Section("Beyond plain Liminate:", beyond_plain),
        Section("Samples", [Note("", name, cost) for name, cost in data["costs"].items()]),
        Section("The values do not have the output's type", invalid, "bad"),
        _conflict(data),
    )

    verdict = Headline("none", "Contract", "")
    if is_judged:
        summary = f"{len(claims) - len(failed)} of {count(len(claims), 'claim')} passed."
        if data["passed"]:
            verdict = Headline("good", "Passed", summary, lead="")
        else:
            verdict = Headline("bad", "Failed", summary, lead="")
    return Document("check", verdict, tables=tables, sections=sections)


def _claim_row(claim: dict[str, Any]) -> list[TableCell]:
    if "passed" not in claim:
        last = TableCell(", ".join(claim["inputs"]))
    elif claim["passed"]:
        last = TableCell("pass", "good")
    else:
        last = TableCell("fail", "bad")
    return [TableCell(str(claim["line"])), TableCell(claim["name"]), last]


def _on_line(item: dict[str, Any], template: str) -> Note:
    return Note(f"line {item['line']}", text=template.format_map(item))


def _conflict(data: dict[str, Any]) -> Section:
    lines = data["conflict"] or ()
    notes = [_on_line(claim, "{name}") for claim in data["claims"] if claim["line"] in lines]
    why = "these lines cannot hold together" if len(notes) > 1 else "this line can never hold"
    return Section(f"Nothing can satisfy this contract: {why}.", notes, "bad")


def describe_adoption(
    outcome: "Adoption", path: Path, diff: list[str], rules: Sequence[Section], *, written: bool
) -> Document:
    """`rules` says what `learn` found of each rule, if the rules come from there."""
    changes = []
    if diff:
        changes.append(Note("", detail="\n".join(diff), is_diff=True))
    advice = [Note("", detail=one.handler or "") for one in outcome.admitted if one.advisory]
    sections = non_empty(
        Section("", changes, is_whole=True),
        Section("Admitted, although they add no constraint", advice),
        Section("Already there", [Note(f"line {one.lines[0]}") for one in outcome.present]),
        Section("Rejected", list(map(rejected_note, outcome.rejected)), "bad"),
        *rules,
    )
    summary = Note("", text=_adoption_summary(outcome, path, written))
    return Document("adopt", Headline("none", "New rules", ""), [summary], sections=sections)


def _adoption_summary(outcome: "Adoption", path: Path, written: bool) -> str:
    rules = count(len(outcome.admitted), "rule")
    if outcome.admitted and written:
        return f"Added {rules} to {path}."
    if outcome.admitted:
        return f"--write would add {rules} to {path}."
    if outcome.present or outcome.rejected:
        return "Nothing to add."
    return "Nothing to add: no rule was admitted."
