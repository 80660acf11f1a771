import enum
import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePosixPath

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from liminate_invariant._models import values
from liminate_invariant._models.values import normalize_key, snapshot, why_unreadable


class Colour(enum.StrEnum):
    RED = "red"


class Model(BaseModel):
    price: int


@dataclass
class Plain:
    price: int


class Touchy(dict):
    def items(self):
        raise OSError("closed")


def circular():
    ring = []
    ring.append(ring)
    return ring


@pytest.mark.parametrize(
    ("value", "plain"),
    [
        (True, True),
        (Colour.RED, "red"),
        (Decimal("19.99"), 19.99),
        (Decimal(2**60 + 1), 2**60 + 1),
        (Fraction(1, 4), 0.25),
        ((1, 2), [1, 2]),
        ({"b", "a"}, ["a", "b"]),
        (date(2027, 1, 2), "2027-01-02"),
        (PurePosixPath("a/b"), "a/b"),
        (Model(price=3), {"price": 3}),
        (Plain(3), {"price": 3}),
        ({1: None}, {"1": None}),
    ],
)
def test_python_values_become_plain_json(value, plain):
    assert snapshot(value) == plain
    assert type(snapshot(value)) is type(plain)


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda: float("nan"), "NaN"),
        (lambda: Decimal("-Infinity"), "infinite"),
        (lambda: 10**400, "too large"),
        (lambda: b"green", "type bytes"),
        (lambda: "a\ud800", "surrogate"),
        (lambda: {1: "a", "1": "b"}, "repeated key"),
        (circular, "nested"),
        (lambda: [0] * values.MAX_ITEMS, "items"),
        (lambda: "x" * (values.MAX_CHARACTERS + 1), "characters"),
        (Touchy, "raised OSError"),
    ],
)
def test_what_json_cannot_hold_is_marked_with_the_reason(make, why):
    assert why in why_unreadable(snapshot(make()))


def test_a_snapshot_is_private():
    original = {"items": [1]}
    copy = snapshot(original)
    original["items"].append(2)
    assert copy == {"items": [1]}


scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.decimals(),
    st.dates(),
    st.binary(),
    st.text(st.characters()),
)


@given(st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner)))
def test_any_snapshot_survives_strict_json_and_a_second_snapshot(value):
    plain = snapshot(value)
    assert json.loads(json.dumps(plain, allow_nan=False, ensure_ascii=False).encode()) == plain
    assert snapshot(plain) == plain


def test_spellings_of_a_name_fold_together():
    assert {normalize_key(name) for name in ("Line_Count", " line count", "LINE-COUNT")} == {
        "line-count"
    }
