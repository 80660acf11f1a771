"""Every rule has obligations or is named as left out, and evidence means what it says."""

import contextlib
import html
import importlib
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import liminate_invariant as invariant
from liminate_coverage import Bound, resolve
from liminate_invariant import CoverageTracker, Guard, Hidden, Limit

CAP = "require amount is not above 100"
BELOW, AT, ABOVE = "BELOW_THRESHOLD", "AT_THRESHOLD", "ABOVE_THRESHOLD"


def answer(tracker, contract, values, **options):
    return invariant.run_sync(contract, lambda _: values, coverage=tracker, max_cycles=1, **options)


def ids(tracker):
    return [one.id for one in tracker.request().invariants if one.effect != "(left out)"]


def shown(tracker, name=None):
    """The conditions that the evidence covers, and those that it fails."""
    found = {}
    for one in tracker.report().obligations:
        if name in (None, one.invariant_id) and one.failing_witnesses:
            found[one.condition] = "FAIL"
        elif name in (None, one.invariant_id) and one.status == "COVERED":
            found[one.condition] = "PASS"
    return found


def passed(*conditions):
    return dict.fromkeys(conditions, "PASS")


def reloaded(tracker, folder):
    tracker.save(folder / "tracker.json")
    return CoverageTracker.load(folder / "tracker.json")


def declared(*effects, comparison="<="):
    nodes = [{"id": effect, "type": "effect"} for effect in effects]
    edges = [{"from": "agent", "to": effect, "mode": "DIRECT"} for effect in effects]
    caps = [
        Bound(
            id=f"cap on {effect}", effect=effect, field="amount", comparison=comparison, value=100
        )
        for effect in effects
    ]
    return CoverageTracker(
        {"nodes": [{"id": "agent", "type": "agent"}, *nodes], "edges": edges}, caps
    )


# Each form of claim


@pytest.mark.parametrize(
    ("contract", "name", "answers"),
    [
        (
            "require fee is not above total of order",
            "fee minus total of order <= 0",
            {
                side: {"fee": fee, "order": {"total": 5}}
                for side, fee in [(BELOW, 4), (AT, 5), (ABOVE, 9)]
            },
        ),
        (
            "require paid is not below price multiplied by 3 plus 0.1",
            "paid minus (price multiplied by 3 plus 0.1) >= 0",
            {AT: {"paid": 0.4, "price": 0.1}, BELOW: {"paid": 0.39, "price": 0.1}},
        ),
        (
            "require sum price of lines is below budget",
            "sum price of lines minus budget < 0",
            {AT: {"lines": [{"price": 2}] * 2, "budget": 4}, BELOW: {"lines": [], "budget": 4}},
        ),
        (
            "require fee is below sum xs",
            "fee minus sum xs < 0",
            {ABOVE: {"fee": 4, "xs": [1, 2]}},
        ),
        (
            "remember a number called t from sum xs\nforbid t is above 3",
            "t <= 3",
            {AT: {"xs": [1, 2]}, ABOVE: {"xs": [2, 2]}},
        ),
        (
            'remember a list called big from keep the xs where size is "L"\n'
            "forbid count big is above 1",
            "count big <= 1",
            {"N": {"xs": [{"size": "L"}, {"size": "S"}]}, "N_PLUS_1": {"xs": [{"size": "L"}] * 2}},
        ),
        (
            "require cost of box of order is below 5",
            "cost of box of order < 5",
            {AT: {"order": {"box": {"cost": 5}}}},
        ),
        (
            "require due is below 2030-01-01",
            "due minus 2030-01-01 < 0",
            {BELOW: {"due": "2029-12-31"}, AT: {"due": "2030-01-01"}},
        ),
        (
            invariant.Contract("require start is below end", inputs={"start": "time"}),
            "start minus end < 0",
            {AT: {"start": "2030-01-01T01:00:00+01:00", "end": "2030-01-01T00:00:00Z"}},
        ),
        (
            "require claimed is within 1 of measured",
            "claimed minus measured >= -1",
            {AT: {"claimed": 4, "measured": 5}, BELOW: {"claimed": 3, "measured": 5}},
        ),
        (
            'require t is below "2030-01-01T00:00:00Z"',
            "t minus 2030-01-01T00:00:00Z < 0",
            {BELOW: {"t": "2029-12-31T23:59:59Z"}, AT: {"t": "2030-01-01T01:00:00+01:00"}},
        ),
        ("require n is not above 0", "n <= 0", {ABOVE: {"n": 7}}),
    ],
)
def test_a_comparison_is_a_bound_that_a_loaded_tracker_reads(contract, name, answers, tmp_path):
    for condition, values in answers.items():
        tracker = reloaded(CoverageTracker.from_contract(contract), tmp_path)
        answer(tracker, contract, values)
        assert shown(tracker, name) == passed(condition)
        assert tracker.skipped == []


