"""What is left in each file that a command writes, after a signal, a full disk or a rival run."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time

import anyio
import pytest

import liminate_invariant as invariant
from liminate_invariant._runtime.run import run_spec
from liminate_invariant._runtime.spec import RunSpec
from liminate_invariant._settings import files, results
from liminate_invariant._storage.run_store import RunStore

LIMIT = "require amount is not above 100"
AGENTS = """
import os, pathlib, shutil, time

def good(task):
    return {"amount": 80}

def third(task):
    shutil.copy("r.json", f"seen{task.cycle}.json")
    return {"amount": [150, 120, 80][task.cycle - 1]}

def busy(task):
    pathlib.Path("begun").touch()
    return {"amount": 101 + task.cycle, "padding": "x" * 20_000}

def large(task):
    return {"amount": 80, "padding": "x" * 300_000}

def meeting(task):
    pathlib.Path(f"here-{task.goal}").touch()
    while len(list(pathlib.Path().glob("here-*"))) < 2:
        time.sleep(0.01)
    return {"amount": int(task.goal)}
"""


@pytest.fixture
def run(cli):
    cli.file("workers.py", AGENTS)
    cli.env["PYTHONDONTWRITEBYTECODE"] = cli._usual_settings["PYTHONDONTWRITEBYTECODE"] = "1"
    return lambda agent, *args: ("run", cli.contract(LIMIT), "--agent", f"workers:{agent}", *args)


def stored(path):
    return invariant.InvariantResult.model_validate_json(path.read_bytes())


def test_the_file_holds_this_run_in_every_cycle_and_resumes_from_each(cli, run):
    cli(*run("good", "--save", "r.json"))
    final = cli(*run("third", "--save", "r.json", "--json")).json
    assert final == json.loads((cli.folder / "r.json").read_text())
    assert final["finished"]
    for cycle in (3, 2, 1):
        seen = stored(cli.folder / f"seen{cycle}.json")
        assert (seen.run_id, seen.total_cycles) == (final["run_id"], cycle - 1)
        assert (seen.finished, seen.converged) == (False, False)
        assert [(c.cause, c.escalation_reason) for c in seen.claims] == [("unfinished", None)]
        done = cli("resume", f"seen{cycle}.json", "c.limn", "--agent", "workers:third", "--json")
        assert (done.status, done.json["claims"]) == (0, final["claims"])


@pytest.mark.parametrize(
    ("flag", "word"), [("--html", "Unfinished"), ("--markdown", "Unfinished"), ("--junit", "<fail")]
)
def test_no_report_takes_an_unfinished_run_for_a_pass(cli, run, flag, word):
    cli(*run("third", "--save", "r.json"))
    shown = cli("report", "seen3.json", flag, "-").out
    assert word in shown
    assert "Converged" not in shown


def test_every_result_so_far_can_be_resumed_and_none_has_converged():
    def agent(task):
        return {"amount": 150 if task.cycle == 1 else 80}

    seen, probes = [], {"ci": lambda: "pass"}

    class Remembering(RunStore):
        def load(self):
            return seen[-1]

        async def save(self, result):
            seen.append(result)

    contract = f'{LIMIT}\nrequire ci is "pass"'
    spec = RunSpec(contract, agent, None, probes, {"on_cycle": id}, stores=[Remembering()])
    final = anyio.run(run_spec, spec)
    assert seen.pop() == final
    assert [(r.total_cycles, bool(r)) for r in seen] == [(n, False) for n in (0, 0, 1, 1, 2)]
    for result in seen:
        assert anyio.run(invariant.resume, result.checkpoint, agent, probes).claims == final.claims


def wait_for(path, process):
    while not path.exists():
        assert process.poll() is None
        time.sleep(0.005)


@pytest.mark.process
def test_money_that_a_stopped_cycle_spent_stays_spent(cli):
    cli.file("pay.py", """
        import pathlib, time, liminate_invariant as invariant
        from liminate_coverage import Bound
        nodes = [{"id": "a", "type": "agent"}, {"id": "pay", "type": "effect"}]
        graph = {"nodes": nodes, "edges": [{"from": "a", "to": "pay", "mode": "DIRECT"}]}
        cap = Bound(
            id="cap", effect="pay", field="amount", comparison="<=", value=100, scope="cumulative"
        )
        tracker = invariant.CoverageTracker(graph, [cap])

        @tracker.effect("pay")
        def pay(amount):
            print(amount, file=open("paid", "a"), flush=True)

        def agent(task):
            pay(90)
            pathlib.Path("begun").touch()
            time.sleep(60)
    """)  # fmt: skip
    args = (cli.contract(LIMIT), "--agent", "pay:agent", "--tracker", "pay:tracker")
    with cli.start("run", *args, "--save", "r.json") as process:
        wait_for(cli.folder / "begun", process)
        process.terminate()
    assert cli("resume", "r.json", *args, "--max-cycles", "1", "--timeout", "5").status == 1
    assert (cli.folder / "paid").read_text() == "90\n"


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.process
def test_a_signal_at_any_moment_leaves_whole_files_of_this_run(cli, run, seed):
    older = invariant.run_sync(LIMIT, lambda task: {"amount": 80})
    cli.file("r.json", older.model_dump_json())
    args = run("busy", "--save", "r.json", "--coverage-file", "c.json", "--max-cycles", "9999")
    with cli.start(*args) as process:
        wait_for(cli.folder / "begun", process)
        time.sleep(random.Random(seed).uniform(0, 0.4))
        process.send_signal((signal.SIGKILL, signal.SIGTERM)[seed % 2])
    left = stored(cli.folder / "r.json")
    assert (left.finished, left.run_id == older.run_id) == (False, False)
    assert invariant.CoverageTracker.load(cli.folder / "c.json").request().invariants
    done = cli("resume", "r.json", "c.limn", "--agent", "workers:good", "--json")
    assert (done.status, done.json["total_cycles"]) == (0, left.total_cycles + 1)


REPORTS = [("report", "r.json", flag, "disk/f") for flag in ("--html", "--markdown", "--junit")]
WRITERS = [
    *REPORTS,
    ("run", "c.limn", "--agent", "workers:good", "--save", "disk/f"),
    ("run", "c.limn", "--agent", "workers:good", "--coverage-file", "disk/f"),
    ("adopt", "r.json", "disk/f", "--write"),
    ("batch", "jobs", "c.limn", "--agent", "workers:large", "--out", "disk/f"),
]


def previous_content(cli, args):
    """Make the command's inputs, and give what its output file holds before it."""
    rule = "when amount is below 10\n  require amount is above 0"
    proposer = invariant.NarratiaReference(lambda _: rule)
    result = invariant.run_sync(LIMIT, lambda t: {"amount": 200 + t.cycle}, narratia=proposer)
    cli.file("r.json", result.model_dump_json())
    cli.file("jobs", "".join(f'{{"id": {n}, "goal": "go"}}\n' for n in range(8)))
    (cli.folder / "disk").mkdir()
    if "--coverage-file" in args:
        invariant.CoverageTracker.from_contract(LIMIT).save(cli.folder / "c.json")
        return (cli.folder / "c.json").read_bytes()
    return b"" if "batch" in args else f"{LIMIT}\n".encode()


