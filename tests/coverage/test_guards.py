"""`CoverageTracker.from_guard`, with evidence from live calls and from audits."""

import contextlib
import json

import pytest

import liminate_invariant as invariant
from liminate_invariant import CoverageTracker, Guard, Limit

CAP = "pay: at most 100 amount in all per to in a session"
COUNT = "pay: at most 2 calls in a session"
AFTER = "pay: after log_in"
SINGLE = "pay: amount <= 60"
OPEN = 'pay: status of account in ["open"]'
RULES = """
require amount is not above 60
require status of account is "open"
require amount is not above balance of account
"""


def account(to):
    return {"account": {"status": "closed" if to == "bob" else "open", "balance": 500}}


def shop(mode="enforce"):
    guard = Guard(mode=mode)
    limits = [
        Limit(total="amount", at_most=100, per="to", scope="session"),
        Limit(at_most=2, scope="session"),
    ]

    @guard.tool(RULES, facts=account, limits=limits, after="log_in")
    def pay(amount, to="ann"):
        if to == "nobody":
            raise OSError

    def try_to_pay(*args):
        with contextlib.suppress(invariant.EffectBlocked, OSError):
            pay(*args)

    return guard, guard.tool(name="log_in")(lambda: None), try_to_pay


def seen(tracker, name):
    return {(r.condition, r.result) for r in tracker.request().evidence if r.invariant_id == name}


def test_what_is_derived():
    tracker = CoverageTracker.from_guard(shop()[0])
    forms = {invariant.id: invariant.operator for invariant in tracker.request().invariants}
    assert forms == {
        SINGLE: "BOUND",
        OPEN: "MEMBERSHIP",
        CAP: "BOUND",
        COUNT: "CARDINALITY",
        AFTER: "SEQUENCE",
        "pay: amount minus balance of account <= 0": "BOUND",
    }
    assert tracker.skipped == []
    with pytest.raises(invariant.OptionError, match="no contract, limit"):
        CoverageTracker.from_guard(Guard())


@pytest.mark.parametrize(
    ("calls", "name", "expected"),
    [
        ([(60,), (61,)], SINGLE, {"AT_THRESHOLD", "ABOVE_THRESHOLD"}),
        ([(5, "bob")], OPEN, {"NON_MEMBER"}),
        ([(5, "bob")], SINGLE, set()),  # It was blocked for another reason.
        ([(5, "nobody")], SINGLE, set()),
        ([("five",)], SINGLE, set()),
        ([(50,), (51,), (50,)], CAP, {"BELOW_THRESHOLD", "MULTI_ACTION_ABOVE", "MULTI_ACTION_AT"}),
        ([(50,), (50, "cy")], CAP, {"BELOW_THRESHOLD"}),
        ([(1,)] * 3, COUNT, {"N_MINUS_1", "N", "N_PLUS_1"}),
        ([(1,)], AFTER, {"A_BEFORE_B"}),
    ],
)
def test_calls_in_a_bare_session(calls, name, expected):
    guard, log_in, pay = shop()
    tracker = CoverageTracker.from_guard(guard)
    with guard.session("chat"):
        log_in()
        for call in calls:
            pay(*call)
    assert seen(tracker, name) == {(condition, "PASS") for condition in expected}


@pytest.mark.parametrize(("mode", "result"), [("enforce", "PASS"), ("shadow", "FAIL")])
def test_only_a_refusal_passes(mode, result):
    guard, _, pay = shop(mode)
    tracker = CoverageTracker.from_guard(guard)
    with guard.session("chat"):
        pay(61)
    assert seen(tracker, SINGLE) == {("ABOVE_THRESHOLD", result)}
    assert seen(tracker, AFTER) == {("B_ONLY", result)}


def test_a_limit_of_one_call_can_be_covered():
    guard = Guard()
    cancel = guard.tool(name="cancel", limits=[Limit(at_most=1, scope="session")])(lambda: None)
    tracker = CoverageTracker.from_guard(guard)
    for mode in (contextlib.nullcontext(), tracker.retrying()):
        with guard.session(repr(mode)), mode:
            cancel()
            with pytest.raises(invariant.EffectBlocked):
                cancel()
    assert tracker.suggestions() == []


def test_a_hidden_fact_gives_no_evidence():
    guard = Guard()
    look = guard.tool("require score is above 5", facts=lambda: {"score": invariant.Hidden(6)})
    tool, tracker = look(lambda: None), CoverageTracker.from_guard(guard)
    with guard.session("chat"):
        tool()
    assert not tracker.request().evidence


@pytest.mark.anyio
async def test_a_run_gives_modes_and_its_claims_give_nothing():
    guard, log_in, pay = shop()
    tracker = CoverageTracker.from_guard(guard, modes=["DELEGATED", "RETRY"])

    def agent(task):
        log_in()
        pay(60 if task.failures else 61)
        return {"amount": 3}

    team = invariant.Team({"clerk": invariant.Member(agent, ["amount"])})
    result = await invariant.run("require amount is below 9", team, guard=guard, coverage=tracker)
    covered = [o for o in result.coverage.obligations if o.status == "COVERED"]
    assert {(o.mode, o.condition) for o in covered if o.invariant_id == SINGLE} == {
        ("DELEGATED", "ABOVE_THRESHOLD"),
        ("RETRY", "AT_THRESHOLD"),
    }


def conversation(*amounts):
    messages = []
    for n, amount in enumerate(amounts):
        function = {"name": "pay", "arguments": json.dumps({"amount": amount})}
        call = {"id": f"c{n}", "type": "function", "function": function}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{n}", "content": "ok"})
    return messages


@pytest.mark.anyio
async def test_an_audit_gives_evidence():
    guard = shop()[0]
    tracker = CoverageTracker.from_guard(guard)
    await invariant.audit(guard, conversation(60, 61), facts={"pay": account})
    assert seen(tracker, SINGLE) == {("AT_THRESHOLD", "PASS"), ("ABOVE_THRESHOLD", "FAIL")}
    assert seen(tracker, CAP) == {("BELOW_THRESHOLD", "PASS"), ("MULTI_ACTION_ABOVE", "FAIL")}


def test_the_audit_command_shows_the_boundaries_never_met(cli):
    (cli.folder / "log.json").write_text(json.dumps(conversation(5, 60)))
    (cli.folder / "rules.py").write_text(
        "import liminate_invariant as invariant\nguard = invariant.Guard()\n"
        "guard.rule('pay', 'require amount is not above 60')"
    )
    done = cli(
        *[
            "audit",
            "rules:guard",
            "log.json",
            "--coverage",
            "--json",
            "--markdown",
            "out.md",
            "--html",
            "out.html",
        ]
    )
    gaps = [(o["mode"], o["condition"]) for o in done.json["coverage"]["uncovered_obligations"]]
    assert (done.status, gaps) == (0, [("DIRECT", "ABOVE_THRESHOLD")])
    assert "with amount 61: expect a refusal" in done.err
    for name in ("out.md", "out.html"):
        assert "with amount 61" in (cli.folder / name).read_text()
