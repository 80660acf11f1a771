"""What a run shows in CI: progress without a terminal, GitHub's annotations, and no secrets."""

import anyio
import pytest

import liminate_invariant as invariant

SECRET = "Zq7Kx9Wv3Jm5Tp1Hd8Rb"
AGENTS = """
import os, liminate_invariant as invariant
KEY = os.environ["KEY"]

def leaky(task):
    with open("prompts", "a") as file:
        print(task.failures, invariant.render_prompt(task), file=file)
    notes = ["x" * n + KEY for n in range(140, 160, 4)]
    claims = {"note": notes[task.cycle], "build": KEY, "more": {KEY: notes}}
    return invariant.AgentResponse(claims, memory=[KEY])

def crashing():
    raise RuntimeError("x" * 3_990 + KEY)

def long():
    return invariant.Reading("fail", "x" * 7_990 + KEY + "x" * 20_000, failing=[KEY])

def keyed(task):
    return {"mine": KEY, "yours": KEY + "2"}

def waiting():
    return "pass" if os.path.exists("done") else invariant.PENDING
"""
SETTINGS = """
contract = "c.limn"
agent = { function = "workers:leaky", supplies = "note" }
policy.max_cycles = 3
[probes]
build.command = ["sh", "-c", 'printf %s%02990d "$KEY" 0; exit 1']
printed = { kind = "output", command = "printenv KEY" }
crash = { kind = "python", function = "workers:crashing" }
long = { kind = "python", function = "workers:long" }
"""
RULES = [f'require {name} is "pass"' for name in ("note", "build", "printed", "crash", "long")]


def leaks(text):
    return [SECRET[n : n + 5] for n in range(len(SECRET) - 4) if SECRET[n : n + 5] in text]


@pytest.fixture
def project(cli):
    cli.env["KEY"] = SECRET
    cli.file("workers.py", AGENTS)
    cli.contract(*RULES)
    return cli


@pytest.mark.parametrize("mask", ['env = ["KEY", "UNSET"]', r"patterns = 'Zq7\w{17}'", ""])
def test_no_part_of_a_secret_leaves_a_run(project, mask):
    project.file("invariant.toml", f"{SETTINGS}[mask]\n{mask}")
    project.env.update(GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY="summary")
    done = project("run", "--save", "r.json", "--progress", "--log-json", "--log-values")
    project("report", "r.json", "--html", "page", "--junit", "xml")
    project("resume", "r.json", "--more-cycles", "1", "--save", "again")
    project("batch", project.file("jobs", '{"id": 1, "goal": "go"}'), "--out", "out")
    texts = {"stdout": done.out, "stderr": done.err}
    for name in "r.json", "again", "out", "page", "xml", "summary", "prompts":
        texts[name] = (project.folder / name).read_text()
    assert [name for name, text in texts.items() if leaks(text)] == ([] if mask else list(texts))


def test_a_variable_with_a_secret_name_is_masked_without_settings(project):
    project.contract('require build is "pass"')
    project.env.update(API_KEY=SECRET, GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY="summary")
    build = """probes.build.command = ["sh", "-c", 'echo "bad $API_KEY"; exit 1']"""
    agent = 'agent.command = ["sh", "-c", "cat >> prompts"]\npolicy.max_cycles = 2'
    project.file("invariant.toml", f'contract = "c.limn"\n{agent}\n{build}')
    done = project("run", "--save", "r.json", "--progress", "--log-json", "--log-values")
    project("batch", project.file("jobs", '{"id": 1, "goal": "go"}'), "--out", "out")
    files = [project.folder / name for name in ("r.json", "out", "summary", "prompts")]
    for text in done.out, done.err, *(file.read_text() for file in files):
        assert "bad " in text
        assert not leaks(text)
    assert [file.stat().st_mode & 0o777 for file in files[:2]] == [0o600, 0o600]


def test_a_report_shows_no_secret_that_was_judged(project):
    project.file("invariant.toml", SETTINGS)
    project.env.update(API_KEY=SECRET, GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY="summary")
    done = project("run", "--save", "r.json", "--progress", "--log-json", "--log-values")
    project("report", "r.json", "--html", "page", "--junit", "xml")
    texts = {"stdout": done.out, "stderr": done.err}
    for name in "page", "xml", "summary":
        texts[name] = (project.folder / name).read_text()
    assert [name for name, text in texts.items() if leaks(text)] == []


