"""`run`, `stream`, `resume` and `verify`: the ways into the one loop."""

import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Unpack

import anyio
import anyio.from_thread
import anyio.lowlevel

from .._agents.output import WRAPPER
from .._agents.replies import parse_reply
from .._contract import Contract, ContractSource
from .._guards.guard import Guard
from .._guards.runs import adopt_session, check_session_exists, workers_for
from .._models.errors import OptionError
from .._models.events import Event
from .._models.exchange import Agent, AgentTask
from .._models.result import InvariantResult, OutputT
from .._storage.store import BaseStore, workers_of
from .._support.calls import call, run_in_new_loop
from .._support.feeds import Feed
from .describing import PreparedRun
from .driver import Driver
from .features import features_of
from .features.streaming import Streaming
from .prepare import prepare
from .spec import Options, Probes, Resume, RunSpec, check_options

_MAX_INLINE = 2_000


async def run(
    contract: ContractSource | None,
    agent: Agent,
    goal: str | None = None,
    probes: Probes | None = None,
    **options: Unpack[Options[OutputT]],
) -> InvariantResult[OutputT]:
    """Ask the agent, check its answer against the contract and the probes, and feed failures back.

    Whatever the agent and the probes do ends in a result, never in an exception.

    Args:
        contract: The rules, as text, the `Path` of a file, or a `Contract`. None where `output` or
            `checks` say it all.
        agent: A function, sync or async, from an `AgentTask` to a mapping of values or an
            `AgentResponse`. `simple` makes one of a model, and a `Team` of several agents.
        goal: What the agent is asked to do.
        probes: By input name, the function or `Probe` that measures it. The agent cannot supply
            these names.
        **options: Any of those below.

    Keyword Args:
        output (type): Any type that pydantic validates. The answer must be one, the rules judge its
            fields, and `result.output` is the object.
        given (Mapping): Trusted values by input name, which the agent cannot supply or replace.
            Wrap one in `Hidden` to keep it out of prompts, logs and results.
        checks (Mapping): Claims by name, each a function or `Check` of the output or the answer.
        misreports (str): "report" if a false statement about a probe's value is only to be
            recorded. Default: "fail", which keeps its cycle from converging.
        max_cycles (int): How often the agent is asked at most. Default: 5.
        stall_after (int): A claim that fails this often on the same values is given up. Default: 3.
        stabilization_k (int): Samples of a probe that must agree for a verdict. Default: 3.
        confirm_samples (int): Samples that confirm a stall, or an end to flaking. Default: 9.
        flaky_threshold (float): The share of failing samples that a pass tolerates. Default: 0.
        acquisition_budget (int): Probe calls in the whole run.
        token_budget (int): Tokens after which the agent is not asked again. Nor is it after a reply
            that reports none.
        cost_budget (float): The same in US dollars.
        agent_timeout (float): Seconds for one answer.
        timeout (float): Seconds for the whole run.
        narratia (Narratia): A proposer of lasting rules.
        narratia_after (int): Failures of a claim before the proposer is asked. Default: 2.
        narratia_timeout (float): Seconds for one reply of the proposer.
        domain_packs (Iterable): Liminate packs whose words the contract uses.
        coverage (CoverageTracker): Gets the run's evidence, and guards its effects.
        guard (Guard): Checks the agent's tool calls, and gives the contract `NAME-calls`.
        session (str): The guard's session. Default: the one that the run is in, or else a new one.
        mask (Sequence): Regular expressions. What they match is `***` in feedback, logs, results
            and stores. A `Hidden` among them is a secret to be masked in the same way.
        on_cycle (Callable): Called, and awaited if need be, with each cycle's `CycleReport`. A sync
            function runs on the event loop. If it raises, that is logged and the run goes on.
        store (Store): Where the run is saved, after each cycle.
        save (str): A JSON file to which the result is written, after each cycle.
        tags (Mapping): Text by name, such as a prompt's version, by which to find and compare runs.
        run_id (str): An id of your own, such as an order's. Default: a random one.
        approve (str): The token of a `Review`, with which a person accepts its edits.
        log_values (bool): Whether logs and spans hold the values of answers and probes.

    Returns:
        The result, which is true only if every claim passed.

    Raises:
        ContractError: The contract cannot be read. The agent has not been called.
        OptionError: An argument makes no sense. The agent has not been called.
        StoreError: The store has this `run_id` already, or cannot be used.
    """
    return await run_spec(RunSpec(contract, agent, goal, probes, options))


