"""The proposer over a function from prompt to reply."""

import pytest

import liminate_invariant as invariant
from liminate_invariant import Narratia, NarratiaReference, OptionError
from liminate_invariant.testing import ScriptedAgent

pytestmark = pytest.mark.anyio

CONTRACT = 'require amount is not above 100\nforbid region is "cn"'
HEAD, BODY = 'when region is "eu"', "forbid amount is above 50"
ONE = f"{HEAD}\n  {BODY}"
TWO = """\
when region is "us"
  require amount is above 1
  require amount is below 9"""


async def read(reply):
    return await NarratiaReference(lambda prompt: reply).generalize([], CONTRACT, [])


@pytest.mark.parametrize(
    "reply",
    [
        ONE,
        f"```liminate\n{ONE}\n```",
        f"```{ONE}```",
        f"~~~\n{ONE}\n~~~",
        f"Sure! Here is a rule:\n\n```\n{ONE}\n```\n\nRequire a review as well, if you like.",
        f"When I look at these failures I see a pattern.\n\n{ONE}\n\nThis caps refunds.",
        f"{ONE}\n\nRequire a review as well, if you like.",
        f"\ufeff{HEAD}\r\n\r\n\t{BODY}\r\n",
        f"{HEAD}\n{BODY}",
        f"{HEAD}: {BODY}",
        f"`{HEAD}, then {BODY}`",
        f"1. `{HEAD}`\n   - `{BODY}`",
        f"> {HEAD}\n>   {BODY}",
        f"<think>\n{TWO}\n</think>\n{ONE}",
        f"Perhaps\n{TWO}\n</think>\n{ONE}",
        [{"type": "thinking", "thinking": TWO}, {"type": "text", "text": ONE}],
    ],
)
async def test_a_rule_is_found_however_it_is_wrapped(reply):
    assert await read(reply) == [ONE]


@pytest.mark.parametrize(
    "reply",
    [
        f"{ONE}\n{TWO}",
        f"```\n{ONE}\n\n{TWO}\n```",
        f"First:\n```\n{ONE}\n```\nAnd second:\n```text\n{TWO}\n```\nDone.",
    ],
)
async def test_each_block_is_a_proposal(reply):
    assert await read(reply) == [ONE, TWO]


@pytest.mark.parametrize(
    "stray",
    [
        "require amount is above 0",
        "Require amount is above 0.",
        "forbid refunds over 90",
        'if region is "us"\n  forbid amount is above 70',
        'If region is "us":\n  forbid amount is above 70',
        'when region is "us"',
        "Also add `require amount > 0` to be safe.",
        "expect amount is below 20",
    ],
)
@pytest.mark.parametrize("form", ["{0}\n{1}", "{0}\n\n{1}", "```\n{1}\n```\n{0}"])
async def test_whatever_else_looks_like_a_rule_is_recorded_as_rejected(stray, form):
    narratia = NarratiaReference(lambda prompt: form.format(ONE, stray))
    agent = ScriptedAgent(*({"amount": n, "region": "eu"} for n in (150, 140, 1)))
    result = await invariant.run(CONTRACT, agent, narratia=narratia)
    assert [decision.proposal for decision in result.admitted_proposals] == [ONE]
    assert [decision.proposal for decision in result.rejected_proposals] == [stray]


async def test_a_repeated_contract_does_not_crowd_out_the_block():
    lines = [f"require amount is not {number}" for number in range(30)]
    assert await read("\n".join([*lines, ONE])) == [ONE, *lines]


@pytest.mark.parametrize("word", ["when", "if"])
async def test_a_block_is_not_freed_of_the_condition_above_it(word):
    nested = f"{word} amount is above 9\n  {HEAD}\n    {BODY}"
    assert ONE not in await read(f"{TWO}\n{nested}")
    assert len(await read(f"{TWO}\n{nested}")) == 2


async def test_a_block_is_never_trimmed_into_an_acceptable_one():
    sly = f"{ONE}\n  remember a number called amount with 1"
    assert await read(sly) == [sly]
    quoted = f'when region is "we require this"\n  {BODY}'
    assert await read(quoted) == [quoted]


@pytest.mark.parametrize("reply", ["", None, "NONE", "`None`.", "<think>hm</think> none"])
async def test_a_model_may_propose_nothing(reply):
    assert await read(reply) == []


@pytest.mark.parametrize("asynchronous", [False, True])
async def test_the_prompts_teach_the_names_and_carry_the_rejections(asynchronous):
    prompts, replies = [], ["Just cap it.", f"```\n{ONE}\n```"]

    def complete(prompt):
        prompts.append(prompt)
        return replies.pop(0)

    async def complete_later(prompt):
        return complete(prompt)

    narratia = NarratiaReference(complete=complete_later if asynchronous else complete)
    assert isinstance(narratia, Narratia)
    contract = f"{CONTRACT}\nrequire region is home\n{TWO}"
    agent = ScriptedAgent(*({"amount": n, "region": "eu"} for n in (150, 140, 1)))
    result = await invariant.run(contract, agent, probes={"home": lambda: "eu"}, narratia=narratia)
    first, second = prompts
    for part in (contract, "- amount (number)", "- home (text)", "140", " ".join(TWO.split())):
        assert part in first
    assert "rejected" not in first
    assert f"Just cap it.: {result.rejected_proposals[0].message}" in second
    assert [decision.proposal for decision in result.admitted_proposals] == [ONE]


async def test_the_prompts_own_example_is_valid():
    prompts = []
    await NarratiaReference(prompts.append).generalize([], CONTRACT, [])
    example, *_ = await read(prompts[0])
    assert invariant.gate(example, 'require name is "some text"\nrequire other is above 0')


async def test_a_draft_in_unfinished_reasoning_is_no_proposal():
    narratia = NarratiaReference(lambda prompt: f"<think>\n{ONE}")
    agent = ScriptedAgent(*({"amount": n, "region": "eu"} for n in (150, 140, 80)))
    result = await invariant.run(CONTRACT, agent, narratia=narratia)
    (decision,) = result.rejected_proposals
    assert (result.converged, decision.code) == (True, "PROPOSER_ERROR")
    assert "cut off" in decision.message


def test_complete_must_be_a_function():
    with pytest.raises(OptionError, match="complete must be a function"):
        NarratiaReference("a model's name")
