import json

import pytest
from anthropic.types import Message, ToolUseBlock, Usage
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, messages_to_dict
from openai.types.chat import ChatCompletionMessage

from liminate_invariant import Contract, EffectBlocked, Guard, Limit, OptionError, audit

pytestmark = pytest.mark.anyio

PENDING = 'require status of order is "pending"'


def asks(*calls):
    listed = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": text(arguments)}}
        for id, name, arguments in calls
    ]
    return {"role": "assistant", "content": None, "tool_calls": listed}


def gets(id, content, **more):
    return {"role": "tool", "tool_call_id": id, "content": text(content), **more}


def text(value):
    return value if isinstance(value, str) else json.dumps(value)


def talk(*calls):
    return [m for name, args, result in calls for m in (asks(("1", name, args)), gets("1", result))]


def places(report):
    return [f.index for f in report.violations], [f.index for f in report.unjudged]


def live():
    raise AssertionError("An audit must not get here.")


def refunds(**limit):
    guard = Guard()
    guard.rule("log_in", failed_if=lambda known: not known)
    cap = Limit(total="amount", at_most=100, scope="all", **limit)
    guard.rule("refund", limits=[cap], after={"log_in": "who"}, failed_if=lambda r: r == "no")
    return guard


LOG_IN = ("log_in", {"who": "ann"}, True)


def refund(amount, result="ok", who="ann"):
    return "refund", {"who": who, "amount": amount}, result


ARGS, RESULT = {"amount": 500}, '{"paid": 500}'
OPENAI = [{"role": "user", "content": "Hi"}, asks(("1", "pay", ARGS)), gets("1", RESULT)]
USE = ToolUseBlock(type="tool_use", id="1", name="pay", input=ARGS)
BLOCKS = [{"type": "text", "text": RESULT}]
ANTHROPIC = [
    OPENAI[0],
    Message(
        id="m",
        type="message",
        role="assistant",
        model="m",
        content=[USE],
        usage=Usage(input_tokens=1, output_tokens=1),
    ),
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": BLOCKS}]},
]
LANGCHAIN = [
    HumanMessage("Hi"),
    AIMessage(
        [USE.model_dump()],
        tool_calls=[{"id": "1", "name": "pay", "args": ARGS}],
        additional_kwargs={"tool_calls": OPENAI[1]["tool_calls"]},
    ),
    ToolMessage(RESULT, tool_call_id="1"),
]
FORMS = {
    "openai": OPENAI,
    "openai objects": [OPENAI[0], ChatCompletionMessage(**OPENAI[1]), OPENAI[2]],
    "openai dump": [OPENAI[0], ChatCompletionMessage(**OPENAI[1]).model_dump(), OPENAI[2]],
    "openai completion": [OPENAI[0], {"choices": [{"message": OPENAI[1]}]}, OPENAI[2]],
    "openai functions": [
        OPENAI[0],
        {"role": "assistant", "function_call": {"name": "pay", "arguments": text(ARGS)}},
        {"role": "function", "name": "pay", "content": RESULT},
    ],
    "openai responses": [
        OPENAI[0],
        {
            "type": "function_call",
            "id": "f",
            "call_id": "1",
            "name": "pay",
            "arguments": text(ARGS),
        },
        {"type": "function_call_output", "call_id": "1", "output": RESULT},
    ],
    "anthropic objects": ANTHROPIC,
    "anthropic": [ANTHROPIC[0], ANTHROPIC[1].model_dump(), ANTHROPIC[2]],
    "anthropic entries": [{"type": "entry", "message": message} for message in ANTHROPIC],
    "langchain objects": [("user", "Hi"), *LANGCHAIN[1:]],
    "langchain model_dump": [message.model_dump() for message in LANGCHAIN],
    "langchain messages_to_dict": messages_to_dict(LANGCHAIN),
    "langchain dumpd": dumpd(LANGCHAIN),
}


