import contextlib
import json
import os
import re
import subprocess

import pytest

pty = pytest.importorskip("pty")

MARKED = "[/b][red]x[/red] :smile: \x1b]0;title\x07 \x9b2J \u202e end"
SPELLED = r"[/b][red]x[/red] :smile: \x1b]0;title\x07 \x9b2J \u202e end"
ACTIVE = ("\x1b]", "\x07", "\x9b", "\u202e", "😄")
BUILD = 'require build is "pass"'


@contextlib.contextmanager
def on_terminal(cli, *args):
    """Runs the command on a terminal. Gives a function that reads up to some text, or the end."""
    ours, theirs = pty.openpty()
    seen = bytearray()

    def read(until=None):
        with contextlib.suppress(OSError):  # Linux ends a terminal's output with an error.
            while not (until and until.encode() in seen) and (chunk := os.read(ours, 4096)):
                seen.extend(chunk)
        return seen.decode(errors="replace")

    with cli.start(*args, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        try:
            yield read
        finally:
            process.terminate()
            os.close(ours)


@pytest.mark.process
def test_progress_shows_while_the_agent_works(cli):
    agent = cli.python("import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)")
    args = ("--agent-cmd", agent, "--probe", "build=true", "--timeout", "60")
    with on_terminal(cli, "run", cli.contract(BUILD), *args) as read:
        early = read(until="asking the agent")
        cli.file("go", "")
        whole = read()
    assert "Cycle 1" in early
    assert "onverged" not in early
    assert f"pass      {BUILD} (3/3)" in re.sub("\x1b\\[[0-9;]*m", "", whole)
    assert "Converged" in whole


@pytest.mark.process
def test_agents_and_probes_text_stays_text(cli):
    agent = cli.python(f"""
        import os, sys
        if os.path.exists("asked"): sys.exit({MARKED!a})
        open("asked", "w").close()
        print({json.dumps({"build": MARKED})!a})
    """)
    probe = cli.python(f"import sys; sys.exit({MARKED!a})")
    args = ("--agent-cmd", agent, "--probe", f"build={probe}")
    with on_terminal(cli, "run", cli.contract(BUILD), *args) as read:
        shown = read()
    # A probe's detail and an agent's error, which lose whole escape sequences on the way here.
    assert len(re.findall(r"\n {2,4}\[/b]\[red]x\[/red] :smile: .*\\u202e end", shown)) == 2
    assert 'the agent said "[/b][red]x[/red] :smile:' in shown
    assert [code for code in ACTIVE if code in shown] == []


@pytest.mark.parametrize("form", [(), ("--json",)])
def test_contracts_and_values_stay_text(cli, form):
    contract = cli.contract('require note is "[/b] :smile:"')
    done = cli(
        "check", contract, "--values", "-", *form, input=json.dumps({"note": MARKED}).encode()
    )
    assert done.status == 1
    assert "[/b] :smile:" in done.out
    assert "[red]x[/red]" in done.out
    assert [code for code in ACTIVE if code in done.out] == []


def test_errors_stay_text(cli):
    cli("check", cli.contract(BUILD), "--values", MARKED.replace("/", "")).refused(
        SPELLED.replace("/", "")
    )


@pytest.mark.process
def test_a_python_agents_error_stays_text(cli):
    cli.file("job.py", f"def agent(task): raise ValueError({MARKED!a})")
    with on_terminal(cli, "run", cli.contract(BUILD), "--agent", "job:agent") as read:
        shown = read()
    assert f"ValueError: {SPELLED}" in shown
    assert [code for code in ACTIVE if code in shown] == []


@pytest.mark.process
def test_a_narrow_ascii_terminal_loses_nothing(cli):
    cli.env.update(COLUMNS="40", PYTHONIOENCODING="ascii")
    done = cli("check", cli.contract('require name is "Zoë"'))
    assert (done.status, done.remarks) == (0, "")
    assert r'Claim: require name is "Zo\xeb"' in done.words


@pytest.mark.parametrize(("probe", "status"), [("true", 0), ("false", 1)])
@pytest.mark.process
def test_a_closed_pipe_does_not_change_the_status(cli, probe, status):
    reader, writer = os.pipe()
    os.close(reader)
    args = ("--agent-cmd", "true", "--probe", f"build={probe}", "--progress")
    with cli.start("run", cli.contract(BUILD), *args, stdout=writer, stderr=writer) as process:
        os.close(writer)
    assert process.returncode == status


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.process
def test_a_result_that_cannot_be_printed_is_an_error_and_is_still_saved(cli):
    args = ("--agent-cmd", "true", "--probe", "build=true", "--json", "--save", "r.json")
    with open("/dev/full", "wb") as full:
        process = cli.start("run", cli.contract(BUILD), *args, stdout=full, stderr=subprocess.PIPE)
        error = process.communicate()[1].decode()
    assert process.returncode == 2
    assert error.splitlines()[-1].startswith("error: cannot write to standard output")
    assert json.loads((cli.folder / "r.json").read_text())["converged"]


@pytest.mark.process
def test_a_batch_shows_a_bar_while_it_works(cli):
    wait = "while 'slow' in goal and not os.path.exists('go'): time.sleep(0.01)"
    agent = cli.python(f"import os, sys, time\ngoal = sys.stdin.read()\n{wait}")
    cli.file("jobs", '{"id": 1, "goal": "quick"}\n\n{"id": 2, "goal": "slow"}\n')
    args = ("--agent-cmd", agent, "--probe", "build=true", "--timeout", "60", "--out", "out")
    with on_terminal(cli, "batch", "jobs", cli.contract(BUILD), *args) as read:
        early = read(until="1 converged")
        cli.file("go", "")
        whole = read()
    assert "1/2" in early
    assert "2/2" not in early
    assert "2 jobs: 2 converged." in whole
