"""One call's side of approvals: whether it needs a person, and what they have decided."""

from .._models.approvals import Approval
from .._models.effects import Breach, Call
from .approvals import refusal_of
from .ledger import LedgerEntry
from .rules import ToolRule
from .sessions import Place


def ask_for(call: Call, entry: LedgerEntry, rule: ToolRule, place: Place, lasts: float) -> Approval:
    """Ask about a call that has met every other rule. It stays on the ledger only if approved."""
    approval = None
    try:
        approval = place.ledger.approvals.ask(place.session, call, rule.approve_if, lasts)
    finally:
        if not _is_approved(approval):
            place.ledger.withdraw(entry, call)
    for run in place.runs:
        run.note_approval(approval)
    return approval


def lacking(rule: ToolRule, approval: Approval | None) -> list[Breach]:
    """What stands in the way of a call that needs a person. In shadow mode there is no request."""
    if _is_approved(approval):
        return []
    return [Breach(rule=rule.approval_text, message=refusal_of(approval))]


def is_undecided(approval: Approval | None) -> bool:
    return approval is not None and approval.status == "waiting"


def _is_approved(approval: Approval | None) -> bool:
    return approval is not None and approval.status == "approved"