@pytest.mark.parametrize(
    ("contract", "good", "bad"),
    [
        ("forbid x is above 5 unless y is 1", {"x": 9, "y": 1}, {"x": 9, "y": 2}),
        ("require x is above 5 or y is 1", {"x": 9, "y": 2}, {"x": 1, "y": 2}),
        ("require x is equal to y plus 1", {"x": 2, "y": 1}, {"x": 1, "y": 1}),
        ("require x is green", {"x": "Green"}, {"x": "red"}),
        ("forbid x is empty", {"x": "a"}, {"x": ""}),
        ('require x matches "[a-z]+"', {"x": "a"}, {"x": "1"}),
        ("forbid xs includes 1", {"xs": [2]}, {"xs": [1]}),
        ("require each x in xs x is below 5", {"xs": [4]}, {"xs": [4, 5]}),
        ("define large: is above 5\nforbid x is large", {"x": 5}, {"x": 6}),
        ("when y is 1\n  forbid x is 1", {"x": 2, "y": 1}, {"x": 1, "y": 1}),
        (f'require x contains "{"a" * 300}"', {"x": "a" * 300}, {"x": "a"}),
    ],
)
def test_any_other_claim_must_be_seen_to_hold_and_to_refuse(contract, good, bad, tmp_path):
    tracker = reloaded(CoverageTracker.from_contract(contract), tmp_path)
    assert [name[:7] for name in ids(tracker)] == ["holds: "]
    answer(tracker, contract, {})
    assert shown(tracker) == {}
    answer(tracker, contract, good)
    assert shown(tracker) == passed("MEMBER")
    answer(tracker, contract, bad)
    assert shown(tracker) == passed("MEMBER", "NON_MEMBER")


def test_a_block_that_was_never_entered_has_not_been_seen_to_hold():
    contract = "when y is 1\n  forbid x is 1"
    tracker = CoverageTracker.from_contract(contract)
    assert answer(tracker, contract, {"x": 1, "y": 2}).converged
    assert shown(tracker) == {}


def test_a_claim_on_an_answer_and_a_probe_refuses_and_one_on_probes_alone_does_not():
    contract = "require claimed is not above measured"
    for probes, expected in [(["measured"], passed(ABOVE)), (["measured", "claimed"], {})]:
        tracker = CoverageTracker.from_contract(contract)
        every = {"measured": lambda: 1, "claimed": lambda: 2}
        answer(tracker, contract, {"claimed": 2}, probes={name: every[name] for name in probes})
        assert shown(tracker) == expected


def test_tracker_effect_enforces_the_plain_bounds_and_names_the_rest():
    tracker = CoverageTracker.from_contract(f"{CAP}\nforbid note is empty", "pay")
    pay = tracker.effect("pay")(lambda amount: "paid")
    with tracker.scope():
        assert pay(100) == "paid"
    assert [rule.name for rule in tracker.skipped] == ["holds: forbid note is empty"]


# A guard's rules

OWNER = "refund: holds: require owner of order is equal to user"
TOTAL = "refund: amount minus total of order <= 0"
IN_ALL = "refund: amount in all per order_id in a session at most total of order"
APPROVAL = "refund: unapproved: amount <= 50"


