"""Walks statements, a pack's verbs included, to learn which can fail and what they change."""

from collections.abc import Callable

from liminate import parser as ast
from liminate import vocabulary as words
from liminate.analyzer import GATHER_RANGE_CAP

from ..._models.kinds import Shape
from .conditions import CurrentItem, compares_item, condition, label, note_name, operand, value
from .inference import Trait, ValueType
from .parsing import Node, Statement
from .phrases import is_phrase, phrase
from .scope import CHARACTERS_PER_PART, NameScope, Symbol

RULES = (ast.RequireNode, ast.ForbidNode, ast.RequireEachNode)
DEFINITIONS = (ast.RememberCompositionNode, ast.DefineNode)

_Use = tuple[Shape, int]
_TEXT: _Use = ("text", Trait.NUMERAL)
_NUMBER: _Use = ("number", Trait.NONE)
_RECORD: _Use = ("record", Trait.NONE)
_WHOLE: _Use = ("any", Trait.MATCHED)

# Per kind of check that a pack's verb can make, how it uses the value in each of its slots.
_PACK_CHECKS: dict[type, dict[str, _Use]] = {
    words.SubstringCheckExecution: {
        "check_slot": ("text", Trait.NUMERAL | Trait.NON_EMPTY),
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


def analyse_statement(scope: NameScope, statement: Statement) -> None:
    scope.begin(statement)
    node = statement.node
    if isinstance(node, DEFINITIONS):
        # Its body is followed at each call, where its argument's kind is known.
        scope.check_unused(node.name)
        scope.definitions[node.name] = node
    elif isinstance(node, ast.WhenNode):
        _when(scope, statement)
    else:
        _analyse(scope, node, None)
    if scope.step.searches:
        scope.step.choose_indexes()
    for name in scope.step.phrases:
        if phrase(name).total and phrase(name).root in scope.step.resized:
            hint = "Change the list on a line of its own."
            raise scope.error(f"This line both reads '{name}' and changes its list.", hint)


def operations(node: Node) -> list[Node]:
    if not isinstance(node, ast.SequenceNode):
        return [node]
    parts = []
    for operation in node.operations:
        parts += operations(operation)
    return parts


def rules_under(when: Node) -> list[Node]:
    """The body of a `when` block without its `show` lines, whose output no one sees."""
    return [part for part in operations(when.action) if _is_rule(part)]


def _is_rule(node: Node) -> bool:
    if isinstance(node, ast.EachNode):
        return all(map(_is_rule, operations(node.action)))
    return isinstance(node, RULES)


def _when(scope: NameScope, statement: Statement) -> None:
    node = statement.node
    condition(scope, node.condition, None)
    if node.unless is not None:
        condition(scope, node.unless, None)
    for line, part in zip(statement.body_lines, node.action.operations, strict=True):
        scope.line = line
        for operation in operations(part):
            if _is_rule(operation):
                _analyse(scope, operation, None)
            elif not isinstance(operation, ast.ShowNode):
                raise scope.error("The body of a 'when' may only require, forbid and show.")


def _analyse(scope: NameScope, node: Node, item: CurrentItem | None) -> ValueType | None:
    """The type of what the statement yields, for those that `remember ... from` can take."""
    analyse = _ANALYSERS.get(type(node))
    if analyse is None:
        if isinstance(node, DEFINITIONS):
            raise scope.error(f"'{node.name}' must be defined on a line of its own.")
        raise scope.error("'finish' and 'weakens' need a running clock, which a contract lacks.")
    scope.descend()
    if getattr(node, "starting_date", None) or getattr(node, "until_date", None):
        raise scope.error("'starting' and 'until' belong at the start of a top-level line.")
    typ = analyse(scope, node, item)
    scope.ascend()
    return typ


def _sequence(scope: NameScope, node: Node, item: CurrentItem | None) -> ValueType | None:
    last = None
    for operation in node.operations:
        last = _analyse(scope, operation, item)
    return last


def _rule(scope: NameScope, node: Node, item: CurrentItem | None) -> None:
    _condition_on_names(scope, node.condition, item)
    if node.exception is not None:
        _condition_on_names(scope, node.exception, item)
    if isinstance(node, RULES):
        scope.step.checks.append(node)
    else:
        scope.step.reports = True


def _condition_on_names(scope: NameScope, node: Node, item: CurrentItem | None) -> None:
    condition(scope, node, item)
    if item is not None:
        for name in scope.step.fields & item.type.root.fields.keys():
            scope.item_fields.setdefault(name, Symbol(item.type.root.fields[name], scope.line))


def _rule_for_each(scope: NameScope, node: Node, outer: CurrentItem | None) -> None:
    note_name(scope, node.collection.name, outer)
    _walk(scope, node, node.collection.name, node.binding_name)
    scope.step.checks.append(node)


def _walk(scope: NameScope, node: Node, name: str, binding: str | None = None) -> None:
    """A condition that is put to each item of a list."""
    items = scope.read_list(name)
    may_be_record = items.root.shape in ("any", "record")
    plain = not may_be_record or compares_item(node.condition, binding or "")
    item = CurrentItem(items, plain, scope.source_of(name), binding, lazy=True)
    bound = {binding: items} if binding else None
    with scope.inside(binding=bound, walking=name):
        condition(scope, node.condition, item)
    _check_reads_item(scope, item, name)
    if item.use.beyond_fields or is_phrase(name):
        scope.beyond_fields.add(id(node))


def _check_reads_item(scope: NameScope, item: CurrentItem, name: str) -> None:
    if item.use.names and not item.use.item:
        word = item.use.names[0]
        raise scope.error(
            f"This rule reads nothing of the items of '{name}': '{word}' is not taken as a field.",
            f"Write: require each item in {name} ..., with '{word} of item' for the field.",
        )


def _each(scope: NameScope, node: Node, outer: CurrentItem | None) -> None:
    note_name(scope, node.collection.name, outer)
    name = node.collection.name
    checks_before = len(scope.step.checks)
    item = CurrentItem(scope.read_list(name), False, scope.source_of(name))
    scope.step.walked += (item.source or name,)
    with scope.inside(walking=name, branch=True):
        _analyse(scope, node.action, item)
    if len(scope.step.checks) > checks_before:
        _check_reads_item(scope, item, name)


def _choose(scope: NameScope, node: Node, item: CurrentItem | None) -> None:
    for branch in node.branches:
        if branch.condition is not None:
            _condition_on_names(scope, branch.condition, item)
        with scope.inside(branch=True):
            _analyse(scope, branch.action, item)


def _call(scope: NameScope, node: Node, _: CurrentItem | None) -> ValueType | None:
    definition = scope.definitions[node.name]
    binding = {}
    source = None
    if definition.param is not None:
        if node.arg is None:
            raise scope.error(f"'{node.name}' needs an input.", f"Write: {node.name} from NAME")
        if isinstance(node.arg, str):
            source = node.arg
            binding[definition.param] = scope.read(node.arg)
        else:
            binding[definition.param] = value(scope, node.arg, None)
    with scope.inside(binding=binding, source=source):
        return _analyse(scope, definition.body, None)


def _yielded(scope: NameScope, node: Node, item: CurrentItem | None) -> ValueType:
    if type(node) not in _ANALYSERS:
        return value(scope, node, item)
    typ = _analyse(scope, node, item)
    if typ is None:
        raise scope.error(f"{label(node)} gives no value to remember.")
    return typ


def _remember(scope: NameScope, node: Node, item: CurrentItem | None) -> ValueType:
    typ = _yielded(scope, node.value, item)
    if isinstance(node.value, ast.BareWord) and node.descriptor in ("number", "date"):
        scope.unify(f"'{node.name}'", typ, scope.new_type(node.descriptor))
    scope.define(node.name, typ, node)
    return typ


def _remember_list(scope: NameScope, node: Node, item: CurrentItem | None) -> None:
    typ = scope.new_type("list")
    # `none` is the language's way to write an empty list, which takes the kind of what is added.
    if node.items != [ast.BareWord("none")]:
        for element in node.items:
            scope.unify(f"An item of '{node.name}'", typ.items, value(scope, element, item))
    scope.define(node.name, typ, node)


def _remember_record(scope: NameScope, node: Node, item: CurrentItem | None) -> None:
    typ = scope.new_type("record")
    typ.fields = {name: _yielded(scope, element, item) for name, element in node.fields}
    scope.define(node.name, typ, node)


def _assign(scope: NameScope, node: Node, item: CurrentItem | None) -> None:
    scope.define(node.item.name, _yielded(scope, node.recipient, item), node)


def _gather(scope: NameScope, node: Node, _: CurrentItem | None) -> ValueType:
    typ = scope.new_type("list")
    typ.item = scope.new_type("number")
    length = abs(node.to_val - node.from_val) // max(1, node.step_val or 1) + 1
    # The engine refuses a longer range, in words of its own.
    scope.step.gathered += int(min(length, GATHER_RANGE_CAP))
    scope.define(node.name, typ, node)
    return typ


def _count(scope: NameScope, node: Node, _: CurrentItem | None) -> ValueType:
    items = scope.read_list(node.target.name)
    if isinstance(node, ast.SumNode):
        scope.unify(f"An item of '{node.target.name}'", items, scope.new_type("number"))
    return scope.new_type("number")


def _select(scope: NameScope, node: Node, _: CurrentItem | None) -> ValueType | None:
    name = node.target.name
    _walk(scope, node, name)
    if isinstance(node, ast.KeepNode):
        return scope.read(name)
    scope.change(name)
    return None


def _add_or_remove(scope: NameScope, node: Node, item: CurrentItem | None) -> None:
    name = node.target.name
    scope.change(name)
    items = scope.unify(f"'{name}'", scope.refer(name), scope.new_type("list")).items
    if item is None:
        element = value(scope, node.item, item)
    else:
        element = operand(scope, node.item, item)
    scope.unify(f"An item of '{name}'", items, element)
    if isinstance(node, ast.RemoveNode):
        scope.read_list(name)
    elif scope.walking:
        scope.grow()


def _sort(scope: NameScope, node: Node, _: CurrentItem | None) -> None:
    name = node.target.name
    scope.field(f"An item of '{name}'", scope.read_list(name), node.field)
    scope.change(name)


def _transform(scope: NameScope, node: Node, _: CurrentItem | None) -> None:
    name = node.target.name
    if scope.walking:
        raise scope.error("'transform' inside 'each' can make numbers grow without bound.")
    who = f"An item of '{name}'"
    items = scope.read_list(name)
    target = items
    if node.field is not None:
        target = scope.field(who, items, node.field)
    item = CurrentItem(items, False, scope.source_of(name), lazy=True)
    with scope.inside(walking=name):
        scope.unify(who, target, operand(scope, node.expression, item))
    scope.change(name)


def _compare(scope: NameScope, node: Node, _: CurrentItem | None) -> None:
    scope.step.whole = True
    who = label(node.left)
    both = scope.unify(who, scope.read(node.left.name), scope.read(node.right.name))
    scope.unify(who, both, scope.new_type(traits=Trait.MATCHED))
    typ = scope.new_type("record")
    typ.fields = {"status": scope.new_type("text"), "divergences": scope.new_type("list")}
    scope.define("comparison", typ)


def _show(scope: NameScope, node: Node, item: CurrentItem | None) -> None:
    if isinstance(node.target, ast.QuotedString):
        scope.count(len(node.target.content) // CHARACTERS_PER_PART)
    elif node.record_name is not None:
        value(scope, ast.FieldAccessNode(node.target.name, node.record_name), None)
    elif node.target is not None and item is None:
        value(scope, node.target, None)


def _pack_verb(scope: NameScope, node: Node, item: CurrentItem | None) -> None:
    scope.step.whole = True
    for slot in node.signature.slots:
        given = node.slot_values.get(slot.name)
        if slot.type_constraint and isinstance(given, ast.NameRef):
            scope.read(given.name)
            if given.name not in scope.locals:
                scope.symbols[given.name].descriptor = slot.type_constraint
    execution = node.signature.execution
    if type(execution) in _PACK_CHECKS:
        _pack_check(scope, node, item)
    else:
        _pack_effect(scope, node, item)


def _slot(scope: NameScope, node: Node, name: str) -> Node:
    if name not in node.slot_values:
        raise scope.error(f"'{node.word}' needs its '{name}'.")
    return node.slot_values[name]


def _pack_check(scope: NameScope, node: Node, item: CurrentItem | None) -> None:
    execution = node.signature.execution
    types = []
    for attribute, use in _PACK_CHECKS[type(execution)].items():
        given = _slot(scope, node, getattr(execution, attribute))
        if isinstance(given, ast.QuotedString | ast.NumberLiteral) and use is not _WHOLE:
            continue  # The engine converts a literal to what the slot needs.
        # As text, `cite q from doc` would look for the letter q.
        typ = value(scope, given, item, named=True)
        types.append(scope.unify(label(given), typ, scope.new_type(*use)))
    if isinstance(execution, words.CompareValuesExecution):
        scope.unify(f"What '{node.word}' compares", *types)
    for attribute, name in vars(execution).items():
        if attribute.endswith("_target") and name:
            scope.define(name, scope.new_type(_TARGET_SHAPES.get(attribute, "text")))
    scope.step.checks.append(node)


def _pack_effect(scope: NameScope, node: Node, item: CurrentItem | None) -> None:
    execution = node.signature.execution
    target = execution.target_name
    if execution.target_slot is not None:
        given = _slot(scope, node, execution.target_slot)
        target = getattr(given, "name", None) or getattr(given, "word", None)
    if target is None:
        raise scope.error(f"'{node.word}' needs a name for its target.")
    source = _pack_source(scope, node, item)
    if isinstance(execution, words.SetValueExecution):
        scope.define(target, source)
        return
    scope.change(target)
    if isinstance(execution, words.SetFieldExecution):
        place = scope.field(f"'{target}'", scope.read(target), execution.field_name)
    else:
        place = scope.read_list(target)
        scope.grow()
    scope.unify(f"What '{node.word}' puts in '{target}'", place, source)


def _pack_source(scope: NameScope, node: Node, item: CurrentItem | None) -> ValueType:
    execution = node.signature.execution
    if execution.source_slot is None:
        return scope.new_type("text")
    given = _slot(scope, node, execution.source_slot)
    if isinstance(execution, words.SetValueExecution) and isinstance(given, ast.NameRef):
        return scope.new_type("text")  # The engine stores the name itself.
    return value(scope, given, item)


_ANALYSERS: dict[type, Callable[[NameScope, Node, CurrentItem | None], ValueType | None]] = {
    ast.SequenceNode: _sequence,
    ast.RequireNode: _rule,
    ast.ForbidNode: _rule,
    ast.PermitNode: _rule,
    ast.ExpectNode: _rule,
    ast.RequireEachNode: _rule_for_each,
    ast.EachNode: _each,
    ast.ChooseNode: _choose,
    ast.CompositionCallNode: _call,
    ast.RememberValueNode: _remember,
    ast.RememberListNode: _remember_list,
    ast.RememberRecordNode: _remember_record,
    ast.AssignNode: _assign,
    ast.GatherNode: _gather,
    ast.CountNode: _count,
    ast.SumNode: _count,
    ast.KeepNode: _select,
    ast.FilterNode: _select,
    ast.AddNode: _add_or_remove,
    ast.RemoveNode: _add_or_remove,
    ast.SortNode: _sort,
    ast.TransformNode: _transform,
    ast.CompareNode: _compare,
    ast.ShowNode: _show,
    ast.PackVerbNode: _pack_verb,
}
