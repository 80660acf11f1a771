"""Ties each invariant to the claims that its field is about, and reads its value with them."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice, pairwise
from typing import Any, NamedTuple

from liminate_coverage import Bound, Cardinality, Invariant, Membership

from .._contract import (
    Extras,
    InputBound,
    Invalid,
    NotABound,
    Rules,
    applies,
    bounds_of,
    cached_per_contract,
    computed_value,
    fields_read,
    literals_of,
    text_of,
)
from .._guards.rules import UNJUDGED_STATUSES
from .._models.values import normalize_key
from .._support.numbers import exact
from .evidence import Obligations, Treatment
from .fields import COMPUTED, HOLDS, UNAPPROVED, computed_field, truth_field
from .positions import Position, bound_position, count_position, member_position, nearest_beyond

_MAX_TRIES = 64

FieldInvariant = Bound | Membership | Cardinality


class JudgedValues(NamedTuple):
    """An answer or a call, and what became of it."""

    values: Mapping[str, Any]
    extras: Extras
    accepted: bool
    refusing: Collection[int]
    """The claims that refused it before it could do harm."""


class Binding(ABC):
    """An invariant, and the claims that read its value."""

    def __init__(self, rules: Rules, invariant: FieldInvariant, claims: Iterable[int]) -> None:
        self._rules = rules
        self.invariant = invariant
        self.claims = list(dict.fromkeys(claims))
        read: list[str] = []
        for index in self.claims:
            read += rules.claims[index].inputs
        self.inputs = list(dict.fromkeys(read))
        """The inputs that the claims read."""
        self.hidden = not rules.hidden.isdisjoint(read)

    def sight(self, judged: JudgedValues) -> tuple[Position, Treatment] | None:
        """Where the value lies against the invariant, and whether it was accepted or refused.

        A refusal that may have had another cause is `UNCLEAR`. None if the value cannot be read.
        """
        position = self._position(judged)
        if position is None:
            return None
        if judged.accepted:
            return position, Treatment.ACCEPTED
        refusing = [claim for claim in self.claims if claim in judged.refusing]
        if refusing and not position.satisfies and self._refused(refusing, position, judged):
            return position, Treatment.REFUSED
        return position, Treatment.UNCLEAR

    @abstractmethod
    def _position(self, judged: JudgedValues) -> Position | None: ...

    @abstractmethod
    def _refused(self, refusing: list[int], position: Position, judged: JudgedValues) -> bool:
        """Whether a claim failed because of this value, and would fail just past the limit too."""

    def _holds(self, claim: int, judged: JudgedValues) -> bool | None:
        """None if the claim cannot be judged on these values."""
        verdict = self._rules.judge(judged.values, [claim], judged.extras)[0]
        if verdict.status in UNJUDGED_STATUSES:
            return None
        return verdict.passed


class TruthBinding(Binding):
    """For a `holds:` invariant, whose value is whether the claim passes."""

    def _position(self, judged: JudgedValues) -> Position | None:
        claim = self.claims[0]
        holds = self._holds(claim, judged)
        if holds is None or not isinstance(self.invariant, Membership):
            return None
        # A `when` block passes if its condition is false, but that shows nothing of its body.
        if holds and not applies(self._rules, claim, judged.values):
            return None
        return member_position(self.invariant.comparison, holds, self.invariant.values)

    def _refused(self, refusing: list[int], position: Position, judged: JudgedValues) -> bool:
        return True


class ComputedBinding(Binding):
    """For a total or a difference. Each of its claims fails wherever its bound is broken."""

    def __init__(
        self, rules: Rules, invariant: FieldInvariant, bounds: list[tuple[int, InputBound]]
    ) -> None:
        super().__init__(rules, invariant, [claim for claim, _ in bounds])
        self._bounds = bounds

    def _position(self, judged: JudgedValues) -> Position | None:
        claim, bound = self._bounds[0]
        if isinstance(self.invariant, Membership) or self._holds(claim, judged) is None:
            return None
        value = computed_value(self._rules, claim, bound, judged.values)
        if value is None:
            return None
        if isinstance(self.invariant, Cardinality):
            return count_position(int(value), self.invariant.value)
        return bound_position(self.invariant.comparison, value, exact(self.invariant.value))

    def _refused(self, refusing: list[int], position: Position, judged: JudgedValues) -> bool:
        assert not isinstance(self.invariant, Membership)
        limit = self.invariant.value
        if isinstance(self.invariant, Cardinality):
            nearest: float = limit + 1
        else:
            nearest = nearest_beyond(limit, position.offset)
        for claim, bound in self._bounds:
            comparison = "<=" if bound.comparison == "COUNT" else bound.comparison
            is_upper = comparison.startswith("<")
            if claim not in refusing or is_upper != self.invariant.comparison.startswith("<"):
                continue
            if not bound_position(comparison, nearest, bound.value).satisfies:
                return True
        return False


class InputBinding(Binding):
    """For an input, or a field of one."""

    def __init__(
        self, rules: Rules, invariant: FieldInvariant, name: str, part: str | None
    ) -> None:
        claims = []
        for index, claim in enumerate(rules.claims):
            if name in claim.inputs and (part is None or part in fields_read(rules, index)):
                claims.append(index)
        super().__init__(rules, invariant, claims)
        self._part = part
        self.name = name
        self.inputs = [name]

    def _position(self, judged: JudgedValues) -> Position | None:
        given = judged.values.get(self.name)
        if given is None or isinstance(given, Invalid):
            return None
        return self.position(given)

    def _refused(self, refusing: list[int], position: Position, judged: JudgedValues) -> bool:
        values = judged.values
        extras = judged.extras
        if not any(self._is_to_blame(claim, values, extras) for claim in refusing):
            return False
        if not isinstance(self.invariant, Bound):
            return True
        beyond = nearest_beyond(self.invariant.value, position.offset)
        nearest = self._with_value(values[self.name], beyond)
        if isinstance(nearest, Invalid):
            return False
        values = {**values, self.name: nearest}
        return any(self._is_to_blame(claim, values, extras) for claim in self.claims)

    def position(self, given: Any) -> Position | None:
        """Where the input's valid value falls; None if the invariant is not about such values."""
        value = self._pick(given)
        invariant = self.invariant
        if isinstance(invariant, Membership):
            if value is None or isinstance(value, list | dict):
                return None
            members = self._members(invariant, given)
            return member_position(invariant.comparison, _as_boolean(value), members)
        if isinstance(invariant, Cardinality) and isinstance(value, list):
            return count_position(len(value), invariant.value)
        if type(value) not in (int, float):
            return None
        if isinstance(invariant, Bound):
            return bound_position(invariant.comparison, value, invariant.value)
        if value >= 0 and value == int(value):
            return count_position(int(value), invariant.value)
        return None

    def _is_to_blame(self, claim: int, values: Mapping[str, Any], extras: Extras) -> bool:
        """Whether the claim fails, and would pass if only this input obeyed the invariant."""

        def passes(given: Any) -> bool:
            return self._rules.judge({**values, self.name: given}, [claim], extras)[0].passed

        if passes(values[self.name]):
            return False
        return any(map(passes, islice(self._satisfying(claim, values), _MAX_TRIES)))

    def _satisfying(self, claim: int, values: Mapping[str, Any]) -> Iterator[Any]:
        """Valid values for the input that satisfy the invariant, and so might pass the claim."""
        for other in self._alternatives(claim, values):
            candidate = self._with_value(values[self.name], other)
            if isinstance(candidate, Invalid):
                continue
            position = self.position(candidate)
            if position and position.satisfies:
                yield candidate

    def _pick(self, given: Any) -> Any:
        """The part of the input that the invariant is about."""
        if self._part is None or given is None:
            return given
        return given.get(self._part)

    def _with_value(self, given: Any, value: Any) -> Any:
        """The input as the contract reads it, with `value` in the invariant's field."""
        if self._part:
            value = {**given, self._part: value}
        return self._rules.read(self.name, value)

    def _members(self, invariant: Membership, given: Any) -> Iterator[Any]:
        # Read as the contract reads the input, so that 200 is the "200" that was judged.
        for member in invariant.values:
            read = self._with_value(given, member)
            if isinstance(read, Invalid):
                yield _as_boolean(member)
            else:
                yield _as_boolean(self._pick(read))

    def _alternatives(self, claim: int, values: Mapping[str, Any]) -> Iterator[Any]:
        """Values to try instead: at and around those of the invariant and of the claim."""
        value = self._pick(values[self.name])
        invariant = self.invariant
        if isinstance(value, list) and isinstance(invariant, Cardinality):
            for length in range(invariant.value, -1, -1):
                yield value[:length]
            return
        seen: list[Any]
        if isinstance(invariant, Membership):
            seen = list(invariant.values)
        else:
            seen = [invariant.value]
        seen += literals_of(self._rules, claim)
        seen += [values.get(name) for name in self._rules.claims[claim].inputs]
        for other in seen:
            if isinstance(other, str | int | float):
                yield other
        numbers = sorted({other for other in seen if type(other) in (int, float)})
        for number in numbers:
            yield number - 1
            yield number + 1
        for low, high in pairwise(numbers):
            yield (low + high) / 2
        yield from (True, False, f"not {value}")


