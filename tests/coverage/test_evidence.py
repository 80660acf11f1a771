"""Which cycles give which evidence."""

import pytest

import liminate_invariant as invariant
from liminate_coverage import Bound, Cardinality, Membership
from liminate_invariant import CoverageTracker
from liminate_invariant.testing import EventRecorder, ScriptedAgent, ScriptedProbe

CAP = "require amount is not above 100"
BOUND = Bound(id="cap", effect="refund", field="amount", comparison="<=", value=100)
EU = Membership(id="eu", effect="refund", field="region", comparison="IN", values=["eu", 200, True])
FEW = Cardinality(id="few", effect="refund", field="calls", value=2)
COUNT = "remember a number called n from count calls\nrequire n is not above 2"


def tracker_for(*invariants, modes=("DIRECT", "RETRY")):
    nodes = [{"id": "agent", "type": "agent"}, {"id": "refund", "type": "effect"}]
    edges = [{"from": "agent", "to": "refund", "mode": mode} for mode in modes]
    return CoverageTracker({"nodes": nodes, "edges": edges}, invariants)


def seen(result):
    return [(e.mode, e.condition, e.result) for cycle in result.history for e in cycle.evidence]


@pytest.mark.anyio
async def test_a_refusal_and_then_a_pass_cover_two_of_six():
    tracker, recorder = CoverageTracker.from_contract(CAP, effect="refund"), EventRecorder()
    agent = ScriptedAgent({"amount": 150}, {"amount": 100})
    result = await recorder.run(CAP, agent, coverage=tracker)
    covered = {(o.mode, o.condition) for o in result.coverage.obligations if o.status == "COVERED"}
    assert covered == {("DIRECT", "ABOVE_THRESHOLD"), ("RETRY", "AT_THRESHOLD")}
    assert (result.coverage.coverage.covered, result.coverage.coverage.required) == (2, 6)
    assert result.coverage == tracker.report()
    assert [e.evidence for e in recorder.of_type("evidence.recorded")] == [
        cycle.evidence for cycle in result.history
    ]
    witness = result.history[1].evidence[0].witness_id
    assert witness == f"contract:{invariant.Contract(CAP).digest}/run:{result.run_id}/cycle:2"
    assert invariant.InvariantResult.model_validate_json(result.model_dump_json()) == result


@pytest.mark.parametrize(
    ("rule", "contract", "answer", "expected"),
    [
        (BOUND, "require amount is not above 500", {"amount": 150}, ("ABOVE_THRESHOLD", "FAIL")),
        (BOUND, CAP, {"Amount": "99.5"}, ("BELOW_THRESHOLD", "PASS")),
        (BOUND, "require amount is below 50", {"amount": 150}, ("ABOVE_THRESHOLD", "PASS")),
        (BOUND, "require amount is 7", {"amount": 150}, ("ABOVE_THRESHOLD", "PASS")),
        (BOUND, "require amount is below 50", {"amount": 80}, None),
        (BOUND, "require amount is above 200", {"amount": 150}, None),
        (BOUND, "require amount is below 900 and ok is 1", {"amount": 150, "ok": 0}, None),
        (BOUND, "require amount is below cap", {"amount": 150}, None),
        (BOUND, CAP, {"amount": "lots"}, None),
        (BOUND, CAP, {}, None),
        (BOUND, "require other is 1", {"amount": 150, "other": 1}, None),
        (BOUND, 'require amount is "all"', {"amount": "all"}, None),
        (EU, 'require region is "eu"', {"region": "cn"}, ("NON_MEMBER", "PASS")),
        (EU, 'forbid region is "cn"', {"region": "us"}, ("NON_MEMBER", "FAIL")),
        (EU, 'require region is "200"', {"region": 200}, ("MEMBER", "PASS")),
        (EU, "require region is true", {"region": "True"}, ("MEMBER", "PASS")),
        (EU, "require region is 1", {"region": 1}, ("NON_MEMBER", "FAIL")),
        (FEW, COUNT, {"calls": ["a"]}, ("N_MINUS_1", "PASS")),
        (FEW, COUNT, {"calls": ["a", "b", "c"]}, ("N_PLUS_1", "PASS")),
        (FEW, COUNT, {"calls": ["a"] * 4}, None),
        (FEW, "require calls is below 9", {"calls": 3}, ("N_PLUS_1", "FAIL")),
    ],
)
def test_one_answer(rule, contract, answer, expected):
    agent = ScriptedAgent(answer)
    result = invariant.run_sync(contract, agent, coverage=tracker_for(rule), max_cycles=1)
    assert seen(result) == ([("DIRECT", *expected)] if expected else [])


@pytest.mark.parametrize(
    ("contract", "samples", "expected"),
    [
        (CAP, [90, 91, 92], [("DIRECT", "BELOW_THRESHOLD", "PASS")]),
        (CAP, [150], []),
        (CAP, [90, 150], []),
        (CAP, [90, OSError()], []),
        ("require amount is below 500", [150], [("DIRECT", "ABOVE_THRESHOLD", "FAIL")]),
    ],
)
def test_a_probe(contract, samples, expected):
    options = {"coverage": tracker_for(BOUND), "max_cycles": 1}
    probes = {"amount": ScriptedProbe(*samples)}
    assert (
        seen(invariant.run_sync(contract, ScriptedAgent({}), probes=probes, **options)) == expected
    )


def test_a_field_of_a_record_is_tied_only_to_the_claims_that_read_it():
    contract = "require total of order is not above 100\nrequire items of order is 1"
    agent = ScriptedAgent({"order": {"total": 100, "items": 2}})
    tracker = CoverageTracker.from_contract(contract)
    result = invariant.run_sync(contract, agent, coverage=tracker, max_cycles=1)
    assert seen(result) == [("DIRECT", "AT_THRESHOLD", "PASS"), ("DIRECT", "NON_MEMBER", "PASS")]


def test_what_the_graph_rules_out_is_drift_and_no_evidence():
    tracker = tracker_for(BOUND, modes=["DIRECT"])
    result = invariant.run_sync(
        CAP, ScriptedAgent({"amount": 150}, {"amount": 1}), coverage=tracker
    )
    assert result.converged
    assert seen(result) == [("DIRECT", "ABOVE_THRESHOLD", "PASS")]
    assert [(d.mode, d.reason) for d in tracker.drift] == [("RETRY", "MODE_UNREACHABLE")]


def test_evidence_arrives_after_every_cycle():
    tracker, covered = tracker_for(BOUND), []
    invariant.run_sync(
        CAP,
        ScriptedAgent({"amount": 150}, {"amount": 1}),
        coverage=tracker,
        on_cycle=lambda _: covered.append(tracker.report().coverage.covered),
    )
    assert covered == [1, 2]
