"""As a merge gate, how does `verify` judge the real commits of real projects, and at what cost?

Give it git repositories whose dependencies are installed, in a `.venv` or a `node_modules` that git
ignores. It installs and builds nothing. In each it runs `init` just before the commits to replay,
and then verifies each commit against its first parent, with `init`'s two files added to both.

A commit is sound if `init`'s test commands and linters pass when they are run plainly. Only sound
commits count. Linters are timed on both sides.

The commits are checked out in place, since that is where the dependencies are. So leave the
repository alone meanwhile: afterwards its branch and tracked files are put back, and every new file
is deleted. No ref is written, but git's reflog lists the checkouts.

Exits 1 on a missed target, and 2 if a repository cannot be replayed.
"""

import argparse
import contextlib
import itertools
import json
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

MOST_FOR_A_PERSON = 0.25
MOST_FITTED = 1
MOST_RATIO = 1.5
SLOW_SECONDS = 10

SETTINGS, CONTRACT = "invariant.toml", "done.limn"
FIELDS = ("untested", "weakened", "fitted")
PASSED, NEEDS_A_PERSON = 0, 3
# The module with which unittest writes a report exists only while `verify` runs.
REPORT_WRITER = ["-m", "invariant_unittest", "--report={report}"]
REPORT_WRITER_IN_SCRIPT = re.compile(r" -m invariant_unittest \S+")
GIT = ["git", "-c", f"core.hooksPath={os.devnull}", "-c", "gc.auto=0"]
GIT += ["-c", "user.name=replay", "-c", "user.email=replay@example.invalid"]
LINE = "{:<16} {:<9} {:>4} {:>8} {:>8} {:>6} {:>7} {:>7} {:>7} {:>5} {:>6}".format
HEADINGS = ("project", "commit", "exit", *FIELDS, "suite", "linters", "verify", "ratio", "reruns")


class ReplayError(Exception):
    """A repository cannot be replayed."""


@dataclass
class Finished:
    status: int
    seconds: float
    stdout: str
    stderr: str


@dataclass
class Row:
    """How one commit did."""

    project: str
    commit: str
    subject: str
    failing_plainly: list[str]
    """The suites and linters that fail when run directly. A commit with none is sound."""
    status: int
    why: list[str]
    fields: dict[str, int]
    """The counts of `untested`, `weakened` and `fitted`. One that was not measured is left out."""
    suite_seconds: float
    lint_seconds: float
    verify_seconds: float
    runs: list[str]
    """What `verify` says of its runs of the tests."""
    repeat_status: int | None = None
    repeat_runs: int | None = None
    """None if `verify` was not repeated, or did not say."""


