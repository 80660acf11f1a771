"""Adds our hooks to a tool's settings file, takes them out, and sees whether they still stand."""

import contextlib
import copy
import json
import os
import re
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

from liminate_coverage import parse_json

from .._agents.coding.base import CodingAgent
from .._support.files import decode, write_atomically
from .protocol import PROGRAM, TIME_LIMIT, Fault, HookReply

_MARGIN = 300
_ON_WINDOWS = os.name == "nt"
_OURS = re.compile(r"""liminate[-_]invariant(?:\.exe)?["']? hook run """)
_NOT_RUN = HookReply(f"NOT VERIFIED. The hook could not run. Is {PROGRAM} on the PATH?")


def install(tool: CodingAgent, folder: Path, store: str | None) -> bool:
    """True if the file had to change."""
    path = folder / tool.hooks_file
    before = _read(path)
    timeout = (TIME_LIMIT + _MARGIN) * tool.ticks
    ours = {"type": "command", "command": _command(tool, store), "timeout": timeout}
    if _our_hooks(before) == {event: [{"hooks": [ours]}] for event in tool.events}:
        return False
    settings = _without_ours(before)
    for event in tool.events:
        groups = settings.setdefault("hooks", {}).setdefault(event, [])
        if not isinstance(groups, list):
            raise Fault(f"{path}: hooks.{event} is not a list.")
        groups.append({"hooks": [ours]})
    _write(path, settings)
    return True


def uninstall(tool: CodingAgent, folder: Path) -> bool:
    """True if there were hooks of ours. A file or folder that held nothing else goes too."""
    path = folder / tool.hooks_file
    before = _read(path)
    if not _our_hooks(before):
        return False
    settings = _without_ours(before)
    if settings or path.is_symlink():
        _write(path, settings)
    else:
        path.unlink()
        with contextlib.suppress(OSError):
            path.parent.rmdir()
    return True


def wiring(tool: CodingAgent, files: Iterable[str | Path]) -> dict[str, Any]:
    """By file, all in the tool's settings that decides whether we are called."""
    found: dict[str, Any] = {}
    for path in map(Path, files):
        try:
            settings = _read(path)
        except Fault:
            # The tool may read what we cannot, such as comments. Then every edit counts.
            found[str(path)] = os.path.getmtime(path) if path.exists() else None
        else:
            found[str(path)] = [_our_hooks(settings), *map(settings.get, tool.switches)]
    return found


def _command(tool: CodingAgent, store: str | None) -> str:
    # By its bare name if we can, since the file is shared with other machines. Without -P, a
    # package in the project could stand in for ours.
    words = [PROGRAM]
    if not shutil.which(PROGRAM):
        words = [sys.executable, "-Pm", "liminate_invariant"]
    words += ["hook", "run", tool.name]
    if store:
        words += ["--store", store]
    if _ON_WINDOWS:
        return tool.windows_hook_command(words, _NOT_RUN.as_json())
    return tool.hook_command(words, _NOT_RUN.as_json())


def _our_hooks(settings: dict[str, Any]) -> dict[str, list[Any]]:
    """By event, each group that holds a hook of ours, less other people's."""
    found: dict[str, list[Any]] = {}
    for event, groups in settings.get("hooks", {}).items():
        if not isinstance(groups, list):
            continue
        for group in groups:
            ours = _ours_in(group)
            if ours:
                found.setdefault(event, []).append(group | {"hooks": ours})
    return found


def _ours_in(group: Any) -> list[Any]:
    if not isinstance(group, dict) or not isinstance(group.get("hooks"), list):
        return []
    return [hook for hook in group["hooks"] if _is_ours(hook)]


def _is_ours(hook: Any) -> bool:
    return isinstance(hook, dict) and bool(_OURS.search(str(hook.get("command"))))


def _without_ours(settings: dict[str, Any]) -> dict[str, Any]:
    settings = copy.deepcopy(settings)
    for event in _our_hooks(settings):
        groups = settings["hooks"][event]
        for group in list(filter(_ours_in, groups)):
            group["hooks"] = [hook for hook in group["hooks"] if not _is_ours(hook)]
            if not group["hooks"]:
                groups.remove(group)
        if not groups:
            del settings["hooks"][event]
        if not settings["hooks"]:
            del settings["hooks"]
    return settings


def _text(path: Path) -> str:
    return decode(path.read_bytes()) if path.exists() else ""


def _read(path: Path) -> dict[str, Any]:
    """Refuses whatever would be lost in writing it back."""
    try:
        settings = parse_json(_text(path).strip() or "{}", on_repeat=_refuse_repeat)
        json.dumps(settings, allow_nan=False)
    except OSError as error:
        raise Fault(f"cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise Fault(f"{path} is not plain JSON, without comments: {error}.") from None
    if not isinstance(settings, dict) or not isinstance(settings.get("hooks", {}), dict):
        raise Fault(f'{path} must hold a JSON object, and its "hooks" must be one too.')
    return settings


def _refuse_repeat(key: str, earlier: object, later: object) -> NoReturn:
    raise ValueError(f"the key {key!r} is given twice")


def _write(path: Path, settings: dict[str, Any]) -> None:
    """With the indent and the line ends that the file has."""
    old = _text(path)
    indented = re.search(r"^[ \t]+(?=\")", old, re.MULTILINE)
    indent = indented[0] if indented else 2
    text = json.dumps(settings, indent=indent, ensure_ascii=False) + "\n"
    if "\r\n" in old:
        text = text.replace("\n", "\r\n")
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, text.encode(errors="backslashreplace"), shared=True)
