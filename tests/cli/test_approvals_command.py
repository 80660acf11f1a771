"""`approvals`, and what the other commands say of a run that waits."""

import json
from xml.etree import ElementTree

import pytest

import liminate_invariant as invariant
from tests.chat.refunds import ONE_REFUND, Desk

APP = """
import liminate_invariant as invariant

guard, plain = invariant.Guard(), invariant.Guard()

@guard.tool(approve_if="amount is above 50")
def refund(order: str, amount: float):
    with open("paid", "a") as paid:
        paid.write(f"{order} ")

def agent(task):
    with open("prompts", "a") as prompts:
        prompts.write(invariant.render_prompt(task) + "<end>")
    try:
        refund(task.goal, 80)
    except invariant.ApprovalNeeded:
        pass
    return {"answered": 1}

def pausing(task):
    if task.resuming:
        return {"answered": 1}
    return invariant.AgentResponse(paused=invariant.Pause(arguments={"ask": "Send it?"}))
"""
FLAGS = ("--agent", "app.py:agent", "--guard", "app.py:guard")
STORED = (*FLAGS, "--store", "runs.db")


@pytest.fixture
def app(cli):
    cli.file("app.py", APP)
    return cli


def ask(store, order="A1", session="c42"):
    desk = Desk(store)
    with desk.guard.session(session), pytest.raises(invariant.ApprovalNeeded) as needed:
        desk.refund(order, 80)
    return needed.value.id


def listed(cli, *args):
    return [json.loads(line) for line in cli("approvals", "list", *args, "--json").out.splitlines()]


def test_requests_are_listed_approved_and_denied(cli, location, store):
    first, second = ask(store), ask(store, session="other")
    assert [one["id"] for one in listed(cli, location)] == [first, second]
    assert [one["id"] for one in listed(cli, location, "--session", "other")] == [second]
    shown = cli("approvals", "list", location).words
    assert f'{first} refund waiting arguments: {{"order": "A1", "amount": 80' in shown
    assert "why: amount is above 50 session: c42" in shown

    approved = cli("approvals", "approve", location, first, "--by", "ann")
    assert (approved.status, "approved by ann" in approved.out) == (0, True)
    assert cli("approvals", "deny", location, second, "--by", "bob", "--note", "No.").status == 0
    assert cli("approvals", "list", location).out == "No call waits for approval.\n"
    desk = Desk(store)
    with desk.guard.session("c42"):
        desk.refund("A1", 80)
    with desk.guard.session("other"), pytest.raises(invariant.EffectBlocked, match=r"No\."):
        desk.refund("A1", 80)
    cli("approvals", "deny", location, first, "--by", "ann").refused("has been used")
    cli("approvals", "approve", location, second, "--by", "ann").refused("has been denied")


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
def test_bad_input_is_named(cli, location, store):
    waiting = ask(store)
    cli("approvals", "list", "missing.db").refused("missing.db")
    assert not (cli.folder / "missing.db").exists()
    cli("approvals", "list", location, "--session", "").refused("--session")
    cli("approvals", "approve", location, "abc", "--by", "ann").refused("no approval abc")
    cli("approvals", "approve", location, waiting).refused("--by")
    cli("approvals", "deny", location, waiting, "--by", " ").refused("--by")
    assert len(listed(cli, location)) == 1


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
def test_arguments_and_notes_stay_text_and_are_not_cut(cli, location, store):
    odd = "\x1b[2J\u202e[red]\n::error::" + "x" * 2000 + "END"
    waiting = ask(store, order=odd, session="a\nb")
    shown = cli("approvals", "list", location).out
    denied = cli("approvals", "deny", location, waiting, "--by", "ann", "--note", odd).out
    for text in shown, denied:
        assert "\x1b" not in text and "\u202e" not in text and "[red]" in text
        assert all(line.startswith("  ") for line in text.splitlines()[1:])
        assert not any(line.lstrip().startswith("::") for line in text.splitlines())
    assert (shown.count("END"), denied.count("END")) == (1, 2)


def test_a_run_says_what_waits_in_every_format_and_goes_on(app):
    contract = app.contract(ONE_REFUND)
    done = app("run", contract, *STORED, "--goal", "A1", "--run-id", "r", "--progress")
    [waiting] = listed(app, "runs.db")
    assert (done.status, waiting["id"] in done.err) == (3, False)
    assert "refund needs approval" in done.err
    app("runs", "show", "runs.db", "r", "--html", "h", "--markdown", "m", "--junit", "j")
    [failure] = ElementTree.parse(app.folder / "j").iter("failure")
    assert failure.get("type") == "waits for approval"
    files = [(app.folder / name).read_text("utf-8") for name in "hm"]
    for text in done.out, failure.text, *files:
        for part in "refund", "A1", waiting["id"], "approvals approve", "Then resume the run.":
            assert part in text
        assert "Pending" not in text and "Needs a person" not in text

    assert "waits for approval: refund" in app("runs", "list", "runs.db").out
    stats = app("runs", "stats", "runs.db", "--json").json
    assert (stats["pending"], stats["waiting"], stats["rules"]) == (1, 1, [])
    assert stats["waiting_calls"] == [{"tool": "refund", "calls": 1, "runs": 1}]
    assert "1 ended waiting for approval" in app("runs", "stats", "runs.db").words

    resume = ("resume", contract, *STORED, "--run-id", "r")
    assert app(*resume).status == 3
    app("approvals", "approve", "runs.db", waiting["id"], "--by", "ann")
    assert (app(*resume).status, (app.folder / "paid").read_text()) == (0, "A1 ")


@pytest.mark.parametrize("guard", [(), ("--guard", "app.py:plain")])
def test_a_pause_without_a_store_is_approved_with_its_token(app, guard):
    contract, agent = app.contract("require answered is 1"), ("--agent", "app.py:pausing", *guard)
    done = app("run", contract, *agent, "--save", "r.json")
    assert (done.status, "Send it?" in done.out) == (3, True)
    assert "pending under any contract" in app("replay", "r.json", contract).words
    assert app("resume", "r.json", contract, *agent, *done.out.split()[-2:]).status == 0


def test_a_command_without_a_store_is_refused_before_the_agent_is_asked(app):
    contract = app.contract(ONE_REFUND)
    app("run", contract, *FLAGS).refused("approve_if", "--store")
    jobs = app.file("jobs.jsonl", '{"id": 1, "goal": "A1"}\n')
    app("batch", jobs, contract, "--out", "out.jsonl", *FLAGS).refused("approve_if", "--store")
    assert not (app.folder / "prompts").exists()


def test_a_batch_goes_on_with_the_jobs_that_are_decided(app):
    jobs = app.file("jobs.jsonl", '{"id": 1, "goal": "A1"}\n{"id": 2, "goal": "A2"}\n')
    batch = ("batch", jobs, app.contract("require answered is 1"), "--out", "out.jsonl", *STORED)
    first = app(*batch)
    assert (first.status, "jobs that wait for approval" in first.out) == (3, True)
    ids = {one["arguments"]["order"]: one["id"] for one in listed(app, "runs.db")}
    app("approvals", "approve", "runs.db", ids["A2"], "--by", "ann")
    summary = app(*batch, "--json").json
    assert (summary["converged"], summary["pending"], summary["waiting"]) == (1, 1, 1)
    assert (app.folder / "paid").read_text() == "A2 "
    *prompts, _ = (app.folder / "prompts").read_text().split("<end>")
    assert ["has been approved" in prompt for prompt in prompts] == [False, False, True]
