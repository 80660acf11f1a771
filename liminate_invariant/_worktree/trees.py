"""Takes a baseline of a work tree, and later says how the tree differs from it.

A baseline is a git index that is never written again. Git compares it with the files by their
size, times and inode, so only files that were touched are read.
"""

import contextlib
import json
import os
import posixpath
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

from .._models.errors import OptionError
from .._models.probing import ProbeError
from .._models.validation import Name, Wanted, where
from .._support.digests import long_digest
from .._support.files import lock_for, write_atomically
from .._support.own_files import is_own
from .._support.processes import StrPath
from .git import (
    KEPT_DAYS,
    SYMLINK,
    Entry,
    Store,
    find_root,
    git,
    joined,
    spare_index,
    split,
)
from .homes import sweep_abandoned
from .paths import CACHES, Ignores, Survey, parents
from .refusals import forget_refusals, refusals
from .revisions import Commit, absent_submodules, git_file, made_at, personal_file, recorded
from .space import changed_at, version_of, writing_in
from .upkeep import forget_old_baselines

_PACK = 5_000
_WORDS = 200
_LARGEST_ANSWER = 1_000_000
_MAX_LINKS = 40
_SECRETS = re.compile(r"(?:^|/)\.env[^/]*$")

Revision = Annotated[
    Name, where(lambda name: "\0" not in name), Wanted('the name of a git revision, such as "main"')
]


class FileChange(NamedTuple):
    before: Entry | None
    after: Entry | None

    @property
    def kind(self) -> str:
        if not self.before:
            return "added"
        if not self.after:
            return "deleted"
        return "changed"


@dataclass(frozen=True, slots=True)
class Tree:
    """The work tree at one moment."""

    changes: dict[str, FileChange]
    ignored: dict[str, tuple[int, ...]]
    """The files that are only noted, each with its size and times."""
    dependencies: list[str]
    empty: list[str]
    nested: list[str] = field(default_factory=list)
    """The linked work trees inside it, whose files are in none of the above."""

    def identity(self) -> str:
        """Among trees that share a baseline, equal only for those with the same files."""
        return long_digest([sorted(self.changes.items()), sorted(self.ignored.items())])


def folder_of(cwd: StrPath | None) -> Path:
    return Path(cwd or "").resolve()


