"""Ready probes: a command's exit status or output, a test run, an HTTP check."""

from ._commands import command, output
from ._http import http
from ._junit import junit

__all__ = ["command", "http", "junit", "output"]
