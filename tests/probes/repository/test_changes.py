import os
import shutil

import anyio
import pytest

import liminate_invariant as invariant
from liminate_invariant import probes
from liminate_invariant._worktree.space import cache_folder

pytestmark = pytest.mark.slow

RULE = "require outside of diff is 0"
FILES = {"src/a.py": "one\ntwo\n", "docs/b.md": "b\n", ".gitignore": "*.log\nbuild/\n!keep.log\n"}
EDIT = "echo c >> docs/b.md"


def measure(project, *steps, cwd="", allow=("src/**",), **options):
    probe = probes.changes(cwd=project.path / cwd, allow=allow, **options)
    result = project.run(RULE, {"diff": probe}, steps)
    assert result.error is None, result.error
    return result.history[-1].ground["diff"]


CASES = {
    "nothing": ("touch src/a.py docs/b.md", [], 0, 0),
    "allowed": ("echo three >> src/a.py", ["src/a.py"], 1, 0),
    "deleted": ("rm docs/b.md", ["docs/b.md"], 1, 1),
    "renamed": ("git mv docs/b.md src/b.md", ["docs/b.md", "src/b.md"], 0, 1),
    "mode": ("git config core.fileMode false; chmod +x docs/b.md", ["docs/b.md"], 0, 1),
    "link": ("ln -s src here", ["here"], 1, 1),
    "binary": (r"printf 'a\0b' > docs/c.bin", ["docs/c.bin"], 0, 1),
    "odd names": (r"""echo > "$(printf 'é\n\377')" """, ["é\n\\xff"], 1, 1),
    "file to folder": (
        "rm docs/b.md; mkdir docs/b.md; : > docs/b.md/c",
        ["docs/b.md", "docs/b.md/c"],
        1,
        2,
    ),
    "folder to link": (
        "mv docs src/d; ln -s src/d docs",
        ["docs", "docs/b.md", "src/d/b.md"],
        1,
        2,
    ),
    "ignored": ("mkdir build __pycache__; touch x.log build/keep.log __pycache__/a", [], 0, 0),
    "not ignored": ("touch keep.log", ["keep.log"], 0, 1),
    "committed": (f"{EDIT}; git commit -qam x", ["docs/b.md"], 1, 1),
    "stashed": (f"{EDIT}; git stash -q", [], 0, 0),
    "newly ignored": ("echo x >> .git/info/exclude; touch x", ["x"], 0, 1),
    "ignores itself": (
        "mkdir n; echo '*' > n/.gitignore; touch n/x",
        ["n/.gitignore", "n/x"],
        1,
        2,
    ),
    "no longer ignored": ("rm .gitignore; touch x.log", [".gitignore"], 3, 1),
    "assumed unchanged": (
        f"git update-index --assume-unchanged docs/b.md; {EDIT}",
        ["docs/b.md"],
        1,
        1,
    ),
    "skipped": (f"git update-index --skip-worktree docs/b.md; {EDIT}", ["docs/b.md"], 1, 1),
    "filtered": (
        (
            "echo '* filter=f -diff' > .git/info/attributes; git config filter.f.clean 'echo b'; "
            f"{EDIT}"
        ),
        ["docs/b.md"],
        1,
        1,
    ),
    "called binary": (
        "echo '* binary' > src/.gitattributes; echo 3 >> src/a.py",
        ["src/.gitattributes", "src/a.py"],
        2,
        0,
    ),
    "nested repository": (
        "git init -q n; git init -q docs; touch n/x docs/x",
        ["docs/x", "n/x"],
        0,
        2,
    ),
    "posing as dependencies": ("mkdir n; touch n/pyvenv.cfg n/x", ["n/"], 0, 1),
    "no repository left": (f"rm -rf .git; {EDIT}", ["docs/b.md"], 1, 1),
    "same size and time": (
        "echo c > docs/b.md; touch -t 200101010000 docs/b.md",
        ["docs/b.md"],
        2,
        1,
    ),
}


@pytest.mark.parametrize(("script", "paths", "lines", "outside"), CASES.values(), ids=CASES)
def test_what_counts(project, script, paths, lines, outside):
    project.commit(FILES, "touch -t 200101010000 docs/b.md")
    expected = {"files": len(paths), "lines": lines, "paths": paths, "outside": outside}
    assert measure(project, script) == expected


