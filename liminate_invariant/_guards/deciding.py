"""A person's side of approvals, in whichever of a guard's ledgers has them."""

from collections.abc import Sequence
from typing import Annotated

from .._models.approvals import Approval, ApprovalStatus
from .._models.errors import ApprovalError
from .._models.validation import Text, Wanted, checked, where
from .._models.values import writable
from .._telemetry.logs import RunLog
from .ledger import Ledger

_Id = Annotated[Text, where(str.isprintable), Wanted("an approval's id")]
_Person = Annotated[Text, where(str.strip), where(str.isprintable), Wanted("a person's name")]
_Note = Annotated[Text | None, Wanted("text")]


async def decide(
    ledgers: Sequence[Ledger], approval_id: str, status: ApprovalStatus, by: str, note: str | None
) -> Approval:
    approval_id = checked(_Id, approval_id, "id")
    by = checked(_Person, by, "by")
    note = checked(_Note, note, "note")
    if note:
        note = writable(note)
    for ledger in ledgers:
        approvals = ledger.approvals
        if await ledger.workers.run(approvals.has, approval_id):
            decided = await ledger.workers.run(approvals.decide, approval_id, status, by, note)
            RunLog(decided.run_id, log_values=False).approval_decided(decided)
            return decided
    hint = ""
    if not any(ledger.blocking for ledger in ledgers):
        hint = " If another process asked for it, give this guard their store: Guard(store=...)."
    raise ApprovalError(f"There is no approval {approval_id}.{hint}")


async def undecided(ledgers: Sequence[Ledger], session: str | None) -> list[Approval]:
    found: dict[str, Approval] = {}
    for ledger in ledgers:
        for request in await ledger.workers.run(ledger.approvals.open_in, session):
            if request.approval.status == "waiting":
                found[request.approval.id] = request.approval
    return list(found.values())