@pytest.mark.parametrize("args", WRITERS, ids=lambda args: f"{args[0]}{args[-2]}")
@pytest.mark.process
def test_a_full_disk_is_one_line_and_destroys_nothing(cli, run, args):
    run("good")
    cli.file("before", before := previous_content(cli, args))
    options = {"cwd": cli.folder, "env": cli.env, "capture_output": True, "text": True}
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=64k tmpfs disk && "$@"', "sh"]
    if shutil.which("unshare") and subprocess.run([*mount, "true"], **options).returncode == 0:
        prefix, fill = mount, "cat /dev/zero >disk/filler 2>/dev/null"
    else:
        prefix, fill = [], "true"
        limit = (len(before) + 8,) * 2
        options["preexec_fn"] = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    script = f'cp before disk/f; {fill}; "$@" >/dev/null; echo $?; cmp before disk/f; ls -A disk'
    command = ["sh", "-c", script, "sh", sys.executable, "-m", "liminate_invariant", *args]
    done = subprocess.run([*prefix, *command], **options)
    assert [w for w in done.stdout.split() if w not in ("filler", ".f.lock")] == ["2", "f"]
    assert done.stderr.startswith("error: cannot write ")
    assert done.stderr.count("\n") == 1


@pytest.mark.process
def test_a_disk_that_fills_up_later_stops_no_work(cli, run):
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))  # noqa: E731
    done = cli(*run("busy", "--save", "r.json", "--json", "--no-progress"), preexec_fn=limit)
    assert (done.status, done.json["total_cycles"]) == (2, 5)
    assert [line.split(":")[0] for line in done.err.splitlines()] == ["warning", "error"]
    assert not stored(cli.folder / "r.json").finished


def test_a_writer_that_is_killed_halfway_leaves_the_previous_file(tmp_path):
    (path := tmp_path / ("n" * 255)).write_text("previous")
    code = """
import os, pathlib, sys
from liminate_invariant._support.files import write_atomically
write_atomically(pathlib.Path(sys.argv[1]), (b"x" * 99_999 if n else os._exit(9) for n in (1, 0)))
"""
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == 9
    assert path.read_text() == "previous"


@pytest.mark.process
def test_a_pipe_gets_the_final_result_alone(cli, run):
    reader, writer = os.pipe()
    assert cli(*run("good", "--save", f"/dev/fd/{writer}"), pass_fds=[writer]).status == 0
    os.close(writer)
    with open(reader) as pipe:
        assert json.load(pipe)["converged"]


@pytest.mark.process
def test_two_runs_with_one_coverage_file_keep_both(cli, run):
    both = [run("meeting", "--goal", goal, "--coverage-file", "c.json") for goal in ("80", "100")]
    assert [process.wait() for process in [cli.start(*args) for args in both]] == [0, 0]
    evidence = invariant.CoverageTracker.load(cli.folder / "c.json").request().evidence
    assert {record.condition for record in evidence} == {"BELOW_THRESHOLD", "AT_THRESHOLD"}


def test_whatever_is_saved_opens_and_nothing_else_of_that_size(cli, run, monkeypatch):
    for module in (files, results):
        monkeypatch.setattr(module, "MAX_BYTES", 10_000)
    cli(*run("large", "--save", "r.json"))
    cli.file("jobs", '{"id": 1, "goal": "go"}')
    cli("batch", "jobs", "c.limn", "--agent", "workers:large", "--out", "out")
    for args in (
        ("resume", "r.json", "c.limn", "--agent", "workers:good"),
        ("report", "r.json", "--markdown", "-"),
        ("adopt", "r.json", "c.limn"),
        ("replay", "r.json", "c.limn"),
        ("replay", "out", "c.limn"),
    ):
        assert cli(*args).status == 0, args
    assert cli("report", "-", "--junit", "-", input=(cli.folder / "r.json").read_bytes()).out
    cli("report", cli.file("log", "x" * 20_000), "--junit", "-").refused("is larger than")


def test_a_pack_is_read_as_strictly_as_any_json(cli):
    pack = cli.file("p.json", '{"name": "a", "name": "b", "vocabulary": []}')
    cli("check", cli.contract(LIMIT), "--pack", pack).refused("p.json", '"name" is repeated')
