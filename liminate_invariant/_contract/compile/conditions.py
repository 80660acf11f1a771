"""Walks conditions and values to learn what they read, and as what type."""

import re
from dataclasses import dataclass, field, replace

from liminate import parser as ast
from liminate import render

from ..._models.kinds import Shape
from ..operands import Pattern, Time
from .inference import BOOLEAN_WORDS, PendingSum, Trait, ValueType
from .parsing import ORDERINGS, Node, parts_of
from .phrases import TESTS, is_phrase, name_of, phrase
from .scope import CHARACTERS_PER_PART, NameScope

_SOUGHT = Trait.NON_EMPTY | Trait.NUMERAL
EQUALITIES = ("is", "equal_to", "not_equal_to")
_EMPTY_WORDS = ("empty", "blank", "null", "none")
_ESCAPES = re.compile(r"(?:\\[nrt])+")
_NUMERAL = re.compile(r"0|-?[1-9][0-9]*")


@dataclass(slots=True)
class ItemUse:
    """What a walk's conditions have been found to read."""

    item: bool = False
    beyond_fields: bool = False
    names: list[str] = field(default_factory=list)
    """Names that nothing supplies and that meet a constant, which look like fields."""


@dataclass(frozen=True, slots=True)
class CurrentItem:
    """The engine's current item: a list's element, or a predicate's subject."""

    type: ValueType
    plain: bool
    """Whether it is known not to be a record, so that no name is its field."""
    source: str | None
    """The list that it is in, or the record that it is."""
    binding: str | None = None
    lazy: bool = False
    """In arithmetic, a word is a field only once the item is known to be a record."""
    use: ItemUse = field(default_factory=ItemUse)


def label(node: Node) -> str:
    if isinstance(node, ast.NameRef):
        return f"'{node.name[:80]}'"
    if isinstance(node, ast.EachPronoun):
        return "The item"
    return f"'{render(node)[:80]}'"


def text_type(scope: NameScope, text: str, *, quoted: bool) -> ValueType:
    typ = ValueType("text", scope.line)
    literal = text, quoted
    if literal not in scope.literals:
        scope.literals[literal] = frozenset([literal]), _traits_of(text, quoted=quoted)
    typ.texts, typ.traits = scope.literals[literal]
    return typ


def _traits_of(text: str, *, quoted: bool) -> int:
    if text.lower() in BOOLEAN_WORDS:
        return Trait.BOOLEAN
    if _NUMERAL.fullmatch(text):
        return Trait.NUMERAL
    if not quoted and text in _EMPTY_WORDS:
        return Trait.NON_EMPTY
    return Trait.NONE


def condition(scope: NameScope, node: Node, item: CurrentItem | None) -> None:
    scope.descend()
    if isinstance(node, ast.CompoundConditionNode):
        condition(scope, node.left, item)
        condition(scope, node.right, item)
    elif isinstance(node, ast.PredicateApplicationNode):
        _apply(scope, node, item)
    elif node.op.removeprefix("not_") in TESTS:
        _test(scope, node, item)
    else:
        _compare(scope, node, item)
    if item is not None and getattr(node, "op", "").endswith(("includes", "contains")):
        name = name_of(node.field)
        sought = phrase(name_of(node.value) or "")
        own = name in sought.fields[:1]  # The rule itself says that items have it.
        if name in item.type.root.bare and sought.root == item.binding and not own:
            scope.containers.add(name)
    scope.ascend()


def _apply(scope: NameScope, node: Node, item: CurrentItem | None) -> None:
    subject = _left(scope, node.subject, item)
    body = scope.definitions[node.predicate_name].condition
    plain = subject.root.shape not in ("any", "record") or _compares_subject(body)
    source = None
    name = name_of(node.subject)
    if item is not None and subject.root is item.type.root:
        source = item.source
    elif name:
        source = scope.source_of(name)
        if source and is_phrase(source):
            scope.phrases.add(source)
    condition(scope, body, CurrentItem(subject, plain, source))


def compares_item(node: Node, binding: str) -> bool:
    """Whether a condition compares the item itself, which is then no record."""
    for part in parts_of(node):
        if isinstance(part, ast.ConditionNode):
            for side in parts_of([part.field, part.value, part.value2]):
                if isinstance(side, (ast.NameRef, ast.BareWord)) and name_of(side) == binding:
                    return True
    return _compares_subject(node)


def _compares_subject(body: Node) -> bool:
    waiting = [body]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.CompoundConditionNode):
            waiting += [node.left, node.right]
        elif isinstance(getattr(node, "field", None), ast.EachPronoun):
            return True
    return False


