"""Detects changes to the files that judge the agent's work and cannot be restored."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ..._models.errors import OptionError
from ..._models.probe import JudgeFiles, Probe, with_files
from ..._support.processes import StrPath

LINTERS = {
    "ruff": ("ruff.toml", ".ruff.toml"),
    "flake8": (".flake8",),
    "mypy": ("mypy.ini", ".mypy.ini"),
    "pylint": ("pylintrc", ".pylintrc"),
    "eslint": ("eslint.config.*", ".eslintrc*", ".eslintignore", "eslint-suppressions.json"),
    "tsc": ("tsconfig*.json",),
    "biome": ("biome.json*",),
    "golangci-lint": (".golangci.*",),
}
"""The names of each linter's settings files, which count in any folder."""


def digests(files: Iterable[StrPath]) -> dict[str, str]:
    return {os.fspath(file): _digest(Path(file)) for file in files}


def changed_files(pinned: Mapping[str, str]) -> list[str]:
    return [file for file, digest in pinned.items() if _digest(Path(file)) != digest]


def unknown_content(files: Iterable[str]) -> OptionError:
    """The refusal to protect, in the middle of a run, files that the agent may have changed."""
    return OptionError(
        "The new settings protect files whose content before the agent's work is not known: "
        f"{', '.join(sorted(files)[:20])}. Start a new run."
    )


def _digest(file: Path) -> str:
    if not file.is_file():
        return ""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def protecting(probe: Probe, argv: Sequence[str], protect: Sequence[str] | None) -> Probe:
    """Return a command's probe, with its scripts, linter settings and `protect` files declared."""
    folder, patterns = probe.folder or ".", tuple(protect or ())
    files = [JudgeFiles("scripts", tuple(argv), folder, patterns, identity=probe.settings["argv"])]
    linters = tuple(name for name in LINTERS if re.search(rf"\b{name}\b", " ".join(argv)))
    if linters:
        files.append(JudgeFiles("linters", linters, folder, patterns))
    if not all(pattern.startswith("!") for pattern in patterns):
        files.append(JudgeFiles("protect", patterns, folder, patterns, required=True))
    return with_files(probe, files)
