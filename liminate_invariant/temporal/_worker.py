"""The worker and its activities, which find a function by name and call it as `run` would."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar, cast

from temporalio import activity
from temporalio.client import Client
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

from .._agents.calling import ask, describe_probe, measure
from .._core.messages import AgentFailed, Measured
from .._coverage.tracker import CoverageTracker
from .._effects.effect import without_ledgers
from .._effects.guard import Guard
from .._formats.checkpoint import dump_new
from .._models.errors import OptionError, StoreError, did_you_mean
from .._models.exchange import Agent
from .._models.probe import Probe
from .._models.reports import ErrorInfo, Sample
from .._narratia.consulting import consult
from .._narratia.proposer import Narratia
from .._runtime.probes import Probes, check_probes
from .._runtime.setup import Options, check_options, prepare
from .._storage.store import BaseStore
from .._support.calls import call
from . import _wire
from ._guarding import ask_guarded
from ._limits import PayloadTooLarge, max_bytes_for
from ._wire import (
    AgentOutcome,
    contract_of,
    pack,
    register_packs,
    rules_of,
    unpack,
)
from ._workflow import InvariantWorkflow

T = TypeVar("T")

HEARTBEAT_SECONDS = 2.0
"""The most seconds between heartbeats, and so about how long a cancellation takes to arrive."""


def worker(
    client: Client,
    *,
    task_queue: str,
    agents: Mapping[str, Agent],
    probes: Probes | None = None,
    narratia: Mapping[str, Narratia] | None = None,
    coverage: Mapping[str, CoverageTracker] | None = None,
    guards: Mapping[str, Guard] | None = None,
    store: BaseStore | None = None,
    domain_packs: Iterable[Any] | None = None,
    **options: Any,
) -> Worker:
    """Make a worker that serves runs. Every worker on a task queue must register the same names.

    Args:
        client: A connection to the server.
        task_queue: The queue to poll.
        agents: The agents, by the names that `start` uses.
        probes: The probes, by name.
        narratia: The proposers, by name.
        coverage: The trackers, by name. They gain no evidence: that goes into a run's result.
        guards: The guards, by name. Each must have been given this `store`.
        store: Where guarded calls are counted, so that those of a lost attempt are not forgotten.
        domain_packs: The Liminate packs that any run's contract uses.
        **options: Those of Temporal's `Worker`. Its `workflows` and `activities` are added to ours.

    Returns:
        Temporal's `Worker`, which is not yet running.

    Raises:
        OptionError: Something that is registered is of the wrong kind.
    """
    registry = WorkerRegistry(
        _named("agents", agents),
        check_probes(probes),
        _named("narratia", narratia),
        _named("coverage", coverage),
        _named("guards", guards),
        store,
    )
    _check(registry)
    register_packs(domain_packs)
    # Left alone, the SDK holds heartbeats back, and a cancellation arrives only with one.
    options.setdefault("max_heartbeat_throttle_interval", timedelta(seconds=HEARTBEAT_SECONDS / 2))
    return Worker(
        client,
        task_queue=task_queue,
        workflows=[InvariantWorkflow, *options.pop("workflows", ())],
        activities=[*registry.activities(), *options.pop("activities", ())],
        **options,
    )


def _named(option: str, given: Mapping[str, T] | None) -> dict[str, T]:
    given = {} if given is None else given
    if not isinstance(given, Mapping) or not all(
        isinstance(name, str) and value is not None for name, value in given.items()
    ):
        raise OptionError(f'{option} must map names to what they stand for: {{"name": ...}}.')
    return dict(given)


@dataclass(frozen=True, slots=True)
class WorkerRegistry:
    agents: Mapping[str, Agent]
    probes: Mapping[str, Probe]
    narratia: Mapping[str, Narratia]
    coverage: Mapping[str, CoverageTracker]
    guards: Mapping[str, Guard]
    store: BaseStore | None

    def activities(self) -> list[Callable[..., Any]]:
        return [
            _activity(_wire.ADMIT, _wire.RunRequest, self._prepare),
            _activity(_wire.ASK, _wire.AgentCall, self._ask),
            _activity(_wire.MEASURE, _wire.ProbeCall, self._measure),
            _activity(_wire.CONSULT, _wire.ProposerCall, self._consult),
        ]

    async def _prepare(self, job: _wire.RunRequest) -> RawValue:
        # In a thread, since compiling would hold up every heartbeat.
        prepared = await call(self._check, job)
        course = prepared.course
        course.max_bytes = await max_bytes_for(activity.client(), activity.info().workflow_id or "")
        return pack(prepared, "The run's first state", course.max_bytes)

    def _check(self, job: _wire.RunRequest) -> _wire.PreparedRun:
        agent = _find("agent", self.agents, job.agent)
        probes = {key: _find("probe", self.probes, name) for key, name in job.terms.probes.items()}
        options, course = cast(Options, job.policy), _wire.WorkflowState()
        options["tags"] = job.tags
        if job.narratia is not None:
            options["narratia"] = _find("narratia", self.narratia, job.narratia)
        if job.coverage is not None:
            tracker = _find("coverage", self.coverage, job.coverage)
            course.declared = tracker._obligations.request([])
        if job.guard is not None:
            options["guard"], options["session"] = (
                _find("guard", self.guards, job.guard),
                job.session,
            )
        setup = prepare(contract_of(job.terms), agent, job.goal, probes, options)
        return _wire.PreparedRun(dump_new(setup.state), course)

    async def _ask(self, asked: _wire.AgentCall) -> RawValue:
        agent = _find("agent", self.agents, asked.agent)
        tracker = (
            None if asked.coverage is None else _find("coverage", self.coverage, asked.coverage)
        )
        guard = None if asked.guard is None else _find("guard", self.guards, asked.guard)
        if tracker is None and guard is None:
            outcome = AgentOutcome(await ask(agent, asked.task, asked.timeout))
        else:
            outcome = await ask_guarded(agent, asked, tracker, guard, self.store)
        try:
            return pack(outcome, "The agent's answer", asked.max_bytes)
        except PayloadTooLarge as error:
            failed = dataclasses.replace(outcome, observation=AgentFailed(ErrorInfo.of(error)))
            return pack(failed, "The agent's effects", asked.max_bytes)

    async def _measure(self, asked: _wire.ProbeCall) -> RawValue:
        name, probe = asked.command.probe, _find("probe", self.probes, asked.probe)
        measured = await measure(probe, asked.command)
        try:
            return pack(measured, "The probe's value", asked.max_bytes)
        except PayloadTooLarge as error:
            failed = Measured(name, Sample(error=ErrorInfo.of(error)))
            return pack(failed, "The probe's error", asked.max_bytes)

    async def _consult(self, asked: _wire.ProposerCall) -> RawValue:
        narratia = _find("narratia", self.narratia, asked.narratia)
        rules = await call(rules_of, asked.terms, asked.today, asked.tools)
        return pack(
            await consult(narratia, rules, asked.command), "The gate's decisions", asked.max_bytes
        )


def _check(registry: WorkerRegistry) -> None:
    for name, agent in registry.agents.items():
        if not callable(agent):
            raise OptionError(f"The agent {name!r} must be a function, not {type(agent).__name__}.")
    for name, probe in registry.probes.items():
        describe_probe(name, probe)
    for proposer in registry.narratia.values():
        check_options({"narratia": proposer})
    for tracker in registry.coverage.values():
        check_options({"coverage": tracker})
    check_options({"store": registry.store})
    for name, guard in registry.guards.items():
        check_options({"guard": guard})
        if registry.store is None or guard._store is not registry.store:
            raise OptionError(
                f"A run's calls are made on any worker, so the guard {name!r} needs a store. "
                "Give the same one to Guard(store=...) and to worker(store=...)."
            )


def _find(kind: str, registered: Mapping[str, T], name: str) -> T:
    if name not in registered:
        hint = did_you_mean(name, registered) or f" It has: {', '.join(registered) or 'none'}."
        raise OptionError(f"The worker has no {kind} named {name!r}.{hint}")
    return registered[name]


def _activity(
    name: str, kind: type[T], work: Callable[[T], Awaitable[RawValue]]
) -> Callable[..., Any]:
    @activity.defn(name=name)
    async def perform(raw: RawValue) -> RawValue:
        beating = asyncio.create_task(_send_heartbeats())
        try:
            with without_ledgers():
                done = await work(unpack(kind, raw))
        except StoreError as error:  # The agent has not been called, so another try is safe.
            raise ApplicationError(str(error), type="StoreError") from None
        except Exception as error:  # The user's own exceptions are observations by now.
            raise _wire.non_retryable(error) from error
        finally:
            beating.cancel()
        why = activity.cancellation_details()
        if why is not None and not why.cancel_requested:
            # A function that swallowed a worker's shutdown may have returned half-done work.
            raise asyncio.CancelledError
        return done

    return perform


async def _send_heartbeats() -> None:
    timeout = activity.info().heartbeat_timeout
    pause = min(HEARTBEAT_SECONDS, timeout.total_seconds() / 4) if timeout else HEARTBEAT_SECONDS
    while True:
        await asyncio.sleep(pause)
        activity.heartbeat()
