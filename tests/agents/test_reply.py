import json
import random
from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liminate_invariant._agents.replies import MAX_REPLY, parse_reply, parse_value
from liminate_invariant._models.exchange import AgentResponse, AgentTask
from liminate_invariant._models.values import why_unreadable

REPLIES = json.loads((Path(__file__).parents[1] / "data/model-replies.json").read_text("utf-8"))


def task(measured=(), **wanted):
    return AgentTask(contract="", wanted=wanted, measured=list(measured))


TOTAL = task(total="number")


@pytest.mark.parametrize(
    "reply",
    [
        '{"total": 90}',
        '\ufeff{\r\n\t"total": 90\r\n}\r\n',
        dedent("""\
            <think>Maybe {"total": 1}.</think>
            ```json
            {"total": 90}
            ```
            That is the sum."""),
        '<THINKING>{"total": 1</THINKING>{"total": 90}',
        'Maybe {"total": 1}.</think>{"total": 90}',
        'Maybe {"total": 1, </think>{"total": 90}',
        'The form is {"total": <number>}, so: {"total": 90}',
        'With {name} in [0, 100) and [1], we get {"total": 90}. :-}',
        '{"total": 90} Again: {"total": 90.0}',
        '{"total": 90, "total": 90}',
        '{"total": 90} I called the tool with {"path": "a.txt"}.',
        'I wrote {color: red} and got {"total": 90}.',
        'The order was {"order": {"total": 120}}. Answer: {"total": 90}',
    ],
)
def test_the_answer_is_found_among_prose_and_reasoning(reply):
    assert parse_reply(reply, TOTAL) == AgentResponse({"total": 90})


@pytest.mark.parametrize(
    "blocks",
    [
        [
            {"type": "thinking", "thinking": '{"total": 1}'},
            {"type": "text", "text": '{"total": 9'},
            {"type": "text", "text": "0}"},
        ],
        (
            SimpleNamespace(type="reasoning", text='{"total": 1}'),
            SimpleNamespace(type="output_text", text='{"tot'),
            'al": 90}',
        ),
    ],
)
def test_text_blocks_are_joined_and_reasoning_blocks_ignored(blocks):
    assert parse_reply(blocks, TOTAL) == AgentResponse({"total": 90})


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("", "no JSON object"),
        (None, "no JSON object"),
        ("The total is 90.", "no JSON object"),
        ('[{"total": 90}, {"total": 1}]', "no JSON object"),
        ('<think>{"total": 90}</think>', "no JSON object"),
        ('<think>{"total": 90}', "cut off in its reasoning"),
        ('{"total": 90', "cut off"),
        ('{"total": 1} No, wait: {"total": 5', "cut off"),
        ('{"lines": [{"total": 1}, {"total": 2}', "cut off"),
        ('{"total": 1} or {"TOTAL": 5000}', 'disagree on "total"'),
        ('{"total": 1} or {"total": true}', 'disagree on "total"'),
        ('{"total": 5000, "total": 1}', "repeated with different values"),
        ('{"total": 1} Final: {"answer": {"total": 5000}}', "nested in other JSON"),
        ('{"total": 1} Final: {"total": 1,200}', "not valid"),
        ("{\"total\": 1} Final: {'total': 5000}", "not valid"),
        ("{“total”: 90}", "not valid"),
        ('{"total": 90,}', "not valid"),
        pytest.param('{"total": ' + "9" * 5000 + "}", "too many digits", id="digits"),
        pytest.param('{"total": 90}'.ljust(MAX_REPLY + 1), "1,000,000 characters", id="long"),
    ],
)
def test_a_doubtful_reply_gives_no_value_and_says_why(reply, reason):
    response = parse_reply(reply, TOTAL)
    assert response.claims == {}
    assert reason in response.problem
    assert '"total" (number)' in response.problem


def test_a_reply_cut_off_at_any_point_is_never_repaired():
    whole = '{"payments": [40, 50], "by": {"payments": [1]}, "note": "a \\"}\\" b"}'
    payments = task(payments="list of numbers")
    for end in range(1, len(whole)):
        response = parse_reply(whole[:end], payments)
        assert (response.claims, "cut off" in response.problem) == ({}, True), whole[:end]
    assert parse_reply(whole, payments).claims["payments"] == [40, 50]


def test_a_reply_of_exactly_the_limit_is_read():
    assert parse_reply('{"total": 90}'.ljust(MAX_REPLY), TOTAL).claims == {"total": 90}


@pytest.mark.parametrize("number", ["NaN", "-Infinity", "1e999"])
def test_a_number_that_is_none_is_marked_unreadable(number):
    assert why_unreadable(parse_reply(f'{{"total": {number}}}', TOTAL).claims["total"])


