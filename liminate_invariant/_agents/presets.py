"""Runs a coding agent's CLI headless, in one session for the whole run."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from .._models.exchange import NO_USAGE, Agent, AgentResponse, AgentTask, Usage
from .coding.base import CodingAgent
from .coding.envelopes import usage_of
from .coding.output import Envelope
from .command import CommandError, ask_command
from .simple import exchange


class _Session(BaseModel):
    """The agent's memory, which is stored with the run."""

    preset: str
    session: str = Field(pattern=r"^\w[\w-]*$")
    spent: Usage
    """As the CLI last reported it."""


def preset_agent(
    preset: CodingAgent, program: str, extra: Sequence[str], cwd: Path, source: str | None = None
) -> Agent:
    """`extra` holds the user's own flags for the program."""
    name = preset.name

    async def agent(task: AgentTask) -> AgentResponse:
        prompt, read = exchange(task, source)
        earlier = _recall(name, task.memory)
        session = earlier.session if earlier else None
        argv = [program, *preset.arguments(extra, session)]
        output = await ask_command(argv, prompt, cwd)
        if earlier and output.finished.returncode > 0 and output.envelope is None:
            # The session is gone, as when a run resumes on another machine. A prompt stands alone.
            earlier = None
            output = await ask_command([program, *preset.arguments(extra, None)], prompt, cwd)
        response = output.response(task, read)
        envelope = output.envelope
        if envelope is None:
            raise CommandError(f"{name} did not print the JSON that its preset asks for.")
        spent = usage_of(envelope).model_dump()
        memory = {"preset": name, "session": envelope.session, "spent": spent}
        before = earlier.spent if earlier else NO_USAGE
        usage = _of_this_call(envelope, before)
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
    now = usage_of(envelope)
    if not envelope.cumulative:
        return now
    inputs = now.input_tokens - before.input_tokens
    outputs = now.output_tokens - before.output_tokens
    # Older versions count each call afresh, which shows in a difference that is too small.
    if min(inputs, outputs) < 0 or inputs + outputs < envelope.least_tokens:
        return now
    return Usage(input_tokens=inputs, output_tokens=outputs, cost=max(now.cost - before.cost, 0))
