"""Follows a domain pack's verbs to learn what they read and set."""

from liminate import parser as ast
from liminate import vocabulary as words

from .._models.kinds import Shape
from .conditions import Item, label, value
from .forms import Form, Trait
from .parsing import Node
from .scope import Scope

_Use = tuple[Shape, Trait]
_TEXT: _Use = ("text", Trait.NUMERAL)
_NUMBER: _Use = ("number", Trait.NONE)
_RECORD: _Use = ("record", Trait.NONE)
_WHOLE: _Use = ("any", Trait.MATCHED)

# Per kind of check, how it uses the value in each of its slots.
_CHECKS: dict[type, dict[str, _Use]] = {
    words.SubstringCheckExecution: {
        "check_slot": ("text", Trait.NUMERAL | Trait.FILLED),
        "against_slot": _TEXT,
    },
    words.CompareValuesExecution: {"left_slot": _WHOLE, "right_slot": _WHOLE},
    words.NumericExtractCompareExecution: {
        "check_slot": _NUMBER,
        "against_slot": _TEXT,
        "tolerance_slot": _NUMBER,
    },
    words.RangeCheckExecution: {"check_slot": _TEXT, "against_slot": _TEXT},
    words.ConformanceCheckExecution: {"record_slot": _RECORD, "shape_slot": _RECORD},
}
_TARGET_SHAPES: dict[str, Shape] = {
    "matched_target": "number",
    "delta_target": "number",
    "details_target": "list",
    "missing_target": "list",
    "type_mismatch_target": "list",
    "extra_target": "list",
}


def pack_verb(scope: Scope, node: Node, item: Item | None) -> None:
    for slot in node.signature.slots:
        given = node.slot_values.get(slot.name)
        if slot.type_constraint and isinstance(given, ast.NameRef):
            scope.read(given.name)
            if given.name not in scope.locals:
                scope.symbols[given.name].descriptor = slot.type_constraint
    execution = node.signature.execution
    if type(execution) in _CHECKS:
        _check(scope, node, item)
    else:
        _effect(scope, node, item)


def _slot(scope: Scope, node: Node, name: str) -> Node:
    if name not in node.slot_values:
        raise scope.error(f"'{node.word}' needs its '{name}'.")
    return node.slot_values[name]


def _check(scope: Scope, node: Node, item: Item | None) -> None:
    execution = node.signature.execution
    forms = []
    for attribute, use in _CHECKS[type(execution)].items():
        given = _slot(scope, node, getattr(execution, attribute))
        if isinstance(given, ast.QuotedString | ast.NumberLiteral) and use is not _WHOLE:
            continue  # The engine converts a literal to what the slot needs.
        # As text, `cite q from doc` would look for the letter q.
        form = value(scope, given, item, named=True)
        forms.append(scope.same(label(given), form, scope.form(*use)))
    if isinstance(execution, words.CompareValuesExecution):
        scope.same(f"What '{node.word}' compares", *forms)
    for attribute, name in vars(execution).items():
        if attribute.endswith("_target") and name:
            scope.define(name, scope.form(_TARGET_SHAPES.get(attribute, "text")))
    scope.step.checks.append(node)


def _effect(scope: Scope, node: Node, item: Item | None) -> None:
    execution = node.signature.execution
    target = execution.target_name
    if execution.target_slot is not None:
        given = _slot(scope, node, execution.target_slot)
        target = getattr(given, "name", None) or getattr(given, "word", None)
    if target is None:
        raise scope.error(f"'{node.word}' needs a name for its target.")
    source = _source(scope, node, item)
    if isinstance(execution, words.SetValueExecution):
        scope.define(target, source)
        return
    scope.change(target)
    if isinstance(execution, words.SetFieldExecution):
        place = scope.field(f"'{target}'", scope.read(target), execution.field_name)
    else:
        place = scope.read_list(target)
        scope.grow()
    scope.same(f"What '{node.word}' puts in '{target}'", place, source)


def _source(scope: Scope, node: Node, item: Item | None) -> Form:
    execution = node.signature.execution
    if execution.source_slot is None:
        return scope.form("text")
    given = _slot(scope, node, execution.source_slot)
    if isinstance(execution, words.SetValueExecution) and isinstance(given, ast.NameRef):
        return scope.form("text")  # The engine stores the name itself.
    return value(scope, given, item)
