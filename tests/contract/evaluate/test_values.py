"""How values are read, and what the agent is told when they fail."""

from datetime import date, datetime
from decimal import Decimal
from textwrap import dedent

import pytest

from liminate_invariant import Contract

PAIR = Contract("forbid x is y", inputs=["y"])


@pytest.mark.parametrize(
    ("contract", "answer"),
    [
        ("require x is 85", {"X": " 85 "}),
        ("require x is 85", {"x": Decimal(85), "X": "85.0"}),
        ("require test-count is 1", {"Test Count": 1, "other": object()}),
        ('require x is "a"', {"x": "\ta\n"}),
        ('require x is "200"', {"x": 200}),
        ('require x is "True"', {"x": True}),
        ("require x is false", {"x": False}),
        ("require x is Green", {"x": "GREEN"}),
        ("require x is green", {"x": "green", "green": "green"}),
        ("require x is below 2027-01-01", {"x": "2026-01-01"}),
        ("require x is within 2 of y", {"x": date(2026, 1, 1), "y": "2026-01-03"}),
        ("require x is below y", {"x": "9", "y": "10"}),
        ("require pass-rate of r is 1", {"r": {"Pass_Rate": "1", "more": None}}),
        (PAIR, {"x": 1, "y": "2"}),
    ],
)
def test_these_pass(passes, contract, answer):
    assert passes(contract, answer)


@pytest.mark.parametrize(
    ("contract", "answer"),
    [
        *[
            ("forbid x is 1", {"x": value})
            for value in ["$60", "1,200", "nan", "1_0", "٣", float("inf"), None, False, [], 10**400]
        ],
        ("forbid x is 1", {"x": 2, "X": 3}),
        ("forbid x is 1", {"x": "banana", "X": 3}),
        ('forbid x is "red"', {"x": 1}),
        ('forbid x is "red"', {"x": False}),
        ('forbid x is "1"', {"x": 1.0}),
        ("forbid x is true", {"x": 1}),
        ("forbid x is true", {"x": "yes"}),
        ('forbid x is "true"', {"x": "True"}),
        ("forbid x is empty", {"x": 0}),
        ("require x is not equal to null", {"x": ""}),
        ("forbid x is 2026-01-01", {"x": datetime(2026, 1, 1)}),
        ("forbid x is 2026-01-01", {"x": "2026-02-30"}),
        ("forbid xs includes 5", {"xs": [1, None]}),
        ("forbid n of r is 5", {"r": {"m": 1}}),
        ("forbid n of r is 5", {"r": {"n": 1, "N": 2}}),
        ("forbid x is above y", {"x": "2026-01-01", "y": 5}),
        (
            "forbid x is above y multiplied by 9 minus z multiplied by 9",
            {"x": 1, "y": 1e308, "z": 1e308},
        ),
        (PAIR, {"x": 1, "y": "one"}),
        (PAIR, {"x": 1, "y": True}),
        (PAIR, {"x": True, "y": 2}),
        (PAIR, {"x": [1], "y": ["1"]}),
    ],
)
def test_these_are_invalid_even_under_forbid(judge, contract, answer):
    assert [verdict.status for verdict in judge(contract, answer)] == ["INVALID_VALUE"]


@pytest.mark.parametrize("answer", [{"x": 1, "y": "1"}, {"x": True, "y": "TRUE"}])
def test_values_are_compared_in_one_kind(judge, answer):
    assert judge(PAIR, answer)[0].status == "PROHIBITION_VIOLATED"


def test_a_bad_value_fails_only_the_claims_that_rest_on_it(judge):
    text = "remember a number called r from x divided by y\nforbid r is 1\n"
    text += "require x is 1\nforbid z is 1"
    statuses = [verdict.status for verdict in judge(text, {"x": 1, "y": 0})]
    assert statuses == ["ENGINE_ERROR", "SUCCESS", "MISSING_VALUE"]


def test_a_change_to_a_list_counts_from_its_line_on(judge):
    text = "require xs includes 1\nfilter xs where each is above 1\nforbid xs includes 1"
    assert [verdict.passed for verdict in judge(text, {"xs": [1, 2]})] == [True, True]


def test_one_evaluation_leaves_nothing_for_the_next(passes):
    text = "remember a list called seen with 0\nadd x to seen\nforbid seen includes y"
    contract = Contract(text)
    assert passes(contract, {"x": 1, "y": 2})
    assert passes(contract, {"x": 3, "y": 1})


def test_an_items_field_cannot_capture_a_constant(passes):
    text = "remember a number called cap with 10\nrequire each l in lines price is below cap plus 1"
    assert not passes(text, {"lines": [{"price": 50, "cap": 99}]})


@pytest.mark.parametrize(
    ("guard", "answer"),
    [
        ("x is big", {"x": 11}),
        ("x is above 2026-01-01", {"x": "2026-01-02"}),
        ("x is above 1 plus 1 unless x is 4", {"x": 3}),
    ],
)
def test_when_blocks_fire(passes, guard, answer):
    text = dedent(f"""\
        define big: is above 10
        when {guard}
          require y is 1
          forbid z is 1""")
    assert passes(text, {**answer, "y": 1, "z": 0})
    assert not passes(text, {**answer, "y": 1, "z": 1})


@pytest.mark.parametrize("x", [2, 4])
def test_a_when_block_holds_if_its_guard_is_false(passes, x):
    assert passes("when x is above 2 unless x is 4\n  require y is 1", {"x": x, "y": 0})


@pytest.mark.parametrize(
    ("contract", "answer", "message"),
    [
        ("require x is not above 100", {"x": 150}, "x is 150, but it must be at most 100."),
        ("forbid x is above 100", {}, "No value was given for x, which must be a plain number."),
        ('require x is "Zoë B"', {"x": "Zoë\u200b B"}, r'x is "Zo\u00eb\u200b B", but'),
        ("forbid x is 1", {"x": "$60"}, 'x is "$60", but it must be a plain number.'),
        ("forbid x is above 2026-01-01", {"x": "2026-01-02"}, "must be on or before 2026-01-01."),
        ("remember a number called cap with 5\nrequire x is below cap", {"x": 9}, "below cap (5)."),
        (
            'remember a list called ok with "eu"\nrequire ok includes r',
            {"r": "cn"},
            'one of ["eu"].',
        ),
        ("forbid x is 1 unless y is 2", {"x": 1, "y": 1}, "x must not be 1, or else y must be 2."),
        (
            "choose if t is 1: require x is 5 otherwise require x is 6",
            {"t": 2, "x": 0},
            "must be 6.",
        ),
        (
            "require each l in ls n is below 3",
            {"ls": [{"n": 1}, {"n": 4}]},
            "ls[1].n (item 2) is 4",
        ),
        (
            "remember a number called t from sum ps\nforbid t is above 9",
            {"ps": [5, 5]},
            "t is 10 and",
        ),
    ],
)
def test_the_message_says_what_was_given_and_what_is_wanted(judge, contract, answer, message):
    assert message in judge(contract, answer)[0].message


def test_a_failure_holds_only_the_fields_that_its_claim_reads(judge):
    suite = {"failed": 2, "coverage": 90, "seconds": 1.23}
    verdict, _ = judge("require failed of s is 0\nrequire coverage of s is 90", {"s": suite})
    assert verdict.values == {"s": {"failed": 2}}
    assert verdict.engine["verb"] == "require"
