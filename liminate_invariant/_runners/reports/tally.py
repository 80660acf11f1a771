"""Turns what reports list into what their runners would say of the run.

A list of test cases is not quite a list of tests. pytest lists every try of a test, and a test
with a skipped subtest as skipped. Node lists an empty `describe`, and Jest a `todo`, as passed.
The runner's own totals put the counts right, though they do not always say which test is meant.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..._support.text import excerpt
from .junit_xml import Case, CaseOutcome, ParsedReport, Suite
from .traces import shortened

_PYTEST_SUMMARY = re.compile(r"^=* ?((?:\d+ [a-z ]+, )*\d+ [a-z ]+) in \d[\d.]*s", re.MULTILINE)
_JEST_UNLOADED = re.compile(
    r"^ ?FAIL +(\S.*)\n(?:(?:  .*)?\n)*?  ● Test suite failed to run\n((?:(?:  .*)?\n)*+)",
    re.MULTILINE,
)
JEST_UNLOADED_CLASS = "Test suite failed to run"


@dataclass(slots=True)
class Tally:
    """One run of the tests."""

    cases: list[Case] = field(default_factory=list)
    """No two have the same id: the second of a name ends in ` (2)`."""
    counts: Counter[CaseOutcome] = field(default_factory=Counter)
    """The runner's own counts, which may differ from a count of `cases`."""
    declares_failures: bool = False
    """Whether a suite's own totals speak of a failure or an error."""
    interrupted: bool = False
    listings: Sequence[ParsedReport] = ()
    """The reports that were added up, by which a `Runner` recognises its own run."""
    unloaded: dict[str, str] = field(default_factory=dict)
    """Test files that Jest could not load, each with the cause. No case or count covers them."""

    @property
    def failing(self) -> list[Case]:
        return [case for case in self.cases if case.failing]

    @property
    def failed(self) -> int:
        # With errors apart, `failed is 0` would hold for a suite that cannot even be imported.
        return self.counts["failed"] + self.counts["error"]

    @property
    def passed(self) -> int:
        return self.counts["passed"] + self.counts["flaky"]


def report_of(listings: Sequence[ParsedReport], output: str = "") -> Tally:
    """Add up the reports of one run. `output` is what the runner printed, without colours."""
    report = Tally(listings=listings)
    # With several reports, there is no telling which one a summary line is about.
    if len(listings) == 1:
        listings[0].pytest_totals = _pytest_summary(output)
    for listing in listings:
        report.unloaded |= _take_unloaded(listing)
        report.counts += _counts(listing)
        report.interrupted |= listing.interrupted
        for suite in listing.suites:
            report.cases += suite.cases
            totals = (suite.attributes.get(key, "") for key in ("failures", "errors"))
            # Node counts a failing `todo` among its suite's failures, but not in its last totals.
            if "fail" not in listing.node_totals:
                report.declares_failures |= any(total.strip(" 0") for total in totals)
    _number_namesakes(report.cases)
    if not report.unloaded and not any(map(is_titled_pytest, listings)):
        report.unloaded = _unloaded_in(output)
    return report


def _counts(listing: ParsedReport) -> Counter[CaseOutcome]:
    counts: Counter[CaseOutcome] = Counter()
    for suite in listing.suites:
        if not suite.cases:
            continue
        if is_titled_pytest(listing) or listing.pytest_totals["rerun"]:
            counts += _pytest_counts(suite, listing.pytest_totals)
        elif listing.wrapped:
            counts += _jest_counts(suite)
        else:
            counts += _listed(suite)
    totals = Counter(listing.node_totals)
    if "pass" in totals and "fail" in totals:
        counts["passed"] = totals["pass"]
        counts["skipped"] = totals["skipped"] + totals["todo"] - counts["expected failure"]
        # A test with subtests is listed as a suite, which shows no failure of its own.
        counts["failed"] = max(counts["failed"], totals["fail"] + totals["cancelled"])
    return counts


def _listed(suite: Suite) -> Counter[CaseOutcome]:
    return Counter(case.outcome for case in suite.cases)


