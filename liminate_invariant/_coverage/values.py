"""Makes up values on which a contract's claims hold, with some of them fixed.

It searches among the constants that the claims are written with, and the judge decides. So what it
finds is right, but it may find nothing, as for a text that must match a pattern.
"""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date, timedelta
from itertools import islice, product
from typing import Any, NamedTuple

from .._contract import KEYS_ARE_KNOWN, Rules, fields_read, literals_of
from .._models.kinds import Kind
from .._models.values import normalize_key
from .._support.clock import utc_today

Path = tuple[str, ...]
"""An input, and the fields that lead down to one value in it."""
Values = dict[Path, Any]

MADE_UP = "made-up"
_MAX_JUDGED = 3_000
_MAX_ITEMS = 30


class NoCase(Exception):
    """Its text says why an invariant cannot be exercised."""


def path_of(field: str) -> Path:
    """`total of order` is `("order", "total")`."""
    return tuple(normalize_key(part) for part in reversed(field.split(" of ")))


def nested(values: Values) -> dict[str, Any]:
    whole: dict[str, Any] = {}
    for path, value in values.items():
        place = whole
        for part in path[:-1]:
            if not isinstance(place.get(part), dict):
                place[part] = {}
            place = place[part]
        place[path[-1]] = value
    return whole


class _Part(NamedTuple):
    """Claims that share inputs with each other, and with no other claim."""

    claims: list[int]
    paths: list[Path]


class ValueFinder:
    def __init__(self, rules: Rules | None) -> None:
        self._rules = rules
        self.kinds: dict[Path, Kind] = {}
        self._readers: list[list[Path]] = []
        """For each claim, the values that it reads."""
        self._literals: dict[Path, list[Any]] = {}
        """For each value, the numbers and texts in the claims that read it."""
        self._part_of: dict[str, _Part] = {}
        """By input."""
        self._usual: Values = {}
        """The values that pass the claims when no value is fixed."""
        self._unsolved: list[tuple[_Part, NoCase | None]] = []
        """The parts that have no such values, each with any error that ended its search."""
        if rules is None:
            return
        for index, claim in enumerate(rules.claims):
            fields = set(map(normalize_key, fields_read(rules, index)))
            leaves: dict[Path, Kind] = {}
            for name in claim.inputs:
                leaves.update(_leaves((normalize_key(name),), rules.inputs[name]))
            self.kinds |= leaves
            read = [path for path in leaves if fields.issuperset(path[1:])]
            self._readers.append(read)
            literals = literals_of(rules, index)
            for path in read:
                self._literals.setdefault(path, []).extend(literals)
        for part in _parts(rules):
            self._part_of |= {path[0]: part for path in part.paths}
            try:
                found = self._search(part, {})
            except NoCase as why:
                self._unsolved.append((part, why))
                continue
            if found is None:
                self._unsolved.append((part, None))
            else:
                self._usual |= found

    def constants(self, path: Path) -> list[Any]:
        """The constants in the claims that read a value."""
        found: list[Any] = []
        for literal in self._literals.get(path, ()):
            if isinstance(literal, str):
                found.append({"true": True, "false": False}.get(literal, literal))
            else:
                found.append(as_plain_number(literal))
        return distinct(found)

    def candidates(self, path: Path, beside: Iterable[Any] = ()) -> list[Any]:
        kind = self.kinds.get(path, Kind("any"))
        return _candidates(kind, [*self.constants(path), *beside], utc_today())

    def find(self, fixed: Mapping[Path, Any]) -> Values | None:
        """Values for all inputs. Only the parts that read a fixed value are searched again."""
        touched = self._parts_reading(path[0] for path in fixed)
        for part, why in self._unsolved:
            if part not in touched:
                if why is not None:
                    raise NoCase(str(why))
                return None
        values: Values = {}
        for part in touched:
            found = self._search(part, fixed)
            if found is None:
                return None
            values |= found
        # The values that the case is about come first, since a witness shows only the first few.
        values |= fixed
        return values | self._usual | values

    def reads_all(self, answer: Mapping[str, Any]) -> bool:
        """Whether each of the answer's keys is an input."""
        return answer.keys() <= self._part_of.keys()

    def accepts_change(self, accepted: Mapping[str, Any], answer: Mapping[str, Any]) -> bool:
        """Whether the claims hold on an answer, given that they hold on `accepted`."""
        changed = accepted.keys() ^ answer.keys()
        for name, value in answer.items():
            earlier = accepted.get(name)
            if value is not earlier and repr(value) != repr(earlier):
                changed.add(name)
        for part in self._parts_reading(sorted(changed)):
            values = {path[:1]: answer[path[0]] for path in part.paths if path[0] in answer}
            if self._broken(values, part.claims) is not None:
                return False
        return True

    def _parts_reading(self, names: Iterable[str]) -> list[_Part]:
        parts = [self._part_of[name] for name in names if name in self._part_of]
        return list({part.claims[0]: part for part in parts}.values())

    def _search(self, part: _Part, fixed: Mapping[Path, Any]) -> Values | None:
        """A part's values, by backtracking. Small ones come first, to stay under limits."""

        def reads_none_fixed(index: int) -> bool:
            return fixed.keys().isdisjoint(self._readers[index])

        # The claims on the fixed values come first, so that a hopeless one ends the search at once.
        claims = sorted(part.claims, key=reads_none_fixed)
        read: list[Path] = []
        for index in claims:
            read += self._readers[index]
        free = [path for path in dict.fromkeys([*read, *part.paths]) if path not in fixed]
        choices = [self.candidates(path, fixed.values()) for path in free]
        values = {path: some[0] for path, some in zip(free, choices, strict=True)}
        values.update(fixed)
        # The first choices often hold, and all claims together are judged far sooner than each.
        if self._broken(values, claims) is None:
            return values
        due: dict[int, list[int]] = {}
        for index in claims:
            depths = (free.index(path) + 1 for path in self._readers[index] if path in free)
            due.setdefault(max(depths, default=0), []).append(index)
        budget = iter(range(_MAX_JUDGED))

        def conflict(depth: int) -> set[Path] | None:
            """None once all claims hold; else the values of which one would have to change."""
            if next(budget, None) is None:
                raise NoCase("the search for values that the rules accept took too long")
            broken = self._broken(values, due.get(depth, []))
            if broken is not None:
                return set(self._readers[broken])
            if depth == len(free):
                return None
            path = free[depth]
            blamed: set[Path] = set()
            for choice in choices[depth]:
                values[path] = choice
                found = conflict(depth + 1)
                if found is None or path not in found:
                    return found
                blamed |= found
            return blamed - {path}

        if conflict(0) is None:
            return values
        return None

    def _broken(self, values: Values, claims: list[int]) -> int | None:
        """The first of the claims that fails on these values, if any does."""
        if not claims or self._rules is None:
            return None
        read, extras = self._rules.read_answer(nested(values), typed=KEYS_ARE_KNOWN)
        for claim, verdict in zip(claims, self._rules.judge(read, claims, extras), strict=True):
            if not verdict.passed:
                return claim
        return None


