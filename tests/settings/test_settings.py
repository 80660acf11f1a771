import json

import anyio
import pytest

import liminate_invariant as invariant
from liminate_invariant._runtime.run import run_spec
from liminate_invariant._settings.run import describe_run
from liminate_invariant._settings.settings import find_config, texts_of

BUILD = 'require build is "pass"'
SETTINGS = """
contract = "c.limn"
goal = "Build it."
[agent]
command = "touch built"
[probes.build]
command = ["test", "-e", "built"]
samples = 2
[policy]
max-cycles = 2
"""
AGENTS = "def pay(task): return {'amount': 80}\n"


@pytest.fixture
def project(cli):
    (cli.folder / ".git").mkdir()
    cli.contract(BUILD)
    cli.file("invariant.toml", SETTINGS)
    cli.file("workers.py", AGENTS)
    return cli


def as_pyproject(text):
    return "[tool.liminate-invariant]\n" + text.replace("\n[", "\n[tool.liminate-invariant.")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["invariant.toml", "pyproject.toml"])
def test_settings_are_found_upwards_and_their_paths_are_their_own(project, name, encoding):
    (project.folder / "invariant.toml").unlink()
    text = as_pyproject(SETTINGS) if name == "pyproject.toml" else SETTINGS
    project.file(name, text.replace("\n", "\r\n").encode(encoding))
    root, project.folder = project.folder, project.folder / "a" / "b"
    project.folder.mkdir(parents=True)
    project.file("pyproject.toml", "[another tool's, and broken")
    result = project("run", "--json").json
    assert (result["converged"], result["goal"]) == (True, "Build it.")
    assert result["claims"][0]["samples"] == 2
    assert (root / "built").exists()


def test_settings_above_the_repository_are_not_ours(project):
    project.folder /= "other"
    (project.folder / ".git").mkdir(parents=True)
    project("run").refused("give CONTRACT")
    assert project("check", "--config", "../invariant.toml").status == 0


def test_flags_override(project):
    result = project("run", "--probe", "Build=false", "--goal", "No.", "--json").json
    assert result["goal"] == "No."
    assert result["total_cycles"] == 2
    assert result["converged"] is False
    done = project("run", "--agent", "workers:pay", "--max-cycles", "1", "--probe", "build=false")
    assert "(1 cycle)" in done.out
    assert project("run", "--samples", "build=4", "--json").json["claims"][0]["samples"] == 4
    project("run", "--no-config").refused("give CONTRACT")


def test_every_command_takes_its_run_from_the_settings(project):
    assert project("run", "--agent-cmd", "true", "--max-cycles", "1", "--save", "r.json").status
    assert project("resume", "r.json", "--json").json["total_cycles"] == 1
    assert project("resume", "r.json", "--more-cycles", "1", "--save", "r.json").status == 0
    for command in ("replay", "r.json"), ("adopt", "r.json"), ("check",):
        assert project(*command).status == 0
    batch = ("batch", project.file("jobs", '{"id": 1}'), "--out", "out")
    assert project(*batch).status == 0
    project.file("invariant.toml", SETTINGS.replace('"-e"', '"-f"'))
    project(*batch).refused("other probes")
    project("run", "--save", "invariant.toml").refused("this command reads it")


@pytest.mark.parametrize(
    ("rule", "supplies", "said"),
    [
        ("require amount is below 100", "[]", 'supplies = ["amount"]'),
        ("require amount is below 100", '["amout"]', "Did you mean 'amount'?"),
        ("require amount is ok", '"amount"', "'ok' is not quoted"),
        ("require amount is below 100", '"amount"', None),
        ("require amount is above 0", '["Amount"]', None),
    ],
)
def test_the_agent_vouches_only_for_what_is_declared_as_its_own(project, rule, supplies, said):
    project.contract(BUILD, rule)
    agent = f'function = "workers:pay"\nsupplies = {supplies}'
    project.file("invariant.toml", SETTINGS.replace('command = "touch built"', agent))
    done = project("run", "--probe", "build=true")
    done.refused(said) if said else None
    assert done.status == (2 if said else 0)


def test_another_contract_takes_only_the_probes_that_it_reads(project):
    project.file("pay.limn", "require amount is below 100")
    assert project("run", "pay.limn", "--agent", "workers:pay").status == 0
    project.file("pay.limn", f"{BUILD}\nrequire amount is below 100")
    project("run", "pay.limn").refused("no probe supplies amount")
    project.file("pay.limn", BUILD)
    assert project("run", "pay.limn", "--json").json["claims"][0]["basis"] == "probe"


