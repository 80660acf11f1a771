"""Describes what probes found: the paths that changed, each test's fate, and what was sampled.

This is for the person. It names hidden tests.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from .._models.probe import Finding
from .._models.reports import Sample
from .._models.result import InvariantResult
from .._support.text import count
from .document import Note, Section, Tone

_MOST_NOTES = 200

_FAILING = "Tests that do not pass"
_REFUSED = "Changes to tests that were refused earlier"
_EDITED = "Changes to tests that were allowed"
_CHANGED = "What changed"
_PROTECTED = "Protected files that changed"
_TESTS = "Tests that were fixed, added or removed"
_OTHER = "What the probes saw"
_TONES: dict[str, Tone] = {
    _FAILING: "bad",
    _REFUSED: "open",
    _EDITED: "open",
    _CHANGED: "none",
    _PROTECTED: "none",
    _TESTS: "none",
    _OTHER: "none",
}
# Each kind's section and label, the gravest first.
_OF_SUITE = {
    "broken": (_FAILING, "Broken"),
    "hidden": (_FAILING, "Hidden"),
    "flaky": (_FAILING, "Flaky"),
    "failed": (_FAILING, "Still failing"),
    "quarantined": (_FAILING, "In quarantine"),
    "edited": (_EDITED, ""),
    "protected": (_PROTECTED, ""),
    "removed": (_TESTS, "Removed"),
    "fixed": (_TESTS, "Fixed"),
    "proving": (_TESTS, "Proving"),
    "added": (_TESTS, "Added"),
}
_OF_CHANGES = {kind: (_CHANGED, kind.capitalize()) for kind in ("deleted", "changed", "added")}
_COUNTS = ("failed", "broken", "flaky", "removed", "fixed", "added", "proving")


def finding_sections(result: InvariantResult) -> list[Section]:
    notes: dict[str, list[Note]] = defaultdict(list)
    left_out: Counter[str] = Counter()
    last = _last_samples(result)
    for probe, sample in last.items():
        kinds = _kinds(sample)
        alike = sum(_kinds(other) is kinds for other in last.values())
        lead = f"{probe}: " if alike > 1 or not kinds else ""
        for found in _gravest_first(sample):
            if kinds is _OF_SUITE and found.kind == "left out":
                if found.subject in kinds and found.note.isdecimal():
                    left_out[kinds[found.subject][0]] += int(found.note)
            elif found.kind in kinds:
                title, label = kinds[found.kind]
                notes[title].append(_note(label, lead, found))
            elif kinds is not _OF_SUITE or found.kind not in ("sampled", "needs editable"):
                text = ": ".join(filter(None, [found.kind, found.note]))
                notes[_OTHER].append(Note("", lead + found.subject, text))
    notes[_REFUSED] = list(_refused(result))
    listed = (
        _bounded(Section(title, notes[title], tone), left_out[title])
        for title, tone in _TONES.items()
    )
    sections = [*listed, Section("Test runs", list(_runs(result)))]
    # With `broken` or `quarantine`, a run converges although tests fail.
    return [
        replace(section, tone="open") if result.converged and section.tone == "bad" else section
        for section in sections
        if section.notes
    ]


def _last_samples(result: InvariantResult) -> dict[str, Sample]:
    samples = result.history[-1].samples if result.history else {}
    return {probe: taken[-1] for probe, taken in samples.items() if taken}


def _kinds(sample: Sample) -> dict[str, tuple[str, str]]:
    """Any probe may have findings, and a word such as `added` means something else to each."""
    fields = sample.value.keys() if isinstance(sample.value, dict) else set()
    if fields >= {"broken", "removed", "fixed"}:
        return _OF_SUITE
    return _OF_CHANGES if fields >= {"paths", "outside"} else {}


def _gravest_first(sample: Sample) -> list[Finding]:
    rank = {kind: place for place, kind in enumerate(_kinds(sample))}
    return sorted(sample.findings, key=lambda f: (not _outside(f), rank.get(f.kind, 0)))


def _outside(found: Finding) -> bool:
    return found.note.endswith("outside the allowed paths")


def _note(label: str, lead: str, found: Finding) -> Note:
    if found.kind == "edited":
        return Note(label, lead + found.subject, detail=found.note, is_diff=True)
    return Note(label, lead + found.subject, found.note)


def _bounded(section: Section, left_out: int) -> Section:
    total = len(section.notes) + left_out
    title = f"{section.title} ({total:,})" if total > 1 else section.title
    notes = section.notes[:_MOST_NOTES]
    return replace(section, title=title, notes=notes, left_out=total - len(notes))


def suite_findings(result: InvariantResult) -> Iterator[Finding]:
    """What the suites found last."""
    for sample in _last_samples(result).values():
        if _kinds(sample) is _OF_SUITE:
            yield from sample.findings


def _refused(result: InvariantResult) -> Iterator[Note]:
    """An agent that tried a shortcut and took it back leaves no trace in the last cycle."""
    cycles: dict[str, dict[str, None]] = defaultdict(dict)
    for report in result.history:
        for sample in (sample for taken in report.samples.values() for sample in taken):
            for found in sample.findings:
                if found.kind == "needs editable":
                    cycles[found.subject][str(report.cycle)] = None
    for name, seen in cycles.items():
        if str(result.history[-1].cycle) not in seen:
            yield Note(f"{'Cycle' if len(seen) == 1 else 'Cycles'} {', '.join(seen)}", name)


def _counts(value: dict[str, int]) -> str:
    """The present tests' counts, which add up to the total, and then the counts that involve the
    old tests."""
    total, passed, skipped = (value.get(name, 0) for name in ("tests", "passed", "skipped"))
    parts = {"passed": passed, "skipped": skipped, "did not pass": total - passed - skipped}
    present = [f"{total} in all", *(f"{n} {word}" for word, n in parts.items() if n)]
    compared = [f"{value[name]} {name}" for name in _COUNTS if value.get(name)]
    if not compared:
        return ", ".join(present)
    return f"{', '.join(present)}; with the old tests, {', '.join(compared)}"


def _runs(result: InvariantResult) -> Iterator[Note]:
    for probe, sample in _last_samples(result).items():
        if _kinds(sample) is _OF_SUITE:
            yield Note("", probe, _counts(sample.value))
    sampled = Counter(
        (report.cycle, probe, found.note)
        for report in result.history
        for probe, taken in report.samples.items()
        for sample in taken
        for found in sample.findings
        if found.kind == "sampled" and _kinds(sample) is _OF_SUITE
    )
    probes = dict.fromkeys(probe for _, probe, _ in sampled)
    for probe in probes:
        yield Note("Baseline", probe if len(probes) > 1 else "", "1 run of the whole suite.")
    for (cycle, probe, note), times in sampled.items():
        label = ("Now" if result.change else f"Cycle {cycle}") + (
            f", {count(times, 'time')}" if times > 1 else ""
        )
        yield Note(label, probe if len(probes) > 1 else "", note)
    if sampled:
        yield Note("", text="A test has one sample, unless its own line gives more.")
