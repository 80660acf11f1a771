"""`coverage --exercise`."""

import json

import pytest

from liminate_invariant import CoverageTracker, Store
from liminate_invariant._contract import Rules

MODES = ("DIRECT", "DELEGATED", "RETRY")
GRAPH = {
    "nodes": [
        {"id": "agent", "type": "agent"},
        {"id": "pay", "type": "effect", "repeatable": True},
    ],
    "edges": [{"from": "agent", "to": "pay", "mode": mode} for mode in MODES],
}
CAP = {"operator": "BOUND", "field": "amount", "comparison": "<=", "value": 100}
TOTAL = {**CAP, "scope": "cumulative"}
STATUS = {"operator": "MEMBERSHIP", "field": "status of order", "comparison": "NOT_IN"}
STATUS["values"] = ["sent", "lost"]
ITEMS = {"operator": "CARDINALITY", "field": "items", "comparison": "<=", "value": 2}
# Whatever is real leaves a file behind.
SHOP = """
from pathlib import Path
from liminate_invariant import Guard, Limit

def real(*_, **__):
    Path("touched").touch()

guard = Guard(on_event=real, mode={mode!r})

@guard.tool("require level is above 3", facts=real, failed_if=real)
def log_in(user): real()

@guard.tool({rule})
def pay(amount: int, user, items: list): real()
"""
LIMIT = "limits=[Limit(total='amount', at_most={}, scope='all', per='user')]"


def coverage(cli, arguments):
    return cli("coverage", *arguments.split())


def exercise(cli, invariant, rule, options="--guard shop:guard", mode="enforce"):
    request = {"graph": GRAPH, "invariants": [{"id": "x", "effect": "pay", **invariant}]}
    (cli.folder / "request.json").write_text(json.dumps({**request, "evidence": []}))
    (cli.folder / "shop.py").write_text(SHOP.format(rule=rule, mode=mode))
    (cli.folder / "rules.limn").write_text(rule)
    done = coverage(cli, f"request.json --exercise --json {options}")
    assert not (cli.folder / "touched").exists()
    return done


def failed(done):
    found = {
        (o["mode"], o["condition"]) for o in done.json["obligations"] if o["failing_witnesses"]
    }
    conditions = {condition for _, condition in found}
    assert found == {(mode, condition) for mode in MODES for condition in conditions}
    assert done.status == bool(found)
    return conditions


@pytest.mark.parametrize(
    ("invariant", "rule", "expected"),
    [
        (CAP, "'require amount is below 101'", set()),
        (CAP, "'require amount is below 102'", {"ABOVE_THRESHOLD"}),
        (CAP, "", {"ABOVE_THRESHOLD"}),
        (CAP, "'forbid amount is above 100 unless ok is true', facts=real", {"ABOVE_THRESHOLD"}),
        (
            CAP,
            "'require amount is not above 100\\nrequire amount is below balance of account\\n"
            "require due is above today\\nrequire count items is above 1', facts=real, "
            "after={'log_in': 'user'}, failed_if=real",
            set(),
        ),
        (TOTAL, LIMIT.format(100), set()),
        (TOTAL, "'require amount is not above 100'", {"MULTI_ACTION_ABOVE"}),
        (TOTAL, "'require amount is not above 7', " + LIMIT.format(101), {"MULTI_ACTION_ABOVE"}),
        (STATUS, """'forbid status of order is "sent"', facts=real""", {"MEMBER"}),
        (ITEMS, "'require count items is below 3'", set()),
        (ITEMS, "'require count items is below 4'", {"N_PLUS_1"}),
    ],
)
def test_against_a_guard(cli, invariant, rule, expected):
    done = exercise(cli, invariant, rule)
    assert failed(done) == expected
    assert expected or done.json["status"] == "COVERED", done.err


@pytest.mark.parametrize(
    ("invariant", "contract", "expected"),
    [
        (CAP, 'require amount is not above 100\nrequire state is "done"', set()),
        (CAP, "require amount is below 101", {"ABOVE_THRESHOLD"}),
        (CAP, 'require state is "done"', {"ABOVE_THRESHOLD"}),
        (ITEMS, "require count items is below 3", set()),
    ],
)
def test_against_a_contract(cli, invariant, contract, expected):
    done = exercise(cli, invariant, contract, "--contract rules.limn")
    assert failed(done) == expected
    assert expected or done.json["status"] == "COVERED", done.err


@pytest.mark.parametrize(
    ("rule", "expected"), [("not above 100", set()), ("below 101", {"ABOVE_THRESHOLD"})]
)
def test_against_a_policy_file(cli, rule, expected):
    cli.file("policy.toml", f"[tools.pay]\nrules = 'require amount is {rule}'")
    done = exercise(cli, CAP, "", "--guard policy.toml")
    assert failed(done) == expected
    assert expected or done.json["status"] == "COVERED", done.err


