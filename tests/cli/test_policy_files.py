"""The commands take a policy file wherever they take a guard."""

import json
import subprocess
from textwrap import dedent

import pytest

import liminate_invariant as invariant

POLICY = """
    allow = ["get_*"]

    [tools.credit]
    rules = ['require state of case is "open"', "require amount is below 50"]
    facts.case = { tool = "get_ticket", arguments = ["ticket"] }
    limits = [{ total = "amount", at_most = 100, scope = "session" }]
"""
AGENT = """
    from pathlib import Path
    from liminate_invariant import EffectBlocked, Guard

    guard = Guard.from_file("policy.toml")

    @guard.tool
    def get_ticket(ticket):
        return {"state": "open" if ticket == "T1" else "closed"}

    @guard.tool
    def credit(ticket, amount):
        Path("paid").write_text(ticket)

    def honest(task):
        credit("T1", 5)
        return {"done": 1}

    def careless(task):
        try:
            credit("T2", 5)
        except EffectBlocked:
            pass
        return {"done": 1}
"""


@pytest.fixture(autouse=True)
def files(cli):
    cli.file("policy.toml", POLICY)
    cli.file("desk.py", AGENT)
    cli.file("done.limn", "require done is 1")


def run(cli, *flags):
    return cli("run", "done.limn", "--guard", "policy.toml", "--max-cycles", "1", "--json", *flags)


@pytest.mark.parametrize(
    ("agent", "status", "outcome"), [("honest", 0, "succeeded"), ("careless", 1, "blocked")]
)
def test_a_run_has_the_guard_that_its_agent_made_of_the_file(cli, tmp_path, agent, status, outcome):
    done = run(cli, "--agent", f"desk.py:{agent}")
    assert done.status == status
    assert [call["outcome"] for call in done.json["calls"]] == [outcome]
    assert (tmp_path / "paid").exists() == (status == 0)


def test_the_settings_name_a_policy_too(cli):
    settings = dedent('''\
        contract = "done.limn"
        guard = "policy.toml"
        [agent]
        function = "desk:honest"''')
    cli.file("invariant.toml", settings + '\nsupplies = ["done"]')
    assert cli("check").status == 0
    assert [call["tool"] for call in cli("run", "--json").json["calls"]] == ["credit"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('Guard.from_file("policy.toml")', "Guard()", "no Python agent has loaded"),
        ("@guard.tool\n    def credit", "def credit", "no tool of that name has been wrapped"),
        ("@guard.tool\n    def get_t", "def get_t", "has no function for get_ticket"),
        ("def honest", 'other = Guard.from_file("policy.toml")\n    def honest', "loaded 2 times"),
    ],
)
def test_a_run_whose_rules_would_stop_nothing_is_refused(cli, tmp_path, old, new, message):
    cli.file("desk.py", AGENT.replace(old, new))
    run(cli, "--agent", "desk.py:honest").refused(message)
    assert not (tmp_path / "paid").exists()


def test_an_agent_that_is_a_command_cannot_be_held_to_a_policy(cli):
    run(cli, "--agent-cmd", cli.python("print(1)")).refused("would stop nothing")


def test_no_output_may_overwrite_the_policy(cli, tmp_path):
    assert run(cli, "--agent", "desk.py:honest", "--save", "policy.toml").status == 2
    assert "[tools.credit]" in (tmp_path / "policy.toml").read_text()


def test_an_audit_needs_no_python(cli):
    messages = []
    for tool, result in ("get_ticket", '{"state": "closed"}'), ("credit", "done"):
        arguments = {"ticket": "T2", "amount": 5} if tool == "credit" else {"ticket": "T2"}
        call = {"id": tool, "function": {"name": tool, "arguments": json.dumps(arguments)}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": tool, "content": result})
    done = cli("audit", "policy.toml", cli.file("log.json", json.dumps(messages)), "--coverage")
    assert done.status == 1
    assert 'state of case is "closed"' in done.words
    cli("audit", "policy.yaml", "log.json").refused("FILE.toml or MODULE:NAME")


def test_check_shows_how_a_policy_is_read(cli):
    done = cli("check", "policy.toml")
    assert done.status == 0
    assert "fact: case is get_ticket(ticket=ticket)" in done.words
    tool = cli("check", "policy.toml", "--json").json["tools"]["credit"]
    assert tool["arguments"] == ["amount", "ticket"]
    assert tool["limits"] == ["at most 100 amount in all in a session"]


def test_check_finds_rules_that_allow_no_call(cli):
    cli.file("policy.toml", POLICY.replace('below 50"', 'below 50", "require amount is above 60"'))
    done = cli("check", "policy.toml")
    assert done.status == 1
    assert "No call of credit can satisfy these rules" in done.words
    cli.file("policy.toml", POLICY.replace("limits", "limts"))
    cli("check", "policy.toml").refused("policy.toml: tools.credit:", "Did you mean 'limits'")


@pytest.mark.parametrize(("amount", "status"), [(5, 0), (6, 1)])
def test_verify_reads_the_stored_calls_of_a_policys_tools(cli, tmp_path_factory, amount, status):
    cli.file("paid.limn", f"require sum amount of credit-calls is {amount}")
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.test"]
    for words in (["init"], ["add", "."], [*identity, "commit", "-m", "Begin"]):
        subprocess.run(["git", *words], cwd=cli.folder, check=True, capture_output=True)
    cli.file("notes.md", "Credited T1.")
    store = tmp_path_factory.mktemp("store") / "calls.db"
    guard = invariant.Guard(store=invariant.Store(store))
    with guard.session("desk"):
        guard.tool(name="credit")(lambda ticket, amount: None)("T1", 5)
    verify = ("verify", "paid.limn", "--base", "HEAD", "--guard", "policy.toml")
    done = cli(*verify, "--session", "desk", "--store", store)
    assert done.status == status, done.err
    cli(*verify, "--session", "other", "--store", store).refused("no session 'other'")
    cli(*verify, "--session", "desk").refused("--store")


@pytest.mark.parametrize(
    ("key", "condition"), [("approve_if", "amount is above 5"), ("failed_if", "result is false")]
)
def test_a_whole_rule_in_place_of_a_condition_is_explained(cli, key, condition):
    policy = cli.file("p.toml", f'[tools.pay]\n{key} = "require {condition}"')
    cli("check", policy).refused(f"{key} must not begin with 'require'", "only the condition")
