"""Caps on a tool's calls, and what one call asks of each."""

import json
import re
import uuid
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

from .._models.checks import Hidden, revealed
from .._models.effects import Breach, Call
from .._models.errors import OptionError
from .._models.validation import (
    Duration,
    Name,
    ReadAs,
    Wanted,
    check_fields,
    in_seconds,
    where,
)
from .._models.values import normalize_key, snapshot
from .._support.digests import short_digest
from .._support.text import folded_form, loose_form, uncoloured
from .arguments import Arguments, BadArgument, amount_of, argument_of, exact, look_up, shown
from .ledger import ONE, ZERO, Meter, Respelled


def _is_amount(given: object) -> bool:
    if isinstance(given, str):
        return given.strip()[:1].isalpha() and exact(given) is None
    number = exact(given)
    return number is not None and number >= 0


_Amount = Annotated[
    int | float | Decimal | Fraction | str,
    ReadAs(Any),
    where(_is_amount),
    Wanted("a number from 0 up, or the name of a fact"),
]
_UUID = re.compile(r"(?:urn:uuid:|\{)?([0-9a-f]{8}(?:-?[0-9a-f]{4}){4}[0-9a-f]{8})\}?")
_Argument = Annotated[Name, Wanted("the name of an argument")]


class LimitTerms(NamedTuple):
    """How a limit is applied to a total."""

    most: Fraction
    """Zero if the limit names a fact."""
    demand: str
    """What the limit asks, for the message of a breach."""
    must_stay_below: bool = False
    """Whether a total that equals `most` breaks the limit."""
    takes_negative: bool = False


@dataclass(frozen=True, kw_only=True)
class Limit:
    """A cap on a tool's calls. A call counts from when it is let through, unless it then fails.

    Sums are exact. A call is blocked if its amount is negative, missing or not a number, or if its
    `per` value is neither text nor a number.

    Args:
        at_most: The largest total, or number of calls, that is allowed. It may name a fact, such as
            `"total of order"`.
        scope: `"session"` for a cap on each session, or `"all"` for one over all sessions,
            which needs a store.
        total: The argument that is summed, such as `"amount"` or `"total of order"`. Without it,
            calls are counted.
        per: An argument or a fact, each of whose values has a cap of its own. Values that may mean
            the same share one, such as `7` and `"7"`, `"In progress"` and `"in_progress"`, `"#W1"`
            and `"W1"`, or two spellings of a UUID.
        window: How long a call counts, as a `timedelta` or in seconds. Default: for ever.
        name: Limits of one name are one cap, which all their tools share. They may differ only in
            the arguments that `total` and `per` name.

    Raises:
        OptionError: An argument makes no sense.
    """

    at_most: _Amount
    scope: Annotated[Literal["session", "all"], Wanted('"session" or "all"')]
    total: _Argument | None = None
    per: _Argument | None = None
    window: Duration | None = None
    name: Annotated[Name, Wanted("some text")] | None = None

    def __post_init__(self) -> None:
        check_fields(self)
        if self.total is None and self._terms.most.denominator != 1:
            raise OptionError(f"at_most must be a whole number from 0 up, not {self.at_most!r}.")

    @cached_property
    def _terms(self) -> LimitTerms:
        return LimitTerms(exact(self.at_most) or ZERO, f"the limit is {self}")

    def __str__(self) -> str:
        what = "calls"
        if self.total:
            what = f"{self.total} in all"
        if self.per:
            what += f" per {self.per}"
        if self.window is not None:
            what += f" within {in_seconds(self.window):g} s"
        scope = "in a session" if self.scope == "session" else "over all sessions"
        if isinstance(self.at_most, str):
            text = f"{what} {scope} at most {self.at_most}"
        else:
            text = f"at most {self.at_most} {what} {scope}"
        if self.name:
            text += f" ({self.name})"
        return text


def terms_of(limit: Limit) -> LimitTerms:
    return limit._terms  # noqa: SLF001


def _window_of(limit: Limit) -> float | None:
    if limit.window is None:
        return None
    return in_seconds(limit.window)


def meaning_of(limit: Limit) -> str:
    """A text that is the same for every way to spell the limit."""
    total = normalize_key(limit.total or "")
    per = normalize_key(limit.per or "")
    if isinstance(limit.at_most, str):
        most = normalize_key(limit.at_most)
    else:
        most = str(terms_of(limit).most)
    parts = [most, limit.scope, total, per, _window_of(limit)]
    if limit.name:
        parts.append(limit.name)
    return json.dumps(parts)


