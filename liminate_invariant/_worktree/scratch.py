"""A copy of the project outside the work tree, in which old files and present ones are mixed.

Nothing in the copy may lead back to the work tree, or a run there would judge the wrong files. So
links, absolute paths and Python's imports are all turned to the copy.
"""

import contextlib
import json
import os
import re
import shutil
import threading
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from pathlib import Path

import anyio

from .._models.probing import ProbeError
from .._support.calls import call
from .._support.digests import long_digest
from .._support.own_files import release
from .checkout import Checkout
from .git import Entry, git, spare_index
from .homes import Home, sweep_abandoned
from .paths import CODE, parents
from .space import remove, temporary_folder, writing_in
from .trees import Baseline, Tree

KEPT_FROM = 5_000
"""The number of files from which a copy is kept between runs."""
STARTUP = Path(__file__).with_name("startup")
_LARGEST_TEXT = 1_000_000
_LARGEST_COPY = 50_000_000


class CannotCopy(ProbeError):
    """No copy can be made in which a run would judge the right files."""


@contextlib.asynccontextmanager
async def scratch_copy(
    baseline: Baseline,
    tree: Tree,
    versions: Mapping[str, Entry | None],
    shared: Iterable[str],
    ignored: Collection[str],
) -> AsyncIterator["Scratch"]:
    """The baseline with these versions of files, these ignored files, and links to `shared`."""
    loan = _Loan()
    try:
        yield await call(loan.begin, baseline, tree, versions, shared, ignored)
    finally:
        with anyio.CancelScope(shield=True):
            await call(loan.end)


class _Loan:
    """One use of a home. A cancelled `begin` runs on in its thread, so `end` waits for it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ended = False
        self._home: Home | None = None
        self._filled: Scratch | None = None

    def begin(
        self,
        baseline: Baseline,
        tree: Tree,
        versions: Mapping[str, Entry | None],
        shared: Iterable[str],
        ignored: Collection[str],
    ) -> "Scratch":
        with self._lock:
            if self._ended:
                raise CannotCopy("The copy is no longer wanted.")
            sweep_abandoned()
            home = _home_for(baseline)
            self._home = home
            with writing_in(home.folder):
                home.move_in()
                scratch = Scratch(home.folder, baseline, tree)
                scratch.fill(versions, shared, ignored)
            self._filled = scratch
            return scratch

    def end(self) -> None:
        with self._lock:
            self._ended = True
            if self._home is None:
                return
            release(self._home.folder)
            spared: tuple[str, ...] = ()
            try:
                if self._filled and self._home.kept:
                    with contextlib.suppress(OSError, ProbeError):  # Then nothing is kept.
                        spared = self._filled.tidy()
            finally:
                with contextlib.suppress(OSError):
                    self._home.move_out(spared)


def _home_for(baseline: Baseline) -> Home:
    """A small project is copied afresh. A large one's copy is kept, and brought up to date."""
    if baseline.files >= KEPT_FROM and not baseline.store.folder.is_relative_to(baseline.root):
        return Home.lasting(baseline.store.folder)
    if temporary_folder().is_relative_to(baseline.root):
        raise CannotCopy("The folder for temporary files lies in the project. Set TMPDIR.")
    return Home.temporary()


