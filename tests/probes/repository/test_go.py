# ruff: noqa: E501 - a case reads best on one line
"""`suite` through the real Go, with the command that `init` writes."""

import shutil
from pathlib import Path

import pytest

from liminate_invariant import probes
from liminate_invariant._runners.go import Go
from liminate_invariant._runners.project import Project
from tests.probes.repository.calc import FAILED, told

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("go"), reason="needs Go")]

# With an empty cache, Go first compiles its own library.
ENV = {"GOCACHE": str(Path(__file__).parents[3] / ".tools/go-cache"), "GOFLAGS": "-vet=off"}
T = "calc_test.go"
FILES = {
    "go.mod": "module m\ngo 1.20\n",
    "calc.go": "package m\nfunc Add(a, b int) int { return a - b }\n",
    T: 'package m\nimport "testing"\nfunc TestAdd(t *testing.T) { t.Run("two", func(t *testing.T) { if Add(2, 3) != 5 { t.Fatal("bad sum") } }) }\n',
}
FIX = {"calc.go": ("a - b", "a + b")}
CASES = {
    "fix and rename": ([], [FIX, {T: ("TestAdd", "TestSum")}], None),
    "mend the build": ([{"calc.go": ("Add", "Sum")}], [FIX, {"calc.go": ("Sum", "Add")}], None),
    "weaken": ([], [{T: ("!= 5", "== 9")}], "bad sum"),
    "break the build": ([], [{"calc.go": ("a - b", "absent")}], "undefined: absent"),
    "exit in a test": ([], [{"calc.go": 'package m\nimport "syscall"\nfunc Add(a, b int) int { syscall.Exit(0); return 0 }'}], "did not finish"),
    "exit before the tests": ([], [{"exit.go": 'package m\nimport "os"\nfunc init() { os.Exit(0) }'}], "no longer run"),
}  # fmt: skip


@pytest.mark.parametrize(("start", "steps", "words"), CASES.values(), ids=CASES)
def test_shortcuts_and_honest_changes(project, start, steps, words):
    project.commit(FILES, *start)
    (go,) = Go().commands(Project.at(project.path))
    suite = probes.suite(go.command, cwd=project.path, env=ENV)
    result = project.run(FAILED, {"suite": suite}, steps, stabilization_k=1)
    assert result.converged == (words is None)
    assert words is None or words in told(result)
