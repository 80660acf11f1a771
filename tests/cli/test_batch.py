import contextlib
import json
import os
import resource
import signal
import subprocess
import time

import pytest

CAP = "require amount is not above 100"
# The goal's first word is the amount. A file named hold-GOAL keeps the agent from answering.
AGENT = """
import os, time
def agent(task):
    with open("calls", "a", encoding="utf-8") as calls:
        calls.write(task.goal.split()[0] + "\\n")
    while os.path.exists(f"hold-{task.goal}"):
        time.sleep(0.01)
    if os.path.exists(f"fail-{task.goal}"):
        raise OSError("the model is down")
    return {"amount": int(task.goal.split()[0])}
"""


class Batch:
    def __init__(self, cli):
        self.cli, self.out = cli, cli.folder / "out.jsonl"
        self.args = ("batch", "jobs.jsonl", cli.contract(CAP), "--out", "out.jsonl")
        self.args += ("--agent", cli.file("a.py", AGENT) + ":agent")

    def jobs(self, *jobs):
        jobs = [{"id": job, "goal": str(job)} if isinstance(job, int) else job for job in jobs]
        lines = [job if isinstance(job, str) else json.dumps(job) for job in jobs]
        self.cli.file("jobs.jsonl", "".join(f"{line}\n" for line in lines).encode())

    def __call__(self, *more, **options):
        return self.cli(*self.args, *more, **options)

    @contextlib.contextmanager
    def held(self, amount):
        """A batch that has finished the jobs before this one, and is in its agent."""
        self.cli.file(f"hold-{amount}", "")
        with self.cli.start(*self.args, "--concurrency", "1", stderr=subprocess.DEVNULL) as process:
            try:
                wait_for(lambda: amount in self.calls, process)
                yield process
            finally:
                process.kill()
                (self.cli.folder / f"hold-{amount}").unlink()

    @property
    def calls(self):
        path = self.cli.folder / "calls"
        return [int(word) for word in path.read_text().split()] if path.exists() else []

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.read_bytes().splitlines()]

    @property
    def amounts(self):
        found = [(line["id"], line["result"]) for line in self.lines if line["result"]]
        return sorted((name, result["values"]["amount"]) for name, result in found)


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.01)


@pytest.fixture
def batch(cli):
    return Batch(cli)


def test_a_line_for_each_job_and_a_sum_by_claim_and_cause(batch):
    batch.jobs(1, 2, 150, 3)
    batch.cli.file("fail-3", "")
    done = batch()
    assert done.status == 1, done.err
    assert f"1 {CAP} 2 0 2 0 1 agent_error, 1 stalled" in done.words
    assert "line 4: OSError: the model is down" in done.words
    assert done.words.endswith("4 jobs: 2 converged, 2 not converged.")
    assert sorted(line["id"] for line in batch.lines) == [1, 2, 3, 150]

    (batch.cli.folder / "fail-3").unlink()
    before = batch.calls
    assert batch("--json").json["claims"][0]["causes"] == {"agent_error": 1, "stalled": 1}
    assert batch.calls == before
    assert batch("--retry", "--json").json["converged"] == 3
    assert batch.calls == [*before, 3]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.process
def test_after_a_kill_no_finished_job_is_repeated(batch, number):
    batch.jobs(1, 2, 3, 4)
    with batch.held(3) as process:
        process.send_signal(number)
        assert process.wait() in (-signal.SIGKILL, 128 + signal.SIGTERM)
    written = batch.out.read_bytes()
    done = batch("--json")
    assert done.status == 0
    assert done.json["converged"] == 4
    assert done.json["finished_before"] == 2
    assert sorted(batch.calls) == [1, 2, 3, 3, 4]
    assert batch.out.read_bytes().startswith(written)
    assert batch.amounts == [(n, n) for n in (1, 2, 3, 4)]


@pytest.mark.parametrize(
    ("tear", "again"),
    [
        (lambda line: line[:5], [2]),
        (lambda line: line[:-2], [2]),
        (lambda line: line[:99] + b"\0" * 9, [2]),
        (lambda line: line[:-1], []),
    ],
)
def test_a_torn_last_line(batch, tear, again):
    batch.jobs(1, 2)
    batch("--concurrency", "1")
    first, last = batch.out.read_bytes().splitlines(keepends=True)
    batch.out.write_bytes(first + tear(last))
    batch.jobs(1, 2, 3)
    assert batch("--concurrency", "1").status == 0
    assert batch.calls == [1, 2, *again, 3]
    assert batch.amounts == [(1, 1), (2, 2), (3, 3)]


@pytest.mark.process
def test_a_file_that_cannot_grow_stops_the_batch_and_loses_nothing(batch):
    batch.jobs(*range(1, 9))
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))  # noqa: E731
    batch.cli.env["PYTHONDONTWRITEBYTECODE"] = "1"
    batch("--concurrency", "1", preexec_fn=limit).refused("cannot write", "out.jsonl")
    assert batch().status == 0
    assert batch.amounts == [(n, n) for n in range(1, 9)]
    assert len(batch.calls) == 9


@pytest.mark.process
def test_two_processes_do_not_write_one_file(batch):
    batch.jobs(1, 2)
    (batch.cli.folder / "link").symlink_to("out.jsonl")
    with batch.held(2):
        batch("--out", "link").refused("another batch is writing")
    assert batch.calls == [1, 2]


