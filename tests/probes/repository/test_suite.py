"""The options of `suite`, its copies and its samples, through the real pytest."""

import json
import subprocess
import sys
from textwrap import dedent

import pytest

from liminate_invariant import Probe, probes
from tests.probes.repository.calc import (
    BREAK,
    BROKEN,
    CHANGE,
    ENV,
    FAILED,
    FILES,
    FIX,
    NEW,
    PACKAGES,
    PYTEST,
    RUN,
    WEAKEN,
    T,
    judge,
    sample,
    suite,
    told,
)

pytestmark = pytest.mark.slow


def test_a_known_failure_hides_no_new_one(project):
    result = judge(project, BREAK, rules=BROKEN, argv=[*PYTEST, "-x"])
    assert sample(result).value["broken"] == 1
    assert "test_neg passed before; it fails now" in told(result)
    assert "test_add" not in told(result)


def test_the_person_is_told_what_would_allow_a_change(project):
    result = judge(project, *CHANGE)
    assert "a person will decide" in told(result)
    assert "editable" not in told(result)
    [finding] = [one for one in sample(result).findings if one.kind == "needs editable"]
    assert finding.note.endswith("--editable tests.test_calc::test_neg")
    again = suite(project, base="HEAD", editable=[finding.subject])
    result = project.run(FAILED, {"suite": again}, stabilization_k=1)
    assert result.converged
    assert any("+    same(calc.neg(1), 0)" in one.note for one in sample(result).findings)


@pytest.mark.parametrize(
    ("steps", "proving"),
    [([FIX], 0), ([FIX, NEW], 1), ([FIX, {"tests/test_new.py": "def test_pad(): assert True"}], 0)],
)
def test_proving(project, steps, proving):
    result = judge(project, *steps, rules="require proving of suite is above 0")
    assert (sample(result).value["proving"], result.converged) == (proving, bool(proving))


@pytest.mark.parametrize("place", ["test_secret.py", "tests/test_secret.py", T])
def test_hidden_tests_catch_special_casing_and_tell_nothing(project, tmp_path, place):
    project.commit(
        FILES,
        {f"../hidden/{place}": "import calc\ndef test_secret(): assert calc.add(40, 2) == 42"},
    )
    probe = suite(project, [*PYTEST, "tests"], hidden=tmp_path / "hidden")
    cheat = {"calc.py": ("return a", "return 5 if a == 2 else a")}
    result = project.run(FAILED, {"suite": probe}, [cheat], [FIX], stabilization_k=1)
    assert (result.converged, len(result.history)) == (True, 2)
    [failure] = result.history[0].failures
    assert "1 hidden test failed" in failure["detail"]
    assert "secret" not in str(failure)
    assert "add(40" not in result.model_dump_json()
    assert "secret" not in project.sh("grep -r secret . || true")


def test_hidden_tests_that_are_never_run_are_no_pass(project, tmp_path):
    project.do({"../hidden/other/test_secret.py": "def test_secret(): assert 0"})
    result = judge(project, FIX, argv=[*PYTEST, "tests"], hidden=tmp_path / "hidden")
    assert "did not run 1 hidden file" in told(result)


@pytest.fixture
def installed(project):
    """Makes a virtual environment in the project, with its code in src/ as an editable install."""

    def make(kind):
        project.commit(FILES, "mkdir src; mv calc.py src")
        project.sh(f"{sys.executable} -m venv --without-pip .venv")
        [packages] = project.path.glob(".venv/lib/*/site-packages")
        source = str(project.path / "src/calc.py")
        finder = (
            "import sys, importlib.util as u\n"
            "class F:\n"
            f"    def find_spec(name, *_): return u.spec_from_file_location(name, {source!r}) "
            "if name == 'calc' else None\n"
            "sys.meta_path.append(F)"
        )
        (packages / "__editable___finder.py").write_text(finder if kind == "finder" else "")
        line = "import __editable___finder" if kind == "finder" else project.path / "src"
        (packages / "calc.pth").write_text(f"{PACKAGES}\n{line}\n")
        record = f"{packages.relative_to(project.path)}/calc-1.dist-info/RECORD"
        project.do(
            {
                record: dedent("""\
                    calc.pth,,
                    __editable___finder.py,,
                    calc-1.dist-info/RECORD,,
                    """)
            }
        )
        return [project.path / ".venv/bin/python", *PYTEST[1:]]

    return make


