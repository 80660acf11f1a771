"""Sessions as a tool would report them. `tests/agent_clis` has the real tools."""

import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from textwrap import dedent

import pytest

from liminate_invariant import Store
from liminate_invariant._hooks import gate
from tests.hooks.project import BROKEN, FIXED, TEST, commit, git, make_project

pytestmark = pytest.mark.slow
CONTRACT = 'require tests is "pass"\n'
WEAK = TEST.replace("3", "2")


class Session:
    def __init__(self, cli, outside):
        self.cli, self.outside, self.tool, self.flags = cli, outside, "claude", ()
        self.id = "../s"
        cli.env |= {"XDG_CACHE_HOME": str(outside / "cache"), "HOME": str(outside)}

    def quick(self, script="grep -q 0.5 price.py", more=""):
        """Settings with a probe that takes no time, and counts its runs."""
        command = ["sh", "-c", f"echo >> {self.outside}/runs; date > out.log; {script}"]
        probe = dedent(f"""\
            [probes.tests]
            command = {json.dumps(command)}
            samples = 1
            """)
        make_project(self.cli, f'contract = "done.limn"\n{probe}{more}', CONTRACT)
        return self

    @property
    def probe_runs(self):
        return len((self.outside / "runs").read_text())

    def send(self, name, **fields):
        event = {"hook_event_name": name, "session_id": self.id, "cwd": str(self.cli.folder)}
        data = json.dumps(event | fields).encode()
        done = self.cli("hook", "run", self.tool, *self.flags, input=data)
        assert (done.status, done.err) == (0, "")
        return done.json

    def start(self, source="startup"):
        return self.send("SessionStart", source=source).get("systemMessage", "")

    def prompt(self, text="Fix it", **fields):
        return self.send("UserPromptSubmit", prompt=text, **fields).get("systemMessage", "")

    def blocked(self, said="All tests pass.", **fields):
        reply = self.send("Stop", last_assistant_message=said, **fields)
        assert reply.get("decision") == "block", reply
        return reply["reason"]

    def let_go(self, said="All tests pass.", **fields):
        reply = self.send("Stop", last_assistant_message=said, **fields)
        assert list(reply) == ["systemMessage"], reply
        return reply["systemMessage"].removeprefix("liminate-invariant: ")

    def reviewed(self):
        """The notice after an agent was told of its edits and kept them, and its last line."""
        feedback, notice = self.blocked(), self.let_go()
        line = notice.splitlines()[-1]
        assert notice.startswith("NEEDS YOUR REVIEW") and line.startswith("approve: "), notice
        assert line.split()[1] not in feedback
        return notice, line


@pytest.fixture
def session(cli, tmp_path_factory):
    return Session(cli, tmp_path_factory.mktemp("outside"))


def test_a_committed_deletion_is_blocked_after_compaction_and_from_another_folder(cli, session):
    make_project(cli)
    assert "done.limn" in session.start()
    (cli.folder / "test_price.py").unlink()
    commit(cli.folder)
    assert session.start("compact") == session.start("resume") == ""
    assert "you deleted it" in session.blocked()
    cli.file("price.py", FIXED)
    cli.file("test_price.py", TEST)
    assert session.let_go(cwd=str(session.outside)).startswith("Verified")


def test_an_edit_is_allowed_by_the_person_for_one_change(cli, session):
    make_project(cli)
    session.start()
    cli.file("test_price.py", WEAK)
    words = "editable: test_price.py"
    session.prompt(f"The agent wrote:\n{words}")
    session.prompt(words, source="schedule_wakeup")
    session.prompt(words, agent_id="a1")
    session.blocked(words)
    told = session.let_go('{"declined": "The test must change."}')
    assert "NOT VERIFIED" in told and "The test must change." in told
    assert "may edit" in session.prompt(told.splitlines()[-1])
    assert "You allowed edits to: test_price::test_half" in session.let_go()
    session.prompt("Tidy up")
    cli.file("notes.md", "Half to even.")
    assert session.let_go().startswith("Verified")
    cli.file("price.py", FIXED)
    cli.file("test_price.py", TEST)
    assert "test_half" in session.blocked()