def test_a_cycles_checkpoint_is_masked_too(project, monkeypatch):
    monkeypatch.setenv("KEY", SECRET)
    project.contract(RULES[0])
    project.file("invariant.toml", 'contract = "c.limn"\nagent.supplies = "note"\nmask.env = "KEY"')
    kept, config = [], invariant.load_config(project.folder)
    anyio.run(lambda: config.run(lambda _: {"note": SECRET}, on_cycle=kept.append))
    assert not leaks(kept[1].checkpoint)
    assert anyio.run(invariant.resume, kept[1].checkpoint, lambda _: {"note": "pass"}).converged


def test_the_settings_patterns_mask_a_resume_in_python(project):
    project.contract(RULES[0])
    settings = "contract = 'c.limn'\nagent.supplies = 'note'\nmask.patterns = 'Zq7\\w{17}'"
    project.file("invariant.toml", settings)
    config = invariant.load_config(project.folder)
    first = anyio.run(lambda: config.run(lambda _: {"note": "no"}, max_cycles=1))
    again = anyio.run(lambda: invariant.resume(first, lambda _: {"note": SECRET}, more_cycles=1))
    assert again.total_cycles == 2
    assert not leaks(again.model_dump_json())


def test_an_error_about_bad_json_shows_no_part_of_a_secret(project):
    project.contract(RULES[0])
    probe = ["--probe-json", "note=" + project.saying('{"key": "' + SECRET + '" oops}')]
    done = project("run", "c.limn", "--agent-cmd", "true", *probe, "--mask-env", "KEY")
    assert "column" in done.words
    assert not leaks(done.out + done.err)


def test_a_variable_to_mask_must_be_set_and_is_not_shown(project):
    done = project("run", "c.limn", "--agent-cmd", "true", "--mask-env", SECRET)
    done.refused("--mask-env")
    assert not leaks(done.err)


@pytest.mark.parametrize(("rule", "status"), [("is", 1), ("is not equal to", 0)])
def test_masking_changes_no_verdict_and_two_masks_never_pass_as_equal(project, rule, status):
    project.contract(f"require mine {rule} yours", 'require ci is "pass"')
    settings = """
        contract = "c.limn"
        agent = { function = "workers:keyed", supplies = ["mine", "yours"] }
        probes.ci = { kind = "python", function = "workers:waiting" }
        mask.patterns = '(?i)zq7\\w+'
    """
    project.file("invariant.toml", settings)
    project("run", "--max-cycles", "1", "--save", "r.json")
    project.file("done", "")
    assert project("run").status == status
    assert project("resume", "r.json").status == 1


def test_github_gets_a_summary_and_an_annotation_for_each_failing_claim(cli):
    cli.env.update(GITHUB_ACTIONS="true", GITHUB_WORKSPACE=str(cli.folder))
    cli.env["GITHUB_STEP_SUMMARY"] = cli.file("summary", "earlier\n")
    contract = cli.contract("require n is 1", 'require note is "a: 5%, b"')
    agent = cli.saying('{"n": 1, "note": "x\\n::error::mine"}')
    done = cli("run", contract, "--agent-cmd", agent, "--max-cycles", "1", "--json")
    (line,) = [line for line in done.err.splitlines() if line.lstrip().startswith("::")]
    title = 'require note is "a%3A 5%25%2C b"'
    assert line.startswith(f"::error file=c.limn,line=2,title={title}::note is ")
    assert (cli.folder / "summary").read_text().startswith("earlier\n\n## Not converged")
    assert done.json["total_cycles"] == 1


def test_a_summary_that_cannot_be_written_changes_no_status(cli):
    cli.env["GITHUB_STEP_SUMMARY"] = "absent/summary"
    done = cli("run", cli.contract('require b is "pass"'), "--agent-cmd=true", "--probe=b=true")
    assert done.status == 0
    assert done.err.startswith('Cycle 1\n  agent     done\n  pass      require b is "pass" (3/3)\n')
    assert done.remarks.startswith("warning: cannot write the step summary")