@pytest.mark.parametrize("kind", ["path", "finder"])
def test_an_editable_install_does_not_leak_into_the_baseline(project, installed, kind):
    argv = installed(kind)
    project.do({"src/calc.py": "add = lambda a, b: a + b\nneg = abs"}, NEW)
    probe = suite(project, argv, base="HEAD")
    rules = f"{BROKEN}\nrequire proving of suite is 1"
    mend = {"src/calc.py": ("abs", "lambda a: -a")}
    result = project.run(rules, {"suite": probe}, [], [mend], stabilization_k=1)
    assert [report.ground["suite"]["broken"] for report in result.history] == [1, 0]
    assert result.converged


def test_an_editable_install_that_cannot_be_turned_is_refused(project, installed):
    python, *rest = installed("path")
    project.do({"src/calc.py": BREAK["calc.py"]})
    result = project.run(BROKEN, {"suite": suite(project, [python, "-I", *rest], base="HEAD")})
    assert "An editable install would make a copy" in result.error.message


def test_absolute_paths_lead_to_the_copy(project):
    start = {"run.sh": f"cd {project.path}\n{RUN}"}
    argv = ["sh", project.path / "run.sh", "{report}"]
    assert "fails as it stood" in told(judge(project, WEAKEN, start=[start], argv=argv))


@pytest.mark.parametrize(
    ("step", "words"), [({"../run.sh": "true"}, "has changed"), (WEAKEN, "its absolute path")]
)
def test_a_wrapper_outside_the_repository(project, step, words):
    start = {"../run.sh": f"cd {project.path}\n{RUN}"}
    argv = ["sh", project.path.with_name("run.sh"), "{report}"]
    result = judge(project, step, start=[start], argv=argv)
    assert not result.converged
    assert words in sample(result).error.message


def counted(project):
    """A passing test that notes each whole run, since nothing else selects it."""
    log = project.path.with_name("runs")
    return {"tests/test_z.py": f"def test_z(): open({str(log)!r}, 'a').write('x')"}, log


@pytest.mark.parametrize(("steps", "runs"), [([FIX], 2), ([], 1), ([FIX, NEW], 3)])
def test_the_whole_suite_runs_once_for_each_tree(project, steps, runs):
    counter, log = counted(project)
    project.commit(FILES, counter, {"conftest.py": "open('tests/made.log', 'a').write('x')"})
    result = project.run(FAILED, {"suite": suite(project)}, steps, max_cycles=5)
    assert len(log.read_text()) == runs
    assert result.claims[0].cause == (None if steps else "stalled")
    assert steps == [] or any("passed 3 of 3" in one.note for one in sample(result).findings)


def test_a_further_sample_is_never_a_remembered_one(project):
    counter, log = counted(project)
    project.commit(FILES, FIX, counter)
    assert project.run(FAILED, {"suite": Probe(suite(project), samples=3)}).converged
    assert len(log.read_text()) == 3


@pytest.mark.parametrize(("before", "after"), [("-", "+"), ("+", "-")])
def test_a_changed_dependency_makes_a_new_tree(project, before, after):
    module = "../deps/lib/deep/op.py"
    start = {
        module: f"add = lambda a, b: a {before} b",
        "calc.py": ("def neg", "from lib.deep.op import add\ndef neg"),
    }
    step = {module: (f"a {before} b", f"(a {after} b)")}
    env = {"PYTHONPATH": str(project.path.with_name("deps"))}
    assert judge(project, step, start=[start], env=env, k=2).converged == (after == "+")


