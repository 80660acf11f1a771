"""Keeps what is made from a contract, for as many contracts as is cheap."""

import functools
import math
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from cachetools import LRUCache, cached

MAX_CACHED = 64
# What is kept lengthens each pause of the garbage collector, which stalls the event loop.
MAX_CACHED_CHARACTERS = 100_000
_ALWAYS_CACHED = 2
_SHORT = 1_000

_T = TypeVar("_T")


class _ContractCache(LRUCache[Hashable, tuple[Any, int]]):
    """Holds results, each with its contract's length. The latest fit however long they are."""

    def __init__(self) -> None:
        super().__init__(math.inf, getsizeof=lambda sized: sized[1])

    def __setitem__(self, key: Hashable, sized: tuple[Any, int]) -> None:
        super().__setitem__(key, sized)
        while len(self) > MAX_CACHED or (
            self.currsize > MAX_CACHED_CHARACTERS and len(self) > _ALWAYS_CACHED
        ):
            self.popitem()


def cached_per_contract(
    make: Callable[..., _T], text_of: Callable[[Any], str]
) -> Callable[..., _T]:
    """`make`, with a cache of its own. `text_of` gives the contract's text from argument one."""

    @cached(_ContractCache(), lock=threading.Lock())
    def sized(*arguments: Hashable) -> tuple[_T, int]:
        return make(*arguments), len(text_of(arguments[0]))

    of_short_text = functools.lru_cache(MAX_CACHED)(make)

    def lookup(*arguments: Hashable) -> _T:
        # A short text's size need not be counted, so it goes in `lru_cache`, which takes a fifth of
        # the time.
        if len(text_of(arguments[0])) <= _SHORT:
            return of_short_text(*arguments)
        return sized(*arguments)[0]

    return lookup
