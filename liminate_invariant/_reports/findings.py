"""Describes what probes found: the paths that changed, each test's outcome, and what was sampled.

This is for the person. It names hidden tests.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from .._models.probe import Finding
from .._models.reports import Sample
from .._models.result import InvariantResult
from .._support.text import count
from .document import Note, Section, Tone, non_empty
from .wording import numbered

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
                    title, _ = kinds[found.subject]
                    left_out[title] += int(found.note)
            elif found.kind in kinds:
                title, label = kinds[found.kind]
                notes[title].append(_note(label, lead, found))
            elif kinds is not _OF_SUITE or found.kind not in ("sampled", "needs editable"):
                text = ": ".join(part for part in (found.kind, found.note) if part)
                notes[_OTHER].append(Note("", lead + found.subject, text))
    notes[_REFUSED] = list(_refused(result))
    sections = []
    for title, tone in _TONES.items():
        section = Section(title, notes[title], tone)
        # With `broken` or `quarantine`, a run converges although tests fail.
        if result.converged and tone == "bad":
            section = replace(section, tone="open")
        sections.append(_bounded(section, left_out[title]))
    return non_empty(*sections, Section("Test runs", list(_test_runs(result))))


def _last_samples(result: InvariantResult) -> dict[str, Sample]:
    if not result.history:
        return {}
    return {probe: taken[-1] for probe, taken in result.history[-1].samples.items() if taken}


def _all_samples(result: InvariantResult) -> Iterator[tuple[int, str, Sample]]:
    """Each sample, after its cycle and its probe."""
    for report in result.history:
        for probe, taken in report.samples.items():
            for sample in taken:
                yield report.cycle, probe, sample


def _kinds(sample: Sample) -> dict[str, tuple[str, str]]:
    """Any probe may have findings, and a word such as `added` means something else to each."""
    if not isinstance(sample.value, dict):
        return {}
    if sample.value.keys() >= {"broken", "removed", "fixed"}:
        return _OF_SUITE
    if sample.value.keys() >= {"paths", "outside"}:
        return _OF_CHANGES
    return {}


def _gravest_first(sample: Sample) -> list[Finding]:
    rank = {kind: place for place, kind in enumerate(_kinds(sample))}
    return sorted(sample.findings, key=lambda found: (not _outside(found), rank.get(found.kind, 0)))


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


def suite_samples(result: InvariantResult) -> list[Sample]:
    """The last sample of each suite."""
    return [sample for sample in _last_samples(result).values() if _kinds(sample) is _OF_SUITE]


def _refused(result: InvariantResult) -> Iterator[Note]:
    """An agent that tried a shortcut and took it back leaves no trace in the last cycle."""
    cycles: dict[str, list[int]] = defaultdict(list)
    for cycle, _, sample in _all_samples(result):
        for found in sample.findings:
            if found.kind == "needs editable":
                cycles[found.subject].append(cycle)
    for name, seen in cycles.items():
        if result.history[-1].cycle not in seen:
            yield Note(numbered("Cycle", seen), name)


def _counts(value: dict[str, int]) -> str:
    """First come the counts that add up to the total, and then those that involve the old tests."""
    total, passed, skipped = value.get("tests", 0), value.get("passed", 0), value.get("skipped", 0)
    parts = {"passed": passed, "skipped": skipped, "did not pass": total - passed - skipped}
    text = f"{total} in all"
    for word, number in parts.items():
        if number:
            text += f", {number} {word}"
    compared = [f"{value[name]} {name}" for name in _COUNTS if value.get(name)]
    if compared:
        text += f"; with the old tests, {', '.join(compared)}"
    return text


def _test_runs(result: InvariantResult) -> Iterator[Note]:
    for probe, sample in _last_samples(result).items():
        if _kinds(sample) is _OF_SUITE:
            yield Note("", probe, _counts(sample.value))
    sampled: Counter[tuple[int, str, str]] = Counter()
    for cycle, probe, sample in _all_samples(result):
        for found in sample.findings:
            if found.kind == "sampled" and _kinds(sample) is _OF_SUITE:
                sampled[cycle, probe, found.note] += 1
    subjects = {probe: probe for _, probe, _ in sampled}
    if len(subjects) == 1:  # A lone suite needs no name.
        subjects = dict.fromkeys(subjects, "")
    for subject in subjects.values():
        yield Note("Baseline", subject, "1 run of the whole suite.")
    for (cycle, probe, note), times in sampled.items():
        label = "Now" if result.change else f"Cycle {cycle}"
        if times > 1:
            label += f", {count(times, 'time')}"
        yield Note(label, subjects[probe], note)
    if sampled:
        yield Note("", text="A test has one sample, unless its own line gives more.")
