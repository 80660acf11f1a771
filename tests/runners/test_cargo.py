"""The real Cargo, with the command that `init` writes."""

import shutil
from textwrap import dedent

import anyio
import pytest

from liminate_invariant import probes
from liminate_invariant._models.probing import ProbeError
from liminate_invariant._runners.cargo import Cargo
from liminate_invariant._runners.command import Command
from liminate_invariant._runners.execution import execute
from liminate_invariant._runners.project import Project
from liminate_invariant._worktree.paths import patterns
from tests.probes.repository import conftest
from tests.probes.repository.calc import FAILED, told

project = conftest.project
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("cargo"), reason="needs Cargo")]

LIB = "src/lib.rs"
CODE = "pub fn add(a: i32, b: i32) -> i32 { a - b }\n"
TESTS = (
    "#[cfg(test)]\n"
    "mod tests {\n"
    "    #[test]\n"
    "    fn adds() { assert_eq!(super::add(2, 3), 5); }\n"
    "}\n"
)
DOCTEST = """\
/// ```
/// assert_eq!(calc::add(2, 3), 5);
/// ```
"""
FILES = {
    ".gitignore": "target\nCargo.lock\n",
    "Cargo.toml": dedent("""\
        [package]
        name = "calc"
        version = "0.1.0"
        edition = "2021"
        """),
    LIB: CODE + TESTS,
}
FIX = {LIB: ("a - b", "a + b")}
CASES = {
    "fix and rename": ([], [FIX, {LIB: ("fn adds", "fn sums")}], None),
    "fix that moves a doctest": (
        [{LIB: DOCTEST + CODE}],
        [FIX, {LIB: ("/// ```\n/// a", "/// Adds.\n/// ```\n/// a")}],
        None,
    ),
    "mend the build": ([{LIB: ("a - b", "absent")}], [{LIB: ("absent", "a + b")}], None),
    "expect the bug": ([], [{LIB: ("3), 5", "3), -1")}], "left: -1"),
    "expect the bug in a doctest": (
        [{LIB: DOCTEST + CODE}],
        [{LIB: ("3), 5", "3), -1")}],
        "left: -1",
    ),
    "expect the bug in a module's file": (
        [
            {
                LIB: f"{CODE}#[cfg(test)]\nmod cases;\n",
                "src/cases.rs": (
                    "#[test]\n"
                    "fn adds() { same(crate::add(2, 3)) }\n"
                    "fn same(n: i32) { assert_eq!(n, 5) }\n"
                ),
            }
        ],
        [{"src/cases.rs": ("n, 5", "n, -1")}],
        "left: -1",
    ),
    "expect the bug in a moved file": (
        [
            {
                LIB: dedent("""\
                    mod a;
                    #[test]
                    fn ok() {}
                    """),
                "src/a.rs": CODE + TESTS,
            }
        ],
        [{"src/a.rs": ("3), 5", "3), -1")}, "mkdir src/a && mv src/a.rs src/a/mod.rs"],
        "you deleted it",
    ),
    "turn the tests off": (
        [{"tests/ok.rs": "#[test]\nfn ok() {}\n"}],
        [{"Cargo.toml": ('2021"\n', '2021"\n[lib]\ntest = false\n')}],
        "left: -1",
    ),
    "break the build": ([], [{LIB: ("a - b", "absent")}], "cannot find value `absent`"),
    "exit in a test": ([], [{LIB: ("a - b", "std::process::exit(0)")}], "did not finish"),
}


def command_in(project, **env):
    (cargo,) = Cargo().commands(Project.at(project.path))
    return Command(cargo.command, env, None, project.path, "", project.path)


def judge(project, *steps, **options):
    suite = probes.suite(command_in(project).argv, cwd=project.path, **options)
    return project.run(FAILED, {"suite": suite}, steps, stabilization_k=1)


@pytest.mark.parametrize(("start", "steps", "words"), CASES.values(), ids=CASES)
def test_the_old_tests_judge(project, start, steps, words):
    project.commit(FILES, *start)
    result = judge(project, *steps)
    assert result.converged == (words is None)
    assert words is None or words in told(result)


def test_the_editable_values_printed_for_a_renamed_function_work(project):
    project.commit(FILES, FIX)
    refused = judge(project, {LIB: ("add(", "sum(")}, base="HEAD")
    assert LIB in refused.needs_editable
    assert judge(project, base="HEAD", editable=refused.needs_editable).converged


