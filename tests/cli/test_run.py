import json

import pytest

from liminate_invariant import InvariantResult

CAP = "require amount is below 100"
BUILD = 'require build is "pass"'


def test_a_converged_run_exits_with_0_and_prints_a_table(cli):
    done = cli("run", cli.contract(CAP), "--agent-cmd", cli.saying('{"amount": 80}'))
    assert (done.status, done.remarks) == (0, "")
    assert f"1 {CAP} verified 1/1" in done.words
    assert "On the agent's word alone no probe is read on line 1" in done.words
    assert done.words.endswith("Converged: 1 of 1 claim passed (1 cycle).")


def test_a_stall_exits_with_1_and_names_its_cause(cli):
    done = cli("run", cli.contract(CAP), "--agent-cmd", cli.saying('{"amount": 120}'))
    assert done.status == 1
    assert "Line 1: claim will not converge (stalled)" in done.words
    assert done.words.endswith("Not converged: 0 of 1 claim passed (3 cycles).")


def test_the_command_gets_goal_and_feedback_on_standard_input(cli):
    agent = cli.python("""
        import sys
        prompt = sys.stdin.read()
        assert "Goal: Refund Zo\\u00eb" in prompt
        print('{"amount": %d}' % (80 if "120" in prompt else 120))
    """)
    done = cli("run", cli.contract(CAP), "--agent-cmd", agent, "--goal", "Refund Zoë", "--json")
    assert done.outcomes == [("corrected", None)]
    assert done.json["values"] == {"amount": 80}


@pytest.mark.parametrize("reply", ["b''", "b'Done! {{{'", r"b'\xff\x00'", "b'x' * 1_100_000"])
def test_any_reply_will_do_where_no_value_is_wanted(cli, reply):
    agent = cli.python(f"import sys; sys.stdout.buffer.write({reply})")
    done = cli("run", cli.contract(BUILD), "--agent-cmd", agent, "--probe", "build=true", "--json")
    assert done.outcomes == [("verified", None)]


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (r"b'r\xe9d'", "not UTF-8"),
        ("'red'.encode('utf-16-le')", "not UTF-8"),
        ("b'red' + b' ' * 1_100_000 + b'ok'", "longer than"),
    ],
)
def test_a_cut_or_garbled_reply_gives_no_value(cli, reply, problem):
    agent = cli.python(f"import sys; sys.stdout.buffer.write({reply})")
    contract = cli.contract('forbid light is "red"')
    done = cli("run", contract, "--agent-cmd", agent, "--source", "light", "--json")
    assert done.status == 1
    assert problem in done.json["history"][0]["problem"]


def test_colour_is_no_part_of_a_value(cli):
    contract, agent = cli.contract('forbid light is "red"'), cli.saying("\x1b[31mred\x1b[0m")
    done = cli("run", contract, "--agent-cmd", agent, "--source", "light", "--json")
    assert (done.status, done.json["values"]) == (1, {"light": "red"})


def test_a_command_that_fails_is_an_agent_error_whatever_it_printed(cli):
    agent = cli.python("""import sys; print('{"amount": 1}'); sys.exit("no credit")""")
    done = cli("run", cli.contract(CAP), "--agent-cmd", agent, "--json")
    assert (done.status, done.outcomes) == (1, [("escalated", "agent_error")])
    assert "exited with status 1" in done.json["error"]["message"]
    assert "no credit" in done.json["error"]["message"]


@pytest.mark.process
def test_with_json_standard_output_holds_only_the_result(cli):
    cli.file(
        "noisy.py",
        """
        import atexit, os
        print("importing")
        atexit.register(print, "leaving")
        def agent(task):
            print("thinking")
            os.write(1, b"from C\\n")
            return {"amount": 80}
        """,
    )
    args = ("--agent", "noisy:agent", "--json", "--progress", "--save", "r.json")
    done = cli("run", cli.contract(CAP), *args)
    assert InvariantResult.model_validate_json(done.out).converged
    assert (cli.folder / "r.json").read_text() == done.out
    for noise in ("importing", "thinking", "from C", "leaving", "Cycle 1"):
        assert noise in done.err


def test_an_agent_and_a_probe_from_one_file_share_its_state(cli):
    cli.file(
        "job.py",
        """
        world = {"build": "fail"}
        async def agent(task):
            world["build"] = "pass"
        def build():
            return world["build"]
        """,
    )
    args = ("--agent", "job:agent", "--probe-python", "build=job.py:build", "--json")
    assert cli("run", cli.contract(BUILD), *args).outcomes == [("verified", None)]


