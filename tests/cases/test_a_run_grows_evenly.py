"""Ten times the probes, samples or members make about ten times the function calls."""

import cProfile
import itertools
import pstats

import pytest

import liminate_invariant as invariant
from liminate_invariant import Member, Probe, Reading, Team


async def idle(task):
    return {}


async def one():
    return 1


def names(size):
    return [f"gauge-{number}" for number in range(size)]


def each(size, rule):
    return "\n".join("require " + rule.format(name) for name in names(size))


def a_claim_for_each_probe(size):
    return each(size, "{} is 1"), idle, dict.fromkeys(names(size), one)


def probes_in_a_chain(size):
    probes = {"gauge-0": Probe(one)}
    for earlier, name in itertools.pairwise(names(size)):
        probes[name] = Probe(one, after=[earlier])
    return each(size, "{} is 1"), idle, probes


def probes_in_one_folder(size):
    return (
        each(size, "{} is 1"),
        idle,
        dict.fromkeys(names(size), Probe(one, samples=1, folder=".")),
    )


def probes_compared_with_one(size):
    return each(size, "{} is not above cap"), idle, dict.fromkeys([*names(size), "cap"], one)


def a_baseline_for_each_probe(size):
    probes = dict.fromkeys(names(size), Probe(one, baseline=True))
    return each(size, "{0} is not above {0}-before"), idle, probes


def samples_that_all_differ(size):
    readings = itertools.count(1)

    async def load():
        return next(readings)

    return "require load is above 0", idle, {"load": Probe(load, samples=size)}


def a_member_for_each_claim(size):
    async def answer(task):
        return dict.fromkeys(task.wanted, task.cycle)

    team = Team({name: Member(answer, [name]) for name in names(size)})
    return each(size, "{} is 2"), team, None


def function_calls(contract, agent, probes):
    contract = invariant.Contract(contract)
    with cProfile.Profile() as profile:
        result = invariant.run_sync(contract, agent, probes=probes)
    assert result.converged
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize(
    "shape",
    [
        a_claim_for_each_probe,
        probes_in_a_chain,
        probes_in_one_folder,
        probes_compared_with_one,
        a_baseline_for_each_probe,
        samples_that_all_differ,
        a_member_for_each_claim,
    ],
)
def test_ten_times_the_work_takes_at_most_twelve_times_the_calls(shape):
    function_calls(*shape(2))  # The first run imports modules.
    assert function_calls(*shape(200)) <= 12 * function_calls(*shape(20))


@pytest.mark.parametrize("vetoed", [0, 1, 2])
def test_a_veto_holds_whichever_of_the_equal_samples_has_it(vetoed):
    readings = iter(Reading(1, veto="It is stale." if n == vetoed else None) for n in range(3))
    result = invariant.verify_sync("require load is 1", probes={"load": lambda: next(readings)})
    assert not result.converged
    assert "It is stale." in result.claims[0].message