@pytest.mark.parametrize(
    "unit",
    [
        *["{", "[", '{"', "<think>", "</think>", "\n", "{ ", "[1,", '{"a":', "`", "` ", "```a\n"],
        *["{a: 1, ", "<|end|>", "<think ", "Your work is checked against these rules:", " ", "~"],
    ],
)
def test_long_repetition_is_refused_without_a_raise(unit):
    assert parse_reply(unit * (200_000 // len(unit)), TOTAL).problem


def test_deep_nesting_gives_no_usable_value():
    response = parse_reply('{"total": ' + "[" * 50_000 + "]" * 50_000 + "}", TOTAL)
    assert response.problem or why_unreadable(response.claims["total"])


@pytest.mark.parametrize("reply", [b"{}", {"total": 90}, 90])
def test_what_is_no_reply_is_the_callers_error(reply):
    with pytest.raises(TypeError, match="text or a list of content blocks"):
        parse_reply(reply, TOTAL)


@pytest.mark.parametrize(
    ("reply", "claims"),
    [
        ("Done!", {}),
        ('I changed {"a": [1', {}),
        pytest.param("x" * (MAX_REPLY + 1), {}, id="long"),
        ('{"Tests": "pass"} after editing {"name": "app"}', {"Tests": "pass"}),
    ],
)
def test_any_reply_will_do_where_no_value_is_wanted(reply, claims):
    assert parse_reply(reply, task(measured=["tests"])) == AgentResponse(claims)


@pytest.mark.parametrize("row", REPLIES, ids=range(len(REPLIES)))
def test_real_model_replies_are_read_as_written(row):
    text = row["reply"]
    written = json.loads(text[text.index("{") : text.rindex("}") + 1])
    assert parse_reply(text, task(amount="number", region="text")) == AgentResponse(written)


@pytest.mark.parametrize(
    ("kind", "reply", "value"),
    [
        ("text", " green\n", "green"),
        ("text", "<think>red?</think>\ngreen", "green"),
        ("text", 'an open {" stays text', 'an open {" stays text'),
        ("number", "85", "85"),
        ("list of numbers", "```json\n[40, 50]\n```", [40, 50]),
        ("record(a: text)", '{"a": "</think>"}', {"a": "</think>"}),
    ],
)
def test_a_whole_reply_as_one_value(kind, reply, value):
    assert parse_value(reply, task(x=kind), "x") == AgentResponse({"x": value})


@pytest.mark.parametrize(
    ("kind", "reply", "reason"),
    [
        ("text", " \n", "empty"),
        ("text", "<think>green", "cut off"),
        ("list", "[40, 50", "cut off"),
        ("list", "40, 50", "not valid"),
    ],
)
def test_an_unreadable_single_value_says_why(kind, reply, reason):
    response = parse_value(reply, task(x=kind), "x")
    assert (response.claims, reason in response.problem) == ({}, True)


def test_a_measured_record_may_be_reported_as_json():
    response = parse_value('{"failed": 0}', task(measured=["suite"]), "suite")
    assert response.claims == {"suite": {"failed": 0}}


TEXT = st.text() | st.sampled_from(["<think>", "</think>", '{"total": 1}', "```", "\\", "}"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@given(VALUES, st.sampled_from(["%s", "<think>{</think>Here:\n```json\n%s\n```\nDone."]))
def test_any_value_comes_through_unchanged(value, frame):
    reply = frame % json.dumps({"total": value}, ensure_ascii=False)
    assert parse_reply(reply, TOTAL) == AgentResponse({"total": value})


def test_fuzzed_replies_give_a_value_or_a_problem():
    pieces = [
        *"{}[]\"':, \n\\#\0\ud800\ufeff“",
        *['{"total": 90}', '{"total": ', '"total"', '"\\ud800"', "1e999", "NaN", "-", "90", "null"],
        *["<think>", "</think>", "<thİnK>", "</reasoning>", "```json", "```", "<number>", "..."],
    ]
    tasks = [TOTAL, task(total="list"), task(measured=["total"])]
    rng = random.Random(0)
    read = 0
    for _ in range(3_000):
        text, asked = "".join(rng.choices(pieces, k=rng.randrange(12))), rng.choice(tasks)
        for response in parse_reply(text, asked), parse_value(text, asked, "total"):
            assert not (response.claims and response.problem), text
            assert asked.wanted or not response.problem, text
            assert AgentResponse.model_validate_json(response.model_dump_json()) == response
            read += response.claims == {"total": 90}
    assert read > 100


@pytest.mark.parametrize(
    "after",
    [
        "Final answer:\n```json\n",
        "</draft> It is 150.",
        'Correction: "total": 150',
        "Corrected total: $1,090",
        "```yaml\ntotal: 150\n```",
        "- **Total**: 150, in fact",
        'Final: {\\"total\\": 150}',
        'Correction: {"toTal_": 150}',
        'status: "failed"',
        "status: failed\r\nThat is all.",
        '{\\"status\\": \\"failed\\"}',
    ],
)
def test_an_answer_that_is_withdrawn_gives_no_value(after):
    reply = f'{{"total": 90, "status": "done"}}\n{after}'
    response = parse_reply(reply, task(total="number", status="text"))
    assert (response.claims, bool(response.problem)) == ({}, True)


@pytest.mark.parametrize(
    "after",
    [
        "Total: $1,090.00, as asked.",
        "The subtotal: 40",
        "- total: the sum of all lines",
        "**Status:** Done",
        "Status: 12 tests passed",
        "due: 2026-12-31\nsize: 80 GB",
        '{"status": "done"}',
    ],
)
def test_an_answer_may_be_explained_afterwards(after):
    answer = {"total": 1090, "status": "done", "due": "2026-12-31", "size": "80 GB"}
    wanted = task(total="number", status="text", due="date", size="text")
    assert parse_reply(f"{json.dumps(answer)}\n{after}", wanted) == AgentResponse(answer)


@pytest.mark.parametrize(
    "reply",
    ['"done"', "**done**", "`done`", "“done”", "<answer>**done**</answer>", '{"status": "done"}'],
)
def test_one_value_is_read_without_what_a_model_puts_around_it(reply):
    assert parse_value(reply, task(status="text"), "status").claims == {"status": "done"}


@pytest.mark.parametrize("reply", ['"a" or "b"', "**a** and **b**", '{"other": 1}', "__init__"])
def test_marks_inside_one_value_stay(reply):
    assert parse_value(reply, task(status="text"), "status").claims == {"status": reply}
