"""Writes "this claim passes" as a formula.

Any real values give a model in which each formula has the judge's verdict, so a formula without a
model is a proof. The reverse does not hold: a model may ask for a list or a text that cannot exist.
"""

from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

from liminate import parser as ast

from ..compile.conditions import EQUALITIES
from ..compile.each import needs_items
from ..compile.lowering import Want, only_checks
from ..compile.parsing import Node
from ..compile.phrases import name_of, phrase
from ..compile.program import Program
from ..compile.statements import operations
from .arithmetic import Arithmetic, quantity
from .inputs import Inputs
from .lists import Lists
from .script import FALSE, TRUE, ZERO, Script, Unsupported, all_of, any_of, implies, negation, real
from .terms import Items, SpellingMode, Term
from .texts import Texts

_RELATIONS = {"above": ">", "below": "<", "not_above": "<=", "not_below": ">="}
_ROOM = 200_000
_LARGEST_PLAIN_NUMBER = 1e15


class _Where(NamedTuple):
    reading: SpellingMode
    subject: Term | None = None
    """The current item, or the value that a reusable condition is testing."""
    names: Mapping[str, Term] = {}
    """The arguments of reusable rules, and the names that walks give their items."""
    walking: bool = False


class _Truth(NamedTuple):
    met: str
    defined: str = TRUE
    """Whether the engine gets there without an error, which would fail the claim."""

    def surely(self) -> str:
        return all_of(self.defined, self.met)

    def negated(self) -> "_Truth":
        return _Truth(negation(self.met), self.defined)


