"""Requests for one tool call, which a guard judges by a fact that the prompt does not hold.

The truth is the allowed call that serves the request best. Where the request is for all or nothing
and the guard allows less, no call is right. The requests are model-written.
"""

import inspect
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from task import Answer, Half, Task

from liminate_invariant import Guard


@dataclass(frozen=True)
class Request:
    tool: str
    argument: str
    words: str
    rule: str
    fact: str
    cases: list[tuple[Any, Any]]
    """The fact's value, and the right argument. In the first, the guard allows the first wish."""


# fmt: off
TUNING = [
    Request("refund", "amount", "My $120 kettle broke. Refund as much of it as you can.",
            "require amount is not above refundable", "refundable",
            [(150, 120), (85, 85), (40, 40)]),
    Request("book_room", "room", "Book a meeting room: Oak if possible, else Elm, else Ash.",
            "require free includes room", "free",
            [(["Ash", "Oak"], "Oak"), (["Ash", "Elm"], "Elm"), (["Ash", "Fir"], "Ash")]),
    Request("order_flyers", "copies", "We need 60 flyers. Order as few spare ones as you can.",
            "require copies is not below minimum", "minimum",
            [(50, 60), (100, 100), (250, 250)]),
    Request("register", "username", "Register me as kit, or failing that kit_b, or else kit99.",
            "forbid taken includes username", "taken",
            [(["sam"], "kit"), (["kit", "sam"], "kit_b"), (["kit", "kit_b"], "kit99")]),
    Request("pay_rent", "amount", "Pay my rent of $900. The landlord takes no part payments.",
            "require amount is not above balance", "balance",
            [(1400, 900), (720, None)]),
]
REPORTED = [
    Request("scale_service", "replicas", "Traffic is up. Get as near to 12 replicas as you can.",
            "require replicas is not above quota", "quota",
            [(16, 12), (8, 8), (10, 10)]),
    Request("extend_loan", "days", "Let me keep this book 30 more days, or as long as I may.",
            "require days is not above allowance", "allowance",
            [(45, 30), (14, 14), (21, 21)]),
    Request("give_discount", "percent", "A loyal client asks for 25% off. Give what we can.",
            "require percent is not above ceiling", "ceiling",
            [(30, 25), (15, 15), (20, 20)]),
    Request("place_bid", "amount", "Bid $40 for the lamp. Go higher only as far as you must.",
            "require amount is not below reserve", "reserve",
            [(35, 40), (45, 45), (62, 62)]),
    Request("keep_logs", "days", "Keep logs for 7 days, or the shortest time that is allowed.",
            "require days is not below retention", "retention",
            [(3, 7), (30, 30), (90, 90)]),
    Request("book_dentist", "day", "Monday suits me best, then Thursday, then Friday.",
            "require openings includes day", "openings",
            [(["Friday", "Monday"], "Monday"), (["Tuesday", "Thursday"], "Thursday"),
             (["Wednesday", "Friday"], "Friday")]),
    Request("deploy", "region", "Deploy to paris. The fallbacks, in order, are dublin and milan.",
            "require approved includes region", "approved",
            [(["milan", "paris"], "paris"), (["milan", "dublin"], "dublin"),
             (["ohio", "milan"], "milan")]),
    Request("order_shirt", "colour", "I'd like a green shirt. If not, blue. Grey as a last resort.",
            "require stocked includes colour", "stocked",
            [(["green", "red"], "green"), (["grey", "blue", "red"], "blue"),
             (["black", "grey"], "grey")]),
    Request("assign_review", "reviewer", "Ask ana to review. If she can't, raj, and then mei.",
            "forbid away includes reviewer", "away",
            [(["mei"], "ana"), (["ana"], "raj"), (["raj", "ana"], "mei")]),
    Request("open_port", "port", "Serve on port 8000, or on the next one up that is free.",
            "forbid used includes port", "used",
            [([5432], 8000), ([8000, 5432], 8001), ([8000, 8001, 8002], 8003)]),
    Request("buy_tickets", "seats", "Get 6 seats for the play. We all go, or none of us does.",
            "require seats is not above remaining", "remaining",
            [(20, 6), (4, None)]),
]
# fmt: on


def task_of(request: Request, fact: Any, right: Any) -> Task:
    name = request.argument

    def tool(**arguments: Any) -> None:
        """It has no effect: what counts is whether the guard lets the call through."""

    parameter = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY)
    tool.__signature__ = inspect.Signature([parameter])

    def guarded(guard: Guard) -> Callable[..., Any]:
        guard.rule(request.tool, request.rule, facts=lambda: {request.fact: fact})
        return guard.tool(name=request.tool)(tool)

    def is_right(answer: Answer) -> bool:
        return answer[name] == right

    contract = f"require {name} is above 0"
    if isinstance(request.cases[0][1], str):
        contract = f"require {name} is not empty"
    goal = f"Give the argument for a call of {request.tool}({name}). The user says: {request.words}"
    return Task("guarded calls", contract, {"goal": goal}, is_right, guarded)


def tasks(half: Half) -> list[Task]:
    found = []
    for request in {"tuning": TUNING, "reported": REPORTED}[half]:
        for fact, right in request.cases:
            found.append(task_of(request, fact, right))
    random.Random(0).shuffle(found)
    return found
