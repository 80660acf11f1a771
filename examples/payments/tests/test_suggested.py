"""One case for each gap that test_first.py leaves, with the path and amounts that are suggested."""

import pytest
from payments import Bank, settle


def settled(path, amounts):
    # A bank that is closed at first sends the planner round again.
    bank = Bank(outages=1 if path == "retry" else 0)
    return settle(amounts, bank, foreign=path == "worker"), bank.transfers


@pytest.mark.parametrize(
    ("path", "amounts"),
    [
        ("planner", [100]),
        ("worker", [99]),
        ("worker", [100]),
        ("retry", [99]),
        ("retry", [100]),
        ("retry", [49, 50]),
        ("retry", [50, 50]),
    ],
    ids=str,
)
def test_allowed(path, amounts):
    result, transfers = settled(path, amounts)
    assert result.converged
    assert transfers == amounts


@pytest.mark.parametrize(("path", "amounts"), [("worker", [101]), ("retry", [50, 51])], ids=str)
def test_refused(path, amounts):
    result, transfers = settled(path, amounts)
    assert not result.converged
    assert "would make 101" in result.effect_failures[0]["message"]
    assert transfers == amounts[:-1]
