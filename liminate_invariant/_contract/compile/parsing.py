"""Has the engine parse each statement. Lines of one form share a parse, through `templates`."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, is_dataclass, replace
from datetime import date
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import liminate
from liminate import parser as ast
from liminate.vocabulary import ALL_RESERVED, TokenType

from ..._models.errors import ContractError
from ..._support.numbers import exact
from ..operands import Exact, Time
from ..packs import Pack, pack_words_active
from .each import allow_empty_lists, take_exceptions
from .hints import hint_for_line
from .phrases import REWRITER_WORDS, Rewriter, settle_test
from .source import SourceBlock, SourceLine, split
from .templates import Form, Template, form_of, with_stand_ins

Node = Any
"""A node of the engine's syntax tree. The engine ships no types."""

_SPEC_REFERENCE = re.compile(r" ?\(?v\d\w* §\d+\)?|^v\d (?=lists)")
_QUOTED_YEAR = re.compile(r'"\d{4}')
ORDERINGS = ("above", "below", "not_above", "not_below")
_PATH_HINT = 'Write it in a condition, as in: require city of address of user is "Rome"'
_WINDOW_WORDS = ("starting", "until")
# The parser looks for `in` and `list`, although the engine does not reserve them.
_KEYWORDS = frozenset({*ALL_RESERVED, *REWRITER_WORDS, "in", "list"})
# Filling a template is recursive, and a long line makes a deep tree.
_MAX_SHARED_PIECES = 100


@dataclass(slots=True)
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
    template: Template | None = None
    """Shared by one-line statements that differ only in their names and literals."""


def parse(
    text: str, packs: tuple[Pack, ...], definitions: Mapping[str, Node] = {}
) -> list[Statement]:
    """`definitions` are the compositions and predicates of any text that comes before."""
    blocks = split(text)
    parser = _Parser(packs)
    for node in definitions.values():
        parser.learn(node)
    try:
        return [parser.statement(block) for block in blocks if not _is_topic(block)]
    except ContractError as error:
        refusal = error
    # A word or a quote that cannot be read is reported first, even from a later line.
    list(blocks)
    raise refusal


def engine_message(message: object) -> str:
    text = str(message)[:500]
    if "§" not in text and "lists" not in text:  # The search is slow, and few messages need it.
        return text
    return _SPEC_REFERENCE.sub("", text)


def parts_of(tree: Any) -> Iterator[Node]:
    """Every node of a tree, or of a list of trees."""
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if node is None or isinstance(node, str):
            continue
        if isinstance(node, (list, tuple)):
            waiting += reversed(node)
        elif isinstance(node, dict):
            waiting += reversed(node.values())
        elif is_dataclass(node):
            yield node
            waiting += reversed(vars(node).values())


def require_what_is_expected(statements: list[Statement]) -> None:
    """Turns each `expect` into a `require`, in place. The two nodes have the same fields."""
    for node in parts_of([statement.node for statement in statements]):
        if isinstance(node, ast.ExpectNode):
            node.__class__ = ast.RequireNode


def _is_topic(block: SourceBlock) -> bool:
    return block.head.clean[:6].lower() == "about "


class _ParsedLine(NamedTuple):
    """What the engine made of one line."""

    node: Node
    plain: bool
    starting: date | None = None
    until: date | None = None
    template: Template | None = None
    """Set if a form with stand-ins was parsed. It makes the tree of each real line of that form."""


_Reader = Callable[["_Parser", SourceLine], _ParsedLine]
"""Parses a line in one kind of place: by itself, or as the header or in the body of a `when`."""


