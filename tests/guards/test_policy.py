"""A policy file is another way to give a guard its rules."""

import json
from datetime import UTC, datetime, timedelta

import anyio
import pytest
from mcp.types import CallToolResult, TextContent

import liminate_invariant as invariant
from liminate_invariant import EffectBlocked, Guard, Limit, OptionError
from liminate_invariant._guards.policy import read_policy

pytestmark = pytest.mark.anyio

DESK = """
allow = ["get_*", "log_in"]

[tools.credit]
rules = '''
require state of case is "open"
require amount is above 0
'''
facts.case = { tool = "get_ticket", arguments = { id = "ticket" } }
limits = [{ total = "amount", at_most = 100, scope = "session" }]
after = ["log_in"]
failed_if = "paid of result is false"
approve_if = "amount is above 70"
"""
TICKETS = {"T1": {"state": "open"}, "T2": {"state": "closed"}}
PARAMETERS = {"credit": ["ticket", "amount"], "get_ticket": ["id"], "log_in": []}


@pytest.fixture
def write(tmp_path):
    def written(text):
        path = tmp_path / "policy.toml"
        path.write_text(text, encoding="utf-8")
        return path

    return written


def get_ticket(id):
    return TICKETS[id]


def credit(ticket, amount):
    return {"paid": amount != 13}


def log_in():
    return True


def call_tool(name, arguments):
    assert name == "get_ticket"
    return get_ticket(**arguments)


def text_result(text, **more):
    return CallToolResult(content=[TextContent(type="text", text=text)], **more)


def attempt(tool, *arguments):
    try:
        tool(*arguments)
    except EffectBlocked as blocked:
        return str(blocked)
    return "ran"


def test_the_same_rules_in_python_and_in_a_file_give_the_same_decisions(write):
    in_python = Guard()
    in_python.rule(
        "credit",
        'require state of case is "open"\nrequire amount is above 0',
        facts=lambda ticket: {"case": get_ticket(ticket)},
        limits=[Limit(total="amount", at_most=100, scope="session")],
        after=["log_in"],
        failed_if=lambda result: result["paid"] is False,
        approve_if="amount is above 70",
    )
    in_a_file = Guard.from_file(write(DESK), call_tool=call_tool)
    calls = [("T2", 5), ("T9", 5), ("T1", 0), ("T1", 80), ("T1", 13), ("T1", 60), ("T1", 41)]
    decisions = []
    for guard in (in_python, in_a_file):
        pay, enter = guard.tool(credit), guard.tool(log_in)
        with guard.session("desk"):
            made = [attempt(pay, "T1", 5), attempt(enter)]
            made += [attempt(pay, *call) for call in [*calls, ("T1", 40)]]
        decisions.append(made)
    assert decisions[0] == decisions[1]
    assert [index for index, made in enumerate(decisions[1]) if made == "ran"] == [1, 6, 7, 9]
    assert in_python.describe_rules() == in_a_file.describe_rules()


def test_a_client_may_call_what_has_a_table_or_is_allowed(write):
    policy = read_policy(write(DESK))
    policy.check_against(PARAMETERS, {"get_ticket": ["id"]})
    names = ["credit", "get_ticket", "log_in", "delete", "Get_ticket", "log_in_as"]
    assert [name for name in names if policy.allows(name)] == names[:3]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "tools.credit",
            "tools.credt",
            "tools.credt: There is no tool credt. Did you mean 'credit",
        ),
        ('"get_ticket"', '"get_tiket"', "facts.case: There is no tool get_tiket. Did you mean"),
        ('"get_*"', '"get_tiket"', "allow: There is no tool get_tiket"),
        ("{ id =", "{ di =", "facts.case: get_ticket has no parameter di"),
        ('= "ticket"', '= "tiket"', "facts needs tiket, which is no argument of credit"),
        ('{ id = "ticket" }', "[]", "get_ticket needs id, which arguments does not fill"),
        ("state of case", "state of cas", "needs cas, .* Did you mean 'case'"),
        ("amount is above 70", "amont is above 70", "needs amont, .* Did you mean 'amount'"),
        ('["log_in"]\nf', '{ log_in = "ticket" }\nf', "after: log_in has no parameter ticket"),
    ],
)
def test_a_name_that_the_tools_lack_is_an_error(write, old, new, message):
    policy = read_policy(write(DESK.replace(old, new)))
    with pytest.raises(OptionError, match=f"policy.toml: .*{message}"):
        policy.check_against(PARAMETERS, {"get_ticket": ["id"]})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("limits =", "limit =", "tools.credit: there is no key 'limit'. Did you mean 'limits'"),
        ("at_most", "at_mots", "tools.credit.limits: .* Did you mean 'at_most'"),
        (', scope = "session"', "", "limits: a limit needs the key 'scope'"),
        ("100,", '100, window = "1d",', "window must be a number of seconds above 0, not '1d'"),
        ("100,", '"cap of cas",', "at_most needs cas, which is no fact. Did you mean 'case'"),
        ("{ tool =", "{ tol =", "tools.credit.facts.case: .* Did you mean 'tool'"),
        ("after =", "allow =", "\nhint: allow belongs at the top"),
        ('["log_in"]\nf', '["login"]\nf', "after: login must be called first.* 'log_in'"),
        ("paid of result", "paid", "failed_if: It can read only result"),
        ('"paid of result is false"', '{ pattern = "(" }', "failed_if: The pattern cannot be read"),
        ('"paid of result is false"', '{ pattern = "no|" }', "found in any text"),
        ('"paid of result is false"', '{ patern = "no" }', "failed_if: .* Did you mean 'pattern'"),
        ("is above 0", "is abve 0", "tools.credit, line 2 of the rule"),
        ("[tools.credit]", "[tools.credit", "is not TOML"),
        (DESK, "", "names no tool"),
    ],
)
def test_a_fault_in_the_file_is_named_with_its_key(write, old, new, message):
    with pytest.raises(invariant.InvariantError, match=f"policy.toml.*{message}"):
        Guard.from_file(write(DESK.replace(old, new)))