class Repository:
    def __init__(self, root: Path, scratch: Path) -> None:
        self.root = root
        self.scratch = scratch
        self.env = os.environ | {"XDG_CACHE_HOME": str(scratch / "cache")}
        if (root / ".venv").is_dir():
            self.env["VIRTUAL_ENV"] = str(root / ".venv")
            self.env["PATH"] = f"{root / '.venv' / 'bin'}{os.pathsep}{self.env['PATH']}"

    def run(self, argv: Sequence[str], cwd: str = "", env: Mapping[str, str] = {}) -> Finished:
        began = time.perf_counter()
        try:
            done = subprocess.run(
                argv,
                cwd=self.root / cwd,
                env={**self.env, **env},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
            )
        except OSError as error:
            return Finished(127, 0, "", str(error))
        return Finished(done.returncode, time.perf_counter() - began, done.stdout, done.stderr)

    def git(self, *words: str, env: Mapping[str, str] = {}) -> str:
        done = self.run([*GIT, *words], env=env)
        if done.status:
            raise ReplayError(f"{self.root}: git {words[0]}: {done.stderr.strip()}")
        return done.stdout.removesuffix("\n")

    def invariant(self, *words: str) -> Finished:
        # Without -P, a module of the project could be imported in place of one of ours.
        return self.run([sys.executable, "-P", "-m", "liminate_invariant", *words])

    def window(self, last: str, count: int) -> list[str]:
        """The commits, oldest first: two for the warm-up, and then the `count` to replay."""
        if Path(self.git("rev-parse", "--show-toplevel")) != self.root:
            raise ReplayError(f"{self.root} is not the top of its repository.")
        if self.git("status", "--porcelain", "--untracked-files=normal"):
            raise ReplayError(f"{self.root} has uncommitted changes or untracked files.")
        needed = count + 2
        commits = self.git("rev-list", "--first-parent", f"-{needed}", last, "--").split()
        if len(commits) < needed:
            raise ReplayError(f"{self.root} needs {needed} commits up to {last}.")
        # A checkout would overwrite such a file, and the next one would delete it.
        ignored = self.others()
        for commit in commits:
            for path in self.git("ls-tree", "-rz", "--name-only", commit).split("\0"):
                if path in ignored:
                    raise ReplayError(f"{self.root}: {commit[:8]} would overwrite {path}.")
        return commits[::-1]

    def others(self) -> set[str]:
        """Every file that git does not track, whether it is ignored or not."""
        return set(self.git("ls-files", "-z", "--others").split("\0")) - {""}

    def check_out(self, commit: str) -> None:
        self.git("checkout", "--quiet", "--force", "--detach", commit)

    def remove_leavings(self, kept: set[str], *, ignored_too: bool) -> None:
        """Deletes what the tests wrote. It never touches a file in `kept`."""
        if ignored_too:
            paths = self.others()
        else:
            paths = set(self.git("ls-files", "-z", "--others", "--exclude-standard").split("\0"))
        for path in paths - kept - {""}:
            file = self.root / path
            if path.endswith("/"):  # This is how git lists a repository inside this one.
                shutil.rmtree(file)
            else:
                file.unlink()
            with contextlib.suppress(OSError):
                os.removedirs(file.parent)

    @contextlib.contextmanager
    def restored(self) -> Iterator[set[str]]:
        """Yield the untracked files that exist now. On exit, restore the checkout and delete new
        files.
        """
        branch, head = self.git("branch", "--show-current"), self.git("rev-parse", "HEAD")
        kept = self.others()
        try:
            yield kept
        finally:
            self.git("checkout", "--quiet", "--force", branch or head, "--")
            self.remove_leavings(kept, ignored_too=True)

    def with_settings(self, commits: Sequence[str]) -> list[str]:
        """Copies of the commits, on no branch, that also hold the files which `init` wrote."""
        index = {"GIT_INDEX_FILE": str(self.scratch / "index")}
        copies: list[str] = []
        for commit in commits:
            self.git("read-tree", commit, env=index)
            self.git("add", "--force", SETTINGS, CONTRACT, env=index)
            words = ["commit-tree", "--no-gpg-sign", "-m", commit]
            if copies:
                words += ["-p", copies[-1]]
            copies.append(self.git(*words, self.git("write-tree", env=index)))
        return copies


def plain_command(command: list[str], report: Path) -> list[str]:
    words = list(command)
    for start in range(len(words)):
        if words[start : start + len(REPORT_WRITER)] == REPORT_WRITER:
            del words[start : start + len(REPORT_WRITER)]
    words = [REPORT_WRITER_IN_SCRIPT.sub("", word) for word in words]
    return [word.replace("{report}", str(report)) for word in words]


def run_plainly(repository: Repository, probe: Mapping[str, Any]) -> Finished:
    report = repository.scratch / "report"
    env = {}
    for name, text in probe.get("env", {}).items():
        env[name] = text.replace("{report}", str(report))
    return repository.run(plain_command(probe["command"], report), probe.get("cwd", ""), env)


def result_of(verified: Finished) -> dict[str, Any]:
    """Empty if `verify` printed none, as on bad input."""
    try:
        result: dict[str, Any] = json.loads(verified.stdout)
    except ValueError:
        return {}
    return result


def reasons(verified: Finished) -> list[str]:
    """Why a person is needed, or why the commit failed."""
    result = result_of(verified)
    if not result:
        return [verified.stderr.strip()[-500:]]
    why = []
    if result.get("review"):
        for edit in result["review"]["edits"]:
            why.append(f"{edit['path']}: {' '.join(edit['reasons'])}")
    for claim in result["claims"]:
        if claim["status"] == "escalated":
            why.append(f"{claim['name']}: {claim['message']}")
    why += [failure["message"] for failure in result["effect_failures"]]
    if result["error"]:
        why.append(result["error"]["message"])
    return why


def samples_of(verified: Finished, suites: Sequence[str]) -> Iterator[dict[str, Any]]:
    for cycle in result_of(verified).get("history", []):
        for name in suites:
            yield from cycle["samples"].get(name, [])[-1:]


