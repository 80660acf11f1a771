"""The lines that Go's tests do not run, against the real Go."""

import shutil
from textwrap import dedent

import anyio
import pytest

from liminate_invariant._runners.command import Command
from liminate_invariant._runners.execution import execute

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("go"), reason="needs Go")]

GO = ["sh", "-c", 'go test -json "$@" > "$0"', "{report}", "./..."]
FILES = {
    "go.mod": "module example.com/shop\n\ngo 1.20\n",
    "price/price.go": """package price

func Of(count int) int {
	if count > 9 {
		// A discount.
		return count - 1
	}
	return count
}
""",
    "price/limit.go": "package price\n\nconst Limit = 9\n",
    "price/other.go": dedent("""\
        //go:build never

        package price

        func Other() int { return 1 }
        """),
    "shop_test.go": """package shop

import ("testing"; "example.com/shop/price")

func TestPrice(t *testing.T) { price.Of(1) }
""",
    "test.sh": 'go test -json ./... > "$1"',
}


def measure(root, argv):
    for path, text in FILES.items():
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).write_text(text)
    measured = [path for path in FILES if path.startswith("price/")]
    run = anyio.run(execute, Command(argv, {}, None, root, "", root, measured))
    assert [test.passed for test in run.tests.values()] == [True]
    assert not run.doubt
    return run


@pytest.mark.parametrize("argv", [GO, ["sh", "test.sh", "{report}"]])
def test_lines_count_that_the_tests_of_another_package_run(tmp_path, argv):
    assert measure(tmp_path, argv).unrun == {"price/price.go": [6], "price/limit.go": []}


def test_the_users_own_profile_is_left_alone(tmp_path):
    run = measure(tmp_path, [*GO, "-coverprofile=own.out"])
    assert (tmp_path / "own.out").exists()
    assert run.unrun is None
    assert "-coverprofile" in run.unmeasured
