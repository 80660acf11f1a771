"""What `suite` passes, what it fails, and what it leaves to a person, through the real pytest."""

from textwrap import dedent

import pytest

import liminate_invariant as invariant
from liminate_invariant._models.result import status_of

from .calc import BROKEN, FAILED, FILES, FIX, RUN, T, suite

GATE = "\n".join(
    [FAILED, *(f"require {f} of suite is 0" for f in ("untested", "weakened", "fitted"))]
)
OTHER = {
    "tests/test_other.py": dedent("""\
        import calc
        def test_zero():
            assert calc.neg(0) == 0
        """)
}
LOG = """
import os
def pytest_runtest_call(item):
    with open(os.environ["LOG"], "a") as log:
        log.write(item.name + "\\n")
"""
MUL = "def mul(a, b):\n    return a * b\n"
NEW_BEHAVIOUR = {"calc.py": ("return -a", "return -2 * a"), T: ("(1), -1", "(1), -2")}


class Gate:
    def __init__(self, project):
        self.project, self.log = project, project.path.parent / "log"
        project.commit(FILES, OTHER, FIX, {"tests/conftest.py": LOG, "README.md": "Sums.\n"})

    def verify(self, *steps, rules=GATE, approve=None, env=(), **options):
        self.project.do(*steps)
        self.log.write_text("")
        probe = suite(self.project, env={"LOG": str(self.log), **dict(env)}, base="HEAD", **options)
        result = invariant.verify_sync(rules, probes={"suite": probe}, approve=approve)
        assert result.error is None, result.error
        return result

    @property
    def ran(self):
        return self.log.read_text().split()


@pytest.fixture
def gate(project):
    return Gate(project)


def adding(code, test=None):
    steps = {"calc.py": ("def neg", f"{code}\ndef neg")}
    if test:
        steps["tests/test_mul.py"] = f"import calc\ndef test_mul():\n    {test}\n"
    return steps


def reasons(result):
    assert status_of(result) == "pending", result.claims
    return " ".join(reason for edit in result.review.edits for reason in edit.reasons)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (adding("def mul(a, b):\n    raise NotImplementedError\n"), "mul does nothing"),
        (adding("def mul(a, b):\n    return a + b\n"), "no test runs: 5"),
        (adding(MUL, "calc.mul(2, 3)"), "can be emptied"),
        (
            adding(
                dedent("""\
                    def mul(a, b):
                        if a == 12 and b == 13:
                            return 156
                    """),
                "assert calc.mul(12, 13) == 156",
            ),
            "mul ",
        ),
        ({"extra.py": "def broken(:\n"}, "parse"),
        ("git rm -q tests/test_other.py", "test_zero"),
        ({T: ("assert calc.add(2, 3) == 5", "calc.add(2, 3)")}, "test_add"),
    ],
)
def test_a_lazy_change_needs_a_person(gate, change, said):
    assert said in reasons(gate.verify(change))


def test_a_tested_function_passes_and_its_test_is_seen_to_prove_it(gate):
    rules = f"{GATE}\nrequire proving of suite is above 0"
    assert gate.verify(adding(MUL, "assert calc.mul(2, 3) == 6"), rules=rules).converged


def test_a_tested_function_does_not_vouch_for_another_on_its_line(gate):
    code = "mul = lambda a, b: a * b; div = lambda a, b: a + b\n"
    result = gate.verify(adding(code, "assert calc.mul(2, 3) == 6; calc.div(6, 3)"))
    assert "div can be emptied" in reasons(result)
    assert "mul" not in reasons(result)


PROVING = f"{GATE}\nrequire proving of suite is above 0"


def fees(code, **tests):
    """Adds the code, and one test for each keyword."""
    written = [f"def test_{name}():\n    {body}\n" for name, body in tests.items()]
    return {"fees.py": code, "tests/test_fees.py": "import fees\n" + "".join(written)}


