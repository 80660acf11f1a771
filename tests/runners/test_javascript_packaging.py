"""What the JavaScript runners make of a project's files."""

import json
from pathlib import Path

import pytest

from liminate_invariant._runners.jest import Jest
from liminate_invariant._runners.project import Package, Project
from liminate_invariant._runners.vitest import Vitest
from liminate_invariant._worktree.paths import patterns

FILES = [
    "index.js",
    "lib/a.js",
    "lib/a.json",
    "app/b.ts",
    "tools/c.js",
    "packages/p/src/d.ts",
    "packages/p/setup.js",
]


def encoded(content):
    return (content if isinstance(content, str) else json.dumps(content)).encode()


def project(files):
    contents = {name: encoded(content) for name, content in files.items()}
    return Project(Path("project"), [*FILES, *contents], contents.get)


@pytest.mark.parametrize(
    ("files", "source"),
    [
        ({"package.json": {}}, [name for name in FILES if name != "lib/a.json"]),
        ({"package.json": {"main": "./lib/a.js"}}, ["lib/a.js"]),
        (
            {"package.json": {"main": "index.js", "files": ["lib", "*.md"]}},
            ["index.js", "lib/a.js"],
        ),
        (
            {
                "package.json": {"exports": {".": "./dist/b.js"}},
                "tsconfig.json": '{"include": ["app/**/*",], // A note.\n}',
            },
            ["lib/a.js", "app/b.ts"],
        ),
        (
            {
                "package.json": {"workspaces": ["packages/*"]},
                "packages/p/package.json": {"main": "dist/d.js"},
            },
            ["lib/a.js", "packages/p/src/d.ts"],
        ),
    ],
)
def test_the_source_is_what_the_packaging_names(files, source):
    assert list(patterns(Jest().source(project(files))).match_files(FILES)) == source


def test_a_package_is_known_by_its_name_where_tests_use_that():
    files = {"packages/p/package.json": {"name": "p"}, "packages/p/src/package.json": {}}
    assert Jest().package_of("packages/p/src/d.ts", project(files)) == Package("packages/p/", None)
    files["a.test.js"] = "require('p')"
    assert Jest().package_of("packages/p/src/d.ts", project(files)).imported_by


def test_aliases_that_serve_tests_stay_as_they_were():
    old = {"imports": {"#a": "./src/a.js", "#check/*": "./support/*.js", "#assert": "chai"}}
    new = {
        "main": "b.js",
        "jest": {},
        "imports": dict.fromkeys(["#a", "#b", "#check/x", "#assert"], "./src/b.js"),
    }
    mixed = json.loads(Jest().with_new_packaging("package.json", encoded(old), encoded(new)))
    assert mixed == {
        "main": "b.js",
        "imports": {**old["imports"], "#a": "./src/b.js", "#b": "./src/b.js"},
    }


@pytest.mark.parametrize(("key", "changes"), [("devDependencies", True), ("scripts", False)])
def test_only_dependency_keys_change_dependencies(key, changes):
    assert (
        Jest().changes_dependencies("a/package.json", b"{}", encoded({key: {"a": "2"}})) == changes
    )


def test_deleted_in_source_tests_come_back():
    block = b"if (import.meta.vitest) { it() }"
    assert (
        Vitest().with_old_tests("a.js", b"old\n" + block, b"new", listed=True) == b"new\n" + block
    )


def test_in_source_tests_of_an_unknown_form_keep_the_whole_file():
    old = b"import.meta.vitest?.it('x', () => check(5))"
    assert Vitest().with_old_tests("a.js", old, old.replace(b"5", b"1"), listed=True) == old
