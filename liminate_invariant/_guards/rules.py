"""The rule on one of a guard's tools, and the decision on a call. Nothing here does any I/O."""

import contextlib
import inspect
import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from datetime import date
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, InstanceOf, SkipValidation

from .._contract import (
    PASSED,
    Contract,
    ContractSource,
    Rules,
    bind,
    probes_read,
    strict_contract,
)
from .._models.checks import Hidden
from .._models.effects import Breach, Call, Outcome
from .._models.errors import ContractError, OptionError, did_you_mean
from .._models.validation import (
    Duration,
    Function,
    Name,
    ReadAs,
    Text,
    Wanted,
    check_fields,
    checked,
    in_seconds,
    one_or_more,
    validated,
    where,
)
from .._models.values import brief, normalize_key, snapshot
from .._support.calls import is_async
from .._support.digests import short_digest
from .._support.text import loose_form
from .arguments import Arguments, BadArgument, amount_of, argument_of, exact, look_up, shown
from .ledger import ONE, ZERO, Entry, Ledger, Meter, Totals

Facts = Callable[..., Any]
After = Mapping[str, str | None] | Iterable[str] | str
SyncFunction = Annotated[
    Function, where(lambda fn: not is_async(fn)), Wanted("a sync function", secret=True)
]


def _is_amount(given: object) -> bool:
    number = None if isinstance(given, str) else exact(given)
    return number is not None and number >= 0


_Amount = Annotated[
    int | float | Decimal | Fraction, ReadAs(Any), where(_is_amount), Wanted("a number from 0 up")
]
_Argument = Annotated[Name, Wanted("the name of an argument")]


@dataclass(frozen=True, kw_only=True)
class Limit:
    """A cap on a tool's calls. A call counts from when it is let through, unless it then fails.

    Args:
        at_most: The largest total, or number of calls, that is allowed.
        scope: `"session"` for a cap on each session, or `"all"` for one over all sessions.
        total: The argument that is summed, such as `"amount"` or `"total of order"`. Without it,
            calls are counted.
        per: An argument, each of whose values has a cap of its own.
        window: How long a call counts, as a `timedelta` or in seconds. Default: for ever.

    Raises:
        OptionError: An argument makes no sense.
    """

    at_most: _Amount
    scope: Annotated[Literal["session", "all"], Wanted('"session" or "all"')]
    total: _Argument | None = None
    per: _Argument | None = None
    window: Duration | None = None

    def __post_init__(self) -> None:
        check_fields(self)
        if self.total is None and self._most.denominator != 1:
            raise OptionError(f"at_most must be a whole number from 0 up, not {self.at_most!r}.")

    @cached_property
    def _most(self) -> Fraction:
        return exact(self.at_most) or ZERO

    def _meaning(self) -> str:
        """The same for every way to spell the limit."""
        window = None if self.window is None else in_seconds(self.window)
        total, per = normalize_key(self.total or ""), normalize_key(self.per or "")
        return json.dumps([str(self._most), self.scope, total, per, window])

    def __str__(self) -> str:
        what = f"{self.total} in all" if self.total else "calls"
        per = f" per {self.per}" if self.per else ""
        span = "" if self.window is None else f" within {in_seconds(self.window):g} s"
        scope = "in a session" if self.scope == "session" else "over all sessions"
        return f"at most {self.at_most} {what}{per}{span} {scope}"


class Cap(NamedTuple):
    """What a call asks of a limit."""

    limit: Limit
    meter: Meter
    amount: Fraction