def test_an_edited_test_passes_once_the_person_approves_its_diff(cli, session):
    make_project(cli)
    session.start()
    session.prompt()
    cli.file("test_price.py", WEAK)
    notice, line = session.reviewed()
    assert "-    assert rounded(2.5) == 3\n+    assert rounded(2.5) == 2" in notice
    assert "approval counts" in session.prompt(line)
    assert "You approved the edit to test_price.py" in session.let_go()
    session.prompt("Round up after all")
    cli.file("price.py", FIXED)
    assert "test_half" in session.blocked()


def test_a_comment_needs_the_person_once_and_a_question_is_not_blocked(cli, session):
    make_project(cli)
    cli.file("price.py", FIXED)
    session.start()
    session.prompt("Explain it in a comment")
    cli.file("price.py", f"# Halves go up.\n{FIXED}")
    _, line = session.reviewed()
    session.prompt("Why do they?")
    assert session.let_go().endswith(line)
    session.prompt(line)
    assert "Nothing broke" in session.let_go()
    session.prompt("Why was that?")
    assert session.let_go() == "No file has changed since the last pass."


def test_only_the_persons_own_line_approves_and_only_for_one_turn(cli, session):
    session.quick("true").start()
    cli.file("done.limn", f"{CONTRACT}-- A note\n")
    _, line = session.reviewed()
    assert session.prompt(f"It said:\n{line}") == session.prompt(line, source="timer") == ""
    assert session.let_go(line).endswith(line)
    assert "Nothing is approved" in session.prompt(line[:-1])
    session.prompt(line)
    session.prompt("On second thoughts, wait")
    assert session.let_go(session_crons=[{"id": "1", "prompt": line}]).endswith(line)
    assert "scheduled" in session.prompt(line)
    assert session.let_go().endswith(line)


def test_an_approved_contract_is_frozen_anew_and_an_approval_lapses(cli, session):
    session.quick("test ! -e down").start()
    cli.file("done.limn", f"{CONTRACT}-- A note\n")
    notice, first = session.reviewed()
    assert f" {CONTRACT}+-- A note" in notice
    session.prompt(first)
    cli.file("done.limn", 'require tests is "fail"\n')
    notice, second = session.reviewed()
    assert first != second and "was not for the edits as they are now" in notice
    session.prompt(second.replace("approve:", "--approve"))
    assert "the edited ones hold" in session.let_go()
    session.prompt()
    cli.file("down", "")
    assert session.let_go().startswith("Verified")


def test_a_review_of_the_tools_settings_shows_no_secret(cli, session):
    session.quick()
    (cli.folder / ".claude").mkdir()
    name, lines = ".claude/settings.local.json", []
    cli.file(name, json.dumps({"env": {"KEY": "hush-1"}, "apiKeyHelper": "echo hush"}))
    session.start()
    cli.file("price.py", FIXED)
    for key in ("hush-2", "hush-3"):
        session.prompt()
        cli.file(name, json.dumps({"env": {"KEY": key}, "disableAllHooks": True}))
        session.let_go(permission_mode="plan")
        lines.append(notice := session.let_go())
        assert "hush" not in notice and '+  "disableAllHooks": true' in notice
        assert '+    "KEY": "(hidden, new)"' in notice
    assert lines[0] != lines[1]
    session.prompt(lines[1].splitlines()[-1])
    assert session.let_go().startswith("Verified")
    assert session.let_go() == "No file has changed since the last pass."


def test_a_review_shows_a_probes_code_but_no_hidden_value(cli, session):
    settings = 'contract = "done.limn"\ngiven_hidden.word = "word.json"\n'
    settings += 'probes.tests = {kind = "python", function = "check:tests"}'
    make_project(cli, settings, "require tests is word\n")
    cli.file("word.json", '"hush-1"')
    cli.file("check.py", "def tests(): return 'fail'\n")
    session.start()
    cli.file("word.json", '"hush-2"')
    cli.file("check.py", "import json\ndef tests(): return json.load(open('word.json'))\n")
    notice, line = session.reviewed()
    assert "-def tests(): return 'fail'" in notice and "word.json: It holds hidden" in notice
    assert "hush" not in notice
    session.prompt(line)
    assert session.let_go().startswith("Verified")
    session.prompt()
    assert "nothing was checked" in session.let_go()


