"""The options that say where to find many runs, and which of them are wanted."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..._models.errors import InputError
from .common import Repeated, option

if TYPE_CHECKING:
    from ..._settings.sources import Selection, Source

_STATUSES = ("converged", "not-converged", "pending", "unfinished", "interrupted")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@dataclass(frozen=True)
class SourceFlags:
    sources: Annotated[
        Repeated,
        typer.Argument(
            metavar="SOURCE",
            help="A store, or a file of results; - reads standard input. "
            "Default: the store of the settings.",
        ),
    ] = None
    store: Annotated[str | None, option("--store", "FILE|URL", "The same as SOURCE.")] = None

    def find(self) -> "list[Source]":
        from ..._settings.settings import find_config
        from ..._settings.sources import source_at
        from ..._storage.store import backend_of

        typed = list(self.sources or ())
        if self.store:
            typed.append(self.store)
        if typed:
            return [source_at(location) for location in typed]
        config = find_config(Path.cwd())
        if config is None or config.store is None:
            raise InputError("give a store or a file of results, or name a store in the settings.")
        backend_of(config.store).create = False
        return [config.store]

    @staticmethod
    def files(sources: "list[Source]") -> list[Path]:
        """Those that no output may overwrite."""
        from ..._storage.store import backend_of

        files = []
        for source in sources:
            if isinstance(source, Path):
                files.append(source)
            else:
                files.append(Path(backend_of(source).address.name))
        return files


@dataclass(frozen=True)
class SelectionFlags:
    tag: Annotated[
        Repeated, option("--tag", "NAME=VALUE", "Only runs with this tag. May be repeated.")
    ] = None
    status: Annotated[str | None, option("--status", "WORD", f"{', '.join(_STATUSES)}.")] = None
    since: Annotated[
        str | None, option("--since", "WHEN", "An age such as 7d, or a date or time in UTC.")
    ] = None

    def read(self) -> "Selection":
        from ..._settings.sources import Selection
        from ..overrides import read_tags

        status = self.status and re.sub("[ _]", "-", self.status.lower())
        if status not in (None, *_STATUSES):
            raise InputError(f"--status must be one of: {', '.join(_STATUSES)}.")
        since = None if self.since is None else _moment(self.since)
        return Selection(read_tags(self.tag), status and status.replace("-", " "), since)

    def __str__(self) -> str:
        words = list(self.tag or ())
        if self.status:
            words.append(self.status)
        if self.since:
            words.append(f"since {self.since}")
        return ", ".join(words)


def read_age(text: str) -> timedelta | None:
    # Case matters: 6M might mean months.
    match = re.fullmatch(r"(\d{1,5}(?:\.\d+)?) ?([smhdw])", text.strip())
    if match is None:
        return None
    number, unit = match.groups()
    return timedelta(**{_UNITS[unit]: float(number)})


def _moment(text: str) -> datetime:
    try:
        age = read_age(text)
        if age is not None:
            return datetime.now(UTC) - age
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(
            f"--since needs an age such as 7d or 12h, or a date such as 2026-01-31, not {text!r}."
        ) from None
    if moment.tzinfo is None:
        return moment.replace(tzinfo=UTC)
    return moment
