"""Pending ground, checkpoints and resuming."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import liminate_invariant as invariant
from liminate_coverage import Bound
from liminate_invariant import PENDING, AgentResponse, CheckpointError, Reading
from liminate_invariant.testing import ScriptedAgent, ScriptedProbe

pytestmark = pytest.mark.anyio
CAP = "require amount is not above 100"
BOTH = f'{CAP}\nrequire ci is "pass"'
PACK = Path(__file__).parents[1] / "data" / "quotes-pack.json"


def outcomes(result):
    return [(claim.status, claim.cause) for claim in result.claims]


async def test_pending_is_neither_passed_nor_escalated_and_resuming_only_samples():
    agent, tracker = ScriptedAgent({"amount": 1}), invariant.CoverageTracker.from_contract(BOTH)
    probes = {"ci": ScriptedProbe(Reading(PENDING, "job 7 is queued"), PENDING, "pass")}
    result = await invariant.run(BOTH, agent, probes=probes, coverage=tracker)
    assert outcomes(result) == [("verified", None), ("pending", None)]
    assert (result.converged, result.escalated, len(result.evidence)) == (False, [], 1)
    assert "job 7 is queued" in result.pending[0].message
    with pytest.raises(invariant.NotConvergedError, match="pending"):
        result.raise_for_status()
    for converged in (False, True):
        stored = invariant.InvariantResult.model_validate_json(result.model_dump_json())
        result = await invariant.resume(stored.checkpoint, agent, probes, coverage=tracker)
        assert result.converged is converged
    assert (agent.calls, probes["ci"].calls, result.total_cycles) == (1, 5, 1)
    assert result.coverage.coverage.covered == 2


async def test_ground_that_arrives_failing_goes_back_to_the_agent():
    agent = ScriptedAgent({"amount": 1})
    probes = {"ci": ScriptedProbe(PENDING, "fail", "fail", "fail", "pass")}
    waiting = await invariant.run(BOTH, agent, probes=probes)
    result = await invariant.resume(waiting.checkpoint, agent, probes)
    assert (outcomes(result)[1], agent.calls) == (("corrected", None), 2)


async def test_a_failing_sample_from_before_the_wait_still_counts():
    agent, probes = ScriptedAgent({"amount": 1}), {"ci": ScriptedProbe("fail", PENDING, "pass")}
    waiting = await invariant.run(BOTH, agent, probes=probes, max_cycles=1)
    result = await invariant.resume(waiting.checkpoint, agent, probes)
    assert outcomes(result)[1] == ("escalated", "flaky")


async def test_other_ground_is_measured_again_once_the_wait_is_over():
    contract, agent = 'require tests is "pass"\nrequire ci is "pass"', ScriptedAgent({})
    tests = ScriptedProbe("pass", "pass", "pass", "fail")
    probes = {"tests": tests, "ci": ScriptedProbe(PENDING, PENDING, "pass")}
    result = await invariant.run(contract, agent, probes=probes, max_cycles=1)
    result = await invariant.resume(result.checkpoint, agent, probes)
    assert (len(result.pending), tests.calls) == (1, 3)
    result = await invariant.resume(result.checkpoint, agent, probes)
    assert outcomes(result) == [("escalated", "out_of_cycles"), ("verified", None)]
    assert result.values["tests"] == "fail"


async def test_ground_that_failed_before_the_wait_and_passes_after_it_is_flaky():
    contract, agent = 'require tests is "pass"\nrequire ci is "pass"', ScriptedAgent({})
    probes = {"tests": ScriptedProbe(*["fail"] * 3, "pass"), "ci": ScriptedProbe(PENDING, "pass")}
    waiting = await invariant.run(contract, agent, probes=probes, max_cycles=1)
    result = await invariant.resume(waiting.checkpoint, agent, probes)
    assert outcomes(result) == [("escalated", "flaky"), ("verified", None)]
    assert 'tests is "fail"' in result.claims[0].message
    assert (await invariant.resume(result.checkpoint, agent, probes)).claims == result.claims


async def test_waiting_does_not_count_towards_a_stall():
    agent, probes = ScriptedAgent({"amount": 150}), {"ci": ScriptedProbe(PENDING)}
    result = await invariant.run(BOTH, agent, probes=probes, max_cycles=2)
    for _ in range(3):
        result = await invariant.resume(result.checkpoint, agent, probes)
    assert outcomes(result) == [("escalated", "out_of_cycles"), ("pending", None)]


async def test_pending_inside_a_record_is_no_value():
    probes = {"ci": ScriptedProbe({"state": PENDING})}
    result = await invariant.run('forbid state of ci is "red"', ScriptedAgent({}), probes=probes)
    assert outcomes(result) == [("escalated", "probe_error")]


async def test_a_mended_probe_is_sampled_without_the_agent():
    agent = ScriptedAgent({"amount": 1})
    broken = await invariant.run(BOTH, agent, probes={"ci": ScriptedProbe(OSError())})
    result = await invariant.resume(broken.checkpoint, agent, {"CI": ScriptedProbe("pass")})
    assert (result.converged, agent.calls) == (True, 1)


async def test_an_escalation_stands_unless_a_person_steps_in():
    agent = ScriptedAgent(*[{"amount": 150}] * 4, {"amount": 80})
    stalled = await invariant.run(CAP, agent)
    same = await invariant.resume(stalled.checkpoint, agent)
    assert (same, agent.calls) == (stalled, 3)
    result = await invariant.resume(
        stalled.checkpoint, agent, hint="Deduct the fee.", more_cycles=2
    )
    assert (outcomes(result), result.total_cycles) == ([("corrected", None)], 5)
    assert "Deduct the fee." in invariant.render_prompt(agent.tasks[-1])


async def test_a_cycle_whose_agent_failed_is_made_again():
    flaky = ScriptedAgent(AgentResponse({"amount": 150}, 5, memory=["hi"]), OSError("down"))
    failed = await invariant.run(CAP, flaky)
    agent = ScriptedAgent(AgentResponse({"amount": 80}, 7))
    result = await invariant.resume(failed.checkpoint, agent)
    assert agent.tasks == flaky.tasks[1:]
    assert (result.error, result.usage.total_tokens) == (None, 12)
    assert len(result.claims[0].corrections) == 1


async def test_handlers_and_the_ledger_come_along():
    graph = invariant.CoverageTracker.from_contract(CAP, "pay").request().graph
    cap = Bound(
        id="c", effect="pay", field="amount", comparison="<=", value=100, scope="cumulative"
    )
    moved = []

    def agent_with(tracker):
        pay = tracker.effect("pay", repeatable=True)(lambda amount: moved.append(amount))
        return lambda task: pay(40) or {"amount": 200 - task.cycle}

    proposer = invariant.NarratiaReference(lambda _: "when amount is above 0\n forbid amount is 7")
    first, second = (invariant.CoverageTracker(graph, [cap]) for _ in range(2))
    options = {"narratia": proposer, "narratia_after": 1, "max_cycles": 2}
    begun = await invariant.run(CAP, agent_with(first), coverage=first, **options)
    result = await invariant.resume(
        begun.checkpoint, agent_with(second), coverage=second, more_cycles=1
    )
    assert (moved, len(result.effect_failures), len(result.claims)) == ([40, 40], 1, 2)


@pytest.mark.process
def test_it_goes_on_in_another_process():
    checkpoints = []
    agent = ScriptedAgent({"amount": 150})
    invariant.run_sync(CAP, agent, on_cycle=lambda report: checkpoints.append(report.checkpoint))
    script = (
        "import anyio, sys, liminate_invariant as i\n"
        "r = anyio.run(i.resume, sys.stdin.read(), lambda t: print(t.cycle) or {'amount': 150})\n"
        "print(r.claims[0].cause)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], input=checkpoints[1], text=True, capture_output=True
    )
    assert done.stdout.split() == ["3", "stalled"], done.stderr


@pytest.fixture(scope="module")
def checkpoint():
    probes = {"ci": ScriptedProbe(PENDING)}
    return invariant.run_sync(BOTH, ScriptedAgent({"amount": 1}), probes=probes).checkpoint


@pytest.mark.parametrize(
    ("spoil", "changes", "message"),
    [
        (str, {"contract": BOTH.replace("100", "200")}, "contract has changed"),
        (str, {"contract": invariant.Contract(BOTH, strict=True)}, "contract has changed"),
        (str, {"domain_packs": [PACK]}, "same domain_packs"),
        (str, {"probes": {}}, "not given: ci"),
        (str, {"probes": {"ci": list, "amount": list}}, "no probe for: amount"),
        (lambda text: text.replace("above 100", "above 200"), {}, "changed or damaged"),
        (lambda text: {**json.loads(text), "format_version": 4}, {}, "format_version 4"),
        (lambda text: text[:-9], {}, "cut short"),
        (lambda text: "{}", {}, "not a checkpoint"),
    ],
)
async def test_what_does_not_fit_is_refused(checkpoint, spoil, changes, message):
    agent = ScriptedAgent({})
    with pytest.raises(CheckpointError, match=message):
        await invariant.resume(spoil(checkpoint), agent, **{"probes": {"ci": list}, **changes})
    assert agent.calls == 0


async def test_the_same_contract_and_packs_are_accepted():
    contract = invariant.Contract(
        "cite q from doc\nrequire q is r", inputs=["r"], domain_packs=[PACK]
    )
    agent = ScriptedAgent({"q": "a", "r": "a", "doc": "a"})
    stored = (await invariant.run(contract, agent)).checkpoint.encode("utf-16")
    assert await invariant.resume(stored, agent, contract=contract)
    assert await invariant.resume(stored, agent, domain_packs=[PACK])


@given(place=st.floats(0, 1), junk=st.text(max_size=3), width=st.integers(0, 9))
def test_a_damaged_checkpoint_gives_only_our_error(checkpoint, place, junk, width):
    from liminate_invariant._storage.checkpoints import restore

    at = int(place * len(checkpoint))
    with contextlib.suppress(CheckpointError):
        assert restore(checkpoint[:at] + junk + checkpoint[at + width :]) == restore(checkpoint)
