"""Runs a test command, and reads the reports that this very run wrote."""

import glob
import re
import tempfile
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..._models.errors import OptionError
from ..._models.probing import MAX_DETAIL, OutputTooLarge, ProbeError, ending
from ..._support.calls import call
from ..._support.own_files import claim, release
from ..._support.processes import Finished, StrPath, run_command
from ..._support.text import excerpt, uncoloured
from ..._worktree.space import temporary_folder, writing_in
from . import junit_xml, retries
from .cargo_text import is_cargo_text, read_cargo_text
from .go_json import is_go_json, read_go_json
from .jest_json import is_jest_json, read_jest_json
from .junit_xml import NotAReport, ParsedReport, read_listing
from .maven_text import unfinished_modules
from .tally import Tally, report_of
from .traces import outermost_frame

PLACEHOLDER = "{report}"
_TRACES = 3
# Without this, jest-junit leaves out a test file that cannot be loaded.
_RUNNER_SETTINGS = {"JEST_JUNIT_REPORT_TEST_SUITE_ERRORS": "true"}
# The root element, after any BOM, declaration and comments. A phpunit.xml has the word too.
_REPORT_START = re.compile(
    rb"[\s\x80-\xff]*+(?>\s|<\?.*?\?>|<!--.*?-->)*+<(?:\w+:)?testsuites?\b", re.DOTALL
)
_Version = tuple[int, int, int]


@dataclass(frozen=True, slots=True)
class Results:
    """A test command that has ended, and its report."""

    report: Tally
    finished: Finished

    def check(self) -> None:
        """Raises `ProbeError`, with the runner's output, if the run proves nothing."""
        report = self.report
        if report.unloaded:
            causes = []
            for file, why in report.unloaded.items():
                causes.append(f"{file} could not be loaded:\n{why}")
            shown = excerpt("\n".join(causes), MAX_DETAIL)
            raise ProbeError(f"{shown}\n{self.detail() or ''}".rstrip())
        doubt = self.doubt()
        if doubt:
            raise ProbeError(doubt)

    def doubt(self) -> str:
        """Why the run proves nothing, with the runner's output. Empty if it does."""
        why = self._doubt()
        if not why:
            return ""
        return f"{why} {ending(self.finished)}"

    def _doubt(self) -> str | None:
        report = self.report
        status = self.finished.returncode
        if status < 0 or report.interrupted:
            return "The test run did not finish."
        if report.failed:
            return None
        if report.declares_failures:
            return "The report's totals count failures, but it lists no failing test."
        if not report.passed:
            return "Every test was skipped." if report.counts.total() else "No test was run."
        if status:
            return "The test run failed, though its report lists no failing test."
        return None

    def detail(self) -> str | None:
        """The failures, for the agent."""
        report, failing = self.report, self.report.failing
        if not report.failed:
            return None
        lines = [f"{report.failed} of {report.counts.total()} tests failed:"]
        causes = set()
        for index, case in enumerate(failing):
            if sum(map(len, lines)) > MAX_DETAIL:
                lines.append(f"... and {len(failing) - index} more.")
                break
            lines.append(f"{excerpt(case.id, 300)}: {case.message or case.outcome}")
            trace = case.trace if index < _TRACES else outermost_frame(case.trace)
            # One broken import stops many files, and its trace is worth reading once.
            cause = case.message if not case.classname and "Error" in case.message else case.id
            if trace.strip() and trace != case.message and cause not in causes:
                causes.add(cause)
                lines.append(textwrap.indent(trace, "    "))
        # "test failed" is all that Node reports of a file that it could not load.
        if not failing or any(case.message == "test failed" for case in failing):
            lines.append(f"The report does not give every cause. {ending(self.finished)}")
        return uncoloured("\n".join(lines))


def check_report(
    probe: str, argv: Sequence[str], env: Mapping[str, str], report: StrPath | None
) -> None:
    if report is None and not any(PLACEHOLDER in word for word in [*argv, *env.values()]):
        raise OptionError(
            f"{probe}() must know where the report goes. Put {{report}} in the command, as in "
            "['pytest', '--junitxml={report}'], or name the file that it writes with report=."
        )