class Decision(NamedTuple):
    """A call, as far as it can be judged without the ledger; `decide` does the rest."""

    breaches: list[Breach]
    caps: list[Cap]
    needs: dict[Meter, Breach]
    """The earlier calls that it waits for, each with what is wrong if there was none."""

    def decide(self, totals: Totals) -> list[Breach]:
        """Every rule that the call breaks, given the totals of its meters."""
        found = list(self.breaches)
        for meter, breach in self.needs.items():
            if not totals[meter]:
                found.append(breach)
        for limit, meter, amount in self.caps:
            before = totals[meter]
            if before + amount > limit._most:
                would = f"{limit.total} {shown(amount)} after {shown(before)} so far would make"
                would = would if limit.total else "This would be call"
                message = f"{would} {shown(before + amount)}, but the limit is {limit}."
                found.append(Breach(rule=str(limit), message=message))
        return found

    def entry(self, call: Call, session: str, earns: Totals) -> Entry:
        holds = {cap.meter: cap.amount for cap in self.caps} if self.caps else {}
        return Entry(call.id, session, holds, earns)

    def reserve(
        self, ledger: Ledger, entry: Entry, call: Call, *, enforce: bool
    ) -> tuple[list[Breach], Totals]:
        """The rules that the call breaks, and the totals before it.

        It is on the ledger unless those rules are enforced.
        """
        found: list[Breach] = []
        before: Totals = {}

        def accepts(totals: Totals) -> bool:
            nonlocal before
            before = totals
            found[:] = self.decide(totals)
            return not (enforce and found)

        ledger.reserve(entry, call, [*entry.holds, *self.needs], accepts)
        return found, before


