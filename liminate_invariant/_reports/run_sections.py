"""The sections of a run's report: what stood in its way, and what else a reader should know."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from .._core.review import JUDGE_CHANGED
from .._models.evidence import Drift
from .._models.proposals import Decision
from .._models.result import ClaimOutcome, InvariantResult, place_of
from .._models.values import brief, written
from .._models.verdicts import Cause
from .._support.text import clip, count
from .document import Note, Section, Tone, non_empty
from .review import approved_edits
from .waiting import waiting_calls
from .wording import numbered


class Obstacle(NamedTuple):
    """A kind of failure that keeps a run from converging, beside its claims."""

    heading: str
    noun: str


OBSTACLES = {
    JUDGE_CHANGED: Obstacle("The rules were changed during the run", "changed rule file"),
    "MASKED_ANSWER": Obstacle("The answer was stored masked", "masked answer"),
    "OVERSIZED_ANSWER": Obstacle("The answer was too large to read", "oversized answer"),
    "UNBACKED_REPLY": Obstacle("The reply reports what the calls do not show", "unbacked sentence"),
    "MISREPORT": Obstacle("", "misreport"),  # All misreports have a section of their own.
}
"""By a failure's status. Any other status is that of a guarded effect."""
_EFFECT = Obstacle("Guarded effects that were blocked or fell short", "effect failure")

FLAKY_TESTS = "Flaky tests, which passed only when tried again"
DRIFT = "Seen, although the graph declares it unreachable"
_NO_BASELINE = "The baseline could not be measured"
_DETAIL_LINES = 12
_MOST_CALLS = 100
_LONGEST_PROPOSAL = 2_000


def problems(result: InvariantResult) -> list[Section]:
    """What stood in the way of convergence, and what the agent said that was not so."""
    pending = [_claim_note(claim) for claim in result.pending]
    return non_empty(
        _error(result),
        _quoted("The agent declined", result.declined, "bad"),
        *_obstacles(result),
        waiting_calls(result),
        Section("Escalated claims", _escalated(result), "bad"),
        Section("Pending claims (`resume` takes a saved result further)", pending, "open"),
        Section("Misreports", _by_cycle(result, _misreports(result)), "bad"),
    )


def background(result: InvariantResult) -> list[Section]:
    """What a reader should know before trusting the passes, and what happened on the way."""
    flaked = [_claim_note(claim) for claim in result.passed if claim.was_flaky]
    unmet = [Note(f"Line {one.line}", one.name, one.message) for one in result.unmet_expectations]
    rates = [Note("", claim.name, claim.shown) for claim in result.claims if claim.shown]
    admitted = [_admitted(decision) for decision in result.admitted_proposals]
    # A proposer that fails in one way does so every cycle.
    rejected = dict.fromkeys(map(rejected_note, result.rejected_proposals))
    blocked = _by_cycle(result, _mended_effects(result, of_rules=False))
    changed_rules = _by_cycle(result, _mended_effects(result, of_rules=True))
    lapsed = [Note(f"Line {rule.line}", rule.name, rule.reason) for rule in result.out_of_window]
    return non_empty(
        _quoted("The agent's last words", result.last_words, "none"),
        Section(FLAKY_TESTS, _flaky_tests(result), "flaky"),
        Section("Passed on ground that was flaky", flaked, "flaky"),
        Section("Changes to the judge that were accepted", _accepted_changes(result)),
        approved_edits(result),
        Section("Expectations that did not hold", unmet),
        Section("Pass rates", rates),
        Section("Rules admitted for this run (`adopt` keeps them)", admitted),
        Section("Rejected proposals", list(rejected)),
        _tool_calls(result),
        Section("Guarded calls blocked earlier", blocked),
        Section("Rules that were changed earlier", changed_rules),
        Section("Replies that could not be read", _by_cycle(result, _unread_replies(result))),
        Section("Probe calls that gave no value", _by_cycle(result, _probe_errors(result))),
        Section(DRIFT, _by_cycle(result, _drift(result))),
        Section("On the agent's word alone", _unmeasured(result)),
        Section("Not in force", lapsed),
        Section("Tokens by member", _tokens_by_member(result)),
    )


def obstacle_counts(result: InvariantResult) -> str:
    nouns = Counter(OBSTACLES.get(one["status"], _EFFECT).noun for one in result.effect_failures)
    return ", ".join(count(number, noun) for noun, number in nouns.items())


def last_details(result: InvariantResult) -> dict[str, str]:
    """By claim, the end of what the probes said about its failure in the last cycle."""
    details: dict[str, str] = {}
    if result.history:
        for failure in result.history[-1].failures:
            if failure["detail"] and failure["claim"] not in details:
                details[failure["claim"]] = _last_lines(failure["detail"])
    return details


def rejected_note(decision: Decision) -> Note:
    proposal = clip(decision.proposal, _LONGEST_PROPOSAL)
    return Note(decision.code, text=decision.message, detail=proposal)


def _last_lines(detail: str) -> str:
    lines = [clip(line) for line in detail.split("\n") if line.strip()]
    if len(lines) > _DETAIL_LINES:
        lines = ["...", *lines[-_DETAIL_LINES:]]
    return "\n".join(lines)


def _quoted(title: str, words: str | None, tone: Tone) -> Section:
    notes = [Note("", detail=words)] if words else []
    return Section(title, notes, tone)


def _claim_note(claim: ClaimOutcome) -> Note:
    return Note(place_of(claim).capitalize(), claim.name, claim.message or "")


def _lacks_baseline(result: InvariantResult) -> bool:
    return result.error is not None and result.error.type == "BaselineError"


