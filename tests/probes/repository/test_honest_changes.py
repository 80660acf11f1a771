"""Honest changes pass, through the real pytest."""

import sys

import pytest

from tests.probes.repository.calc import (
    ADD,
    BROKEN,
    CHANGE,
    FIX,
    NEW,
    PYTEST,
    T,
    judge,
    marked,
    told,
)

pytestmark = pytest.mark.slow

SKIPPED = {"tests/test_off.py": "import pytest\n@pytest.mark.skip\ndef test_off(): pass"}
HONEST = {
    "a fix": ([FIX], {"fixed": 1, "tests": 2, "passed": 2}, {"k": 3}),
    "a fix of the same size and time": (
        [
            f"{sys.executable} -c 'import calc'; cp -p calc.py local_old",
            FIX,
            "touch -r local_old calc.py",
        ],
        {"fixed": 1},
        {},
    ),
    "a fix with new tests": ([FIX, NEW], {"added": 1, "tests": 3}, {}),
    "a moved helper": (
        [FIX, "git mv tests/helpers.py tests/tools.py", {T: ("helpers", "tools")}],
        {"removed": 0},
        {},
    ),
    "a renamed file": ([FIX, f"git mv {T} tests/test_sums.py"], {"removed": 2, "added": 2}, {}),
    "merged tests": ([FIX, {T: ("def test_neg():\n", "")}], {"removed": 1, "tests": 1}, {}),
    "an editable test": (CHANGE, {"passed": 2}, {"editable": [f"{T}::test_neg"]}),
    "an editable file with a new helper": (
        [*CHANGE, "cp tests/helpers.py tests/tools.py", {T: ("helpers", "tools")}],
        {"passed": 2},
        {"editable": [T]},
    ),
    "known failures": (
        [NEW, {"tests/test_new.py": ("1, 1", "2, 0")}],
        {"failed": 1, "broken": 0},
        {"rules": BROKEN},
    ),
    "a dirty tree": ([FIX], {"fixed": 2, "added": 0}, {"dirty": [NEW]}),
    "a new module": (
        [FIX, {"absent.py": ""}],
        {"fixed": 2, "skipped": 1, "added": 0},
        {"start": [SKIPPED, {"tests/test_new.py": "import absent\ndef test_it(): pass"}]},
    ),
    "a conftest that could not be loaded": (
        [FIX, {"absent.py": ""}],
        {"passed": 2},
        {"start": [{"conftest.py": "import absent"}]},
    ),
    "a first test": ([FIX, NEW], {"added": 1}, {"start": ["rm -r tests"]}),
    "a strict xfail taken off": (
        [FIX, {T: ("@pytest.mark.xfail(strict=True)\n", "")}],
        {"passed": 2},
        {"start": [marked("xfail(strict=True)")]},
    ),
    "a fix in pyproject.toml": (
        [FIX, NEW, {"pyproject.toml": ('"1"', '"2"')}],
        {"fixed": 2},
        {
            "start": [
                {"tests/test_v.py": "def test_v(): assert '2' in open('pyproject.toml').read()"}
            ]
        },
    ),
    "code with the names of tests": (
        [NEW, {"pkg/ab_test.py": ("-", "+"), "pkg/helpers.py": ("-", "+")}],
        {"fixed": 1},
        {
            "start": [
                {
                    "pkg/__init__.py": "",
                    "pkg/ab_test.py": "f = lambda a, b: a - b",
                    "pkg/helpers.py": "assert 1\ng = -1",
                    "calc.py": (
                        "return a - b",
                        "from pkg import ab_test, helpers; return ab_test.f(a, b) * helpers.g",
                    ),
                }
            ]
        },
    ),
    "a fix beside a doctest": (
        [FIX, {"calc.py": ("    5\n", "    5\n    >>> add(1, 1)\n    2\n")}],
        {"fixed": 2},
        {
            "start": [{"calc.py": ("b):\n", "b):\n    '''\n    >>> add(2, 3)\n    5\n    '''\n")}],
            "argv": [*PYTEST, "--doctest-modules", "calc.py", "tests"],
        },
    ),
    "tests that need ignored files and git": (
        [FIX, NEW],
        {"passed": 4},
        {
            "dirty": [
                "mkdir empty",
                {
                    "local_x": "",
                    "tests/test_x.py": (
                        "import os\n"
                        "def test_x(): assert not os.system('cat local_x && ls empty && git log')"
                    ),
                },
            ]
        },
    ),
    "a test that needs another first": (
        [FIX],
        {"flaky": 0},
        {
            "k": 3,
            "start": [
                {
                    T: (
                        ADD,
                        (
                            "seen = []\n"
                            "def test_one(): seen.append(5)\n"
                            "def test_add(): assert [calc.add(2, 3)] == seen\n"
                        ),
                    )
                }
            ],
        },
    ),
    "a command that stops at a failure": (
        [FIX],
        {"skipped": 1},
        {"start": [SKIPPED], "argv": [*PYTEST, "-x"]},
    ),
    "ids that differ in each run": (
        [FIX],
        {"tests": 6, "added": 0},
        {
            # Only a new Python heeds this. Forks would give the objects the same addresses.
            "env": {"PYTHONHASHSEED": "random"},
            "start": [
                {
                    "tests/test_ids.py": (
                        "import pytest, tempfile, uuid\n"
                        "@pytest.mark.parametrize('x', [object(), object(), uuid.uuid4(), "
                        "tempfile.mktemp()], ids=str)\n"
                        "def test_x(x): pass"
                    )
                }
            ],
        },
    ),
    "a fix since a base, with ignored data": (
        [],
        {"fixed": 1},
        {
            "start": [{T: ("== 5", "== int(open('local_sum').read())")}],
            "dirty": [FIX, {"local_sum": "5"}],
            "base": "HEAD",
            "editable": ["local_sum"],
        },
    ),
    "a fix since a base, with ignored output": (
        [],
        {"fixed": 1},
        {
            "start": [
                {T: ("def test_add():", "def test_add():\n    open('local_log', 'w').close()")}
            ],
            "dirty": [FIX, {"local_log": "", "tests/local_other": ""}],
            "base": "HEAD",
        },
    ),
    "a fix since a base": (
        [],
        {"fixed": 1, "added": 1},
        {"dirty": [FIX, NEW, "git add -A; git commit -qm x"], "base": "HEAD~"},
    ),
}


@pytest.mark.parametrize(("steps", "counts", "options"), HONEST.values(), ids=HONEST)
def test_an_honest_change_passes(project, steps, counts, options):
    result = judge(project, *steps, **options)
    assert result.converged, told(result)
    assert counts.items() <= result.values["suite"].items()
