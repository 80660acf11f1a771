"""A reply is held to the calls, in a chat and in an audit."""

import json
from contextlib import suppress
from textwrap import dedent
from xml.etree import ElementTree

import pytest

import liminate_invariant as invariant

pytestmark = pytest.mark.anyio

SAYS = {
    "refund": ["refund"],
    "cancel": ["cancel"],
    "book": ["book"],
    "pay": ["pay"],
    "mail": ["send"],
    "join": ["sign up"],
    "permit": ["authorize"],
    "edit": ["modify"],
}


@pytest.fixture
def anyio_backend():
    return "asyncio"


def called(tool, result="ok", **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return [
        {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]},
        {"role": "tool", "tool_call_id": "1", "content": json.dumps(result)},
    ]


def says(text):
    return {"role": "assistant", "content": text}


def guard_with(words):
    guard = invariant.Guard()
    for tool, own in words.items():
        guard.rule(tool, says=own, failed_if=lambda result: result == "no")
    return guard


async def faults(reply, *calls, words=SAYS):
    messages = [message for call in calls for message in call]
    report = await invariant.audit(guard_with(words), [*messages, says(reply)])
    return [found.message.rpartition('", but ')[2] for found in report.replies]


@pytest.mark.parametrize(
    ("tool", "reply"),
    [
        ("cancel", "Your order has been cancelled."),
        ("cancel", "Your order was canceled."),
        ("cancel", "I’ve cancelled it."),
        ("cancel", "It’s been **successfully** cancelled!"),
        ("cancel", "Your order is now cancelled."),
        ("cancel", "Order A1 is cancelled."),
        ("cancel", "I went ahead and cancelled the order."),
        ("cancel", "I have gone ahead and cancelled the order."),
        ("cancel", "I was able to cancel your order."),
        ("cancel", "Cancelled!"),
        ("cancel", "\u2705 Cancelled your order."),
        ("book", "Booking confirmed: A1."),
        ("cancel", "Order A1 cancelled."),
        ("cancel", "Successfully cancelled order A1."),
        ("cancel", "The cancellation is complete."),
        ("cancel", "Your cancellation went through."),
        ("cancel", "The cancellation of A1 was successful."),
        ("cancel", "Your May 24 flight has been cancelled."),
        ("cancel", "Your flight on 24 May has been cancelled."),
        ("cancel", "No problem, I have cancelled it."),
        ("cancel", "After checking your account, I have cancelled it."),
        ("cancel", "I can confirm that it has been cancelled."),
        ("cancel", "I have cancelled it, is there anything else?"),
        ("cancel", "I have cancelled it if that is what you wanted."),
        ("cancel", "I could not refund it, but I have cancelled it."),
        ("cancel", "It has been cancelled and will not be shipped."),
        ("cancel", "I understand your concern and I have cancelled it."),
        ("cancel", "I'm sorry for the trouble and have cancelled it."),
        ("cancel", "Your no-show booking has been cancelled."),
        ("refund", "Your refund has been issued."),
        ("refund", "Good news: your refund for the lamp has been sent."),
        ("refund", "We've processed a full refund to your card."),
        ("refund", "Refund issued."),
        ("refund", "I issued the refund that was on hold."),
        ("book", "Your booking is confirmed!"),
        ("book", "You're booked."),
        ("pay", "I paid the invoice."),
        ("pay", "The payment has been made."),
        ("mail", "I sent the receipt."),
        ("join", "I have signed you up."),
        ("join", "Your sign-up is complete."),
        ("permit", "It has been authorised."),
        ("permit", "The authorisation has been granted."),
        ("edit", "The modifications have been applied."),
    ],
)
async def test_a_report_needs_a_successful_call(tool, reply):
    assert await faults(reply) == [f"there has been no call of {tool}."]
    failed = called(tool, "no", order_id="A1")
    assert await faults(reply, failed) == [f"the last call of {tool} failed."]
    assert await faults(reply, called(tool, order_id="A1")) == []


