"""A user's function that looks up the facts for a call, and the earlier calls that it gets."""

import inspect
from collections import UserList
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

from .._models.effects import Call
from .._models.errors import OptionError
from .._models.validation import Function, checked
from .arguments import Arguments

Facts = Callable[..., Any]


class CallList(UserList[Call]):
    """The calls that a log had at one moment. Nothing that is done to it changes the log.

    Its length, items, slices and iteration read the log. Anything else works on a copy.
    """

    def __init__(self, calls: list[Call]) -> None:
        self._shared = calls
        self._length = len(calls)

    @cached_property
    def data(self) -> list[Call]:  # type: ignore[override]
        return self._shared[: self._length]

    def _items(self) -> tuple[list[Call], int]:
        if "data" in vars(self):
            return self.data, len(self.data)
        return self._shared, self._length

    def __len__(self) -> int:
        return self._items()[1]

    def __getitem__(self, index: Any) -> Any:
        items, length = self._items()
        wanted = range(length)[index]
        if isinstance(wanted, range):
            return [items[position] for position in wanted]
        return items[wanted]

    def __iter__(self) -> Iterator[Call]:
        return islice(*self._items())

    def copy(self) -> Any:
        return list(self)

    __copy__ = copy


class CallLog:
    """A session's calls by id, oldest first. It is not thread-safe, so its owner must lock it."""

    __slots__ = ("_calls", "_positions")

    def __init__(self) -> None:
        self._calls: list[Call] = []
        self._positions: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._calls)

    def __contains__(self, call_id: str) -> bool:
        return call_id in self._positions

    def __setitem__(self, call_id: str, call: Call) -> None:
        if call_id in self._positions:
            self._calls[self._positions[call_id]] = call
        else:
            self._positions[call_id] = len(self._calls)
            self._calls.append(call)

    def discard(self, call_id: str) -> None:
        position = self._positions.pop(call_id, None)
        if position is not None:
            # A new list, since views of the old one rely on its length.
            self._calls = self._calls[:position] + self._calls[position + 1 :]
            self._positions = {kept: index for index, kept in enumerate(self._positions)}

    def view(self) -> CallList:
        return CallList(self._calls)


class FactsFunction:
    """A user's lookup, whose parameters are filled by name."""

    gives: frozenset[str] | None = None
    """The names of its facts, if it is known to give just those for every call."""
    recorded: "FactsFunction | None" = None
    """The lookup that stands for it in an audit, if it has one."""

    def __init__(self, fn: Facts) -> None:
        self.fn: Facts = checked(Function, fn, "facts")
        self.names: set[str] = set()
        self.required: list[str] = []
        self.takes_all = False
        for name, parameter in inspect.signature(fn).parameters.items():
            is_required = parameter.default is parameter.empty
            if parameter.kind is parameter.POSITIONAL_ONLY and is_required:
                raise OptionError("The parameters of facts are filled by name, not by position.")
            if parameter.kind is parameter.VAR_KEYWORD:
                self.takes_all = True
            if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                self.names.add(name)
                if is_required and name != "calls":
                    self.required.append(name)
        self.wants_calls = "calls" in self.names

    def for_conversation(self) -> "FactsFunction":
        """The lookup with which an audit goes through one conversation, whose calls only grow."""
        return self

    def __call__(self, /, **parameters: Any) -> Any:
        return self.fn(**parameters)

    def parameters(self, arguments: Arguments, calls: Sequence[Call]) -> dict[str, Any]:
        given: dict[str, Any] = {}
        for name, value in arguments.items():
            if self.takes_all or name in self.names:
                given[name] = value
        if self.wants_calls:
            given["calls"] = calls
        return given

    @staticmethod
    def read(found: Any) -> dict[str, Any]:
        if not isinstance(found, Mapping):
            raise TypeError(f"facts must return a mapping of names, not {type(found).__name__}")
        return {str(name): value for name, value in found.items()}
