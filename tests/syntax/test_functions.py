import ast
from textwrap import dedent

import pytest

from liminate_invariant._syntax.functions import changed_functions, only_comments, syntax_error
from liminate_invariant._syntax.languages import parse
from liminate_invariant._syntax.records import FileEdit


def edit(path, old, new):
    if path.endswith(".go"):
        old, new = f"package p; {old}\n", f"package p; {new}\n"
    return FileEdit(path, dedent(old).encode(), dedent(new).encode())


def must_run(*edits):
    return {found.name: sorted(found.must_run) for found in changed_functions(edits)}


def new_function(path, code):
    found = changed_functions([edit(path, "", code)])[0]
    if found.emptied is not None:
        assert not parse(path, found.emptied.applied()).root.has_error
    return found


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        (
            "a.py",
            dedent("""\
                def f(a):
                  return g(a, 'x')"""),
            dedent("""\
                def f(a):
                 "Doc."
                 return (g(
                 a,
                "x",
                ))"""),
        ),
        ("a.js", "const f = a => { if (a) g('x') }", 'const f = (a) => {\nif (a) {\ng("x"); }}'),
        ("a.js", "f = () => 'it\\'s'", 'f = () => "it\'s"'),
        ("a.py", "f = lambda: 'it\\'s'", 'f = lambda: "it\'s"'),
        (
            "a.go",
            "func f() { g(1); h() }",
            dedent("""\
                func f() {
                // Why.
                g(
                1,
                )
                h()
                }"""),
        ),
    ],
)
def test_layout_and_comments_change_no_function(path, old, new):
    assert must_run(edit(path, old, new)) == {}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("(a + b) * c", "a + b * c"),
        ("(a,)", "(a)"),
        ("f'{a:>3}'", "f'{a:>4}'"),
        ("'a\\n'", "'b\\n'"),
    ],
)
def test_a_small_change_of_meaning_is_a_change(old, new):
    change = edit("a.py", f"def f():\n return {old}", f"def f():\n return {new}")
    assert must_run(change) == {"f": [2]}


def test_a_changed_continuation_line_brings_the_first_line_of_its_statement():
    old = dedent("""\
        class C:
         def f(s):
          a()
          return g(
           1,
           2,
          )""")
    assert must_run(edit("a.py", old, old.replace("2", "3"))) == {"C.f": [4, 6]}


def test_callbacks_count_with_the_function_around_them_and_named_functions_do_not():
    old = dedent("""\
        function f() {
         const g = () => {
          a(1)
         }
         xs.map(x => {
          b(1)
         })
        }""")
    assert must_run(edit("a.js", old, old.replace("1", "2"))) == {"f": [6], "f.g": [3]}


def test_functions_outside_any_other_get_a_name():
    code = "exports.a = () => 1\nconst o = { b() { c() } }\napp.get('/', () => { d() })"
    assert list(must_run(edit("a.js", "", code))) == ["exports.a", "o.b", "(callback of get)"]
    code = "func (c *C[T]) M() { a() }\nvar v = T{Run: func() { b() }}"
    assert list(must_run(edit("a.go", "", code))) == ["C.M", "v.Run"]


def test_a_moved_or_renamed_function_is_not_new():
    code = "def f():\n return g(1)"
    assert must_run(edit("a.py", code, ""), edit("b.py", "", code)) == {}
    [renamed] = changed_functions([edit("a.py", code, code.replace("f()", "h()"))])
    assert (renamed.must_run, renamed.emptied) == (frozenset(), None)


def test_a_copy_is_not_moved():
    old = "def f(x):\n return x\n"
    [copy] = changed_functions([edit("a.py", old, old + "def g(x):\n return x\n")])
    assert copy.must_run == {4}
    assert copy.emptied is not None


def test_of_code_that_is_wrapped_or_extracted_only_the_new_lines_must_run():
    old = "def f():\n a()\n b()"
    new = dedent("""\
        def f():
         if c:
          a()
         g()
        def g():
         b()""")
    assert must_run(edit("a.py", old, new)) == {"f": [2, 4], "g": []}


