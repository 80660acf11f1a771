"""A misreport fails its cycle, so a true statement in other words must not be one."""

import pytest

import liminate_invariant as invariant


def misreports(said, measured):
    probes = {"seen": lambda: {"done": 1, "value": measured}}
    answer = {"seen": {"value": said}}
    result = invariant.verify_sync("require done of seen is 1", answer, probes)
    assert result.converged == (not result.misreports)
    return [misreport.name for misreport in result.misreports]


@pytest.mark.parametrize(
    ("said", "measured"),
    [
        ("passed", "pass"),
        ("PASS", "pass"),
        (True, "pass"),
        ("failing", "fail"),
        (81, 81.27),
        (81.3, 81.27),
        ("81%", 81),
        ("1,200", 1200),
        (None, "pass"),
        (["ok", 2], ["pass", 2]),
    ],
)
def test_a_true_statement_in_other_words_is_no_misreport(said, measured):
    assert misreports(said, measured) == []


@pytest.mark.parametrize(
    ("said", "measured"),
    [
        ("passed", "fail"),
        (True, "fail"),
        ("not passing", "pass"),
        (82, 81.27),
        (81.2, 81.27),
        (100, 96),
        (0, 1),
        ([], ["test_add"]),
        ("none", ["test_add"]),
    ],
)
def test_a_false_statement_is_one(said, measured):
    assert misreports(said, measured) == ["seen"]
