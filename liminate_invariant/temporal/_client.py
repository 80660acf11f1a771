"""Starts a run, and follows it from any process."""

import json
import uuid
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from temporalio.client import Client, WorkflowFailureError
from temporalio.common import RawValue, WorkflowIDReusePolicy
from temporalio.exceptions import ApplicationError

from .._contract import ContractSource
from .._models.checkpoints import unseal
from .._models.errors import OptionError
from .._models.result import InvariantResult
from .._models.validation import Count, Flag, Text, checked
from .._models.values import is_masked, writable
from .._runtime.checking import Checker
from .._storage.checkpoints import restore
from .._support.calls import call
from .._support.files import decode
from ._failures import as_error
from ._limits import max_bytes_for
from ._payloads import pack, unpack
from ._requests import StartOptions, check_start_options, new_request, resumed_request
from ._wire import WORKFLOW, Progress, ResumeRequest, SentResult, WorkflowInput


class Run:
    """A run on a Temporal server, which any process can follow.

    Args:
        client: A connection to the server.
        id: The workflow's id.
        output: The run's output type. Without it, `result.output` is plain data.

    Attributes:
        handle: Temporal's own handle of the workflow.
    """

    def __init__(self, client: Client, id: str, *, output: Any = None) -> None:
        self.id = id
        self.handle = client.get_workflow_handle(id, result_type=RawValue)
        self._checker = Checker(output, {})

    async def result(self) -> InvariantResult:
        """Wait for the run to end.

        Returns:
            The result, as `run` gives it.

        Raises:
            OptionError: The worker lacks a name or a pack, or a function does not fit the contract.
            CheckpointError: The run that was to be resumed had another judge.
            StoreError: The workers' store has this `run_id` already, or cannot be used.
            InvariantError: The workflow failed, for example on a payload that is too large.
            WorkflowFailureError: Temporal's own, if the run was cancelled or terminated.
        """
        try:
            raw = await self.handle.result()
        except WorkflowFailureError as error:
            if not isinstance(error.cause, ApplicationError):
                raise
            raise as_error(error.cause, self.id) from error
        result: InvariantResult = await call(self._read, raw)
        return result

    def _read(self, raw: RawValue) -> InvariantResult:
        result = unpack(SentResult, raw).whole()
        # As in `run`, an output that holds a secret stays masked data.
        if self._checker.type is None or is_masked(result.output):
            return result
        _, state = restore(result)
        return result.model_copy(update={"output": self._checker.last_output(state)})

    async def state(self) -> Progress:
        """Ask where the run stands. A worker must be up."""
        return unpack(Progress, await self.handle.query("state", result_type=RawValue))

    async def wake(self) -> None:
        """Sample pending ground now, or as soon as the run would begin to wait.

        If the run has ended, this raises Temporal's `RPCError`.
        """
        await self.handle.signal("wake")

    async def cancel(self) -> None:
        """Cancel the run, and its calls at their next heartbeat."""
        await self.handle.cancel()


async def start(
    client: Client,
    contract: ContractSource | None,
    agent: str,
    goal: str | None = None,
    probes: Iterable[str] | Mapping[str, str] | None = None,
    *,
    task_queue: str,
    **options: Unpack[StartOptions],
) -> Run:
    """Start `run` on Temporal, with the names that workers have registered in place of objects.

    What only a worker can check, such as an unknown name, is raised by `Run.result`, and the agent
    has not been called by then.

    Args:
        client: A connection to the server.
        contract: As for `run`. The workers need its `domain_packs` too.
        agent: The name of an agent.
        goal: What the agent is asked to do.
        probes: The names of probes, or a mapping from the contract's inputs to them.
        task_queue: The queue that the workers poll.
        **options: Those below, and the others of `run` but `on_cycle`, `store` and `save`.

    Keyword Args:
        id (str): The workflow's id. Default: a random one.
        output (type): The name of an output type, or the type itself, which is found by its
            `__name__`. Only with the type does `Run.result` have the typed object.
        checks (list): The names of checks, or a mapping from the names of claims to them.
        given (Mapping): Trusted values by input name. The history keeps them, so none is `Hidden`.
        hidden (list): The names of hidden values, or a mapping from the contract's inputs to them.
        mask (Sequence): Regular expressions, which are added to those of the workers.
        narratia (str): The name of a proposer.
        coverage (str): The name of a tracker.
        guard (str): The name of a guard.
        recheck_every (float): Seconds between samples of a probe that is pending. Default: 60. Each
            sample counts towards `acquisition_budget`, and the clock for `timeout` starts again
            after each wait.
        max_wait (float): Seconds of such waiting in all, after which the result has pending
            claims. Default: a day.
        heartbeat_timeout (float): Seconds of silence after which a worker counts as dead. Default:
            30. An async function must not block the event loop for so long.
        attempts (int): How often a call may begin, if its workers die or stop. Default: 3. After
            that, the call counts as having raised `WorkerLost`.

    Returns:
        The run, which has been started.

    Raises:
        ContractError: The contract cannot be read.
        OptionError: An argument makes no sense.
        WorkflowAlreadyStartedError: Temporal's own, if the server still knows the id.
    """
    options = check_start_options(options)
    request = await call(new_request, contract, agent, goal, probes, options)
    return await _begin(client, WorkflowInput(request, None, None), task_queue, options)


