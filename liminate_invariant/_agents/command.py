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
class Output:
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
        envelope, words = self.envelope, None
        wanted = task.wanted or task.checks or task.output_schema
        try:
            answer = read(reply := self.reply())
            # A plain command's words are its values, if any are wanted.
            with contextlib.suppress(Unreadable):
                words = without_reasoning(reply) if envelope or not wanted else None
        except Garbled as why:
            answer = AgentResponse(problem=f"The reply {why}." if wanted else None)
            words = f"[{envelope.error}]" if envelope else None
        usage = usage_of(envelope) if envelope else NO_USAGE
        return answer.model_copy(update={"usage": usage, "last_words": bounded_words(words)})

    def _failure(self) -> str:
        code = self.finished.returncode
        how = f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"
        said = (self.envelope and self.envelope.error) or self.finished.stdout
        streams = (uncoloured(text).strip() for text in (said, self.finished.stderr))
        excerpts = [tail(text, _MAX_EXCERPT) for text in streams if text]
        return "\n".join([f"{self.program} {how if code else 'failed'}.", *excerpts])


async def ask_command(argv: list[str], prompt: str, cwd: Path) -> Output:
    finished = await run_command(argv, cwd=cwd, stdin=f"{prompt}\n".encode(), limit=_MAX_OUTPUT)
    return Output(argv[0], finished, unwrap(uncoloured(finished.stdout)))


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
