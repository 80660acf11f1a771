"""A contract's text, compiled with its settings."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from .._models.kinds import Kind
from .._models.values import normalize_key
from .caching import cached_per_contract
from .compile.parsing import Statement, parse, require_what_is_expected
from .compile.program import Program
from .compile.source import normalise
from .packs import Pack


class CompileSettings(NamedTuple):
    """All that a contract's meaning depends on, besides its text."""

    inputs: tuple[tuple[str, Kind], ...] = ()
    strict: bool | None = None
    packs: tuple[Pack, ...] = ()
    optional: tuple[str, ...] = ()
    implied: tuple[str, ...] = ()
    """Further optional paths, which the contract need not read."""
    expect_as_require: bool = False
    """For the copy of a contract by which its `expect` lines are judged."""


@dataclass(frozen=True, slots=True)
class StoredSettings:
    """`CompileSettings` as they are stored in a checkpoint."""

    inputs: tuple[tuple[str, str], ...] = ()
    strict: bool | None = False
    """Releases up to 0.3.0 stored False if `strict` was not given, and refused no word then."""
    packs: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    implied: tuple[str, ...] = ()


class CompiledContract:
    """What a `Contract` holds. Equal contracts share one through the cache."""

    def __init__(self, written: str, settings: CompileSettings) -> None:
        self.text = normalise(written)
        self.settings = settings
        fingerprints = tuple(pack.fingerprint for pack in settings.packs)
        self.stored_settings = StoredSettings(
            inputs=tuple(sorted(settings.inputs)),
            strict=settings.strict,
            packs=fingerprints,
            optional=settings.optional,
            implied=settings.implied,
        )
        self.digest = hashlib.sha256(self.text.encode()).hexdigest()[:16]
        self._statements = parse(self.text, settings.packs)
        if settings.expect_as_require:
            require_what_is_expected(self._statements)
        self.program = self.resolve(())
        self.can_fail = False
        """Whether `check_claims` has accepted the program."""

    def program_with(self, supplied: Iterable[str]) -> Program:
        """The program when probes supply these names, which may turn a word into a name."""
        decisive = frozenset(map(normalize_key, supplied)) & self.program.ambiguous
        program = self.program
        if decisive:
            program = self.resolve(decisive)
        program.check_clear()
        return program

    def with_optional(self, paths: Iterable[str]) -> "CompiledContract":
        """The contract in which these paths are optional too, as far as it reads them."""
        implied = tuple(sorted({*self.settings.implied, *paths}))
        if implied == self.settings.implied:
            return self
        return compile_text(self.text, self.settings._replace(implied=implied))

    def resolve(self, supplied: Iterable[str], extra: Iterable[Statement] = ()) -> Program:
        settings = self.settings
        known = frozenset(map(normalize_key, supplied))
        for pack in settings.packs:
            known = known.union(map(normalize_key, pack.live_values))
        statements = [*self._statements, *extra]
        return Program(
            statements, dict(settings.inputs), known, settings.optional, settings.implied
        )


compile_text = cached_per_contract(CompiledContract, str)
