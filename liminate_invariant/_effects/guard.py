"""Wraps a tool so that each call goes through the ledger of the run or scope that it is in."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from .._agents.calling import MEMBER
from .._models.effects import CallMode
from .._models.errors import InvariantError, OptionError
from .._support.calls import is_async
from .ledger import Ledger
from .rules import GuardedCall

T = TypeVar("T")
Tool = TypeVar("Tool", bound=Callable[..., Any])


LEDGERS: ContextVar[Mapping[object, Ledger] | None] = ContextVar("invariant_ledgers", default=None)
"""By the owner of the guards that write to each."""
DELEGATED = ContextVar("invariant_delegated", default=False)
RETRYING = ContextVar("invariant_retrying", default=False)


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def using_ledger(owner: object, ledger: Ledger) -> Iterator[None]:
    """The owner's guarded calls in this block go to the ledger, which then closes."""
    ledgers: Mapping[object, Ledger] | None = {owner: ledger}
    with setting(LEDGERS, ledgers):
        try:
            yield
        finally:
            ledger.close()


def without_ledgers() -> AbstractContextManager[None]:
    """For a run with no guards, which must not spend from a ledger around it."""
    return setting(LEDGERS, None) if LEDGERS.get() else nullcontext()


@dataclass(frozen=True, slots=True)
class EffectDecorator:
    owner: object
    effect: str
    enforce: bool
    refuses: tuple[type[BaseException], ...]
    allow_negative: bool

    def __call__(self, tool: Tool) -> Tool:
        lazy = inspect.isgeneratorfunction(tool) or inspect.isasyncgenfunction(tool)
        if lazy or not (inspect.isroutine(tool) or isinstance(tool, functools.partial)):
            raise OptionError(
                "effect() wraps a plain sync or async function, and no generator. "
                "Put it below your framework's own decorator."
            )
        signature = inspect.signature(tool)

        @functools.wraps(tool)
        async def guarded_async(*args: Any, **kwargs: Any) -> Any:
            ledger, call = self._admit(_named_arguments(signature, args, kwargs))
            return await self._finish(ledger, call, lambda: tool(*args, **kwargs))

        @functools.wraps(tool)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            ledger, call = self._admit(_named_arguments(signature, args, kwargs))
            with self._settling_refusals(ledger, call):
                result = tool(*args, **kwargs)
            if inspect.iscoroutine(result):
                return self._finish(ledger, call, lambda: result)
            ledger.returned(call, result, enforce=self.enforce)
            return result

        return cast(Tool, guarded_async if is_async(tool) else guarded)

    def _admit(self, arguments: list[tuple[str, Any]]) -> tuple[Ledger, GuardedCall]:
        ledger = _ledger_for(self.owner, self.effect)
        call = GuardedCall(self.effect, _mode_in(ledger), arguments, self.allow_negative)
        ledger.admit(call, enforce=self.enforce)
        return ledger, call

    async def _finish(
        self, ledger: Ledger, call: GuardedCall, start: Callable[[], Awaitable[Any]]
    ) -> Any:
        with self._settling_refusals(ledger, call):
            result = await start()
        ledger.returned(call, result, enforce=self.enforce)
        return result

    @contextmanager
    def _settling_refusals(self, ledger: Ledger, call: GuardedCall) -> Iterator[None]:
        # Any other exception leaves the call in the totals: it may have had its effect.
        try:
            yield
        except self.refuses:
            ledger.settle(call, "refused", enforce=self.enforce)
            raise


def _named_arguments(signature: inspect.Signature, args: Any, kwargs: Any) -> list[tuple[str, Any]]:
    """Every argument with its name, defaults and those in `**kwargs` included."""
    bound = signature.bind_partial(*args, **kwargs)
    bound.apply_defaults()
    pairs: list[tuple[str, Any]] = []
    for name, value in bound.arguments.items():
        spread = signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
        pairs += value.items() if spread else [(name, value)]
    return pairs


def _ledger_for(owner: object, effect: str) -> Ledger:
    ledger = (LEDGERS.get() or {}).get(owner)
    if ledger is None:
        raise InvariantError(
            f"{effect} is guarded, and was called outside any run with coverage=tracker and any "
            "`with tracker.scope():` block. A thread of your own needs contextvars.copy_context()."
        )
    return ledger


def _mode_in(ledger: Ledger) -> CallMode:
    if ledger.retrying or RETRYING.get():
        return "RETRY"
    return "DELEGATED" if DELEGATED.get() or MEMBER.get() is not None else "DIRECT"