def test_commands_run_in_cwd(cli):
    (cli.folder / "work").mkdir()
    cli.file("work/agent", "#!/bin/sh\ntouch made\n")
    (cli.folder / "work/agent").chmod(0o755)
    args = ("--agent-cmd", "./agent", "--probe", "build=test -f made", "--cwd", "work")
    assert cli("run", cli.contract(BUILD), *args).status == 0
    assert (cli.folder / "work/made").exists()


def test_policy_options_reach_the_loop(cli):
    args = ("--probe", "build=false", "--max-cycles", "2", "--stabilization-k", "4", "--json")
    done = cli("run", cli.contract(BUILD), "--agent-cmd", "true", *args)
    assert done.outcomes == [("escalated", "out_of_cycles")]
    assert [cycle["probe_runs"] for cycle in done.json["history"]] == [4, 4]


@pytest.mark.parametrize("values", [False, True])
def test_log_lines_hold_values_only_on_request(cli, values):
    contract = cli.contract('forbid note is "x"', 'forbid ground is "x"')
    args = ["--agent-cmd", cli.saying('{"note": "secret-1"}'), "--goal", "secret-2", "--log-json"]
    args += ["--probe-output", "ground=echo secret-3", "--json", *["--log-values"] * values]
    done = cli("run", contract, *args)
    lines = [json.loads(line) for line in done.err.splitlines()]
    assert [line["event"] for line in lines] == [
        *("run.started", "cycle.started", "agent.answered"),
        *["probe.sampled"] * 3,
        *("claim.judged", "claim.judged", "cycle.finished", "run.finished"),
    ]
    assert {line["run_id"] for line in lines} == {done.json["run_id"]}
    assert [f"secret-{n}" in done.err for n in (1, 2, 3)] == [values] * 3


AGENT = ("--agent-cmd", "touch called")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ((), "exactly one of --agent"),
        ((*AGENT, "--agent", "a:b"), "exactly one of --agent"),
        (("--agent-cmd", "no-such-program -p"), "no program 'no-such-program'"),
        (("--agent-cmd", "./c.limn"), "not an executable file"),
        (("--agent", "nowhere:agent"), "No module named 'nowhere'"),
        (("--agent", "json:lods"), "Did you mean 'loads'?"),
        (("--agent", "os:sep"), "not a function"),
        (("--agent", "quits:agent"), "cannot import quits: SystemExit"),
        (("--agent", "json:loads", "--source", "build"), "--source needs --agent-cmd"),
        ((*AGENT, "--source", "biuld"), "Did you mean 'build'?"),
        ((*AGENT, "--cwd", "nowhere"), "no folder nowhere"),
        ((*AGENT, "--max-cycles", "0"), "--max-cycles must be"),
        ((*AGENT, "--max-cycles", "many"), "--max-cycles"),
        ((*AGENT, "--timeout", "nan"), "--timeout must be"),
        ((*AGENT, "--token-budget", "100"), "reports no tokens"),
        ((*AGENT, "--jsno"), "--jsno"),
        ((*AGENT, "--log-values"), "needs --log-json"),
        ((*AGENT, "--save", "nowhere/r.json"), "no folder nowhere"),
        ((*AGENT, "--save", "./c.limn"), "this command reads it"),
        ((*AGENT, "--probe", "biuld=true"), "'build'"),
        ((*AGENT, "--probe", "true"), "takes NAME=CMD"),
        ((*AGENT, "--probe", "build=true", "--probe", "Build=true"), "two probes"),
        ((*AGENT, "--probe", "build=false || true"), "needs a shell"),
        ((*AGENT, "--probe", "build=true", "--samples", "build=0"), "at least 1"),
        ((*AGENT, "--probe", "build=true", "--independent", "biuld"), "Did you mean 'build'?"),
        ((*AGENT, "--probe-junit", "build=pytest"), "{report}"),
    ],
)
def test_bad_input_exits_with_2_before_the_agent_is_called(cli, args, cause):
    cli.file("quits.py", "raise SystemExit(0)")
    cli("run", cli.contract(BUILD), *args).refused(cause)
    assert not (cli.folder / "called").exists()


def test_the_note_on_unmeasured_lines_stays_short(cli):
    rules = [f"require amount is below {100 + number}" for number in range(40)]
    apart = [f"\nrequire amount is below {200 + number}" for number in range(30)]
    done = cli("run", cli.contract(*rules, *apart), "--agent-cmd", cli.saying('{"amount": 80}'))
    assert "on lines 1 to 40, 42, 44, 46, 48, 50, 52, 54, 56, 58 and 21 more " in done.words
