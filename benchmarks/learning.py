"""Does `learn` grow in step with the runs, and stay small?

Learns two rules from 1,000 and from 10,000 runs in a SQLite store, and replays the runs under each.
Exits 1 if the larger takes over 12 times the CPU time of the smaller.
"""

import sqlite3
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import anyio

import liminate_invariant as invariant
from liminate_invariant.testing import ScriptedAgent

SIZES = (1_000, 10_000)
MOST_RATIO, REPEATS = 12, 3
CONTRACT = 'require amount is not above 100\nforbid region is "cn"'


def complete(prompt: str) -> str:
    region = "us" if '"region": "cn"' in prompt else "eu"
    return f'when region is "{region}"\n  forbid amount is above 50'


def real_run(number: int) -> invariant.InvariantResult:
    """Every fifth breaks the cap at first, and every tenth the other rule. All pass in the end."""
    answers = [{"amount": number + 1, "region": "eu"}]
    if number % 5 == 0:
        answers.insert(0, {"amount": 101 + number, "region": "eu"})
    elif number % 10 == 1:
        answers.insert(0, {"amount": number, "region": "cn"})
    return invariant.run_sync(CONTRACT, ScriptedAgent(*answers))


def rows(size: int) -> Iterator[tuple[str, float, str]]:
    """Copies of 100 real runs, a minute apart."""
    kinds = [real_run(number) for number in range(100)]
    for number in range(size):
        start = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=number)
        own = {"run_id": f"r{number}", "started_at": start}
        result = kinds[number % 100].model_copy(update=own)
        yield result.run_id, start.timestamp(), result.model_dump_json()


def fill(path: Path, size: int) -> None:
    with closing(invariant.Store(path)) as store:
        list(store.runs())  # Makes the tables.
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executemany(
            "INSERT INTO invariant_runs (id, status, started_at, result, saved_at, lease_until) "
            "VALUES (?, 'converged', ?, ?, 0, 0)",
            rows(size),
        )


async def learn(path: Path, size: int) -> float:
    """Seconds of CPU."""
    narratia = invariant.NarratiaReference(complete)
    with closing(invariant.Store(path)) as store:
        start = time.process_time()
        learning = await invariant.learn(store, CONTRACT, narratia=narratia)
        seconds = time.process_time() - start
    if [rule.would_fail for rule in learning.rules] != [size // 2, 0]:
        sys.exit("The counts are wrong.")
    return seconds


def measure(size: int) -> float:
    """Prints the figures, and returns the time. The least leaves out imports and compiling."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "runs.db")
        fill(path, size)
        seconds = min(anyio.run(learn, path, size) for _ in range(REPEATS))
        tracemalloc.start()
        anyio.run(learn, path, size)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    print(f"{size:>6,} runs: {seconds:.2f} s, with a peak of {peak / 2**20:.1f} MiB", flush=True)
    return seconds


def main() -> int:
    few, many = map(measure, SIZES)
    missed = many > MOST_RATIO * few
    print(f"{many / few:.1f} times; target <= {MOST_RATIO}  {'MISSED' if missed else 'ok'}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
