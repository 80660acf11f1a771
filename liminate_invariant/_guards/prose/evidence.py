"""Indexes a session's calls by their ids, their numbers and the words that their results show."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from typing import Any

from ..._models.effects import Call
from ..._support.text import words_of_name
from .inflections import is_past, stem, word_set
from .tokens import number_of

_WORD = re.compile(r"[^\W_]+(?:[-_][^\W_]+)*")
_PART = re.compile(r"[^\W_]+")
_NUMBER = re.compile(r"(?<![\w.,:/])(?<!\w-)\d{1,15}(?:[.,]\d{1,3}){0,6}(?![\d:/]|-\d)")
_DETAILS = frozenset(("id", "ids", "number", "no", "code", "amount", "total", "date", "at", "on"))
_UNREAL = frozenset(("be", "not", "no", "never", "is", "are", "if", "when", "once", "can"))
_LOOKING = word_set(
    "get list read find search look lookup fetch view show query retrieve describe check"
    " calculate compute estimate quote think"
)
_CENT = Decimal("0.01")
_LARGEST = 10**18
_MOST_FIELDS = 50
"""How many of a record's fields are searched for ids. Each field gets a copy of those ids."""


def key_of(word: str) -> str:
    """An id as it is compared."""
    return word.lstrip("#").casefold()


def is_lookup(tool: str) -> bool:
    """Whether the tool's name says that it changes nothing."""
    words = words_of_name(re.split(r"__|[./:]", tool)[-1])
    if not words or words[:2] in (["check", "in"], ["check", "out"]):
        return False
    return words[0] in _LOOKING or words[-1] in ("lookup", "search")


@lru_cache(4096)
def kind_of(name: str) -> str:
    """What a field holds: `order` for `order_id` and `orders`, and nothing for `id`."""
    words = [word for word in words_of_name(name) if word not in _DETAILS]
    return stem(words[-1]) if words else ""


class ToolEvidence:
    """What the successful calls of one tool hold."""

    def __init__(self, tool: str) -> None:
        self._tool = tool
        self._arguments: set[str] = set()
        self.latest_run = ""
        """The id of the run that made the latest of the calls. Each turn of a chat is a run."""
        self.kinds_of_id: dict[str, set[str]] = defaultdict(set)
        """For each word in the arguments and results, the `kind_of` each field that held it."""
        self.argument_kinds: set[str] = set()
        self.id_lengths: set[int] = set()
        """The lengths of the arguments that are ids."""
        self.numbers: set[Decimal] = set()
        """Every number in the arguments and results, without its sign and to the cent."""
        self.numbers_by_id: dict[str, set[Decimal]] = defaultdict(set)
        """For each id that was an argument, the numbers in the calls that took it."""
        self.negatives: set[Decimal] = set()
        self.shown: dict[str, set[str]] = {}
        """For each action that a result shows as done, such as `cancel`, the records' ids."""
        self.shown_numbers: dict[str, set[Decimal]] = defaultdict(set)
        """For each such action, all the numbers of the calls whose results show it."""
        self._totals: dict[str, Decimal] = {}
        self._earlier_totals: dict[str, set[Decimal]] = defaultdict(set)

    def is_a_total(self, amount: Decimal) -> bool:
        """Whether this is the sum of one argument over the last N calls, for some N."""
        totals = self._totals.items()
        return any(total - amount in self._earlier_totals[name] for name, total in totals)

    def has_call_like(self, call: Call) -> bool:
        """Whether one of the calls had the same arguments."""
        return _arguments_key(call) in self._arguments

    def add(self, call: Call) -> None:
        self._arguments.add(_arguments_key(call))
        self.latest_run = call.run_id
        numbers: set[Decimal] = set()
        for name, value in _leaves([call.arguments, call.result]):
            for word in _ids_in(value):
                self.kinds_of_id[word].add(kind_of(name))
            for number in _numbers_in(name, value):
                numbers.add(abs(number))
                if number < 0:
                    self.negatives.add(-number)
        self.numbers |= numbers
        own_ids = argument_ids(call)
        for word, name in own_ids.items():
            self.argument_kinds.add(kind_of(name))
            self.id_lengths.add(len(word))
            self.numbers_by_id[word] |= numbers
        self._add_to_totals(call)
        for word in self._add_shown(call.result, set(own_ids)):
            self.shown_numbers[word] |= numbers

    def _add_to_totals(self, call: Call) -> None:
        for name, value in call.arguments.items():
            if isinstance(value, int | float):
                for number in _numbers_in(name, value)[-1:]:
                    total = self._totals.get(name, Decimal(0))
                    self._earlier_totals[name].add(total)
                    self._totals[name] = total + abs(number)

    def _add_shown(self, result: Any, own_ids: set[str]) -> set[str]:
        """Fills `shown`, and returns the actions found.

        What a record shows holds for its own ids and for those of the records that contain it,
        but not for its neighbours in a list.
        """
        found = set()
        name = self._tool if is_lookup(self._tool) else ""
        waiting = [(name, result, own_ids)]
        while waiting:
            name, value, ids = waiting.pop()
            if not value:
                continue
            words = list(_shown_by_name(name))
            if isinstance(value, Mapping):
                ids = ids | _own_ids(value)
                for key, part in value.items():
                    waiting.append((str(key), part, ids | {key_of(str(key))}))
            elif isinstance(value, list | tuple):
                waiting += [(name, part, ids) for part in value]
            elif isinstance(value, str):
                words += _shown_by_text(value)
                if words:
                    ids = ids.union(_ids_in(value))
            for word in words:
                self.shown.setdefault(word, set()).update(ids)
                found.add(word)
        return found


