import os
import signal
import subprocess
import sys
import time

import anyio
import pytest

from liminate_invariant._worktree import scratch
from liminate_invariant._worktree.scratch import scratch_copy
from liminate_invariant._worktree.trees import take

pytestmark = pytest.mark.slow

PROJECT = """
mkdir -p src/deep docs; echo a > src/a.py; echo b > src/deep/b.py; echo c > docs/c.md
echo "$PWD/docs" > path.txt; ln -s "$PWD/docs" link; echo .env > .gitignore
git add -A; git commit -qm start; echo SECRET > .env; echo SECRET > untracked
"""


@pytest.fixture(autouse=True)
def kept(monkeypatch, sh):
    monkeypatch.setattr(scratch, "KEPT_FROM", 1)
    sh(PROJECT)


def contents(folder):
    found = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if name.split("/")[0] != ".git":
            text = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_text()
            found[name] = (path.lstat().st_mode, text and text.replace(str(folder), "ROOT"))
    return found


def use(baseline, work=lambda copy: contents(copy.root)):
    """Do some work in a copy of the tree as it is now."""

    async def main():
        tree = baseline.tree(lambda path: False)
        versions = {path: change.after for path, change in tree.changes.items()}
        async with scratch_copy(baseline, tree, versions, [], tree.ignored) as copy:
            return work(copy)

    return anyio.run(main)


DAMAGE = [
    "cp -p src/a.py x; echo z > src/a.py; touch -r x src/a.py",
    "chmod 444 src/a.py; chmod 500 docs",
    "mkdir -p src/.git empty/er; mkfifo src/pipe; touch src/deep/new ../beside; rm -rf .git",
    "rm src/a.py; mkdir src/a.py; rm -r docs; touch docs",
    "rm -r src; ln -s {root}/src src",
    "rm src/a.py; ln {root}/src/a.py src/a.py",
    "mv src x; mv docs src; mv x docs",
    "cd ..; rm -rf project; ln -s {root} project",
]


def test_what_a_run_did_to_a_copy_reaches_neither_the_next_nor_the_user(root, sh):
    baseline, expected = take(root, None), contents(root)
    use(baseline)
    time.sleep(1.2)  # From then on the times of the copy's files and folders are trusted.
    use(baseline)
    for script in ["; ".join(DAMAGE[:3]), *DAMAGE]:
        use(baseline, lambda copy, script=script: sh(script.format(root=root), copy.root))
        assert use(baseline) == contents(root) == expected, script
    assert use(baseline, lambda copy: os.listdir(copy.root.parent)) == ["project"]
    assert "src/a.py" in use(baseline, lambda copy: sh("git ls-files", copy.root))


def test_a_kept_copy_follows_the_tree_and_the_baseline_by_writing_only_what_differs(root, sh):
    def written_at(copy):
        return (copy.root / ".gitignore").stat().st_ctime_ns

    baseline = take(root, None)
    first = use(baseline, written_at)
    for script in ["rm -r src/deep; echo z > src/a.py", "rm -r docs; echo d > docs", "rm docs"]:
        sh(script)
        assert use(baseline) == contents(root), script
        assert use(take(root, None)) == contents(root), script
    sh("git checkout -q .")
    assert use(take(root, None)) == contents(root)
    assert use(baseline, written_at) == first


def test_no_secret_or_hidden_test_is_left_in_a_kept_copy(root, sh):
    def work(copy):
        copy.lay(root / ".env", "src/test_hidden.py")
        copy.write("link", b"SECRET")
        sh("cat .env >> src/a.py", copy.root)
        return copy.root

    left = contents(use(take(root, None), work))
    assert "docs/c.md" in left
    assert "SECRET" not in str(left)


def test_two_runs_at_once_have_a_copy_each(root):
    baseline = take(root, None)

    async def main():
        asked = (baseline, baseline.tree(), {}, [], [])
        async with scratch_copy(*asked) as one, scratch_copy(*asked) as other:
            one.write("src/a.py", b"spoilt")
            take(root, None)
            assert (one.root / "src/a.py").read_text() == "spoilt"
            assert (other.root / "src/a.py").read_text() == "a\n"

    anyio.run(main)


KILLED = """
import signal, sys
from liminate_invariant._support.processes import run_command
from liminate_invariant._support.signals import run_until_stopped
from liminate_invariant._worktree import scratch, trees

async def main():
    scratch.KEPT_FROM = int(sys.argv[1])
    baseline = trees.take(".", None)
    async with scratch.scratch_copy(baseline, baseline.tree(), {}, [], [".env"]) as copy:
        script = 'exec > "$0"; sleep 60 & pwd; wait'
        await run_command(["sh", "-c", script, sys.argv[2]], cwd=copy.root)

signal.signal(signal.SIGHUP, signal.SIG_DFL)  # Under nohup, it would be ignored.
run_until_stopped(main)
"""


@pytest.mark.parametrize(
    ("number", "kept_from"), [(signal.SIGKILL, 1), (signal.SIGKILL, 100), (signal.SIGHUP, 100)]
)
def test_children_end_with_a_killed_run_and_the_next_start_sweeps_up(root, number, kept_from):
    os.mkfifo(pipe := root.parent / "pipe")
    argv = [sys.executable, "-c", KILLED, str(kept_from), pipe]
    with subprocess.Popen(argv, cwd=root, stderr=subprocess.DEVNULL) as run, pipe.open() as said:
        secret = os.path.join(said.readline().strip(), ".env")
        assert os.path.exists(secret)
        time.sleep(0.3)
        run.send_signal(number)
        start = time.monotonic()
        said.read()  # It ends when no child is left to write.
        assert time.monotonic() - start < 30
    take(root, None)
    assert not os.path.exists(secret)
    assert os.listdir(root.parent / "temporary") == []
