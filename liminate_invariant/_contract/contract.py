"""The public `Contract`, and the ways in which the package makes and reads one."""

import os
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import InstanceOf

from .._models.errors import ContractError, OptionError
from .._models.kinds import Kind
from .._models.validation import Flag, Text, Wanted, checked
from .._models.values import normalize_key
from .caching import cached_per_contract
from .checking import ContractState, Verdict
from .compile.inference import BOOLEAN_WORDS
from .compile.source import read_file
from .compiled import CompiledContract, CompileSettings, StoredSettings, compile_text
from .evaluate.inputs import Invalid, read
from .packs import Pack, load_packs
from .refusals import check_claims

_Source = Annotated[Text | InstanceOf[os.PathLike[str]], Wanted("text or a Path")]
_Names = list[Text] | Mapping[Text, Any]
_Inputs = Annotated[_Names, Wanted('a list of names, or a mapping such as {"due": "date"}')]
_Optional = Annotated[_Names, Wanted('a list of names, such as ["amount", "lines.note"]')]


_DEFAULTS = CompileSettings()


class Contract:
    """A compiled contract. It never changes, so runs and threads can share it.

    Two contracts are equal if their text and options are. A contract can be hashed and pickled.

    The last 64 contracts are kept in compiled form, up to 100,000 characters in all. If you use
    several large contracts, keep a `Contract` for each.

    Where a name can be read in two ways, the claim must pass in both. That is so if unquoted text
    is also a key of the answer, and if an input in a rule on each item is also a key of the item.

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

    __slots__ = ("_state",)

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
            kinds = _kinds(inputs)
            if strict is not None:
                strict = checked(Flag, strict, "strict")
            settings = CompileSettings(kinds, strict, load_packs(domain_packs), _paths(optional))
        files: tuple[str, ...] = ()
        if isinstance(source, str):
            text = source
        else:
            checked(_Source, source, "A contract")
            text = read_file(source)
            files += (os.path.abspath(source),)
        for pack in domain_packs or ():
            if isinstance(pack, str | os.PathLike):
                files += (os.path.abspath(pack),)
        compiled = compile_text(text, settings)
        _refuse_if_unsound(compiled, settings.strict)
        self._state = ContractState(compiled, files)

    @property
    def text(self) -> str:
        """The contract's text.

        Returns:
            The text without common indentation or trailing spaces. Lines keep their numbers.
        """
        return self._state.compiled.text

    @property
    def digest(self) -> str:
        """A short hash that identifies the text. The options are no part of it.

        Returns:
            The first 16 hex digits of the SHA-256 of `text`.
        """
        return self._state.compiled.digest

    @property
    def inputs(self) -> dict[str, Kind]:
        """The values that an answer or a probe must supply.

        Returns:
            Each name that a claim reads and the contract does not define, with its kind.
        """
        program = self._state.compiled.program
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
        return self._state.check(values)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Contract):
            return NotImplemented
        own, theirs = self._state.compiled, contract_state(other).compiled
        if own is theirs:
            return True
        return (own.text, own.settings) == (theirs.text, theirs.settings)

    def __hash__(self) -> int:
        return hash(self._state.compiled.digest)

    def __repr__(self) -> str:
        return f"<Contract {self.digest}>"

    def __getstate__(self) -> tuple[str, CompileSettings]:
        return self.text, self._state.compiled.settings

    def __setstate__(self, pickled: tuple[str, CompileSettings]) -> None:
        self._state = ContractState(compile_text(*pickled))


ContractSource = str | os.PathLike[str] | Contract


def contract_state(contract: Contract) -> ContractState:
    return contract._state  # noqa: SLF001


def with_settings(text: str, settings: CompileSettings, files: tuple[str, ...] = ()) -> Contract:
    """A contract that is made as one is unpickled, and so without the checks of `Contract()`."""
    contract = Contract.__new__(Contract)
    contract.__setstate__((text, settings))
    contract_state(contract).files = files
    return contract


def compile_stored(
    stored: StoredSettings, source: str | os.PathLike[str], packs: Iterable[Pack]
) -> Contract:
    """The contract with the options that a checkpoint holds."""
    contract = Contract(
        source,
        inputs=dict(stored.inputs),
        strict=stored.strict,
        domain_packs=packs,
        optional=stored.optional,
    )
    return with_optional(contract, stored.implied)


def with_optional(contract: Contract, paths: Iterable[str]) -> Contract:
    """The contract in which these paths are optional too, as far as it reads them."""
    state = contract_state(contract)
    wider = state.compiled.with_optional(paths)
    if wider is state.compiled:
        return contract
    return with_settings(wider.text, wider.settings, state.files)


def with_strictness(contract: Contract, strict: bool | None) -> Contract:
    """A copy of the contract with `strict` set to None or False.

    Nothing is checked here, since the two differ only in what `check_rules` later refuses.
    """
    settings = contract_state(contract).compiled.settings._replace(strict=strict)
    return with_settings(contract.text, settings, contract_state(contract).files)


def no_contract() -> Contract:
    """A contract without a rule, for a run in which the output type or the checks say it all."""
    return with_settings("", _DEFAULTS)


def stored_settings(contract: Contract) -> StoredSettings:
    """The options that a checkpoint needs in order to compile this contract again."""
    return contract_state(contract).compiled.stored_settings


def inputs_given(contract: Contract, supplied: Iterable[str]) -> dict[str, Kind]:
    """The contract's inputs where these names are supplied, which may turn a word into one."""
    program = contract_state(contract).compiled.program_with(supplied)
    return program.kinds(program.checks)