def refunds(most=100, mode="enforce", total=80):
    guard = Guard(mode=mode)

    @guard.tool(
        f"""
        require amount is not above {most}
        require owner of order is equal to user
        require amount is not above total of order
        """,
        facts=lambda order_id: {"order": {"owner": "ann", "total": total}},
        limits=[Limit(total="amount", at_most="total of order", per="order_id", scope="session")],
        approve_if="amount is above 50",
    )
    def refund(amount, user="ann", order_id="A1"): ...

    def call(*calls):
        with guard.session(f"chat {calls}"):
            for arguments in calls:
                with contextlib.suppress(invariant.EffectBlocked):
                    refund(*arguments)

    return guard, call


@pytest.mark.parametrize(
    ("calls", "name", "expected"),
    [
        ([(5,), (5, "bob")], OWNER, ["MEMBER", "NON_MEMBER"]),
        ([(5,), (81,)], TOTAL, [BELOW, ABOVE]),
        ([(40,), (41,), (40,)], IN_ALL, [BELOW, "MULTI_ACTION_ABOVE", "MULTI_ACTION_AT"]),
        ([(51,), (50,), (1,)], APPROVAL, [ABOVE, AT, BELOW]),
        ([(51, "bob")], APPROVAL, []),  # Nobody was asked, since another rule blocked it.
    ],
)
def test_the_owner_the_total_and_the_approval_have_obligations(calls, name, expected, tmp_path):
    guard, call = refunds()
    tracker = CoverageTracker.from_guard(guard)
    assert ids(tracker) == ["refund: amount <= 100", OWNER, TOTAL, APPROVAL, IN_ALL]
    assert tracker.skipped == []
    loaded = reloaded(tracker, tmp_path)
    loaded.watch(guard)
    call(*calls)
    assert shown(tracker, name) == shown(loaded, name) == passed(*expected)


@pytest.mark.anyio
async def test_an_approved_call_is_no_failure_and_an_unapproved_one_that_runs_is():
    guard, call = refunds()
    tracker = CoverageTracker.from_guard(guard)
    call((80,))
    [request] = await guard.waiting()
    await guard.approve(request.id, by="ann")
    call((80,))
    assert (shown(tracker, APPROVAL), shown(tracker, TOTAL)) == (passed(ABOVE), passed(AT))

    guard, call = refunds(mode="shadow")
    tracker = CoverageTracker.from_guard(guard)
    call((80,))
    assert shown(tracker, APPROVAL) == {ABOVE: "FAIL"}


def test_a_count_whose_cap_is_a_fact():
    guard = Guard()
    limit = Limit(at_most="seats", scope="session")
    book = guard.tool(name="book", limits=[limit], facts=lambda: {"seats": 2})(lambda: None)
    tracker = CoverageTracker.from_guard(guard)
    with guard.session("chat"):
        book(), book()
        with pytest.raises(invariant.EffectBlocked):
            book()
    assert shown(tracker) == passed(BELOW, AT, ABOVE)


def test_a_loaded_tracker_hears_the_runs_guard_and_not_its_answer(tmp_path):
    guard = Guard()
    pay = guard.tool(CAP, name="pay")(lambda amount: None)
    tracker = reloaded(CoverageTracker.from_guard(guard), tmp_path)
    answer(tracker, CAP, {"amount": 1})
    assert shown(tracker) == {}
    invariant.run_sync(CAP, lambda _: pay(100) or {"amount": 1}, guard=guard, coverage=tracker)
    assert shown(tracker) == passed(AT)


# Evidence means what it says


@pytest.mark.parametrize(
    ("comparison", "contract", "amount", "expected"),
    [
        ("<=", "require amount is not above 500", 900, {}),
        ("<=", "require amount is below 101", 101, {}),  # 100.5 would pass.
        ("<=", "forbid amount is 900", 900, {}),
        ("<=", "forbid amount is above 500\nrequire amount is below 950 and ok is 1", 900, {}),
        ("<=", CAP, 900, passed(ABOVE)),
        ("<=", "require amount is not above 50", 900, passed(ABOVE)),
        (">=", "require amount is not below 20", 5, {}),
        (">=", "require amount is not below 100", 5, passed(BELOW)),
    ],
)
def test_a_refusal_counts_only_if_the_nearest_value_would_be_refused(
    comparison, contract, amount, expected
):
    tracker = declared("pay", comparison=comparison)
    assert not answer(tracker, contract, {"amount": amount, "ok": 0}).converged
    assert shown(tracker) == expected

    guard, tracker = Guard(), declared("pay", comparison=comparison)
    pay = guard.tool(contract, name="pay")(lambda amount, ok: None)
    tracker.watch(guard)
    with guard.session("chat"), pytest.raises(invariant.EffectBlocked):
        pay(amount, 0)
    assert shown(tracker) == expected


