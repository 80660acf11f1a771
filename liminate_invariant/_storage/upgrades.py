"""Brings the stored state of an earlier release to today's schema, which is `_core/state.py`.

No other code knows of older formats. A key that a step does not know stays where it is, so that
the schema refuses it by name.
"""

import re
from typing import Any

from .._models.errors import CheckpointError
from .._models.policy import DEFAULT_POLICY
from .._models.values import normalize_key

Stored = dict[str, Any]


def from_format_2(state: Stored) -> Stored:
    """Formats 1 and 2 have no slots. Format 1 also lacks some keys, whose defaults suit it."""
    cycle = state["cycle"]
    cycle["progress_before"] = cycle.pop("tracks_before")
    state["progress"] = state.pop("tracks")
    state["effects"] = state.pop("books")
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

    sampling = state["sampling"] = _taken(state, "probes", "baseline", "probe_states")
    sampling["calls"] = state.pop("probe_calls")
    sampling["restarts"] = max(state.pop("attempts", 0) - cycle["number"], 0)
    for probe in sampling["probes"].values():
        probe["after"] = probe.get("after") or []
    if protected := _protected_files(sampling):
        state["files"]["snapshot"] = protected

    guard = _taken(state, "session", "tools", "calls", "call_prefix", "later_calls", "ledger_mark")
    state["guard"] = None if guard.get("session") is None else guard
    return state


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