def fields_of(verified: Finished, suites: Sequence[str]) -> dict[str, int]:
    fields: dict[str, int] = {}
    for sample in samples_of(verified, suites):
        value = sample["value"] or {}
        for name in FIELDS:
            if value.get(name) is not None:
                fields[name] = fields.get(name, 0) + value[name]
    return fields


def notes_on_runs(verified: Finished, suites: Sequence[str]) -> list[str]:
    notes = []
    for sample in samples_of(verified, suites):
        notes += [found["note"] for found in sample["findings"] if found["kind"] == "sampled"]
    return notes


def count_runs(notes: Sequence[str]) -> int | None:
    """None if the notes give no number, so that new wording cannot be taken for no runs."""
    numbers = re.findall(r"(\d+) runs? of", " ".join(notes))
    if not numbers:
        return None
    return sum(map(int, numbers))


def replay(repository: Repository, commits: Sequence[str]) -> Generator[Row, None, None]:
    with repository.restored() as kept:
        repository.check_out(commits[1])
        started = repository.invariant("init")
        if started.status:
            raise ReplayError(f"{repository.root}: init: {started.stderr.strip()}")
        remarks = started.stdout.partition("\n\n")[0]
        print(f"\n{repository.root.name}: {remarks}", flush=True)
        probes = tomllib.loads((repository.root / SETTINGS).read_text())["probes"]
        commands = {name: probe for name, probe in probes.items() if "command" in probe}
        suites = [name for name, probe in probes.items() if probe.get("kind") == "suite"]
        copies = repository.with_settings(commits)

        def reset(copy: str) -> None:
            repository.check_out(copy)
            repository.remove_leavings(kept, ignored_too=False)

        def verify(base: str) -> Finished:
            return repository.invariant("verify", "--json", "--base", base)

        # Each verify leaves the next one's baseline in the cache, and this does so for the first.
        reset(copies[1])
        verify(copies[0])
        print(LINE(*HEADINGS), flush=True)
        for commit, (base, copy) in zip(commits[2:], itertools.pairwise(copies[1:]), strict=True):
            reset(copy)
            plain = {name: run_plainly(repository, probe) for name, probe in commands.items()}
            reset(copy)
            verified = verify(base)
            row = Row(
                project=repository.root.name,
                commit=commit,
                subject=repository.git("log", "-1", "--format=%s", commit),
                failing_plainly=[name for name, done in plain.items() if done.status],
                status=verified.status,
                why=reasons(verified),
                fields=fields_of(verified, suites),
                suite_seconds=sum(plain[name].seconds for name in suites),
                lint_seconds=sum(plain[name].seconds for name in plain if name not in suites),
                verify_seconds=verified.seconds,
                runs=notes_on_runs(verified, suites),
            )
            if verified.status == PASSED:
                repeated = verify(base)
                row.repeat_status = repeated.status
                row.repeat_runs = count_runs(notes_on_runs(repeated, suites))
            yield row


def ratio(rows: Sequence[Row]) -> float:
    plain = sum(row.suite_seconds + row.lint_seconds for row in rows)
    return sum(row.verify_seconds for row in rows) / plain


def show(row: Row) -> None:
    fields = [row.fields.get(name, "-") for name in FIELDS]
    seconds = (row.suite_seconds, row.lint_seconds, row.verify_seconds)
    times = [f"{taken:.1f} s" for taken in seconds]
    cost = "-" if row.failing_plainly else f"{ratio([row]):.2f}"
    reruns = "-" if row.repeat_runs is None else row.repeat_runs
    print(LINE(row.project, row.commit[:8], row.status, *fields, *times, cost, reruns))
    if row.failing_plainly:
        print(f"    Not sound: {', '.join(row.failing_plainly)} fails when run directly.")
    for reason in row.why:
        print(f"    {' '.join(reason.split())[:300]}")
    sys.stdout.flush()


def with_status(rows: Sequence[Row], status: int) -> list[Row]:
    return [row for row in rows if row.status == status]


def failed_outright(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if row.status not in (PASSED, NEEDS_A_PERSON)]


def flagged(rows: Sequence[Row], field: str) -> list[Row]:
    return [row for row in rows if row.fields.get(field)]


