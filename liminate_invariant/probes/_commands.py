"""Probes of a command's exit status and of its output."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import BeforeValidator, Field

from .._models.probe import PENDING, Probe, Reading
from .._models.probing import MAX_DETAIL, MAX_VALUE_BYTES, OutputTooLarge, ProbeError, ending
from .._models.validation import (
    Count,
    Flag,
    ReadAs,
    Seconds,
    StrPath,
    Wanted,
    one_or_more,
    validated,
    where,
)
from .._support.processes import run_command
from .._support.strict_json import BadJSON, loads
from .._support.text import Garbled, as_shown, tail, uncoloured
from .._worktree.paths import Patterns
from ._digests import settings_of
from ._repository.pinned import protecting
from ._shared import PASS_OR_FAIL, Argv, TextsByName, words_of

_ExitStatus = Annotated[int, Field(strict=True, ge=0, le=255)]
_PendingStatus = Annotated[_ExitStatus, Field(ge=1), Wanted("an exit status from 1 to 255")]
_ExitStatuses = Annotated[
    int | Sequence[int],
    ReadAs(list[_ExitStatus]),
    BeforeValidator(one_or_more),
    where(len),
    Wanted("one or more exit statuses from 0 to 255", collection=True),
]


@validated
def command(
    argv: Argv,
    *,
    pending: _PendingStatus | None = None,
    cwd: StrPath | None = None,
    env: TextsByName | None = None,
    samples: Count | None = None,
    timeout: Seconds | None = None,
    independent: Flag | None = False,
    protect: Patterns | None = None,
) -> Probe:
    """A probe that gives "pass" if the command exits with 0, and else "fail".

    The tail of its output is the detail. A command that cannot start is a probe error.

    The command's process group is killed on a timeout, on cancellation, and once the command has
    exited. A child that still has the output open first gets half a second to finish. A child that
    starts its own session is not killed. On Windows, which is untested, only the command itself is
    killed.

    Args:
        argv: The command and its arguments. No shell sees them.
        pending: The exit status by which it says that there is nothing to measure yet.
        cwd: The folder that it runs in.
        env: Variables to add to its environment.
        samples: As for `Probe`.
        timeout: As for `Probe`.
        independent: As for `Probe`.
        protect: Patterns, as in a .gitignore, of files that it judges with, besides its scripts and
            its linter's settings. The run does not converge while one of them is changed.
            `"!app.py"` takes out a script that is the code under test.
    """
    words, variables = words_of(argv), dict(env or {})

    async def measure() -> Reading:
        finished = await run_command(words, cwd=cwd, env=variables, merge_stderr=True)
        if finished.returncode == pending:
            return Reading(PENDING, ending(finished))
        value = "pass" if finished.returncode == 0 else "fail"
        return Reading(value, ending(finished))

    probe = Probe(measure, samples, timeout, independent, outcomes=PASS_OR_FAIL, folder=cwd or ".")
    settings = settings_of(command, argv=words, pending=pending, env=variables, protect=protect)
    return protecting(probe.with_settings(settings), words, protect)


@validated
def output(
    argv: Argv,
    *,
    json: Flag = False,
    status: _ExitStatuses = 0,
    cwd: StrPath | None = None,
    env: TextsByName | None = None,
    samples: Count | None = None,
    timeout: Seconds | None = None,
    independent: Flag | None = False,
    protect: Patterns | None = None,
) -> Probe:
    """A probe that gives the command's standard output, as text or read as JSON.

    Any other exit than `status`, and output that is too long or cannot be read, are probe errors.

    Text is given without colours, wiped lines or outer whitespace. It must be UTF-8, with no
    control codes that could redraw it. A command that fails and prints nothing is a probe error,
    whatever `status` allows. Its processes are ended as for `command`.

    Args:
        argv: The command and its arguments. No shell sees them.
        json: Read the output as JSON.
        status: The exit status or statuses to accept, such as `[0, 1]` for a linter.
        cwd: The folder that it runs in.
        env: Variables to add to its environment.
        samples: As for `Probe`.
        timeout: As for `Probe`.
        independent: As for `Probe`.
        protect: Patterns, as in a .gitignore, of files that it judges with, besides its scripts and
            its linter's settings. The run does not converge while one of them is changed.
            `"!app.py"` takes out a script that is the code under test.
    """
    words, variables = words_of(argv), dict(env or {})
    accepted = [status] if isinstance(status, int) else status

    async def measure() -> Reading:
        finished = await run_command(words, cwd=cwd, env=variables, limit=MAX_VALUE_BYTES)
        # A linter that crashes may exit as it does on findings, and must not pass for a clean one.
        failed_silently = finished.returncode != 0 and not finished.stdout.strip()
        if finished.returncode not in accepted or failed_silently:
            raise ProbeError(ending(finished))
        if finished.truncated:
            raise OutputTooLarge(f"The command printed more than {MAX_VALUE_BYTES:,} bytes.")
        detail = tail(uncoloured(finished.stderr).strip(), MAX_DETAIL) or None
        try:
            text = as_shown(finished.stdout).strip()
            if json:
                return Reading(loads(text), detail)
            return Reading(text, detail)
        except Garbled as why:
            raise ProbeError(f"The command's output {why}.") from None
        except BadJSON as error:
            raise ProbeError(f"The command's output is not valid JSON: {error}.") from None

    settings = settings_of(
        output, argv=words, json=json, status=accepted, env=variables, protect=protect
    )
    probe = Probe(measure, samples, timeout, independent, folder=cwd or ".")
    return protecting(probe.with_settings(settings), words, protect)