class Scratch:
    def __init__(self, home: Path, baseline: Baseline, tree: Tree) -> None:
        """`home` is empty, or holds what `tidy` left."""
        self._home = home
        self._baseline = baseline
        self._tree = tree
        self._origin = baseline.root
        self._head_index = ""
        self.root = home / "copy" / (baseline.root.name or "project")
        self.folder = self.root / baseline.prefix
        self._mark = home / "started"
        roots = "|".join(map(re.escape, baseline.spellings))
        shared = "".join(rf"(?!/{re.escape(path)}(?![\w.-]))" for path in tree.dependencies)
        self._mention = re.compile(rf"(?<![\w.-])(?:{roots})(?![\w.-]){shared}(?=(/[\w.-]+)?)")
        setting = long_digest(
            [sorted(baseline.spellings), sorted(tree.dependencies), str(self.root)]
        )
        self._checkout = Checkout(home, self.root, baseline, setting)

    def fill(
        self, versions: Mapping[str, Entry | None], shared: Iterable[str], ignored: Collection[str]
    ) -> None:
        changes = self._tree.changes
        differing = {}
        for path, entry in versions.items():
            if path not in changes or changes[path].before != entry:
                differing[path] = entry
        written = self._checkout.update(differing.keys())
        self._clone()
        # Of a file and a folder with one name, the old one stays.
        new = {path: entry for path, entry in differing.items() if entry and self._is_free(path)}
        if new:
            store = self._baseline.store
            with spare_index() as index:
                store.put(index, new)
                store.git(index, "checkout-index", "--all", "--force", tree=self.root)
        for path in [*written, *new]:
            file = self.root / path
            if file.is_symlink():
                self._link(path)
            elif file.is_file():
                self._rewrite(file)
        for path in ignored:
            self._copy(path)
        for path in shared:
            self._share(path)
        for path in [*self._tree.empty, self._baseline.prefix]:
            place = self._vacant(path)
            if place:
                place.mkdir(exist_ok=True)
        for parent in self._origin.parents:
            if (parent / "node_modules").is_dir():
                self.root.with_name("node_modules").symlink_to(parent / "node_modules")
                break

    def tidy(self) -> tuple[str, ...]:
        """Leave only untouched files of the baseline. Gives the names to keep in the home."""
        if self.root.parent.is_symlink():
            return ()
        self._checkout.tidy(self._baseline.private)
        for beside in self.root.parent.iterdir():
            if beside != self.root:
                remove(beside)
        return (self.root.parent.name, self._head_index, *Checkout.FILES)

    def lay(self, source: Path, path: str) -> None:
        """Put a file from elsewhere in the copy."""
        if (self.root / path).parent.resolve().is_relative_to(self.root):
            (self.root / path).unlink(missing_ok=True)
        place = self._vacant(path)
        if place is None:
            raise ProbeError("A link or a file is in the way of a folder of tests.")
        with writing_in(self._home):
            shutil.copy(source, place)

    def write(self, path: str, content: bytes) -> None:
        """Replace a file in the copy, or add one. A link is replaced, and never written through."""
        file = self.root / path
        mode = None
        if file.parent.resolve().is_relative_to(self.root):
            if file.is_file():
                mode = file.stat().st_mode
            file.unlink(missing_ok=True)
        place = self._vacant(path)
        if place is None:
            raise CannotCopy(f"A link or a file is in the way of {path} in a copy of the project.")
        with writing_in(self._home):
            place.write_bytes(content)
        if mode is not None:
            place.chmod(mode)

    def moved(self, text: str) -> str:
        """With each absolute path into the project turned to the copy."""
        return self._mention.sub(lambda _: str(self.root), text)

    def variables(self, given: Mapping[str, str]) -> dict[str, str]:
        """What to add to the environment."""
        moved = {name: self.moved(text) for name, text in {**os.environ, **given}.items()}
        searched = [str(STARTUP)]
        if moved.get("PYTHONPATH"):
            searched.append(moved["PYTHONPATH"])
        places = {
            "root": os.path.join(self._origin, ""),
            "copy": os.path.join(self.root, ""),
            "shared": [os.path.join(self._origin / path, "") for path in self._tree.dependencies],
            "mark": str(self._mark),
        }
        return moved | {
            "PYTHONPATH": os.pathsep.join(searched),
            "INVARIANT_SCRATCH": json.dumps(places),
        }

    @property
    def turned_imports(self) -> bool:
        """Whether a Python has started here with `startup/sitecustomize.py`."""
        return self._mark.exists()

    def _clone(self) -> None:
        """Tests may ask git for a version or a list of files. They must not reach the real one."""
        draft = self._home / "clone"
        index = self.root / ".git" / "index"
        with contextlib.suppress(ProbeError):
            flags = ("--quiet", "--shared", "--no-checkout", "--template=")
            git(self._home, "clone", *flags, str(self._origin), str(draft))
            (draft / ".git").rename(self.root / ".git")
            head = git(self.root, "rev-parse", "HEAD^{tree}").decode().strip()
            self._head_index = f"index-{head}"
            if (self._home / self._head_index).exists():
                shutil.copyfile(self._home / self._head_index, index)
            else:
                git(self.root, "read-tree", "HEAD")
                shutil.copyfile(index, self._home / self._head_index)

    def _is_free(self, path: str) -> bool:
        """Whether git can write here without replacing anything, not even a link to a folder."""
        folders = (f"{self.root}/{folder[:-1]}" for folder in parents(path)[1:])
        for folder in filter(os.path.lexists, folders):
            if os.path.islink(folder) or not os.path.isdir(folder):
                return False
        return not os.path.lexists(f"{self.root}/{path}")

    def _vacant(self, path: str) -> Path | None:
        """The place for a new entry, unless it is taken or lies beyond a link."""
        place = self.root / path
        if os.path.lexists(place) or not place.resolve().is_relative_to(self.root):
            return None
        try:
            place.parent.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError):
            return None
        return place

    def _copy(self, path: str) -> None:
        source = self._origin / path
        place = self._vacant(path)
        if place is None:
            return
        with contextlib.suppress(FileNotFoundError, PermissionError):
            if source.lstat().st_size > _LARGEST_COPY:
                place.symlink_to(source)
                return
            # With its times, so that a build tool sees it as older than the sources.
            shutil.copy2(source, place, follow_symlinks=False)
            if place.is_symlink():
                self._link(path)

    def _link(self, path: str) -> None:
        """Make a link that was copied lead to the same thing, or to its copy."""
        place = self.root / path
        target = os.path.normpath((self._origin / path).parent / os.readlink(place))
        if os.path.isabs(os.readlink(place)) or not Path(target).is_relative_to(self._origin):
            place.unlink()
            place.symlink_to(self.moved(target))

    def _share(self, path: str) -> None:
        """A workspace's packages are links from node_modules back into the project."""
        source = self._origin / path
        place = self._vacant(path)
        if place is None:
            return
        if source.is_symlink():
            place.symlink_to(self.moved(os.path.realpath(source)))
        elif source.name == "node_modules" or (source.name.startswith("@") and source.is_dir()):
            place.mkdir()
            for name in os.listdir(source):
                if not name.startswith((".cache", ".vite")):
                    self._share(f"{path}/{name}")
        else:
            place.symlink_to(source)

    def _rewrite(self, file: Path) -> None:
        if file.stat().st_size > _LARGEST_TEXT:
            return
        text = os.fsdecode(file.read_bytes())
        if "\0" in text or not any(root in text for root in self._baseline.spellings):
            return

        def moved(match: re.Match[str]) -> str:
            # In a project at /app, "/app/login" is more likely a route than a file.
            if match[1]:
                is_path = os.path.lexists(f"{self.root}{match[1]}")
            else:
                is_path = not CODE.match(file.name)
            if is_path or match[0].count("/") > 1:
                return str(self.root)
            return match[0]

        file.write_bytes(os.fsencode(self._mention.sub(moved, text)))

    def mentioned_in(self, text: str) -> bool:
        return bool(self._mention.search(text))
