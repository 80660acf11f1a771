"""Runs a command without a shell, with capped output, and leaves nothing of it running."""

import contextlib
import functools
import os
import signal
import subprocess
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

import anyio
import anyio.lowlevel
from anyio.abc import ByteReceiveStream, ByteSendStream, Process

from .signals import end_with_us

DEFAULT_LIMIT = 1_000_000
_GRACE = 0.5
"""Seconds that the pipes may stay open after the command has exited."""

StrPath = str | os.PathLike[str]


@dataclass(frozen=True, slots=True)
class Finished:
    returncode: int
    """Negative where a signal ended the command."""
    stdout: str
    stderr: str
    truncated: bool
    """Whether the start of `stdout` was dropped."""


_UNFINISHED: ContextVar[list[str]] = ContextVar("unfinished_output")


@contextlib.contextmanager
def unfinished_output() -> Iterator[list[str]]:
    """Collects what was printed by any command that is cancelled inside this block."""
    printed: list[str] = []
    token = _UNFINISHED.set(printed)
    try:
        yield printed
    finally:
        _UNFINISHED.reset(token)


async def run_command(
    argv: Sequence[StrPath],
    *,
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes | None = None,
    merge_stderr: bool = False,
    limit: int = DEFAULT_LIMIT,
) -> Finished:
    """Runs a command to its end, keeping the last `limit` bytes of each stream as UTF-8 text.

    `env` adds to this process's environment. A command that cannot start raises `OSError`.
    Its process group is killed on cancellation, once the command has exited, and if we are killed.
    """
    variables = dict(os.environ)
    if cwd is not None:
        # A shell sets PWD when it changes folder, and some programs trust it over the real one.
        variables["PWD"] = os.path.realpath(cwd)
    variables.update(env or {})
    input_source = subprocess.DEVNULL if stdin is None else subprocess.PIPE
    error_target = subprocess.STDOUT if merge_stderr else subprocess.PIPE
    start = functools.partial(
        anyio.open_process,
        [os.fsdecode(word) for word in argv],
        stdin=input_source,
        stderr=error_target,
        cwd=cwd,
        env=variables,
        start_new_session=True,
    )
    outcomes: list[Finished | Exception] = []

    async def supervise() -> None:
        try:
            outcomes.append(await _run(start, stdin, limit))
        except Exception as error:  # Raised below, without an exception group around it.
            outcomes.append(error)

    # In a task of its own, because asyncio's Task.cancel() goes through a shield in the caller's.
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(supervise)
    await anyio.lowlevel.checkpoint_if_cancelled()
    outcome = outcomes.pop()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


async def _run(
    start: Callable[[], Awaitable[Process]], stdin: bytes | None, limit: int
) -> Finished:
    out, err = _Tail(limit), _Tail(limit)
    await anyio.lowlevel.checkpoint_if_cancelled()
    # Cancelled half-way, a start would leave us a process without its id.
    with anyio.CancelScope(shield=True):
        process = await start()
    try:
        with end_with_us(-process.pid, "KILL"):
            returncode = await _converse(process, stdin, out, err)
    except anyio.get_cancelled_exc_class():
        _UNFINISHED.get([]).extend((out.text(), err.text()))
        raise
    finally:
        _kill_group(process)
        with anyio.move_on_after(10 * _GRACE, shield=True):
            await process.aclose()
    return Finished(returncode, out.text(), err.text(), out.truncated)


class _Tail:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.kept = bytearray()
        self.truncated = False
        self.ended = anyio.Event()

    async def drain(self, stream: ByteReceiveStream | None) -> None:
        if stream is not None:
            async for chunk in stream:
                self.kept += chunk
                excess = len(self.kept) - self.limit
                if excess > 0:
                    del self.kept[:excess]
                    self.truncated = True
        self.ended.set()

    def text(self) -> str:
        return self.kept.decode("utf-8-sig", "replace")


async def _converse(process: Process, stdin: bytes | None, out: _Tail, err: _Tail) -> int:
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(out.drain, process.stdout)
        tasks.start_soon(err.drain, process.stderr)
        if stdin is not None and process.stdin is not None:
            tasks.start_soon(_feed, process.stdin, stdin)
        while process.returncode is None:
            # With older anyio on asyncio, wait() also waits for whoever holds the pipes.
            with anyio.move_on_after(_GRACE):
                await process.wait()
        returncode = process.returncode
        # A child such as `tee` gets time to finish. One that left the group is not waited for.
        if not await _drained(out, err):
            _kill_group(process)
            await _drained(out, err)
        tasks.cancel_scope.cancel()
    return returncode


async def _drained(*tails: _Tail) -> bool:
    # In steps, so that one stall of the event loop cannot use up the time with output unread.
    for _ in range(10):
        with anyio.move_on_after(_GRACE / 10):
            for tail in tails:
                await tail.ended.wait()
            return True
    return False


async def _feed(stream: ByteSendStream, data: bytes) -> None:
    # A command is free not to read its input.
    with contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
        await stream.send(data)
        await stream.aclose()


def _kill_group(process: Process) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
