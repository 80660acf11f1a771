"""Brings the stored state of an earlier release to today's schema, which is `_core/state.py`.

A key that a step does not know stays where it is, so that the schema refuses it by name.
"""

import re
from decimal import Context
from fractions import Fraction
from typing import Any

from ..._models.effect_notes import effect_notes
from ..._models.effects import Call
from ..._models.errors import CheckpointError
from ..._models.policy import DEFAULT_POLICY
from ..._models.values import normalize_key

Stored = dict[str, Any]

_STAND_IN = "It stands for a call of which an earlier release kept only the totals."
_MOST_CALLS = 1_000_000


def from_format_2(state: Stored) -> Stored:
    """Formats 1 and 2 have no slots. Format 1 also lacks some keys, whose defaults suit it."""
    cycle = state["cycle"]
    cycle["progress_before"] = cycle.pop("tracks_before")
    state["progress"] = state.pop("tracks")
    state["effects"] = _effects(state.pop("books"), state["run_id"])
    if state.pop("history", None):
        raise CheckpointError(
            "The run's stored state is damaged: it holds cycles where none belong."
        )
    state["policy"] = {**DEFAULT_POLICY, "misreports": "report", **state["policy"]}

    state["contract"] = _taken(state, "digest", "recipe")
    state["agent"] = _taken(state, "usage", "usage_by_member", "memory")
    state["trusted"] = _taken(state, "given", "hidden")
    state["checking"] = _taken(state, "checks", "output_claim", "output_schema", "output")
    state["narratia"] = _taken(state, "has_proposer", "decisions")
    state["files"] = {"pinned": state.pop("judge_files", {}), **_taken(state, "watched_tree")}

    sampling = _taken(state, "probes", "baseline", "probe_states")
    state["sampling"] = sampling
    sampling["calls"] = state.pop("probe_calls")
    sampling["restarts"] = max(state.pop("attempts", 0) - cycle["number"], 0)
    for probe in sampling["probes"].values():
        probe["after"] = probe.get("after") or []
    protected = _protected_files(sampling)
    if protected:
        state["files"]["snapshot"] = protected

    guard = _taken(state, "session", "tools", "calls", "call_prefix", "later_calls", "ledger_mark")
    state["guard"] = None if guard.get("session") is None else guard
    return state


def is_stand_in(call: Call) -> bool:
    """Whether `from_format_2` made the call up, from an effect's totals."""
    return call.id.startswith(_stand_in_prefix(call.run_id))


def _stand_in_prefix(run_id: str) -> str:
    return f"earlier-{run_id}:"


def _effects(books: Stored, run_id: str) -> Stored | None:
    """A tracker's effects had totals and no calls. They get stand-ins that add up to the same."""
    surfaces = books.pop("surfaces", {})
    early = books.pop("early", [])
    # Only their order tells whether the awaited effect followed the calls that came too early.
    calls = [_early_call(call) for call in early if call.get("followed")]
    for effect, totals in surfaces.items():
        calls += _stand_ins(effect, totals)
    calls += [_early_call(call) for call in early if not call.get("followed")]
    if not (calls or books):
        return None
    for number, call in enumerate(calls):
        call.update(id=f"{_stand_in_prefix(run_id)}{number}", run_id=run_id, reason=_STAND_IN)
    own = {"session": f"effects:{run_id}", "call_prefix": "earlier-", "own_session": True}
    return {**own, "calls": calls, **books}


def _early_call(early: Stored) -> Stored:
    early.pop("followed", None)
    outcome = "blocked" if early.pop("refused") else "succeeded"
    notes = effect_notes(early.pop("mode"), listed=False)
    broken = [early.pop("invariant_id")]
    return {"tool": "", "outcome": outcome, "broken": broken, "digests": notes, **early}


def _stand_ins(effect: str, totals: Stored) -> list[Stored]:
    """Make placeholder calls that add up to an effect's totals from format 2.

    The first call has the amount that is known to be delivered, and the last has the uncertain
    rest.
    """
    count = totals.pop("calls", 0)
    returned = totals.pop("returned", False)
    if count > _MOST_CALLS:
        raise CheckpointError(f"The run's stored state is damaged: it counts {count} calls.")
    watched = not totals.pop("enforced", False)
    notes = effect_notes(totals.pop("mode", "DIRECT"), watched=watched, listed=False)
    sums = totals.pop("sums", {})
    gains = totals.pop("gains", {})
    delivered = totals.pop("delivered", {})
    # The extra argument keeps a later call from being taken for a repeat of a stand-in.
    arguments = [{"stands in": True, **dict.fromkeys(sums, "0")} for _ in range(count)]
    if not arguments:
        return []
    for name in sums:
        net = _fraction(sums[name])
        gained = _fraction(gains.get(name, "0"))
        sure = _fraction(delivered.get(name, "0"))
        amounts = [Fraction(0)] * count
        amounts[0] += sure
        amounts[-1] += gained - sure
        # The negative amounts were in some call that had no positive one.
        amounts[amounts.index(min(amounts))] += net - gained
        for given, amount in zip(arguments, amounts, strict=True):
            given[name] = f"{Context(prec=4000).divide(amount.numerator, amount.denominator):f}"
    calls = [
        {"tool": effect, "arguments": given, "outcome": "unknown", "digests": notes, **totals}
        for given in arguments
    ]
    if returned:
        calls[0]["outcome"] = "succeeded"
    return calls


def _fraction(text: str) -> Fraction:
    if not re.fullmatch(r"-?[0-9]{1,2000}(/[1-9][0-9]{0,2000})?", text):
        raise CheckpointError("The run's stored state is damaged: a total is no number.")
    return Fraction(text)


def _protected_files(sampling: Stored) -> Stored:
    """A command with `protect` was a stateful probe, whose state was the digests of those files."""
    snapshot = {}
    for name, kept in list(sampling.get("probe_states", {}).items()):
        if isinstance(kept, dict) and all(map(_is_digest, kept.values())) and kept:
            del sampling["probe_states"][name]
            sampling["probes"][name]["stateful"] = False
            snapshot[normalize_key(name)] = kept
    return snapshot


def _is_digest(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch("(?:[0-9a-f]{64})?", value))


def _taken(state: Stored, *keys: str) -> Stored:
    return {key: state.pop(key) for key in keys if key in state}