def test_each_kind_of_probe_finds_its_files_from_the_settings(project):
    project.contract(
        'require text is "3"',
        "require number is not above number-before",
        "require passed of tests is 1",
        'require own is "pass"',
    )
    (project.folder / "sub").mkdir()
    project.file("sub/n", "3")
    project.file("sub/ground.py", "def green(): return 'pass'")
    project.file("sub/xml", '<testsuite><testcase name="a"/></testsuite>')
    settings = """
        contract = "c.limn"
        agent.command = "true"
        [probes]
        text = { kind = "output", command = "printenv N", env = { N = "3" } }
        number = { kind = "json", command = "cat n", cwd = "sub", baseline = true }
        tests = { kind = "junit", command = "cp xml r.xml", cwd = "sub", report = "sub/r.xml" }
        own = { kind = "python", function = "sub/ground.py:green", after = "tests" }
    """
    project.file("invariant.toml", settings)
    project.folder /= "sub"
    assert project("run", "--json").outcomes == [("verified", None)] * 4


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("contract", "contrat", "no key 'contrat'. Did you mean 'contract'?"),
        ("[probes.", "[probe.", "Did you mean 'probes'?"),
        ("samples", "sample", "probes.build: there is no key 'sample'. Did you mean 'samples'?"),
        ("max-cycles", "max-cycle", "Did you mean 'max_cycles'?"),
        ("max-cycles = 2", "max-cycles = 2\nmax_cycles = 9", "given twice"),
        ("max-cycles = 2", 'goal = "x"', "belongs at the top"),
        ("max-cycles = 2", "max-cycles = 0", "at least 1, not 0"),
        ("samples = 2", 'samples = "2"', "probes.build.samples: it should be a valid integer"),
        ("samples = 2", "samples = 0", "probes.build.samples: samples must be"),
        ("samples = 2", 'kind = "junti"', "Did you mean 'junit'?"),
        ("samples = 2", "[probes.Build]\ncommand = 'true'", "are one name"),
        ('command = ["test", "-e", "built"]', "", "probes.build: it needs the key 'command'"),
        ('["test", "-e", "built"]', '"true && false"', "needs a shell"),
        ('["test", "-e", "built"]', '"test -e\xa0built"', "no-break space"),
        ("[policy]", "[mask]\npatterns = 'Bearer\xa0.+'\n[policy]", "no-break space"),
        ('"c.limn"', "3", "contract: it must be a path"),
        ('"c.limn"', "c.limn", "line 2"),
        ("[policy]", "[mask]\npatterns = '('\n[policy]", "not a regular expression"),
        ("[policy]", '[mask]\npatterns = "\\bkey"\n[policy]', "single quotes"),
        ("[policy]", "[mask]\nenv = '$KEY'\n[policy]", "bare name"),
    ],
)
def test_bad_settings_are_refused_with_their_place(project, old, new, said):
    project.file("invariant.toml", SETTINGS.replace(old, new))
    project("run").refused(said)
    assert not (project.folder / "built").exists()


@pytest.mark.parametrize(("tool", "said"), [("liminate-", "Keep one"), ("liminate_", "write [")])
def test_no_settings_are_passed_over_in_silence(project, tool, said):
    project.file("pyproject.toml", as_pyproject(SETTINGS).replace("liminate-", tool))
    project("check").refused(said)


def test_python_runs_the_same_settings(project):
    config = invariant.load_config(project.folder)
    idle = anyio.run(lambda: config.run(lambda task: None, "Rest.", max_cycles=1))
    assert (idle.converged, idle.goal, idle.total_cycles) == (False, "Rest.", 1)
    assert anyio.run(config.run).converged
    copy = anyio.run(config.model_copy(update={"goal": "Build."}).run)
    assert (copy.converged, copy.goal) == (True, "Build.")


def test_frozen_texts_judge_whatever_the_work_tree_says_now(project):
    project.file("p.json", json.dumps({"name": "p", "vocabulary": []}))
    project.file("invariant.toml", f'packs = "p.json"{SETTINGS}')
    frozen = texts_of(find_config(project.folder))
    assert {path.name for path in frozen} == {"invariant.toml", "c.limn", "p.json"}
    for path in frozen:
        path.write_text("edited")
    settings = find_config(project.folder, frozen.get)
    spec, _ = describe_run(settings, settings.workdir(), {})
    result = anyio.run(run_spec, spec)
    assert (result.converged, result.contract) == (True, BUILD)