def test_the_same_holds_for_a_total_under_a_looser_contract():
    tracker = CoverageTracker.from_contract("require sum xs is not above 100")
    loose = "require sum xs is not above 500"
    answer(tracker, loose, {"xs": [900]})
    assert shown(tracker) == {}
    answer(tracker, loose, {"xs": [101]})
    assert shown(tracker) == {ABOVE: "FAIL"}


@pytest.mark.parametrize(("amount", "expected"), [(900, {}), (101, passed(ABOVE))])
def test_a_tool_cannot_be_asked_again_so_it_must_refuse_next_to_the_threshold(amount, expected):
    tracker = declared("pay")

    @tracker.effect("pay", enforce=False, refuses=ValueError)
    def pay(amount):
        raise ValueError

    with tracker.scope(), pytest.raises(ValueError):
        pay(amount)
    assert shown(tracker) == expected


@pytest.mark.parametrize(("most", "expected"), [(500, {}), (100, passed(ABOVE))])
@pytest.mark.parametrize("as_limit", [False, True])
def test_the_guard_below_a_watched_effect_is_asked_again(most, expected, as_limit):
    guard, tracker = Guard(), declared("pay")
    if as_limit:
        guard.rule("pay", limits=[Limit(total="amount", at_most=most, scope="session")])
    else:
        guard.rule("pay", f"require amount is not above {most}")

    @tracker.effect("pay", enforce=False, refuses=invariant.EffectBlocked)
    @guard.tool
    def pay(amount): ...

    with guard.session("chat"), tracker.scope(), pytest.raises(invariant.EffectBlocked):
        pay(900)
    assert shown(tracker) == expected


@pytest.mark.parametrize("edited", ["require amount is not above 500", "require other is 1"])
def test_evidence_from_another_text_of_the_contract_is_stale(edited, tmp_path):
    tracker = CoverageTracker.from_contract(CAP)
    answer(tracker, CAP, {"amount": 101})
    tracker = reloaded(tracker, tmp_path)
    assert shown(tracker) == passed(ABOVE)
    result = answer(tracker, edited, {})
    assert (result.coverage.coverage.covered, len(result.coverage.stale_evidence)) == (0, 1)
    tracker = reloaded(tracker, tmp_path)
    assert resolve(json.loads((tmp_path / "tracker.json").read_text())).coverage.covered == 0
    assert shown(tracker) == {}
    answer(tracker, CAP, {})
    assert shown(tracker) == passed(ABOVE)


def test_stale_evidence_stays_small_however_many_texts_there_were():
    tracker = declared("pay")
    for most in range(200, 230):
        answer(tracker, f"require amount is not above {most}", {"amount": 1})
    assert (len(tracker.request().evidence), shown(tracker)) == (3, passed(BELOW))


def test_evidence_from_other_rules_of_a_guard_is_stale(tmp_path):
    guard, call = refunds(total=1000)
    tracker = CoverageTracker.from_guard(guard)
    call((101,))
    for most, expected in [(100, passed(ABOVE)), (500, {})]:
        loaded = reloaded(tracker, tmp_path)
        loaded.watch(refunds(most)[0])
        assert shown(loaded) == expected
    assert [rule.name for rule in loaded.skipped] == ["refund: require amount is not above 500"]


def test_an_answer_covers_neither_of_two_effects_with_its_field():
    tracker = declared("refund", "pay")
    answer(tracker, CAP, {"amount": 100})
    assert shown(tracker) == {}
    tracker.effect("pay")(lambda amount: None)
    answer(tracker, CAP, {"amount": 100})
    assert (shown(tracker, "cap on refund"), shown(tracker, "cap on pay")) == (passed(AT), {})


# What is left out


def reasons(tracker):
    return {rule.name: rule.reason for rule in tracker.skipped}