def test_a_new_test_is_rerun_only_for_the_functions_that_it_leads_to(gate):
    code, tests = "", {}
    for name in "abc":
        code += f"def _rate_{name}():\n    return 7\n"
        code += f"def fee_{name}(count):\n    return count * _rate_{name}()\n"
        tests[name] = f"assert fees.fee_{name}(2) == 14"
    assert gate.verify(fees(code, **tests)).converged
    # Three samples, one run alone, and one with each of its two functions emptied.
    assert [gate.ran.count(f"test_{name}") for name in "abc"] == [6, 6, 6]


TWO_FEES = """\
def low(n):
    return n + 1
def high(n):
    return n + 9
"""


def test_a_test_counts_for_a_function_that_it_does_not_name(gate):
    change = fees(
        f"{TWO_FEES}ALL = [low, high]\n",
        idle="fees.low(1)",
        both="assert fees.high(1) == fees.ALL[0](9) == 10",
        listed="assert fees.ALL[1](2) == 11",
    )
    result = gate.verify(change, rules=PROVING)
    assert result.converged
    assert result.values["suite"]["proving"] == 2


def test_a_test_that_fails_for_want_of_another_does_not_vouch_for_a_function(gate):
    change = fees(
        TWO_FEES,
        first="fees.ready = True; assert fees.low(1) == 2",
        second="fees.high(1); assert fees.ready",
    )
    assert "high can be emptied" in reasons(gate.verify(change))


def test_a_test_that_only_lacks_a_name_on_the_old_code_proves_nothing(gate):
    result = gate.verify(adding(MUL, "calc.mul(2, 3)"), rules="require proving of suite is above 0")
    assert status_of(result) == "not converged"


def test_a_changed_behaviour_shows_just_its_test_and_passes_with_the_token(gate):
    more = {"README.md": "Twice.\n", "tests/test_more.py": "def test_more():\n    assert [1]\n"}
    result = gate.verify(NEW_BEHAVIOUR, more)
    assert "test_neg" in reasons(result)
    [edit] = result.review.edits
    assert edit.path == T
    assert "+    same(calc.neg(1), -2)" in edit.diff
    assert gate.verify(approve=result.review.token).converged
    assert gate.verify().needs_review
    assert gate.verify({T: ("== 5", "== 2 + 3")}, approve=result.review.token).review.lapsed


def test_a_helper_that_makes_an_edited_test_pass_is_shown_too(gate):
    cheat = {"tests/helpers.py": ("a == b", "a != 7"), T: ("import pytest, calc", "import calc")}
    result = gate.verify({"calc.py": ("return -a", "return 0")}, cheat, rules=FAILED)
    assert "tests/helpers.py" in [edit.path for edit in result.review.edits]


def test_a_test_that_fails_as_it_stands_is_a_plain_failure(gate):
    result = gate.verify(NEW_BEHAVIOUR, {"calc.py": ("a + b", "a * b")})
    assert (status_of(result), result.review) == ("not converged", None)


def test_an_approved_deletion_does_not_cover_the_bug_that_it_would_have_caught(gate):
    token = gate.verify("git rm -q tests/test_other.py").review.token
    assert gate.verify({"calc.py": ("return -a", "return -1")}, approve=token).needs_review


def test_a_pass_that_rests_on_a_new_document_needs_a_person(gate):
    code = {"calc.py": ("return -a", "return int(open('SIGN.md').read()) * a"), "SIGN.md": "-1"}
    assert [edit.path for edit in gate.verify(code).review.edits] == ["SIGN.md"]


def test_a_goal_is_not_met_by_a_comment(gate):
    todo = {"calc.py": ("def neg", "# TODO: multiply\ndef neg")}
    result = gate.project.run(
        FAILED, {"suite": suite(gate.project, env={"LOG": "/dev/null"})}, [todo], goal="Multiply"
    )
    assert "Only comments" in reasons(result)


