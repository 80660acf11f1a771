"""Makes a tool's rule out of the arguments of `Guard.tool` or `Guard.rule`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BeforeValidator, InstanceOf, SkipValidation

from .._contract import (
    Contract,
    ContractSource,
    check_facts_annotation,
    contract_state,
    strict_contract,
    unquoted_words,
)
from .._models.errors import ContractError, OptionError, did_you_mean
from .._models.validation import (
    Flag,
    Function,
    Name,
    ReadAs,
    Text,
    Wanted,
    one_or_more,
    validated,
    where,
)
from .._models.values import normalize_key
from .._support.calls import is_async
from .arguments import argument_of
from .facts import FactsFunction
from .limits import Limit
from .rules import ToolRule

After = Mapping[str, str | None] | Iterable[str] | str
SyncFunction = Annotated[
    Function, where(lambda fn: not is_async(fn)), Wanted("a sync function", secret=True)
]


def _by_tool(after: object) -> object:
    """Make `after` into (tool, argument) pairs. A tool that is only named gets None."""
    if isinstance(after, Mapping):
        return tuple(after.items())
    if isinstance(after, str):
        return ((after, None),)
    if isinstance(after, Iterable):
        return tuple((tool, None) for tool in after)
    return after or ()


_ToolName = Annotated[Name, Wanted("the tool's name, as text (give one with name=)")]
_Limits = Annotated[
    Iterable[Limit],
    ReadAs(tuple[InstanceOf[Limit], ...]),
    BeforeValidator(one_or_more),
    Wanted("a list of Limit", collection=True),
]
_Earlier = Annotated[
    tuple[tuple[Text, Text | None], ...],
    BeforeValidator(_by_tool),
    Wanted(
        'a mapping of tools to arguments, as in {"authenticate": "customer_id"}', collection=True
    ),
]


_Says = Annotated[
    Iterable[str],
    ReadAs(tuple[Annotated[Text, where(str.strip)], ...]),
    BeforeValidator(one_or_more),
    Wanted('a list of words, as in ["refund"]', collection=True),
]
_Condition = Annotated[
    Text,
    where(lambda text: len(text.strip().splitlines()) == 1),
    Wanted('a condition on one line, as in "amount is above 50"'),
]


def _check_caps(limits: Iterable[Limit], facts: set[str]) -> None:
    for limit in limits:
        name = argument_of(str(limit.at_most))
        if normalize_key(name) not in facts:
            raise OptionError(f"at_most needs {name}, which is no fact.{did_you_mean(name, facts)}")


@contextmanager
def reading_condition(option: str, condition: str, example: str) -> Iterator[None]:
    """Gives a clear error for a condition that begins like a whole rule, as with `require`."""
    try:
        yield
    except ContractError:
        first = condition.partition(" ")[0]
        if first.lower() not in ("require", "forbid", "permit", "expect", "when", "if"):
            raise
        hint = f"Write only the condition under which {option} applies, as in: {example}"
        raise ContractError(f"{option} must not begin with {first!r}.", None, hint) from None


@validated
def make_rule(
    name: _ToolName,
    contract: SkipValidation[ContractSource | None],
    facts: Function | None,
    limits: _Limits,
    after: Annotated[Any, ReadAs(_Earlier)],
    failed_if: SyncFunction | None,
    repeatable: Flag = False,
    parameters: Sequence[str] | None = None,
    *,
    says: _Says = (),
    approve_if: _Condition | None = None,
) -> ToolRule:
    """A rule from a user's arguments. An unquoted word among `parameters` is that argument."""
    limits = tuple(limits)
    on_facts = [limit for limit in limits if isinstance(limit.at_most, str)]
    if on_facts and facts is None:
        raise OptionError(f"at_most={on_facts[0].at_most!r} names a fact, but {name} has no facts.")
    reads_facts = contract or approve_if or on_facts or any(limit.per for limit in limits)
    if facts is not None and not reads_facts:
        raise OptionError("facts are read by a contract or a limit, and none is given.")
    lookup = facts
    if lookup is not None and not isinstance(lookup, FactsFunction):
        lookup = FactsFunction(lookup)
    fact_names = set()
    if lookup and lookup.gives is not None:
        fact_names = set(map(normalize_key, lookup.gives))
        _check_caps(on_facts, fact_names)
    presumed = {}
    # A `Contract` has said which of its words are names.
    if parameters is None and contract is not None and not isinstance(contract, Contract):
        for word, line in unquoted_words(contract).items():
            if normalize_key(word) not in fact_names:
                presumed[word] = line
    compiled = None
    if contract is not None:
        compiled = strict_contract(contract, [*(parameters or presumed), *fact_names])
    if compiled and lookup:
        check_facts_annotation(contract_state(compiled).compiled.program, lookup.fn)
    rule = ToolRule(name, compiled, limits, after, lookup, failed_if, repeatable, presumed)
    if approve_if is not None:
        approve_if = approve_if.strip()
        with reading_condition("approve_if", approve_if, "amount is above 50"):
            claim = f"forbid {approve_if}"
            approval = make_rule(name, claim, facts, (), None, None, False, parameters)
        rule = replace(rule, approve_if=approve_if, approval=approval)
    return replace(rule, says=tuple(says))
