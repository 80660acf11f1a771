"""Waiting, deadlines, cancelling, stopped workers and replay."""

import asyncio
import contextlib
import logging

import pytest
from temporalio.api.workflowservice.v1 import SetWorkerDeploymentCurrentVersionRequest
from temporalio.client import WorkflowFailureError, WorkflowHistory
from temporalio.common import WorkerDeploymentVersion
from temporalio.exceptions import CancelledError
from temporalio.service import RPCError
from temporalio.worker import Replayer, WorkerDeploymentConfig
from temporalio.workflow import NondeterminismError

import liminate_invariant as invariant
from liminate_coverage import Bound
from liminate_invariant import PENDING, Reading, temporal
from liminate_invariant.testing import ScriptedAgent, ScriptedProbe

pytestmark = pytest.mark.anyio
CAP = "require amount is not above 100"
BOTH = f'{CAP}\nrequire ci is "pass"'


class Hanging:
    def __init__(self):
        self.began, self.cancelled = asyncio.Event(), asyncio.Event()

    async def __call__(self, *_):
        self.began.set()
        try:
            await asyncio.Event().wait()
        finally:
            self.cancelled.set()


def paying_tracker():
    graph = invariant.CoverageTracker.from_contract(CAP, "pay").request().graph
    cap = Bound(
        id="c", effect="pay", field="amount", comparison="<=", value=100, scope="cumulative"
    )
    tracker = invariant.CoverageTracker(graph, [cap])
    return tracker, tracker.effect("pay")(lambda amount: None)


async def test_a_signal_ends_the_wait_and_a_query_shows_it(serving, reaches, client):
    agent = ScriptedAgent(invariant.AgentResponse({"amount": 1}, 7))
    async with serving(agent, probes={"jobs": ScriptedProbe(PENDING, "pass")}) as start:
        run = await start(BOTH, "agent", probes={"ci": "jobs"}, recheck_every=float("inf"))
        await reaches(run, "waiting")
        state = await run.state()
        assert (state.cycle, state.probe_calls, state.usage.total_tokens) == (1, 1, 7)
        assert list(state.claims.values()) == ["stable-pass", "pending"]
        await temporal.Run(client, run.id).wake()
        assert (await run.result()).converged
        assert ((await run.state()).phase, agent.calls) == ("done", 1)


async def test_a_signal_that_comes_before_the_wait_is_not_lost(serving):
    async def ci():
        if calls.append(1) or len(calls) > 1:
            return "pass"
        await (await started).wake()
        return PENDING

    calls, started = [], asyncio.Future()
    async with serving(ScriptedAgent({"amount": 1}), probes={"ci": ci}) as start:
        started.set_result(await start(BOTH, "agent", probes=["ci"], recheck_every=3600))
        assert (await started.result().result()).converged


@pytest.mark.parametrize("max_wait", [0, 0.2])
async def test_a_wait_that_runs_out_gives_a_result_to_resume(serving, max_wait):
    agent = ScriptedAgent({"amount": 1})
    async with serving(agent, probes={"ci": lambda: PENDING}) as start:
        result = await (await start(BOTH, "agent", probes=["ci"], max_wait=max_wait)).result()
    assert (result.converged, len(result.pending)) == (False, 1)
    assert await invariant.resume(result.checkpoint, agent, {"ci": lambda: "pass"})
    assert agent.calls == 1


async def test_a_long_wait_continues_as_new(serving, until):
    agent, ci = ScriptedAgent({"amount": 1}), ScriptedProbe(*[PENDING] * 12, "pass")

    async def woken_enough():
        if ci.calls <= 12:
            await run.wake()
        return ci.calls > 12

    async with serving(agent, probes={"ci": ci}) as start:
        run = await start(BOTH, "agent", probes=["ci"])
        await until(woken_enough)
        assert ((await run.result()).converged, agent.calls) == (True, 1)
    began = (await run.handle.fetch_history()).events[0]
    assert began.workflow_execution_started_event_attributes.continued_execution_run_id


async def test_the_deadline_outlasts_continuing_as_new(serving):
    async with serving(lambda task: {"amount": 200 + task.cycle}) as start:
        run = await start(CAP, "agent", max_cycles=200, timeout=3)
        assert (await run.result()).claims[0].cause == "deadline"


