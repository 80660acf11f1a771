import itertools

import anyio
import pytest

import liminate_invariant as invariant
from liminate_invariant import Job
from liminate_invariant.testing import ScriptedAgent

pytestmark = pytest.mark.anyio
ONE = "require x is 1"


async def test_results_come_as_they_finish_and_failures_stay_apart():
    released = anyio.Event()

    async def slow(task):
        await released.wait()
        return {"x": 1}

    async def jobs():
        yield Job(ONE, slow, id="slow")
        yield Job("require x >= 1", slow, id="bad contract")
        yield Job(ONE, ScriptedAgent(OSError()), id="raises")
        yield Job(ONE, ScriptedAgent({"x": 2}, {"x": 1}), id="own option", max_cycles=2)
        yield "no job"

    seen = []
    async with invariant.run_many(jobs(), 2, max_cycles=1) as results:
        async for done in results:
            seen.append((done.index, done.id, bool(done), done.error and done.error.type))
            if len(seen) == 4:
                released.set()
    assert seen == [
        (1, "bad contract", False, "ContractError"),
        (2, "raises", False, None),
        (3, "own option", True, None),
        (4, None, False, "OptionError"),
        (0, "slow", True, None),
    ]


async def test_jobs_are_taken_only_as_results_are_read():
    taken, agent = itertools.count(), ScriptedAgent({"x": 1})
    async with invariant.run_many((Job(ONE, agent) for _ in taken), 3) as results:
        await anyio.wait_all_tasks_blocked()
        assert agent.calls == 3
        await anext(results)
        await anyio.wait_all_tasks_blocked()
    assert (agent.calls, next(taken)) == (4, 4)


async def test_runs_under_way_finish_before_a_broken_source_raises():
    def jobs():
        yield Job(ONE, ScriptedAgent({"x": 1}))
        raise OSError("disk")

    seen = []
    with pytest.raises(OSError, match="disk"):
        async with invariant.run_many(jobs()) as results:
            async for done in results:
                seen.append(done)
    assert [bool(done) for done in seen] == [True]


async def test_misuse_is_explained():
    with pytest.raises(invariant.OptionError, match="concurrency"):
        invariant.run_many([], 0)
    with pytest.raises(TypeError, match="async with"):
        aiter(invariant.run_many([]))
