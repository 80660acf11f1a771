"""Turns a statement's tree, as it is written, into the tree that the engine runs.

Everything else reads the written tree, so messages and the solver see the author's own words.
"""

import copy
from collections.abc import Container
from typing import Any

from liminate import SymbolEntry, render
from liminate import parser as ast

from ..operands import Exact
from .parsing import Node
from .statements import RULES

_ONE = ast.NumberLiteral(Exact(1))


class Lowering:
    """Lowers the trees of one program, and collects the symbols that they need."""

    def __init__(self, beyond_fields: Container[int]) -> None:
        self._beyond_fields = beyond_fields
        self.symbols: dict[str, Any] = {}
        self.rules: dict[int, Node] = {}
        """Each rule as it is lowered, by the id of the written one."""

    def __call__(self, tree: Any) -> Any:
        """Shares with the written tree every part that needs no change."""
        if isinstance(tree, list | tuple):
            parts = [self(part) for part in tree]
            same = all(new is old for new, old in zip(parts, tree, strict=True))
            return tree if same else type(tree)(parts)
        if isinstance(tree, ast.NumberLiteral):
            return ast.NumberLiteral(Exact(tree.value)) if type(tree.value) is float else tree
        if not isinstance(tree, ast.ASTNode | ast.ChooseBranch):
            return tree
        node = _with(tree, {k: self(v) for k, v in vars(tree).items() if v and type(v) is not str})
        if isinstance(node, ast.ArithmeticNode) and node.op == "divided_by":
            # Python would divide two whole numbers, such as two counts, in floating point.
            return _with(node, {"left": ast.ArithmeticNode(node.left, _ONE, "multiplied_by")})
        if id(tree) in self._beyond_fields:
            node = _with(node, {"condition": self._defined(node.condition, tree.condition)})
        if isinstance(tree, RULES):
            self.rules[id(tree)] = node
        return node

    def _defined(self, condition: Node, written: Node) -> Node:
        """In a walk, the engine allows only a field on the left, except in a defined condition."""
        name = f"({len(self.symbols)}) {render(written)}"
        self.symbols[name] = SymbolEntry(name, condition, "predicate")
        return ast.PredicateApplicationNode(ast.EachPronoun(), name)


def _with(node: Node, parts: dict[str, Any]) -> Node:
    if all(part is getattr(node, name) for name, part in parts.items()):
        return node
    changed = copy.copy(node)
    vars(changed).update(parts)
    return changed
