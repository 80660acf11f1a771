"""What we need to know of a coding agent's CLI, to run it and to be called by its hooks."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from .output import Printed, Reader, text_at

EventKind = Literal["start", "prompt", "stop", "settings"]


class Event(NamedTuple):
    """One call of a hook, in terms that are the same for every CLI."""

    kind: EventKind
    session: str
    cwd: str
    text: str
    """The prompt, or at a stop the agent's last message."""
    source: str
    """What led to it, such as `compact` for a start. Empty if the CLI does not say."""
    in_subagent: bool
    planning: bool
    """Whether the agent is in a mode in which it may not edit."""
    scheduled: Sequence[str] = ()
    """At a stop, the prompts that the agent has arranged to be sent later."""
    background_tasks: int = 0
    """At a stop, how many of the agent's tasks are still running."""


class Places(NamedTuple):
    """The folders in which a CLI may look for a project's settings."""

    started: Path
    """Where the person started the CLI."""
    project: Path
    """Where our settings are."""
    root: Path
    """The top of the work tree."""
    checkout: Path
    """The repository's main work tree, which differs from `root` in a linked one."""


class CodingAgent(ABC):
    name: str
    """The name of its program, which is also the name of its preset and its hooks."""
    commit_address = ""
    """The email address by which it names itself in the commits that it makes, if it does."""

    headless: tuple[str, ...] = ()
    mode: tuple[str, ...]
    """The narrowest mode in which it can edit files."""
    mode_flags: tuple[str, ...]
    """Flags by which a user chooses a mode instead."""
    output: tuple[str, ...]
    resume: str
    stdin: tuple[str, ...] = ()
    reports_cost = False

    hooks_file: str
    """Where a project's hooks are installed."""
    events: Mapping[str, EventKind]
    after_install: str
    """What the person must do before new hooks run."""
    message_key = "last_assistant_message"
    ticks = 1
    """The number of its timeout units in one second: 1,000 if it counts in milliseconds."""
    max_stops: int | None = None
    """After this many blocked stops it would end the turn by itself."""
    max_message: int | None = None
    """How many bytes of a hook's message it is sure to pass on whole."""
    switches: tuple[str, ...] = ()
    """Keys of its settings that can turn our hooks off."""

    def arguments(self, extra: Sequence[str], session: str | None) -> list[str]:
        """The arguments for a headless call. `extra` holds the user's own flags."""
        # Our flags follow the user's, whose last may take any number of values.
        words = [*self.headless, *extra]
        if not any(word.partition("=")[0] in self.mode_flags for word in extra):
            words += self.mode
        words += self.output
        if session:
            words += [self.resume, session]
        return [*words, *self.stdin]

    @abstractmethod
    def reader(self, printed: Printed) -> Reader | None:
        """The function that reads an output ending in this object. None if this CLI did not print
        the object."""

    def event(self, kind: EventKind, sent: Mapping[str, Any]) -> Event:
        """Reads a hook's standard input."""
        text_key = self.message_key if kind == "stop" else "prompt"
        return Event(
            kind,
            session=text_at(sent, "session_id"),
            cwd=text_at(sent, "cwd") or ".",
            text=text_at(sent, text_key),
            source=text_at(sent, "source"),
            in_subagent=bool(text_at(sent, "agent_id")),
            planning=text_at(sent, "permission_mode") == "plan",
        )

    def settings_files(self, places: Places) -> list[Path]:
        """Every file in which our hooks or its `switches` count."""
        return [places.project / self.hooks_file]

    def hook_command(self, words: Sequence[str], otherwise: str) -> str:
        """A line for its shell that runs the words, and prints `otherwise` if they fail."""
        return f"{shlex.join(words)} || echo {shlex.quote(otherwise)}"

    @abstractmethod
    def windows_hook_command(self, words: Sequence[str], otherwise: str) -> str:
        """Like `hook_command`, for the CLI's shell on Windows. It may ignore `otherwise`."""