def _parts(rules: Rules) -> Iterator[_Part]:
    readers: dict[str, list[int]] = {}
    for index, claim in enumerate(rules.claims):
        for name in claim.inputs:
            readers.setdefault(name, []).append(index)
    placed: set[int] = set()
    for first in range(len(rules.claims)):
        if first in placed:
            continue
        placed.add(first)
        claims = [first]
        paths: list[Path] = []
        for index in claims:  # The list grows while it is read.
            for name in rules.claims[index].inputs:
                if name not in readers:
                    continue
                paths += [path for path, _ in _leaves((normalize_key(name),), rules.inputs[name])]
                joined = [other for other in readers.pop(name) if other not in placed]
                placed.update(joined)
                claims += joined
        yield _Part(sorted(claims), paths)


def _leaves(path: Path, kind: Kind) -> Iterator[tuple[Path, Kind]]:
    if kind.shape == "record" and kind.fields:
        for name, part in kind.fields.items():
            yield from _leaves((*path, normalize_key(name)), part)
    else:
        yield path, kind


def _candidates(kind: Kind, seen: list[Any], today: date) -> list[Any]:
    near = {0, 1, 10**6}
    for constant in seen:
        if type(constant) in (int, float):
            near.update(constant + step for step in (0, 1, -1))
    numbers = sorted(near, key=lambda number: (number < 0, abs(number)))
    texts = [text for text in seen if isinstance(text, str | bool)]
    texts += [MADE_UP, True, False]
    days = [(today + timedelta(offset)).isoformat() for offset in (0, 1, -1, 400, -400)]
    found: list[Any]
    match kind.shape:
        case "number":
            found = numbers
        case "text":
            found = texts
        case "date":
            found = days
        case "time":
            found = [f"{day}T00:00:00Z" for day in days]
        case "record":
            parts = [_candidates(part, seen, today) for part in kind.fields.values()]
            rows = islice(product(*parts), _MAX_ITEMS**2)
            found = [dict(zip(kind.fields, row, strict=True)) for row in rows]
        case "list":
            items = _candidates(kind.item, seen, today)
            found = []
            for length in numbers:
                if type(length) is int and 1 <= length <= _MAX_ITEMS:
                    found += [[item] * length for item in items]
            found += [[], items]
        case _:
            found = [*numbers, *texts]
    found = distinct(found)
    if kind.optional:
        found.append(None)
    return found


def as_plain_number(number: Any) -> float:
    """An `int` if the number is whole, and otherwise a `float`."""
    if number == int(number):
        return int(number)
    return float(number)


def distinct(values: list[Any]) -> list[Any]:
    """Without repeats, and with `True` kept apart from 1."""
    return list({repr(value): value for value in values}.values())
