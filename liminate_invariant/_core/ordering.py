"""Decides which of the probes that owe a sample may begin one now.

Probes overlap, but one may write what another reads, as a test run writes its coverage. A pass must
not rest only on what was there before, so three rules hold a probe back:

1. It waits until the probes named in its `after` have all their samples.
2. If it takes one sample, it waits for the like probes that were given before it in its folder.
3. Its last sample waits until every other probe has its first. Two that take one sample each cannot
   both wait for the other, so there only rules 1 and 2 apply.
"""

from collections.abc import Collection, Mapping
from pathlib import PurePath
from typing import NamedTuple

from .state import ProbeSpec


class Turn(NamedTuple):
    """A probe that owes a sample, or is taking one."""

    spec: ProbeSpec
    taken: int
    quota: int


def may_begin(unfinished: Mapping[str, Turn], in_flight: Collection[str]) -> list[str]:
    """`unfinished` is in the order in which the probes were given."""
    idle = [
        name
        for name, turn in unfinished.items()
        if name not in in_flight and unfinished.keys().isdisjoint(turn.spec.after)
    ]
    free = [name for name in idle if not _should_wait(name, unfinished)]
    # With `after`, rules 2 and 3 can make probes wait for each other. The user's order wins.
    return free if free or in_flight else idle[:1]


def _should_wait(name: str, unfinished: Mapping[str, Turn]) -> bool:
    turn, earlier = unfinished[name], True
    if turn.taken + 1 < turn.quota or turn.spec.independent:
        return False
    for other_name, other in unfinished.items():
        if other_name == name:
            earlier = False
        elif other.taken or name in other.spec.after:
            continue
        elif (
            turn.quota > 1
            or other.quota > 1
            or (earlier and _overlap(turn.spec.folder, other.spec.folder))
        ):
            return True
    return False


def _overlap(first: str | None, second: str | None) -> bool:
    if first is None or second is None:
        return False
    return PurePath(first).is_relative_to(second) or PurePath(second).is_relative_to(first)
