"""A worker process that logs its agent's calls. After QUOTA of them, the rest never finish."""

import asyncio
import itertools
import sys
from datetime import timedelta

from temporalio.client import Client

from liminate_invariant import temporal

address, queue, log, quota = sys.argv[1:]
calls = itertools.count()


def note(*words):
    with open(log, "a") as file:
        print(*words, file=file)


async def agent(task):
    note("began", task.idempotency_key, task.goal)
    if next(calls) >= float(quota):
        await asyncio.Event().wait()
    note("finished", task.idempotency_key, task.goal)
    return {"amount": 80 if task.failures else 150, "job": task.goal}


async def main():
    client = await Client.connect(address)
    options = {"sticky_queue_schedule_to_start_timeout": timedelta(seconds=2)}
    async with temporal.worker(client, task_queue=queue, agents={"agent": agent}, **options):
        print("ready", flush=True)
        await asyncio.to_thread(sys.stdin.read)  # So that it ends with the tests.


asyncio.run(main())