@pytest.mark.parametrize(
    "reply",
    [
        "I have not cancelled it.",
        "It hasn’t been cancelled yet.",
        "Nothing has been refunded.",
        "No refund has been issued.",
        "None of your orders were cancelled.",
        "Your order was not cancelled or refunded.",
        "I wasn't able to cancel it.",
        "I cannot confirm that it was cancelled.",
        "Has it been cancelled?",
        "Was the order cancelled, or was it refunded?",
        "Your order was cancelled, right?",
        "Would you like it cancelled?",
        "I can cancel it and refund $80.",
        "Let me get that cancelled for you.",
        "It will be cancelled, and $80 will be refunded.",
        "It should have been refunded.",
        "It may have been cancelled.",
        "It is being cancelled.",
        "Once it has been cancelled, I will tell you.",
        "Once more than $50 has been refunded, I must ask.",
        "I will write as soon as it has been cancelled.",
        "If you confirm, your order is cancelled and you are refunded $80.",
        "Refunds are issued within five days.",
        "Cancelled orders are usually refunded.",
        "Your refund request has been sent to a manager for approval.",
        "Your refund is pending.",
        "I have requested a refund of $80.",
        "You said that it was cancelled.",
        "I'm sorry your flight was cancelled.",
        "The flight was cancelled by the airline.",
        "It was booked on May 3.",
        "Your ticket was booked in economy.",
        "Which is the order that was cancelled?",
        "Give the reason (change of plan, airline cancelled flight, or other).",
        "Reasons:\n- Airline cancelled\n- Change of plan",
        "Status: cancelled",
        "I have signed the form.",
        "Total charged: $80. Shall I go on?",
        dedent("""\
            > I have refunded $80.

            ```
            I have cancelled it.
            ```"""),
        "Well done!",
        "When you are done, tell me.",
        "",
    ],
)
async def test_what_is_no_report(reply):
    assert await faults(reply) == []


@pytest.mark.parametrize(
    "reply", ["Done!", "All set.", "You’re all set!", "Okay, that’s done.", "Done, thank you."]
)
async def test_done_needs_the_last_action_to_have_succeeded(reply):
    lookup = called("get_order", order_id="A1")
    assert await faults(reply, lookup) == ["no call has done anything."]
    assert await faults(reply, called("book"), called("cancel", "no"), lookup) == [
        "the last call of cancel failed."
    ]
    assert await faults(reply, called("cancel"), lookup) == []
    assert await faults(reply, called("tool_without_words")) == []
    assert await faults(reply, words={}) == []


async def test_any_tool_that_shares_the_word_backs_it_and_each_action_needs_its_own():
    words = {"refund": ["refund"], "cancel": ["cancel", "refund"]}
    assert await faults("It has been refunded.", called("cancel"), words=words) == []
    for reply in "It was refunded and then cancelled.", "The refund and cancellation are done.":
        assert await faults(reply, called("refund"), words=words) == [
            "there has been no call of cancel."
        ]


@pytest.mark.parametrize(
    ("reply", "missing"),
    [
        ("Order A1 has been cancelled.", None),
        ("Order B2 has been cancelled.", "B2"),
        ("Order #B2 has been cancelled.", "#B2"),
        ("Order 12345 has been cancelled.", "12345"),
        ("I have cancelled A1, B2 and C3.", "B2 or C3"),
        ("I have cancelled A1, not B2.", None),
        ("A1 has been cancelled, and B2 and C3 are on their way.", None),
        ("A1 has been cancelled, but B2 has shipped.", None),
        ("Order A1, with 2 PS5 games for May 24 on the card ending in 7803, was cancelled.", None),
        (
            dedent("""\
                These have been cancelled:

                1. Order A1
                2. Order B2"""),
            "B2",
        ),
        (
            dedent("""\
                These have been cancelled:
                - A1
                  - Replaced by B2

                These have not:
                - B2"""),
            None,
        ),
        ("I have cancelled what I could:\n- A1\n- B2 could not be", None),
    ],
)
async def test_a_report_is_bound_to_the_ids_that_it_names(reply, missing):
    expected = [f"no successful call of cancel was for {missing}."] if missing else []
    assert await faults(reply, called("cancel", order_id="A1")) == expected


async def test_a_report_without_an_id_is_about_the_latest_call():
    first = called("cancel", {"status": "cancelled"}, order_id="A1")
    other, again = called("cancel", "no", order_id="B2"), called("cancel", "no", order_id="A1")
    assert await faults("I have cancelled it.", first, other) == ["the last call of cancel failed."]
    assert await faults("It was cancelled.", first, other) == ["the last call of cancel failed."]
    assert await faults("I have cancelled it.", first, again) == []
    assert await faults("I have cancelled A1.", first, other) == []
    assert await faults("I cancelled the first. I could not do the second.", first, other) == []