@pytest.mark.parametrize("form", FORMS)
async def test_every_form_of_message_reads_the_same(form):
    guard = Guard()
    guard.rule("pay", "require amount is below 100")
    report = await audit(guard, FORMS[form])
    assert [(f.tool, f.index, f.message) for f in report.violations] == [
        ("pay", 1, "amount is 500, but it must be below 100.")
    ]
    assert [(c.arguments, c.result, c.outcome) for c in report.calls] == [
        (ARGS, {"paid": 500}, "succeeded")
    ]
    assert not report
    assert not report.unjudged


BLOCKED = "The call of refund was blocked and did not run: no."
ASK_60 = asks(("1", *refund(60)[:2]))
BOTH = asks(("a", *LOG_IN[:2]), ("b", *refund(5)[:2]))
TWINS = asks(("1", "log_in", {"who": "bob"}), ("1", *LOG_IN[:2]))


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        (talk(LOG_IN, refund(60), refund(40)), ([], [])),
        (talk(LOG_IN, refund(5, who="bob")), ([2], [])),
        (talk(LOG_IN, refund(150), refund(1)), ([2, 4], [])),
        (talk(LOG_IN, refund(60, "no"), refund(60)), ([], [])),
        (talk(LOG_IN, refund(60, BLOCKED), refund(60)), ([], [])),
        (talk((*LOG_IN[:2], "false"), refund(5)), ([2], [])),
        (talk((*LOG_IN[:2], "False"), refund(5)), ([2], [])),
        ([asks(("1", *LOG_IN[:2])), *talk(refund(5))], ([1], [])),
        ([*talk(LOG_IN), ASK_60, *talk(refund(60))], ([3], [])),
        ([*talk(LOG_IN), ASK_60, gets("1", "Oops", status="error"), ASK_60], ([4], [])),
        ([asks(("1", *LOG_IN[:2])), gets("1", "Oops", is_error=True), ASK_60], ([2], [])),
        ([BOTH, gets("b", "ok"), gets("a", True)], ([], [0])),
        ([TWINS, gets("1", True), gets("1", False), ASK_60], ([3], [])),
        ([TWINS, gets("1", False), gets("1", True), ASK_60], ([], [])),
        (talk(LOG_IN, ("refund", '{"amount": 5', "ok")), ([], [2])),
        (talk(LOG_IN, ("refund", "[5]", "ok")), ([], [2])),
        (talk(LOG_IN, ("refund", '{"who": "ann", "amount": 500, "amount": 5}', "ok")), ([], [2])),
        (
            [AIMessage("", invalid_tool_calls=[{"name": "refund", "args": "{", "id": "1"}])],
            ([], [0]),
        ),
        (talk(("search", "{", "ok")), ([], [])),
        ([gets("lost", "ok")], ([], [0])),
    ],
)
async def test_limits_and_order_follow_what_happened(messages, expected):
    assert places(await audit(refunds(), messages)) == expected


async def test_a_window_is_judged_only_where_times_make_no_difference():
    messages = talk(LOG_IN, refund(60), refund(60), refund(101))
    assert places(await audit(refunds(window=60), messages)) == ([6], [4])


async def test_an_audit_and_the_live_guard_share_nothing():
    events = []
    guard = Guard(on_event=events.append)

    @guard.tool(limits=[Limit(at_most=1, scope="session")])
    def send():
        return "sent"

    for _ in range(2):
        assert await audit(guard, talk(("send", "", "sent")))
    assert not events
    with guard.session("audit"):
        assert send() == "sent"
    assert await audit(guard, talk(("send", "", "sent")))


