"""Decides whether a proposed rule may join a contract."""

from collections.abc import Callable, Iterable
from typing import Annotated

from pydantic import BeforeValidator

from .._contract import (
    ContractSource,
    ProposedHandler,
    Rules,
    adds_constraint,
    as_contract,
    bind,
    check_proposal,
)
from .._models.proposals import MAX_PROPOSAL, Decision, GateCode, Rejected
from .._models.validation import Text, Wanted, checked, listed
from .._models.values import writable
from .._support.clock import utc_today
from .._support.masking import masked

_Names = Annotated[
    tuple[Text, ...],
    BeforeValidator(listed),
    Wanted("a list of names, even for one", collection=True),
]
_ADMISSIONS = {
    True: "It adds a constraint.",
    False: "It adds advice and no constraint.",
    None: "It is no contradiction, and may add a constraint.",
}


def gate(proposal: str, contract: ContractSource, *, probes: Iterable[str] = ()) -> Decision:
    """Judge a proposed rule against those in force today. No proposal makes it raise.

    It blocks, usually for milliseconds, and is safe to call from any thread.

    The command `adopt` also checks each later day on which `starting` or `until` changes the rules.

    Args:
        proposal: One `when` block. It is untrusted text.
        contract: The rules, as text, the `Path` of a file, or a `Contract`.
        probes: The names of the probes. They matter only where the contract leaves one unquoted.

    Returns:
        Whether the rule is admitted, and why.

    Raises:
        ContractError: The contract cannot be read.
        OptionError: `probes` is one string, or holds a name that no claim reads.
    """
    names = checked(_Names, probes, "probes")
    return decide(proposal, bind(as_contract(contract), names, utc_today()))


def decide(
    proposal: object, rules: Rules, check: Callable[[ProposedHandler], None] | None = None
) -> Decision:
    """`check` adds a run's own checks: it sees a well-formed handler, and may raise `Rejected`."""
    text = proposal if isinstance(proposal, str) else f"<{type(proposal).__name__}>"
    shown = text
    if len(shown) > MAX_PROPOSAL:
        shown = masked(shown)[:MAX_PROPOSAL]
    shown = writable(shown)
    try:
        if not isinstance(proposal, str):
            raise Rejected(GateCode.UNPARSABLE, "A proposal must be text.")
        handler = check_proposal(rules, text)
        if check is not None:
            check(handler)
        constrains = adds_constraint(rules, handler)
    except Rejected as why:
        return Decision(
            admitted=False, code=why.code, message=str(why), proposal=shown, lines=why.lines
        )
    return Decision(
        admitted=True,
        code=GateCode.ADMITTED,
        message=_ADMISSIONS[constrains],
        proposal=shown,
        handler=handler.text,
        advisory=constrains is False,
    )