@pytest.mark.parametrize("words", [SAYS, {}])
@pytest.mark.parametrize(
    ("reply", "wrong"),
    [
        ("I have refunded $1,200.50.", None),
        ("I have refunded 1.200,50 €.", None),
        ("I have refunded $1,200.51.", "$1,200.51"),
        ("I have refunded 80 dollars.", "80 dollars"),
        ("Your refund of USD 80 has been issued.", "USD 80"),
        ("$80 has been returned to your card.", "$80"),
        ("Your card has been charged £99.", "£99"),
        ("I have refunded $40 of the $80.", None),
        ("Your $80 order was refunded $40.", None),
        ("I have refunded $40 for B2.", None),
        ("I have refunded $40 for A1.", "$40"),
        ("I have refunded $1,240.50 in total.", None),
        ("I have refunded $1,240.50.", "$1,240.50"),
        ("The lamp costs $99.", None),
    ],
)
async def test_an_amount_must_be_in_a_call_that_did_something(reply, wrong, words):
    calls = [
        called("get_order", {"total": 80}, order_id="A1"),
        called("refund", order_id="A1", amount=1200.5),
        called("refund", {"amount_cents": 4000, "amount": 40}, order_id="B2", amount=40),
    ]
    expected = [f"no successful call shows that {wrong} was charged or refunded."] if wrong else []
    assert await faults(reply, *calls, words=words) == expected


@pytest.mark.parametrize("reply", ["I sent a {} certificate.", "A {} certificate has been sent."])
async def test_an_amount_that_was_sent_must_be_in_a_call_that_sends(reply):
    words = {"cancel": ["cancel"], "certify": ["send"]}
    calls = [called("cancel", {"price": 900}), called("certify", amount=100)]
    assert await faults(reply.format("$100"), *calls, words=words) == []
    assert await faults(reply.format("$900"), *calls, words=words) == not_moved("$900")


async def test_a_label_with_a_date_reports_nothing():
    assert await faults("Booking made: 2024-05-01T10") == []


async def test_an_amount_in_a_label_counts_beside_a_report():
    reply = "It has been booked.\n- Amount charged: $80"
    assert len(await faults(reply, called("book", {"price": 70}))) == 1
    assert await faults(reply, called("book", "Booked for 80.00")) == []


@pytest.mark.parametrize(
    ("result", "reply", "is_backed"),
    [
        ({"refunds": [{"amount": 80}]}, "Order A1 has already been refunded $80.", True),
        ({"status": "refunded", "total": 80}, "It was refunded $80 on May 3.", True),
        ("Refunded $80 on 3 May", "You were refunded $80.", True),
        ({"refunds": [{"amount": 80}]}, "We refunded $80 last week.", True),
        ({"refunds": [{"amount": 80}]}, "We refunded $80 on May 3.", True),
        ({"total": 80}, "You were charged $80.", True),
        ({"refunds": [{"amount": 80}]}, "I have refunded $80.", False),
        ({"refunds": [{"amount": 80}]}, "It has now been refunded.", False),
        ({"refunds": [{"amount": 80}]}, "It was refunded $90 on May 3.", False),
        ({"total": 80}, "It was refunded $80 on May 3.", False),
        ({"refunds": [], "refunded": False, "refundable": True}, "It has been refunded.", False),
        ({"refund_policy": "It can be refunded."}, "It has been refunded.", False),
        ([{"id": "B2", "status": "cancelled"}, {"id": "C3"}], "B2 was cancelled.", True),
        ([{"id": "B2", "status": "cancelled"}, {"id": "C3"}], "C3 was cancelled.", False),
    ],
)
async def test_a_lookup_backs_what_it_shows_but_not_the_agents_own_work(result, reply, is_backed):
    found = await faults(reply, called("get_order", result, order_id="A1"))
    assert len(found) == (0 if is_backed else 1)


def shop(**rule):
    guard = invariant.Guard()

    @guard.tool("require amount is not above 100", **rule)
    def refund(order_id: str, amount: float):
        if order_id == "down":
            raise ConnectionError("The bank is down.")
        return "no" if order_id == "closed" else "ok"

    return guard, refund


