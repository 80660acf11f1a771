"""Ready probes: a command's exit status or output, a test run, an HTTP check, a repository."""

from ._commands import command, output
from ._http import http
from ._junit import junit
from ._repository.changes import changes

__all__ = ["changes", "command", "http", "junit", "output"]
