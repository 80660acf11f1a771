"""Runs the real command in a process of its own, in a temporary folder."""

import json
import os
import shlex
import subprocess
import sys
import textwrap

import pytest

_OUTSIDE = ("FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE", "PYTHONIOENCODING")


class Done:
    def __init__(self, process):
        self.status = process.returncode
        self.out = process.stdout.decode()
        self.err = process.stderr.decode()

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def words(self):
        """Standard output without its layout."""
        return " ".join(self.out.split())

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
    def __init__(self, folder):
        self.folder = folder
        self.env = {name: value for name, value in os.environ.items() if name not in _OUTSIDE}
        self.env.update(COLUMNS="120", TERM="xterm", PYTHONUTF8="1")

    def __call__(self, *args, **options):
        options.setdefault("input", b"")
        return Done(subprocess.run(**self._call(args), capture_output=True, timeout=120, **options))

    def start(self, *args, **options):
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
def cli(tmp_path):
    return Cli(tmp_path)
