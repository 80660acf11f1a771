"""What is kept between the events of one session, in the user's cache folder."""

import hashlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import platformdirs

from .._agents.coding.base import CodingAgent
from .._support.digests import short_digest
from .._support.files import write_atomically
from .._support.masking import Mask, default_mask
from .protocol import PROGRAM
from .watch import Watch


@dataclass
class Session:
    folder: str
    """That of the settings."""
    root: str
    """The top of its work tree. Each work tree that the agent stops in has its own record."""
    texts: dict[str, str]
    """The settings, the contract and its packs as the session began."""
    pinned: dict[str, str]
    """Digests of the files that must not change."""
    wiring: dict[str, Any]
    watch: Watch
    untouched: str
    """The files' stamp at the baseline. Empty if they differed from it even then."""
    code: dict[str, str] = field(default_factory=dict)
    """The text of those pinned files that are Python code, to show how one was edited."""
    tool: str = ""
    baseline: str = "baseline"
    """The name of the file beside this one that holds it."""
    commit: str = ""
    """The one that was checked out at the baseline."""
    head: str = ""
    """The one that was checked out when a turn last began or ended."""
    idle: str = ""
    """The files' stamp when the agent's turn ended. Empty while it may be at work."""
    settled: dict[str, str] | None = None
    """The key of a copy of the work tree at the last pass, or else at the baseline."""
    unverified: dict[str, Any] | None = None
    """The edits since then, as of the last check. None if they are not known."""
    prompted: float = 0
    """When the person's last prompt came."""
    passed: str = ""
    """The files' stamp at the last pass, if that pass still holds while they stay the same."""
    renewed: dict[str, Any] = field(default_factory=dict)
    """By probe, the baseline that a pass with edited tests has put in place of the first."""
    watched_tree: dict[str, str] = field(default_factory=dict)
    """The stored baseline from which the earlier contents of the probes' files are read."""
    snapshot: dict[str, Any] = field(default_factory=dict)
    """As `renewed`, for the files that other probes judge with."""
    editable: list[str] = field(default_factory=list)
    """What the person has allowed. The next pass uses it up."""
    approval: str = ""
    """The token that the person gave for this turn."""
    in_review: str = ""
    """The files' stamp when the person was last asked to approve edits."""
    doubts_prompts: bool = False
    """The agent has scheduled a prompt that would allow an edit."""
    mask_patterns: list[str] = field(default_factory=list)
    mask_variables: list[str] = field(default_factory=list)
    goal: str = ""
    running: bool = False
    """Whether a run is under way. It is kept in a file beside this one, as the baseline is."""
    said: str = ""
    """The length and digest of the agent's message at that run's last stop."""
    may_block: bool = True
    """False from when a run has failed until the next prompt."""
    last: list[Any] = field(default_factory=list)
    """The last stop that was judged: its event's digest, when it was answered, and the reply."""

    def begin_turn(self, goal: str, prompted: float) -> None:
        self.goal = goal
        self.prompted = prompted
        self.approval = ""
        self.running = False
        self.said = ""
        self.may_block = True
        self.last = []

    def masked(self, text: str) -> str:
        values = [os.environ.get(name, "").strip() for name in self.mask_variables]
        secrets = [value for value in values if value]
        return default_mask()(Mask(self.mask_patterns, secrets)(text))

    def note_said(self, message: str) -> None:
        """The message itself is not kept, since it may hold a secret."""
        self.said = _stand_in(f"{message}\n")

    def news_in(self, message: str) -> str:
        """Gemini CLI may send all that the agent has said since the prompt."""
        length = self.said.partition(" ")[0]
        if length.isdecimal() and _stand_in(message[: int(length)]) == self.said:
            return message[int(length) :]
        return message


def _stand_in(text: str) -> str:
    return f"{len(text)} {short_digest(text)}"


def _folder() -> Path:
    folder = Path(platformdirs.user_cache_dir(PROGRAM)).resolve() / "sessions"
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder


def file_of(tool: CodingAgent, session_id: str, *tree: str) -> Path:
    """With `tree`, for another work tree than the one that the session began in."""
    name = hashlib.sha256(ascii((tool.name, session_id, *tree)).encode()).hexdigest()[:32]
    sessions = _folder()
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


def latest(tool: CodingAgent, root: Path) -> tuple[Path, Session] | None:
    """The tool's session in this work tree that was last active, after its file."""
    for file in sorted(_folder().glob("*/session.json"), key=os.path.getmtime, reverse=True):
        session = load(file)
        if session is None or session.tool != tool.name:
            continue
        if session.root == str(root):
            return file, session
    return None
