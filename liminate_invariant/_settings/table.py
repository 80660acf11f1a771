"""What every table of the settings has in common: its spelling, its paths, and its errors."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, PlainValidator, PrivateAttr, ValidationInfo

from .._models.tables import StrictTable, known_keys, shown

__all__ = ["ONE_OR_MORE", "Command", "LocalPath", "Table", "Texts", "known_keys", "shown"]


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


class Table(StrictTable):
    """The context of its validation is the folder of the settings file."""

    _folder: Path | None = PrivateAttr(None)
    _flags: dict[str, str] = PrivateAttr(default_factory=dict)
    """By key, the flag that set it."""

    def model_post_init(self, context: Any) -> None:
        self._folder = context

    def with_flag(self, flag: str, key: str, value: Any) -> Self:
        return self.model_copy(update={key: value}).noting_flags({key: flag})

    def noting_flags(self, flags: dict[str, str]) -> Self:
        """This table, knowing that each of these keys was set by its flag."""
        changed: Self = self.model_copy()
        changed._flags = self._flags | flags
        return changed

    def flag_of(self, key: str) -> str | None:
        """The flag that set a key, if one did."""
        return self._flags.get(key)

    def label(self, table: str, key: str) -> str:
        """How an error names a setting: as the user gave it."""
        return self._flags.get(key) or f"{table}.{key}".lstrip(".")

    def folder_of(self, key: str) -> Path | None:
        """The folder from which a setting is written. None for the current one."""
        if key in self._flags:
            return None
        return self._folder