def test_a_guard_in_shadow_mode_refuses_nothing(cli):
    done = exercise(cli, CAP, "'require amount is below 101'", mode="shadow")
    assert failed(done) == {"ABOVE_THRESHOLD"}


@pytest.mark.parametrize(
    ("invariant", "rule", "covered", "why"),
    [
        (CAP, "'require amount is below 100'", 6, "although this invariant does not"),
        (CAP, "limits=[Limit(at_most=0, scope='all')]", 0, "also refuse every like case"),
        (CAP, """'require user matches "[0-9]{5}"'""", 0, "no values were found"),
        ({**CAP, "field": "amuont"}, "", 0, "pay has no argument amuont"),
    ],
)
def test_a_refusal_that_shows_nothing_is_no_pass(cli, invariant, rule, covered, why):
    done = exercise(cli, invariant, rule)
    assert (done.status, done.json["coverage"]["covered"]) == (0, covered)
    assert why in " ".join(done.err.split())


def test_made_up_evidence_is_marked_and_replaced(cli):
    exercise(cli, CAP, "require amount is not above 101", "--contract rules.limn --save out.json")
    evidence = CoverageTracker.load(cli.folder / "out.json").request().evidence
    assert {r.witness_id for r in evidence if r.result == "FAIL"} == {"made-up: pay(amount=101)"}
    (cli.folder / "rules.limn").write_text("require amount is not above 100")
    done = cli(
        *["coverage", "out.json", "--exercise", "--contract", "rules.limn", "--fail-under", "1"]
    )
    assert (done.status, "9 of 9 obligations covered" in done.words) == (0, True)


def test_what_could_not_fail_is_refused(cli):
    rule = "require amount is not above 100"
    exercise(cli, CAP, repr(rule), "").refused("--guard", "could not fail")
    with (cli.folder / "shop.py").open("a") as shop:
        shop.write("import liminate_invariant as i\ntracker = i.CoverageTracker.from_guard(guard)")
    cli(*["coverage", "shop:tracker", "--exercise", "--guard", "shop:guard"]).refused("is derived")
    CoverageTracker.from_contract(rule).save(cli.folder / "derived.json")
    (cli.folder / "rules.limn").write_text(rule)
    cli(*["coverage", "derived.json", "--exercise", "--contract", "rules.limn"]).refused(
        "is derived"
    )
    cli(*["coverage", "derived.json", "--exercise", "--guard", "shop:guard"]).refused(
        "no tool of the guard"
    )


def test_a_live_store_is_neither_read_nor_spent_from(cli):
    exercise(cli, TOTAL, LIMIT.format(100))
    shop = cli.folder / "shop.py"
    live = "from liminate_invariant import Store\nguard = Guard(store=Store('live.db'), "
    source = shop.read_text().replace("guard = Guard(", live).replace("on_event=real, ", "")
    spend = "with guard.session('s'): pay(100, 'made-up', [])"
    shop.write_text(source.replace("list): real()", "list): pass") + spend)
    assert coverage(cli, "request.json --exercise --guard shop:guard --fail-under 1").status == 0
    assert [call.arguments["amount"] for call in Store(cli.folder / "live.db").calls()] == [100]


def exercise_caps(cli, rules, caps):
    invariants = [
        {**CAP, "id": field, "effect": "pay", "field": field, "value": most}
        for field, most in caps.items()
    ]
    cli.file("request.json", json.dumps({"graph": GRAPH, "invariants": invariants, "evidence": []}))
    cli.file("rules.limn", "\n".join(rules))
    return coverage(cli, "request.json --exercise --json --contract rules.limn")


def test_each_invariant_is_judged_by_the_claims_that_share_its_inputs(cli):
    rules = [
        "require fee is not above 10",
        "require tip is not above 21",
        "require price is not above budget",
        "require budget is not above 30",
    ]
    done = exercise_caps(cli, rules, {"fee": 10, "tip": 20, "price": 30, "unread": 40})
    statuses = {one["invariant_id"]: one["status"] for one in done.json["invariants"]}
    assert statuses["fee"] == statuses["price"] == "COVERED"
    failing = {one["invariant_id"] for one in done.json["obligations"] if one["failing_witnesses"]}
    assert failing == {"tip", "unread"}


def test_ten_times_the_invariants_and_claims_judge_ten_times_the_claims(cli, monkeypatch):
    judged = []
    failures = Rules.failures

    def counting(self, values, claims, extras):
        judged[-1] += len(claims)
        return failures(self, values, claims, extras)

    monkeypatch.setattr(Rules, "failures", counting)
    for size in (3, 30):
        judged.append(0)
        caps = {f"amount{number}": 100 + number for number in range(size)}
        rules = [f"require {field} is not above {most}" for field, most in caps.items()]
        assert exercise_caps(cli, rules, caps).json["status"] == "COVERED"
    assert 0 < judged[1] <= 12 * judged[0]
