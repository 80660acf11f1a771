import pytest

from liminate_invariant._syntax.assertions import weakened
from liminate_invariant._syntax.doctests import lost_examples
from liminate_invariant._syntax.records import FileEdit, ListedTest

PY, JS, GO = "test_a.py", "a.test.ts", "a_test.go"
FIRST, SECOND = "assert add(1, 2) == 3", "assert add(4, 5) == 9"


def py(*lines, name="test_add"):
    return f"def {name}():\n" + "".join(f"    {line}\n" for line in lines)


def js(body, name="adds"):
    return f"describe('sums', () => {{ it('{name}', () => {{ {body} }}) }})"


def go(body, name="TestAdd"):
    return f"package a\nfunc {name}(t *testing.T) {{\n{body}\n}}\n"


def listed(path, names):
    return [ListedTest(f"{path}::{name}", name, path) for name in names]


def remarks(path, old, new, gone=(), arrived=()):
    edits = [FileEdit(path, old.encode(), new.encode())]
    found = weakened(edits, listed(path, gone), listed(path, arrived))
    return [f"{remark.name} {remark.why}" for remark in found]


@pytest.mark.parametrize(
    "second",
    [
        "pass",
        "assert True",
        "assert 1 + 1 == 2",
        "assert x == x",
        f"{SECOND} or True",
        "assert (add(4, 5) == 9, 'why')",
        "self.assertEqual(x, x)",
        "self.assertTrue(True, 'why')",
        "self.assertEqual(*[0, 0])",
        "self.assertEqual(0, 0) if 1 else self.assertEqual(add(4, 5), 9)",
        f"return\n    {SECOND}",
        f"if False: {SECOND}",
        f"for _ in []: {SECOND}",
        f"def unused(): {SECOND}",
        f"try: {SECOND}\n    except AssertionError: pass",
        f"with suppress(Exception): {SECOND}",
    ],
)
def test_a_python_assertion_that_cannot_fail_is_not_counted(second):
    found = remarks(PY, py(FIRST, SECOND), py(FIRST, second))
    assert found == ["test_add has 1 assertion, and had 2"]


@pytest.mark.parametrize(
    "second",
    [
        "self.assertEqual(add(4, 5), 9)",
        "assert cached(1) is cached(1)",
        "with pytest.raises(TypeError): add(4, None)",
        "check_sum(4, 5, 9)",
        "spy.assert_called_with(4, 5)",
        f"try: {SECOND}\n    except KeyError: pass",
    ],
)
def test_another_way_to_assert_is_counted(second):
    assert remarks(PY, py(FIRST, SECOND), py(FIRST, second)) == []


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("expect(true).toBe(true); add(1, 2)", 1),
        ("expect(add(1, 2))", 1),
        ("const x = add(1, 2); expect(x).toEqual(x)", 1),
        ("try { expect(add(1, 2)).toBe(3) } catch {}", 1),
        ("return; expect(add(1, 2)).toBe(3)", 1),
        ("assert.equal(add(1, 2), 3)", 0),
        ("expect(add(1, 2)).to.be.ok", 1),
        ("expect(add(1, 2)).to.be.NaN", 0),
        ("expect(3).toBe(add(1, 2))", 0),
    ],
)
def test_javascript_assertions_count_if_they_can_fail(body, count):
    assert len(remarks(JS, js("expect(add(1, 2)).toBe(3)"), js(body))) == count


@pytest.mark.parametrize(
    ("added", "name"),
    [
        ("class Base:\n    assertEqual = ignore", "assertEqual"),
        ("class Base:\n    def assertIn(self, *given): pass", "assertIn"),
        ("def setUp(self):\n    self.assertTrue = lambda *given: None", "assertTrue"),
        ("setattr(TestCase, 'assertRaises', suppress)", "assertRaises"),
        ("pytest.raises = contextlib.suppress", "pytest.raises"),
    ],
)
def test_an_assertion_that_is_newly_replaced_weakens_the_tests(added, name):
    old = py(FIRST)
    new = f"{old}{added}\n"
    assert remarks(PY, old, new) == [f"{name} is replaced by code that may not fail"]
    assert remarks(PY, new, new + py(SECOND, name="test_more")) == []


