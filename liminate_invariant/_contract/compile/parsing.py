"""Has the engine parse each statement, once."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, is_dataclass, replace
from datetime import date
from decimal import Decimal
from fractions import Fraction
from typing import Any

import liminate
from liminate import parser as ast
from liminate.vocabulary import TokenType

from ..._models.errors import ContractError
from ..._support.numbers import exact
from ..operands import Exact, Time
from ..packs import Pack, pack_words_active
from .hints import hint_for_line
from .phrases import Rewriter, settle_test
from .source import SourceBlock, SourceLine, split

Node = Any
"""A node of the engine's syntax tree. The engine ships no types."""

_SPEC_REFERENCE = re.compile(r" ?\(?v\d\w* §\d+\)?|^v\d (?=lists)")
_QUOTED_YEAR = re.compile(r'"\d{4}')
ORDERINGS = ("above", "below", "not_above", "not_below")
_PATH_HINT = 'Write it in a condition, as in: require city of address of user is "Rome"'
_WINDOW_WORDS = ("starting", "until")


@dataclass(frozen=True, slots=True)
class Statement:
    text: str
    line: int
    node: Node
    starting: date | None = None
    until: date | None = None
    body_lines: tuple[int, ...] = ()
    """For a `when` block, whose action is always a sequence, the line of each part."""
    beyond: tuple[int, ...] = ()
    """Its lines that are not plain Liminate."""


def parse(
    text: str, packs: tuple[Pack, ...], definitions: Mapping[str, Node] = {}
) -> list[Statement]:
    """`definitions` are the compositions and predicates of any text that comes before."""
    blocks = split(text)
    parser = _Parser()
    for node in definitions.values():
        parser.learn(node)
    statements = []
    for block in blocks:
        # Line by line, so that a large contract does not hold up a small one in another thread.
        with pack_words_active(packs):
            statements += [] if _is_topic(block) else [parser.statement(block)]
    return statements


def engine_message(message: object) -> str:
    return _SPEC_REFERENCE.sub("", str(message)[:500])


def parts_of(tree: Any) -> Iterator[Node]:
    """Every node of a tree, or of a list of trees."""
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, list | tuple):
            waiting += reversed(node)
        elif isinstance(node, dict):
            waiting += reversed(node.values())
        elif is_dataclass(node):
            yield node
            waiting += reversed(vars(node).values())


def _is_topic(block: SourceBlock) -> bool:
    return block.head.clean.lower().startswith("about ")


class _Parser:
    def __init__(self) -> None:
        self._compositions: set[str] = set()
        self._predicates: set[str] = set()
        self._beyond: list[int] = []

    def statement(self, block: SourceBlock) -> Statement:
        line, self._beyond = block.head, []
        if block.is_when:
            lines = tuple(part.number for part in block.body)
            node = self._when(block)
            return Statement(block.text, line.number, node, None, None, lines, tuple(self._beyond))
        tokens, window = _take_window(liminate.tokenize(line.clean), line)
        node = self._parse(tokens, line)
        self.learn(node)
        return Statement(block.text, line.number, node, *window, beyond=tuple(self._beyond))

    def learn(self, node: Node) -> None:
        if isinstance(node, ast.RememberCompositionNode):
            self._compositions.add(node.name)
        elif isinstance(node, ast.DefineNode):
            self._predicates.add(node.name)

    def _when(self, block: SourceBlock) -> Node:
        if not block.body:
            hint = "Put 'require' or 'forbid' lines under it, indented."
            raise ContractError("This 'when' has no body.", block.head.number, hint)
        # Header and body go apart: the engine loses the header if a body line mixes and with or.
        header, stand_in = liminate.tokenize(block.head.clean), [liminate.tokenize("finish")]
        node = self._parse(
            header, block.head, lambda h, *names: liminate.parse_when_block(h, stand_in, *names)
        )
        body = [self._parse(liminate.tokenize(line.clean), line) for line in block.body]
        node.action = ast.SequenceNode(body, ["and"] * (len(body) - 1))
        return node

    def _parse(self, tokens: list[Any], line: SourceLine, parse: Any = None) -> Node:
        tokens, long = _take_long_numbers(tokens)
        try:
            tree, plain = self._attempt(tokens, line, parse), True
        except ContractError:
            rewritten = Rewriter(tokens, self._predicates).tokens
            if [(t.type, t.value) for t in rewritten] == [(t.type, t.value) for t in tokens]:
                raise
            tree, plain = self._attempt(rewritten, line, parse), False
        quotes = _QUOTED_YEAR.search(line.clean)
        for node in parts_of(tree) if long or quotes or not plain else ():
            settle_test(node)
            plain &= not _settle_times(node)
            if isinstance(node, ast.NumberLiteral) and type(node.value) is float:
                node.value = long.get(node.value, node.value)
        self._beyond += [] if plain else [line.number]
        return tree

    def _attempt(self, tokens: list[Any], line: SourceLine, parse: Any) -> Node:
        tokens = tokens if parse else _tree(liminate.reorder(tokens), line)
        try:
            parsed = (parse or liminate.parse)(tokens, self._compositions, self._predicates)
        except RecursionError:
            raise ContractError("This rule is nested too deeply.", line.number) from None
        except Exception as error:  # The engine lets raw errors out, for instance on 2026-02-30.
            raise _refusal(error, line) from None
        return _tree(parsed, line)


