"""`batch`: the loop over many jobs, from JSON Lines to JSON Lines."""

import contextlib
import dataclasses
import os
import sys
from pathlib import Path
from typing import Annotated, cast

import typer

from ..._config.contract import ContractFlags
from ..._config.coverage import TrackerOption, import_tracker
from ..._config.files import STDIN, check_writable, name_of, read_lines
from ..._config.probes import ProbeFlags
from ..._config.run import AgentFlags, ProposerFlags
from ..._contract import Rules, stored_settings
from ..._models.errors import InputError
from ..._models.policy import PolicyOptions
from ..._models.result import InvariantResult
from ..._reports.terminal.batch import Totals, show_bar
from ..._reports.terminal.console import as_json, console_for
from ..._runtime.jobs import Job, Work, digest_of, read_jobs
from ..._runtime.journal import open_journal
from ..._runtime.setup import Options, Setup, prepare, prepare_resume
from ..exits import run_until_stopped
from ..options.common import ProgressFlag, check_range, option
from ..options.output import LogFlags
from ..options.policy import PolicyFlags
from ..streams import reserve_stdout

_CONCURRENCY = 10
_AT_ONCE = f"Jobs at a time. Default: {_CONCURRENCY}, or 1 if a probe is a command."

JobsArgument = Annotated[
    Path, typer.Argument(metavar="JOBS", help="JSON Lines, a job each; - reads standard input.")
]
OutOption = Annotated[
    Path, option("--out", "FILE", "A line for each job. A batch goes on from it.")
]
ConcurrencyOption = Annotated[int | None, option("--concurrency", "N", _AT_ONCE)]
RetryFlag = Annotated[
    bool, option("--retry", "", "Also resume the jobs that ended on an error or a deadline.")
]
SummaryFlag = Annotated[bool, option("--json", "", "Print the summary as JSON.", "Output")]


def batch(
    jobs: JobsArgument,
    contract_flags: ContractFlags,
    out: OutOption,
    agent_flags: AgentFlags,
    probe_flags: ProbeFlags,
    policy_flags: PolicyFlags,
    proposer_flags: ProposerFlags,
    log_flags: LogFlags,
    concurrency: ConcurrencyOption = None,
    retry: RetryFlag = False,
    tracker: TrackerOption = None,
    json: SummaryFlag = False,
    progress: ProgressFlag = None,
) -> int:
    """Run many jobs under one contract. Run it again to go on after a stop, or from pending.

    Exits with 2 if a job could not start, else 1 if one failed, else 3 if one is pending, else 0.
    """
    stdout = reserve_stdout()
    policy = policy_flags.keywords() | proposer_flags.keywords()
    agent_flags.check_budget(policy_flags.token_budget)
    # A command measures its folder, and could pass there on another job's work.
    default = 1 if probe_flags.run_commands else _CONCURRENCY
    check_range("--concurrency", at_once := default if concurrency is None else concurrency, 1)
    if out == STDIN:
        raise InputError("--out needs a file, from which the batch can go on.")
    check_writable(
        out, keep=[*contract_flags.files(), Path("/dev/stdin") if jobs == STDIN else jobs]
    )
    lines = read_lines(jobs)
    # Absolute, since Python code may change the current folder.
    base, out, counted = (
        agent_flags.folder(),
        out.absolute(),
        jobs if jobs == STDIN else jobs.absolute(),
    )
    probes = probe_flags.load(base)
    rules = contract_flags.load(list(probes))
    agent = agent_flags.load(rules, base)
    options = Options(
        narratia=proposer_flags.load(base),
        coverage=None if tracker is None else import_tracker(tracker),
        log_values=log_flags.log_values,
    )
    options.update(cast(Options, policy))
    # What would fail every job is refused once, here.
    digest = _digest(
        rules, probe_flags, prepare(rules.contract, agent, None, probes, options).state.policy
    )
    log_flags.configure()
    log_flags.warn_of_text(rules)

    def prepare_job(job: Job, earlier: InvariantResult | None) -> Setup:
        its_agent, its_probes = agent, probes
        if (cwd := base / job.cwd) != base:
            if not os.path.isdir(cwd):
                raise InputError(f'"cwd": there is no folder {job.cwd}.')
            its_agent, its_probes = agent_flags.load(rules, cwd), probe_flags.load(cwd)
        if earlier is None:
            return prepare(rules.contract, its_agent, job.goal, its_probes, options)
        checkpoint = earlier.checkpoint
        return prepare_resume(checkpoint, its_agent, its_probes, options, contract=rules.contract)

    totals = Totals()
    display = show_bar(console_for(sys.stderr), counted, totals)
    shown = display if log_flags.wants_progress(progress) else contextlib.nullcontext()
    with open_journal(out, digest) as journal, shown as show:
        work = Work(journal, totals, digest, prepare_job, retry, show)
        found = read_jobs(lines, agent_flags.goal, agent_flags.cwd)
        run_until_stopped(lambda: work.through(found, at_once))
        totals.unclaimed = journal.unclaimed
        if not totals.jobs:
            raise InputError(f"{name_of(jobs)} holds no job.")
    if json:
        stdout.write(as_json(totals.as_data()))
    else:
        totals.show(console_for(stdout))
    return totals.status


def _digest(rules: Rules, probe_flags: ProbeFlags, policy: PolicyOptions) -> str:
    """Of all that decides what `verified` means. The agent and the budgets do not."""
    contract = [rules.contract.digest, dataclasses.astuple(stored_settings(rules.contract))]
    sampling = [policy["stabilization_k"], policy["confirm_samples"], policy["flaky_threshold"]]
    return digest_of([contract, probe_flags.meaning(), sampling])