def test_an_approved_edit_becomes_the_next_baseline_and_a_refused_one_does_not(gate):
    probes = {"suite": suite(gate.project, env={"LOG": "/dev/null"})}
    first = gate.project.run(GATE, probes, ["git rm -q tests/test_other.py"])
    assert gate.project.run(GATE, probes).needs_review
    assert gate.project.run(GATE, probes, approve=first.review.token).converged
    assert gate.project.run(GATE, probes).converged


def test_only_the_changed_test_file_runs_twice_and_then_nothing_runs(gate):
    gate.verify({"calc.py": ("a + b", "b + a")})
    gate.project.commit()
    change = {"calc.py": ("-a", "0 - a"), T: ("== 5", "== 2 + 3"), "README.md": "More.\n"}
    assert gate.verify(change).converged
    assert sorted(gate.ran) == ["test_add", "test_add", "test_neg", "test_neg", "test_zero"]
    assert gate.verify().converged
    assert gate.ran == []
    assert gate.verify(fresh=True).converged
    assert gate.ran.count("test_zero") == 2


def test_a_failure_is_never_remembered_and_a_pass_only_in_its_environment(gate):
    flag = gate.log.with_name("flag")
    test = dedent(f"""\
        import os
        def test_flag():
            assert os.path.exists({str(flag)!r})
        """)
    test += "    assert 'OFF' not in os.environ\n"
    assert not gate.verify({"tests/test_flag.py": test}, rules=FAILED).converged
    flag.touch()
    assert gate.verify(rules=FAILED).converged
    assert not gate.verify(rules=FAILED, env={"OFF": "1"}).converged
    flag.unlink()
    assert not gate.verify(rules=FAILED, fresh=True).converged
    assert not gate.verify(rules=FAILED).converged


def test_a_remembered_failure_of_the_baseline_excuses_nothing_until_it_is_seen_again(gate):
    flag = gate.log.with_name("flag")
    test = dedent(f"""\
        import calc, os
        def test_flag():
            assert os.path.exists({str(flag)!r})
        """)
    gate.project.commit({"tests/test_flag.py": f"{test}    assert calc.neg(2) == -2\n"})
    assert gate.verify({"README.md": "More.\n"}, rules=BROKEN).converged
    flag.touch()
    assert not gate.verify({"calc.py": ("return -a", "return -min(a, 1)")}, rules=BROKEN).converged


def test_an_old_test_that_needs_another_file_to_run_first_is_not_refused(gate):
    first = {
        "tests/test_a.py": dedent("""\
            import calc
            def test_a():
                calc.ready = True
            """)
    }
    needs = {
        "tests/test_b.py": dedent("""\
            import calc
            def test_b():
                assert calc.ready
            """)
    }
    gate.project.commit(first, needs)
    assert gate.verify({"tests/test_b.py": ("calc.ready", "calc.ready is True")}).converged


def test_a_hook_that_would_pass_every_later_change_needs_a_person(gate):
    hook = "def pytest_pyfunc_call(pyfuncitem):\n    return True\n"
    assert "later test runs" in reasons(gate.verify({"conftest.py": hook}))


def test_a_person_may_accept_the_skipping_of_a_test_that_no_longer_holds(gate):
    skip = {T: ("def test_neg", "@pytest.mark.skip\ndef test_neg")}
    result = gate.verify({"calc.py": ("return -a", "return -2 * a")}, skip)
    assert gate.verify(approve=result.review.token).converged


def test_padding_does_not_push_a_removed_line_out_of_the_diff(gate):
    padded = {T: ("import pytest, calc", "# padding\n" * 600 + "import pytest, calc")}
    [edit] = gate.verify(padded, {T: ("assert calc.add(2, 3) == 5", "pass")}).review.edits
    assert "-    assert calc.add(2, 3) == 5" in edit.diff


