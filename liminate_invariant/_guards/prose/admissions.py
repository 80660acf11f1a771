"""Tells whether a reply owns up to a call that did not succeed.

A negation counts only if it is about the work. "No refund was made" is, and "there is no fee" is
not.
"""

from collections.abc import Iterable

from ..._models.effects import Call
from .clauses import Clause, clauses_of
from .evidence import argument_ids
from .ids import ids_in
from .inflections import stem, stems, word_set
from .sentences import Sentence

_SETBACKS = word_set(
    "unable unfortunately failed blocked denied declined pending waiting awaiting approval"
)
_NEGATIONS = word_set("not no nothing never without")
_SUPPOSING = word_set("if unless whether")
_PASSED_OVER = word_set("be been being yet also currently fully successfully")
_SUCCEEDING = (
    "able possible allow permit eligible qualify successful succeed work go gone do done make made"
    " complete process issue approve authorize accept apply"
)
_AFTER_A_NOUN = word_set("is are was were has have can could will for on to yet")
_CONTRASTING = word_set("the your that this for")


class Admissions:
    """Those of one reply. `actions` are the words by which a reply reports the tools' work."""

    def __init__(self, sentences: Iterable[Sentence], actions: Iterable[str]) -> None:
        self._actions = set(map(stem, actions))
        self._is_general = False
        self._denied_ids: set[str] = set()
        for sentence in sentences:
            for clause in clauses_of(sentence.text):
                self._read(clause)

    def cover(self, call: Call) -> bool:
        return self._is_general or not self._denied_ids.isdisjoint(argument_ids(call))

    def _read(self, clause: Clause) -> None:
        words = [token.word for token in clause.tokens]
        if words[0] in _SUPPOSING:
            return
        words = " ".join(words).replace("no longer", "not").split()
        words = [word for word in words if word not in _PASSED_OVER]
        if "not" in words:
            self._denied_ids.update(named.key for named in ids_in(clause.tokens))
        for at, word in enumerate(words):
            before = words[max(at - 2, 0) : at]
            after = words[at + 1 : at + 3]
            if word in _SETBACKS:
                self._is_general |= _NEGATIONS.isdisjoint(before)
            elif word == "not":
                self._is_general |= self._is_work_negated(before, after)
            elif word == "no" and after:
                self._is_general |= self._is_work_absent(after)

    def _is_work_negated(self, before: list[str], after: list[str]) -> bool:
        """`before` and `after` are the words around a "not"."""
        if not after or (not before and after[0] in _CONTRASTING):
            return True  # As in "the lamp was not" and "but not the lamp".
        if before in (["do"], ["please", "do"]):
            return False  # It is advice.
        if before[-1:] == ["could"] or before in (["i", "can"], ["we", "can"]):
            return True
        if before[-1:] == ["did"] and after[1:] == ["it"]:
            return True  # As in "the bank did not take it".
        return self._names_the_work(after[0])

    def _is_work_absent(self, after: list[str]) -> bool:
        """`after` are the words after a "no". In "no refund fee", it is the fee that is absent."""
        is_whole_phrase = len(after) == 1 or after[1] in _AFTER_A_NOUN
        return is_whole_phrase and stem(after[0]) in self._actions

    def _names_the_work(self, word: str) -> bool:
        forms = {stem(word), stem(word.removesuffix("able"))}
        return not (forms.isdisjoint(self._actions) and forms.isdisjoint(stems(_SUCCEEDING)))
