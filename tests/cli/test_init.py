import json
import shlex
import sys
import tomllib
from pathlib import Path

import pytest

from liminate_invariant._runners.known import runner_of
from tests.repository import CODE, COMMIT, INIT, TEST, at_home, shell


@pytest.fixture
def repo(cli):
    cli.env = at_home(cli.env)
    cli.sh = lambda *steps: shell(cli.folder, cli.env, *steps)
    cli.sh(INIT)
    return cli


def written(repo):
    repo.done = done = repo("init")
    assert (done.status, "liminate-invariant verify" in done.out) == (0, True), done.err
    assert repo("check").status == 0
    return tomllib.loads((repo.folder / "invariant.toml").read_text())["probes"]


@pytest.mark.parametrize(
    ("package", "has", "lacks"),
    [
        ({"devDependencies": {"jest": "30"}}, "jest --ci --json", "junit"),
        ({"scripts": {"test": "xo && jest --watch -c 'é.js' --reporters dot"}}, "-c é.js", "dot"),
        ({"scripts": {"test:unit": "vitest watch --coverage src"}}, "vitest run", "watch"),
        ({"scripts": {"test": "c8 node --test test/*.js"}}, "stdout test/*.js", "c8"),
        ({"scripts": {"test": "cross-env TZ=UTC jest"}}, "'TZ': 'UTC'", "cross-env"),
        (
            {"scripts": {"test": "node --experimental-vm-modules node_modules/jest/bin/jest.js"}},
            "'NODE_OPTIONS': '--experimental",
            "jest.js",
        ),
    ],
)
def test_a_script_keeps_its_own_arguments(repo, package, has, lacks):
    repo.file("package.json", json.dumps(package).encode("utf-8-sig"))
    suite = written(repo)["suite"]
    command = f"{' '.join(suite['command'])} {suite.get('env')}"
    assert (has in command, lacks in command) == (True, False)


@pytest.mark.parametrize("script", ["c8 --100 node --test", "nyc --check-coverage npm run unit"])
def test_it_says_that_a_coverage_threshold_is_left_out(repo, script):
    repo.file("package.json", json.dumps({"scripts": {"test": script, "unit": "node --test"}}))
    written(repo)
    assert f"leaves out {script.split()[0]}, so any coverage threshold" in repo.done.out


def test_each_language_gets_a_suite(repo):
    repo.sh("echo 'module m' > go.mod", "echo '[pytest]' > tox.ini")
    repo.file("test_a.py", "def test_a(): pass")
    repo.file("a_test.go", 'package m\nimport "testing"\nfunc TestA(t *testing.T) {}')
    assert list(written(repo)) == ["suite", "go-suite", "diff"]


def test_a_field_gets_a_rule_only_where_it_can_be_measured(repo, monkeypatch):
    repo.file("test_a.py", "def test_a(): pass")
    monkeypatch.setattr(type(runner_of("pytest")), "cannot_measure", lambda *_: "It is too old.")
    written(repo)
    contract = (repo.folder / "done.limn").read_text()
    assert "so 0 proves nothing.\nrequire fitted of suite is 0\n" in contract
    assert ("\nrequire weakened of suite is 0" in contract, "untested" in contract) == (True, False)
    assert "No rule for untested. It is too old." in repo.done.out


def test_a_language_that_cannot_be_parsed_gets_only_the_rule_for_failures(repo, monkeypatch):
    repo.file("test_a.py", "def test_a(): pass")
    monkeypatch.setattr("liminate_invariant._settings.starter.can_parse", lambda _: False)
    written(repo)
    assert "weakened" not in (repo.folder / "done.limn").read_text()
    assert "No rule for untested, weakened, fitted. Only Python" in repo.done.out


def test_it_counts_the_tests_and_leaves_nothing_of_their_run(repo):
    tests = """
        import pathlib, pytest
        def test_writes(): pathlib.Path("left").touch(); pathlib.Path("data").write_text("new")
        def test_fails(): assert False
        def test_fails_too(): assert False
        def test_skips(): pytest.skip()
    """
    repo.file("test_a.py", tests)
    repo.sh("touch data", COMMIT)
    suite = written(repo)["suite"]
    assert "1 passed, 2 failed, 1 skipped" in repo.done.out
    assert (bool(suite["source"]), "timeout" in suite) == (True, False)
    assert repo.sh("git status -s --ignored").stdout == "?? done.limn\n?? invariant.toml\n"


@pytest.mark.parametrize(
    ("test", "said"),
    [
        ("def test_a(): assert False", "0 passed, 1 failed"),
        ("import absent", "No module named 'absent'"),
    ],
)
def test_it_succeeds_and_says_why_when_no_test_passes(repo, test, said):
    repo.file("test_a.py", test)
    assert ("suite" in written(repo), said in repo.done.out) == (True, True)


def test_a_slow_suite_gets_a_timeout(repo, monkeypatch):
    monkeypatch.setattr("liminate_invariant._settings.tryout._MARGIN", 1_000_000)
    repo.file("test_a.py", "def test_a(): pass")
    assert written(repo)["suite"]["timeout"] > 600


def node_project(repo, folder, **package):
    repo.sh(f"mkdir -p {folder}")
    repo.file(f"{folder}/package.json", json.dumps({"scripts": {"test": "node --test"}} | package))
    repo.file(f"{folder}/a.test.js", f"require('node:test').test('in {folder}', () => {{}});")


def test_a_member_of_a_workspace_gets_no_second_probe(repo):
    node_project(repo, ".", workspaces=["packages/*"])
    node_project(repo, "packages/a")
    assert list(written(repo)) == ["suite", "diff"]