async def test_cancelling_reaches_the_agent_and_the_probes(serving):
    agent, ci = Hanging(), Hanging()
    async with serving(agent, probes={"ci": invariant.Probe(ci, independent=True)}) as start:
        run = await start(BOTH, "agent", probes=["ci"], heartbeat_timeout=4)
        await asyncio.gather(agent.began.wait(), ci.began.wait())
        await run.cancel()
        with pytest.raises(WorkflowFailureError) as caught:
            await run.result()
        assert isinstance(caught.value.cause, CancelledError)
        await asyncio.gather(agent.cancelled.wait(), ci.cancelled.wait())


async def test_what_was_spent_before_the_deadline_stays_on_the_ledger(serving):
    (tracker, pay), hang = paying_tracker(), Hanging()
    async with serving(lambda _: pay(60) or hang(), coverage={"t": tracker}) as start:
        run = await start(CAP, "agent", coverage="t", timeout=2, heartbeat_timeout=4)
        result = await run.result()
    assert (result.claims[0].cause, hang.cancelled.is_set()) == ("deadline", True)
    assert (len(result.evidence), tracker.request().evidence) == (1, ())
    again = await invariant.resume(
        result.checkpoint, lambda _: pay(61), coverage=tracker, max_cycles=1
    )
    assert "61 after 60" in again.effect_failures[0]["message"]


@pytest.mark.parametrize(("attempts", "cause"), [(1, "agent_error"), (2, None)])
async def test_a_call_whose_worker_stops_is_made_again_with_its_key(serving, attempts, cause):
    keys, hang, second = [], Hanging(), ScriptedAgent({"amount": 1})

    async def first(task):
        keys.append(task.idempotency_key)
        try:
            await hang()
        except asyncio.CancelledError:
            return {"amount": 2}  # Half-done work, which must not count.

    async with serving(first, max_cached_workflows=0) as start:
        run = await start(CAP, "agent", attempts=attempts)
        await hang.began.wait()
    async with serving(second):
        result = await run.result()
    assert (result.claims[0].cause, result.values) == (cause, {} if cause else {"amount": 1})
    assert [task.idempotency_key for task in second.tasks] == keys * (attempts - 1)
    assert cause is None or result.error.type == "WorkerLost"


async def replay(history):
    await Replayer(workflows=[temporal.InvariantWorkflow]).replay_workflow(history)


async def test_a_fresh_history_replays_and_logs_nothing_again(serving, caplog):
    caplog.set_level(logging.INFO, "liminate_invariant")
    probes = {"ci": invariant.Probe(ScriptedProbe(PENDING, "pass"), samples=1)}
    async with serving(ScriptedAgent({"amount": 1}), probes=probes) as start:
        run = await start(BOTH, "agent", probes=["ci"], recheck_every=0.01, timeout=60)
        assert (await run.result()).converged
    text = (await run.handle.fetch_history()).to_json()
    await replay(WorkflowHistory.from_json(run.id, text))
    assert caplog.text.count("agent.answered") == 1
    with pytest.raises(NondeterminismError):
        await replay(WorkflowHistory.from_json(run.id, text.replace("measure ci", "measure x")))


async def test_an_open_run_stays_on_the_version_that_began_it(client, queue, until, reaches):
    def release(build):
        version = WorkerDeploymentVersion(queue, build)
        return temporal.worker(
            client,
            task_queue=queue,
            agents={"agent": lambda task: {"amount": 1, "build": build}},
            probes={"ci": lambda: Reading("pass", build) if approved else PENDING},
            deployment_config=WorkerDeploymentConfig(version, use_worker_versioning=True),
        )

    async def make_current(build):
        request = SetWorkerDeploymentCurrentVersionRequest(
            namespace=client.namespace, deployment_name=queue, build_id=build, identity="test"
        )

        async def accepted():
            with contextlib.suppress(RPCError):  # The version is unknown until its worker polls.
                return await client.workflow_service.set_worker_deployment_current_version(request)

        await until(accepted)

    async def start():
        return await temporal.start(client, BOTH, "agent", probes=["ci"], task_queue=queue)

    async def reached_new_workers():
        return (await (await start()).result()).answer["build"] == "new"

    approved = False
    async with asyncio.timeout(60), release("old"), release("new"):
        await make_current("old")
        earlier = await start()
        await reaches(earlier, "waiting")
        await make_current("new")
        approved = True
        await until(reached_new_workers)
        await earlier.wake()
        result = await earlier.result()
    assert (result.converged, result.history[-1].samples["ci"][-1].detail) == (True, "old")
