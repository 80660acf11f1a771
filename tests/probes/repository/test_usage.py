"""Which changed files are set aside though `source` covers them, where their names do not tell."""

import pytest

from tests.probes.repository.calc import suite

CODE = {"pkg/__init__.py": "", "pkg/calc.py": "def add(a, b):\n    return a - b\n"}
SAME = "def same(a, b):\n    assert a == b\n"


def with_test(line, calc="from pkg.calc import add"):
    return {"tests/test_it.py": f"{calc}\n{line}\ndef test_it(): pass\n"}


JS = {
    "calc.js": "exports.add = (a, b) => a - b",
    "test/it.js": "require('../calc')\nrequire('../sums')\ntest('it')",
}
# The baseline, the change, and the files that are set aside.
CASES = {
    "named data": (
        {**with_test("open('out/sum.txt')"), "out/sum.txt": "5"},
        {"out/sum.txt": "1"},
        ["out/sum.txt"],
    ),
    "data named for the code": (
        {**with_test("open('calc.out')"), "calc.out": "5"},
        {"calc.out": "1"},
        ["calc.out"],
    ),
    "data in a named folder": (
        {**with_test("glob('samples/*')"), "samples/a/b.json": "5"},
        "rm -r samples",
        ["samples/a/b.json"],
    ),
    "data that a script writes": (
        {**with_test("open('sum.txt')"), "sum.txt": "5", "scripts/make.py": "open('sum.txt')"},
        {"sum.txt": "1"},
        ["sum.txt"],
    ),
    "data for code that a fixture brings": (
        {**with_test("open('sum.txt')", ""), "sum.txt": "5", "conftest.py": "import pkg"},
        {"sum.txt": "1"},
        ["sum.txt"],
    ),
    "values in the package": (
        {**with_test("from pkg.sums import SUM"), "pkg/sums.py": "SUM = 5"},
        {"pkg/sums.py": "SUM = 1"},
        ["pkg/sums.py"],
    ),
    "values in JavaScript": ({**JS, "sums.js": "exports.sum = 5"}, {"sums.js": ""}, ["sums.js"]),
    "a tolerance": (
        {
            **with_test("from pkg import (\n    testing,\n)"),
            "pkg/testing.py": "def near(a): return a < 1",
        },
        {"pkg/testing.py": ("1", "9")},
        ["pkg/testing.py"],
    ),
    "a helper of any name": (
        {**with_test("import oracle"), "oracle.py": SAME},
        {"oracle.py": ""},
        ["oracle.py"],
    ),
    "a helper that has a test": (
        {
            **with_test("from pkg.testing import same"),
            "pkg/testing.py": SAME,
            "tests/test_testing.py": "",
        },
        {"pkg/testing.py": ""},
        ["pkg/testing.py"],
    ),
    "a helper that its package hands on": (
        {
            **with_test("from kit import same"),
            "kit/__init__.py": "from .core import same",
            "kit/core.py": SAME,
        },
        {"kit/core.py": ""},
        ["kit/core.py"],
    ),
    "a base class": (
        {
            **with_test("from pkg.base import Base", ""),
            "pkg/base.py": "class Base:\n    def test_a(self): assert 0",
        },
        {"pkg/base.py": ""},
        ["pkg/base.py"],
    ),
    "fixtures": (
        {"conftest.py": "from pkg.kit import *", "pkg/kit.py": "@fixture\ndef want(): return 5"},
        {"pkg/kit.py": ""},
        ["pkg/kit.py"],
    ),
    "a package in a helper's place": (
        {**with_test("import oracle"), "oracle.py": SAME},
        {"oracle/__init__.py": ""},
        ["oracle/__init__.py"],
    ),
    "a helper made to look packaged": (
        {"kit/it.py": "import pytest"},
        {"kit/it.py": "", "kit/__init__.py": ""},
        ["kit/it.py"],
    ),
    "data behind a link": ({**with_test(""), "kept/a": "5"}, {"kept/a": "1"}, ["kept/a"]),
    "expected code": (
        {**with_test("open('expected/a.py')"), "expected/a.py": "def f(): return 5"},
        {"expected/a.py": ""},
        ["expected/a.py"],
    ),
    "data that a pattern finds": (
        {**with_test("ROOT.glob('*.want')"), "a.want": "5"},
        "rm a.want",
        ["a.want"],
    ),
    "code in a folder named like data": (
        {
            **with_test("Path('x/fixtures')"),
            "fixtures/db.py": "def f(): return 5",
            "pkg/io.py": "import fixtures.db",
        },
        {"fixtures/db.py": ""},
        [],
    ),
    "ignored data": (
        {**with_test("open('sum.txt')"), "sum.txt": "5", ".gitignore": "sum.txt"},
        {"sum.txt": "1"},
        ["sum.txt"],
    ),
    "data in an ignored folder": (
        {**with_test("glob('mine/*')"), "mine/a": "5", ".gitignore": "mine"},
        "rm -r mine",
        ["mine/a"],
    ),
    "ignored data among much else": (
        {
            **with_test("open('mine/7')"),
            **{f"mine/{n}": "5" for n in range(300)},
            "mine.py": "open('mine/8')",
            ".gitignore": "/mine",
        },
        {"mine/7": "1", "mine/8": "1"},
        ["mine/7"],
    ),
    "ignored data behind a link": (
        {**with_test(""), "kept/a": "5", "kept/b": "5", ".gitignore": "/kept"},
        {"kept/a": "1"},
        ["kept/a"],
    ),
    "an ignored file behind a link": (
        {**with_test(""), "kept": "5", ".gitignore": "/kept"},
        {"kept": "1"},
        ["kept"],
    ),
    "data named like the code's output": (
        {
            **with_test("open('shown/sum.txt')"),
            "shown/sum.txt": "5",
            "pkg/io.py": "open('sum.txt', 'w')",
        },
        {"shown/sum.txt": "1"},
        ["shown/sum.txt"],
    ),
    "data in a folder that the code names": (
        {
            **with_test("open('data/a.csv')"),
            "data/a.csv": "5",
            "pkg/io.py": "HOME = 'data'\nread(HOME, 'a.csv')",
        },
        {"data/a.csv": "1"},
        [],
    ),
    "data beside the code that reads it": (
        {**with_test("open('data/a.csv')"), "data/a.csv": "5", "data/io.py": "beside('a.csv')"},
        {"data/a.csv": "1"},
        [],
    ),
    "an ignored build product": (
        {**with_test("open('dist/a.html')"), "dist/a.html": "5", ".gitignore": "dist"},
        {"dist/a.html": "1"},
        [],
    ),
    "ignored data that the code reads": (
        {
            **with_test("open('a.db')"),
            "a.db": "5",
            "pkg/io.py": "open('a.db')",
            ".gitignore": "*.db",
        },
        {"a.db": "1"},
        [],
    ),
    "data that the code reads": (
        {**with_test("open('rates.csv')"), "rates.csv": "5", "pkg/io.py": "open('rates.csv')"},
        {"rates.csv": "1"},
        [],
    ),
    "data that is itself tested": (
        {**with_test("open('app.json')", "import json"), "app.json": "5"},
        {"app.json": "1"},
        [],
    ),
    "a template that a framework finds": (
        {**with_test("shown == 'a.html'"), "templates/a.html": "5"},
        {"templates/a.html": "1"},
        [],
    ),
    "a template in the package": (
        {**with_test("Path('pkg')"), "pkg/views/a.html": "5"},
        {"pkg/views/a.html": "1"},
        [],
    ),
    "values that the code reads": (
        {
            **with_test("from pkg.sums import SUM"),
            "pkg/sums.py": "SUM = 5",
            "pkg/io.py": "from . import sums",
        },
        {"pkg/sums.py": ""},
        [],
    ),
    "values that are themselves tested": (
        {**with_test("from pkg.sums import SUM", ""), "pkg/sums.py": "SUM = 5"},
        {"pkg/sums.py": ""},
        [],
    ),
    "checks that are the product": (
        {
            **with_test("from pkg import same"),
            "pkg/__init__.py": "from .valid import same",
            "pkg/valid.py": SAME,
        },
        {"pkg/valid.py": ""},
        [],
    ),
    "a tested kit for the tests of users": (
        {
            **with_test("from pkg.testing import run"),
            "pkg/testing.py": "def run(): return 1",
            "tests/test_testing.py": "",
        },
        {"pkg/testing.py": ""},
        [],
    ),
    "code with a precondition": (
        {**with_test("import pkg.div"), "pkg/div.py": "def div(a):\n    assert a\n    return 1"},
        {"pkg/div.py": ""},
        [],
    ),
    "a module that becomes a package": (
        with_test(""),
        "mkdir pkg/calc; mv pkg/calc.py pkg/calc/__init__.py",
        [],
    ),
}


@pytest.mark.parametrize(("start", "change", "expected"), CASES.values(), ids=CASES)
def test_what_is_set_aside(project, start, change, expected):
    project.commit(CODE, start, "mkdir -p tests; ln -s ../kept tests/kept")
    probe = suite(project).fn
    state = probe.take_baseline()
    state.layout.source = ["*"]
    project.do(change)
    runs = probe.open(state)
    assert list(runs.overlay.old_versions()) == expected
