"""What every table of the settings has in common: its spelling, its paths, and its errors."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainValidator,
    PrivateAttr,
    ValidationInfo,
    model_validator,
)

from .._models.errors import did_you_mean
from .._support.text import one_line


class UnknownKey(ValueError):
    def __init__(self, key: str, known: Collection[str]) -> None:
        self.key = key
        near = did_you_mean(key.lower(), known) or f" The keys here are: {', '.join(known)}."
        super().__init__(f"there is no key {key!r}.{near}")


def known_keys(given: Any, known: Collection[str]) -> dict[str, Any]:
    """The table with its keys as Python spells them. TOML's users often write `max-cycles`."""
    if not isinstance(given, Mapping):
        raise ValueError(f"it must be a table, not {shown(given)}.")
    table: dict[str, Any] = {}
    for key, value in given.items():
        if (name := key.replace("-", "_")) not in known:
            raise UnknownKey(key, known)
        if name in table:
            raise ValueError(f"the key {name!r} is given twice.")
        table[name] = value
    return table


def shown(value: Any) -> str:
    return "a table" if isinstance(value, Mapping) else one_line(repr(value), 80)


def _path(given: Any, info: ValidationInfo) -> Path:
    if not isinstance(given, str | Path) or not str(given).strip() or "\0" in str(given):
        raise ValueError(f"it must be a path, not {shown(given)}.")
    return Path(info.context or "", given)


def _command(given: Any) -> str | list[str]:
    words = given if isinstance(given, list) else [given]
    if not words or not all(isinstance(word, str) for word in words):
        raise ValueError(f"it must be a command, as text or a list of words, not {shown(given)}.")
    return given  # type: ignore[no-any-return]


LocalPath = Annotated[Path, PlainValidator(_path)]
"""Written from the folder of the settings file."""
Command = Annotated[str | list[str], PlainValidator(_command)]
ONE_OR_MORE = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
Texts = Annotated[list[str], ONE_OR_MORE]


class Table(BaseModel):
    """The context of its validation is the folder of the settings file."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid")
    _folder: Path | None = PrivateAttr(None)
    _flags: dict[str, str] = PrivateAttr(default_factory=dict)
    """By key, the flag that set it."""

    @model_validator(mode="before")
    @classmethod
    def _spelled(cls, given: Any) -> Any:
        return given if isinstance(given, cls) else known_keys(given, cls.model_fields)

    def model_post_init(self, context: Any) -> None:
        self._folder = context

    def _with_flag(self, flag: str, key: str, value: Any) -> Self:
        changed = self.model_copy(update={key: value})
        changed._flags = self._flags | {key: flag}
        return changed

    def _label(self, table: str, key: str) -> str:
        """How an error names a setting: as the user gave it."""
        return self._flags.get(key) or f"{table}.{key}".lstrip(".")

    def _base(self, key: str) -> Path | None:
        """The folder from which a setting is written. None for the current one."""
        return None if key in self._flags else self._folder
