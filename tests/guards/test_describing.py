"""What a guard tells of its rules and its sessions."""

import os
import subprocess
import sys
from datetime import timedelta
from decimal import Decimal

import pytest

from liminate_invariant import Contract, Guard, Limit
from liminate_invariant._guards.ledger import LedgerEntry
from liminate_invariant._guards.memory import MemoryLedger
from liminate_invariant._models.effects import Call

RULE = "require amount is below 5"


def described(contract=None, **parts):
    guard = Guard()
    guard.rule("pay", contract, **parts)
    return guard.describe_rules().get("pay")


def capped(at_most=100, **options):
    return described(limits=[Limit(at_most=at_most, **{"scope": "all", **options})])


def test_each_part_of_a_rule_counts():
    digests = [
        *(described(), described(RULE), described(RULE.replace("5", "6"))),
        described(Contract(RULE, optional=["amount"])),
        *(described(RULE, facts=lambda amount: {}), described(RULE, failed_if=bool)),
        *(described(after="a"), described(after="b"), described(after={"a": "who"})),
        *(capped(), capped(99), capped(scope="session"), capped(window=60)),
        *(capped(total="amount"), capped(per="amount")),
    ]
    assert digests[0] is None
    assert len(set(digests)) == len(digests)


def test_spelling_does_not_count():
    assert capped(100) == capped(100.0) == capped(Decimal("100.00"))
    assert capped(window=60) == capped(window=timedelta(minutes=1))
    assert described(after=["a", "b"]) == described(after={"b": None, "a": None})
    assert described(RULE) == described(Contract(RULE))


def test_a_digest_is_the_same_in_another_process():
    rule = "require amount is below most and fee is below cap"
    code = (
        "from liminate_invariant import Guard; guard = Guard();"
        f"guard.rule('pay', {rule!r}, after=set('abc')); print(guard.describe_rules()['pay'])"
    )
    env = os.environ | {"PYTHONHASHSEED": "1"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert printed.strip() == described(rule, after=["c", "b", "a"])


def test_the_mode_is_read_only():
    guard = Guard(mode="shadow")
    assert guard.mode == "shadow"
    with pytest.raises(AttributeError):
        guard.mode = "enforce"


def test_a_session_is_known_once_it_is_entered():
    guard = Guard()
    assert [guard.has_session("s"), guard.has_session("s")] == [False, False]
    with guard.session("s"):
        assert guard.has_session("s")
    assert guard.has_session("s")


def test_entering_a_session_does_not_hide_that_it_has_expired():
    now = [0]
    ledger = MemoryLedger(10, lambda: now[0])
    ledger.restore(LedgerEntry("1", "s", {}, {}), Call("pay"))
    now[0] = 20
    with ledger.keeping("s"):
        assert ledger.expired("s")
