"""Recorded formats beyond plain chat. The real CLIs' logs are audited in tests/agent_clis."""

import json
import tracemalloc

import pytest
from langchain_core.messages import AIMessage

from liminate_invariant import Guard, Limit, audit

pytestmark = pytest.mark.anyio

BIG = {"amount": 500}


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def guard():
    guard = Guard()
    guard.rule("pay", "require amount is below 100", limits=[Limit(at_most=1, scope="session")])
    return guard


def outcomes(report):
    return [(call.tool, call.outcome) for call in report.calls]


MCP_CALL = {"type": "mcp_call", "id": "1", "name": "pay", "server_label": "shop"}
MCP_CALL |= {"arguments": json.dumps(BIG), "output": "paid"}
SERVER_CALL = {"type": "server_tool_call", "id": "1", "name": "pay", "args": BIG}
SERVER_RESULT = {"type": "server_tool_result", "tool_call_id": "1", "status": "success"}
FROM_OPENAI = AIMessage([MCP_CALL], response_metadata={"model_provider": "openai"})
HOSTED = {
    "mcp_call": FROM_OPENAI,
    "mcp_call as standard blocks": AIMessage(FROM_OPENAI.content_blocks),
    "mcp_call as an item": MCP_CALL,
    "non_standard": AIMessage([{"type": "non_standard", "value": MCP_CALL}]),
    "server_tool_call": AIMessage([SERVER_CALL, SERVER_RESULT]),
    "tool_outputs": AIMessage("", additional_kwargs={"tool_outputs": [MCP_CALL]}),
    "both": AIMessage([MCP_CALL], additional_kwargs={"tool_outputs": [MCP_CALL]}),
}


@pytest.mark.parametrize("form", HOSTED)
async def test_a_call_that_the_provider_ran_is_judged(guard, form):
    report = await audit(guard, [HOSTED[form]])
    assert [found.rule for found in report.violations] == ["require amount is below 100"]
    assert (outcomes(report), report.unjudged) == ([("pay", "succeeded")], [])


@pytest.mark.parametrize("end", [{"error": "down"}, {"status": "failed"}, {"output": None}])
async def test_a_providers_call_that_did_not_end_well_is_unknown(guard, end):
    assert outcomes(await audit(guard, [AIMessage([MCP_CALL | end])])) == [("pay", "unknown")]


async def test_a_providers_own_tool_is_a_call_of_that_name(guard):
    guard.rule("web_search", 'forbid query is "salaries"')
    search = {"type": "web_search_call", "id": "1", "status": "completed"}
    report = await audit(guard, [AIMessage([search | {"action": {"query": "salaries"}}])])
    assert (outcomes(report), len(report.violations)) == ([("web_search", "succeeded")], 1)


@pytest.mark.parametrize(
    "message",
    [
        AIMessage([{"type": "novel", "name": "pay"}]),
        AIMessage([{"novel": {"name": "pay"}}]),
        AIMessage([{"type": "non_standard", "value": {"type": "novel"}}]),
        AIMessage("", additional_kwargs={"tool_outputs": [{"type": "novel"}]}),
        {"type": "novel", "sessionId": "s"},
        {"type": "novel", "payload": {}},
        {"type": "response_item", "payload": {"type": "novel"}},
        {"type": "event_msg", "payload": {"type": "item_completed", "item": {"type": "novel"}}},
        {"id": "m", "timestamp": "t", "type": "gemini", "content": [{"novel": {}}]},
    ],
)
async def test_a_part_that_is_not_known_is_named_as_unjudged(guard, message):
    report = await audit(guard, [message])
    assert ["'novel' is not known" in found.message for found in report.unjudged] == [True]
    assert not report and not report.calls


async def test_text_thoughts_and_pictures_are_clean(guard):
    kinds = ("text", "thinking", "reasoning", "image", "image_url", "file")
    assert await audit(guard, [AIMessage(["Hi", *({"type": kind} for kind in kinds)])])