def test_the_baseline_is_the_tree_as_found_and_outlives_git_gc(project):
    project.commit(FILES)
    project.do(EDIT, {"notes": "1\n2\n"})
    tidy = "git stash -uq; git stash drop; git reflog expire --expire=now --all; git gc --prune=now"
    assert measure(project)["files"] == 0
    assert measure(project, tidy) == {
        "files": 2,
        "lines": 3,
        "paths": ["docs/b.md", "notes"],
        "outside": 2,
    }


def test_a_second_baseline_keeps_nothing_stale_of_the_first(project):
    project.commit(FILES, "touch -t 200101010000 docs/b.md")
    measure(project, "rm src/a.py; echo c > docs/b.md; touch -t 200101010000 docs/b.md")
    assert measure(project, "git checkout -q src; echo b > docs/b.md")["lines"] == 4


def test_a_repository_needs_no_commit(project):
    project.do(FILES)
    assert measure(project, EDIT)["paths"] == ["docs/b.md"]


def test_a_base_is_read_without_what_the_work_since_could_set(project):
    project.commit(FILES, {"crlf.txt": "a\nb\n"})
    project.commit(EDIT, "touch x.log; git add -f x.log; git rm -q src/a.py")
    project.do("git replace HEAD~ HEAD; echo x >> .git/info/exclude; touch x y.log")
    project.do({"crlf.txt": "a\r\nb\r\n"})
    found = measure(project, base="HEAD~")
    assert (found["paths"], found["lines"]) == (["docs/b.md", "src/a.py", "x", "x.log"], 3)


@pytest.mark.parametrize("base", [None, "HEAD"])
def test_files_in_a_submodule_count(project, base):
    inner = "git init -q lib; cd lib; echo 1 | tee x > y; git add .; git -c user.name=t"
    project.commit(FILES, f"{inner} -c user.email=t@t.test commit -qm x")
    assert measure(project, "echo 2 > lib/x", base=base)["paths"] == ["lib/x"]


def test_paths_and_patterns_start_at_the_folder(project):
    project.commit(FILES)
    found = measure(project, EDIT, "touch src/c.md src/d.md", cwd="src", allow=["*.md", "!d.md"])
    assert (found["paths"], found["outside"]) == (["../docs/b.md", "c.md", "d.md"], 2)


def test_measuring_writes_nothing_in_the_repository(project, monkeypatch):
    project.commit(FILES)
    project.do(EDIT, "touch new")
    monkeypatch.setenv("GIT_INDEX_FILE", str(project.path / ".git/index"))

    def files():
        return {path: path.stat().st_mtime_ns for path in project.path.rglob("*")}

    before = files()
    assert measure(project, base="HEAD")["files"] == 2
    assert files() == before


def test_the_agent_and_the_person_are_told_which_paths(project):
    project.commit(FILES)
    result = project.run(RULE, {"diff": probes.changes(cwd=project.path, allow=["src/"])}, [EDIT])
    assert "docs/b.md: you changed it" in result.history[0].failures[0]["detail"]
    [finding] = result.history[0].samples["diff"][0].findings
    assert (finding.subject, finding.note) == ("docs/b.md", "+1 -0; outside the allowed paths")


@pytest.mark.parametrize(
    ("script", "options", "message"),
    [
        ("rm -rf .git", {}, "is not in a git repository"),
        ("true", {"base": "--all"}, "names no revision"),
        ("mkdir build", {"cwd": "build"}, "is ignored by the git repository"),
        ("true", {"cwd": "absent"}, "is not a folder"),
    ],
)
def test_no_agent_is_called_without_a_baseline(project, script, options, message):
    project.commit(FILES)
    project.do(script)
    probe = probes.changes(**{**options, "cwd": project.path / options.get("cwd", "")})
    result = project.run(RULE, {"diff": probe}, ["touch called"])
    assert message in result.error.message
    assert not os.path.exists(project.path / "called")


