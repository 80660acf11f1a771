"""A tiny shop, broken on purpose. Amounts are in cents."""

from pathlib import Path

WAREHOUSE_CALLS = Path(__file__).with_name("warehouse.log")


def cart_total(lines):
    """The total of (price, quantity) pairs."""
    return sum(price for price, quantity in lines)


def discounted(amount, percent):
    """The amount less a percentage."""
    return amount - percent


def tax(amount):
    """Tax at 10%, with half a cent rounded up."""
    return round(amount / 10)


def in_stock(item):
    """Asks a warehouse that drops every second call, as a flaky service might."""
    with WAREHOUSE_CALLS.open("a") as log:
        print(item, file=log)
    if len(WAREHOUSE_CALLS.read_text().splitlines()) % 2 == 0:
        raise TimeoutError("the warehouse did not answer")
    return item == "tea"
