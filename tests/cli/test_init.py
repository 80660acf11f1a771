# ruff: noqa: E501 - a case reads best on one line
import json
import tomllib

import pytest

from tests.repository import CODE, COMMIT, INIT, TEST, at_home, shell


@pytest.fixture
def repo(cli):
    cli.env = at_home(cli.env)
    cli.sh = lambda *steps: shell(cli.folder, cli.env, *steps)
    cli.sh(INIT)
    return cli


def written(repo):
    done = repo("init")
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
        ({"scripts": {"test": "node --experimental-vm-modules node_modules/jest/bin/jest.js"}}, "'NODE_OPTIONS': '--experimental", "jest.js"),
    ],
)  # fmt: skip
def test_a_script_keeps_its_own_arguments(repo, package, has, lacks):
    repo.file("package.json", json.dumps(package).encode("utf-8-sig"))
    suite = written(repo)["suite"]
    command = f"{' '.join(suite['command'])} {suite.get('env')}"
    assert (has in command, lacks in command) == (True, False)


def test_each_language_gets_a_suite(repo):
    repo.sh("echo 'module m' > go.mod", "echo '[pytest]' > tox.ini")
    assert list(written(repo)) == ["suite", "go-suite", "diff"]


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
    assert (done.status, "adds" in done.out) == (1, True)
