"""What each name stands for, and what each statement reads and writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..._models.errors import ContractError
from ..._models.kinds import Shape
from ..._models.values import normalize_key
from ..operands import Pattern
from .inference import EMPTY_DICT, EMPTY_SET, PendingSum, Trait, TypeClash, ValueType, joined, unify
from .parsing import Node, Statement
from .phrases import Phrase, is_phrase, phrase

MAX_NESTING = 120
MAX_STATEMENT_PARTS = 20_000
MAX_PARTS = 500_000
MAX_GROWTH = 8
CHARACTERS_PER_PART = 100
# Putting an item in an index costs several times as much as a look.
_INDEX_COST = 4


Access = tuple[str | None, str | None, tuple[str, ...]]
"""One read of a value: its name (None for the current item), the field, and the lists being walked.

The read happens once for each item of those lists.
"""


class PendingTotal(NamedTuple):
    """A `sum`, `count`, `highest` or `lowest`. Which part of its path is the list shows late."""

    name: str
    root: ValueType
    result: ValueType
    line: int


@dataclass(slots=True)
class Symbol:
    """What is known of one name."""

    type: ValueType
    line: int
    free: bool = True
    """The contract does not define it: it is an input, or an unquoted word that is text."""
    named: bool = False
    """Its use rules out that it is text."""
    writer: int | None = None
    """The last step that set or changed it."""
    fixed: bool = False
    """Defined from literals and other such names alone."""
    certain: bool = True
    """It is set on every path."""
    optional: bool = False
    origin: Node = None
    descriptor: str | None = None


@dataclass(slots=True)
class Step:
    """One top-level statement, with the compositions and predicates that it calls."""

    index: int
    statement: Statement
    reads: dict[str, int] = field(default_factory=dict)
    """For each name that it uses, how often it reads the whole value outside a walk."""
    writes: set[str] = EMPTY_SET
    needs: set[int] = EMPTY_SET
    fields: set[str] = EMPTY_SET
    defines: set[str] = EMPTY_SET
    walked: tuple[str, ...] = ()
    """The lists that a plain `each` walks."""
    maybe_fields: dict[str, set[str | None]] = field(default_factory=lambda: EMPTY_DICT)
    """Names that may also be fields of the items of these lists, or of these records."""
    phrases: tuple[str, ...] = ()
    whole: bool = False
    """It uses a verb that would take an absent value for a value."""
    gaps: bool = False
    """A value that it rests on may be absent."""
    lowered: Node = None
    """The tree that the engine runs."""
    checks: list[Node] = field(default_factory=list)
    """The parts that can fail. A step with any is a claim."""
    walks: bool = False
    accesses: dict[Access, int] = field(default_factory=lambda: EMPTY_DICT)
    """How often it makes each read that `reads` does not count, such as one inside a walk."""
    searches: tuple[tuple[str, Access], ...] = ()
    """Each `includes` inside a walk: the name or path of its list, and its read of that list."""
    indexed: tuple[str, ...] = ()
    """Those of the searched lists that get an index, so that the step reads them only once."""
    reports: bool = False
    """It has an `expect` or a `permit`, for which the engine spells out the values."""
    resized: set[str] = EMPTY_SET
    gathered: int = 0
    """The length of the ranges that it makes."""
    growth: int = 0
    parts: int = 0
    demand: str = ""
    """What the rule demands, in words. Cached on first use, if the wording cannot vary."""

    def access(self, access: Access, times: int) -> None:
        name, part, walking = access
        if name is not None and name in self.reads and part is None and not walking:
            self.reads[name] += times
            return
        if not self.accesses:
            self.accesses = {}
        self.accesses[access] = self.accesses.get(access, 0) + times

    def note_maybe_field(self, name: str, source: str | None) -> None:
        if not self.maybe_fields:
            self.maybe_fields = {}
        self.maybe_fields.setdefault(name, set()).add(source)

    def choose_indexes(self) -> None:
        """Picks the searched lists to index, leaving out any that the step changes or walks."""
        if self.reports:
            return
        followed = set(self.walked).union(*self.maybe_fields.values())
        for name, access in self.searches:
            root, part, _ = access
            if name in followed or root in followed or root in self.writes or root in self.resized:
                continue
            self.access(access, -1)
            if name not in self.indexed:
                self.indexed += (name,)
                self.access((root, part, ()), _INDEX_COST)


class NameScope:
    """The names and steps so far, while statements are analysed in order."""

    def __init__(self, known: frozenset[str]) -> None:
        self.known = known
        """Normalized names that are supplied from outside, and so are neither text nor a field."""
        self.ambiguous: set[str] = set()
        """Normalized words whose reading would change if they were supplied."""
        self.symbols: dict[str, Symbol] = {}
        self.definitions: dict[str, Node] = {}
        self.steps: list[Step] = []
        self.sums: list[PendingSum] = []
        self.changed: set[str] = set()
        self.item_fields: dict[str, Symbol] = {}
        """Fields read in an `each`, which the engine's analysis looks for among the names."""
        self.computed_fields: dict[str, int] = {}
        """Fields that arithmetic reads by their names alone, with the line."""
        self.containers: set[str] = set()
        """Bare fields that are searched for a part of the item: `known includes id of c`."""
        self.beyond_fields: set[int] = set()
        """The ids of walks that the engine's analysis would refuse, at least on an empty list."""
        self.sought: set[str] = set()
        """Unquoted words that `includes` looks for."""
        self.phrases: set[str] = set()
        self.totals: list[PendingTotal] = []
        self.patterns: dict[str, Pattern] = {}
        """What `matches` tests for, compiled as it is written."""
        self.literals: dict[tuple[str, bool], tuple[Any, int]] = {}
        """For each text and whether it is quoted, the `texts` and `traits` of its type."""
        self.tests_empty = False
        self.locals: dict[str, ValueType] = {}
        self.walking: list[str] = []
        self._sources: dict[str, str | None] = {}
        self._walked: tuple[str, ...] = ()
        self.conditional = False
        self.line = 0
        self._depth = 0
        self._parts = 0

    def begin(self, statement: Statement) -> None:
        self.step = Step(len(self.steps), statement)
        self.steps.append(self.step)
        self.line = statement.line

    def error(self, message: str, hint: str | None = None) -> ContractError:
        return ContractError(message, self.line, hint)

    def new_type(self, shape: Shape = "any", traits: int = Trait.NONE) -> ValueType:
        return ValueType(shape, self.line, traits)

    def unify(self, label: str, first: ValueType, second: ValueType) -> ValueType:
        try:
            return unify(first, second)
        except TypeClash as clash:
            hint = "Each value has one kind. Numbers and dates are written without quotes."
            raise self.error(f"{label} is used as {clash}.", hint) from None

    def mark(self, label: str, typ: ValueType, traits: int) -> ValueType:
        """Notes what is done with a value of this type."""
        root = typ.root
        if traits & (Trait.ORDERED | Trait.SIZED):  # Only these rule out any kind of value.
            return self.unify(label, root, self.new_type(traits=traits))
        root.traits |= traits
        root.line = root.line or self.line
        return root

    def read(self, name: str, *, named: bool = True, part: str | None = None) -> ValueType:
        """`part` is the one field that is looked at, of a record."""
        if is_phrase(name):
            return self._read_phrase(name, phrase(name))
        typ = self.refer(name, named=named)
        if typ.root.shape not in ("number", "date"):
            source = self.source_of(name)
            if source:
                self.step.access((source, part, self._walked), 1)
        return typ

    def note_search(self, name: str) -> None:
        """Notes that a walk has read this list only in order to look for a value in it."""
        _, root, fields = phrase(name)
        if root not in self.locals:
            part = fields[0] if fields else None
            access = root, part, self._walked
            self.step.searches += ((name, access),)

    def _read_phrase(self, name: str, found: Phrase) -> ValueType:
        self.phrases.add(name)
        is_local = found.root in self.locals
        if not is_local:
            self.step.phrases += (name,)
        self.count(len(found.fields))
        if found.total is None:
            return self.path(found.root, found.fields)
        # A total is computed once, however many items of a walk it is compared with.
        walked = self._walked
        if not is_local:
            self._walked = ()
        root = self.read(found.root)
        self._walked = walked
        self.step.fields = joined(self.step.fields, set(found.fields))
        if found.total in ("highest", "lowest"):
            result = self.new_type(traits=Trait.ORDERED | Trait.COMPARED)
        else:
            result = self.new_type("number")
        self.totals.append(PendingTotal(name, root, result, self.line))
        return result

    def path(self, root: str, fields: tuple[str, ...]) -> ValueType:
        """The type of a field, at any depth."""
        part = fields[0] if fields else None
        typ = self.read(root, part=part)
        who = root
        for name in fields:
            typ = self.field(f"'{who}'", typ, name)
            who = f"{name} of {who}"
        return typ

    def source_of(self, name: str) -> str | None:
        """The name that an argument is a copy of. None for a literal, or an item of a walk."""
        if not self.locals:
            return name
        if is_phrase(name) and phrase(name).root in self.locals:
            return None
        return self._sources.get(name, name)

    def refer(self, name: str, *, named: bool = True) -> ValueType:
        """`read`, where the work does not grow with the value."""
        if name in self.locals:
            return self.locals[name]
        if name in self.definitions:
            raise self.error(f"'{name}' is a definition, not a value.")
        symbol = self.symbols.get(name)
        if symbol is None:
            symbol = self.symbols[name] = Symbol(ValueType(), self.line)
        if not symbol.certain:
            raise self.error(f"'{name}' is set only on some paths, so it cannot be read.")
        symbol.named |= named
        self.step.reads.setdefault(name, 0)
        if symbol.writer is not None and symbol.writer != self.step.index:
            self.step.needs = joined(self.step.needs, {symbol.writer})
        return symbol.type

    def read_list(self, name: str) -> ValueType:
        """The type of the list's items. Reading a list is a walk over it."""
        self.step.walks = True
        return self.unify(f"'{name}'", self.read(name), self.new_type("list")).items

    def field(self, label: str, record: ValueType, name: str) -> ValueType:
        self.step.fields = joined(self.step.fields, {name})
        record = self.unify(label, record, self.new_type("record"))
        return record.fields.setdefault(name, ValueType())

    def is_supplied(self, name: str) -> bool:
        """Whether the contract or the caller gives this name a value."""
        self.ambiguous.add(normalize_key(name))
        defined = name in self.symbols and not self.symbols[name].free
        return defined or name in self.locals or normalize_key(name) in self.known

    def is_fixed(self, name: str) -> bool:
        return name not in self.locals and name in self.symbols and self.symbols[name].fixed

    def define(self, name: str, typ: ValueType, origin: Node = None) -> None:
        """`origin` is the author's own definition; None for what a verb sets by the way."""
        if origin is not None and self.conditional:
            raise self.error(
                f"'{name}' is defined inside 'choose' or 'each', so it may never be set.",
                "Define it on a line of its own, or put the rule itself in each branch.",
            )
        earlier = self.symbols.get(name)
        if earlier is not None and not earlier.free and earlier.origin is origin:
            self.changed.add(name)
        else:
            self.check_unused(name)
        sources = (self.symbols[source] for source in self.step.reads)
        self.symbols[name] = Symbol(
            typ,
            self.line,
            free=False,
            writer=self.step.index,
            fixed=all(source.fixed or (source.free and not source.named) for source in sources),
            certain=not self.conditional,
            origin=origin,
        )
        self.step.writes = joined(self.step.writes, {name})
        self.step.defines = joined(self.step.defines, {name})

    def check_unused(self, name: str) -> None:
        earlier = self.symbols.get(name)
        if earlier is not None and earlier.free:
            raise self.error(
                f"'{name}' is defined here, but line {earlier.line} already uses it.",
                "Move the definition up, or choose another name.",
            )
        if earlier is not None or name in self.definitions or name in self.locals:
            raise self.error(f"'{name}' is defined twice.", "Give each definition its own name.")

    def change(self, name: str) -> None:
        if name in self.walking:
            raise self.error(f"'{name}' is changed while 'each' walks it, which may never end.")
        self.refer(name)
        self.step.resized = joined(self.step.resized, {self.source_of(name) or name})
        if name not in self.locals:
            symbol = self.symbols[name]
            symbol.writer = self.step.index
            symbol.fixed = False
            self.changed.add(name)
            self.step.writes = joined(self.step.writes, {name})

    def grow(self) -> None:
        """Counts an operation that can double a value's size. Sizes are checked between steps."""
        self.step.growth += 1
        if self.step.growth > MAX_GROWTH or len(self.walking) > 1:
            raise self.error(
                "This line can make a number or a list grow without bound.",
                "Spread the work over several lines.",
            )

    def descend(self) -> None:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise self.error(
                f"This rule is nested more than {MAX_NESTING} deep.",
                "Each 'and' or 'or' adds a level. Split the rule, or use a list and 'includes'.",
            )
        self.count(1)

    def count(self, parts: int) -> None:
        step = self.step
        self._parts += parts
        step.parts += parts
        if self.walking:
            step.access((None, None, self._walked), parts)
        if step.parts > MAX_STATEMENT_PARTS or self._parts > MAX_PARTS:
            raise self.error("With its definitions written out, this rule is too large to check.")

    def ascend(self) -> None:
        self._depth -= 1

    @contextmanager
    def inside(
        self,
        *,
        binding: dict[str, ValueType] | None = None,
        source: str | None = None,
        walking: str = "",
        branch: bool = False,
    ) -> Iterator[None]:
        """`source` is the name whose value `binding` holds a copy of."""
        saved = self.locals, self.walking, self.conditional, self._sources, self._walked
        if walking:
            self._walked += (self.source_of(walking) or walking,)
            self.walking = [*self.walking, walking]
        if binding:
            if source:
                source = self.source_of(source)
            self._sources = self._sources | dict.fromkeys(binding, source)
            self.locals = self.locals | binding
        self.conditional |= branch
        yield
        self.locals, self.walking, self.conditional, self._sources, self._walked = saved
