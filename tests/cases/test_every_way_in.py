"""The same jobs get the same verdicts, however the run is asked for.

Temporal is given them in `tests/temporal/test_every_way_in.py`, where its server is.
"""

import contextlib
import json
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import anyio
import pytest

import liminate_invariant as invariant
from liminate_invariant import InvariantResult
from tests.cases import jobs
from tests.cases.jobs import JOBS, SECRET, Verdicts, verdicts_of
from tests.repository import COMMIT, INIT, at_home, shell

ROOT = Path(__file__).parents[2]
MODULE = f"""\
import sys
sys.path.append({str(ROOT)!r})
from tests.cases.jobs import *
"""
SESSION = "order-17"


def named(function):
    return f"project.py:{function.__name__}"


class Way:
    """Starts a job, and resumes it, in the project's folder. Both give the result."""

    def __init__(self, goal, cli, outside):
        self.goal, self.job, self.cli, self.outside = goal, JOBS[goal], cli, outside
        cli.file("project.py", MODULE)
        cli.contract(self.job.contract)
        for name, value in self.job.given.items():
            cli.file(f"{name}.json", json.dumps(value))

    def expected(self, verdicts):
        return verdicts

    # A job is described in one of three languages.

    def options(self):
        job = self.job
        options = {"probes": job.probes, "output": job.output, "checks": job.checks}
        options |= {"given": job.given, "mask": job.mask}
        if job.payments:
            options["guard"] = jobs.guard
        return options

    def flags(self):
        job = self.job
        flags = ["c.limn"]
        flags += [f"--probe-python={name}={named(fn)}" for name, fn in job.probes.items()]
        flags += [f"--check={name}={named(fn)}" for name, fn in job.checks.items()]
        flags += [f"--given={name}={name}.json" for name in job.given]
        flags += [f"--mask={pattern}" for pattern in job.mask]
        if job.output:
            flags.append(f"--output={named(job.output)}")
        if job.payments:
            flags.append("--guard=project.py:guard")
        return flags

    def write_settings(self):
        job = self.job
        settings = {"contract": "c.limn", "goal": self.goal, "agent.function": named(jobs.agent)}
        for name, fn in job.probes.items():
            settings |= {f"probes.{name}.kind": "python", f"probes.{name}.function": named(fn)}
        settings |= {f"checks.{name}": named(fn) for name, fn in job.checks.items()}
        settings |= {f"given.{name}": f"{name}.json" for name in job.given}
        settings["agent.supplies"] = job.supplies
        settings["mask.patterns"] = job.mask
        if job.output:
            settings["output"] = named(job.output)
        if job.payments:
            settings["guard"] = "project.py:guard"
        lines = [f"{key} = {json.dumps(value)}\n" for key, value in settings.items()]
        self.cli.file("invariant.toml", "".join(lines))

    def command(self, *args):
        """The result that a command saves."""
        saved = self.outside / "run.json"
        done = self.cli(*args, "--save", saved)
        assert done.status != 2, done.err
        assert SECRET not in done.out + done.err
        return InvariantResult.model_validate_json(saved.read_bytes())

    def commit(self):
        self.cli.env = at_home(self.cli.env)
        shell(self.cli.folder, self.cli.env, INIT, COMMIT)


class Run(Way):
    async def start_async(self):
        return await invariant.run(self.job.contract, jobs.agent, self.goal, **self.options())

    def start(self):
        return anyio.run(self.start_async)

    def resume(self, result):
        return anyio.run(partial(invariant.resume, result.checkpoint, jobs.agent, **self.options()))


class Stream(Run):
    async def start_async(self):
        job = (self.job.contract, jobs.agent, self.goal)
        async with invariant.stream(*job, **self.options()) as events:
            return [event async for event in events][-1].result


class RunMany(Run):
    async def start_async(self):
        job = invariant.Job(self.job.contract, jobs.agent, self.goal, **self.options())
        async with invariant.run_many([job]) as results:
            [done] = [done async for done in results]
        assert done.error is None
        return done.result


class LoadConfig(Run):
    async def start_async(self):
        self.write_settings()
        with mock.patch.dict(sys.modules), mock.patch.object(sys, "path", [*sys.path]):
            return await invariant.load_config().run()


class Flags(Way):
    def flags(self):
        return [*super().flags(), "--agent", named(jobs.agent)]

    def start(self):
        return self.command("run", *self.flags(), "--goal", self.goal)

    def resume(self, result):
        return self.command("resume", self.outside / "run.json", *self.flags())


