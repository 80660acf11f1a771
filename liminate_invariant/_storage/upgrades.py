"""Brings the stored state of an earlier release to today's schema, which is `_core/state.py`.

No other code knows of older formats. A key that a step does not know stays where it is, so that
the schema refuses it by name.
"""

from typing import Any

from .._models.errors import CheckpointError
from .._models.policy import DEFAULT_POLICY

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

    guard = _taken(state, "session", "tools", "calls", "call_prefix", "later_calls", "ledger_mark")
    state["guard"] = None if guard.get("session") is None else guard
    return state


def _taken(state: Stored, *keys: str) -> Stored:
    return {key: state.pop(key) for key in keys if key in state}