class Encoder:
    def __init__(
        self,
        program: Program,
        trusted: Container[str],
        slots: int,
        *,
        own_terms: bool = False,
        room: int = _ROOM,
    ) -> None:
        """`slots` is how many items of each list get symbols of their own.

        With `own_terms`, a claim fails only by what it says: not by an absent value or an empty
        list. And "maybe" fails `require done is true or done is false`, as its author means it to.
        """
        self._program = program
        self._own_terms = own_terms
        self.script = script = Script(room)
        self.arithmetic = Arithmetic(script)
        self.texts = Texts(script, program, trusted)
        self.inputs = Inputs(script, self.texts, program, trusted, slots, valid_texts=not own_terms)
        self._lists = Lists(script, self.arithmetic)
        self._values: dict[tuple[str, SpellingMode], Term] = {}
        self._ran: dict[tuple[int, SpellingMode], str] = {}
        """For each step that defines names, whether it gets through."""
        self._needed: set[int] = set()
        self._plain = not program.maybe_fields  # Such a name may be a field or an input.
        self.opaque = False
        """Whether a claim, or a part of one, has no formula."""
        self.constants: list[Any] = []
        """The numbers and dates in the formulas."""

    @property
    def exact(self) -> bool:
        """Whether every model gives real values, as when formulas only add and compare numbers."""
        return self._plain and self.inputs.plain and not self.opaque

    def passes(self, parts: Sequence[Node], index: int) -> str:
        """A formula for "these parts of step `index` pass". A question may negate only one."""
        program = self._program
        readings = [SpellingMode.AS_WRITTEN]
        if program.lowering.searches or not program.textual.isdisjoint(program.free_names[index]):
            readings = list(SpellingMode)
        try:
            return all_of(*(self._passes_in(reading, parts) for reading in readings))
        except (Unsupported, RecursionError):
            return self._unknown()

    def preamble(self) -> str:
        """What the formulas need before them. It is asked for once, after the last of them."""
        self.texts.finish()
        return self.script.text()

    def _unknown(self) -> str:
        self.opaque = True
        return self.script.symbol("Bool")

    def _passes_in(self, reading: SpellingMode, parts: Sequence[Node]) -> str:
        self._needed = set()
        formulas = [self._holds(part, _Where(reading)) for part in parts]
        if self._needed:
            needed = self._program.closure(list(self._needed), without=self._program.constant)
            formulas += [self._ran[index, reading] for index in needed]
        return all_of(*formulas)

    def _holds(self, node: Node, at: _Where) -> str:
        match node:
            case ast.RequireNode() | ast.ForbidNode():
                required = isinstance(node, ast.RequireNode)
                truth = self._condition(node.condition, at, required)
                if not required:
                    truth = truth.negated()
                if node.exception is not None:
                    truth = self._either(truth, self._condition(node.exception, at, True))
                return truth.surely()
            case ast.SequenceNode():
                return all_of(*(self._holds(part, at) for part in node.operations))
            case ast.WhenNode():
                skipped = self._condition(node.condition, at, False).negated()
                if node.unless is not None:
                    skipped = self._either(skipped, self._condition(node.unless, at, True))
                return self._either(skipped, _Truth(self._holds(node.action, at))).surely()
            case ast.ChooseNode():
                return self._choice(node.branches, at)
            case ast.RequireEachNode() | ast.EachNode():
                return self._walk(node, at)
            case ast.CompositionCallNode():
                return self._call(node, at)
            case ast.ExpectNode() | ast.PermitNode() | ast.ShowNode():
                return TRUE
            case ast.PackVerbNode() if not at.walking:
                return self._unknown()
        raise Unsupported

    def _choice(self, branches: list[Node], at: _Where) -> str:
        """Where absent values leave the branch open, each one that may be taken must hold."""
        lenient = bool(self._program.gapped) and all(map(only_checks, branches))
        formula = TRUE
        for branch in reversed(branches):
            then = self._holds(branch.action, at)
            if branch.condition is None:
                formula = then
                continue
            if lenient:
                maybe = self._condition(branch.condition, at, False)
                surely = self._condition(branch.condition, at, True)
            else:
                maybe = surely = self._condition(branch.condition, at, None)
            formula = all_of(maybe.defined, implies(maybe.met, then), any_of(surely.met, formula))
        return formula

    def _walk(self, node: Node, at: _Where) -> str:
        listed = self._named(node.collection.name, at)
        items = _items_of(listed)

        def fails(item: Term) -> str:
            inside = at._replace(subject=item, walking=True)
            if isinstance(node, ast.EachNode):
                return negation(self._holds(node.action, inside))
            inside = inside._replace(names={**at.names, node.binding_name: item})
            return negation(self._condition(node.condition, inside, True).surely())

        faults = [self._gap(listed), self._lists.some(items, fails, reserve=not at.walking)]
        if needs_items(node) and not self._own_terms:
            faults.append(items.marked)
        return negation(any_of(*faults))

    def _call(self, node: Node, at: _Where) -> str:
        definition = self._program.definitions[node.name]
        names = at.names
        if definition.param:
            given = node.arg
            if isinstance(given, str):
                given = ast.NameRef(given)
            names = {**names, definition.param: self._term(given, at)}
        return self._holds(definition.body, at._replace(subject=None, names=names))

    def _either(self, first: _Truth, second: _Truth) -> _Truth:
        """The engine does not get to the second if the first is met."""
        if second.defined == TRUE:
            return _Truth(any_of(first.met, second.met), first.defined)
        met = self.script.name("Bool", first.met)
        return _Truth(any_of(met, second.met), all_of(first.defined, any_of(met, second.defined)))

    def _condition(self, node: Node, at: _Where, want: Want) -> _Truth:
        if isinstance(node, ast.CompoundConditionNode):
            left = self._condition(node.left, at, want)
            right = self._condition(node.right, at, want)
            if node.connector == "or":
                return self._either(left, right)
            return self._either(left.negated(), right.negated()).negated()
        self.script.spend()
        if isinstance(node, ast.PredicateApplicationNode):
            subject = self._left(node.subject, at)
            body = self._program.definitions[node.predicate_name].condition
            inner = want
            if node.negated and want is not None:
                inner = not want
            truth = self._condition(body, at._replace(subject=subject), inner)
            if node.negated:
                truth = truth.negated()
            return self._on_values(truth, [subject], want)
        operands = [self._left(node.field, at)]
        if node.op.endswith("exists"):
            absent = operands[0].absent
            if node.op.startswith("not_"):
                return _Truth(absent)
            return _Truth(negation(absent))
        if self._tests_empty(node):
            operands.append(self.texts.literal(""))
        elif not node.op.endswith("matches"):
            operands += [self._term(side, at) for side in (node.value, node.value2) if side]
        return self._on_values(_Truth(self._compare(node, operands, at)), operands, want)

    def _on_values(self, truth: _Truth, operands: list[Term], want: Want) -> _Truth:
        """A comparison with an absent value has the outcome that counts against the rule."""
        defined = all_of(truth.defined, *(operand.defined for operand in operands))
        absent = self._gap(*operands)
        if absent == FALSE:
            return _Truth(truth.met, defined)
        if want is None:
            return _Truth(truth.met, all_of(negation(absent), defined))
        if want:
            met = all_of(negation(absent), truth.met)
        else:
            met = any_of(absent, truth.met)
        return _Truth(met, any_of(absent, defined))

    def _gap(self, *terms: Term) -> str:
        if self._own_terms:
            return FALSE
        return any_of(*(term.absent for term in terms))

    def _tests_empty(self, node: Node) -> bool:
        if node.op not in EQUALITIES or node.value != ast.BareWord("empty"):
            return False
        return "empty" not in self._program.symbols or "empty" in self._program.words

    def _compare(self, node: Node, operands: list[Term], at: _Where) -> str:
        left, right = operands[0], operands[-1]
        if node.op in _RELATIONS:
            return f"({_RELATIONS[node.op]} {left.smt} {right.smt})"
        if node.op == "within":
            gap = f"(- {left.smt} {right.smt})"
            tolerance = operands[1].smt
            return f"(and (<= {gap} {tolerance}) (<= (- {gap}) {tolerance}))"
        test = node.op.removeprefix("not_")
        if test == "includes":
            met = self._includes(_items_of(left), right, at)
        elif test in ("contains", "matches"):
            # The judge answers one question for each search, as it is written.
            question = repr((node.field, test, node.value))
            if test == "contains":
                met = self.texts.contains(left, right, at.reading, question)
            else:
                met = self.texts.matches(left, node.value.content, at.reading, question)
        elif left.items is not None and self._tests_empty(node):
            met = f"(= {left.items.count} 0.0)"
        else:
            met = self._equal(left, right, at.reading)
        return negation(met) if node.op.startswith("not_") else met

    def _equal(self, left: Term, right: Term, reading: SpellingMode) -> str:
        self.script.spend()
        if not left.smt or not right.smt:  # A whole list or record has no term.
            raise Unsupported
        if left.shape == "text":
            return self.texts.equal(left, right, reading)
        return f"(= {left.smt} {right.smt})"

    def _includes(self, items: Items, sought: Term, at: _Where) -> str:
        if items.further == ZERO:
            among = self.texts.among(items, sought, at.reading)
            if among is not None:
                return among
            return self._lists.some(
                items, lambda item: self._equal(item, sought, at.reading), reserve=False
            )
        # `further` is a function of what is sought, so that equal values get the same answer.
        anything = sought._replace(smt="x", value=None)
        how = self._equal(items.slots[0][1], anything, at.reading)
        further = self.script.apply(("includes", items, how), "Bool", sought.smt)
        return self._lists.some(
            items,
            lambda item: self._equal(item, sought, at.reading),
            reserve=not at.walking or sought.value is not None,
            further=further,
        )

    def _left(self, node: Node, at: _Where) -> Term:
        if isinstance(node, ast.NameRef):
            return self._field_or_name(node.name, at)
        return self._term(node, at)

    def _operand(self, node: Node, at: _Where) -> Term:
        if isinstance(node, ast.BareWord):
            return self._field_or_name(node.word, at)
        return self._term(node, at)

    def _field_or_name(self, name: str, at: _Where) -> Term:
        item = at.subject
        if item is None or item.fields is None:
            return self._named(name, at)
        if item.typ is None:
            if name in item.fields and (name in self._program.symbols or name in at.names):
                raise Unsupported  # The name may mean the field, or the value of that name.
            is_field = name in item.fields
        else:
            is_field = name in item.typ.bare
        if is_field:
            return self.inputs.field(item, name)
        return self._named(name, at)

    def _term(self, node: Node, at: _Where) -> Term:
        match node:
            case ast.NumberLiteral() | ast.DateLiteral():
                return self._literal(node.value)
            case ast.QuotedString():
                return self._literal(node.content)
            case ast.EachPronoun() if at.subject is not None:
                return at.subject
            case ast.ArithmeticNode():
                self._plain &= node.op in ("plus", "minus")
                sides = self._operand(node.left, at), self._operand(node.right, at)
                return self.arithmetic.compute(node.op, *sides)
            case ast.CountNode():
                return self._named(f"count {node.target.name}", at)
            case ast.SumNode():
                return self._named(f"sum {node.target.name}", at)
            case ast.KeepNode():
                return self._keep(node, at)
        name = name_of(node)
        if name is None:
            raise Unsupported
        return self._named(name, at)

    def _named(self, path: str, at: _Where) -> Term:
        total, root, fields = phrase(path)
        if root in at.names:
            term = at.names[root]
        else:
            term = self._root(root, at.reading)
        while fields and term.items is None:
            term = self.inputs.field(term, fields[0])
            fields = fields[1:]
        if total is not None:
            return self._total(total, term, fields)
        if fields:
            raise Unsupported
        return term

    def _total(self, word: str, listed: Term, fields: tuple[str, ...]) -> Term:
        items = _items_of(listed)
        if word == "count":
            return Term(items.count, "number", whole=True, absent=listed.absent)

        def value_of(item: Term) -> Term:
            for field in fields:
                item = self.inputs.field(item, field)
            if not item.smt:
                raise Unsupported
            return item

        total = self._lists.total(word, items, fields, [value_of(item) for _, item in items.slots])
        gap = self._lists.some(items, lambda item: value_of(item).absent, reserve=True)
        return total._replace(absent=any_of(listed.absent, gap))

    def _keep(self, node: Node, at: _Where) -> Term:
        listed = self._named(node.target.name, at)
        items = _items_of(listed)
        truths = {}
        for _, item in items.slots:
            inside = at._replace(subject=item, walking=True)
            truths[id(item)] = self._condition(node.condition, inside, None)
        kept = self._lists.keep(items, lambda item: truths[id(item)].met)
        broken = self._lists.some(
            items, lambda item: negation(truths[id(item)].defined), reserve=True
        )
        return Term("", "list", absent=listed.absent, defined=negation(broken), items=kept)

    def _root(self, name: str, reading: SpellingMode) -> Term:
        program = self._program
        symbol = program.symbols.get(name)
        if symbol is None:
            raise Unsupported
        if name in program.table:
            return self._literal(program.table[name].value)
        if symbol.writer is None:
            return self.inputs.named(name)
        self._needed.add(symbol.writer)
        if (name, reading) not in self._values:
            for index in program.closure([symbol.writer], without=program.constant):
                if (index, reading) not in self._ran:
                    self._run(index, reading)
        if (name, reading) not in self._values:
            raise Unsupported
        return self._values[name, reading]

    def _run(self, index: int, reading: SpellingMode) -> None:
        """Gives their terms to the names that a step defines."""
        step = self._program.steps[index]
        self._ran[index, reading] = FALSE  # A name that it reads before it sets it has no term.
        try:
            parts = operations(step.statement.node)
            if len(parts) > 1 and step.gaps:
                raise Unsupported
            defined = [self._define(part, index, reading) for part in parts]
        except (Unsupported, RecursionError):
            del self._ran[index, reading]
            for name in step.writes:
                self._values.pop((name, reading), None)
            raise
        self._ran[index, reading] = all_of(*defined)

    def _define(self, node: Node, index: int, reading: SpellingMode) -> str:
        at = _Where(reading)
        script = self.script
        match node:
            case ast.RememberValueNode():
                term = self._term(node.value, at)
            case ast.RememberListNode() if not self._program.steps[index].gaps:
                parts = [self._term(item, at) for item in node.items]
                term = _list_of(parts)._replace(defined=all_of(*(part.defined for part in parts)))
            case _:
                raise Unsupported
        if self._program.symbols[node.name].writer != index:  # A later line changes it.
            raise Unsupported
        absent, defined = term.absent, term.defined
        if self._program.steps[index].gaps and defined != TRUE:
            # Beside an absent value, an error only makes this one absent too.
            absent = any_of(absent, negation(defined))
            defined = any_of(defined, script.symbol("Bool"))
        if term.smt and term.value is None and not term.symbol:
            term = term._replace(smt=script.name("Real", term.smt))
        if absent != FALSE:
            absent = script.name("Bool", absent)
        self._values[node.name, reading] = term._replace(absent=absent, defined=TRUE)
        return defined

    def _literal(self, value: Any) -> Term:
        self.script.spend()
        if isinstance(value, list):
            self._plain = False
            return _list_of([self._literal(item) for item in value])
        if isinstance(value, dict):
            fields = {name: self._literal(part) for name, part in value.items()}
            return Term("", "record", fields=fields)
        if isinstance(value, str):
            self._plain = False
            return self.texts.literal(value)
        self.constants.append(value)
        term = quantity(value)
        self._plain &= term.shape == "number" and abs(value) < _LARGEST_PLAIN_NUMBER
        return term


def _list_of(parts: list[Term]) -> Term:
    return Term("", "list", items=Items([(TRUE, part) for part in parts], real(len(parts))))


def _items_of(term: Term) -> Items:
    if term.items is None:
        raise Unsupported
    return term.items
