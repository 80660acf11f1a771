"""Requests for a person's approval: asking, deciding, and using a decision once.

    waiting --- approve ---> approved --- the call is made ---> used
            --- deny ------> denied

Each step is a swap that fails if another thread or process has taken a step meanwhile.
"""

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple, Protocol

from .._models.approvals import Approval, ApprovalStatus
from .._models.effects import Call, call_as_stored, digest_of_arguments
from .._models.errors import ApprovalError
from .._models.masked_values import masked_data, masked_memory
from .._support.masking import MASK, default_mask

_SALT = "approval"
_PRECEDENCE = ("denied", "approved", "waiting")
"""Two calls made at once may each have made a request, and a decision on either one counts."""

_Group = tuple[str, str | None]
"""A session's requests that have one key or, with None, all of them."""


class ApprovalRequest(NamedTuple):
    """An approval as it is kept."""

    approval: Approval
    key: str
    """A digest of the tool and its real arguments."""
    memory: Any = None
    """What a paused agent needs in order to go on."""


class RequestTable(Protocol):
    """Where requests are kept. Any thread may call any method."""

    def now(self) -> float: ...

    def add(self, request: ApprovalRequest) -> None: ...

    def get(self, approval_id: str) -> ApprovalRequest | None: ...

    def swap(self, old: Approval, new: Approval) -> bool:
        """Replace an approval, provided that its status is still that of `old`."""

    def unexpired(self, session: str | None) -> list[ApprovalRequest]:
        """Those of the session, or of all sessions, that are not used. The oldest comes first."""

    def alike(self, session: str, key: str) -> list[ApprovalRequest]:
        """Those of `unexpired` that have this key."""


class Approvals:
    def __init__(self, table: RequestTable) -> None:
        self._table = table

    def ask(
        self, session: str, call: Call, rule: str | None, lasts: float, memory: Any = None
    ) -> Approval:
        """The decision on a call, or else the request that it waits on, which is made if need be.

        An approval that this returns is used up, and its caller must make the call.
        """
        key = digest_of_arguments(call, _SALT)
        requests = self._table.alike(session, key)
        alike = [one.approval for one in requests if one.approval.rule == rule]
        for known in sorted(alike, key=lambda approval: _PRECEDENCE.index(approval.status)):
            taken = self.take(known)
            if taken:
                return taken
        approval = Approval(
            id=os.urandom(16).hex(),
            session=session,
            tool=call.tool,
            arguments=call_as_stored(call).arguments,
            rule=rule,
            run_id=call.run_id,
            expires_at=self._after(lasts),
        )
        self._table.add(ApprovalRequest(approval, key, _without_secrets(memory)))
        return approval

    def take(self, approval: Approval) -> Approval | None:
        """Use up a decision that serves only once. None if another caller was quicker.

        A denial of a guarded call lasts, so that the agent cannot ask the person again at once.
        """
        is_lasting = approval.status == "denied" and approval.rule is not None
        if approval.status == "waiting" or is_lasting:
            return approval
        if self._table.swap(approval, _with_status(approval, "used")):
            return approval
        return None

    def give_back(self, approval: Approval) -> None:
        """Undo `take`, for a call that is not made after all."""
        self._table.swap(_with_status(approval, "used"), approval)

    def open_in(self, session: str | None) -> list[ApprovalRequest]:
        return self._table.unexpired(session)

    def has(self, approval_id: str) -> bool:
        return self._table.get(approval_id) is not None

    def decide(
        self, approval_id: str, status: ApprovalStatus, by: str, note: str | None
    ) -> Approval:
        """A denial may follow an approval that has not been used. Nothing follows a denial."""
        while True:  # The swap fails if someone else has decided meanwhile.
            request = self._table.get(approval_id)
            if request is None:
                raise ApprovalError(f"There is no approval {approval_id}.")
            old = request.approval
            if old.status == status:
                return old
            if old.status in ("denied", "used"):
                raise ApprovalError(f"The approval {approval_id} has been {old.status} already.")
            if expiry(old) <= self._table.now():
                raise ApprovalError(f"The approval {approval_id} has expired.")
            new = old.model_copy(update={"status": status, "by": by, "note": note})
            if self._table.swap(old, new):
                return new

    def _after(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(self._table.now() + seconds, UTC)


def refusal_of(approval: Approval | None) -> str:
    """What the model reads of a call that lacks approval. In shadow mode there is no request."""
    if approval and approval.status == "denied":
        return f"A person has denied it. {approval.note or ''}".strip()
    return (
        "It needs a person's approval, which has been asked for. Do not repeat it or try another "
        "way, but say that it is waiting."
    )


def expiry(approval: Approval) -> float:
    assert approval.expires_at is not None
    return approval.expires_at.timestamp()


def _with_status(approval: Approval, status: ApprovalStatus) -> Approval:
    return approval.model_copy(update={"status": status})


def _without_secrets(memory: Any) -> Any:
    mask = MASK.get()
    if mask:
        memory = masked_data(memory, mask, judged=False)
    return masked_memory(memory, default_mask().in_conversation)


class MemoryRequests:
    """A `RequestTable` for one process. It forgets a request some time after it has expired."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self.now = clock
        self._lock = threading.Lock()
        self._requests: OrderedDict[str, ApprovalRequest] = OrderedDict()
        """The oldest comes first, and so does the first to expire."""
        self._groups: dict[_Group, list[str]] = {}
        """The ids of each group's requests, oldest first."""

    def add(self, request: ApprovalRequest) -> None:
        with self._lock:
            self._forget_expired()
            self._requests[request.approval.id] = request
            for group in _groups_of(request):
                self._groups.setdefault(group, []).append(request.approval.id)

    def get(self, approval_id: str) -> ApprovalRequest | None:
        return self._requests.get(approval_id)

    def swap(self, old: Approval, new: Approval) -> bool:
        with self._lock:
            request = self._requests.get(old.id)
            if request is None or request.approval.status != old.status:
                return False
            self._requests[old.id] = request._replace(approval=new)
            return True

    def unexpired(self, session: str | None) -> list[ApprovalRequest]:
        if session is None:
            return self._open(None)
        return self._open((session, None))

    def alike(self, session: str, key: str) -> list[ApprovalRequest]:
        return self._open((session, key))

    def _open(self, group: _Group | None) -> list[ApprovalRequest]:
        with self._lock:
            ids = self._requests if group is None else self._groups.get(group, ())
            requests = [self._requests[approval_id] for approval_id in ids]
        now = self.now()
        unused = [request for request in requests if request.approval.status != "used"]
        return [request for request in unused if expiry(request.approval) > now]

    def _forget_expired(self) -> None:
        while self._requests:
            oldest = next(iter(self._requests.values()))
            if expiry(oldest.approval) > self.now():
                return
            del self._requests[oldest.approval.id]
            for group in _groups_of(oldest):
                self._groups[group].remove(oldest.approval.id)
                if not self._groups[group]:
                    del self._groups[group]


def _groups_of(request: ApprovalRequest) -> list[_Group]:
    session = request.approval.session
    return [(session, None), (session, request.key)]
