"""Saves the time that pytest, and the process that judges for a hook, spend on their imports.

That is most of their time in a small project, and the tests start thousands of them. So `routing`
starts `client` in their place, which has `server` run the command in a fork of a process that has
made the imports already. The real program runs, in a process of its own.

A fork shares its hash seed and its addresses with the others, and any signal ends it at once. Where
that matters, or start-up is the point, ask for `no_forks` or mark the test `process`.
"""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile

import pytest

from tests.forks import routing


@pytest.fixture(scope="session")
def fork_servers():
    """The folder of the servers' sockets. A server ends when its standard input closes."""
    with contextlib.ExitStack() as stack:
        # A path under `tmp_path` may be too long for a socket.
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        for module in (routing.PYTEST, routing.JUDGE):
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(routing.address_of(module, folder))
                listener.listen()
                program = os.path.join(routing.HERE, "server.py")
                server = subprocess.Popen(
                    [sys.executable, "-Xutf8", program, module, str(listener.fileno())],
                    cwd=folder,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[listener.fileno()],
                )
            stack.enter_context(server)
        yield folder


@pytest.fixture
def no_forks():
    """Each command of this test starts a new Python."""


@pytest.fixture(autouse=True)
def forks(request, fork_servers):
    with pytest.MonkeyPatch.context() as patch:
        if "no_forks" not in request.fixturenames and not request.node.get_closest_marker(
            "process"
        ):
            patch.setattr(subprocess.Popen, "__init__", routing.start_through(fork_servers))
        yield