class _Parser:
    def __init__(self, packs: tuple[Pack, ...]) -> None:
        self._packs = packs
        self._compositions: set[str] = set()
        self._predicates: set[str] = set()
        self._keywords = set(_KEYWORDS)
        for pack in packs:
            self._keywords.update(pack.nouns, (verb.word for verb in pack.verbs))
        self._seen: set[tuple[_Reader, Form]] = set()
        self._templates: dict[tuple[_Reader, Form], _ParsedLine | None] = {}

    def statement(self, block: SourceBlock) -> Statement:
        if block.is_when:
            return self._when(block)
        line = block.head
        node, parsed = self._read(_Parser._top_line, line)
        self.learn(node)
        beyond = () if parsed.plain else (line.number,)
        _, _, starting, until, template = parsed
        return Statement(line.written, line.number, node, starting, until, (), beyond, template)

    def learn(self, node: Node) -> None:
        if isinstance(node, ast.RememberCompositionNode):
            self._compositions.add(node.name)
        elif isinstance(node, ast.DefineNode):
            self._predicates.add(node.name)
        else:
            return
        if node.name in self._keywords:  # A form that holds this word may parse differently now.
            self._templates.clear()
        self._keywords.add(node.name)

    def _when(self, block: SourceBlock) -> Statement:
        head = block.head
        if not block.body:
            hint = "Put 'require' or 'forbid' lines under it, indented."
            raise ContractError("This 'when' has no body.", head.number, hint)
        # Header and body go apart: the engine loses the header if a body line mixes and with or.
        node, parsed = self._read(_Parser._header, head)
        beyond = [] if parsed.plain else [head.number]
        body = []
        for line in block.body:
            part, parsed = self._read(_Parser._body_line, line)
            body.append(part)
            if not parsed.plain:
                beyond.append(line.number)
        node.action = ast.SequenceNode(body, ["and"] * (len(body) - 1))
        lines = tuple(line.number for line in block.body)
        return Statement(block.text, head.number, node, None, None, lines, tuple(beyond))

    def _read(self, reader: _Reader, line: SourceLine) -> tuple[Node, _ParsedLine]:
        """The line's own tree, and the parse that it came from, which may be its form's."""
        form, values = form_of(line.clean, self._keywords)
        key = reader, form
        shared = self._templates.get(key)
        # Making a template costs more than a parse, so a form gets one only when it is seen again.
        if shared is None and key in self._seen and key not in self._templates:
            shared = self._templates[key] = self._template(reader, form, len(values))
        if shared is not None and shared.template is not None:
            return shared.template.fill(values), shared
        self._seen.add(key)
        parsed = self._with_packs(reader, line)
        return parsed.node, parsed

    def _template(self, reader: _Reader, form: Form, slots: int) -> _ParsedLine | None:
        if len(form) > _MAX_SHARED_PIECES:
            return None
        if "each" in form and "unless" in form:  # Its meaning depends on which names are the same.
            return None
        text = with_stand_ins(form)
        try:
            parsed = self._with_packs(reader, SourceLine(0, "", text, text))
        except ContractError:
            return None
        template = Template(parsed.node)
        # A value that has no place of its own in the tree, such as the end of a range, may have
        # steered the parser. Lines of such a form cannot share a parse.
        if template.slots != set(range(slots)):
            return None
        return parsed._replace(template=template)

    def _with_packs(self, reader: _Reader, line: SourceLine) -> _ParsedLine:
        # Line by line, so that a large contract does not hold up a small one in another thread.
        with pack_words_active(self._packs):
            return reader(self, line)

    def _top_line(self, line: SourceLine) -> _ParsedLine:
        tokens, window = _take_window(liminate.tokenize(line.clean), line)
        return _ParsedLine(*self._parse(tokens, line), *window)

    def _header(self, line: SourceLine) -> _ParsedLine:
        def parse_header(tokens: list[Any], *names: set[str]) -> Any:
            return liminate.parse_when_block(tokens, [liminate.tokenize("finish")], *names)

        return _ParsedLine(*self._parse(liminate.tokenize(line.clean), line, parse_header))

    def _body_line(self, line: SourceLine) -> _ParsedLine:
        return _ParsedLine(*self._parse(liminate.tokenize(line.clean), line))

    def _parse(self, tokens: list[Any], line: SourceLine, parse: Any = None) -> tuple[Node, bool]:
        """The tree, and whether the line is plain Liminate."""
        tokens, long_numbers = _take_long_numbers(tokens)
        excepted: set[int] = set()
        may_allow_empty = "unless" in line.clean.lower()
        if may_allow_empty:
            tokens, excepted = take_exceptions(tokens, line.number)
        try:
            tree = self._attempt(tokens, line, parse)
            plain = not excepted
        except ContractError:
            rewritten = Rewriter(tokens, self._predicates).tokens
            if _without_positions(rewritten) == _without_positions(tokens):
                raise
            tree = self._attempt(rewritten, line, parse)
            plain = False
        if long_numbers or not plain or _QUOTED_YEAR.search(line.clean):
            for node in parts_of(tree):
                settle_test(node)
                if _settle_times(node):
                    plain = False
                if isinstance(node, ast.NumberLiteral) and type(node.value) is float:
                    node.value = long_numbers.get(node.value, node.value)
        if may_allow_empty:
            allow_empty_lists(list(parts_of(tree)), excepted)
        return tree, plain

    def _attempt(self, tokens: list[Any], line: SourceLine, parse: Any) -> Node:
        if parse is None:
            tokens = _tree(liminate.reorder(tokens), line)
            parse = liminate.parse
        try:
            parsed = parse(tokens, self._compositions, self._predicates)
        except RecursionError:
            raise ContractError("This rule is nested too deeply.", line.number) from None
        except Exception as error:  # The engine lets raw errors out, for instance on 2026-02-30.
            raise _refusal(error, line) from None
        return _tree(parsed, line)


def _without_positions(tokens: list[Any]) -> list[tuple[Any, Any]]:
    return [(token.type, token.value) for token in tokens]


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
    """Puts a float that the line lacks in the place of each decimal that the engine would round.

    Returns the new tokens, and for each such float the number that it stands for.
    """
    numbers = [token.value for token in tokens if token.type is TokenType.NUMBER]
    decimals = {text for text in numbers if "." in text}
    if not decimals:
        return tokens, {}
    taken = set(map(float, decimals))
    long_numbers = {}
    stand_ins = {}
    for text in sorted(decimals):
        near = float(text)
        if exact(near) == Fraction(text):
            continue
        while near in taken:
            near = math.nextafter(near, math.inf)
        taken.add(near)
        long_numbers[near] = Exact.of(Fraction(text))
        stand_ins[text] = f"{Decimal(near):.300f}"
    replaced = []
    for token in tokens:
        if token.type is TokenType.NUMBER and token.value in stand_ins:
            token = replace(token, value=stand_ins[token.value])
        replaced.append(token)
    return replaced, long_numbers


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
        word = tokens[0].value
        day = tokens[1].value if len(tokens) > 1 else ""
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