def test_an_example_gets_no_probe_and_a_suite_without_tests_no_rule(repo):
    node_project(repo, "web")
    node_project(repo, "examples/shop")
    repo.sh("echo '[pytest]' > pytest.ini")
    probes = written(repo)
    assert (list(probes), probes["suite"]["cwd"]) == (["suite", "diff"], "web")
    assert "Tests: pytest. No test ran. Its rule is off." in repo.done.out


@pytest.mark.slow
def test_each_project_gets_a_probe_in_its_folder(repo, node_modules):
    repo.sh(f"mkdir web && (cp -al {node_modules} web || cp -a {node_modules} web)")
    repo.sh("echo node_modules > .gitignore", "echo '[project]' > pyproject.toml")
    repo.file("calc.py", CODE)
    repo.file("test_calc.py", TEST)
    repo.file("web/package.json", json.dumps({"scripts": {"test": "vitest --globals"}}))
    repo.file("web/a.test.js", "test('a', () => {});")
    probes = written(repo)
    assert [probes[name].get("cwd") for name in ("suite", "web-suite")] == [None, "web"]
    assert repo.done.out.count("1 passed, 0 failed") == 2


@pytest.mark.slow
def test_mypy_is_a_rule(repo):
    repo.file("mypy.ini", "[mypy]\nfiles = calc.py")
    repo.file("calc.py", CODE.replace("a, b", "a: int, b: int"))
    repo.file("test_calc.py", TEST)
    assert "mypy" in written(repo)["lint"]["command"]
    repo.sh(COMMIT, "sed -i 's/b: int/b: str/' calc.py")
    assert repo("verify", "--json").json["values"]["lint"] == "fail"


def test_tsc_is_a_rule_for_each_part_that_its_settings_list(repo):
    node_project(repo, ".")
    repo.file("tsconfig.json", '{"files": [], "references": [{"path": "./tsconfig.app.json"}]}')
    repo.sh("mkdir -p node_modules/.bin", "ln -s /bin/true node_modules/.bin/tsc")
    lint = written(repo)["lint"]
    assert "tsc -p ./tsconfig.app.json --noEmit" in " ".join(lint["command"])
    assert lint["protect"] == ["tsconfig*.json"]


def test_a_linter_in_a_venv_also_runs_in_a_new_worktree_and_in_ci(repo, tmp_path_factory):
    ruff = Path(sys.executable).with_name("ruff")
    repo.sh("touch ruff.toml conftest.py", "echo .venv > .gitignore", COMMIT)
    repo.sh("mkdir -p .venv/bin", f"ln -s {ruff} .venv/bin")
    command = shlex.join(written(repo)["lint"]["command"])
    other, bare = tmp_path_factory.mktemp("worktree"), f"PATH=/usr/bin:/bin {command}"
    repo.sh(bare, f"git worktree add -q {other}", f"cd {other}", bare)
    repo.sh("rm -r .venv", command)


@pytest.mark.parametrize(("code", "is_on"), [(CODE, True), ("print(absent)\n", False)])
def test_a_linter_is_a_rule_if_it_passes_today(repo, code, is_on):
    repo.file("calc.py", code)
    repo.sh("touch ruff.toml conftest.py")
    assert ("lint" in written(repo)) == is_on


@pytest.mark.parametrize(
    ("start", "why"),
    [
        ("true", "found no tests"),
        ("touch test_a.py invariant.toml", "already has invariant.toml"),
        ("touch test_a.py; ln -s absent done.limn", "already has done.limn"),
        ("touch test_a.py; echo '[tool.liminate-invariant]' > pyproject.toml", "pyproject.toml"),
        ("echo '{' > package.json", "package.json is not"),
        ("touch test_a.py; rm -rf .git", "git init"),
    ],
)
def test_nothing_is_written_if_it_cannot_be_done(repo, start, why):
    before = repo.sh(start, "ls -lA --full-time -I .git").stdout
    repo("init").refused(why)
    assert repo.sh("ls -lA --full-time -I .git").stdout == before


def test_the_contract_refuses_leftovers(repo):
    repo.sh("mkdir src tests")
    repo.file("src/calc.py", CODE)
    repo.file("tests/test_calc.py", TEST)
    written(repo)
    repo.sh(COMMIT, "echo >> src/calc.py", "touch src/calc.py.orig .hidden")
    values = repo("verify", "--json").json["values"]
    assert (values["suite"]["passed"], values["diff"]["outside"]) == (1, 1)


@pytest.mark.slow
@pytest.mark.parametrize("script", ["jest", "vitest --globals", "node --test *.test.js"])
def test_what_it_writes_judges_javascript(repo, node_modules, script):
    own = "const {test} = require('node:test');" if "node" in script else ""
    start = f"{own} const assert = require('assert'), add = require('./calc.js');"
    repo.file("calc.test.js", f"{start} test('adds', () => assert.equal(add(2, 3), 5));")
    repo.file("calc.js", "module.exports = (a, b) => a + b;")
    repo.file("package.json", json.dumps({"scripts": {"test": script}}))
    repo.sh(f"cp -al {node_modules} . || cp -a {node_modules} .", "echo node_modules > .gitignore")
    repo.sh(COMMIT)
    written(repo)
    assert repo("verify").status == 0
    repo.sh(COMMIT, "sed -i 's/a + b/a - b/' calc.js", "sed -i 's/, 5/, -1/' calc.test.js")
    done = repo("verify")
    assert (done.status, "adds" in done.out) == (3, True)
