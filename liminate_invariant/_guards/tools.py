"""A guard's tools: declaring their rules, and wrapping their functions."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar, overload

from .._contract import ContractSource
from .._models.errors import OptionError, did_you_mean
from .._models.values import normalize_key
from .arguments import changing_parameters, signature_from
from .attempts import Tool, attempt_async, attempt_sync, guarded, signature_of
from .calls import GuardAttempt
from .declared import declare_rule, declare_signature
from .declaring import After, make_rule
from .facts import Facts
from .limits import Limit
from .state import GuardState

T = TypeVar("T")


class GuardedTools:
    """The part of a `Guard` that knows its tools."""

    _state: GuardState

    @property
    def tools(self) -> list[str]:
        """The names of the tools that were given to `tool` or `rule`."""
        return list(self._state.rules)

    @property
    def unapplied(self) -> list[str]:
        """The names of the tools that have a `rule`, but whose functions `tool` has yet to wrap."""
        return [tool for tool in self._state.rules if tool not in self._state.parameters]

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

        The function may not be a generator. If it returns a `Future` or a `Task`, the call succeeds
        only once that does. The outcome is `unknown` if it returns a generator, an exception, or a
        result that LangChain or MCP marks as an error.

        LangGraph's `interrupt()` and pydantic-ai's `ApprovalRequired` and `ModelRetry` only pause a
        call, which then counts towards nothing. So raise them before the tool has its effect. A
        call that raises `CallDeferred` is carried out elsewhere, so it counts as `unknown`.

        Args:
            contract: A strict contract over the call's arguments and its facts. Its text must be
                quoted. An unquoted word that could be text, such as `owner` in `user is owner`,
                must be an argument, or be declared with `Contract(text, inputs=["owner"])`.
            facts: A function, sync or async, that returns further values for the contract, by name.
                Its parameters are filled by name from the call's arguments, and `calls` gets the
                session's earlier calls that ran. If it raises, the call is blocked. The model hears
                only that the lookup failed, and the error is the `__cause__` of `EffectBlocked`.
                The call is also blocked if an argument that the function reads changes meanwhile,
                or if a claim passes on an argument that the function does not name and that could
                be posing as a fact. Such an argument came through `**kwargs`, is `True`, or has the
                name of an earlier call's fact. If the function returned nothing that the contract
                reads, it is any argument that is not empty, zero or `False`.
            limits: Caps on totals and on numbers of calls.
            after: Tools that must have succeeded earlier in the session, each with the argument
                that must have had the same value, or with None.
            failed_if: Tells from the tool's result that it did nothing, as when it returns an
                error. Such a call counts towards no limit and satisfies no `after`. Without it, the
                outcome is `unknown` if the result looks like an error: `False`, text such as
                "Error: ...", a record with an `error`, a bad `status` or `"refunded": false`, or an
                HTTP status from 400 up. A result may echo an argument, as in "Paid for Declined".
                So if the function finds a failure, or `after` names the tool, it is called again
                without the arguments' texts, and the outcome is `unknown` if its answer changes.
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
        undecorated = None
        if callable(contract):  # The decorator was used without parentheses.
            undecorated = contract
            contract = None
        # An iterator can be read only once, but the decorator may be applied to several functions.
        if isinstance(limits, Iterable):
            limits = tuple(limits)
        if isinstance(says, Iterator):
            says = tuple(says)

        def decorate(fn: Tool) -> Tool:
            signature = signature_of(fn)
            parameters = signature.parameters.values()
            names = [one.name for one in parameters if one.kind is not one.VAR_KEYWORD]
            tool: Any = name
            if tool is None:
                tool = getattr(fn, "__name__", None)
            rule = make_rule(
                tool,
                contract,
                facts,
                limits,
                after,
                failed_if,
                repeatable,
                names,
                says=says,
                approve_if=approve_if,
            )
            takes_more = len(names) < len(parameters)
            all_names = None if takes_more else names
            declare_rule(self._state, rule, all_names)
            self.attach(tool, names, takes_more=takes_more)
            declare_signature(self._state, tool, signature)
            named = self._state.named[tool]
            if getattr(fn, "invariant_guarded_as", None) == (self, tool):
                if rule.is_empty:  # Guarded twice, it would count each call twice.
                    return fn
                raise OptionError(f"{tool} is guarded already.")
            self._state.fact_tools.offer(tool, fn)
            own = None if rule.is_empty else rule
            changing = changing_parameters(signature)
            state = self._state

            def begin(arguments: dict[str, Any]) -> GuardAttempt:
                applied = own or state.rules[tool]
                for parameter in changing:
                    if not applied.needs(parameter):
                        arguments.pop(parameter, None)
                return GuardAttempt(state, applied, arguments, named)

            wrapper: Any = guarded(fn, begin)
            wrapper.invariant_guarded_as = (self, tool)
            return wrapper  # type: ignore[no-any-return]

        if undecorated is None:
            return decorate
        return decorate(undecorated)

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

        Except in shadow mode, a run is refused while some rule's tool has not been wrapped, since
        that rule would stop nothing.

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
        declare_rule(self._state, rule, self._state.parameters.get(name))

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
        names = []
        for parameter in given:
            if isinstance(parameter, str):
                names.append(parameter)
            else:
                names.append(parameter.name)
        all_names = None if takes_more else names
        declare_rule(self._state, make_rule(name, None, None, (), None, None), all_names)
        if function is not None:
            self._state.fact_tools.offer(name, function)
        self._state.parameters[name] = all_names
        named = None
        if takes_more:
            named = frozenset(map(normalize_key, names))
        self._state.named[name] = named
        declare_signature(self._state, name, signature_from(given, returns))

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
        if name not in self._state.named:
            hint = did_you_mean(name, self._state.named)
            raise OptionError(f"The guard has no attached tool {name!r}.{hint}")
        return GuardAttempt(
            self._state, self._state.rules[name], arguments, self._state.named[name]
        )

    def describe_rules(self) -> dict[str, str]:
        """A digest of each tool's rule, by which a change to it can be noticed in any process.

        Returns:
            The digests by tool, for the tools that have a rule. Of `facts` and `failed_if`, a
            digest tells only whether they are given.
        """
        return {tool: rule.digest for tool, rule in self._state.rules.items() if not rule.is_empty}


def state_of(guard: GuardedTools) -> GuardState:
    return guard._state  # noqa: SLF001
