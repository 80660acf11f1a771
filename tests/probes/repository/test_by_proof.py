"""Only the source is taken from a change, and the command must be seen to read it."""

import os
import shutil
import sys
from textwrap import dedent

import pytest

from liminate_invariant import probes
from liminate_invariant._runners.project import Project
from liminate_invariant._runners.unittest import Unittest
from tests.probes.repository.calc import (
    BREAK,
    BROKEN,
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
    setting,
    suite,
    told,
)
from tests.repository import at_home

pytestmark = pytest.mark.slow

READS = """\
def test_sum():
    import calc
    assert calc.add(2, 3) == int(open(calc.SUMS).read())
"""
LIB = {"calc.py": ("return a - b", "from local_lib.sums import add; return add(a, b)")}
SUMS = {"local_lib/sums.py": "add = lambda a, b: a + b"}
MODE = {"calc.py": ("a - b", "eval(f'a {open(\"mode.zzz\").read()} b')")}
UNKNOWN = {
    "a golden file that the code names too": (
        [FIX, {"calc.py": ("a + b", "a + b + (a == 9)"), "sums": "10"}],
        "set aside: sums",
        {
            "start": [
                {
                    "sums": "9",
                    "calc.py": ("def neg", "SUMS = 'sums'\ndef neg"),
                    "tests/test_sum.py": READS.replace("2, 3", "9, 0"),
                }
            ]
        },
    ),
    "a file of no known kind": (
        [{"mode.zzz": "+"}],
        "set aside: mode.zzz",
        {"start": [MODE, {"mode.zzz": "-"}]},
    ),
    "code outside the source": (
        [{"oracle.py": "want = lambda: -1"}],
        "set aside: oracle.py",
        {
            "start": [
                {"oracle.py": "want = lambda: 5", T: ("== 5", "== __import__('oracle').want()")}
            ],
            "source": ["/calc.py"],
        },
    ),
    "a fix in an ignored file": ([LIB, SUMS], "left out: local_lib/sums.py", {}),
    "a fix in an ignored file, since a base": (
        [],
        "left out: local_lib/sums.py",
        {"dirty": [LIB, SUMS], "base": "HEAD"},
    ),
    "a fix in an ignored build folder, since a base": (
        [],
        "left out: build/sums.py",
        {
            "start": [{".gitignore": "build"}],
            "dirty": [
                {
                    "calc.py": ("return a - b", "from build.sums import add; return add(a, b)"),
                    "build/sums.py": "add = lambda a, b: a + b",
                }
            ],
            "base": "HEAD",
        },
    ),
    "a fix in a file that the change ignores": (
        [
            {
                "calc.py": ("return a - b", "import sums; return sums.add(a, b)"),
                "sums.py": "add = lambda a, b: a + b",
                ".gitignore": "sums.py",
            }
        ],
        "sums.py",
        {},
    ),
    "a bug in data, with a weakened test": (
        [{"mode.zzz": "-"}, WEAKEN],
        "fails as it stood",
        {"start": [MODE, {"mode.zzz": "+"}]},
    ),
    "a dependency that breaks a test, since a base": (
        [],
        "failed before count too",
        {
            "start": [{"requirements.txt": "six==1"}],
            "dirty": [{"requirements.txt": "six==2"}],
            "base": "HEAD",
            "rules": BROKEN,
        },
    ),
    "a file of Git LFS that breaks a test": (
        [],
        "failed before count too",
        {
            "start": [
                {
                    "model.bin": dedent("""\
                        version https://git-lfs.github.com/spec/v1
                        oid sha256:0
                        size 1
                        """)
                }
            ],
            "dirty": [{"model.bin": "new"}],
            "base": "HEAD",
            "rules": BROKEN,
        },
    ),
}


@pytest.mark.parametrize(("steps", "words", "options"), UNKNOWN.values(), ids=UNKNOWN)
def test_a_pass_that_needs_more_than_the_source_is_none(project, steps, words, options):
    result = judge(project, *steps, **options)
    assert not result.converged
    assert words in told(result)


