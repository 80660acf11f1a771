"""A copy of the project outside the work tree, in which old files and present ones are mixed.

Nothing in the copy may lead back to the work tree, or a run there would judge the wrong files. So
links, absolute paths and Python's imports are all turned to the copy.
"""

import contextlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from pathlib import Path

import anyio

from .._models.probing import ProbeError
from .._support.calls import call
from .._support.own_files import release
from .bytecode import forget_bytecode
from .git import SYMLINK, Entry, git, spare_index
from .paths import CODE
from .trees import Baseline, Tree

_STARTUP = Path(__file__).with_name("startup")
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
    home = Path(tempfile.mkdtemp(prefix="invariant-")).resolve()
    try:
        if home.is_relative_to(baseline.root):
            raise CannotCopy("The folder for temporary files lies in the project. Set TMPDIR.")
        scratch = Scratch(home, baseline, tree)
        await call(scratch.fill, versions, shared, ignored)
        yield scratch
    finally:
        release(home)
        with anyio.CancelScope(shield=True):
            await call(forget_bytecode, home)
            await call(shutil.rmtree, home, ignore_errors=True)


class Scratch:
    def __init__(self, home: Path, baseline: Baseline, tree: Tree) -> None:
        """`home` is an empty folder, which the caller removes."""
        self._baseline, self._tree, self._origin = baseline, tree, baseline.root
        self.root = home / "copy" / (baseline.root.name or "project")
        self.folder = self.root / baseline.prefix
        self._mark = home / "started"
        roots = "|".join(map(re.escape, baseline.spellings))
        shared = "".join(rf"(?!/{re.escape(path)}(?![\w.-]))" for path in tree.dependencies)
        self._mention = re.compile(rf"(?<![\w.-])(?:{roots})(?![\w.-]){shared}(?=(/[\w.-]+)?)")

    def fill(
        self, versions: Mapping[str, Entry | None], shared: Iterable[str], ignored: Collection[str]
    ) -> None:
        self.root.mkdir(parents=True)
        self._clone()
        store = self._baseline.store
        with spare_index() as index:
            old = store.entries(self._baseline.index)
            # Of a file and a folder with one name, git keeps the later, which must be the old one.
            store.put(index, versions)
            store.put(
                index, {p: entry for p, entry in old.items() if versions.get(p, entry) == entry}
            )
            store.git(index, "checkout-index", "--all", "--force", f"--prefix={self.root}/")
            written = store.entries(index)
        for path, entry in written.items():
            if entry.mode == SYMLINK:
                self._link(path)
            else:
                self._rewrite(self.root / path)
        for path in ignored:
            self._copy(path)
        for path in shared:
            self._share(path)
        for path in [*self._tree.empty, self._baseline.prefix]:
            if place := self._vacant(path):
                place.mkdir(exist_ok=True)
        above = (parent / "node_modules" for parent in self._origin.parents)
        if modules := next(filter(Path.is_dir, above), None):
            self.root.with_name("node_modules").symlink_to(modules)

    def lay(self, source: Path, path: str) -> None:
        """Put a file from elsewhere in the copy."""
        if (self.root / path).parent.resolve().is_relative_to(self.root):
            (self.root / path).unlink(missing_ok=True)
        if not (place := self._vacant(path)):
            raise ProbeError("A link or a file is in the way of a folder of tests.")
        shutil.copy(source, place)

    def write(self, path: str, content: bytes) -> None:
        """Replace a file in the copy, or add one. A link is replaced, and never written through."""
        file, mode = self.root / path, None
        if file.parent.resolve().is_relative_to(self.root):
            if file.is_file():
                mode = file.stat().st_mode
            file.unlink(missing_ok=True)
        if not (place := self._vacant(path)):
            raise CannotCopy(f"A link or a file is in the way of {path} in a copy of the project.")
        place.write_bytes(content)
        if mode is not None:
            place.chmod(mode)

    def moved(self, text: str) -> str:
        """With each absolute path into the project turned to the copy."""
        return self._mention.sub(lambda _: str(self.root), text)

    def variables(self, given: Mapping[str, str], first: Sequence[str]) -> dict[str, str]:
        """What to add to the environment. `first` are folders that Python is to search first."""
        moved = {name: self.moved(text) for name, text in {**os.environ, **given}.items()}
        searched = [_STARTUP, *(self.folder / path for path in first), moved.get("PYTHONPATH")]
        places = {
            "root": os.path.join(self._origin, ""),
            "copy": os.path.join(self.root, ""),
            "shared": [os.path.join(self._origin / path, "") for path in self._tree.dependencies],
            "mark": str(self._mark),
        }
        return moved | {
            "PYTHONPATH": os.pathsep.join(str(path) for path in searched if path),
            "INVARIANT_SCRATCH": json.dumps(places),
        }

    @property
    def turned_imports(self) -> bool:
        """Whether a Python has started here with `startup/sitecustomize.py`."""
        return self._mark.exists()

    def _clone(self) -> None:
        """Tests may ask git for a version or a list of files. They must not reach the real one."""
        with contextlib.suppress(ProbeError):
            flags = ("--quiet", "--shared", "--no-checkout", "--template=")
            git(self.root, "clone", *flags, str(self._origin), ".")
            git(self.root, "read-tree", "HEAD")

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
        if not (place := self._vacant(path)):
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
        if not (place := self._vacant(path)):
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
            real = (
                os.path.lexists(f"{self.root}{match[1]}") if match[1] else not CODE.match(file.name)
            )
            return str(self.root) if real or match[0].count("/") > 1 else match[0]

        file.write_bytes(os.fsencode(self._mention.sub(moved, text)))

    def mentioned_in(self, text: str) -> bool:
        return bool(self._mention.search(text))
