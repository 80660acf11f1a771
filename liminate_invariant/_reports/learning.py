"""What `learn` found, as a `Document`."""

from collections.abc import Iterable

from .._models.learnings import FailureGroup, LearnedRule, Learning, RunExample
from .._models.proposals import GateCode
from .._models.values import written
from .._support.text import count, one_line
from .document import Document, Headline, Note, Section, non_empty

_MOST_EXAMPLES = 3
_LONGEST = 300
_REASONS = {
    "hidden_value": "a hidden value",
    "masked_value": "a masked value",
    "missing_input": "a missing input",
    "unmeasured": "too few samples",
    "unreadable": "a record that cannot be used",
}


def describe_learning(learning: Learning) -> Document:
    groups, rejected = [], []
    for group in learning.groups:
        groups.append(Note(count(group.runs, "run"), _name_of(group)))
        for decision in group.rejected:
            proposal = one_line(decision.proposal, _LONGEST)
            rejected.append(Note(decision.code, text=decision.message, detail=proposal))
    rules = rule_sections(learning, range(1, len(learning.rules) + 1))
    sections = non_empty(
        Section("Recurring failures", groups, left_out=learning.other_groups, is_whole=True),
        Section("Rejected", rejected, is_whole=True),
        *rules,
    )
    closing = ""
    if learning.rules:
        closing = (
            "To keep a rule, save the output of --json as FILE, and run: "
            "liminate-invariant adopt FILE CONTRACT --rule N --write"
        )
    return Document("learn", _verdict(learning), sections=sections, closing=closing)


def rule_sections(learning: Learning, numbers: Iterable[int]) -> list[Section]:
    """Rules are numbered from 1, as `adopt --rule` takes them."""
    return [_rule_section(learning, number, learning.rules[number - 1]) for number in numbers]


def proposer_failed(learning: Learning) -> bool:
    for group in learning.groups:
        if any(decision.code == GateCode.PROPOSER_ERROR for decision in group.rejected):
            return True
    return False


def _verdict(learning: Learning) -> Headline:
    summary = f"{count(learning.runs, 'run')} read, of which {learning.passed:,} passed."
    if learning.unfinished:
        summary += f" Left out {count(learning.unfinished, 'unfinished run')}."
    if proposer_failed(learning):
        return Headline("bad", "The proposer failed", summary)
    if learning.rules:
        return Headline("open", f"{count(len(learning.rules), 'rule')} admitted", summary)
    if learning.groups:
        return Headline("none", "No rule admitted", summary)
    return Headline("none", "No failure recurs", summary)


def _name_of(group: FailureGroup) -> str:
    name = one_line(group.name, _LONGEST)
    if group.kind == "call":
        return f"{name} (blocked calls of {group.tool})"
    if group.kind == "check":
        return f"{name} (a check)"
    return name


def _rule_section(learning: Learning, number: int, rule: LearnedRule) -> Section:
    notes = [Note("", detail=rule.handler), Note("For", _name_of(learning.groups[rule.group]))]
    if rule.advisory:
        notes.append(Note("Advice only", text="it fails only what the contract already fails."))
    examples = tuple(map(_example_text, rule.examples[:_MOST_EXAMPLES]))
    share = f"{rule.would_fail:,} of the {count(learning.passed, 'run')} that passed"
    notes.append(Note("Would now fail", text=share, points=examples))
    notes.append(Note("Unaffected", text=count(rule.unaffected, "run")))
    if rule.already_failing:
        failing = count(rule.already_failing, "run")
        notes.append(Note("Fail this contract even without the rule", text=failing))
    for unknown in rule.not_replayed:
        text = f"{count(unknown.runs, 'run')}, because of {_REASONS[unknown.reason]}"
        points = [unknown.message]
        if unknown.run_ids:
            points.append(f"For example: {', '.join(unknown.run_ids[:_MOST_EXAMPLES])}")
        notes.append(Note("Not replayed", text=text, points=tuple(points)))
    return Section(f"Rule {number}", notes)


def _example_text(example: RunExample) -> str:
    return f"{example.run_id}: {one_line(written(example.values), _LONGEST)}"
