"""The `[agent]` and `[narratia]` tables: who does the work, and who may propose rules."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, cast

from pydantic import Field, model_validator

from .._agents.coding.known import CODING_AGENTS
from .._agents.command import command_agent, command_model
from .._agents.presets import preset_agent
from .._contract import Rules
from .._models.errors import InputError, did_you_mean
from .._models.exchange import Agent
from .._models.values import normalize_key
from .._narratia.proposer import Narratia, NarratiaReference
from .commands import find_command, split_command
from .lookup import load_object
from .table import Command, Table, Texts


class _Callee(Table):
    command: Command | None = None
    function: str | None = None

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        given = [key for key in ("command", "function", "preset") if key in self.model_fields_set]
        if len(given) > 1:
            raise ValueError(f"give only one of {' and '.join(given)}.")
        return self


ONE_AGENT = "give exactly one of --agent MODULE:NAME, --agent-cmd CMD and --agent-preset NAME"


class AgentTable(_Callee):
    preset: str | None = None
    args: Command | None = None
    source: str | None = None
    supplies: Texts = Field(default_factory=list)
    """The inputs for which the agent's word is taken."""

    def check_budget(self, options: Mapping[str, Any]) -> None:
        """A budget that nothing counts against would be no limit at all."""
        for unit, flag in ("tokens", "token"), ("cost", "cost"):
            if options.get(f"{flag}_budget") is not None and self.command is not None:
                raise InputError(
                    f"--{flag}-budget cannot limit --agent-cmd: a command reports no {unit}."
                )
        preset = CODING_AGENTS.get(self.preset or "")
        if options.get("cost_budget") is not None and preset and not preset.reports_cost:
            raise InputError(
                f"--cost-budget cannot limit {self.preset}, which reports no cost. "
                "Use --token-budget."
            )

    def load(self, rules: Rules, cwd: Path) -> Agent:
        if self.preset is not None:
            self._check_source(rules)
            return self._load_preset(self.preset, cwd)
        if self.args is not None:
            raise InputError(f"{self.label('agent', 'args')} needs --agent-preset.")
        if self.command is not None:
            self._check_source(rules)
            argv = find_command(self.label("agent", "command"), self.command, cwd)
            return command_agent(argv, cwd, self.source)
        if self.function is None:
            raise InputError(f"{ONE_AGENT}. Or name one under [agent] in the settings.")
        if self.source is not None:
            raise InputError(
                f"{self.label('agent', 'source')} needs --agent-cmd. "
                "In Python, use simple(fn, source=...)."
            )
        label = self.label("agent", "function")
        agent = load_object(label, self.function, self.folder_of("function"))
        if not callable(agent):
            raise InputError(f"{label}: {self.function} is {type(agent).__name__}, not a function.")
        return cast(Agent, agent)

    def _load_preset(self, name: str, cwd: Path) -> Agent:
        label = self.label("agent", "preset")
        if name not in CODING_AGENTS:
            hint = did_you_mean(name, CODING_AGENTS) or f" Choose from {', '.join(CODING_AGENTS)}."
            raise InputError(f"{label}: there is no preset {name!r}.{hint}")
        # By its full name, since on Windows npm installs a `.cmd` file.
        program = shutil.which(name)
        if program is None:
            raise InputError(f"{label}: there is no program {name!r} on the PATH.")
        given = self.args
        if isinstance(given, str):
            given = given.strip()
        extra = []
        if given:
            extra = split_command(self.label("agent", "args"), given)
        return preset_agent(CODING_AGENTS[name], os.path.abspath(program), extra, cwd, self.source)

    def _check_source(self, rules: Rules) -> None:
        if self.source is None:
            return
        if normalize_key(self.source) not in map(normalize_key, rules.inputs):
            near = did_you_mean(normalize_key(self.source), rules.inputs)
            label = self.label("agent", "source")
            raise InputError(f"{label}: the contract has no input {self.source!r}.{near}")


class ProposerTable(_Callee):
    def load(self, cwd: Path) -> Narratia | None:
        if self.command is not None:
            argv = find_command(self.label("narratia", "command"), self.command, cwd)
            return NarratiaReference(command_model(argv, cwd))
        if self.function is None:
            return None
        label = self.label("narratia", "function")
        found = load_object(label, self.function, self.folder_of("function"))
        if isinstance(found, type):
            raise InputError(f"{label}: {self.function} is a class. Name an instance of it.")
        if callable(getattr(found, "generalize", None)):
            return cast(Narratia, found)
        if not callable(found):
            raise InputError(
                f"{label}: {self.function} is {type(found).__name__}, which has no generalize "
                "method and is not a function."
            )
        return NarratiaReference(found)