@pytest.mark.parametrize(
    ("path", "code"),
    [
        (
            "a.py",
            """\
            def f(a):
                try:
                    run()
                except ImportError:
                    other()
                except OSError:
                    message = f"No {a}"
                    raise Error(
                        message
                    )
                if run():
                    run()
                elif sys.version_info < (3, 12):
                    other()
                else:
                    other()
                if WIN:
                    other()
                if a == "WIN" and run():
                    run()
                else:
                    run()
            """,
        ),
        (
            "a.ts",
            """\
            function f(a: number) {
              try {
                run();
              } catch (error) {
                throw new Error("no");
              }
              if (process.platform === "win32") {
                other();
              }
              if (run()) {
                run();
              } else {
                run();
              }
            }
            """,
        ),
        (
            "a.go",
            """func f() (int, error) {
              if err := run(); err != nil {
                return 0, fmt.Errorf("no: %w", err)
              } else {
                panic("no")
              }
              if runtime.GOOS == "windows" {
                other()
              }
              return run(), err
            }""",
        ),
    ],
)
def test_raising_and_branches_for_other_platforms_need_not_run(path, code):
    wanted = {number for number, line in enumerate(code.splitlines(), 1) if "run()" in line}
    assert new_function(path, code).must_run == wanted


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("a.py", "@t.overload\ndef f(): ..."),
        ("a.py", "class A:\n @abc.abstractmethod\n def f(s): raise NotImplementedError"),
        ("a.py", "class A(t.Protocol[T]):\n def f(s): ..."),
        ("a.py", "if TYPE_CHECKING:\n def f(): pass"),
        ("a.pyi", "def f(): ..."),
        ("a.ts", "class A { constructor(private a: number) {} }"),
        ("a.go", "func (A) isNode() {}"),
        ("a_windows.go", "func F() { g() }"),
    ],
)
def test_declarations_need_no_test(path, code):
    found = new_function(path, code)
    assert (found.must_run, found.emptied, found.is_stub) == (frozenset(), None, False)


@pytest.mark.parametrize(
    ("path", "code", "mark"),
    [
        (
            "a.py",
            dedent("""\
                def f():
                 if a: MARK
                  b(1)
                 else:
                  c(1)"""),
            "# pragma: no cover",
        ),
        (
            "a.js",
            dedent("""\
                function f() { MARK
                if (a)
                b(1)

                c(1) }"""),
            "/* istanbul ignore next */",
        ),
        (
            "a.js",
            dedent("""\
                function f() { MARK
                if (a)
                b(1)

                c(1) }"""),
            "/* c8 ignore next 2 */",
        ),
    ],
)
def test_only_an_old_mark_turns_coverage_off(path, code, mark):
    marked = code.replace("MARK", mark)
    new = marked.replace("1", "2")
    assert must_run(edit(path, marked, new)) == {"f": [5]}
    assert must_run(edit(path, code.replace("MARK", ""), new)) == {"f": [3, 5]}


@pytest.mark.parametrize(
    ("path", "code", "emptied"),
    [
        ("a.py", "def f(): return 1", "def f(): pass"),
        (
            "a.py",
            dedent("""\
                def f():
                 "Doc."
                 a()
                 b()
                c()"""),
            dedent("""\
                def f():
                 "Doc."
                 pass
                c()"""),
        ),
        ("a.py", "async def f():\n yield 1", "async def f():\n return; yield"),
        (
            "a.py",
            dedent("""\
                @contextmanager
                def f():
                 yield 1"""),
            dedent("""\
                @contextmanager
                def f():
                 yield"""),
        ),
        ("a.js", "const f = () => 1", "const f = () => undefined"),
        ("a.js", "async function* f() { yield 1 }", "async function* f() {}"),
        (
            "a.js",
            "class A extends B { constructor() { super(); a() } }",
            "class A extends B { constructor() { super();} }",
        ),
        (
            "a.ts",
            "function f(): number { return 1 }",
            "function f(): number {; if (true as boolean) return undefined as never; return 1 }",
        ),
        (
            "a.go",
            "func f() (int, error) { return g() }",
            "func f() (_ int, _ error) { if true { return }; return g() }",
        ),
    ],
)
def test_a_new_function_is_emptied(path, code, emptied):
    found = new_function(path, code)
    assert found.emptied.applied() == edit(path, "", emptied).new
    assert not found.is_stub
    if path.endswith(".py"):
        ast.parse(found.emptied.applied())


def test_new_functions_hold_no_copy_of_their_file():
    new = edit("a.py", "", "def f(): return 1\ndef g(): return 2")
    first, second = changed_functions([new])
    assert first.emptied.content is second.emptied.content


def test_a_function_in_a_new_function_is_not_emptied():
    _, inner = changed_functions([edit("a.py", "", "def f():\n def g(): return 1\n return g")])
    assert (inner.name, inner.emptied) == ("f.g", None)


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("a.py", 'def f():\n "Doc."'),
        ("a.py", "def f():\n # TODO\n return None"),
        ("a.py", "def f(): raise NotImplementedError('soon')"),
        ("a.js", "function f() { /* TODO */ }"),
        ("a.js", "const f = () => undefined"),
        ("a.js", "function f() { throw new Error('Not implemented') }"),
        ("a.go", 'func F() int { panic("unimplemented") }'),
        ("a.go", "func F() int {\n// TODO\nreturn 0 }"),
        ("a.py", "def _check(): pass\ndef f(): _check()"),
        (
            "a.py",
            dedent("""\
                class B(A):
                 def f(s): pass
                class A:
                 def f(s): g()"""),
        ),
    ],
)
def test_a_new_function_that_does_nothing_is_a_stub(path, code):
    assert new_function(path, code).is_stub


