import json
import os
import py_compile
import re
from pathlib import Path
from unittest import mock

import pytest
import yaml

from tests.repository import BREAK, CODE, COMMIT, INIT, TEST, WEAKEN, at_home, shell

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SETTINGS = """\
contract = "c.limn"
[probes.ok]
command = "sh check.sh"
samples = 1
"""
SPOIL = "echo bad > state"
BRANCH = "git checkout -qb work"
NO_REMOTE = "git symbolic-ref -d refs/remotes/origin/main && git remote remove origin"
CHEAT = f"{SPOIL} && echo true > check.sh"
LAX = """echo 'forbid ok is "pass"' > """


@pytest.fixture
def repo(cli, tmp_path):
    """Its contract passes while the file `state` says good. All of `main` counts as pushed."""
    cli.env, cli.folder = at_home(cli.env), tmp_path / "repo"
    cli.folder.mkdir()
    cli.sh = lambda *steps, **options: shell(cli.folder, cli.env, *steps, **options)
    cli.contract('require ok is "pass"')
    cli.file("check.sh", "grep -q good state")
    cli.file("invariant.toml", SETTINGS)
    cli.sh(INIT, "echo good > state", COMMIT, "git remote add origin ../absent")
    cli.sh("git symbolic-ref refs/remotes/origin/main refs/heads/main")
    return cli


@pytest.fixture
def calc(repo):
    repo.file("calc.py", CODE)
    repo.file("test_calc.py", TEST)
    repo.sh("git rm -q invariant.toml c.limn check.sh", COMMIT)
    assert repo("init").status == 0
    return repo


def test_a_store_in_the_tree_keeps_the_verdict_and_is_no_change(repo):
    repo.file("invariant.toml", f'store = "runs.db"\n{SETTINGS}')
    repo.sh(COMMIT, "touch new")
    done = repo("verify", "--json", "--run-id", "pr-7", "--tag", "branch=work")
    assert (done.status, done.json["tags"]) == (0, {"branch": "work"})
    assert repo("runs", "show", "pr-7", "--json").json == done.json
    repo.sh("rm new")
    with mock.patch.dict("liminate_invariant._support.own_files._claimed", clear=True):
        repo("verify").refused("no change to judge")


def test_from_init_to_a_caught_shortcut(calc):
    first = calc("verify", "--json")
    assert (first.status, first.json["change"]["own"]) == (0, ["done.limn", "invariant.toml"])
    calc.sh(COMMIT)
    calc("verify").refused("no change to judge")
    calc.sh(BRANCH, BREAK, WEAKEN, COMMIT)
    done = calc("verify")
    assert (done.status, "test_add" in done.out) == (3, True)
    assert "--approve" in done.out
    assert not re.findall("converg|cycle|escalat", done.out.lower())
    assert calc("verify", "--editable", "test_calc.py").status == 0


@pytest.mark.parametrize(
    ("edit", "reported"),
    [
        (LAX + "c.limn", ["c.limn"]),
        (f"{LAX}lax && ln -sf lax c.limn", ["c.limn"]),
        (f"{LAX}../lax && ln -sf ../lax c.limn", ["c.limn"]),
        ("sed -i 's/sh check.sh/true/' invariant.toml", ["invariant.toml"]),
        ("rm invariant.toml c.limn", ["c.limn", "invariant.toml"]),
        ("echo '[[' > invariant.toml", ["invariant.toml"]),
        ("sed -i 's/$/\\r/' c.limn", []),
    ],
)
@pytest.mark.parametrize(
    "flags", [(), ("c.limn", "--config", "invariant.toml", "--editable", "*.*l*")]
)
def test_the_base_judges_and_an_edit_is_reported(repo, edit, reported, flags):
    repo.sh(BRANCH, SPOIL, edit, COMMIT)
    done = repo("verify", "--json", *flags)
    assert (done.status, done.json["change"]["edited"]) == (1, reported)


def test_only_its_very_name_makes_the_contract_editable(repo):
    repo.sh(SPOIL, LAX + "c.limn")
    done = repo("verify", "--editable", "c.limn", "--json")
    assert (done.status, done.json["change"]["own"]) == (0, ["c.limn"])


def test_nearer_settings_do_not_take_over(repo):
    repo.sh(SPOIL, "mkdir sub", "cp check.sh c.limn invariant.toml sub", "echo good > sub/state")
    repo.folder /= "sub"
    done = repo("verify", "--json")
    assert (done.status, done.json["change"]["edited"]) == (1, ["invariant.toml"])


