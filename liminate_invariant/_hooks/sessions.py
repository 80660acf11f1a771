"""What is kept between the events of one session, in the user's cache folder."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import platformdirs

from .._support.files import write_atomically
from .tools import PROGRAM, Tool
from .watch import Watch


@dataclass
class Session:
    folder: str
    """That of the settings. The agent may go elsewhere, and is still judged here."""
    root: str
    """The top of its repository."""
    texts: dict[str, str]
    """The settings, the contract and its packs as the session began."""
    pinned: dict[str, str]
    """Digests of the files that must not change."""
    wiring: dict[str, Any]
    watch: Watch
    untouched: str
    """The files' stamp at the baseline."""
    passed: str = ""
    """Their stamp at the last pass, if that still holds while they stay the same."""
    renewed: dict[str, Any] = field(default_factory=dict)
    """By probe, the baseline that a pass with edited tests has put in place of the first."""
    watched_tree: dict[str, str] = field(default_factory=dict)
    """The baseline that the snapshot is to be taken from, if there is none yet."""
    snapshot: dict[str, Any] = field(default_factory=dict)
    """As `renewed`, for the files that other probes judge with."""
    editable: list[str] = field(default_factory=list)
    """What the person has allowed. The next pass uses it up."""
    doubts_prompts: bool = False
    """The agent has scheduled a prompt that would allow an edit."""
    goal: str = ""
    running: bool = False
    """Whether a run is under way. It is kept in a file beside this one, as the baseline is."""
    said: str = ""
    """The agent's message at that run's last stop."""
    may_block: bool = True
    """False from when a run has failed until the next prompt."""
    last: list[Any] = field(default_factory=list)
    """The last stop that was judged: its event, when it was answered, and the reply."""


def file_of(tool: Tool, session_id: str) -> Path:
    name = hashlib.sha256(ascii((tool.name, session_id)).encode()).hexdigest()[:32]
    sessions = Path(platformdirs.user_cache_dir(PROGRAM)).resolve() / "sessions"
    sessions.mkdir(parents=True, exist_ok=True, mode=0o700)
    (sessions / name).mkdir(exist_ok=True)
    return sessions / name / "session.json"


def load(file: Path) -> Session | None:
    """None if it is missing or damaged."""
    try:
        return Session(**json.loads(file.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None


def save(file: Path, session: Session) -> None:
    write_atomically(file, json.dumps(vars(session)).encode())


def repository_of(folder: str | Path) -> Path | None:
    start = Path(folder).resolve()
    return next((one for one in (start, *start.parents) if (one / ".git").exists()), None)
