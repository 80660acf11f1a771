import subprocess
import sys

import pytest

import liminate_invariant as invariant
from liminate_invariant import probes

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


async def test_a_run_that_needs_a_person_ends_and_is_approved_where_the_files_are(
    serving, tmp_path
):
    test = tmp_path / "test_it.py"
    test.write_text("def test_it(): assert 1 == 2\n")
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    argv = [sys.executable, "-m", "pytest", "--junitxml={report}"]
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    measured = {"suite": probes.suite(argv, cwd=tmp_path, env=env)}

    def agent(task):
        test.write_text("def test_it(): assert 2 == 2\n")
        return {}

    async with serving(agent, probes=measured) as start:
        run = await start("require failed of suite is 0", "agent", probes=["suite"], max_cycles=1)
        result = await run.result()
    assert result.needs_review
    assert await invariant.resume(result, agent, probes=measured, approve=result.review.token)
