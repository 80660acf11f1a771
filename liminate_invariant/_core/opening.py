"""Begins a cycle, and writes the agent's task."""

from .._models.exchange import AgentTask
from .._models.values import copy_json
from .._support.text import clip
from .closing import FAILING
from .plan import Plan
from .state import Cycle, State


def open_cycle(plan: Plan, state: State) -> AgentTask:
    last = state.history[-1] if state.history else None
    # A cycle whose agent was cut off is begun again, and its notes are there already.
    for track in state.tracks if state.phase != "asking" else ():
        if track.state in FAILING:
            track.corrections.append(clip(f"cycle {state.cycle.number}: {track.message}", 200))
    state.cycle = Cycle(len(state.history) + 1, samples={name: [] for name in state.probes})
    state.phase = "asking"
    # The agent gets copies: what it does to them must not rewrite the history.
    fields = {
        "contract": plan.rules.contract.text,
        "failures": copy_json(last.failures) if last else [],
        "cycle": state.cycle.number,
        "goal": state.goal,
        "hint": state.hint,
        "previous": copy_json(last.answer) if last else None,
        "wanted": dict(plan.wanted),
        "measured": list(state.probes),
        "run_id": state.run_id,
        "member": None,
        "memory": copy_json(state.memory),
    }
    return AgentTask._of_own(fields)