def limits_agree(one: Limit, other: Limit) -> bool:
    """Whether two limits are the same, apart from which arguments `total` and `per` name."""
    if bool(one.total) != bool(other.total) or bool(one.per) != bool(other.per):
        return False
    return meaning_of(replace(one, total=other.total, per=other.per)) == meaning_of(other)


class Cap(NamedTuple):
    """One limit as it applies to one call: the meter, the amount to add, and the maximum."""

    limit: Limit
    meter: Meter
    amount: Fraction
    most: Fraction | None
    """None if the limit names a fact that is not at hand."""
    is_hidden: bool = False

    def breach(self, before: Fraction) -> Breach | None:
        """`before` is the meter's total without this call."""
        limit = self.limit
        after = before + self.amount
        if self.most is None:
            message = f"The limit needs the fact {limit.at_most}, which was not given."
            return Breach(rule=str(limit), message=message, judged=False)
        terms = terms_of(limit)
        if terms.must_stay_below:
            fits = after < self.most
        else:
            fits = after <= self.most
        if fits:
            return None
        would = "This would be call"
        if limit.total:
            would = f"{limit.total} {shown(self.amount)} after {shown(before)} so far would make"
        message = f"{would} {shown(after)}, but {terms.demand}"
        if isinstance(limit.at_most, str) and not self.is_hidden:
            message += f", which is {shown(self.most)}"
        return Breach(rule=str(limit), message=f"{message}.")


def cap_of(
    tool: str, limit: Limit, call: Call, arguments: Arguments, facts: Arguments, session: str
) -> Cap:
    """What the call asks of the limit. A fact that `per` names is noted in `call.digests`.

    Raises:
        BadArgument: A value that the limit needs is missing or unusable.
    """
    amount = ONE
    if limit.total is not None:
        amount = amount_of(arguments, limit.total)
    terms = terms_of(limit)
    if not terms.takes_negative and amount < 0:
        raise BadArgument(f"{limit.total} must not be negative")
    key: tuple[str, ...] = (tool, "total", normalize_key(limit.total or ""))
    if limit.name:
        key = ("", "limit", limit.name)
    if limit.per:
        key += _group(limit, limit.per, call, arguments, facts)
    owner = session if limit.scope == "session" else None
    meter = Meter(key, owner, _window_of(limit))
    if not isinstance(limit.at_most, str):
        return Cap(limit, meter, amount, terms.most)
    # Only a fact can set a cap. An argument would let the model choose its own.
    if not _is_among(limit.at_most, facts):
        return Cap(limit, meter, amount, None)
    is_hidden = isinstance(look_up(facts, argument_of(limit.at_most)), Hidden)
    return Cap(limit, meter, amount, amount_of(_revealed(facts), limit.at_most), is_hidden)


def _group(
    limit: Limit, per: str, call: Call, arguments: Arguments, facts: Arguments
) -> tuple[str, ...]:
    """The part of a meter's key that tells one value of `per` from another."""
    name = normalize_key(per)
    noted = f"per {name}"
    if _is_among(per, facts):
        call.digests[noted] = short_digest(same_thing(look_up(_revealed(facts), per), per))
    digest = call.digests.get(noted)
    if limit.name:
        # Tools that share a limit may call the same thing by different names.
        return (digest or short_digest(same_thing(look_up(arguments, per), per)),)
    return name, digest or same_thing(look_up(arguments, per), per)


def same_thing(given: Any, name: str) -> str:
    """One text for values that might mean the same: 7 and "7", "#W1" and "W1", near misses."""
    value = identity(given, name)
    if not isinstance(value, str):
        return str(exact(value))
    written = folded_form(uncoloured(value)).removeprefix("#").strip()
    as_uuid = _UUID.fullmatch(written)
    if as_uuid:
        return str(uuid.UUID(as_uuid[1]))
    number = exact(written)
    if number is not None:
        return str(number)
    loose = loose_form(written)
    if loose == written:
        return written
    respelled = Respelled(loose)
    respelled.written = written
    return respelled


def identity(given: Any, name: str) -> Any:
    value = snapshot(given)
    if not isinstance(value, str) and exact(value) is None:
        raise BadArgument(f"{name} must be text or a number")
    return value


def _is_among(field: str, facts: Arguments) -> bool:
    return bool(facts) and normalize_key(argument_of(field)) in map(normalize_key, facts)


def _revealed(facts: Arguments) -> dict[str, Any]:
    plain = dict(facts)
    for name, fact in facts.items():
        if isinstance(fact, Hidden):
            plain[name] = revealed(fact)
    return plain
