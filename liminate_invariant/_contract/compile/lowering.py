"""Turns a statement's tree, as it is written, into the tree that the engine runs.

All that goes beyond plain Liminate ends here as a comparison that the engine knows:

| written                 | run                                                             |
|-------------------------|-----------------------------------------------------------------|
| `0.07`                  | an `Exact` number                                               |
| `"text"`                | its `same_form`                                                 |
| a phrase                | a name, whose entry is a view of another value (`evaluate/views`) |
| `x matches "p"`         | `x is` a `Match` of the pattern (`evaluate/searches`)           |
| `x contains y`          | `x is` a view of `y` as a `Substring`                           |
| `x exists`              | `x is not equal to` the `Absence`                               |
| a test of an absent `x` | `x exists and ...` or `x is absent or ...`, whichever is worse  |

Everything else reads the written tree, so messages and the solver see the author's own words.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from liminate import SymbolEntry
from liminate import parser as ast

from ..._support.text import same_form
from ..empty_lists import ItemsNeeded
from ..operands import Absence, Empty, Exact, Pattern, SureAbsence
from .conditions import EQUALITIES
from .each import needs_items
from .parsing import Node, parts_of
from .phrases import name_of
from .scope import NameScope
from .statements import DEFINITIONS, RULES

MADE_UP = "\u2022 "
"""Starts each name that is made here. No name or field of a contract has a space in it."""

_ABSENT = f"{MADE_UP}absent"
_PRESENT = f"{MADE_UP}present"
_SURELY_ABSENT = f"{MADE_UP}surely absent"
_DECIDED = f"{MADE_UP}decided"
_ITEMS_NEEDED = f"{MADE_UP}items needed"
_EMPTY_WORD = ast.BareWord("empty")
_ONE = ast.NumberLiteral(Exact(1))
_KEPT = {type(None), ast.NameRef, ast.BareWord, ast.DateLiteral, *DEFINITIONS}
_NOTHING = ast.ShowNode(ast.QuotedString("-"))

Want = bool | None
"""Which outcome of a condition lets the rule pass. None if that cannot be told."""


class Lowering:
    """Lowers the trees of one program, and collects what they need in the engine's table."""

    def __init__(self, scope: NameScope, *, gaps: bool) -> None:
        """`gaps` says whether any value of the program may be absent."""
        self._scope = scope
        self._gaps = gaps
        self._predicates: dict[tuple[str, Want], str] = {}
        self.symbols: dict[str, Any] = {}
        self.phrases: set[str] = set(scope.phrases)
        self.searches: dict[str, Node] = {}
        """By name, each `Pattern` of a `matches`, and each operand that `contains` looks for."""
        self._search_names: dict[str, str] = {}
        self._rules: dict[int, Node] = {}
        if gaps:
            markers = {
                _ABSENT: Absence(strict=False),
                _PRESENT: Absence(strict=True),
                _SURELY_ABSENT: SureAbsence(strict=False),
                _DECIDED: SureAbsence(strict=True),
            }
            for name, marker in markers.items():
                self.symbols[name] = SymbolEntry(name, marker, "string")
        for name, node in scope.definitions.items():
            self._define(name, node)

    def statement(self, node: Node, *, gaps: bool) -> Node:
        """`gaps` says whether any value that this statement rests on may be absent."""
        self._gaps = gaps
        return self.lower_tree(node)

    def lowered_rule(self, rule: Node) -> Node:
        return self._rules.get(id(rule), rule)

    def _define(self, name: str, node: Node) -> None:
        if isinstance(node, ast.RememberCompositionNode):
            # The engine analyses a reusable rule at each call, and the fields of an empty list
            # have no kind.
            self._scope.beyond_fields.update(map(id, parts_of(node.body)))
            body = self.lower_tree(node.body)
            self.symbols[name] = SymbolEntry(
                name, body, "composition", composition_param=node.param
            )
            return
        self._define_predicate(name, name, node, True)
        if self._gaps:
            for want in (False, None):
                self._define_predicate(name, f"{MADE_UP}{name} {want}", node, want)

    def _define_predicate(self, name: str, lowered_name: str, node: Node, want: Want) -> None:
        self._predicates[name, want] = lowered_name
        condition = self._condition(node.condition, want)
        self.symbols[lowered_name] = SymbolEntry(lowered_name, condition, "predicate")

    def lower_tree(self, tree: Any) -> Any:
        """Shares with the written tree every part that needs no change."""
        if type(tree) in _KEPT:
            return tree
        match tree:
            case ast.RequireNode() | ast.ForbidNode():
                return self._rule(tree)
            case ast.QuotedString():
                return _text(tree)
            case ast.PackVerbNode():
                slots = {slot: _text(given) for slot, given in tree.slot_values.items()}
                return replace(tree, slot_values=slots)
            case ast.NumberLiteral():
                if type(tree.value) is float:
                    return ast.NumberLiteral(Exact(tree.value))
                return tree
            case list() | tuple():
                parts = [self.lower_tree(part) for part in tree]
                if all(new is old for new, old in zip(parts, tree, strict=True)):
                    return tree
                return type(tree)(parts)
            case ast.ArithmeticNode(op="divided_by"):
                # Python would divide two whole numbers, such as two counts, in floating point.
                left = ast.ArithmeticNode(self.lower_tree(tree.left), _ONE, "multiplied_by")
                return ast.ArithmeticNode(left, self.lower_tree(tree.right), tree.op)
            case ast.ChooseNode() if self._gaps and all(map(only_checks, tree.branches)):
                return self._choice(tree.branches)
            case ast.RequireEachNode() | ast.EachNode() if needs_items(tree):
                return self._with_items(tree)
            case ast.ASTNode() | ast.ChooseBranch():
                return self._lower_parts(tree)
        return tree

    def _rule(self, rule: Node) -> Node:
        condition = self._condition(rule.condition, isinstance(rule, ast.RequireNode))
        exception = rule.exception and self._condition(rule.exception, True)
        if condition is rule.condition and exception is rule.exception:
            return rule
        # A reason and an origin play no part when the rule runs.
        lowered = self._rules[id(rule)] = type(rule)(condition, exception)
        return lowered

    def _with_items(self, walk: Node) -> Node:
        self.symbols[_ITEMS_NEEDED] = SymbolEntry(_ITEMS_NEEDED, ItemsNeeded(), "string")
        test = _compare(ast.NameRef(_ITEMS_NEEDED), walk.collection.name, equal=True)
        return ast.SequenceNode([ast.RequireNode(test), self._lower_parts(walk)], ["and"])

    def _lower_parts(self, tree: Node) -> Node:
        wants = _WANTS.get(type(tree), {})
        parts = {}
        for key, part in vars(tree).items():
            if not part or type(part) is str:
                continue
            if key in wants:
                parts[key] = self._condition(part, wants[key])
            else:
                parts[key] = self.lower_tree(part)
        walks = isinstance(tree, ast.RequireEachNode | ast.KeepNode | ast.FilterNode)
        if walks and (self._gaps or id(tree) in self._scope.beyond_fields):
            # In a walk, the engine allows only a field on the left, except in a defined condition.
            name = self._symbol(parts["condition"], "predicate")
            parts["condition"] = ast.PredicateApplicationNode(ast.EachPronoun(), name)
        node = _with_parts(tree, **parts)
        if isinstance(tree, ast.RequireEachNode):
            self._rules[id(tree)] = node
        return node

    def _choice(self, branches: list[Node]) -> Node:
        """Runs each branch that may be the one taken, whatever the absent values would be."""
        ruled_out: list[Node] = []
        choices = []
        for branch in branches:
            may_hold = branch.condition and self._condition(branch.condition, False)
            taken = ast.ChooseBranch(may_hold, self.lower_tree(branch.action))
            choices.append(ast.ChooseNode([*ruled_out, taken]))
            if branch.condition:
                ruled_out.append(
                    ast.ChooseBranch(self._condition(branch.condition, True), _NOTHING)
                )
        return ast.SequenceNode(choices, ["and"] * (len(choices) - 1))

    def _condition(self, node: Node, want: Want) -> Node:
        if isinstance(node, ast.CompoundConditionNode):
            left, right = self._condition(node.left, want), self._condition(node.right, want)
            if left is node.left and right is node.right:
                return node
            return ast.CompoundConditionNode(left, right, node.connector)
        if isinstance(node, ast.PredicateApplicationNode):
            inner = want
            if node.negated and want is not None:
                inner = not want
            name = self._predicates.get((node.predicate_name, inner), node.predicate_name)
            test = _with_parts(node, subject=self._operand(node.subject, True), predicate_name=name)
            return self._guarded(test, [test.subject], want)
        field = self._operand(node.field, True)
        if node.op.endswith("exists"):
            return _existence(field, want, negated=node.op.startswith("not_"))
        value = self._operand(node.value, False)
        value2 = node.value2 and self._operand(node.value2, False)
        if node.op.endswith(("matches", "contains")):
            test = _compare(field, self._search(node, value), equal=not node.op.startswith("not_"))
        elif self._is_shadowed_empty(node):
            test = ast.ConditionNode(field, node.op, ast.BareWord(self._symbol(Empty(), "string")))
        elif field is node.field and value is node.value and value2 is node.value2:
            test = node
        else:
            test = ast.ConditionNode(field, node.op, value, value2)
        if not self._gaps:
            return test
        return self._guarded(test, [field, value, value2], want)

    def _search(self, node: Node, sought: Node) -> str:
        """A search that is written twice has one name, so that both are read alike."""
        written = repr((node.field, node.op.removeprefix("not_"), node.value))
        if written not in self._search_names:
            if node.op.endswith("matches"):
                # A pattern in an unused definition has not been compiled yet.
                pattern = node.value.content
                sought = self._scope.patterns.get(pattern) or Pattern(pattern)
            name = self._search_names[written] = f"{MADE_UP}search {len(self.searches)}"
            self.searches[name] = sought
        return self._search_names[written]

    def _is_shadowed_empty(self, node: Node) -> bool:
        """Whether it is `is empty`, in a contract that also has the word `empty` as a text."""
        if not self._scope.tests_empty or "empty" not in self._scope.symbols:
            return False
        return node.op in EQUALITIES and node.value == _EMPTY_WORD

    def _operand(self, node: Node, left: bool) -> Node:
        if type(node) in _KEPT:
            return node
        if self._gaps and isinstance(node, ast.ArithmeticNode):
            first = self._operand(node.left, False)
            second = self._operand(node.right, False)
            if node.op == "divided_by":
                first = ast.ArithmeticNode(first, _ONE, "multiplied_by")
            return ast.ArithmeticNode(first, second, node.op)
        if self._gaps and isinstance(node, ast.FieldAccessNode | ast.ExtremaNode):
            # A view is absent if anything on its way is.
            name = name_of(node) or ""
            self.phrases.add(name)
            return ast.NameRef(name) if left else ast.BareWord(name)
        return self.lower_tree(node)

    def _guarded(self, test: Node, operands: list[Node], want: Want) -> Node:
        """The test, with the outcome that fails the rule wherever one of its values is absent."""
        if not self._gaps:
            return test
        marker = _PRESENT if want is None else _ABSENT
        absence_holds = want is False
        joint = "or" if absence_holds else "and"
        for operand in operands:
            for name in _names_in(operand):
                if isinstance(name, ast.NameRef):
                    guard = _compare(name, marker, equal=absence_holds)
                else:
                    guard = ast.ConditionNode(ast.NameRef(marker), _EQUALITY[absence_holds], name)
                test = ast.CompoundConditionNode(guard, test, joint)
        return test

    def _symbol(self, value: Any, kind: str) -> str:
        name = f"{MADE_UP}{kind} {len(self.symbols)}"
        self.symbols[name] = SymbolEntry(name, value, kind)
        return name


