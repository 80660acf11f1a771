"""A run's Python side of judging: its output type and its checks."""

import copy
import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from .._agents.calling import USER_ERRORS
from .._agents.output import OutputType
from .._contract import Rules, unknown_key_sentence
from .._core.fingerprint import refusal
from .._core.messages import AgentReply, Answered, Checked, Judged, Recall, RunCheck, Validated
from .._core.plan import plan_for
from .._core.state import NOT_JUDGED, CheckingSlot, State
from .._models.checks import Check
from .._models.errors import CheckpointError, OptionError, did_you_mean
from .._models.reports import CheckResult, ErrorInfo
from .._models.values import is_masked, normalize_key, writable
from .._models.verdicts import ClaimState
from .._support.numbers import in_full
from .._support.strict_json import same
from .._support.text import excerpt
from .._support.timeouts import within

_MAX_MESSAGE = 4_000


def output_type(kind: Any) -> OutputType | None:
    if kind is None:
        return None
    if isinstance(kind, type):
        return _of_class(kind)
    return OutputType(kind)


_of_class = functools.lru_cache(64)(OutputType)


class Checker:
    """Validates each answer and calls the checks, for one run. It alone holds the typed object."""

    def __init__(self, output: Any, checks: Mapping[str, Check | Callable[[Any], Any]]) -> None:
        self.type = output_type(output)
        self._checks: dict[str, Check] = {}
        for name, check in checks.items():
            if not isinstance(check, Check):
                check = Check(check)
            self._checks[writable(name)] = check
        self.claims = list(self._checks)
        if self.type is not None:
            self.claims.insert(0, self.type.claim)
        self._objects: dict[int, tuple[Validated, Any]] = {}
        """By cycle: the last one that closed, and the one under way."""

    def slot(self) -> CheckingSlot:
        """For a new run's state."""
        progress = dict.fromkeys(self.claims, NOT_JUDGED)
        if self.type is None:
            return CheckingSlot(progress)
        return CheckingSlot(progress, self.type.claim, self.type.schema)

    def implied_optional(self, supplied: Iterable[str]) -> list[str]:
        """The output type's optional fields. They say nothing of a probe or a given value."""
        if self.type is None:
            return []
        taken = set(map(normalize_key, supplied))
        paths = self.type.optional()
        return [path for path in paths if normalize_key(path.partition(".")[0]) not in taken]

    def check_names(self, rules: Rules) -> None:
        if not self.claims:
            if not rules.claims:
                raise OptionError(
                    "Give a contract, an output type or checks: nothing would be checked."
                )
            return
        taken = {claim.name for claim in rules.claims}
        for name in self.claims:
            if name in taken:
                raise OptionError(f"The check {name!r} has the name of another claim.")
            taken.add(name)
        if self.type is not None:
            _check_fields(rules, self.type)

    def validate(self, response: AgentReply, cycle: int, rules: Rules) -> Answered:
        if self.type is None or response.declined:
            return Answered(response)
        if response.problem:
            return Answered(response, Validated(CheckResult(passed=False)))
        answer = response.claims if response.original is None else response.original
        validated, made = self.type.validate(answer)
        if validated.omissions:
            doubt = self._doubt_of_defaults(validated, rules)
            if doubt:
                validated = Validated(CheckResult(passed=False, messages=[doubt]))
                made = None
        self._keep(cycle, validated, made)
        return Answered(response, validated)

    def _doubt_of_defaults(self, validated: Validated, rules: Rules) -> str | None:
        """Why an answer that uses defaults and has an unknown key is invalid, or None if it is not.

        A default must not stand in for a value that was given under the wrong key. The judge sees
        to that for the values that rules read, which leaves two cases. One is a run with checks,
        since a check may read any field. The other is an answer that no rule reads, and that gives
        none of the fields.
        """
        assert validated.omissions is not None
        left_out = validated.omissions.left_out
        supplied = set(map(normalize_key, rules.supplied))
        unknown = validated.omissions.unknown_keys
        unknown = [path for path in unknown if normalize_key(str(path[0])) not in supplied]
        gives_nothing = all([name] in left_out for name in validated.values or ())
        is_unread = not plan_for(rules).wanted
        if not left_out or not unknown:
            return None
        if not self._checks and not (is_unread and gives_nothing):
            return None
        return unknown_key_sentence(_dotted(left_out), _dotted(unknown), null_allowed=False)

    def recall(self, command: Recall, rules: Rules) -> Answered:
        """Validate an earlier answer, reusing the object judged then if the type still makes it."""
        judged = command.judged
        remade = self._remake(judged)
        if remade is not None:
            # The stored output no longer shows which of its values were defaults.
            return Answered(command.response, replace(remade, omissions=judged.omissions))
        return self.validate(command.response, judged.cycle, rules)

    def object_of(self, judged: Judged) -> Any:
        """The typed output, made again if this process has not made it."""
        if not self._holds(judged) and self._remake(judged) is None:
            raise CheckpointError("The output type no longer makes the object that the run judged.")
        _, made = self._objects[judged.cycle]
        return made

    def _holds(self, judged: Judged) -> bool:
        """Whether this process has the object for this very answer.

        The cycle's number is not enough: another process may have redone that cycle with another
        answer.
        """
        if judged.cycle not in self._objects:
            return False
        validated, _ = self._objects[judged.cycle]
        return validated.values is judged.validated or same(validated.values, judged.validated)

    def last_output(self, state: State) -> Any:
        """The typed output of the last cycle that closed under this type, if it was valid."""
        if len(state.history) < state.judged_from or state.history[-1].validated is None:
            return None
        last = state.history[-1]
        judged = Judged(last.cycle, last.answer, last.validated, state.checking.output)
        if self._holds(judged) or not is_masked(last.validated):
            return self.object_of(judged)
        if _has_passed(state):
            raise CheckpointError(
                "The answer held a secret and was stored masked, so its output cannot be made "
                "again. To ask the agent for it, resume with accept_changes."
            )
        return None

    async def confirm_pass(self, state: State) -> None:
        """Refuse to hand back a stored pass that today's checks do not give.

        A function's code does not show all that it depends on, so only calling it can tell.
        """
        if not self._checks or len(state.history) < state.judged_from or not _has_passed(state):
            return
        last = state.history[-1]
        if is_masked(last.answer):
            return  # A check would not get the answer that it passed.
        judged = Judged(last.cycle, last.answer, last.validated, state.checking.output)
        differences = []
        for name in self._checks:
            checked = await self.run(RunCheck(name, judged, None))
            if not checked.result.passed:
                differences.append(f"The check {name!r} no longer passes the run's answer.")
        if differences:
            raise refusal(differences)

    def _remake(self, judged: Judged) -> Validated | None:
        if self.type is None or judged.validated is None:
            return None
        # The output has the defaults that were made up then. The answer suits a type that converts.
        for data in judged.output, judged.answer:
            validated, made = self.type.validate(data)
            if same(validated.values, judged.validated):
                self._keep(judged.cycle, validated, made)
                return validated
        return None

    def _keep(self, cycle: int, validated: Validated, made: object) -> None:
        self._objects.pop(cycle - 2, None)
        self._objects[cycle] = validated, made

    async def run(self, command: RunCheck) -> Checked:
        name = command.name
        check = self._checks[name]
        try:
            if self.type is None:
                given = in_full(command.judged.answer)
                if command.calls is not None:
                    given = {**given, "calls": copy.deepcopy(command.calls)}
            else:
                # A copy, since what a check does to it must not change what the rules have passed.
                given = copy.deepcopy(self.object_of(command.judged))
            returned = await within(check.timeout, "The check", _call_check, check, given)
            return Checked(name, _result(name, returned))
        except USER_ERRORS as error:
            return Checked(name, CheckResult(passed=False, error=ErrorInfo.of(error)))


def _has_passed(state: State) -> bool:
    """Whether a resume would end this run as converged, and judge nothing again."""
    is_final = state.cycle.progress_before is None and not (state.cut_off or state.waiting)
    all_pass = all(one.state is ClaimState.STABLE_PASS for one in state.all_progress)
    return is_final and all_pass and not state.cycle.findings.failures


def _dotted(paths: list[list[str | int]]) -> str:
    return ", ".join(excerpt(".".join(map(str, path)), 80) for path in paths[:3])


async def _call_check(check: Check, given: Any) -> object:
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


def _check_fields(rules: Rules, output: OutputType) -> None:
    wanted = plan_for(rules).wanted
    for name in wanted:
        path = output.never_has(name, rules.inputs[name])
        if path:
            raise OptionError(f"The contract reads {path!r}, which the output type never has.")
    fields = output.fields()
    if fields is None:
        return
    for name in wanted:
        if normalize_key(name) not in map(normalize_key, fields):
            raise OptionError(
                f"The contract reads {name!r}, which is no field of the output type, no probe and "
                f"no given value.{did_you_mean(name, fields)}"
            )