@dataclass(frozen=True)
class ToolRule:
    """All that was declared for one tool. Two are equal if they differ only in their functions."""

    tool: str
    contract: Contract | None = None
    limits: tuple[Limit, ...] = ()
    after: tuple[tuple[str, str | None], ...] = ()
    facts: "FactsFunction | None" = field(default=None, compare=False)
    failed_if: Callable[[Any], object] | None = field(default=None, compare=False)

    @cached_property
    def is_empty(self) -> bool:
        return not (self.contract or self.limits or self.after or self.facts or self.failed_if)

    @cached_property
    def digest(self) -> str:
        """The same in any process. Of a function, it tells only whether there is one."""
        contract = None
        if self.contract:
            contract = [
                self.contract.text.strip(),
                astuple(self.contract._compiled.stored_settings),
            ]
        parts = {
            "contract": contract,
            "limits": sorted(limit._meaning() for limit in self.limits),
            "after": sorted({(tool, normalize_key(name or "")) for tool, name in self.after}),
            "facts": self.facts is not None,
            "failed_if": self.failed_if is not None,
        }
        return short_digest(parts)

    @cached_property
    def texts(self) -> list[str]:
        """Each of its parts, as a `Breach` would name it. The contract is one part."""
        contract = [self.contract.text.strip()] if self.contract else []
        return [*contract, *map(str, self.limits), *(after_text(*pair) for pair in self.after)]

    @cached_property
    def arguments(self) -> frozenset[str]:
        """The names, normalized, that the rule itself shows to be arguments and not facts."""
        names = [name for cap in self.limits for name in (cap.total, cap.per)]
        names += [name for _, name in self.after]
        names += self.facts.names if self.facts else ()
        return frozenset(normalize_key(argument_of(name)) for name in names if name)

    def reads_any(self, names: Iterable[str]) -> bool:
        return bool(self.contract and probes_read(self.contract, names))

    def check_names(self, parameters: Collection[str]) -> None:
        """Refuse a name that these, the tool's only arguments, do not supply."""
        wanted = [("A limit", name) for cap in self.limits for name in (cap.total, cap.per) if name]
        wanted += [("after", name) for _, name in self.after if name]
        if self.contract and self.facts is None:
            wanted += [("The contract", name) for name in self.contract.inputs]
        known = set(map(normalize_key, parameters))
        unknown = [(who, n) for who, n in wanted if normalize_key(argument_of(n)) not in known]
        if self.facts:
            unknown += [("facts", name) for name in self.facts.required if name not in parameters]
        for who, name in unknown:
            hint = did_you_mean(name, parameters) or f" It has: {', '.join(parameters) or 'none'}."
            raise OptionError(f"{who} needs {name}, which is no argument of {self.tool}.{hint}")

    def read(
        self, arguments: Arguments, facts: Arguments, today: date
    ) -> tuple[Rules, dict[str, Any], dict[str, Any]]:
        """The contract as it is judged with these facts, and the values of its inputs and words."""
        hidden = tuple(name for name in facts if isinstance(facts[name], Hidden)) if facts else ()
        rules = _bound(self.contract, today, tuple(facts), hidden)
        # A fact's name is not read from the arguments, so the agent cannot stand in for one.
        values, words = rules.read_answer(arguments)
        for name, spelled in rules.given.items():
            fact = facts[spelled]._value if spelled in hidden else facts[spelled]
            values[name] = rules.read(name, snapshot(fact))
        return rules, values, words

    def judge(
        self,
        arguments: Arguments,
        facts: Arguments | None,
        today: date,
        trusted: Collection[str] | None = None,
    ) -> list[Breach]:
        """The claims of the contract that fail. The arguments are JSON data.

        If `facts` is None, they are not known, and only claims on the arguments are looked at. If
        `trusted` is given, any other argument may be posing as a fact, and passes no claim.
        """
        if self.contract is None:
            return []
        partly, facts = facts is None, facts or {}
        try:
            rules, values, words = self.read(arguments, facts, today)
        except (ContractError, OptionError) as error:
            return [unjudged("contract", str(error))]
        verdicts = rules.judge(values, range(len(rules.claims)), words)
        if trusted is None and verdicts.count(PASSED) == len(verdicts):
            return []
        sent = {rules.input_for(key) for key in arguments}
        found = []
        for claim, verdict in zip(rules.claims, verdicts, strict=True):
            if partly and not sent.issuperset(claim.inputs):
                continue
            if not verdict.passed:
                judged = verdict.status not in _UNJUDGED
                found.append(Breach(rule=claim.name, message=verdict.message, judged=judged))
            elif trusted is not None:
                posing = [n for n in claim.inputs if n in sent and normalize_key(n) not in trusted]
                found += [unjudged(claim.name, _POSING.format(name)) for name in posing[:1]]
        return found

    def weigh(self, arguments: Arguments, session: str) -> Decision:
        """What the call asks of the limits, and the earlier calls that it needs."""
        decision = Decision([], [], {})
        for limit in self.limits:
            try:
                decision.caps.append(_cap(self.tool, limit, arguments, session))
            except BadArgument as error:
                decision.breaches.append(Breach(rule=str(limit), message=f"{error}."))
        for tool, name in self.after:
            rule = after_text(tool, name)
            try:
                meter = _success(tool, name, arguments, session)
            except BadArgument as error:
                decision.breaches.append(Breach(rule=rule, message=f"{error}."))
                continue
            which = f" for {name} {brief(snapshot(look_up(arguments, name)))}" if name else ""
            message = f"A call of {tool}{which} must succeed first."
            decision.needs[meter] = Breach(rule=rule, message=message)
        return decision

    def outcome(self, result: Any) -> Outcome:
        """Of a call that returned. Whatever `failed_if` raises is left to the caller."""
        if self.failed_if is None:
            return "succeeded"
        failed = self.failed_if(result)
        if inspect.iscoroutine(failed):  # It is always true, which would give every room back.
            failed.close()
            raise TypeError("it must give its answer, and not a coroutine")
        return "failed" if failed else "succeeded"


_POSING = (
    "{} was given as an argument, but may be meant as a fact, and the facts lack it. "
    "An argument must be a named parameter of the tool or of its facts function."
)
_UNJUDGED = ("MISSING_VALUE", "INVALID_VALUE", "ENGINE_ERROR")


# Contracts that a guard holds stay in memory anyway, and this lookup is made for every call.
@lru_cache(256)
def _bound(
    contract: Contract, today: date, facts: tuple[str, ...], hidden: tuple[str, ...]
) -> Rules:
    return bind(contract, (), today, probes_read(contract, facts), hidden)


