"""The public `Contract`, and the cache behind it."""

import functools
import hashlib
import math
import os
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar

from cachetools import LRUCache, cached
from pydantic import InstanceOf

from .._models.errors import ContractError, OptionError
from .._models.kinds import Kind
from .._models.validation import Flag, Text, Wanted, checked
from .._models.values import normalize_key
from .._support.clock import utc_today
from .checking import Verdict, check_values, shared_containers
from .compile.inference import BOOLEAN_WORDS
from .compile.parsing import Statement, parse, require_what_is_expected
from .compile.program import Program
from .compile.source import normalise, read_file
from .evaluate.inputs import Invalid, read
from .packs import Pack, load_packs
from .refusals import check_claims, check_rules

if TYPE_CHECKING:
    from .rules import Rules

MAX_CACHED = 64
# What is kept lengthens each pause of the garbage collector, which stalls the event loop.
MAX_CACHED_CHARACTERS = 100_000
_ALWAYS_CACHED = 2
_SHORT = 1_000

_T = TypeVar("_T")

_Source = Annotated[Text | InstanceOf[os.PathLike[str]], Wanted("text or a Path")]
_Names = list[Text] | Mapping[Text, Any]
_Inputs = Annotated[_Names, Wanted('a list of names, or a mapping such as {"due": "date"}')]
_Optional = Annotated[_Names, Wanted('a list of names, such as ["amount", "lines.note"]')]


class _ContractCache(LRUCache[Hashable, tuple[Any, int]]):
    """Holds results, each with its contract's length. The latest fit however long they are."""

    def __init__(self) -> None:
        super().__init__(math.inf, getsizeof=lambda sized: sized[1])

    def __setitem__(self, key: Hashable, sized: tuple[Any, int]) -> None:
        super().__setitem__(key, sized)
        while len(self) > MAX_CACHED or (
            self.currsize > MAX_CACHED_CHARACTERS and len(self) > _ALWAYS_CACHED
        ):
            self.popitem()


def cached_per_contract(
    make: Callable[..., _T], text_of: Callable[[Any], str]
) -> Callable[..., _T]:
    """`make`, with a cache of its own. `text_of` gives the contract's text from argument one."""

    @cached(_ContractCache(), lock=threading.Lock())
    def sized(*arguments: Hashable) -> tuple[_T, int]:
        return make(*arguments), len(text_of(arguments[0]))

    of_short_text = functools.lru_cache(MAX_CACHED)(make)

    def lookup(*arguments: Hashable) -> _T:
        # A short text's size need not be counted, so it goes in `lru_cache`, which takes a fifth of
        # the time.
        if len(text_of(arguments[0])) <= _SHORT:
            return of_short_text(*arguments)
        return sized(*arguments)[0]

    return lookup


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


_DEFAULTS = CompileSettings()


@dataclass(frozen=True, slots=True)
class StoredSettings:
    """`CompileSettings` as they are stored in a checkpoint."""

    inputs: tuple[tuple[str, str], ...] = ()
    strict: bool | None = False
    """Releases up to 0.3.0 stored False if `strict` was not given, and refused no word then."""
    packs: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    implied: tuple[str, ...] = ()

    def compile(self, source: str | os.PathLike[str], packs: Iterable[Pack]) -> "Contract":
        contract = Contract(
            source,
            inputs=dict(self.inputs),
            strict=self.strict,
            domain_packs=packs,
            optional=self.optional,
        )
        return with_optional(contract, self.implied)


class CompiledContract:
    """What a `Contract` holds. Equal contracts share one through the cache."""

    def __init__(self, written: str, settings: CompileSettings) -> None:
        self.text = normalise(written)
        self.settings = settings
        fingerprints = tuple(pack.fingerprint for pack in settings.packs)
        self.stored_settings = StoredSettings(
            tuple(sorted(settings.inputs)), settings.strict, fingerprints, *settings[3:5]
        )
        self.digest = hashlib.sha256(self.text.encode()).hexdigest()[:16]
        self._statements = parse(self.text, settings.packs)
        if settings.expect_as_require:
            require_what_is_expected(self._statements)
        self.program = self.resolve(())
        self.can_fail = False
        """Whether `check_claims` has accepted the program."""
        self.for_check: Rules | None = None
        """The rules of the day on which `Contract.check` was last called."""

    def program_with(self, supplied: Iterable[str]) -> Program:
        """The program when probes supply these names, which may turn a word into a name."""
        decisive = frozenset(map(normalize_key, supplied)) & self.program.ambiguous
        program = self.resolve(decisive) if decisive else self.program
        program.check_clear()
        return program

    def resolve(self, supplied: Iterable[str], extra: Iterable[Statement] = ()) -> Program:
        live = {normalize_key(name) for pack in self.settings.packs for name in pack.live_values}
        known = frozenset(map(normalize_key, supplied)) | live
        inputs, _, _, optional, implied, _ = self.settings
        return Program([*self._statements, *extra], dict(inputs), known, optional, implied)


