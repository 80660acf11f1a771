"""The public `Chat`."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Unpack

import anyio

from ..._contract import ContractSource
from ..._core.plan import plan_for
from ..._guards.guard import Guard
from ..._guards.runs import ledger_for_chat, says_of, store_of
from ..._guards.state import session_of
from ..._guards.tools import state_of
from ..._models.errors import OptionError
from ..._models.events import ChatEvent, Replied
from ..._models.exchange import REPLY, Agent, Message
from ..._models.result import InvariantResult
from ..._models.store_errors import StoreError
from ..._models.turns import Turn
from ..._models.validation import checked
from ..._models.values import copy_json, normalize_key
from ..._storage.store import BaseStore
from ..._support.feeds import Feed
from ..describing import PreparedRun
from ..run import drive, prepare_aside
from ..spec import Options, Probes, RunSpec, TurnSpec, Words, check_options
from .carried import Carried
from .history import History, accepted_reply, new_calls
from .stand_ins import StandIn, checked_stand_in, reply_of

_FALLBACK = "I'm sorry, I can't give you a reliable answer just now."
_ON_HOLD = "This needs a person's approval first."
_MAX_CYCLES = 3
_GAVE_A_REPLY = "the agent gave a reply"
_NOT_FOR_A_CHAT = ("output", "run_id", "save", "approve")


class Chat:
    """A conversation with an agent, whose replies are checked before the person sees them.

    Each turn is a run. A reply that fails is asked for again, and no effect is repeated for it.

    A reply is held to the calls by the words in each tool's `says`:

    - A call backs a report only if it succeeded. "I've started the refund, and it awaits approval"
      may rest on a call that waits. "Done!" is checked only if some tool has `says`.
    - A sentence about the past or an outsider, such as "It was cancelled by the airline", needs no
      call. If the agent has tried that tool and never succeeded, a lookup must show it.
    - If a tool's latest call did not succeed, a report of an earlier one must tell them apart by an
      id or an amount. This rule and the one before are lifted if the reply admits a failure. It
      does so with a word such as "blocked" or "pending", or a negation such as "I could not".
    - A lookup that shows the work, as `"status": "refunded"` does, backs "It has already been
      refunded". It never backs "I refunded", or a verb with "now", "just" or "successfully".
    - An amount needs a currency's sign, code or name, and must match to the cent. A total may be
      the sum of one argument over the tool's last few calls. A call's number is read as cents only
      if its field's name has `cents` in it.

    With a store, each turn is a stored run whose tag `chat` holds the session's name. Pruning that
    run takes the turn out of the history. A turn that was cancelled or killed stays in the history,
    with its calls and no reply. After a kill, the next turn waits until the store's `lease` runs
    out.

    Args:
        agent: A function, sync or async, from an `AgentTask` to text. Every adapter gives one.
        contract: Rules on the text `reply`, and on each tool's `NAME-calls` in the turn.
        probes: As for `run`.
        fallback: The reply of a turn in which none of the agent's passed. A text is followed by the
            names of the turn's effects, as in "Already done: refund." Those are its calls, apart
            from lookups, that succeeded or whose outcome is unknown. A function gets those calls,
            and returns the whole reply.
        on_hold: The reply of a turn in which the agent stopped for an approval, and said nothing.
            It is a text or a function, as `fallback` is.
        **options: Those of `run`, except `output`, `run_id`, `save` and `approve`. `session` names
            the conversation. Each of the `checks` gets a mapping with the `reply` and the turn's
            `calls`. `store` defaults to the guard's, and `max_cycles` to 3.

    Attributes:
        guard: The guard that was given, or else one with no rules, which keeps the approvals.
        session: The name that was given, or that of the `guard.session` block in which the chat was
            made, or else a random one.

    Raises:
        OptionError: An argument makes no sense.
    """

    def __init__(
        self,
        agent: Agent,
        *,
        contract: ContractSource | None = None,
        probes: Probes | None = None,
        fallback: StandIn = _FALLBACK,
        on_hold: StandIn = _ON_HOLD,
        **options: Unpack[Options],
    ) -> None:
        for name in options.keys() & _NOT_FOR_A_CHAT:
            raise OptionError(f"{name} belongs to a single run, so a chat does not take it.")
        self._agent = agent
        self._contract = contract
        self._probes = probes
        self._fallback = checked_stand_in(fallback, "fallback")
        self._on_hold = checked_stand_in(on_hold, "on_hold")
        options["guard"] = options.get("guard") or Guard(store=options.get("store"))
        self._options = given = check_options(options)
        self.guard: Guard = options["guard"]  # type: ignore[assignment]
        self.session: str = (
            given.get("session") or session_of(state_of(self.guard)) or os.urandom(16).hex()
        )
        store = given.get("store") or store_of(self.guard)
        assert store is None or isinstance(store, BaseStore)
        given["session"] = self.session
        given["store"] = store
        given["tags"] = {**(given.get("tags") or {}), "chat": self.session}
        given["checks"] = {_GAVE_A_REPLY: _is_a_reply, **(given.get("checks") or {})}
        given.setdefault("max_cycles", _MAX_CYCLES)
        self._history = History(self.session, store, ledger_for_chat(self.guard, store))
        self._carried = Carried()
        self._one_at_a_time = anyio.Lock()

    async def say(self, message: str | None = None) -> Turn:
        """Take one turn. If another turn of the conversation is under way, it waits for that.

        Args:
            message: The person's words. Leave it out to let the agent go on after an approval.

        Returns:
            The turn. Whatever the agent does ends in one, never in an exception.

        Raises:
            ContractError: The contract cannot be read.
            OptionError: An argument of the chat makes no sense. The agent has not been called.
            StoreError: The store cannot be used.
        """
        return await self._take_turn(message, None)

    def stream(
        self, message: str | None = None
    ) -> AbstractAsyncContextManager[AsyncIterator[ChatEvent]]:
        """`say`, as events. Leaving the block cancels the turn.

        Each `CallDecided` and `CallEnded` comes as it happens. The last event is `Replied`, which
        has the reply once it has been checked.

        Args:
            message: As for `say`.
        """

        async def take_turn(send: Callable[[ChatEvent], None]) -> None:
            turn = await self._take_turn(message, send)
            run_id = turn.result.run_id
            cycle = turn.result.total_cycles
            send(Replied(run_id=run_id, cycle=cycle, text=turn.reply, turn=turn))

        return Feed(take_turn)

    async def history(self) -> list[Message]:
        """The person's words, the calls and the accepted replies, as OpenAI chat messages."""
        async with self._one_at_a_time:
            await self._history.catch_up()
            messages: list[Message] = copy_json(self._history.messages)
            return messages

    async def _take_turn(
        self, message: str | None, listener: Callable[[ChatEvent], None] | None
    ) -> Turn:
        if message is not None:
            message = checked(Words, message, "The message")
        async with self._one_at_a_time:
            while True:
                await self._history.catch_up()
                earlier_calls = self._history.calls.copy()
                turn = TurnSpec(self._history.messages, earlier_calls, self._carried, listener)
                if message is None:
                    turn.inherited = self._history.unfinished_work()
                try:
                    return self._turn_of(await self._run(message, turn), turn)
                except StoreError as error:
                    # If another process has taken this turn, the loop goes on to the next one.
                    if error.code != "exists":
                        raise

    async def _run(self, message: str | None, turn: TurnSpec) -> InvariantResult:
        options = self._options.copy()
        options["run_id"] = self._history.next_id
        spec = RunSpec(self._contract, self._agent, message, self._probes, options, turn=turn)
        run = await prepare_aside(spec)
        _check_inputs(run)
        try:
            return await drive(run)
        finally:
            if turn.result is not None and options["store"] is None:
                self._history.add(turn.result, turn.result.calls)

    def _turn_of(self, result: InvariantResult, turn: TurnSpec) -> Turn:
        problems = []
        calls = new_calls(result.calls, turn.earlier_calls)
        if accepted_reply(result) is not None and turn.reply is not None:
            reply = turn.reply
        elif result.waiting and result.pending:
            reply = reply_of(self._on_hold, calls, says_of(self.guard))
        else:
            reply = reply_of(self._fallback, calls, says_of(self.guard))
            problems = _problems(result)
        return Turn(
            reply=reply,
            problems=problems,
            calls=calls,
            waiting=result.waiting,
            result=result,
        )


def _is_a_reply(answer: dict[str, Any]) -> bool | str:
    reply = answer.get(REPLY)
    if isinstance(reply, str) and reply.strip():
        return True
    return "The reply holds no text."


def _check_inputs(run: PreparedRun) -> None:
    for name in plan_for(run.rules).wanted:
        if normalize_key(name) != REPLY:
            raise OptionError(
                f"The contract reads {name}, but in a chat the agent supplies only {REPLY}. "
                "Give the value with given= or probes=."
            )


def _problems(result: InvariantResult) -> list[str]:
    if result.error:
        return [str(result.error)]
    if result.declined:
        return [f"The agent declined: {result.declined}"]
    last = result.history[-1]
    if last.problem:
        return [last.problem]
    told = [failure["message"] for failure in last.failures]
    return told or [f"{claim.name}: {claim.message}" for claim in result.escalated + result.pending]