def run_sync(
    contract: ContractSource | None,
    agent: Agent,
    goal: str | None = None,
    probes: Probes | None = None,
    **options: Unpack[Options[OutputT]],
) -> InvariantResult[OutputT]:
    """`run` for code that cannot await. It blocks, also where an event loop is running.

    Args:
        contract: As for `run`.
        agent: As for `run`.
        goal: As for `run`.
        probes: As for `run`.
        **options: Any of the options of `run`.
    """
    return _wait_for(functools.partial(run, contract, agent, goal, probes, **options))


async def verify(
    contract: ContractSource | None,
    answer: Any = None,
    probes: Probes | None = None,
    **options: Unpack[Options[OutputT]],
) -> InvariantResult[OutputT]:
    """Judge an answer that you already have, and the world as it stands: one cycle, and no agent.

    Args:
        contract: As for `run`.
        answer: A mapping, a model or a dataclass, or the text of a model's reply. None where the
            contract reads only probes and given values.
        probes: As for `run`.
        **options: Any of the options of `run` but `max_cycles`. With `guard`, the calls that count
            are all those of the session.
    """
    if "max_cycles" in options:
        raise OptionError("verify makes one cycle, so it takes no max_cycles.")
    options["max_cycles"] = 1
    guard = check_options(options).get("guard")
    if guard:
        session = options.get("session")
        store = options.get("store")
        await workers_for(guard, store).run(check_session_exists, guard, session, store)
    return await run(contract, answering(answer, guard), None, probes, **options)


def answering(answer: Any, guard: Guard | None) -> Agent:
    """An agent for work that is done already. Its calls are all those of the guard's session."""

    async def agent(task: AgentTask) -> Any:
        if guard:
            await workers_for(guard, None).run(adopt_session, guard)
        if isinstance(answer, str) and list(task.wanted) != [WRAPPER]:
            return parse_reply(answer, task)
        return answer

    return agent


def verify_sync(
    contract: ContractSource | None,
    answer: Any = None,
    probes: Probes | None = None,
    **options: Unpack[Options[OutputT]],
) -> InvariantResult[OutputT]:
    """`verify` for code that cannot await.

    Args:
        contract: As for `run`.
        answer: As for `verify`.
        probes: As for `run`.
        **options: As for `verify`.
    """
    return _wait_for(functools.partial(verify, contract, answer, probes, **options))


def _wait_for(start: Callable[[], Awaitable[InvariantResult[OutputT]]]) -> InvariantResult[OutputT]:
    if not _in_event_loop():
        return run_in_new_loop(start)
    with anyio.from_thread.start_blocking_portal() as portal:
        return portal.call(start)


def stream(
    contract: ContractSource | None,
    agent: Agent,
    goal: str | None = None,
    probes: Probes | None = None,
    **options: Unpack[Options],
) -> AbstractAsyncContextManager[AsyncIterator[Event]]:
    """`run`, as events. The last one holds the result, and leaving the block cancels the run.

    The agent is called only when every earlier event has been read, so a reader that stops
    causes no further call.

    Args:
        contract: As for `run`.
        agent: As for `run`.
        goal: As for `run`.
        probes: As for `run`.
        **options: Any of the options of `run`.
    """
    return RunFeed(RunSpec(contract, agent, goal, probes, options))


