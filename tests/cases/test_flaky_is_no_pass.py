"""What passes only at a second try is flaky, whether we try again or the test runner does."""

import itertools

import anyio
import pytest

import liminate_invariant as invariant
from liminate_invariant import Probe, probes

RULE = 'require tests is "pass"'


def state_of(result):
    (state,) = result.history[-1].claim_states.values()
    return state


def every_other_call(misbehave, value="pass"):
    calls = itertools.count()

    async def probe():
        if next(calls) % 2 == 0:
            await misbehave()
        return value

    return probe


async def raises():
    raise ConnectionError("refused")


@pytest.mark.parametrize("misbehave", [raises, anyio.sleep_forever])
@pytest.mark.parametrize("samples", [None, 1])
def test_a_probe_that_gives_no_value_in_every_other_call_is_flaky(misbehave, samples):
    probe = Probe(every_other_call(misbehave), samples, timeout=0.2)
    result = invariant.run_sync(RULE, lambda task: {}, probes={"tests": probe})
    (claim,) = result.claims
    assert (result.converged, claim.cause) == (False, "flaky")
    assert "raised or timed out. It is flaky: 1 of 2 samples failed." in claim.message


def test_a_command_that_crashes_in_every_other_call_is_flaky(tmp_path):
    line = "if [ -e crashed ]; then rm crashed; echo 1; else touch crashed; kill -SEGV $$; fi"
    probe = probes.output(["sh", "-c", line], json=True, cwd=tmp_path)
    result = invariant.verify_sync("require n is 1", {}, {"n": probe})
    assert (result.converged, state_of(result)) == (False, "flaky")


def test_an_error_does_not_make_a_steady_failure_flaky():
    result = invariant.verify_sync(RULE, {}, {"tests": every_other_call(raises, "fail")})
    assert state_of(result) == "stable-fail"


def once(value):
    answers = iter([None])

    def probe():
        if next(answers, value) is None:
            raise ConnectionError("refused")
        return value

    return probe


def test_a_single_error_costs_a_cycle_or_falls_under_the_threshold():
    result = invariant.run_sync(RULE, lambda task: {}, probes={"tests": once("pass")})
    assert (result.converged, result.total_cycles) == (True, 2)
    assert invariant.verify_sync(RULE, {}, {"tests": once("pass")}, flaky_threshold=0.34)


def test_an_error_at_the_baseline_is_not_held_against_the_agent():
    measured = {"n": Probe(once(3), baseline=True)}
    result = invariant.run_sync("require n is n-before", lambda task: {}, probes=measured)
    assert (result.converged, result.total_cycles) == (True, 1)
