"""Walks, totals and searches of lists as formulas.

A list has a few slots and any number of further items. No formula depends on the order of items, so
a fact may *reserve* a slot: "if any item is like this, then one in a slot is". A list takes as many
such facts as it has slots, since its items can then be put in an order that makes them all true.
Without a slot, a fact is left out, and the further items may be anything.

Where values are built, the further items are copies of the last slot.
"""

from collections.abc import Callable, Hashable

from .arithmetic import Arithmetic
from .script import BUILDABLE, FALSE, ZERO, Script, all_of, any_of, implies, negation
from .terms import Items, Term

ItemTest = Callable[[Term], str]


class Lists:
    def __init__(self, script: Script, arithmetic: Arithmetic) -> None:
        self._script = script
        self._arithmetic = arithmetic
        self._found: dict[Hashable, str] = {}
        self._kept: dict[Hashable, Items] = {}

    def some(
        self, items: Items, test: ItemTest, *, reserve: bool, further: str | None = None
    ) -> str:
        """Whether any item passes the test. `further` is a formula for the items without a slot.

        A test that reads another list's slot must not `reserve`: each order would need the other.
        """
        hits = [all_of(has, test(item)) for has, item in items.slots]
        in_slots = any_of(*hits)
        if items.further == ZERO or in_slots == FALSE:
            return in_slots
        key = items, in_slots
        if key not in self._found:
            script = self._script
            in_slots = script.name("Bool", in_slots)
            beyond = all_of(f"(> {items.further} 0.0)", further or script.symbol("Bool"))
            script.wishes[BUILDABLE].append(implies(beyond, in_slots))
            if reserve and _reserve(items):
                script.fact(implies(beyond, in_slots))
            self._found[key] = any_of(in_slots, beyond)
        return self._found[key]

    def keep(self, items: Items, test: ItemTest) -> Items:
        script = self._script
        slots = []
        for has, item in items.slots:
            is_kept = script.name("Bool", all_of(has, test(item)))
            slots.append((is_kept, item))
        key = items, *(has for has, _ in slots)
        if key in self._kept:
            return self._kept[key]
        further = ZERO
        if items.further != ZERO:
            further = f"(to_real {script.symbol('Int')})"
            script.fact(f"(and (<= 0.0 {further}) (<= {further} {items.further}))")
            script.wishes[BUILDABLE].append(
                f"(= {further} (ite {slots[-1][0]} {items.further} 0.0))"
            )
            if _reserve(items):
                script.fact(implies(f"(> {further} 0.0)", any_of(*(has for has, _ in slots))))
            dropped = self.some(items, lambda item: negation(test(item)), reserve=False)
            script.fact(implies(f"(< {further} {items.further})", dropped))
        ones = " ".join(f"(ite {has} 1.0 0.0)" for has, _ in slots)
        count = script.name("Real", f"(+ 0.0 {further} {ones})")
        kept = Items(slots, count, further, items.source or items, marked=items.marked)
        self._kept[key] = kept
        return kept

    def total(self, word: str, items: Items, fields: tuple[str, ...], values: list[Term]) -> Term:
        """`values` has these fields of each slot's item."""
        if (word, fields) not in items.totals:
            if word == "sum":
                total = self._sum(items, fields, values)
            else:
                relation = ">=" if word == "highest" else "<="
                total = self._extreme(relation, items, values)
            items.totals[word, fields] = total
        return items.totals[word, fields]

    def _sum(self, items: Items, fields: tuple[str, ...], values: list[Term]) -> Term:
        script = self._script
        pairs = zip(items.slots, values, strict=True)
        parts = [f"(ite {has} {value.smt} 0.0)" for (has, _), value in pairs]
        if items.further != ZERO:
            mean = script.symbol("Real")
            lowest = self.total("lowest", items, fields, values)
            highest = self.total("highest", items, fields, values)
            between = f"(and (<= {lowest.smt} {mean}) (<= {mean} {highest.smt}))"
            script.fact(implies(f"(> {items.further} 0.0)", between))
            script.wishes[BUILDABLE].append(
                implies(f"(> {items.further} 0.0)", f"(= {mean} {values[-1].smt})")
            )
            further = Term(items.further, "number", whole=True)
            parts.append(self._arithmetic.product(further, Term(mean, "number")))
        return Term(script.name("Real", f"(+ 0.0 0.0 {' '.join(parts)})"), "number")

    def _extreme(self, relation: str, items: Items, values: list[Term]) -> Term:
        script = self._script
        extreme = script.symbol("Real")
        reached = []
        for (has, _), value in zip(items.slots, values, strict=True):
            script.fact(implies(has, f"({relation} {extreme} {value.smt})"))
            reached.append(all_of(has, f"(= {extreme} {value.smt})"))
        defined = f"(> {items.count} 0.0)"
        in_a_slot = implies(defined, any_of(*reached))
        if items.further == ZERO or _reserve(items):
            script.fact(in_a_slot)
        else:
            script.fact(any_of(f"(> {items.further} 0.0)", in_a_slot))
            script.wishes[BUILDABLE].append(in_a_slot)
        shape = values[0].shape if values else "number"
        return Term(extreme, shape, defined=defined)


def _reserve(items: Items) -> bool:
    source = items.source or items
    source.unreserved -= 1
    return source.unreserved >= 0