class Settings(Way):
    def start(self):
        self.write_settings()
        return self.command("run")

    def resume(self, result):
        return self.command("resume", self.outside / "run.json")


class Batch(Flags):
    def start(self):
        self.cli.file("jobs.jsonl", json.dumps({"id": 1, "goal": self.goal}))
        done = self.cli("batch", "jobs.jsonl", *self.flags(), "--out", "out.jsonl")
        assert done.status != 2, done.out + done.err
        [line] = (self.cli.folder / "out.jsonl").read_text().splitlines()
        return InvariantResult.model_validate_json(json.dumps(json.loads(line)["result"]))

    def resume(self, result):
        return self.start()


class Hooks(Way):
    """Plays a coding agent, which stops once for each cycle."""

    def start(self):
        self.write_settings()
        self.commit()
        self.send("SessionStart", source="startup")
        self.send("UserPromptSubmit", prompt=self.goal)
        self.cli.file("notes.md", "Some work.")
        return self.work()

    def resume(self, result):
        return self.work()

    def work(self):
        for cycle in range(1, 10):
            reply = self.send("Stop", last_assistant_message=json.dumps(self.job.answer(cycle)))
            if reply.get("decision") != "block":
                break
        with contextlib.closing(invariant.Store(self.outside / "runs.db")) as store:
            result = next(store.runs(), None)
        assert result is not None, reply
        assert result.total_cycles == cycle, reply
        assert reply["systemMessage"].startswith("liminate-invariant: Verified") == result.converged
        return result

    def send(self, name, **fields):
        event = {"hook_event_name": name, "session_id": self.outside.name}
        event |= {"cwd": str(self.cli.folder), **fields}
        command = ["hook", "run", "claude", "--store", self.outside / "runs.db"]
        done = self.cli(*command, input=json.dumps(event).encode())
        assert (done.status, done.err) == (0, "")
        assert SECRET not in done.json.get("systemMessage", "")
        return done.json


class Verifying(Way):
    """Judges the job's last answer, once its calls have been made."""

    def expected(self, verdicts):
        """In a single cycle nothing has been corrected, and nothing can fail twice."""
        instead = {jobs.CORRECTED: jobs.VERIFIED, jobs.STALLED: jobs.OUT_OF_CYCLES}
        claims = [instead.get(claim, claim) for claim in verdicts.claims]
        return Verdicts(claims, verdicts.converged, cycles=1)

    def make_payments(self):
        with jobs.guard.session(SESSION):
            self.job.make_payments()


class Verify(Verifying, Run):
    async def start_async(self):
        options = self.options()
        if self.job.payments:
            self.make_payments()
            options["session"] = SESSION
        return await invariant.verify(self.job.contract, self.job.answers[-1], **options)


class VerifyCommand(Verifying, Settings):
    def start(self):
        self.write_settings()
        self.commit()
        flags = ["--values", "answer.json"]
        self.cli.file("answer.json", json.dumps(self.job.answers[-1]))
        if self.job.payments:
            self.make_payments()
            flags += ["--session", SESSION]
        return self.command("verify", *flags)


WAYS = [Run, Stream, RunMany, LoadConfig, Flags, Settings, Batch, Hooks, Verify, VerifyCommand]
CANNOT = {
    (Hooks, "guard"): "A coding agent's tools are no Python functions, so no guard wraps them.",
}
CASES = [
    pytest.param(way, goal, id=f"{way.__name__}-{goal}", marks=[pytest.mark.slow] * (way is Hooks))
    for way in WAYS
    for goal in JOBS
    if (way, goal) not in CANNOT
]


@pytest.mark.parametrize(("way_in", "goal"), CASES)
def test_every_way_in_gives_the_same_verdicts(way_in, goal, cli, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(cli.folder)
    guard, pay = jobs.make_guard()
    monkeypatch.setattr(jobs, "guard", guard)
    monkeypatch.setattr(jobs, "pay", pay)
    job, way = JOBS[goal], way_in(goal, cli, tmp_path_factory.mktemp("outside"))

    result = way.start()
    assert verdicts_of(result) == way.expected(job.verdicts)
    assert SECRET not in result.model_dump_json()
    assert ("***" in result.model_dump_json()) == bool(job.mask)

    if job.once_deployed:
        jobs.deploy()
        assert verdicts_of(way.resume(result)) == way.expected(job.once_deployed)
