"""`Config`: the one description of a run, which a settings file gives and flags override."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Self, Unpack, cast

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    PrivateAttr,
    ValidationInfo,
    model_validator,
)

from .._models.errors import InputError, InvariantError
from .._models.exchange import Agent
from .._models.kinds import Kind
from .._models.labels import Tags
from .._models.masks import check_mask, make_mask
from .._models.policy import DECLARED, make_policy
from .._models.result import InvariantResult
from .._models.values import normalize_key
from .._runtime.prepare import prepare
from .._runtime.run import drive
from .._runtime.spec import Options, check_options
from .._runtime.store import Store
from .._support.calls import call
from .agents import AgentTable, ProposerTable
from .contract import ContractConfig, Reader
from .given import read_given
from .guards import is_policy_file, load_guard
from .lookup import distrust_bytecode, load_object
from .probes import AnyProbeTable, PythonTable
from .run import describe_run
from .table import ONE_OR_MORE, LocalPath, Table, Texts, known_keys


def _policy(given: Any) -> dict[str, Any]:
    make_policy(**(options := known_keys(given, DECLARED)))
    return options


def _distinct(named: dict[str, Any]) -> dict[str, Any]:
    seen: dict[str, str] = {}
    for name in named:
        if (first := seen.setdefault(normalize_key(name), name)) != name:
            raise ValueError(f"{first!r} and {name!r} are one name.")
    return named


def _variables(names: list[str]) -> list[str]:
    for name in names:
        if not re.fullmatch(r"[\w.-]+", name):  # It would be unset, and nothing would be masked.
            raise ValueError("give each variable's bare name, such as API_KEY.")
    return names


def _store(given: Any, info: ValidationInfo) -> Store:
    if isinstance(given, str) and given.strip() and "://" not in given:
        given = Path(info.context or "", os.path.expanduser(given))
    try:
        return Store(given)
    except InvariantError as error:
        raise ValueError(str(error)) from None


_Files = Annotated[dict[str, LocalPath], AfterValidator(_distinct)]


class MaskTable(Table):
    patterns: Annotated[Texts, AfterValidator(check_mask)] = Field(default_factory=list)
    env: Annotated[Texts, AfterValidator(_variables)] = Field(default_factory=list)
    _typed: list[str] = PrivateAttr(default_factory=list)
    """The patterns of flags. One of them may be a secret itself."""

    def storable(self) -> list[str]:
        """The patterns that a run may store. One that matches its own text spells a secret."""
        return [pattern for pattern in self.patterns if not re.search(pattern, pattern)]

    def secret(self) -> list[str]:
        return [*(one for one in self.patterns if one not in self.storable()), *self._typed]


class Config(Table):
    """A run as its settings describe it. `load_config` makes one.

    Attributes:
        contract: The contract's file.
        goal: What the agent is asked to do.
        cwd: The folder in which commands run.
        inputs: The kinds of inputs whose use does not show them.
        strict: As for `Contract`. In a file of settings it is true unless it is given.
        packs: The files of domain packs.
        given: The files of given values, by name.
        given_hidden: The same for hidden values.
        output: The answer's type, as `MODULE:NAME`.
        checks: The functions of checks by name, each as `MODULE:NAME`.
        guard: The guard of a Python agent's tools, as `MODULE:NAME` or a policy's `.toml` file.
        session: The guard's session.
        tracker: The coverage tracker, as `MODULE:NAME`.
        agent: The `[agent]` table.
        probes: The `[probes.NAME]` tables, by name.
        policy: The options of `run` that tune it.
        narratia: The `[narratia]` table.
        mask: The `[mask]` table.
        store: The store in which runs are kept.
        tags: The tags of each new run.
    """

    contract: LocalPath | None = None
    goal: str | None = None
    cwd: LocalPath = Field(default=Path(), validate_default=True)
    inputs: Annotated[dict[str, Kind], AfterValidator(_distinct)] = Field(default_factory=dict)
    strict: bool | None = None
    packs: Annotated[list[LocalPath], ONE_OR_MORE] = Field(default_factory=list)
    given: _Files = Field(default_factory=dict)
    given_hidden: _Files = Field(default_factory=dict)
    output: str | None = None
    checks: dict[str, str] = Field(default_factory=dict)
    guard: str | None = None
    session: str | None = None
    tracker: str | None = None
    agent: AgentTable = AgentTable()
    probes: Annotated[dict[str, AnyProbeTable], AfterValidator(_distinct)] = Field(
        default_factory=dict
    )
    policy: Annotated[dict[str, Any], BeforeValidator(_policy)] = Field(default_factory=dict)
    narratia: ProposerTable = ProposerTable()
    mask: MaskTable = MaskTable()
    store: Annotated[Store | None, PlainValidator(_store)] = None
    tags: Tags = Field(default_factory=dict)

    _run_id: str | None = PrivateAttr(None)
    """No key gives it, since an id serves only once."""
    _file: Path | None = PrivateAttr(None)
    """The settings file, if there is one."""
    _read: Reader | None = PrivateAttr(None)
    """What gives the text of the contract and its packs, if not the disk."""
    _declares_all: bool = PrivateAttr(False)
    """Whether an input that no probe supplies must be in `agent.supplies`."""

    @model_validator(mode="after")
    def _gives_each_once(self) -> Self:
        for name in set(map(normalize_key, self.given)) & set(
            map(normalize_key, self.given_hidden)
        ):
            raise ValueError(f"{name!r} is in both given and given_hidden.")
        return self

    async def run(
        self, agent: Agent | None = None, goal: str | None = None, **options: Unpack[Options]
    ) -> InvariantResult:
        """Make the run that the settings describe, as `invariant.run` would.

        Args:
            agent: An agent in place of the settings' own.
            goal: A goal in place of the settings' own.
            **options: Options of `invariant.run`, which override the settings.

        Raises:
            InvariantError: Something that the settings name cannot be used. The agent has not
                been called.
        """
        config = self if goal is None else self.model_copy(update={"goal": goal})
        spec, _ = await call(describe_run, config, config._workdir(), options, agent=agent)
        return await drive(await call(prepare, spec))

    def _workdir(self) -> Path:
        """Where commands run. It is absolute, since Python code may change the current folder."""
        if not os.path.isdir(self.cwd):
            raise InputError(f"{self._label('', 'cwd')}: there is no folder {self.cwd}.")
        return self.cwd.absolute()

    def _contract(self) -> ContractConfig:
        if self.contract is None:
            where = self._file or "invariant.toml"
            raise InputError(f'give CONTRACT, or name it in {where}: contract = "done.limn"')
        supplied = [*self.agent.supplies, *filter(None, [self.agent.source])]
        return ContractConfig(
            self.contract,
            self.inputs,
            self.strict,
            self.packs,
            supplied if self._declares_all else None,
            self._read,
            (*self.given, *self.given_hidden),
            tuple(self.given_hidden),
        )

    def _options(self, given: Options) -> Options:
        """The settings as options of `run`. This reads their files, and imports their modules.

        Those that are `given` go first, but tags and masks add up.
        """
        options: dict[str, Any] = {**self.policy, "store": self.store, "run_id": self._run_id}
        if self.given or self.given_hidden:
            options["given"] = read_given(self.given, self.given_hidden, self._read)
        for key, option in ("output", "output"), ("tracker", "coverage"):
            if (reference := getattr(self, key)) is not None:
                options[option] = load_object(self._label("", key), reference, self._base(key))
        if self.guard is not None and "guard" not in given:
            label = self._label("", "guard")
            options["guard"] = load_guard(label, self.guard, self._base("guard"), enforcing=True)
        if self.checks:
            options["checks"] = {name: self._check(name) for name in self.checks}
        if self.session is not None:
            options["session"] = self.session
        options |= given
        checked = check_options(options)
        options["tags"] = dict(self.tags) | dict(checked.get("tags") or {})
        options["mask"] = [*self.mask.secret(), *(checked.get("mask") or ())]
        guard = checked.get("guard")
        if guard and (self.mask.patterns or self.mask.env):
            # The guard outlives the run, and its store gets the calls that are made outside one.
            guard._mask = make_mask(self.mask.patterns, self.mask.env).beside(guard._mask)
        return cast(Options, options)

    def _policy_file(self) -> Path | None:
        if self.guard is None or not is_policy_file(self.guard):
            return None
        return Path(self._base("guard") or "", self.guard)

    def _import_guarded_agent(self) -> None:
        """The guard of a policy file is the one that the agent's module makes of it."""
        if self._policy_file() and self.agent.function is not None:
            label = self.agent._label("agent", "function")
            load_object(label, self.agent.function, self.agent._base("function"))

    def _check(self, name: str) -> object:
        key = f"checks.{name}"
        distrust_bytecode((self._base(key) or Path.cwd()).resolve())
        return load_object(self._label("", key), self.checks[name], self._base(key))

    def _judging_code(self) -> list[tuple[Path | None, str]]:
        """Each `MODULE:NAME` that has a say in a verdict, with the folder it is found from."""
        code = self._judging_objects()
        for table in self.probes.values():
            if isinstance(table, PythonTable):
                code.append((table._base("kind"), table.function))
        return code

    def _judging_objects(self) -> list[tuple[Path | None, str]]:
        """As `_judging_code`, but only for the output type, the guard and the checks."""
        named = {"output": self.output, "guard": None if self._policy_file() else self.guard}
        named |= {f"checks.{name}": reference for name, reference in self.checks.items()}
        return [(self._base(key), reference) for key, reference in named.items() if reference]

    def _store_files(self) -> list[Path]:
        return self.store._files() if self.store else []

    def _judge_files(self) -> list[Path]:
        """The files that say what a pass is. Not those of hidden values, whose digest is secret."""
        others = filter(None, [self._policy_file(), self._file])
        return [*self._contract().files(), *self.given.values(), *others]

    def _input_files(self) -> list[Path]:
        """The files that no output may overwrite."""
        return [*self._judge_files(), *self.given_hidden.values()]
