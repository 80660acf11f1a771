"""What is asked, told and reported, and in which order."""

import pytest

from liminate_invariant._core.messages import Measure, Measured, Proceed
from liminate_invariant._core.state import ProbeSpec
from liminate_invariant._models.reports import Sample

CAP = "forbid amount is above 100"
TESTS = 'require tests is "pass"'
BOTH = f"{CAP}\n{TESTS}"


def test_events_come_in_order(start):
    run = start(BOTH, ["tests"])
    run.cycle({"amount": 1}, tests=["pass"] * 3)
    assert [(event.type, event.cycle) for event in run.events] == [
        ("run.started", 0),
        ("cycle.started", 1),
        ("agent.answered", 1),
        *[("probe.sampled", 1)] * 3,
        *[("claim.judged", 1)] * 2,
        ("cycle.finished", 1),
        ("run.finished", 1),
    ]
    assert run.events[-1].result == run.result
    assert run.ends == ["verified", "verified"]


def test_the_task_holds_the_last_answer_and_only_the_current_failures(start):
    run = start(BOTH, ["tests"])
    assert (run.task.wanted, run.task.measured) == ({"amount": "number"}, ["tests"])
    assert (run.task.cycle, run.task.previous, run.task.failures) == (1, None, [])
    run.cycle({"amount": 120}, tests=["fail"] * 3)
    assert [failure["claim"] for failure in run.task.failures] == [CAP, TESTS]
    run.cycle({"amount": 110, "note": "hi"}, tests=["pass"] * 3)
    (failure,) = run.task.failures
    assert failure["line"] == 1
    assert failure["values"] == {"amount": 110}
    assert failure["verb"] == "forbid"
    assert (run.task.cycle, run.task.previous) == (3, {"amount": 110, "note": "hi"})


def test_an_agent_that_edits_its_task_changes_no_history(start):
    run = start(CAP)
    run.cycle({"amount": 120, "notes": ["a"]})
    run.task.previous["notes"].clear()
    run.task.failures[0]["values"].clear()
    assert run.report.answer["notes"] == ["a"]
    assert run.report.failures[0]["values"] == {"amount": 120}


def test_outcomes_say_when_and_on_whose_word(start):
    run = start(f"{BOTH}\nrequire amount is below limit", ["tests", "limit"])
    for amount in (120, "80"):
        run.cycle({"Amount": amount}, tests=["pass"] * 3, limit=[500] * 3)
    assert [(c.status, c.basis, c.cycles, c.samples) for c in run.result.claims] == [
        ("corrected", "agent", 2, 1),
        ("verified", "probe", 1, 3),
        ("verified", "mixed", 1, 3),
    ]
    cap, tests, _ = run.result.claims
    assert [note[:8] for note in cap.corrections] == ["cycle 1:"]
    assert (cap.pass_rate_interval, tests.pass_rate_interval) == (None, (0.4385, 1.0))
    assert run.result.values == {"amount": 80, "tests": "pass", "limit": 500}
    assert run.result.answer == {"Amount": "80"}


def test_two_claims_with_one_text_keep_their_own_verdicts(start):
    rule = "require amount is below 100"
    run = start(f"{rule}\n{rule}", max_cycles=1)
    run.cycle({"amount": 120})
    judged = [event for event in run.events if event.type == "claim.judged"]
    assert [(event.line, event.failure["line"]) for event in judged] == [(1, 1), (2, 2)]
    assert run.ends == ["out_of_cycles"] * 2


def test_none_of_an_unreadable_reply_counts(start):
    run = start(CAP)
    run.answer({"amount": 1}, problem="Cut off.")
    run.proceed()
    assert [failure["kind"] for failure in run.task.failures] == ["reply", "claim"]
    run.cycle({"amount": 1})
    assert run.ends == ["corrected"]


def test_a_probe_that_takes_the_answer_waits_for_it_even_if_independent(start):
    run = start(TESTS, {"tests": ProbeSpec(independent=True, takes_answer=True)})
    assert run.measuring == []
    run.answer({"patch": "x"})
    assert run.pending == [Measure("tests", {"patch": "x"})]


def test_a_misreport_that_is_only_reported_does_not_stop_convergence(start):
    run = start("require coverage is above 80", ["coverage"], misreports="report")
    run.cycle({"coverage": 99}, coverage=[85] * 3)
    (misreport,) = run.result.misreports
    assert (misreport.claimed, misreport.measured, misreport.cycle) == (99, 85, 1)
    assert run.result.converged
    assert run.report.failures == []


@pytest.mark.parametrize(("said", "misreports"), [("86", 0), (85, 0), (87.5, 1), (None, 0)])
def test_a_misreport_is_a_value_that_no_sample_agrees_with(start, said, misreports):
    run = start("require coverage is above 80", ["coverage"])
    run.cycle({"coverage": said}, coverage=[85, 86, 87])
    assert len(run.report.misreports) == misreports
    assert bool(run.result) == (not misreports)


@pytest.mark.parametrize(
    ("said", "misreports"), [({"Failed": "0"}, 0), ({"mood": "good"}, 0), ({"failed": 2}, 1)]
)
def test_of_a_record_the_agent_answers_for_the_fields_it_states(start, said, misreports):
    run = start("require failed of suite is 0\nrequire passed of suite is above 0", ["suite"])
    run.cycle({"suite": said}, suite=[{"failed": 0, "passed": 4}] * 3)
    assert len(run.report.misreports) == misreports
    assert bool(run.result) == (not misreports)


def test_an_observation_out_of_turn_is_refused(start):
    run = start(CAP)
    with pytest.raises(RuntimeError, match="Proceed cannot follow 'asking'"):
        run.machine.step(Proceed())


def test_a_sample_that_was_not_asked_for_is_refused(start):
    run = start(TESTS, ["tests"])
    with pytest.raises(RuntimeError, match="tests was not being measured"):
        run.machine.step(Measured("tests", Sample(value="pass")))
