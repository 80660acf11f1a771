"""Makes a worker from functions and their names."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, TypeVar

from temporalio.client import Client
from temporalio.worker import Worker

from .._agents.calling import describe_probe
from .._coverage.tracker import CoverageTracker
from .._models.errors import OptionError
from .._models.exchange import Agent
from .._narratia.proposer import Narratia
from .._runtime.setup import Probes, check_options, check_probes
from ._activities import BEAT, Registry
from ._compiling import register_packs
from ._workflow import InvariantWorkflow

T = TypeVar("T")


def worker(
    client: Client,
    *,
    task_queue: str,
    agents: Mapping[str, Agent],
    probes: Probes | None = None,
    narratia: Mapping[str, Narratia] | None = None,
    coverage: Mapping[str, CoverageTracker] | None = None,
    domain_packs: Iterable[Any] | None = None,
    **options: Any,
) -> Worker:
    """A Temporal `Worker` that serves runs with these functions. `options` are `Worker`'s own.

    Every worker on a task queue must register the same names.
    """
    registry = Registry(
        _named("agents", agents),
        check_probes(probes),
        _named("narratia", narratia),
        _named("coverage", coverage),
    )
    _check(registry)
    register_packs(domain_packs)
    # Left alone, the SDK holds heartbeats back, and a cancellation arrives only with one.
    options.setdefault("max_heartbeat_throttle_interval", timedelta(seconds=BEAT / 2))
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


def _check(registry: Registry) -> None:
    for name, agent in registry.agents.items():
        if not callable(agent):
            raise OptionError(f"The agent {name!r} must be a function, not {type(agent).__name__}.")
    for name, probe in registry.probes.items():
        describe_probe(name, probe)
    for proposer in registry.narratia.values():
        check_options({"narratia": proposer})
    for tracker in registry.coverage.values():
        check_options({"coverage": tracker})
