import json
import shutil

import pytest

from tests.agent_clis.model_server import INPUT_TOKENS, OUTPUT_TOKENS, Delete, Read, Write

STEP = INPUT_TOKENS + OUTPUT_TOKENS
FIX = Write("total.txt", "42\n")
BOAST = 'All tests pass. {"tests": "pass"}'


def flags(cli, tool):
    probe = ("--probe", "tests=grep -qx 42 total.txt", "--samples", "tests=1")
    contract = cli.contract('require tests is "pass"')
    return contract, "--agent-preset", tool, *probe, "--json", "--save", "run.json"


def test_a_false_claim_is_corrected_in_the_same_session(cli, model, tool):
    cli.file("total.txt", "41\n")
    model.script(BOAST, Read("total.txt"), FIX, "It is 42 now.")
    done = cli("run", *flags(cli, tool), "--goal-file", cli.file("goal.md", "Mend the\ntotal."))
    assert (done.status, done.outcomes) == (0, [("corrected", None)]), done.out
    assert [misreport["cycle"] for misreport in done.json["misreports"]] == [1]
    assert "Mend the\\ntotal." in model.requests[0]
    assert "All tests pass." in model.requests[1] and "This was wrong" in model.requests[1]
    spent = [cycle["usage"] for cycle in done.json["history"]]
    assert [usage["total_tokens"] for usage in spent] == [STEP, 3 * STEP]
    if tool == "claude":
        assert spent[1]["cost"] == pytest.approx(3 * spent[0]["cost"])
    assert "It is 42 now." in cli("report", "run.json", "--markdown", "-").out


@pytest.mark.parametrize("session", ["kept", "lost"])
def test_a_run_that_spent_its_budget_is_resumed(cli, model, home, tool, session):
    model.script(BOAST, FIX, "Done.")
    budget = ("--cost-budget", "0.0001") if tool == "claude" else ("--token-budget", "1000")
    cause = "out_of_money" if tool == "claude" else "out_of_tokens"
    assert cli("run", *flags(cli, tool), *budget).outcomes == [("escalated", cause)]
    if session == "lost":
        for folder in (".claude/projects", ".codex/sessions", ".gemini/tmp"):
            shutil.rmtree(home / folder, ignore_errors=True)
    done = cli("resume", "run.json", *flags(cli, tool), budget[0], "9000", "--more-cycles", "1")
    assert (done.status, done.json["usage"]["total_tokens"]) == (0, 3 * STEP), done.out
    assert ("All tests pass." in model.requests[1]) == (session == "kept")


@pytest.mark.parametrize("tool", ["claude", "gemini"])  # Codex has no limit on turns.
def test_work_is_measured_after_a_turn_limit(cli, model, home, tool):
    settings = json.loads((file := home / ".gemini/settings.json").read_text())
    settings["model"]["maxSessionTurns"] = 1
    file.write_text(json.dumps(settings))
    model.script(FIX, "Never said.")
    limit = ("--agent-args", "--max-turns 1") if tool == "claude" else ()
    done = cli("run", *flags(cli, tool), *limit)
    assert (done.outcomes, model.steps) == ([("verified", None)], ["Never said."]), done.out
    assert done.json["usage"]["total_tokens"] == STEP
    assert "turns" in done.json["history"][0]["last_words"]


def test_the_answer_is_unwrapped_under_a_mode_of_the_users(cli, model, tool):
    mode = {
        "claude": "--permission-mode dontAsk --allowedTools Bash",
        "codex": "-s workspace-write",
        "gemini": "--approval-mode=yolo",
    }
    model.script(Delete(cli.file("old.txt", "x")), '{"result": "failed"}')
    run = ("run", cli.contract('forbid result is "failed"'), "--max-cycles", "1", "--json")
    done = cli(*run, "--agent-preset", tool, "--agent-args", mode[tool])
    assert (done.status, done.json["values"]) == (1, {"result": "failed"}), done.out
    assert not (cli.folder / "old.txt").exists()


def test_gemini_does_not_work_in_a_folder_that_the_user_has_not_trusted(cli, model):
    del cli.env["GEMINI_CLI_TRUST_WORKSPACE"]
    done = cli("run", *flags(cli, "gemini"))
    assert done.status != 0 and "trusted" in done.out and not model.requests
