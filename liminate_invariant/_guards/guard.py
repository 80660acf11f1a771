"""The public `Guard`."""

import inspect
import threading
import weakref
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Annotated, Any, Literal, TypeVar, overload

from .._contract import ContractSource
from .._models.approvals import Approval
from .._models.effects import Call
from .._models.errors import CheckpointError, OptionError, did_you_mean
from .._models.events import CallDecided
from .._models.masks import MaskItems, make_mask
from .._models.validation import (
    Duration,
    Flag,
    ReadAs,
    Text,
    Wanted,
    checked,
    in_seconds,
    validated,
    where,
)
from .._models.values import is_masked, normalize_key
from .._support.masking import MASK, Mask
from .arguments import changing_parameters, signature_from
from .attempts import Tool, attempt_async, attempt_sync, guarded, returns_text, signature_of
from .calls import GuardAttempt
from .deciding import decide, undecided
from .declaring import After, SyncFunction, make_rule
from .facts import Facts
from .ledger import Ledger, LedgerStore
from .limits import Limit
from .memory import MemoryLedger
from .rules import NEEDS_FAILED_IF, ToolRule, earnings
from .sessions import PLACES, Place, RunCalls, refuse_passing_context, setting
from .state import Ended, GuardState

T = TypeVar("T")
_LOCK = threading.Lock()

_Mode = Annotated[Literal["enforce", "shadow"], Wanted('"enforce" or "shadow"')]
_Store = Annotated[LedgerStore, Wanted('a Store, such as Store("runs.db")', secret=True)]
_Listener = Annotated[Callable[[CallDecided], object], ReadAs(SyncFunction)]
_SessionName = Annotated[Text, where(len), Wanted("some text")]