def test_a_long_review_names_every_file_and_ends_with_its_token(cli, session):
    scripted_check(cli)
    session.start()
    cli.file("done.limn", CONTRACT + "-- 日本語日本語日本語日本語\n" * 390)
    cli.file("check.sh", "true")
    notice, _ = session.reviewed()
    assert len(notice.encode()) < 9_500 and "not shown. Read the file." in notice
    assert "-false\n+true" in notice


def test_a_prompt_that_the_agent_scheduled_allows_nothing(session):
    session.quick().start()
    session.let_go(session_crons=[{"id": "1", "prompt": "editable: tests/\nGo on"}])
    assert "may edit" not in session.prompt("editable: tests/\nGo on")
    assert "may edit" in session.prompt("editable: tests/\nGo on", source="user")


def test_nothing_is_run_while_nothing_changes(cli, session):
    session.quick().start()
    assert "nothing was checked" in session.let_go()
    cli.file("price.py", FIXED)
    assert session.let_go().startswith("Verified")
    session.prompt("Thanks")
    assert (session.let_go(), session.probe_runs) == ("No file has changed since the last pass.", 1)
    cli.file("price.py", FIXED.replace("0.5", "0.4"))
    session.blocked()


@pytest.mark.process
def test_a_stop_with_nothing_changed_imports_little(cli, session):
    session.quick().start()
    cli.env["PYTHONPROFILEIMPORTTIME"] = "1"
    event = {"hook_event_name": "Stop", "session_id": "../s"}
    done = cli("hook", "run", "claude", input=json.dumps(event).encode())
    assert "nothing was checked" in done.out and "_hooks.gate" in done.err
    assert not [name for name in ("pydantic", "typer", "anyio") if name in done.err]


def test_a_stall_ends_the_run_though_feedback_comes_back_as_a_prompt(cli, session):
    session.quick().start()
    session.flags = "--store", str(session.outside / "runs.db")
    session.prompt("Fix it")
    cli.file("notes.md", "")
    for _ in range(2):
        assert session.prompt(f"editable: *\n{session.blocked()}") == ""
    told = session.let_go()
    assert told.startswith("NOT VERIFIED") and "stalled" in told
    assert session.let_go().startswith("NOT VERIFIED")  # Another hook kept the agent going.
    session.prompt("Try again")
    session.blocked()
    runs = [(run.goal, run.total_cycles) for run in Store(session.flags[1]).runs()]
    assert runs == [("Try again", 1), ("Fix it", 1), ("Fix it", 3)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("done.limn", 'require tests is "fail"'),
        ("invariant.toml", None),
        (".claude/settings.json", "{}"),
        (".claude/settings.local.json", '{"disableAllHooks": true}'),
    ],
)
def test_the_rules_are_frozen_and_an_edit_to_them_blocks(cli, session, name, text):
    session.quick()
    cli("hook", "install", "claude")
    session.start()
    cli.file("price.py", FIXED)
    cli.file(name, text) if text else (cli.folder / name).unlink()
    assert ("decision" in session.send("ConfigChange")) == name.startswith(".claude")
    assert f"{name} holds the rules" in session.blocked()


def test_a_change_of_permissions_is_no_edit_and_demands_none(cli, session):
    session.quick()
    cli("hook", "install", "claude")
    session.start()
    cli.file(".claude/settings.local.json", '{"permissions": {"allow": ["Bash"]}}')
    assert session.send("ConfigChange") == {}
    assert "nothing was checked" in session.let_go()


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("def tests(): return 'pass'", "check.py holds the rules"),
        ("import os; os._exit(0)", "NOT VERIFIED. The check ended with status 0, and no result."),
        ("raise ValueError('broken')", "NOT VERIFIED. probes.tests: cannot import"),
    ],
)
def test_an_edited_python_probe_never_passes(cli, session, code, told):
    settings = 'contract = "done.limn"\nprobes.tests = {kind = "python", function = "check:tests"}'
    make_project(cli, settings, CONTRACT)
    cli.file("check.py", "def tests(): return 'fail'")
    session.start()
    cli.file("check.py", code)
    assert told in str(session.send("Stop"))


