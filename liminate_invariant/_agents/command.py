"""Makes an agent, or a proposer's model, of any command that reads a prompt on standard input."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from .._models.errors import InvariantError
from .._models.exchange import Agent, AgentResponse, AgentTask, Answer
from .._support.calls import call
from .._support.processes import DEFAULT_LIMIT, Finished, run_command
from .._support.text import tail, uncoloured
from .reply import simple

_MAX_EXCERPT = 1_500


class CommandError(InvariantError):
    """A command that was given a prompt did not exit with 0, or its reply is not whole."""


class _Garbled(Exception):
    """Why a command's output is not what it meant to say."""


async def prompt_command(argv: list[str], prompt: str, cwd: Path) -> Finished:
    finished = await run_command(argv, cwd=cwd, stdin=f"{prompt}\n".encode())
    if code := finished.returncode:
        how = f"was ended by signal {-code}" if code < 0 else f"exited with status {code}"
        streams = (uncoloured(text).strip() for text in (finished.stdout, finished.stderr))
        excerpts = [tail(text, _MAX_EXCERPT) for text in streams if text]
        raise CommandError("\n".join([f"{argv[0]} {how}.", *excerpts]))
    return finished


def command_agent(argv: list[str], cwd: Path, source: str | None = None) -> Agent:
    """An agent that runs the command once a cycle. Its standard output is the reply."""

    async def agent(task: AgentTask) -> Answer:
        async def reply(prompt: str) -> str:
            finished = await prompt_command(argv, prompt, cwd)
            if task.wanted:
                _check_intact(finished)
            return uncoloured(finished.stdout)

        try:
            answer: Answer = await call(simple(reply, source), task)
        except _Garbled as why:
            return AgentResponse(problem=str(why))
        return answer

    return agent


def command_model(argv: list[str], cwd: Path) -> Callable[[str], Awaitable[str]]:
    """A function from prompt to reply. A reply that was cut could end in half a rule."""

    async def complete(prompt: str) -> str:
        finished = await prompt_command(argv, prompt, cwd)
        try:
            _check_intact(finished)
        except _Garbled as why:
            raise CommandError(str(why)) from None
        return uncoloured(finished.stdout)

    return complete


def _check_intact(finished: Finished) -> None:
    # A cut or garbled "red" would pass a rule that forbids "red".
    if finished.truncated:
        raise _Garbled(f"The reply is longer than {DEFAULT_LIMIT:,} bytes.")
    if "\ufffd" in finished.stdout or "\0" in finished.stdout:
        raise _Garbled("The reply is not UTF-8 text.")
