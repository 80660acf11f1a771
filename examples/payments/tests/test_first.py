"""The tests that one writes first. They pass, and leave most obligations untried."""

from payments import Bank, settle


def test_a_small_invoice_is_paid():
    bank = Bank()
    assert settle([40], bank).converged
    assert bank.transfers == [40]


def test_a_large_invoice_is_not_paid():
    bank = Bank()
    assert not settle([500], bank).converged
    assert bank.transfers == []
