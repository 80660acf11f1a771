"""Saves the imports of a Python process that a test starts, where start-up is not the point.

`[*forked_python("sqlalchemy"), "-c", code]` is a command that does what `python -c code` does, in a
fork of a process that has imported SQLAlchemy already. It may also be given a script, or `-m`.

Any signal that is sent to the command kills the fork, a moment later. So a test of how a program
takes a signal starts `sys.executable`, and so does a test of what a program imports.
"""

import atexit
import contextlib
import functools
import os
import socket
import subprocess
import sys
import tempfile

HERE = os.path.dirname(__file__)
# Besides the libraries, this module loads what a first run loads.
PACKAGE = "tests.forks.first_run"

_servers = contextlib.ExitStack()
atexit.register(_servers.close)
_usual_environment = dict(os.environ)


@functools.cache
def forked_python(*modules):
    """Each list of modules gets a server, which ends with this process."""
    # A path under `tmp_path` may be too long for a socket.
    folder = _servers.enter_context(tempfile.TemporaryDirectory())
    address = os.path.join(folder, "python")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        arguments = [",".join(modules), str(listener.fileno())]
        server = subprocess.Popen(
            [sys.executable, "-Xutf8", os.path.join(HERE, "server.py"), *arguments],
            cwd=folder,
            env=_usual_environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
        )
    _servers.callback(server.wait)
    _servers.callback(server.stdin.close)
    _servers.callback(server.kill)
    return (sys.executable, "-IS", os.path.join(HERE, "client.py"), address, sys.executable)


def with_package():
    """For a program that runs an agent, opens a store or is our command."""
    return forked_python(PACKAGE)


def with_temporal():
    return forked_python(PACKAGE, "liminate_invariant.temporal")
