"""How long do `--help`, and a hooked agent's stop with nothing changed, take?

Takes the least processor time of new processes, run in turn. Exits 1 if any takes over 1.3 times as
long as importing typer and pydantic's `BaseModel`.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

TARGET = 1.3
REPEATS = 15
FILES = 2_000
FLOOR = ("-c", "import typer; from pydantic import BaseModel")
OURS = ("-m", "liminate_invariant")
SETTINGS = """
contract = "done.limn"
probes.suite = {{ kind = "suite", command = [{}, "-m", "pytest", "--junitxml={{report}}"] }}
"""


def python(*args: str, stdin: str = "") -> str:
    return subprocess.check_output([sys.executable, *args], input=stdin, text=True)


def hook(project: Path, name: str, expected: str) -> None:
    event = {"hook_event_name": name, "session_id": project.name, "cwd": str(project)}
    reply = python(*OURS, "hook", "run", "claude", stdin=json.dumps(event))
    if expected not in reply:
        sys.exit(f"The hook replied {reply}")


def hooked_project(project: Path) -> Path:
    subprocess.run(["git", "init", "-q", project], check=True)
    for number in range(FILES):
        folder = project / f"part{number // 20}"
        folder.mkdir(exist_ok=True)
        (folder / f"file{number}.py").write_text(f"NUMBER = {number}\n")
    (project / "test_it.py").write_text("def test_it():\n    import part0.file0\n")
    (project / "done.limn").write_text("require failed of suite is 0\n")
    (project / "invariant.toml").write_text(SETTINGS.format(json.dumps(sys.executable)))
    hook(project, "SessionStart", "is checked")
    return project


def children_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def seconds(work: partial[object]) -> float:
    began = children_seconds()
    work()
    return children_seconds() - began


def main(folder: Path) -> int:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    untouched = hooked_project(folder / "untouched")
    passed = hooked_project(folder / "passed")
    (passed / "part0/file0.py").write_text("NUMBER = -1\n")
    hook(passed, "Stop", "Verified")
    cases: dict[str, partial[object]] = {
        "--help": partial(python, *OURS, "--help"),
        "run --help": partial(python, *OURS, "run", "--help"),
        "resume --help": partial(python, *OURS, "resume", "--help"),
        "runs list --help": partial(python, *OURS, "runs", "list", "--help"),
        "stop, no change": partial(hook, untouched, "Stop", "nothing was checked"),
        "stop after a pass": partial(hook, passed, "Stop", "since the last pass"),
    }
    works = [partial(python, *FLOOR), *cases.values()]
    rounds = [list(map(seconds, works)) for _ in range(REPEATS)]
    floor, *times = map(min, zip(*rounds, strict=True))
    for name, took in zip(cases, times, strict=True):
        verdict = "MISSED" if took > TARGET * floor else "ok"
        print(
            f"{name:<18} {took * 1e3:.0f} ms against {floor * 1e3:.0f} ms: "
            f"{took / floor:.2f} times, target <= {TARGET}  {verdict}"
        )
    return int(max(times) > TARGET * floor)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        sys.exit(main(Path(name)))
