"""Learns rules from many runs. It calls no agent and no probe, and writes nothing.

The runs are read twice: first for their recurring failures, and then, once the proposer has been
asked, to replay those that passed under each admitted rule.
"""

from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from typing import Annotated, Any

from .._contract import Contract, ContractSource, Rules, as_contract, bind, probes_read
from .._core.feedback import PROPOSER_TIMEOUT, probes_of_claims
from .._core.messages import Consult
from .._core.state import State
from .._guards.runs import call_lists
from .._models.errors import CheckpointError, OptionError
from .._models.learnings import FailureGroup, Learning
from .._models.result import InvariantResult, RunStatus, status_of
from .._models.validation import Count, Seconds, Wanted, checked, where
from .._models.values import normalize_key
from .._narratia.consulting import consult
from .._narratia.proposer import Narratia
from .._narratia.recurring import RecurringFailures
from .._storage.checkpoints import load
from .._support.calls import call
from .._support.clock import utc_today
from .impact import Impact, Reader, replay_under_each
from .replay import with_recorded_optional
from .spec import Given, Proposer
from .store import Store
from .trusted import hidden_names, trusted_slot

Runs = Store | Iterable[InvariantResult] | AsyncIterable[InvariantResult]

_Runs = Annotated[
    Any,
    where(lambda runs: isinstance(runs, Store | Iterable | AsyncIterable)),
    where(lambda runs: not isinstance(runs, str | InvariantResult)),
    Wanted("a Store, or an iterable of results", secret=True),
]
_AT_A_TIME = 100


async def learn(
    runs: Runs,
    contract: ContractSource,
    *,
    narratia: Narratia,
    min_runs: int = 2,
    max_groups: int = 10,
    narratia_timeout: float = PROPOSER_TIMEOUT,
    domain_packs: Iterable[Any] | None = None,
    given: Given | None = None,
) -> Learning:
    """Have rules proposed for the recurring failures of past runs, and try each on those runs.

    Failures are grouped by claim, by check, or by tool and broken rule. A group gets at most one
    rule, which the gate checks against the contract and the rules admitted before it. Each rule is
    replayed by itself, and the same `given` is used for every run.

    Args:
        runs: A `Store`, or any sync or async iterable of results. An iterator can be read only
            once, so those of its runs that passed are held in memory.
        contract: The contract that the rules are for, in any form that `run` takes.
        narratia: The proposer. It is asked once for each group of failures.
        min_runs: In how many runs something must have failed before the proposer is asked.
        max_groups: About how many groups it is asked at most, the commonest first.
        narratia_timeout: Seconds for one reply of the proposer.
        domain_packs: Liminate packs whose words the contract uses.
        given: As for `replay`: the runs' hidden values, and any given value that they lacked.

    Returns:
        The groups, and for each admitted rule how many runs that passed would now fail.

    Raises:
        ContractError: The contract cannot be read.
        OptionError: An argument makes no sense.
    """
    checked(_Runs, runs, "runs")
    checked(Proposer, narratia, "narratia")
    edited = as_contract(contract, domain_packs)
    if given is None:
        given = {}
    values = checked(Given, given, "given")
    is_text = not isinstance(contract, Contract)

    def read(recorded: State) -> tuple[Contract, Given]:
        return with_recorded_optional(edited, recorded, is_text=is_text), values

    return await learn_from(
        runs,
        read,
        narratia,
        min_runs=checked(Count, min_runs, "min_runs"),
        max_groups=checked(Count, max_groups, "max_groups"),
        timeout=checked(Seconds, narratia_timeout, "narratia_timeout"),
    )


async def learn_from(
    runs: Runs, read: Reader, narratia: Narratia, *, min_runs: int, max_groups: int, timeout: float
) -> Learning:
    survey = _Survey(read, keeps_passed=isinstance(runs, Iterator | AsyncIterator))
    await _for_each(runs, survey.add)
    recurring = []
    groups: list[FailureGroup] = []
    impacts: list[Impact] = []
    supplied: list[str] = []
    if survey.failures:
        recurring = survey.failures.commonest(min_runs)
        rules = await call(survey.rules)
        supplied = sorted(rules.supplied)
        for group in recurring[:max_groups]:
            question = Consult(
                failures=group.failures(survey.hidden),
                handlers=[impact.handler for impact in impacts],
                unsteady=probes_of_claims(rules, group.unsteady),
                outcomes=survey.outcomes,
                timeout=timeout,
            )
            decisions = (await consult(narratia, rules, question, tries=1)).decisions
            impacts += [Impact(one, len(groups)) for one in decisions if one.admitted]
            found = FailureGroup(
                kind=group.kind,
                name=group.subject.name,
                tool=group.subject.tool,
                runs=group.runs,
                examples=group.examples(survey.hidden),
                rejected=[one for one in decisions if not one.admitted],
            )
            groups.append(found)
    passed = survey.passed
    if impacts:
        source = runs if survey.kept is None else survey.kept
        passed = await _replay(source, impacts, read, passed)
    return Learning(
        runs=survey.runs + passed - survey.passed,
        passed=passed,
        unfinished=survey.unfinished,
        supplied=supplied,
        groups=groups,
        other_groups=len(recurring) - len(groups),
        rules=[impact.as_record() for impact in impacts],
    )


