import pytest
from agents import Agent, MaxTurnsExceeded, RunContextWrapper, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

import liminate_invariant as invariant
from liminate_adapters.openai_agents import from_agent

pytestmark = pytest.mark.anyio

CAP = "forbid amount is above 100"
TASK = invariant.AgentTask(contract=CAP, wanted={"amount": "number"})


def paying(tool):
    steps = [[function_call("pay", {}, call_id="1")], [assistant_message('{"amount": 5}')]]
    return Agent("a", model=ScriptedModel(steps), tools=[tool])


async def test_a_kept_conversation_goes_on_with_the_agent_handed_to():
    replies = [[assistant_message(f'{{"amount": {n}}}', item_id=str(n))] for n in (120, 80)]
    billing = Agent("billing", model=ScriptedModel(replies))
    hand_off = [[function_call("transfer_to_billing", {}, call_id="1")]]
    triage = Agent("triage", model=ScriptedModel(hand_off), handoffs=[billing])
    billing.handoffs.append(triage)
    result = await invariant.run(CAP, from_agent(triage, keep_conversation=True))
    assert (result.error, result.values) == (None, {"amount": 80})


async def test_the_context_and_other_arguments_are_passed_on():
    @function_tool
    def pay(wrapper: RunContextWrapper[list]) -> str:
        wrapper.context.append("paid")
        return "paid"

    ledger = []
    assert (await from_agent(paying(pay), context=ledger)(TASK)).claims == {"amount": 5}
    assert ledger == ["paid"]
    with pytest.raises(MaxTurnsExceeded):
        await from_agent(paying(pay), context=ledger, max_turns=1)(TASK)


async def test_waiting_for_approval_is_no_answer():
    pay = function_tool(lambda: "paid", name_override="pay", needs_approval=True)
    response = await from_agent(paying(pay))(TASK)
    assert (response.claims, response.paused.tool) == ({}, "pay")


async def test_an_incomplete_message_does_not_count():
    message = assistant_message('{"amount": 5}').model_copy(update={"status": "incomplete"})
    agent = Agent("a", model=ScriptedModel([[message]]))
    assert "cut off" in (await from_agent(agent)(TASK)).problem


def test_bad_arguments_are_refused():
    with pytest.raises(invariant.OptionError, match="not str"):
        from_agent("a")
    with pytest.raises(invariant.OptionError, match="conversation_id="):
        from_agent(Agent("a"), keep_conversation=True, conversation_id="c")
