import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from liminate_coverage import resolve, suggest_tests, validate

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parent.parent


@pytest.fixture
def example(tmp_path):
    return shutil.copytree(ROOT / "examples" / "payments", tmp_path / "payments")


def run(example, *args):
    command = [sys.executable, "-m", "pytest", "-Werror", "--invariant-cov-save=out.json", *args]
    command += ["-pno:langsmith_plugin", "-pno:hypothesispytest"]  # Unused, and slow to load.
    done = subprocess.run(command, cwd=example, capture_output=True, encoding="utf-8", timeout=300)
    assert (example / "out.json").exists(), done.stdout + done.stderr
    return done, json.loads((example / "out.json").read_text())


def test_the_suggested_tests_close_every_gap(example):
    done, before = run(example, "tests/test_first.py")
    demo = validate(json.loads((ROOT / "tests" / "data" / "demo-request.json").read_text()))
    assert (validate(before).graph, validate(before).invariants) == (demo.graph, demo.invariants)
    assert (done.returncode, resolve(before).coverage.covered) == (1, 3)
    assert " 2 passed in " in done.stdout

    done, after = run(example)
    assert done.returncode == 0, done.stdout
    assert "12 of 12 obligations covered" in done.stdout
    assert " 11 passed in " in done.stdout

    witnesses = {(o.mode, o.condition): o.passing_witnesses for o in resolve(after).obligations}
    for gap in suggest_tests(before):
        path = "retry" if "RETRY" in gap.modes else gap.path[-2]
        test = f"test_{'refused' if gap.refuse else 'allowed'}[{path}-{list(gap.values)}]"
        closed_by = witnesses[gap.obligation.mode, gap.obligation.condition]
        assert f"tests/test_suggested.py::{test}" in closed_by


def test_without_the_tracker_watching_nothing_is_covered(example):
    source = example / "payments.py"
    source.write_text(re.sub(r"    @tracker\.effect.*\n", "", source.read_text()))
    done, request = run(example)
    assert (done.returncode, " 11 passed in " in done.stdout) == (1, True)
    assert request["evidence"] == []


def test_it_writes_no_evidence_and_vouches_for_nothing(example):
    text = "".join(path.read_text() for path in example.rglob("*.py"))
    assert "@tracker.effect" in text
    assert not re.search(r"invariant_covers|Evidence|witness_id|tracker\.add", text)


def exercised(example, cli):
    for name in ("payments.py", "policy.py"):
        shutil.copy(example / name, cli.folder)
    return cli("coverage", "policy:tracker", "--exercise", "--guard=payments:guard", "--json")


def test_an_exercise_closes_every_gap_of_the_policy(example, cli):
    done = exercised(example, cli)
    assert (done.status, done.json["status"]) == (0, "COVERED")


@pytest.mark.parametrize(
    ("rule", "looser", "broken"),
    [
        ("at_most=100", "at_most=101", "spend-cap"),
        ("at_most=100", "at_most=100.01", "spend-cap"),
        ("at_most=3", "at_most=4", "three-instalments"),
        ("is above 0", "is above -1", "positive"),
        ("is above 0", "is not below 0", "positive"),
        ('is "USD"', 'is "USD" or currency is "GBP"', "currencies"),
        ('after="account_check",', "", "account-checked"),
    ],
)
def test_loosening_any_one_rule_fails_the_exercise(example, cli, rule, looser, broken):
    source = example / "payments.py"
    source.write_text(source.read_text().replace(rule, looser))
    done = exercised(example, cli)
    failed = {one["invariant_id"] for one in done.json["obligations"] if one["failing_witnesses"]}
    assert (done.status, failed) == (1, {broken})