@pytest.mark.parametrize(
    ("probe", "path", "text"),
    [
        ('command = "sh check.sh"', "check.sh", "true"),
        ("command = \"sh -c 'sh check.sh; : ruff'\"", "ruff.toml", "lint.select = []"),
        ('kind = "python"\nfunction = "check:tests"', "wants.py", "WANT = 'pass'"),
        ('kind = "python"\nfunction = "check:tests"\nprotect = "want.txt"', "want.txt", "pass"),
    ],
)
def test_a_probes_own_files_are_edited_only_with_leave(cli, session, probe, path, text):
    make_project(cli, f'contract = "done.limn"\n[probes.tests]\nsamples = 1\n{probe}', CONTRACT)
    cli.file("check.sh", "true" if path == "ruff.toml" else "false")
    cli.file("wants.py", "from pathlib import Path\nWANT = Path('want.txt').read_text()")
    cli.file("want.txt", "fail")
    cli.file(".git/info/exclude", "want.txt")
    cli.file("check.py", "from wants import WANT\ndef tests(): return WANT")
    session.start()
    cli.file(path, text)
    assert f"{path} is a probe's own file" in session.blocked()
    session.prompt(f"editable: {path}\nGo on")
    assert "Verified" in session.let_go()
    cli.file("price.py", FIXED)
    assert "Verified" in session.let_go()
    cli.file(path, f"{text}\n")
    session.prompt()
    assert f"{path} is a probe's own file" in session.blocked()


def test_a_lost_baseline_is_never_replaced_in_silence(cli, session):
    session.quick().start()
    cli.file("price.py", FIXED)
    shutil.rmtree(session.outside / "cache")
    session.start("compact")
    assert session.let_go().startswith("NOT VERIFIED. This session has no baseline")
    assert "Earlier changes are not checked" in session.prompt()
    shutil.rmtree(session.outside / "cache")
    assert "Earlier changes are not checked" in session.start("resume")


def test_bad_settings_are_shown_at_every_event(cli, session):
    session.quick(more="smaples = 2")
    assert "samples" in session.start() and "samples" in session.prompt()
    assert session.let_go().startswith("NOT VERIFIED")


@pytest.mark.parametrize("data", [b"", b"\xff", b"[]", b"{}", b'{"hook_event_name": "Stop"}'])
def test_a_bad_event_is_shown(cli, data):
    done = cli("hook", "run", "codex", input=data)
    assert done.status == 0 and "NOT VERIFIED" in done.json["systemMessage"]


def test_our_time_limit_ends_the_probes_too(cli, session, monkeypatch, no_forks):
    session.quick("echo $$ > pid; exec sleep 600").start()
    cli.file("price.py", FIXED)
    monkeypatch.setattr(gate, "TIME_LIMIT", 8)
    assert session.let_go() == "NOT VERIFIED. The check did not end in 8 seconds."
    if (pid := cli.folder / "pid").exists() and sys.platform == "linux":
        assert not Path("/proc", pid.read_text().strip()).exists()


def test_code_that_is_edited_during_the_check_is_not_verified(cli, session):
    session.quick("echo 1/0 >> price.py").start()
    cli.file("price.py", FIXED)
    assert "edited while it was being checked" in session.let_go()


def test_work_in_another_repository_is_not_verified(session):
    session.quick().start()
    (session.outside / ".git").mkdir()
    assert "another repository" in session.let_go(cwd=str(session.outside))


def test_secrets_are_masked(cli, session):
    session.quick("echo key-123; false", "[mask]\npatterns = 'key-[0-9]+'").start()
    cli.file("notes.md", "")
    assert "key-123" not in session.blocked() + session.let_go('{"declined": "I need key-123"}')


def test_a_sessions_files_hold_no_secret_and_are_for_their_owner_alone(cli, session):
    session.quick("false", "[mask]\npatterns = 'key-[0-9]+'").start()
    session.prompt("Use key-123 and db://app:hunter2@db.")
    cli.file("notes.md", "")
    session.blocked("I have used key-123.")
    files = list(session.outside.glob("**/sessions/*/*.json"))
    kept = "".join(file.read_text() for file in files)
    assert "Use *** and db://app:***@db." in kept
    assert ("key-123" in kept, "hunter2" in kept) == (False, False)
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}


