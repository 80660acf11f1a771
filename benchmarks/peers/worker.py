"""Measures one contender: `worker.py MODULE` answers each line of JSON with a figure.

The module's `async def solve(job)` returns the values that it accepted, or None.
"""

import asyncio
import gc
import importlib
import json
import os
import socket
import sys
import time
import tracemalloc

from job import Job

BEAT = 0.001


def forbid_network() -> None:
    """Ends the process at the first try, since telemetry would swallow an exception."""

    def refuse(*args, **kwargs):
        print(f"{sys.argv[1]} tried to use the network: {args}", file=sys.stderr, flush=True)
        os._exit(1)

    socket.getaddrinfo = socket.gethostbyname = refuse
    socket.socket.connect = socket.socket.connect_ex = socket.socket.sendto = refuse


async def seconds(solve, shape, at_least):
    """The mean time of a job. A mean keeps the garbage collector's share in it."""
    times, spent = 0, 0.0
    while not times or spent < at_least:
        job = Job(**shape)
        began = time.perf_counter()
        accepted = await solve(job)
        spent += time.perf_counter() - began
        times += 1
        job.check(accepted)
    return spent / times


async def peak_bytes(solve, shape):
    job = Job(**shape)
    gc.collect()
    tracemalloc.start()
    accepted = await solve(job)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    job.check(accepted)
    return peak


async def lateness(solve, shape):
    """The most seconds by which another task on the same loop woke late during one job."""
    job = Job(**shape)
    running = asyncio.create_task(solve(job))
    worst = 0.0
    while not running.done():
        due = time.perf_counter() + BEAT
        await asyncio.sleep(BEAT)
        worst = max(worst, time.perf_counter() - due)
    job.check(running.result())
    return worst


async def own_lateness(solve, shape):
    """The same with the garbage collector off, whose full collections stop every task."""
    gc.disable()
    try:
        return await lateness(solve, shape)
    finally:
        gc.enable()


def main() -> None:
    # Whatever a contender prints must stay out of the replies.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    forbid_network()
    solve = importlib.import_module(sys.argv[1]).solve
    measures = {
        measure.__name__: measure for measure in (seconds, peak_bytes, lateness, own_lateness)
    }
    with asyncio.Runner() as runner:
        for line in sys.stdin:
            name, *args = json.loads(line)
            print(runner.run(measures[name](solve, *args)), file=replies, flush=True)


if __name__ == "__main__":
    main()
