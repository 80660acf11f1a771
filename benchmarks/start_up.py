"""How long does `--help` take?

Times new processes in turn, and takes the least of each. Exits 1 if help takes over twice as long
as importing typer and pydantic's `BaseModel`.
"""

import os
import subprocess
import sys
import time

TARGET = 2
REPEATS = 15
FLOOR = ("-c", "import typer; from pydantic import BaseModel")
HELP = [("-m", "liminate_invariant", *command, "--help") for command in ((), ("run",))]


def seconds(args: tuple[str, ...]) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, *args], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def main() -> int:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    rounds = [[seconds(args) for args in (FLOOR, *HELP)] for _ in range(REPEATS)]
    floor, *times = map(min, zip(*rounds, strict=True))
    for args, took in zip(HELP, times, strict=True):
        print(
            f"{' '.join(args[2:]):<11} {took * 1e3:.0f} ms against {floor * 1e3:.0f} ms: "
            f"{took / floor:.2f} times, target <= {TARGET}  "
            f"{'MISSED' if took > TARGET * floor else 'ok'}"
        )
    return int(max(times) > TARGET * floor)


if __name__ == "__main__":
    sys.exit(main())