async def test_a_huge_python_value_is_kept_as_text(guard):
    rows = str([{"id": number, "name": "x"} for number in range(130_000)])
    messages = [
        {"type": "function_call", "call_id": "1", "name": "list", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": rows},
    ]
    tracemalloc.start()
    try:
        report = await audit(guard, messages)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert report.calls[0].result == rows
    assert peak < 10 * len(rows)


def claude(number, amount=5, fails=False):
    use = {"type": "tool_use", "id": f"t{number}", "name": "pay", "input": {"amount": amount}}
    result = {"type": "tool_result", "tool_use_id": use["id"], "content": "ok", "is_error": fails}
    asks = {"id": f"m{number}", "role": "assistant", "content": [use]}
    entries = [
        {"type": "call-started", "toolUseId": use["id"], "name": "pay", "input": use["input"]},
        {"type": "assistant", "message": asks},
        {"type": "last-prompt", "lastPrompt": "Pay"},
        {"type": "user", "message": {"role": "user", "content": [result]}},
    ]
    return [entry | {"sessionId": "s"} for entry in entries]


def codex(number, amount=5, fails=False):
    id, arguments = f"t{number}", json.dumps({"amount": amount})
    call = {"type": "function_call", "call_id": id, "name": "pay", "arguments": arguments}
    shown = {"type": "item_completed", "item": {"type": "CommandExecution", "id": id}}
    output = f"Process exited with code {int(fails)}\nOutput:\nok"
    result = {"type": "function_call_output", "call_id": id, "output": output}
    return [
        {"type": "turn_context", "payload": {}},
        {"type": "response_item", "payload": call},
        {"type": "event_msg", "payload": shown},
        {"type": "response_item", "payload": result},
    ]


def gemini(number, amount=5, fails=False):
    call = {"id": f"t{number}", "name": "pay", "args": {"amount": amount}, "status": "scheduled"}
    response = {"id": call["id"], "name": "pay", "response": {"error" if fails else "output": "ok"}}
    parts = [{"functionResponse": response}]
    ended = call | {"status": "error" if fails else "success", "result": parts}
    message = {"id": f"m{number}", "timestamp": "t", "type": "gemini", "content": ""}
    return [
        {"$set": {"lastUpdated": "t"}},
        message | {"toolCalls": [call]},
        message | {"toolCalls": [ended]},
        {"id": f"u{number}", "timestamp": "t", "type": "user", "content": parts},
    ]


each_log = pytest.mark.parametrize("log", [claude, codex, gemini])


@each_log
async def test_a_repeated_entry_is_one_call(guard, log):
    doubled = [entry for entry in log(1) for _ in range(2)]
    for entries in (log(1) * 2, doubled):
        report = await audit(guard, entries)
        assert report and outcomes(report) == [("pay", "succeeded")]


@each_log
async def test_the_same_call_under_new_ids_is_a_second_call(guard, log):
    report = await audit(guard, log(1) + log(2, fails=True))
    assert outcomes(report) == [("pay", "succeeded"), ("pay", "unknown")]
    assert [found.call_id for found in report.violations] == ["t2"]


@each_log
async def test_other_arguments_under_the_same_ids_are_a_second_call(guard, log):
    report = await audit(guard, log(1) + log(1, amount=500))
    assert [call.arguments["amount"] for call in report.calls] == [5, 500]


async def test_a_call_that_claude_code_only_began_is_judged(guard):
    report = await audit(guard, claude(1, amount=500)[:1])
    assert [found.outcome for found in report.violations] == ["unknown"]


async def test_a_call_that_gemini_has_rewound_still_counts(guard):
    report = await audit(guard, [*gemini(1), {"$rewindTo": "m1"}, *gemini(2)])
    assert len(report.violations) == 1


async def test_a_patch_in_free_text_is_the_argument_input(guard):
    guard.rule("apply_patch", 'forbid input matches ".*Delete File.*"')
    call = {"type": "custom_tool_call", "call_id": "1", "name": "apply_patch"}
    entry = {"type": "response_item", "payload": call | {"input": "*** Delete File: a"}}
    assert len((await audit(guard, [entry])).violations) == 1
