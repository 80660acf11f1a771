"""Judges the claims on a cycle's samples, and says which probes must be sampled again."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple, cast

from .._contract import (
    KEYS_ARE_KNOWN,
    NO_EXTRAS,
    PASSED,
    ClaimVerdict,
    Invalid,
    Rules,
)
from .._models.reports import CycleReport, ErrorInfo, Omissions, Sample
from .._models.values import is_past_limit
from .._models.verdicts import Cause, ClaimState
from .calls import read_lists, read_standing_lists
from .plan import ProbePlan
from .stalls import fingerprint, repetition
from .state import Cycle, State

# It has a space, so that no exception that a probe might raise has this name.
INVALID_VALUE = "invalid value"
# Any other error, such as a command that cannot start, says nothing of the agent's work.
_RAN = ("ProbeError", "TimeoutError")


class ProbeSamples:
    """One probe's samples in one cycle."""

    def __init__(self, name: str, rules: Rules) -> None:
        self.name = name
        self._rules = rules
        self.just_failed = False
        self.errors = 0
        self.samples: list[Sample] = []
        self.distinct: list[Any] = []
        self._places: dict[Hashable, int] = {}
        self.vetoes: dict[int, str] = {}
        """Why no claim may pass on a value, by its place in `distinct`."""
        self.keys: list[int] = []
        """Per usable sample, its value's place in `distinct`: equal values are judged once."""
        self.broken: str | None = None
        """Why this probe is not called again in this cycle."""
        self.fault: str | None = None
        """The same with its output, if it ran and found nothing fit to be measured."""
        self.waiting: str | None = None
        """The same, where its ground is not there yet."""

    def add(self, sample: Sample) -> Sample:
        """Take a sample in, and return it as it should be recorded."""
        if sample.error is not None and sample.error.type != INVALID_VALUE:
            if self.just_failed:
                self.broken = f"The probe {self.name} failed twice: {sample.error}"
                if sample.error.type in _RAN:
                    self.fault = f"{sample.error.message}\n{sample.detail or ''}".strip()
            self.just_failed = True
            self.errors += 1
            return sample
        self.just_failed = False
        if sample.pending:
            self.waiting = f"The probe {self.name} is pending. {sample.detail or ''}".strip()
            return sample
        value = self._rules.read(self.name, sample.value)
        if isinstance(value, Invalid):
            self.broken = f"The probe {self.name} gave an invalid value: {value.why}"
            if not is_past_limit(sample.value):
                self.fault = f"{value.why}\n{sample.detail or ''}".strip()
            error = ErrorInfo(type=INVALID_VALUE, message=value.why)
            return sample.model_copy(update={"error": error})
        key = self._places.setdefault(_frozen(value), len(self.distinct))
        self.keys.append(key)
        if key == len(self.distinct):
            self.distinct.append(value)
        if sample.veto:
            self.vetoes[key] = sample.veto
        self.samples.append(sample)
        return sample

    def __len__(self) -> int:
        return len(self.keys)

    def place(self, row: int) -> int:
        """Which sample stands in a row of pairs: a probe with fewer repeats its last."""
        return min(row, len(self.keys) - 1)

    @property
    def last(self) -> Any:
        return self.distinct[self.keys[-1]]

    def flipped(self) -> list[str]:
        """The parts that failed in some samples and not in others."""
        failing = [set(sample.failing) for sample in self.samples]
        if not failing:
            return []
        return sorted(set.union(*failing) - set.intersection(*failing))


def _frozen(value: Any) -> Hashable:
    """JSON data as a key of a dict, in which `true` is not 1."""
    if isinstance(value, dict):
        return frozenset(zip(value, map(_frozen, value.values()), strict=True))
    if isinstance(value, list):
        return tuple(map(_frozen, value))
    if isinstance(value, bool):
        return bool, value
    return cast(Hashable, value)


class Standing(NamedTuple):
    """A claim, on the samples so far."""

    state: ClaimState
    verdicts: Sequence[ClaimVerdict]
    short: Sequence[str] = ()
    """The probes that owe it samples."""
    why: str | None = None
    """What stopped the sampling."""
    cause: Cause = Cause.PROBE_ERROR
    """What `why` comes down to."""


