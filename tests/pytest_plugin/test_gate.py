"""The options, the threshold and the summary."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytest_plugins = ["pytester"]

DEMO = Path(__file__).parents[1] / "data" / "demo-request.json"
TWO = "def test_two(): attempt(1); attempt(100)\n"
LEAK = "def test_leak(): attempt(101, careless)\n"
THIRD = "def test_third(): attempt(101)\n"


@pytest.mark.parametrize(
    ("source", "threshold", "status", "verdict"),
    [
        (TWO, "0.6", 0, "met."),
        (TWO, "0.7", 1, "not met: the ratio is 0.6667."),
        (TWO + THIRD, "1", 0, "met."),
        (TWO + THIRD + "def test_red(): assert False", "1", 1, "met."),
        (TWO + THIRD + LEAK, "0", 1, "not met: the evidence conflicts on 1 obligation."),
        (TWO + LEAK, "0", 1, "not met: a check failed on 1 obligation."),
        (TWO + "def test_stop(): pytest.exit('stop')", "0", 2, "not met: the run was cut short."),
        (TWO + "def test_stop(): pytest.exit('', 0)", "0", 1, "not met: the run was cut short."),
        ("", "0.5", 5, "not met: the ratio is 0.0."),
    ],
)
def test_the_threshold(project, source, threshold, status, verdict):
    project.tests(source)
    result = project.run(f"--invariant-cov-fail-under={threshold}")
    assert f"The threshold of {threshold} is {verdict}" in result.outlines
    assert result.ret == status


def test_no_ratio_meets_no_threshold(project):
    project.tests("""
        nothing = invariant.CoverageTracker(Graph(nodes=nodes, edges=[]), [cap])
        def test_it(): ...
    """)
    result = project.run("--invariant-cov-fail-under=0", spec="test_it:nothing")
    assert "not met: nothing is required, so there is no ratio." in result.stdout.str()
    assert result.ret == 1


def test_a_second_tracker_is_refused_and_not_dropped(project):
    project.tests(TWO)
    result = project.run("--invariant-cov=other:tracker")
    assert "takes one tracker" in result.stderr.str()


def test_without_a_threshold_gaps_are_only_listed(project):
    project.tests(TWO)
    result = project.run()
    gap = "  cap DIRECT/ABOVE_THRESHOLD: agent → payment with amount 101: expect a refusal"
    assert gap in result.outlines
    assert result.ret == 0


def test_a_missed_threshold_is_told_without_a_summary(project):
    project.tests(TWO)
    result = project.run("--invariant-cov-fail-under=1", "--no-summary")
    assert "The threshold of 1 is not met: the ratio is 0.6667." in result.errlines
    assert result.ret == 1


def test_evidence_in_a_file_does_not_pass_the_gate(project):
    project.tests("""
        def test_it(invariant_tracker):
            with invariant_tracker.scope():
                invariant_tracker.effect("payment")(lambda amount: None)(100)
    """)
    result = project.run("--invariant-cov-fail-under=0.5", spec=DEMO)
    assert "Not counted: 8 records from before this session." in result.outlines
    assert (result.ret, project.evidence()) == (1, [("test_it", "AT", "PASS")])


def test_evidence_in_a_tracker_does_not_pass_the_gate(project):
    project.pytester.makepyfile(
        old=f"import liminate_invariant as i\ntracker = i.CoverageTracker.load({str(DEMO)!r})"
    )
    project.tests(TWO)
    result = project.run("--invariant-cov-fail-under=0.5", spec="old:tracker")
    assert "Not counted: 8 records from before this session." in result.outlines
    assert "No test gave evidence to the tracker of old:tracker." in result.outlines
    assert (result.ret, project.evidence()) == (1, [])


@pytest.mark.parametrize("table", ["tool.pytest.ini_options", "tool.pytest"])
@pytest.mark.parametrize("spec", ["shop:tracker", "shop.py:tracker"])
def test_options_in_pyproject_hold_from_any_folder(project, monkeypatch, table, spec):
    if table == "tool.pytest":
        pytest.importorskip("pytest", "9")
    project.pytester.makepyprojecttoml(f"""
        [{table}]
        invariant_cov = "{spec}"
        invariant_cov_fail_under = 1
        invariant_cov_save = "out.json"
    """)
    project.tests(TWO)
    monkeypatch.chdir(project.pytester.mkdir("elsewhere"))
    assert project.run("..", spec=None).ret == 1
    assert len(project.evidence()) == 2
    assert project.run("..", "--invariant-cov-fail-under=0.5", spec=None).ret == 0


@pytest.mark.parametrize("flag", ["--no-invariant-cov", "--collect-only"])
def test_measuring_can_be_off(project, flag):
    project.tests("def test_it(invariant_tracker): assert invariant_tracker is tracker")
    result = project.run("--invariant-cov-fail-under=1", flag)
    assert result.ret == 0
    assert "invariant coverage" not in result.stdout.str()
    assert not (project.path / "out.json").exists()


def test_without_a_spec_the_marker_is_idle_and_the_fixture_says_why_it_fails(project):
    project.tests("""
        @covers("cap", "DIRECT", "AT_THRESHOLD")
        def test_marked(): ...
        def test_fixture(invariant_tracker): ...
    """)
    result = project.run(spec=None)
    result.assert_outcomes(passed=1, errors=1)
    assert "invariant_tracker needs --invariant-cov=SPEC" in result.stdout.str()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--invariant-cov=", "--invariant-cov is empty"),
        ("--invariant-cov=shop:traker", "shop has no 'traker'. Did you mean 'tracker'?"),
        ("--invariant-cov=shop:cap", "shop:cap is of type Bound, not a CoverageTracker"),
        ("--invariant-cov=absent:tracker", "cannot import absent: ModuleNotFoundError"),
        ("--invariant-cov=exits:tracker", "cannot import exits: SystemExit"),
        ("--invariant-cov=shop", "hint: name a tracker as MODULE:NAME"),
        ("--invariant-cov=no:such.json", "no:such.json: No such file"),
        ("--invariant-cov=bad.json", "bad.json: INVALID_"),
        ("--invariant-cov-fail-under=0.9", "needs --invariant-cov=SPEC"),
        ("--invariant-cov-save=out.json", "needs --invariant-cov=SPEC"),
        ("--invariant-cov=ok.json --invariant-cov-fail-under=90", "from 0 to 1, such as 0.9"),
        ("--invariant-cov=ok.json --invariant-cov-fail-under=nan", "not 'nan'"),
        ("--invariant-cov=ok.json -o invariant_cov_fail_under=90%", "must be a ratio"),
        ("--invariant-cov=ok.json --invariant-cov-save=ok.json", "this command reads it"),
        ("--invariant-cov=ok.json --invariant-cov-save=no/out.json", "there is no folder"),
    ],
)
def test_bad_options_stop_the_run_before_any_test(project, arguments, message):
    project.tests(TWO)
    project.pytester.makepyfile(exits="raise SystemExit(0)")
    project.pytester.makefile(".json", bad="{}", ok=DEMO.read_text())
    result = project.run(*arguments.split(), spec=None)
    assert message in result.stderr.str()
    assert result.ret == pytest.ExitCode.USAGE_ERROR


def test_a_file_that_cannot_be_saved_fails_the_run(project):
    project.tests("import os\ndef test_it(): os.rmdir('reports')")
    project.pytester.mkdir("reports")
    result = project.run("--invariant-cov-save=reports/out.json")
    assert "Cannot write " in result.stdout.str()
    assert result.ret == 1


def test_a_session_that_saved_meanwhile_is_kept_and_an_earlier_one_is_not(project):
    project.tests("def test_other(): attempt(100)")
    project.run()
    project.tests("import shutil\ndef test_ours(): attempt(99); shutil.copy('out.json', 'other')")
    project.run()
    assert project.evidence() == [("test_ours", "BELOW", "PASS")]
    project.tests("import os\ndef test_ours(): attempt(99); os.replace('other', 'out.json')")
    project.run()
    assert [test for test, *_ in project.evidence()] == ["test_other", "test_ours"]


def test_ids_stay_text(project):
    name = "[red]\x1b[2J\nThe threshold of 1 is met."
    request = json.loads(DEMO.read_text().replace('"spend-cap"', json.dumps(name)))
    (project.path / "odd.json").write_text("\ufeff" + json.dumps(request), encoding="utf-8")
    project.tests("def test_it(): ...")
    result = project.run("--invariant-cov-fail-under=1", spec="odd.json")
    assert r"[red]\x1b[2J\nThe threshold of 1 is met. RETRY/AT_THRESHOLD:" in result.stdout.str()
    assert "\x1b" not in result.stdout.str()
    assert not [line for line in result.outlines if line.startswith("The threshold of 1 is met")]


def test_the_command_line_reads_the_saved_file(project):
    project.tests(TWO)
    project.run()
    command = [sys.executable, "-m", "liminate_invariant", "coverage", "out.json", "--json"]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    witnesses = [obligation["passing_witnesses"] for obligation in report["obligations"]]
    assert witnesses == [[], ["test_it.py::test_two"], ["test_it.py::test_two"]]