def lists_read(contract: Contract, supplied: Iterable[str]) -> set[str]:
    """The inputs that may be lists. One that is only asked whether it is empty is among them."""
    inputs = contract_state(contract).compiled.program_with(supplied).inputs
    lists = set()
    for name, symbol in inputs.items():
        if not isinstance(read(name, symbol.type, []), Invalid):
            lists.add(name)
    return lists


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
    if packs and packs != contract_state(contract).compiled.settings.packs:
        raise OptionError("This Contract is compiled already. Give it the domain_packs itself.")
    return contract


def strict_contract(source: ContractSource, names: Iterable[str]) -> Contract:
    """The contract made strict, but for `true` and `false`, unless it was given `strict=False`.

    A word among `names` is an input.
    """
    loose = contract_state(as_contract(source)).compiled
    known = set(map(normalize_key, names))
    named = [word for word in loose.program.words if normalize_key(word) in known]
    words = tuple((word, Kind("any")) for word in named)
    settings = loose.settings._replace(inputs=loose.settings.inputs + words, strict=True)
    contract = with_settings(loose.text, settings)
    _refuse_if_unsound(contract_state(contract).compiled, strict=False)
    if loose.settings.strict is not False:
        for word, line in unquoted_words(contract).items():
            raise not_quoted(word, line)
    return contract


def unquoted_words(source: ContractSource) -> dict[str, int]:
    """The words that could be text or a name, each with its line."""
    words = contract_state(as_contract(source)).compiled.program.words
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


def _refuse_if_unsound(compiled: CompiledContract, strict: bool | None) -> None:
    program = compiled.program
    if not program.checks:
        line, remark = next(iter(program.notes()), (1, None))
        raise ContractError(
            "The contract has no claim, so it would pass anything.",
            line,
            remark or 'Add a rule, such as: require build is equal to "green"',
        )
    if strict and program.words:
        word, symbol = next(iter(program.words.items()))
        raise ContractError(
            f"'{word}' is not quoted, so it could be text or a name.",
            symbol.line,
            f'Write "{word}" for text, or list it in inputs.',
        )
    if not compiled.can_fail:
        check_claims(program)
        compiled.can_fail = True