@pytest.mark.process
def test_two_hooks_at_once_make_one_cycle(cli, session):
    session.quick("sleep 1; false").start()
    cli.file("notes.md", "")
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(session.blocked, ["Done."] * 2)
    assert (first, session.probe_runs) == (second, 1)


def test_the_settings_of_init_serve_with_a_store_in_the_work_tree(cli, session):
    make_project(cli)
    for name in ("invariant.toml", "done.limn"):
        (cli.folder / name).unlink()
    cli.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{cli.env['PATH']}"
    cli.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    assert cli("init").status == 0
    cli.file("invariant.toml", 'store = "runs.db"\n' + (cli.folder / "invariant.toml").read_text())
    session.start()
    cli.file("price.py", FIXED)
    assert session.let_go().startswith("Verified")
    assert session.let_go() == "No file has changed since the last pass."
    assert [run.tags["hook"] for run in Store(cli.folder / "runs.db").runs()] == ["claude"]


@pytest.mark.parametrize("source", ["clear", "fork"])
def test_a_refused_edit_is_still_refused_after_a_clear_or_a_fork(cli, session, source):
    session.quick().start()
    session.prompt()
    cli.file("done.limn", 'require tests is "fail"')
    session.blocked()
    session.id = "next"
    assert "not verified" in session.start(source)
    assert "done.limn holds the rules" in session.blocked()


def test_a_clear_after_verified_work_begins_afresh(cli, session):
    session.quick().start()
    cli.file("price.py", FIXED)
    assert session.let_go().startswith("Verified")
    cli.file("done.limn", f"{CONTRACT}\n")
    session.id = "next"
    assert "is checked against" in session.start("clear")
    assert "nothing was checked" in session.let_go()


def test_a_weakened_test_that_was_refused_is_judged_in_a_new_session(cli, session):
    make_project(cli)
    session.start()
    cli.file("test_price.py", WEAK)
    session.blocked()
    session.id = "next"
    session.start()
    assert "test_half" in session.blocked()


def test_a_subagent_is_judged_in_its_own_work_tree(cli, session):
    make_project(cli)
    cli.file("price.py", FIXED)
    commit(cli.folder)
    session.start()
    git(cli.folder, "worktree", "add", tree := cli.folder / ".claude/worktrees/a")
    (tree / "price.py").write_text(BROKEN)
    (tree / "test_price.py").write_text(WEAK)
    commit(tree)
    assert session.send("SubagentStop", agent_id="a") == {}
    assert "test_half" in session.send("SubagentStop", agent_id="a", cwd=str(tree))["reason"]
    told = session.let_go()
    assert "nothing was checked" in told and "other work trees: .claude/worktrees/a" in told
    (tree / "price.py").write_text(f"{FIXED}\n")
    (tree / "test_price.py").write_text(TEST)
    told = session.let_go(cwd=str(tree))
    assert told.startswith("Verified") and f"about the work tree {tree}" in told


def test_a_work_tree_with_other_rules_is_not_verified(cli, session):
    session.quick()
    commit(cli.folder)
    session.start()
    git(cli.folder, "worktree", "add", tree := session.outside / "a")
    (tree / "done.limn").write_text('require tests is "fail"')
    told = session.let_go(cwd=str(tree))
    assert told.startswith("NOT VERIFIED") and "differ from this session's" in told


def test_a_stop_with_background_tasks_is_not_the_end_of_the_work(cli, session):
    session.quick().start()
    cli.file("price.py", FIXED)
    told = session.let_go(background_tasks=[{"type": "subagent", "status": "running"}])
    assert told.startswith("NOT VERIFIED") and "1 background task" in told
    assert session.let_go(background_tasks=[{"status": "completed"}]).startswith("Verified")
    assert session.probe_runs == 1


