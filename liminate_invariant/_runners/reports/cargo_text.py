"""Reads what `cargo test` prints, since a stable Rust writes no report.

Tests print into the same stream, so each list of tests must agree with the totals below it.
"""

import json
import os
import re
from collections import Counter
from pathlib import Path

from ..._models.probing import ProbeError
from ..._support.text import excerpt, tail, uncoloured
from .junit_xml import Case, ParsedReport, Suite, check_size
from .traces import MAX_TRACE, shortened, summary

BUILD = "(build)"
WHOLE = "(all tests)"
MAIN = "(main)"
"""A test program with no harness, of which only the exit status is known."""

_START = re.compile(
    rb'\A(?:\x1b\[[\d;]*m)*error\b|^\{"reason":"'
    rb"|^(?:\x1b\[[\d;]*m)* +(?:Compiling|Updating|Finished)\b",
    re.MULTILINE,
)
_PROGRAM = re.compile(r"^ +(?:Running .*? \((.+)\)|Doc-tests (\S+))$", re.MULTILINE)
_RUNNING = re.compile(r"^running (\d+) tests?$", re.MULTILINE)
_TOTALS = re.compile(
    r"^test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored; ", re.MULTILINE
)
_TEST = re.compile(r"test ([\w:#]+)(?: - should panic)? \.\.\. (ignored)?")
_DOCTEST = re.compile(r"test (.+? - .*?\(line \d+\))(?: - [a-z ]+)? \.\.\. (ignored)?")
_DOCTEST_NAME = re.compile(r"(.+?) - (.*?) ?\(line (\d+)\)")
_FAILED = re.compile(r"^error: (?:doc)?test failed, to rerun pass", re.MULTILINE)
_SAID = re.compile(r"^---- (.+) stdout ----$", re.MULTILINE)
_ERROR = re.compile(r"^error\b.*\n(?:(?!error|warning|\{| +Compiling ).+\n)*", re.MULTILINE)
# These would make the same failure read differently each time.
_FLEETING = re.compile(
    r"(?<=') \(\d+\)(?= panicked)|^stack backtrace:\n(?: .*\n)*|^note: .*RUST_BACKTRACE.*\n"
    r"|(?<=rustdoctest)\w+",
    re.MULTILINE,
)


def is_cargo_text(start: bytes) -> bool:
    return not start.lstrip().startswith(b"<") and bool(_START.search(start))


def read_cargo_text(path: Path, folder: Path) -> ParsedReport:
    check_size(path.stat().st_size)
    text = uncoloured(path.read_bytes().decode(errors="replace")).replace("\r\n", "\n")
    build, *parts = _PROGRAM.split(text)
    built, roots = _built(build, folder)
    cases = []
    if not built:
        errors = set(_ERROR.findall(build))
        causes = [error for error in errors if not error.startswith("error: could not compile")]
        # Crates are compiled side by side, and a library twice.
        trace = excerpt("\n".join(sorted(causes)) or tail(build, MAX_TRACE), 2 * MAX_TRACE)
        cases.append(Case(BUILD, "failed", trace.partition("\n")[0], trace, name=BUILD))
    elif roots and not parts:
        raise ProbeError("Cargo did not say which tests it ran. Keep its stderr, and drop --quiet.")
    for program, crate, output in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if crate:
            cases += _doctests(crate, output)
        elif os.path.basename(program) in roots:
            cases += _tests(roots[os.path.basename(program)], output)
        else:
            raise ProbeError(f"Cargo ran {excerpt(program, 200)}, which it did not say it built.")
    return ParsedReport([Suite({"name": "cargo tests"}, cases)])


