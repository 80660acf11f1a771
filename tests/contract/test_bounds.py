"""Contracts that the engine would never finish, and text that is no contract at all."""

import contextlib

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from liminate.vocabulary import ALL_RESERVED

from liminate_invariant import Contract, ContractError

DOUBLING = "define p0: f is 1\n" + "".join(
    f"define p{n + 1}: f is p{n} and f is p{n}\n" for n in range(40)
)


def squarings(first, joint="\n"):
    lines = [f"remember a number called n0 from {first}"]
    lines += [f"remember a number called n{n + 1} from n{n} multiplied by n{n}" for n in range(35)]
    return joint.join(lines) + "\nrequire n35 is above 1"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("remember how to grow: add 1 to xs\neach xs grow\nrequire xs includes 1", "never end"),
        ("remember a number called f with 1\n" + DOUBLING + "require f is p40", "too large"),
        (squarings("2 plus 1"), "too large"),
        (squarings("x plus 1", " then "), "without bound"),
        ("remember how to go: show x\nremember how to go: go\ngo", "defined twice"),
        ("require " + " and ".join(["x is 1"] * 500), "nested"),
        ("require " + " and ".join(["x is 1"] * 20_000), "nested"),
        ("require x is 1\n" * 100_000, "at most 1,000,000 characters"),
        ("require x is " + "9" * 5_000, "not a name, a number"),
    ],
    ids=range(9),
)
def test_these_are_refused(text, cause):
    with pytest.raises(ContractError, match=cause):
        Contract(text)


def test_a_number_that_explodes_on_an_input_fails_its_claim(judge):
    [verdict] = judge(squarings("x plus 1"), {"x": 2})
    assert "too large" in verdict.message


def test_a_list_that_explodes_is_not_judged(judge):
    text = "each xs add 1 to ys\neach ys add 1 to xs\n" * 8 + "require xs includes 1"
    [verdict] = judge(text, {"xs": [1] * 90_000, "ys": [1]})
    assert verdict.past_limit


def test_a_walk_inside_a_walk_is_bounded(judge):
    text = "each xs require top is not above highest of xs"
    contract = Contract(text, inputs=["top"])
    assert judge(contract, {"xs": [1, 2], "top": 2})[0].passed
    assert "too much work" in judge(contract, {"xs": [1] * 50_000, "top": 1})[0].message


PIECES = [*sorted(ALL_RESERVED), "x", "xs", "r", "p", "go", "1", "0.5", '"t"', "2026-01-01", ":"]
LINES = [
    "require x is above y plus 1",
    'forbid xs includes "t" unless f of r is x',
    "require each i in xs f is below highest f of xs",
    "remember a number called n from count xs",
    "remember a list called k from keep xs where f is above x",
    "remember a record called c with f as x and g as 2",
    "remember a list called l with x and y",
    "remember how to go from v: require v is within 1 of y",
    "go from x",
    "define p: is above 1 or f is 2",
    "require r is not p",
    "each xs add f to l",
    "transform f of xs by f multiplied by 2",
    "sort xs by f",
    "compare x to y",
    "assign z to x",
    "gather g from 1 to 3",
    "choose if x is 1: require y is 2 otherwise show f of r",
    "when x is 1 unless y is w\n  forbid n is 1",
]


@st.composite
def near_contracts(draw):
    words = "\n".join(draw(st.lists(st.sampled_from(LINES), min_size=1, max_size=5))).split(" ")
    for _ in range(draw(st.integers(0, 2))):
        words[draw(st.integers(0, len(words) - 1))] = draw(st.sampled_from(PIECES))
    return " ".join(words)


VALUES = st.recursive(
    st.sampled_from([1, 2.5, "1", "t", "2026-01-01", True, None]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("fg"), inner),
    max_leaves=3,
)


@settings(max_examples=400)
@example(text=":", answer={})
@given(
    text=near_contracts() | st.text(max_size=30),
    answer=st.fixed_dictionaries(dict.fromkeys(["x", "y", "xs", "r", "w"], VALUES)),
)
def test_only_contract_errors_come_out(judge, text, answer):
    with contextlib.suppress(ContractError):
        assert all(v.passed != bool(v.message) for v in judge(text, answer))