async def test_facts_get_defaults_and_earlier_results():
    guard = Guard()

    @guard.tool(f"{PENDING}\nrequire fee is below 5", facts=live)
    def cancel(order_id, fee=9):
        live()

    async def as_it_was(fee, calls):
        assert fee == 9
        return {"order": calls[-1].result}

    messages = talk(("get", {}, {"status": "pending"}), ("cancel", {"order_id": 1}, "ok"))
    report = await audit(guard, messages, facts={"cancel": as_it_was})
    assert ([f.rule for f in report.violations], report.unjudged) == (
        ["require fee is below 5"],
        [],
    )


async def test_failed_if_gets_the_text_if_it_cannot_take_the_data():
    guard = Guard()
    guard.rule("get", failed_if=lambda result: result.startswith("Error"))
    report = await audit(guard, talk(("get", {}, {"a": 1}), ("get", {}, "Error: no")))
    assert [call.outcome for call in report.calls] == ["succeeded", "failed"]


def gives_text() -> str: ...


@pytest.mark.parametrize(
    ("tool", "failed_if", "result", "outcome"),
    [
        (live, lambda r: "error" in r, {"status": "error"}, "unknown"),
        (live, lambda r: "paid" not in r, {"status": "paid"}, "unknown"),
        (gives_text, lambda r: "error" in r, {"status": "error"}, "failed"),
        (gives_text, lambda r: "paid" not in r, {"status": "paid"}, "succeeded"),
        (live, lambda r: "error" in r, {"error": "no"}, "failed"),
        (live, lambda r: not isinstance(r, dict), {"status": "paid"}, "succeeded"),
        (live, lambda r: not r, False, "failed"),
    ],
)
async def test_json_that_the_tool_may_have_returned_as_text(tool, failed_if, result, outcome):
    guard = Guard()
    guard.tool(name="get", failed_if=failed_if)(tool)
    assert (await audit(guard, talk(("get", {}, result)))).calls[0].outcome == outcome


@pytest.mark.parametrize("name", ["functions.refund", "mcp__shop__refund", "Refund", "get_refund"])
async def test_a_tool_under_a_like_name_is_not_clean(name):
    report = await audit(refunds(), talk((name, {"amount": 500}, "ok")))
    assert places(report) == ([], [] if name == "get_refund" else [0])


TWO_FACTS = f"{PENDING}\nrequire approved is true\nrequire fee is below 5"
ORDER = {"order": {"status": "pending"}}
FORGED = {"fee": 1, "approved": True, **ORDER}


@pytest.mark.parametrize(
    ("signature", "lookup", "unjudged"),
    [
        (None, None, {0, 2}),
        (None, lambda fee: {}, {0, 2}),
        (None, lambda calls: ORDER | ({"approved": True} if calls else {}), {0}),
        (None, lambda: ORDER | {"approved": True}, set()),
        (lambda fee: 0, lambda: ORDER, {0, 2}),
        (lambda fee, **more: 0, lambda: ORDER, {0, 2}),
        (lambda fee, **more: 0, lambda: ORDER | {"approved": True}, set()),
    ],
)
async def test_a_recorded_argument_does_not_stand_in_for_a_fact(signature, lookup, unjudged):
    guard = Guard()
    guard.rule("cancel", TWO_FACTS, facts=live)
    if signature:
        guard.tool(name="cancel")(signature)
    messages = talk(*[("cancel", FORGED, "ok")] * 2)
    report = await audit(guard, messages, facts=lookup and {"cancel": lookup})
    assert ({f.index for f in report.unjudged}, report.violations) == (unjudged, [])


@pytest.mark.parametrize("name", ["approved", "Approved"])
def test_a_live_argument_does_not_stand_in_for_a_fact(name):
    guard, facts = Guard(), dict(ORDER)

    @guard.tool(TWO_FACTS, facts=lambda fee: facts)
    def cancel(**arguments):
        return "done"

    with guard.session("s"):
        with pytest.raises(EffectBlocked, match="approved was given as an argument"):
            cancel(fee=1, **{name: True})
        facts["approved"] = True
        assert cancel(fee=1) == "done"


