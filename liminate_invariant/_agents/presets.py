"""Runs a coding agent's CLI headless, in one session for the whole run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from .._models.exchange import NO_USAGE, Agent, AgentResponse, AgentTask, Usage
from .command import CommandError, ask_command
from .envelopes import Envelope
from .reply import exchange


@dataclass(frozen=True)
class Preset:
    headless: tuple[str, ...]
    mode: tuple[str, ...]
    """The narrowest mode in which it can edit files."""
    mode_flags: tuple[str, ...]
    """Flags by which a user chooses a mode instead."""
    output: tuple[str, ...]
    resume: str
    stdin: tuple[str, ...] = ()
    reports_cost: bool = False

    def arguments(self, extra: Sequence[str], session: str | None) -> list[str]:
        chosen = any(word.partition("=")[0] in self.mode_flags for word in extra)
        # Our flags follow the user's, whose last may take any number of values.
        return [
            *self.headless,
            *extra,
            *(() if chosen else self.mode),
            *self.output,
            *((self.resume, session) if session else ()),
            *self.stdin,
        ]


PRESETS = {
    "claude": Preset(
        headless=("--print",),
        mode=("--permission-mode", "acceptEdits"),
        mode_flags=("--permission-mode", "--dangerously-skip-permissions"),
        output=("--output-format", "json"),
        resume="--resume",
        reports_cost=True,
    ),
    "codex": Preset(
        headless=("exec",),
        mode=("--sandbox", "workspace-write"),
        mode_flags=(
            *("-s", "--sandbox", "--approve-for-me"),
            *("--yolo", "--dangerously-bypass-approvals-and-sandbox"),
        ),
        output=("--json",),
        resume="resume",
        stdin=("-",),
    ),
    "gemini": Preset(
        # It edits nothing in a folder that it does not trust.
        headless=("--skip-trust",),
        mode=("--approval-mode", "auto_edit"),
        mode_flags=("--approval-mode", "-y", "--yolo"),
        # Its plain JSON loses the session and the tokens at a turn limit.
        output=("--output-format", "stream-json"),
        resume="--resume",
    ),
}


class _Session(BaseModel):
    """The agent's memory, which is stored with the run."""

    preset: str
    session: str = Field(pattern=r"^\w[\w-]*$")
    spent: Usage
    """As the CLI last reported it."""


def preset_agent(
    name: str, program: str, extra: Sequence[str], cwd: Path, source: str | None = None
) -> Agent:
    """`name` is a key of `PRESETS`, and `extra` holds the user's own flags for its program."""
    preset = PRESETS[name]

    async def agent(task: AgentTask) -> AgentResponse:
        prompt, read = exchange(task, source)
        earlier = _recall(name, task.memory)
        argv = [program, *preset.arguments(extra, earlier.session if earlier else None)]
        output = await ask_command(argv, prompt, cwd)
        if earlier and output.finished.returncode > 0 and output.envelope is None:
            # The session is gone, as when a run resumes on another machine. A prompt stands alone.
            earlier = None
            output = await ask_command([program, *preset.arguments(extra, None)], prompt, cwd)
        response = output.response(task, read)
        if (envelope := output.envelope) is None:
            raise CommandError(f"{name} did not print the JSON that its preset asks for.")
        memory = {"preset": name, "session": envelope.session, "spent": envelope.usage.model_dump()}
        usage = _of_this_call(envelope, earlier.spent if earlier else NO_USAGE)
        return response.model_copy(update={"usage": usage, "memory": memory})

    return agent


def _recall(name: str, memory: object) -> _Session | None:
    """A run may be resumed with another agent than the one whose memory it holds."""
    try:
        found = _Session.model_validate(memory)
    except ValidationError:
        return None
    return found if found.preset == name else None


def _of_this_call(envelope: Envelope, before: Usage) -> Usage:
    now = envelope.usage
    given, made = now.input_tokens - before.input_tokens, now.output_tokens - before.output_tokens
    # Older versions count each call afresh, which shows in a difference that is too small.
    if not envelope.cumulative or min(given, made) < 0 or given + made < envelope.least_tokens:
        return now
    return Usage(input_tokens=given, output_tokens=made, cost=max(now.cost - before.cost, 0))