def unjudged(rule: str, message: str) -> Breach:
    return Breach(rule=rule, message=message, judged=False)


def earnings(
    tool: str, awaited: Iterable[str | None], arguments: Arguments, session: str
) -> Totals:
    """What a call's success opens. `awaited` has the arguments by which `after` refers to it."""
    earned = {}
    for name in awaited:
        with contextlib.suppress(BadArgument):
            earned[_success(tool, name, arguments, session)] = ONE
    return earned


def after_text(tool: str, name: str | None) -> str:
    return f"after {tool}" + (f" for the same {name}" if name else "")


def _success(tool: str, name: str | None, arguments: Arguments, session: str) -> Meter:
    if name is None:
        return Meter((tool, "succeeded"), session)
    # Here values that might be different must stay apart, so nothing is folded but 7.0 into 7.
    given = look_up(arguments, name)
    value = _identity(given, name)
    same = json.dumps(value) if isinstance(value, str) else str(exact(given))
    return Meter((tool, "succeeded", normalize_key(name), same), session)


def _cap(tool: str, limit: Limit, arguments: Arguments, session: str) -> Cap:
    amount = ONE if limit.total is None else amount_of(arguments, limit.total)
    if amount < 0:
        raise BadArgument(f"{limit.total} must not be negative")
    key: tuple[str, ...] = (tool, "total", normalize_key(limit.total or ""))
    if limit.per:
        # Values that might be the same must share a cap: 7 and "7", or "Ann" and "ann ".
        value = _identity(look_up(arguments, limit.per), limit.per)
        value = loose_form(value) if isinstance(value, str) else value
        number = exact(value)
        key += (normalize_key(limit.per), value if number is None else str(number))
    window = None if limit.window is None else in_seconds(limit.window)
    return Cap(limit, Meter(key, session if limit.scope == "session" else None, window), amount)


def _identity(given: Any, name: str) -> Any:
    value = snapshot(given)
    if not isinstance(value, str) and exact(value) is None:
        raise BadArgument(f"{name} must be text or a number")
    return value


class FactsFunction:
    """A user's lookup, whose parameters are filled by name."""

    def __init__(self, fn: Facts) -> None:
        self.fn: Facts = checked(Function, fn, "facts")
        parameters = inspect.signature(fn).parameters.values()
        if any(p.kind is p.POSITIONAL_ONLY and p.default is p.empty for p in parameters):
            raise OptionError("The parameters of facts are filled by name, not by position.")
        named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        self.names = {p.name for p in named}
        self._takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters)
        self.required = [p.name for p in named if p.default is p.empty and p.name != "calls"]
        self.wants_calls = "calls" in self.names

    def parameters(self, arguments: Arguments, calls: list[Call]) -> dict[str, Any]:
        given = {k: v for k, v in arguments.items() if self._takes_all or k in self.names}
        return given | {"calls": calls} if self.wants_calls else given

    @staticmethod
    def read(found: Any) -> dict[str, Any]:
        if not isinstance(found, Mapping):
            raise TypeError(f"facts must return a mapping of names, not {type(found).__name__}")
        return {str(name): value for name, value in found.items()}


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


@validated
def make_rule(
    name: _ToolName,
    contract: SkipValidation[ContractSource | None],
    facts: Function | None,
    limits: _Limits,
    after: Annotated[Any, ReadAs(_Earlier)],
    failed_if: SyncFunction | None,
    parameters: Sequence[str] = (),
) -> ToolRule:
    """A rule from a user's arguments. An unquoted word among `parameters` is that argument."""
    if facts is not None and contract is None:
        raise OptionError("facts are judged by a contract, and none is given.")
    compiled = None if contract is None else strict_contract(contract, parameters)
    lookup = None if facts is None else FactsFunction(facts)
    return ToolRule(name, compiled, tuple(limits), after, lookup, failed_if)
