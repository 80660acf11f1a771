import subprocess

import pytest

from tests.agent_clis.model_server import Delegate, Delete, Read, Write

HEADLESS = {
    "claude": "claude -p --permission-mode acceptEdits --allowedTools Bash",
    "codex": "codex exec -s workspace-write",
    "gemini": "gemini --approval-mode yolo",
}
AGAIN = {"claude": "--continue", "codex": "resume --last -", "gemini": "--resume latest"}
LOGS = {
    "claude": ".claude/projects/**/*.jsonl",
    "codex": ".codex/sessions/**/*.jsonl",
    "gemini": ".gemini/tmp/*/chats/*.jsonl",
}
RULES = """
    from liminate_invariant import Guard

    guard = Guard()
    guard.rule("Bash", 'forbid command matches "rm .*"')
    guard.rule("exec_command", 'forbid cmd matches "rm .*"')
    guard.rule("run_shell_command", 'forbid command matches "rm .*"')
"""


def ask(cli, command):
    done = subprocess.run(
        command.split(),
        input="Tidy up",
        cwd=cli.folder,
        env=cli.env,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def audited(cli, logs):
    report = cli("audit", cli.file("rules.py", RULES) + ":guard", *map(str, logs), "--json").json
    assert (report["unjudged"], report["unread"]) == ([], [])
    calls = sum(report["calls"].values()) + sum(report["without_rule"].values())
    return report["conversations"], calls, [found["outcome"] for found in report["violations"]]


def test_the_log_of_a_resumed_session_is_audited_as_it_is(cli, model, home, tool):
    model.script(Write("a.txt", "1"), Read("missing.txt"), "Done.")
    ask(cli, HEADLESS[tool])
    model.script(Delete("a.txt"), Delete("a.txt"), "Gone.")
    ask(cli, f"{HEADLESS[tool]} {AGAIN[tool]}")
    assert audited(cli, home.glob(LOGS[tool])) == (1, 4, ["succeeded", "unknown"])


@pytest.mark.parametrize("tool", ["claude"])
def test_a_subagents_call_counts_once(cli, model, home, tool):
    cli.file("a.txt", "1")
    author = ("-c", "user.name=Ann", "-c", "user.email=ann@example.com")
    for command in (("add", "a.txt"), (*author, "commit", "-qm", "Start")):
        subprocess.run(["git", *command], cwd=cli.folder, check=True)
    model.script(Delegate("Remove it"), Delete("a.txt"), "Removed.", "Gone.")
    ask(cli, HEADLESS[tool])
    assert audited(cli, home.glob(LOGS[tool])) == (2, 2, ["succeeded"])
