"""The argument that names a contract, and the options for reading it."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from .._contract import Contract, Rules, bind
from .._models.errors import ContractError
from .._models.kinds import Kind
from .._models.values import fold
from .exits import InputError
from .options import Repeated, option, split_pair

_PANEL = "Contract"


@dataclass(frozen=True)
class ContractFlags:
    contract: Annotated[Path, typer.Argument(metavar="CONTRACT", help="The contract's file.")]
    inputs: Annotated[
        Repeated, option("--input", "NAME[=KIND]", "Declare an input. May be repeated.", _PANEL)
    ] = None
    strict: Annotated[
        bool, option("--strict", "", "Refuse unquoted words that are read as text.", _PANEL)
    ] = False
    packs: Annotated[
        list[Path] | None, option("--pack", "FILE", "A domain pack. May be repeated.", _PANEL)
    ] = None

    def load(self, probes: Iterable[str] = ()) -> Rules:
        """The contract as it stands today, with these names measured by probes."""
        with self._naming_the_file():
            contract = Contract(
                self.contract, inputs=self._declared(), strict=self.strict, domain_packs=self.packs
            )
            return bind(contract, tuple(probes), datetime.now(UTC).date())

    def _declared(self) -> dict[str, str] | None:
        kinds: dict[str, str] = {}
        for given in self.inputs or ():
            pair = given if "=" in given else f"{given}=any"
            name, kind = split_pair("--input", "NAME or NAME=KIND", pair)
            if fold(name) in map(fold, kinds):
                raise InputError(f"--input: {name!r} is declared twice.")
            try:
                kinds[name] = Kind(kind)
            except ValueError as error:
                raise InputError(f"--input {name}: {error}") from None
        return kinds or None

    @contextlib.contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except ContractError as error:
            named = error.line is None and str(self.contract) in error.message
            raise InputError(str(error) if named else f"{self.contract}: {error}") from None
