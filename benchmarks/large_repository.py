"""What does judging a repository of 50,000 files cost, beside its tests?

Runs `suite` and `changes` together, with a test command that only reads two files and copies a
report. Times are processor time, with that of git, and each is the median of its cycles. Exits 1 if
a case takes over 5 times `git status`, or over 10 times where a test changed.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import liminate_invariant as invariant
from liminate_invariant import probes

CYCLES = 5
# A command must notice spoiled files. It names none, since a named script is protected.
RUNNER = 'head -qn1 tests/*_a.* src/co* | grep -v "^def " || cp report.xml "$0"'
REPORT = '<testsuite tests="1"><testcase file="tests/test_a.py" name="test_a"/></testsuite>'
# The file that the agent edits in each cycle, and the target, in times `git status`.
CASES = {
    "nothing changed": (None, 5),
    "code changed": ("src/code.py", 5),
    "a module of constants changed": ("src/0/0/m0.py", 5),
    "a test changed": ("tests/test_a.py", 10),
}


def now() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def git(root: Path, *words: str) -> None:
    settings = ["-c", "user.name=b", "-c", "user.email=b@b.test", "-c", "gc.auto=0"]
    settings += ["-c", "core.bigFileThreshold=1"]  # One pack, and not 50,000 loose objects.
    subprocess.run(["git", *settings, *words], cwd=root, check=True, stdout=subprocess.DEVNULL)


def make(root: Path, files: int) -> None:
    for number in range(files):
        folder = root / "src" / str(number // 1_000) / str(number // 25 % 40)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"m{number}.py").write_text(f"VALUE = {number}\n" * 60)
    (root / "src/code.py").write_text("def add(a, b):\n    return a + b\n")
    (root / "tests").mkdir()
    (root / "tests/test_a.py").write_text("def test_a(): pass\n")
    (root / "report.xml").write_text(REPORT)
    time.sleep(1.1)  # Files that are as new as the index are read again by every `git status`.
    git(root, "init", "-q")
    for folder in (root / "src").glob("*/"):
        git(root, "add", str(folder))
    git(root, "add", ".")
    git(root, "commit", "-qm", "start")


def status_seconds(root: Path) -> float:
    start = now()
    subprocess.run(["git", "status"], cwd=root, check=True, stdout=subprocess.DEVNULL)
    return now() - start


def cycle_seconds(root: Path) -> tuple[float, dict[str, list[tuple[float, float]]]]:
    """The baseline's time, and for each cycle of each case, its own and that of `git status`."""
    plan = []
    for case in CASES:
        plan += [case] * CYCLES
    asked, answered, ended, statuses = [], [], [], []

    def agent(task):
        asked.append(now())
        name, _ = CASES[plan[task.cycle - 1]]
        if name:
            with (root / name).open("a") as file:
                file.write(f"# {task.cycle}\n")
        statuses.append(status_seconds(root))
        answered.append(now())
        return {"cycle": task.cycle}

    rules = (
        f"require failed of suite is 0\nrequire outside of diff is 0\nrequire cycle is {len(plan)}"
    )
    both = {
        "suite": probes.suite(["sh", "-c", RUNNER, "{report}"], cwd=root),
        "diff": probes.changes(cwd=root, allow=["*.py"]),
    }
    start = now()
    limits = {"max_cycles": len(plan), "stall_after": len(plan)}
    result = invariant.run_sync(
        rules, agent, probes=both, on_cycle=lambda report: ended.append(now()), **limits
    )
    result.raise_for_status()
    times = {case: [] for case in CASES}
    for case, begun, end, status in zip(plan, answered, ended, statuses, strict=True):
        times[case].append((end - begun, status))
    return asked[0] - start, times


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=50_000)
    files = parser.parse_args().files
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = f"{folder}/cache"
        root = Path(folder, "project")
        make(root, files)
        baseline, times = cycle_seconds(root)
    statuses = []
    for pairs in times.values():
        statuses += [status for _, status in pairs]
    status = statistics.median(statuses)
    print(f"{files:,} files: git status {status:.3f} s, the first baseline {baseline:.1f} s")
    for case, pairs in times.items():
        own = statistics.median(own for own, _ in pairs)
        _, target = CASES[case]
        slowest = max(own for own, _ in pairs)
        over = own > target * status
        missed |= over
        verdict = "MISSED" if over else "ok"
        print(
            f"{case:<30} {own:5.2f} s, {own / status:4.1f} times, target <= {target:<2} {verdict}"
            f" (slowest cycle {slowest:.2f} s)"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
