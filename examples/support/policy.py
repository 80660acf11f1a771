"""The agent's tools, and the rules on them. Every framework gets these same functions."""

from typing import Any

import shop

import liminate_invariant as invariant

guard = invariant.Guard(store=invariant.Store("support.db"))


@guard.tool(failed_if=lambda order: "error" in order, repeatable=True)
def get_order(order_id: str) -> dict[str, Any]:
    """Look up an order's item, status and total in dollars."""
    return shop.find_order(order_id)


@guard.tool(
    """
    require status of order is "delivered"
    require amount is above 0
    """,
    facts=lambda order_id: {"order": shop.find_order(order_id)},
    limits=[invariant.Limit(total="amount", at_most="total of order", per="order_id", scope="all")],
    says=["refund"],
    approve_if="amount is above 50",
)
def refund(order_id: str, amount: float) -> dict[str, Any]:
    """Refund an amount in dollars for an order."""
    shop.pay(order_id, amount)
    return {"order_id": order_id, "refunded": amount}
