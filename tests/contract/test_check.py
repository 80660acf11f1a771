from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel

from liminate_invariant import Contract, OptionError

CONTRACT = Contract("require amount is not above 100\nforbid due is above 2030-01-01")


class Model(BaseModel):
    amount: Decimal
    due: date


@dataclass
class Data:
    amount: Decimal
    due: date


@pytest.mark.parametrize("holder", [dict, Model, Data])
def test_check_takes_any_record(holder):
    assert CONTRACT.check(holder(amount=Decimal(100), due=date(2030, 1, 1))).failures == []
    verdict = CONTRACT.check(holder(amount=Decimal("100.00000000000000001"), due=date(2030, 1, 1)))
    assert not verdict
    assert [(failure["line"], failure["message"]) for failure in verdict.failures] == [
        (1, "amount is 100.00000000000000001, but it must be at most 100.")
    ]


def test_bad_values_fail_and_only_a_bad_holder_raises():
    failures = CONTRACT.check({"Amount": object(), 3: "unread"}).failures
    assert [failure["status"] for failure in failures] == ["INVALID_VALUE", "MISSING_VALUE"]
    with pytest.raises(OptionError, match="not list"):
        CONTRACT.check([1])
