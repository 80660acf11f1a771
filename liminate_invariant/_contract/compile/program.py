"""A contract's statements with every name resolved.

A name that the contract does not define is free. It is an input, which the answer or a probe
supplies, or else a word: unquoted text, such as `green` in `require build is green`.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import chain

from liminate import parser as ast

from ..._models.errors import ContractError, OptionError, did_you_mean
from ..._models.kinds import Kind
from ..._models.values import MAX_DEPTH, normalize_key
from ..evaluate.dry_run import dry_run
from ..evaluate.engine_values import SymbolTable, has_open_kind
from ..evaluate.execution import any_bulky, is_plain
from .conditions import text_type
from .inference import EMPTY_SET, Trait, TypeClash, ValueType
from .lowering import Lowering
from .optional import mark_optional
from .parsing import Statement
from .phrases import phrase
from .scope import MAX_PARTS, NameScope, PendingTotal, Step, Symbol
from .statements import analyse_statement
from .texts import WrittenTexts

MAX_LINKS = 1_000_000

_UNUSUAL = Trait.SEARCHED | Trait.MATCHED | Trait.PATTERNED
_NEVER_NAMES = ("true", "false", "none", "null")


class Program:
    """It is shared between runs and threads, so once it is made only its caches change."""

    def __init__(
        self,
        statements: list[Statement],
        declared: Mapping[str, Kind],
        known: frozenset[str],
        optional: Sequence[str],
        implied: Sequence[str],
    ) -> None:
        known |= set(map(normalize_key, declared))
        scope = _analyse(statements, known)
        if scope.tests_empty and "empty" in scope.symbols and scope.symbols["empty"].named:
            scope = _analyse(statements, known | {"empty"})  # The contract uses it as a name.
        _declare(scope, declared)
        _settle_totals(scope)
        _settle_sums(scope)
        _check_depth(scope)
        mark_optional(scope, optional, must_exist=True)
        mark_optional(scope, implied, must_exist=False)
        self.words = _find_words(scope)
        # No more types are unified from here on, so each name can hold its root.
        for symbol in scope.symbols.values():
            symbol.type = symbol.type.root
        self.sought_words = {word: self.words[word] for word in self.words if word in scope.sought}
        self.inputs: dict[str, Symbol] = {}
        for name, symbol in scope.symbols.items():
            if symbol.free and name not in self.words:
                self.inputs[name] = symbol
        _check_names(scope, self.words)
        self._computed_fields = scope.computed_fields
        self.containers = {normalize_key(name): name for name in scope.containers}
        self.symbols = scope.symbols
        self.definitions = scope.definitions
        self.steps = scope.steps
        self.checks = [step.index for step in self.steps if step.checks]
        """The steps that are claims."""
        self._dependent = {step.index for step in self.steps if step.needs}
        self.ambiguous = scope.ambiguous | set(map(normalize_key, self.words))
        self.free_names: list[Mapping[str, object]] = []
        """Per step, the inputs and words that it rests on, directly or through other steps."""
        self.constant: set[int] = set()
        """The steps whose results are in `table` already."""
        self.field_names: list[set[str]] = []
        """Per step, the names of the record fields that it rests on."""
        self._links = 0
        self.maybe_fields: dict[int, list[str]] = {}
        """Per step that rests on any, the names that may also be fields of an item."""
        self.open_inputs: set[str] = set()
        """The inputs whose kind shows only beside the values that they are compared with."""
        self.gapped: set[str] = set()
        """The inputs that may be absent, or that have a field that may."""
        self.matched: set[str] = set()
        self.unusual: set[str] = set()
        """The inputs whose spelling matters beside other things than the contract's texts."""
        self.textual: set[str] = set()
        """The inputs that may hold a text that the contract reads."""
        self.written = WrittenTexts()
        for name, symbol in self.inputs.items():
            self._classify(name, symbol)
        self.lowering = lower = Lowering(scope, gaps=bool(self.gapped))
        for step in self.steps:
            self._trace(step, scope)
            step.gaps = not self.gapped.isdisjoint(self.free_names[step.index])
            step.lowered = lower.statement(step.statement.node, gaps=step.gaps)
        self.plain = list(map(is_plain, self.steps))
        """For each step, whether it is just one condition."""
        self.table: SymbolTable = dry_run(scope, lower, self.inputs, self.words, self.constant)
        self.constant_records = [name for name in self.table if "record" in self.table[name].type]
        grows = any(step.gathered or step.growth for step in self.steps)
        self.bulky = grows or any_bulky(entry.value for entry in self.table.values())

    def _classify(self, name: str, symbol: Symbol) -> None:
        typ = symbol.type
        if symbol.optional or typ.has_optional:
            self.gapped.add(name)
        for leaf in typ.leaves():
            if leaf.shape == "any" and has_open_kind(leaf):
                self.open_inputs.add(name)
            if leaf.traits & Trait.PATTERNED:
                self.matched.add(name)
            if leaf.traits & _UNUSUAL:
                self.unusual.add(name)
            if leaf.shape in ("text", "any") and not leaf.traits & Trait.ORDERED:
                self.textual.add(name)
                self.written.note(leaf)
        if typ.traits & Trait.MATCHED:  # A record that is compared whole may have any field.
            self.textual.add(name)

    def _trace(self, step: Step, scope: NameScope) -> None:
        if not step.needs and not step.writes and not step.maybe_fields:
            # The step reads no name that the contract defines, so there is nothing to trace.
            self.free_names.append(step.reads)
            self.field_names.append(step.fields)
            return
        free: dict[str, object] = {name: None for name in step.reads if self.symbols[name].free}
        fields = set(step.fields)
        for need in sorted(step.needs):
            self._links += len(self.free_names[need]) + len(self.field_names[need])
            if self._links > MAX_LINKS:
                message = f"Through definitions, lines rest on over {MAX_LINKS:,} inputs in all."
                raise ContractError(message, step.statement.line, "Use a list and 'sum' or 'each'.")
            free.update(self.free_names[need])
            fields |= self.field_names[need]
        self.free_names.append(free)
        earlier = (self.maybe_fields.get(need, ()) for need in sorted(step.needs))
        doubtful = dict.fromkeys(chain(step.maybe_fields, *earlier))
        if doubtful:
            self.maybe_fields[step.index] = list(doubtful)
        self.field_names.append(fields or EMPTY_SET)
        if step.writes and not step.checks and step.needs <= self.constant:
            steady = not step.writes & scope.changed and not step.reads.keys() & scope.changed
            if steady and free.keys() <= self.words.keys():
                self.constant.add(step.index)
        for need in step.needs:
            source = self.steps[need].statement
            if source.starting or source.until:
                hint = "Put the dates on the rules that use it."
                raise ContractError("A definition cannot have dates.", source.line, hint)

    def check_clear(self) -> None:
        """Refuses a name that could be a field or an input.

        Call it once all that is supplied is known, since a probe of that name settles it.
        """
        for name, line in self._computed_fields.items():
            if name not in self.inputs:
                continue
            raise ContractError(
                f"'{name}' could be a field of each item, or the input that is used elsewhere.",
                line,
                f"For the field, write '{name} of ITEM'. For the input, list it in inputs.",
            )

    def closure(self, indexes: Sequence[int], *, without: Container[int] = ()) -> list[int]:
        """These steps and all that they need, in the contract's order."""
        found = set(indexes)
        waiting = list(found & self._dependent)
        while waiting:
            for need in self.steps[waiting.pop()].needs:
                if need not in found and need not in without:
                    found.add(need)
                    waiting.append(need)
        return sorted(found)

    def kinds(self, indexes: Iterable[int]) -> dict[str, Kind]:
        """The inputs that these steps rest on, in the order in which they are first read."""
        kinds = {}
        for index in indexes:
            for name in self.free_names[index]:
                symbol = self.inputs.get(name)
                if symbol is not None and name not in kinds:
                    kinds[name] = symbol.type.kind(symbol.optional)
        return kinds

    def notes(self) -> list[tuple[int, str]]:
        """Lines that do less than their author may think."""
        notes = []
        for step in self.steps:
            node, line = step.statement.node, step.statement.line
            if isinstance(node, ast.ExpectNode):
                notes.append((line, "'expect' never fails, so it is no claim. Use 'require'."))
            elif isinstance(node, ast.PermitNode):
                notes.append((line, "'permit' is no claim, and lifts no 'forbid'. Use 'unless'."))
            elif step.checks and self.free_names[step.index].keys() <= self.words.keys():
                notes.append((line, "This claim reads no input, so its verdict never changes."))
        return notes


