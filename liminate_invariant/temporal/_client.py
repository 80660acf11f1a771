"""Starts a run, and follows it from any process."""

import uuid
from collections.abc import Iterable, Mapping
from typing import Any, Unpack, cast

from temporalio.client import Client, WorkflowFailureError
from temporalio.common import RawValue, WorkflowIDReusePolicy
from temporalio.exceptions import ApplicationError

from .._contract import ContractSource, as_contract, bind, stored_settings
from .._effects.guard import check_session
from .._models.errors import InvariantError, OptionError
from .._models.labels import check_tags
from .._models.policy import PolicyOptions, check_count, check_seconds, make_policy
from .._models.result import InvariantResult
from .._runtime.setup import Options, check_goal, check_options
from .._support.calls import call
from .._support.clock import utc_today
from ._limits import max_bytes_for
from ._scheduling import FOR_EVER
from ._wire import WORKFLOW, ContractSpec, Progress, RunRequest, WorkflowInput, pack, unpack


class Run:
    """A run on a Temporal server, which any process can follow.

    Args:
        client: A connection to the server.
        id: The workflow's id.

    Attributes:
        handle: Temporal's own handle of the workflow.
    """

    def __init__(self, client: Client, id: str) -> None:
        self.id = id
        self.handle = client.get_workflow_handle(id, result_type=RawValue)

    async def result(self) -> InvariantResult:
        """Wait for the run to end.

        Returns:
            The result, as `run` gives it.

        Raises:
            OptionError: The worker lacks a name or a pack, or a function does not fit the contract.
            InvariantError: The workflow failed, for example on a payload that is too large.
            WorkflowFailureError: Temporal's own, if the run was cancelled.
        """
        try:
            return unpack(InvariantResult, await self.handle.result())
        except WorkflowFailureError as error:
            cause = error.cause
            if not isinstance(cause, ApplicationError):
                raise
            if cause.type == "OptionError":
                raise OptionError(cause.message) from error
            raise InvariantError(f"The run {self.id} failed. {cause}") from error

    async def state(self) -> Progress:
        """Ask where the run stands. A worker must be up."""
        return unpack(Progress, await self.handle.query("state", result_type=RawValue))

    async def wake(self) -> None:
        """Sample pending ground now, or as soon as the run would begin to wait."""
        await self.handle.signal("wake")

    async def cancel(self) -> None:
        """Cancel the run, and its calls at their next heartbeat."""
        await self.handle.cancel()