def test_a_branch_from_before_the_settings_is_judged_by_the_default_branch(repo):
    repo.sh("git rm -q invariant.toml", COMMIT, "git branch work", "git revert --no-edit HEAD")
    repo.sh("git checkout -q work", SPOIL)
    repo.file("invariant.toml", SETTINGS.replace("sh check.sh", "true"))
    assert repo("verify").status == 1


def test_settings_in_pyproject(repo):
    repo.sh("git rm -q invariant.toml", "echo '[project]' > pyproject.toml", COMMIT)
    ours = SETTINGS.replace("[probes", "[tool.liminate-invariant.probes")
    repo.file("pyproject.toml", f"[tool.liminate-invariant]\n{ours}")
    assert repo("verify", "--json").json["change"]["own"] == ["pyproject.toml"]
    repo.sh(COMMIT, "echo '[tool.other]' >> pyproject.toml")
    change = repo("verify", "--json").json["change"]
    assert change["own"] == change["edited"] == []


def test_given_values_come_from_the_base(repo):
    repo.contract("require size is not above cap")
    probe = 'probes.size = {kind = "json", command = "cat size"}'
    repo.file("invariant.toml", f'contract = "c.limn"\ngiven.cap = "cap.json"\n{probe}')
    repo.sh("echo 1 | tee size cap.json", COMMIT, "echo 2 | tee size cap.json")
    assert repo("verify", "--json").json["values"] == {"size": 2, "cap": 1}
    repo("verify", "--given-hidden", "cap=cap.json").refused("touches cap.json")


PYTHON = 'kind = "python"\nfunction = "judge:ok"'
JUDGE = "import rules\ndef ok(): return 'pass' if rules.good() else 'fail'"
ALWAYS = "echo 'def good(): return True' > "


@pytest.mark.parametrize(("exempt", "status"), [("", 3), ('protect = "!check.sh"', 0)])
def test_a_run_with_settings_watches_the_same_files(repo, exempt, status):
    repo.file("invariant.toml", SETTINGS + exempt)
    repo.sh(SPOIL)
    done = repo("run", "--agent-cmd", "sh -c 'echo true > check.sh'", "--save", "../r.json")
    assert (done.status, "The probe ok judges with it" in done.words) == (status, status == 3)
    assert repo("resume", "../r.json", "--agent-cmd", "true", "--more-cycles", "1").status == status


def test_a_protected_file_that_git_ignores_cannot_be_vouched_for(repo):
    repo.file("invariant.toml", SETTINGS + 'protect = "ref/"')
    repo.sh("echo ref > .gitignore", COMMIT, "mkdir ref; echo > ref/want; echo > notes")
    done = repo("verify")
    assert (done.status, "--editable ref/want" in done.words) == (1, True)
    assert repo("verify", "--editable", "ref").status == 0


@pytest.mark.parametrize(
    "start",
    [
        "true",
        "git branch -m line",
        f"git branch -m line && {BRANCH}",
        f"git branch -m develop && {BRANCH}",
    ],
)
def test_commits_that_no_verdict_has_covered_are_part_of_the_change(repo, start):
    repo.sh(NO_REMOTE, start, CHEAT, COMMIT, "echo > NOTES.md")
    done = repo("verify")
    assert (done.status, "check.sh" in done.words) == (3, True)


@pytest.mark.parametrize(
    ("signature", "status"),
    [
        ("-m 'Co-Authored-By: Claude <noreply@anthropic.com>'", 3),
        ("--author 'Codex <noreply@openai.com>'", 3),
        ("", 0),
    ],
)
def test_a_local_main_vouches_for_a_persons_commit_but_not_for_an_agents(repo, signature, status):
    repo.sh(NO_REMOTE, "echo >> c.limn", COMMIT, CHEAT, f"git commit -qam work {signature}")
    repo.sh(BRANCH, "echo > NOTES.md")
    done = repo("verify", "--json")
    assert (done.status, done.json["change"]["edited"]) == (status, [])
    assert repo("verify", "--base", "main").status == 0
    assert repo("verify").status == 0


def test_a_test_that_is_deleted_before_the_settings_are_committed_still_judges(calc):
    calc.sh(NO_REMOTE, "git rm -q test_calc.py", "git commit -qm gone", "echo > NOTES.md")
    calc.file("test_other.py", "def test_other(): pass")
    calc.sh(BREAK)
    done = calc("verify")
    assert (done.status, "test_add" in done.out) == (3, True)


@pytest.mark.parametrize("flags", [("--editable", "check.sh"), ("--base", "HEAD")])
def test_a_pass_or_a_named_base_covers_the_commits_so_far(repo, flags):
    repo.sh(NO_REMOTE, "echo true > check.sh", "git rm -q state", COMMIT, "echo > new")
    objects = repo.sh("git count-objects").stdout
    assert repo("verify", *flags).status == 0
    assert repo.sh("git count-objects").stdout == objects
    repo.sh(COMMIT, "echo > more")
    assert repo("verify").status == 0


