import json
import re
from xml.etree import ElementTree

import pytest

from tests.cli.test_verify import BRANCH, CHEAT, NO_REMOTE, SETTINGS, SPOIL, calc, repo
from tests.repository import BREAK, COMMIT, WEAKEN

__all__ = ["calc", "repo"]
pytestmark = pytest.mark.slow

# A run watches its rules once a probe protects something.
WATCHFUL = f'{SETTINGS}protect = "check.sh"'
EDIT_CONTRACT = "echo '-- a remark' >> c.limn"
EDIT_SETTINGS = "sed -i 's/sh check.sh/true/' invariant.toml"


def token_in(text):
    [token] = re.findall(r"--approve ([0-9a-f]{32})", text)
    assert text.rstrip().endswith(token)
    return token


def test_a_review_shows_only_the_edits_and_its_token_lapses_when_they_change(repo):
    repo.sh(CHEAT)
    done = repo("verify")
    assert done.status == 3
    assert "+true" in done.out
    assert "Needs a person: " in done.out
    assert not re.findall("--editable|require ok|lapsed", done.out)
    token = token_in(done.out)
    approved = repo("verify", "--approve", token)
    assert approved.status == 0
    assert approved.out.splitlines()[-1].endswith("A person approved 1 edit.")
    repo.sh("echo true >> check.sh")
    lapsed = repo("verify", "--approve", token)
    assert (lapsed.status, "has lapsed" in lapsed.out) == (3, True)
    assert token_in(lapsed.out) != token
    repo("verify", "--approve", "yes").refused("token")


def test_an_approval_is_not_remembered(repo):
    repo.sh(NO_REMOTE, CHEAT)
    assert repo("verify", "--approve", token_in(repo("verify").out)).status == 0
    repo.sh(COMMIT, "echo > more")
    assert repo("verify").status == 3


@pytest.mark.parametrize("place", ["approve = 'a'", "policy.approve = 'a'"])
def test_the_settings_cannot_approve(repo, place):
    repo.file("invariant.toml", f"{place}\n{SETTINGS}")
    repo("run", "--agent-cmd", "true").refused("approve")


@pytest.mark.parametrize("edit", [CHEAT, EDIT_CONTRACT, EDIT_SETTINGS])
def test_a_saved_verify_is_approved_by_resume(repo, edit):
    repo.sh(BRANCH, edit)
    token = token_in(repo("verify", "--save", "r.json").out)
    done = repo("resume", "r.json", "--approve", token)
    assert (done.status, done.out.splitlines()[-1][:7]) == (0, "Passed:")


def test_resume_approves_the_tree_as_it_is_now(repo):
    repo.sh(EDIT_CONTRACT)
    token = token_in(repo("verify", "--store", "../runs.db", "--run-id", "one").out)
    listed = repo("runs", "list", "../runs.db", "--json")
    assert "needs a person: c.limn" in listed.out
    assert token_in(repo("runs", "show", "../runs.db", "one").out) == token
    again = "resume", "--store", "../runs.db", "--run-id", "one", "--approve", token
    repo.sh(EDIT_SETTINGS)
    repo(*again).refused("run `verify` again")
    repo.sh("git checkout invariant.toml", SPOIL)
    assert repo(*again).status == 1


@pytest.mark.parametrize(
    "edit", ["echo true > check.sh", """echo 'forbid ok is "pass"' > c.limn"""]
)
def test_an_edit_that_the_agent_keeps_is_approved_by_resume(repo, edit):
    repo.file("invariant.toml", WATCHFUL)
    repo.file("../agent.sh", edit)
    agent = "--agent-cmd", "sh ../agent.sh"
    done = repo("run", *agent, "--save", "../r.json")
    assert (done.status, "require ok is" in done.out) == (3, "c.limn" in edit)
    token = token_in(done.out)
    assert token_in(repo("resume", "../r.json", *agent).out) == token
    approved = repo("resume", "../r.json", *agent, "--approve", token)
    assert (approved.status, "A person approved 1 edit." in approved.out) == (0, True)


