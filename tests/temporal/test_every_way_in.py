"""Temporal's part of `tests/cases/test_every_way_in.py`: the same jobs, and the same verdicts."""

import contextlib

import pytest

from liminate_invariant import Store, temporal
from tests.cases import jobs
from tests.cases.jobs import JOBS, SECRET, verdicts_of

pytestmark = pytest.mark.anyio


@pytest.fixture
def store(tmp_path):
    with contextlib.closing(Store(tmp_path / "runs.db")) as store:
        yield store


@pytest.mark.parametrize("goal", JOBS)
async def test_temporal_gives_the_same_verdicts(
    goal, client, queue, serving, store, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    guard, pay = jobs.make_guard(store)
    monkeypatch.setattr(jobs, "pay", pay)
    job = JOBS[goal]
    registered = {"probes": job.probes, "checks": job.checks, "guards": {"shop": guard}}
    options = {"probes": list(job.probes), "checks": list(job.checks)}
    options |= {"given": job.given, "mask": job.mask, "max_wait": 0}
    if job.output:
        registered["outputs"], options["output"] = {"answer": job.output}, "answer"
    if job.payments:
        options["guard"] = "shop"

    async with serving(jobs.agent, store=store, **registered) as start:
        run = await start(job.contract, "agent", goal, **options)
        result = await run.result()
        assert verdicts_of(result) == job.verdicts
        assert SECRET not in result.model_dump_json()
        assert ("***" in result.model_dump_json()) == bool(job.mask)

        if job.once_deployed:
            jobs.deploy()
            run = await temporal.resume(
                client, result.checkpoint, "agent", task_queue=queue, **options
            )
            assert verdicts_of(await run.result()) == job.once_deployed
