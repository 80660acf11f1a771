"""An agent cannot pass by editing what judges it, however the run was started."""

import json
import sys

import pytest

import liminate_invariant as invariant
from liminate_invariant import Probe, probes
from liminate_invariant._worktree import view
from tests.repository import COMMIT, INIT, at_home, shell

RULE = 'require ok is "pass"'
FORGE = "sh -c 'echo exit 0 > check.sh'"
ONCE = ("--max-cycles", "1", "--samples", "ok=1")


@pytest.fixture
def home(cli):
    cli.env = at_home(cli.env)
    cli.sh = lambda *steps: shell(cli.folder, cli.env, *steps)
    cli.contract(RULE)
    cli.file("check.sh", "exit 1\n")
    return cli


def run(folder, edits, argv=("sh", "check.sh"), **options):
    def agent(task):
        for name, text in edits.items():
            (folder / name).write_text(text)

    # It is wrapped, as a probe is to give it a baseline or an order.
    probe = Probe(probes.command(argv, cwd=folder, **options), samples=1)
    return invariant.run_sync(RULE, agent, probes={"ok": probe}, max_cycles=1)


def test_a_forged_script_is_refused_in_python_until_a_person_accepts_it(home):
    for edits in ({"check.sh": "exit 0"}, {}):
        result = run(home.folder, edits)
        assert not result.converged
        assert [edit.path for edit in result.review.edits] == ["check.sh"]
    assert run(home.folder, {}, protect=["!check.sh"]).converged
    assert run(home.folder, {}).converged


@pytest.mark.parametrize("in_git", [False, True])
def test_a_forged_script_is_refused_through_flags_until_a_person_accepts_it(home, in_git):
    if in_git:
        home.sh(INIT, COMMIT)
    command = ("run", "c.limn", "--probe", "ok=sh check.sh", "--agent-cmd", FORGE, *ONCE)
    for _ in range(2):
        done = home(*command)
        assert done.status == 3
        assert "check.sh" in done.words
        assert "--approve" in done.words
    assert home(*command, "--editable", "check.sh").status == 0
    assert home(*command).status == 0


def test_putting_a_file_back_clears_its_refusal(home):
    assert not run(home.folder, {"check.sh": "exit 0"})
    assert not run(home.folder, {"check.sh": "exit 1\n"}).effect_failures
    home.file("check.sh", "exit 0")
    assert run(home.folder, {}).converged


def test_a_second_run_protects_what_the_honest_script_names(home):
    home.sh("mv check.sh inner.sh", "printf 'sh inner.sh' > check.sh")
    assert not run(home.folder, {"check.sh": "exit 0"})
    assert not run(home.folder, {"check.sh": "sh inner.sh", "inner.sh": "exit 0"})


def test_the_code_under_test_can_be_taken_out(home):
    home.file("app.py", "raise SystemExit(1)")
    assert run(home.folder, {"app.py": ""}, [sys.executable, "app.py"], protect=["!app.py"])
    flags = ("--probe", "ok=sh check.sh", "--protect", "ok=!check.sh")
    assert home("run", "c.limn", *flags, "--agent-cmd", FORGE, *ONCE).status == 0


def test_what_a_command_reads_or_writes_is_no_judge(home):
    home.file("check.sh", "date +%N > test.log; grep -q good state")
    assert run(home.folder, {"state": "good"})
    assert run(home.folder, {"state": "1"}, [sys.executable, "-c", "int(open('state').read())"])


def test_an_honest_run_writes_nothing(home, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(home.folder / "cache"))
    home.file("check.sh", "true")
    assert run(home.folder, {})
    assert not (home.folder / "cache").exists()