def _settle_times(node: Node) -> bool:
    """Text cannot be ordered, so where a quoted time is, it is a time. True if there is one."""
    if not isinstance(node, ast.ConditionNode) or node.op not in (*ORDERINGS, "within"):
        return False
    side = "value2" if node.op == "within" else "value"
    time = Time.parse(getattr(getattr(node, side), "content", ""))
    if time is not None:
        setattr(node, side, ast.DateLiteral(time))
    return time is not None


def _take_long_numbers(tokens: list[Any]) -> tuple[list[Any], dict[float, Exact]]:
    """The engine would round them, so each gives its place to a float that the line lacks."""
    decimals = {t.value for t in tokens if t.type is TokenType.NUMBER and "." in t.value}
    if not decimals:
        return tokens, {}
    taken, long, stand_ins = set(map(float, decimals)), {}, {}
    for text in sorted(text for text in decimals if exact(float(text)) != Fraction(text)):
        near = float(text)
        while near in taken:
            near = math.nextafter(near, math.inf)
        taken.add(near)
        long[near], stand_ins[text] = Exact.of(Fraction(text)), f"{Decimal(near):.300f}"
    return [
        replace(t, value=stand_ins[t.value])
        if t.type is TokenType.NUMBER and t.value in stand_ins
        else t
        for t in tokens
    ], long


def _tree(outcome: Any, line: SourceLine) -> Node:
    if not isinstance(outcome, liminate.LiminateResult):
        return outcome
    if outcome.status is liminate.ResultStatus.AMBER_PRECEDENCE and outcome.pending_ast:
        return outcome.pending_ast
    raise _refusal(outcome.message, line)


def _refusal(message: object, line: SourceLine) -> ContractError:
    if "Chained forms" in str(message):
        return ContractError("A path cannot be read here.", line.number, _PATH_HINT)
    return ContractError(engine_message(message), line.number, hint_for_line(line.clean))


def _take_window(tokens: list[Any], line: SourceLine) -> tuple[list[Any], tuple[Any, Any]]:
    """Takes the dates off the front, since the engine would tie them to the first verb only."""
    days: dict[str, date] = {}
    while tokens and tokens[0].type is TokenType.CONNECTIVE and tokens[0].value in _WINDOW_WORDS:
        word, day = tokens[0].value, tokens[1].value if len(tokens) > 1 else ""
        if word in days:
            raise ContractError(f"'{word}' is given twice.", line.number)
        try:
            days[word] = date.fromisoformat(day)
        except ValueError:
            hint = f'Write, for instance: {word} "2027-01-31" require ...'
            raise ContractError(f"{day!r} is not a date.", line.number, hint) from None
        tokens = tokens[2:]
    if len(days) == 2 and days["starting"] > days["until"]:
        raise ContractError("This rule ends before it starts.", line.number)
    if days and any(token.value == "when" for token in tokens[:2]):
        raise ContractError("A 'when' block cannot have dates.", line.number)
    return tokens, (days.get("starting"), days.get("until"))
