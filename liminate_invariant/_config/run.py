"""The options that say who does the work, what it is, and where."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, cast

from .._agents.command import command_agent, command_model
from .._cli.options.common import option
from .._cli.options.policy import checked_policy
from .._contract import Rules
from .._models.errors import InputError, did_you_mean
from .._models.exchange import Agent
from .._models.policy import PolicyOptions, make_policy
from .._models.values import normalize_key
from .._narratia.proposer import Narratia, NarratiaReference
from .lookup import find_command, load_object


def _flag(flag: str, metavar: str, text: str) -> Any:
    return option(flag, metavar, text, "Agent")


@dataclass(frozen=True)
class AgentFlags:
    agent: Annotated[
        str | None, _flag("--agent", "MODULE:NAME", "A Python function from task to answer.")
    ] = None
    agent_cmd: Annotated[
        str | None, _flag("--agent-cmd", "CMD", "A command that reads a prompt on standard input.")
    ] = None
    source: Annotated[
        str | None, _flag("--source", "NAME", "The command's whole reply is this input's value.")
    ] = None
    goal: Annotated[str | None, _flag("--goal", "TEXT", "The job, in words.")] = None
    cwd: Annotated[
        Path | None, _flag("--cwd", "FOLDER", "Where the agent's and the probes' commands run.")
    ] = None

    def folder(self) -> Path:
        """Where commands run. It is absolute, since Python code may change the current folder."""
        if not os.path.isdir(folder := self.cwd or Path()):
            raise InputError(f"--cwd: there is no folder {folder}.")
        return folder.absolute()

    def check_budget(self, token_budget: int | None) -> None:
        if token_budget is not None and self.agent_cmd is not None:
            raise InputError(
                "--token-budget cannot limit --agent-cmd: a command reports no tokens."
            )

    def load(self, rules: Rules, cwd: Path) -> Agent:
        if self.agent_cmd is not None and self.agent is None:
            self._check_source(rules)
            return command_agent(find_command("--agent-cmd", self.agent_cmd, cwd), cwd, self.source)
        if self.agent is None or self.agent_cmd is not None:
            raise InputError("give exactly one of --agent MODULE:NAME and --agent-cmd CMD.")
        if self.source is not None:
            raise InputError("--source needs --agent-cmd. In Python, use simple(fn, source=...).")
        if not callable(agent := load_object("--agent", self.agent)):
            raise InputError(f"--agent: {self.agent} is {type(agent).__name__}, not a function.")
        return cast(Agent, agent)

    def _check_source(self, rules: Rules) -> None:
        if self.source is None:
            return
        if normalize_key(self.source) not in map(normalize_key, rules.inputs):
            near = did_you_mean(normalize_key(self.source), rules.inputs)
            raise InputError(f"--source: the contract has no input {self.source!r}.{near}")


_AFTER = f"Ask once a claim has failed in N cycles. Default: {make_policy()['narratia_after']}."


def _proposer_flag(flag: str, metavar: str, text: str) -> Any:
    return option(flag, metavar, text, "Proposer")


@dataclass(frozen=True)
class ProposerFlags:
    narratia: Annotated[
        str | None,
        _proposer_flag(
            "--narratia", "MODULE:NAME", "A Narratia, or a function from prompt to reply."
        ),
    ] = None
    narratia_cmd: Annotated[
        str | None,
        _proposer_flag("--narratia-cmd", "CMD", "A command that reads a prompt on standard input."),
    ] = None
    narratia_after: Annotated[int | None, _proposer_flag("--narratia-after", "N", _AFTER)] = None
    narratia_timeout: Annotated[
        float | None, _proposer_flag("--narratia-timeout", "SECONDS", "Time for one reply.")
    ] = None

    def keywords(self) -> PolicyOptions:
        both = {"narratia_after": self.narratia_after, "narratia_timeout": self.narratia_timeout}
        given = {name: value for name, value in both.items() if value is not None}
        if given and self.narratia is None and self.narratia_cmd is None:
            raise InputError(
                f"--{min(given).replace('_', '-')} needs a proposer: --narratia or --narratia-cmd."
            )
        return checked_policy(given)

    def load(self, cwd: Path) -> Narratia | None:
        if self.narratia_cmd is None:
            return None if self.narratia is None else _from_python(self.narratia)
        if self.narratia is not None:
            raise InputError("give only one of --narratia MODULE:NAME and --narratia-cmd CMD.")
        argv = find_command("--narratia-cmd", self.narratia_cmd, cwd)
        return NarratiaReference(command_model(argv, cwd))


def _from_python(reference: str) -> Narratia:
    found = load_object("--narratia", reference)
    if isinstance(found, type):
        raise InputError(f"--narratia: {reference} is a class. Name an instance of it.")
    if callable(getattr(found, "generalize", None)):
        return cast(Narratia, found)
    if not callable(found):
        raise InputError(
            f"--narratia: {reference} is {type(found).__name__}, which has no generalize method "
            "and is not a function."
        )
    return NarratiaReference(found)
