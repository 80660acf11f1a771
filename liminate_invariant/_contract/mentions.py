"""What a claim is written with: its literals, fields and parts."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from liminate import parser as ast

from .entries import Word
from .parsing import Node
from .rules import Rules


def mentioned(rules: Rules, claim: int) -> list[Any]:
    """The numbers and texts that a claim is written with, its definitions included."""
    program = rules.program
    nodes = [program.steps[index].statement.node for index in program.closure([rules.steps[claim]])]
    return list(dict.fromkeys(literals([*nodes, *program.definitions.values()])))


def texts_met(rules: Rules, name: str) -> list[str]:
    """The texts that claims compare an input with. An unquoted one equals any letter case."""
    readers = (index for index, claim in enumerate(rules.claims) if name in claim.inputs)
    written = {text for index in readers for text in mentioned(rules, index)}
    texts = sorted(rules.program.inputs[name].form.root.texts)
    return [text if quoted else Word(text) for text, quoted in texts if text in written]


def fields_read(rules: Rules, claim: int) -> set[str]:
    return set(rules.program.fields_of[rules.steps[claim]])


def literals(tree: Any) -> Iterator[Any]:
    for node in parts_of(tree):
        if isinstance(node, ast.NumberLiteral):
            yield node.value
        elif isinstance(node, ast.QuotedString | ast.BareWord):
            yield getattr(node, "content", None) or node.word


def parts_of(tree: Any) -> Iterator[Node]:
    """Every node of a tree, or of a list of trees."""
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, list | tuple):
            waiting += reversed(node)
        elif dataclasses.is_dataclass(node):
            yield node
            waiting += reversed(vars(node).values())
