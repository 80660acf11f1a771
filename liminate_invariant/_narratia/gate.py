"""Decides whether a proposed rule may join a contract."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from .._contract import (
    ContractSource,
    Handler,
    Rules,
    adds_constraint,
    as_contract,
    bind,
    fit_handler,
)
from .._models.proposals import Decision, GateCode, Rejected
from .._models.values import writable

MAX_CHARACTERS = 2_000
MAX_LINES = 12


def gate(proposal: str, contract: ContractSource, *, probes: Iterable[str] = ()) -> Decision:
    """Judge a proposed `when` block against the rules in force today. No proposal makes it raise.

    It blocks for some milliseconds, and is safe to call from any thread. Give the names of
    `probes` if the contract leaves one unquoted.
    """
    return decide(proposal, bind(as_contract(contract), tuple(probes), datetime.now(UTC).date()))


def decide(
    proposal: object, rules: Rules, vet: Callable[[Handler], None] | None = None
) -> Decision:
    """`vet` adds a run's own checks: it sees a well-formed handler, and may raise `Rejected`."""
    text = proposal if isinstance(proposal, str) else f"<{type(proposal).__name__}>"
    shown = writable(text[:MAX_CHARACTERS])
    try:
        if not isinstance(proposal, str):
            raise Rejected(GateCode.UNPARSABLE, "A proposal must be text.")
        if len(text) > MAX_CHARACTERS or len(text.strip().splitlines()) > MAX_LINES:
            limits = f"{MAX_CHARACTERS:,} characters and {MAX_LINES} lines"
            raise Rejected(GateCode.OVERSIZED, f"A proposal may have at most {limits}.")
        handler = fit_handler(rules, text)
        if vet is not None:
            vet(handler)
        advisory = not adds_constraint(rules, handler)
    except Rejected as why:
        return Decision(
            admitted=False, code=why.code, message=str(why), proposal=shown, lines=why.lines
        )
    return Decision(
        admitted=True,
        code=GateCode.ADMITTED,
        message="It adds advice and no constraint." if advisory else "It adds a constraint.",
        proposal=shown,
        handler=handler.text,
        advisory=advisory,
    )