def _test(scope: NameScope, node: Node, item: CurrentItem | None) -> None:
    who = label(node.field)
    left = _left(scope, node.field, item)
    if item is not None:
        item.use.beyond_fields = True
    if node.op.endswith("exists"):
        _make_optional(scope, node.field, item)
        return
    if left.root.shape == "list":
        raise scope.error(f"{who} is a list, not text.", "Write: LIST includes ITEM")
    text = scope.unify(who, left, scope.new_type("text", Trait.COMPARED))
    if isinstance(node.value, ast.EachPronoun):
        raise scope.error("'each' cannot be looked for.", "Write: require each item in LIST ...")
    if node.op.endswith("contains"):
        if isinstance(node.value, ast.QuotedString) and _ESCAPES.fullmatch(node.value.content):
            hint = f'Only a pattern has escapes. Write: matches ".*{node.value.content[:20]}.*"'
            raise scope.error("This would look for a backslash and a letter.", hint)
        # As text, `source contains quote` would look for the word "quote".
        needle = value(scope, node.value, item, named=True)
        scope.unify(label(node.value), needle, scope.new_type("text", _SOUGHT))
        text.root.traits |= Trait.CONTAINING
        return
    if not isinstance(node.value, ast.QuotedString):
        raise scope.error("'matches' needs a pattern in quotes.", 'Write: code matches "[A-Z]+"')
    try:
        if node.value.content not in scope.patterns:
            scope.patterns[node.value.content] = Pattern(node.value.content)
    except ValueError as error:
        hint = "Patterns are RE2's, which has no lookaround and no backreference."
        raise scope.error(f"This pattern is not valid: {str(error)[:200]}.", hint) from None
    scope.count(len(node.value.content) // CHARACTERS_PER_PART)
    text.traits |= Trait.PATTERNED
    # A learned rule must not make a value valid, or an answer that failed could pass.
    if getattr(scope.step.statement.node, "inherited_from", None) != "narratia":
        text.traits |= Trait.NUMERAL


def _make_optional(scope: NameScope, node: Node, item: CurrentItem | None) -> None:
    refusal = f"'exists' is for inputs and their fields, which {label(node)} is not."
    name = name_of(node)
    if not name:
        raise scope.error(refusal)
    total, root, fields = phrase(name)
    if item is not None and root in item.type.root.bare and not fields:
        item.type.root.add_optional(root)
        return
    of_item = item is not None and root == item.binding and fields
    if total or not (of_item or (root not in scope.locals and scope.symbols[root].free)):
        raise scope.error(refusal)
    if fields:
        scope.path(root, fields[:-1]).root.add_optional(fields[-1])
    else:
        scope.symbols[root].optional = True


def _compare(scope: NameScope, node: Node, item: CurrentItem | None) -> None:
    who = label(node.field)
    left = _left(scope, node.field, item)
    other = node.value2 if node.op == "within" else node.value
    word = other.word if isinstance(other, ast.BareWord) else None
    if word == "empty" and node.op in EQUALITIES and not scope.is_supplied("empty"):
        scope.tests_empty = True
        scope.mark(who, left, Trait.SIZED)
        return
    # Text against a constant would be a check that cannot fail, so there a word is a name.
    constant = False
    if word is not None and isinstance(node.field, ast.NameRef):
        constant = scope.is_fixed(node.field.name)
    right = value(scope, other, item, named=constant)
    traits = Trait.COMPARED
    if node.op in EQUALITIES and _may_be_named_text(other, right):
        traits |= Trait.SEARCHED
    if node.op in ("includes", "not_includes"):
        if left.root.shape == "text":
            raise scope.error(f"'includes' looks in lists, but {who} is text.", "Write 'contains'.")
        left = scope.unify(who, left, scope.new_type("list")).items
        who = f"An item of {who}"
        traits |= Trait.SEARCHED
        if word is not None:
            scope.sought.add(word)
        if scope.walking:
            _note_search(scope, node.field, item)
    elif node.op in ORDERINGS or node.op == "within":
        traits |= Trait.ORDERED
    if node.op == "within":
        scope.unify(label(node.value), value(scope, node.value, item), scope.new_type("number"))
    scope.unify(who, scope.mark(who, left, traits), right)


def _note_search(scope: NameScope, node: Node, item: CurrentItem | None) -> None:
    name = name_of(node)
    if name is None or phrase(name).total:
        return
    is_field = item is not None and name in item.type.root.bare
    if not is_field:
        scope.note_search(name)


def _left(scope: NameScope, node: Node, item: CurrentItem | None) -> ValueType:
    if isinstance(node, ast.NameRef) and not is_phrase(node.name):
        return field_or_name(scope, node.name, item)
    if item is not None and not isinstance(node, ast.EachPronoun):
        item.use.beyond_fields = True
        name = name_of(node)
        if name:
            note_name(scope, name, item, sought=True)
    return value(scope, node, item)


def _may_be_named_text(node: Node, typ: ValueType) -> bool:
    return not isinstance(node, ast.QuotedString) and typ.root.shape in ("any", "text")


def field_or_name(scope: NameScope, name: str, item: CurrentItem | None) -> ValueType:
    """Reads a name that the engine looks for in the current item first.

    Whatever the contract or the caller supplies keeps its meaning, whichever keys the item has.
    """
    if item is None:
        return scope.read(name)
    record = item.type.root
    if item.plain or scope.is_supplied(name):
        record.add_hidden(name)
        item.use.beyond_fields |= name != item.binding
        note_name(scope, name, item)
        return scope.read(name)
    item.use.item = True
    record.add_bare(name)
    return scope.field(f"The item that has the field '{name}'", record, name)


def note_name(scope: NameScope, name: str, item: CurrentItem | None, sought: bool = False) -> None:
    """Notes a name that is read as the contract's, where an item may have such a key too."""
    if item is None:
        return
    root = phrase(name).root
    if root == item.binding:
        item.use.item = True
        if is_phrase(name):
            item.use.beyond_fields = True
    if not scope.is_supplied(root) and item.type.root.shape in ("any", "record"):
        scope.step.note_maybe_field(root, item.source)
        if sought:
            item.use.names.append(root)


def value(
    scope: NameScope, node: Node, item: CurrentItem | None, *, named: bool = False
) -> ValueType:
    scope.descend()
    typ = _value(scope, node, item, named)
    scope.ascend()
    return typ


def _value(scope: NameScope, node: Node, item: CurrentItem | None, named: bool) -> ValueType:
    match node:
        case ast.QuotedString():
            return _quoted(scope, node.content)
        case ast.NumberLiteral():
            return scope.new_type("number")
        case ast.DateLiteral():
            shape: Shape = "time" if isinstance(node.value, Time) else "date"
            return scope.new_type(shape)
        case ast.BareWord():
            note_name(scope, node.word, item, named)
            return scope.read(node.word, named=named)
        case ast.NameRef():
            note_name(scope, node.name, item)
            return scope.read(node.name)
        case ast.FieldAccessNode():
            note_name(scope, f"{node.field} of {node.record_name}", item)
            return scope.path(node.record_name, (node.field,))
        case ast.ExtremaNode():
            note_name(scope, node.target.name, item)
            return _extreme(scope, node)
        case ast.ArithmeticNode():
            return _arithmetic(scope, node, item)
        case ast.EachPronoun() if item is not None:
            item.use.item = True
            return item.type
    raise scope.error(f"{label(node)} cannot be used as a value here.")


def _quoted(scope: NameScope, text: str) -> ValueType:
    if text != text.strip():
        raise scope.error(
            f'"{text[:80]}" starts or ends with a space, and so could never match.',
            "Values lose their outer whitespace. Remove it here too.",
        )
    if len(text) >= CHARACTERS_PER_PART:
        scope.count(len(text) // CHARACTERS_PER_PART)
    return text_type(scope, text, quoted=True)


def _extreme(scope: NameScope, node: Node) -> ValueType:
    who = f"An item of '{node.target.name}'"
    typ = scope.read_list(node.target.name)
    if node.field is not None:
        typ = scope.field(who, typ, node.field)
    return scope.unify(who, typ, scope.new_type(traits=Trait.ORDERED | Trait.COMPARED))


def _arithmetic(scope: NameScope, node: Node, item: CurrentItem | None) -> ValueType:
    additive = node.op in ("plus", "minus")
    shape: Shape = "any" if additive else "number"
    types = []
    for side in (node.left, node.right):
        needed = scope.new_type(shape, Trait.ORDERED | Trait.COMPARED)
        types.append(scope.unify(label(side), operand(scope, side, item), needed))
    if additive:
        result = scope.new_type(traits=Trait.ORDERED)
        scope.sums.append(PendingSum(node.op, types[0], types[1], result, scope.line))
        return result
    literal = any(isinstance(side, ast.NumberLiteral) for side in (node.left, node.right))
    if node.op == "multiplied_by" and not literal:
        scope.grow()
    return scope.new_type("number")


def operand(scope: NameScope, node: Node, item: CurrentItem | None) -> ValueType:
    """A value in a place where a word is never text, and may be a field of the current item."""
    if not isinstance(node, ast.BareWord) or is_phrase(node.word):
        return value(scope, node, item)
    if item is not None and item.lazy and item.type.root.shape != "record":
        item = replace(item, plain=True)
    if item is not None and not item.plain and not scope.is_supplied(node.word):
        scope.computed_fields.setdefault(node.word, scope.line)
    return field_or_name(scope, node.word, item)