compile_text = cached_per_contract(CompiledContract, str)


class Contract:
    """A compiled contract. It never changes, so runs and threads can share it.

    Two contracts are equal if their text and options are. A contract can be hashed and pickled.

    Args:
        source: The contract's text, or a `pathlib.Path` to its file. A `str` is always the text,
            never a file name.
        inputs: Unquoted words that are names of values and not text, such as `expected` in
            `require actual is expected`. Give a list of names, or a mapping from each name to its
            kind, such as `{"due": "date"}`. Most inputs need no entry, since their use shows them.
        strict: What to do with an unquoted word that would be read as text. True refuses every
            such word, and False accepts them all. By default, a run and `check` refuse the word if
            any other value would pass its rule, as in `forbid approver is requester`.
        domain_packs: The engine's packs, which add verbs to the language. Each is a `DomainPack`,
            a dict, or the path of a JSON file.
        optional: Inputs and fields that may be absent or `None`, such as `amount` or `lines.note`.
            A rule then passes without the value only if it holds whatever the value would be.

    Raises:
        ContractError: The file or a pack cannot be read, a line does not parse or could be
            misread, no value can fail a claim, or the contract has no claim.
        OptionError: An argument has the wrong type, or `inputs` holds an unknown kind or a name
            that the contract defines or never reads, or `optional` a name that it never reads.
    """

    __slots__ = ("_compiled", "_files")

    def __init__(
        self,
        source: str | os.PathLike[str],
        *,
        inputs: Iterable[str] | Mapping[str, str] | None = None,
        strict: bool | None = None,
        domain_packs: Iterable[Any] | None = None,
        optional: Iterable[str] | None = None,
    ) -> None:
        settings = _DEFAULTS
        if not (inputs is None and strict is None and domain_packs is None and optional is None):
            settings = CompileSettings(
                _kinds(inputs),
                None if strict is None else checked(Flag, strict, "strict"),
                load_packs(domain_packs),
                _paths(optional),
            )
        self._files: tuple[str, ...] = ()
        if isinstance(source, str):
            text = source
        else:
            checked(_Source, source, "A contract")
            text = read_file(source)
            self._files += (os.path.abspath(source),)
        for pack in domain_packs or ():
            if isinstance(pack, str | os.PathLike):
                self._files += (os.path.abspath(pack),)
        self._compiled = compile_text(text, settings)
        _check(self._compiled, settings.strict)

    @property
    def text(self) -> str:
        """The contract's text.

        Returns:
            The text without common indentation or trailing spaces. Lines keep their numbers.
        """
        return self._compiled.text

    @property
    def digest(self) -> str:
        """A short hash that identifies the text. The options are no part of it.

        Returns:
            The first 16 hex digits of the SHA-256 of `text`.
        """
        return self._compiled.digest

    @property
    def inputs(self) -> dict[str, Kind]:
        """The values that an answer or a probe must supply.

        Returns:
            Each name that a claim reads and the contract does not define, with its kind.
        """
        program = self._compiled.program
        return program.kinds(program.checks)

    def check(self, values: object) -> Verdict:
        """Judge values that are at hand, as an agent's answer would be judged.

        Args:
            values: A mapping, a dataclass or a pydantic model. A key that no claim reads is
                ignored, unless an optional value is left out. That key could then be a misspelling
                of it, so a claim that depends on the value fails. Give `None` to avoid that.

        Returns:
            A verdict that is true only if every claim passed. A missing or invalid value is a
            failure in it, and raises nothing.

        Raises:
            ContractError: No claim is in force today, or `strict` refuses an unquoted word.
            OptionError: `values` is none of those three.
        """
        if not (shared := shared_containers(self._compiled.program, values)):
            return self._judge(values)
        settings = self._compiled.settings
        inputs = settings.inputs + tuple((name, Kind("any")) for name in shared)
        verdict = with_settings(self.text, settings._replace(inputs=inputs))._judge(values)
        # Where items have such a key as well, the rule must hold with both.
        return self._judge(values) if verdict and any(shared.values()) else verdict

    def _judge(self, values: object) -> Verdict:
        rules, today = self._compiled.for_check, utc_today()
        if rules is None or rules.today != today:
            from .rules import Rules  # Which imports this module.

            rules = Rules(self, (), today)
            check_rules(rules)
            self._compiled.for_check = rules
        return check_values(rules, values)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Contract):
            return NotImplemented
        if self._compiled is other._compiled:
            return True
        return (self.text, self._compiled.settings) == (other.text, other._compiled.settings)

    def __hash__(self) -> int:
        return hash(self._compiled.digest)

    def __repr__(self) -> str:
        return f"<Contract {self.digest}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return with_settings, (self.text, self._compiled.settings)


ContractSource = str | os.PathLike[str] | Contract


def with_settings(text: str, settings: CompileSettings) -> Contract:
    contract = Contract.__new__(Contract)
    contract._compiled, contract._files = compile_text(text, settings), ()
    return contract