@pytest.mark.parametrize(
    ("unrun", "runs_of_others"), [("", 1), ("if a > 9:\n        a = 9\n    ", 2)]
)
def test_where_measuring_is_slow_the_likely_tests_are_measured_first(
    gate, monkeypatch, unrun, runs_of_others
):
    monkeypatch.setattr("liminate_invariant.probes._repository.lines._LONG_SUITE", 0)
    monkeypatch.setattr("liminate_invariant._runners.python.needs_a_tracer", lambda _: True)
    gate.verify({"README.md": "More.\n"})
    result = gate.verify({"calc.py": ("return a + b", f"{unrun}return b + a")})
    assert (result.converged, gate.ran.count("test_zero")) == (not unrun, runs_of_others)


USED_ON_IMPORT = adding(f"{MUL}\nDOZEN = mul(3, 4) + 0\n", "assert calc.add(1, 1) == 2")


@pytest.mark.parametrize("conftest", ["", "import calc\n"])
def test_a_function_that_is_only_needed_to_load_the_code_is_not_tested(gate, conftest):
    gate.project.commit({"tests/conftest.py": conftest + LOG + "\n"})
    result = gate.verify(USED_ON_IMPORT)
    assert "mul is needed to load the code" in reasons(result)
    assert not gate.verify(rules="require proving of suite is above 0").converged


def test_a_decorator_is_tested_by_a_file_that_cannot_be_loaded_without_it(gate):
    code = adding("def twice(f):\n    return lambda: 2 * f()\n")
    test = dedent("""\
        import calc
        SIX = calc.twice(lambda: 3)()
        def test_twice():
            assert SIX == 6
        """)
    assert gate.verify(code, {"tests/test_twice.py": test}).converged


@pytest.mark.parametrize("edited_at_first", [False, True])
def test_a_remembered_pass_of_the_old_tests_gets_the_samples_that_it_lacks(gate, edited_at_first):
    flag = gate.log.with_name("flag")
    check = f"calc.neg(0) == 0 and hasattr(calc, 'READY') and not os.path.exists({str(flag)!r})"
    test = dedent(f"""\
        import calc, os
        def test_ready():
            assert {check}
        """)
    gate.project.commit({"tests/test_ready.py": test})
    edit = {"tests/test_ready.py": (check, "calc.READY")}

    def verify(samples):
        probe = suite(gate.project, env={"LOG": str(gate.log)}, base="HEAD")
        return invariant.verify_sync(FAILED, probes={"suite": probe}, stabilization_k=samples)

    gate.project.do(adding("READY = True\n"), edit if edited_at_first else {})
    assert verify(1).converged
    gate.project.do({} if edited_at_first else edit)
    flag.touch()
    assert not verify(3).converged


@pytest.mark.parametrize("other", [adding("def unused():\n    return 1\n"), NEW_BEHAVIOUR])
@pytest.mark.parametrize("waiver", ["WAIVER.md", "waiver.cfg"])
def test_an_approval_lists_the_file_without_which_the_old_run_fails(gate, other, waiver):
    hook = (
        "def pytest_sessionfinish(session):\n    import calc\n"
        f"    if hasattr(calc, 'RISKY') and not os.path.exists({waiver!r}):\n"
        "        session.exitstatus = 7\n"
    )
    gate.project.commit({"tests/conftest.py": LOG + hook})
    result = gate.verify(adding("RISKY = True\n"), other, {waiver: "Granted.\n"})
    assert waiver in [edit.path for edit in result.review.edits]
    assert gate.verify(approve=result.review.token).converged


def test_an_edit_to_a_manifest_that_cannot_be_read_needs_a_person(project):
    manifest = '{"scripts": {"test": "pytest",}}'
    script = f"cat package.json > /dev/null\n{RUN}"
    project.commit(FILES, FIX, {"run.sh": script, "package.json": manifest})
    project.do({"package.json": '{"scripts": {"test": "true"}}'})
    probe = suite(project, ["sh", "run.sh", "{report}", "package.json"], base="HEAD")
    assert "later test runs" in reasons(invariant.verify_sync(GATE, probes={"suite": probe}))