_NO_VALUE = ClaimVerdict(False, "PROBE_ERROR", "The probe raised or timed out.", {}, {})
"""A call that gives no value counts against a claim that passes in the other calls."""
PASSES = Standing(ClaimState.STABLE_PASS, (PASSED,))


def _not_judged(verdict: ClaimVerdict) -> Standing:
    return Standing(ClaimState.UNKNOWN, (), why=verdict.message, cause=Cause.TOO_MUCH_WORK)


_SCALARS = frozenset((int, float, str))
_NO_VALUES = frozenset((Invalid, type(None)))


_Failures = dict[int, ClaimVerdict]
"""The failing verdicts, by claim index."""


class _Rows(NamedTuple):
    """The paired samples of some probes, as every claim that reads just those sees them."""

    failures: list[_Failures]
    """One for each row of paired samples."""
    claims: int
    short: list[str]
    tolerated: int
    stopped: tuple[ClaimState, str] | None
    rated: dict[str, int]
    """How many samples each probe with a `pass_rate` has."""
    unsteady: bool
    """Whether one of the other probes varies, whose failures are not to be tolerated."""
    errors: int
    """How many calls of the other probes gave no value, apart from a baseline's."""


def _why_stopped(probes: list[ProbeSamples]) -> tuple[ClaimState, str] | None:
    for series in probes:
        if series.broken:
            return ClaimState.UNKNOWN, series.broken
    for series in probes:
        if series.waiting:
            return ClaimState.PENDING, series.waiting
    return None


def judged_answer(cycle: Cycle | CycleReport) -> tuple[dict[str, Any], Omissions | None]:
    """The answer as the rules read it, and its omissions if an output type has validated it."""
    if cycle.validated is None:
        return cycle.answer, None
    return cycle.validated, cycle.omissions or KEYS_ARE_KNOWN


