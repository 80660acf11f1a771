"""Makes a worker of what the caller registers."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Annotated, Any

from pydantic import StrictStr
from temporalio.client import Client
from temporalio.worker import Worker
from typing_extensions import TypedDict

from .._agents.calling import describe_probe
from .._coverage.tracker import CoverageTracker
from .._guards.guard import Guard
from .._guards.tools import state_of
from .._models.checks import Hidden
from .._models.errors import OptionError
from .._models.exchange import Agent
from .._models.masks import MaskItems
from .._models.probe import Probe
from .._models.validation import Function, Wanted, checked
from .._narratia.proposer import Narratia
from .._runtime.checking import output_type
from .._runtime.spec import Checks, Probes, check_options
from .._storage.store import BaseStore
from ._activities import HEARTBEAT_SECONDS, Activities
from ._contracts import register_packs
from ._registry import Registry
from ._secrets import Secrets, SecretsInterceptor
from ._workflow import InvariantWorkflow, PinnedWorkflow

_ByName = Annotated[
    Mapping[StrictStr, Any], Wanted('a mapping from names to what they stand for: {"name": ...}')
]


class _Registered(TypedDict):
    agents: _ByName
    probes: Probes | None
    outputs: _ByName | None
    hidden: _ByName | None
    narratia: _ByName | None
    coverage: _ByName | None
    guards: _ByName | None


def worker(
    client: Client,
    *,
    task_queue: str,
    agents: Mapping[str, Agent],
    probes: Probes | None = None,
    outputs: Mapping[str, Any] | None = None,
    checks: Checks | None = None,
    hidden: Mapping[str, Any] | None = None,
    mask: MaskItems | None = None,
    narratia: Mapping[str, Narratia] | None = None,
    coverage: Mapping[str, CoverageTracker] | None = None,
    guards: Mapping[str, Guard] | None = None,
    store: BaseStore | None = None,
    domain_packs: Iterable[Any] | None = None,
    **options: Any,
) -> Worker:
    """Make a worker that serves runs. Every worker on a task queue must register the same.

    One run has at most 100 calls under way, with 2 MB of input between them. A run that waits takes
    no activity slot. When the server suggests it, a run continues as new after a cycle or a wait.

    Args:
        client: A connection to the server.
        task_queue: The queue to poll.
        agents: The agents, by the names that `start` uses.
        probes: The probes, by name.
        outputs: The output types, by name.
        checks: The functions or `Check`s, by name.
        hidden: The hidden values, by name. They are never sent to the server. Each must stay the
            same while a run that reads it is open.
        mask: Patterns and `Hidden` secrets that are masked in every run, beside the run's own.
        narratia: The proposers, by name.
        coverage: The trackers, by name. They gain no evidence: that goes into a run's result. Only
            the agent may call a tracker's effects.
        guards: The guards, by name. Each has this `store`, or none and then uses it.
        store: Where runs are saved and guarded calls are counted. While it is unreachable or
            locked, a run waits. Without it, only the agent may call guarded tools, and a run with
            `session`, `approve_if` or a limit over all sessions is refused. A worker that shuts
            down then passes up to 1 MB of calls on to the next attempt.
        domain_packs: The Liminate packs that any run's contract uses.
        **options: Those of Temporal's `Worker`, such as `deployment_config`. Its `workflows`,
            `activities` and `interceptors` are added to ours.

    Returns:
        Temporal's `Worker`, which is not yet running.

    Raises:
        OptionError: Something that is registered is of the wrong kind.
    """
    named = _Registered(
        agents=agents,
        probes=probes,
        outputs=outputs,
        hidden=hidden,
        narratia=narratia,
        coverage=coverage,
        guards=guards,
    )
    checked(_Registered, named)
    check_options({"checks": checks, "mask": mask, "store": store})
    wrapped = {}
    for name, value in (hidden or {}).items():
        wrapped[name] = value if isinstance(value, Hidden) else Hidden(value)
    registry = Registry(
        agents=dict(agents),
        probes=dict(probes or {}),
        outputs=dict(outputs or {}),
        checks=dict(checks or {}),
        narratia=dict(narratia or {}),
        coverage=dict(coverage or {}),
        guards=dict(guards or {}),
        secrets=Secrets(wrapped, tuple(mask or ())),
        store=store,
    )
    _check_each(registry)
    register_packs(domain_packs)
    # Left alone, the SDK holds heartbeats back, and a cancellation arrives only with one.
    options.setdefault("max_heartbeat_throttle_interval", timedelta(seconds=HEARTBEAT_SECONDS / 2))
    deployment = options.get("deployment_config")
    is_versioned = deployment is not None and deployment.use_worker_versioning
    ours = PinnedWorkflow if is_versioned else InvariantWorkflow
    return Worker(
        client,
        task_queue=task_queue,
        workflows=[ours, *options.pop("workflows", ())],
        activities=[*Activities(registry).all(), *options.pop("activities", ())],
        interceptors=[SecretsInterceptor(registry.secrets), *options.pop("interceptors", ())],
        **options,
    )


def _check_each(registry: Registry) -> None:
    for name, agent in registry.agents.items():
        checked(Function, agent, f"The agent {name!r}")
    for name, probe in registry.probes.items():
        describe_probe(name, Probe(probe))
    for kind in registry.outputs.values():
        output_type(kind)
    by_option: dict[str, Mapping[str, object]] = {
        "output": registry.outputs,
        "narratia": registry.narratia,
        "coverage": registry.coverage,
        "guard": registry.guards,
    }
    for option, registered in by_option.items():
        for name, value in registered.items():
            # `check_options` would let None pass, since to a run it means "not given".
            if value is None:
                raise OptionError(f"The {option} {name!r} is None.")
            check_options({option: value})
    for name, guard in registry.guards.items():
        if state_of(guard).store is not None and state_of(guard).store is not registry.store:
            raise OptionError(
                f"The guard {name!r} has a store that is not the worker's. Give the same one to "
                "worker(store=...), so that an attempt that was given up can make no more calls."
            )
