"""A run's Python side of judging: its given values, its output type and its checks."""

import copy
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .._agents.calling import USER_ERRORS, within
from .._agents.output import OutputType
from .._contract import Invalid, Rules
from .._core.messages import Answered, Checked, Validated
from .._core.sampling import ClaimEvaluator, plan_for
from .._core.state import ClaimProgress, State
from .._models.checks import Check, Hidden
from .._models.errors import CheckpointError, OptionError, did_you_mean
from .._models.reports import CheckResult, ErrorInfo
from .._models.values import normalize_key, snapshot, writable
from .._models.verdicts import ClaimState
from .._support.numbers import in_full
from .._support.strict_json import same
from .._support.text import excerpt

Given = Mapping[str, Any]
Checks = Mapping[str, Check | Callable[[Any], Any]]

_MAX_MESSAGE = 4_000


def given_names(given: Given | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """All of the names, and those whose values are hidden."""
    if given is None:
        return (), ()
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise OptionError('given must map names to values, as in {"order": order}.')
    return tuple(given), tuple(name for name, value in given.items() if isinstance(value, Hidden))


def take_given(rules: Rules, state: State, given: Given) -> None:
    """Copy the values into the state. One that a restored state holds need not be given again."""
    for name, spelled in rules.given.items():
        if spelled not in given:
            continue
        hidden = name in rules.hidden
        value = rules.read(name, snapshot(given[spelled]._value if hidden else given[spelled]))
        if isinstance(value, Invalid):
            why = f"the contract reads it as {rules.inputs[name]}." if hidden else value.why
            raise OptionError(f"The given value {spelled!r} does not fit: {why}")
        if hidden:
            state.secrets[name] = value
        elif not same(state.given.setdefault(name, value), value):
            raise CheckpointError(f"The run was given another value for {spelled!r}.")
    state.hidden = sorted(rules.hidden)


def given_again(state: State, given: Given | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """`given_names` for a stored run, once the caller's are known to be its own."""
    names, hidden = given_names(given)
    had = {normalize_key(name): name for name in (*state.given, *state.hidden)}
    secret = set(map(normalize_key, hidden))
    for name in state.hidden:
        if normalize_key(name) not in secret:
            raise CheckpointError(
                f"The run had the hidden value {name!r}. Give it again, as Hidden."
            )
    for name in names:
        if had.pop(normalize_key(name), None) is None:
            raise CheckpointError(f"The run was given no value for {name!r}.")
    if len(secret) > len(state.hidden):
        raise CheckpointError("A value that the run has stored cannot be hidden now.")
    return (*names, *had.values()), hidden


def check_secrets(rules: Rules, state: State) -> None:
    """No digest of a hidden value is kept, so the passes that rest on it are judged again."""
    if not rules.hidden or not state.history:
        return
    last = state.history[-1]
    then = copy.copy(state)
    then.cycle = copy.copy(state.cycle)
    then.cycle.samples = last.samples
    evaluator = ClaimEvaluator(plan_for(rules), then)
    evaluator.read_answer(last)
    for index, claim in enumerate(rules.claims):
        passed = last.claim_states[claim.name] is ClaimState.STABLE_PASS
        if passed and not any(v.passed for v in evaluator.standing(index).verdicts[:1] or ()):
            raise CheckpointError("A hidden value is not the one that the run had.")


def check_checks(checks: Checks | None) -> dict[str, Check]:
    if checks is None:
        return {}
    if not isinstance(checks, Mapping) or not all(isinstance(n, str) and n.strip() for n in checks):
        raise OptionError('checks must map names to functions, as in {"the query runs": runs}.')
    return {writable(n): one if isinstance(one, Check) else Check(one) for n, one in checks.items()}


def output_type(kind: Any) -> OutputType | None:
    if kind is None:
        return None
    return _of_class(kind) if isinstance(kind, type) else OutputType(kind)


def implied_optional(kind: Any, supplied: Iterable[str]) -> list[str]:
    """The output type's optional fields. They say nothing of a probe or a given value."""
    output, taken = output_type(kind), set(map(normalize_key, supplied))
    paths = output.optional() if output else []
    return [path for path in paths if normalize_key(path.partition(".")[0]) not in taken]


_of_class = functools.lru_cache(64)(OutputType)


class Checker:
    """Validates each answer and calls the checks, for one run. It alone holds the typed object."""

    def __init__(self, rules: Rules, state: State, output: Any, checks: Checks | None) -> None:
        self._state = state
        self._type = output_type(output)
        self._checks = check_checks(checks)
        self._objects: dict[int, Any] = {}
        """By cycle: the last one that closed, and the one under way."""
        claim, schema = (self._type.claim, self._type.schema) if self._type else (None, None)
        names = [*filter(None, [claim]), *self._checks]
        if state.phase == "new" and not state.checks:
            _check_names(rules, names, self._type)
            state.checks = {name: ClaimProgress() for name in names}
            state.output_claim, state.output_schema = claim, schema
        elif (claim, schema) != (state.output_claim, state.output_schema):
            raise CheckpointError("Give the same output type as the run had, if it had one.")
        elif set(names) != state.checks.keys():
            had = ", ".join(repr(name) for name in state.checks if name != claim) or "none"
            raise CheckpointError(f"Give the same checks as the run had: {had}.")
        if state.history and state.history[-1].validated is not None:
            self._objects[len(state.history)] = self._restored()

    def _restored(self) -> Any:
        assert self._type is not None
        last = self._state.history[-1]
        # The output has the defaults that were made up then. The answer suits a type that converts.
        for data in self._state.output, last.answer:
            validated, made = self._type.validate(data)
            if same(validated.values, last.validated):
                return made
        raise CheckpointError("The output type no longer makes the object that the run judged.")

    def validate(self, answered: Answered) -> Answered:
        response, cycle = answered.response, self._state.cycle.number
        if self._type is None or response.declined:
            return answered
        if response.problem:
            return Answered(response, Validated(CheckResult(passed=False)))
        original = response._original.held
        validated, made = self._type.validate(response.claims if original is None else original)
        self._objects = {cycle - 1: self._objects.get(cycle - 1), cycle: made}
        return Answered(response, validated)

    @property
    def output(self) -> Any:
        """The object of the last cycle that closed."""
        history = self._state.history
        return (
            self._objects.get(len(history))
            if history and history[-1].validated is not None
            else None
        )

    async def run(self, name: str) -> Checked:
        check, cycle = self._checks[name], self._state.cycle
        try:
            # A copy, since what a check does to it must not change what the rules have passed.
            given = (
                copy.deepcopy(self._objects[cycle.number]) if self._type else in_full(cycle.answer)
            )
            return Checked(
                name,
                _result(name, await within(check.timeout, "The check", _guarded, check, given)),
            )
        except USER_ERRORS as error:
            return Checked(name, CheckResult(passed=False, error=ErrorInfo.of(error)))


async def _guarded(check: Check, given: Any) -> object:
    """What the check returns, or the text of an exception that is the agent's fault."""
    try:
        return await within(None, "", check.fn, given)
    except (ValueError, AssertionError) as error:
        return str(error) or False
    except check.fails_on as error:
        return f"{type(error).__name__}: {error}"


def _result(name: str, returned: object) -> CheckResult:
    if returned is True:
        return CheckResult(passed=True)
    if returned is not False and not isinstance(returned, str):
        what = "None" if returned is None else f"a value of type {type(returned).__name__}"
        raise TypeError(f"The check returned {what}. It must return True, False or a text.")
    text = excerpt(writable(returned or "").strip(), _MAX_MESSAGE)
    return CheckResult(passed=False, messages=[text or f"The check failed: {name}."])


def _check_names(rules: Rules, names: list[str], output: OutputType | None) -> None:
    if not names and not rules.claims:
        raise OptionError("Give a contract, an output type or checks: nothing would be checked.")
    taken = [claim.name for claim in rules.claims] if names else []
    for name in names:
        if name in taken or names.count(name) > 1:
            raise OptionError(f"The check {name!r} has the name of another claim.")
    for name in plan_for(rules).wanted if output else ():
        if output and (path := output.never_has(name, rules.inputs[name])):
            raise OptionError(f"The contract reads {path!r}, which the output type never has.")
    if output is None or (fields := output.fields()) is None:
        return
    for name in plan_for(rules).wanted:
        if normalize_key(name) not in map(normalize_key, fields):
            raise OptionError(
                f"The contract reads {name!r}, which is no field of the output type, no probe and "
                f"no given value.{did_you_mean(name, fields)}"
            )
