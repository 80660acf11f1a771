"""A contract's file: loading it with its declarations and packs, and appending rules to it."""

import contextlib
import difflib
import os
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from .._contract import Contract, Pack, Rules, bind, load_packs, read_file
from .._models.errors import ContractError, InputError, OptionError
from .._models.kinds import Kind
from .._models.values import normalize_key
from .._support.clock import utc_today
from .._support.files import decode
from .files import check_writable, read_bytes, write_file
from .lookup import Repeated, split_pair


@dataclass(frozen=True)
class ContractConfig:
    """A contract's file, and how to read it."""

    contract: Path
    inputs: Repeated = None
    strict: bool = False
    packs: list[Path] | None = None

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
            known = set(map(normalize_key, declared))
            declared |= {name: "any" for name in probes if normalize_key(name) not in known}
            text = lax.contract.text
            strict = Contract(text, inputs=declared, strict=True, domain_packs=self.domain_packs)
            return _bind(strict, probes)

    def files(self) -> list[Path]:
        return [self.contract, *(self.packs or ())]

    def text(self) -> str:
        with self._naming_the_file():
            return read_file(self.contract)

    def inheriting(self, inputs: Iterable[tuple[str, str]], text: str) -> "ContractConfig":
        """This with those of an earlier run's declarations that this text still fits."""
        typed, kept = set(map(normalize_key, self._declared())), list(self.inputs or ())
        for name, kind in inputs:
            if normalize_key(name) not in typed and self._fits(text, name, kind):
                kept.append(f"{name}={kind}")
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
            if normalize_key(name) in map(normalize_key, kinds):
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


_CODECS = ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")


class ContractDraft:
    """A contract's file with blocks added at its end, and not a byte of the rest changed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        if not os.path.isfile(path):
            raise InputError(f"there is no file {path}.")
        self._data = read_bytes(path)
        try:
            self._before = decode(self._data)
        except ValueError as error:
            raise InputError(f"{path}: {error}.") from None
        self.text = self._before

    def add(self, block: str) -> None:
        """Put the block after a blank line, with the file's own margin and line ends."""
        lines = self.text.splitlines()
        gap = [] if self.text.endswith(("\n", "\r")) else [""]
        gap += [""] if lines[-1].strip() else []
        added = textwrap.indent(block, _margin(lines)).split("\n")
        self.text += _line_end(self.text).join([*gap, *added, ""])

    def diff(self) -> list[str]:
        name = str(self._path)
        old, new = self._before.splitlines(), self.text.splitlines()
        return list(difflib.unified_diff(old, new, name, name, lineterm=""))

    def save(self) -> None:
        check_writable(self._path)
        data = self._data + self.text.removeprefix(self._before).encode(self._codec())
        if read_bytes(self._path) != self._data:
            raise InputError(
                f"{self._path} changed while the rules were being gated, so nothing was written. "
                "Run the command again."
            )
        write_file(self._path, data)

    def _codec(self) -> str:
        """The file's encoding, under a name that writes no second byte order mark."""
        texts = (self._before, f"\ufeff{self._before}")
        return next(name for name in _CODECS for text in texts if text.encode(name) == self._data)


def _margin(lines: list[str]) -> str:
    filled = [line for line in lines if line.strip()]
    return filled[0].removesuffix(textwrap.dedent("\n".join(filled)).partition("\n")[0])


def _line_end(text: str) -> str:
    ends = Counter(re.findall(r"\r\n|\r|\n", text))
    return max(ends, key=ends.__getitem__, default="\n")
