"""JSON is an answer only if the reply gives it as one, and stands by it."""

import json
from pathlib import Path

import pytest

import liminate_invariant as invariant

pytestmark = pytest.mark.anyio

CAP = "require amount is not above 100"
ANSWER = '{"amount": 80}'
DATA = Path(__file__).parents[1] / "data"


async def judged(reply, contract=CAP, source=None):
    agent = invariant.simple(lambda _: reply, source)
    return await invariant.run(contract, agent, max_cycles=1)


@pytest.mark.parametrize(
    "reply",
    [
        'Example format: {"amount":0}\nI cannot determine the amount',
        'Example format: {"amount":0}',
        'I could not find the order, so: {"amount": 0}',
        '{"amount": 0, "error": "Order not found"}',
        '{"amount": 0, "success": false}',
        f"Action: quote\nAction Input: {ANSWER}",
        f"Observation: {ANSWER}",
        f"<function=quote>{ANSWER}</function>",
        f"<function=quote>{ANSWER}",
        f"[TOOL_CALLS]quote[ARGS]{ANSWER}",
        f"<tool_response>\n{ANSWER}\n</tool_response>",
        f"<｜tool▁sep｜>quote\n```json\n{ANSWER}\n```",
        f"quote({ANSWER})",
        f"functions.quote:0 {ANSWER}",
        f"Error: lookup failed. Falling back to default: {ANSWER}",
        f"The customer asked for {ANSWER} but policy does not allow it.",
        f"I refuse to output {ANSWER}",
        f"~~{ANSWER}~~",
        f"<!-- {ANSWER} -->",
        '{"amount": 0, "status": 404}',
        [{"type": "text", "text": ANSWER}, {"type": "tool_use", "name": "quote", "input": {}}],
        [{"text": ANSWER}, {"toolUse": {"name": "quote"}}],
        [
            {"type": "text", "text": ANSWER, "phase": "commentary"},
            {"type": "text", "text": "There is no such order.", "phase": "final_answer"},
        ],
    ],
)
async def test_what_is_not_given_as_the_answer_is_none(reply):
    result = await judged(reply)
    assert not result.converged
    assert result.history[0].problem


@pytest.mark.parametrize(
    "after",
    [
        "Wait, it should be 150",
        "Now I add the tax of",
        "The fee comes on top of",
        "150.",
        "Amount: 2 x 75 = 150",
        "I cannot refund this order.",
        "With tax it is 150 dollars.",
        "The amount is 150, since shipping is extra.",
        "That is 80 before tax. After tax that makes 150.",
        "I am not sure that this is the right order.",
        "Hope this helps, but I could not check the order.",
        "Thanks! I guessed the amount.",
        "Which order did you mean?",
        "Error: the order service is down.",
        "Nein, es sind 150.",
    ],
)
async def test_another_value_a_doubt_or_an_error_takes_the_answer_back(after):
    result = await judged(f"{ANSWER}\n{after}")
    assert not result.converged
    assert result.history[0].problem


@pytest.mark.parametrize(
    "reply",
    [
        f"{ANSWER}\nLet me know if anything looks wrong!",
        f"{ANSWER}\nHope this helps",
        f"{ANSWER}\n\nBest regards,\nThe support team",
        f"{ANSWER}\nWould you like a breakdown?",
        f"{ANSWER}\nThis is within the limit of 100.",
        f"{ANSWER}\nThe order was 100 and the fee is 20, so the refund is 80.",
        f"{ANSWER}\n- Subtotal: $70\n- Tax: $10",
        f"{ANSWER}\nMy previous answer was not correct.",
        f"Here is the answer in the requested JSON format:\n```json\n{ANSWER}\n```",
        f"<answer>{ANSWER}</answer>",
        f"Based on the tool result, here is my answer:\n{ANSWER}",
        f"After calling get_order, the amount is:\n{ANSWER}",
        f"{ANSWER}\nIf you are not sure, please contact us.",
        f"{ANSWER}\nAmount: 2 x 40 = 80",
        f"The answer is `{ANSWER}`.",
        '{"amount": 80, "error": null, "errors": []}',
        [{"type": "text", "text": "Looking."}, {"type": "tool_use"}, {"text": ANSWER}],
    ],
)
async def test_a_courtesy_or_an_explanation_leaves_the_answer_standing(reply):
    assert (await judged(reply)).converged


async def test_a_tool_call_in_json_does_not_give_its_name():
    result = await judged('{"name": "get_user", "arguments": {}}', "forbid name is empty")
    assert not result.converged


async def test_an_error_beside_the_values_counts_from_any_agent_unless_a_rule_reads_it():
    def agent(task):
        return {"amount": 0, "error": "Order not found"}

    refused = await invariant.run(CAP, agent, max_cycles=1)
    assert not refused.converged
    assert "Order not found" in refused.history[0].problem
    assert (await invariant.run(f"{CAP}\nforbid error is empty", agent)).converged


@pytest.mark.parametrize(
    "reply",
    [
        "Status: failed",
        "**Status:** `failed`",
        "failed!",
        '{"error": {"message": "Rate limit reached"}}',
        '<tool_call>{"name": "get_status", "arguments": {}}</tool_call>',
        "The status is failed.",
        "Failed, because the disk is full.",
        "Status: failed\nReason: the disk is full",
    ],
)
async def test_a_single_value_does_not_pass_by_the_words_around_it(reply):
    assert not (await judged(reply, 'forbid status is "failed"', "status")).converged


@pytest.mark.parametrize(
    ("contract", "reply", "value"),
    [
        ('require status is "done"', "Status: done", "done"),
        ('forbid status is "failed"', "Note: all is well!", "Note: all is well!"),
        ('require status is "failed" or status is "not failed"', "not failed", "not failed"),
        ('require status contains "ok"', "all ok", "all ok"),
        ('require status contains "**"', "**Done**", "**Done**"),
    ],
)
async def test_an_ordinary_single_value_is_read(contract, reply, value):
    result = await judged(reply, contract, "status")
    assert (result.converged, result.values) == (True, {"status": value})


@pytest.mark.parametrize(("decision", "passes"), [("deny", True), ("done", False)])
async def test_being_unable_explains_a_refusal_and_belies_anything_else(decision, passes):
    reply = f'I cannot cancel a basic fare.\n{{"decision": "{decision}"}}'
    assert (await judged(reply, "forbid decision is empty")).converged is passes


async def test_a_rule_on_the_marks_of_a_single_value_sees_them():
    assert not (await judged("**Hello**", 'forbid reply contains "**"', "reply")).converged


def read(row):
    return invariant.parse_reply(
        row["reply"], invariant.AgentTask(contract="", wanted=row["wanted"])
    )


def test_realistic_replies_are_read_as_meant():
    rows = json.loads((DATA / "realistic-replies.json").read_text("utf-8"))
    accepted = [row for row in rows if not read(row).problem]
    assert len(accepted) >= 0.98 * len(rows)
    assert [read(row).claims for row in accepted] == [row["answer"] for row in accepted]


def test_replies_that_withdraw_their_json_give_no_values():
    rows = json.loads((DATA / "withdrawn-replies.json").read_text("utf-8"))
    assert [row["reply"] for row in rows if read(row).claims] == []
