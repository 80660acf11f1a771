"""Tells the files that pip, uv, conda, npm and their like wrote from those edited by hand."""

import base64
import contextlib
import csv
import hashlib
import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .paths import is_cache
from .space import changed_at, last_change

SITES = ("lib/python*/*-packages", "lib/pypy*/site-packages", "Lib/site-packages")
_SECOND = 10**9
# How long an installer may go on writing after its record, by itself and through scripts.
_LAST_WRITES = 5 * _SECOND
_SCRIPTS = 60 * _SECOND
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
            sites = {site.resolve() for site in _matching([home], SITES)}
            if folder.name == "__pypackages__" and home != folder:
                sites.add(home.resolve() / "lib")
            if sites:
                yield from _in_python(home.resolve(), sorted(sites), since)


def _matching(folders: Iterable[Path], patterns: Iterable[str]) -> Iterator[Path]:
    for folder, pattern in itertools.product(folders, patterns):
        yield from folder.glob(pattern)


def _files(folder: str | Path) -> Iterator[tuple[str, os.stat_result]]:
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    for entry in entries:
        if is_cache(entry.name):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _files(entry.path)
        else:
            with contextlib.suppress(FileNotFoundError):
                yield entry.path, entry.stat(follow_symlinks=False)


class _Listed(NamedTuple):
    """A row of a RECORD, and when that was written."""

    digest: str
    size: str
    at: int


def _in_python(home: Path, sites: list[Path], since: int) -> Iterator[Path]:
    newer = {}
    for folder in (*sites, home / "bin", home / "Scripts"):
        for path, status in _files(folder):
            if last_change(status) > since:
                newer[path] = status
    if not newer:
        return
    listed: dict[str, list[_Listed]] = {}
    for record in _matching(sites, ["*.dist-info/RECORD"]):
        if str(record) in newer and _was_rewritten(record):
            yield record
        for path, row in _rows(record):
            listed.setdefault(path, []).append(row)
    # Conda and setuptools leave no hashes that we could check, so their times have to do.
    others = [*_matching(sites, _UNHASHED_RECORDS), *home.glob("conda-meta/history")]
    installed = max((changed_at(file) + _LAST_WRITES for file in others), default=0)
    by_conda = changed_at(home / "conda-meta" / "history")
    created = changed_at(home / "pyvenv.cfg") + _SCRIPTS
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
    site = str(record.parent.parent)
    at = changed_at(record)
    with contextlib.suppress(OSError, csv.Error):
        for row in csv.reader(os.fsdecode(record.read_bytes()).splitlines()):
            if len(row) == 3:
                path, digest, size = row
                yield os.path.normpath(os.path.join(site, path)), _Listed(digest, size, at)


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
    record = _node_record(projects)
    installed = 0
    restored = False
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
        if restored or status.st_nlink > 1:
            at = status.st_mtime_ns
        else:
            at = last_change(status)
        if at > max(since, ended) and not _is_patched(Path(path), projects, at - installed):
            yield Path(path)


def _node_record(projects: list[Path]) -> Path | None:
    """The file that the installer wrote last. Bun writes none, so its folder stands in."""
    for project, name in itertools.product(projects, _NODE_RECORDS):
        record = project / "node_modules" / name
        if record.exists():
            return record
    for project in projects:
        if any(project.glob("bun.lock*")) and (project / "node_modules").exists():
            return project / "node_modules"
    return None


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
        if not isinstance(scripts, dict):
            continue
        script = scripts.get("postinstall")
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
    names_result = bool(blob) and f"+{_package_version(file)}" in patch.name
    return delay <= _SCRIPTS and not names_result


def _package_version(file: Path) -> str:
    for folder in file.parents:
        version = _manifest(folder).get("version")
        if version:
            return str(version)
    return ""