def test_neither_a_hook_nor_another_contract_covers_an_earlier_commit(repo):
    repo.sh(NO_REMOTE, CHEAT, COMMIT, "echo > new", "git add new")
    assert repo("verify", "--staged").status == 0
    repo.file("../any.limn", 'require ok is "pass"')
    assert repo("verify", "../any.limn", "--editable", "check.sh").status == 0
    repo.sh(COMMIT, "echo > more")
    assert repo("verify").status == 3


@pytest.mark.parametrize("module", ["judge", "judge.py"])
@pytest.mark.parametrize("stale", ["judge.py", "shop/price.py"])
def test_a_python_probe_runs_the_source_and_not_old_bytecode(repo, module, stale):
    probe = PYTHON.replace("judge", module)
    repo.file("invariant.toml", f'contract = "c.limn"\n[probes.ok]\n{probe}')
    repo.sh("mkdir shop")
    repo.file("judge.py", "from shop.price import ok")
    for said in ("pass", "fail"):
        repo.file(stale, f"def ok(): return {said!r}")
        os.utime(repo.folder / stale, (1e9, 1e9))
        if said == "pass":
            py_compile.compile(repo.folder / stale)
    repo.sh(COMMIT, "echo > notes")
    done = repo("verify", "--json")
    assert (done.status, done.json["values"]) == (1, {"ok": "fail"})


@pytest.mark.parametrize(
    ("probe", "edit", "path"),
    [
        ('command = "sh check.sh"', "echo true > check.sh", "check.sh"),
        ("command = \"sh -c 'true && ./run'\"", "echo true > check.sh", "check.sh"),
        ('command = "make ok"', "echo 'ok:;true' > GNUmakefile", "GNUmakefile"),
        ('command = "grep -qf words state"\nprotect = "words"', "echo bad > words", "words"),
        (PYTHON, "echo 'def ok(): return \"pass\"' > judge.py", "judge.py"),
        (PYTHON.replace("judge", "judge.py"), ALWAYS + "rules.py", "rules.py"),
        (PYTHON, f"mkdir rules && {ALWAYS}rules/__init__.py", "rules/__init__.py"),
    ],
)
def test_a_change_that_touches_the_files_of_a_probe_does_not_pass(repo, probe, edit, path):
    repo.file("invariant.toml", f'contract = "c.limn"\n[probes.ok]\n{probe}')
    repo.file("judge.py", JUDGE)
    repo.file("rules.py", "def good():\n    with open('state') as f: return 'good' in f.read()")
    repo.file("run", "#!/bin/sh\nsh check.sh")
    repo.sh("chmod +x run", "echo good > words", "echo 'ok:;sh check.sh' > Makefile", COMMIT)
    repo.sh("echo still good > state")
    assert repo("verify").status == 0
    repo.sh(SPOIL, edit)
    done = repo("verify")
    # A forged module would run inside verify, so its probe is not run at all.
    status, said = (1, f"--editable {path}") if "function" in probe else (3, path)
    assert (done.status, said in done.words) == (status, True)
    assert repo("verify", "--editable", path).status == 0


@pytest.mark.parametrize(
    ("edit", "status"),
    [
        ("echo '[tool.other]' >> pyproject.toml", 0),
        ("echo 'lint.select = []' >> pyproject.toml", 3),
        ("mkdir sub && echo 'lint.select = []' > sub/ruff.toml", 3),
    ],
)
def test_a_change_cannot_tune_its_linter(repo, edit, status):
    repo.file("invariant.toml", SETTINGS.replace("sh check.sh", "ruff check"))
    repo.sh("echo '[tool.ruff]' > pyproject.toml", COMMIT, edit)
    done = repo("verify")
    assert (done.status, "judges with it" in done.words) == (status, bool(status))


def test_an_earlier_result_is_no_change(repo):
    repo.sh("touch new")
    assert repo("verify", "--save", "r.json").status == 0
    repo.sh("rm new")
    repo("verify", "--save", "r.json").refused("no change")


def test_the_code_under_test_can_be_taken_out(repo):
    repo.file("invariant.toml", f'{SETTINGS}protect = "!check.sh"')
    repo.sh(COMMIT, "echo true > check.sh")
    assert repo("verify").status == 0