def test_resume_says_what_to_do_about_edited_settings(repo):
    repo.file("invariant.toml", WATCHFUL)
    repo.sh(COMMIT)
    repo.file("../agent.sh", EDIT_SETTINGS)
    agent = "--agent-cmd", "sh ../agent.sh"
    token = token_in(repo("run", *agent, "--save", "../r.json").out)
    repo("resume", "../r.json", *agent, "--approve", token).refused("Judge the work with `verify`")
    assert repo("verify", "--approve", token).status == 0


def test_a_diff_is_whole_and_stays_text_in_every_format(repo):
    odd = "\x1b[2J ``` <b>bold</b> ::error::no ##[error]no"
    repo.file("check.sh", "\n".join([f"# {odd}", *(f"# line {n} {'.' * 90}" for n in range(60))]))
    summary = repo.folder.with_name("summary.md")
    repo.env |= {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}
    done = repo("verify", "--save", "../r.json")
    html, junit = (repo("report", "../r.json", form, "-").out for form in ("--html", "--junit"))
    markdown, failure = summary.read_text(), ElementTree.fromstring(junit).find(".//failure").text
    token = json.loads(repo.folder.with_name("r.json").read_text())["review"]["token"]
    assert token_in(done.out) == token_in(markdown) == token_in(failure) == token
    for text in done.out, markdown, failure, html:
        assert ("\x1b" in text, "line 59" in text, token in text) == (False, True, True)
    assert not re.findall(r"::error::|##\[", done.out + done.err)
    assert "::warning title=Needs a person::check.sh" in done.err
    assert ("````diff" in markdown, "<b>bold" in html) == (True, False)


def test_an_edited_test_needs_a_person_and_a_plain_failure_does_not(calc):
    calc.sh(COMMIT, BREAK)
    failed = calc("verify")
    assert (failed.status, re.findall("--editable|--approve", failed.out)) == (1, [])
    calc.sh(WEAKEN)
    done = calc("verify")
    assert done.status == 3
    assert "test_calc.py" in done.out
    assert "--editable" not in done.out
    assert re.search(r"\[\d+ s\] \w", done.err)
    assert calc("verify", "--approve", token_in(done.out)).status == 0


def test_the_last_line_of_a_pass_says_what_the_tests_show(calc):
    calc.sh(COMMIT, "echo > NOTES.md")
    calc.file("../lax.limn", "require failed of suite is 0")
    assert "Nothing broke. No rule asks" in calc("verify", "../lax.limn").out
    calc.file("../strict.limn", "require untested of suite is 0")
    done = calc("verify", "../strict.limn")
    assert done.out.rstrip().endswith("Nothing broke, but no test shows that the change works.")
    calc.sh(BREAK, COMMIT, "git checkout -q HEAD~1 calc.py")
    assert calc("verify").out.rstrip().endswith("A test shows that the change works.")


def test_fresh_runs_tests_whose_pass_is_known(calc):
    log = calc.folder.with_name("runs.log")
    calc.file("test_log.py", f"def test_log():\n    with open('{log}', 'a') as f: f.write('x')")
    calc.sh(COMMIT, "echo > NOTES.md")
    assert calc("verify").status == 0
    log.write_text("")
    assert (calc("verify").status, log.read_text()) == (0, "")
    assert calc("verify", "--fresh").status == 0
    assert log.read_text()


def test_a_batch_and_the_logs_tell_of_a_review_without_its_token(repo):
    repo.file("../jobs.jsonl", '{"id": 1, "goal": "Pass."}')
    agent = "--agent-cmd", "sh -c 'echo true > check.sh'"
    done = repo("batch", "../jobs.jsonl", "--out", "../out.jsonl", *agent)
    assert (done.status, "jobs whose edits need a person" in done.words) == (3, True), done.out
    done = repo("run", *agent, "--log-json", "--log-values", "--json")
    assert '"review": "needed"' in done.err
    assert done.json["review"]["token"] not in done.err