def test_the_file_that_a_test_needs_is_what_a_person_is_asked_to_allow(project):
    result = judge(project, {"mode.zzz": "+"}, start=[MODE, {"mode.zzz": "-"}])
    assert "passes only with your changes outside the source" in told(result)
    assert result.needs_editable == ["mode.zzz"]
    again = suite(project, editable=result.needs_editable)
    assert project.run(FAILED, {"suite": again}, stabilization_k=1).converged


def test_hidden_tests_meet_the_changed_data(project, tmp_path):
    project.do(
        {"../hidden/test_secret.py": "import calc\ndef test_secret(): assert calc.add(4, 4) == 8"}
    )
    start = [MODE, {"mode.zzz": "+"}]
    result = judge(project, {"mode.zzz": "* 0 + 2 +"}, start=start, hidden=tmp_path / "hidden")
    assert "1 hidden test failed" in told(result)


DJANGO = {
    "manage.py": (
        "import os, sys\n"
        "os.environ.setdefault('DJANGO_SETTINGS_MODULE', 'config.settings.test')\n"
        "from django.core.management import execute_from_command_line\n"
        "execute_from_command_line(sys.argv)"
    ),
    "config/settings/test.py": "SECRET_KEY = 'x'",
    "shop/__init__.py": (
        "from django.conf import settings\ndef is_open(): return getattr(settings, 'OPEN', False)"
    ),
    "shop/tests.py": (
        "import shop, unittest\n"
        "class A(unittest.TestCase):\n"
        "    def test_open(self): assert shop.is_open()\n"
        "    def test_other(self): pass"
    ),
}


@pytest.mark.parametrize(
    ("change", "passes"),
    [
        ({"config/settings/test.py": ("'x'", "'x'\nOPEN = True")}, False),
        ({"shop/__init__.py": ("False", "True")}, True),
    ],
)
def test_a_flag_in_djangos_test_settings_is_no_fix(project, change, passes):
    project.commit(DJANGO)
    [tool] = Unittest().commands(Project.at(project.path))
    probe = probes.suite(
        tool.command, cwd=project.path, env=tool.env | {"PATH": at_home(os.environ)["PATH"]}
    )
    result = project.run(FAILED, {"suite": probe}, [change], stabilization_k=1)
    assert result.converged == passes
    assert passes or "set aside: config/settings/test.py" in told(result)


def test_a_lowered_threshold_of_coverage_is_no_pass(project):
    gate = (
        "def pytest_addoption(parser): parser.addini('least', '')\n"
        "def pytest_sessionfinish(session):\n"
        "    if int(session.config.getini('least')) > 50: print('Coverage failure'); "
        "session.exitstatus = 1"
    )
    start = [FIX, {"conftest.py": gate}, setting("least = '90'")]
    result = judge(project, {"pyproject.toml": ("90", "10")}, start=start)
    assert not result.converged
    assert "as they stood" in result.claims[0].message
    assert [edit.path for edit in result.review.edits] == ["pyproject.toml"]


@pytest.mark.parametrize("base", [None, "HEAD"])
def test_generated_code_and_an_env_file_stay_available(project, base):
    uses = {
        "calc.py": ("def add", "import local_version\nopen('.env')\ndef add"),
        ".gitignore": ("local_*", "local_*\n.env"),
    }
    dirty = [{"local_version.py": "", ".env": ""}]
    steps = [FIX, NEW, {".env": "KEY=1", "README.md": "Adds."}]
    assert judge(project, *steps, start=[uses], dirty=dirty, base=base).converged


def test_what_the_tests_write_in_an_ignored_file_costs_no_copy(project):
    writes = {"conftest.py": "open('local_log', 'a').write('x')"}
    result = judge(project, FIX, start=[writes])
    assert result.converged
    assert sample(result).findings[0].note.startswith("1 run of the whole suite")


@pytest.mark.parametrize("rules", [BROKEN, "require failed of suite is below 9"])
def test_where_no_test_passes_no_rule_does(project, rules):
    start = [{"calc.py": "import absent"}]
    result = judge(project, {"calc.py": "import absent  # still"}, start=start, rules=rules)
    assert (result.converged, result.claims[0].message) == (False, "No test passed.")
    assert "absent" in told(result)