def _number_namesakes(cases: list[Case]) -> None:
    taken = {case.id for case in cases}
    seen: Counter[str] = Counter()
    for case in cases:
        name = case.id
        seen[name] += 1
        if seen[name] > 1:
            while f"{name} ({seen[name]})" in taken:
                seen[name] += 1
            case.id = f"{name} ({seen[name]})"


def is_titled_pytest(listing: ParsedReport) -> bool:
    names = (suite.attributes.get("name") for suite in listing.suites[:2])
    return any(name in ("pytest", "pytest tests") for name in names)


def _pytest_summary(output: str) -> Counter[str]:
    lines = _PYTEST_SUMMARY.findall(output)
    said: Counter[str] = Counter()
    if lines:
        for part in lines[-1].split(", "):
            number, word = part.split(" ", 1)
            said[word] = int(number[:9])
    return said


def _pytest_counts(suite: Suite, said: Counter[str]) -> Counter[CaseOutcome]:
    declared = suite.declared("tests")
    # The total leaves out a try that was repeated, so if it counts every entry they are namesakes.
    # Subtests add to it, and can make up the difference by chance.
    retried = bool(said["rerun"]) or declared not in (None, len(suite.cases))
    suite.cases = _without_repeats(suite.cases, retried)
    counts = _listed(suite)
    skips = (suite.declared("skipped") or 0) - counts["expected failure"]
    passed = counts["passed"] + counts["flaky"]
    not_passed = sum(suite.declared(total) or 0 for total in ("failures", "errors", "skipped"))
    unlisted = (declared or 0) - not_passed - passed
    # Passes beyond those listed are of subtests, or of tests that skipped a subtest.
    if said:
        hidden = said["passed"] + said["xpassed"] - passed
    else:
        hidden = int(counts["skipped"] == len(suite.cases))
    counts["passed"] += max(0, min(hidden, unlisted, counts["skipped"]))
    counts["skipped"] = max(counts["skipped"], skips)
    return counts


def _without_repeats(cases: list[Case], retried: bool) -> list[Case]:
    """One entry for each test. No entry that shows a failure is lost."""
    kept: list[Case] = []
    places: dict[str, int] = {}
    for case in cases:
        earlier = kept[places[case.id]] if case.id in places else None
        if earlier and earlier.failing and case.message.startswith("failed on teardown"):
            earlier.worsen(case.outcome)
            earlier.message += f"; {case.message}"
        elif earlier and retried and earlier.outcome in ("passed", "flaky"):
            # A try that failed and was repeated is listed with no outcome, like a pass.
            case.worsen("flaky")
            kept[places[case.id]] = case
        else:
            places[case.id] = len(kept)
            kept.append(case)
    return kept


def _jest_counts(suite: Suite) -> Counter[CaseOutcome]:
    """A `todo` is listed as a pass that took no time, and is left out of its suite's total."""
    counts = _listed(suite)
    declared = suite.declared("tests")
    suspects = [case for case in suite.cases if case.instant and case.outcome == "passed"]
    todos = 0 if declared is None else len(suite.cases) - declared
    if 0 < todos <= len(suspects):
        counts["passed"] -= todos
        counts["skipped"] += todos
        if todos == len(suspects):
            for case in suspects:
                case.outcome = "skipped"
    return counts


def _take_unloaded(listing: ParsedReport) -> dict[str, str]:
    """jest-junit lists a file that cannot be loaded as a suite of made-up tests."""
    found = {}
    for suite in listing.suites:
        if suite.cases and suite.cases[0].classname == JEST_UNLOADED_CLASS:
            first = suite.cases[0]
            found[excerpt(first.name, 300)] = first.trace
            suite.cases = []
    return found


def _unloaded_in(output: str) -> dict[str, str]:
    """Find the files that Jest's output says it could not load.

    Its report lacks them if our settings did not reach it, as in a container.
    """
    found = {}
    for line, cause in _JEST_UNLOADED.findall(output.replace("\r\n", "\n")):
        file = re.sub(r" \([\d.]+ m?s\)$", "", line.strip())
        found[excerpt(file, 300)] = shortened(cause, "")
    return found
