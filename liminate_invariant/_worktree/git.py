"""Runs git: read-only on the user's repository, and freely on a store of our own."""

import contextlib
import hashlib
import io
import os
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from shutil import rmtree
from typing import NamedTuple

from .._models.errors import OptionError
from .._models.probing import ProbeError
from .._support.text import tail
from .space import CannotWrite, cache_folder, cause_in, temporary_folder, writing_in

KEPT_DAYS = 30
SYMLINK = "120000"
SUBMODULE = "160000"
_MOST_ARGUMENTS = 200
# These outrank every .gitattributes, so that a file is always read as the bytes that it holds.
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding !eol !diff\n"
_SETTINGS = ("core.fsmonitor=false", "core.protectNTFS=false", "core.compression=1")
# In English, so that a full disk can be told from git's words.
_ISOLATED = {"LC_ALL": "C", "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}


class Entry(NamedTuple):
    """A file, as git records it."""

    mode: str
    blob: str


def git(
    folder: Path, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None
) -> bytes:
    # Inside a git hook, GIT_DIR and GIT_INDEX_FILE would point every command somewhere else.
    inherited = {}
    for name, text in os.environ.items():
        if not name.startswith("GIT_") or (env is None and name.startswith("GIT_CONFIG_")):
            inherited[name] = text
    try:
        done = subprocess.run(
            ["git", "--no-replace-objects", *config_flags(_SETTINGS), *arguments],
            cwd=folder,
            input=stdin,
            capture_output=True,
            env={**inherited, "GIT_OPTIONAL_LOCKS": "0", **(env or {})},
        )
    except FileNotFoundError as error:
        raise ProbeError(f"git could not be run: {error.filename} was not found.") from None
    found_nothing = arguments[0] == "grep" and done.returncode == 1 and not done.stderr
    if done.returncode and not found_nothing:
        raise ProbeError(f"git failed: {tail(done.stderr.decode(errors='replace').strip(), 600)}")
    return done.stdout


def config_flags(settings: Iterable[str]) -> list[str]:
    flags = []
    for setting in settings:
        flags += ["-c", setting]
    return flags


def parse_entries(listed: bytes) -> dict[str, Entry]:
    """Reads the output of `git ls-files -sz`."""
    entries = {}
    for row in split(listed):
        about, _, path = row.partition("\t")
        mode, blob, _ = about.split()
        entries[path] = Entry(mode, blob)
    return entries


def split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def joined(texts: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{text}\0" for text in texts))


def in_batches(paths: list[str]) -> Iterator[list[str]]:
    """The paths in lists that are short enough for a command line."""
    for start in range(0, len(paths), _MOST_ARGUMENTS):
        yield paths[start : start + _MOST_ARGUMENTS]


def find_root(folder: Path) -> Path:
    """The top of the work tree. Git's own answer would follow the repository's core.worktree."""
    if not folder.is_dir():
        raise OptionError(f"{folder} is not a folder.")
    for candidate in (folder, *folder.parents):
        if (candidate / ".git").exists():
            return candidate
    raise OptionError(f"{folder} is not in a git repository. Run `git init` there, or check cwd.")


def resolve(root: Path, revision: str) -> str:
    try:
        found = git(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}")
    except ProbeError:
        raise OptionError(
            f"base={revision!r} names no revision in {root}. A shallow clone may lack it: "
            "`git fetch --unshallow` gets the rest."
        ) from None
    return found.decode().strip()


class Store:
    """A git folder in the user's cache, for one work tree. Each baseline is an index in it."""

    def __init__(self, name: str, root: Path) -> None:
        self.name = name
        self.root = root
        self.folder = cache_folder() / "baselines" / name
        self._contents: dict[str, bytes] = {}

    @classmethod
    def create(cls, root: Path) -> "Store":
        # The same hash function, so that a file has the same id here as in the user's revisions.
        hashes = git(root, "rev-parse", "--show-object-format").decode().strip()
        store = cls(hashlib.sha256(os.fsencode(f"{hashes} {root}")).hexdigest()[:24], root)
        try:
            store.folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            forget_old(store.folder.parent)
            if not store.folder.exists():
                store._initialise(hashes)
            os.utime(store.folder)
        except OSError as error:
            raise OptionError(
                f"The baseline cannot be kept in {cache_folder()}: {error.strerror}. "
                "Make room there, or set XDG_CACHE_HOME to a writable folder."
            ) from None
        return store

    def _initialise(self, hashes: str) -> None:
        draft = Path(tempfile.mkdtemp(dir=self.folder.parent))
        with _git_writing_in(self.folder.parent):
            git(draft, "init", "--bare", "--template=", f"--object-format={hashes}", env=_ISOLATED)
        for name in ("info", "taken"):
            (draft / name).mkdir()
        (draft / "info" / "attributes").write_text(_ATTRIBUTES)
        with contextlib.suppress(OSError):  # Another run was first.
            draft.rename(self.folder)
        rmtree(draft, ignore_errors=True)

    def git(
        self, index: Path, *arguments: str, stdin: bytes = b"", tree: Path | None = None
    ) -> bytes:
        """`tree` is a copy to work in, in place of the work tree."""
        places = {
            "GIT_DIR": self.folder,
            "GIT_WORK_TREE": tree or self.root,
            "GIT_INDEX_FILE": index,
        }
        env = _ISOLATED | {name: str(path) for name, path in places.items()}
        with _git_writing_in(tree or self.folder, index.parent):
            return git(tree or self.root, *arguments, stdin=stdin, env=env)

    def read(self, entry: Entry) -> bytes:
        if entry.mode == SUBMODULE:
            return f"Subproject commit {entry.blob}\n".encode()
        if entry.blob in self._contents:
            return self._contents[entry.blob]
        return self._read_blobs([entry.blob])[entry.blob]

    def preload(self, entries: Iterable[Entry | None]) -> None:
        """Read these files with one process, and keep them for `read`."""
        blobs = {entry.blob for entry in entries if entry and entry.mode != SUBMODULE}
        lacking = blobs - self._contents.keys()
        if lacking:
            self._contents |= self._read_blobs(list(lacking))

    def _read_blobs(self, blobs: list[str]) -> dict[str, bytes]:
        asked = "".join(f"{blob}\n" for blob in blobs).encode()
        answers = io.BytesIO(self.git(self.folder / "index", "cat-file", "--batch", stdin=asked))
        contents = {}
        for blob in blobs:
            about = answers.readline().split()
            if about[1:2] != [b"blob"]:
                raise ProbeError(f"git failed: the baseline in {self.folder} lacks {blob}.")
            contents[blob] = answers.read(int(about[2]))
            answers.readline()
        return contents

    def write(self, content: bytes) -> str:
        written = self.git(self.folder / "index", "hash-object", "-w", "--stdin", stdin=content)
        return written.decode().strip()

    def entries(self, index: Path, paths: Iterable[str] = ()) -> dict[str, Entry]:
        listed = self.git(index, "--literal-pathspecs", "ls-files", "-sz", "--", *paths)
        return parse_entries(listed)

    def add(self, index: Path, paths: Iterable[str], *, packed: bool = False) -> None:
        """Copy files from the work tree. `packed` writes one file for them all."""
        setting = ("-c", "core.bigFileThreshold=1") if packed else ()
        update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        self.git(index, *setting, *update, stdin=joined(paths))

    def put(self, index: Path, entries: Mapping[str, Entry | None]) -> None:
        rows = [f"{entry.mode} {entry.blob}\t{path}" for path, entry in entries.items() if entry]
        self.git(index, "update-index", "-z", "--index-info", stdin=joined(rows))

    def fetch(self, repository: Path, blobs: Iterable[str]) -> None:
        """Copy objects, which the repository itself could lose to `git gc`."""
        wanted = "".join(f"{blob}\n" for blob in blobs)
        if wanted:
            pack = git(repository, "pack-objects", "-q", "--stdout", stdin=wanted.encode())
            self.git(self.folder / "index", "index-pack", "--stdin", stdin=pack)


@contextlib.contextmanager
def _git_writing_in(folder: Path, index_folder: Path | None = None) -> Iterator[None]:
    try:
        yield
    except ProbeError as error:
        complaint = str(error)
        if index_folder and ("index.lock" in complaint or "index file" in complaint):
            folder = index_folder
        cause = cause_in(complaint, folder)
        if cause:
            raise CannotWrite.to(folder, cause) from None
        raise


@contextlib.contextmanager
def spare_index() -> Iterator[Path]:
    parent = temporary_folder()
    with writing_in(parent):
        spare = tempfile.TemporaryDirectory(prefix="invariant-", dir=parent)
    with spare as folder:
        yield Path(folder, "index")


def is_old(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > KEPT_DAYS * 86_400


def forget_old(folder: Path) -> None:
    for path in folder.iterdir():
        with contextlib.suppress(OSError):  # Another run may be doing the same.
            if is_old(path):
                rmtree(path)
