"""Ready probes: a command's exit status or output, a test run, an HTTP check, a repository."""

from ._commands import command, output
from ._http import http
from ._junit import junit
from ._repository.changes import changes
from ._repository.suite import suite

__all__ = ["changes", "command", "http", "junit", "output", "suite"]
