"""Turns a cycle's verdicts into evidence, by binding each invariant to the claims on its field."""

from collections.abc import Container, Iterator, Mapping
from itertools import islice, pairwise
from typing import Any

from liminate_coverage import Bound, Cardinality, Invariant, Membership

from .._contract import Invalid, Rules, cached_per_contract, fields_read, literals_of
from .._core.sampling import ClaimEvaluator
from .._core.state import State
from .._models.evidence import Findings
from .._models.values import normalize_key
from .._models.verdicts import ClaimState
from .evidence import Obligations, condition_of, witness_id
from .positions import Position, bound_position, count_position, member_position

_MAX_TRIES = 64


class InputBinding:
    """An invariant, the input that its field names, and the claims that read that input."""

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
        self.hidden = any(rules.hidden.intersection(rules.claims[i].inputs) for i in self.claims)

    def position(self, given: Any) -> Position | None:
        """Where the input's valid value falls; None if the invariant is not about such values."""
        value, invariant = self._pick(given), self.invariant
        if isinstance(invariant, Membership):
            if value is None or isinstance(value, list | dict):
                return None
            return member_position(
                invariant.comparison, _truth(value), self._members(invariant, given)
            )
        if isinstance(invariant, Cardinality) and isinstance(value, list):
            return count_position(len(value), invariant.value)
        if type(value) not in (int, float):
            return None
        if isinstance(invariant, Bound):
            return bound_position(invariant.comparison, value, invariant.value)
        return (
            count_position(int(value), invariant.value)
            if value >= 0 and value == int(value)
            else None
        )

    def refused_for_it(self, claim: int, values: Mapping[str, Any], extras: Any) -> bool:
        """Whether the claim fails on these values, and would pass on one that satisfies."""

        def passes(given: Any) -> bool:
            return self._rules.judge({**values, self.name: given}, [claim], extras)[0].passed

        given = values[self.name]
        tries = (self._in_place(given, other) for other in self._others(claim, values))
        valid = (other for other in tries if not isinstance(other, Invalid))
        satisfying = (other for other in valid if (at := self.position(other)) and at.satisfies)
        return not passes(given) and any(map(passes, islice(satisfying, _MAX_TRIES)))

    def _pick(self, given: Any) -> Any:
        return given if self._part is None or given is None else given.get(self._part)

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
        seen: list[Any] = [*own, *literals_of(self._rules, claim), *inputs]
        yield from (other for other in seen if isinstance(other, str | int | float))
        numbers = sorted({other for other in seen if type(other) in (int, float)})
        yield from (number + step for number in numbers for step in (-1, 1))
        yield from ((low + high) / 2 for low, high in pairwise(numbers))
        yield from (True, False, f"not {value}")


def _truth(value: Any) -> Any:
    return {"true": True, "false": False}.get(value.lower(), value) if type(value) is str else value


def bind_invariant(rules: Rules, invariant: Invariant) -> InputBinding | None:
    if not isinstance(invariant, Bound | Membership | Cardinality):
        return None
    places: dict[str, tuple[str, str | None]] = {
        normalize_key(f"{part} of {name}"): (name, part)
        for name, kind in rules.inputs.items()
        if kind.shape == "record"
        for part in kind.fields
    }
    places |= {normalize_key(name): (name, None) for name in rules.inputs}
    place = places.get(normalize_key(invariant.field))
    found = None if place is None else InputBinding(rules, invariant, *place)
    return found if found and found.claims else None


_STABLE = (ClaimState.STABLE_PASS, ClaimState.STABLE_FAIL)


def claim_evidence(
    obligations: Obligations,
    guarded: Container[str],
    rules: Rules,
    state: State,
    evaluator: ClaimEvaluator,
) -> Findings:
    """`guarded` holds the surfaces that take their evidence from a guard alone."""
    findings = Findings()
    witness = witness_id(state.contract.digest, state.run_id, state.cycle.number)
    for binding in bindings(rules, obligations):
        mode = state.mode_of(binding.name)
        # Where a hidden value falls, beside a limit, would tell of it.
        if mode is None or binding.invariant.effect in guarded or binding.hidden:
            continue
        for given in _valid_values(binding.name, evaluator):
            position = binding.position(given)
            if position is None or not (condition := condition_of(binding.invariant, position)):
                continue
            passed = _verdict(binding, position.satisfies, rules, state, evaluator)
            if passed is not None:
                key = (binding.invariant.id, mode, condition)
                obligations.note(findings, key, passed=passed, witness=witness)
    return findings


def _bind_all(rules: Rules, obligations: Obligations) -> list[InputBinding]:
    return [
        binding
        for invariant in obligations.invariants
        if (binding := bind_invariant(rules, invariant))
    ]


bindings = cached_per_contract(_bind_all, lambda rules: rules.contract.text)


def _valid_values(name: str, evaluator: ClaimEvaluator) -> list[Any]:
    if name in evaluator.series:
        return evaluator.series[name].distinct
    given = evaluator.given.get(name)
    return [] if given is None or isinstance(given, Invalid) else [given]


def _verdict(
    binding: InputBinding, satisfies: bool, rules: Rules, state: State, evaluator: ClaimEvaluator
) -> bool | None:
    """Whether the contract did as the invariant says; None where this cycle does not show."""
    progress = {index: state.progress[index] for index in binding.claims}
    if any(claim.state not in _STABLE for claim in progress.values()):
        return None
    failed = [index for index, claim in progress.items() if claim.passes < claim.samples]
    if not failed:
        return satisfies
    if satisfies or binding.name in rules.supplied:
        return None
    own = len(rules.claims) - len(state.handlers)
    refusing = (i for i in failed if i < own and progress[i].state is ClaimState.STABLE_FAIL)
    values = evaluator.given | evaluator.ground()
    return (
        any(binding.refused_for_it(index, values, evaluator.extras) for index in refusing) or None
    )
