"""Starts a run, which waits until approval.txt is in the worker's folder."""

import asyncio
import os

from temporalio.client import Client

from liminate_invariant import temporal

CONTRACT = """
require refund is not above 100
require approval is "yes"
"""


async def main():
    client = await Client.connect(os.environ.get("TEMPORAL_ADDRESS", "127.0.0.1:7233"))
    run = await temporal.start(
        client, CONTRACT, "support", probes=["approval"], task_queue="refunds", id="refund-1"
    )
    print("Started", run.id, flush=True)
    for claim in (await run.result()).claims:
        print(claim.name, "->", claim.status)


if __name__ == "__main__":
    asyncio.run(main())