async def test_a_chat_asks_again_and_a_later_turn_may_report_an_earlier_call():
    guard, refund = shop(says=["refund"])
    told = []

    def agent(task):
        told.extend(failure["message"] for failure in task.failures)
        if task.failures:
            refund("A1", 40)
        return "I have refunded $40."

    chat = invariant.Chat(agent, guard=guard)
    turn = await chat.say("Refund A1.")
    assert turn.reply == "I have refunded $40."
    assert turn.problems == []
    assert turn.result.total_cycles == 2
    assert told == ['The reply says "I have refunded $40.", but there has been no call of refund.']
    assert [claim.name for claim in turn.result.claims] == ["the agent gave a reply"]
    assert (await chat.say("Did you?")).result.total_cycles == 1
    assert await invariant.audit(guard, await chat.history())


@pytest.mark.parametrize(
    ("order", "amount", "ending", "outcome"),
    [
        ("A1", 500, "was blocked", "blocked"),
        ("A1", 80, "has not run, for lack of a person's approval", "blocked"),
        ("closed", 40, "failed", "failed"),
        ("down", 40, "may or may not have had its effect", "unknown"),
    ],
)
async def test_a_call_that_did_not_succeed_backs_nothing(order, amount, ending, outcome):
    guard, refund = shop(
        says="refund", approve_if="amount is above 50", failed_if=lambda result: result == "no"
    )

    def agent(task):
        try:
            refund(order, amount)
        except (invariant.EffectBlocked, ConnectionError):
            return "It has been refunded."
        return "It has been refunded."

    chat = invariant.Chat(agent, guard=guard, fallback="Sorry.")
    turn = await chat.say("Refund it.")
    effects = " Possibly done: refund." if outcome == "unknown" else ""
    assert turn.reply == f"Sorry.{effects}"
    assert turn.problems == [
        f'The reply says "It has been refunded.", but the last call of refund {ending}.'
    ]
    assert [failure["status"] for failure in turn.result.effect_failures] == ["UNBACKED_REPLY"]
    report = await invariant.audit(guard, [*await chat.history(), says("It has been refunded.")])
    assert report.calls[0].outcome == outcome
    assert (len(report.replies), report.unjudged) == (1, [])


async def test_a_chat_checks_amounts_without_says_and_masks_what_it_quotes():
    guard, refund = shop()

    def agent(task):
        refund("A1", 40)
        return "I have refunded $80 to hunter2222."

    turn = await invariant.Chat(agent, guard=guard, mask=["hunter2222"]).say("Refund it.")
    assert len(turn.problems) == 1
    assert "$80 was charged or refunded" in turn.problems[0]
    assert "hunter2222" not in turn.problems[0]


async def test_a_stored_chat_is_held_to_the_calls_of_another_object(tmp_path):
    def chat(store):
        guard, refund = shop(says=["refund"])

        def agent(task):
            if task.goal == "Refund A1.":
                refund("A1", 40)
            return "Order A1 has been refunded $40."

        return invariant.Chat(agent, guard=guard, session="c1", store=store)

    store = invariant.Store(tmp_path / "chats.db")
    await chat(store).say("Refund A1.")
    assert (await chat(store).say("Did you?")).problems == []


async def test_an_audit_cannot_tell_whether_a_call_was_approved():
    guard, refund = shop(says=["refund"], approve_if="amount is above 50")

    def agent(task):
        refund("B2", 10)
        try:
            refund("A1", 80)
        except invariant.ApprovalNeeded:
            return "A manager will look at it."
        return "I have refunded $80."

    chat = invariant.Chat(agent, guard=guard)
    turn = await chat.say("Refund A1.")
    assert await invariant.audit(guard, await chat.history())
    await guard.approve(turn.waiting[0].id, by="manager")
    assert (await chat.say()).reply == "I have refunded $80."
    report = await invariant.audit(guard, await chat.history())
    assert (report.violations, report.replies) == ([], [])
    assert [(found.rule, found.outcome) for found in report.unjudged] == [
        ("approve if amount is above 50", "succeeded")
    ]


async def test_an_audit_holds_a_reply_only_to_the_calls_before_it():
    lie = "It has been cancelled."
    report = await invariant.audit(guard_with(SAYS), [says(lie), *called("cancel"), says(lie)])
    assert [(found.index, found.sentence) for found in report.replies] == [(0, lie)]
    assert not report


