"""One run's side of approvals: what its agent is told, and the pauses of its framework."""

from .._models.approvals import Approval, Pause
from .._models.effects import Call, call_as_stored
from .._models.exchange import AgentTask
from .approvals import ApprovalRequest, Approvals
from .run_calls import RunCalls

_MADE_ALREADY = "This call was approved earlier and has been made already. Do not make it again."


class RunApprovals:
    """Its methods may wait for I/O."""

    def __init__(self, approvals: Approvals, calls: RunCalls, lasts: float) -> None:
        self._approvals = approvals
        self._calls = calls
        self._lasts = lasts
        self._passed: list[tuple[int, Approval]] = []
        """The pauses that this run has gone on from with approval, each with its cycle."""

    def undecided(self) -> list[Approval]:
        """The session's requests that still wait for a person."""
        return _still_waiting(self._approvals.open_in(self._calls.session))

    def informed(self, task: AgentTask) -> AgentTask:
        """The task with the session's open approvals, set to resume a pause that is decided.

        An agent cannot both go on from a pause and read a new message. So a chat's turn that has a
        message resumes nothing. The decision is kept, and is used if the agent pauses there again.
        """
        requests = self._approvals.open_in(self._calls.session)
        own = [request for request in requests if request.approval.run_id == task.run_id]
        self._calls.wait_only_for(_still_waiting(own))
        if task.history is None:
            resumable = own
        elif task.goal is None and task.cycle == 1:
            resumable = requests
        else:
            resumable = []
        for request in resumable:
            if _is_a_decided_pause(request) and self._approvals.take(request.approval):
                task = resuming(task, request.approval, request.memory)
                self._note_decision(request.approval, task.cycle)
                requests.remove(request)
                break
        return task.model_copy(update={"approvals": [request.approval for request in requests]})

    def decision_on(self, pause: Pause, memory: object) -> Approval:
        """As `Approvals.ask`. The run waits if there is no decision yet."""
        call = Call(pause.tool, pause.arguments, run_id=self._calls.run_id)
        for cycle, passed in self._passed:
            is_alike = (
                passed.tool == call.tool and passed.arguments == call_as_stored(call).arguments
            )
            if is_alike and pause.tool and cycle < self._calls.cycle:
                # An agent that is asked again tends to begin again, and must not act twice.
                return passed.model_copy(update={"status": "denied", "note": _MADE_ALREADY})
        approval = self._approvals.ask(self._calls.session, call, None, self._lasts, memory)
        self._calls.note_approval(approval)
        self._note_decision(approval, self._calls.cycle)
        return approval

    def _note_decision(self, approval: Approval, cycle: int) -> None:
        if approval.status == "approved":
            self._passed.append((cycle, approval))


def resuming(task: AgentTask, approval: Approval, memory: object) -> AgentTask:
    return task.model_copy(update={"resuming": approval, "memory": memory})


def _still_waiting(requests: list[ApprovalRequest]) -> list[Approval]:
    return [request.approval for request in requests if request.approval.status == "waiting"]


def _is_a_decided_pause(request: ApprovalRequest) -> bool:
    return request.approval.rule is None and request.approval.status != "waiting"
