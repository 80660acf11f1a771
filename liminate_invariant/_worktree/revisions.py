"""Reads a revision, and tells a real change from the way in which git checks a file out.

The repository's settings are read once, as the baseline is taken. Its index is never asked whether
a file has changed, since a flag there can say no for any file.
"""

import contextlib
import hashlib
import os
import posixpath
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from .._models.probing import ProbeError
from .git import SUBMODULE, SYMLINK, Entry, Store, config_flags, git, parse_entries, resolve, split
from .paths import CACHES, Ignores, parents
from .space import version_of


def recorded(root: Path, paths: Iterable[str] = ()) -> dict[str, Entry]:
    """What the repository's own index holds."""
    return parse_entries(git(root, "--literal-pathspecs", "ls-files", "-sz", "--", *paths))


def absent_submodules(root: Path, entries: Mapping[str, Entry]) -> dict[str, Entry]:
    """Those that are not checked out, so that no file shows which commit they are at."""
    absent = {}
    for path, entry in entries.items():
        if entry.mode == SUBMODULE and not (root / path / ".git").exists():
            absent[path] = entry
    return absent


def personal_file(root: Path, setting: str, name: str) -> Path:
    """The file that a setting names outside the repository. `name` is that of git's default."""
    found = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git", name).expanduser()
    rows = split(git(root, "config", "--list", "--show-scope", "-z"))
    for scope, row in zip(rows[::2], rows[1::2], strict=True):
        key, _, text = row.partition("\n")
        if key == setting.lower() and scope not in ("local", "worktree"):
            found = root / os.path.expanduser(text)
    return found


def git_file(root: Path, name: str) -> Path:
    return root / os.fsdecode(git(root, "rev-parse", "--git-path", name)).rstrip("\n")


def made_at(root: Path, revision: str) -> int:
    """When a commit was made, in nanoseconds. Git notes whole seconds."""
    asked = ("log", "-1", "--no-show-signature", "--format=%ct", "--end-of-options", revision, "--")
    return int(git(root, *asked).strip() or 0) * 10**9


def _is_on(root: Path, setting: str, *, default: bool) -> bool:
    answer = git(root, "config", "--type=bool", f"--default={default}", setting)
    return answer.strip() == b"true"


