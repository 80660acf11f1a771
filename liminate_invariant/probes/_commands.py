"""Probes of a command's exit status and of its output."""

from collections.abc import Mapping, Sequence

from .._models.errors import OptionError
from .._models.policy import check_flag
from .._models.probe import PENDING, Probe, Reading, check_path
from .._support.processes import DEFAULT_LIMIT, StrPath, run_command
from .._support.strict_json import BadJSON, loads
from .._support.text import Garbled, as_shown, tail, uncoloured
from ._digests import settings_of
from ._repository.paths import check_patterns
from ._repository.pinned import protecting
from ._shared import MAX_DETAIL, PASS_OR_FAIL, ProbeError, check_argv, check_texts, ending


def command(
    argv: Sequence[StrPath],
    *,
    pending: int | None = None,
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
    samples: int | None = None,
    timeout: float | None = None,
    independent: bool = False,
    protect: Sequence[str] | None = None,
) -> Probe:
    """A probe that gives "pass" if the command exits with 0, and else "fail".

    The tail of its output is the detail. A command that cannot start is a probe error.

    Args:
        argv: The command and its arguments. No shell sees them.
        pending: The exit status by which it says that there is nothing to measure yet.
        cwd: The folder that it runs in.
        env: Variables to add to its environment.
        samples: As for `Probe`.
        timeout: As for `Probe`.
        independent: As for `Probe`.
        protect: Patterns, as in a .gitignore, of files that the command needs in order to judge,
            such as its script. Nothing is measured while they differ from how the run found them.
    """
    if pending is not None and (type(pending) is not int or not 1 <= pending <= 255):
        raise OptionError(f"pending must be an exit status from 1 to 255, not {pending!r}.")
    words, variables = check_argv(argv), check_texts("env", env)
    check_path("cwd", cwd)

    async def measure() -> Reading:
        finished = await run_command(words, cwd=cwd, env=variables, merge_stderr=True)
        if finished.returncode == pending:
            return Reading(PENDING, ending(finished))
        return Reading("pass" if finished.returncode == 0 else "fail", ending(finished))

    protect = check_patterns("protect", protect)
    fn = protecting(measure, protect, cwd)
    probe = Probe(fn, samples, timeout, independent, outcomes=PASS_OR_FAIL, folder=cwd or ".")
    settings = settings_of(command, argv=words, pending=pending, env=variables, protect=protect)
    return probe.with_settings(settings)


def output(
    argv: Sequence[StrPath],
    *,
    json: bool = False,
    status: int | Sequence[int] = 0,
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
    samples: int | None = None,
    timeout: float | None = None,
    independent: bool = False,
    protect: Sequence[str] | None = None,
) -> Probe:
    """A probe that gives the command's standard output, as text or read as JSON.

    Any other exit than `status`, and output that is too long or cannot be read, are probe errors.

    Args:
        argv: The command and its arguments. No shell sees them.
        json: Read the output as JSON.
        status: The exit status or statuses to accept, such as `[0, 1]` for a linter.
        cwd: The folder that it runs in.
        env: Variables to add to its environment.
        samples: As for `Probe`.
        timeout: As for `Probe`.
        independent: As for `Probe`.
        protect: Patterns, as in a .gitignore, of files that the command needs in order to judge,
            such as its script. Nothing is measured while they differ from how the run found them.
    """
    words, variables = check_argv(argv), check_texts("env", env)
    check_path("cwd", cwd)
    check_flag("json", json)
    accepted = list(status) if isinstance(status, list | tuple | set | range) else [status]
    if not accepted or not all(type(code) is int and 0 <= code <= 255 for code in accepted):
        raise OptionError(
            f"status must be one or more exit statuses from 0 to 255, not {status!r}."
        )

    async def measure() -> Reading:
        finished = await run_command(words, cwd=cwd, env=variables)
        # A linter that crashes may exit as it does on findings, and its silence is no clean bill.
        if finished.returncode not in accepted or (
            finished.returncode and not finished.stdout.strip()
        ):
            raise ProbeError(ending(finished))
        if finished.truncated:
            raise ProbeError(f"The command printed more than {DEFAULT_LIMIT:,} bytes.")
        detail = tail(uncoloured(finished.stderr).strip(), MAX_DETAIL) or None
        try:
            text = as_shown(finished.stdout).strip()
            return Reading(loads(text) if json else text, detail)
        except Garbled as why:
            raise ProbeError(f"The command's output {why}.") from None
        except BadJSON as error:
            raise ProbeError(f"The command's output is not valid JSON: {error}.") from None

    protect = check_patterns("protect", protect)
    fn = protecting(measure, protect, cwd)
    settings = settings_of(
        output, argv=words, json=json, status=accepted, env=variables, protect=protect
    )
    return Probe(fn, samples, timeout, independent, folder=cwd or ".").with_settings(settings)