async def _replay(runs: Runs, impacts: list[Impact], read: Reader, expected: int) -> int:
    """Returns how many runs passed. A store may have gained or lost some since it was read."""
    replayed = 0

    def replay(result: InvariantResult) -> None:
        nonlocal replayed
        if status_of(result) is RunStatus.CONVERGED:
            replayed += 1
            replay_under_each(result, impacts, read)

    await _for_each(runs, replay)
    if replayed < expected:
        message = "The source no longer gave these runs when it was read again."
        for impact in impacts:
            impact.note_unknown("unreadable", message, expected - replayed, [])
    return max(replayed, expected)


async def _for_each(runs: Runs, work: Callable[[InvariantResult], None]) -> None:
    """The work is done in a thread, a few runs at a time, so that the event loop stays free."""
    waiting: list[InvariantResult] = []

    def work_off() -> None:
        for result in waiting:
            work(result)
        waiting.clear()

    async def take(result: object) -> None:
        if not isinstance(result, InvariantResult):
            raise OptionError(f"runs must hold only results, not {type(result).__name__}.")
        waiting.append(result)
        if len(waiting) == _AT_A_TIME:
            await call(work_off)

    source = runs.runs() if isinstance(runs, Store) else runs
    if isinstance(source, AsyncIterable):
        async for result in source:
            await take(result)
    else:
        for result in source:
            await take(result)
    await call(work_off)


class _Survey:
    """What the first reading finds. Names are kept by their normalized form."""

    def __init__(self, read: Reader, *, keeps_passed: bool) -> None:
        self.runs = self.passed = self.unfinished = 0
        self.kept: list[InvariantResult] | None = [] if keeps_passed else None
        self.failures: RecurringFailures | None = None
        """None until a run has been read."""
        self.hidden: set[str] = set()
        self.outcomes: dict[str, list[str]] = {}
        self._read = read
        self._contract: Contract
        self._given: Given
        self._probes: dict[str, str] = {}
        self._trusted: dict[str, str] = {}
        self._tools: set[str] | None = None

    def add(self, result: InvariantResult) -> None:
        if not result.finished:
            self.unfinished += 1
            return
        self.runs += 1
        if status_of(result) is RunStatus.CONVERGED:
            self.passed += 1
            if self.kept is not None:
                self.kept.append(result)
        try:
            recorded = load(result.resume_state)
        except CheckpointError:
            return  # It is not known what such a run hides. The replay will name it.
        if self.failures is None:
            self.failures = self._begin(recorded)
        self._note_names(recorded)
        self.failures.add(result, recorded.trusted.hidden)

    def _begin(self, first: State) -> RecurringFailures:
        self._contract, self._given = self._read(first)
        self.hidden.update(map(normalize_key, hidden_names(self._given)))
        self._trusted.update((normalize_key(name), name) for name in self._given)
        return RecurringFailures([*self._contract.inputs, *first.sampling.probes])

    def _note_names(self, recorded: State) -> None:
        for name, probe in recorded.sampling.probes.items():
            self._probes.setdefault(normalize_key(name), name)
            if probe.outcomes:
                known = self.outcomes.get(name, [])
                self.outcomes[name] = list(dict.fromkeys([*known, *probe.outcomes]))
        for name in (*recorded.trusted.given, *recorded.trusted.hidden):
            self._trusted.setdefault(normalize_key(name), name)
        self.hidden.update(map(normalize_key, recorded.trusted.hidden))
        if recorded.guard:
            self._tools = {*(self._tools or ()), *recorded.tools}

    def rules(self) -> Rules:
        """Today's rules, in which a name is supplied or hidden if it was so in any run."""
        contract = self._contract
        read = probes_read(contract, self._trusted.values())
        # A value of the caller's that no claim reads is left in, so that `bind` refuses it.
        trusted = tuple(dict.fromkeys([*self._given, *read]))
        measured = [name for key, name in self._probes.items() if key not in self._trusted]
        probes = probes_read(contract, measured)
        tools = None if self._tools is None else sorted(self._tools)
        lists = call_lists(contract, (*probes, *trusted), tools)
        hidden = tuple(name for name in trusted if normalize_key(name) in self.hidden)
        rules = bind(contract, probes, utc_today(), (*trusted, *lists), hidden)
        # This refuses a value that does not fit, before any model is called.
        trusted_slot(rules, self._given)
        return rules