class ClaimEvaluator:
    """Judges one cycle's claims. It is derived from the state, so it is never stored.

    The evaluator of the `last` cycle only saves work.
    """

    def __init__(self, plan: ProbePlan, state: State, last: "ClaimEvaluator | None" = None) -> None:
        self._plan = plan
        self._state = state
        self._specs = state.sampling.probes
        self._failures: dict[tuple[str, ...], dict[tuple[int, ...], _Failures]] = {}
        """By group of probes, and then by the places of the values that were judged."""
        self._paired: dict[tuple[str, ...], list[_Failures]] = {}
        """By group, the rows in which each probe has its own sample. No new sample alters them."""
        self._settled: dict[int, list[ClaimVerdict]] = {}
        """By claim, its verdicts in those rows."""
        self._rows: dict[tuple[tuple[str, ...], bool], _Rows] = {}
        self._may_want = {name: set(claims) for name, claims in plan.readers.items()}
        """For each probe, the claims that may still need another sample of it."""
        self.given: dict[str, Any] = {}
        """The inputs that no probe measures: the agent's, and the caller's."""
        self.extras = NO_EXTRAS
        self._doubts: dict[str, str] = {}
        """Why a list of calls is not known, by its name."""
        self._standing_lists: dict[str, tuple[Any, str]] = {}
        self._last = last.on_answer(plan) if last else None
        self.series: dict[str, ProbeSamples] = {}
        for name in self._specs:
            series = self.series[name] = ProbeSamples(name, plan.rules)
            for sample in state.cycle.samples.get(name, ()):
                series.add(sample)
        if state.phase not in ("new", "baseline", "asking"):
            self.read_answer(state.cycle)

    def add(self, probe: str, sample: Sample) -> Sample:
        """Take a sample in, and return it as it should be recorded."""
        for group in self._plan.groups_of[probe]:
            self._rows.pop((group, False), None)
            self._rows.pop((group, True), None)
            for name in group:
                self._may_want[name].update(self._plan.groups[group])
            if sample.veto:
                # An earlier sample of the same value may have been judged without it.
                self._failures.pop(group, None)
                self._paired.pop(group, None)
                self._settled.clear()
        return self.series[probe].add(sample)

    def read_answer(self, cycle: Cycle | CycleReport) -> None:
        answer, typed = judged_answer(cycle)
        whole = not (cycle.problem or cycle.declined)
        for member in cycle.members.values():
            whole = whole and not member.problem
        self.given, self.extras = self._plan.rules.read_answer(answer, whole=whole, typed=typed)
        if self._plan.rules.given:
            self.given |= self._state.trusted.given | self._state.trusted.secrets
        if self._state.guard:
            lists, self._doubts = read_lists(self._plan.rules, self._state)
            self.given |= lists
            if lists:
                self._standing_lists = read_standing_lists(self._plan.rules, self._state)

    def ground(self) -> dict[str, Any]:
        ground = {}
        for name, series in self.series.items():
            if series:
                ground[name] = series.last
        return ground

    def values(self) -> dict[str, Any]:
        """The valid inputs that may be shown."""
        values = self.given | self.ground()
        for name in self._state.trusted.hidden:
            values.pop(name, None)
        if _NO_VALUES.isdisjoint(map(type, values.values())):
            return values
        return {name: value for name, value in values.items() if type(value) not in _NO_VALUES}

    def owes(self, probe: str) -> bool:
        """Whether the probe is to be sampled again, on the samples so far."""
        series = self.series[probe]
        if series.broken or series.waiting:
            return False
        if self._state.phase == "asking":
            spec = self._specs[probe]
            early = spec.independent and not spec.takes_answer and not spec.after
            return early and len(series) < self.quota(probe)
        claims = self._may_want[probe]
        while claims:
            index = claims.pop()
            if probe in self.standing(index).short:
                claims.add(index)
                return True
        return False

    def series_of(self, index: int) -> list[ProbeSamples]:
        return [self.series[name] for name in self._plan.probes_of[index]]

    def reads_any(self, index: int, probes: list[str]) -> bool:
        return not set(probes).isdisjoint(self._plan.probes_of[index])

    def standings(self) -> dict[int, Standing]:
        """By claim, in order. A claim that reads no probe and passes is left out."""
        indexes: Iterable[int] = range(len(self._plan.names))
        if () in self._plan.groups and not self._doubts:
            indexes = sorted([*self._judge((), ()), *self._plan.sampled])
        standings = {}
        for index in indexes:
            standing = self.standing(index)
            if standing is not PASSES:
                standings[index] = standing
        return standings

    def standing(self, index: int) -> Standing:
        if self._doubts:
            for name in self._plan.rules.claims[index].inputs:
                why = self._doubts.get(name)
                if why:
                    return Standing(ClaimState.UNKNOWN, (), why=why, cause=Cause.UNKNOWN_CALL)
        probes = self._plan.probes_of[index]
        if not probes:
            verdict = self._judge(probes, ()).get(index)
            if verdict is None:
                return PASSES
            if verdict.past_limit:
                return _not_judged(verdict)
            return Standing(ClaimState.STABLE_FAIL, (verdict,))
        progress = self._state.progress[index]
        standing = self._weigh(index, confirm=progress.was_flaky)
        if standing.state is ClaimState.STABLE_FAIL and not progress.was_flaky:
            course = [*progress.failed_on, self.fingerprint(index, standing)]
            if repetition(course, self._state.policy) in (Cause.STALLED, Cause.OSCILLATING):
                return self._weigh(index, confirm=True)
        return standing

    def fingerprint(self, index: int, standing: Standing) -> str:
        """Identifies the failure of a claim that fails in every sample, or has a broken probe."""
        series = self.series_of(index)
        if standing.state is ClaimState.UNKNOWN:
            return fingerprint(None, [one.fault for one in series if one.fault])
        details: list[str] = []
        for one in series:
            if one.samples:
                first = one.samples[0]
                details += [first.detail or "", *first.failing]
        return fingerprint(standing.verdicts[0].values, details)

    def mendable(self, index: int) -> list[ProbeSamples]:
        """The claim's probes that gave no value, if the agent's work may be the cause for all."""
        broken = [series for series in self.series_of(index) if series.broken]
        for series in broken:
            spec = self._specs[series.name]
            if spec.folder is None or spec.independent or not series.fault:
                return []
        return broken

    def _weigh(self, index: int, *, confirm: bool) -> Standing:
        probes = self._plan.probes_of[index]
        rows = self._rows.get((probes, confirm)) or self._line_up(probes, confirm=confirm)
        verdicts = self._verdicts_in(rows, index)
        earlier = self._state.cycle.failed_earlier.get(index)
        if earlier is not None and PASSED in verdicts:
            verdicts.append(earlier)
        if rows.stopped:
            state, why = rows.stopped
            return Standing(state, verdicts, why=why)
        # Passes are all one object, which makes them quick to count.
        passes = verdicts.count(PASSED)
        if passes < len(verdicts):
            for verdict in verdicts:
                if verdict.past_limit:
                    return _not_judged(verdict)
        if passes:
            verdicts += [_NO_VALUE] * rows.errors
        if passes and rows.rated:
            return self._test(rows, verdicts, passes)
        if passes and len(verdicts) - passes > rows.tolerated:
            return Standing(ClaimState.FLAKY, verdicts)
        if rows.short:
            return Standing(ClaimState.UNKNOWN, verdicts, rows.short)
        if passes:
            return Standing(ClaimState.STABLE_PASS, verdicts)
        if self._would_pass_if_steady(index):
            return Standing(ClaimState.FLAKY, verdicts)
        return Standing(ClaimState.STABLE_FAIL, verdicts)

    def _verdicts_in(self, rows: _Rows, index: int) -> list[ClaimVerdict]:
        """The claim's verdict in each row, as a new list."""
        paired = len(self._paired[self._plan.probes_of[index]])
        settled = self._settled.setdefault(index, [])
        settled += [row.get(index, PASSED) for row in rows.failures[len(settled) : paired]]
        return settled + [row.get(index, PASSED) for row in rows.failures[paired:]]

    def _would_pass_if_steady(self, index: int) -> bool:
        """For a probe that repeats its parts by itself, and so shows them flip in one sample."""
        rules = self._plan.rules
        steady = {}
        for series in self.series_of(index):
            offered = series.samples[-1].if_steady
            if offered is not None:
                steady[series.name] = rules.read(series.name, offered)
        if not steady or any(isinstance(value, Invalid) for value in steady.values()):
            return False
        return rules.judge(self.given | self.ground() | steady, [index], self.extras)[0].passed

    def _test(self, rows: _Rows, verdicts: list[ClaimVerdict], passes: int) -> Standing:
        """The standing of a claim that has passed at least once, on probes with a `pass_rate`."""
        test = self._state.sequential_test(rows.rated)
        assert test is not None
        fresh = min(rows.rated.values())
        errors = [_NO_VALUE] * sum(self.series[name].errors for name in rows.rated)
        verdicts += errors
        failures = len(verdicts) - passes
        # A row that repeats such a probe's last sample is no further evidence.
        shown = test.decide(verdicts[:fresh].count(PASSED), failures)
        if failures and rows.unsteady:
            shown = False
        elif shown and rows.claims > 1:
            # The probe passes in a sample only if all of its claims do.
            failing = sum(map(bool, rows.failures))
            together = test.decide(max(fresh - failing, 0), failing + len(errors))
            if failures or together is None:
                shown = together
        if shown is False and failures:
            return Standing(ClaimState.FLAKY, verdicts)
        if shown and not rows.short:
            return Standing(ClaimState.STABLE_PASS, verdicts)
        behind = [name for name, taken in rows.rated.items() if taken == fresh]
        return Standing(ClaimState.UNKNOWN, verdicts, rows.short or behind)

    def _line_up(self, probes: tuple[str, ...], *, confirm: bool) -> _Rows:
        have = {name: len(self.series[name]) for name in probes}
        owed = {name: self.quota(name, confirm=confirm) for name in probes}
        short = [name for name in probes if have[name] < owed[name]]
        # Every sample counts, also those taken for another claim's sake.
        if short:
            count = min(have[name] for name in short)
        else:
            count = max(have.values())
        series = [self.series[name] for name in probes]
        rated = {}
        errors = 0
        varies = False
        for one in series:
            spec = self._specs[one.name]
            if spec.pass_rate and not spec.samples:
                rated[one.name] = have[one.name]
                continue
            if len(one.distinct) > 1:
                varies = True
            if spec.baseline_of is None:
                errors += one.errors
                # The latest error is not counted until a retry shows whether the probe is down.
                if one.just_failed and one.name in short:
                    errors -= 1
        rows = _Rows(
            failures=self._judge_rows(probes, count),
            claims=len(self._plan.groups[probes]),
            short=short,
            tolerated=self._tolerated(max(*have.values(), *owed.values())),
            stopped=_why_stopped(series),
            rated=rated,
            unsteady=errors > 0 or varies,
            errors=errors,
        )
        self._rows[probes, confirm] = rows
        return rows

    def _judge_rows(self, probes: tuple[str, ...], count: int) -> list[_Failures]:
        paired = self._paired.setdefault(probes, [])
        for row in range(len(paired), min(len(self.series[name]) for name in probes)):
            paired.append(self._judge(probes, self._keys(probes, row)))
        unpaired = range(len(paired), count)
        return paired + [self._judge(probes, self._keys(probes, row)) for row in unpaired]

    def quota(self, probe: str, *, confirm: bool = False) -> int:
        policy = self._state.policy
        usual = policy["stabilization_k"]
        if confirm:
            usual = max(usual, policy["confirm_samples"])
        return self._specs[probe].samples or usual

    def _tolerated(self, samples: int) -> int:
        # Rounding first keeps 0.29 * 100 from falling just short of 29.
        return math.floor(round(self._state.policy["flaky_threshold"] * samples, 9))

    def _keys(self, probes: tuple[str, ...], row: int) -> tuple[int, ...]:
        return tuple(self.series[name].keys[self.series[name].place(row)] for name in probes)

    def _judge(self, probes: tuple[str, ...], keys: tuple[int, ...]) -> _Failures:
        """The failures among the claims that read just these probes, on these of their values."""
        judged = self._failures.setdefault(probes, {})
        known = judged.get(keys)
        if known is None:
            group = self._plan.groups[probes]
            values = self.given
            claims = group
            if probes:
                values = values.copy()
                for name, key in zip(probes, keys, strict=True):
                    values[name] = self.series[name].distinct[key]
            elif self._last is not None and not self.extras:
                claims = self._in_doubt(group, *self._last)
            known = self._plan.rules.failures(values, claims, self.extras)
            if self._standing_lists:
                known = self._without_undone_calls(values, group) | known
            for name, key in zip(probes, keys, strict=True):
                veto = self.series[name].vetoes.get(key)
                if veto:
                    known = dict.fromkeys(group, ClaimVerdict(False, "VETO", veto, {}, {})) | known
            judged[keys] = known
        return known

    def _without_undone_calls(self, values: dict[str, Any], claims: list[int]) -> _Failures:
        """Judges the claims again without the undone calls. A claim must pass both times."""
        rules = self._plan.rules
        lists = self._standing_lists
        values = values | {name: value for name, (value, _) in lists.items()}
        failures = {}
        for index, verdict in rules.failures(values, claims, self.extras).items():
            notes = [lists[name][1] for name in rules.claims[index].inputs if name in lists]
            failures[index] = verdict._replace(message=" ".join([verdict.message, *notes]))
        return failures

    def on_answer(self, plan: ProbePlan) -> tuple[dict[str, Any], _Failures] | None:
        """The answer, and the failures that rest on it alone, if it was judged by this plan."""
        if plan is not self._plan:
            return None
        failed = self._failures.get((), {}).get(())
        if failed is None:
            return None
        return self.given, failed

    def _in_doubt(self, claims: list[int], before: dict[str, Any], failed: _Failures) -> list[int]:
        """The claims, less those that passed in the last cycle on the very same values."""
        kept = set()
        for name, value in self.given.items():
            old = before.get(name)
            # Lists and records are judged again: comparing them exactly would cost as much.
            if type(value) in _SCALARS and value == old and type(old) is type(value):
                kept.add(name)
        if not kept:
            return claims
        all_claims = self._plan.rules.claims
        in_doubt = []
        for index in claims:
            if index in failed or not kept.issuperset(all_claims[index].inputs):
                in_doubt.append(index)
        return in_doubt
