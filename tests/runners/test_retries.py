"""A test that passes only on its runner's retry is flaky."""

import subprocess
import sys

import pytest

import liminate_invariant as invariant
from liminate_invariant import probes

RULE = 'require tests is "pass"'


PYTEST = {
    "test_a.py": """
import pytest
tries = []

@pytest.mark.flaky(reruns=2)
def test_shaky():
    tries.append(1)
    assert len(tries) == 2

def test_steady():
    assert True
"""
}
JEST = {
    "a.test.js": """
let tries = 0;
jest.retryTimes(2);
describe("group", () => { test("shaky", () => { expect(++tries).toBe(2) }) });
test("steady", () => {});
"""
}
VITEST = {
    "a.test.mjs": """
import { describe, expect, test } from "vitest";
let tries = 0;
describe("group", () => { test("shaky", { retry: 2 }, () => { expect(++tries).toBe(2) }) });
test("steady", () => {});
"""
}
VITEST_XML = "vitest run --reporter=default --reporter=junit --outputFile={report}"
RUNS = {
    "pytest": (PYTEST, [sys.executable, "-m", "pytest", "--junitxml={report}"]),
    "jest": (JEST, ["jest", "--json", "--outputFile={report}"]),
    "jest-junit": (JEST, ["jest", "--reporters=default", "--reporters=jest-junit"]),
    "vitest": (VITEST, VITEST_XML.split()),
    "vitest in a shell": (VITEST, ["sh", "-c", VITEST_XML]),
}


def state_of(result):
    (state,) = result.history[-1].claim_states.values()
    return state


@pytest.mark.slow
@pytest.mark.parametrize("probe", [probes.junit, probes.suite])
@pytest.mark.parametrize("runner", RUNS)
def test_a_test_that_passes_only_on_its_runners_retry_is_flaky(
    runner, probe, tmp_path, request, monkeypatch
):
    files, argv = RUNS[runner]
    if files is not PYTEST:
        modules = request.getfixturevalue("node_modules")
        (tmp_path / "node_modules").symlink_to(modules)
        monkeypatch.setenv("PATH", str(modules / ".bin"), prepend=":")
        files = files | {"package.json": "{}"}
    folder = tmp_path / "project"
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    commit = "git init -q && git add . && git -c user.name=T -c user.email=t@t commit -qm Tests"
    subprocess.run(commit, shell=True, cwd=folder, check=True)
    env = {"JEST_JUNIT_OUTPUT_FILE": "{report}"} if runner == "jest-junit" else None
    measured = {"suite": probe(argv, cwd=folder, env=env)}
    result = invariant.run_sync(
        "require failed of suite is 0",
        lambda task: {},
        probes=measured,
        max_cycles=1,
        stabilization_k=1,
        confirm_samples=2,
    )
    assert (result.converged, state_of(result)) == (False, "flaky")
    assert result.values["suite"].items() >= {"tests": 2, "failed": 1, "flaky": 1}.items()
    assert "shaky" in result.claims[0].message
