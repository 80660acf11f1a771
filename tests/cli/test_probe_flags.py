import http.server
import shlex
import subprocess
import sys
import threading
from textwrap import dedent

import pytest

IDLE = ("--agent-cmd", "true", "--json")
BUILD = 'require build is "pass"'


def test_output_and_json_probes(cli):
    contract = cli.contract('require branch is "main"', "require coverage of suite is above 85")
    suite = cli.saying('{"coverage": 91}')
    args = ("--probe-output", "branch=echo main", "--probe-json", f"suite={suite}")
    done = cli("run", contract, *IDLE, *args, "--samples", "Suite=2", "--independent", "branch")
    assert done.status == 0
    assert [claim["samples"] for claim in done.json["claims"]] == [3, 2]
    assert done.json["values"] == {"branch": "main", "suite": {"coverage": 91}}


@pytest.mark.parametrize(
    ("target", "extra"), [("{report}", ()), ("out.xml", ("--junit-report", "suite=out.xml"))]
)
def test_a_junit_probe_really_runs_pytest(cli, target, extra):
    cli.file("test_it.py", "def test_good(): pass\ndef test_bad(): assert 1 == 2\n")
    cli.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    command = shlex.join([sys.executable, "-m", "pytest", f"--junitxml={target}"])
    args = ("--probe-junit", f"suite={command}", *extra, "--samples", "suite=1")
    done = cli("run", cli.contract("require failed of suite is 0"), *IDLE, *args, "--max-cycles=1")
    assert (done.status, done.json["values"]["suite"]["failed"]) == (1, 1)
    assert "test_bad" in done.json["history"][0]["failures"][0]["detail"]


class Health(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path == "/health?deep=1" else 503)
        self.end_headers()

    def log_message(self, *args):
        pass


def test_an_http_probe(cli):
    pytest.importorskip("httpx")
    cli.env = {name: value for name, value in cli.env.items() if "proxy" not in name.lower()}
    contract = cli.contract('require api is "pass"', 'require web is "pass"')
    with http.server.HTTPServer(("127.0.0.1", 0), Health) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        args = ("--probe-http", f"api={url}/health?deep=1", "--probe-http", f"web={url}/")
        try:
            done = cli("run", contract, *IDLE, *args, "--max-cycles=1")
        finally:
            server.shutdown()
    assert done.json["values"] == {"api": "pass", "web": "fail"}


@pytest.mark.parametrize(
    "args",
    [("--probe", "build=./absent"), ("--probe", "build=sleep 600", "--probe-timeout", "build=0.1")],
)
def test_a_probe_that_measures_nothing_is_a_probe_error(cli, args):
    done = cli("run", cli.contract(BUILD), *IDLE, *args)
    assert (done.status, done.outcomes) == (1, [("escalated", "probe_error")])


def test_no_shell_sees_a_command(cli):
    probe = "said=echo '$(touch hit); a | b * ~'"
    done = cli("run", cli.contract('forbid said is "x"'), *IDLE, "--probe-output", probe)
    assert done.json["values"] == {"said": "$(touch hit); a | b * ~"}
    assert not (cli.folder / "hit").exists()


def test_a_baseline_is_measured_or_refused(cli):
    contract = cli.contract("require size is not above size-before")
    cli.file("size", "3")
    args = (contract, "--probe-json", "size=cat size", "--max-cycles=1", "--json")
    vouching = cli("run", *args, "--agent-cmd", cli.saying('{"size-before": 9}'))
    vouching.refused("would vouch for its own baseline", "--baseline")
    grow = ("--agent-cmd", "sh -c 'echo 4 > size'", "--baseline", "size", "--strict")
    done = cli("run", *args, *grow)
    assert (done.status, done.json["values"]) == (1, {"size": 4, "size-before": 3})
    cli.file(
        "invariant.toml",
        dedent('''\
            contract = "c.limn"
            [probes.size]
            kind = "json"
            command = "ls"'''),
    )
    cli("check").refused("baseline = true under [probes.size]")
    assert cli("check", "--baseline", "size").status == 0


def test_check_says_what_a_pass_rate_costs(cli):
    args = (cli.contract(BUILD), "--probe", "build=true", "--confidence", "build=0.6")
    cli("check", *args).refused("--confidence build", "needs a pass_rate")
    args += ("--pass-rate", "build=0.5")
    samples = cli("run", *args, *IDLE).json["claims"][0]["samples"]
    assert f"60% confidence takes {samples} samples in cycle 1" in cli("check", *args).words


def test_a_probes_statuses_variables_and_script(cli):
    cli.file("lint.sh", 'echo "$FOUND"; exit 1')
    args = (cli.contract("require found is 2"), "--probe-json", "found=sh lint.sh", "--json")
    args += ("--probe-env", "found=FOUND=2", "--max-cycles=1")
    assert cli("run", *args, *IDLE).status == 1
    args += ("--accept-status", "found=1", "--protect", "found=lint.sh")
    assert cli("run", *args, *IDLE).status == 0
    assert cli("run", *args, "--agent-cmd", "sh -c 'echo echo 2 > lint.sh'").status == 3


@pytest.fixture
def repository(cli):
    cli.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    cli.file("test_it.py", "def test_it(): assert 1 == 2\n")
    cli.contract("require failed of suite is 0", "require outside of diff is 0")
    command = shlex.join([sys.executable, "-m", "pytest", "--junitxml={report}"])
    subprocess.run(["git", "init", "-q"], cwd=cli.folder, check=True)
    return ("c.limn", "--probe-suite", f"suite={command}", "--probe-changes", "diff")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "statuses"),
    [
        ((), ["escalated", "escalated"]),
        (("--editable", "test_it.py", "--allow", "diff=test_*"), ["verified", "verified"]),
        (("--quarantine", "suite=test_it.py"), ["verified", "escalated"]),
    ],
)
def test_suite_and_changes(cli, repository, flags, statuses):
    agent = cli.python("open('test_it.py', 'w').write('def test_it(): pass')")
    done = cli("run", *repository, *flags, "--agent-cmd", agent, "--max-cycles=1", "--json")
    assert [status for status, _ in done.outcomes] == statuses


def test_the_settings_file_is_one_of_the_judges_own(cli, repository):
    cli.contract("require files of diff is below 5")
    cli.file("invariant.toml", 'contract = "c.limn"\nprobes.diff.kind = "changes"\n')
    assert cli("run", *IDLE).status == 0
    done = cli("run", "--agent-cmd", "sh -c 'echo >> invariant.toml'", "--max-cycles=1")
    assert (done.status, "invariant.toml" in done.out) == (3, True)
    cli("run", *IDLE, "--editable", "x").refused("--editable needs a", "--probe-suite")
    assert "nowhere" in cli("run", *IDLE, "--base", "nowhere").json["error"]["message"]