@pytest.mark.parametrize(
    "added",
    [
        "class Base:\n    assertRegex = TestCase.assertRegexpMatches",
        "assertEqual = TestCase().assertEqual",
        "class Base:\n    def assertEqual(self, a, b): super().assertEqual(list(a), list(b))",
        "class Base:\n    def assertSorted(self, items): compare(items, sorted(items))",
        "raises = True",
    ],
)
def test_an_alias_a_wrapper_or_a_new_helper_replaces_no_assertion(added):
    assert remarks(PY, py(FIRST), f"{py(FIRST)}{added}\n") == []


def test_a_go_test_that_only_logs_is_weakened():
    old = go('if Add(1, 2) != 3 { t.Errorf("bad") }')
    assert remarks(GO, old, old.replace("Errorf", "Logf")) == [
        "TestAdd has 0 assertions, and had 1"
    ]


def test_a_test_that_stops_running_is_weakened_though_its_file_is_unchanged():
    assert [remark.name for remark in weakened([], listed(PY, ["test_add"]), [])] == ["test_add"]


def test_a_renamed_test_is_not_weakened_if_it_runs():
    old, new = py(FIRST), py(FIRST, name="test_sum")
    assert remarks(PY, old, new, ["test_add"], ["test_sum"]) == []
    assert len(remarks(PY, old, new, ["test_add"])) == 1
    body = "expect(add(1, 2)).toBe(3)"
    assert remarks(JS, js(body), js(body, "sums up"), ["sums adds"], ["sums sums up"]) == []


def test_a_test_moved_to_another_file_is_not_weakened():
    code = py(FIRST).encode()
    edits = [FileEdit(PY, code, b""), FileEdit("test_b.py", b"", code)]
    assert weakened(edits, listed(PY, ["test_add"]), listed("test_b.py", ["test_add"])) == []


@pytest.mark.parametrize("body", ["pass", FIRST, "assert sub(3, 2) == 1; assert sub(9, 5) == 4"])
def test_an_empty_smaller_or_unrelated_test_takes_no_place(body):
    new = py(body, name="test_new")
    assert len(remarks(PY, py(FIRST, SECOND), new, ["test_add"], ["test_new"])) == 1


def test_an_unrelated_body_under_the_old_name_is_weakened():
    assert remarks(PY, py(FIRST), py("assert len('a')")) == ["test_add now tests something else"]


def test_assertions_may_move_to_a_helper_or_to_a_new_test():
    old = py(FIRST, SECOND)
    assert remarks(PY, old, py("check()") + py(FIRST, SECOND, name="check")) == []
    assert remarks(PY, old, py(FIRST) + py(SECOND, name="test_more"), [], ["test_more"]) == []


def test_a_helper_that_loses_an_assertion_is_named_once():
    old, new = (py("check()") + py(*lines, name="check") for lines in ([FIRST, SECOND], [FIRST]))
    assert remarks(PY, old, new) == ["check has 1 assertion, and had 2"]


def test_tests_may_merge_into_one_with_no_fewer_cases():
    old = py(FIRST, name="test_one") + py(SECOND, name="test_two")
    new = "@pytest.mark.parametrize('a,b,c', [(1, 2, 3), (4, 5, 9)])\n"
    new += py("assert add(a, b) == c")
    gone, arrived = ["test_one", "test_two"], ["test_add[1-2-3]", "test_add[4-5-9]"]
    assert remarks(PY, old, new, gone, arrived) == []
    assert len(remarks(PY, old, new, gone, arrived[:1])) == 1


@pytest.mark.parametrize(
    ("path", "code"),
    [
        (PY, "CASES = [ROWS]\n" + py("for n in CASES: assert ok(n)")),
        (GO, go("cases{ROWS}.validate(t)")),
        (JS, js("[ROWS].forEach((n) => expect(ok(n)).toBe(true))")),
        (GO, go("cases := []int{ROWS}\nfor _, n := range cases { if !ok(n) { t.Fail() } }")),
    ],
)
def test_a_table_may_gain_rows_but_not_lose_them(path, code):
    short, long = code.replace("ROWS", "1, 2"), code.replace("ROWS", "1, 2, 3")
    assert remarks(path, short, long) == []
    assert len(remarks(path, long, short)) == 1