async def run_tests(
    argv: Sequence[str],
    *,
    report: StrPath | None = None,
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
) -> Results:
    """Runs the command once. `Results.check` then says whether its report proves anything.

    `report` is a file, a folder or a glob, from `cwd`. Without it, `{report}` in an argument or a
    variable becomes a fresh path. With no readable report, `ProbeError` holds the command's output.
    """
    if report is not None:
        return await _run(argv, report, cwd, env or {})
    with writing_in(temporary_folder()):
        made = tempfile.TemporaryDirectory(prefix="invariant-", ignore_cleanup_errors=True)
    with made as fresh:
        # A command that can write to this folder is in no container, and so can load our reporter.
        retried = Path(fresh, "retried.jsonl")
        argv = retries.with_reporter(argv)
        env = {**(env or {}), retries.VARIABLE: str(retried)}
        try:
            return await _run(argv, Path(fresh, "report.xml"), cwd, env, retried)
        finally:
            release(Path(fresh))


async def _run(
    argv: Sequence[str],
    report: StrPath,
    cwd: StrPath | None,
    env: Mapping[str, str],
    retried: Path | None = None,
) -> Results:
    folder = Path(cwd or "").resolve()
    path = str(folder / report)
    stale = await call(_prepare, folder, report)
    variables = {name: text.replace(PLACEHOLDER, path) for name, text in env.items()}
    finished = await run_command(
        [word.replace(PLACEHOLDER, path) for word in argv],
        cwd=cwd,
        env=_RUNNER_SETTINGS | variables,
        merge_stderr=True,
    )
    try:
        tally = await call(_read, folder, report, stale, finished.stdout, retried)
        return Results(tally, finished)
    except OutputTooLarge:
        raise
    except ProbeError as error:
        raise ProbeError(f"{error} {ending(finished)}") from None


def _prepare(folder: Path, report: StrPath) -> set[_Version]:
    """The files that are there before the run. Only one that the user named outright is removed."""
    path = folder / report
    if path.is_file():
        # A slip in `report=` must not cost the user a file.
        start = _start(path)
        if start.strip() and not _is_report(start):
            raise ProbeError(f"{path} is not a JUnit report, so it is left alone. Check report=.")
        path.unlink(missing_ok=True)
    elif path.exists() and not path.is_dir():
        raise ProbeError(f"report= must name a file, a folder or a glob, and {path} is none.")
    return set(map(_version, _files(folder, report)))


def _is_report(start: bytes) -> bool:
    if _REPORT_START.match(start):
        return True
    return is_jest_json(start) or is_go_json(start) or is_cargo_text(start)


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(65_536).replace(b"\0", b"")


def _version(path: Path) -> _Version:
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size


def _files(folder: Path, report: StrPath) -> list[Path]:
    if (folder / report).exists():
        matches = [folder / report]
    else:
        names = glob.glob(str(report), root_dir=folder, recursive=True)
        matches = [folder / name for name in names]
    paths: list[Path] = []
    for match in matches:
        if match.is_dir():
            paths += match.rglob("*.xml")
        else:
            paths.append(match)
    return sorted({path.resolve() for path in paths if path.is_file()})


def _read(
    folder: Path, report: StrPath, stale: set[_Version], output: str, retried: Path | None
) -> Tally:
    if (folder / report).is_file():
        listings = [_listing(folder / report, folder)]
        claim(folder / report)
        if retried:
            retries.mark_retried(listings[0], retried)
    else:
        fresh = [path for path in _files(folder, report) if _version(path) not in stale]
        listings = list(_listings(fresh, folder))
    listings += unfinished_modules(uncoloured(output))
    if not listings:
        older = " Files from before the run are not counted." if stale else ""
        raise ProbeError(f"The command wrote no test report.{older}")
    return report_of(listings, uncoloured(output))


def _listing(path: Path, folder: Path) -> ParsedReport:
    start = _start(path)
    if is_go_json(start):
        return read_go_json(path)
    if is_cargo_text(start):
        return read_cargo_text(path, folder)
    if is_jest_json(start):
        return read_jest_json(path, folder)
    return read_listing(path, folder)


def _listings(paths: list[Path], folder: Path) -> Iterator[ParsedReport]:
    """Read the files that are test reports. Build tools keep logs and other XML beside them."""
    size = 0
    for path in paths:
        if path.suffix != ".xml" and not _REPORT_START.match(_start(path)):
            continue
        try:
            yield read_listing(path, folder)
        except NotAReport:
            continue
        except OutputTooLarge:
            raise
        except ProbeError as error:
            raise ProbeError(f"{path.name}: {error}") from None
        if path.suffix == ".xml":  # A link among the reports could lead to a test.
            claim(path)
        size += path.stat().st_size
        if size > junit_xml.MAX_BYTES:
            raise OutputTooLarge(f"The test reports are larger than {junit_xml.MAX_BYTES:,} bytes.")
