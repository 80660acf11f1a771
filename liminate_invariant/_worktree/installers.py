"""Tells the files that pip, uv, conda, npm and their like wrote from those edited by hand."""

import base64
import contextlib
import csv
import hashlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .paths import CACHES
from .space import last_change, version_of

SITES = ("lib/python*/*-packages", "lib/pypy*/site-packages", "Lib/site-packages")
_SECOND = 10**9
# How long an installer may go on writing after its record, by itself and through scripts.
_LAST_WRITES, _SCRIPTS = 5 * _SECOND, 60 * _SECOND
_UNHASHED_RECORDS = ("*.egg-info", "*.egg", "*.egg-link")
_ENVIRONMENT_FILES = re.compile(
    r"(?i)_virtualenv\.(?:py|pth)|(?:de)?activate(?:_this)?(?:\.\w+)?|pydoc\.bat"
    r"|(?:python|pypy)[\d.]*[tw]?(?:\.exe)?"
)
_CACHED = re.compile(r"(?i)[/\\][\w.-]*caches?[/\\](?!.*\.(?:py|pth|so|pyd)$)|\.(?:log|lock)$")
_NODE_RECORDS = (".package-lock.json", ".yarn-integrity", ".yarn-state.yml", ".modules.yaml")
# Any other dotted entry at the top of node_modules is some tool's cache or output.
_NODE_STORES = (".bin", ".pnpm", ".store", ".bun")
_PATCHED = re.compile(r"^diff --git \S+ b/(\S+)\n(?:\w+ .*mode.*\n)*(?:index \w+\.\.(\w+))?", re.M)


def hand_edits(folder: Path, root: Path, since: int) -> Iterator[Path]:
    """The files of one dependency folder that changed after `since`, and not by an installer."""
    if folder.name == "node_modules":
        yield from _in_node_modules(folder, root, since)
    elif folder.name == "site-packages":
        yield from _in_python(folder, [folder], since)
    else:
        # Folders such as .tox hold several environments.
        for home in (folder, *folder.glob("*/"), *folder.glob("envs/*/")):
            sites = {site.resolve() for pattern in SITES for site in home.glob(pattern)}
            if folder.name == "__pypackages__" and home != folder:
                sites.add(home.resolve() / "lib")
            if sites:
                yield from _in_python(home.resolve(), sorted(sites), since)


def _files(folder: str | Path) -> Iterator[tuple[str, os.stat_result]]:
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    for entry in entries:
        if entry.name in CACHES or entry.name.startswith((".cache", ".vite")):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _files(entry.path)
        else:
            with contextlib.suppress(FileNotFoundError):
                yield entry.path, entry.stat(follow_symlinks=False)


def _changed_at(path: Path) -> int:
    return version_of(path)[-1]


class _Listed(NamedTuple):
    """A row of a RECORD, and when that was written."""

    digest: str
    size: str
    at: int


def _in_python(home: Path, sites: list[Path], since: int) -> Iterator[Path]:
    folders = [*sites, home / "bin", home / "Scripts"]
    newer = {p: s for folder in folders for p, s in _files(folder) if last_change(s) > since}
    if not newer:
        return
    listed: dict[str, list[_Listed]] = {}
    for record in (file for site in sites for file in site.glob("*.dist-info/RECORD")):
        if str(record) in newer and _was_rewritten(record):
            yield record
        for path, row in _rows(record):
            listed.setdefault(path, []).append(row)
    # Conda and setuptools leave no hashes that we could check, so their times have to do.
    others = [file for site in sites for one in _UNHASHED_RECORDS for file in site.glob(one)]
    others += home.glob("conda-meta/history")
    installed = max((_changed_at(file) + _LAST_WRITES for file in others), default=0)
    by_conda = _changed_at(home / "conda-meta" / "history")
    created = _changed_at(home / "pyvenv.cfg") + _SCRIPTS
    for path, status in newer.items():
        at = last_change(status)
        if path in listed:
            written = at <= by_conda or any(_matches(path, status, row) for row in listed[path])
        elif _ENVIRONMENT_FILES.fullmatch(os.path.basename(path)) and at <= created:
            written = True
        else:
            cached = _CACHED.search(path[len(str(home)) :])
            written = at <= installed or bool(cached) or _is_interpreter(path, home)
        if not written:
            yield Path(path)


