import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import liminate_invariant as invariant

pytestmark = pytest.mark.slow
EXAMPLE = Path(__file__).parent.parent / "examples" / "learn"


def test_the_readmes_commands_go_from_a_thousand_runs_to_an_adopted_rule(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "learn")
    script = re.search(r"```sh\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[1]
    script = re.sub(r"(?m)^liminate-invariant ", "python -m liminate_invariant ", script)
    script = re.sub(r"(?m)^python ", '"$PYTHON" ', script)
    env = os.environ | {"PYTHON": sys.executable}
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()

    learned = json.loads((folder / "learned.json").read_text())
    harmless, harmful = learned["rules"]
    assert (learned["runs"], learned["passed"]) == (1_000, 1_000)
    assert [group["kind"] for group in learned["groups"]] == ["check", "claim"]
    assert (harmless["would_fail"], harmless["unaffected"]) == (0, 1_000)
    assert harmful["would_fail"] > 333

    contract = invariant.Contract(folder / "refund.limn")
    assert not contract.check({"amount": 80, "days": 61, "method": "card"})
    assert contract.check({"amount": 80, "days": 60, "method": "card"})
