"""`batch`: the loop over many jobs, from a file of jobs to JSON Lines."""

import contextlib
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..._models.errors import InputError
from ..._support.signals import run_until_stopped
from ..exits import EXIT_STATUS
from ..options.common import ProgressFlag, check_range, option
from ..options.output import LogFlags
from ..options.run import AcceptFlag, RunFlags, TrackerOption
from ..streams import reserve_stdout

_CONCURRENCY = 10
_AT_ONCE = f"Jobs at a time. Default: {_CONCURRENCY}, or 1 if a probe is a command."

JobsArgument = Annotated[
    Path,
    typer.Argument(metavar="JOBS", help="JSON Lines, a JSON list or CSV; - reads standard input."),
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
    flags: RunFlags,
    out: OutOption,
    log_flags: LogFlags,
    concurrency: ConcurrencyOption = None,
    retry: RetryFlag = False,
    accept_changes: AcceptFlag = False,
    tracker: TrackerOption = None,
    json: SummaryFlag = False,
    progress: ProgressFlag = None,
) -> int:
    """Run many jobs under one contract. Run it again to go on after a stop, or from pending.

    With a store, it also goes on with its unfinished runs there. After a kill, it first waits up to
    30 seconds for their leases to run out.

    Exits with 2 if a job could not start, else 1 if one failed, else 3 if one is pending, else 0.
    """
    from ..._reports import terminal
    from ..._reports.batch import BatchTotals, describe_batch
    from ..._reports.console import as_json, console_for
    from ..._reports.progress import show_bar
    from ..._runtime.batch_worker import BatchWorker
    from ..._runtime.jobs import read_jobs
    from ..._settings.batch import ConfiguredBatch
    from ..._settings.files import STDIN, name_of
    from ..._settings.job_files import count_jobs, read_job_file
    from ..._settings.probes import FolderTable
    from ..._storage.batch_entries import BatchEntry
    from ..._storage.journal import open_journal
    from ..._storage.writing import check_writable
    from ..overrides import run_config

    stdout = reserve_stdout()
    config = run_config(flags)
    # A command measures its folder, and could pass there on another job's work.
    measures_a_folder = any(isinstance(table, FolderTable) for table in config.probes.values())
    if concurrency is None:
        concurrency = 1 if measures_a_folder else _CONCURRENCY
    check_range("--concurrency", concurrency, 1)
    if out == STDIN:
        raise InputError("--out needs a file, from which the batch can go on.")
    jobs_file = Path("/dev/stdin") if jobs == STDIN else jobs
    check_writable(out, keep=[*config.input_files(), *config.store_files(), jobs_file])
    lines = read_job_file(jobs)
    # Absolute, since Python code may change the current folder.
    base = config.workdir()
    out = out.absolute()
    counted = jobs if jobs == STDIN else jobs.absolute()
    # As the settings have it, so that a job stays the same when the project is moved.
    folder = flags.agent.cwd
    if folder is None and config.file:
        folder = Path(os.path.relpath(base, config.file.parent))
    plan = ConfiguredBatch(config, base, {"log_values": log_flags.log_values}, tracker)
    log_flags.configure()
    log_flags.warn_of_text(plan.rules)
    totals = BatchTotals()
    display = show_bar(console_for(sys.stderr), lambda: count_jobs(counted), totals.outcomes)
    # A line for each of thousands of jobs would drown a log.
    wanted = log_flags.wants_progress(progress) and (progress or sys.stderr.isatty())
    shown = display if wanted else contextlib.nullcontext()
    differences = _no_differences if accept_changes else plan.differences
    with open_journal(out, differences) as journal, shown as show:

        def on_entry(entry: BatchEntry) -> None:
            totals.add(entry)
            if show is not None:
                show(entry)

        worker = BatchWorker(journal, plan, on_entry, log_flags.warn, retry, accept_changes)
        found = read_jobs(lines, config.goal, folder)
        run_until_stopped(lambda: worker.run_all(found, concurrency))
        totals.kept = worker.kept
        totals.replaced = worker.replaced
        totals.judged_again = worker.judged_again
        totals.unclaimed = journal.unclaimed
        if not totals.jobs:
            raise InputError(f"{name_of(jobs)} holds no job.")
    if json:
        stdout.write(as_json(totals.as_data()))
    else:
        terminal.show(console_for(stdout), describe_batch(totals))
    return EXIT_STATUS[totals.status]


def _no_differences(_: object) -> list[str]:
    return []
