"""A worker process whose agent is killed after its refund, if the current folder says so."""

import asyncio
import sys
from datetime import timedelta

from temporalio.client import Client

import liminate_invariant as invariant
from liminate_invariant import temporal
from tests.cases.refunds import agent, guard

address, queue, location = sys.argv[1:]


async def main():
    options = {"guards": {"shop": guard}, "store": invariant.Store(location) if location else None}
    # Otherwise the server keeps a run's next step for this worker, 10 seconds after its death.
    options["sticky_queue_schedule_to_start_timeout"] = timedelta(seconds=1)
    client = await Client.connect(address)
    async with temporal.worker(client, task_queue=queue, agents={"agent": agent}, **options):
        await asyncio.to_thread(sys.stdin.read)  # So that it ends with the tests.


asyncio.run(main())
