import os
import signal
import subprocess
import sys
import sysconfig
import time
from importlib.metadata import version
from pathlib import Path

import pytest

BUILD = 'require build is "pass"'


@pytest.mark.process
def test_the_installed_command_prints_its_version():
    program = Path(sysconfig.get_path("scripts"), "liminate-invariant")
    printed = subprocess.check_output([program, "--version"], text=True)
    assert printed == f"liminate-invariant {version('liminate-invariant')}\n"


@pytest.mark.parametrize(
    ("command", "shown"),
    [((), "check"), (("run",), "to {report}"), (("check",), "NAME[=KIND]")],
)
def test_help(cli, command, shown):
    cli.env["COLUMNS"] = "200"
    done = cli(*command, "--help")
    assert done.status == 0
    assert shown in done.out


def test_no_command_is_bad_input(cli):
    cli().refused("--help")


@pytest.mark.process
def test_the_library_runs_without_typer_and_rich():
    code = """
import sys
sys.modules.update(typer=None, rich=None)
import liminate_invariant as invariant, liminate_invariant.probes, liminate_invariant.testing
print(invariant.run_sync("require x is above 1", lambda task: {"x": 2}).converged)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.process
def test_a_signal_ends_the_run_and_its_commands(cli, number):
    agent = cli.python("""
        import os, time
        with open("new", "w") as file: file.write(str(os.getpid()))
        os.rename("new", "pid")
        time.sleep(60)
    """)
    args = ("run", cli.contract(BUILD), "--agent-cmd", agent)
    # A test run in the background inherits an ignored SIGINT, which the command would respect.
    before = signal.signal(number, lambda *_: None)
    process = cli.start(*args, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    signal.signal(number, before)
    while not (cli.folder / "pid").exists() and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(number)
    assert process.communicate() == ("", f"Cycle 1\nstopped by {number.name}\n")
    assert process.returncode == 128 + number
    with pytest.raises(ProcessLookupError):
        os.kill(int((cli.folder / "pid").read_text()), 0)


@pytest.mark.process
def test_a_python_probe_that_hangs_does_not_block_the_exit(cli):
    cli.file("hang.py", "import threading\ndef probe(): threading.Event().wait()\n")
    args = ("--probe-python", "build=hang:probe", "--probe-timeout", "build=0.1", "--json")
    done = cli("run", cli.contract(BUILD), "--agent-cmd", "true", *args)
    assert (done.status, done.outcomes) == (1, [("escalated", "probe_error")])


@pytest.mark.process
def test_help_loads_nothing_that_only_a_command_needs(cli):
    cli.env["PYTHONPROFILEIMPORTTIME"] = "1"
    loaded = {line.split()[-1] for line in cli("run", "--help").err.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"liminate", "liminate_coverage", "anyio", "rich.console", "structlog"}