def _analyse(statements: list[Statement], known: frozenset[str]) -> NameScope:
    scope = NameScope(known)
    for statement in statements:
        try:
            analyse_statement(scope, statement)
        except RecursionError:  # A long sum is put in words before its depth is known.
            message = "This rule, or the kind of a value in it, is nested too deeply."
            raise scope.error(message) from None
    return scope


def _declare(scope: NameScope, declared: Mapping[str, Kind]) -> None:
    if not declared:
        return
    spelled = {normalize_key(name): name for name in scope.symbols}
    for given, kind in declared.items():
        name = spelled.get(normalize_key(given))
        if name is None:
            hint = did_you_mean(given.lower(), scope.symbols)
            raise OptionError(f"inputs names {given!r}, which the contract never reads.{hint}")
        symbol = scope.symbols[name]
        if not symbol.free:
            raise OptionError(f"inputs names {given!r}, which line {symbol.line} defines.")
        scope.line = symbol.line
        symbol.optional |= kind.optional
        scope.unify(f"'{name}', declared in inputs,", ValueType.of(kind), symbol.type)


def _settle_totals(scope: NameScope) -> None:
    """The list is the first part of the path that is known to be one, or else the last that can."""
    for name, typ, result, line in sorted(scope.totals, key=_doubtful_fields):
        scope.line = line
        total, _, fields = phrase(name)
        who = f"A part of '{name}'"
        listed = False
        for depth, field in enumerate(fields, 1):
            unknown = typ.root.shape == "any" and depth == len(fields)
            if total != "count" and not listed and (unknown or typ.root.shape == "list"):
                typ = scope.unify(who, typ, scope.new_type("list")).items
                listed = True
            record = scope.unify(who, typ, scope.new_type("record"))
            typ = record.fields.setdefault(field, ValueType())
        if not listed:
            typ = scope.unify(who, typ, scope.new_type("list")).items
        if total != "count":
            scope.unify(who, typ, result)


