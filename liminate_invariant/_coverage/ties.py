"""Ties an invariant to the input that its field names, and to the claims that read it."""

from collections.abc import Iterator, Mapping
from itertools import islice, pairwise
from typing import Any

from liminate_coverage import Bound, Cardinality, Invariant, Membership

from .._contract import Invalid, Rules, fields_read, mentioned
from .._models.values import fold
from .cases import Case, bound_case, count_case, member_case

_MAX_TRIES = 64


class Tie:
    def __init__(
        self, rules: Rules, invariant: Bound | Membership | Cardinality, name: str, part: str | None
    ) -> None:
        self._rules = rules
        self._part = part
        self.invariant = invariant
        self.name = name
        self.claims = [
            index
            for index, claim in enumerate(rules.claims)
            if name in claim.inputs and (part is None or part in fields_read(rules, index))
        ]

    def case(self, given: Any) -> Case | None:
        """Where the input's valid value falls; None if the invariant is not about such values."""
        value, invariant = self._pick(given), self.invariant
        if isinstance(invariant, Membership):
            if isinstance(value, list | dict):
                return None
            return member_case(invariant.comparison, _truth(value), self._members(invariant, given))
        if isinstance(invariant, Cardinality) and isinstance(value, list):
            return count_case(invariant, len(value))
        if type(value) not in (int, float):
            return None
        if isinstance(invariant, Bound):
            return bound_case(invariant, value, invariant.value)
        return count_case(invariant, int(value)) if value >= 0 and value == int(value) else None

    def refused_for_it(self, claim: int, values: Mapping[str, Any], shadows: Any) -> bool:
        """Whether the claim fails on these values, and would pass on one that satisfies."""

        def passes(given: Any) -> bool:
            return self._rules.judge({**values, self.name: given}, [claim], shadows)[0].passed

        given = values[self.name]
        tries = (self._in_place(given, other) for other in self._others(claim, values))
        valid = (other for other in tries if not isinstance(other, Invalid))
        satisfying = (other for other in valid if (case := self.case(other)) and case.satisfies)
        return not passes(given) and any(map(passes, islice(satisfying, _MAX_TRIES)))

    def _pick(self, given: Any) -> Any:
        return given if self._part is None else given[self._part]

    def _in_place(self, given: Any, value: Any) -> Any:
        return self._rules.read(self.name, {**given, self._part: value} if self._part else value)

    def _members(self, invariant: Membership, given: Any) -> Iterator[Any]:
        # Read as the contract reads the input, so that 200 is the "200" that was judged.
        for member in invariant.values:
            read = self._in_place(given, member)
            yield _truth(member if isinstance(read, Invalid) else self._pick(read))

    def _others(self, claim: int, values: Mapping[str, Any]) -> Iterator[Any]:
        """Values that might pass: those at and between the limits in sight."""
        value, invariant = self._pick(values[self.name]), self.invariant
        if isinstance(value, list) and isinstance(invariant, Cardinality):
            yield from (value[:length] for length in range(invariant.value, -1, -1))
            return
        own = list(invariant.values) if isinstance(invariant, Membership) else [invariant.value]
        inputs = [values.get(name) for name in self._rules.claims[claim].inputs]
        seen: list[Any] = [*own, *mentioned(self._rules, claim), *inputs]
        yield from (other for other in seen if isinstance(other, str | int | float))
        numbers = sorted({other for other in seen if type(other) in (int, float)})
        yield from (number + step for number in numbers for step in (-1, 1))
        yield from ((low + high) / 2 for low, high in pairwise(numbers))
        yield from (True, False, f"not {value}")


def _truth(value: Any) -> Any:
    return {"true": True, "false": False}.get(value.lower(), value) if type(value) is str else value


def tie(rules: Rules, invariant: Invariant) -> Tie | None:
    if not isinstance(invariant, Bound | Membership | Cardinality):
        return None
    places: dict[str, tuple[str, str | None]] = {
        fold(f"{part} of {name}"): (name, part)
        for name, kind in rules.inputs.items()
        if kind.shape == "record"
        for part in kind.fields
    }
    places |= {fold(name): (name, None) for name in rules.inputs}
    place = places.get(fold(invariant.field))
    found = None if place is None else Tie(rules, invariant, *place)
    return found if found and found.claims else None
