"""One table of scenarios has the same outcomes through `run`, `resume` and Temporal."""

import asyncio
import json

import pytest

import liminate_invariant as invariant
from liminate_coverage import Bound
from liminate_invariant import PENDING, AgentResponse, Member, Probe, Reading, Team
from liminate_invariant.testing import ScriptedAgent, ScriptedProbe

pytestmark = pytest.mark.anyio
CAP = "require amount is not above 100"
CI = 'require ci is "pass"'


def amounts(*values):
    return ScriptedAgent(*({"amount": v} if isinstance(v, int) else v for v in values))


def ground(*values, loop=False, **options):
    probes = {"ci": ScriptedProbe(*values, loop=loop)}
    return {"contract": f"{CAP}\n{CI}", "agent": amounts(1), "probes": probes, **options}


def capped(*values, **options):
    return {"contract": CAP, "agent": amounts(*values), **options}


def team():
    members = {
        "pricing": Member(amounts(AgentResponse({"amount": 150}, 5), 80), ["amount"]),
        "shipping": Member(ScriptedAgent({"days": 2}, OSError("asked again")), ["days"]),
    }
    return {"contract": f"{CAP}\nrequire days is below 5", "agent": Team(members)}


def remembering():
    def agent(task):
        seen = [*(task.memory or []), {"z": task.goal, "a": 0.1}]
        return AgentResponse({"amount": 103 - len(seen), "seen": json.dumps(seen)}, memory=seen)

    return {"contract": CAP, "agent": agent, "goal": "Zahl 80 € zurück"}


def answer_reading_probe():
    probes = {"ci": lambda answer: "pass" if answer["amount"] == 2 else "fail"}
    return ground("unused") | {"agent": amounts(1, 2), "probes": probes}


def proposing(reply):
    return capped(150, 160, 80, narratia=invariant.NarratiaReference(reply), narratia_after=1)


def paying(comparison, *payments):
    graph = invariant.CoverageTracker.from_contract(CAP, "pay").request().graph
    total = Bound(
        id="t", effect="pay", field="amount", comparison=comparison, value=100, scope="cumulative"
    )
    tracker = invariant.CoverageTracker(graph, [total])

    def agent(task):
        tracker.effect("pay")(lambda amount: None)(payments[task.cycle - 1])
        return {"amount": 150 if task.cycle == 1 else 80}

    return {"contract": CAP, "agent": agent, "coverage": tracker, "max_cycles": len(payments)}


SCENARIOS = {
    "verified": (lambda: capped(80), "verified"),
    "converging": (lambda: capped(150, 120, 80), "corrected"),
    "stalling": (lambda: capped(150), "stalled"),
    "oscillating": (lambda: capped(*[150, 160] * 4, max_cycles=8), "oscillating"),
    "memory": (remembering, "corrected"),
    "unreadable": (lambda: capped({"amount": float("nan")}, {}, 80), "corrected"),
    "flaky": (lambda: ground("pass", Reading("fail", "x", ["t"]), loop=True), "verified flaky"),
    "probe reads the answer": (answer_reading_probe, "verified corrected"),
    "probe error": (lambda: ground(OSError("down")), "verified probe_error"),
    "probe error once": (lambda: ground(OSError("down"), "pass"), "verified corrected"),
    "probe settings": (
        lambda: ground(0) | {"probes": {"CI": Probe(lambda: "pass", 2, independent=True)}},
        "verified verified",
    ),
    "cycles": (lambda: capped(150, 160, 170, max_cycles=2), "out_of_cycles"),
    "tokens": (
        lambda: capped(AgentResponse({"amount": 150}, 6), token_budget=10),
        "out_of_tokens",
    ),
    "samples": (lambda: ground("pass", acquisition_budget=2), "verified out_of_samples"),
    "agent error": (lambda: capped(150, KeyError("oops")), "agent_error"),
    "agent exits": (lambda: capped(SystemExit(2)), "agent_error"),
    "agent timeout": (
        lambda: {"contract": CAP, "agent": lambda _: asyncio.sleep(60), "agent_timeout": 0.05},
        "agent_error",
    ),
    "team": (team, "corrected verified"),
    "narratia": (
        lambda: proposing(lambda _: "when amount is above 0\n forbid amount is 7"),
        "corrected verified",
    ),
    "narratia error": (lambda: proposing(lambda _: 1 / 0), "corrected"),
    "coverage": (
        lambda: capped(150, 100, coverage=invariant.CoverageTracker.from_contract(CAP)),
        "corrected",
    ),
    "blocked effect": (lambda: paying("<=", 60, 61), "out_of_cycles EFFECT_BLOCKED"),
    "effect that fits": (lambda: paying("<=", 60, 61, 40), "corrected"),
    "unmet floor": (lambda: paying(">=", 30, 30), "corrected EFFECT_UNMET"),
    "pending": (lambda: ground(PENDING, PENDING, "pass"), "verified verified"),
    "pending, then failing": (
        lambda: ground(PENDING, *["fail"] * 3, "pass"),
        "verified corrected",
    ),
}
pytestmark = [pytestmark, pytest.mark.parametrize("name", SCENARIOS)]


def verdicts(result):
    claims = [claim.cause or claim.status for claim in result.claims]
    return " ".join([*claims, *(failure["status"] for failure in result.effect_failures)])


def whole(result):
    """All of a result but its id, times, stored state and the report of a shared tracker."""
    text = result.model_dump_json(exclude={"resume_state", "coverage", "started_at", "duration"})
    for call in result.calls:
        text = text.replace(call.id, "CALL")
    return json.loads(text.replace(result.run_id, "ID"))


def functions(scenario):
    return {k: v for k, v in scenario.items() if k in ("agent", "probes", "narratia", "coverage")}


async def through_run(name):
    make, expected = SCENARIOS[name]
    scenario = make()
    result = await invariant.run(**scenario)
    while result.pending:
        result = await invariant.resume(result.checkpoint, **functions(scenario))
    assert verdicts(result) == expected
    return result


async def test_resuming_after_every_cycle_changes_nothing(name):
    scenario, stored = SCENARIOS[name][0](), []

    async def stop(report):
        stored.append(json.dumps(json.loads(report.checkpoint), sort_keys=True))
        asyncio.current_task().cancel()
        await asyncio.sleep(0)

    leg = invariant.run(**scenario, on_cycle=stop)
    while True:
        [result] = await asyncio.gather(leg, return_exceptions=True)
        if isinstance(result, asyncio.CancelledError):
            leg = invariant.resume(stored[-1], **functions(scenario), on_cycle=stop)
        elif result.pending:
            leg = invariant.resume(result.checkpoint, **functions(scenario), on_cycle=stop)
        else:
            break
    assert len(stored) >= result.total_cycles
    assert whole(result) == whole(await through_run(name))


async def test_temporal_changes_nothing(name, serving):
    scenario = SCENARIOS[name][0]()
    agent, probes = scenario.pop("agent"), scenario.pop("probes", {})
    named = {key: {key: scenario.pop(key)} for key in ("narratia", "coverage") if key in scenario}
    async with serving(agent, probes=probes, **named) as start:
        names = {key: key for key in named}
        run = await start(
            **scenario, **names, agent="agent", probes=list(probes), recheck_every=0.01
        )
        result = await run.result()
    assert whole(result) == whole(await through_run(name))
    assert bool(result.evidence) == ("coverage" in named)