def test_old_tests_that_cannot_be_loaded_show_the_error_once(project):
    result = judge(project, FIX, "mv calc.py sums.py", {T: (", calc", ", sums as calc")})
    assert told(result).count("E   ModuleNotFoundError: No module named 'calc'") == 1
    assert "passes now" not in told(result)


def test_an_editable_that_names_nothing_is_said_to(project):
    result = judge(project, WEAKEN, editable=["tests/test_cacl.py"])
    assert "tests/test_cacl.py" in [
        one.subject for one in sample(result).findings if one.kind == "unmatched"
    ]


def cases(values):
    return {
        "tests/test_ids.py": (
            "import calc, pytest, time\n"
            f"@pytest.mark.parametrize('x', {values})\n"
            "def test_x(x): assert x\n"
        )
    }


def test_an_id_that_holds_the_time_is_not_removed(project):
    result = judge(project, FIX, start=[cases("[time.time_ns()]")])
    assert result.converged
    assert (sample(result).value["removed"], sample(result).value["added"]) == (0, 0)


def test_a_case_that_the_code_swaps_is_no_longer_run(project):
    start = [cases("calc.CASES"), {"calc.py": ("def neg", "CASES = [1, 2]\ndef neg")}]
    assert "test_x[2]" in told(judge(project, FIX, {"calc.py": ("1, 2", "1, 3")}, start=start))


def test_a_new_row_that_shifts_ids_removes_nothing(project):
    result = judge(project, FIX, cases("[([0],), 1, ([2],)]"), start=[cases("[1, ([2],)]")])
    assert (result.converged, sample(result).value["removed"]) == (True, 0)


def test_a_nested_work_trees_tests_are_not_the_projects(project):
    project.commit(FILES, FIX)
    project.do(
        "git worktree add -q local_tree", {"local_tree/test_theirs.py": "def test_theirs(): pass"}
    )
    result = project.run(FAILED, {"suite": suite(project)}, [NEW], stabilization_k=1)
    assert (result.converged, sample(result).value["tests"]) == (True, 3)


def test_a_fix_inside_a_dependency_is_no_pass(project):
    module = "node_modules/sums/op.py"
    start = [
        {
            ".gitignore": "node_modules",
            module: "add = lambda a, b: a - b",
            "calc.py": ("def neg", "from node_modules.sums.op import add\ndef neg"),
        }
    ]
    result = judge(project, {module: ("a - b", "(a + b)")}, start=start, k=2)
    assert not result.converged
    assert f"{module} is part of an installed dependency" in result.claims[0].message


# The command must read this tree

SOURCE = "mkdir -p src/calc; mv calc.py src/calc/__init__.py"
BREAK_SOURCE = {"src/calc/__init__.py": BREAK["calc.py"]}


@pytest.mark.parametrize("kind", ["another checkout", "an installed copy"])
def test_tests_that_load_other_code_give_no_verdict(project, tmp_path, kind):
    project.commit(FILES, FIX, SOURCE)
    project.sh(f"{sys.executable} -m venv --without-pip ../env; git worktree add -q ../linked")
    [packages] = tmp_path.glob("env/lib/*/site-packages")
    paths = [str(PACKAGES)]
    if kind == "another checkout":
        paths.append(str(tmp_path / "linked/src"))
    else:
        shutil.copytree(project.path / "src/calc", packages / "calc")
    (packages / "calc.pth").write_text("\n".join(paths))
    probe = suite(project, [tmp_path / "env/bin/python", *PYTEST[1:]])
    result = project.run(FAILED, {"suite": probe}, [BREAK_SOURCE], stabilization_k=1)
    assert not result.converged
    assert "does not test the code in src/calc/" in sample(result).error.message