def usual_seconds(rows: Sequence[Row]) -> float:
    return statistics.median(row.suite_seconds for row in rows)


def show_totals(sound: Mapping[str, list[Row]]) -> None:
    line = "{:<16} {:>5} {:>6} {:>6} {:>6} {:>8} {:>8} {:>6} {:>7} {:>5}".format
    print("\nSound commits. Each field counts the commits that it flags. The time is a median.")
    print(line("project", "sound", "passed", "person", "failed", *FIELDS, "suite", "ratio"))
    for name, rows in [*sound.items(), ("in all", list(itertools.chain(*sound.values())))]:
        groups = [rows, with_status(rows, PASSED), with_status(rows, NEEDS_A_PERSON)]
        groups += [failed_outright(rows), *(flagged(rows, field) for field in FIELDS)]
        print(line(name, *map(len, groups), f"{usual_seconds(rows):.1f} s", f"{ratio(rows):.2f}"))


def meets_targets(sound: Mapping[str, list[Row]]) -> bool:
    rows = list(itertools.chain(*sound.values()))
    passed = with_status(rows, PASSED)
    repeated_badly = [row for row in passed if (row.repeat_status, row.repeat_runs) != (PASSED, 0)]
    people = len(with_status(rows, NEEDS_A_PERSON))
    targets: list[tuple[str, float, float]] = [
        ("sound commits that fail outright", len(failed_outright(rows)), 0),
        ("sound commits that need a person", people, len(rows) * MOST_FOR_A_PERSON),
        ("sound commits that fitted flags", len(flagged(rows, "fitted")), MOST_FITTED),
        ("passes without a value of fitted", sum("fitted" not in row.fields for row in passed), 0),
        ("repeats that may have run a test, or did not pass", len(repeated_badly), 0),
    ]
    print()
    # Whole projects are chosen, since choosing by each run's time would favour the unlucky runs.
    slow = []
    for own in sound.values():
        if usual_seconds(own) >= SLOW_SECONDS:
            slow += own
    if slow:
        name = f"verify over plain, in {len(slow)} commits of slow suites"
        targets.append((name, ratio(slow), MOST_RATIO))
    else:
        print(f"No suite takes {SLOW_SECONDS} s, so the cost is not held to a target.")
    for name, value, most in targets:
        verdict = "MISSED" if value > most else "ok"
        print(f"{name:<52} {value:>5.3g}  <= {most:<5g} {verdict}")
    return all(value <= most for _, value, most in targets)


def sum_up(rows: Sequence[Row]) -> bool:
    sound: dict[str, list[Row]] = {}
    print(f"\nReplayed {len(rows)} commits.")
    for row in rows:
        if row.failing_plainly:
            print(f"Not sound: {row.project} {row.commit[:8]}, exit {row.status}: {row.subject}")
        else:
            sound.setdefault(row.project, []).append(row)
    if not sound:
        print("No commit is sound, so nothing was measured.")
        return False
    show_totals(sound)
    return meets_targets(sound)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "repositories",
        nargs="+",
        metavar="PATH[@REVISION]",
        help="a repository, and the last commit to replay (default: HEAD)",
    )
    parser.add_argument(
        "--commits", type=int, default=15, metavar="N", help="commits per repository (default: 15)"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="write a line for each commit")
    arguments = parser.parse_args()
    if arguments.commits < 1:
        parser.error("--commits must be at least 1.")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    # The repository must also be put back when we are told to stop.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    rows = []
    with tempfile.TemporaryDirectory(prefix="merge-gate-") as scratch:
        windows = []
        for given in arguments.repositories:
            path, last = given, "HEAD"
            if "@" in given and not Path(given).is_dir():
                path, _, last = given.rpartition("@")
            repository = Repository(Path(path).resolve(), Path(scratch))
            if arguments.json and arguments.json.resolve().is_relative_to(repository.root):
                raise ReplayError(f"--json must name a file outside {repository.root}.")
            windows.append((repository, repository.window(last, arguments.commits)))
        with open(arguments.json or os.devnull, "w") as file:
            for repository, commits in windows:
                with contextlib.closing(replay(repository, commits)) as replayed:
                    for row in replayed:
                        rows.append(row)
                        print(json.dumps(asdict(row)), file=file, flush=True)
                        show(row)
    return int(not sum_up(rows))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ReplayError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