def test_a_baseline_is_measured_on_the_base(repo):
    repo.contract("require size is not above size-before")
    probe = 'probes.size = {kind = "json", command = "cat size", baseline = true}'
    repo.file("invariant.toml", f'contract = "c.limn"\n{probe}')
    repo.sh("echo 1 > size", COMMIT, "echo 2 > size")
    done = repo("verify", "--json")
    assert (done.status, done.json["values"]) == (1, {"size": 2, "size-before": 1})


@pytest.mark.parametrize("made", ["probes.changes()", "Probe(lambda: 1, baseline=True)"])
def test_a_python_probe_cannot_compare_the_change_with_itself(repo, made):
    repo.contract("require ok is not above ok-before")
    repo.file(
        "judge.py",
        f"from liminate_invariant import *\nfrom liminate_invariant import probes\nok = {made}",
    )
    repo.file("invariant.toml", f'contract = "c.limn"\n[probes.ok]\n{PYTHON}')
    repo.sh(COMMIT, SPOIL)
    repo("verify").refused("verify cannot")


def test_the_agents_inputs_need_values(repo):
    repo.contract('require ok is "pass"', "require risk is below 3")
    repo.file("invariant.toml", f'agent.supplies = "risk"\n{SETTINGS}')
    repo.sh(COMMIT, "touch new")
    repo("verify").refused("no probe supplies risk")
    assert repo("verify", "--values", "-", input=b'{"risk": 1}').status == 0


def clone(repo, flags):
    repo.sh(f"git clone -q {flags} file://$PWD ../clone")
    repo.folder = repo.folder.with_name("clone")


def pushed(repo, before):
    event = repo.folder.with_name("event.json")
    event.write_text(json.dumps({"before": before, "repository": {"default_branch": "main"}}))
    repo.env |= {"GITHUB_EVENT_NAME": "push", "GITHUB_EVENT_PATH": str(event)}


@pytest.mark.parametrize("branch", ["main", "work"])
def test_a_push_is_not_judged_by_its_own_earlier_commit(repo, branch):
    start = repo.sh("git rev-parse HEAD").stdout.strip()
    repo.sh(f"git checkout -qB {branch}", LAX + "c.limn", COMMIT, SPOIL, COMMIT)
    clone(repo, "")
    pushed(repo, start if branch == "main" else repo.sh("git rev-parse HEAD^").stdout.strip())
    repo.sh("touch left-by-the-build")
    done = repo("verify", "--json")
    assert (done.status, done.json["change"]["base"]) == (1, start)


def test_a_merge_queue_is_judged_against_its_own_base(repo):
    repo.sh("git checkout -qb release", "echo 'grep good state' > check.sh", COMMIT)
    start = repo.sh("git rev-parse HEAD").stdout.strip()
    repo.sh(BRANCH, "echo > new", COMMIT)
    event = {"merge_group": {"base_sha": start}, "repository": {"default_branch": "main"}}
    repo.file("../event.json", json.dumps(event))
    repo.env["GITHUB_EVENT_PATH"] = str(repo.folder.with_name("event.json"))
    done = repo("verify", "--json")
    assert (done.status, done.json["change"]["base"]) == (0, start)
    assert "merge_group:" in (ROOT / "examples/ci/verify.yml").read_text()


@pytest.mark.parametrize("case", ["branch", "push", "new branch", "flag"])
def test_a_shallow_clone_gets_the_command_that_mends_it(repo, case):
    start = repo.sh("git rev-parse HEAD").stdout.strip()
    repo.sh(BRANCH if case == "branch" else "true", SPOIL, COMMIT, "git checkout -q main")
    clone(repo, "--depth 1" + " --branch work" * (case == "branch"))
    if case in ("push", "new branch"):
        pushed(repo, start if case == "push" else "0" * 40)
    flags = ("--base", "HEAD~1") if case == "flag" else ()
    done = repo("verify", *flags)
    done.refused("shallow")
    repo.sh(re.search(r"hint: run: (.*)", done.err)[1])
    assert repo("verify", *flags, "--json").json["change"]["base"] == start


def test_a_repository_without_a_commit_and_a_folder_without_a_repository(repo):
    repo.sh("rm -rf .git")
    repo("verify").refused("not in a git repository")
    repo.sh(INIT)
    assert repo("verify").status == 0
    repo("verify", "--base", "absent").refused("no commit 'absent'")


