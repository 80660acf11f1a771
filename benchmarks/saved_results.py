"""How much memory does it take to open a large saved result?

Saves a run in which 10,000 records are answered 25 times, and gives it to each command that reads
one. Exits 1 if a command's peak memory, with the interpreter's, is over 10 times the file's size.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

TARGET = 10
AGENT = """
def agent(task):
    line = lambda n: {"sku": f"item-{n}", "note": f"Part {n} of the order. " * 7, "price": n + 0.5,
                      "sold": task.cycle}
    return {"amount": 100 + task.cycle, "lines": [line(n) for n in range(10_000)]}
"""
COMMANDS = [
    "run c.limn --agent big:agent --max-cycles 25 --save r.json --no-progress",
    "resume r.json c.limn --agent big:agent --more-cycles 1 --save next.json --no-progress",
    "report r.json --html r.html",
    "replay r.json c.limn",
    "adopt r.json c.limn",
]


def peak_bytes(command: str, folder: str) -> int:
    argv = [sys.executable, "-m", "liminate_invariant", *command.split()]
    with subprocess.Popen(argv, cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit(f"Failed: {command}")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main() -> int:
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "big.py").write_text(AGENT)
        Path(folder, "c.limn").write_text("require amount is not above 100\n")
        for command in COMMANDS:
            peak, size = peak_bytes(command, folder), Path(folder, "r.json").stat().st_size
            missed |= (over := peak > TARGET * size)
            print(
                f"{command.split()[0]:<7} {peak / 1e6:4.0f} MB for a file of {size / 1e6:.0f} MB: "
                f"{peak / size:.1f} times, target <= {TARGET}  {'MISSED' if over else 'ok'}"
            )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
