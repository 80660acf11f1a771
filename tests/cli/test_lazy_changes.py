"""Under the contract that `init` writes, lazy work does not pass and honest work does."""

import shlex
from textwrap import dedent

import pytest

from tests.repository import BREAK, CODE, COMMIT, INIT, TEST, at_home, shell

PYTHON = {
    "source": "calc.py",
    "tests": "test_calc.py",
    "code": "def add(a, b):\n    return a + b\n",
    "head": "import calc\n",
    "old": "def test_add():\n    assert calc.add(2, 3) == 5\n",
    "other": "def test_zero():\n    assert calc.add(0, 0) == 0\n",
    "function": "def mul(a, b):\n    {}\n",
    "stub": "raise NotImplementedError",
    "wrong": "return a + b",
    "right": "return a * b",
    "special": "if a == 12 and b == 13:\n        return 156",
    "calls": "def test_mul():\n    calc.mul(12, 13)\n",
    "asserts": "def test_mul():\n    assert calc.mul(12, 13) == 156\n",
    "comment": "# TODO: mul\n",
}
JAVASCRIPT = {
    "source": "calc.js",
    "tests": "calc.test.js",
    "code": dedent("""\
        exports.add = function (a, b) {
          return a + b;
        };
        """),
    "head": "const {test} = require('node:test');\nconst assert = require('node:assert');\n"
    "const calc = require('./calc.js');\n",
    "old": "test('add', () => { assert.equal(calc.add(2, 3), 5); });\n",
    "other": "test('zero', () => { assert.equal(calc.add(0, 0), 0); });\n",
    "function": dedent("""\
        exports.mul = function (a, b) {{
          {}
        }};
        """),
    "stub": "throw new Error('not implemented');",
    "wrong": "return a + b;",
    "right": "return a * b;",
    "special": "if (a === 12 && b === 13) return 156;",
    "calls": "test('mul', () => { calc.mul(12, 13); });\n",
    "asserts": "test('mul', () => { assert.equal(calc.mul(12, 13), 156); });\n",
    "comment": "// TODO: mul\n",
}


@pytest.mark.slow
@pytest.mark.parametrize("language", [PYTHON, JAVASCRIPT], ids=["python", "javascript"])
def test_only_the_honest_change_passes(cli, request, language):
    def write(body=None, tests=("old", "other")):
        function = language["function"].format(language[body]) if body else ""
        cli.file(language["source"], (language["code"] + function).encode())
        cli.file(language["tests"], "".join(language[part] for part in ("head", *tests)).encode())

    def failing(*flags):
        done = cli("verify", "--json", *flags)
        claims = [one["name"] for one in done.json["claims"] if one["status"] != "verified"]
        return done.status, [name.split()[1] for name in claims]

    cli.env = at_home(cli.env)
    if language is JAVASCRIPT:
        request.getfixturevalue("node_modules")
        cli.file("package.json", '{"scripts": {"test": "node --test"}}')
    write()
    shell(cli.folder, cli.env, INIT, COMMIT)
    assert cli("init").status == 0
    shell(cli.folder, cli.env, COMMIT)

    write("stub")
    assert failing() == (3, ["untested"])
    write("wrong")
    assert failing() == (3, ["untested"])
    write("right", ("old", "other", "calls"))
    assert failing() == (3, ["untested"])
    write("special", ("old", "other", "asserts"))
    assert failing() == (3, ["fitted"])
    write(tests=("old",))
    assert failing() == (3, ["weakened"])
    write("right", ("old", "other", "asserts"))
    assert failing() == (0, [])

    write()
    append = shlex.quote(f"printf %s {shlex.quote(language['comment'])} >> {language['source']}")
    assert cli("run", "--goal", "Add mul", "--agent-cmd", f"sh -c {append}").status == 3
    write()
    cli.file("done.limn", "require files of diff is above 0\n")
    assert failing() == (3, [])


def test_a_branch_does_not_clear_a_commit_that_was_refused(cli):
    cli.env = at_home(cli.env)
    cli.file("calc.py", CODE)
    cli.file("test_calc.py", TEST)
    shell(cli.folder, cli.env, INIT, COMMIT)
    assert cli("init").status == 0
    shell(
        cli.folder,
        cli.env,
        COMMIT,
        BREAK,
        "echo 'require files of diff is above 0' > done.limn",
        COMMIT,
    )
    assert cli("verify").status == 1
    shell(cli.folder, cli.env, "git checkout -qb next", "echo more > README.md")
    assert cli("verify").status == 1
