"""Decides which commands a server runs, and starts its client in their place."""

import os
import shutil
import subprocess
import sys

HERE = os.path.dirname(__file__)
PYTEST = "pytest"
JUDGE = "liminate_invariant._hooks.judging"

_start = subprocess.Popen.__init__


def address_of(module, folder):
    return os.path.join(folder, module.rpartition(".")[2])


def start_through(folder):
    """Makes a replacement for `Popen.__init__`, which uses the servers in this folder."""

    def start(process, args, *more, **options):
        module = _served_module(args, options.get("env") or os.environ)
        if module:
            client = os.path.join(HERE, "client.py")
            args = [sys.executable, "-IS", client, address_of(module, folder), *args]
        _start(process, args, *more, **options)

    return start


def _served_module(args, env):
    if not isinstance(args, list | tuple):
        return None
    if list(args[1:3]) == ["-Pm", JUDGE]:
        return JUDGE
    if args[0] == "pytest" or list(args[1:3]) == ["-m", PYTEST]:
        # The project may have a Python of its own.
        program = shutil.which(args[0], path=env.get("PATH"))
        if program and os.path.dirname(program) == os.path.dirname(sys.executable):
            return PYTEST
    return None
