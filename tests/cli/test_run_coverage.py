import json

import pytest

CAP = "require amount is not above 100"


def run(cli, *args, rules=(CAP,), answers=(150, 100)):
    first, second = answers
    agent = cli.python(f"""
        import sys
        amount = {second} if "{first}" in sys.stdin.read() else {first}
        print('{{"amount": %d, "fee": 1}}' % amount)
    """)
    return cli("run", cli.contract(*rules), "--agent-cmd", agent, *args)


def covered(report):
    return {(o["mode"], o["condition"]) for o in report["obligations"] if o["status"] == "COVERED"}


def test_the_matrix_and_the_first_gaps_come_before_the_verdict(cli):
    done = run(cli, "--coverage")
    assert done.status == 0, done.err
    shown, verdict = done.words.split(" Converged: ")
    assert verdict == "1 of 1 claim passed (2 cycles)."
    assert (
        "BELOW_THRESHOLD GAP - GAP AT_THRESHOLD GAP - covered ABOVE_THRESHOLD covered - GAP"
        in shown
    )
    assert (shown.count(": expect "), shown.count("and 1 more;")) == (3, 1)
    assert "a probe measures" not in shown
    assert shown.endswith("2 of 6 obligations covered (ratio 0.3333), 4 gaps.")


def test_gaps_that_no_run_can_close_are_explained_and_not_suggested(cli):
    probes = {
        "cart-tests": "true",
        "discount-tests": "grep -q 'discount-tests.*fail' prompt",  # Passes after feedback.
        "tax-tests": "false",
        "stock-tests": "false",
    }
    args = [f"--probe={name}={command}" for name, command in probes.items()]
    contract = cli.contract(*(f'require {name} is "pass"' for name in probes))
    words = cli("run", contract, "--agent-cmd", "tee -a prompt", *args, "--coverage").words
    assert "3 of 16 obligations covered (ratio 0.1875), 13 gaps." in words
    assert "and 10 more;" in words
    assert "MEMBER covered - covered NON_MEMBER GAP - GAP" in words
    assert words.count("No run can cover a violation on an input that a probe measures (8") == 1
    assert (words.count("expect it to be allowed"), words.count("expect a refusal")) == (3, 0)


def test_with_json_the_report_is_in_the_result(cli):
    report = run(cli, "--coverage", "--json").json["coverage"]
    assert covered(report) == {("DIRECT", "ABOVE_THRESHOLD"), ("RETRY", "AT_THRESHOLD")}
    assert run(cli, "--json").json["coverage"] is None


def test_a_file_gathers_evidence_over_runs(cli):
    assert "2 of 6 covered" in run(cli, "--coverage-file", "seen.json").out
    second = run(cli, "--coverage-file", "seen.json", "--json", answers=(7, 7)).json["coverage"]
    assert second["coverage"]["covered"] == 3
    assert cli("coverage", "seen.json", "--json").json == second


def test_a_declared_file_shows_a_loose_contract_and_drift(cli):
    run(cli, "--coverage-file", "seen.json", answers=(7, 7))
    request = json.loads((cli.folder / "seen.json").read_bytes())
    request["graph"]["edges"] = [e for e in request["graph"]["edges"] if e["mode"] == "DIRECT"]
    cli.file("seen.json", json.dumps(request).encode("utf-16"))
    done = run(cli, "--coverage-file", "seen.json", rules=["require amount is not above 500"])
    assert done.status == 0
    assert "ABOVE_THRESHOLD FAILED - -" in done.words
    done = run(cli, "--coverage-file", "seen.json")
    assert "unreachable Cycle 2: amount <= 100 RETRY/AT_THRESHOLD (MODE_UNREACHABLE)" in done.words


def test_a_file_names_the_claims_that_it_was_made_without(cli):
    run(cli, "--coverage-file", "seen.json")
    done = run(cli, "--coverage-file", "seen.json", rules=[CAP, "require fee is below amount"])
    said = "require fee is below amount (the tracker was made without its invariant)"
    assert said in done.words
    assert said in cli("coverage", "seen.json").words


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["notes.json"], "notes.json: INVALID_INPUT"),
        (["c.limn"], "this command reads it"),
        (["absent/seen.json"], "there is no folder"),
        (["new.json", "--save", "./new.json"], "name one file"),
    ],
)
def test_a_bad_file_is_refused_before_the_run_and_kept(cli, args, said):
    cli.file("notes.json", '{"mine": 1}')
    cli("run", cli.contract(CAP), "--agent-cmd", "touch ran", "--coverage-file", *args).refused(
        said
    )
    assert {path.name for path in cli.folder.iterdir()} == {"c.limn", "notes.json"}
    assert (cli.folder / "notes.json").read_text() == '{"mine": 1}'


def test_a_file_from_another_contract_is_warned_of_and_can_be_cleared(cli):
    file = ("--coverage-file", "seen.json", "--json")
    assert run(cli, *file).remarks == run(cli, *file).remarks == ""
    edited = {"rules": (CAP, "require fee is below 5"), "answers": (7, 7)}
    done = run(cli, *file, **edited)
    assert "seen.json holds 4 records from another text" in done.err
    assert "seen.json lacks 1 invariant of today's contract: fee < 5." in done.err
    logged = map(json.loads, run(cli, *file, "--log-json", **edited).err.splitlines())
    assert [line["event"] for line in logged].count("cli.warning") == 2
    done = run(cli, *file, "--drop-other-contracts", **edited)
    assert covered(done.json["coverage"]) == {("DIRECT", "BELOW_THRESHOLD")}
    assert "another text" not in done.err + run(cli, *file, **edited).err
    run(cli, "--drop-other-contracts").refused("needs --coverage-file")


def test_an_invariant_under_another_name_is_not_missing(cli):
    run(cli, "--coverage-file", "seen.json")
    request = json.loads((cli.folder / "seen.json").read_bytes()) | {"evidence": []}
    request["invariants"][0]["id"] = "cap"
    assert run(cli, "--coverage-file", cli.file("mine.json", json.dumps(request))).remarks == ""
