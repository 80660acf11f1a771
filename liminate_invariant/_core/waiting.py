"""A run whose agent waits for a person to approve a call.

Such a run ends as pending, since asking the agent again would mend nothing. A chat's turn goes on
until the agent has told the person so in a reply that passes. A resumed run asks its agent again
only once some request has been decided or has expired.
"""

from collections.abc import Collection

from .._models.approvals import Approval, Pause
from .._support.digests import long_digest
from .state import State


def is_waiting(state: State) -> bool:
    """Whether it is a person's turn, and no longer the agent's."""
    if not state.waiting or state.cycle.declined:
        return False
    return not state.is_turn or state.cycle.problem is not None


def note_pause(state: State, pause: Pause) -> None:
    """Record an agent's pause in a run that has no guard. Its id is the token for `approve=`."""
    token = long_digest([state.run_id, state.cycle.number, pause.tool, pause.arguments])
    approval = Approval(id=token, tool=pause.tool, arguments=pause.arguments, run_id=state.run_id)
    state.waiting = (*state.waiting, approval)


def is_unanswered(state: State, undecided: Collection[str]) -> bool:
    """Whether a resumed run has nothing new for its agent. A guard gives the `undecided` ids."""
    for one in state.waiting:
        if not one.session and one.id != state.approval:
            return True
    # An agent that was cut off has more to do than to wait.
    return not state.cut_off and all(one.id in undecided for one in state.waiting)


def end_wait(state: State) -> Approval | None:
    """Give the agent another cycle, in which a guard tells it what has been decided.

    Returns the approval of a pause that no guard keeps, if the agent is at one.
    """
    waiting = state.waiting
    state.waiting = ()
    for approval in waiting:
        if not approval.session:
            return approval.model_copy(update={"status": "approved"})
    return None
