"""A guard's tools: declaring their rules, and wrapping their functions."""

import inspect
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar, overload

from .._contract import ContractSource
from .._models.errors import OptionError, did_you_mean
from .._models.values import normalize_key
from .arguments import changing_parameters, signature_from
from .attempts import Tool, attempt_async, attempt_sync, guarded, returns_text, signature_of
from .calls import GuardAttempt
from .declaring import After, make_rule
from .fact_tools import FactTools
from .facts import Facts
from .limits import Limit
from .rules import NEEDS_FAILED_IF, ToolRule
from .state import GuardState

T = TypeVar("T")
_LOCK = threading.Lock()


class GuardedTools:
    """The part of a `Guard` that knows its tools."""

    def _set_up(self, state: GuardState) -> None:
        self._state = state
        self._rules: dict[str, ToolRule] = {}
        self._parameters: dict[str, list[str] | None] = {}
        """The parameter names of each wrapped or attached tool. None for one with `**kwargs`."""
        self._named: dict[str, frozenset[str] | None] = {}
        """The normalized parameter names of each tool with `**kwargs`. None for any other tool."""
        self._signatures: dict[str, inspect.Signature] = {}
        self._fact_tools = FactTools()
        self._shared_limits: dict[str, Limit] = {}
        """By name, the first limit that had it. All others of that name agree with it."""
        self._changes = 0
        """Counts the declarations, so that `_check` reads the rules again only after one."""
        self._checked_changes = 0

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
            self._set_signature(tool, signature)
            named = self._named[tool]
            if getattr(fn, "_guarded_as", None) == (self, tool):
                if rule.is_empty:  # Guarded twice, it would count each call twice.
                    return fn
                raise OptionError(f"{tool} is guarded already.")
            self._fact_tools.offer(tool, fn)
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
        function: Callable[..., Any] | None = None,
    ) -> None:
        """For an adapter: declare a tool whose every call will go through `call` or `call_async`.

        Args:
            name: The tool's name.
            parameters: The names of its arguments, without any that its framework injects. An
                `inspect.Parameter` also gives a default and a type, for audits and `exercise`.
            takes_more: Whether it also accepts arguments of other names.
            returns: The annotation of its result.
            function: Its unguarded function, which a policy file may call for a fact.

        Raises:
            OptionError: The tool's rule needs a name that nothing supplies, or a fact that
                names this tool does not fit its function.
        """
        given = list(parameters)
        names = [one if isinstance(one, str) else one.name for one in given]
        closed = None if takes_more else names
        self._declare(make_rule(name, None, None, (), None, None), closed)
        if function is not None:
            self._fact_tools.offer(name, function)
        self._parameters[name] = closed
        self._named[name] = frozenset(map(normalize_key, names)) if takes_more else None
        self._set_signature(name, signature_from(given, returns))

    def _set_signature(self, tool: str, signature: inspect.Signature) -> None:
        with _LOCK:
            self._signatures[tool] = signature
            self._changes += 1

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
            self._share_limits(rule)
            self._rules = {**self._rules, rule.tool: rule}
            self._changes += 1
            if rule.limits and not old.limits:
                self._state.tallies += (rule.tally,)
            self._state.spans_sessions |= rule.spans_sessions
            self._state.asks_for_approvals |= rule.approval is not None
            for tool, name in rule.after:
                self._state.awaited[tool] = self._state.awaited.get(tool, frozenset()) | {name}

    def _share_limits(self, rule: ToolRule) -> None:
        added: dict[str, Limit] = {}
        for limit in rule.limits:
            if not limit.name:
                continue
            first = self._shared_limits.get(limit.name) or added.setdefault(limit.name, limit)
            if not limit._agrees_with(first):
                raise OptionError(f"Two limits of one name differ: {first}, and {limit}.")
        self._shared_limits.update(added)

    def _check(self) -> None:
        """Refuse what can be known only once every tool is declared."""
        changes = self._changes
        if changes == self._checked_changes:
            return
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
        self._checked_changes = changes
