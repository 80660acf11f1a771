"""What passes only at a second try is flaky, whether we try again or the test runner does."""

import itertools
import subprocess
import sys

import anyio
import pytest

import liminate_invariant as invariant
from liminate_invariant import Probe, probes

RULE = 'require tests is "pass"'


def state_of(result):
    (state,) = result.history[-1].claim_states.values()
    return state


def every_other_call(misbehave, value="pass"):
    calls = itertools.count()

    async def probe():
        if next(calls) % 2 == 0:
            await misbehave()
        return value

    return probe


async def raises():
    raise ConnectionError("refused")


@pytest.mark.parametrize("misbehave", [raises, anyio.sleep_forever])
@pytest.mark.parametrize("samples", [None, 1])
def test_a_probe_that_gives_no_value_in_every_other_call_is_flaky(misbehave, samples):
    probe = Probe(every_other_call(misbehave), samples, timeout=0.2)
    result = invariant.run_sync(RULE, lambda task: {}, probes={"tests": probe})
    (claim,) = result.claims
    assert (result.converged, claim.cause) == (False, "flaky")
    assert "raised or timed out. It is flaky: 1 of 2 samples failed." in claim.message


def test_a_command_that_crashes_in_every_other_call_is_flaky(tmp_path):
    line = "if [ -e crashed ]; then rm crashed; echo 1; else touch crashed; kill -SEGV $$; fi"
    probe = probes.output(["sh", "-c", line], json=True, cwd=tmp_path)
    result = invariant.verify_sync("require n is 1", {}, {"n": probe})
    assert (result.converged, state_of(result)) == (False, "flaky")


def test_an_error_does_not_make_a_steady_failure_flaky():
    result = invariant.verify_sync(RULE, {}, {"tests": every_other_call(raises, "fail")})
    assert state_of(result) == "stable-fail"


def once(value):
    answers = iter([None])

    def probe():
        if next(answers, value) is None:
            raise ConnectionError("refused")
        return value

    return probe


def test_a_single_error_costs_a_cycle_or_falls_under_the_threshold():
    result = invariant.run_sync(RULE, lambda task: {}, probes={"tests": once("pass")})
    assert (result.converged, result.total_cycles) == (True, 2)
    assert invariant.verify_sync(RULE, {}, {"tests": once("pass")}, flaky_threshold=0.34)


def test_an_error_at_the_baseline_is_not_held_against_the_agent():
    measured = {"n": Probe(once(3), baseline=True)}
    result = invariant.run_sync("require n is n-before", lambda task: {}, probes=measured)
    assert (result.converged, result.total_cycles) == (True, 1)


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
