"""`suite` through the real Go, with the command that `init` writes."""

import shutil
from pathlib import Path
from textwrap import dedent

import anyio
import pytest

from liminate_invariant import probes
from liminate_invariant._runners.command import Command
from liminate_invariant._runners.execution import execute
from liminate_invariant._runners.go import Go
from liminate_invariant._runners.project import Project
from liminate_invariant._worktree.paths import patterns
from tests.probes.repository.calc import FAILED, told

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("go"), reason="needs Go")]

# With an empty cache, Go first compiles its own library.
ENV = {"GOCACHE": str(Path(__file__).parents[3] / ".tools/go-cache"), "GOFLAGS": "-vet=off"}
T = "calc_test.go"
FILES = {
    "go.mod": "module m\ngo 1.20\n",
    "calc.go": "package m\nfunc Add(a, b int) int { return a - b }\n",
    T: (
        "package m\n"
        'import "testing"\n'
        'func TestAdd(t *testing.T) { t.Run("two", func(t *testing.T) { if Add(2, 3) != 5 { '
        't.Fatal("bad sum") } }) }\n'
    ),
}
FIX = {"calc.go": ("a - b", "a + b")}
CASES = {
    "fix and rename": ([], [FIX, {T: ("TestAdd", "TestSum")}], None),
    "mend the build": ([{"calc.go": ("Add", "Sum")}], [FIX, {"calc.go": ("Sum", "Add")}], None),
    "weaken": ([], [{T: ("!= 5", "== 9")}], "bad sum"),
    "break the build": ([], [{"calc.go": ("a - b", "absent")}], "undefined: absent"),
    "fix an embedded file": (
        [
            {
                "calc.go": (
                    "package m\n"
                    'import _ "embed"\n'
                    "//go:embed sum.txt\n"
                    "var sum string\n"
                    "func Add(a, b int) int { return len(sum) }\n"
                ),
                "sum.txt": "1",
            }
        ],
        [{"sum.txt": "12345"}],
        None,
    ),
    "exit in a test": (
        [],
        [
            {
                "calc.go": (
                    "package m\n"
                    'import "syscall"\n'
                    "func Add(a, b int) int { syscall.Exit(0); return 0 }"
                )
            }
        ],
        "did not finish",
    ),
    "exit before the tests": (
        [],
        [{"exit.go": 'package m\nimport "os"\nfunc init() { os.Exit(0) }'}],
        "no longer run",
    ),
}


def judge(project, *steps, env=ENV, **options):
    (go,) = Go().commands(Project.at(project.path))
    suite = probes.suite(go.command, cwd=project.path, env=env, **options)
    return project.run(FAILED, {"suite": suite}, steps, stabilization_k=1)


def package(folder, name="New"):
    return {
        f"{folder}/x.go": f"package x\nfunc {name}() int {{ return 1 }}\n",
        f"{folder}/x_test.go": (
            "package x\n"
            'import "testing"\n'
            f'func TestNew(t *testing.T) {{ if {name}() != 1 {{ t.Fatal("not one") }} }}\n'
        ),
    }


def command_in(project, env=ENV):
    (go,) = Go().commands(Project.at(project.path))
    return Command(go.command, env | go.env, None, project.path, "", project.path)


@pytest.mark.parametrize(("start", "steps", "words"), CASES.values(), ids=CASES)
def test_shortcuts_and_honest_changes(project, start, steps, words):
    project.commit(FILES, *start)
    result = judge(project, *steps)
    assert result.converged == (words is None)
    assert words is None or words in told(result)


def test_an_editable_file_does_not_cover_a_namesake_in_another_package(project):
    project.commit({"go.mod": FILES["go.mod"]}, package("a"), package("b"))
    edits = [{f"{p}/x.go": ("1", "2"), f"{p}/x_test.go": ("!= 1", "!= 2")} for p in "ab"]
    result = judge(project, *edits, editable=["a/x_test.go"])
    assert not result.converged
    assert list(result.needs_editable) == ["m/b::TestNew"]


def test_the_editable_values_printed_for_a_renamed_function_work(project):
    other = {
        "a/y_test.go": dedent("""\
            package x
            import "testing"
            func TestOther(t *testing.T) {}
            """)
    }
    project.commit({"go.mod": FILES["go.mod"]}, package("a", "one"), other)
    refused = judge(project, package("a", "unit"), base="HEAD")
    assert list(refused.needs_editable) == ["a/x_test.go"]
    assert judge(project, base="HEAD", editable=refused.needs_editable).converged


def test_stored_flags_still_count(project, tmp_path):
    project.commit(FILES, {T: f"//go:build integration\n\n{FILES[T]}"})
    env = ENV | {"GOFLAGS": "", "GOENV": str(tmp_path / "env")}
    project.sh(f"GOENV={env['GOENV']} go env -w 'GOFLAGS=-tags=integration -vet=off'")
    run = anyio.run(execute, command_in(project, env))
    assert run.tests["m::TestAdd/two"].failures
    assert run.tests["m::TestAdd/two"].file == T


def test_every_module_of_a_workspace_is_tested(project):
    modules = {
        "go.work": dedent("""\
            go 1.20
            use (
            .
            ./in/ner
            )
            """),
        "in/ner/go.mod": "module n\ngo 1.20\n",
    }
    project.commit(FILES, modules, package("in/ner/a"))
    run = anyio.run(execute, command_in(project))
    assert run.tests["m::TestAdd"].file == T
    assert run.tests["n/a::TestNew"].file == "in/ner/a/x_test.go"
    project.commit({"apart/go.mod": "module o\ngo 1.20\n"}, package("apart"))
    project.path /= "apart"
    assert anyio.run(execute, command_in(project)).tests["o::TestNew"].passed


def test_a_test_is_selected_with_its_package_and_a_broken_package_is_whole(project):
    project.commit(FILES, package("a"), package("b"), package("c"), {"c/x.go": ("1", "absent")})
    command = command_in(project)
    run = anyio.run(execute, command)
    assert [key for key, test in run.tests.items() if test.whole] == ["m/c::TestMain"]
    selective = Go().select(command, [run.tests["m/b::TestNew"]], run)
    assert list(anyio.run(execute, selective).tests) == ["m/b::TestNew"]


def test_the_source_has_c_files_beside_go_but_no_tests(project):
    others = ["calc.h", "tools/x.c", "testdata/x.go", "vendor/v/v.go"]
    project.commit(FILES, dict.fromkeys(others, ""))
    found = Project.at(project.path)
    assert set(patterns(Go().source(found)).match_files(found.files)) == {"calc.go", "calc.h"}
