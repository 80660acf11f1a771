"""The keys at the top of the settings, and how each is checked."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    PrivateAttr,
    ValidationInfo,
    model_validator,
)

from .._models.errors import InvariantError
from .._models.kinds import Kind
from .._models.labels import Tags
from .._models.masks import check_mask
from .._models.policy import DECLARED, make_policy
from .._models.tables import StrictTable
from .._models.values import normalize_key
from .._runtime.store import Store
from .agents import AgentTable, ProposerTable
from .probes import AnyProbeTable
from .table import ONE_OR_MORE, LocalPath, Table, Texts, known_keys


def _policy(given: Any) -> dict[str, Any]:
    options = known_keys(given, DECLARED)
    make_policy(**options)
    return options


def _distinct(named: dict[str, Any]) -> dict[str, Any]:
    seen: dict[str, str] = {}
    for name in named:
        first = seen.setdefault(normalize_key(name), name)
        if first != name:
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

    def with_typed(self, patterns: list[str], variables: list[str]) -> Self:
        """This table with the patterns and the variables that flags give."""
        changed: Self = self.model_copy(update={"env": [*self.env, *variables]})
        changed._typed = patterns
        return changed

    def storable(self) -> list[str]:
        """The patterns that a run may store. One that matches its own text spells a secret."""
        return [pattern for pattern in self.patterns if not re.search(pattern, pattern)]

    def secret(self) -> list[str]:
        storable = self.storable()
        return [pattern for pattern in self.patterns if pattern not in storable] + self._typed


class SettingsKeys(StrictTable):
    """What `Settings` and the public `Config` share. The latter documents each key."""

    # A command needs the validator of `Settings` alone, and each takes time to build.
    model_config = ConfigDict(defer_build=True)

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

    @model_validator(mode="after")
    def _gives_each_once(self) -> Self:
        hidden = set(map(normalize_key, self.given_hidden))
        for name in map(normalize_key, self.given):
            if name in hidden:
                raise ValueError(f"{name!r} is in both given and given_hidden.")
        return self
