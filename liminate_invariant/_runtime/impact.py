"""Replays runs that passed under each of some new rules, and counts what becomes of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._contract import Contract, probes_read, with_handlers
from .._core.plan import plan_for
from .._core.sampling import ClaimEvaluator
from .._core.state import State
from .._models.effects import REAL_ARGUMENTS
from .._models.errors import InvariantError
from .._models.learnings import LearnedRule, NotReplayed, Obstacle, RunExample
from .._models.proposals import Decision
from .._models.result import InvariantResult
from .._models.values import is_masked, normalize_key
from .._models.verdicts import ClaimState
from .._narratia.examples import example_of
from .._storage.checkpoints import load
from .._support.text import one_line
from .replay import Replayed, replay_recorded
from .spec import Given

Reader = Callable[[State], tuple[Contract, Given]]
"""Gives the contract as it is to be read for a recorded run, and the values to give that run."""

_MOST_EXAMPLES = 5
_OTHER_HIDDEN_VALUE = "It fails with the hidden values that are given now, and may have had others."


class _Unknown(NamedTuple):
    reason: Obstacle
    message: str


class _Failed(NamedTuple):
    message: str
    values: dict[str, Any]


@dataclass
class Impact:
    """What one rule does to the runs so far."""

    decision: Decision
    group: int
    would_fail: int = 0
    unaffected: int = 0
    already_failing: int = 0
    examples: list[RunExample] = field(default_factory=list)
    not_replayed: dict[Obstacle, NotReplayed] = field(default_factory=dict)

    @property
    def handler(self) -> str:
        assert self.decision.handler is not None
        return self.decision.handler

    def note_unknown(self, reason: Obstacle, message: str, runs: int, run_ids: list[str]) -> None:
        earlier = self.not_replayed.get(reason)
        if earlier:
            message = earlier.message
            runs += earlier.runs
            run_ids = [*earlier.run_ids, *run_ids][:_MOST_EXAMPLES]
        entry = NotReplayed(reason=reason, message=message, runs=runs, run_ids=run_ids)
        self.not_replayed[reason] = entry

    def as_record(self) -> LearnedRule:
        return LearnedRule(
            handler=self.handler,
            advisory=self.decision.advisory,
            group=self.group,
            would_fail=self.would_fail,
            examples=self.examples,
            unaffected=self.unaffected,
            already_failing=self.already_failing,
            not_replayed=list(self.not_replayed.values()),
        )


def replay_under_each(result: InvariantResult, impacts: Sequence[Impact], read: Reader) -> None:
    """Count a run that passed, once for each rule."""
    try:
        recorded = load(result.resume_state)
        contract, given = read(recorded)
        outcome: _Unknown | _Failed | None = _lacking_value(recorded, contract, given)
        if outcome is None:
            # Without this, a rule would be blamed for what an edit of the contract does.
            plain = replay_recorded(result, recorded, contract, given)
            outcome = _outcome(result, plain)
            if isinstance(outcome, _Failed) and probes_read(contract, recorded.trusted.hidden):
                outcome = _Unknown("hidden_value", _OTHER_HIDDEN_VALUE)
    except InvariantError as error:
        outcome = _Unknown("unreadable", one_line(str(error), 400))
    for impact in impacts:
        if isinstance(outcome, _Failed):
            impact.already_failing += 1
        elif outcome is not None:
            _count(impact, result, outcome)
        else:
            try:
                stricter = with_handlers(plain.rules, [impact.handler]).contract
                found = _outcome(result, replay_recorded(result, recorded, stricter, given))
            except InvariantError as error:
                found = _Unknown("unreadable", one_line(str(error), 400))
            _count(impact, result, found)


def _count(impact: Impact, result: InvariantResult, outcome: _Unknown | _Failed | None) -> None:
    if outcome is None:
        impact.unaffected += 1
    elif isinstance(outcome, _Unknown):
        impact.note_unknown(outcome.reason, outcome.message, 1, [result.run_id])
    else:
        impact.would_fail += 1
        if len(impact.examples) < _MOST_EXAMPLES:
            impact.examples.append(example_of(result, outcome.message, outcome.values))


def _lacking_value(recorded: State, contract: Contract, given: Given) -> _Unknown | None:
    again = set(map(normalize_key, given))
    for name in probes_read(contract, recorded.trusted.hidden):
        if normalize_key(name) not in again:
            return _Unknown("hidden_value", f"{name} is hidden, and was not given again.")
    for name in probes_read(contract, recorded.trusted.given):
        if normalize_key(name) not in again and is_masked(recorded.trusted.given[name]):
            return _Unknown("masked_value", f"{name} was stored masked, and was not given again.")
    return None


def _outcome(result: InvariantResult, replayed: Replayed) -> _Unknown | _Failed | None:
    """None if the run still passes, and `_Unknown` if its record lacks what a rule needs."""
    if replayed.replay.converged:
        return None
    if replayed.last is None:
        return _Unknown("unreadable", "The run has no cycle.")
    failed = _Failed("The run does not converge.", {})
    evaluator = ClaimEvaluator(plan_for(replayed.rules), replayed.last)
    for index, progress in enumerate(replayed.last.progress):
        if progress.state is ClaimState.STABLE_PASS:
            continue
        names = ", ".join(replayed.rules.claims[index].inputs)
        refusals = [one for one in evaluator.standing(index).verdicts if not one.passed]
        statuses = {verdict.status for verdict in refusals}
        is_judged = progress.state in (ClaimState.STABLE_FAIL, ClaimState.FLAKY)
        if ("INVALID_VALUE" in statuses or not is_judged) and _holds_masked_values(result):
            return _Unknown("masked_value", f"A rule reads {names}, and a value was stored masked.")
        if "MISSING_VALUE" in statuses:
            return _Unknown("missing_input", f"A rule reads {names}, and the run lacks a value.")
        if not is_judged:
            return _Unknown("unmeasured", f"The run recorded too little of {names} to tell.")
        if refusals:
            failed = _Failed(refusals[0].message, refusals[0].values)
    return failed


def _holds_masked_values(result: InvariantResult) -> bool:
    last = result.history[-1]
    samples = []
    for taken in last.samples.values():
        samples += [sample.value for sample in taken]
    arguments = [call.arguments for call in result.calls]
    if is_masked([last.answer, last.validated, samples, arguments]):
        return True
    return any(REAL_ARGUMENTS in call.digests for call in result.calls)
