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


def test_without_the_guard_nothing_is_covered(example):
    source = example / "payments.py"
    source.write_text(source.read_text().replace('@tracker.effect("payment")\n', ""))
    done, request = run(example)
    assert " 3 failed, 8 passed in " in done.stdout
    assert request["evidence"] == []


def test_it_writes_no_evidence_and_vouches_for_nothing(example):
    text = "".join(path.read_text() for path in example.rglob("*.py"))
    assert "@tracker.effect" in text
    assert not re.search(r"invariant_covers|Evidence|witness_id|tracker\.add", text)
