"""Loads a contract's file, with its declarations and packs."""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from .._contract import Contract, Pack, Rules, bind, load_packs, probes_read, read_file
from .._guards.runs import call_lists
from .._models.errors import ContractError, InputError, OptionError, did_you_mean
from .._models.probe import Probe
from .._models.values import normalize_key
from .._runtime.checking import output_type
from .._runtime.probes import BEFORE, measured_names
from .._support.clock import utc_today
from .files import parse_json_object, read_text

Reader = Callable[[Path], str | None]
"""Gives a file's text from elsewhere than the disk, or None if there is no such file."""


def text_from(path: Path, read: Reader | None) -> str:
    text = (read or read_text)(path)
    if text is None:
        raise InputError(f"there is no file {path} where the settings were read.")
    return text


@dataclass(frozen=True)
class ContractConfig:
    """A contract's file, and how to read it."""

    contract: Path
    inputs: Mapping[str, str]
    strict: bool | None
    packs: Sequence[Path]
    supplied: Sequence[str] | None
    """The only inputs for which the agent's word is taken. None allows any."""
    read: Reader | None
    given: tuple[str, ...] = ()
    """The names of the given values, with the hidden ones."""
    hidden: tuple[str, ...] = ()

    def load_for(self, probes: Mapping[str, Probe], output: Any = None) -> Rules:
        """The contract of a run with these probes. The fields of `output` are the agent's."""
        with self._naming_the_file():
            lax = self._lax(self.text())
        typed = output_type(output)
        fields = probes_read(lax, sorted((typed and typed.fields()) or ()))
        rules = self.load(measured_names(lax, probes), lax.text, fields)
        if self.supplied is not None:
            self._check_supplied(rules, self.supplied, fields)
        return rules

    def load(self, probes: Sequence[str], text: str, fields: Sequence[str] = ()) -> Rules:
        """The contract in this text as it stands today, with these names measured by probes."""
        with self._naming_the_file():
            lax = self._bind(self._lax(text), probes)
            if not self.strict:
                return lax
            # Strictness is settled before any probe is known, so their names are declared.
            known = set(map(normalize_key, self.inputs))
            answered = [*probes_read(lax.contract, self.supplied or ()), *fields]
            names = [*probes, *sorted(self.given), *answered]
            declared = {normalize_key(name): name for name in reversed(names)}
            inputs = {name: "any" for key, name in declared.items() if key not in known}
            inputs |= self.inputs
            strict = Contract(text, inputs=inputs, strict=True, domain_packs=self.domain_packs)
            return self._bind(strict, probes)

    def _check_supplied(self, rules: Rules, supplied: Sequence[str], fields: Sequence[str]) -> None:
        """A probe that is forgotten or misspelt must not leave the agent to vouch for itself."""
        read = probes_read(rules.contract, supplied)
        for name in supplied:
            if name not in read:
                near = did_you_mean(name, rules.inputs)
                raise InputError(f"agent.supplies: the contract has no input {name!r}.{near}")
        known = set(map(normalize_key, [*supplied, *fields, *rules.supplied]))
        unowned = [name for name in rules.inputs if normalize_key(name) not in known]
        if unowned:
            probe = unowned[0].removesuffix(BEFORE)
            if unowned[0].endswith(BEFORE):
                mend = f"baseline = true under [probes.{probe}]"
            else:
                mend = f"[probes.{probe}] to the settings"
            raise InputError(
                f"{self.contract}: no probe supplies {', '.join(unowned)}.\n"
                f"hint: add {mend}. To take the agent's word for "
                f"it, write under [agent]: supplies = {json.dumps([*supplied, *unowned])}"
            )

    def lists_of_calls(self, supplied: Sequence[str], tools: Sequence[str]) -> tuple[str, ...]:
        """The inputs that a guard with these tools supplies."""
        with self._naming_the_file():
            return call_lists(self._lax(self.text()), supplied, tools)

    def reads(self, name: str) -> bool:
        with self._naming_the_file():
            return bool(probes_read(self._lax(self.text()), [name]))

    def files(self) -> list[Path]:
        return [self.contract, *self.packs]

    def text(self) -> str:
        try:
            return text_from(self.contract, self.read or read_file)
        except ContractError as error:  # An error in reading the file names it already.
            raise InputError(str(error)) from None

    def inheriting(self, inputs: Iterable[tuple[str, str]], text: str) -> "ContractConfig":
        """This with those of an earlier run's declarations that this text still fits."""
        typed = set(map(normalize_key, self.inputs))
        kept = dict(self.inputs)
        for name, kind in inputs:
            if normalize_key(name) not in typed and self._fits(text, name, kind):
                kept[name] = kind
        config = replace(self, inputs=kept)
        vars(config)["domain_packs"] = self.domain_packs
        return config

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
                    bind(contract, (*kept, name), utc_today())
                    kept.append(name)
        return kept

    def _lax(self, text: str) -> Contract:
        strict = False if self.strict is False else None
        return Contract(text, inputs=self.inputs, strict=strict, domain_packs=self.domain_packs)

    def _bind(self, contract: Contract, probes: Sequence[str]) -> Rules:
        return bind(contract, tuple(probes), utc_today(), self.given, self.hidden)

    @cached_property
    def domain_packs(self) -> tuple[Pack, ...]:
        """Read once, since a pipe cannot be read again."""
        if self.read is None:
            return load_packs(self.packs)
        return load_packs(
            parse_json_object(text_from(path, self.read).encode(), path) for path in self.packs
        )

    @contextlib.contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except ContractError as error:
            raise InputError(f"{self.contract}: {error}") from None
