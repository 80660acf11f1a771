"""Sums up the audits of many conversations by rule, and describes that as a `Document`."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._guards.audit import AuditedConversation
from .._models.audits import AuditFinding, ReplyFinding
from .._support.text import clip, count, inert_line, one_line
from .document import Document, Headline, JUnitCase, Note, Section, Tone, non_empty

_LISTED = 50
_REPLIES = "Replies that the calls do not back"
_ENDINGS = {"failed": ", which the tool refused", "blocked": ", which was blocked"}


class Place(NamedTuple):
    """Where a conversation is."""

    file: str
    line: int
    conversation: str
    """Its own id, or else its number in the file, from 1."""

    def __str__(self) -> str:
        return inert_line(f"{self.file}:{self.line} ({clip(self.conversation, 80)})")


class RuleSum(NamedTuple):
    tool: str
    rule: str
    found: list[tuple[Place, AuditFinding]]

    @property
    def conversations(self) -> int:
        return len({place for place, _ in self.found})

    @property
    def extent(self) -> str:
        return f"{count(len(self.found), 'call')} in {count(self.conversations, 'conversation')}"

    def lines(self, most: int = _LISTED) -> list[str]:
        lines = []
        for place, finding in self.found[:most]:
            where = f"{place}, message {finding.index}{_ENDINGS.get(finding.outcome, '')}"
            lines.append(f"{where}: {inert_line(finding.message)}")
        if len(self.found) > most:
            lines.append(_more(len(self.found) - most))
        return lines

    def as_note(self, most: int) -> Note:
        return Note(self.extent, self.tool, one_line(self.rule, 1_000), "\n".join(self.lines(most)))

    def as_data(self) -> dict[str, Any]:
        counts = {"calls": len(self.found), "conversations": self.conversations}
        return {"tool": self.tool, "rule": self.rule, **counts}


class AuditSum:
    """It keeps the findings, and nothing else of a conversation."""

    def __init__(self, ruled: list[str], *, has_says: bool) -> None:
        self._ruled, self._has_says = ruled, has_says
        self.conversations = self.flagged = 0
        self.calls: Counter[str] = Counter()
        """By tool, of those that have a rule."""
        self.without_rule: Counter[str] = Counter()
        self.violations: list[tuple[Place, AuditFinding]] = []
        self.unjudged: list[tuple[Place, AuditFinding]] = []
        self.replies: list[tuple[Place, ReplyFinding]] = []
        self.unread: list[tuple[Place, str]] = []

    def add(self, place: Place, audited: AuditedConversation) -> None:
        report = audited.report
        self.conversations += 1
        self.flagged += bool(report.violations)
        for one in audited.calls:
            if one.recorded.is_call and one.rule:
                self.calls[one.call.tool] += 1
            elif one.recorded.is_call:
                self.without_rule[one.call.tool] += 1
        self.violations += [(place, finding) for finding in report.violations]
        self.unjudged += [(place, finding) for finding in report.unjudged]
        self.replies += [(place, finding) for finding in report.replies]

    @property
    def replies_fail(self) -> bool:
        """Without `says`, what is found in replies is only shown."""
        return self._has_says and bool(self.replies)

    @property
    def replies_extent(self) -> str:
        conversations = len({place for place, _ in self.replies})
        return f"{count(len(self.replies), 'sentence')} in {count(conversations, 'conversation')}"

    def reply_lines(self, most: int = _LISTED) -> list[str]:
        lines = []
        for place, finding in self.replies[:most]:
            lines.append(f"{place}, message {finding.index}: {inert_line(finding.message)}")
        if len(self.replies) > most:
            lines.append(_more(len(self.replies) - most))
        return lines

    @property
    def never_called(self) -> list[str]:
        """The tools whose rules were not tried, as when a rule misspells the name."""
        return [tool for tool in self._ruled if tool not in self.calls]

    @property
    def verdict(self) -> Headline:
        summary = (
            f"{count(len(self.violations), 'violation')} in {self.flagged:,} of "
            f"{count(self.conversations, 'conversation')}, and {len(self.unjudged):,} unjudged. "
            f"{self.calls.total():,} of "
            f"{count(self.calls.total() + self.without_rule.total(), 'call')} had a rule."
        )
        if self.replies:
            summary += f" The calls do not back {self.replies_extent}."
        if self.unread:
            summary += f" {count(len(self.unread), 'record')} could not be read."
        tone, title = self._standing()
        return Headline(tone, title, summary, lead=f"{title}.")

    def _standing(self) -> tuple[Tone, str]:
        if self.violations:
            return "bad", "Rules were broken"
        if self.replies_fail:
            return "bad", "Replies report what the calls do not show"
        if self.unjudged or self.unread:
            return "open", "Not all could be judged"
        if not self.calls:
            return "open", "No call had a rule"
        return "good", "No rule was broken"

    def as_data(self) -> dict[str, Any]:
        def listed(found: list[tuple[Place, AuditFinding]]) -> list[dict[str, Any]]:
            return [place._asdict() | finding.model_dump() for place, finding in found]

        return {
            "conversations": self.conversations,
            "flagged": self.flagged,
            "calls": self.calls,
            "without_rule": self.without_rule,
            "never_called": self.never_called,
            "rules": [rule.as_data() for rule in by_rule(self.violations)],
            "violations": listed(self.violations),
            "unjudged": listed(self.unjudged),
            "replies": [place._asdict() | found.model_dump() for place, found in self.replies],
            "unread": [place._asdict() | {"message": why} for place, why in self.unread],
        }


def _more(left_out: int) -> str:
    return f"and {left_out:,} more; --json lists them all."


def by_rule(found: list[tuple[Place, AuditFinding]]) -> list[RuleSum]:
    """The rule that comes up most is first."""
    groups = defaultdict(list)
    for place, finding in found:
        groups[finding.tool, finding.rule].append((place, finding))
    rules = [RuleSum(tool, rule, group) for (tool, rule), group in groups.items()]
    return sorted(rules, key=lambda rule: -len(rule.found))


def _sections(total: AuditSum, most: int) -> list[Section]:
    def notes(found: list[tuple[Place, AuditFinding]]) -> list[Note]:
        return [one.as_note(most) for one in by_rule(found)]

    free = [Note(count(number, "call"), tool) for tool, number in total.without_rule.most_common()]
    replies_tone: Tone = "bad" if total.replies_fail else "open"
    replies = []
    if total.replies:
        replies.append(Note(total.replies_extent, detail="\n".join(total.reply_lines(most))))
    unread = [Note("", str(place), why) for place, why in total.unread]
    return non_empty(
        Section("Broken rules", notes(total.violations), "bad"),
        Section(_REPLIES, replies, replies_tone),
        Section("Could not be judged", notes(total.unjudged), "open"),
        Section("Could not be read", unread, "open"),
        Section("Tools without a rule", free),
        Section("Rules that no call met", [Note("0 calls", tool) for tool in total.never_called]),
    )


def describe_audit(total: AuditSum, examples: int = _LISTED) -> Document:
    """`examples` is how many calls are shown for each rule."""
    sections = _sections(total, examples)
    return Document("audit", total.verdict, cases=list(_cases(total)), sections=sections)


def _cases(total: AuditSum) -> Iterator[JUnitCase]:
    for broken in by_rule(total.violations):
        why = "\n".join([broken.extent, *broken.lines()])
        yield JUnitCase(broken.tool, broken.rule, "failure", "violation", why)
    for unjudged in by_rule(total.unjudged):
        why = "\n".join([unjudged.extent, *unjudged.lines()])
        yield JUnitCase(unjudged.tool, f"{unjudged.rule} (unjudged)", "error", "unjudged", why)
    if total.replies:
        why = "\n".join([total.replies_extent, *total.reply_lines()])
        if total.replies_fail:
            yield JUnitCase("replies", _REPLIES, "failure", "reply", why)
        else:
            yield JUnitCase("replies", _REPLIES, "skipped", "reply", why)
    for place, why in total.unread:
        yield JUnitCase("input", str(place), "error", "unread", why)
    faulted = {finding.tool for _, finding in (*total.violations, *total.unjudged)}
    for tool, number in total.calls.items():
        if tool not in faulted:
            yield JUnitCase(tool, "every rule", "pass", output=count(number, "call"))
