"""Evidence from many runs and many files adds up, but only that of one text of the rules."""

import json

import pytest

import liminate_coverage as cov
import liminate_invariant as invariant

CAP = "require amount is not above 100"
TODAY, OLD = f"{CAP}\n# today", f"{CAP}\n# old"


def tracked(*runs):
    """A tracker after one run for each contract and amount."""
    tracker = invariant.CoverageTracker.from_contract(CAP)
    for contract, amount in runs:
        answer = {"amount": amount}
        invariant.run_sync(contract, lambda task, said=answer: said, coverage=tracker, max_cycles=1)
    return tracker


def merge(cli, request, *more, flags=()):
    request.save(cli.folder / "request.json")
    for number, tracker in enumerate(more):
        tracker.save(cli.folder / f"{number}.json")
        flags = (*flags, "--evidence", f"{number}.json")
    return cli("coverage", "request.json", "--json", *flags)


def covered(report):
    return {one["condition"] for one in report["obligations"] if one["status"] == "COVERED"}


def test_files_from_one_text_add_up(cli):
    report = merge(cli, tracked(), tracked((TODAY, 99)), tracked((TODAY, 100))).json
    assert covered(report) == {"BELOW_THRESHOLD", "AT_THRESHOLD"}


def test_a_file_from_another_text_closes_no_gap(cli):
    done = merge(cli, tracked((TODAY, 99)), tracked((OLD, 100)), flags=("--save", "both.json"))
    assert covered(done.json) == {"BELOW_THRESHOLD"}
    assert [one["condition"] for one in done.json["stale_evidence"]] == ["AT_THRESHOLD"]
    assert cli("coverage", "both.json", "--json").json == done.json


def test_todays_evidence_counts_although_its_file_has_moved_on(cli):
    report = merge(cli, tracked((TODAY, 99)), tracked((TODAY, 100), (OLD, 101))).json
    assert covered(report) == {"BELOW_THRESHOLD", "AT_THRESHOLD"}


def test_a_text_that_the_request_has_left_behind_does_not_return(cli):
    request = tracked((OLD, 99), (TODAY, "no number"))
    assert covered(merge(cli, request, tracked((OLD, 100))).json) == set()


def test_two_texts_are_refused_if_the_request_shows_neither(cli):
    merge(cli, tracked(), tracked((TODAY, 99)), tracked((OLD, 100))).refused("2 texts")


def a_month_of(tracker):
    """More records than one request holds. The first is the only failure."""
    [record] = tracker.request().evidence
    records = [{**vars(record), "witness_id": f"run-{number}"} for number in range(12_000)]
    records[0]["result"] = "FAIL"
    return records


def test_a_tracker_takes_more_records_than_a_request_holds():
    tracker = tracked((TODAY, 99))
    records = a_month_of(tracker)
    with pytest.raises(cov.CoverageError):
        tracker.add([*records, {**records[1], "invariant_id": "gone"}])
    assert len(tracker.request().evidence) == 1
    tracker.add(records)
    assert tracker.report().status == "CONFLICTING_EVIDENCE"


def test_merging_more_records_than_a_request_holds_keeps_the_failure(cli):
    tracker = tracked((TODAY, 99))
    records = a_month_of(tracker)
    first = cli.file("first.json", json.dumps(records[:6_000]))
    second = cli.file("second.json", json.dumps(records[6_000:]))
    done = merge(cli, tracker, flags=("--evidence", first, "--evidence", second))
    assert done.json["status"] == "CONFLICTING_EVIDENCE"


@pytest.mark.parametrize("change", [{}, {"invariant_signature": "0" * 64}])
def test_a_record_of_an_unknown_condition_is_an_orphan(cli, change):
    request = tracked((TODAY, 99)).request().model_dump(mode="json")
    [record] = request["evidence"]
    orphan = {**record, "condition": "NEAR_THRESHOLD", **change}
    request["evidence"].append(orphan)
    cleaned, dropped = cov.drop_orphans(request)
    assert ([vars(one) for one in cleaned.evidence], dropped) == ([record], 1)

    name = cli.file("request.json", json.dumps(request))
    cli("coverage", name).refused("EVIDENCE_WITHOUT_OBLIGATION", "evidence[1].condition")
    assert cli("coverage", name, "--drop-orphans").err == "Dropped 1 orphaned record.\n"

    for fault in ({"result": "OK"}, {"condition": 1}):
        request["evidence"] = [orphan, {**orphan, **fault}]
        with pytest.raises(cov.CoverageError) as refused:
            cov.drop_orphans(request)
        assert refused.value.code == "INVALID_EVIDENCE"
        assert refused.value.path.startswith("evidence[1].")
