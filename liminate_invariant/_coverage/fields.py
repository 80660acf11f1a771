"""The ids and fields of derived invariants. In a saved tracker, they alone say what to read.

| field | is read as |
|---|---|
| `amount`, `total of order` | an input, an argument or a fact |
| `computed: amount minus paid` | what the claims that compare this value make of it |
| `holds: require ...` | whether the claim with this text passes |
| `unapproved: FIELD` | any of these, in a tool's `approve_if` and not in its contract |
"""

import hashlib
import json

from liminate_coverage import Cardinality, Invariant, Sequence

from .._contract import InputBound
from .._models.values import writable

COMPUTED = "computed: "
HOLDS = "holds: "
UNAPPROVED = "unapproved: "
_MAX_ID = 80
_MAX_FIELD = 170


def short_id(name: str) -> str:
    return _shortened(name, _MAX_ID)


def computed_field(words: str) -> str:
    return _shortened(COMPUTED + words, _MAX_FIELD)


def truth_field(claim: str) -> str:
    return _shortened(HOLDS + claim, _MAX_FIELD)


def _shortened(text: str, most: int) -> str:
    text = writable(text)
    if len(text) <= most:
        return text
    digest = hashlib.sha256(text.encode()).hexdigest()
    return f"{text[:most]}... {digest[:8]}"


def name_of(bound: InputBound) -> str:
    """What a bound says. A line number is no part of it, so that it outlives an edit elsewhere."""
    shown = json.dumps(bound.value, ensure_ascii=False)
    if bound.comparison == "COUNT":
        counted = bound.field if bound.operands else f"count of {bound.field}"
        return f"{counted} <= {shown}"
    word = {"IN": "in", "NOT_IN": "not in"}.get(bound.comparison, bound.comparison)
    return f"{bound.field} {word} {shown}"


def is_from_rules(invariant: Invariant) -> bool:
    """Whether its value can be read only with the rules that it was derived from."""
    if isinstance(invariant, Sequence):
        return False
    return invariant.field.startswith((COMPUTED, HOLDS, UNAPPROVED))


def counts_items(invariant: Cardinality) -> bool:
    """Whether it came from a contract's `count`. Only its id can say so in a saved tracker."""
    name = f"count of {invariant.field}"
    return invariant.id.startswith((name[:_MAX_ID], f"{invariant.effect}: {name}"[:_MAX_ID]))


def is_from_guard(invariant: Invariant) -> bool:
    """Whether `from_guard` made it, so that it is about a tool's calls and about no answer."""
    prefix = f"{invariant.effect}: "
    if isinstance(invariant, Sequence):
        return invariant.id.startswith(f"{prefix}after {invariant.before}")
    if is_from_rules(invariant):
        return invariant.id.startswith(prefix)
    starts = [f"{invariant.field} {word}" for word in ("<", ">", "in [", "not in [")]
    starts += [f"count of {invariant.field} <=", "at most "]
    return invariant.id.startswith(tuple((prefix + start)[:_MAX_ID] for start in starts))
