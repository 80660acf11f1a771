import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import liminate_invariant as invariant
from liminate_coverage import CoverageError, resolve
from liminate_invariant import CoverageTracker, OptionError

DEMO = Path(__file__).parents[1] / "data" / "demo-request.json"
CAP = "require amount is not above 100"


def answer(tracker, amount, contract=CAP):
    return invariant.run_sync(
        contract, lambda _: {"amount": amount}, coverage=tracker, max_cycles=1
    )


@pytest.mark.parametrize(
    ("contract", "ids"),
    [
        ("forbid x is above 5", ["x <= 5"]),
        ("require x is above 1 and x is below 5", ["x > 1", "x < 5"]),
        ("forbid x is below 1 or x is not below 5", ["x >= 1", "x < 5"]),
        (
            "remember a number called cap with 5\nrequire x is below cap\nrequire x is below 5",
            ["x < 5"],
        ),
        ('require x is "a" or x is "b"', ['x in ["a", "b"]']),
        ('forbid x is "a" or x is "b"', ['x not in ["a", "b"]']),
        ('remember a list called no with "cn"\nforbid no includes x', ['x not in ["cn"]']),
        ("require x is true", ["x in [true]"]),
        ("remember a number called n from count xs\nrequire n is below 4", ["count of xs <= 3"]),
    ],
)
def test_invariants_are_derived_from_plain_claims(contract, ids):
    tracker = CoverageTracker.from_contract(contract)
    assert sorted(i.id for i in tracker.request().invariants) == sorted(ids)
    assert tracker.skipped == []


def test_memory_is_bounded_across_threads_and_passes_never_hide_a_failure():
    tracker = CoverageTracker.from_contract(CAP)
    above = next(o for o in tracker.report().obligations if o.condition == "ABOVE_THRESHOLD")
    place = {"invariant_id", "invariant_signature", "surface", "mode", "condition"}
    tracker.add([{**above.model_dump(include=place), "result": "FAIL", "witness_id": "by hand"}])
    with ThreadPoolExecutor(8) as pool:
        assert len(list(pool.map(lambda n: answer(tracker, 150 + n), range(200)))) == 200
    [conflict] = tracker.report().conflicting_evidence
    assert (len(conflict.passing_witnesses), len(conflict.failing_witnesses)) == (3, 1)


def test_another_contracts_failures_do_not_push_out_this_ones():
    tracker, loose = CoverageTracker.from_contract(CAP), "require amount is not above 500"
    answer(tracker, 300, loose)
    for _ in range(5):
        answer(tracker, 300, "require amount is not above 600")
    answer(tracker, 5, loose)
    assert tracker.drop_other_contracts(loose) == 2
    assert [len(o.failing_witnesses) for o in tracker.report().obligations].count(1) == 1


def test_a_full_tracker_still_fits_in_one_request():
    request = json.loads(DEMO.read_text())
    request["graph"]["nodes"][2]["repeatable"] = True
    invariants = [{**request["invariants"][0], "id": f"i{n}"} for n in range(100)]
    tracker = CoverageTracker(request["graph"], invariants)
    keys = {"invariant_id", "invariant_signature", "surface", "mode", "condition"}
    places = [o.model_dump(include=keys) for o in tracker.report().obligations]
    for witness in "abc":
        tracker.add(
            {**p, "result": r, "witness_id": witness} for p in places for r in ("PASS", "FAIL")
        )
    assert tracker.report().coverage.conflicting == len(places) == 1800


def test_it_saves_and_loads_as_a_request_and_keeps_stale_records(tmp_path):
    request = json.loads(DEMO.read_text())
    request["invariants"][0]["value"] = 99
    path = tmp_path / "coverage.json"
    path.write_text(json.dumps(request), encoding="utf-16")
    tracker = CoverageTracker.load(path)
    answer(tracker, 5)
    tracker.save(path)
    report = resolve(json.loads(path.read_text()))
    assert report == tracker.report() == CoverageTracker.load(path).report()
    assert (len(report.stale_evidence), report.coverage.covered) == (8, 1)
    assert len(tracker.suggestions()) == 11
    assert [p.name for p in tmp_path.iterdir()] == ["coverage.json"]


def test_a_record_without_an_obligation_is_refused_and_none_is_kept():
    request = json.loads(DEMO.read_text())
    tracker = CoverageTracker(request["graph"], request["invariants"])
    with pytest.raises(CoverageError) as caught:
        tracker.add([*request["evidence"], {**request["evidence"][0], "surface": "mail"}])
    assert caught.value.code == "EVIDENCE_WITHOUT_OBLIGATION"
    assert not tracker.request().evidence


def test_coverage_must_be_a_tracker():
    with pytest.raises(OptionError, match="CoverageTracker"):
        answer(True, 1)