_EQUALITY = {True: "is", False: "not_equal_to"}
_WANTS: dict[type, dict[str, Want]] = {
    ast.ExpectNode: {"condition": True, "exception": True},
    ast.PermitNode: {"condition": True, "exception": True},
    ast.RequireEachNode: {"condition": True},
    ast.WhenNode: {"condition": False, "unless": True},
    ast.ChooseBranch: {"condition": None},
    ast.KeepNode: {"condition": None},
    ast.FilterNode: {"condition": None},
}


def _text(node: Node) -> Node:
    if type(node) is not ast.QuotedString or node.content.isascii():
        return node
    return ast.QuotedString(same_form(node.content))


def _compare(field: Node, name: str, *, equal: bool) -> Node:
    return ast.ConditionNode(field, _EQUALITY[equal], ast.BareWord(name))


def _existence(field: Node, want: Want, *, negated: bool) -> Node:
    """An unknown value is read as given or as absent, whichever is worse for the rule."""
    if want is None:
        return _compare(field, _DECIDED, equal=negated)
    absence_helps = want is negated
    marker = _SURELY_ABSENT if absence_helps else _ABSENT
    return _compare(field, marker, equal=negated)


def _names_in(operand: Node, *, computed: bool = False) -> Iterator[Node]:
    """Each name in an operand, as a `NameRef` if the engine looks for it in the item first."""
    if isinstance(operand, ast.ArithmeticNode):
        yield from _names_in(operand.left, computed=True)
        yield from _names_in(operand.right, computed=True)
    elif isinstance(operand, ast.BareWord) and computed:
        yield ast.NameRef(operand.word)
    elif isinstance(operand, ast.BareWord | ast.NameRef):
        yield operand


def only_checks(branch: Node) -> bool:
    action = branch.action
    parts = action.operations if isinstance(action, ast.SequenceNode) else [action]
    return all(isinstance(part, (*RULES, ast.ShowNode)) for part in parts)


def _with_parts(node: Node, **parts: Any) -> Node:
    for name, part in parts.items():
        if part is not getattr(node, name):
            return replace(node, **parts)
    return node