class RunFeed(Feed[Event]):
    """A run's events. Whatever is wrong with its description is raised on entry."""

    def __init__(self, run: RunSpec | PreparedRun) -> None:
        super().__init__(self._drive)
        self._given = run

    async def __aenter__(self) -> AsyncIterator[Event]:
        if isinstance(self._given, RunSpec):
            self._prepared = await prepare_aside(self._given)
        else:
            self._prepared = self._given
        return await super().__aenter__()

    async def _drive(self, send: Callable[[Event], None]) -> None:
        await drive(self._prepared, Streaming(send, self.caught_up))


async def resume(
    checkpoint: str | bytes,
    agent: Agent,
    probes: Probes | None = None,
    *,
    contract: ContractSource | None = None,
    hint: str | None = None,
    more_cycles: int | None = None,
    accept_changes: bool = False,
    **options: Unpack[Options[OutputT]],
) -> InvariantResult[OutputT]:
    """Go on from a result's or a cycle's checkpoint, in any process.

    Ground that was pending or unknown is sampled again without asking the agent. The checks of a
    converged run are called again, unless its answer was stored masked.

    The run keeps its id and its date, and the clock for `timeout` starts again. A `hint`,
    `more_cycles` or a higher `max_cycles` starts the count towards a stall again.

    The agent, the proposer, budgets, sampling options, a mask's patterns, and a probe's timeout and
    credentials may differ from the run's. So may the folder that a probe measures, if the old path
    is gone. A run of release 0.3.0 or earlier did not record its probes' settings or its guard's
    rules, so those are not compared.

    These changes need a new run, even with `accept_changes`:

    - The agent would supply an input that was measured or hidden.
    - The guard is added or left out, its session changes, or a tracker through which the run made
      calls is left out.
    - A probe that needs a baseline is added, or the settings behind a `NAME-before` change.

    Args:
        checkpoint: `result.checkpoint`, or a `CycleReport`'s.
        agent: As for `run`.
        probes: A probe for each name that the run measured, and for no other.
        contract: Today's contract, to be sure that it is still the run's.
        hint: Advice from a person, which the agent's task carries. Escalated claims get another
            chance.
        more_cycles: Further cycles to allow. Escalated claims get another chance.
        accept_changes: Whether to go on although the judge has changed. The last answer and the
            ground are then judged again, and `result.accepted_changes` records it.
        **options: Any of the options of `run`. Those that tune it stay as they were unless given.
            Its `output`, `checks`, `guard`, `mask` and hidden values must be given again. With
            `store`, the run goes on from the store's copy of it, if that is the later one.

    Raises:
        CheckpointError: The checkpoint is damaged or is from a later release, or the run had
            another judge: other rules, probes, checks, given values or output type.
    """
    resuming = Resume(checkpoint, hint, more_cycles, accept_changes)
    return await run_spec(RunSpec(contract, agent, None, probes, options, resuming))


# Pydantic builds a whole model for `InvariantResult[Any]`, so that is in quotes.
async def run_spec(spec: RunSpec) -> "InvariantResult[Any]":
    return await drive(await prepare_aside(spec))


async def drive(
    prepared: PreparedRun, streaming: Streaming | None = None
) -> "InvariantResult[Any]":
    await prepared.performer.checker.confirm_pass(prepared.state)
    return await Driver(prepared, features_of(prepared, streaming)).run()


async def prepare_aside(spec: RunSpec) -> PreparedRun:
    """Reading a file or compiling a long contract happens in a thread, to keep the loop free."""
    text = spec.contract.text if isinstance(spec.contract, Contract) else spec.contract
    is_short = text is None or (isinstance(text, str) and len(text) <= _MAX_INLINE)
    if is_short and spec.resume is None:
        return prepare(spec)
    store = spec.options.get("store")
    if isinstance(store, BaseStore):
        return await workers_of(store).run(prepare, spec)
    run: PreparedRun = await call(prepare, spec)
    return run


def _in_event_loop() -> bool:
    try:
        anyio.lowlevel.current_token()
    except RuntimeError:
        return False
    return True
