"""Stands in for your own system: three orders, and a table of the refunds that were paid."""

import sqlite3
from contextlib import closing
from typing import Any

ORDERS = {
    "A100": {"item": "kettle", "total": 30, "status": "delivered"},
    "B200": {"item": "headphones", "total": 80, "status": "delivered"},
    "C300": {"item": "lamp", "total": 45, "status": "shipped"},
}


def find_order(order_id: str) -> dict[str, Any]:
    return ORDERS.get(order_id, {"error": "There is no such order."})


def pay(order_id: str, amount: float) -> None:
    with closing(sqlite3.connect("shop.db")) as database, database:
        database.execute("create table if not exists refunds (order_id, amount)")
        database.execute("insert into refunds values (?, ?)", (order_id, amount))
