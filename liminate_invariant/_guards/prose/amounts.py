"""Finds the amounts that a report gives as charged or refunded, and looks for them in the calls."""

from .clauses import clauses_of
from .evidence import ToolEvidence
from .ids import NamedId
from .inflections import stem, stems
from .reports import ParsedSentence, ReportedAction
from .tokens import Token

_REFUNDING = "refund reimburse credit repay"
_CHARGING = "charge pay bill debit deduct"
_MOVING = "issue process send return transfer apply add"
_HANDING_OVER = "issue send transfer"
_ARRIVING = "reach arrive appear show land see receive back credit"
_ACCOUNTS = frozenset(("card", "account", "wallet", "balance", "method"))
_LABEL = frozenset(("amount", "refund", "total"))
_SUMS = ("total", "altogether", "both")
_MOST_AMOUNTS = 20
"""How many amounts of a clause are checked. Each costs a pass over the clause."""
_ASIDES = frozenset(("balance", "leaving", "remaining", "minus", "less", "instead", "originally"))


def amounts_of(report: ReportedAction, *, is_an_action: bool) -> list[Token]:
    """The amounts that the report says were charged or refunded.

    `is_an_action` says whether the report uses a word from some tool's `says`.
    """
    if not _moves_money(report, is_an_action=is_an_action):
        return []
    places = _places_of_amounts(report.tokens)
    if not places:
        return []
    # In "your $80 order was refunded $40" and "I refunded $40 of the $80", it is the $40.
    just_after_the_verb = [at for at in places if 0 < at - report.at <= 2]
    first = (just_after_the_verb or places)[0]
    further = [at for at in places if at > first and report.tokens[at - 1].word == "and"]
    return [report.tokens[at] for at in (first, *further[:_MOST_AMOUNTS])]


def amount_given_apart(readings: list[ParsedSentence]) -> list[Token]:
    """The first amount that these sentences give as a label, or as money that is on its way.

    After "I have issued your refund", both "Amount: $80" and "$80 will reach your card" say how
    much was refunded. "Fee: $5" and "$5 will be kept" do not.
    """
    for reading in readings:
        clauses = clauses_of(reading.sentence.text)
        if not all(clause.is_asserted for clause in clauses):
            continue
        for clause in clauses:
            places = _places_of_amounts(clause.tokens)
            if not places:
                continue
            words = [token.word for token in clause.tokens]
            at = places[0]
            label = set(words[:at]) - {":"}
            is_labelled = ":" in words[:at] and label <= _LABEL and label != {"total"}
            neighbours = map(stem, words[max(at - 2, 0) : at + 4])
            is_expected = not {"will", "should"}.isdisjoint(words) and "not" not in words
            if is_labelled or (is_expected and not stems(_ARRIVING).isdisjoint(neighbours)):
                return [clause.tokens[at]]
    return []


def is_about_money(word: str) -> bool:
    """Whether the stem is that of a word for refunding or charging."""
    return is_refunding(word) or word in stems(_CHARGING)


def is_refunding(word: str) -> bool:
    return word in stems(_REFUNDING)


def pays_back(report: ReportedAction) -> bool:
    """Whether it tells of a refund in other words, as "I have sent $80 back to your card" does."""
    if report.verb not in stems(_MOVING) or report.nouns:
        return False
    rest = [token.word for token in report.tokens[report.at + 1 :]]
    is_to_the_person = "your" in rest and not _ACCOUNTS.isdisjoint(rest)
    if _moves_an_amount(report):
        return is_to_the_person or "back" in rest or rest[:1] == ["you"]
    return is_to_the_person and rest[:1] == ["it"]


def hands_over(report: ReportedAction) -> bool:
    """Whether only its verb tells how the money moved, as in "I sent a $100 certificate"."""
    return report.verb in stems(_HANDING_OVER) and not any(map(is_about_money, report.nouns))


def _moves_money(report: ReportedAction, *, is_an_action: bool) -> bool:
    if any(map(is_about_money, [report.verb, *report.nouns])):
        return True
    if report.verb not in stems(_MOVING):
        return False
    if report.nouns:
        return is_an_action
    return _moves_an_amount(report)


def _moves_an_amount(report: ReportedAction) -> bool:
    """Whether an amount is the verb's subject or object, as in "$80 has been sent"."""
    neighbours = report.tokens[max(report.at - 4, 0) : report.at + 3]
    return any(token.amount is not None for token in neighbours)


def _places_of_amounts(tokens: list[Token]) -> list[int]:
    places = []
    for at, token in enumerate(tokens):
        if token.word in _ASIDES:
            break
        is_a_rate = any(later.word in ("each", "per") for later in tokens[at + 1 : at + 2])
        if token.amount and not is_a_rate:
            places.append(at)
    return places


def was_moved(
    token: Token, report: ReportedAction, ids: list[NamedId], acts: list[ToolEvidence]
) -> bool:
    """Whether one of the calls in `acts` has the amount.

    If the report names an id that some of those calls took, only the calls with that id count.
    """
    assert token.amount is not None
    is_summed = len(ids) > 1 or any(other.word in _SUMS for other in report.tokens)
    # An amount that is given apart from the report may cover several calls without saying so.
    is_summed |= token not in report.tokens
    if is_summed and any(evidence.is_a_total(token.amount) for evidence in acts):
        return True
    of_named = []
    for named in ids:
        for evidence in acts:
            if named.key in evidence.numbers_by_id and not named.written.isdigit():
                of_named.append(evidence.numbers_by_id[named.key])
    candidates = of_named or [evidence.numbers for evidence in acts]
    return any(token.amount in numbers for numbers in candidates)


def was_seen(token: Token, report: ReportedAction, lookups: list[ToolEvidence]) -> bool:
    """Whether a lookup shows the amount as moved earlier.

    For a charge, any number will do, since a price may have been paid. A refund needs a negative
    number, or a result that shows a refund: an order's total is no sign of one.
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