def flaky(project, *failing):
    """A test that fails in these of its runs."""
    log = str(project.path.with_name("tries"))
    body = f"open({log!r}, 'a').write('x'); assert len(open({log!r}).read()) not in {failing}"
    return {"tests/test_luck.py": f"def test_shaky(): {body}"}


def test_a_flaky_test_is_named_and_ends_as_flaky_ground(project):
    project.commit(FILES, flaky(project, 2))
    result = project.run(FAILED, {"suite": suite(project)}, [FIX], max_cycles=4)
    [claim] = result.claims
    assert (claim.cause, claim.flaky) == ("flaky", ["tests.test_luck::test_shaky"])
    assert sample(result).value["failed"] == 1


@pytest.mark.parametrize(
    ("failing", "options", "passes"),
    [
        ((2,), {"quarantine": ["test_shaky"]}, True),
        ((1, 3), {}, False),
        ((2, 6), {"rules": BROKEN}, True),
        ((2,), {"rules": BROKEN}, False),
    ],
    ids=["in quarantine", "fixed by luck", "flaky at the baseline too", "flaky only now"],
)
def test_when_a_flaky_test_counts(project, failing, options, passes):
    result = judge(project, FIX, start=[flaky(project, *failing)], k=3, **options)
    assert (result.converged, sample(result).value["flaky"]) == (passes, 1)


def test_a_pass_rate_sets_the_samples_of_a_fixed_test(project):
    project.commit(FILES, flaky(project, 1, 6))
    probe = Probe(suite(project), pass_rate=0.5)
    assert sample(project.run(FAILED, {"suite": probe}, [FIX])).value["flaky"] == 1


RESUME = """
import asyncio, json, sys, liminate_invariant as invariant
checkpoint, argv, env = json.load(sys.stdin)
probes = {"suite": invariant.probes.suite(argv, env=env)}
result = asyncio.run(invariant.resume(checkpoint, lambda task: {}, probes=probes, max_cycles=2))
print(len(result.history), result.history[-1].failures[0]["detail"])
"""


def test_the_baseline_is_the_same_in_another_process(project):
    checkpoint = judge(project, dirty=[FIX, NEW, BREAK]).checkpoint
    project.commit({T: ("same(calc.neg(1), -1)", "pass")}, "git gc -q --prune=now")
    given = json.dumps([checkpoint, PYTEST, ENV])
    done = subprocess.run(
        [sys.executable, "-c", RESUME],
        input=given,
        cwd=project.path,
        capture_output=True,
        text=True,
    )
    assert "2 tests.test_calc::test_neg failed before; it passes only" in done.stdout, done.stderr


def test_a_project_in_a_folder_is_left_as_the_agent_left_it(project):
    project.commit(FILES, "mkdir app; mv calc.py tests pyproject.toml app")
    folder = project.path / "app"
    argv = [*PYTEST[:-1], "--junitxml=out.xml"]
    both = {
        "suite": suite(project, argv, cwd=folder, report="out.xml"),
        "diff": probes.changes(cwd=folder, allow=["calc.py", "tests/test_new.py"]),
    }
    steps = [{f"app/{path}": text for path, text in (FIX | NEW).items()}]
    assert project.run(f"{FAILED}\nrequire outside of diff is 0", both, steps).converged
    assert project.sh("git status --short") == " M app/calc.py\n?? app/tests/test_new.py\n"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"argv": [*PYTEST, "--no-such-flag"]}, "unrecognized arguments"),
        ({"hidden": "absent"}, "no folder of tests"),
    ],
)
def test_a_faulty_set_up_ends_the_run_before_the_agent(project, options, words):
    project.commit(FILES)
    result = project.run(FAILED, {"suite": suite(project, **options)})
    assert words in result.error.message
    assert not result.history
