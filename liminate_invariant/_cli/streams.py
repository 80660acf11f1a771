"""Standard output and error, made safe against closed pipes, narrow encodings and stray prints."""

import io
import os
import sys
from typing import Any, TextIO

from .._models.errors import InvariantError


class OutputError(InvariantError):
    """The result could not be written."""


class _Sink(io.FileIO):
    """Drops what nobody reads any more, so that `| head` changes neither a run nor its status."""

    vital = False

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            _discard(self.fileno())
            if self.vital and not isinstance(error, BrokenPipeError):
                raise OutputError(f"cannot write to standard output: {error.strerror}") from None
            return len(data)


def open_streams() -> None:
    """Replace `sys.stdout` and `sys.stderr` for the life of the process."""
    for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
        if stream is None:  # The caller closed it.
            _discard(descriptor)
    sys.stdout = _text(1, like=sys.stdout, vital=True)
    sys.stderr = _text(2, like=sys.stderr, vital=False)


def reserve_stdout() -> TextIO:
    """The real standard output. Whatever else is written to it from now on goes to standard error.

    This is done to the descriptor, to catch C code and child processes too. It is never undone,
    because an abandoned thread or an exit handler can print after the result.
    """
    sys.stdout.flush()
    reserved = _text(os.dup(1), like=sys.stdout, vital=True)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return reserved


def _text(descriptor: int, *, like: TextIO | None, vital: bool) -> TextIO:
    sink = _Sink(descriptor, "w", closefd=False)
    sink.vital = vital
    encoding = getattr(like, "encoding", None) or "utf-8"
    return io.TextIOWrapper(
        io.BufferedWriter(sink), encoding, "backslashreplace", line_buffering=True
    )


def _discard(descriptor: int) -> None:
    nowhere = os.open(os.devnull, os.O_WRONLY)
    if nowhere != descriptor:
        os.dup2(nowhere, descriptor)
        os.close(nowhere)
