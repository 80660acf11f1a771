import json
from xml.etree import ElementTree

import pytest

RULES = """
    from liminate_invariant import Guard, Limit

    guard = Guard()
    guard.rule("pay", "require amount is below 100")
    guard.rule("gift", limits=[Limit(at_most=1, scope="session"), Limit(at_most=2, scope="all")])
    guard.rule("cancel", "require paid is 0", facts=lambda: 1 / 0)

    def paid(calls):
        print("looking")
        return {"paid": len(calls)}

    facts = {"cancel": paid}
"""


def talk(tool, **arguments):
    call = {"id": "1", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "ok"},
    ]


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values)


GOOD, BAD = talk("pay", amount=5), talk("pay", amount=500)
LONG = [{"role": "user", "content": "é" * 200_000}, *GOOD]


@pytest.fixture
def audit(cli):
    def run(content, *flags, encoding="utf-8"):
        log = cli.file("log", content.encode(encoding))
        return cli("audit", cli.file("rules.py", RULES) + ":guard", log, *flags)

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("content", "conversations", "index"),
    [
        (json.dumps(GOOD + BAD), 1, 2),
        (json.dumps({"messages": GOOD + BAD}, indent=2), 1, 2),
        (lines(*GOOD, *BAD), 1, 2),
        (lines(LONG, BAD, LONG), 3, 0),
        (
            lines({"messages": LONG}, {"type": "chat", "messages": BAD}).replace("\n", "\r\n\r\n"),
            2,
            0,
        ),
        (json.dumps([LONG, {"messages": BAD}, LONG], indent=1), 3, 0),
    ],
    ids=range(6),
)
def test_each_layout_of_a_file(audit, content, conversations, index, encoding):
    done = audit(content, "--json", encoding=encoding)
    assert (done.status, done.json["conversations"]) == (1, conversations)
    assert [found["index"] for found in done.json["violations"]] == [index]


def test_a_session_log_is_one_conversation_and_an_unknown_entry_is_no_call(audit):
    call = {"id": "1", "name": "pay", "args": {"amount": 500}}
    message = {"id": "m", "timestamp": "t", "type": "gemini", "content": "", "toolCalls": [call]}
    novel = message | {"content": [{"novel": {}}]}
    done = audit(
        lines({"sessionId": "s", "projectHash": "p"}, message, {"$set": {}}, novel), "--json"
    )
    assert (done.json["conversations"], done.json["unread"]) == (1, [])
    assert (done.json["calls"], done.json["without_rule"]) == ({"pay": 1}, {})
    assert [found["index"] for found in done.json["unjudged"]] == [3]


def test_it_names_the_rules_that_no_call_met(audit):
    assert audit(lines(GOOD), "--json").json["never_called"] == ["gift", "cancel"]
    assert "no call met 0 calls: gift" in audit(lines(GOOD)).words


def test_it_sums_up_by_rule_in_every_format(audit, cli):
    log = lines({"id": "<b>\x1b[2J", "messages": BAD + BAD}, BAD, talk("gift"), talk("search"))
    done = audit(log, "--html", "a.html", "--markdown", "a.md", "--junit", "a.xml")
    page, markdown = ((cli.folder / name).read_text() for name in ("a.html", "a.md"))
    for text in (done.words, page, markdown):
        assert "3 calls in 2 conversations" in text
        assert "log:2 (2), message 0: amount is 500" in text
        assert "3 violations in 2 of 4 conversations" in text
        assert "\x1b" not in text
    assert "(<b>" not in page
    suite = ElementTree.parse(cli.folder / "a.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")


def test_only_a_limit_over_all_sessions_spans_conversations(audit):
    found = audit(lines(*[talk("gift")] * 3), "--json").json["violations"]
    assert [(f["line"], f["rule"]) for f in found] == [(3, "at most 2 calls over all sessions")]


@pytest.mark.parametrize(
    ("flags", "status"),
    [([], 1), (["--facts", "rules.py:facts"], 0), (["--facts", "cancel=rules:paid"], 0)],
)
def test_a_call_is_unjudged_without_its_facts(audit, flags, status):
    done = audit(lines(talk("cancel")), "--json", *flags)
    assert done.status == status
    assert len(done.json["unjudged"]) == status
    assert done.json["violations"] == []


@pytest.mark.parametrize(
    "bad",
    ['{"messages": [{"role": "us', '[{"role": ', "oops", "7", '{"log": []}', '{"messages": [1]}'],
)
def test_a_bad_line_is_listed_and_stops_no_other(audit, bad):
    done = audit(f"{lines(GOOD)}{bad}\n{lines(BAD, GOOD)}", "--json")
    assert (done.status, done.json["conversations"]) == (2, 3)
    assert [part["line"] for part in done.json["unread"]] == [2]
    assert [found["line"] for found in done.json["violations"]] == [3]


@pytest.mark.parametrize(
    ("content", "why"),
    [("", "no conversation"), (json.dumps(GOOD)[:-1], "ends before"), ('["é"]', "not all UTF-8")],
)
def test_an_empty_cut_or_garbled_file_does_not_pass(audit, content, why):
    done = audit(content, encoding="latin-1")
    assert done.status == 2
    assert why in done.words


def test_a_garbled_conversation_stops_no_other(audit):
    garbled = '[{"role": "user", "content": "é"}]\n'
    done = audit(lines(GOOD) + garbled + lines(BAD), "--json", encoding="latin-1")
    assert [part["line"] for part in done.json["unread"]] == [2]
    assert [found["line"] for found in done.json["violations"]] == [3]


def test_bad_arguments_are_refused(audit, cli):
    audit(lines(GOOD), "--facts", "rules.py:paid").refused("TOOL=rules.py:paid")
    audit(lines(GOOD), "--html", "log").refused("reads it")
    audit(lines(GOOD), "nowhere").refused("cannot read nowhere")
    cli("audit", "rules.py:facts", "log").refused("is dict, not a Guard")
    assert cli("audit", "rules.py:guard", "-", input=lines(GOOD).encode()).status == 0


def test_the_terminal_says_how_to_see_all_violations_and_names_a_tool_once(audit):
    content = lines(*[BAD] * 9)
    words = audit(content, "--coverage").words
    assert "and 6 more; --json lists them all." in words
    assert len(audit(content, "--json").json["violations"]) == 9
    assert "pay: amount" in words
    assert " on pay: " not in words