@pytest.mark.parametrize(
    ("result", "runs"),
    [
        (text_result("See the data.", structured_content={"state": "open"}), True),
        (text_result("", structured_content={"result": {"state": "open"}}), True),
        (text_result("", structured_content={"result": '{"state": "open"}'}), True),
        (text_result('{"state": "open"}'), True),
        ({"content": [{"type": "text", "text": '{"state": "open"}'}], "isError": False}, True),
        ('{"state": "open"}', True),
        (text_result('{"state": "closed"}'), False),
        (text_result('{"state": "open"}', is_error=True), False),
        ({"state": "open", "error": "This is an old copy."}, False),
        (CallToolResult(content=[]), False),
    ],
)
async def test_a_fact_is_the_value_of_a_result_that_reports_no_error(write, result, runs):
    async def answer(name, arguments):
        return result

    guard = Guard.from_file(write(DESK.replace('after = ["log_in"]', "")), call_tool=answer)

    @guard.tool
    async def credit(ticket, amount):
        return {"paid": True}

    with guard.session("desk"):
        if runs:
            assert await credit("T1", 5) == {"paid": True}
        else:
            with pytest.raises(EffectBlocked):
                await credit("T1", 5)


@pytest.mark.parametrize(
    ("failed_if", "result", "outcome"),
    [
        ('"paid of result is false"', {"paid": False}, "failed"),
        ('"paid of result is false"', text_result('{"paid": true}'), "succeeded"),
        ('"paid of result is false"', {"other": 1}, "unknown"),
        ('"paid of result is not equal to true"', {"other": 1}, "unknown"),
        ('"paid of result is false"', text_result("It broke.", is_error=True), "unknown"),
        ('"error of result exists"', {"error": "No funds."}, "failed"),
        ('"error of result exists"', {"paid": True}, "succeeded"),
        ('"result is false"', text_result("", structured_content={"result": False}), "failed"),
        ('{ pattern = "^No funds" }', text_result("No funds.", is_error=True), "failed"),
        ('{ pattern = "^No funds" }', text_result("It broke.", is_error=True), "unknown"),
        ('{ pattern = "^No funds" }', "Paid. No funds are left.", "succeeded"),
        ("""{ pattern = '"paid": false' }""", {"paid": False}, "failed"),
    ],
)
async def test_a_failure_needs_proof(write, failed_if, result, outcome):
    guard = Guard.from_file(write(f"[tools.pay]\nfailed_if = {failed_if}"))
    pay = guard.tool(name="pay")(lambda: result)

    def agent(task):
        pay()
        return {"done": True}

    ended = await invariant.run("require done is true", agent, guard=guard, max_cycles=1)
    assert [call.outcome for call in ended.calls] == [outcome]


OPEN = """
[tools.credit]
rules = 'require state of case is "open"'
facts.case = { tool = "get_ticket", arguments = { id = "ticket" } }
"""


def test_a_fact_and_an_argument_may_be_unquoted_and_an_argument_may_be_true(write):
    policy = """
    [tools.close]
    rules = ["require user is owner", "require sure is true", "require locked is false"]
    facts.owner = { tool = "owner_of", arguments = ["ticket"], hidden = true }
    facts.locked = { tool = "is_locked" }
    """
    guard = Guard.from_file(write(policy))
    guard.tool(name="owner_of")(lambda ticket: "1042")
    guard.tool(name="is_locked")(lambda: False)
    close = guard.tool(name="close")(lambda ticket, user, sure: None)
    with guard.session("desk"):
        assert attempt(close, "T1", "1042", True) == "ran"
        reason = attempt(close, "T1", "bob", True)
    assert "blocked" in reason
    assert "1042" not in reason
    with pytest.raises(invariant.ContractError, match="Did you mean 'owner'"):
        Guard.from_file(write(policy.replace("is owner", "is ownr"))).attach("close", ["user"])


