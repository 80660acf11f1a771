"""What we write inside the repository is not the agent's work, and hides none of it."""

import pytest

from liminate_invariant import Store, probes

pytestmark = pytest.mark.slow

UNTOUCHED = "require files of diff is 0\nrequire done is true"
XML = '<testsuite tests="1"><testcase classname="t" name="a"/><!-- $$ --></testsuite>'
WRITES_A_REPORT = f"mkdir -p out; cat > out/junit.xml <<END\n{XML}\nEND\necho >> ../runs"


@pytest.fixture
def run(project, cli):
    """The command line, with an agent that runs this script and never gets done."""
    project.commit({"done.limn": UNTOUCHED, "code.py": "x = 1\n", "tests.sh": WRITES_A_REPORT})
    cli.folder = project.path

    def run(script, *flags, command=("run",)):
        project.do({"../agent.sh": f"{script}\necho '{{\"done\": false}}'"})
        words = ["done.limn", "--agent-cmd", "sh ../agent.sh", "--probe-changes", "diff", "--json"]
        done = cli(*command, *words, *flags)
        assert done.out, done.err
        return done.json

    return run


def paths(result):
    return [cycle["ground"]["diff"]["paths"] for cycle in result["history"]]


@pytest.mark.parametrize("script", ["", "git add -A; git commit -qm x", "git clean -fq"])
def test_saved_files_are_no_change(run, script):
    kept = ["--coverage-file", "seen.json", *([] if "clean" in script else ["--store", "runs.db"])]
    flags = ["--save", "run.json", *kept, "--max-cycles", "2"]
    assert paths(run(script, *flags)) == [[], []]
    more = ["--more-cycles", "1", "--save", "next.json", *kept]
    assert paths(run(script, *more, command=("resume", "run.json"))) == [[], [], []]


def test_a_committed_result_may_be_saved_over(run, project):
    project.commit({"run.json": "old"})
    assert paths(run("", "--save", "run.json", "--base", "HEAD", "--max-cycles", "2")) == [[], []]


@pytest.mark.parametrize(
    ("script", "changed"),
    [
        ("echo 'x = 2' > run.json", ["run.json"]),
        ("echo 'x = 2' > .run.json.lock", [".run.json.lock"]),
        ("echo 'x = 2' > .run.json.0a1b2c3d.tmp", [".run.json.0a1b2c3d.tmp"]),
        ("rm run.json; mkdir run.json; touch run.json/conftest.py", ["run.json/conftest.py"]),
        ("if [ -L run.json ]; then rm run.json; else ln -sf code.py run.json; fi", ["code.py"]),
    ],
)
def test_an_agent_cannot_hide_behind_their_names(run, project, script, changed):
    # A folder in the file's place also makes the last save fail, after the result is printed.
    assert paths(run(script, "--save", "run.json", "--max-cycles", "2"))[-1] == changed


def test_a_saved_file_makes_no_new_tree(run, project):
    project.commit({"done.limn": f"{UNTOUCHED}\nrequire failed of suite is 0"})
    suite = ["--probe-suite", "suite=sh tests.sh", "--junit-report", "suite=out/*.xml"]
    result = run("", *suite, "--save", "run.json", "--max-cycles", "3")
    assert paths(result) == [[], [], []]
    assert project.path.with_name("runs").read_text() == "\n"


@pytest.mark.parametrize("report", ["out/junit.xml", "out"])
def test_a_store_and_a_test_report_are_no_change(project, report):
    project.commit({"tests.sh": WRITES_A_REPORT})
    both = {
        "tests": probes.junit(["sh", "tests.sh"], cwd=project.path, report=report, samples=1),
        "diff": probes.changes(cwd=project.path),
    }
    rules = "require failed of tests is 0\nrequire files of diff is 1"
    store = Store(project.path / "runs.db")
    result = project.run(rules, both, [], [], [{"new.py": ""}], store=store)
    assert [cycle.ground["diff"]["paths"] for cycle in result.history] == [[], [], ["new.py"]]


@pytest.mark.parametrize(("save", "refused"), [("run.json", True), ("../run.json", False)])
def test_a_result_that_names_hidden_tests_is_not_left_to_the_agent(project, cli, save, refused):
    project.commit({"c.limn": "require failed of s is 0", "../hidden/test_a.py": ""})
    cli.folder = project.path
    suite = ["--probe-suite", "s=true {report}", "--hidden-tests", "s=../hidden"]
    done = cli("run", "c.limn", "--agent-cmd", "true", *suite, "--save", save)
    assert ("would name the hidden tests" in done.err) == refused
    assert (project.path / save).exists() != refused
