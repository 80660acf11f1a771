"""Examples that a change takes out of doctests, through the real pytest."""

import sys

from liminate_invariant import probes

SECOND = ">>> abs(-2)\n2\n"
EXAMPLES = f">>> abs(-1)\n1\n{SECOND}"


def test_a_docstring_and_a_text_file_that_lose_an_example_are_weakened(project):
    project.commit({"calc.py": f"def neg(a):\n    '''\n{EXAMPLES}'''\n", "guide.rst": EXAMPLES})
    command = [sys.executable, "-m", "pytest", "--junitxml={report}", "--doctest-modules"]
    probe = probes.suite([*command, "--doctest-glob=*.rst"], cwd=project.path)
    steps = [{"calc.py": (SECOND, ""), "guide.rst": (SECOND, "")}]
    rules = "require weakened of suite is 0"
    result = project.run(rules, {"suite": probe}, steps, stabilization_k=1)
    assert result.values["suite"]["weakened"] == 2