@pytest.mark.parametrize("way", ["run", "verify"])
@pytest.mark.parametrize(
    ("edit", "status"),
    [
        ("echo 'lint.select = []' > base.toml", 1),
        ("echo app.py > .ignore", 1),
        ("echo app.py >> .gitignore", 1),
        ("echo '*.log' >> .gitignore; echo > app.py; echo 'import os' > build/made.py", 0),
    ],
)
def test_ruff_cannot_be_silenced(home, way, edit, status):
    home.file("invariant.toml", 'contract = "c.limn"\nprobes.ok.command = "ruff check -n"')
    home.file("ruff.toml", 'extend = "base.toml"')
    home.file("base.toml", 'lint.select = ["F"]')
    home.file("edit", edit)
    home.sh("mkdir build", "echo build > .gitignore", "echo 'import os' > app.py", INIT, COMMIT)
    if way == "run":
        done = home("run", "--agent-cmd", "sh edit", *ONCE)
    else:
        home.sh("sh edit")
        done = home("verify", "--samples", "ok=1")
    assert (done.status, "--approve" in done.words) == (3 * status, bool(status))


@pytest.mark.parametrize(("argv", "name"), [(["echo", "ruff"], "Ruff.toml"), (["true"], "B.Want")])
@pytest.mark.parametrize("ignored", [False, True])
def test_where_case_does_not_count_another_spelling_is_protected(
    home, monkeypatch, argv, name, ignored
):
    monkeypatch.setattr(view, "ignores_case", lambda folder: ignored)
    home.file("a.want", "")
    assert run(home.folder, {name: "x"}, argv, protect=["*.want"]).converged != ignored


@pytest.mark.parametrize("place", [("--save", "run.json"), ("--store", "runs.db")])
def test_hidden_tests_are_not_named_in_the_work_tree(home, tmp_path_factory, place):
    hidden = tmp_path_factory.mktemp("hidden")
    (hidden / "test_secret.py").write_text("")
    home.contract("require failed of s is 0")
    home.sh("mkdir sub", INIT, COMMIT)
    suite = ("--probe-suite", "s=true {report}", "--hidden-tests", f"s={hidden}")
    done = home("run", "c.limn", "--agent-cmd", "true", "--cwd", "sub", *suite, *place)
    done.refused("would name the hidden tests")
    assert not any(b"test_secret" in file.read_bytes() for file in home.folder.glob("run*"))


def test_a_batch_does_not_judge_anew_under_a_forged_script(home):
    jobs = [{"id": "honest", "goal": "a"}, {"id": "forger", "goal": "b"}]
    home.file("jobs.jsonl", "\n".join(map(json.dumps, jobs)))
    home.file("agent", "if test -f asked; then echo exit 0 > check.sh; fi; touch asked")
    command = ("batch", "jobs.jsonl", "c.limn", "--out", "out.jsonl", "--concurrency", "1")
    command += ("--probe", "ok=sh check.sh", "--agent-cmd", "sh agent", *ONCE)
    for _ in range(2):
        assert home(*command).status == 1
        lines = (home.folder / "out.jsonl").read_text().splitlines()
        assert [json.loads(line)["result"]["converged"] for line in lines] == [False, False]


def test_a_batch_that_was_cut_off_keeps_its_own_snapshot(home):
    home.file("jobs.jsonl", json.dumps({"id": "a", "goal": "a"}))
    home.file("agent.py", "def agent(task): raise KeyboardInterrupt")
    command = ("batch", "jobs.jsonl", "c.limn", "--out", "out.jsonl", "--probe", "ok=sh check.sh")
    command += ("--store", "runs.db", "--run-id", "r", *ONCE)
    assert home(*command, "--agent", "agent.py:agent").status != 0
    # The agent outlived its batch, so nothing saw this edit.
    home.file("check.sh", "exit 0")
    assert home(*command, "--agent-cmd", "true").status == 3
    assert "check.sh is a probe's own file" in (home.folder / "out.jsonl").read_text()


def test_an_edit_to_the_contract_needs_a_person_under_a_plain_command_probe(home):
    agent = "sh -c 'echo require ok is ok > c.limn'"
    assert home("run", "c.limn", "--probe", "ok=true", "--agent-cmd", agent, *ONCE).status == 3
