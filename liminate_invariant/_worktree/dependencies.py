"""What is installed for a project's tests, and whether that has changed."""

import contextlib
import itertools
import os
import re
import shutil
import site
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from .._support.digests import long_digest
from .installers import SITES, hand_edits
from .paths import CODE, is_cache

_LINKS = ("*.pth", "*.egg-link", "__editable__*.py", "_editable_impl_*.py")
_ABSOLUTE = re.compile(r"""(?:^|['"])((?:/|[A-Za-z]:\\)[^'"\n]+)""", re.MULTILINE)


class Dependencies:
    """The folders that the test command may load from, apart from the project's own files."""

    def __init__(
        self,
        root: Path,
        folder: Path,
        argv: Sequence[str],
        env: Mapping[str, str],
        inside: Sequence[str],
    ) -> None:
        """`inside` are the dependency folders in the work tree."""
        variables = {**os.environ, **env}
        own = [root / path for path in inside]
        self._root = root
        self._own = own
        self._sites = _site_folders(own, argv[0], folder, variables)
        searched: list[Path] = []
        for name in ("PYTHONPATH", "NODE_PATH"):
            listed = variables.get(name, "").split(os.pathsep)
            searched += [(folder / path).resolve() for path in listed if path]
        links = list(self._links())
        self._elsewhere = [path for path in links if not path.is_relative_to(root)]
        self.linked = sorted(path for path in links if path.is_relative_to(root))
        """What editable installs point to in the work tree."""
        self.searched = [*self.linked, *(path for path in searched if path.is_relative_to(root))]
        """The folders of the work tree that Python is told to import from."""
        outside = [path for path in searched if not path.is_relative_to(root)]
        above = [parent / "node_modules" for parent in root.parents]
        self.folders = sorted({*self._sites, *own, *outside, *above})

    def _links(self) -> Iterator[Path]:
        for folder, pattern in itertools.product(self._sites, _LINKS):
            for file in folder.glob(pattern):
                with contextlib.suppress(OSError, ValueError):
                    for path in _ABSOLUTE.findall(file.read_text()):
                        yield Path(path).resolve()

    def names(self) -> set[str]:
        """The modules that Python could import without the project."""
        return {*self.installed(), *sys.stdlib_module_names}

    def installed(self) -> set[str]:
        """Those of them that lie in a folder of packages."""
        names: set[str] = set()
        for folder in self._sites:
            names.update(entry.name.partition(".")[0] for entry in _entries(folder))
        return names - {""}

    def identity(self) -> str:
        """From the top of each folder, where installing or removing anything shows."""
        times = []
        for folder in self.folders:
            for entry in _entries(folder):
                times.append((entry.path, _modified(entry)))
        return long_digest(sorted(times))

    def edited_by_hand(self, since: int) -> list[Path]:
        """Files of the work tree's dependency folders that changed after this moment, in
        nanoseconds, and that no installer wrote."""
        edited: set[Path] = set()
        for folder in self._own:
            edited.update(hand_edits(folder, self._root, since))
        return sorted(edited)

    def edited_since(self, moment: int) -> bool:
        """Looks at every file, and so is kept for when a pass would rest on the answer."""
        linked = set(self._elsewhere)
        waiting = [str(folder) for folder in self.folders]
        while waiting:
            for entry in _entries(waiting.pop()):
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
                elif _modified(entry) > moment:
                    return True
                elif entry.is_symlink() and entry.is_dir():
                    linked.add(Path(entry.path).resolve())
        known = [self._root, *self.folders]
        for folder in linked:
            is_known = any(map(folder.is_relative_to, known))
            if not is_known and _has_code_from_after(moment, folder):
                return True
        return False


def _site_folders(
    own: Sequence[Path], command: str, folder: Path, variables: Mapping[str, str]
) -> list[Path]:
    """The folders of packages of every Python that the command might start."""
    homes = [*own, Path(sys.prefix)]
    for name in (command, "python", "python3", "pytest"):
        path = program(name, folder, variables)
        if path:
            homes.append(path.parent.parent)
    if variables.get("VIRTUAL_ENV"):
        homes.append(Path(variables["VIRTUAL_ENV"]))
    sites = {Path(site.getusersitepackages())}
    for home, pattern in itertools.product(homes, SITES):
        sites.update(home.glob(pattern))
    return sorted(sites)


def _has_code_from_after(moment: int, folder: Path) -> bool:
    """Whether any code in `folder`, a linked or editable dependency, changed after `moment`."""
    for entry in _entries(folder):
        if entry.is_dir(follow_symlinks=False):
            is_own = not entry.name.startswith(".") and entry.name != "node_modules"
            if is_own and _has_code_from_after(moment, Path(entry.path)):
                return True
        elif CODE.match(entry.name) and _modified(entry) > moment:
            return True
    return False


def program(name: str, folder: Path, variables: Mapping[str, str]) -> Path | None:
    """The file that a command's first word would start."""
    if os.path.dirname(name):
        return Path(os.path.abspath(folder / name))
    found = shutil.which(name, path=variables.get("PATH"))
    if not found:
        return None
    return Path(os.path.abspath(found))


def _entries(folder: Path | str) -> list[os.DirEntry[str]]:
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return []
    return [entry for entry in entries if not is_cache(entry.name)]


def _modified(entry: os.DirEntry[str]) -> int:
    try:
        return entry.stat(follow_symlinks=False).st_mtime_ns
    except OSError:
        return 0
