"""The `cli` fixture, which runs the real command in a temporary folder.

Starting Python costs far more than most commands do, so `cli(...)` calls the command's `main` in
this process. A test that is about the process itself (start-up, exit, limits, encodings) is marked
`process`, and each of its calls gets a new one. So is one that needs `cli.start(...)`.
"""

import contextlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path
from unittest import mock

import pytest
import structlog

_OUTSIDE = ("FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE", "PYTHONIOENCODING")


class Done:
    def __init__(self, status, out, err):
        self.status, self.out, self.err = status, out.decode(), err.decode()

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def words(self):
        """Standard output without its layout."""
        return " ".join(self.out.split())

    @property
    def remarks(self):
        """Standard error without the lines of progress."""
        return re.sub(r"(?m)^Cycle \d.*\n(  .*\n)*\n?", "", self.err)

    @property
    def outcomes(self):
        return [(claim["status"], claim["cause"]) for claim in self.json["claims"]]

    def refused(self, *parts):
        assert (self.status, self.out) == (2, ""), self.err
        assert self.err.startswith("error: ")
        assert "Traceback" not in self.err
        for part in parts:
            assert part in self.err


class Cli:
    def __init__(self, folder, *, process):
        self.folder, self._process = folder, process
        self.env = {name: value for name, value in os.environ.items() if name not in _OUTSIDE}
        for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "GITHUB_WORKSPACE"):
            self.env.pop(name, None)
        self.env.update(COLUMNS="120", TERM="xterm", PYTHONUTF8="1")
        self._usual_settings = _interpreter_settings(self.env)

    def __call__(self, *args, input=b"", **options):
        if self._process:
            options.update(self._call(args), input=input, capture_output=True, timeout=120)
            done = subprocess.run(**options)
            return Done(done.returncode, done.stdout, done.stderr)
        if options or _interpreter_settings(self.env) != self._usual_settings:
            pytest.fail("Only a new process heeds these settings. Mark the test `process`.")
        return _call_main([os.fspath(arg) for arg in args], input, self.folder, self.env)

    def start(self, *args, **options):
        if not self._process:
            pytest.fail("This starts a new process. Mark the test `process`.")
        return subprocess.Popen(**self._call(args), stdin=subprocess.DEVNULL, **options)

    def _call(self, args):
        argv = [sys.executable, "-m", "liminate_invariant", *args]
        return {"args": argv, "cwd": self.folder, "env": self.env}

    def file(self, name, content):
        data = content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        (self.folder / name).write_bytes(data)
        return name

    def contract(self, *lines):
        return self.file("c.limn", "\n".join(lines) + "\n")

    @staticmethod
    def python(code):
        """A command, as one would type it, that runs this code."""
        return shlex.join([sys.executable, "-S", "-c", textwrap.dedent(code)])

    def saying(self, text):
        return self.python(f"print({text!a})")


@pytest.fixture
def cli(tmp_path, request):
    return Cli(tmp_path, process=request.node.get_closest_marker("process") is not None)


def _interpreter_settings(env):
    return {name: value for name, value in env.items() if name.startswith("PYTHON")}


def _call_main(args, given, folder, env):
    from liminate_invariant._cli import main

    with contextlib.ExitStack() as stack:
        stdin, out, err = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(3))
        stdin.write(given)
        stdin.seek(0)
        stack.enter_context(contextlib.chdir(folder))
        stack.enter_context(mock.patch.dict(os.environ, env, clear=True))
        stack.enter_context(_importing_from(folder))
        stack.callback(structlog.reset_defaults)
        with (
            _redirected("stdin", 0, stdin),
            _redirected("stdout", 1, out),
            _redirected("stderr", 2, err),
            pytest.raises(SystemExit) as ended,
        ):
            main(args)
        out.seek(0)
        err.seek(0)
        return Done(ended.value.code, out.read(), err.read())


@contextlib.contextmanager
def _redirected(name, descriptor, file):
    """Redirects the descriptor as well as the stream, since the command uses both."""
    original = os.dup(descriptor)
    os.dup2(file.fileno(), descriptor)
    try:
        with (
            open(descriptor, "w" if descriptor else "r", encoding="utf-8", closefd=False) as stream,
            mock.patch.object(sys, name, stream),
        ):
            yield
    finally:
        os.dup2(original, descriptor)
        os.close(original)


@contextlib.contextmanager
def _importing_from(folder):
    """Forgets the folder's modules afterwards, so that the next call imports them afresh."""
    known = set(sys.modules)
    try:
        fresh = {"path": [*sys.path], "path_hooks": [*sys.path_hooks]}
        with mock.patch.multiple(sys, **fresh, dont_write_bytecode=True):
            yield
    finally:
        sys.path_importer_cache.pop(str(folder), None)
        for name in [n for n in sys.modules.keys() - known if _lies_in(folder, sys.modules[n])]:
            del sys.modules[name]


def _lies_in(folder, module):
    spec = getattr(module, "__spec__", None)
    # A package without an __init__.py has no file.
    folders = getattr(spec, "submodule_search_locations", None) or ()
    places = [getattr(module, "__file__", None) or "", *folders]
    return any(Path(place).is_relative_to(folder) for place in places)