def _as_boolean(value: Any) -> Any:
    """The boolean that a text such as "True" stands for, or else the value as it is."""
    if type(value) is str:
        return {"true": True, "false": False}.get(value.lower(), value)
    return value


class _Fields:
    """The fields that some rules can give a value for."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._truths: dict[str, list[int]] = defaultdict(list)
        self._computed: dict[str, list[tuple[int, InputBound]]] = defaultdict(list)
        for index in range(len(rules.claims)):
            self._truths[truth_field(text_of(rules, index))].append(index)
            with suppress(NotABound):
                for bound in bounds_of(rules, index):
                    if bound.operands:
                        self._computed[computed_field(bound.field)].append((index, bound))
        self._places: dict[str, tuple[str, str | None]] = {}
        for name, kind in rules.inputs.items():
            if kind.shape == "record":
                for part in kind.fields:
                    self._places[normalize_key(f"{part} of {name}")] = (name, part)
        self._places |= {normalize_key(name): (name, None) for name in rules.inputs}

    def bind(self, invariant: FieldInvariant, field: str) -> Binding | None:
        if field.startswith(HOLDS):
            claims = self._truths.get(field)
            if not claims:
                return None
            return TruthBinding(self._rules, invariant, claims)
        if field.startswith(COMPUTED):
            bounds = self._computed.get(field)
            if not bounds:
                return None
            return ComputedBinding(self._rules, invariant, bounds)
        place = self._places.get(normalize_key(field))
        if place is None:
            return None
        binding = InputBinding(self._rules, invariant, *place)
        return binding if binding.claims else None


def bind_invariants(
    rules: Rules, invariants: Iterable[Invariant], *, of_approval: bool = False
) -> list[Binding]:
    """Bind each invariant whose field the rules read.

    With `of_approval`, the rules are a tool's `approve_if`, and only the invariants on unapproved
    calls are bound. Without it, only the others are.
    """
    fields = _Fields(rules)
    found = []
    for invariant in invariants:
        if not isinstance(invariant, FieldInvariant):
            continue
        if invariant.field.startswith(UNAPPROVED) != of_approval:
            continue
        binding = fields.bind(invariant, invariant.field.removeprefix(UNAPPROVED))
        if binding is not None:
            found.append(binding)
    return found


def _bind_all(rules: Rules, obligations: Obligations, of_approval: bool) -> list[Binding]:
    return bind_invariants(rules, obligations.invariants, of_approval=of_approval)


bindings = cached_per_contract(_bind_all, lambda rules: rules.contract.text)
