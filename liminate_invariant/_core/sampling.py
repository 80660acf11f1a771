"""Judges the claims on a cycle's samples, and says which probes must be sampled again."""

import math
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, cast

from .._contract import (
    KEYS_ARE_KNOWN,
    NO_EXTRAS,
    PASSED,
    ClaimVerdict,
    Invalid,
    Rules,
    cached_per_contract,
    is_searched,
    words_of,
)
from .._models.reports import CycleReport, ErrorInfo, Omissions, Sample
from .._models.result import Basis, ClaimOutcome
from .._models.values import is_past_limit
from .._models.verdicts import Cause, ClaimState
from .calls import read_lists, read_standing_lists
from .stalls import fingerprint, repetition
from .state import Cycle, State


class ProbePlan:
    """Which claims read which probes, worked out once for a contract."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.wanted = {n: kind for n, kind in rules.inputs.items() if n not in rules.supplied}
        self.words = words_of(rules, self.wanted)
        self.searched = [name for name in self.wanted if is_searched(rules, name)]
        self.probes_of = [
            tuple(sorted(name for name in claim.inputs if name in rules.probes))
            for claim in rules.claims
        ]
        self.groups: dict[tuple[str, ...], list[int]] = {}
        """Claims that read the same probes, which can be evaluated in one go."""
        self.readers: dict[str, list[int]] = {name: [] for name in rules.probes}
        for index, probes in enumerate(self.probes_of):
            self.groups.setdefault(probes, []).append(index)
            for name in probes:
                self.readers[name].append(index)
        self.sampled = [index for index, probes in enumerate(self.probes_of) if probes]
        self.names = [claim.name for claim in rules.claims]
        self.first_passes: dict[int, ClaimOutcome] = {}
        """By claim index, the cached outcome of a claim that has passed in every cycle."""
        self.groups_of: dict[str, list[tuple[str, ...]]] = {name: [] for name in rules.probes}
        self.partners = {name: {name} for name in rules.probes}
        """The probes that some claim reads together with a probe, and that probe itself."""
        for probes in self.groups:
            for name in probes:
                self.groups_of[name].append(probes)
                self.partners[name].update(probes)
        self.families = _families(self.partners)
        """Probes whose samples are paired, directly or through others, have the same label here."""
        self.bases = [
            _basis(claim.inputs, probes, self.wanted)
            for claim, probes in zip(rules.claims, self.probes_of, strict=True)
        ]


def _families(partners: Mapping[str, set[str]]) -> dict[str, str]:
    families: dict[str, str] = {}
    for founder in partners:
        found = [founder]
        while found:
            name = found.pop()
            if name not in families:
                families[name] = founder
                found += partners[name]
    return families


def _basis(inputs: Sequence[str], probes: Sequence[str], wanted: Container[str]) -> Basis:
    on_word = sum(name in wanted for name in inputs)
    if on_word == len(inputs):
        return "agent"
    return "mixed" if on_word else "probe" if probes else "given"


plan_for = cached_per_contract(ProbePlan, attrgetter("contract.text"))


# With a space, so that it is the name of no exception that a probe might raise.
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
        return sorted(set.union(*failing) - set.intersection(*failing)) if failing else []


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


def judged_answer(cycle: Cycle | CycleReport) -> tuple[dict[str, Any], Omissions | None]:
    """The answer as the rules read it, and its omissions if an output type has validated it."""
    if cycle.validated is None:
        return cycle.answer, None
    return cycle.validated, cycle.omissions or KEYS_ARE_KNOWN


class ClaimEvaluator:
    """Derived wholly from the state, so it is never stored. The `last` cycle's only saves work."""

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
            if (standing := self.standing(index)) is not PASSES:
                standings[index] = standing
        return standings

    def standing(self, index: int) -> Standing:
        for name in self._plan.rules.claims[index].inputs if self._doubts else ():
            if why := self._doubts.get(name):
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
        """Of a claim that fails in every sample, or whose probe the agent's work has broken."""
        series = self.series_of(index)
        if standing.state is ClaimState.UNKNOWN:
            return fingerprint(None, [one.fault for one in series if one.fault])
        details: list[str] = []
        for one in filter(None, series):
            details += [one.samples[0].detail or "", *one.samples[0].failing]
        return fingerprint(standing.verdicts[0].values, details)

    def mendable(self, index: int) -> list[ProbeSamples]:
        """The claim's probes that gave no value, if the agent's work may be the cause for all."""
        names = [name for name in self._plan.probes_of[index] if self.series[name].broken]
        specs = [self._specs[name] for name in names]
        series = [self.series[name] for name in names]
        in_reach = all(spec.folder is not None and not spec.independent for spec in specs)
        return series if in_reach and all(one.fault for one in series) else []

    def _weigh(self, index: int, *, confirm: bool) -> Standing:
        probes = self._plan.probes_of[index]
        rows = self._rows.get((probes, confirm)) or self._line_up(probes, confirm=confirm)
        verdicts = self._verdicts_in(rows, index)
        earlier = self._state.cycle.failed_earlier.get(index)
        if earlier is not None and PASSED in verdicts:
            verdicts.append(earlier)
        if rows.stopped:
            return Standing(rows.stopped[0], verdicts, why=rows.stopped[1])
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
        if not passes and self._would_pass_if_steady(index):
            return Standing(ClaimState.FLAKY, verdicts)
        return Standing(ClaimState.STABLE_PASS if passes else ClaimState.STABLE_FAIL, verdicts)

    def _verdicts_in(self, rows: _Rows, index: int) -> list[ClaimVerdict]:
        """The claim's verdict in each row, as a new list."""
        paired = len(self._paired[self._plan.probes_of[index]])
        settled = self._settled.setdefault(index, [])
        settled += [row.get(index, PASSED) for row in rows.failures[len(settled) : paired]]
        return settled + [row.get(index, PASSED) for row in rows.failures[paired:]]

    def _would_pass_if_steady(self, index: int) -> bool:
        """For a probe that repeats its parts by itself, and so shows them flip in one sample."""
        rules, series = self._plan.rules, [self.series[p] for p in self._plan.probes_of[index]]
        offered = {one.name: one.samples[-1].if_steady for one in series}
        steady = {name: rules.read(name, v) for name, v in offered.items() if v is not None}
        if not steady or any(isinstance(value, Invalid) for value in steady.values()):
            return False
        return rules.judge(self.given | self.ground() | steady, [index], self.extras)[0].passed

    def _test(self, rows: _Rows, verdicts: list[ClaimVerdict], passes: int) -> Standing:
        """The standing of a claim that has passed at least once, on probes with a `pass_rate`."""
        test, fresh = self._state.sequential_test(rows.rated), min(rows.rated.values())
        assert test is not None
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
            shown = together if failures or together is None else shown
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
        count = min(have[name] for name in short) if short else max(have.values())
        series = [self.series[name] for name in probes]
        stops = [(ClaimState.UNKNOWN, one.broken) for one in series if one.broken]
        stops += [(ClaimState.PENDING, one.waiting) for one in series if one.waiting]
        specs = self._specs
        rated = {n: have[n] for n in probes if specs[n].pass_rate and not specs[n].samples}
        others = [one for one in series if one.name not in rated]
        errors = 0
        for one in others:
            if specs[one.name].baseline_of is None:
                # The latest error is not counted until a retry shows whether the probe is down.
                unsettled = one.just_failed and one.name in short
                errors += one.errors - unsettled
        rows = self._rows[probes, confirm] = _Rows(
            self._judge_rows(probes, count),
            len(self._plan.groups[probes]),
            short,
            self._tolerated(max(*have.values(), *owed.values())),
            next(iter(stops), None),
            rated,
            errors > 0 or any(len(one.distinct) > 1 for one in others),
            errors,
        )
        return rows

    def _judge_rows(self, probes: tuple[str, ...], count: int) -> list[_Failures]:
        paired = self._paired.setdefault(probes, [])
        for row in range(len(paired), min(len(self.series[name]) for name in probes)):
            paired.append(self._judge(probes, self._keys(probes, row)))
        unpaired = range(len(paired), count)
        return paired + [self._judge(probes, self._keys(probes, row)) for row in unpaired]

    def quota(self, probe: str, *, confirm: bool = False) -> int:
        policy = self._state.policy
        usual = max(policy["stabilization_k"], policy["confirm_samples"] if confirm else 0)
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
            values, claims = self.given, group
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
                if veto := self.series[name].vetoes.get(key):
                    known = dict.fromkeys(group, ClaimVerdict(False, "VETO", veto, {}, {})) | known
            judged[keys] = known
        return known

    def _without_undone_calls(self, values: dict[str, Any], claims: list[int]) -> _Failures:
        """Judges the claims again without the undone calls. A claim must pass both times."""
        rules, lists = self._plan.rules, self._standing_lists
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
        return None if failed is None else (self.given, failed)

    def _in_doubt(self, claims: list[int], before: dict[str, Any], failed: _Failures) -> list[int]:
        """All but those that passed in the last cycle on the very same values."""
        kept = set()
        for name, value in self.given.items():
            old = before.get(name)
            # Lists and records are judged again: comparing them exactly would cost as much.
            if type(value) in _SCALARS and value == old and type(old) is type(value):
                kept.add(name)
        if not kept:
            return claims
        inputs = self._plan.rules.claims
        return [i for i in claims if i in failed or not kept.issuperset(inputs[i].inputs)]
