import itertools

import anyio
import pytest

import liminate_invariant as invariant
from liminate_invariant import AgentResponse, Probe, Reading
from liminate_invariant.testing import ScriptedAgent, ScriptedProbe

pytestmark = pytest.mark.anyio

G = 'require build is equal to "green"'
L = 'require lint is equal to "clean"'
CAP = "forbid amount is above 100"
TESTS = 'require tests is "pass"'
CLAIM, GROUND = "claim will not converge", "ground will not stabilize"


def ends(result):
    return [(claim.escalation_reason, claim.cause or claim.status) for claim in result.claims]


@pytest.mark.parametrize(
    ("contract", "amounts", "end", "cycles"),
    [
        (CAP, [120], (CLAIM, "stalled"), 3),
        (CAP, [130, 115, 100], (None, "corrected"), 3),
        ("require amount is 0", [5, 4, 3, 2, 1], (CLAIM, "out_of_cycles"), 5),
    ],
)
async def test_a_course_of_answers(contract, amounts, end, cycles):
    result = await invariant.run(contract, ScriptedAgent(*({"amount": n} for n in amounts)))
    assert ends(result) == [end]
    assert result.total_cycles == cycles
    assert result.claims[0].cycles == cycles


@pytest.mark.parametrize(
    ("contract", "answers"),
    [
        (G, [{"build": "red"}, {"build": "amber"}]),
        (f"{G}\n{L}", [{"build": "red", "lint": "clean"}, {"build": "green", "lint": "dirty"}]),
    ],
)
async def test_going_back_and_forth(contract, answers):
    result = await invariant.run(contract, ScriptedAgent(*answers * 25), max_cycles=50)
    assert ends(result)[0] == (CLAIM, "oscillating")
    assert result.total_cycles <= 6


async def test_a_flaky_probe():
    agent = ScriptedAgent({})
    probe = ScriptedProbe(*[Reading("pass", "fine")] * 2, Reading("fail", "boom"), loop=True)
    result = await invariant.run(TESTS, agent, probes={"tests": probe})
    assert ends(result) == [(GROUND, "flaky")]
    (failure,) = agent.tasks[1].failures
    assert (failure["values"], failure["detail"]) == ({"tests": "fail"}, "boom")


async def test_a_changing_detail_is_no_progress():
    clock = itertools.count()
    probes = {"tests": lambda: Reading("fail", f"1 failed in {next(clock)} ms")}
    assert ends(await invariant.run(TESTS, ScriptedAgent({}), probes=probes)) == [
        (CLAIM, "stalled")
    ]


@pytest.mark.parametrize("budget", [0, 1])
async def test_too_small_a_budget(budget):
    agent, probe = ScriptedAgent({}), ScriptedProbe("pass")
    result = await invariant.run(TESTS, agent, probes={"tests": probe}, acquisition_budget=budget)
    assert ends(result) == [(GROUND, "out_of_samples")]
    assert (agent.calls, probe.calls) == (1, budget)


async def test_broken_probes_cost_only_their_own_claims():
    async def hang():
        await anyio.sleep_forever()

    agent = ScriptedAgent({})
    probes = {
        "raises": ScriptedProbe(OSError("down")),
        "hangs": Probe(hang, timeout=0.01),
        "tests": ScriptedProbe("pass"),
        "lint": lambda: "pass",
    }
    contract = "\n".join(f'require {name} is "pass"' for name in probes)
    result = await invariant.run(contract, agent, probes=probes)
    assert ends(result) == [(GROUND, "probe_error")] * 2 + [(None, "verified")] * 2
    assert "OSError: down" in result.claims[0].message
    assert (agent.calls, probes["raises"].calls) == (1, 2)


async def test_the_agent_raises_in_cycle_two():
    error = OSError("gone")
    agent = ScriptedAgent({"amount": 120}, error)
    result = await invariant.run(f"{CAP}\n{TESTS}", agent, probes={"tests": lambda: "pass"})
    assert ends(result) == [(CLAIM, "agent_error")] * 2
    assert [report.claim_states[TESTS] for report in result.history] == ["stable-pass"]
    assert (result.error.type, result.error.message) == ("OSError", "gone")
    with pytest.raises(invariant.NotConvergedError) as caught:
        result.raise_for_status()
    assert caught.value.__cause__ is error


async def test_the_token_budget():
    agent = ScriptedAgent(AgentResponse({"amount": 130}, 100), AgentResponse({"amount": 120}, 150))
    result = await invariant.run(CAP, agent, token_budget=240)
    assert ends(result) == [(CLAIM, "out_of_tokens")]
    assert (result.usage.total_tokens, agent.calls) == (250, 2)
