"""The same work over each transport and in each era of the protocol, on both sides."""

import json
from contextlib import AsyncExitStack

import anyio
import pytest
from mcp import types
from mcp.shared.exceptions import MCPError

from tests.proxy.rig import PATIENCE, Rig, blocked, call, over_http, until

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

# Each kind of client and of server comes once, and each pair of eras and of transports.
PAIRS = [
    ("stdio auto", "stdio auto"),
    ("stdio legacy", "http auto"),
    ("http auto", "http legacy"),
    ("http legacy", "stdio legacy"),
]


@pytest.fixture(scope="module", params=PAIRS, ids=" to ".join)
async def rig(request, tmp_path_factory):
    (front, front_era), (back, back_era) = map(str.split, request.param)
    async with AsyncExitStack() as stack:
        rig = stack.enter_context(Rig(tmp_path_factory.mktemp("proxy")))
        rig.is_modern = {"client": front_era == "auto", "server": back_era == "auto"}
        rig.heard = []

        async def hear(message):
            rig.heard.append(type(message))

        desk = rig.desk() if back_era == "auto" else rig.desk("--legacy")
        server = ["--", *desk]
        if back == "http":
            server = ["--url", rig.listening([*desk, "--http", "0"])[1]]
        if front == "http":
            _, url = rig.listening(rig.proxy("--session", "s", "--http", "0", *server))
            client = over_http(url, mode=front_era, message_handler=hear)
        else:
            command = rig.proxy("--session", "s", *server)
            client = rig.over_stdio(command, mode=front_era, message_handler=hear)
        rig.client = await stack.enter_async_context(client)
        yield rig


async def test_each_side_speaks_its_own_era_and_the_server_is_offered_nothing(rig):
    assert (rig.client.protocol_version >= "2026") == rig.is_modern["client"]
    result = await rig.client.call_tool("test_request", meta={"example.com/token": "the client's"})
    meta = json.loads(result.content[0].text)["meta"]
    assert ("io.modelcontextprotocol/protocolVersion" in meta) == rig.is_modern["server"]
    assert not meta.get("io.modelcontextprotocol/clientCapabilities")
    assert "example.com/token" not in meta


async def test_only_allowed_tools_are_listed_from_all_pages(rig):
    names = {tool.name for tool in (await rig.client.list_tools()).tools}
    assert {"credit", "pay", "ship", "test_echo"} <= names
    assert not {"wipe", "get_ticket"} & names


async def test_a_rule_reads_a_fact_from_a_tool_that_clients_may_not_call(rig):
    assert await call(rig.client, "credit", ticket="T1", amount=5) == "done"
    assert await call(rig.client, "credit", ticket="T2", amount=5) == (
        blocked("credit") + 'state of case is "closed", but it must be "open".'
    )
    assert await call(rig.client, "get_ticket", ticket="T1") == (
        blocked("get_ticket") + "The policy does not allow this tool."
    )
    assert rig.got("credit") == [{"ticket": "T1", "amount": 5}]
    assert rig.got("get_ticket") == [{"ticket": "T1"}, {"ticket": "T2"}]


async def test_resources_and_prompts_pass_through(rig):
    client = rig.client
    assert (client.server_info.name, client.instructions) == ("desk", "Be kind.")
    assert [one.uri for one in (await client.list_resources()).resources] == ["desk://hours"]
    assert (await client.read_resource("desk://hours")).contents[0].text == "9 to 5"
    with pytest.raises(MCPError, match="no such resource"):
        await client.read_resource("desk://other")
    assert [one.name for one in (await client.list_prompts()).prompts] == ["greet"]
    prompt = await client.get_prompt("greet", {"who": "Ann"})
    assert prompt.messages[0].content.text == "Greet Ann."


async def test_other_capabilities_are_taken_out(rig):
    offered = rig.client.server_capabilities.model_dump(exclude_none=True)
    assert offered == {
        "tools": {"list_changed": True},
        "prompts": {"list_changed": True},
        "resources": {"list_changed": True, "subscribe": False},
    }
    with pytest.raises(MCPError, match="Method not found"):
        prompt = types.PromptReference(type="ref/prompt", name="greet")
        await rig.client.complete(prompt, {"name": "who", "value": "A"})


async def test_a_large_result_arrives_whole(rig):
    text = "é\n" * 150_000
    assert await call(rig.client, "test_echo", text=text) == text


async def test_progress_and_cancellation_pass_through_and_the_call_stays_counted(rig):
    reports = []
    with anyio.move_on_after(PATIENCE) as scope:

        async def cancel(*report):
            reports.append(report)
            scope.cancel()

        await rig.client.call_tool("pay", {"amount": 60, "how": "hang"}, progress_callback=cancel)
    assert reports == [(1, 2, "halfway")]
    await until(lambda: {"cancelled": True} in rig.record())
    assert "after 60 so far" in await call(rig.client, "pay", amount=60)
    assert [made.outcome for made in rig.stored() if made.tool == "pay"] == ["unknown"]


async def test_a_tool_whose_schema_changes_under_its_rule_is_closed(rig):
    assert await call(rig.client, "export", rows=1) == "done"
    async with AsyncExitStack() as stack:
        if rig.is_modern["client"]:
            await stack.enter_async_context(rig.client.listen(tools_list_changed=True))
        await call(rig.client, "test_change", tool="export")
        await until(lambda: types.ToolListChangedNotification in rig.heard)
    assert "schema has changed" in await call(rig.client, "export", rows=1)
    assert "export" not in [tool.name for tool in (await rig.client.list_tools()).tools]
    assert len(rig.got("export")) == 1