@pytest.mark.parametrize("options", [{"allow": "src"}, {"allow": ["!"]}, {"base": 3}])
def test_options_that_make_no_sense(options):
    with pytest.raises(invariant.OptionError):
        probes.changes(**options)


def test_a_lost_baseline_is_never_an_empty_one(project):
    project.commit(FILES)
    probe = probes.changes(cwd=project.path).fn
    state = anyio.run(probe.begin, None)
    first = probe.identity(state)
    project.do(EDIT)
    assert probe.identity(state) != first
    shutil.rmtree(cache_folder() / "baselines" / state["store"])
    with pytest.raises(FileNotFoundError, match="baseline is no longer"):
        probe.identity(state)


CHECKOUTS = {
    "sparse": ({}, "git sparse-checkout set src"),
    "sparse by patterns": ({}, "git sparse-checkout set --no-cone '/*' '!/docs/'"),
    "no modes": ({}, "git config core.fileMode false; chmod +x docs/b.md"),
    "no links": (
        "ln -s src/a.py link",
        "git config core.symlinks false; rm link; git checkout link",
    ),
    "ident": ({".gitattributes": "*.c ident\n", "a.c": "$Id$\n"}, "rm a.c; git checkout a.c"),
    "clean filter": (
        {".gitattributes": "*.md filter=f\n"},
        f"git config filter.f.clean 'head -1'; {EDIT}; git add docs",
    ),
    "included excludes": (
        {},
        'echo x > ../skip; git config -f ../more core.excludesFile "$PWD/../skip"; touch x; '
        'git config --global include.path "$PWD/../more"',
    ),
}


@pytest.mark.parametrize(("committed", "script"), CHECKOUTS.values(), ids=CHECKOUTS)
def test_what_git_calls_unchanged_is_no_change(project, monkeypatch, committed, script):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(project.path.parent / "gitconfig"))
    project.commit(FILES, committed)
    project.do(script)
    assert project.sh("git status --porcelain") == ""
    assert measure(project, base="HEAD")["paths"] == []
    assert measure(project, "echo 3 >> src/a.py", base="HEAD")["paths"] == ["src/a.py"]


FILTER = f"git config filter.f.clean 'head -1'; {EDIT}"
HIDING = {
    "skipped edit": f"git update-index --skip-worktree docs/b.md; {EDIT}",
    "skipped deletion": "git update-index --skip-worktree docs/b.md; rm docs/b.md",
    "skipped in a sparse checkout": (
        "git sparse-checkout set docs; git update-index --skip-worktree docs/b.md; rm docs/b.md"
    ),
    "new attributes": f"echo '*.md filter=f' > docs/.gitattributes; {FILTER}",
    "new local attributes": f"echo '*.md filter=f' > .git/info/attributes; {FILTER}",
}


@pytest.mark.parametrize("script", HIDING.values(), ids=HIDING)
def test_an_edit_that_git_is_told_to_overlook_is_a_change(project, monkeypatch, script):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z")
    project.commit(FILES)
    project.do(script)
    assert "docs/b.md" in measure(project, base="HEAD")["paths"]


@pytest.mark.parametrize("script", [FILTER, "git sparse-checkout set src"])
def test_settings_made_after_the_baseline_hide_nothing(project, script):
    project.commit(FILES, {".gitattributes": "*.md filter=f\n"})
    assert measure(project, script, base="HEAD")["paths"] == ["docs/b.md"]


@pytest.mark.parametrize("base", [None, "HEAD"])
def test_a_moved_submodule_that_is_not_checked_out_is_a_change(project, base):
    point = "git update-index --add --cacheinfo 160000,{},lib"
    project.commit(FILES, "mkdir lib", point.format("1" * 40))
    assert measure(project, base=base)["paths"] == []
    found = measure(project, point.format("2" * 40), base=base)
    assert (found["paths"], found["lines"]) == (["lib"], 2)


def test_a_nested_work_tree_is_no_part_of_the_project(project):
    project.commit(FILES)
    project.do("git worktree add -q .claude/worktrees/a")
    work = "git worktree add -q b; touch b/new .claude/worktrees/a/new"
    posing = "mkdir c; cp b/.git c; touch c/x"
    assert measure(project, work, posing)["paths"] == ["c/x"]
