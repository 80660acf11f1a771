"""Which evidence a test gives."""

import pytest

pytest_plugins = ["pytester"]

OUTCOMES = """
import unittest

def both():
    attempt(100)
    attempt(101, careless)

@pytest.fixture
def bad_setup():
    both()
    raise OSError

@pytest.fixture
def bad_teardown():
    yield
    raise OSError

def test_passes(): both()
def test_fails(): both(); assert False
def test_setup(bad_setup): pass
def test_teardown(bad_teardown): both()
def test_skips(): both(); pytest.skip()
def test_skips_and_errs(bad_teardown): both(); pytest.skip()

@pytest.mark.skip
def test_skipped(): both()

@pytest.mark.xfail
def test_xfails(): both(); assert False

@pytest.mark.xfail
def test_xpasses(): both()

@pytest.mark.xfail(strict=True)
def test_strict(): both()

def test_subtest(subtests):
    with subtests.test():
        both(); assert False

def test_subskip(subtests):
    with subtests.test():
        both(); pytest.skip()

class TestOld(unittest.TestCase):
    def test_unit(self): both(); self.fail()

    def test_sub(self):
        with self.subTest():
            both(); self.fail()
"""


@pytest.mark.parametrize(
    ("test", "results", "vouched"),
    [
        ("test_passes", ["FAIL", "PASS"], "PASS"),
        ("test_fails", ["FAIL"], "FAIL"),
        ("test_setup", ["FAIL"], None),
        ("test_teardown", ["FAIL"], None),
        ("test_skips", [], None),
        ("test_skips_and_errs", ["FAIL"], None),
        ("test_skipped", [], None),
        ("test_xfails", [], None),
        ("test_xpasses", ["FAIL"], None),
        ("test_strict", ["FAIL"], None),
        ("test_subtest", ["FAIL"], "FAIL"),
        ("test_subskip", ["FAIL"], None),
        ("TestOld::test_unit", ["FAIL"], "FAIL"),
        ("TestOld::test_sub", ["FAIL"], "FAIL"),
    ],
)
def test_the_outcome_decides_what_is_kept(project, test, results, vouched):
    if "test_sub" in test:
        pytest.importorskip("pytest", "9", reason="subtests came with pytest 9")
    project.tests(OUTCOMES + 'pytestmark = covers("cap", "DIRECT", "BELOW_THRESHOLD")')
    project.run(f"test_it.py::{test}")
    expected = [(test, "ABOVE" if result == "FAIL" else "AT", result) for result in results]
    assert project.evidence() == expected + [(test, "BELOW", vouched)] * bool(vouched)


def test_xdist_gives_the_same_file_summary_and_status(project):
    project.tests(
        OUTCOMES
        + """
@pytest.mark.parametrize("n", range(8))
def test_many(n):
    attempt(n)
    with tracker.retrying():
        attempt(n)
"""
    )
    seen = []
    for args in ([], ["-n2"]):
        result = project.run("--invariant-cov-fail-under=0.5", *args, process=True)
        summary = result.stdout.str().partition(" invariant coverage ")[2].partition("\n==")[0]
        seen.append((project.saved(), summary, result.ret))
    assert seen[0] == seen[1]
    assert "2 of 3 obligations covered" in summary
    assert "cap RETRY/BELOW_THRESHOLD (MODE_UNREACHABLE) in test_it.py::test_many[7]" in summary


def test_a_crashed_worker_gives_no_pass(project):
    project.tests("""
        import os
        def test_crashes(): attempt(100); os._exit(1)
        def test_passes(): attempt(1)
    """)
    project.run("-n1", process=True).assert_outcomes(passed=1, failed=1)
    assert project.evidence() == [("test_passes", "BELOW", "PASS")]