class CallIndex:
    """A session's calls so far. A tool's calls are read once, when a reply first needs them."""

    def __init__(self, calls: Iterable[Call] = ()) -> None:
        self._latest: dict[str, tuple[int, Call]] = {}
        self._count = 0
        self._unread: dict[str, list[Call]] = defaultdict(list)
        self._evidence: dict[str, ToolEvidence] = {}
        for call in calls:
            self.add(call)

    def add(self, call: Call) -> None:
        if call.outcome == "blocked" and call.tool in self._latest:
            _, before = self._latest[call.tool]
            # A guard blocks the repeat of a call whose outcome is unknown. That call stays the
            # latest, since it may have had its effect.
            if before.outcome == "unknown" and before.arguments == call.arguments:
                return
        self._count += 1
        self._latest[call.tool] = self._count, call
        if call.outcome == "succeeded":
            self._unread[call.tool].append(call)

    @property
    def tools(self) -> list[str]:
        """The tools that have been called."""
        return list(self._latest)

    def latest(self, tools: Iterable[str]) -> Call | None:
        """The last call of any of the tools, whatever its outcome."""
        called = [self._latest[tool] for tool in tools if tool in self._latest]
        if not called:
            return None
        _, call = max(called, key=lambda numbered: numbered[0])
        return call

    def evidence(self, tools: Iterable[str]) -> list[ToolEvidence]:
        """The evidence of each of these tools that has had a successful call."""
        found = []
        for tool in tools:
            for call in self._unread.pop(tool, ()):
                if tool not in self._evidence:
                    self._evidence[tool] = ToolEvidence(tool)
                self._evidence[tool].add(call)
            if tool in self._evidence:
                found.append(self._evidence[tool])
        return found


def argument_ids(call: Call) -> dict[str, str]:
    """The ids among a call's arguments, each with the name of its field."""
    found = {}
    for name, value in _leaves(call.arguments):
        is_named_so = words_of_name(name)[-1:] in (["id"], ["ids"], ["number"])
        if isinstance(value, str) and _WORD.fullmatch(value.lstrip("#")):
            if is_named_so or _looks_like_an_id(value):
                found[key_of(value)] = name
        elif is_named_so and isinstance(value, int):
            found.update(dict.fromkeys(_ids_in(value), name))
    return found


def _arguments_key(call: Call) -> str:
    return repr(sorted(call.arguments.items()))


def _looks_like_an_id(word: str) -> bool:
    return any(map(str.isdigit, word)) or (len(word) > 4 and word.isupper())


def _leaves(value: Any) -> Iterator[tuple[str, Any]]:
    """Each text and number, with the name of the field that it is in."""
    waiting = [("", value)]
    while waiting:
        name, value = waiting.pop()
        if isinstance(value, str | int | float):
            if not isinstance(value, bool):
                yield name, value
        elif isinstance(value, Mapping):
            waiting += [(str(key), part) for key, part in value.items()]
        elif isinstance(value, list | tuple):
            waiting += [(name, part) for part in value]


def _own_ids(record: Mapping[Any, Any]) -> set[str]:
    found: set[str] = set()
    for value in islice(record.values(), _MOST_FIELDS):
        if isinstance(value, int) or (isinstance(value, str) and len(value) < 80):
            found.update(_ids_in(value))
    return found


def _ids_in(value: Any) -> tuple[str, ...]:
    if isinstance(value, int) and abs(value) < _LARGEST:
        return (str(value),)
    if not isinstance(value, str):
        return ()
    # A reply may say "certificate 4856" for `certificate_4856`.
    value = value.casefold()
    return (*_WORD.findall(value), *_PART.findall(value))


def _numbers_in(name: str, value: Any) -> list[Decimal]:
    if _is_an_id_field(name):
        return []
    if isinstance(value, str):
        numbers = [number_of(digits) for digits in _NUMBER.findall(value)]
    elif abs(value) < _LARGEST:
        numbers = [Decimal(str(value)).quantize(_CENT)]
    else:
        return []
    if "cents" in name.lower():
        return [number / 100 for number in numbers]
    return numbers


@lru_cache(4096)
def _is_an_id_field(name: str) -> bool:
    return words_of_name(name)[-1:] in (["id"], ["ids"])


@lru_cache(4096)
def _shown_by_name(name: str) -> tuple[str, ...]:
    """`refunded_at`, `refunds` and `refund_amount` show a refund, and `refund_policy` does not."""
    words = words_of_name(name)
    if not {"can", "be", "not", "max", "eligible", "allow", "estimated"}.isdisjoint(words):
        return ()
    past_verbs = [stem(word) for word in words if is_past(word)]
    return (*past_verbs, kind_of(name))


def _shown_by_text(text: str) -> list[str]:
    words = _PART.findall(text.lower())
    if len(words) == 1 and words[0].isalpha():  # As in `"type": "refund"`.
        return [stem(words[0])]
    if len(words) == 1:
        return []
    shown = []
    for at, word in enumerate(words):
        if is_past(word) and _UNREAL.isdisjoint(words[max(at - 2, 0) : at]):
            shown.append(stem(word))
    return shown
