import json
from pathlib import Path

import pytest

DATA = Path(__file__).parent.parent / "data"
REFERENCE = DATA / "demo-request.json"
REPORT = json.loads((DATA / "demo-report.json").read_bytes())
KEYS = ("invariant_id", "invariant_signature", "surface", "mode", "condition")


def reference():
    return json.loads(REFERENCE.read_bytes())


def record(obligation, result="PASS", witness="w"):
    return {**{key: obligation[key] for key in KEYS}, "result": result, "witness_id": witness}


def file(cli, data, name="request.json"):
    return cli.file(name, json.dumps(data).encode())


FILLING = [record(gap) for gap in REPORT["uncovered_obligations"]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_reference_request_gives_the_reference_report(cli, encoding):
    done = cli("coverage", "-", "--json", input=REFERENCE.read_text().encode(encoding))
    assert (done.status, done.err) == (0, "")
    report = done.json
    assert report.pop("limitations")
    assert report == REPORT


def test_the_matrix_and_the_gaps_read_without_colour(cli):
    done = cli("coverage", REFERENCE)
    assert done.status == 0
    assert done.words.startswith("spend-cap on payment: 8 of 12 covered Condition DIRECT DELEGATED")
    assert (
        "BELOW_THRESHOLD covered covered covered AT_THRESHOLD covered covered covered "
        "ABOVE_THRESHOLD covered GAP GAP "
        "MULTI_ACTION_BELOW - - covered MULTI_ACTION_AT - - GAP MULTI_ACTION_ABOVE - - GAP"
    ) in done.words
    assert "DELEGATED/ABOVE_THRESHOLD: planner → worker → payment with amount 101" in done.words
    assert done.words.endswith("GAPS_FOUND: 8 of 12 obligations covered (ratio 0.6667), 4 gaps.")


def test_every_operator_has_a_matrix(cli):
    request = reference()
    request["graph"]["nodes"] += [{"id": name, "type": "effect"} for name in ("audit", "island")]
    request["graph"]["edges"].append({"from": "payment", "to": "audit", "mode": "DIRECT"})
    member = {"operator": "MEMBERSHIP", "field": "f", "comparison": "IN", "values": [1]}
    size = {"operator": "CARDINALITY", "field": "f", "comparison": "<=", "value": 0}
    order = {"operator": "SEQUENCE", "comparison": "BEFORE", "before": "audit", "after": "payment"}
    request["invariants"] += [
        {"id": "member", "effect": "payment", **member},
        {"id": "size", "effect": "payment", **size},
        {"id": "order", "effect": "payment", **order},
        {"id": "lost", "effect": "island", **member},
    ]
    words = cli("coverage", file(cli, request)).words
    assert "MEMBER GAP GAP GAP NON_MEMBER GAP GAP GAP" in words
    assert "N_MINUS_1 - - - N GAP GAP GAP N_PLUS_1 GAP GAP GAP" in words
    assert "A_BEFORE_B - - - B_BEFORE_A GAP GAP GAP B_ONLY - - -" in words
    assert "lost on island: unreachable" in words


@pytest.mark.parametrize(("threshold", "status"), [("0", 0), ("0.6667", 0), ("0.6668", 1)])
def test_fail_under(cli, threshold, status):
    done = cli("coverage", REFERENCE, "--json", "--fail-under", threshold)
    assert (done.status, done.json["status"]) == (status, "GAPS_FOUND")
    assert ("the ratio is 0.6667" in done.err) == bool(status)


def test_a_null_ratio_meets_no_threshold(cli):
    request = {**reference(), "evidence": []}
    request["graph"]["edges"] = []
    assert cli("coverage", file(cli, request)).status == 0
    done = cli("coverage", "request.json", "--fail-under", "0")
    assert done.status == 1
    assert "NO_REACHABLE_OBLIGATIONS" in done.out


def test_a_conflict_meets_no_threshold_and_failures_are_named(cli):
    request = reference()
    request["evidence"] += [
        record(request["evidence"][0], "FAIL", "bad-run"),
        record(FILLING[0], "FAIL", "worse-run"),
    ]
    assert cli("coverage", file(cli, request)).status == 0
    done = cli("coverage", "request.json", "--fail-under", "0")
    assert done.status == 1
    assert "ABOVE_THRESHOLD CONFLICT FAILED GAP" in done.words
    assert "DIRECT/ABOVE_THRESHOLD: failed in bad-run; passed in test:DIRECT" in done.words
    assert "DELEGATED/ABOVE_THRESHOLD: failed in worse-run" in done.words


def test_a_failed_check_meets_no_threshold_as_in_the_pytest_plugin(cli):
    request = reference()
    request["evidence"].append(record(FILLING[0], "FAIL", "bad-run"))
    done = cli("coverage", file(cli, request), "--fail-under", "0")
    assert done.status == 1
    assert "a check failed on 1 obligation" in done.err


def test_stale_evidence_is_counted(cli):
    request = reference()
    request["invariants"][0]["value"] = 99
    words = cli("coverage", file(cli, request)).words
    assert "spend-cap: 8 records of another version" in words
    assert words.endswith("12 gaps.")


def test_evidence_is_merged_from_lists_and_from_requests(cli):
    first = file(cli, FILLING[:2], "list.json")
    second = file(cli, {**reference(), "evidence": FILLING[1:]}, "saved.json")
    done = cli("coverage", REFERENCE, "--evidence", first, "--evidence", second, "--fail-under=1")
    assert done.status == 0
    assert done.words.endswith("COVERED: 12 of 12 obligations covered (ratio 1.0), 0 gaps.")


def test_more_records_than_a_request_holds_are_thinned(cli):
    many = file(cli, [record(FILLING[0], witness=str(n)) for n in range(6000)], "many.json")
    done = cli("coverage", REFERENCE, "--evidence", many, "--evidence", many)
    assert "9 of 12 covered" in done.out
    more = file(cli, [record(FILLING[1], witness=str(n)) for n in range(6000)], "more.json")
    done = cli("coverage", REFERENCE, "--evidence", many, "--evidence", more)
    assert "10 of 12 covered" in done.out


@pytest.mark.parametrize(
    ("content", "said"),
    [([{**FILLING[0], "result": "OK"}], "INVALID_EVIDENCE"), ({"a": 1}, "list of records")],
)
def test_a_bad_evidence_file_is_named(cli, content, said):
    done = cli("coverage", REFERENCE, "--evidence", file(cli, content, "more.json"))
    done.refused("more.json", said)


def test_orphans_are_refused_or_dropped_and_counted(cli):
    request = reference()
    del request["graph"]["edges"][1:3]  # No delegate any more.
    request["graph"]["entrypoints"] = ["planner"]
    cli("coverage", file(cli, request)).refused("EVIDENCE_WITHOUT_OBLIGATION", "--drop-orphans")
    more = file(cli, [*FILLING, *request["evidence"]], "more.json")
    done = cli("coverage", "request.json", "--evidence", more, "--drop-orphans", "--json")
    assert (done.json["status"], done.err) == ("COVERED", "Dropped 5 orphaned records.\n")


@pytest.mark.parametrize("content", [b"", b"{", b"[]", b'{"a": 1, "a": 2}', b"\xff", b"[" * 9999])
def test_what_is_no_request_is_refused(cli, content):
    cli("coverage", cli.file("bad.json", content)).refused("bad.json", "INVALID_INPUT")


def test_the_byte_limit_is_16_mib_and_adjustable(cli):
    big = cli.file("big.json", REFERENCE.read_bytes().ljust(2**24 + 1))
    cli("coverage", big).refused("INVALID_INPUT", "--max-bytes")
    assert cli("coverage", big, "--max-bytes", str(10**30)).status == 0


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["coverage", "absent.json"], "cannot read absent.json"),
        (["coverage", "-", "--evidence", "-"], "standard input can be read only once"),
        (["coverage", "x", "--fail-under", "80"], "from 0 to 1"),
        (["coverage", "x", "--fail-under", "nan"], "from 0 to 1"),
        (["coverage", "x", "--max-bytes", "0"], "1 or more"),
        (["serve", "--port", "70000"], "from 0 to 65535"),
        (["serve", "--host", "", "--port", "0"], "--host is empty"),
    ],
)
def test_bad_arguments(cli, args, said):
    cli(*args).refused(said)


@pytest.mark.process
def test_ids_stay_text_in_any_encoding_and_width(cli):
    request = {**reference(), "evidence": []}
    request["invariants"][0]["id"] = "[red]é\x1b[2J\nCOVERED"
    cli.env.update(PYTHONIOENCODING="ascii", COLUMNS="40")
    done = cli("coverage", file(cli, request))
    assert done.out.startswith(r"[red]\xe9\x1b[2J\nCOVERED on payment")
    assert "planner -> worker -> payment" in done.out
    assert "\x1b" not in done.out
    assert "\nCOVERED" not in done.out
