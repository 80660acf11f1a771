import pytest
from agents import Agent, Handoff, HostedMCPTool, Runner, WebSearchTool, function_tool, handoff
from agents.mcp import MCPServerStdio

from liminate_adapters.graphs import GraphError, from_openai_agents
from liminate_invariant import OptionError

LOOPED = {"DIRECT", "RETRY"}
HANDED = {"DELEGATED", "RETRY"}


def tool(name, **options):
    return function_tool(lambda: "", name_override=name, **options)


def test_function_hosted_and_disabled_tools(ask):
    agent = Agent(name="refund", tools=[tool("refund", is_enabled=False), WebSearchTool()])
    assert ask.modes(from_openai_agents(agent)) == {"refund": LOOPED, "web_search": LOOPED}


@pytest.mark.parametrize("wrap", [lambda agent: agent, handoff], ids=["agent", "handoff"])
def test_hand_offs_there_and_back(ask, wrap):
    billing = Agent(name="billing", tools=[tool("refund")])
    triage = Agent(name="triage", tools=[tool("look")], handoffs=[wrap(billing)])
    derived = from_openai_agents(triage, agents=[billing])
    assert ask.modes(derived) == {"look": LOOPED, "refund": HANDED}
    billing.handoffs.append(wrap(triage))
    derived = from_openai_agents(triage, agents=[billing, triage])
    assert ask.modes(derived) == {"look": LOOPED | HANDED, "refund": HANDED}


def test_agents_inside_tools_even_with_one_name(ask):
    first = Agent(name="same", tools=[tool("refund")])
    second = Agent(name="same", tools=[tool("mail")])

    @function_tool
    async def by_hand(text: str) -> str:
        return (await Runner.run(second, text)).final_output

    outer = Agent("same", tools=[first.as_tool("x", "x"), by_hand])
    with pytest.raises(GraphError, match=r"'x' of 'agent:same'.*agents=\["):
        from_openai_agents(outer)
    modes = ask.modes(from_openai_agents(outer, agents=[first]))
    assert modes["refund"] == modes["mail"] == HANDED


def test_a_hand_off_that_picks_at_run_time():
    async def pick(context, arguments):
        return Agent(name="any")

    agent = Agent(name="triage", handoffs=[Handoff("route", "", {}, pick, "any")])
    with pytest.raises(GraphError, match=r"'route' of 'agent:triage'.*agents=\["):
        from_openai_agents(agent)


def test_mcp_tools_must_be_named(ask):
    hosted = HostedMCPTool({"type": "mcp", "server_label": "crm", "allowed_tools": ["note"]})
    server = MCPServerStdio({"command": "never-started"}, name="bank")
    agent = Agent(name="a", tools=[hosted], mcp_servers=[server])
    with pytest.raises(GraphError, match=r"tools=\{'bank'"):
        from_openai_agents(agent)
    derived = from_openai_agents(agent, tools={"bank": ["wire"]})
    assert ask.modes(derived) == {"note": LOOPED, "wire": LOOPED}
    with pytest.raises(OptionError, match="'bnak'"):
        from_openai_agents(agent, tools={"bank": [], "bnak": ["wire"]})


def test_many_tools_fit_and_too_many_are_refused(ask):
    tools = [tool(f"t{i}") for i in range(250)]
    derived = from_openai_agents(Agent(name="a", tools=tools[:240]))
    assert ("RETRY", "A_BEFORE_B") in ask.orders(derived, "t0", "t239")
    with pytest.raises(GraphError, match="252 nodes"):
        from_openai_agents(Agent(name="a", tools=tools))


def test_no_tools():
    notes = from_openai_agents(Agent(name="a")).assumptions
    assert any("No effect was found" in note for note in notes)
