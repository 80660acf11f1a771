"""A probe of a test run."""

import re
import tempfile
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from .._models.errors import OptionError
from .._models.probe import Probe, Reading, check_path
from .._support.calls import call
from .._support.processes import Finished, StrPath, run_command
from .._support.text import uncoloured
from ._junit_xml import Case, Report, read_report
from ._shared import MAX_DETAIL, ProbeError, check_argv, check_texts, ending

PLACEHOLDER = "{report}"
_TRACES = 3
# The root element, after any BOM, declaration and comments. A phpunit.xml has the word too.
_REPORT_START = re.compile(
    rb"[\s\x80-\xff]*+(?>\s|<\?.*?\?>|<!--.*?-->)*+<(?:\w+:)?testsuites?\b", re.DOTALL
)


def junit(
    argv: Sequence[StrPath],
    *,
    report: StrPath | None = None,
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
    samples: int | None = None,
    timeout: float | None = None,
    independent: bool = False,
) -> Probe:
    """A probe that runs tests and gives `tests`, `passed`, `failed`, `errors` and `skipped`.

    `failed` includes `errors`. A run that proves nothing (no report, no test run, a failing exit
    with no failing test) is a probe error.

    Args:
        argv: The command and its arguments. `{report}` in one becomes a fresh path for JUnit XML.
        report: Or the file that the command writes, which is removed before each run.
        cwd: The folder that it runs in.
        env: Variables to add to its environment.
        samples: As for `Probe`.
        timeout: As for `Probe`.
        independent: As for `Probe`.
    """
    words, variables = check_argv(argv), check_texts("env", env)
    check_path("cwd", cwd)
    check_path("report", report)
    if report is None and not any(PLACEHOLDER in word for word in words):
        raise OptionError(
            "junit() must know where the report goes. Put {report} in the command, as in "
            "['pytest', '--junitxml={report}'], or name the file that it writes with report=."
        )

    async def run_into(path: Path) -> Reading:
        filled = [word.replace(PLACEHOLDER, str(path)) for word in words]
        finished = await run_command(filled, cwd=cwd, env=variables, merge_stderr=True)
        reading: Reading = await call(_read, path, finished)
        return reading

    async def measure() -> Reading:
        if report is not None:
            path = Path(cwd or "", report).absolute()
            _remove_stale(path)
            return await run_into(path)
        with tempfile.TemporaryDirectory(prefix="invariant-", ignore_cleanup_errors=True) as folder:
            return await run_into(Path(folder, "report.xml"))

    return Probe(measure, samples, timeout, independent, folder=cwd or ".")


def _remove_stale(path: Path) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise ProbeError(f"report= must name a file, and {path} is not one.")
    with path.open("rb") as file:
        start = file.read(65_536).replace(b"\0", b"")
    # A slip in `report=` must not cost the user a file.
    if start.strip() and not _REPORT_START.match(start):
        raise ProbeError(f"{path} is not a JUnit report, so it is left alone. Check report=.")
    path.unlink(missing_ok=True)


def _read(path: Path, finished: Finished) -> Reading:
    try:
        if not path.is_file():
            raise ProbeError("The command wrote no test report.")
        report = read_report(path)
        _check_believable(report, finished.returncode)
    except ProbeError as error:
        raise ProbeError(f"{error} {ending(finished)}") from None
    counts = report.counts
    value = {
        "tests": counts.total(),
        "passed": counts["passed"],
        # With errors apart, `failed is 0` would hold for a suite that cannot even be imported.
        "failed": len(report.failing),
        "errors": counts["error"],
        "skipped": counts["skipped"],
    }
    ids = tuple(dict.fromkeys(case.id for case in report.failing))
    return Reading(value, _detail(report.failing, counts.total()), ids)


def _check_believable(report: Report, returncode: int) -> None:
    if returncode < 0 or report.interrupted:
        raise ProbeError("The test run did not finish.")
    if report.failing:
        return
    if report.declares_failures:
        raise ProbeError("The report's totals count failures, but it lists no failing test.")
    if not report.counts["passed"]:
        raise ProbeError("Every test was skipped." if report.counts else "No test was run.")
    if returncode != 0:
        raise ProbeError("The test run failed, though its report lists no failing test.")


def _detail(failing: list[Case], total: int) -> str | None:
    if not failing:
        return None
    lines = [f"{len(failing)} of {total} tests failed:"]
    for index, case in enumerate(failing):
        if sum(map(len, lines)) > MAX_DETAIL:
            lines.append(f"... and {len(failing) - index} more.")
            break
        message = " ".join((case.message or case.trace[-300:]).split())
        lines.append(f"{case.id}: {message or case.outcome}")
        if index < _TRACES and case.message and case.trace.strip():
            lines.append(textwrap.indent(case.trace.strip("\n").rstrip(), "    "))
    return uncoloured("\n".join(lines))
