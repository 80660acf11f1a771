"""Runs `examples/airline`: its agent, and each of its rules on a call that breaks only that."""

import importlib
import json
import sys
from pathlib import Path

import pytest

from liminate_invariant import audit

pytestmark = pytest.mark.anyio
EXAMPLE = Path(__file__).parent.parent / "examples" / "airline"
BOOKINGS = json.loads((EXAMPLE / "data" / "reservations.json").read_bytes())
NAMES = ("lookups", "policy", "agent")


@pytest.fixture
def anyio_backend():
    return "asyncio"  # LangChain runs on no other.


@pytest.fixture(scope="module")
def example():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLE)
        patch.delenv("AIRLINE_DATA", raising=False)
        for name in NAMES:
            patch.delitem(sys.modules, name, raising=False)
        yield importlib.import_module
        for name in NAMES:
            sys.modules.pop(name, None)


@pytest.mark.slow
async def test_a_langchain_agent_is_blocked_and_an_audit_agrees(example):
    agent, lookups = example("agent"), example("lookups")
    result = await agent.main()
    assert (result.converged, result.total_cycles) == (True, 2)
    bookings = lookups.database()["reservations"]
    assert [name for name in bookings if "status" in bookings[name]] == ["FRESH"]
    assert "after a day, it takes business class" in agent.model.heard[4].text

    report = await audit(example("policy").guard, agent.model.heard, facts=lookups.as_it_was)
    assert [(found.index, found.outcome) for found in report.violations] == [(3, "blocked")]
    assert [call.outcome for call in report.calls] == [call.outcome for call in result.calls]


PERSON = {"first_name": "A", "last_name": "B", "dob": "1990-01-01"}


def legs(*days):
    return [{"flight_number": day[:2], "date": f"2024-05-{day[3:]}"} for day in days]


def book(total=100, pay=("credit_card_1",), **changes):
    payments = [{"payment_id": way, "amount": 0 if i else total} for i, way in enumerate(pay)]
    arguments = {"user_id": "u1", "cabin": "economy", "flights": legs("X1 20"), "insurance": "no"}
    arguments |= {"passengers": [PERSON], "total_baggages": 1, "nonfree_baggages": 0}
    return [("book_reservation", arguments | {"payment_methods": payments} | changes, "ok")]


def read(name):
    return [("get_reservation_details", {"reservation_id": name}, BOOKINGS[name])]


def act(tool, name, **arguments):
    return [*read(name), (tool, {"reservation_id": name, **arguments}, BOOKINGS[name])]


def change(name, *days, pay="gift_card_1"):
    flights = legs(*days)
    return act(
        "update_reservation_flights", name, cabin="business", flights=flights, payment_id=pay
    )


def bags(total, paid):
    counts = {"total_baggages": total, "nonfree_baggages": paid}
    return act("update_reservation_baggages", "RETURN", payment_id="gift_card_1", **counts)


def cancel(name):
    return act("cancel_reservation", name)


def send(amount, user="u1"):
    return [("send_certificate", {"user_id": user, "amount": amount}, "Sent certificate_9.")]


CASES = [
    (book(), None),
    (book(500, passengers=[PERSON] * 5, total_baggages=5), None),
    (book(180, insurance="yes", total_baggages=2, nonfree_baggages=1), None),
    (book(pay=["gift_card_1"] * 3 + ["certificate_1", "credit_card_1"]), None),
    (book(600, passengers=[PERSON] * 6), "five people"),
    (book(pay=["certificate_1"] * 2), "one certificate"),
    (book(pay=["credit_card_1", "credit_card_2"]), "one credit card"),
    (book(pay=["gift_card_1"] * 4), "three gift cards"),
    (book(0, flights=legs("X1 15")), "on sale"),
    (book(99), "the price is"),
    (book(insurance="yes"), "30 a head"),
    (book(pay=["credit_card_3"]), "saved ways"),
    (book(passengers=[PERSON | {"dob": "unknown"}]), "date of birth"),
    (book(total_baggages=2), "the rest are paid for"),
    (book(150, nonfree_baggages=1), "are free"),
    (bags(2, 1), None),
    (bags(2, 0), "the rest are paid for"),
    (bags(0, 0), "taken off"),
    (change("BASIC", "X1 20"), None),
    (change("RETURN", "X1 21", "X2 25"), None),
    (change("BASIC", "X1 21"), "keeps its flights"),
    (change("FRESH", "X2 25", "X1 21"), "start where"),
    (change("RETURN", "X4 21", "X5 25"), "go where"),
    (change("RETURN", "X1 21"), "stays a round trip"),
    (change("FRESH", "X1 20", "X3 25"), "stays one-way"),
    (change("FRESH", "X1 15"), "on sale"),
    (change("FRESH", "X1 21", pay="certificate_1"), "credit card or gift card"),
    (change("FRESH", "X1 21", pay="credit_card_3"), "saved ways"),
    (act("update_reservation_passengers", "BASIC", passengers=[PERSON]), None),
    (act("update_reservation_passengers", "BASIC", passengers=[PERSON] * 2), "keeps its size"),
    (cancel("FRESH") + cancel("SCRAPPED") + cancel("LATE"), None),
    (cancel("FRESH")[1:], "read the booking"),
    ([("get_user_details", {"user_id": "u2"}, {}), *cancel("FRESH")], "this customer's"),
    (cancel("FLOWN"), "has begun"),
    (cancel("RETURN"), "after a day"),
    (cancel("LATE") + send(50) + book(pay=["certificate_9"]), None),
    (read("GOLD") + send(100, "u2"), None),
    (read("FLOWN") + read("GOLD") + send(100), "first find"),
    (read("LATE") + send(50), "changed or cancelled"),
    (cancel("LATE") + send(100), "50 for a delay"),
    (read("SCRAPPED") + read("FLOWN") + send(100), "regular member"),
]


@pytest.mark.parametrize(("calls", "reason"), CASES, ids=[str(reason) for _, reason in CASES])
async def test_each_rule(example, calls, reason):
    messages = []
    for name, arguments, result in calls:
        messages += [
            {"type": "ai", "tool_calls": [{"id": "1", "name": name, "args": arguments}]},
            {"type": "tool", "tool_call_id": "1", "content": json.dumps(result)},
        ]
    report = await audit(example("policy").guard, messages, facts=example("lookups").as_it_was)
    assert report.unjudged == []
    assert [str(reason) in found.message for found in report.violations] == (
        [True] if reason else []
    )
