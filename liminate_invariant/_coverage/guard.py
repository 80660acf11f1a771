"""Wraps a tool so that each call goes through a ledger."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from .._models.errors import OptionError
from .._support.calls import is_async
from .arguments import by_name
from .calls import GuardedCall
from .ledger import Ledger
from .scopes import ledger_for, mode_in

Tool = TypeVar("Tool", bound=Callable[..., Any])


@dataclass(frozen=True, slots=True)
class EffectDecorator:
    tracker: object
    surface: str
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
            ledger, call = self._admit(by_name(signature, args, kwargs))
            return await self._finish(ledger, call, lambda: tool(*args, **kwargs))

        @functools.wraps(tool)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            ledger, call = self._admit(by_name(signature, args, kwargs))
            with self._watching(ledger, call):
                result = tool(*args, **kwargs)
            if inspect.iscoroutine(result):
                return self._finish(ledger, call, lambda: result)
            ledger.settle(call, "returned", enforce=self.enforce)
            return result

        return cast(Tool, guarded_async if is_async(tool) else guarded)

    def _admit(self, arguments: list[tuple[str, Any]]) -> tuple[Ledger, GuardedCall]:
        ledger = ledger_for(self.tracker, self.surface)
        call = GuardedCall(self.surface, mode_in(ledger), arguments, self.allow_negative)
        ledger.admit(call, enforce=self.enforce)
        return ledger, call

    async def _finish(
        self, ledger: Ledger, call: GuardedCall, start: Callable[[], Awaitable[Any]]
    ) -> Any:
        with self._watching(ledger, call):
            result = await start()
        ledger.settle(call, "returned", enforce=self.enforce)
        return result

    @contextmanager
    def _watching(self, ledger: Ledger, call: GuardedCall) -> Iterator[None]:
        # Any other exception leaves the call on the books: it may have had its effect.
        try:
            yield
        except self.refuses:
            ledger.settle(call, "refused", enforce=self.enforce)
            raise
