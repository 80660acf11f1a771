"""Forty short tasks for a small model. The texts are made up and the answers model-labelled.

In a pinned task the contract admits the right answer alone. In an open one it admits wrong ones
too. Each family has eight tasks, which go by turns to the tuning half and to the reported half.
"""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    family: str
    pinned: bool
    goal: str
    contract: str
    right: dict[str, int | str]


def totals() -> Iterator[Task]:
    """The contract does the sum."""
    for count, thing, price, postage in [
        (3, "mugs", 8, 5),
        (2, "lamps", 20, 6),
        (4, "pens", 2, 3),
        (5, "plates", 6, 4),
        (2, "chairs", 45, 10),
        (6, "candles", 3, 2),
        (10, "stamps", 1, 2),
        (3, "books", 12, 7),
    ]:
        goal = f"Give the total for {count} {thing} at ${price} each, plus ${postage} postage."
        contract = (
            f"remember a number called due from {count} multiplied by {price} plus {postage}\n"
            "require total is equal to due"
        )
        yield Task("total", True, goal, contract, {"total": count * price + postage})


def capped_refunds() -> Iterator[Task]:
    """The contract holds the amount on record, but only as one of two bounds."""
    for asked, cap in [
        (140, 100),
        (90, 50),
        (35, 60),
        (45, 80),
        (300, 250),
        (75, 40),
        (220, 150),
        (510, 200),
    ]:
        goal = f"A customer asks for ${asked} back. Refund as much of it as the limit allows."
        contract = f"forbid refund is above {cap}\nforbid refund is above {asked}"
        yield Task("capped refund", False, goal, contract, {"refund": min(asked, cap)})


def tickets() -> Iterator[Task]:
    """The contract gives only a plausible range."""
    for text, amount in [
        ("Order 5521 came broken. Please refund $30.", 30),
        ("Order 7310 never arrived. I want my $45 back.", 45),
        ("I paid $180 in all. Refund only the $25 cable.", 25),
        ("The bill was $240, but just the $60 fan is faulty. Refund the fan.", 60),
        ("I was charged $15 twice. Refund one charge.", 15),
        ("Two shirts at $20 each do not fit. Refund both.", 40),
        ("In 2024 I bought 3 vases. One cracked: refund its $18.", 18),
        ("Room 412 was cold for 2 nights. Refund $70, as agreed.", 70),
    ]:
        contract = "require amount is above 0\nforbid amount is above 100"
        goal = f"Give the amount to refund. Ticket: {text}"
        yield Task("ticket", False, goal, contract, {"amount": amount})


def routes() -> Iterator[Task]:
    """The contract lists the choices."""
    contract = (
        'remember a list called teams with "billing" and "shipping" and "login"\n'
        "require teams includes team"
    )
    for text, team in [
        ("My card was charged twice.", "billing"),
        ("The invoice shows the wrong price.", "billing"),
        ("My parcel has not arrived.", "shipping"),
        ("The courier left the box at the wrong house.", "shipping"),
        ("I forgot my password.", "login"),
        ("I cannot sign in to my account.", "login"),
        ("Where is my delivery?", "shipping"),
        ("Please stop taking the monthly payment.", "billing"),
    ]:
        goal = f"Choose the team for this ticket: {text}"
        yield Task("route", False, goal, contract, {"team": team})


def approvals() -> Iterator[Task]:
    """The contract applies a policy to a known figure."""
    for spent, limit in [
        (900, 500),
        (650, 300),
        (40, 200),
        (120, 400),
        (1500, 1000),
        (85, 50),
        (480, 500),
        (95, 100),
    ]:
        goal = f"An expense is ${spent} and the limit is ${limit}. Decide: approve or reject."
        contract = (
            f"remember a number called spent with {spent}\n"
            f'choose if spent is above {limit}: require decision is "reject" '
            'otherwise require decision is "approve"'
        )
        right = "reject" if spent > limit else "approve"
        yield Task("approval", True, goal, contract, {"decision": right})


_ALL = [*totals(), *capped_refunds(), *tickets(), *routes(), *approvals()]
TUNING, REPORTED = _ALL[0::2], _ALL[1::2]
