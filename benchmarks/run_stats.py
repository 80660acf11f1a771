"""Does `runs stats` grow in step with the runs, and stay small?

Sums up 10,000 and 100,000 runs, from a SQLite store and from JSON Lines, with `--by` and `--html`.
Exits 1 if the larger takes over 12 times the CPU time of the smaller, or 300 MiB.
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import liminate_invariant as invariant
from liminate_invariant.testing import ScriptedAgent, ScriptedProbe

SIZES = (10_000, 100_000)
MOST_RATIO, MOST_MIB = 12, 300
CONTRACT = 'require refund is not above 100\nrequire tests is "pass"'


def real_run(*refunds: int, flaky: bool = False) -> invariant.InvariantResult:
    readings = [invariant.Reading("fail", failing=["test_stock"])] if flaky else []
    agent = ScriptedAgent(*({"refund": refund} for refund in refunds))
    probes = {"tests": ScriptedProbe("pass", *readings, loop=True)}
    return invariant.run_sync(CONTRACT, agent, probes=probes, max_cycles=2)


def rows(size: int) -> Iterator[tuple[str, str, float, str]]:
    """Copies of real runs, a minute apart: 7 in 10 pass at once, and 2 fail."""
    kinds = [real_run(80)] * 7 + [real_run(120, 80), real_run(150), real_run(80, flaky=True)]
    for number in range(size):
        start = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=number)
        own = {"run_id": f"r{number}", "started_at": start, "tags": {"prompt": f"v{number % 3}"}}
        result = kinds[number % 10].model_copy(update=own)
        status = "converged" if result.converged else "not converged"
        yield result.run_id, status, start.timestamp(), result.model_dump_json()


def fill(path: Path, size: int) -> None:
    if path.suffix == ".jsonl":
        with path.open("w") as file:
            file.writelines(f"{row[-1]}\n" for row in rows(size))
        return
    with closing(invariant.Store(path)) as store:
        list(store.runs())  # Makes the tables.
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executemany(
            "INSERT INTO invariant_runs (id, status, started_at, result, saved_at, lease_until) "
            "VALUES (?, ?, ?, ?, 0, 0)",
            rows(size),
        )


def measure(name: str, size: int) -> tuple[float, float]:
    """Seconds of CPU, and the peak in MiB."""
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder, name), size)
        argv = [sys.executable, "-m", "liminate_invariant", "runs", "stats", name, "--json"]
        argv += ["--by", "prompt", "--html", "runs.html"]
        with subprocess.Popen(argv, cwd=folder, stdout=subprocess.PIPE) as process:
            assert process.stdout is not None
            found = json.load(process.stdout)
            _, _, usage = os.wait4(process.pid, 0)
    if (found["runs"], found["converged"]) != (size, size * 8 // 10):
        sys.exit(f"The counts of {name} are wrong.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return usage.ru_utime + usage.ru_stime, peak / 2**20


def main() -> int:
    missed = False
    for name in ("runs.db", "runs.jsonl"):
        (few, _), (many, peak) = (measure(name, size) for size in SIZES)
        missed |= (over := many > MOST_RATIO * few or peak >= MOST_MIB)
        print(
            f"{name:<10} {few:.1f} s and {many:.1f} s: {many / few:.1f} times, in {peak:.0f} MiB; "
            f"targets <= {MOST_RATIO}, < {MOST_MIB}  {'MISSED' if over else 'ok'}",
            flush=True,
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
