"""Serves runs with a scripted agent, and a probe whose ground is a file that comes later."""

import asyncio
import os
from pathlib import Path

from temporalio.client import Client

import liminate_invariant as invariant
from liminate_invariant import temporal


def support(task):  # Stands in for yours: too generous until it is told.
    return {"refund": 80 if task.failures else 150}


def approval():
    file = Path("approval.txt")
    return file.read_text("utf-8").strip() if file.exists() else invariant.PENDING


async def main():
    client = await Client.connect(os.environ.get("TEMPORAL_ADDRESS", "127.0.0.1:7233"))
    await temporal.worker(
        client, task_queue="refunds", agents={"support": support}, probes={"approval": approval}
    ).run()


if __name__ == "__main__":
    asyncio.run(main())