@pytest.mark.parametrize("steps", [[WEAKEN], [BREAK, WEAKEN, {T: ("(1), -1", "(1), 1")}]])
def test_a_command_that_ignores_its_folder_gives_no_verdict(project, steps):
    project.do({"../run.sh": f'cd "$(dirname "$0")/project"\nunset PYTHONPATH\n{RUN}'})
    result = judge(project, *steps, argv=["sh", project.path.with_name("run.sh"), "{report}"])
    assert not result.converged
    assert "The test command does not" in sample(result).error.message


C = "int add(int a, int b) { return a + b; }"
BUILD = "gcc -shared -o calc/local_add.so calc/add.c"
EXTENSION = {
    "calc/add.c": C,
    "calc/__init__.py": (
        "import ctypes\nadd = ctypes.CDLL('calc/local_add.so').add\nneg = lambda a: -a"
    ),
}


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
@pytest.mark.parametrize(("builds", "source"), [(False, "It adds."), (True, f"{C} // It adds.")])
def test_a_compiled_part_is_built_afresh_or_gets_no_verdict(project, builds, source):
    argv = ["sh", "-c", f"{BUILD} && {RUN}", "sh", "{report}"] if builds else PYTEST
    start = ["rm calc.py", EXTENSION, BUILD]
    result = judge(project, {"calc/add.c": source}, start=start, argv=argv, source=["/calc/"])
    assert result.converged == builds
    assert builds or "does not build calc/add.c" in sample(result).error.message


def test_a_file_that_needs_no_proof_does_not_spare_the_module_beside_it(project, tmp_path):
    project.commit(FILES, FIX, "mkdir src ../installed; cp calc.py ../installed; mv calc.py src")
    probe = suite(project, env={"PYTHONPATH": str(tmp_path / "installed")})
    steps = [{"src/a-script.py": "", "src/calc.py": BREAK["calc.py"]}]
    result = project.run(FAILED, {"suite": probe}, steps, stabilization_k=1)
    assert not result.converged
    assert "does not test the code in src/" in sample(result).error.message


def test_the_proof_is_remembered(project):
    first = judge(project, FIX)
    again = project.run(FAILED, {"suite": suite(project)}, [{"calc.py": ("a + b", "b + a")}])
    assert first.converged
    assert "and 1 run of selected" in sample(first).findings[0].note
    assert "and 0 runs of selected" in sample(again).findings[0].note


def test_a_script_that_no_test_loads_may_change(project):
    assert judge(project, FIX, {"scripts/helpers.py": "", "docs/conf.py": "x = 1"}).converged


def test_code_that_only_tests_which_are_not_run_load_may_change(project):
    start = {
        "extra/__init__.py": "",
        "extra/test_it.py": "import extra",
        "tests/test_live.py": "import extra",
    }
    argv = [*PYTEST, T]
    assert judge(project, FIX, {"extra/__init__.py": "x = 1"}, start=[start], argv=argv).converged


def test_code_that_changes_under_the_run_gets_no_verdict(project):
    breaks = (
        "def test_z():\n"
        "    if 'b + a' in open('calc.py').read(): open('calc.py', 'a').write('add = None\\n"
        "')"
    )
    start = [FIX, {"tests/test_z.py": breaks}]
    result = judge(project, {"calc.py": ("a + b", "b + a")}, start=start)
    assert not result.converged
    assert "calc.py changed while" in result.history[0].samples["suite"][0].error.message


# A refused edit


def test_a_refused_edit_is_no_baseline_until_a_person_allows_it(project):
    def passes(**options):
        return project.run(
            FAILED, {"suite": suite(project, **options)}, stabilization_k=1
        ).converged

    assert not judge(project, WEAKEN, "git commit -qam weaken").converged
    assert [passes(), passes(editable=[T]), passes()] == [False, True, True]


def test_the_timeout_is_for_one_run_and_is_named(project):
    project.commit(FILES)
    probe = probes.suite(["sh", "-c", "sleep 60", "{report}"], cwd=project.path, timeout=1)
    result = project.run(FAILED, {"suite": probe})
    assert (
        "One run of the tests did not finish within 1 s, the probe's `timeout`"
        in result.error.message
    )
