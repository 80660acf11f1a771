"""Finds the tests that Jest or Vitest tried again, which their JUnit XML lists as plain passes."""

import json
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from ..._models.probing import ProbeError
from .junit_xml import Case, ParsedReport, Suite

VARIABLE = "INVARIANT_RETRIES"
"""It names the file in which our reporter lists those tests."""

_REPORTER = str(Path(__file__).with_name("retries.mjs"))
# Vitest's and Jest's flags for a reporter. Other runners have the same flags, so each comes with a
# text that the command must also hold.
_FLAGS = {"--reporter": "--outputFile", "--reporters": "jest-junit"}


def with_reporter(argv: Sequence[str]) -> list[str]:
    """The command with our reporter beside those that it names, also within a shell's line.

    A command that names none is left alone, since our flag would replace the reporters that the
    project's settings name.
    """
    for flag, sign in _FLAGS.items():
        if not any(sign in word for word in argv):
            continue
        ours = f"{flag}={_REPORTER}"
        for index, word in enumerate(argv):
            if word.partition("=")[0] == flag:
                return [*argv[:index], ours, *argv[index:]]
            found = re.search(rf"\s{flag}[=\s]", word)
            if found:
                line = f"{word[: found.start()]} {shlex.quote(ours)}{word[found.start() :]}"
                return [*argv[:index], line, *argv[index + 1 :]]
    return list(argv)


def mark_retried(listing: ParsedReport, record: Path) -> None:
    """Marks as flaky each test that the reporter has listed in `record`."""
    if not record.is_file():
        return
    try:
        retried = [json.loads(line) for line in dict.fromkeys(record.read_bytes().splitlines())]
    except ValueError:
        raise ProbeError("The list of the tests that were tried again cannot be read.") from None
    cases = []
    for suite in listing.suites:
        cases += suite.cases
    for file, titles in retried:
        named = [case for case in cases if _is_test(case, file, titles)]
        for case in named:
            if case.outcome == "passed":
                case.outcome = "flaky"
        if not named:  # The project's settings give its tests other names.
            name = " ".join(titles)
            listing.suites.append(Suite({}, [Case(name, "flaky", name=name)]))


def _is_test(case: Case, file: str, titles: list[str]) -> bool:
    in_file = Path(file).as_posix().endswith(Path(case.file).as_posix()) or not case.file
    return in_file and case.name in (" > ".join(titles).strip(), " ".join(titles).strip())
