"""A worker process whose agents pay 60 under a cap of 100, and are then killed."""

import asyncio
import sys
from datetime import timedelta

from temporalio.client import Client

import liminate_invariant as invariant
from liminate_invariant import temporal
from tests.stores import shop

address, queue, location = sys.argv[1:]
store = invariant.Store(location)
guard, pay = shop.guarded(store)
tracker, effect = shop.tracked()
both = asyncio.Barrier(2)


async def agent(task):
    (pay if task.goal == "guard" else effect)(60)
    await both.wait()
    shop.die()


async def main():
    options = {"guards": {"shop": guard}, "coverage": {"shop": tracker}, "store": store}
    # Otherwise the server keeps a run's next step for this worker, 10 seconds after its death.
    options["sticky_queue_schedule_to_start_timeout"] = timedelta(seconds=1)
    client = await Client.connect(address)
    async with temporal.worker(client, task_queue=queue, agents={"agent": agent}, **options):
        await asyncio.to_thread(sys.stdin.read)  # So that it ends with the tests.


asyncio.run(main())
