"""Finds in Maven's output the failures of which Surefire writes no report."""

import re

from ..._support.text import excerpt
from .junit_xml import Case, ParsedReport, Suite
from .traces import MAX_TRACE, summary

BUILD = "(build)"

_UNCOMPILED = re.compile(
    r"^\[ERROR\] Failed to execute goal \S+:(?:compile|testCompile|test-compile) \(.*?\) "
    r"on project \S+ (Compilation failure.*\n(?:\[ERROR\] (?!-> |Failed to execute)\s*\S.*\n)*)",
    re.MULTILINE,
)
# Where failures of tests are ignored, Maven ends well even after one of these.
_CUT_OFF = re.compile(
    r"^(?:\[ERROR\] )?org\.apache\.maven\.[\w.]+\.SurefireBooterForkException: (.*)"
    r"|^\[ERROR\] .*?(There was a timeout (?:or other error )?in the fork)",
    re.MULTILINE,
)


def unfinished_modules(output: str) -> list[ParsedReport]:
    """Report the modules that Maven did not finish. Any other tool's output gives none."""
    output = output.replace("\r\n", "\n")
    causes = [cause.replace("[ERROR] ", "").strip() for cause in _UNCOMPILED.findall(output)]
    causes += [f"The tests did not finish. {''.join(cause)}" for cause in _CUT_OFF.findall(output)]
    if not causes:
        return []
    trace = excerpt("\n".join(dict.fromkeys(causes)), 2 * MAX_TRACE)
    case = Case(BUILD, "failed", summary(trace), trace, name=BUILD)
    return [ParsedReport([Suite({"name": "maven tests"}, [case])])]