class Baseline:
    """`key` is JSON data, from which any process of this user can open it again."""

    def __init__(self, key: Mapping[str, str], cwd: StrPath | None) -> None:
        self.key = dict(key)
        self.prefix = key["prefix"]
        """The probe's folder, from the top of the work tree: empty, or with a closing slash."""
        self.folder = folder_of(cwd)
        self.root = (self.folder, *self.folder.parents)[self.prefix.count("/")]
        given = Path(os.path.abspath(cwd or "")).as_posix().removesuffix(f"/{self.prefix[:-1]}")
        self.spellings = {str(self.root)}
        """The root's absolute path, also by way of any link in `cwd`."""
        if folder_of(given) == self.root:
            self.spellings.add(given)
        self.store = Store(key["store"], self.root)
        kept = self.store.folder / "taken" / key["name"]
        self.index = kept / "index"
        try:
            notes = json.loads((kept / "notes.json").read_bytes())
            # Git would read a missing index as an empty one.
            self.index.stat()
            self.taken_at = (kept / "notes.json").stat().st_mtime_ns
            """When it was taken, in nanoseconds, by the clock that files are stamped with."""
        except (OSError, ValueError):
            raise FileNotFoundError(
                f"The run's baseline is no longer in {kept}. It is kept on the machine that took "
                f"it, for {KEPT_DAYS} days after its last use. Start a new run, with base=."
            ) from None
        with writing_in(self.store.folder):
            for used in (kept, self.store.folder):
                os.utime(used)
        self.ignores = Ignores(notes["ignores"])
        self.as_found: bool = notes["as_found"]
        """Whether it is the work tree as the run found it, and not a revision."""
        self.dependencies: list[str] = notes["dependencies"]
        self._watched: dict[str, tuple[int, list[str] | None]] = notes["watched"]
        self._base: str | None = notes.get("base")
        self._submodules: dict[str, list[str]] | None = notes.get("submodules")
        self.files: int = notes.get("files", 0)
        """About how many it holds, or 0 if that was not noted."""
        self.private: list[str] = notes.get("private", [])
        """Its files that may hold secrets, and so are never left in a copy."""

    def serves(self, base: str | None) -> bool:
        """Whether a run that has this baseline keeps it when its probe is given this `base`."""
        # Names are compared, since a name such as HEAD moves when the agent commits.
        return base is None or base == self._base

    def predates(self, file: Path) -> bool:
        """Whether it was taken before the file, or a link to it, was last changed."""
        return max(changed_at(file), changed_at(file.resolve())) >= self.taken_at

    def listing(self) -> "Listing":
        """What it holds. The ignored files that it does not hold are listed as they are now."""
        entries = self.store.entries(self.index)
        ignored = self.tree(lambda path: False).ignored

        def read(path: str) -> bytes | None:
            for _ in range(_MAX_LINKS):
                if path not in entries:
                    return _content(self.root, None, ignored, path)
                content = self.store.read(entries[path])
                if entries[path].mode != SYMLINK:
                    return content
                path = posixpath.normpath(posixpath.join(parents(path)[-1], os.fsdecode(content)))
                # What a link leads to outside the tree was never copied, but the link is a file.
                if path.startswith(("/", "../")):
                    return b""
            return None

        return Listing(
            self.root, self.prefix, list(entries), list(ignored), self.dependencies, read
        )

    def tree(self, keep: Callable[[str], bool] | None = None) -> Tree:
        """With `keep`, ignored files are noted, and those that it picks count."""
        before = self._suspects()
        survey = Survey(self.root, self.ignores, deep=keep is not None)
        others = split(self.store.git(self.index, "ls-files", "-z", "--others", "--directory"))
        # Git does not list a folder that has taken a file's place.
        others += [f"{path}/" for path in before if _is(stat.S_ISDIR, self.root / path)]
        for path in set(others):
            survey.visit(path)
        kept = []
        if keep:
            kept = [path for path in survey.ignored if keep(path)]
        before = dict.fromkeys([*survey.files, *kept]) | before
        changes = self._changes_from(before)
        changes = self._moved_submodules(changes) | changes
        ignored = {}
        if keep:
            for path in survey.ignored:
                if path not in before:
                    ignored[path] = version_of(self.root / path)
        changes = dict(sorted(changes.items()))
        return Tree(changes, ignored, survey.dependencies, survey.empty, sorted(survey.nested))

    def _changes_from(self, before: Mapping[str, Entry | None]) -> dict[str, FileChange]:
        """Stores these files as they are now, and gives those that differ."""
        after = {}
        with spare_index() as index:
            present = _files_among(self.root, before)
            if present:
                self.store.add(index, present)
                after = self.store.entries(index)
        changes = {}
        for path, entry in before.items():
            if entry != after.get(path):
                changes[path] = FileChange(entry, after.get(path))
        return changes

    def _moved_submodules(self, changed: Collection[str]) -> dict[str, FileChange]:
        """Only the repository's index says where a submodule is that is not checked out."""
        if self._submodules is None or not (self._submodules or ".gitmodules" in changed):
            return {}
        before = {path: Entry(*entry) for path, entry in self._submodules.items()}
        staged: dict[str, Entry] = {}
        if (self.root / ".git").exists():
            if ".gitmodules" in changed:
                staged = recorded(self.root)
            else:
                staged = recorded(self.root, before)
        moved = {}
        for path in {*before, *absent_submodules(self.root, staged)}:
            if before.get(path) != staged.get(path):
                moved[path] = FileChange(before.get(path), staged.get(path))
        return moved

    def find(self, paths: Collection[str]) -> dict[str, Entry]:
        """The baseline's files at these paths, or under them."""
        if not paths:
            return {}
        return self.store.entries(self.index, paths)

    def grep(self, words: Collection[str], globs: Collection[str]) -> list[tuple[str, str]]:
        """At least the baseline's lines that hold one of the words, each after its file."""
        wanted = os.fsencode("\n".join(word for word in words if word))
        if not wanted:
            return []
        # Git searches for one word after another, so for many it is quicker to take every line.
        search = ("-wF", "-f-") if len(words) <= _WORDS else ("-e", "")
        asked = ("grep", "--cached", "-zI", *search, "--", *globs)
        # A baseline never changes, and each cycle of a run asks much the same.
        answer = self.index.with_name(f"grep-{long_digest([sorted(words), asked])}")
        if answer.exists():
            found = answer.read_bytes()
        else:
            found = self.store.git(self.index, *asked, stdin=wanted)
            if len(found) <= _LARGEST_ANSWER:
                with writing_in(self.store.folder):
                    write_atomically(answer, found)
        return re.findall(r"([^\0]+)\0(.*)\n", os.fsdecode(found))

    def folders_with(self, *names: str) -> set[str]:
        """The baseline's folders, below the top, that hold a file of one of these names."""
        asked = ("ls-files", "-z", "--", *(f"*/{name}" for name in names))
        return {parents(path)[-1] for path in split(self.store.git(self.index, *asked))}

    def _suspects(self) -> dict[str, Entry | None]:
        """The baseline's entry for each path that may have changed."""
        rows = split(self.store.git(self.index, "diff-files", "-z", "--raw", "--no-renames"))
        found: dict[str, Entry | None] = {}
        for about, path in zip(rows[::2], rows[1::2], strict=True):
            mode, _, blob, *_ = about[1:].split()
            found[path] = Entry(mode, blob)
        for path, (at, entry) in self._watched.items():
            if changed_at(f"{self.root}/{path}") != at:
                found[path] = Entry(*entry) if entry else None
        return {path: entry for path, entry in found.items() if not is_own(f"{self.root}/{path}")}


