import asyncio
import contextlib
import contextvars

import anyio
import pytest

import liminate_invariant as invariant
from liminate_invariant import OptionError, Probe
from liminate_invariant.testing import ScriptedAgent, ScriptedProbe

pytestmark = pytest.mark.anyio

CAP = "forbid amount is above 100"
TESTS = 'require tests is "pass"'
TWO = f'{TESTS}\nrequire lint is "pass"'


def ends(result):
    return [claim.cause or claim.status for claim in result.claims]


async def hang(*_):
    await anyio.sleep_forever()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"max_cycle": 3}, "Did you mean 'max_cycles'"),
        ({"probe": {}}, "Did you mean 'probes'"),
        ({"stall_after": 1}, "at least 2"),
        ({"goal": {"tests": int}}, "goal must be text"),
        ({"probes": [int]}, "must map names"),
        ({"probes": {"tests": "pass"}}, "without calling it"),
        ({"probes": {"tests": lambda a, b: 1}}, "requires a, b"),
        ({"on_cycle": []}, "on_cycle"),
        ({"log_values": "no"}, "log_values"),
    ],
)
async def test_a_bad_argument_is_refused_before_the_agent_is_called(arguments, message):
    agent = ScriptedAgent({})
    with pytest.raises(OptionError, match=message):
        await invariant.run(TESTS, agent, **arguments)
    assert agent.calls == 0


async def test_the_agent_must_be_a_function():
    with pytest.raises(OptionError, match="not dict"):
        await invariant.run(CAP, {"amount": 1})


async def test_a_contract_is_text_a_path_or_compiled(tmp_path):
    path = tmp_path / "cap.limn"
    path.write_text(CAP)
    for contract in (CAP, path, invariant.Contract(CAP)):
        agent = ScriptedAgent({"amount": 120}, {"amount": 1})
        assert ends(await invariant.run(contract, agent, "refund")) == ["corrected"]
        assert [task.goal for task in agent.tasks] == ["refund"] * 2


async def test_a_probes_name_may_be_spelled_as_in_python():
    probes = {"Line_Count": lambda answer: len(answer["lines"])}
    agent = ScriptedAgent({"lines": [1, 2]})
    result = await invariant.run("require line-count is 2", agent, probes=probes)
    assert (result.converged, result.values) == (True, {"line-count": 2})


async def test_probes_run_side_by_side_and_each_ones_samples_in_turn():
    running, seen = [], []

    def probe(name):
        async def measure():
            running.append(name)
            await anyio.sleep(0.02)
            seen.append(sorted(running))
            running.remove(name)
            return "pass"

        return measure

    probes = {name: probe(name) for name in ("tests", "lint")}
    assert await invariant.run(TWO, ScriptedAgent({}), probes=probes)
    assert max(seen, key=len) == ["lint", "tests"]


async def test_an_independent_probe_runs_while_the_agent_does_and_others_after():
    sampled, done = anyio.Event(), []

    async def agent(task):
        await sampled.wait()
        done.append(True)

    async def early():
        sampled.set()
        return "pass"

    probes = {"lint": Probe(early, independent=True), "tests": lambda: "pass" if done else "early"}
    result = await invariant.run(TWO, agent, probes=probes, timeout=30)
    assert ends(result) == ["verified"] * 2


async def test_a_failed_agent_ends_the_probes_beside_it():
    probes = {"tests": Probe(hang, independent=True)}
    result = await invariant.run(TESTS, ScriptedAgent(OSError("gone")), probes=probes)
    assert ends(result) == ["agent_error"]


@pytest.mark.parametrize(
    ("option", "cause"), [("agent_timeout", "agent_error"), ("timeout", "deadline")]
)
async def test_an_agent_that_hangs(option, cause):
    result = await invariant.run(CAP, hang, **{option: 0.02})
    assert (ends(result), result.error.type) == ([cause], "TimeoutError")


async def test_a_deadline_while_probing_still_shows_the_cycle():
    shown = []
    probes = {"tests": hang, "lint": ScriptedProbe("pass")}
    result = await invariant.run(
        TWO, ScriptedAgent({}), probes=probes, timeout=0.5, on_cycle=shown.append
    )
    assert ends(result) == ["deadline", "deadline"]  # The last lint waits for the first tests.
    assert shown == result.history


async def test_the_deadline_holds_against_an_agent_that_never_awaits():
    async def agent(task):
        return {"amount": 200 + task.cycle}

    result = await invariant.run(CAP, agent, max_cycles=10**9, timeout=0.05)
    assert ends(result) == ["deadline"]


async def test_an_answer_given_by_swallowing_the_deadline_does_not_count():
    async def agent(task):
        with contextlib.suppress(anyio.get_cancelled_exc_class()):
            await anyio.sleep_forever()
        return {"amount": 1}

    assert ends(await invariant.run(CAP, agent, timeout=0.02)) == ["deadline"]


async def cancelled_elsewhere(*_):
    future = asyncio.get_running_loop().create_future()
    future.cancel()
    await future


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_someone_elses_cancellation_is_an_ordinary_error():
    probes = {"tests": cancelled_elsewhere, "lint": ScriptedProbe("pass")}
    result = await invariant.run(
        TWO, ScriptedAgent({}), probes=probes, on_cycle=cancelled_elsewhere
    )
    assert ends(result) == ["probe_error", "verified"]
    assert ends(await invariant.run(CAP, cancelled_elsewhere)) == ["agent_error"]


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_cancelled_probe_task_is_not_taken_for_a_deadline():
    async def probe():
        asyncio.current_task().cancel()
        await anyio.sleep_forever()

    with pytest.raises(RuntimeError, match="tasks was cancelled"):
        await invariant.run(TWO, ScriptedAgent({}), probes={"tests": probe, "lint": hang})


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("hanging", [["tests"], ["tests", "lint"]])
async def test_asyncios_own_cancellation_and_timeout_propagate(hanging):
    probes = dict.fromkeys(hanging, hang)
    before = asyncio.all_tasks()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(invariant.run(TWO, ScriptedAgent({}), probes=probes), 0.05)
    assert asyncio.all_tasks() == before


async def test_an_observer_can_neither_stop_nor_steer_a_run():
    cycles = []

    async def observer(report):
        cycles.append(report.cycle)
        report.failures.clear()
        raise OSError("dashboard down")

    agent = ScriptedAgent({"amount": 120}, {"amount": 1})
    assert ends(await invariant.run(CAP, agent, on_cycle=observer)) == ["corrected"]
    assert (cycles, len(agent.tasks[1].failures)) == ([1, 2], 1)


async def test_a_probe_that_edits_the_answer_changes_nothing():
    def meddle(answer):
        answer["codes"].clear()
        return "pass"

    contract = f"{TESTS}\nforbid codes includes 500"
    result = await invariant.run(
        contract, ScriptedAgent({"codes": [500]}), probes={"tests": meddle}
    )
    assert (ends(result), result.answer) == (["verified", "stalled"], {"codes": [500]})


AMOUNT = contextvars.ContextVar("amount")


async def test_run_sync_inside_a_running_loop_keeps_context_and_errors():
    AMOUNT.set(7)
    assert invariant.run_sync(CAP, lambda task: {"amount": AMOUNT.get()}).values == {"amount": 7}
    with pytest.raises(invariant.ContractError):
        invariant.run_sync("", ScriptedAgent({}))


def test_a_sync_agent_may_start_a_run_of_its_own():
    def agent(task):
        return invariant.run_sync(CAP, ScriptedAgent({"amount": 7})).values

    assert invariant.run_sync(CAP, agent).values == {"amount": 7}