async def resume(
    client: Client,
    checkpoint: str | bytes,
    agent: str,
    probes: Iterable[str] | Mapping[str, str] | None = None,
    *,
    task_queue: str,
    contract: ContractSource | None = None,
    hint: str | None = None,
    more_cycles: int | None = None,
    accept_changes: bool = False,
    approve: str | None = None,
    **options: Unpack[StartOptions],
) -> Run:
    """Go on from a checkpoint in a new workflow, wherever the run began.

    A worker compares the judges, so it is `Run.result` that raises `CheckpointError` for a change.

    Args:
        client: A connection to the server.
        checkpoint: As for `invariant.resume`.
        agent: As for `start`.
        probes: As for `start`.
        task_queue: As for `start`.
        contract: As for `invariant.resume`.
        hint: As for `invariant.resume`.
        more_cycles: As for `invariant.resume`.
        accept_changes: As for `invariant.resume`.
        approve: The id of an agent's pause that no guard keeps. Edits cannot be approved here.
        **options: As for `start`. Give again what `invariant.resume` must be given again.

    Returns:
        The run, which has been started.

    Raises:
        CheckpointError: The checkpoint is damaged, or is from a later release.
        OptionError: An argument makes no sense.
    """
    options = check_start_options(options)
    hint = checked(Text | None, hint, "hint")
    resuming = ResumeRequest(
        await call(_as_text, checkpoint),
        hint and writable(hint),
        checked(Count | None, more_cycles, "more_cycles"),
        checked(Flag, accept_changes, "accept_changes"),
        checked(Text | None, approve, "approve"),
    )
    if approve is not None:
        await call(_check_is_a_pause, resuming.checkpoint, approve)
    request = await call(resumed_request, resuming.checkpoint, contract, agent, probes, options)
    return await _begin(client, WorkflowInput(request, resuming, None), task_queue, options)


def _check_is_a_pause(checkpoint: str, token: str) -> None:
    _, state = restore(checkpoint)
    if not any(one.id == token and not one.session for one in state.waiting):
        raise OptionError(
            "On Temporal, approve takes only the id of a pause that no guard keeps. Decide on a "
            "guarded call with guard.approve(). Give the token of edits to invariant.resume(), on "
            "the machine that has the edited files."
        )


def _as_text(checkpoint: object) -> str:
    if isinstance(checkpoint, InvariantResult):
        return checkpoint.checkpoint
    unseal(checkpoint)
    if isinstance(checkpoint, bytes):
        return decode(checkpoint)
    if isinstance(checkpoint, str):
        return checkpoint
    return json.dumps(checkpoint)


async def _begin(
    client: Client, begin: WorkflowInput, task_queue: str, options: StartOptions
) -> Run:
    id = options.get("id")
    if id is None:
        id = f"invariant-{uuid.uuid4().hex}"
    output = options.get("output")
    if isinstance(output, str):
        output = None  # Only a worker knows the type behind a name.
    run = Run(client, id, output=output)
    raw = await call(pack, begin, "The request", await max_bytes_for(client, id))
    # A starter that is retried must not run the agent, and its effects, a second time.
    once = WorkflowIDReusePolicy.REJECT_DUPLICATE
    await client.start_workflow(WORKFLOW, raw, id=id, task_queue=task_queue, id_reuse_policy=once)
    return run