class Commit:
    """The files of a commit, with those of the submodules that are checked out."""

    def __init__(self, store: Store, base: str) -> None:
        self._store = store
        self.entries: dict[str, Entry] = {}
        self.submodules: dict[str, Entry] = {}
        """Those that are not checked out."""
        self._homes: dict[str, str] = {}
        """For each file, the folder of its repository: empty, or with a closing slash."""
        self._revisions: dict[str, str] = {}
        self._list("", base)

    def _list(self, folder: str, revision: str) -> None:
        home = self._store.root / folder
        self._revisions[folder] = revision
        for row in split(git(home, "ls-tree", "-rz", "--full-tree", resolve(home, revision))):
            about, _, name = row.partition("\t")
            mode, _, blob = about.split()
            if mode != SUBMODULE:
                if CACHES.isdisjoint(name.split("/")):
                    self.entries[folder + name] = Entry(mode, blob)
                    self._homes[folder + name] = folder
            elif (home / name / ".git").exists():
                self._list(f"{folder}{name}/", blob)
            elif not folder:
                self.submodules[name] = Entry(mode, blob)

    def read(self, path: str, entry: Entry) -> bytes:
        return git(self._store.root / self._homes[path], "cat-file", "blob", entry.blob)

    def leave_out_sparse(self, staged: Mapping[str, Entry]) -> None:
        """Drop the unchanged files that a sparse checkout keeps out of the work tree."""
        root = self._store.root
        if not _is_on(root, "core.sparseCheckout", default=False):
            return
        wanted = Ignores({})  # The patterns have the same form, and say what to check out.
        try:
            wanted.add("", git_file(root, "info/sparse-checkout").read_bytes())
        except FileNotFoundError:
            return
        for path, entry in list(self.entries.items()):
            absent = staged.get(path) == entry and not os.path.lexists(f"{root}/{path}")
            if absent and not wanted.match(path):
                del self.entries[path]

    def overwrite(self, index: Path) -> None:
        """Turn an index of the files as they are into one of this revision."""
        found = self._store.entries(index)
        differing: dict[str, dict[str, Entry]] = {}
        for path, entry in self.entries.items():
            if entry != found.get(path):
                differing.setdefault(self._homes[path], {})[path] = entry
        for folder, entries in differing.items():
            same = self._checked_out(folder, entries, found)
            changed = {path: entry for path, entry in entries.items() if path not in same}
            self._store.fetch(self._store.root / folder, [entry.blob for entry in changed.values()])
            self._store.put(index, changed)

    def _checked_out(
        self, folder: str, entries: Mapping[str, Entry], found: Mapping[str, Entry]
    ) -> set[str]:
        """The files of one repository that differ only through checkout, such as in their line
        endings."""
        root = self._store.root
        home = root / folder
        staged = recorded(home)
        has_modes = _is_on(home, "core.fileMode", default=True)
        has_links = _is_on(home, "core.symlinks", default=True)
        same = set()
        doubtful = []
        for path, entry in entries.items():
            if path not in found or found[path].mode == SYMLINK:
                continue
            # Where the file system cannot hold a mode, git keeps it in its index.
            mode = found[path].mode
            in_index = staged.get(path.removeprefix(folder))
            if in_index:
                can_hold = has_links if in_index.mode == SYMLINK else has_modes
                if not can_hold:
                    mode = in_index.mode
            if mode != entry.mode:
                continue
            if found[path].blob == entry.blob or _is_usual_form(root / path, entry):
                same.add(path)
            elif in_index == entry and entry.mode != SYMLINK:
                doubtful.append(path)
        with contextlib.suppress(ProbeError):  # A filter that fails excuses nothing.
            cleaned = self._cleaned(folder, doubtful, entries)
            same.update(path for path, blob in cleaned.items() if blob == entries[path].blob)
        return same

    def _cleaned(self, folder: str, paths: list[str], differing: Collection[str]) -> dict[str, str]:
        """The blob ids that git would give these files. A file whose attributes may have changed is
        left out."""
        root = self._store.root
        home = root / folder

        def is_old(rules: str) -> bool:
            if rules in self.entries:
                return rules not in differing
            return not os.path.lexists(root / rules)

        def has_old_rules(path: str) -> bool:
            return all(is_old(f"{parent}.gitattributes") for parent in parents(path))

        paths = [path for path in paths if "\n" not in path and has_old_rules(path)]
        if not paths:
            return {}
        size, *times = version_of(git_file(home, "info/attributes"))
        if size and times[-1] >= made_at(home, self._revisions[folder]) + 10**9:
            return {}
        attributes = personal_file(home, "core.attributesFile", "attributes")
        settings = [f"core.attributesFile={attributes}"]
        # Git LFS would store each changed file in the repository. Its form is known without it.
        settings += ["filter.lfs.process=", "filter.lfs.clean=", "filter.lfs.required=false"]
        flags = config_flags(settings)
        names = "".join(f"{posixpath.join('.', path.removeprefix(folder))}\n" for path in paths)
        blobs = git(home, *flags, "hash-object", "--stdin-paths", stdin=os.fsencode(names))
        return dict(zip(paths, blobs.decode().split(), strict=True))


def _is_usual_form(file: Path, entry: Entry) -> bool:
    """Whether the file is the entry with other line ends, or what it points to in Git LFS."""
    content = file.read_bytes()
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize {}\n"
    forms = [pointer.format(hashlib.sha256(content).hexdigest(), len(content)).encode()]
    if b"\0" not in content:
        forms.append(content.replace(b"\r\n", b"\n"))
    hashes = hashlib.sha1 if len(entry.blob) == 40 else hashlib.sha256
    for form in forms:
        if hashes(b"blob %d\0%b" % (len(form), form)).hexdigest() == entry.blob:
            return True
    return False
