"""Replies and prompts, through the whole loop."""

import json
from pathlib import Path

import pytest

import liminate_invariant as invariant

pytestmark = pytest.mark.anyio

REPLIES = json.loads((Path(__file__).parents[1] / "data/model-replies.json").read_text("utf-8"))
GREEN = 'require build is equal to "green"'


async def converse(contract, replies, source=None, **options):
    prompts = []

    async def model(prompt):
        prompts.append(prompt)
        return replies[min(len(prompts), len(replies)) - 1]

    return await invariant.run(contract, invariant.simple(model, source), **options), prompts


@pytest.mark.parametrize(
    "reply",
    [
        '<think>{"total": 1}</think>\n```json\n{"total": 90}\n```\nThat is all.',
        [
            {"type": "thinking", "thinking": '{"total": 1}'},
            {"type": "text", "text": '{"total": 9'},
            {"type": "text", "text": "0}"},
        ],
    ],
)
async def test_reasoning_is_not_judged(reply):
    result, _ = await converse("require total is above 50", [reply])
    assert (result.claims[0].status, result.values) == ("verified", {"total": 90})


async def test_a_cut_off_reply_is_fed_back_and_never_repaired():
    replies = ['{"payments": [40, 50', '{"payments": [40, 50, 500]}']
    result, prompts = await converse("forbid payments includes 500", replies)
    assert "cut off" in prompts[1]
    assert not result.converged


async def test_prompts_do_not_grow():
    replies = [json.dumps({"build": letter * 40_000}) for letter in "abcdefgh"]
    _, prompts = await converse(GREEN, replies, max_cycles=8)
    assert len(prompts) == 8
    assert len(prompts[7]) <= 1.05 * len(prompts[1]) < 4_000


async def test_a_stateless_agent_is_told_everything():
    result, prompts = await converse(GREEN, ["red", "green"], "build", goal="Mend the build.")
    assert result.claims[0].status == "corrected"
    for part in (
        "Mend the build.",
        GREEN,
        'build is "red"',
        result.history[0].failures[0]["message"],
    ):
        assert part in prompts[1]


@pytest.mark.parametrize("row", REPLIES, ids=range(len(REPLIES)))
async def test_a_real_models_reply_is_read_or_fed_back_with_the_reason(row):
    contract = 'require amount is above 0\nforbid region is equal to "none"'
    result, prompts = await converse(contract, [row["reply"], json.dumps(row["expected"])])
    assert result.converged
    if '"$60"' in row["reply"]:
        message = result.history[0].failures[0]["message"]
        assert "number" in message
        assert message in prompts[1]
    else:
        assert len(prompts) == 1
        assert result.values["amount"] == float(result.answer["amount"])


@pytest.mark.parametrize("first", ['["one, two"]', '{"words": "one, two"}', '{"reply": [","]}', ""])
async def test_a_check_gets_the_whole_reply_as_text(first):
    replies = iter([first, "one two"])
    agent = invariant.simple(lambda prompt: next(replies), source="reply")
    checks = {"no comma": lambda answer: "," not in answer["reply"]}
    result = await invariant.run(None, agent, checks=checks)
    assert result.converged
    assert result.answer == {"reply": "one two"}


async def test_a_probe_may_be_all_that_reads_the_whole_reply():
    replies = iter(["one two", "one two three"])
    agent = invariant.simple(lambda prompt: next(replies), source="reply")
    probes = {"words": lambda answer: len(answer["reply"].split())}
    result = await invariant.run("require words is above 2", agent, probes=probes)
    assert result.claims[0].status == "corrected"


async def test_a_claim_points_to_the_error_of_an_agent_that_failed():
    agent = invariant.simple(lambda prompt: "5", source="total")
    result = await invariant.run("require amount is above 2", agent)
    assert "The run's error says why." in result.claims[0].message
    assert "source='total'" in result.error.message


@pytest.mark.parametrize(
    ("after", "stands"),
    [
        ("If that is wrong, let me know.", True),
        ("If this is incorrect, please let me know!", True),
        ("That is wrong, let me know.", False),
        ("If that is wrong, use 500.", False),
    ],
)
async def test_asking_to_be_told_of_a_mistake_takes_no_answer_back(after, stands):
    agent = invariant.simple(lambda prompt: f'{{"amount": 5}}\n{after}')
    result = await invariant.run("require amount is 5", agent, max_cycles=1)
    assert result.converged is stands