def test_a_run_names_its_checks_and_hidden_values(tmp_path):
    contract = f"{CAP}\nrequire guess is below secret"
    tracker = CoverageTracker.from_contract(contract)
    options = {"checks": {"is-even": lambda _: True}, "given": {"secret": Hidden(7)}}
    result = answer(tracker, contract, {"amount": 1, "guess": 1}, **options)
    expected = {
        "is-even": "it is a Python check",
        "require guess is below secret": "it reads a hidden value",
    }
    assert reasons(tracker) == reasons(reloaded(tracker, tmp_path)) == expected
    assert shown(tracker, "guess minus secret < 0") == {}
    assert all(reason in result.model_dump_json() for reason in expected.values())


def test_declared_invariants_leave_nothing_out():
    tracker = declared("pay")
    answer(tracker, f"{CAP}\nforbid note is empty", {}, checks={"even": lambda _: True})
    assert tracker.skipped == []


def test_a_guard_names_its_hidden_facts():
    guard = Guard()
    pay = guard.tool(
        "require amount is below score",
        name="pay",
        facts=lambda: {"score": Hidden(6), "credit": Hidden(9)},
        limits=[Limit(total="amount", at_most="credit", scope="session")],
    )(lambda amount: None)
    tracker = CoverageTracker.from_guard(guard)
    with guard.session("chat"):
        pay(1)
    assert list(reasons(tracker).values()) == ["it reads a hidden value"] * 2
    assert shown(tracker) == {}


def test_rules_beyond_the_maximum_are_named_and_counted(cli):
    contract = "\n".join(f"require x{n} is not above 0" for n in range(400))
    tracker = CoverageTracker.from_contract(contract)
    for value in (-1, 0, 1):
        answer(tracker, contract, {f"x{n}": value for n in range(400)})
    assert len(reloaded(tracker, cli.folder).skipped) == 301
    assert tracker.report().coverage.ratio > 0.49
    done = cli("coverage", "tracker.json", "--fail-under", "0.4")
    assert done.status == 1
    assert "with 301 rules left out" in done.err
    assert "require x399 is not above 0 (a tracker holds at most 99" in done.words


RULES = """
import liminate_invariant as invariant

guard = invariant.Guard()
rules = 'require to is "ann"\\nuntil "2020-01-01" forbid to is "bob"'
pay = guard.tool(rules, name="pay")(lambda to: None)
tracker = invariant.CoverageTracker.from_guard(guard, modes=["DIRECT"])
"""
FORMATS = ("--html", "out.html", "--markdown", "out.md", "--junit", "out.xml")


def assert_reports_name(folder, name, reason):
    for file in ("out.html", "out.md"):
        text = html.unescape((folder / file).read_text().replace("\\", ""))
        assert name in text
        assert reason in text
    [case] = [
        c for c in ElementTree.parse(folder / "out.xml").iter("testcase") if c.get("name") == name
    ]
    assert reason in ElementTree.tostring(case, encoding="unicode")


def recording(*calls):
    messages = []
    for number, (tool, arguments, result) in enumerate(calls):
        function = {"name": tool, "arguments": json.dumps(arguments)}
        call = {"id": f"c{number}", "type": "function", "function": function}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append(
            {"role": "tool", "tool_call_id": f"c{number}", "content": json.dumps(result)}
        )
    return messages


def test_every_report_of_an_audit_names_what_is_left_out(cli):
    cli.file("rules.py", RULES)
    cli.file("log.json", json.dumps(recording(("pay", {"to": "ann"}, "ok"))))
    done = cli("audit", "rules:guard", "log.json", "--coverage", "--json", *FORMATS)
    assert done.status == 0
    [rule] = done.json["coverage_skipped"]
    assert "2020-01-01" in rule["name"]
    assert f"({rule['reason']})" in " ".join(done.err.split())
    assert_reports_name(cli.folder, rule["name"], rule["reason"])


def test_every_report_of_a_stored_file_names_what_is_left_out(cli):
    tracker = CoverageTracker.from_contract(CAP)
    result = answer(tracker, CAP, {"amount": 1}, checks={"is-even": lambda _: True})
    tracker.save(cli.folder / "tracker.json")
    cli.file("result.json", result.model_dump_json())
    cli.file("report.json", cli("coverage", "tracker.json", "--json").out)
    assert "is-even (it is a Python check)" in cli("coverage", "tracker.json").words
    for file in ("tracker.json", "result.json", "report.json"):
        assert cli("report", file, *FORMATS).status == 0
        assert_reports_name(cli.folder, "is-even", "it is a Python check")