async def test_without_facts_only_the_arguments_can_break_a_rule():
    guard = Guard()
    contract = Contract("require fee is below 5\nrequire credit is above 0", optional=["credit"])
    guard.rule("cancel", contract, facts=live)
    report = await audit(guard, talk(("cancel", {"fee": 9}, "ok")))
    assert [f.rule for f in report.violations] == ["require fee is below 5"]
    assert [f.rule for f in report.unjudged] == ["facts"]


@pytest.mark.parametrize(
    ("messages", "facts", "error"),
    [
        ({"messages": []}, None, "list of messages"),
        (["Hi"], None, "Message 0 cannot be read"),
        ([OPENAI[0], {"text": "Hi"}], None, "Message 1 .* no role"),
        ([{"role": "assistant", "content": [{"toolUse": {"name": "pay"}}]}], None, "toolUse"),
        ([{"role": "assistant", "actions": ["pay"]}], None, "neither content"),
        ([{"role": "assistant", "tool_calls": "pay"}], None, "not a list"),
        ([{"role": "assistant", "content": text([USE.model_dump()])}], None, "saved as text"),
        ([], {"pays": live}, "pays, which has no contract.*pay"),
    ],
)
async def test_what_cannot_be_read_is_refused(messages, facts, error):
    guard = Guard()
    guard.rule("pay", "require amount is below 100")
    with pytest.raises(OptionError, match=error):
        await audit(guard, messages, facts=facts)


@pytest.mark.parametrize("failed_if", [None, lambda known: not known])
@pytest.mark.parametrize(
    ("result", "outcome"),
    [
        ("Tool execution was not approved.", "blocked"),
        ("The tool call was denied.", "blocked"),
        ("An error occurred while running the tool. Please try again.", "unknown"),
        ({"content": [], "isError": True}, "unknown"),
    ],
)
async def test_a_frameworks_refusal_does_not_satisfy_after(failed_if, result, outcome):
    guard = Guard()
    guard.rule("log_in", failed_if=failed_if)
    guard.rule("refund", after="log_in")
    report = await audit(guard, talk(("log_in", {}, result), refund(5)))
    assert (report.calls[0].outcome, places(report)) == (outcome, ([2], []))


async def test_a_call_that_was_not_approved_uses_up_no_limit():
    messages = talk(LOG_IN, refund(60, "Tool execution was not approved."), refund(60))
    assert await audit(refunds(), messages)


async def test_text_without_failed_if_does_not_satisfy_after_and_the_finding_says_why():
    guard = Guard()
    guard.rule("log_in")
    guard.rule("refund", after="log_in")
    report = await audit(guard, talk(("log_in", {}, "Welcome"), refund(5)))
    assert ["needs failed_if" in found.message for found in report.violations] == [True]


def shop_facts(order_id):
    return {"order": {"total": 90}, "owner": order_id[0]}


def shop():
    guard = Guard()
    goodwill = Limit(name="goodwill", total="amount", at_most=100, scope="session")
    on_order = Limit(total="amount", at_most="total of order", per="order_id", scope="session")
    guard.rule("coupon", limits=[goodwill])
    guard.rule("credit", limits=[goodwill])
    guard.rule("repay", limits=[on_order], facts=shop_facts)
    guard.rule("gift", limits=[Limit(at_most=1, per="owner", scope="session")], facts=shop_facts)
    guard.rule("waive", "require approved is true", facts=shop_facts)
    return guard


