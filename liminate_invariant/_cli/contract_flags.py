"""The argument that names a contract, and the options for reading it."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated

import typer

from .._contract import Contract, Rules, bind
from .._contract.compile.source import read_file
from .._contract.packs import Pack, load_packs
from .._models.errors import ContractError, OptionError
from .._models.kinds import Kind
from .._models.values import fold
from .._support.clock import utc_today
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

    def load(self, probes: Sequence[str] = (), text: str | None = None) -> Rules:
        """The contract as it stands today, with these names measured by probes.

        `text` stands in for the file's content.
        """
        with self._naming_the_file():
            lax = _bind(self._lax(text), probes)
            if not self.strict:
                return lax
            # Strictness is settled before any probe is known, so their names are declared.
            declared = self._declared()
            known = set(map(fold, declared))
            declared |= {name: "any" for name in probes if fold(name) not in known}
            text = lax.contract.text
            strict = Contract(text, inputs=declared, strict=True, domain_packs=self.domain_packs)
            return _bind(strict, probes)

    def files(self) -> list[Path]:
        return [self.contract, *(self.packs or ())]

    def text(self) -> str:
        with self._naming_the_file():
            return read_file(self.contract)

    def inheriting(self, inputs: Iterable[tuple[str, str]], text: str) -> "ContractFlags":
        """These flags with those of an earlier run's declarations that this text still fits."""
        typed, kept = set(map(fold, self._declared())), list(self.inputs or ())
        for name, kind in inputs:
            if fold(name) not in typed and self._fits(text, name, kind):
                kept.append(f"{name}={kind}")
        flags = replace(self, inputs=kept)
        vars(flags)["domain_packs"] = self.domain_packs
        return flags

    def _fits(self, text: str, name: str, kind: str) -> bool:
        try:
            Contract(text, inputs={name: kind}, domain_packs=self.domain_packs)
        except OptionError:
            return False
        except ContractError:  # It may need the other declarations; `load` has the last word.
            pass
        return True

    def still_read(self, probes: Iterable[str], text: str) -> list[str]:
        """Those of an earlier run's probes that this text has a use for."""
        kept: list[str] = []
        with self._naming_the_file():
            contract = self._lax(text)
            for name in probes:
                with contextlib.suppress(OptionError):
                    _bind(contract, [*kept, name])
                    kept.append(name)
        return kept

    def _lax(self, text: str | None) -> Contract:
        source = self.contract if text is None else text
        return Contract(source, inputs=self._declared(), domain_packs=self.domain_packs)

    @cached_property
    def domain_packs(self) -> tuple[Pack, ...]:
        return load_packs(self.packs)  # Once, since a pipe cannot be read again.

    def _declared(self) -> dict[str, str]:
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
        return kinds

    @contextlib.contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except ContractError as error:
            named = error.line is None and str(self.contract) in error.message
            raise InputError(str(error) if named else f"{self.contract}: {error}") from None


def _bind(contract: Contract, probes: Sequence[str]) -> Rules:
    return bind(contract, tuple(probes), utc_today())