class Listing(NamedTuple):
    """What a baseline is about to hold."""

    root: Path
    prefix: str
    paths: list[str]
    ignored: list[str]
    dependencies: list[str]
    read: Callable[[str], bytes | None]


def take(
    cwd: StrPath | None,
    base: str | None,
    keeping: Callable[[Listing], Iterable[str]] | None = None,
) -> Baseline:
    """Copy the work tree as it is, or the revision `base`, into the store.

    `keeping` picks the ignored files to copy as well.
    """
    folder = folder_of(cwd)
    root = find_root(folder)
    prefix = "".join(f"{part}/" for part in folder.relative_to(root).parts)
    store = Store.create(root)
    sweep_abandoned()
    # Under a lock, or another run could clear away the contents that this one is about to name.
    with writing_in(store.folder), lock_for(store.folder / "taken"):
        kept = Path(tempfile.mkdtemp(dir=store.folder / "taken"))
        _record(store, kept, prefix, base, keeping)
        forget_old_baselines(store)
    return Baseline({"store": store.name, "name": kept.name, "prefix": prefix}, cwd)


def _record(
    store: Store,
    kept: Path,
    prefix: str,
    base: str | None,
    keeping: Callable[[Listing], Iterable[str]] | None,
) -> None:
    """Write a baseline's index and notes into the folder `kept`."""
    root = store.root
    folder = root / prefix
    staged = recorded(root)
    tracked = [path for path in staged if CACHES.isdisjoint(path.split("/"))]
    revision = None
    if base is not None:
        revision = Commit(store, base)
        revision.leave_out_sparse(staged)
    survey = _survey(root, tracked, revision, deep=keeping is not None)
    if prefix not in survey.tracked and survey.ignores.cover(prefix):
        raise OptionError(f"{folder} is ignored by the git repository {root}, so is no part of it.")
    if revision:
        listed = list(revision.entries)
        paths = _files_among(root, listed)
        submodules = revision.submodules
    else:
        listed = list(survey.files)
        paths = survey.files
        submodules = absent_submodules(root, staged)
    if keeping:
        read = partial(_content, root, revision, {*listed, *survey.ignored})
        kept_too = keeping(Listing(root, prefix, listed, survey.ignored, survey.dependencies, read))
        paths = [*paths, *kept_too]
    # Git may compare times to the second, and so miss a change made in the same one as the last.
    recent = time.time_ns() - 1_100_000_000
    times = {}
    for path in paths:
        at = changed_at(f"{root}/{path}")
        if at > recent:
            times[path] = at
    _start_from_last(store, kept / "index", paths)
    # In parts, since the time that git takes over one pack grows with the square of its files.
    for start in range(0, max(len(paths), 1), _PACK):
        store.add(kept / "index", paths[start : start + _PACK], packed=True)
    if revision:
        revision.overwrite(kept / "index")
        # A file that was committed since then is a change, even where the rules ignore it.
        times |= dict.fromkeys(_files_among(root, set(tracked) - revision.entries.keys()), -1)
    else:
        times |= dict.fromkeys(_undo_refused(store, kept / "index"), -1)
    entries = store.entries(kept / "index") if times else {}
    notes = {
        "as_found": revision is None,
        "base": base,
        "ignores": survey.ignores.texts,
        "dependencies": survey.dependencies,
        "watched": {path: (at, entries.get(path)) for path, at in times.items()},
        "submodules": submodules,
        "files": len(paths),
        "private": [path for path in paths if path not in staged or _SECRETS.search(path)],
    }
    if not (kept / "index").exists():  # Git writes none if there are no files.
        store.git(kept / "index", "read-tree", "--empty")
    (kept / "notes.json").write_text(json.dumps(notes))


