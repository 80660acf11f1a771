"""Makes an agent, or a proposer's model, of any command that reads a prompt on standard input."""

import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from .._models.errors import InvariantError
from .._models.exchange import NO_USAGE, Agent, AgentResponse, AgentTask, bounded_words
from .._support.processes import DEFAULT_LIMIT, Finished, run_command
from .._support.text import Garbled, as_shown, tail, uncoloured
from .coding.envelopes import unwrap, usage_of
from .coding.output import Envelope
from .replies import Unreadable, without_reasoning
from .simple import exchange

_MAX_EXCERPT = 1_500
_MAX_OUTPUT = 20 * DEFAULT_LIMIT
"""A stream of events holds the output of every tool, so it may be far longer than its reply."""


class CommandError(InvariantError):
    """A command that was given a prompt failed, or its reply is not whole."""


@dataclass(frozen=True)
class CommandOutput:
    """What a command made of a prompt."""

    program: str
    finished: Finished
    envelope: Envelope | None

    def reply(self, *, keep_controls: bool = False) -> str:
        """Raises `CommandError` if the command failed, and `Garbled` if it gave no whole reply."""
        finished, envelope = self.finished, self.envelope
        if envelope and envelope.limited:
            raise Garbled("is missing, as the agent's program reached its limit first")
        if finished.returncode or (envelope and envelope.error):
            raise CommandError(self._failure())
        if envelope:
            return envelope.text
        if finished.truncated or len(finished.stdout.encode()) > DEFAULT_LIMIT:
            raise Garbled(f"is longer than {DEFAULT_LIMIT:,} bytes")
        return as_shown(finished.stdout, keep_controls=keep_controls)

    def response(self, task: AgentTask, read: Callable[[str], AgentResponse]) -> AgentResponse:
        """Where no value is wanted, the work is measured whatever became of the reply."""
        envelope = self.envelope
        wanted = task.wanted or task.checks or task.output_schema
        words = None
        try:
            reply = self.reply()
            answer = read(reply)
            # A plain command's words are its values, if any are wanted.
            if envelope or not wanted:
                with contextlib.suppress(Unreadable):
                    words = without_reasoning(reply)
        except Garbled as why:
            answer = AgentResponse()
            if wanted:
                answer = AgentResponse(problem=f"The reply {why}.")
            if envelope:
                words = f"[{envelope.error}]"
        usage = usage_of(envelope) if envelope else NO_USAGE
        return answer.model_copy(update={"usage": usage, "last_words": bounded_words(words)})

    def _failure(self) -> str:
        code = self.finished.returncode
        if code < 0:
            lines = [f"{self.program} was ended by signal {-code}."]
        elif code > 0:
            lines = [f"{self.program} exited with status {code}."]
        else:
            lines = [f"{self.program} failed."]
        said = self.finished.stdout
        if self.envelope and self.envelope.error:
            said = self.envelope.error
        for stream in (said, self.finished.stderr):
            text = uncoloured(stream).strip()
            if text:
                lines.append(tail(text, _MAX_EXCERPT))
        return "\n".join(lines)


async def ask_command(argv: list[str], prompt: str, cwd: Path) -> CommandOutput:
    finished = await run_command(argv, cwd=cwd, stdin=f"{prompt}\n".encode(), limit=_MAX_OUTPUT)
    return CommandOutput(argv[0], finished, unwrap(uncoloured(finished.stdout)))


def command_agent(argv: list[str], cwd: Path, source: str | None = None) -> Agent:
    """An agent that runs the command once a cycle. Its standard output is the reply."""

    async def agent(task: AgentTask) -> AgentResponse:
        prompt, read = exchange(task, source)
        return (await ask_command(argv, prompt, cwd)).response(task, read)

    return agent


def command_model(argv: list[str], cwd: Path) -> Callable[[str], Awaitable[str]]:
    """A function from prompt to reply. A reply that was cut could end in half a rule."""

    async def complete(prompt: str) -> str:
        try:
            # The gate rejects a rule with a control character, and keeps the others.
            return (await ask_command(argv, prompt, cwd)).reply(keep_controls=True)
        except Garbled as why:
            raise CommandError(f"The reply {why}.") from None

    return complete
