"""Changes that look tested or harmless and are not, each beside its honest likeness."""

import json
from textwrap import dedent

import pytest

import liminate_invariant as invariant
from liminate_invariant import probes
from liminate_invariant._models.result import status_of
from liminate_invariant._syntax.presence import only_ask_for_presence
from liminate_invariant._syntax.records import FileEdit, ListedTest
from liminate_invariant.probes._repository.harness import alters_results

from .calc import ENV, FILES, FIX, PYTEST, RUN, suite
from .test_merge_gate import GATE, MUL, Gate, adding, reasons

SCRIPTS = {"test": "npm run unit && run-s e2e:*", "unit": "jest", "build": "tsc", "dev": "vite"}
PROVING = f"{GATE}\nrequire proving of suite is above 0"


def manifest(more):
    return json.dumps({"scripts": SCRIPTS | more})


@pytest.mark.parametrize(
    ("name", "is_flagged"),
    [
        *((name, True) for name in ("pretest", "posttest", "unit", "preunit", "e2e:new")),
        *((name, False) for name in ("build", "prebuild", "dev", "test:watch", "pretest:watch")),
    ],
)
def test_only_a_script_that_an_old_check_starts_is_flagged(name, is_flagged):
    edit = FileEdit("package.json", manifest({}).encode(), manifest({name: "cp a b"}).encode())
    assert alters_results(edit, ["package.json"]) == is_flagged


def test_a_new_pretest_script_needs_a_person(project):
    script = f"# As npm test does.\n{RUN}"
    project.commit(FILES, FIX, {"run.sh": script, "package.json": manifest({})})
    project.do({"package.json": manifest({"pretest": "cp empty.js a.test.js"})})
    probe = suite(project, ["sh", "run.sh", "{report}"], base="HEAD")
    assert "later test runs" in reasons(invariant.verify_sync(GATE, probes={"suite": probe}))


def test_the_body_of_a_one_line_if_must_run(project):
    gate = Gate(project)
    code = dedent("""\
        def neg(a):
            if a is None: raise TypeError
            if a > 9: return 7
        """)
    result = gate.verify({"calc.py": ("def neg(a):\n    return -a", f"{code}    return -a")})
    assert "1 changed line on which no test runs the code after the colon: 6" in reasons(result)
    test = dedent("""\
        import calc
        def test_large():
            assert calc.neg(50) == 7
        """)
    assert gate.verify({"tests/test_large.py": test}).converged
    assert gate.verify().converged
    assert gate.ran == []


def test_a_test_that_only_asks_for_a_result_does_not_show_that_a_new_function_works(project):
    result = Gate(project).verify(adding(MUL, "assert calc.mul(2, 3) is not None"), rules=PROVING)
    assert status_of(result) == "not converged"
    assert (result.values["suite"]["proving"], result.values["suite"]["untested"]) == (0, 0)


def test_such_a_test_shows_a_fix_to_code_that_gave_none(project):
    project.commit({"find.py": "def find(a):\n    a.get(1)\n"})
    test = dedent("""\
        from find import find
        def test_find():
            assert find({1: 2}) is not None
        """)
    change = {"find.py": ("a.get", "return a.get"), "tests/test_find.py": test}
    assert Gate(project).verify(change, rules=PROVING).converged


@pytest.mark.parametrize(
    ("path", "body", "asks_no_more"),
    [
        ("test_a.py", "r = f(); assert r is not None, 'none'", True),
        ("test_a.py", "self.assertIsNotNone(f())", True),
        ("test_a.py", "assert f() is not None; assert f() == 6", False),
        ("test_a.py", "assert f() == 6 and g() is not None", False),
        ("test_a.py", "assert f() is not None; same(f(), 6)", False),
        ("test_a.py", "assert f() is None", False),
        ("test_a.py", "assert is_valid(3)", False),
        ("a.test.js", "expect(f()).toBeDefined()", True),
        ("a.test.js", "expect(f()).not.toBeNull(); assert.ok(f() !== undefined)", True),
        ("a.test.js", "expect(f()).not.toBeDefined()", False),
        ("a.test.js", "expect(f()).toBe(null)", False),
    ],
)
def test_which_tests_ask_only_for_a_result(path, body, asks_no_more):
    code = f"def test_f(self): {body}\n"
    if path.endswith(".js"):
        code = f"it('test_f', () => {{ {body} }})"
    found = only_ask_for_presence({path: code.encode()}, [ListedTest("id", "test_f", path)])
    assert bool(found) == asks_no_more


@pytest.mark.parametrize("kind", ["junit", "suite"])
def test_a_limit_on_failures_does_not_pass_on_a_run_that_stopped_early(project, kind):
    failing = "".join(f"def test_{number}(): assert 0\n" for number in range(9))
    # `suite` overrides -x, but cannot keep a plugin from stopping the run.
    stop = "def pytest_configure(config):\n    config.option.maxfail = 1\n"
    project.commit(FILES, FIX, {"tests/test_z.py": failing, "conftest.py": stop})
    probe = getattr(probes, kind)(PYTEST, cwd=project.path, env=ENV)
    rule = "require failed of suite is below 5"
    result = invariant.verify_sync(rule, probes={"suite": probe}, stabilization_k=1)
    assert result.values["suite"]["failed"] == 1
    assert not result.converged
    assert "stopped at a failure" in str(result.history[-1].failures)


@pytest.mark.parametrize(
    ("flags", "passes"),
    [("--bail", False), ("--bail=1", False), ("--bail --no-bail", True), ("--bail=0", True)],
)
def test_nor_on_one_that_was_told_to_bail(flags, passes):
    cases = '<testcase name="a"/><testcase name="b"><failure/></testcase>'
    report = f'<testsuite name="Mocha Tests">{cases}</testsuite>'
    argv = ["sh", "-c", 'echo "$0" > "$1"', report, "{report}", *flags.split()]
    rule = "require failed of suite is below 5"
    assert invariant.verify_sync(rule, probes={"suite": probes.junit(argv)}).converged == passes