def _undo_refused(store: Store, index: Path) -> list[str]:
    """Put the old version in place of each refused edit that still stands, and give the paths."""
    refused = refusals(store)
    if not refused:
        return []
    found = store.entries(index)
    old = {path: before for path, (before, after) in refused.items() if found.get(path) == after}
    forget_refusals(store, refused.keys() - old.keys())
    if old:
        store.git(index, "update-index", "--force-remove", "-z", "--stdin", stdin=joined(old))
        store.put(index, old)
    return list(old)


def newer_than(root: Path, base: str, paths: Iterable[str]) -> dict[str, int]:
    """Those that have changed since the commit was made, each with the time of that change."""
    times = {path: changed_at(root / path) for path in paths}
    if not times:
        return {}
    made = made_at(root, base)
    return {path: at for path, at in times.items() if at >= made}


def _start_from_last(store: Store, index: Path, paths: list[str]) -> None:
    """Copy the last baseline's index, so that files untouched since then are not read again."""
    try:
        last = max(store.folder.glob("taken/*/notes.json"), key=os.path.getmtime)
        watched = json.loads(last.read_bytes())["watched"]
        shutil.copy2(last.with_name("index"), index)  # Git judges its entries by its time.
    except (OSError, ValueError):
        return
    stale = store.entries(index).keys() - (set(paths) - watched.keys())
    store.git(index, "update-index", "--force-remove", "-z", "--stdin", stdin=joined(stale))


def _content(
    root: Path, revision: Commit | None, known: Collection[str], path: str
) -> bytes | None:
    if revision and path in revision.entries:
        return revision.read(path, revision.entries[path])
    if path in known and (root / path).is_file():
        return (root / path).read_bytes()
    return None


def _survey(root: Path, tracked: list[str], revision: Commit | None, *, deep: bool) -> Survey:
    ignores = Ignores({})
    for file in _exclude_files(root, trusted=revision is None):
        with contextlib.suppress(OSError):
            ignores.add("", file.read_bytes())

    def read_rules(folder: str) -> None:
        path = f"{folder}.gitignore"
        if revision is None:
            if _is(stat.S_ISREG, root / path):
                ignores.add(folder, (root / path).read_bytes())
        elif path in revision.entries:
            ignores.add(folder, revision.read(path, revision.entries[path]))

    counted = set(tracked)
    if revision:
        counted.update(revision.entries)
    folders = {path.rpartition("/")[0] for path in counted}
    for folder in folders:
        counted.update(parents(f"{folder}/-"))
    survey = Survey(root, ignores, deep, counted, read_rules)
    survey.visit("")
    return survey


def _exclude_files(root: Path, *, trusted: bool) -> list[Path]:
    """With `base`, the work is done already, so the repository's own settings may be its doing."""
    personal = personal_file(root, "core.excludesFile", "ignore")
    if not trusted:
        return [personal]
    named = git(root, "config", "--type=path", f"--default={personal}", "core.excludesFile")
    return [root / os.fsdecode(named).rstrip("\n"), git_file(root, "info/exclude")]


def _is(kind: Callable[[int], bool], path: StrPath) -> bool:
    try:
        return kind(os.lstat(path).st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise ProbeError(f"{path} cannot be read: {error.strerror}.") from None


def _files_among(root: Path, paths: Iterable[str]) -> list[str]:
    """Those that git can record: files and links, with no link among the folders above them."""
    listed = list(paths)
    folders = {path.rpartition("/")[0] for path in listed}
    real = {folder for folder in folders if os.path.realpath(root / folder) == str(root / folder)}
    files = []
    for path in listed:
        if path.rpartition("/")[0] in real and _is(_file_or_link, f"{root}/{path}"):
            files.append(path)
    return files


def _file_or_link(mode: int) -> bool:
    return stat.S_ISREG(mode) or stat.S_ISLNK(mode)