async def start(
    client: Client,
    contract: ContractSource,
    agent: str,
    goal: str | None = None,
    probes: Iterable[str] | Mapping[str, str] | None = None,
    *,
    task_queue: str,
    id: str | None = None,
    narratia: str | None = None,
    coverage: str | None = None,
    guard: str | None = None,
    session: str | None = None,
    domain_packs: Iterable[Any] | None = None,
    log_values: bool = False,
    tags: Mapping[str, str] | None = None,
    recheck_every: float = 60.0,
    max_wait: float = 86_400.0,
    heartbeat_timeout: float = 30.0,
    attempts: int = 3,
    **options: Unpack[PolicyOptions],
) -> Run:
    """Start `run` on Temporal, with the names that workers have registered in place of functions.

    What only a worker can check, such as an unknown name, is raised by `Run.result`, and the agent
    has not been called by then.

    Args:
        client: A connection to the server.
        contract: The rules, as text, the `Path` of a file, or a `Contract`.
        agent: The name of an agent.
        goal: What the agent is asked to do.
        probes: The names of probes, or a mapping from the contract's inputs to them.
        task_queue: The queue that the workers poll.
        id: The workflow's id. Default: a random one.
        narratia: The name of a proposer.
        coverage: The name of a tracker.
        guard: The name of a guard.
        session: The guard's session. Default: a new one.
        domain_packs: Liminate packs whose words the contract uses. The workers need them too.
        log_values: Whether logs hold the values of answers and probes.
        tags: As for `run`.
        recheck_every: Seconds between samples of a probe that is pending.
        max_wait: Seconds of such waiting in all, after which the result has pending claims.
        heartbeat_timeout: Seconds of silence after which a worker counts as dead.
        attempts: How often a call may begin, if its workers die or stop.
        **options: The limits of `run`, such as `max_cycles` and `timeout`. Not `on_cycle`.

    Returns:
        The run, which has been started.

    Raises:
        ContractError: The contract cannot be read.
        OptionError: An argument makes no sense.
        WorkflowAlreadyStartedError: Temporal's own, if the server still knows the id.
    """
    if "on_cycle" in options:
        raise OptionError("on_cycle cannot follow a run to a worker. Use Run.state().")
    for name in options.keys() & {"output", "given", "checks"}:
        raise OptionError(
            f"A run on Temporal takes no {name}: only names travel to a worker, and the history "
            "keeps all that does. Register a probe, which can read the answer and your data."
        )
    if "store" in options:
        raise OptionError("Temporal keeps the run. For its guarded calls, give the worker a store.")
    if "run_id" in options:
        raise OptionError("A run on Temporal takes no run_id. Give its workflow an id.")
    if session is not None and guard is None:
        raise OptionError("session belongs to a guard. Give guard= too.")
    policy = make_policy(**check_options(cast(Options, {**options, "log_values": log_values})))
    names = _probe_names(probes)
    job = RunRequest(
        agent=_name("agent", agent),
        goal=check_goal(goal),
        narratia=None if narratia is None else _name("narratia", narratia),
        coverage=None if coverage is None else _name("coverage", coverage),
        guard=None if guard is None else _name("guard", guard),
        session=None if session is None else check_session(session),
        policy=policy,
        log_values=log_values,
        tags=check_tags(tags),
        recheck_every=_seconds("recheck_every", recheck_every),
        max_wait=0.0 if max_wait == 0 else _seconds("max_wait", max_wait),
        heartbeat_timeout=_seconds("heartbeat_timeout", heartbeat_timeout, least=1),
        attempts=min(check_count("attempts", attempts, least=1), 2**31 - 1),
        terms=await call(_contract_spec, contract, domain_packs, names),
    )
    id = f"invariant-{uuid.uuid4().hex}" if id is None else id
    begin = pack(WorkflowInput(job), "The job", await max_bytes_for(client, id))
    # A starter that is retried must not run the agent, and its effects, a second time.
    once = WorkflowIDReusePolicy.REJECT_DUPLICATE
    await client.start_workflow(WORKFLOW, begin, id=id, task_queue=task_queue, id_reuse_policy=once)
    return Run(client, id)


def _contract_spec(
    source: ContractSource, packs: Iterable[Any] | None, probes: dict[str, str]
) -> ContractSpec:
    contract = as_contract(source, packs)
    bind(contract, tuple(probes), utc_today())  # Refuses a probe that no claim reads.
    return ContractSpec(contract.text, stored_settings(contract), probes)


def _name(option: str, given: object) -> str:
    if not isinstance(given, str):
        raise OptionError(
            f"{option} must be a name that workers have registered, not {type(given).__name__}."
        )
    return given


def _probe_names(probes: Iterable[str] | Mapping[str, str] | None) -> dict[str, str]:
    if isinstance(probes, str) or not isinstance(probes, Iterable | None):
        raise OptionError('probes must be a list of names, such as ["tests"].')
    pairs = probes.items() if isinstance(probes, Mapping) else ((n, n) for n in probes or ())
    return {_name("A probe", key): _name("A probe", name) for key, name in pairs}


def _seconds(option: str, value: float, least: float = 0) -> float:
    if check_seconds(option, value) < least:
        raise OptionError(f"{option} must be at least {least} s, not {value!r}.")
    return min(value, FOR_EVER.total_seconds())
