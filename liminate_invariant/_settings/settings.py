"""Finds and reads a project's settings: `invariant.toml`, or a table of `pyproject.toml`."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from .._models.errors import InputError
from .._models.policy import DECLARED
from .._models.tables import table_fault, unknown_key
from .contract import Reader
from .files import read_bytes, read_text
from .model import Settings
from .probes import rebased

FILE = "invariant.toml"
PYPROJECT = "pyproject.toml"
TOOL = "liminate-invariant"
_OUR_TABLE = re.compile(r"""^[\s\[]*tool\s*\.\s*["']?liminate.invariant""", re.I | re.M)


def read_settings(path: str | os.PathLike[str] | None = None) -> Settings:
    """The settings in a file, or the nearest to a folder. It is an error if there are none."""
    start = Path(os.path.abspath(path or ""))
    if start.is_dir():
        config = find_config(start)
    else:
        config = parse_config(read_text(start), start)
    if config is None:
        raise InputError(f"{start} has no settings: no {FILE}, and no [tool.{TOOL}].")
    return config


def find_config(start: Path, read: Reader | None = None) -> Settings | None:
    """The nearest settings in this absolute folder or above it, up to the root of its repository.

    `read` stands in for the disk, for the contract and its packs as well.
    """
    for folder in (start, *start.parents):
        paths = folder / FILE, folder / PYPROJECT
        texts = [(path, (read or from_disk)(path)) for path in paths]
        parsed = [parse_config(text, path, read) for path, text in texts if text is not None]
        found = [config for config in parsed if config is not None]
        if len(found) > 1:
            raise InputError(f"{folder} has settings in both {FILE} and {PYPROJECT}. Keep one.")
        if found:
            return found[0]
        # Settings run commands, so those of whoever owns a folder further up are not ours to take.
        if os.path.lexists(folder / ".git"):
            break
    return None


def texts_of(config: Settings) -> dict[Path, str]:
    """The settings, the contract and its packs. Its `get` is a `Reader` that freezes them."""
    read = config.reader or read_text
    texts = {}
    for path in config.judge_files():
        text = read(path)
        if text is not None:
            texts[path] = text
    return texts


def parse_config(text: str, path: Path, read: Reader | None = None) -> Settings | None:
    """The settings in a text, as if it were the file `path`. None for a pyproject without any."""
    table = _table(text, path)
    if table is None:
        return None
    try:
        config = Settings.model_validate(table, context=path.parent)
    except ValidationError as error:
        raise InputError(f"{path}: {table_fault(error)}{_home_of(unknown_key(error))}") from None
    probes = {}
    for name, probe in config.probes.items():
        probes[name] = rebased(probe, path.parent, config.cwd)
    config = config.model_copy(update={"probes": probes, "strict": config.strict is not False})
    return config.from_file(path).with_reader(read).declaring_all(True)


def same_settings(text: str, path: Path) -> bool:
    """Whether the file still says this. Of a pyproject.toml, only our table counts."""
    try:
        now = read_text(path)
        if path.name == PYPROJECT:
            return bool(_table(text, path) == _table(now, path))
    except InputError:
        return False
    return text.splitlines() == now.splitlines()


def _table(text: str, path: Path) -> Any:
    shared = path.name == PYPROJECT
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        if shared and not _OUR_TABLE.search(text):
            return None  # Another tool's fault must not stop us.
        raise InputError(f"{path} is not TOML: {error}.") from None
    if not shared:
        return table
    tools = table.get("tool")
    if not isinstance(tools, dict):
        return None
    for name in tools:
        if name != TOOL and _OUR_TABLE.fullmatch(f"tool.{name}"):
            raise InputError(f"{path}: write [tool.{TOOL}], not [tool.{name}].")
    return tools.get(TOOL)


def _home_of(key: str | None) -> str:
    """In TOML a key belongs to the last header above it, which is easily forgotten."""
    name = (key or "").replace("-", "_")
    if name in DECLARED:
        return f"\nhint: {key} belongs under [policy]."
    if name in Settings.model_fields:
        return f"\nhint: {key} belongs at the top, above the first table."
    return ""


def from_disk(path: Path) -> str | None:
    if path.name != PYPROJECT:
        return read_text(path) if os.path.lexists(path) else None
    if not path.is_file():
        return None
    try:
        return read_text(path)
    except InputError:
        if not os.access(path, os.R_OK) or b"liminate" not in read_bytes(path):
            return None  # Another tool's fault must not stop us.
        raise
