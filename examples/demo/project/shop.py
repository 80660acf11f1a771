"""A tiny shop, broken on purpose. Amounts are in cents."""


def cart_total(lines):
    """The total of (price, quantity) pairs."""
    return sum(price * quantity for price, quantity in lines)


def discounted(amount, percent):
    """The amount less a percentage."""
    return amount - percent
