"""The lists under a run's table of claims."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from .._models.proposals import Decision
from .._models.result import ClaimOutcome, InvariantResult
from .._models.values import written
from .._support.text import clip, count
from .records import Note, Section, filled

_DETAIL_LINES = 12


def problems(result: InvariantResult) -> list[Section]:
    """What stood in the way of convergence, and what the agent said that was not so."""
    effects = [Note("", text=failure["message"]) for failure in result.effect_failures]
    return filled(
        Section("The run ended on an error", list(_error(result)), "bad"),
        Section("Guarded effects that were blocked or fell short", effects, "bad"),
        Section("Escalated claims", [_escalated(result, c) for c in result.escalated], "bad"),
        Section(
            "Pending claims",
            [Note(f"Line {c.line}", c.name, c.message or "") for c in result.pending],
            "open",
        ),
        Section("Misreports", _by_cycle(_misreports(result)), "bad"),
    )


def background(result: InvariantResult) -> list[Section]:
    members = result.usage_by_member.items()
    return filled(
        Section("Rules admitted for this run", [_decided(d) for d in result.admitted_proposals]),
        Section("Rejected rules", [_decided(d) for d in result.rejected_proposals]),
        Section("Guarded calls blocked earlier", _by_cycle(_blocked_earlier(result))),
        Section("Replies that could not be read", _by_cycle(_unread(result))),
        Section("Probe calls that gave no value", _by_cycle(_probe_errors(result))),
        Section("Seen, although the graph declares it unreachable", _by_cycle(_drift(result))),
        Section(
            "Not in force", [Note(f"Line {r.line}", r.name, r.reason) for r in result.out_of_window]
        ),
        Section(
            "Tokens by member",
            [Note(count(u.total_tokens, "token"), name) for name, u in members if u.total_tokens],
        ),
    )


def last_detail(result: InvariantResult, claim: ClaimOutcome) -> str:
    """The end of what the probes said about the claim's last failure."""
    failures = result.history[-1].failures if result.history else []
    detail = next((f["detail"] for f in failures if f["claim"] == claim.name and f["detail"]), "")
    lines = [clip(line) for line in detail.split("\n") if line.strip()]
    return "\n".join(lines if len(lines) <= _DETAIL_LINES else ["…", *lines[-_DETAIL_LINES:]])


def _escalated(result: InvariantResult, claim: ClaimOutcome) -> Note:
    label = f"Line {claim.line}, {claim.escalation_reason or claim.status}"
    label += f" ({claim.cause.replace('_', ' ')})" if claim.cause else ""
    return Note(label, claim.name, claim.message or "", last_detail(result, claim))


def _error(result: InvariantResult) -> Iterator[Note]:
    if error := result.error:
        yield Note("Raised by member" if error.member else "", error.member or "", str(error))


def _decided(decision: Decision) -> Note:
    when = f"After cycle {decision.cycle}" if decision.cycle else "Proposed"
    if decision.admitted:
        label = f"{when}, advice only" if decision.advisory else when
        return Note(label, detail=decision.handler or decision.proposal)
    return Note(f"{when}, {decision.code}", text=decision.message, detail=decision.proposal)


def _by_cycle(found: Iterable[tuple[int, Note]]) -> list[Note]:
    """Each note once, labelled with all the cycles that it comes from."""
    cycles: dict[Note, dict[str, None]] = {}
    for cycle, note in found:
        cycles.setdefault(note, {})[str(cycle)] = None
    return [
        replace(note, label=f"{'Cycle' if len(seen) == 1 else 'Cycles'} {', '.join(seen)}")
        for note, seen in cycles.items()
    ]


def _misreports(result: InvariantResult) -> Iterator[tuple[int, Note]]:
    for found in result.misreports:
        said, measured = clip(written(found.claimed)), clip(written(found.measured))
        text = f"{found.member or 'The agent'} said {said}, but the probe found {measured}."
        yield found.cycle, Note("", found.name, text)


def _blocked_earlier(result: InvariantResult) -> Iterator[tuple[int, Note]]:
    for report in result.history:
        for failure in report.failures:
            if failure["kind"] == "effect" and failure not in result.effect_failures:
                yield report.cycle, Note("", text=failure["message"])


def _unread(result: InvariantResult) -> Iterator[tuple[int, Note]]:
    for report in result.history:
        members = [(name, member.problem) for name, member in report.members.items()]
        for name, problem in [("", report.problem), *members]:
            if problem:
                yield report.cycle, Note("", name, problem)


def _probe_errors(result: InvariantResult) -> Iterator[tuple[int, Note]]:
    for report in result.history:
        for name, samples in report.samples.items():
            yield from ((report.cycle, Note("", name, str(s.error))) for s in samples if s.error)


def _drift(result: InvariantResult) -> Iterator[tuple[int, Note]]:
    for report in result.history:
        for d in report.drift:
            yield report.cycle, Note("", d.invariant_id, f"{d.mode}/{d.condition} ({d.reason})")