class Guard:
    """Checks each call of a tool before it runs. Any number of runs and threads may share it.

    Args:
        mode: `"enforce"` blocks a call that breaks a rule. `"shadow"` reports it and lets it run.
        store: A `Store`, whose processes then share limits and sessions. Without one, they are
            kept in this guard's memory, or in the store of a run that needs one.
        session_timeout: How long an idle session's calls are remembered, as a `timedelta` or in
            seconds. A named session's limits keep their totals after that.
        on_event: A sync function that gets each decision, as an `events.CallDecided`.
        log_values: Whether log lines hold the reasons, which quote arguments and facts.
        mask: Secrets to keep out of the store, as for `run`. It also covers calls outside any run.
        approval_timeout: How long after its request an approval can be given and used, as a
            `timedelta` or in seconds.

    Raises:
        OptionError: An argument makes no sense.
    """

    @validated
    def __init__(
        self,
        *,
        mode: _Mode = "enforce",
        store: _Store | None = None,
        session_timeout: Duration = 3600,
        on_event: _Listener | None = None,
        log_values: Flag = False,
        mask: MaskItems | None = None,
        approval_timeout: Duration = 86_400,
    ) -> None:
        idle = in_seconds(session_timeout)
        ledger = MemoryLedger(idle) if store is None else store._ledger(idle)
        self._state = GuardState(ledger, mode, on_event, log_values, in_seconds(approval_timeout))
        self._store = store
        self._mask: Mask | None = make_mask(mask) if mask else None
        self._rules: dict[str, ToolRule] = {}
        self._parameters: dict[str, list[str] | None] = {}
        """The parameter names of each wrapped or attached tool. None for one with `**kwargs`."""
        self._named: dict[str, frozenset[str] | None] = {}
        """The normalized parameter names of each tool with `**kwargs`. None for any other tool."""
        self._idle = idle
        self._stored: weakref.WeakKeyDictionary[LedgerStore, Ledger] = weakref.WeakKeyDictionary()
        """If the guard has no store, its ledger in each store that a run has brought."""
        self._signatures: dict[str, inspect.Signature] = {}

    @property
    def mode(self) -> Literal["enforce", "shadow"]:
        """Whether a call that breaks a rule is blocked, or only reported."""
        return self._state.mode

    @property
    def tools(self) -> list[str]:
        """The names of the tools that were given to `tool` or `rule`."""
        return list(self._rules)

    @property
    def unapplied(self) -> list[str]:
        """The names of the tools that have a `rule`, but whose functions `tool` has yet to wrap."""
        return [tool for tool in self._rules if tool not in self._parameters]

    @overload
    def tool(self, contract: Tool, /) -> Tool: ...

    @overload
    def tool(
        self,
        contract: ContractSource | None = None,
        *,
        facts: Facts | None = None,
        limits: Iterable[Limit] = (),
        after: After | None = None,
        failed_if: Callable[[Any], object] | None = None,
        name: str | None = None,
        repeatable: bool = False,
        says: Iterable[str] = (),
        approve_if: str | None = None,
    ) -> Callable[[Tool], Tool]: ...

    def tool(
        self,
        contract: Any = None,
        *,
        facts: Facts | None = None,
        limits: Iterable[Limit] = (),
        after: After | None = None,
        failed_if: Callable[[Any], object] | None = None,
        name: str | None = None,
        repeatable: bool = False,
        says: Iterable[str] = (),
        approve_if: str | None = None,
    ) -> Any:
        """Guard a function, sync or async. A call that breaks a rule raises `EffectBlocked`.

        Given no rule, the function follows the one that `rule` declares for its name. If there is
        none, its calls are only recorded.

        Args:
            contract: A strict contract over the call's arguments and its facts.
            facts: A function, sync or async, that returns further values for the contract, by
                name. Its parameters are filled by name from the call's arguments, and `calls` gets
                the session's earlier calls that ran. If it raises, the call is blocked.
            limits: Caps on totals and on numbers of calls.
            after: Tools that must have succeeded earlier in the session, each with the argument
                that must have had the same value, or with None.
            failed_if: Tells from the tool's result that it did nothing, as when it returns an
                error. Such a call counts towards no limit and satisfies no `after`.
            name: The tool's name. Default: the function's.
            repeatable: Whether a later cycle of a run may make the same call again. Otherwise it
                gets the first call's result, and the tool does not run.
            says: The verbs or nouns, such as "refund", by which a chat's reply reports this tool's
                work as done. Such a reply needs a call that succeeded.
            approve_if: A condition on the arguments and facts. A call that meets it and every
                other rule raises `ApprovalNeeded`, until a person approves it.

        Returns:
            A decorator, which keeps the function's signature.

        Raises:
            ContractError: The contract cannot be read, or is not strict.
            OptionError: An argument makes no sense, a rule needs a name that nothing supplies, or
                the tool has another rule already.
        """
        bare, contract = (contract, None) if callable(contract) else (None, contract)
        caps = tuple(limits) if isinstance(limits, Iterable) else limits
        words = tuple(says) if isinstance(says, Iterator) else says

        def decorate(fn: Tool) -> Tool:
            signature = signature_of(fn)
            parameters = signature.parameters.values()
            names = [p.name for p in parameters if p.kind is not p.VAR_KEYWORD]
            tool: Any = getattr(fn, "__name__", None) if name is None else name
            rule = make_rule(
                tool,
                contract,
                facts,
                caps,
                after,
                failed_if,
                repeatable,
                names,
                says=words,
                approve_if=approve_if,
            )
            closed = names if len(names) == len(parameters) else None
            self._declare(rule, closed)
            self.attach(tool, names, takes_more=closed is None)
            self._signatures[tool] = signature
            named = self._named[tool]
            if self.of(fn) == (self, tool):
                if rule.is_empty:  # Guarded twice, it would count each call twice.
                    return fn
                raise OptionError(f"{tool} is guarded already.")
            own = None if rule.is_empty else rule
            changing = changing_parameters(signature)

            def begin(arguments: dict[str, Any]) -> GuardAttempt:
                applied = own or self._rules[tool]
                for parameter in changing:
                    if not applied.needs(parameter):
                        arguments.pop(parameter, None)
                return GuardAttempt(self._state, applied, arguments, named)

            wrapper: Any = guarded(fn, begin)
            wrapper._guarded_as = (self, tool)
            return wrapper  # type: ignore[no-any-return]

        return decorate if bare is None else decorate(bare)

    def rule(
        self,
        name: str,
        contract: ContractSource | None = None,
        *,
        facts: Facts | None = None,
        limits: Iterable[Limit] = (),
        after: After | None = None,
        failed_if: Callable[[Any], object] | None = None,
        repeatable: bool = False,
        says: Iterable[str] = (),
        approve_if: str | None = None,
    ) -> None:
        """Declare the rule of a tool that is defined elsewhere. `tool(name=name)` applies it.

        Args:
            name: The tool's name.
            contract: As for `tool`.
            facts: As for `tool`.
            limits: As for `tool`.
            after: As for `tool`.
            failed_if: As for `tool`.
            repeatable: As for `tool`.
            says: As for `tool`.
            approve_if: As for `tool`.

        Raises:
            ContractError: As for `tool`.
            OptionError: As for `tool`.
        """
        rule = make_rule(
            name,
            contract,
            facts,
            limits,
            after,
            failed_if,
            repeatable,
            says=says,
            approve_if=approve_if,
        )
        self._declare(rule, self._parameters.get(name))

    def attach(
        self,
        name: str,
        parameters: Iterable[str | inspect.Parameter],
        *,
        takes_more: bool = False,
        returns: object = inspect.Signature.empty,
    ) -> None:
        """For an adapter: declare a tool whose every call will go through `call` or `call_async`.

        Args:
            name: The tool's name.
            parameters: The names of its arguments, without any that its framework injects. An
                `inspect.Parameter` also gives a default and a type, for audits and `exercise`.
            takes_more: Whether it also accepts arguments of other names.
            returns: The annotation of its result.

        Raises:
            OptionError: The tool's rule needs a name that nothing supplies.
        """
        given = list(parameters)
        names = [one if isinstance(one, str) else one.name for one in given]
        closed = None if takes_more else names
        self._declare(make_rule(name, None, None, (), None, None), closed)
        self._parameters[name] = closed
        self._named[name] = frozenset(map(normalize_key, names)) if takes_more else None
        self._signatures[name] = signature_from(given, returns)

    @staticmethod
    def of(function: object) -> "tuple[Guard, str] | None":
        """For an adapter: the guard whose `tool` has wrapped a function, and the tool's name.

        Args:
            function: Any function or method.
        """
        return getattr(function, "_guarded_as", None)

    def call(self, name: str, arguments: Mapping[str, Any], run: Callable[[], T]) -> T:
        """Decide on one call of an attached tool, and make it if it is allowed.

        Args:
            name: The tool's name.
            arguments: What the rules judge: all that the tool will get, by name, with defaults.
            run: Makes the call. It is not called if a run only repeats an earlier call.

        Returns:
            What `run` returns, or what it returned for that earlier call.

        Raises:
            EffectBlocked: The call breaks a rule.
            OptionError: The tool has not been attached.
        """
        result: T = attempt_sync(self._attempt(name, arguments), run, (), {})
        return result

    async def call_async(
        self, name: str, arguments: Mapping[str, Any], run: Callable[[], Awaitable[T]]
    ) -> T:
        """`call`, for a tool that is awaited.

        Args:
            name: As for `call`.
            arguments: As for `call`.
            run: As for `call`.
        """
        result: T = await attempt_async(self._attempt(name, arguments), run)
        return result

    def _attempt(self, name: str, arguments: Mapping[str, Any]) -> GuardAttempt:
        if name not in self._named:
            hint = did_you_mean(name, self._named)
            raise OptionError(f"The guard has no attached tool {name!r}.{hint}")
        return GuardAttempt(self._state, self._rules[name], arguments, self._named[name])

    def session(self, name: str) -> AbstractContextManager[None]:
        """Make the guarded calls in a `with` block, and runs that name no other, part of a session.

        Args:
            name: The session, such as a conversation's id. It goes on where it left off.

        Raises:
            OptionError: The name is not text, or `after` names a tool that the guard does not have.
        """
        self._check()
        refuse_passing_context()
        return self._enter(check_session(name))

    def has_session(self, name: str) -> bool:
        """Whether a session was ever entered, by this guard or on its store. It may wait for I/O.

        Args:
            name: The session. Asking does not make it known.

        Returns:
            True also if it made no call. A session that has expired may count either way.

        Raises:
            OptionError: The name is not text.
            StoreError: The store cannot be read.
        """
        return self._ledger_in(None).knows(check_session(name))

    async def approve(self, id: str, *, by: str, note: str | None = None) -> Approval:
        """Let the session's next call with these very arguments run, once. It runs nothing itself.

        Args:
            id: The id of an `Approval`, or of an `ApprovalNeeded`.
            by: Who approves.
            note: Anything that the agent is to be told.

        Raises:
            ApprovalError: The approval is unknown, has expired, or has been used or denied.
        """
        return await decide(self._ledgers(), id, "approved", by, note)

    async def deny(self, id: str, *, by: str, note: str | None = None) -> Approval:
        """Block the session's calls with these very arguments, until the request expires.

        Args:
            id: As for `approve`. An approval that has not been used can still be denied.
            by: Who denies.
            note: The reason, which the agent is told.

        Raises:
            ApprovalError: The approval is unknown, has expired or has been used.
        """
        return await decide(self._ledgers(), id, "denied", by, note)

    async def waiting(self, session: str | None = None) -> list[Approval]:
        """The calls that wait for a person's decision, oldest first.

        Args:
            session: Only those of this session.
        """
        return await undecided(self._ledgers(), None if session is None else check_session(session))

    def _ledgers(self) -> list[Ledger]:
        with _LOCK:
            return [self._state.ledger, *self._stored.values()]

    def describe_rules(self) -> dict[str, str]:
        """A digest of each tool's rule, by which a change to it can be noticed in any process.

        Returns:
            The digests by tool, for the tools that have a rule. Of `facts` and `failed_if`, a
            digest tells only whether they are given.
        """
        return {tool: rule.digest for tool, rule in self._rules.items() if not rule.is_empty}

    def _declare(self, rule: ToolRule, parameters: list[str] | None) -> None:
        with _LOCK:
            old = self._rules.get(rule.tool, ToolRule(rule.tool))
            # The same rule may come again, from a tool that is defined for each request.
            if not (old.is_empty or rule.is_empty or old == rule):
                raise OptionError(
                    f"{rule.tool} has another rule already. Give all of a tool's rules at once, "
                    "and each tool a name of its own."
                )
            rule = old if rule.is_empty else rule
            if parameters is not None:
                rule.check_names(parameters)
            self._check_shared_limits(rule)
            self._rules = {**self._rules, rule.tool: rule}
            self._state.tallies = tuple(r.tally for r in self._rules.values() if r.limits)
            self._state.spans_sessions |= rule.spans_sessions
            self._state.asks_for_approvals |= rule.approval is not None
            for tool, name in rule.after:
                self._state.awaited[tool] = self._state.awaited.get(tool, frozenset()) | {name}

    def _check_shared_limits(self, rule: ToolRule) -> None:
        named = [limit for limit in rule.limits if limit.name]
        if not named:
            return
        others = [limit for other in self._rules.values() for limit in other.limits]
        for limit in named:
            for other in (*named, *others):
                if other.name == limit.name and not limit._agrees_with(other):
                    raise OptionError(f"Two limits of one name differ: {other}, and {limit}.")

    def _check(self) -> None:
        """Refuse what can be known only once every tool is declared."""
        for rule in self._rules.values():
            for tool, name in rule.after:
                if tool not in self._rules:
                    raise OptionError(
                        f"{rule.tool} must come after {tool}, which is no tool of this guard."
                        + (did_you_mean(tool, self._rules) or " Decorate it with @guard.tool().")
                    )
                if returns_text(self._signatures.get(tool)) and self._rules[tool].failed_if is None:
                    raise OptionError(NEEDS_FAILED_IF.format(tool))
                if (parameters := self._parameters.get(tool)) is not None:
                    ToolRule(tool, after=((tool, name),)).check_names(parameters)

    def _watch(self, watcher: Callable[[Ended], None]) -> None:
        """Call `watcher` as each call ends, live or in an audit. It is held only weakly."""
        with _LOCK:
            alive = [reference for reference in self._state.watchers if reference()]
            self._state.watchers = (*alive, weakref.ref(watcher))

    def _place(self) -> Place | None:
        return (PLACES.get() or {}).get(self._state)

    def _ledger_in(self, store: LedgerStore | None, *, own_session: bool = False) -> Ledger:
        """The ledger to use for a run with this store. Pass None where there is no such store.

        A guard without a store uses the run's if the session was made for the run, or if some limit
        has `scope="all"` or some rule has `approve_if`.
        """
        state = self._state
        if self._store is None and store is not None and (own_session or state.wants_a_store):
            with _LOCK:
                if store not in self._stored:
                    self._stored[store] = store._ledger(self._idle)
                return self._stored[store]
        around = self._place()
        return around.ledger if around and state.wants_a_store else state.ledger

    @contextmanager
    def _enter(
        self,
        session: str,
        ledger: Ledger | None = None,
        run: RunCalls | None = None,
        *,
        in_run: bool = False,
        own: bool = False,
    ) -> Iterator[None]:
        ledger = ledger or self._ledger_in(None)
        around = self._place() or Place(session, ledger)
        runs = around.runs + ((run,) if run else ())
        turns = around.agent_turns + ((run.turn,) if run else ())
        place = Place(session, ledger, runs, around.process, in_run or around.in_run, turns)
        places: Any = {**(PLACES.get() or {}), self._state: place}
        mask = self._mask.beside(MASK.get()) if self._mask else MASK.get()
        with setting(PLACES, places), setting(MASK, mask), ledger.keeping(session, own=own):
            yield

    def _restore(
        self, ledger: Ledger, session: str, run_id: str, calls: Iterable[Call]
    ) -> list[Call]:
        """Put a stored run's calls on the ledger, if it lacks them. Gives the ledger's calls."""
        calls = [call for call in calls if call.outcome != "blocked"]
        ledger.reopen(session, calls)
        known = {call.id for call in ledger.calls(session)}
        for call in {c.id: c for c in (*calls, *ledger.calls(session, run_id))}.values():
            rule = self._rules.get(call.tool)
            if rule and call.id not in known:
                awaited = self._state.awaited.get(call.tool, ())
                earns = earnings(call.tool, awaited, call.arguments, session)
                weighed = rule.weigh(call, call.arguments, {}, session)
                if len(weighed.caps) < len(rule.limits) and is_masked(call.arguments):
                    raise CheckpointError(
                        f"A call of {call.tool} was stored with a masked argument, so its limits "
                        "cannot count it again. Give the guard a store, which keeps the totals."
                    )
                ledger.restore(weighed.entry(call, session, earns), call)
        return ledger.calls(session, run_id)


AGuard = Annotated[Guard, Wanted("a Guard", secret=True)]


def check_session(name: object) -> str:
    session: str = checked(_SessionName, name, "A session's name")
    return session