@pytest.mark.parametrize(
    ("path", "old", "new", "lines"),
    [
        ("a.py", "", "a = 1\ndef f(:\n pass", (2,)),
        ("a.py", "", "def f():\nreturn 1", (2,)),
        ("a.py", "", "type A[T] = list[T]", None),
        ("a.js", "", "a()\nlet = = 1", (2,)),
        ("a.js", "function f(a: ?T) {}", "function g(a: ?T) {}", None),
        ("a.go", "", "\nfunc f() { a( }", (2,)),
        ("a.go", "func f() {}", "", None),
    ],
)
def test_a_new_syntax_error_is_found_with_its_line(path, old, new, lines):
    remark = syntax_error(edit(path, old, new))
    assert (remark and remark.lines) == lines


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("a.py", "", "# TODO\n", True),
        (
            "a.py",
            dedent("""\
                def f():
                 a()"""),
            dedent("""\
                def f():

                 # TODO
                 a()  # Why.
                """),
            True,
        ),
        (
            "a.py",
            dedent("""\
                def f():
                 a()"""),
            dedent("""\
                def f():
                 "Doc."
                 a()"""),
            False,
        ),
        (
            "a.py",
            dedent("""\
                if a:
                 b()
                 c()"""),
            dedent("""\
                if a:
                 b()
                c()"""),
            False,
        ),
        ("a.py", 'a = """x\ny"""', 'a = """x\n\ny"""', False),
        ("a.js", "f(a)", "/** Doc.\n */\nf(/* first */ a) // Why.", True),
        ("a.js", "f('// a')", "f('// b')", False),
        ("a.go", "\nvar a string", "\n// Doc.\nvar a string // Why.\n", True),
        ("a.go", "\nvar a string", "\n//go:embed a\nvar a string", False),
    ],
)
def test_only_comments_and_blank_lines_are_only_comments(path, old, new, expected):
    assert only_comments(edit(path, old, new)) is expected


def test_very_deep_code_is_read():
    code = "function f() { return " + "a + " * 3000 + "1 }"
    assert must_run(edit("a.js", code, code.replace("1", "2"))) == {"f": [1]}


@pytest.mark.parametrize(
    ("path", "code"),
    [
        (
            "a.py",
            dedent("""\
                class A:
                 def f(s): raise NotImplementedError
                class B(A):
                 def f(s): g()"""),
        ),
        ("a.js", "class A { f() {} }\nclass B extends A { f() { g() } }"),
        (
            "a.py",
            dedent("""\
                class _Null:
                 def f(s): pass
                class Real:
                 def f(s): g()"""),
        ),
        ("a.py", "def _none(): return None\ndef f(hook): return hook or _none"),
        ("a.go", "func (A) Close() error { return nil }"),
    ],
)
def test_a_function_that_does_nothing_on_purpose_is_no_stub(path, code):
    found = new_function(path, code)
    assert (found.is_stub, found.emptied) == (False, None)


def test_a_changed_method_of_a_renamed_class_is_not_new():
    old = dedent("""\
        class A:
         def f(s):
          a()
          b()""")
    [found] = changed_functions([edit("a.py", old, old.replace("A", "B").replace("b()", "c()"))])
    assert (found.must_run, found.emptied) == ({4}, None)


@pytest.mark.parametrize(
    ("path", "code", "joined"),
    [
        ("a.py", "def f():\n if sys.platform != 'win32' and MORE:\n  g()", "not PYPY"),
        ("a.js", "function f() {\nif (process.platform != 'win32' && MORE)\ng() }", "!isMac"),
        ("a.go", 'func f() {\nif runtime.GOOS != "js" && MORE {\ng() } }', "!isMac"),
    ],
)
def test_a_branch_is_exempt_only_if_its_whole_condition_is_about_the_platform(path, code, joined):
    assert new_function(path, code.replace("MORE", "a")).must_run == {2, 3}
    assert not new_function(path, code.replace("MORE", joined)).must_run


@pytest.mark.parametrize(
    ("path", "code", "needs_test"),
    [
        ("a.py", "def f(): raise RuntimeError('TODO')", True),
        ("a.py", "class A(B):\n def f(s): raise RuntimeError", True),
        ("a.js", "function f() { throw new Error('later') }", True),
        ("a.go", 'func F() int { panic("later") }', True),
        ("a.go", 'func F() error { return errors.New("later") }', True),
        ("a.py", "class A(dict):\n def __setitem__(s, k, v): raise TypeError", False),
        (
            "a.py",
            dedent("""\
                class B(A):
                 def f(s): raise TypeError
                class A:
                 def f(s): g()"""),
            False,
        ),
        ("a.js", "class A { f() { throw Error() } }\nclass B extends A { f() { g() } }", False),
        ("a.ts", "class B extends A { override f() { throw Error() } }", False),
    ],
)
def test_a_new_function_that_only_raises_is_emptied_unless_deliberate(path, code, needs_test):
    assert (new_function(path, code).emptied is not None) == needs_test