def _doubtful_fields(pending: PendingTotal) -> int:
    """How many fields of a total's path may be its list. Totals with fewer are settled first."""
    total, _, fields = phrase(pending.name)
    return 0 if total == "count" else len(fields)


def _check_depth(scope: NameScope) -> None:
    """Types can hold themselves, or each other twice over, and every later walk must end."""
    room = MAX_PARTS
    for name, symbol in scope.symbols.items():
        if room > 0 and symbol.type.root.shape not in ("list", "record"):
            room -= 1
            continue
        waiting = [(symbol.type, 0)]
        while waiting:
            typ, depth = waiting.pop()
            room -= 1
            if depth > MAX_DEPTH or room < 0:
                raise ContractError(
                    f"'{name}' is used inside itself, or is nested too deeply.", symbol.line
                )
            waiting += ((part, depth + 1) for part in typ.parts())


def _settle_sums(scope: NameScope) -> None:
    waiting = scope.sums
    # A few rounds let kinds travel from line to line before any is guessed.
    for guess in (False, False, False, True):
        unsettled = []
        for addition in waiting:
            try:
                if not addition.settle(guess=guess):
                    unsettled.append(addition)
            except TypeClash as clash:
                message = f"A side of '{addition.op}' is used as {clash}."
                raise ContractError(message, addition.line) from None
        waiting = unsettled


def _find_words(scope: NameScope) -> dict[str, Symbol]:
    words = {}
    for name, symbol in scope.symbols.items():
        if not symbol.free or symbol.named or normalize_key(name) in scope.known:
            continue
        scope.line = symbol.line
        typ = symbol.type.root
        could_be_text = typ.shape in ("any", "text") and not typ.has(Trait.ORDERED)
        if could_be_text or name in _NEVER_NAMES:
            scope.unify(f"'{name}'", text_type(scope, name, quoted=False), typ)
            words[name] = symbol
    return words


def _check_names(scope: NameScope, words: Mapping[str, Symbol]) -> None:
    spelled: dict[str, str] = {}
    for name, symbol in scope.symbols.items():
        scope.line = symbol.line
        other = spelled.setdefault(normalize_key(name), name)
        if other != name and not (name in words and other in words):
            raise scope.error(f"'{name}' and '{other}' are one name, spelled in two ways.")
        _check_type(scope, name, symbol.type)


def _check_type(scope: NameScope, name: str, typ: ValueType) -> None:
    if typ.shape == "any" and typ.has(Trait.SIZED) and typ.has(Trait.COMPARED):
        typ.shape = "text"
    if typ.shape not in ("list", "record"):
        return
    read_both_ways = typ.hidden & typ.bare
    if read_both_ways:
        field = min(read_both_ways)
        raise scope.error(
            f"'{field}' is read both as a field of the items of '{name}' and as a name.",
            f"For the field, write: require each item in {name} {field} of item is ...",
        )
    if typ.shape == "list" and typ.items.shape == "list":
        raise scope.error(f"'{name}' is used as a list inside a list.")
    if typ.shape == "record" and typ.has(Trait.COMPARED):
        raise scope.error(f"'{name}' compares whole records.", "Compare fields: price of order.")
    if len(set(map(normalize_key, typ.fields))) < len(typ.fields):
        raise scope.error(f"A field of '{name}' is spelled in two ways.")
    for part in typ.parts():
        part.traits |= typ.traits & (Trait.COMPARED | Trait.MATCHED)
        _check_type(scope, name, part)
