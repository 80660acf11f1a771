"""Finds the earlier call that a call repeats, in any of the runs that it is made for.

`once` says what counts as a repeat within one run.
"""

from dataclasses import replace
from typing import NamedTuple

from .._models.effects import Call, call_signature
from .._models.values import normalize_key
from .announcing import blocked_text
from .once import Repeat
from .rules import ToolRule
from .run_calls import RunCalls
from .sessions import PLACES, Place


class Repeated(NamedTuple):
    repeat: Repeat
    runs: tuple[RunCalls, ...]
    """The run that made the earlier call, and then those inside it, which count it as their own."""


def is_effect(rule: ToolRule, place: Place) -> bool:
    is_read = any(rule.tool in run.read for run in place.runs)
    return rule.is_effect(is_read=is_read)


def find_repeat(call: Call, place: Place) -> Repeated | None:
    """The innermost run is asked first."""
    for index in reversed(range(len(place.runs))):
        repeat = place.runs[index].repeat(call, place.agent_turns[index])
        if repeat is not None:
            return Repeated(repeat, place.runs[index:])
    return None


def repeat_below(rule: ToolRule, call: Call) -> None:
    """A replay never reaches a guard that this one wraps, whose runs must still hear of it."""
    if rule.below is None:
        return
    guard, tool = rule.below
    place = (PLACES.get() or {}).get(guard)
    if place is None or guard.mode != "enforce":
        return
    made = replace(call, tool=tool)
    for run, turn in zip(place.runs, place.agent_turns, strict=True):
        repeat = run.repeat(made, turn)
        if repeat and repeat.refusal:
            reason = f"{blocked_text(tool)} {repeat.refusal}"
            run.note(replace(made, outcome="blocked", reason=reason, broken=["once"]))


def why_uncountable(rule: ToolRule, place: Place) -> str | None:
    """A repeatable tool's limits cannot be judged if a run has lost calls that may count."""
    if rule.limits:
        for run in place.runs:
            lost = run.lost()
            if lost:
                return f"Its limits may be used up. {lost.reason}"
    return None


def purpose_of(rule: ToolRule, call: Call) -> str:
    """The call's signature without the arguments that the agent may adjust, such as an amount.

    A blocked call and the later call that corrects it have the same purpose.
    """
    adjustable = rule.adjustable
    kept = {}
    for name, value in call.arguments.items():
        if normalize_key(name) not in adjustable:
            kept[name] = value
    return call_signature(Call(rule.tool, kept))
