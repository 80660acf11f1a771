"""Extracts an invoice. The ledger knows the total, and the model must not be told it."""

from collections.abc import Callable
from datetime import date
from decimal import Decimal

from pydantic import BaseModel

import liminate_invariant as invariant


class Line(BaseModel):
    item: str
    amount: Decimal


class Invoice(BaseModel):
    issued: date
    due: date | None = None
    lines: list[Line]


CONTRACT = """
require booked is equal to sum amount of lines
require each line in lines amount is above 0
when due exists
  require due is above issued
"""


def extract(model: Callable[[str], str], text: str, booked: Decimal) -> Invoice | None:
    goal = f"Extract this invoice:\n{text}"
    given = {"booked": invariant.Hidden(booked)}
    agent = invariant.simple(model)
    result = invariant.run_sync(CONTRACT, agent, goal, output=Invoice, given=given)
    return result.output if result else None


if __name__ == "__main__":
    paper = '{"item": "paper", "amount": 19.90}'
    postage = '{"item": "postage", "amount": 0.10}'
    reply = '{"issued": "2026-03-02", "lines": [%s]}'
    replies = iter([reply % paper, reply % f"{paper}, {postage}"])
    scan = "2 March 2026. Paper 19.90, postage 0.10."
    print(repr(extract(lambda _: next(replies), scan, Decimal("20.00"))))
