"""Reads the forms that go beyond plain Liminate, by rewriting a line's tokens for its parser.

A path such as `city of address of user`, or a total such as `sum amount of lines`, becomes one
name with spaces in it: a *phrase*. A reserved word in a name's place becomes a name. `matches`,
`contains` and `exists` become comparisons of their own. Only a line that the engine cannot parse
is rewritten, so no plain line changes its meaning.
"""

from collections.abc import Container
from functools import lru_cache
from typing import Any, NamedTuple

from liminate import parser as ast
from liminate.vocabulary import Token, TokenType

TOTALS = ("count", "sum", "highest", "lowest")
TESTS = ("matches", "contains", "exists")

_RULE_VERBS = ("require", "forbid", "permit", "expect")
_BEFORE_CONDITION = (*_RULE_VERBS, "when", "if", "unless", "where")
_ARITHMETIC = ("plus", "minus", "multiplied_by", "divided_by")
_AFTER_CONDITION = ("", ":", "and", "or", "unless", "because", "from", "then", "otherwise")
_NEVER_NAMES = {"", ":", "is", "not", "of", "and", "or", "each", "includes", "equal_to"}
_NEVER_NAMES |= {"unless", "because", "multiplied_by", "divided_by"}
_LITERALS = (TokenType.NUMBER, TokenType.DATE, TokenType.QUOTED_STRING)

REWRITER_WORDS = frozenset({*TESTS, *_NEVER_NAMES, "empty"})
"""With the engine's reserved words, all that the `Rewriter` looks for."""


class Phrase(NamedTuple):
    """What a name stands for. A plain name is only a root."""

    total: str | None
    root: str
    fields: tuple[str, ...]
    """From the root inward."""


def is_phrase(name: str) -> bool:
    return " " in name


@lru_cache(maxsize=4096)
def phrase(name: str) -> Phrase:
    first, *outer = name.split(" of ")
    total, _, first = first.rpartition(" ")
    root, *fields = reversed([first, *outer])
    return Phrase(total or None, root, tuple(fields))


def name_of(node: Any) -> str | None:
    """The name or phrase that an operand is, if it is one."""
    match node:
        case ast.NameRef():
            return str(node.name)
        case ast.BareWord():
            return str(node.word)
        case ast.FieldAccessNode():
            return f"{node.field} of {node.record_name}"
        case ast.ExtremaNode():
            if node.field:
                return f"{node.word} {node.field} of {node.target.name}"
            return f"{node.word} {node.target.name}"
    return None


def settle_test(node: Any) -> None:
    """Gives a parsed `matches`, `contains` or `exists` its own operator."""
    if isinstance(node, ast.ConditionNode) and node.op == "within":
        test = getattr(node.value, "word", "")
        if test.startswith(" "):
            node.op = test.strip()
            node.value = node.value2
            node.value2 = None