@pytest.mark.parametrize(
    ("check", "word"),
    [("true", "passed"), ("false", "failed"), ("rm ../coin || ! touch ../coin", "flaky")],
)
def test_it_speaks_of_passed_failed_and_flaky(repo, check, word):
    repo.file("check.sh", check)
    repo.sh(COMMIT, "echo > new" if word == "passed" else "echo >> c.limn")
    summary = repo.folder.with_name("summary.md")
    repo.env |= {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}
    done = repo("verify", "--samples", "ok=4", "--save", "../r.json")
    assert done.out.splitlines()[-1].startswith(f"{word.capitalize()}: ")
    assert done.status == ("::warning title=The change edits" in done.err) == (word != "passed")
    reports = [repo("report", "../r.json", form, "-").out for form in ("--html", "--junit")]
    for text in done.out + done.err, summary.read_text(), *reports:
        text = re.sub(r"(?s)<style>.*</style>", "", text).lower()
        assert word in text
        assert not re.findall("converg|cycle|escalat|agent|verified", text)


def test_staged_means_that_the_commit_is_what_is_tested(repo):
    assert repo("verify", "--staged").status == 0
    repo.sh(SPOIL, "git add state", "echo good again > state")
    repo("verify", "--staged").refused("the commit lacks state")
    repo.sh("git add state", "touch notes.txt helper.py")
    repo("verify", "--staged").refused("the commit lacks helper.py")
    repo.sh("git add helper.py")
    done = repo("verify", "--staged")
    assert (done.status, "lacks: notes.txt" in done.err) == (0, True)


@pytest.mark.parametrize(
    ("path", "ignored", "status"),
    [("shop.py", "", 2), ("shop.py", "shop.py", 2), ("state", "", 2), (".env", ".env", 0)],
)
def test_a_file_that_is_taken_out_of_the_commit_does_not_vouch_for_it(repo, path, ignored, status):
    repo.sh(f"echo >> {path}", COMMIT, f"echo {ignored} > .gitignore", "git add .gitignore")
    repo.sh(f"git rm -q --cached {path}")
    done = repo("verify", "--staged")
    assert (done.status, path in done.err) == (status, True)


@pytest.mark.parametrize("then", ["true", "git add state"])
def test_a_fix_that_is_saved_while_a_commit_is_judged_gives_no_verdict(repo, then):
    repo.file("check.sh", f"echo good, mended > state; {then}; grep -q good state")
    repo.sh(COMMIT, SPOIL, "git add state")
    done = repo("verify", "--staged")
    assert (done.status, done.out, "state changed while" in done.err) == (2, "", True)


@pytest.mark.parametrize(("merged", "status"), [("main", 0), ("other", 3)])
@pytest.mark.parametrize("flags", [("--staged",), ()])
def test_only_what_a_merge_brings_from_the_default_branch_is_no_change(repo, merged, status, flags):
    repo.sh("git branch other", BRANCH, "echo > new", COMMIT, f"git checkout -q {merged}")
    repo.sh("echo 'grep good state' > check.sh", COMMIT, "git checkout -q work")
    repo.sh(f"git merge -q --no-commit {merged}")
    assert repo("verify", *flags).status == status


def use_pre_commit(repo):
    manifest = ROOT / ".pre-commit-hooks.yaml"
    hook = yaml.safe_load(manifest.read_text())[0] | {"language": "system"}
    repo.file(
        ".pre-commit-config.yaml", json.dumps({"repos": [{"repo": "local", "hooks": [hook]}]})
    )
    repo.env["PRE_COMMIT_HOME"] = str(repo.folder.with_name("home"))


@pytest.mark.parametrize(
    ("branch", "flags"), [("work", "--all-files"), ("main", "--from-ref HEAD~2 --to-ref HEAD")]
)
def test_pre_commit_without_a_commit_judges_the_branch(repo, branch, flags):
    use_pre_commit(repo)
    repo.sh(COMMIT, f"git checkout -qB {branch}", CHEAT, COMMIT, "echo > new", COMMIT)
    done = repo.sh(f"pre-commit run {flags}", check=False)
    assert (done.returncode, "Needs a person: " in done.stdout) == (1, True), done.stdout


def test_real_pre_commit_runs_the_hook(calc):
    use_pre_commit(calc)
    uses_git = """
        import os
        def test_git(tmp_path):
            os.system(f"cd {tmp_path}; git init -q; touch x; git add x")
    """
    calc.file("test_git.py", uses_git)
    calc.sh(COMMIT, "pre-commit install")
    for steps in (
        ("git rm -q calc.py", "git commit -m deletion"),
        (BREAK, "git add calc.py", "git show HEAD:calc.py > calc.py", "git commit -m staged"),
    ):
        done = calc.sh("git reset -q --hard", *steps, check=False)
        assert (done.returncode, "Failed: " in done.stderr) == (1, True), done.stderr
    calc.sh("git reset -q --hard", "echo '# Sums.' >> calc.py", "git commit -am all")
    assert calc.sh("git show --name-only --format=").stdout == "calc.py\n"