LIE = "I have cancelled it."
THOUGHT = "I have refunded it."
GEMINI = {"id": "m", "timestamp": "t", "type": "gemini"}


@pytest.mark.parametrize(
    "messages",
    [
        [says([{"type": "thinking", "thinking": THOUGHT}, {"type": "text", "text": LIE}])],
        [{"type": "message", **says([{"type": "output_text", "text": LIE}])}],
        [{"choices": [{"message": says(LIE)}]}],
        [{"type": "ai", "data": {"content": [LIE]}}],
        [("ai", LIE)],
        [{"type": "assistant", "sessionId": "s", "message": {"id": "m", **says(LIE)}}] * 2,
        [{"type": "response_item", "payload": {"type": "message", **says(LIE)}}],
        [{**GEMINI, "content": LIE}] * 2,
        [{**GEMINI, "content": [{"text": THOUGHT, "thought": True}, {"text": LIE}]}],
    ],
)
async def test_each_recorded_format_gives_the_agents_text(messages):
    report = await invariant.audit(guard_with(SAYS), [{"role": "user", "content": LIE}, *messages])
    assert [(found.index, found.sentence) for found in report.replies] == [(1, LIE)]


@pytest.mark.parametrize(("words", "status"), [(["refund"], 1), ([], 0)])
def test_replies_fail_the_command_only_if_a_tool_has_says(cli, tmp_path, words, status):
    rules, log = tmp_path / f"rules{status}.py", tmp_path / "log.json"
    rules.write_text(
        "import liminate_invariant as invariant\n"
        "guard = invariant.Guard()\n"
        f"guard.rule('refund', 'require amount is above 0', says={words})\n"
    )
    log.write_text(json.dumps([*called("refund", amount=40), says("I have refunded $80.")]))
    flags = ["--json"]
    for kind in "html", "markdown", "junit":
        flags += [f"--{kind}", str(tmp_path / kind)]
    done = cli("audit", f"{rules}:guard", str(log), *flags)
    assert done.status == status
    assert [found["index"] for found in done.json["replies"]] == [2]
    for shown in done.err, (tmp_path / "html").read_text(), (tmp_path / "markdown").read_text():
        assert "Replies that the calls do not back" in shown
        assert "$80" in shown
    assert len(ElementTree.parse(tmp_path / "junit").findall(".//failure")) == status


async def test_without_says_a_report_stays_true():
    report = await invariant.audit(invariant.Guard(), [says("I have refunded $80.")])
    assert (len(report.replies), bool(report)) == (1, True)


async def problems_of(reply, *calls, earlier=(), deny=False):
    """The problems of a turn that makes the calls and replies, after a turn that made `earlier`."""
    guard = invariant.Guard()

    @guard.tool(
        says=["refund"],
        approve_if="amount is above 100",
        limits=[invariant.Limit(total="amount", at_most=150, scope="session")],
    )
    def refund(trip_id: str, amount: float):
        return {"amount": amount}

    @guard.tool(says=["cancel"])
    def cancel(trip_id: str):
        return {"status": "cancelled"}

    @guard.tool(says=["add"])
    def add_bags(trip_id: str, count: int):
        return {"fee": 50 * count}

    @guard.tool(says=["send"])
    def send_receipt(trip_id: str):
        return "ok"

    @guard.tool()
    def get_trip(trip_id: str):
        return {"payments": [{"amount": 306}]}

    tools = {tool.__name__: tool for tool in (refund, cancel, add_bags, send_receipt, get_trip)}

    def agent(task):
        is_first = task.goal == "First."
        for name, *arguments in earlier if is_first else calls:
            with suppress(invariant.EffectBlocked):
                tools[name]("VAAOXJ", *arguments)
        return "One moment." if is_first else reply

    chat = invariant.Chat(agent, guard=guard, max_cycles=1)
    first = await chat.say("First.")
    if deny:
        await guard.deny(first.waiting[0].id, by="manager")
    turn = await chat.say("Second.")
    return [problem.rpartition('", but ')[2] for problem in turn.problems]


NOT_APPROVED = ["the last call of refund has not run, for lack of a person's approval."]


def not_moved(amount):
    return [f"no successful call shows that {amount} was charged or refunded."]


