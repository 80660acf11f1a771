"""`pass_rate`: the stopping rule's exact error, and the loop's use of it."""

import itertools
from collections import defaultdict

import pytest

import liminate_invariant as invariant
from liminate_invariant import CheckpointError, OptionError, Probe
from liminate_invariant._core.confidence import SequentialTest

RULE = 'require tests is "pass"'


def endings(test, p):
    """The chance of each way in which the test can stop, for a probe that passes with chance p."""
    live = {(0, 0): 1.0}
    while sum(live.values()) > 1e-9:
        after = defaultdict(float)
        for (passes, failures), chance in live.items():
            after[passes + 1, failures] += chance * p
            after[passes, failures + 1] += chance * (1 - p)
        live = {counts: c for counts, c in after.items() if test.decide(*counts) is None}
        yield from ((counts, c) for counts, c in after.items() if counts not in live)


def accepted(test, p):
    return sum(chance for counts, chance in endings(test, p) if test.decide(*counts))


@pytest.mark.parametrize(("rate", "confidence"), [(0.9, 0.95), (0.5, 0.99), (0.97, 0.8)])
def test_the_error_of_all_attempts_together_is_within_the_bound(rate, confidence):
    tests = [SequentialTest(rate, confidence, attempt) for attempt in range(1, 21)]
    assert (1 - confidence) / 2 < sum(accepted(test, rate) for test in tests) <= 1 - confidence
    assert min(accepted(test, 1 - (1 - rate) / 10) for test in tests[::19]) >= 0.95


@pytest.mark.parametrize("p", [0.3, 0.85, 0.95, 0.99])
def test_the_interval_holds_the_true_rate_wherever_the_test_stops(p):
    test = SequentialTest(0.9, 0.95)
    assert sum(c for counts, c in endings(test, p) if test.lower_bound(*counts) > p) <= 0.025
    assert all((test.lower_bound(*n) >= 0.9) == test.decide(*n) for n, _ in endings(test, p))


def rated(*first, then="pass"):
    values = itertools.chain(first, itertools.repeat(then))

    async def sample():
        return next(values)

    return Probe(sample, pass_rate=0.9)


async def run(probe, contract=RULE, **options):
    return await invariant.run(contract, lambda task: {}, probes={"tests": probe}, **options)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("first", "then", "ending", "samples"),
    [
        ([], "pass", "verified", [39]),
        (["fail"], "pass", "verified", [64]),
        (["pass", "fail", "fail"], "pass", "corrected", [3, 51]),
        (["pass", "fail", "fail"] + ["pass", "fail"] * 9, "pass", "flaky", [3, 9]),
        ([], "fail", "stalled", [3, 3, 9]),
    ],
)
async def test_the_loop_samples_until_the_rate_is_shown_or_refused(first, then, ending, samples):
    result = await run(rated(*first, then=then))
    claim = result.claims[0]
    assert (claim.cause or claim.status) == ending
    assert [report.probe_runs for report in result.history][: len(samples) - 1] == samples[:-1]
    assert result.history[-1].probe_runs <= samples[-1]
    assert (
        ("does not show" not in claim.shown)
        == result.converged
        == (claim.pass_rate_interval[0] >= 0.9)
    )
    assert invariant.replay(result, RULE).converged == result.converged


@pytest.mark.anyio
async def test_a_resume_is_a_further_attempt_with_the_same_setting():
    first = await run(rated("pass", "fail", "fail"), max_cycles=1)
    again = await invariant.resume(
        first.checkpoint, lambda task: {}, {"tests": rated()}, more_cycles=1
    )
    assert (again.converged, again.claims[0].samples) == (True, 51)
    with pytest.raises(CheckpointError, match="had pass_rate="):
        await invariant.resume(first.checkpoint, lambda task: {}, {"tests": lambda: "pass"})


@pytest.mark.anyio
async def test_sampling_anew_after_a_wait_is_a_further_attempt():
    text, probes = f"{RULE}\nrequire ci is 1", {"tests": rated(), "ci": lambda: invariant.PENDING}
    first = await invariant.run(text, lambda task: {}, probes=probes)
    again = await invariant.resume(first.checkpoint, lambda task: {}, probes | {"ci": lambda: 1})
    assert first.claims[0].samples == 39
    assert again.claims[0].samples == 51
    assert again.converged is True


@pytest.mark.anyio
async def test_the_failures_of_a_probes_claims_count_together():
    values = itertools.cycle([*[5] * 15, 0, *[5] * 15, 10])
    text = "require tests is above 0\nrequire tests is below 10"
    assert not await run(Probe(lambda: next(values), pass_rate=0.9), text, max_cycles=1)


@pytest.mark.anyio
async def test_a_call_that_raises_counts_against_the_rate():
    divisors = itertools.cycle([1, 1, 1, 0])
    result = await run(Probe(lambda: 1 / next(divisors), pass_rate=0.9), "require tests is 1")
    assert result.claims[0].cause == "flaky" and "raised" in result.claims[0].message


@pytest.mark.anyio
async def test_another_probes_failure_is_not_tolerated():
    other = itertools.chain(["fail"], itertools.repeat("pass"))
    probes = {"tests": rated(), "lint": lambda: next(other)}
    assert not await invariant.verify(f'{RULE} and lint is "pass"', probes=probes)


@pytest.mark.parametrize(
    "settings",
    [{"pass_rate": 1.0}, {"pass_rate": 90}, {"confidence": 0.9}, {"pass_rate": 0.9, "samples": 3}],
)
def test_a_setting_that_cannot_be_kept_is_refused(settings):
    with pytest.raises(OptionError):
        Probe(str, **settings)
