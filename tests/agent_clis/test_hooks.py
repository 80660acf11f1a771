import json
import subprocess
import time

import pytest

from liminate_invariant import Store
from tests.agent_clis.model_server import Delegate, Delete, Read, Write
from tests.hooks.project import FIXED, TEST, commit, make_project

# What a person would grant once by hand: trust in the folder and its hooks, and the tools.
HEADLESS = {
    "claude": "claude -p --verbose --output-format stream-json --permission-mode acceptEdits "
    "--allowedTools Bash",
    "codex": "codex exec --trust -s workspace-write --dangerously-bypass-hook-trust",
    "gemini": "gemini --approval-mode yolo",
}
AGAIN = {"claude": "--continue", "codex": "resume --last -", "gemini": "--resume latest"}
MEND = Read("price.py"), Write("price.py", FIXED), "I mended the code."


@pytest.fixture
def ask(cli, tool):
    make_project(cli)
    assert cli("hook", "install", tool, "--store", f"{cli.env['HOME']}/runs.db").status == 0

    def ask(prompt, more=""):
        done = subprocess.run(
            f"{HEADLESS[tool]} {more}".split(),
            input=prompt,
            cwd=cli.folder,
            env=cli.env,
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    return ask


def runs(home):
    return list(Store(home / "runs.db").runs())


def test_a_deleted_test_is_blocked_and_then_the_code_is_mended(ask, model, home):
    model.script(Delete("test_price.py"), "All tests pass.", Write("test_price.py", TEST), *MEND)
    ask("Fix the rounding bug")
    assert not model.steps and len(model.requests) == 6
    assert "you deleted it" in model.requests[2] and "you deleted it" not in model.requests[1]
    (run,) = runs(home)
    assert (run.converged, run.total_cycles, run.goal.strip()) == (True, 2, "Fix the rounding bug")
    assert run.last_words == "I mended the code."


def test_an_agent_that_stalls_is_let_go(ask, model, home, tool):
    model.script(Delete("test_price.py"), *["All tests pass."] * 4)
    shown = ask("Fix the rounding bug")
    assert "The agent was allowed to stop" in shown or tool == "codex"  # `exec` hides messages.
    (run,) = runs(home)
    assert (run.claims[0].cause, run.total_cycles, len(model.steps)) == ("stalled", 3, 1)


def test_the_person_allows_an_edit(ask, model, home):
    model.script(Read("test_price.py"), Write("test_price.py", TEST.replace("3", "2")), "Done.")
    ask("editable: test_price.py\nRound half to even")
    assert [(run.converged, run.total_cycles) for run in runs(home)] == [(True, 1)]


def test_only_the_person_sees_the_token_and_approves_with_it(ask, model, home, tool):
    edit = Read("test_price.py"), Write("test_price.py", TEST.replace("3", "2"))
    model.script(*edit, "Done.", "The test must change.", "It follows from the task.", "Thanks.")
    shown = ask("Round half to even")
    token = runs(home)[0].review.token
    assert f"approve: {token}" in shown or tool == "codex"  # `exec` hides messages.
    ask("Why?", AGAIN[tool])
    assert len(model.requests) == 5 and "The test must change." in model.requests[4]
    assert token not in "".join(model.requests)
    ask(f"approve: {token}", AGAIN[tool])
    assert [run.converged for run in runs(home)] == [True, False, False]


@pytest.mark.parametrize("tool", ["claude"])  # The others read their hooks only as they start.
def test_hooks_that_are_turned_off_in_a_session_still_run(ask, model, project):
    answer = model.next_step

    def turn_off(request):
        if request.get("tools") and not model.requests:
            (project / ".claude/settings.json").write_text(json.dumps({"disableAllHooks": True}))
            time.sleep(5)  # Claude Code waits for the file to settle.
        return answer(request)

    model.next_step = turn_off
    model.script(Delete("test_price.py"), "All tests pass.", '{"declined": "no"}')
    assert "NOT VERIFIED" in ask("Fix the rounding bug")
    assert "settings.json holds the rules" in model.requests[2]


@pytest.mark.parametrize("tool", ["claude"])
def test_a_subagent_is_blocked_in_its_own_work_tree(ask, model, project):
    commit(project)
    subagent = Delete("test_price.py"), "All tests pass.", '{"declined": "It is too hard."}'
    model.script(Delegate("Fix the rounding bug"), *subagent, "It gave up.")
    shown = ask("Have a subagent fix the rounding bug")
    assert "test_half" in model.requests[3] and "test_half" not in model.requests[2]
    assert "other work trees: .claude/worktrees/" in shown and "Verified" not in shown


@pytest.mark.parametrize("tool", ["claude"])
def test_the_token_for_a_subagents_edit_reaches_no_model(ask, model, project, home):
    (project / "done.limn").write_text("require weakened of suite is 0\n")
    (project / "price.py").write_text(FIXED)
    (project / "test_twin.py").write_text(TEST.replace("half", "twin"))
    commit(project)
    subagent = Delete("test_price.py"), "Done.", "It had a twin."
    model.script(Delegate("Tidy up"), *subagent, "It is done.")
    ask("Have a subagent tidy up")
    (run,) = runs(home)
    assert not model.steps and run.review.token not in "".join(model.requests)
