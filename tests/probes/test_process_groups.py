"""Nothing that a probe starts outlives it."""

import asyncio
import os
import select
import signal
import sys

import anyio
import pytest

from liminate_invariant import probes
from liminate_invariant._agents.calling import measure
from liminate_invariant._core.messages import Measure

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


class Family:
    """A shell and a child that ignore SIGTERM and hold a FIFO open for as long as they live."""

    def __init__(self, path):
        os.mkfifo(path)
        self.path = path
        self.fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)

    def argv(self, then="wait"):
        script = f'trap "" TERM; exec 3>"$0"; sleep 60 & printf x >&3; {then}'
        return ["sh", "-c", script, self.path, "{report}"]

    async def started(self):
        with anyio.fail_after(20):
            await anyio.wait_readable(self.fd)

    def lived_and_ended(self):
        reads = [select.select([self.fd], [], [], 20)[0] and os.read(self.fd, 1) for _ in "12"]
        return reads == [b"x", b""]


@pytest.fixture
def family(tmp_path):
    made = Family(tmp_path / "fifo")
    yield made
    os.close(made.fd)


async def test_a_timeout_ends_the_whole_group(family):
    sample = (await measure(probes.command(family.argv(), timeout=1), Measure("x", None))).sample
    assert sample.error.type == "TimeoutError"
    assert family.lived_and_ended()


@pytest.mark.parametrize("then", ["wait", "yes"])
@pytest.mark.parametrize("make", [probes.command, probes.output, probes.junit])
async def test_cancellation_ends_the_whole_group(family, make, then):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(make(family.argv(then)).fn)
        await family.started()
        tasks.cancel_scope.cancel()
    assert family.lived_and_ended()


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_native_asyncio_cancellation_ends_the_whole_group(family):
    task = asyncio.ensure_future(probes.command(family.argv()).fn())
    await family.started()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert family.lived_and_ended()


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("steps", range(1, 7))
async def test_native_cancellation_during_the_start_ends_the_whole_group(family, steps):
    task = asyncio.ensure_future(probes.command(family.argv()).fn())
    for _ in range(steps):
        await asyncio.sleep(0)
    # A busy loop: the command gets ahead while its start is still being awaited.
    began = select.select([family.fd], [], [], 0.3)[0]
    task.cancel()
    done, _ = await asyncio.wait([task], timeout=20)
    assert done and task.cancelled()
    assert not began or family.lived_and_ended()


async def test_a_child_left_behind_is_ended(family):
    assert (await probes.command(family.argv("exit 0")).fn()).value == "pass"
    assert family.lived_and_ended()


async def test_a_daemon_that_keeps_the_pipe_is_not_waited_for():
    code = "import subprocess as s; print(s.Popen(['sleep', '60'], start_new_session=True).pid)"
    with anyio.fail_after(30):
        reading = await probes.output([sys.executable, "-c", code]).fn()
    assert reading.value.isdigit()
    os.kill(int(reading.value), signal.SIGKILL)
