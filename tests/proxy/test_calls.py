"""What is judged, and what counts as a success. Each test has a session of its own."""

import json

import httpx2
import pytest
from mcp.shared.exceptions import MCPError

from tests.proxy.rig import Rig, blocked, call, over_http

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("proxy")) as rig:
        flags = "--session-header", "X-Chat", "--http", "0", "--allow-host", "desk.example"
        _, rig.url = rig.listening(rig.proxy(*flags, "--", *rig.desk()))
        yield rig


@pytest.fixture
def rig(shared):
    (shared.folder / "record.jsonl").write_text("")
    return shared


@pytest.fixture
async def client(rig, request):
    async with over_http(rig.url, {"X-Chat": request.node.name}) as connected:
        yield connected


@pytest.fixture
def outcomes(rig, request):
    return lambda: [made.outcome for made in rig.stored() if made.session == request.node.name]


@pytest.mark.parametrize(
    ("tool", "arguments", "reason"),
    [
        ("wipe", {}, "The policy does not allow this tool."),
        ("Pay", {"amount": 1}, "The server has no such tool."),
        ("pay", {"amount": "5"}, "Its argument amount does not fit its schema. '5' is not of"),
        ("pay", {}, "Its arguments do not fit its schema. 'amount' is a required property."),
        ("pay", {"amount": 1, "Amount": 500}, "It has no argument Amount."),
        ("credit", {"ticket": "T2", "amount": 1, "case": {"state": "open"}}, "It has no argument"),
        ("credit", {"ticket": "T9", "amount": 1}, "Its facts could not be looked up."),
        ("export", {}, "rows is 1000, but"),
        ("ship", {}, "weight of parcel is 50, but"),
        ("ship", {"parcel": {}}, "weight of parcel is 50, but"),
        ("ship", {"parcel": {"weight": 1, "kilos": 90}}, "It has no argument parcel.kilos."),
        ("test_echo", {"text": 5}, "Its argument text does not fit its schema"),
        ("close_account", {}, "A call of log_in must succeed first."),
    ],
)
async def test_a_blocked_call_is_a_tool_error_with_the_reason(rig, client, tool, arguments, reason):
    assert (await call(client, tool, **arguments)).startswith(blocked(tool) + reason)
    assert rig.got(tool) == []


async def test_the_server_gets_the_defaults_that_were_judged(rig, client):
    assert await call(client, "export", rows=5) == "done"
    assert rig.got("export") == [{"rows": 5, "format": "csv"}]
    assert rig.stored()[-1].arguments == {"rows": 5, "format": "csv", "note": None}


async def test_a_tool_without_a_rule_takes_whatever_its_schema_does(rig, client):
    assert await call(client, "test_echo", text="hi", more=1) == "hi"
    assert rig.got("test_echo") == [{"text": "hi", "more": 1}]


@pytest.mark.parametrize(
    ("how", "told"),
    [
        ("crash", "error: Something broke."),
        ("ask", "error: The server asked for input, which the proxy does not pass on. It is not"),
        ("task", "error: The server answered with something other than a finished result. It is"),
        ("die", "error: The connection to the server ended before it answered. It is not known"),
    ],
)
async def test_a_call_that_does_not_finish_stays_counted(rig, client, outcomes, how, told):
    assert (await call(client, "pay", amount=60, how=how)).startswith(told)
    assert "after 60 so far" in await call(client, "pay", amount=60)
    assert await call(client, "pay", amount=40) == "paid"
    assert outcomes() == ["unknown", "succeeded"]
    assert [arguments["amount"] for arguments in rig.got("pay")] == [60, 40]


async def test_an_error_of_the_protocol_passes_through_and_stays_counted(client, outcomes):
    with pytest.raises(MCPError, match="The bank is closed") as raised:
        await call(client, "pay", amount=60, how="protocol error")
    assert (raised.value.code, outcomes()) == (-32050, ["unknown"])


async def test_an_error_in_plain_text_is_no_success(client, outcomes):
    for text in ("Error: no such order", '{"ok": false}', "All is well."):
        assert await call(client, "test_echo", text=text) == text
    assert outcomes() == ["unknown", "unknown", "succeeded"]


