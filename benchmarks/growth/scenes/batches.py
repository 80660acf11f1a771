"""Many jobs under one contract."""

import asyncio
import json
from collections.abc import Iterator
from pathlib import Path
from random import Random

import liminate_invariant as invariant

from ..scene import Way, Work, command, scene

CAP = "require refund is not above 100"
AGENT = "def agent(task):\n    return {'refund': int(task.goal)}\n"


@scene("a batch", Way.PYTHON, 100, "jobs")
def many_jobs(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    async def agent(task: invariant.AgentTask) -> dict[str, int]:
        return {"refund": int(task.goal or "")}

    async def run_all() -> None:
        jobs = (invariant.Job(CAP, agent, str(draw.randrange(100))) for _ in range(size))
        converged = 0
        async with invariant.run_many(jobs) as results:
            async for result in results:
                converged += bool(result)
        assert converged == size

    yield lambda: asyncio.run(run_all())


@scene("a batch from CSV, run and then continued", Way.COMMAND_LINE, 50, "jobs")
def batch_command(size: int, draw: Random, folder: Path) -> Iterator[Work]:
    rows = [f"{number},{draw.randrange(100)}\n" for number in range(size)]
    (folder / "jobs.csv").write_text("id,goal\n" + "".join(rows))
    (folder / "cap.limn").write_text(CAP)
    (folder / "refunds.py").write_text(AGENT)
    arguments = ("jobs.csv", "cap.limn", "--agent", "refunds:agent", "--out", "out.jsonl", "--json")

    def work() -> None:
        for finished_before in (0, size):
            totals = json.loads(command(folder, "batch", *arguments))
            assert (totals["converged"], totals["finished_before"]) == (size, finished_before)

    yield work