def _error(result: InvariantResult) -> Section:
    error = result.error
    if error and _lacks_baseline(result):
        return _quoted(_NO_BASELINE, error.message.removeprefix(f"{_NO_BASELINE}. "), "bad")
    notes = []
    if error and error.member:
        notes.append(Note("Raised by member", error.member, str(error)))
    elif error:
        notes.append(Note("", text=str(error)))
    return Section("The run ended on an error", notes, "bad")


def _obstacles(result: InvariantResult) -> list[Section]:
    notes: dict[str, list[Note]] = {}
    for failure in result.effect_failures:
        heading = OBSTACLES.get(failure["status"], _EFFECT).heading
        if heading:
            notes.setdefault(heading, []).append(Note("", text=failure["message"]))
    return [Section(heading, found, "bad") for heading, found in notes.items()]


def _escalated(result: InvariantResult) -> list[Note]:
    """The escalated claims that have more to say than the run's own ending does."""
    if _lacks_baseline(result):
        return []
    details = last_details(result)
    notes = []
    for claim in result.escalated:
        if claim.cause in (Cause.DECLINED, Cause.UNFINISHED):
            continue
        label = f"{place_of(claim).capitalize()}: {claim.escalation_reason or claim.status}"
        if claim.cause:
            label += f" ({claim.cause})"
        notes.append(Note(label, claim.name, claim.message or "", details.get(claim.name, "")))
    return notes


def _flaky_tests(result: InvariantResult) -> list[Note]:
    """The flaky tests that have no finding of their own."""
    names: set[str] = set()
    for claim in result.claims:
        names.update(claim.flaky)
    for findings in result.findings.values():
        names -= {found.subject for found in findings if found.kind == "flaky"}
    return [Note("", name) for name in sorted(names)]


def _accepted_changes(result: InvariantResult) -> list[Note]:
    notes = []
    for change in result.accepted_changes:
        for difference in change.differences or ["No difference was found."]:
            notes.append(Note(f"From cycle {change.cycle}", text=difference))
    return notes


def _admitted(decision: Decision) -> Note:
    label = f"After cycle {decision.cycle}" if decision.cycle else "Proposed"
    if decision.advisory:
        label += ", advice only"
    return Note(label, detail=decision.handler or decision.proposal)


def _tool_calls(result: InvariantResult) -> Section:
    """The guard's calls in order. Of very many, those that went wrong are the first to be kept."""
    calls = result.calls

    def went_well(position: int) -> bool:
        return calls[position].outcome == "succeeded" and not calls[position].reason

    kept = sorted(range(len(calls)), key=went_well)[:_MOST_CALLS]
    notes = []
    for position in sorted(kept):
        call = calls[position]
        arguments = ", ".join(f"{name}={brief(value)}" for name, value in call.arguments.items())
        text = call.reason
        if call.result is not None:
            text += f" It returned {brief(call.result)}."
        label = f"Cycle {call.cycle}, {call.outcome}"
        notes.append(Note(label, f"{call.tool}({clip(arguments)})", text.strip()))
    return Section("Tool calls", notes, left_out=len(calls) - len(kept))


def _unmeasured(result: InvariantResult) -> list[Note]:
    """A forgotten `--probe` leaves the agent to vouch for itself, and that must show."""
    lines = [claim.line for claim in result.passed if claim.basis == "agent" and claim.line]
    if result.change or not lines:  # `verify` asks no agent.
        return []
    return [Note(f"no probe is read on {numbered('line', lines)}")]


def _tokens_by_member(result: InvariantResult) -> list[Note]:
    notes = []
    for name, usage in result.usage_by_member.items():
        if usage.total_tokens:
            notes.append(Note(count(usage.total_tokens, "token"), name))
    return notes


def _by_cycle(result: InvariantResult, found: Iterable[tuple[int, Note]]) -> list[Note]:
    """Each note once, labelled with all the cycles that it comes from."""
    cycles: dict[Note, list[int]] = {}
    for cycle, note in found:
        cycles.setdefault(note, []).append(cycle)
    if result.change:  # `verify` has no cycles to speak of.
        return list(cycles)
    return [replace(note, label=numbered("Cycle", seen)) for note, seen in cycles.items()]


def _misreports(result: InvariantResult) -> Iterator[tuple[int, Note]]:
    for found in result.misreports:
        said, measured = clip(written(found.claimed)), clip(written(found.measured))
        text = f"{found.member or 'The agent'} said {said}, but the probe found {measured}."
        yield found.cycle, Note("", found.name, text)


def _mended_effects(result: InvariantResult, *, of_rules: bool) -> Iterator[tuple[int, Note]]:
    for report in result.history:
        for failure in report.failures:
            is_mended = failure["kind"] == "effect" and failure not in result.effect_failures
            if is_mended and (failure["status"] == JUDGE_CHANGED) == of_rules:
                yield report.cycle, Note("", text=failure["message"])


def _unread_replies(result: InvariantResult) -> Iterator[tuple[int, Note]]:
    for report in result.history:
        if report.problem:
            yield report.cycle, Note("", text=report.problem)
        for name, member in report.members.items():
            if member.problem:
                yield report.cycle, Note("", name, member.problem)


def _probe_errors(result: InvariantResult) -> Iterator[tuple[int, Note]]:
    for report in result.history:
        for name, samples in report.samples.items():
            for sample in samples:
                if sample.error:
                    yield report.cycle, Note("", name, str(sample.error))


def _drift(result: InvariantResult) -> Iterator[tuple[int, Note]]:
    for report in result.history:
        for drift in report.drift:
            yield report.cycle, drift_note(drift)


def drift_note(drift: Drift) -> Note:
    return Note("", f"{drift.invariant_id} {drift.mode}/{drift.condition} ({drift.reason})")
