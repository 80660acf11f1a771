"""Splits a sentence into clauses, so that each verb has only its own ids, amounts and hedges."""

from dataclasses import dataclass

from .inflections import is_past, word_set
from .tokens import Token, tokens_of

MODALS = word_set("will would can could may might must shall should")
_AUXILIARIES = word_set("am is are was were has have had do does did")
_FINITE = (MODALS - {"may"}) | _AUXILIARIES | {"i", "we", "please", "let", "remains", "needs"}
_TURNS = frozenset((";", "but", "however", "although", "though", "whereas", "while", "so"))
_JOINS = frozenset((",", "and", "or"))
_SUBORDINATORS = word_set("because since which except if once unless until when")
_CONDITIONS = word_set("if once unless until when whenever whether assuming suppose")
_QUESTION_WORDS = MODALS | _AUXILIARIES | word_set("what which who why how where")
_TAGS = frozenset(("right", "correct"))
_BEFORE_A_VERB = frozenset(("then", "also", "successfully"))


@dataclass(slots=True)
class Clause:
    tokens: list[Token]
    joined_by: str
    """The words between it and the clause before, such as `, and`."""
    has_verb: bool = False
    is_asserted: bool = True
    """False in a question, and under a condition."""

    @property
    def is_a_past_time(self) -> bool:
        """Whether it dates the clause before it, as "when you booked" does."""
        words = [token.word for token in self.tokens]
        if words[0] != "when" or not {"is", "are", "has", "have"}.isdisjoint(words):
            return False
        return any(map(is_past, words))


def clauses_of(sentence: str) -> list[Clause]:
    clauses: list[Clause] = []
    verbless: list[Clause] = []
    for piece in _pieces(tokens_of(sentence)):
        if not clauses or _is_set_apart(piece):
            _extend(clauses, verbless)
            clauses.append(piece)
        elif not piece.has_verb:
            verbless.append(piece)
            continue
        elif not clauses[-1].has_verb:
            _extend(clauses, [*verbless, piece])
        elif verbless and _begins_a_subject(clauses[-1], verbless[0]):
            clauses.append(verbless[0])
            _extend(clauses, [*verbless[1:], piece])
        else:
            _extend(clauses, verbless)
            clauses.append(piece)
        verbless = []
    _extend(clauses, verbless)
    _mark_conditions(clauses)
    if clauses and sentence.rstrip("\"')!\u201d").endswith("?"):
        _mark_question(clauses, _pieces(tokens_of(sentence))[-1])
    return clauses


def _pieces(tokens: list[Token]) -> list[Clause]:
    """The stretches between commas and conjunctions."""
    pieces: list[Clause] = []
    between: list[str] = []
    for token in tokens:
        if token.word in _TURNS or token.word in _JOINS:
            between.append(token.word)
            continue
        if between or not pieces or token.word in _SUBORDINATORS:
            pieces.append(Clause([], " ".join(between)))
            between = []
        pieces[-1].tokens.append(token)
    for piece in pieces:
        words = [token.word for token in piece.tokens if token.word not in _BEFORE_A_VERB]
        is_contracted = "'s" in words[:2] and words[0] in ("it", "that", "there")
        piece.has_verb = is_contracted or not _FINITE.isdisjoint(words)
        if words and (is_past(words[0]) or is_past(words[-1])):
            piece.has_verb = True
    return pieces


def _is_set_apart(piece: Clause) -> bool:
    if piece.tokens[0].word in _SUBORDINATORS or piece.tokens[0].word == "not":
        return True
    return not _TURNS.isdisjoint(piece.joined_by.split())


def _begins_a_subject(before: Clause, piece: Clause) -> bool:
    """Whether a piece with no verb belongs to the next clause, and not to the one before.

    So does B2 in "A1 was cancelled, and B2 and C3 were kept".
    """
    return piece.joined_by == ", and" or is_past(before.tokens[-1].word)


def _extend(clauses: list[Clause], pieces: list[Clause]) -> None:
    for piece in pieces:
        clauses[-1].tokens += [Token(word, word) for word in piece.joined_by.split()]
        clauses[-1].tokens += piece.tokens
        clauses[-1].has_verb |= piece.has_verb


def _mark_conditions(clauses: list[Clause]) -> None:
    """A condition covers the rest of its sentence, up to a word such as "but"."""
    is_conditional = False
    for clause in clauses:
        if not _TURNS.isdisjoint(clause.joined_by.split()):
            is_conditional = False
        if clause.tokens[0].word in _CONDITIONS:
            is_conditional = True
        clause.is_asserted = not is_conditional


def _mark_question(clauses: list[Clause], last_piece: Clause) -> None:
    """In "I have cancelled it, is there anything else?", only the second clause asks."""
    is_asking = last_piece.tokens[-1].word in _TAGS
    for clause in clauses:
        if clause.tokens[0].word in _QUESTION_WORDS:
            is_asking = True
        if is_asking:
            clause.is_asserted = False
    if last_piece.has_verb or last_piece.tokens[-1].word != "else":
        clauses[-1].is_asserted = False
