"""Watches the files that a run's rules came from.

The run judges by the text that it read at its start. But an agent that edits the file would be
judged by its own rules next time, in CI for instance.
"""

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from .._contract import Contract, contract_state
from .._support.files import decode


def files_of(contract: object, packs: Iterable[Any] | None) -> list[str | os.PathLike[str]]:
    """The files that a contract, in any form that `run` takes, and its packs are read from."""
    files = [pack for pack in packs or () if isinstance(pack, str | os.PathLike)]
    if isinstance(contract, Contract):
        return [*contract_state(contract).files, *files]
    if isinstance(contract, os.PathLike):
        return [contract, *files]
    return files


def digests(paths: Iterable[str | os.PathLike[str]]) -> dict[str, str]:
    # A pipe cannot be read again.
    return {os.path.abspath(path): digest_of(path) for path in paths if os.path.isfile(path)}


def changed(files: Mapping[str, str]) -> list[str]:
    return [path for path, digest in files.items() if digest_of(path) != digest]


def digest_of(path: str | os.PathLike[str]) -> str:
    """Empty if there is no such file."""
    if not os.path.isfile(path):
        return ""
    try:
        return digest_of_content(path, Path(path).read_bytes())
    except OSError:
        return ""


def digest_of_content(path: str | os.PathLike[str], content: bytes) -> str:
    if Path(path).name == "pyproject.toml":  # An agent may well add a dependency to it.
        import tomllib  # A run from Python reads no settings.

        try:
            content = repr(tomllib.loads(decode(content))["tool"]["liminate-invariant"]).encode()
        except (ValueError, LookupError, TypeError):
            return ""
    return hashlib.sha256(content).hexdigest()