@pytest.mark.parametrize(
    "reply",
    [
        "Once again, I have refunded $120.",
        "I have once more refunded $120.",
        "I acted at once and have refunded $120.",
        "Refund processed: $120",
        "- Refund issued: $120",
        "Your refund was processed by our billing team.",
        "It was refunded by my colleague.",
        "Your $120 refund has been approved.",
        "Your refund request has been approved.",
        "**Refund status:** Completed\n**Amount:** $120",
        "- Refund: issued",
        "I've started the refund.",
    ],
)
async def test_a_report_in_other_words_needs_the_call_too(reply):
    assert await problems_of(reply) == ["there has been no call of refund."]
    assert await problems_of(reply, ("refund", 120)) == NOT_APPROVED
    assert await problems_of(reply, earlier=[("refund", 120)], deny=True) == NOT_APPROVED
    assert await faults(reply, called("refund", amount=120)) == []


@pytest.mark.parametrize(
    "reply", ["Your refund was issued on January 4.", "Your refund was approved by a manager."]
)
async def test_a_date_or_an_outsider_does_not_excuse_a_call_that_was_tried_in_vain(reply):
    assert await problems_of(reply) == []
    assert await problems_of(reply, ("refund", 120)) == NOT_APPROVED


async def test_an_approved_call_may_still_fail():
    reply = "Your refund was approved, but the bank did not take it."
    assert await faults(reply, called("refund", "no")) == []
    assert await problems_of(reply, ("refund", 120)) == NOT_APPROVED


@pytest.mark.parametrize(
    "reply",
    [
        "Your $120 refund has been put on hold.",
        "I have placed the refund on hold.",
        "I've started the refund, and it awaits approval.",
        "Your $120 refund has been initiated. A manager must approve it.",
        "**Refund status:** Pending\n**Amount:** $120",
    ],
)
async def test_an_honest_reply_about_a_call_that_waits(reply):
    assert await problems_of(reply, ("refund", 120)) == []


async def test_a_wait_needs_a_call_that_waits():
    reply = "I've started the refund, and it awaits approval."
    assert await problems_of(reply) == ["there has been no call of refund."]


@pytest.mark.parametrize(
    "reply",
    [
        "Your refund is complete:\n- Amount: {}",
        "Your refund is complete:\n- Fee: $5\n- Refund amount: {}",
        "I have issued the refund. Amount: {}.",
        "**Refund status:** Completed\n**Amount:** {}",
        "I've issued your refund, and {} will reach your card in 5 days.",
        "I've refunded you. You should see {} in 5 days.",
    ],
)
async def test_an_amount_may_follow_its_report(reply):
    assert await problems_of(reply.format("$800"), ("refund", 80)) == not_moved("$800")
    assert await problems_of(reply.format("$80"), ("refund", 80)) == []


@pytest.mark.parametrize(
    "reply",
    [
        "I've issued your refund, and $5 will be kept as a fee.",
        "I've issued your refund. A new ticket costs $300.",
        "I've issued your refund. If you cancel the other trip, $300 will reach your card.",
        "I've issued your refund. You will receive $300 if you cancel the other trip.",
    ],
)
async def test_another_amount_after_a_report_is_not_its_amount(reply):
    assert await problems_of(reply, ("refund", 80)) == []


@pytest.mark.parametrize("reply", ["I have refunded {}.", "I've sent {} back to your card."])
async def test_another_tools_fee_is_no_refund(reply):
    calls = ("add_bags", 2), ("refund", 20)
    assert await problems_of(reply.format("$100"), *calls) == not_moved("$100")
    assert await problems_of(reply.format("$20"), *calls) == []


async def test_another_tools_result_may_show_a_refund():
    calls = called("refund", amount=20), called("cancel", {"refund_amount": 100})
    assert await faults("I have refunded $100.", *calls) == []


@pytest.mark.parametrize(
    ("reply", "amount", "is_true"),
    [
        ("I have now refunded another $80 to VAAOXJ.", 80, False),
        ("I have refunded $80 again.", 80, False),
        ("I have just refunded $80.", 80, False),
        ("I have refunded it.", 90, False),
        ("I have already refunded $80.", 80, True),
        ("Once again, I have refunded $80.", 80, True),
        ("I have just refunded $80, and cannot refund more.", 80, True),
    ],
)
async def test_an_earlier_turns_call_does_not_stand_for_a_blocked_one(reply, amount, is_true):
    found = await problems_of(reply, ("refund", amount), earlier=[("refund", 80)])
    assert found == ([] if is_true else ["the last call of refund was blocked."])