def _built(output: str, folder: Path) -> tuple[bool, dict[str, str]]:
    """Whether the build went well, and the first source file of each program."""
    success, roots = None, {}
    try:
        for line in re.findall(r'^\{"reason":.*', output, re.MULTILINE):
            event = json.loads(line)
            if event["reason"] == "build-finished":
                success = event["success"] is True
            elif event.get("executable"):
                root = os.path.relpath(event["target"]["src_path"], folder)
                roots[os.path.basename(event["executable"])] = root.replace(os.sep, "/")
    except (ValueError, LookupError, TypeError) as error:
        raise ProbeError(f"Cargo's messages cannot be read: {error!r}.") from None
    if success is None:
        raise ProbeError(
            "Cargo did not report the end of a build, as it does with "
            f"--message-format=json-render-diagnostics. It said:\n{tail(output, MAX_TRACE)}\n"
        )
    return success, roots


def _tests(root: str, output: str) -> list[Case]:
    failed = bool(_FAILED.search(output))
    if _RUNNING.search(output):
        cases = _listed(output, _TEST)
        if failed and not any(case.failing for case in cases):
            cases.append(_failure(WHOLE, _last_words(output)))
    elif failed:
        cases = [_failure(MAIN, _last_words(output))]
    else:
        cases = [Case("", name=MAIN)]
    for case in cases:
        case.id = f"{root}::{case.name}"
        case.file = root
    return cases


def _doctests(crate: str, output: str) -> list[Case]:
    """Read a crate's doctests.

    They are numbered within their item, since a fix moves the lines that rustdoc names.
    """
    runs = re.split(r"^(?=running \d+ tests?$)", output, flags=re.MULTILINE)[1:]
    listed = []
    for run in runs:
        listed += _listed(run, _DOCTEST)
    named = []
    for case in listed:
        name = _DOCTEST_NAME.fullmatch(case.name)
        if name:
            named.append((name, case))
    numbers: Counter[tuple[str, str]] = Counter()
    for name, case in sorted(named, key=lambda pair: int(pair[0][3])):
        case.file = name[1].replace("\\", "/")
        item = name[2] or crate
        numbers[case.file, item] += 1
        case.name = f"{item} (example {numbers[case.file, item]})"
        case.id = f"{case.file}::{case.name}"
    cases = [case for _, case in named]
    failed = _FAILED.search(output) and not any(case.failing for case in cases)
    if failed or len(cases) < len(listed):
        cases.append(_failure(WHOLE, _last_words(output)))
        cases[-1].id = f"{crate} doctests::{WHOLE}"
    return cases


def _listed(output: str, line: re.Pattern[str]) -> list[Case]:
    running = _RUNNING.search(output)
    totals = list(_TOTALS.finditer(output))
    if not running or not totals:
        return [_failure(WHOLE, f"The tests did not finish.\n{_last_words(output)}")]
    body = output[running.end() : totals[-1].start()]
    progress, _, failures = body.partition("\nfailures:\n")
    details, _, names = failures.rpartition("\nfailures:\n")
    _, *said = _SAID.split(details)
    traces = dict(zip(said[::2], said[1::2], strict=True))
    failing = {name.strip() for name in names.splitlines() if name.strip()}
    cases = []
    for name, ignored in line.findall(progress):
        if name in failing:
            cases.append(_failure(name, traces.get(name, "")))
        elif ignored:
            cases.append(Case("", "skipped", name=name))
        else:
            cases.append(Case("", "passed", name=name))
    counts = Counter(case.outcome for case in cases)
    counted = [len(cases), counts["passed"], counts["failed"], counts["skipped"]]
    if counted != [int(number) for number in (running[1], *totals[-1].groups())]:
        raise ProbeError(
            f"Cargo's totals do not agree with its list of tests:\n{tail(output, MAX_TRACE)}\n"
        )
    return cases


def _last_words(output: str) -> str:
    return tail(_FAILED.split(output)[0].strip(), MAX_TRACE // 2)


def _failure(name: str, said: str) -> Case:
    trace = shortened(_FLEETING.sub("", said), "")
    return Case("", "failed", summary(trace), trace, name=name)
