"""Replaying ten times the claims takes about ten times the calls."""

import cProfile
import pstats

import liminate_invariant as invariant


def caps(size, most):
    return "\n".join(f"require gauge-{number} is not above {most}" for number in range(size))


def calls_to_replay(size):
    answer = {f"gauge-{number}": 200 * (number % 2) for number in range(size)}
    result = invariant.run_sync(caps(size, 100), lambda task: answer, max_cycles=1)
    with cProfile.Profile() as profile:
        replayed = invariant.replay(result, caps(size, 1000 + size))
    assert (replayed.converged, len(replayed.changes)) == (True, size // 2)
    return pstats.Stats(profile).total_calls


def test_ten_times_the_claims():
    calls_to_replay(2)  # The first use imports modules.
    assert calls_to_replay(4000) <= 11 * calls_to_replay(400)
