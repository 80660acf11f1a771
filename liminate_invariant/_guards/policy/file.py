"""Reads a policy file, checks it against the tools that there are, and gives a guard its rules."""

import os
import tomllib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase

from pydantic import ValidationError

from ..._contract import read_file
from ..._models.errors import ContractError, OptionError, did_you_mean
from ..._models.tables import table_fault, unknown_key
from ..._models.validation import StrPath, checked
from ..._models.values import normalize_key
from ..arguments import argument_of
from ..declared import declare_rule
from ..fact_tools import FactUse
from ..memory import MemoryLedger
from ..state import GuardState
from ..tools import GuardedTools, state_of
from .failures import FailedIf, failure_test
from .tables import FactTable, PolicyTable, ToolTable
from .tool_facts import CallTool, RecordedFacts, ToolFacts


class _TrialGuard(GuardedTools):
    """Takes a policy's rules as a `Guard` would, and guards no call."""

    def __init__(self) -> None:
        self._state = GuardState(MemoryLedger())


class Policy:
    """A policy file with valid keys and rules. `check_against` compares it with the tools."""

    def __init__(self, path: str, table: PolicyTable) -> None:
        self.path = path
        self.real_path = os.path.realpath(path)
        self.table = table
        self._failures: dict[str, FailedIf] = {}
        for name, tool in table.tools.items():
            if tool.failed_if is not None:
                with self._at(f"tools.{name}.failed_if"):
                    self._failures[name] = failure_test(tool.failed_if)
        trial = _TrialGuard()
        self._declare_first(trial)
        self.rules = state_of(trial).rules

    @property
    def tools(self) -> dict[str, ToolTable]:
        """The tables under `[tools]`, by tool."""
        return self.table.tools

    def allows(self, name: str) -> bool:
        """Whether a client may call this tool: it has a table, or `allow` matches its name."""
        return name in self.tools or any(fnmatchcase(name, glob) for glob in self.table.allow)

    def check_against(
        self,
        parameters: Mapping[str, Iterable[str]],
        required: Mapping[str, Iterable[str]] | None = None,
    ) -> None:
        """Refuse a tool or an argument that the policy names, but that does not exist.

        Args:
            parameters: The parameter names of every tool that there is.
            required: By tool, the parameters that a call must fill. Default: none.

        Raises:
            OptionError: It names the file, the key and the name that is wrong.
        """
        known = {tool: list(names) for tool, names in parameters.items()}
        needed = {tool: list(names) for tool, names in (required or {}).items()}
        for glob in self.table.allow:
            if not set(glob) & set("*?["):
                with self._at("allow"):
                    _check_tool(glob, known)
        for name, tool in self.tools.items():
            with self._at(f"tools.{name}"):
                _check_tool(name, known)
                self.rules[name].check_names(known[name])
            for fact_name, fact in tool.facts.items():
                with self._at(f"tools.{name}.facts.{fact_name}"):
                    _check_tool(fact.tool, known)
                    _check_fact(fact, known[fact.tool], needed.get(fact.tool, ()))
            for earlier, argument in tool.after.items():
                with self._at(f"tools.{name}.after"):
                    _check_tool(earlier, known)
                    _check_shared(argument, earlier, known[earlier])

    def declare(self, guard: GuardState, call_tool: CallTool | None) -> None:
        """Give the guard each tool's rule."""
        if call_tool is None:
            call_tool = guard.fact_tools.call
            for name, tool in self.tools.items():
                for fact_name, fact in tool.facts.items():
                    place = f"{self.path}: tools.{name}.facts.{fact_name}"
                    guard.fact_tools.want(fact.tool, FactUse(place, fact.arguments))
        # The rules are taken as they stand, so that no contract is compiled twice.
        for name, rule in self.rules.items():
            declare_rule(guard, replace(rule, facts=self._facts_of(name, guard, call_tool)), None)

    def _facts_of(self, name: str, guard: GuardState, call_tool: CallTool) -> ToolFacts | None:
        tool = self.tools.get(name)
        if tool is None or not tool.facts:
            return None
        recorded = RecordedFacts(tool.facts, self._failures, guard.signatures)
        return ToolFacts(tool.facts, self._failures, call_tool, recorded)

    def _declare_first(self, trial: _TrialGuard) -> None:
        """Make each rule, which shows any fault in it."""
        guard = state_of(trial)
        for name, tool in self.tools.items():
            with self._at(f"tools.{name}"):
                _check_fact_names(tool.facts)
                trial.rule(
                    name,
                    tool.rules,
                    facts=self._facts_of(name, guard, guard.fact_tools.call),
                    limits=tool.limits,
                    after=tool.after,
                    failed_if=self._failures.get(name),
                    repeatable=tool.repeatable,
                    says=tool.says,
                    approve_if=tool.approve_if,
                )
            for earlier in tool.after:
                with self._at(f"tools.{name}.after"):
                    self._check_allowed(earlier)
                    trial.rule(earlier)

    def _check_allowed(self, earlier: str) -> None:
        if not self.allows(earlier):
            hint = did_you_mean(earlier, [*self.tools, *self.table.allow])
            raise OptionError(
                f"{earlier} must be called first, but it has no table and is not in allow.{hint}"
            )

    @contextmanager
    def _at(self, key: str) -> Iterator[None]:
        """Put the file and the key before any fault."""
        try:
            yield
        except ContractError as error:
            where = key
            if error.line is not None:
                where += f", line {error.line} of the rule"
            message = f"{self.path}: {where}: {error.message}"
            raise ContractError(message, None, error.hint) from None
        except OptionError as error:
            raise OptionError(f"{self.path}: {key}: {error}") from None


