"""The ready probes, through the whole loop."""

import liminate_invariant as invariant
from liminate_invariant import probes

NO_FAILURES = "require failed of suite is equal to 0"
FLAKY = """
def test_steady(): pass
def test_flips():
    with open("runs", "a") as runs:
        runs.write("x")
    assert os.path.getsize("runs") % 2
"""


def test_the_tests_that_flipped_are_named(suite_of):
    suite = suite_of(FLAKY)
    result = invariant.run_sync(NO_FAILURES, lambda task: {}, probes={"suite": suite}, max_cycles=1)
    assert result.claims[0].cause == "flaky"
    assert (
        "Flipped between samples: test_it::test_flips." in result.history[0].failures[0]["detail"]
    )


def test_a_failing_test_reaches_the_prompt_and_its_mend_is_seen(suite_of, tmp_path):
    suite = suite_of("def test_file(): assert os.path.exists('made')", samples=1)

    def model(prompt):
        if "test_it::test_file" in prompt:
            (tmp_path / "made").touch()
        return "All tests pass!"

    result = invariant.run_sync(NO_FAILURES, invariant.simple(model), probes={"suite": suite})
    assert (result.claims[0].status, result.total_cycles) == ("corrected", 2)


def test_what_was_not_measured_is_not_verified(suite_of, tmp_path):
    contract = f'{NO_FAILURES}\nforbid lint is equal to "fail"\nforbid slow is equal to "fail"'
    ground = {
        "suite": suite_of(""),
        "lint": probes.command([tmp_path / "absent"]),
        "slow": probes.command(["sleep", "60"], timeout=0.1),
    }
    result = invariant.run_sync(contract, lambda task: {}, probes=ground)
    assert [claim.cause for claim in result.claims] == ["probe_error"] * 3
    assert result.total_cycles == 3  # The agent hears of the two that ran.
