"""Says which rules on each item refuse an empty list, and reads `unless LIST is empty`."""

from typing import Any

from liminate import parser as ast
from liminate.vocabulary import TokenType

from ..._models.errors import ContractError
from .phrases import name_of

_VERBS = ("require", "forbid", "permit", "expect")
_EMPTY_TEST = ["is", "empty"]
_AFTER_RULE = ("because", "from", "then", "otherwise")


class MayBeEmpty(ast.NameRef):  # type: ignore[misc]
    """The list of a rule that ends in `unless LIST is empty`."""


def needs_items(walk: Any) -> bool:
    """Whether this `each` demands something, so that an agent could dodge it by giving no items."""
    if isinstance(walk.collection, MayBeEmpty):
        return False
    if isinstance(walk, ast.RequireEachNode):
        return True
    return _demands(walk.action)


def _demands(action: Any) -> bool:
    if isinstance(action, ast.SequenceNode):
        return any(map(_demands, action.operations))
    return isinstance(action, ast.RequireNode | ast.RequireEachNode | ast.PackVerbNode)


def take_exceptions(tokens: list[Any], line: int) -> tuple[list[Any], set[int]]:
    """Takes `unless LIST is empty` off each `require each`, where the engine cannot parse it.

    Returns the remaining tokens, and the indexes, among the line's `require each` rules, of those
    that had it.
    """
    words = list(map(_word_of, tokens))
    kept: list[Any] = []
    excepted: set[int] = set()
    number = -1
    walked = None
    at = 0
    while at < len(tokens):
        if words[at] in _VERBS and words[at + 1 : at + 2] != ["of"]:
            walked = None
        if words[at : at + 2] == ["require", "each"] and words[at + 3 : at + 4] == ["in"]:
            number += 1
            walked, _ = _path(tokens, at + 4)
        if words[at] != "unless" or walked is None:
            kept.append(tokens[at])
            at += 1
            continue
        tested, at = _path(tokens, at + 1)
        if tested != walked or words[at : at + 2] != _EMPTY_TEST or not _ends_rule(tokens, at + 2):
            raise ContractError(
                f"The only exception that 'require each' takes is: unless {walked} is empty",
                line,
                "To except some items, add 'or' and a condition. To skip the rule, use 'when'.",
            )
        excepted.add(number)
        at += 2
    return kept, excepted


def _word_of(token: Any) -> Any:
    """A quoted text is given as a lone quote, so that it is never taken for a keyword."""
    return '"' if token.type is TokenType.QUOTED_STRING else token.value


def _path(tokens: list[Any], at: int) -> tuple[str, int]:
    """The name or phrase that begins at a place, and the place after it."""
    names = []
    while at < len(tokens):
        if tokens[at].type is TokenType.ARTICLE and _has_type(tokens, at + 1, TokenType.UNKNOWN):
            at += 1
        names.append(str(tokens[at].value))
        at += 1
        if at == len(tokens) or tokens[at].value != "of":
            break
        at += 1
    return " of ".join(names), at


def _has_type(tokens: list[Any], at: int, kind: Any) -> bool:
    return at < len(tokens) and tokens[at].type is kind


def _ends_rule(tokens: list[Any], at: int) -> bool:
    if at == len(tokens) or tokens[at].value in _AFTER_RULE:
        return True
    return tokens[at].value == "and" and _has_type(tokens, at + 1, TokenType.VERB)


def allow_empty_lists(nodes: list[Any], excepted: set[int]) -> None:
    """Marks the walks among a line's nodes that allow an empty list."""
    rules = [node for node in nodes if isinstance(node, ast.RequireEachNode)]
    for number in excepted:
        rules[number].collection = MayBeEmpty(rules[number].collection.name)
    for node in nodes:
        if isinstance(node, ast.EachNode) and _excepts_own_list(node):
            node.collection = MayBeEmpty(node.collection.name)
            node.action.exception = None


def _excepts_own_list(walk: Any) -> bool:
    test = getattr(walk.action, "exception", None)
    if not isinstance(test, ast.ConditionNode) or test.op not in ("is", "equal_to"):
        return False
    return name_of(test.field) == walk.collection.name and name_of(test.value) == "empty"
