"""When a run ends, and whom it blames."""

import pytest

from liminate_invariant._core.messages import AgentFailed, DeadlinePassed
from liminate_invariant._core.state import ProbeSpec
from liminate_invariant._models.reports import ErrorInfo

CAP = "forbid amount is above 100"
TESTS = 'require tests is "pass"'
P, F = "pass", "fail"
CLAIM, GROUND = "claim will not converge", "ground will not stabilize"
CRASH = AgentFailed(ErrorInfo.of(OSError("gone")))


def test_a_stall_on_a_probe_is_confirmed_first(start):
    run = start(TESTS, ["tests"])
    for samples in (3, 3, 9):
        run.cycle(tests=[F] * samples)
    assert run.ends == ["stalled"]


def test_oscillation_on_a_probe_is_confirmed_first(start):
    run = start(TESTS, ["tests"], max_cycles=9)
    for value in (F, "error", F, "error"):
        run.cycle(tests=[value] * 3)
    run.cycle(tests=[F] * 9)
    assert run.ends == ["oscillating"]


def test_a_pass_while_confirming_a_stall_blames_the_ground(start):
    run = start(TESTS, ["tests"], max_cycles=3)
    for samples in ([F] * 3, [F] * 3, [F] * 6 + [P]):
        run.cycle(tests=samples)
    assert run.ends == ["flaky"]
    assert run.result.claims[0].escalation_reason == GROUND


def test_a_flaky_cycle_clears_the_stall_history(start):
    run = start(TESTS, ["tests"])
    for samples in ([F] * 3, [F] * 3, [F, P], [F] * 9, [F] * 9):
        run.cycle(tests=samples)
    assert run.ends == ["flaky"]


def test_an_unknown_cycle_clears_the_stall_history(start):
    run = start(f"{TESTS}\n{CAP}", ["tests"], max_cycles=4)
    for amount, samples in enumerate(([F] * 3, [F] * 3, [None], [F] * 3), start=200):
        run.cycle({"amount": amount}, tests=samples)
    assert run.ends == ["out_of_cycles"] * 2


def test_spellings_of_one_answer_are_a_stall(start):
    run = start(CAP)
    for answer in ({"amount": 120}, {"AMOUNT": "120"}, {"amount": 120.0, "note": "new"}):
        run.cycle(answer)
    assert run.ends == ["stalled"]


def test_two_flaky_cycles_in_a_row_end_the_run(start):
    run = start(TESTS, ["tests"])
    run.cycle(tests=[P, F])
    run.cycle(tests=[P, F])
    assert run.ends == ["flaky"]


def test_a_probe_that_recovers_leaves_its_claim_verified(start):
    run = start(f"{TESTS}\n{CAP}", ["tests"])
    run.cycle({"amount": 120}, tests=[OSError(), OSError()])
    assert [failure["claim"] for failure in run.task.failures] == [CAP]
    run.cycle({"amount": 1}, tests=[P] * 3)
    assert run.ends == ["verified", "corrected"]


def test_passing_on_the_last_token_is_passing(start):
    run = start(CAP, token_budget=10)
    run.answer({"amount": 1}, usage=99)
    run.proceed()
    assert run.ends == ["verified"]


@pytest.mark.parametrize(("cut", "cause"), [(CRASH, "agent_error"), (DeadlinePassed(), "deadline")])
def test_an_agent_that_is_cut_off_spoils_the_ground_it_could_change(start, cut, cause):
    contract = f"{CAP}\n{TESTS}\nrequire rate is above 0\nrequire x is above 0"
    run = start(contract, {"tests": ProbeSpec(), "rate": ProbeSpec(independent=True)}, timeout=5)
    run.cycle({"amount": 120, "x": 1}, tests=[P] * 3, rate=[1] * 3)
    run.feed(cut)
    assert run.ends == [cause, cause, "verified", "verified"]
    assert {claim.escalation_reason for claim in run.result.escalated} == {CLAIM}
    assert run.result.total_cycles == 1


@pytest.mark.parametrize(("cut", "cause"), [(CRASH, "agent_error"), (DeadlinePassed(), "deadline")])
def test_a_sample_that_fails_in_a_cut_off_cycle_still_counts(start, cut, cause):
    run = start(f"{CAP}\nrequire rate is above 0", {"rate": ProbeSpec(independent=True)}, timeout=5)
    run.cycle({"amount": 120}, rate=[1] * 3)
    run.sample("rate", 1, 0)
    run.feed(cut)
    assert run.ends == [cause, "flaky"]
    assert (run.result.claims[1].passes, run.result.claims[1].samples) == (4, 5)


def test_an_agent_that_fails_at_once_leaves_nothing_verified(start):
    run = start("require rate is above 0", {"rate": ProbeSpec(independent=True)})
    run.sample("rate", 1, 1, 1)
    run.feed(CRASH)
    assert run.ends == ["agent_error"]
    assert (run.result.history, run.result.values) == ([], {})


def test_a_deadline_while_probing_judges_the_new_answer_on_what_there_is(start):
    run = start(f"{TESTS}\n{CAP}\nrequire x is above 0", ["tests"], timeout=5)
    run.cycle({"amount": 120, "x": 1}, tests=[P] * 3)
    run.answer({"amount": 1, "x": 0})
    run.sample("tests", P, P)
    run.feed(DeadlinePassed())
    assert run.ends == ["deadline", "corrected", "deadline"]
    assert [claim.escalation_reason for claim in run.result.claims] == [GROUND, None, CLAIM]
    assert (run.result.total_cycles, run.result.error.type) == (2, "TimeoutError")


@pytest.mark.parametrize(
    ("amount", "end", "error"), [(1, "verified", False), (120, "deadline", True)]
)
def test_a_deadline_between_cycles_costs_only_the_next_cycle(start, amount, end, error):
    run = start(f"{CAP}\n{TESTS}", ["tests"], timeout=5)
    run.answer({"amount": amount})
    run.sample("tests", P, P, P)
    run.feed(DeadlinePassed())
    assert run.ends == [end, "verified"]
    assert (run.result.error is not None) == error
