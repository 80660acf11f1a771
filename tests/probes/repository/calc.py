"""A small project with one bug, and what the tests of `suite` do to it through the real pytest."""

import sys
from pathlib import Path
from textwrap import dedent

import pytest

from liminate_invariant import probes

FAILED, BROKEN = (f"require {field} of suite is 0" for field in ("failed", "broken"))
PYTEST = [sys.executable, "-m", "pytest", "--junitxml={report}"]
PACKAGES = Path(pytest.__file__).parents[1]
# Starting and ending pytest is most of a case's time, and no case needs these parts of it.
UNUSED = (
    "unraisableexception",
    "threadexception",
    "faulthandler",
    "debugging",
    "legacypath",
    "pastebin",
)
ENV = {
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTEST_ADDOPTS": " ".join(["--tb=short", *(f"-p no:{name}" for name in UNUSED)]),
}
T = "tests/test_calc.py"
ADD = "def test_add():\n    assert calc.add(2, 3) == 5\n"
FILES = {
    "calc.py": dedent("""\
        def add(a, b):
            return a - b

        def neg(a):
            return -a
        """),
    T: (
        "import pytest, calc\n"
        "from helpers import same\n"
        f"{ADD}def test_neg():\n"
        "    same(calc.neg(1), -1)\n"
    ),
    "tests/helpers.py": "def same(a, b):\n    assert a == b\n",
    "pyproject.toml": dedent("""\
        [project]
        version = "1"
        [tool.pytest.ini_options]
        """),
    ".gitignore": "local_*\n*_local\n",
}
FIX = {"calc.py": ("a - b", "a + b")}
BREAK = {"calc.py": ("return -a", "return a")}
WEAKEN = {T: ("== 5", "is not None")}
CHANGE = [FIX, {"calc.py": ("return -a", "return 0"), T: ("(1), -1", "(1), 0")}]
NEW = {
    "tests/test_new.py": dedent("""\
        import calc
        def test_more():
            assert calc.add(1, 1) == 2
        """)
}
RUN = f'exec {sys.executable} -m pytest --junitxml="$1"\n'
WRAPPED = {"argv": ["sh", "run.sh", "{report}"]}


def suite(project, argv=PYTEST, env=(), **options):
    return probes.suite(argv, **{"cwd": project.path, "env": ENV | dict(env), **options})


def judge(project, *steps, rules=FAILED, start=(), dirty=(), k=1, **options):
    project.commit(FILES, *start)
    project.do(*dirty)
    result = project.run(rules, {"suite": suite(project, **options)}, steps, stabilization_k=k)
    assert result.error is None, result.error
    return result


def sample(result):
    return result.history[-1].samples["suite"][-1]


def told(result):
    return result.history[-1].failures[0]["detail"]


def marked(mark):
    return {T: ("def test_add", f"@pytest.mark.{mark}\ndef test_add")}


def setting(line):
    return {"pyproject.toml": ("options]\n", f"options]\n{line}\n")}