class Rewriter:
    """One pass over a line. What it does not understand it leaves for the parser to refuse."""

    def __init__(self, tokens: list[Any], predicates: Container[str]) -> None:
        self._given = tokens
        self._predicates = predicates
        self._at = 0
        self.tokens: list[Any] = []
        while self._at < len(tokens):
            self._statement_part()

    def _word(self, at: int) -> str:
        """The word at a place: empty past either end, and a quote for any literal."""
        if not 0 <= at < len(self._given):
            return ""
        if self._given[at].type in _LITERALS:
            return '"'
        return str(self._given[at].value)

    def _is(self, at: int, kind: Any) -> bool:
        return at < len(self._given) and self._given[at].type is kind

    def _keep(self, count: int = 1) -> None:
        self.tokens += self._given[self._at : self._at + count]
        self._at += count

    def _take(self, *words: str) -> bool:
        found = self._word(self._at) in words
        if found:
            self._keep()
        return found

    def _statement_part(self) -> None:
        at = self._at
        word = self._word(at)
        self._keep()
        if word == "require" and (self._word(at + 1), self._word(at + 3)) == ("each", "in"):
            self._keep(3)
            self._list()
            self._condition()
        elif word in _BEFORE_CONDITION or (word == ":" and self._word(at - 2) == "define"):
            self._condition()
        elif word in ("each", "keep"):
            self._list()
        elif word in ("from", "with", "as") and (
            self._end_of_name(at + 1) > at + 2 or self._word(at + 2) in _ARITHMETIC
        ):
            self._value()

    def _list(self) -> None:
        if self._is(self._at, TokenType.ARTICLE) and self._is(self._at + 1, TokenType.UNKNOWN):
            if not self._starts_comparison(self._at + 2):
                self._at += 1
        self._emit_name(self._end_of_path(self._at), whole=True)

    def _condition(self) -> None:
        while True:
            at = self._at
            # In a walk or a definition, the item itself may be meant, with nothing on the left.
            if not self._starts_comparison(at) or self._starts_comparison(at + 1):
                self._operand("each")
            self._comparison()
            if self._word(self._at) not in ("and", "or"):
                return
            after = self._at + 1
            is_verb = self._is(after, TokenType.VERB)
            if is_verb and not self._starts_comparison(self._end_of_name(after)):
                return
            self._keep()

    def _starts_comparison(self, at: int) -> bool:
        if self._word(at) == "not":
            at += 1
        word, after = self._word(at), self._word(at + 1)
        if word == "exists":
            return after in _AFTER_CONDITION
        if word in TESTS:
            return after not in _NEVER_NAMES
        return word in ("is", "includes") and after != "of"

    def _comparison(self) -> None:
        negated = self._word(self._at) == "not"
        length = 2 if negated else 1
        test = self._word(self._at + length - 1)
        if test in TESTS:
            # The parser gets `is within OPERATOR of VALUE`, which `settle_test` takes apart.
            operator = f"not_{test}" if negated else test
            self._at += length
            self._add(TokenType.OPERATOR, "is")
            self._add(TokenType.CONNECTIVE, "within")
            self._add(TokenType.UNKNOWN, f" {operator}")
            self._add(TokenType.CONNECTIVE, "of")
            if test == "exists":
                self._add(TokenType.NUMBER, "0")
                return
        elif test == "includes":
            self._keep(length)
        elif self._take("is"):
            if self._take("not") and self._word(self._at) == "empty":
                if "empty" not in self._predicates:
                    self._add(TokenType.OPERATOR, "equal_to")
            elif self._word(self._at + 1) != "of" and self._take("within"):
                self._keep(2)
            elif self._word(self._at + 1) != "of":
                self._take("above", "below", "equal_to")
        else:
            return
        self._value()

    def _value(self) -> None:
        while True:
            self._operand('"', "each")
            if not self._take(*_ARITHMETIC):
                return

    def _operand(self, *as_they_are: str) -> None:
        if not self._take(*as_they_are):
            self._emit_name(self._end_of_name(self._at), whole=False)

    def _is_name(self, at: int) -> bool:
        return self._word(at) not in _NEVER_NAMES and self._word(at) != '"'

    def _end_of_path(self, at: int) -> int:
        if not self._is_name(at) and not (self._word(at + 1) == "of" and self._word(at) != '"'):
            return at
        while self._word(at + 1) == "of":
            inner = self._past_article(at + 2)
            if not self._is_name(inner):
                break
            at = inner
        return at + 1

    def _past_article(self, at: int) -> int:
        if self._is(at, TokenType.ARTICLE) and self._is(at + 1, TokenType.UNKNOWN):
            if not self._starts_comparison(at + 1):
                return at + 1
        return at

    def _is_total(self, at: int) -> bool:
        after = self._past_article(at + 1)
        if self._word(at) not in TOTALS or not self._is_name(after):
            return False
        if self._is(after, TokenType.UNKNOWN):
            return not self._starts_comparison(after) or self._starts_comparison(after + 1)
        return self._word(after + 1) == "of" or self._starts_comparison(after + 1)

    def _end_of_name(self, at: int) -> int:
        if self._is_total(at):
            at = self._past_article(at + 1)
        return self._end_of_path(at)

    def _emit_name(self, end: int, *, whole: bool) -> None:
        """`whole` asks for one name, where the engine would not take even `FIELD of RECORD`."""
        start = self._at
        total = None
        if not whole and self._is_total(start):
            total = self._word(start)
            start += 1
        words = []
        for at in range(start, end):
            if at + 1 == end or self._word(at + 1) == "of":
                words.append(self._word(at))
        if not total and not whole and len(words) > 1 and words[0] in ("highest", "lowest"):
            total = words.pop(0)
        self._at = end
        if len(words) == 2 and not total and not whole:
            self._add(TokenType.UNKNOWN, words[0])
            self._add(TokenType.CONNECTIVE, "of")
            self._add(TokenType.UNKNOWN, words[1])
        elif words:
            name = " of ".join(words)
            if total:
                name = f"{total} {name}"
            self._add(TokenType.UNKNOWN, name)

    def _add(self, kind: Any, value: str) -> None:
        self.tokens.append(Token(kind, value, 0))