def with_optional(contract: Contract, paths: Iterable[str]) -> Contract:
    """The contract in which these paths are optional too, as far as it reads them."""
    settings = contract._compiled.settings
    implied = tuple(sorted({*settings.implied, *paths}))
    if implied == settings.implied:
        return contract
    wider = with_settings(contract.text, settings._replace(implied=implied))
    wider._files = contract._files
    return wider


def with_strictness(contract: Contract, strict: bool | None) -> Contract:
    """A copy of the contract with `strict` set to None or False.

    Nothing is checked here, since the two differ only in what `check_rules` later refuses.
    """
    settings = contract._compiled.settings._replace(strict=strict)
    other = with_settings(contract.text, settings)
    other._files = contract._files
    return other


def no_contract() -> Contract:
    """One without a rule, for a run in which the output type or the checks say it all."""
    return with_settings("", _DEFAULTS)


def stored_settings(contract: Contract) -> StoredSettings:
    """The options that a checkpoint needs in order to compile this contract again."""
    return contract._compiled.stored_settings


def inputs_given(contract: Contract, supplied: Iterable[str]) -> dict[str, Kind]:
    """The contract's inputs where these names are supplied, which may turn a word into one."""
    program = contract._compiled.program_with(supplied)
    return program.kinds(program.checks)


def lists_read(contract: Contract, supplied: Iterable[str]) -> set[str]:
    """The inputs that may be lists. One that is only asked whether it is empty is among them."""
    inputs = contract._compiled.program_with(supplied).inputs
    return {name for name in inputs if not isinstance(read(name, inputs[name].type, []), Invalid)}


def probes_read(contract: Contract, probes: Iterable[str]) -> tuple[str, ...]:
    """Those of these probes that some claim reads."""
    names = tuple(probes)
    read = set(map(normalize_key, inputs_given(contract, names)))
    return tuple(name for name in names if normalize_key(name) in read)


_of_text = cached_per_contract(Contract, str)


def as_contract(contract: ContractSource, domain_packs: Iterable[Any] | None = None) -> Contract:
    if isinstance(contract, str) and domain_packs is None:
        return _of_text(contract)
    if not isinstance(contract, Contract):
        return Contract(contract, domain_packs=domain_packs)
    packs = load_packs(domain_packs)
    if packs and packs != contract._compiled.settings.packs:
        raise OptionError("This Contract is compiled already. Give it the domain_packs itself.")
    return contract


def strict_contract(source: ContractSource, names: Iterable[str]) -> Contract:
    """The contract made strict, but for `true` and `false`, unless it was given `strict=False`.

    A word among `names` is an input.
    """
    loose = as_contract(source)._compiled
    known = set(map(normalize_key, names))
    words = tuple(
        (word, Kind("any")) for word in loose.program.words if normalize_key(word) in known
    )
    settings = loose.settings._replace(inputs=loose.settings.inputs + words, strict=True)
    contract = with_settings(loose.text, settings)
    _check(contract._compiled, strict=False)
    if loose.settings.strict is not False:
        for word, line in unquoted_words(contract).items():
            raise not_quoted(word, line)
    return contract


def unquoted_words(source: ContractSource) -> dict[str, int]:
    """The words that could be text or a name, each with its line."""
    words = as_contract(source)._compiled.program.words
    return {word: symbol.line for word, symbol in words.items() if word not in BOOLEAN_WORDS}


def not_quoted(word: str, line: int) -> ContractError:
    """The error for an unquoted word in a guard's contract that is not one of the arguments."""
    return ContractError(
        f"'{word}' is not quoted, so it could be text or a name.",
        line,
        f'Write "{word}" for text. For a fact, pass Contract(text, inputs=["{word}"]).',
    )


def _kinds(inputs: Any) -> tuple[tuple[str, Kind], ...]:
    if inputs is None:
        return ()
    given = checked(_Inputs, inputs, "inputs")
    if isinstance(given, list):
        given = dict.fromkeys(given, "any")
    try:
        return tuple((name, Kind(str(kind))) for name, kind in given.items())
    except ValueError as error:
        raise OptionError(f"inputs: {error}") from None


def _paths(optional: Any) -> tuple[str, ...]:
    if optional is None:
        return ()
    return tuple(sorted(set(checked(_Optional, optional, "optional"))))


def _check(compiled: CompiledContract, strict: bool | None) -> None:
    program = compiled.program
    if not program.checks:
        line, remark = next(iter(program.notes()), (1, None))
        raise ContractError(
            "The contract has no claim, so it would pass anything.",
            line,
            remark or 'Add a rule, such as: require build is equal to "green"',
        )
    for word, symbol in program.words.items() if strict else ():
        raise ContractError(
            f"'{word}' is not quoted, so it could be text or a name.",
            symbol.line,
            f'Write "{word}" for text, or list it in inputs.',
        )
    if not compiled.can_fail:
        check_claims(program)
        compiled.can_fail = True