def test_the_fixture_serves_sync_and_async_tests_and_runs(project):
    project.tests("""
        @pytest.fixture(params=["asyncio", "trio"])
        def anyio_backend(request):
            return request.param

        def test_sync(invariant_tracker):
            assert invariant_tracker is tracker
            with pytest.raises(invariant.InvariantError, match="outside any run"):
                pay(1)
            with invariant_tracker.scope():
                pay(1)

        @pytest.mark.anyio
        async def test_async(invariant_tracker):
            assert invariant_tracker.report().coverage.covered == 0

            @invariant_tracker.effect("payment")
            async def send(amount): ...

            with invariant_tracker.scope(), pytest.raises(invariant.EffectBlocked):
                await send(101)

        @pytest.mark.anyio
        async def test_run():
            agent = lambda task: {"paid": pay(100)}
            assert await invariant.run("require paid is 100", agent, coverage=tracker)
    """)
    result = project.run("--invariant-cov-fail-under=1", process=True)
    result.assert_outcomes(passed=5)
    assert result.ret == 0
    assert project.evidence() == [
        ("test_async[asyncio]", "ABOVE", "PASS"),
        ("test_async[trio]", "ABOVE", "PASS"),
        ("test_run[asyncio]", "AT", "PASS"),
        ("test_run[trio]", "AT", "PASS"),
        ("test_sync", "BELOW", "PASS"),
    ]


def test_what_no_test_did_is_not_counted(project):
    project.tests("attempt(100)\ndef test_it(): attempt(1)")
    project.run()
    assert project.evidence() == [("test_it", "BELOW", "PASS")]


def test_setting_up_alone_gives_no_pass(project):
    project.tests("""
        @pytest.fixture
        def paid(): attempt(1)

        @covers("cap", "DIRECT", "AT_THRESHOLD")
        def test_it(paid): ...
    """)
    project.run("--setup-only")
    assert project.evidence() == []
    project.run()
    assert project.evidence() == [("test_it", "AT", "PASS"), ("test_it", "BELOW", "PASS")]


def test_a_rerun_does_not_hide_a_failed_check(project):
    project.pytester.makeconftest("""
        from _pytest.runner import runtestprotocol

        def pytest_runtest_protocol(item, nextitem):
            runtestprotocol(item, log=False, nextitem=nextitem)
    """)
    project.tests("""
        tools = [pay, careless]
        def test_it(): assert attempt(101, tools.pop()) is None
    """)
    project.run().assert_outcomes(passed=1)
    assert project.evidence() == [("test_it", "ABOVE", "FAIL"), ("test_it", "ABOVE", "PASS")]


def test_long_ids_stay_apart(project):
    project.tests("""
        @pytest.mark.parametrize("name", "ab", ids=["x" * 300 + end for end in "ab"])
        def test_it(name): attempt(1)
    """)
    project.run().assert_outcomes(passed=2)
    witnesses = {record["witness_id"] for record in project.saved()["evidence"]}
    assert [(len(w), w[:22]) for w in witnesses] == [(200, "test_it.py::test_it[xx")] * 2


def test_markers_add_up(project):
    project.tests("""
        @covers("cap", "DIRECT", "AT_THRESHOLD")
        @pytest.mark.parametrize("n", [
            pytest.param(1, marks=covers("cap", condition="ABOVE_THRESHOLD", mode="DIRECT")),
        ])
        def test_it(n): ...
    """)
    project.run()
    assert project.evidence() == [("test_it[1]", "ABOVE", "PASS"), ("test_it[1]", "AT", "PASS")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ('"cab", "DIRECT", "AT_THRESHOLD"', "there is no invariant 'cab'. Did you mean 'cap'?"),
        ('"cap", "direct", "N"', "there is no mode 'direct'. Use one of 'DELEGATED', 'DIRECT', "),
        ('"cap", "DIRECT", "MEMBER"', "there is no condition 'MEMBER'. Use one of 'ABOVE_"),
        ('"cap", "RETRY", "AT_THRESHOLD"', "the graph rules out RETRY/AT_THRESHOLD for 'cap' (MO"),
        ('"cap", "DIRECT"', "it takes (invariant, mode, condition): missing a required"),
        ('"cap", ["DIRECT"], "AT_THRESHOLD"', "it takes three strings"),
    ],
)
def test_a_wrong_marker_is_an_error_of_its_test(project, arguments, message):
    project.tests(f"@covers({arguments})\ndef test_it(): attempt(1)")
    result = project.run()
    result.assert_outcomes(errors=1)
    assert f"@pytest.mark.invariant_covers: {message}" in result.stdout.str()
    assert "During handling" not in result.stdout.str()
    assert project.evidence() == []
