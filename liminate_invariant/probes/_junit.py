"""A probe of a test run."""

from dataclasses import replace
from pathlib import Path

from .._models.probe import Probe, Reading
from .._models.validation import Count, Flag, Seconds, StrPath, validated
from .._runners.command import Command
from .._runners.known import recognise_runner
from .._runners.reports.running import Results, check_report, run_tests
from .._runners.results import STOPPED
from .._support.calls import call
from .._support.text import excerpt
from .._worktree.paths import Patterns
from ._digests import settings_of
from ._repository.pinned import protecting
from ._shared import Argv, TextsByName, words_of


@validated
def junit(
    argv: Argv,
    *,
    report: StrPath | None = None,
    cwd: StrPath | None = None,
    env: TextsByName | None = None,
    samples: Count | None = None,
    timeout: Seconds | None = None,
    independent: Flag | None = False,
    protect: Patterns | None = None,
) -> Probe:
    """A probe that runs tests and counts `tests`, `passed`, `failed`, `errors`, `skipped`, `flaky`.

    `failed` includes `errors`, and also `flaky`: tests that passed only when the runner tried
    them again. A run that proves nothing (no report, no test run, a failing exit with no failing
    test) is a probe error.

    `skipped` includes expected failures and `todo` tests. A file that cannot be imported may count
    as one failure. A test whose entry has a part that JUnit XML does not define counts as an error,
    so put data of your own in `<properties>`.

    The report may also be the JSON of Jest or Go, or Cargo's output. For jest-junit, pass
    `env={"JEST_JUNIT_OUTPUT_FILE": "{report}"}`. Keep the runner's usual output on, since the agent
    gets it when the report does not say why a run failed. Probes that run at the same time must not
    share a `report` path.

    Args:
        argv: The command and its arguments. `{report}` in one becomes a fresh path for JUnit XML.
        report: Or where the command writes: a file, which is removed before each run, or a folder
            or glob, in which only the files that the run wrote are read.
        cwd: The folder that it runs in.
        env: Variables to add to its environment. `{report}` is replaced in these too.
        samples: As for `Probe`.
        timeout: As for `Probe`.
        independent: As for `Probe`.
        protect: Patterns, as in a .gitignore, of files that it judges with, besides its scripts and
            its linter's settings. The run does not converge while one of them is changed.
            `"!app.py"` takes out a script that is the code under test.
    """
    words, variables = words_of(argv), dict(env or {})
    check_report("junit", words, variables, report)

    async def measure() -> Reading:
        results = await run_tests(words, report=report, cwd=cwd, env=variables)
        results.check()
        folder = Path(cwd or "").resolve()
        command = Command(words, variables, None, folder, "", folder)
        runner = recognise_runner(results.report, words)
        return _reading(results, stopped=await call(runner.stopped_early, results, command))

    settings = settings_of(junit, argv=words, report=report, env=variables, protect=protect)
    probe = Probe(measure, samples, timeout, independent, folder=cwd or ".")
    return protecting(probe.with_settings(settings), words, protect)


def _reading(results: Results, *, stopped: bool) -> Reading:
    report = results.report
    steady = {
        "tests": report.counts.total(),
        "passed": report.passed,
        "failed": report.failed,
        "errors": report.counts["error"],
        "skipped": report.counts["skipped"] + report.counts["expected failure"],
        "flaky": 0,
    }
    retries = report.counts["flaky"]
    value = steady | {
        "passed": report.passed - retries,
        "failed": report.failed + retries,
        "flaky": retries,
    }
    failing = tuple(excerpt(case.id, 300) for case in report.failing)
    flaky = tuple(excerpt(case.id, 300) for case in report.cases if case.outcome == "flaky")
    detail = results.detail() or ""
    if flaky:
        detail += "\n" + excerpt(f"Passed only when tried again: {', '.join(flaky)}", 1_000)
    reading = Reading(value, detail.removeprefix("\n") or None, failing, flaky)
    if retries:
        reading = replace(reading, if_steady=steady)
    if stopped:
        # The counts of such a run are too low, so no rule may pass on them.
        reading = replace(reading, veto=STOPPED)
    return reading
