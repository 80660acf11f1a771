"""A report reads each failure a few times, however many claims have failed."""

import io
from collections import Counter

import pytest

import liminate_invariant as invariant
from liminate_invariant._reports.console import console_for
from liminate_invariant._reports.run import describe_run
from liminate_invariant._reports.terminal import show


def on_a_terminal(result):
    show(console_for(io.StringIO()), describe_run(result))


def reads_of_failures(report, size):
    reads = Counter()

    class CountedFailure(dict):
        def __getitem__(self, key):
            reads[key] += 1
            return super().__getitem__(key)

    contract = "\n".join(f"require gauge-{number} is 1" for number in range(size))
    answer = {f"gauge-{number}": 0 for number in range(size)}
    result = invariant.run_sync(contract, lambda task: answer, max_cycles=1)
    failures = result.history[-1].failures
    failures[:] = map(CountedFailure, failures)
    report(result)
    return reads.total()


@pytest.mark.parametrize("report", [describe_run, on_a_terminal])
def test_ten_times_the_failed_claims(report):
    assert 0 < reads_of_failures(report, 100) <= 10 * reads_of_failures(report, 10)
