"""Works out each value's kind from how the contract uses it, by unification."""

from collections.abc import Iterable
from enum import Flag, auto
from typing import NamedTuple, TypeVar

from ..._models.kinds import Kind, Shape, kind_named

BOOLEAN_WORDS = ("true", "false")

_T = TypeVar("_T")


class Trait(Flag):
    """Something that the contract does with a value, which narrows what the value may be."""

    NONE = 0
    COMPARED = auto()
    """A condition compares it, so it must be a plain value or a list of them."""
    MATCHED = auto()
    """`compare` or a pack's verb matches it whole against another."""
    ORDERED = auto()
    """It is a number or a date."""
    NUMERAL = auto()
    """It meets text such as "200", so a whole number may stand for it."""
    BOOLEAN = auto()
    """It meets true or false, so a boolean may stand for it."""
    NON_EMPTY = auto()
    """Empty text would pass by accident: it is searched for, or meets a word such as `blank`."""
    SIZED = auto()
    """It is tested with `is empty`, so it is text or a list."""
    SEARCHED = auto()
    """It is looked for in a list or a text, or matched with another name's value."""
    PATTERNED = auto()
    """`matches` tests it, outer whitespace included."""


class TypeClash(Exception):
    """One value is used as two kinds."""


class ValueType:
    """A `Kind` that is still being inferred. Values that must be of one kind share a root."""

    __slots__ = (
        "bare",
        "fields",
        "hidden",
        "item",
        "line",
        "needles",
        "optional",
        "parent",
        "shape",
        "texts",
        "traits",
    )

    def __init__(
        self, shape: Shape = "any", line: int | None = None, traits: Trait = Trait.NONE
    ) -> None:
        self.parent: ValueType | None = None
        self.shape = shape
        self.line = line
        self.traits = traits
        self.item = ValueType() if shape == "list" else None
        self.fields: dict[str, ValueType] = {}
        self.texts: set[tuple[str, bool]] = set()
        """The texts that it meets in the contract, and whether each is quoted."""
        self.hidden: set[str] = set()
        """Names that the engine would take from this record's fields, but must not."""
        self.optional: set[str] = set()
        """Fields of this record that may be absent."""
        self.needles: tuple[ValueType, ...] = ()
        """The types of what `contains` looks for in this text."""
        self.bare: set[str] = set()
        """Fields of this record that a walk reads by their names alone."""

    @classmethod
    def of(cls, kind: Kind) -> "ValueType":
        typ = cls(kind.shape)
        typ.optional = {name.lower() for name, field in kind.fields.items() if field.optional}
        if kind.shape == "list":
            typ.item, typ.optional = cls.of(kind.item), set()
        elif kind.shape == "record":
            typ.fields = {name.lower(): cls.of(field) for name, field in kind.fields.items()}
        return typ

    @property
    def root(self) -> "ValueType":
        root = self.parent or self
        if root.parent is None:
            return root
        while root.parent is not None:
            root = root.parent
        typ = self
        while typ.parent is not None:
            typ.parent, typ = root, typ.parent
        return root

    @property
    def items(self) -> "ValueType":
        """The type of a list's items."""
        item = self.root.item
        assert item is not None
        return item.root

    def has(self, trait: Trait) -> bool:
        # On the values, since the operators of a `Flag` take several times as long.
        return self.root.traits._value_ & trait._value_ != 0

    @property
    def searched(self) -> bool:
        return self.has(Trait.SEARCHED)

    @property
    def is_flag(self) -> bool:
        """Whether it meets true or false, and no other text."""
        return self.has(Trait.BOOLEAN) and all(
            t.lower() in BOOLEAN_WORDS for t, _ in self.root.texts
        )

    def describe(self) -> str:
        root = self.root
        if root.shape == "any" and root.has(Trait.SIZED):
            return "text or a list"
        if root.shape == "any":
            return (
                "a number, a date or a time with its offset"
                if root.has(Trait.ORDERED)
                else "a number or text"
            )
        return "text" if root.shape == "text" else f"a {root.shape}"

    def kind(self, optional: bool = False) -> Kind:
        root = self.root
        if optional:
            return Kind(f"optional {self.kind()}")
        if root.shape == "list":
            return Kind.list_of(root.items.kind())
        if root.shape == "record":
            return Kind.record(
                {n: field.kind(n in root.optional) for n, field in root.fields.items()}
            )
        if root.shape == "any" and root.has(Trait.SIZED):
            return Kind("text")
        # Dates are accepted too, but an agent is best asked for the likelier of the two.
        return kind_named(
            "number" if root.shape == "any" and root.has(Trait.ORDERED) else root.shape
        )

    def parts(self) -> Iterable["ValueType"]:
        root = self.root
        if root.shape == "list":
            return [root.items]
        return [field.root for field in root.fields.values()] if root.fields else ()

    @property
    def has_optional(self) -> bool:
        return bool(self.root.optional) or any(part.has_optional for part in self.parts())

    def leaves(self) -> Iterable["ValueType"]:
        """The types of the plain values in it."""
        root = self.root
        if root.shape not in ("list", "record"):
            return [root]
        return [leaf for part in root.parts() for leaf in part.leaves()]


