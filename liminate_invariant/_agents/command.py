"""Makes an agent, or a proposer's model, of any command that reads a prompt on standard input."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from .._models.errors import InvariantError
from .._models.exchange import Agent, AgentResponse, AgentTask
from .._support.processes import DEFAULT_LIMIT, Finished, run_command
from .._support.text import Garbled, as_shown, tail, uncoloured
from .envelopes import Envelope, unwrap
from .reply import exchange

_MAX_EXCERPT = 1_500
_MAX_OUTPUT = 20 * DEFAULT_LIMIT
"""A stream of events holds the output of every tool, so it may be far longer than its reply."""


class CommandError(InvariantError):
    """A command that was given a prompt failed, or its reply is not whole."""


def command_agent(argv: list[str], cwd: Path, source: str | None = None) -> Agent:
    """An agent that runs the command once a cycle. Its standard output is the reply."""

    async def agent(task: AgentTask) -> AgentResponse:
        prompt, read = exchange(task, source)
        finished, envelope = await _prompt(argv, prompt, cwd)
        try:
            answer = read(_reply(finished, envelope))
        except Garbled as why:
            answer = AgentResponse(problem=f"The reply {why}." if task.wanted else None)
        return answer if envelope is None else answer.model_copy(update={"usage": envelope.usage})

    return agent


def command_model(argv: list[str], cwd: Path) -> Callable[[str], Awaitable[str]]:
    """A function from prompt to reply. A reply that was cut could end in half a rule."""

    async def complete(prompt: str) -> str:
        try:
            # The gate rejects a rule with a control character, and keeps the others.
            return _reply(*await _prompt(argv, prompt, cwd), keep_controls=True)
        except Garbled as why:
            raise CommandError(f"The reply {why}.") from None

    return complete


async def _prompt(argv: list[str], prompt: str, cwd: Path) -> tuple[Finished, Envelope | None]:
    finished = await run_command(argv, cwd=cwd, stdin=f"{prompt}\n".encode(), limit=_MAX_OUTPUT)
    envelope = unwrap(uncoloured(finished.stdout))
    error = envelope and envelope.error
    if not (finished.returncode or error) or (envelope and envelope.limited):
        return finished, envelope
    code = finished.returncode
    how = f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"
    streams = (uncoloured(text).strip() for text in (error or finished.stdout, finished.stderr))
    excerpts = [tail(text, _MAX_EXCERPT) for text in streams if text]
    raise CommandError("\n".join([f"{argv[0]} {how if code else 'failed'}.", *excerpts]))


def _reply(finished: Finished, envelope: Envelope | None, *, keep_controls: bool = False) -> str:
    if envelope is not None and envelope.limited:
        raise Garbled("is missing, as the agent's program reached its limit first")
    if envelope is not None:
        return envelope.text
    if len(finished.stdout.encode()) > DEFAULT_LIMIT or finished.truncated:
        raise Garbled(f"is longer than {DEFAULT_LIMIT:,} bytes")
    return as_shown(finished.stdout, keep_controls=keep_controls)
