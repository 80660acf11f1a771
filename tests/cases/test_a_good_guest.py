import logging
import subprocess
import sys
import threading

import anyio
import pytest
import structlog
from structlog.testing import capture_logs

import liminate_invariant as invariant
from liminate_invariant import AgentResponse, Probe, Reading
from liminate_invariant.testing import ScriptedAgent, ScriptedProbe

pytestmark = pytest.mark.anyio

CAP = "forbid amount is above 100"
TESTS = 'require tests is "pass"'


def python(script, cwd, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=120)
    return done.returncode, done.stdout, done.stderr


def tasks():
    return {task.id for task in anyio.get_running_tasks()}


UNCONFIGURED = """
import logging, structlog
before = logging.root.level, list(logging.root.handlers), logging.getLoggerClass()
import liminate_invariant as invariant

result = invariant.run_sync(
    "require x is 2\\nrequire y is 1",
    lambda task: {"x": task.cycle},
    probes={"y": lambda: 1 / 0},
    on_cycle=lambda report: 1 / 0,
)
assert result.total_cycles == 2
assert before == (logging.root.level, logging.root.handlers, logging.getLoggerClass())
assert not structlog.is_configured()
"""


def test_nothing_is_printed_written_or_configured(tmp_path):
    assert python(UNCONFIGURED, tmp_path) == (0, "", "")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("log_values", [False, True])
async def test_secrets_stay_out_of_logs_unless_values_are_on(log_values, caplog):
    places = [
        "goal",
        "answer",
        "key",
        "problem",
        "agent",
        "probe",
        "value",
        "detail",
        "observer",
        "boast",
    ]
    secret = {place: f"sk-{place}-0" for place in places}

    def observer(report):
        raise OSError(secret["observer"])

    async def leak():
        answer = {"amount": secret["answer"], secret["key"]: 1, "tests": secret["boast"]}
        agent = ScriptedAgent(
            answer, AgentResponse(problem=secret["problem"]), OSError(secret["agent"])
        )
        probe = ScriptedProbe(OSError(secret["probe"]), Reading(secret["value"], secret["detail"]))
        options = {"on_cycle": observer, "log_values": log_values}
        await invariant.run(f"{CAP}\n{TESTS}", agent, secret["goal"], {"tests": probe}, **options)

    with caplog.at_level(logging.DEBUG, "liminate_invariant"):
        await leak()
    try:
        with capture_logs() as lines:
            await leak()
    finally:
        structlog.reset_defaults()
    for log in (caplog.text, repr(lines)):
        assert "run.finished" in log
        assert [place for place in places if secret[place] in log] == (places if log_values else [])


async def test_fifty_runs_share_an_agent_and_a_contract():
    contract, results = invariant.Contract(CAP), {}

    def agent(task):
        return {"amount": int(task.goal) + (0 if task.failures else 200)}

    async def one(n):
        results[n] = await invariant.run(contract, agent, goal=str(n))

    async with anyio.create_task_group() as group:
        for n in range(50):
            group.start_soon(one, n)
    for n in range(50):
        assert (results[n].claims[0].status, results[n].total_cycles) == ("corrected", 2)
        assert results[n].values == {"amount": n}


async def test_sync_probes_overlap_and_the_loop_goes_on():
    together, beat = threading.Barrier(4, timeout=30), threading.Event()

    def probe():
        # Only four probes at once pass the barrier, and only a live loop gives the beat.
        if together.wait() == 0:
            beat.clear()
        together.wait()
        return "pass" if beat.wait(30) else "no heartbeat"

    async def heartbeat():
        while True:
            beat.set()
            await anyio.sleep(0.002)

    probes = {f"p{n}": probe for n in range(4)}
    contract = "\n".join(f'require {name} is "pass"' for name in probes)
    async with anyio.create_task_group() as group:
        group.start_soon(heartbeat)
        result = await invariant.run(contract, ScriptedAgent({}), probes=probes, max_cycles=1)
        group.cancel_scope.cancel()
    assert result.converged


@pytest.mark.parametrize(
    ("last", "calls"),
    [("run.started", 0), ("agent.answered", 1), ("probe.sampled", 1), ("cycle.finished", 1)],
)
async def test_breaking_out_of_a_stream(last, calls):
    before, agent = tasks(), ScriptedAgent({})
    async with invariant.stream(TESTS, agent, probes={"tests": ScriptedProbe("fail")}) as events:
        async for event in events:
            if event.type == last:
                break
        await anyio.wait_all_tasks_blocked()
    assert (tasks(), agent.calls) == (before, calls)


@pytest.mark.parametrize("names", [["tests"], ["tests", "lint"]])
async def test_cancelling_mid_probe(names):
    before, agent, running = tasks(), ScriptedAgent({}), []

    async def probe():
        running.append(1)
        try:
            if len(running) == len(names):
                scope.cancel()
            await anyio.sleep_forever()
        finally:
            running.pop()

    contract = f'{TESTS}\nrequire lint is "pass"'
    with anyio.CancelScope() as scope:
        await invariant.run(contract, agent, probes=dict.fromkeys(names, Probe(probe)))
    assert scope.cancelled_caught
    assert (tasks(), running, agent.calls) == (before, [], 1)


NEVER_RETURNS = """
import sys, threading, anyio
import liminate_invariant as invariant

probes = {"x": invariant.Probe(threading.Event().wait, timeout=0.05)}
arguments = "require x is 1", lambda task: {}, None, probes
result = anyio.run(invariant.run, *arguments, backend=sys.argv[1])
print(result.claims[0].cause)
"""


def test_a_sync_probe_that_never_returns(tmp_path, anyio_backend):
    assert python(NEVER_RETURNS, tmp_path, anyio_backend) == (0, "probe_error\n", "")