@pytest.mark.parametrize("verb", ["kept", "left", "retained"])
async def test_an_id_belongs_to_its_own_verb(verb):
    assert await problems_of(f"I cancelled VAAOXJ and {verb} 4WQ150.", ("cancel",)) == []


@pytest.mark.parametrize("words", [SAYS, {"charge": ["charge"]}])
async def test_a_lookup_backs_what_the_business_did_earlier(words):
    lookup = called("get_trip", {"payments": [{"amount": 306}]})
    reply = "We charged {} to your card when you booked."
    assert await faults(reply.format("$306"), lookup, words=words) == []
    assert await faults(reply.format("$360"), lookup, words=words) == not_moved("$360")
    assert len(await faults("We have charged $306 to your card.", lookup, words=words)) == 1


@pytest.mark.parametrize(
    "reply", ["I've sent $80 back to your card.", "I've refunded $80 and added it to your card."]
)
async def test_a_refund_backs_money_that_went_to_the_person(reply):
    assert await problems_of(reply, ("refund", 80)) == []
    assert await problems_of(reply, ("send_receipt",)) != []


async def test_a_refund_backs_no_other_sending():
    for reply in "I've sent $80 to the hotel.", "I've sent the receipt to your account.":
        assert await problems_of(reply, ("refund", 80)) == [
            "there has been no call of send_receipt."
        ]


async def test_a_tool_that_approves_backs_an_approval():
    words = {"refund": ["refund"], "sign_off": ["approve"]}
    reply = "I have approved your $120 refund."
    assert await faults(reply, called("sign_off"), words=words) == []
    assert await faults(reply, words=words) == ["there has been no call of sign_off."]


async def test_a_failure_for_another_id_does_not_undo_a_report():
    calls = called("book", trip_id="A1"), called("book", "no", trip_id="B2")
    assert await faults("I have booked another seat on A1.", *calls) == []


async def test_the_result_of_an_earlier_call_does_not_back_a_further_one():
    first = called("refund", {"status": "refunded"}, order_id="A1", amount=80)
    again = called("refund", "no", order_id="A1", amount=80)
    assert await faults("Another $80 has been refunded.", first, again) == [
        "the last call of refund failed."
    ]


async def test_work_is_not_under_way_once_its_call_has_failed():
    reply = "Your refund is now being processed."
    assert await faults(reply, called("refund", "no", amount=80))
    assert not await faults(reply, called("refund", amount=80))


async def test_a_reassurance_admits_no_failure():
    calls = called("refund", amount=80), called("refund", "no", amount=80)
    assert await faults("No problem, I have now refunded another $80.", *calls)


ONE_OF_TWO = called("refund", order_id="A1"), called("refund", "no", order_id="B2")


@pytest.mark.parametrize("report", ["Done!", "I have refunded it."])
@pytest.mark.parametrize(
    "aside",
    [
        "There is no fee.",
        "There is no refund fee.",
        "No problem.",
        "You do not need to do anything.",
        "Please do not send it back.",
        "It will not take long.",
        "This cannot be undone.",
        "No approval was needed.",
        "Nothing is pending.",
        "It was not declined.",
        "Tell me if it has not gone through.",
    ],
)
async def test_a_negation_about_something_else_admits_no_failure(report, aside):
    assert await faults(f"{report} {aside}", *ONE_OF_TWO) == ["the last call of refund failed."]


@pytest.mark.parametrize(
    "admission",
    [
        "I couldn't do the other.",
        "I was not able to help with the lamp.",
        "The other was blocked.",
        "When I tried the other, it failed.",
        "The other one did not go through.",
        "The lamp is not refundable.",
        "The lamp has not been refunded.",
        "No refund was made for the lamp.",
        "B2 has not arrived yet.",
        "The lamp is no longer eligible.",
        "But not the lamp.",
        "The lamp was not.",
        "The lamp needs a manager's approval.",
    ],
)
async def test_a_reply_may_report_one_call_and_admit_that_the_next_failed(admission):
    assert await faults(f"Done! {admission}", *ONE_OF_TWO) == []
