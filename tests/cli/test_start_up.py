"""A command imports only what it uses. Each test runs it in a new process."""

import json
import subprocess
import sys
from textwrap import dedent

import pytest

LISTS_MODULES = """
import atexit, json, pathlib, sys
atexit.register(lambda: pathlib.Path("modules.json").write_text(json.dumps(list(sys.modules))))
from liminate_invariant.__main__ import main
main()
"""
HEAVY = {"alembic", "jinja2", "sqlalchemy", "structlog", "tree_sitter", "z3"}


def modules_of(folder, *args):
    command = [sys.executable, "-c", LISTS_MODULES, *args]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return set(json.loads((folder / "modules.json").read_text()))


@pytest.mark.parametrize("command", ["", "run", "verify", "proxy", "runs", "runs list"])
def test_help_loads_neither_the_engine_nor_pydantic_nor_rich(tmp_path, command):
    loaded = modules_of(tmp_path, *command.split(), "--help")
    assert not loaded & {*HEAVY, "liminate", "pydantic", "rich"}


def test_a_plain_run_and_its_report_load_no_database_parser_or_solver(tmp_path):
    (tmp_path / "c.limn").write_text("require x is above 1\n")
    (tmp_path / "mine.py").write_text("def agent(task):\n    return {'x': 2}\n")
    run = modules_of(tmp_path, "run", "c.limn", "--agent", "mine:agent", "--save", "result.json")
    assert not run & HEAVY
    assert "liminate_invariant._cli.commands.proxy" not in run
    report = modules_of(tmp_path, "report", "result.json", "--markdown", "-")
    assert not report & {*HEAVY, "liminate_invariant._runtime"}


def test_verify_with_only_a_command_loads_no_test_runner(tmp_path):
    (tmp_path / "c.limn").write_text('require build is "pass"\n')
    settings = dedent("""\
        contract = "c.limn"
        [probes.build]
        kind = "command"
        command = "git status"
        """)
    (tmp_path / "invariant.toml").write_text(settings)
    author = ["-c", "user.name=t", "-c", "user.email=t@t.test"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "start"]):
        subprocess.run(["git", *author, *words], cwd=tmp_path, check=True)
    (tmp_path / "notes.txt").write_text("A change.\n")
    loaded = modules_of(tmp_path, "verify", "--base", "HEAD")
    assert not loaded & {*HEAVY, "liminate_invariant._runners.known"}


@pytest.mark.parametrize(("field", "may_conflict"), [("skipped", False), ("failed", True)])
def test_check_loads_the_solver_only_if_rules_may_conflict(tmp_path, field, may_conflict):
    rules = f"require failed of suite is below 3\nrequire {field} of suite is 0\n"
    (tmp_path / "c.limn").write_text(rules)
    assert ("z3" in modules_of(tmp_path, "check", "c.limn")) == may_conflict


def test_importing_the_package_leaves_the_collector_running():
    code = """
import gc, sys
states = set()
sys.addaudithook(lambda event, _: event == "import" and states.add(gc.isenabled()))
from liminate_invariant import run
assert states == {True}
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