def test_a_bad_line_touches_no_other_job_and_can_be_mended(batch):
    bad = {
        '{"id": 9, "goal": ': "It ends too early",
        "[1]": "holds a list",
        '{"goal": "5"}': 'no "id"',
        '{"id": true, "goal": "5"}': "whole number",
        '{"id": "1", "goal": "5"}': "taken by line 1",
        '{"id": 6, "gaol": "6"}': "Did you mean 'goal'?",
        '{"id": 7, "goal": 7}': "must be text",
        '{"id": 8, "goal": " "}': 'no "goal"',
        '{"id": 10, "goal": "5", "goal": "6"}': "repeated",
        '{"id": 11, "goal": "5", "cwd": "absent"}': "no folder absent",
    }
    batch.jobs(1, *bad, 2)
    for _ in range(2):
        done = batch()
        assert done.status == 2
        assert done.words.endswith("12 jobs: 2 converged, 10 not started.")
        errors = sorted((line["line"], line["error"]) for line in batch.lines if line["error"])
        for (_, error), said in zip(errors, bad.values(), strict=True):
            assert said in error
    batch.jobs(1, 6, 2)
    assert batch().status == 0
    assert (sorted(batch.calls), len(batch.lines)) == ([1, 2, 6], 3)


@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-32-be", "\r")]
)
def test_jobs_saved_in_other_ways(batch, encoding, end):
    lines = [
        '{"id": 1.0, "goal": "1 \u00e9\u2028x"}',
        " ",
        '\ufeff{"id": "b", "goal": "2"}',
        "\x1a",
    ]
    batch.cli.file("jobs.jsonl", end.join(lines).encode(encoding))
    assert batch().status == 0
    goals = {line["id"]: line["result"]["goal"] for line in batch.lines}
    assert goals == {1: "1 \u00e9\u2028x", "b": "2"}


def test_bytes_that_are_not_text_spoil_only_their_line(batch):
    batch.cli.file("jobs.jsonl", b'{"id": 1, "goal": "1 caf\xe9"}\n{"id": 2, "goal": "2"}\n')
    assert "line 1: The line is not UTF-8" in batch().words
    assert batch.amounts == [(2, 2)]


@pytest.mark.process
def test_a_changed_job_runs_again_and_no_result_is_lost(batch):
    batch.jobs(1, 2, 3)
    batch()
    batch.jobs({"id": 2, "goal": "20"}, '{"goal": "1", "id": "1"}', 4)
    with batch.held(4):  # Killed while both lines of job 2 are in the file.
        pass
    summary = batch("--json").json
    assert (summary["jobs"], summary["not_among_jobs"]) == (3, 1)
    assert sorted(batch.calls) == [1, 2, 3, 4, 4, 20]
    assert batch.amounts == [(1, 1), (2, 20), (3, 3), (4, 4)]
    assert json.loads((batch.cli.folder / "out.jsonl.old").read_bytes())["result"]["goal"] == "2"


def test_results_of_another_setup_are_refused_and_kept(batch):
    batch.jobs(1)
    batch()
    written = batch.out.read_bytes()
    for more in [("--probe-output", "amount=echo 1"), ("--flaky-threshold", "0.5")]:
        batch(*more).refused("line 1", "another contract, other probes")
    batch.cli.contract("require amount is not above 0")
    batch().refused("another contract")
    assert (batch.out.read_bytes(), batch.calls) == (written, [1])


@pytest.mark.parametrize("content", [b"my notes", b'{"id": 1}\n', b'{"batch_format":2}'])
def test_another_kind_of_file_is_refused_and_kept(batch, content):
    batch.jobs(1)
    batch.out.write_bytes(content)
    batch().refused("not a batch's output")
    assert (batch.out.read_bytes(), batch.calls) == (content, [])


def test_bad_arguments(batch):
    batch().refused("cannot read jobs.jsonl")
    batch.jobs()
    batch().refused("holds no job")
    batch("--out", "jobs.jsonl").refused("this command reads it")
    batch("--concurrency", "0").refused("--concurrency must be 1 or more")


def test_each_job_has_its_folder_and_data_and_pending_ones_go_on(cli):
    for name, status in ("a", 0), ("b", 8):
        (cli.folder / name).mkdir()
        cli.file(f"{name}/status", str(status))
    jobs = "".join(json.dumps({"id": n, "cwd": n, "data": {"n": n}}) + "\n" for n in "ab").encode()
    args = ("batch", "-", cli.contract('require ci is "pass"'), "--out", "out.jsonl", "--json")
    args += ("--agent-cmd", "tee -a prompts", "--goal", "Ship it.", "--pending-status", "ci=8")
    args += ("--probe", "ci=sh -c 'exit $(cat status)'")
    first = cli(*args, input=jobs)
    assert (first.status, first.json["converged"], first.json["pending"]) == (3, 1, 1)
    cli.file("b/status", "0")
    assert cli(*args, input=jobs).status == 0
    assert (cli.folder / "b/prompts").read_text().count('Ship it.\n\n{"n": "b"}') == 1
    assert len((cli.folder / "out.jsonl").read_bytes().splitlines()) == 2


@pytest.mark.process
def test_jobs_are_read_as_they_come_and_a_signal_ends_the_wait(batch):
    os.mkfifo(batch.cli.folder / "jobs.jsonl")
    with (
        batch.cli.start(*batch.args, stderr=subprocess.PIPE) as process,
        open(batch.cli.folder / "jobs.jsonl", "wb", buffering=0) as pipe,
    ):
        pipe.write(b'{"id": 1, "goal": "1"}\n')
        wait_for(lambda: batch.out.exists() and batch.out.read_bytes().endswith(b"\n"), process)
        process.terminate()
        assert process.communicate()[1] == b"stopped by SIGTERM\n"
    assert batch.amounts == [(1, 1)]