async def test_a_call_that_failed_gives_its_amount_back(client, outcomes):
    assert await call(client, "pay", amount=90, how="declined") == "error: Declined by the bank."
    assert await call(client, "pay", amount=90) == "paid"
    assert outcomes() == ["failed", "succeeded"]


async def test_a_request_that_the_server_wants_again_is_one_call(rig, client, outcomes):
    assert await call(client, "pay", amount=60, how="later") == "paid"
    assert [line["state"] for line in rig.record()] == [None, "queued"]
    assert outcomes() == ["succeeded"]


async def test_a_client_cannot_bring_a_request_state(rig, client):
    result = await client.session.call_tool("pay", {"amount": 1}, request_state="queued")
    assert result.is_error and "the proxy has made none" in result.content[0].text
    assert rig.record() == []


async def test_a_log_in_and_a_cap_hold_for_one_session(rig, client):
    await call(client, "log_in", code="0000")
    assert "must succeed first" in await call(client, "close_account")
    await call(client, "log_in", code="1234")
    assert await call(client, "close_account") == "done"
    assert await call(client, "pay", amount=100) == "paid"
    async with over_http(rig.url, {"X-Chat": "another"}) as other:
        assert "must succeed first" in await call(other, "close_account")
        assert await call(other, "pay", amount=100) == "paid"


async def test_a_call_without_the_header_is_refused(rig):
    async with over_http(rig.url) as client:
        assert await call(client, "pay", amount=1) == (
            blocked("pay") + "It needs one X-Chat header, which names its session."
        )
    assert rig.record() == []


@pytest.mark.process
async def test_a_person_approves_a_call_on_the_same_store(rig, client, cli):
    told = await call(client, "wire", amount=900)
    waiting = cli("approvals", "list", rig.store, "--json").json
    assert told.startswith(blocked("wire"))
    assert waiting["id"] not in told + rig.logs()
    assert cli("approvals", "approve", rig.store, waiting["id"], "--by", "ann").status == 0
    assert await call(client, "wire", amount=900) == "done"
    assert (await call(client, "wire", amount=900)).startswith(blocked("wire"))
    assert rig.got("wire") == [{"amount": 900}]


async def test_a_new_tool_is_served_only_if_the_policy_allows_it(client):
    for name in ("test_new", "new"):
        await call(client, "test_change", tool=name)
    assert await call(client, "test_new", cents=1) == "done"
    assert "does not allow" in await call(client, "new", cents=1)


async def test_a_changed_schema_of_a_facts_tool_blocks_the_calls_that_read_it(rig, client):
    await call(client, "test_change", tool="get_ticket", announce=False)
    await client.list_tools()
    assert "could not be looked up" in await call(client, "credit", ticket="T1", amount=1)
    await call(client, "pay", amount=1, how="die")  # The next server has the first schema again.
    assert await call(client, "credit", ticket="T1", amount=1) == "done"


def post(rig, arguments, **headers):
    """One call as plain HTTP. `arguments` is JSON text."""
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    params = f'{{"name": "pay", "arguments": {arguments}, "_meta": {json.dumps(meta)}}}'
    usual = {
        "Accept": "application/json, text/event-stream",
        "Content-Type": "application/json",
        "Mcp-Protocol-Version": "2026-07-28",
        "Mcp-Method": "tools/call",
        "Mcp-Name": "pay",
        "X-Chat": "plain",
    }
    body = f'{{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {params}}}'
    return httpx2.post(rig.url, content=body, headers=usual | headers, timeout=60, verify=False)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "desk.example"}, 200),
        ({"Host": "other.example"}, 421),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://localhost:1"}, 403),
        ({"Mcp-Name": "test_echo"}, 400),
    ],
)
def test_http_is_on_loopback_and_checks_its_headers(rig, headers, status):
    assert rig.url.startswith("http://127.0.0.1:")
    assert post(rig, '{"amount": 1}', **headers).status_code == status
    assert len(rig.got("pay")) == (status == 200)


def test_a_number_that_json_cannot_pass_on_is_refused(rig):
    assert "not a finite number" in post(rig, '{"amount": 1e999}').text
    assert rig.record() == []