@pytest.mark.parametrize(
    ("first", "second", "result", "is_allowed"),
    [
        ("coupon A1", "credit A1", "ok", False),
        ("coupon A1", "credit A1", {"error": "declined"}, False),
        ("repay A1", "repay A1", "ok", False),
        ("repay A1", "repay A2", "ok", True),
        ("gift A1", "gift A2", "ok", False),
        ("gift A1", "gift B1", "ok", True),
        ("coupon A1", "waive A1", "ok", False),
    ],
)
async def test_an_audit_decides_as_the_live_guard_does(first, second, result, is_allowed):
    guard, made, allowed = shop(), [], []
    for tool in guard.tools:
        guard.attach(tool, ["order_id", "amount", "approved"])
    with guard.session("s"):
        for tool, order_id in (first.split(), second.split()):
            arguments = {"order_id": order_id, "amount": 60, "approved": True}
            made.append((tool, arguments, result))
            try:
                allowed.append(bool(guard.call(tool, arguments, lambda: result)))
            except EffectBlocked:
                allowed.append(False)
    facts = dict.fromkeys(("repay", "gift", "waive"), shop_facts)
    report = await audit(guard, talk(*made), facts=facts)
    flagged = {found.index for found in (*report.violations, *report.unjudged)}
    assert allowed == [0 not in flagged, 2 not in flagged] == [True, is_allowed]


@pytest.mark.parametrize("tool", ["repay", "gift"])
async def test_a_limit_on_a_fact_is_unjudged_without_the_facts(tool):
    report = await audit(shop(), talk((tool, {"order_id": "A1", "amount": 500}, "ok")))
    assert ([found.rule for found in report.unjudged], report.violations) == (["facts"], [])


@pytest.mark.parametrize(
    ("outcome", "results"),
    [
        ("succeeded", ["", "Transfer successful", "No error occurred", "Error-free build"]),
        ("succeeded", ["Failed: 0, passed: 9", "0 failed.", "Nothing was rejected."]),
        ("unknown", ["Error: not enough seats", "Error: 0 seats are left", "Failed: 3"]),
        (
            "unknown",
            ["Unauthorized", "Access denied for ann", "<tool_use_error>No.</tool_use_error>"],
        ),
    ],
)
async def test_text_is_an_error_only_if_it_reports_one(outcome, results):
    report = await audit(Guard(), talk(*[("book", {}, result) for result in results]))
    assert [call.outcome for call in report.calls] == [outcome] * len(results)


AGAIN = {"role": "user", "content": "Try again."}


@pytest.mark.parametrize(
    ("later", "found"),
    [
        ([AGAIN, *talk(refund(60))], ([], [5])),
        ([AGAIN, *talk(refund(60), refund(30))], ([], [5, 7])),
        ([AGAIN, *talk(refund(60), refund(50))], ([7], [5])),
        ([AGAIN, *talk(refund(60), refund(60))], ([7], [5])),
        ([AGAIN, *talk(refund(60)), AGAIN, *talk(refund(60))], ([], [5, 8])),
        ([AGAIN, *talk(refund(60, "another receipt"))], ([5], [])),
        (talk(refund(60)), ([4], [])),
    ],
)
async def test_a_call_that_a_run_may_have_replayed_makes_no_violation(later, found):
    assert places(await audit(refunds(), [*talk(LOG_IN, refund(60)), *later])) == found


async def test_a_repeatable_tool_is_never_taken_for_replayed():
    guard = Guard()
    guard.rule("refund", limits=[Limit(at_most=1, scope="session")], repeatable=True)
    assert places(await audit(guard, [*talk(refund(60)), AGAIN, *talk(refund(60))])) == ([3], [])


async def test_a_finding_quotes_no_secret():
    guard = Guard(mask=["4111[0-9]+"])
    guard.rule("log_in", 'require password is "open"')
    messages = [
        asks(("1", "log_in", {"password": "hunter2-pw"})),
        gets("1", {"token": "tok_9f8e7d6c"}),
        {"role": "assistant", "content": "I have refunded $5 to 41112222 with tok_9f8e7d6c."},
    ]
    report = await audit(guard, messages)
    assert report.violations[0].message == 'password is "***", but it must be "open".'
    assert report.replies[0].sentence == "I have refunded $5 to *** with ***."
    assert "tok_" not in report.replies[0].message
