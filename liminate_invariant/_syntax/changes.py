"""Compares the functions of old files with those of new files, and follows code that moved."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence

from .outline import Function, Key, Outline, Statement, functions_of

_LIKENESSES: tuple[Callable[[Function], Hashable], ...] = (
    # One file can use a name twice, as a getter and its setter do, so the closest match is first.
    lambda one: (one.file.path, one.name, tuple(one.signature.key), one.body_key()),
    lambda one: (one.file.path, one.name, one.body_key()),
    lambda one: (one.file.path, one.name, tuple(one.signature.key)),
    lambda one: (one.file.path, one.name, one.exempt),
    lambda one: (one.file.path, one.name),
    lambda one: (one.file.family, one.name, one.body_key()),
    lambda one: (one.file.family, one.name),
    lambda one: (one.file.family, one.body_key()),
    # The class around it was renamed.
    lambda one: (one.file.path, one.name.rpartition(".")[2]),
)


class FunctionChanges:
    def __init__(self, old: Sequence[Outline], new: Sequence[Outline]) -> None:
        old_functions = functions_of(old)
        new_functions = functions_of(new)
        self.earlier = _pair(old_functions, new_functions)
        """The old version of each function that is not new."""
        self.added: dict[Function, list[Statement]] = {}
        """The statements of each function that are neither as they were nor moved."""
        self.removed: dict[Function, list[Statement]] = {}
        """The statements that each function no longer has."""

        gone: Counter[Key] = Counter()
        for outline in old:
            gone.update(_count(outline.statements))
        for outline in new:
            gone.subtract(_count(outline.statements))
        gone = +gone  # This drops the counts below zero, which are those of added statements.
        kept = set(self.earlier.values())
        for function in old_functions:
            if function not in kept:
                gone.update(_count(function.statements))
        for function in new_functions:
            before = []
            if function in self.earlier:
                before = self.earlier[function].statements
            removed, added = _differences(before, function.statements)
            # Look for a statement that moved within its function before looking in other functions.
            lost = _count(removed)
            self.added[function] = _not_among(lost, added)
            self.removed[function] = removed
            gone.update(lost)
        for function in new_functions:
            self.added[function] = _not_among(gone, self.added[function])


def _pair(old: list[Function], new: list[Function]) -> dict[Function, Function]:
    """Each old function is used once, so a copy of one that is still there is new."""
    earlier: dict[Function, Function] = {}
    for likeness in _LIKENESSES:
        taken = set(earlier.values())
        free = defaultdict(list)
        for function in reversed(old):
            if function not in taken:
                free[likeness(function)].append(function)
        for function in new:
            if function in earlier:
                continue
            alike = free.get(likeness(function))
            if alike:
                earlier[function] = alike.pop()
    return earlier


def _differences(
    old: list[Statement], new: list[Statement]
) -> tuple[list[Statement], list[Statement]]:
    old_keys = [tuple(statement.key) for statement in old]
    new_keys = [tuple(statement.key) for statement in new]
    removed: list[Statement] = []
    added: list[Statement] = []
    if old_keys != new_keys:
        matcher = difflib.SequenceMatcher(None, old_keys, new_keys)
        for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
            if tag != "equal":
                removed += old[old_start:old_end]
                added += new[new_start:new_end]
    return removed, added


def _count(statements: list[Statement]) -> Counter[Key]:
    return Counter(tuple(statement.key) for statement in statements)


def _not_among(gone: Counter[Key], statements: list[Statement]) -> list[Statement]:
    """Return the statements that are not in `gone`.

    Each match is subtracted from `gone`, since a removed statement can move to only one place.
    """
    left = []
    for statement in statements:
        key = tuple(statement.key)
        if gone[key] > 0:
            gone[key] -= 1
        else:
            left.append(statement)
    return left