def unify(first: ValueType, second: ValueType) -> ValueType:
    one, other = first.root, second.root
    if one is other:
        return one
    if not (_admits(one, other) and _admits(other, one)):
        uses = (
            typ.describe() + (f" (line {typ.line})" if typ.line else "") for typ in (one, other)
        )
        raise TypeClash(" and as ".join(uses))
    if one.shape == "any" and other.shape != "any":
        one, other = other, one
    other.parent = one
    if other.traits is not Trait.NONE:
        one.traits |= other.traits
    one.hidden, other.hidden = _joined(one.hidden, other.hidden), set()
    one.bare |= other.bare
    one.optional |= other.optional
    one.needles += other.needles
    one.texts, other.texts = _joined(one.texts, other.texts), set()
    one.line = one.line or other.line
    if one.item and other.item:
        unify(one.item, other.item)
    for name, field in other.fields.items():
        unify(one.fields.setdefault(name, field), field)
    return one.root


def _joined(first: set[_T], second: set[_T]) -> set[_T]:
    # Into the larger, or a chain of comparisons would copy all that it has gathered at each link.
    larger, smaller = (first, second) if len(first) >= len(second) else (second, first)
    larger |= smaller
    return larger


def _admits(one: ValueType, other: ValueType) -> bool:
    if one.shape == "any" and one.has(Trait.SIZED):
        return other.shape in ("any", "text", "list") and not other.has(Trait.ORDERED)
    if other.shape == "any":
        return True
    if one.shape == "any":
        return not one.has(Trait.ORDERED) or other.shape in ("number", "date", "time")
    return one.shape == other.shape


class PendingSum(NamedTuple):
    """A `plus` or `minus`, which works on numbers and on dates and so is settled late."""

    op: str
    left: ValueType
    right: ValueType
    result: ValueType
    line: int

    def settle(self, *, guess: bool) -> bool:
        """Apply what follows from the kinds known so far. With `guess`, prefer numbers."""
        left, right, result = self.left, self.right, self.result
        number = ValueType("number", self.line)
        shapes = tuple(typ.root.shape.replace("time", "date") for typ in (left, right, result))
        match self.op, shapes:
            case (_, (_, "number", _)):
                pairs = [(left, result)]
            case ("plus", ("number", _, _) | (_, "date", _)):
                pairs = [(left, number), (right, result)]
            case ("plus", ("date", _, _)) | (_, (_, _, "date")):
                pairs = [(right, number), (left, result)]
            case ("minus", (_, "date", _) | ("number", _, _) | (_, _, "number")):
                pairs = [(left, right), (result, number)]
            case _ if not guess:
                return False
            case ("minus", _):
                pairs = [(left, right), (result, number)]
            case _:
                pairs = [(left, number), (right, number), (result, number)]
        for pair in pairs:
            unify(*pair)
        return True
