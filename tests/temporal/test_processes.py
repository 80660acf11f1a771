"""Workers in processes of their own."""

import asyncio
import os
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

from liminate_invariant import temporal

pytestmark = pytest.mark.anyio
CAP = "require amount is not above 100"
WORKER = Path(__file__).with_name("fleet_worker.py")
EXAMPLES = Path(__file__).parents[2] / "examples" / "temporal"


@contextmanager
def python(*arguments, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *arguments], **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def calls(log, what):
    lines = [line.split() for line in log.read_text().split("\n")[:-1]] if log.exists() else []
    return [(key, job) for word, key, job in lines if word == what]


async def test_killing_a_worker_loses_no_run_and_repeats_no_finished_call(
    address, client, queue, tmp_path, until
):
    doomed, spared = tmp_path / "doomed", tmp_path / "spared"

    async def midway():
        return len(calls(doomed, "began")) >= 25

    async def recorded():
        # Finished means that the server has heard: until then, a call is made at least once.
        for key, job in calls(doomed, "finished"):
            history = await temporal.Run(client, job).handle.fetch_history()
            done = sum(
                e.HasField("activity_task_completed_event_attributes") for e in history.events
            )
            if done <= int(key.rpartition("/")[2]):
                return False
        return True

    with (
        python(WORKER, address, queue, doomed, "20") as victim,
        python(WORKER, address, queue, spared, "inf") as survivor,
    ):
        assert [victim.stdout.readline(), survivor.stdout.readline()] == ["ready\n"] * 2
        jobs = [f"{queue}-{number}" for number in range(100)]
        options = {"task_queue": queue, "heartbeat_timeout": 8}
        runs = await asyncio.gather(
            *(temporal.start(client, CAP, "agent", job, id=job, **options) for job in jobs)
        )
        await until(midway)
        await until(recorded)
        victim.kill()
        async with asyncio.timeout(180):
            results = await asyncio.gather(*(run.result() for run in runs))

    assert [(r.converged, r.total_cycles, r.answer["job"]) for r in results] == [
        (True, 2, job) for job in jobs
    ]
    finished = Counter(calls(doomed, "finished") + calls(spared, "finished"))
    assert (len(finished), set(finished.values())) == (200, {1})
    interrupted = set(calls(doomed, "began")) - set(calls(doomed, "finished"))
    assert (len(calls(doomed, "finished")), len(interrupted) >= 5) == (20, True)
    assert interrupted <= set(calls(spared, "finished"))


async def test_the_example_works(address, client, program, tmp_path, reaches):
    options = {"cwd": tmp_path, "env": os.environ | {"TEMPORAL_ADDRESS": address}}
    with (
        python(EXAMPLES / "worker.py", **options),
        python(EXAMPLES / "start.py", **options) as starter,
    ):
        assert starter.stdout.readline() == "Started refund-1\n"
        await reaches(temporal.Run(client, "refund-1"), "waiting")

        def cli(*words):
            command = [program, "--disable-config-file", "--disable-config-env", "workflow", *words]
            command += ["--workflow-id", "refund-1", "--address", address]
            return subprocess.run(command, check=True, capture_output=True, text=True).stdout

        assert '"waiting"' in cli("query", "--name", "state")
        (tmp_path / "approval.txt").write_text("yes\n")
        cli("signal", "--name", "wake")
        assert starter.communicate(timeout=50)[0].splitlines() == [
            "require refund is not above 100 -> corrected",
            'require approval is "yes" -> verified',
        ]
