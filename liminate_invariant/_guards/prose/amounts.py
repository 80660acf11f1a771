"""Finds the amounts that a report gives as charged or refunded, and looks for them in the calls."""

from .evidence import ToolEvidence
from .ids import NamedId
from .inflections import stem, stems
from .reports import Report
from .tokens import Token

_REFUNDING = "refund reimburse credit repay"
_CHARGING = "charge pay bill debit deduct"
_MOVING = "issue process send return transfer apply add"
_SUMS = ("total", "altogether", "both")
_MOST_AMOUNTS = 20
"""Of one clause. Each is compared with the whole clause, and the time must stay linear."""
_ASIDES = frozenset(("balance", "leaving", "remaining", "minus", "less", "instead", "originally"))


def amounts_of(report: Report, *, is_an_action: bool) -> list[Token]:
    """The amounts that the report says were charged or refunded.

    `is_an_action` says whether the report uses a word from some tool's `says`.
    """
    if not _moves_money(report, is_an_action=is_an_action):
        return []
    places = _places_of_amounts(report.tokens)
    if not places:
        return []
    # In "your $80 order was refunded $40" and "I refunded $40 of the $80", it is the $40.
    first = next((at for at in places if 0 < at - report.at <= 2), places[0])
    further = [at for at in places if at > first and report.tokens[at - 1].word == "and"]
    return [report.tokens[at] for at in (first, *further[:_MOST_AMOUNTS])]


def _moves_money(report: Report, *, is_an_action: bool) -> bool:
    money = stems(_REFUNDING) | stems(_CHARGING)
    if report.verb in money or not money.isdisjoint(report.nouns):
        return True
    if report.verb not in stems(_MOVING):
        return False
    # As in "$80 has been sent back to your card", where the amount itself is what moved.
    neighbours = report.tokens[max(report.at - 4, 0) : report.at + 3]
    is_the_amount = not report.nouns and any(token.amount is not None for token in neighbours)
    return is_the_amount or (is_an_action and bool(report.nouns))


def _places_of_amounts(tokens: list[Token]) -> list[int]:
    places = []
    for at, token in enumerate(tokens):
        if token.word in _ASIDES:
            break
        is_a_rate = any(later.word in ("each", "per") for later in tokens[at + 1 : at + 2])
        if token.amount and not is_a_rate:
            places.append(at)
    return places


def was_moved(token: Token, report: Report, ids: list[NamedId], acts: list[ToolEvidence]) -> bool:
    """Whether a successful call that is no lookup has the amount.

    If the report names an id that some such call took, only the calls with that id count.
    """
    assert token.amount is not None
    is_summed = len(ids) > 1 or any(other.word in _SUMS for other in report.tokens)
    if is_summed and any(evidence.is_a_total(token.amount) for evidence in acts):
        return True
    of_named = [
        evidence.numbers_by_id[named.key]
        for named in ids
        for evidence in acts
        if named.key in evidence.numbers_by_id and not named.written.isdigit()
    ]
    candidates = of_named or [evidence.numbers for evidence in acts]
    return any(token.amount in numbers for numbers in candidates)


def was_seen(token: Token, report: Report, lookups: list[ToolEvidence]) -> bool:
    """Whether a lookup shows the amount as moved earlier.

    Any price may have been charged. But an order's total is no sign that it was refunded.
    """
    if report.is_own:
        return False
    refunding = stems(_REFUNDING)
    is_a_charge = not stems(_CHARGING).isdisjoint([report.verb, *report.nouns])
    for evidence in lookups:
        if is_a_charge and token.amount in evidence.numbers:
            return True
        if token.amount in evidence.negatives:
            return True
        for word in (refunding - {stem("credit")}) | {report.verb}:
            if token.amount in evidence.shown_numbers.get(word, ()):
                return True
    return False
