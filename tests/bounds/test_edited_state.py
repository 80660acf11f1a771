"""A stored result whose `resume_state` was edited. Its checkpoint is sealed over the edit."""

import json
import random
from collections import Counter

import anyio
import pytest

import liminate_invariant as invariant
from liminate_coverage import Bound
from liminate_invariant import PENDING, CheckpointError, InvariantError
from liminate_invariant.testing import ScriptedAgent

CONTRACT = 'require amount is not above 100\nrequire ci is "pass"'
GRAPH = invariant.CoverageTracker.from_contract(CONTRACT, "pay").request().graph
FLOOR = Bound(id="f", effect="pay", field="amount", comparison=">=", value=50, scope="cumulative")
GONE = object()
JUNK = [GONE, None, True, False, 0, -1, 1, 2, 10**30, 10**400, 0.5, float("nan"), "", "x", "1/0"]
JUNK += [[], {}, [{}], [None], {"x": []}, {"x": {}}, ["ci"], "1e999999999", [["x", "y"]], "\ud800"]
JUNK += ["new", "asking", "probing", "consulting", "done", "stable-pass", "pending", "stalled"]
JUNK += ["0001-01-01", "when x is 1\n  forbid ci is 2", "require amount is 1"]


def cast(amount, ci, *, fails_in=None, pays=1):
    """An agent that makes a guarded call, and the options of its run."""
    tracker = invariant.CoverageTracker(GRAPH, [FLOOR])
    pay = tracker.effect("pay")(lambda amount: None)

    async def agent(task):
        pay(pays)
        if task.cycle == fails_in:
            raise OSError("down")
        return invariant.AgentResponse({"amount": amount}, 5, memory=["hi"])

    async def probe():
        return ci

    return agent, {"probes": {"ci": probe}, "coverage": tracker}


def first_run(amount, ci, narratia=None, **changes):
    agent, options = cast(amount, ci, **changes)
    options |= {"max_cycles": 2, "narratia": narratia, "narratia_after": 1}
    return invariant.run_sync(CONTRACT, agent, **options)


def edited(result, edit):
    state = json.loads(str(result.resume_state))
    edit(state)
    return result.model_copy(update={"resume_state": json.dumps(state)})


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def spoil(rng, state):
    for _ in range(rng.choice([1, 1, 2])):
        holder, key = rng.choice(list(places(state)))
        other, its_key = rng.choice(list(places(state)))
        junk = rng.choice(JUNK) if rng.random() < 0.85 else other[its_key]
        if junk is GONE:
            del holder[key]
        else:
            holder[key] = json.loads(json.dumps(junk))


async def fuzz(results, rounds):
    rng, seen = random.Random(0), Counter()
    for _ in range(rounds):
        result = edited(rng.choice(results), lambda state: spoil(rng, state))
        agent, options = cast(150, "fail", fails_in=6)
        options |= rng.choice([{}, {"more_cycles": 1}])
        # Nobody has answered with an amount within the cap, so that claim can never have passed.
        try:
            with anyio.move_on_after(2):  # A count of samples may now be enormous.
                resumed = await invariant.resume(result.checkpoint, agent, **options)
                assert resumed.claims[0] not in resumed.passed
                assert resumed.checkpoint
                seen["resumed"] += 1
        except InvariantError:
            seen["refused"] += 1
        try:
            assert not invariant.replay(result, CONTRACT).converged
            seen["replayed"] += 1
        except InvariantError:
            seen["not replayed"] += 1
    return seen


def test_only_our_errors_come_out_and_nothing_passes(rounds=1_000):
    proposer = invariant.NarratiaReference(lambda _: "when amount is above 0\n forbid amount is 7")
    results = [first_run(150, ci) for ci in ("pass", PENDING, None)]
    results += [first_run(150, "fail", fails_in=cycle) for cycle in (1, 2)]
    results += [first_run(150, "fail", proposer)]
    seen = anyio.run(fuzz, results, rounds)
    assert len(seen) == 4
    assert min(seen.values()) > rounds / 10


@pytest.mark.parametrize(
    "edit",
    [
        lambda state: state["progress"][0].update(state="stable-pass"),
        lambda state: state["cycle"]["answer"].update(amount=1),
        lambda state: state.update(phase="done"),
        lambda state: state["cycle"].update(samples={}),
        lambda state: state["cycle"].update(progress_before=[]),
    ],
)
def test_a_state_at_odds_with_its_history_is_refused(edit):
    agent, options = cast(150, "pass")
    checkpoint = edited(first_run(150, PENDING), edit).checkpoint
    with pytest.raises(CheckpointError):
        anyio.run(lambda: invariant.resume(checkpoint, agent, **options))


def test_a_total_that_fell_short_is_not_forgotten_with_its_tracker():
    short = first_run(80, "pass")
    assert (short.converged, len(short.passed)) == (False, 2)
    agent, options = cast(80, "pass")
    with pytest.raises(CheckpointError, match="coverage tracker"):
        anyio.run(invariant.resume, short.checkpoint, agent, options["probes"])


def test_a_claim_that_failed_while_its_agent_was_cut_off_is_corrected_not_verified():
    readings, sampled = iter(["pass"] * 3 + ["fail"]), []

    async def ci():
        sampled.append(next(readings, "pass"))
        return sampled[-1]

    async def agent(task):
        while task.cycle == 2:
            await anyio.sleep(0)
            if len(sampled) > 4:
                raise OSError("down")
        return {"amount": 150}

    probes = {"ci": invariant.Probe(ci, independent=True)}
    cut_off = invariant.run_sync(CONTRACT, agent, probes=probes)
    assert cut_off.claims[1].cause == "flaky"
    result = anyio.run(invariant.resume, cut_off.checkpoint, ScriptedAgent({"amount": 1}), probes)
    assert result.claims[1].status == "corrected"
