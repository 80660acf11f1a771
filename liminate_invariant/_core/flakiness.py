"""Which probes and tests were flaky in a run that is over, for statistics and metrics."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._models.reports import CycleReport, Sample
from .._models.values import normalize_key


class ProbeRecord(NamedTuple):
    flaky: bool
    """A claim's verdict changed with its samples of one answer, or one of its tests flipped."""
    erred: bool
    tests: set[str]
    """Those that both passed and failed on one answer."""


def probe_records(history: Sequence[CycleReport]) -> dict[str, ProbeRecord]:
    """A record for each probe that was sampled."""
    found: dict[str, ProbeRecord] = {}
    for report in history:
        for name, samples in report.samples.items():
            if not samples:
                continue
            flaky, erred, tests = found.get(name) or (False, False, set())
            valid = [sample for sample in samples if not (sample.error or sample.pending)]
            tests.update(_flipped(valid))
            has_error = any(sample.error for sample in samples)
            # A value such as a latency always varies, which matters only if a verdict does.
            varied = has_error or any(sample.value != valid[0].value for sample in valid)
            if tests or (varied and _splits_a_claim(report, name)):
                flaky = True
            found[name] = ProbeRecord(flaky, erred or has_error, tests)
    return found


def _flipped(samples: Sequence[Sample]) -> Iterator[str]:
    for sample in samples:
        yield from sample.flaky
    failing = [set(sample.failing) for sample in samples]
    if any(failing):
        yield from set.union(*failing) - set.intersection(*failing)


def _splits_a_claim(report: CycleReport, probe: str) -> bool:
    inputs = {failure["claim"]: failure.get("inputs") for failure in report.failures}
    for claim, verdicts in report.verdicts.items():
        # A claim that passed in spite of a bad sample has no failure to list what it reads.
        read = inputs.get(claim) or claim.split()
        if len(set(verdicts)) > 1 and normalize_key(probe) in map(normalize_key, read):
            return True
    return False
