"""How long does the resolver take at every limit at once, beside `json.loads` of the same request?

250 nodes, 2,000 edges, 100 SEQUENCE invariants and 10,000 records. Exits 1 if `resolve` takes over
2.5 times as long as `json.loads`. The other rows are only reported.
"""

import json
import random
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from liminate_coverage import Sequence, read_json, resolve

TARGET = 2.5
REPEATS = 31
SEED = 0


def build() -> dict[str, Any]:
    rng = random.Random(SEED)
    names = [f"node-{i}" for i in range(250)]
    nodes = []
    for index, name in enumerate(names):
        kind = "effect" if index % 2 else "agent"
        nodes.append({"id": name, "type": kind})
    # A chain makes every node reachable, and short hops along it make too many paths to walk.
    hops = {(i, i + 1, "DIRECT") for i in range(249)}
    while len(hops) < 2_000:
        start = rng.randrange(249)
        end = min(249, start + rng.randint(1, 12))
        hops.add((start, end, rng.choice(["DIRECT", "DELEGATED", "RETRY"])))
    edges = []
    for start, end, mode in sorted(hops):
        edges.append({"from": names[start], "to": names[end], "mode": mode})
    invariants = []
    for number in range(100):
        before, after = rng.sample(names[1::2], 2)
        order = Sequence(id=f"order-{number}", effect=after, before=before, after=after)
        invariants.append(order.model_dump(mode="json"))
    request = {"graph": {"nodes": nodes, "edges": edges}, "invariants": invariants, "evidence": []}
    keys = {"invariant_id", "invariant_signature", "surface", "mode", "condition"}
    cases = [obligation.model_dump(include=keys) for obligation in resolve(request).obligations]
    for number in range(10_000):
        result = "PASS" if number % 50 else "FAIL"
        record = {**rng.choice(cases), "result": result, "witness_id": f"test-{number}"}
        request["evidence"].append(record)
    return request


def medians(jobs: dict[str, Callable[[], object]]) -> dict[str, float]:
    """The jobs take turns, so that a busy moment slows them all. The garbage collector stays on."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(REPEATS):
        for name, job in jobs.items():
            start = time.process_time()
            job()
            times[name].append(time.process_time() - start)
    return {name: statistics.median(taken) for name, taken in times.items()}


def main() -> int:
    data = json.dumps(build()).encode()
    request = json.loads(data)
    outdated = [{**record, "invariant_signature": "0" * 64} for record in request["evidence"]]
    stale = {**request, "evidence": outdated}
    print(f"{len(data):,} bytes, {resolve(request).coverage.required} obligations")
    taken = medians(
        {
            "json.loads": lambda: json.loads(data),
            "resolve": lambda: resolve(request),
            "resolve, all stale": lambda: resolve(stale),
            "bytes to bytes": lambda: resolve(read_json(data)).model_dump_json(),
        }
    )
    for name, seconds in taken.items():
        print(f"{name:20}{seconds * 1000:7.1f} ms{seconds / taken['json.loads']:6.1f}x")
    return int(taken["resolve"] > TARGET * taken["json.loads"])


if __name__ == "__main__":
    sys.exit(main())
