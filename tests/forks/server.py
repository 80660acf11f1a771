"""`server.py MODULES SOCKET` loads modules once, and runs each client's command in a fork."""

import atexit
import contextlib
import gc
import importlib
import marshal
import os
import runpy
import select
import signal
import site
import socket
import subprocess
import sys
import threading
import types

import routing

# A fork does what these ask of a new Python. The server is in UTF-8 mode already.
HEEDED = ("PYTHONPATH", "PYTHONPYCACHEPREFIX", "PYTHONDONTWRITEBYTECODE", "PYTHONUTF8")


def load_pytest():
    """A run without tests makes the imports, and compiles the patterns, that every run needs."""
    import inspect

    import pytest

    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    with open("pyproject.toml", "w") as settings:
        settings.write("[tool.pytest.ini_options]\n")
    pytest.main(["--junitxml=report.xml"])
    # To show a failure, pytest has `inspect` find the file of every module, which it remembers.
    inspect.getmodule(load_pytest.__code__)


def load_judge():
    import anyio

    from liminate_invariant import probes

    # These are loaded on their first use.
    _ = probes.command, probes.suite
    anyio.run(anyio.sleep, 0)
    importlib.import_module(routing.JUDGE)
    # A fork runs it again, as `__main__`.
    del sys.modules[routing.JUDGE]
    subprocess.Popen.__init__ = routing.start_through(os.getcwd())


def load_modules(names):
    tests = os.path.dirname(routing.HERE)
    sys.path.append(os.path.dirname(tests))
    for name in names:
        importlib.import_module(name)


def wait_for_client(listener):
    readable, _, _ = select.select([listener, sys.stdin], [], [])
    if sys.stdin in readable:
        os._exit(0)


def serve(listener):
    """Returns only in a fork, with its connection to a client."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        wait_for_client(listener)
        connection, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return connection
        connection.close()


def supervise(child, connection):
    """Tell the client how the run ended. Once the client is gone, kill what is left of the run."""

    def report():
        _, status = os.waitpid(child, 0)
        with contextlib.suppress(OSError):
            connection.sendall(b"%d" % os.waitstatus_to_exitcode(status))

    threading.Thread(target=report).start()
    with contextlib.suppress(OSError):
        connection.recv(1)
    with contextlib.suppress(OSError):
        os.killpg(child, signal.SIGKILL)
    os._exit(0)


def other_settings(env):
    return {name: env[name] for name in env if name.startswith("PYTHON") and name not in HEEDED}


def hides_a_loaded_module(folder):
    if folder in sys.path or not os.path.isdir(folder):
        return False
    names = {name.partition(".")[0] for name in os.listdir(folder)}
    names.discard("sitecustomize")
    return not names.isdisjoint(sys.modules)


def become(command, env):
    """Do what Python does as it starts. Where a fork would behave otherwise, start a new Python."""
    searched = []
    if env.get("PYTHONPATH"):
        searched = [os.path.abspath(path) for path in env["PYTHONPATH"].split(os.pathsep)]
    if command[0] == "pytest":
        first, arguments = [os.path.dirname(sys.executable)], command[1:]
    elif command[1] == "-Pm":
        first, arguments = [], command[3:]
    elif command[1] in ("-m", "-c"):
        first, arguments = [os.getcwd()], command[3:]
    else:
        first, arguments = [os.path.dirname(os.path.abspath(command[1]))], command[2:]
    is_hidden = any(map(hides_a_loaded_module, first + searched))
    if is_hidden or other_settings(env) != other_settings(os.environ):
        os.execvpe(command[0], command, env)

    os.environ.clear()
    os.environ.update(env)
    sys.pycache_prefix = env.get("PYTHONPYCACHEPREFIX") or None
    sys.dont_write_bytecode = bool(env.get("PYTHONDONTWRITEBYTECODE"))
    sys.argv[1:] = arguments
    sys.path[:0] = searched
    sys.modules.pop("sitecustomize", None)
    site.execsitecustomize()
    sys.path[:0] = first
    if "_pytest" in sys.modules:
        # The product's recorder of lines listens for this import.
        sys.audit("import", "_pytest", None, sys.path, sys.meta_path, sys.path_hooks)


def run_as_main(command):
    if command[0] == "pytest":
        runpy.run_module("pytest", run_name="__main__", alter_sys=True)
    elif command[1] in ("-m", "-Pm"):
        runpy.run_module(command[2], run_name="__main__", alter_sys=True)
    elif command[1] == "-c":
        sys.argv[0] = "-c"
        sys.modules["__main__"] = types.ModuleType("__main__")
        exec(command[2], vars(sys.modules["__main__"]))
    else:
        runpy.run_path(command[1], run_name="__main__")


def run(command):
    """End as Python does, but without taking each module apart, which is slow in a fork."""
    status = 0
    try:
        run_as_main(command)
    except SystemExit as ending:
        status = ending.code
    if not isinstance(status, int) or threading.active_count() > 1:
        sys.exit(status)
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def main():
    module, listener = sys.argv[1], socket.socket(fileno=int(sys.argv[2]))
    # Our own files must not hide a project's.
    del sys.path[0], sys.modules["routing"]
    wait_for_client(listener)
    if module == routing.PYTEST:
        load_pytest()
    elif module == routing.JUDGE:
        load_judge()
    else:
        load_modules(module.split(","))
    # A fork would otherwise search these objects for garbage, and so copy their memory.
    gc.collect()
    gc.freeze()

    connection = serve(listener)
    _, streams, _, _ = socket.recv_fds(connection, 1, 3)
    with connection.makefile("rb") as request:
        command, folder, env = marshal.load(request)
    child = os.fork()
    if child:
        for stream in streams:
            os.close(stream)
        supervise(child, connection)
    connection.close()
    os.setsid()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    become(command, env)
    run(command)


main()
