"""What is installed for a project's tests, and whether that has changed."""

import contextlib
import os
import re
import shutil
import site
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from .._support.digests import long_digest
from .installers import SITES, hand_edits
from .paths import CACHES, CODE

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
        self._root, variables = root, {**os.environ, **env}
        self._own = own = [root / path for path in inside]
        names = (argv[0], "python", "python3", "pytest")
        programs = [path for name in names if (path := program(name, folder, variables))]
        homes = [*own, *(path.parent.parent for path in programs), Path(sys.prefix)]
        homes += [Path(home) for home in [variables.get("VIRTUAL_ENV")] if home]
        sites = [found for home in homes for pattern in SITES for found in home.glob(pattern)]
        self._sites = sorted({*sites, Path(site.getusersitepackages())})
        listed = os.pathsep.join(variables.get(name, "") for name in ("PYTHONPATH", "NODE_PATH"))
        searched = [(folder / path).resolve() for path in listed.split(os.pathsep) if path]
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
        for file in (f for folder in self._sites for one in _LINKS for f in folder.glob(one)):
            with contextlib.suppress(OSError, ValueError):
                yield from (Path(p).resolve() for p in _ABSOLUTE.findall(file.read_text()))

    def names(self) -> set[str]:
        """The modules that Python could import without the project."""
        return {*self.installed(), *sys.stdlib_module_names}

    def installed(self) -> set[str]:
        """Those of them that lie in a folder of packages."""
        names = {entry.name.partition(".")[0] for site in self._sites for entry in _entries(site)}
        return names - {""}

    def identity(self) -> str:
        """From the top of each folder, where installing or removing anything shows."""
        entries = (entry for folder in self.folders for entry in _entries(folder))
        return long_digest(sorted((entry.path, _modified(entry)) for entry in entries))

    def edited_by_hand(self, since: int) -> list[Path]:
        """Files of the work tree's dependency folders that changed after this moment, in
        nanoseconds, and that no installer wrote."""
        return sorted({file for own in self._own for file in hand_edits(own, self._root, since)})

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
        others = (one for one in linked if not any(map(one.is_relative_to, known)))
        return any(_has_code_from_after(moment, folder) for folder in others)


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
    return Path(os.path.abspath(found)) if found else None


def _entries(folder: Path | str) -> list[os.DirEntry[str]]:
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return []
    return [
        e for e in entries if e.name not in CACHES and not e.name.startswith((".vite", ".cache"))
    ]


def _modified(entry: os.DirEntry[str]) -> int:
    try:
        return entry.stat(follow_symlinks=False).st_mtime_ns
    except OSError:
        return 0
