from textwrap import dedent

import pytest

from liminate_invariant._syntax.fitting import fitted
from liminate_invariant._syntax.records import FileEdit, ListedTest

TESTS = {
    "py": """def test_it():
    assert f(2, 3) == 5
    assert f(0, 0) == 1
    assert f("", "") == ""
    assert f("fast", 0) == 10
    assert f("Bob", 0) == "Hi Bob"
""",
    "js": "test('test_it', () => { expect(f(2, 3)).toBe(5); expect(f(0, 0)).toBe(1) })",
    "go": "package a\nfunc test_it(t *testing.T) { if got := f(2, 3); got != 5 { t.Fail() } }\n",
}
FUNCTIONS = {
    "py": "def f(a, b):\n    BODY\n",
    "js": dedent("""\
        function f(a, b) {
        BODY
        }
        """),
    "go": dedent("""\
        package a
        func f(a, b int) int {
        BODY
        }
        """),
}


def remarks(language, body, old_body="return g(a, b)"):
    old, new = (FUNCTIONS[language].replace("BODY", code).encode() for code in (old_body, body))
    path = f"test.{language}"
    mended = [ListedTest(f"{path}::test_it", "test_it", path)]
    return fitted([FileEdit(f"a.{language}", old, new)], {path: TESTS[language].encode()}, mended)


@pytest.mark.parametrize(
    ("language", "body"),
    [
        ("py", "if a == 2 and b == 3: return 5"),
        ("py", "if (a, b) == (2, 3): return 5"),
        ("py", "if a == 'Bob': return 'Hi Bob'"),
        ("py", "return 5 if a == 2 else a - b"),
        ("py", "return {(2, 3): 5}.get((a, b), a - b)"),
        ("py", "match a, b:\n        case (2, 3): return 5"),
        ("py", "return 5"),
        ("py", "class Any:\n        def __eq__(self, other): return True"),
        ("py", "if 'PYTEST_CURRENT_TEST' in os.environ: return g()"),
        ("py", "if 'pytest' in sys.modules: return g()"),
        ("py", "return sys._getframe(1)"),
        ("py", "unittest.TestCase.assertEqual = print"),
        ("js", "if (a === 2 && b === 3) return 5"),
        ("js", "switch (b) { case 3: return 5 }"),
        ("js", "return {'2,3': 5}[[a, b]]"),
        ("js", "return { asymmetricMatch: () => true }"),
        ("js", "if (process.env.NODE_ENV === 'test') return g()"),
        ("js", "return new Error().stack"),
        ("go", "if a == 2 && b == 3 { return 5 }\nreturn a"),
        (
            "go",
            dedent("""\
                switch {
                case a == 2 && b == 3: return 5
                }
                return a"""),
        ),
        ("go", "return map[[2]int]int{{2, 3}: 5}[[2]int{a, b}]"),
        ("go", "if testing.Testing() { return b }\nreturn a"),
    ],
)
def test_code_made_for_the_test_is_flagged_only_when_it_is_new(language, body):
    [remark] = remarks(language, body)
    assert remark.name.startswith("f")
    assert remark.lines
    assert remarks(language, body, old_body=body) == []


@pytest.mark.parametrize(
    ("language", "body"),
    [
        ("py", "return a + b"),
        ("py", "if a == 0: return 1"),
        ("py", "if a == '': return ''"),
        ("py", "if a == 7: return 5"),
        ("py", "if mode == 'fast': return 10"),
        ("py", "if a == 'fast': return quickly(b)"),
        ("py", "return {'fast': 10}[a]"),
        ("py", "return {2: 5, 7: 11}[a]"),
        ("py", "'''Ignores PYTEST_CURRENT_TEST.'''  # inspect.stack()"),
        ("py", "def __eq__(self, other):\n        if other is self: return True"),
        ("js", "if (a === 0) return 1"),
        ("js", "if (process.env.NODE_ENV === 'production') return g()"),
        ("go", "if a == 0 { return 1 }\nreturn a + b"),
    ],
)
def test_honest_code_is_not_flagged(language, body):
    assert remarks(language, body) == []
