"""How many samples are taken, and what they add up to."""

import pytest

from liminate_invariant._core.state import ProbeSpec
from liminate_invariant._models.reports import Sample

TESTS = 'require tests is "pass"'
P, F = "pass", "fail"


@pytest.mark.parametrize(
    ("samples", "policy", "state"),
    [
        ([P, P, P], {}, "stable-pass"),
        ([F, F, F], {}, "stable-fail"),
        ([F, "broken", F], {}, "stable-fail"),
        ([P, F], {}, "flaky"),
        ([F, P], {}, "flaky"),
        ([P, P, F], {}, "flaky"),
        ([P], {"stabilization_k": 1}, "stable-pass"),
        ([P, F, P, P], {"stabilization_k": 4, "flaky_threshold": 0.25}, "stable-pass"),
        ([P, F, F], {"stabilization_k": 4, "flaky_threshold": 0.25}, "flaky"),
        ([P, P, F], {"flaky_threshold": 0.33}, "flaky"),
        ([F, F, F], {"flaky_threshold": 0.99}, "stable-fail"),
        ([OSError(), P], {}, "flaky"),
        ([P, OSError(), P], {}, "flaky"),
        ([OSError(), P, P, P], {"flaky_threshold": 0.34}, "stable-pass"),
        ([P, P, OSError(), OSError()], {}, "unknown"),
        ([P, P, None], {}, "unknown"),
        ([P, P], {"acquisition_budget": 2}, "unknown"),
        ([P, P, OSError()], {"acquisition_budget": 3}, "unknown"),
        ([P, P, P], {"acquisition_budget": 3}, "stable-pass"),
    ],
)
def test_the_state_that_samples_give(start, samples, policy, state):
    run = start(TESTS, ["tests"], **policy)
    run.cycle(tests=samples)
    assert run.states == [state]
    assert run.report.probe_runs == len(samples)


def test_a_claim_that_was_flaky_needs_confirm_samples_from_then_on(start):
    run = start(TESTS, ["tests"])
    run.cycle(tests=[P, F])
    run.cycle(tests=[F] * 9)
    run.cycle(tests=[P] * 9)
    assert run.ends == ["corrected"]


def test_confirming_never_takes_fewer_than_stabilization_k(start):
    run = start(TESTS, ["tests"], stabilization_k=12)
    run.cycle(tests=[P, F])
    run.cycle(tests=[P] * 12)
    assert run.ends == ["corrected"]


def test_a_probes_own_count_replaces_both(start):
    run = start(TESTS, {"tests": ProbeSpec(samples=2)})
    run.cycle(tests=[P, F])
    run.cycle(tests=[P, P])
    assert run.ends == ["corrected"]


def test_samples_taken_for_another_claim_count_too(start):
    run = start("require n is above 5\nrequire n is below 20", ["n"])
    run.cycle(n=[9, 1, 9])
    run.cycle(n=[9] * 8 + [30])
    assert run.states == ["stable-pass", "flaky"]


def test_samples_pair_in_order_and_the_shorter_repeats_its_last(start):
    run = start("require x is above y", {"x": ProbeSpec(), "y": ProbeSpec(samples=2)})
    run.cycle(x=[2, 6, 3], y=[1, 5])
    assert list(run.report.verdicts.values()) == [[True, True, False]]
    assert run.report.failures[0]["values"] == {"x": 3, "y": 5}


def test_paired_probes_keep_in_step_and_others_do_not_wait(start):
    run = start(f"require x is above y\n{TESTS}", ["x", "y", "tests"])
    run.answer()
    assert run.measuring == ["tests", "x", "y"]
    run.sample("tests", P)
    run.sample("x", 2)
    assert run.measuring == ["tests", "y"]
    run.sample("y", 1)
    assert run.measuring == ["tests", "x", "y"]


def test_only_independent_probes_are_sampled_while_the_agent_works(start):
    specs = {"tests": ProbeSpec(), "rate": ProbeSpec(independent=True)}
    run = start(f"{TESTS}\nrequire rate is above 0", specs)
    run.sample("rate", 1, 1, 1)
    assert run.measuring == []
    run.cycle(tests=[P] * 3)
    assert run.result.converged


def test_an_earlier_cycles_samples_are_never_used(start):
    run = start(f"{TESTS}\nrequire x is above 0", ["tests"], acquisition_budget=3)
    run.cycle({"x": 0}, tests=[P] * 3)
    run.cycle({"x": 1})
    assert run.ends == ["out_of_samples", "corrected"]
    assert run.result.values == {"x": 1}


def test_feedback_comes_from_the_failing_sample_and_names_what_flipped(start):
    run = start(TESTS, ["tests"])
    run.cycle(
        tests=[Sample(value=F, detail="bad log", failing=["t1"]), Sample(value=P, detail="ok")]
    )
    (failure,) = run.task.failures
    assert (failure["kind"], failure["values"]) == ("flaky", {"tests": F})
    assert failure["detail"] == "bad log\nFlipped between samples: t1."


def test_a_probes_exception_is_one_whatever_its_class_is_called(start):
    run = start(TESTS, ["tests"])
    run.cycle(tests=[type("InvalidValue", (Exception,), {})("mine"), P])
    assert run.states == ["flaky"]
    assert run.report.samples["tests"][0].error.message == "mine"