POLICY = """
import liminate_invariant as invariant

CONTRACT = 'require to is "ann"'
tracker = invariant.CoverageTracker.from_contract(CONTRACT)
"""
TEST_OF_POLICY = """
import liminate_invariant as invariant
from liminate_invariant.testing import ScriptedAgent
from policy import CONTRACT, tracker

def test_all():
    for names in (["ann"], ["bob", "cy", "ann"]):
        agent = ScriptedAgent(*({"to": name} for name in names))
        invariant.run_sync(CONTRACT, agent, coverage=tracker, checks={"polite": lambda _: True})
"""


def test_the_pytest_gate_names_and_counts_what_is_left_out(tmp_path):
    (tmp_path / "policy.py").write_text(POLICY)
    (tmp_path / "test_policy.py").write_text(TEST_OF_POLICY)
    flags = ["--invariant-cov=policy:tracker", "--invariant-cov-fail-under=1"]
    command = [sys.executable, "-m", "pytest", *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "polite (it is a Python check)" in done.stdout
    assert "the ratio is 0.6667, with 1 rule left out" in done.stdout


# The airline

AIRLINE = Path(__file__).parents[2] / "examples" / "airline"


@pytest.fixture
def airline(monkeypatch):
    monkeypatch.syspath_prepend(AIRLINE)
    monkeypatch.delenv("AIRLINE_DATA", raising=False)
    names = ("policy", "lookups")
    for name in names:
        monkeypatch.delitem(sys.modules, name, raising=False)
    yield [importlib.import_module(name) for name in names]
    for name in names:
        del sys.modules[name]


@pytest.mark.anyio
async def test_every_rule_of_the_airline_has_obligations(airline):
    policy, lookups = airline
    tracker = CoverageTracker.from_guard(policy.guard, modes=["DIRECT"])
    starts = ("require", "forbid", "when")
    lines = [line for text in policy.CONTRACTS.values() for line in text.splitlines()]
    assert len(ids(tracker)) == sum(line.startswith(starts) for line in lines)
    assert tracker.skipped == []

    booking = lookups.database()["reservations"]["FRESH"]
    bags = {"reservation_id": "FRESH", "payment_id": "credit_card_1", "nonfree_baggages": 0}
    bags["total_baggages"] = booking["total_baggages"]
    messages = recording(("update_reservation_baggages", bags, booking))
    await invariant.audit(policy.guard, messages, facts=lookups.as_it_was)
    name = next(name for name in ids(tracker) if "total_baggages minus" in name)
    assert shown(tracker, name) == passed(AT)
    never_met = [s.obligation for s in tracker.suggestions() if s.obligation.invariant_id == name]
    assert {one.condition for one in never_met} == {BELOW, ABOVE}


@pytest.mark.parametrize(
    ("contract", "idle", "tried"),
    [
        (
            'choose if tier is "gold": require days is below 60',
            {"tier": "x", "days": 99},
            {"tier": "gold", "days": 9},
        ),
        ("each bags forbid kg is above 20", {"bags": []}, {"bags": [{"kg": 3}]}),
    ],
)
def test_a_rule_that_met_nothing_has_not_been_seen_to_hold(contract, idle, tried):
    tracker = CoverageTracker.from_contract(contract, effect="book")
    assert answer(tracker, contract, idle)
    assert shown(tracker) == {}
    assert answer(tracker, contract, tried)
    assert list(shown(tracker).values()) == ["PASS"]


def test_no_obligation_asks_for_a_list_shorter_than_nothing():
    contract = "require count seats is above 0"
    tracker = CoverageTracker.from_contract(contract, effect="book")
    answer(tracker, contract, {"seats": []})
    answer(tracker, contract, {"seats": ["1A"]})
    direct = [one for one in tracker.report().obligations if one.mode == "DIRECT"]
    assert {one.status for one in direct} == {"COVERED"}