def read_policy(path: str | os.PathLike[str]) -> Policy:
    """Read a policy file.

    Raises:
        ContractError: The file or a rule in it cannot be read.
        OptionError: A key is unknown, or its value makes no sense.
    """
    name = os.fspath(checked(StrPath, path, "path"))
    text = read_file(name, "policy")
    try:
        written = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ContractError(f"{name} is not TOML: {error}.") from None
    try:
        table = PolicyTable.model_validate(written)
    except ValidationError as error:
        raise OptionError(f"{name}: {table_fault(error)}{_home_of(unknown_key(error))}") from None
    if not table.tools and not table.allow:
        raise OptionError(f"{name} names no tool. Add a table, such as [tools.refund].")
    return Policy(name, table)


def _home_of(key: str | None) -> str:
    """In TOML a key belongs to the last header above it, which is easily forgotten."""
    name = (key or "").replace("-", "_")
    if name in PolicyTable.model_fields:
        return f"\nhint: {key} belongs at the top, above the first table."
    if name in ToolTable.model_fields:
        return f"\nhint: {key} belongs under [tools.NAME]."
    return ""


def _check_fact_names(names: Iterable[str]) -> None:
    spelled: dict[str, str] = {}
    for name in names:
        other = spelled.setdefault(normalize_key(name), name)
        if other != name:
            raise OptionError(f"The facts {other} and {name} are one name to a rule.")


def _check_tool(name: str, tools: Collection[str]) -> None:
    if name not in tools:
        raise OptionError(f"There is no tool {name}.{_hint(name, tools)}")


def _check_fact(fact: FactTable, parameters: Collection[str], required: Iterable[str]) -> None:
    for name in fact.arguments:
        if name not in parameters:
            raise OptionError(f"{fact.tool} has no parameter {name}.{_hint(name, parameters)}")
    for name in required:
        if name not in fact.arguments:
            raise OptionError(f"{fact.tool} needs {name}, which arguments does not fill.")


def _check_shared(argument: str | None, tool: str, parameters: Collection[str]) -> None:
    if argument and normalize_key(argument_of(argument)) not in map(normalize_key, parameters):
        raise OptionError(f"{tool} has no parameter {argument}.{_hint(argument, parameters)}")


def _hint(name: str, known: Collection[str]) -> str:
    return did_you_mean(name, known) or f" There are: {', '.join(known) or 'none'}."