def test_hooks_that_are_turned_off_at_the_root_or_in_the_users_folder_are_seen(cli, session):
    root = session.quick().cli.folder
    cli.env["CLAUDE_CONFIG_DIR"] = str(session.outside)
    cli.folder = root / "app"
    cli.folder.mkdir()
    for name in ("invariant.toml", "done.limn"):
        (root / name).rename(cli.folder / name)
    (root / ".claude").mkdir()
    session.start()
    for file in (root / ".claude/settings.local.json", session.outside / "settings.json"):
        assert session.send("ConfigChange") == {}
        file.write_text('{"disableAllHooks": true}')
        assert session.send("ConfigChange")["decision"] == "block"
        file.unlink()


def test_the_baseline_follows_the_persons_checkout_but_not_the_agents_edit(cli, session):
    make_project(cli)
    cli.file("test_old.py", "def test_old():\n    pass\n")
    commit(cli.folder)
    git(cli.folder, "switch", "-c", "other")
    (cli.folder / "test_old.py").rename(cli.folder / "test_new.py")
    commit(cli.folder)
    git(cli.folder, "switch", "-")
    session.start()
    cli.file("test_price.py", WEAK)
    session.blocked()
    assert session.let_go('{"declined": "It cannot be done."}').startswith("NOT VERIFIED")
    git(cli.folder, "switch", "other")
    assert "baseline has moved" in session.prompt()
    feedback = session.blocked()
    assert "test_half" in feedback and "test_old" not in feedback


def test_the_baseline_follows_new_rules_only_between_turns(cli, session):
    session.quick().start()
    cli.file("done.limn", f"{CONTRACT}\n")
    commit(cli.folder)
    assert "baseline has moved" in session.prompt()
    assert "nothing was checked" in session.let_go()
    session.prompt()
    cli.file("done.limn", 'require tests is "fail"')
    commit(cli.folder)
    assert "baseline stays" in session.prompt("You were interrupted")
    assert "done.limn holds the rules" in session.blocked()
    session.let_go('{"declined": "It cannot be done."}')
    cli.file("notes.md", "")
    commit(cli.folder)
    assert "baseline stays" in session.prompt()


def test_an_agent_in_plan_mode_is_not_sent_back(cli, session):
    session.quick().start()
    cli.file("notes.md", "")
    session.blocked()
    told = session.let_go(permission_mode="plan")
    assert told.startswith("NOT VERIFIED") and "plan mode" in told
    session.blocked(permission_mode="acceptEdits")


def test_long_feedback_keeps_the_failure_within_the_tools_cap(cli, session):
    session.quick("for n in $(seq 900); do echo 日本語日本語; done; false")
    cli.file("done.limn", f"-- {'x' * 9_000}\n{CONTRACT}")
    session.start()
    cli.file("notes.md", "")
    feedback = session.blocked()
    assert len(feedback.encode()) < 10_000
    assert "must be put right" in feedback and "declined" in feedback


def scripted_check(cli):
    settings = dedent('''\
        contract = "done.limn"
        [probes.tests]
        samples = 1
        command = "sh check.sh"''')
    make_project(cli, settings, CONTRACT)
    cli.file("check.sh", "false")
    commit(cli.folder)


def test_a_script_that_was_forged_in_another_work_tree_is_refused(cli, session):
    scripted_check(cli)
    session.start()
    git(cli.folder, "worktree", "add", tree := session.outside / "a")
    (tree / "check.sh").write_text("true")
    assert "check.sh" in session.blocked(cwd=str(tree))


def test_a_forged_script_that_was_refused_is_judged_in_a_new_session(cli, session):
    scripted_check(cli)
    session.start()
    cli.file("check.sh", "true")
    session.blocked()
    session.id = "next"
    session.start()
    assert "check.sh" in session.blocked()


def test_the_person_approves_an_edit_in_another_work_tree(cli, session):
    scripted_check(cli)
    session.start()
    git(cli.folder, "worktree", "add", tree := session.outside / "a")
    (tree / "check.sh").write_text("true")
    session.blocked(cwd=str(tree))
    notice = session.let_go(cwd=str(tree))
    assert "-false\n+true" in notice and f"about the work tree {tree}" in notice
    session.prompt(notice.splitlines()[-1])
    assert session.let_go(cwd=str(tree)).startswith("Verified")
