"""What needs no real CLI. `tests/agent_clis/` runs the presets themselves."""

import pytest

import liminate_invariant as invariant
from liminate_invariant.testing import ScriptedAgent

CAP = "forbid amount is above 100"


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        (("--agent-preset", "claud"), "'claude'"),
        (("--agent-preset", "claude"), "no program 'claude'"),
        (("--agent-preset", "claude", "--agent-cmd", "cat"), "exactly one"),
        (("--agent-preset", "codex", "--cost-budget", "1"), "reports no cost"),
        (("--agent-preset", "claude", "--cost-budget", "nan"), "dollars above 0"),
        (("--agent-cmd", "cat", "--cost-budget", "1"), "reports no cost"),
        (("--agent-cmd", "cat", "--agent-args", "-n"), "needs --agent-preset"),
    ],
)
def test_bad_flags_are_refused(cli, flags, why):
    cli.env["PATH"] = str(cli.folder)
    cli("run", cli.contract(CAP), *flags).refused(why)


@pytest.mark.parametrize(
    ("content", "more", "why"),
    [
        (b" \n", (), "is empty"),
        ("Mend café".encode("latin-1"), (), "not UTF-8"),
        (b"Mend it", ("--goal", "x"), "only one"),
    ],
)
def test_a_bad_goal_file_is_refused(cli, content, more, why):
    goal = ("--goal-file", cli.file("goal.md", content), *more)
    cli("run", cli.contract(CAP), "--agent-cmd", "cat", *goal).refused(why)


def test_the_goal_and_the_last_words_are_kept(cli):
    goal = cli.file("goal.md", "\ufeffMend\r\nthe café.\r\n".encode())
    agent = cli.saying(f"<think>Hm.</think>I began. {'x' * 9_000} I <b>ended</b>.")
    flags = ("--agent-cmd", agent, "--probe", "tests=true", "--goal-file", goal, "--save", "r.json")
    done = cli("run", cli.contract('require tests is "pass"'), *flags)
    result = invariant.InvariantResult.model_validate_json((cli.folder / "r.json").read_text())
    assert (result.goal, len(result.last_words) < 2_100) == ("Mend\nthe café.", True)
    assert "last words I began." in done.words
    assert "I &lt;b&gt;ended" in cli("report", "r.json", "--html", "-").out


@pytest.mark.anyio
async def test_a_cost_budget_is_reached_exactly():
    answers = (invariant.AgentResponse({"amount": 150}, {"cost": cost}) for cost in (0.7, 0.1, 9))
    result = await invariant.run(CAP, ScriptedAgent(*answers), cost_budget=0.8)
    assert (result.claims[0].cause, result.usage.cost) == ("out_of_money", 0.8)