def _is_interpreter(path: str, home: Path) -> bool:
    return os.path.islink(path) and os.path.realpath(path) == os.path.realpath(home / "bin/python")


def _was_rewritten(record: Path) -> bool:
    """An installer writes its name, and the RECORD straight afterwards."""
    installer = record.with_name("INSTALLER")
    if not installer.exists():
        return False
    return record.stat().st_mtime_ns > installer.stat().st_mtime_ns + _SCRIPTS


def _rows(record: Path) -> Iterator[tuple[str, _Listed]]:
    site, at = str(record.parent.parent), _changed_at(record)
    with contextlib.suppress(OSError, csv.Error):
        for row in csv.reader(os.fsdecode(record.read_bytes()).splitlines()):
            if len(row) == 3:
                yield os.path.normpath(os.path.join(site, row[0])), _Listed(row[1], row[2], at)


def _matches(path: str, status: os.stat_result, row: _Listed) -> bool:
    # The RECORD is written last. So after a fresh install, hardly any file has to be read.
    if not row.digest or (last_change(status) < row.at and str(status.st_size) == row.size):
        return True
    name, _, expected = row.digest.partition("=")
    try:
        with open(path, "rb") as file:
            found = hashlib.file_digest(file, name).digest()
    except (OSError, ValueError):
        return False
    return expected.rstrip("=") in (
        base64.urlsafe_b64encode(found).decode().rstrip("="),
        found.hex(),
    )


def _in_node_modules(folder: Path, root: Path, since: int) -> Iterator[Path]:
    # A workspace has one record, at its top.
    projects = [parent for parent in folder.parents if parent.is_relative_to(root)]
    records = [one / "node_modules" / name for one in projects for name in _NODE_RECORDS]
    records += [one / "node_modules" for one in projects if any(one.glob("bun.lock*"))]
    record = next(filter(Path.exists, records), None)
    installed, restored = 0, False
    if record:
        status = record.stat()
        installed = status.st_mtime_ns
        # Unpacking a CI cache keeps each file's time of modification, and no other.
        restored = last_change(status) > installed + _SECOND
    ended = installed
    if record and (record.name in (".modules.yaml", "node_modules") or _builds(projects)):
        ended += _SCRIPTS
    for path, status in _packages(folder):
        # A file with several names changes whenever another project links to it.
        at = status.st_mtime_ns if restored or status.st_nlink > 1 else last_change(status)
        if at > max(since, ended) and not _is_patched(Path(path), projects, at - installed):
            yield Path(path)


def _packages(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    with contextlib.suppress(FileNotFoundError):
        for entry in list(os.scandir(folder)):
            if entry.name.startswith(".") and entry.name not in _NODE_STORES:
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from _files(entry.path)
            else:
                yield entry.path, entry.stat(follow_symlinks=False)


def _manifest(folder: Path) -> dict[str, Any]:
    try:
        found = json.loads((folder / "package.json").read_bytes())
    except (OSError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


def _builds(projects: list[Path]) -> bool:
    """Whether a script that may write anything runs after the installer has left its record."""
    for project in projects:
        scripts = _manifest(project).get("scripts")
        script = scripts.get("postinstall") if isinstance(scripts, dict) else None
        if script and not re.fullmatch(r"(?:npx )?patch-package[\w -]*", str(script)):
            return True
    return False


def _is_patched(file: Path, projects: list[Path], delay: int) -> bool:
    """Whether patch-package made the file what it is, `delay` nanoseconds after the install."""
    for project in projects:
        for patch in project.glob("patches/**/*.patch"):
            for path, blob in _PATCHED.findall(patch.read_text(errors="replace")):
                if project / path == file and _fits(file, patch, blob, delay):
                    return True
    return False


def _fits(file: Path, patch: Path, blob: str, delay: int) -> bool:
    content = file.read_bytes()
    if blob and hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest().startswith(blob):
        return True
    # A patch names its result, but only for the version of the package that it was made on.
    versions = (_manifest(folder).get("version") for folder in file.parents)
    version = next(filter(None, versions), "")
    return delay <= _SCRIPTS and not (blob and f"+{version}" in patch.name)
