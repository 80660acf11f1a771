"""The activities: they find a function by its name, and call it as `run` would."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from temporalio import activity
from temporalio.common import RawValue

from .._agents.calling import ask, measure
from .._core.messages import AgentFailed, Measured
from .._coverage.ledger import Ledger
from .._coverage.link import enter_cycle, guarding, without_ledgers
from .._coverage.tracker import CoverageTracker
from .._models.errors import OptionError, did_you_mean
from .._models.exchange import Agent
from .._models.probe import Probe
from .._models.reports import ErrorInfo, Sample
from .._narratia.consulting import consult
from .._narratia.proposer import Narratia
from .._runtime.setup import Options, prepare
from .._support.calls import call
from . import _wire
from ._compiling import contract_of, rules_of
from ._wire import PayloadTooLarge, Turn, pack, unpack

T = TypeVar("T")

BEAT = 2.0
"""The most seconds between heartbeats, and so about how long a cancellation takes to arrive."""


@dataclass(frozen=True, slots=True)
class Registry:
    agents: Mapping[str, Agent]
    probes: Mapping[str, Probe]
    narratia: Mapping[str, Narratia]
    coverage: Mapping[str, CoverageTracker]

    def activities(self) -> list[Callable[..., Any]]:
        return [
            _activity(_wire.ADMIT, _wire.Job, self._admit),
            _activity(_wire.ASK, _wire.AgentCall, self._ask),
            _activity(_wire.MEASURE, _wire.ProbeCall, self._measure),
            _activity(_wire.CONSULT, _wire.ProposerCall, self._consult),
        ]

    async def _admit(self, job: _wire.Job) -> RawValue:
        # In a thread, since compiling would hold up every heartbeat.
        return pack(await call(self._check, job), "The run's first state")

    def _check(self, job: _wire.Job) -> _wire.Admitted:
        agent = _find("agent", self.agents, job.agent)
        probes = {key: _find("probe", self.probes, name) for key, name in job.terms.probes.items()}
        options, course = cast(Options, dataclasses.asdict(job.policy)), _wire.Course()
        if job.narratia is not None:
            options["narratia"] = _find("narratia", self.narratia, job.narratia)
        if job.coverage is not None:
            tracker = _find("coverage", self.coverage, job.coverage)
            course.declared = tracker._obligations.request([])
        setup = prepare(contract_of(job.terms), agent, job.goal, probes, options)
        return _wire.Admitted(setup.state, course)

    async def _ask(self, asked: _wire.AgentCall) -> RawValue:
        agent = _find("agent", self.agents, asked.agent)
        if asked.coverage is None:
            turn = Turn(await ask(agent, asked.task, asked.timeout))
        else:
            turn = await _guarded(agent, asked, _find("coverage", self.coverage, asked.coverage))
        try:
            return pack(turn, "The agent's answer")
        except PayloadTooLarge as error:
            failed = dataclasses.replace(turn, observation=AgentFailed(ErrorInfo.of(error)))
            return pack(failed, "The agent's effects")

    async def _measure(self, asked: _wire.ProbeCall) -> RawValue:
        name, probe = asked.command.probe, _find("probe", self.probes, asked.probe)
        sample = await measure(name, probe, asked.command.answer)
        try:
            return pack(Measured(name, sample), "The probe's value")
        except PayloadTooLarge as error:
            return pack(Measured(name, Sample(error=ErrorInfo.of(error))), "The probe's error")

    async def _consult(self, asked: _wire.ProposerCall) -> RawValue:
        narratia = _find("narratia", self.narratia, asked.narratia)
        rules = await call(rules_of, asked.terms, asked.today)
        return pack(await consult(narratia, rules, asked.command), "The gate's decisions")


def _find(kind: str, registered: Mapping[str, T], name: str) -> T:
    if name not in registered:
        hint = did_you_mean(name, registered) or f" It has: {', '.join(registered) or 'none'}."
        raise OptionError(f"The worker has no {kind} named {name!r}.{hint}")
    return registered[name]


async def _guarded(agent: Agent, asked: _wire.AgentCall, tracker: CoverageTracker) -> Turn:
    # The worker's tracker keeps nothing: evidence goes back with the result.
    ledger = Ledger(tracker._obligations, asked.books, "", lambda _: None)
    enter_cycle(ledger, asked.task.run_id, asked.task.cycle)
    observation = None
    try:
        with guarding(tracker, ledger):
            observation = await ask(agent, asked.task, asked.timeout)
    except asyncio.CancelledError:
        # At its deadline, the workflow still wants to hear what was spent.
        why = activity.cancellation_details()
        if why is None or not why.cancel_requested:
            raise
    return Turn(observation, ledger.drain(), sorted(tracker._guarded))


def _activity(
    name: str, kind: type[T], work: Callable[[T], Awaitable[RawValue]]
) -> Callable[..., Any]:
    @activity.defn(name=name)
    async def perform(raw: RawValue) -> RawValue:
        beating = asyncio.create_task(_beat())
        try:
            with without_ledgers():
                done = await work(unpack(kind, raw))
        except Exception as error:  # The user's own exceptions are observations by now.
            raise _wire.final(error) from error
        finally:
            beating.cancel()
        why = activity.cancellation_details()
        if why is not None and not why.cancel_requested:
            # A function that swallowed a worker's shutdown may have returned half-done work.
            raise asyncio.CancelledError
        return done

    return perform


async def _beat() -> None:
    timeout = activity.info().heartbeat_timeout
    pause = min(BEAT, timeout.total_seconds() / 4) if timeout else BEAT
    while True:
        await asyncio.sleep(pause)
        activity.heartbeat()
