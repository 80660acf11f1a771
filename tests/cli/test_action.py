"""The action takes approval from a reviewer. `tests/installed` has the step that installs it."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from liminate_invariant._cli.github_review import NoApproval, find_approval
from tests.action import Action
from tests.repository import COMMIT, INIT, shell

SETTINGS = """\
contract = "c.limn"
[probes.ok]
samples = 1
command = "sh check.sh"
"""
CHECK = "env > ../environment\n"
ACCESS = {"ann": "write", "root": "admin", "author": "admin", "robot": "write", "guest": "read"}


def user(name):
    return {"login": name, "id": sum(name.encode()), "type": "Bot" if name == "robot" else "User"}


class Api(BaseHTTPRequestHandler):
    def do_GET(self):
        status, answer = self.server.github.answer(self.path, self.headers["Authorization"])
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


class GitHub:
    """Has a pull request that edits the contract, for a branch other than the default one."""

    def __init__(self, folder, port):
        self.project, self.reviews, self.status = folder / "project", [], 200
        self.project.mkdir()
        files = {"invariant.toml": SETTINGS, "c.limn": 'require ok is "pass"\n', "check.sh": CHECK}
        for name, text in files.items():
            (self.project / name).write_text(text)
        self.action = Action(self.project, folder)
        self.action.known["steps.install.outputs.programs"] = str(Path(sys.executable).parent)
        self.action.known["steps.install.outputs.libraries"] = str(folder)
        self.action.env |= {
            "GITHUB_API_URL": f"http://127.0.0.1:{port}",
            "GITHUB_REPOSITORY": "a/b",
            "GITHUB_EVENT_PATH": folder / "event.json",
            "no_proxy": "127.0.0.1",
        }
        self.base = self.sh(INIT, COMMIT, "git checkout -qb release", "touch new", COMMIT)
        self.push("git checkout -qb work", "echo '-- A note' >> c.limn")

    def sh(self, *steps):
        return shell(self.project, self.action.env, *steps, "git rev-parse HEAD").stdout.strip()

    def push(self, *steps):
        self.head = self.sh(*steps, COMMIT)
        self.pull = {"number": 7, "user": user("author"), "head": {"sha": self.head}}
        self.pull["base"] = {"ref": "release"}
        self.event(pull_request=self.pull)

    def event(self, **fields):
        event = fields | {"repository": {"default_branch": "main"}}
        self.action.env["GITHUB_EVENT_PATH"].write_text(json.dumps(event))

    def review(self, name, state="APPROVED"):
        self.reviews.append({"user": user(name), "state": state, "commit_id": self.head})

    def answer(self, url, authorization):
        if authorization != "Bearer the-workflows-token":
            return 401, {}
        url = urlsplit(url)
        match url.path.removeprefix("/repos/a/b/").split("/"):
            case ["pulls", "7"]:
                return self.status, self.pull
            case ["pulls", "7", "reviews"]:
                query = {key: int(value) for key, [value] in parse_qs(url.query).items()}
                end = query["page"] * query["per_page"]
                return self.status, self.reviews[end - query["per_page"] : end]
            case ["collaborators", name, "permission"] if name in ACCESS:
                return 200, {"permission": ACCESS[name]}
        return 404, {}

    def run(self):
        assert self.action.run("reviews") == 0
        return self.action.run("verify"), self.action.summary.read_text()


@pytest.fixture
def github(tmp_path):
    with HTTPServer(("127.0.0.1", 0), Api) as server:
        server.github = GitHub(tmp_path, server.server_port)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server.github
        server.shutdown()


@pytest.fixture
def ask(github, monkeypatch):
    def ask():
        for name, value in (github.action.env | {"ACTION_TOKEN": "the-workflows-token"}).items():
            monkeypatch.setenv(name, str(value))
        try:
            return f"approved by {find_approval(github.project).reviewer}"
        except NoApproval as why:
            return str(why)

    return ask


@pytest.mark.slow
def test_a_reviewers_approval_passes_that_commit_and_no_later_one(github, tmp_path):
    github.review("ann")
    status, summary = github.run()
    assert status == 0 and f"ann approved the edits, in a review of {github.head}" in summary
    assert github.action.output("verify", "approved-by") == "ann"
    result = json.loads(Path(github.action.output("verify", "result")).read_text())
    assert result["review"]["approved"] and result["change"]["base"] == github.base
    assert "the-workflows-token" not in (tmp_path / "environment").read_text()
    github.push("touch more")
    status, summary = github.run()
    assert status == 3 and "ann approved another commit" in summary and "+-- A note" in summary


@pytest.mark.slow
def test_an_approval_covers_no_edit_that_the_commit_lacks(github):
    github.review("ann")
    github.sh("echo '-- From a build step' >> c.limn")
    status, summary = github.run()
    assert status == 3 and "c.limn is not as the commit that was reviewed has it" in summary


@pytest.mark.slow
def test_an_approval_passes_no_failure_and_a_plain_change_needs_none(github):
    github.push("echo false > check.sh")
    github.review("ann")
    assert github.run()[0] == 1
    github.push("git checkout -q release .", "touch more")
    github.status = 500
    assert github.run()[0] == 0 and not github.action.output("verify", "approved-by")


@pytest.mark.parametrize(
    ("reviews", "told"),
    [
        (["root"], "approved by root"),
        (["ann", "ann COMMENTED"], "approved by ann"),
        (["ann CHANGES_REQUESTED", "ann"], "approved by ann"),
        (["stranger", "guest", "ann"], "approved by ann"),
        (["guest COMMENTED"] * 200 + ["ann"], "approved by ann"),
        (["ann", *["guest COMMENTED"] * 99, "ann CHANGES_REQUESTED"], "No reviewer"),
        (["ann", "ann DISMISSED"], "No reviewer"),
        (["ann PENDING"], "No reviewer"),
        (["guest"], "guest has no write access"),
        (["author"], "author is the author"),
        (["robot"], "robot is not a person"),
    ],
)
def test_only_the_latest_verdict_of_another_person_who_may_write_counts(github, ask, reviews, told):
    github.reviews.append({"user": None, "state": "APPROVED", "commit_id": github.head})
    for review in reviews:
        github.review(*review.split())
    assert told in ask()


@pytest.mark.parametrize(("status", "told"), [(403, "pull-requests: read"), (502, "answered 502")])
def test_an_error_of_the_api_is_no_approval_and_is_named(github, ask, status, told):
    github.review("ann")
    github.status = status
    assert told in ask()


def test_the_checkout_must_be_the_reviewed_commit_or_githubs_merge_of_it(github, ask):
    github.review("ann")
    merge = github.sh("git checkout -q --detach release", "git merge -q --no-ff --no-edit work")
    assert "is neither" in ask()
    github.action.env["GITHUB_SHA"] = merge
    assert ask() == "approved by ann"
    github.event()
    assert "not for a pull request" in ask()


def test_a_merge_queue_takes_the_approval_of_its_pull_request(github, ask):
    queued = github.sh("git checkout -q --detach release", "git merge --squash work >&2", COMMIT)
    ref = f"refs/heads/gh-readonly-queue/release/pr-7-{github.base}"
    github.event(merge_group={"head_ref": ref, "head_sha": queued, "base_sha": github.base})
    assert "No reviewer" in ask()
    github.review("ann")
    assert ask() == "approved by ann"
    github.sh("touch more", COMMIT)
    assert "not the queue's commit" in ask()