def test_a_fact_needs_its_argument_and_cannot_be_given_by_the_model(write):
    guard = Guard.from_file(write(OPEN), call_tool=lambda name, given: {"state": "closed"})
    guard.attach("credit", ["ticket"], takes_more=True)
    with guard.session("desk"):
        posing = {"ticket": "T2", "case": {"state": "open"}}
        assert '"closed"' in attempt(guard.call, "credit", posing, list)
        assert "could not be looked up" in attempt(guard.call, "credit", {}, list)


def test_the_failed_if_of_a_facts_tool_says_what_is_an_error(write):
    retry = """
    [tools.retry]
    rules = 'require status of payment is "failed"'
    facts.payment.tool = "get_payment"
    """
    own_test = "[tools.get_payment]\nfailed_if = 'error of result exists'"
    made = []
    for policy in (retry, retry + own_test):
        guard = Guard.from_file(write(policy), call_tool=lambda name, given: {"status": "failed"})
        with guard.session("desk"):
            made.append(attempt(guard.tool(name="retry")(lambda: None)) == "ran")
    assert made == [False, True]


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_wrapped_function_gives_a_fact_and_is_not_among_the_calls(write, is_async):
    async def fetch(id):
        return TICKETS[id]

    guard = Guard.from_file(write(OPEN))
    pay = guard.tool(credit)
    asked = []

    def agent(task):
        asked.append(task.cycle)
        pay("T1", 5)
        return {"done": True}

    with pytest.raises(OptionError, match="case: The guard has no function for get_ticket"):
        await invariant.run("require done is true", agent, guard=guard)
    assert asked == []
    guard.tool(name="get_ticket")(fetch if is_async else get_ticket)
    result = await invariant.run("require done is true", agent, guard=guard)
    assert result.converged
    assert [call.tool for call in result.calls] == ["credit"]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda idd: {}, "unexpected keyword argument 'id'. Did you mean 'idd'"),
        (lambda context, id: {}, "missing a required argument: 'context'"),
        (lambda id: {}, "another function has been wrapped under that name"),
    ],
)
def test_a_function_that_cannot_give_its_fact_is_refused_as_it_is_wrapped(write, function, message):
    guard = Guard.from_file(write(OPEN))
    guard.tool(get_ticket)
    guard.tool(get_ticket)
    with pytest.raises(OptionError, match=message):
        guard.tool(name="get_ticket")(function)


def test_the_tools_of_an_adapter_give_facts(write):
    tools = pytest.importorskip("langchain_core.tools")
    from liminate_adapters import langchain

    guard = Guard.from_file(write(OPEN))
    given = [tools.tool(function, description="A tool.") for function in (credit, get_ticket)]
    pay, _ = langchain.guard_tools(guard, given)
    with guard.session("desk"):
        assert pay.invoke({"ticket": "T1", "amount": 5}) == {"paid": True}
        assert '"closed"' in pay.invoke({"ticket": "T2", "amount": 5})


def test_an_option_of_the_guard_takes_the_place_of_the_files(write):
    path = write("approval_timeout = 3600\n[tools.send]\napprove_if = 'amount is above 5'")
    lasts = []
    for guard in (Guard.from_file(path), Guard.from_file(path, approval_timeout=36_000)):
        send = guard.tool(name="send")(lambda amount: None)
        with guard.session("desk"), pytest.raises(invariant.ApprovalNeeded):
            send(9)
        (request,) = anyio.run(guard.waiting)
        lasts.append(round((request.expires_at - datetime.now(UTC)) / timedelta(hours=1)))
    assert lasts == [1, 10]


def called(tool, arguments, result):
    call = {"id": "1", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": json.dumps(result)},
    ]


RECORDING = [
    *called("get_ticket", {"id": "T1"}, {"state": "closed"}),
    *called("get_ticket", {"id": "T1"}, {"state": "open"}),
    *called("get_ticket", {"id": "T1"}, {"error": "Try again."}),
    *called("get_ticket", {"id": "T2"}, {"state": "closed"}),
    *called("credit", {"ticket": "T1", "amount": 5}, "done"),
    *called("credit", {"ticket": "T2", "amount": 5}, "done"),
    *called("credit", {"ticket": "T3", "amount": 5}, "done"),
    *called("get_ticket", {"id": "T3"}, {"state": "open"}),
]


@pytest.mark.parametrize("is_wrapped", [False, True])
async def test_in_an_audit_a_fact_is_the_last_recorded_success(write, is_wrapped):
    guard = Guard.from_file(write(OPEN))
    if is_wrapped:
        guard.tool(name="get_ticket")(lambda id, brief=True: pytest.fail("An audit runs no tool."))
    report = await invariant.audit(guard, RECORDING)
    assert [found.index for found in report.violations] == [10]
    assert [found.index for found in report.unjudged] == [12]
    assert "No earlier call of get_ticket" in report.unjudged[0].message
    facts = {"credit": lambda ticket: {"case": {"state": "open"}}}
    assert await invariant.audit(guard, RECORDING, facts=facts)