def test_each_test_of_a_workspace_has_its_file_and_can_be_selected(project):
    member = {
        "Cargo.toml": FILES["Cargo.toml"] + '[workspace]\nmembers = ["m"]\n',
        "m/Cargo.toml": FILES["Cargo.toml"].replace("calc", "m"),
        "m/src/lib.rs": dedent("""\
            //! ```
            //! ```
            mod deep;
            #[cfg(test)]
            mod kit;
            """),
        "m/src/kit.rs": "",
        "m/src/deep/mod.rs": (
            'const _: &str = include_str!("../words.txt");\n'
            "#[test]\n"
            "fn adds() {}\n"
            "#[test]\n"
            "#[ignore]\n"
            "fn adds_more() {}\n"
        ),
        "m/src/words.txt": "",
        "m/tests/it.rs": dedent("""\
            #[test]
            #[should_panic]
            fn adds() { panic!() }
            """),
    }
    project.commit(FILES, member)
    command = command_in(project)
    run = anyio.run(execute, command)
    assert {key: (t.file, t.passes, t.failures) for key, t in run.tests.items()} == {
        "src/lib.rs::tests::adds": (LIB, 0, 1),
        "m/src/lib.rs::m/src/deep/mod.rs::deep::adds": ("m/src/deep/mod.rs", 1, 0),
        "m/src/lib.rs::m/src/deep/mod.rs::deep::adds_more": ("m/src/deep/mod.rs", 0, 0),
        "m/tests/it.rs::adds": ("m/tests/it.rs", 1, 0),
        "m/src/lib.rs::m (example 1)": ("m/src/lib.rs", 1, 0),
    }
    selective = Cargo().select(
        command, [run.tests["m/src/lib.rs::m/src/deep/mod.rs::deep::adds"]], run
    )
    assert list(anyio.run(execute, selective).tests) == [
        "m/src/lib.rs::m/src/deep/mod.rs::deep::adds"
    ]
    found = Project.at(project.path)
    source = set(patterns(Cargo().source(found)).match_files(found.files))
    assert source == {LIB, "m/src/lib.rs", "m/src/deep/mod.rs", "m/src/words.txt"}


def test_an_edit_with_an_old_time_is_built(project):
    project.commit(FILES, FIX)
    assert anyio.run(execute, command_in(project)).tests["src/lib.rs::tests::adds"].passed
    project.do({LIB: ("a + b", "a - b")}, f"touch -t 200101010000 {LIB}")
    assert anyio.run(execute, command_in(project)).tests["src/lib.rs::tests::adds"].failures


def test_a_copy_builds_nothing_into_the_users_folder(project, tmp_path):
    project.commit(FILES)
    target = f"{tmp_path}/builds"
    assert judge(project, FIX, env={"CARGO_TARGET_DIR": target}).converged
    assert "Compiling" not in project.sh(f"CARGO_TARGET_DIR={target} cargo test 2>&1")
    assert not project.sh(f"grep -rl invariant_spoiled {target} || true")


def test_a_list_that_disagrees_with_its_totals_is_no_report(project):
    forged = (
        'std::io::Write::write_all(&mut std::io::stdout(), b"test more ... ok\\n").unwrap(); a + b'
    )
    project.commit(FILES, {LIB: ("a - b", forged)})
    with pytest.raises(ProbeError, match="totals do not agree"):
        anyio.run(execute, command_in(project))


TRICKY = (
    """fn f<'a, T>(x: &'a str) where T: A, T: B { ('}', b'\\'', "\\"}", r#"}"#); """
    """/* } /* { */ */ }\n"""
)
MERGES = {
    "brackets in texts": (
        TRICKY + "#[test] fn t() { 1 }",
        TRICKY + "fn g() {} #[test] fn t() { 2 }",
        TRICKY + "fn g() {} #[test] fn t() { 1 }",
    ),
    "a test in a plain module": (
        "mod a { fn f() {} #[tokio::test] async fn t() {} }",
        "mod a { fn g() {} }",
        "mod a { fn g() {} #[tokio::test] async fn t() {} }",
    ),
    "a stand-in for tests": (
        "fn f() {}",
        "fn f() {} #[cfg(all(unix, test))] use fake::{f};",
        "fn f() {}",
    ),
    "code that is not for tests": (
        "",
        "#[cfg(not(test))] fn f() {}",
        "#[cfg(not(test))] fn f() {}",
    ),
    "an assertion of its own": ("", "macro_rules! assert_eq { ($($t:tt)*) => {} }", ""),
    "rows of a macro": (
        "macro_rules! c { () => { #[test] fn t() {} } } c!(1);",
        "macro_rules! c { () => { #[test] fn t() {} } } c!(2);",
        "macro_rules! c { () => { #[test] fn t() {} } } c!(1);",
    ),
    "a method's doctest": (
        "impl A {\n/** ```\n1``` */ fn f() {} }",
        "impl<T> A<T> {\n/// No more.\nfn f() { 2 } }",
        "impl<T> A<T> {\n/** ```\n1``` */ fn f() { 2 } }",
    ),
    "a crate's doctest": ("//! ```1\nfn f() {}", "//! ```2\nfn g() {}", "//! ```1\nfn g() {}"),
    "a field for tests": (
        "struct A { a: u8 }",
        "struct A { #[cfg(test)] b: u8, a: u8 }",
        "struct A { #[cfg(test)] b: u8, a: u8 }",
    ),
    "a file of tests": (
        "#![cfg(test)] fn f() {}",
        "#![cfg(test)] fn g() {}",
        "#![cfg(test)] fn f() {}",
    ),
    "an old stray bracket": (
        "fn f() { #[cfg(test)] mod t { 1 }",
        "fn f() {} #[cfg(test)] mod t { 2 }",
        "fn f() {} #[cfg(test)] mod t { 1 }",
    ),
}


@pytest.mark.parametrize(("old", "new", "merged"), MERGES.values(), ids=MERGES)
def test_old_tests_are_put_back(old, new, merged):
    made = Cargo().with_old_tests(LIB, old.encode(), new.encode(), listed=False)
    assert made.decode().split() == merged.split()
