import errno
import json
import os
import re
import tempfile
import time
from types import SimpleNamespace

import pytest

from liminate_invariant import OptionError
from liminate_invariant._worktree import space
from liminate_invariant._worktree.refusals import remember_refusals
from liminate_invariant._worktree.trees import Baseline, take

pytestmark = pytest.mark.slow


def test_no_content_outlives_the_last_baseline_or_refusal_that_names_it(root, sh):
    sh("for name in secret refused shared; do echo $name > $name; done")
    old = take(root, None)
    entries = old.store.entries(old.index)
    sh("rm secret refused")
    younger = take(root, None)
    sh("rm shared; echo weakened > refused")
    edit = (entries["refused"], younger.tree().changes["refused"].after)
    remember_refusals(old.store, {"refused": edit})
    os.utime(old.index.parent, (time.time() - 40 * 86_400,) * 2)
    take(root, "4b825dc642cb6eb9a060e54bf8d69288fbee4904")  # The empty tree names nothing.
    held = old.store.git(old.index, "cat-file", "--batch-all-objects", "--batch").split()
    assert b"secret" not in held
    assert {b"shared", b"refused", b"weakened"} <= set(held)


def test_a_baseline_with_the_notes_of_an_earlier_release_opens(root, sh):
    sh("echo a > a")
    baseline = take(root, None)
    file = baseline.index.with_name("notes.json")
    notes = json.loads(file.read_text())
    file.write_text(
        json.dumps({k: notes[k] for k in ("as_found", "ignores", "dependencies", "watched")})
    )
    sh("echo b > a")
    assert list(Baseline(baseline.key, root).tree().changes) == ["a"]


def test_a_cache_that_cannot_be_written_is_named(root):
    (root.parent / "cache").touch()
    with pytest.raises(OptionError, match=re.escape(str(root.parent / "cache"))):
        take(root, None)


def test_a_full_temporary_folder_is_named(root, monkeypatch):
    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    baseline = take(root, None)
    monkeypatch.setattr(tempfile, "mkdtemp", full)
    with pytest.raises(space.CannotWrite, match=r"temporary cannot be written: No space.*TMPDIR"):
        baseline.tree()


def test_a_cache_in_which_git_finds_no_room_is_named(root, sh, monkeypatch):
    baseline = take(root, None)
    # The limit on a file's size stands in for a full disk.
    limited = f"#!/bin/sh\ntrap '' XFSZ; ulimit -f 1; exec {sh('command -v git').strip()} \"$@\"\n"
    (root.parent / "git").write_text(limited)
    sh("chmod +x ../git; head -c 100000 /dev/urandom > new")
    monkeypatch.setenv("PATH", f"{root.parent}{os.pathsep}{os.environ['PATH']}")
    with pytest.raises(space.CannotWrite, match=re.escape(str(baseline.store.folder))):
        baseline.tree()


def test_on_windows_an_edit_counts_though_the_time_of_creation_stays(monkeypatch):
    monkeypatch.setattr(space, "_CTIME_IS_CREATION", True)
    assert space.last_change(SimpleNamespace(st_ctime_ns=1, st_mtime_ns=2)) == 2


def test_each_search_of_a_baseline_has_its_own_answer(root, sh):
    sh("echo one > a.py; echo two > b.py")
    baseline = take(root, None)
    for _ in range(2):
        assert baseline.grep(["one"], ["*.py"]) == [("a.py", "one")]
        assert baseline.grep(["two"], ["*.py"]) == [("b.py", "two")]
        assert baseline.grep(["two"], ["*.js"]) == []