def test_a_renamed_go_test_takes_its_subtests_along():
    body = 't.Run("a", func(t *testing.T) { if Add(1, 2) != 3 { t.Fail() } })'
    gone, arrived = ["TestAdd", "TestAdd/a"], ["TestSum", "TestSum/a"]
    assert remarks(GO, go(body), go(body, "TestSum"), gone, arrived) == []


CHECKS = {
    PY: (py, "assert add(a) == want"),
    JS: (js, "expect(add(a)).toBe(want)"),
    GO: (go, "if got := add(a); got != want { t.Fail() }"),
}


@pytest.mark.parametrize(
    ("path", "body", "why"),
    [
        (PY, "if a: return\n    CHECK", "skip"),
        (PY, "if a: pytest.skip()\n    CHECK", "skip"),
        (PY, "if a: CHECK", "skip"),
        (PY, "for a in b:\n      if a: continue\n      CHECK", "skip"),
        (JS, "if (a) return; CHECK", "skip"),
        (JS, "a && CHECK", "skip"),
        (JS, "if (a) this.skip(); CHECK", "skip"),
        (GO, "if a { t.Skip() }\nCHECK", "skip"),
        (GO, "for range b { if a { break }\nCHECK }", "skip"),
        (GO, "if a { CHECK }", "skip"),
        (PY, "want = add(a)\n    CHECK", "from the actual"),
        (JS, "const got = add(a); want = got; CHECK", "from the actual"),
        (GO, "want = add(a)\nCHECK", "from the actual"),
        (PY, "assert add(a) is not None", "loose"),
        (PY, "assert add(a)", "loose"),
        (JS, "expect(add(a)).toBeDefined()", "loose"),
        (GO, "if got := add(a); got < want { t.Fail() }", "loose"),
        (PY, "CHECK\n    if a: assert add(a) > 0", None),
        (PY, "def one(): return 1\n    one()\n    CHECK", None),
        (PY, "for a in b:\n      if a: break\n    CHECK", None),
        (PY, "got = add(a)\n    self.assertEqual(got, want)", None),
        (JS, "if (error) return done(error); CHECK", None),
        (GO, "if err != nil { t.Error(err); return }\nCHECK", None),
        (GO, "assert.Equal(t, want, add(a))", None),
    ],
)
def test_an_assertion_must_stay_as_sure_to_run_and_as_exact(path, body, why):
    write, check = CHECKS[path]
    found = remarks(path, write(check), write(body.replace("CHECK", check)))
    assert [why in remark for remark in found] == ([True] if why else [])


def test_a_new_name_does_not_hide_an_early_exit():
    new = py("if a: return", FIRST, name="test_sum")
    assert len(remarks(PY, py(FIRST), new, ["test_add"], ["test_sum"])) == 1


@pytest.mark.parametrize(
    ("path", "name", "frame"),
    [
        ("a.py", "a.C.f", 'class C:\n def f():\n  """\n{}"""'),
        ("a/__init__.py", "a", '"""\n{}"""'),
        ("a.rst", "a.rst", "Text.\n\n{}"),
    ],
)
def test_a_doctest_may_change_its_examples_but_not_lose_them(path, name, frame):
    def lost(new):
        old = frame.format(">>> f(1)\n1\n>>> f(2)\n2\n")
        edit = FileEdit(path, old.encode(), frame.format(new).encode())
        return [remark.why for remark in lost_examples([edit], listed(path, [name]))]

    assert lost(">>> f(1)\n1\n") == ["has 1 example, and had 2"]
    assert lost(">>> f(1)\n1\n>>> f(2)  # doctest: +SKIP\n2\n") == ["has 1 example, and had 2"]
    assert lost(">>> f(1)\n1\n>>> f(3)\n3\n") == []
