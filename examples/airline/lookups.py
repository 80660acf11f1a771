"""Looks up what the contracts in `policy.py` read. Nothing here decides anything."""

import json
import os
import re
from collections import ChainMap
from functools import cache
from pathlib import Path

NOW = "2024-05-15T15:00:00"  # The policy's clock stands still.
ZONE = "-05:00"


@cache
def load(folder):
    """The tables of a folder that is laid out as tau-bench's is."""
    names = ("users", "reservations", "flights")
    return {name: json.loads(Path(folder, f"{name}.json").read_bytes()) for name in names}


def as_recorded(start, calls):
    """The tables as they stood at the start, with what the recorded calls have changed since."""
    returned = {booking["reservation_id"]: booking for _, booking in bookings_in(calls)}
    users = ChainMap({}, start["users"])
    for call in calls:
        if call.tool == "send_certificate" and call.outcome == "succeeded":
            user = users[call.arguments["user_id"]]
            sent = dict.fromkeys(re.findall(r"certificate_\d+", call.result))
            users[call.arguments["user_id"]] = user | {
                "payment_methods": user["payment_methods"] | sent
            }
    return start | {"users": users, "reservations": ChainMap(returned, start["reservations"])}


def bookings_in(calls):
    for call in calls:
        if isinstance(call.result, dict) and "reservation_id" in call.result:
            yield call.tool, call.result


def found_user(call):
    return call.tool == "get_user_details" and isinstance(call.result, dict)


def leg_of(tables, leg, cabin):
    flight = tables["flights"][leg["flight_number"]]
    day = flight["dates"].get(leg["date"], {"status": "not scheduled"})
    return {
        "id": f"{leg['flight_number']} on {leg['date']}",
        "origin": flight["origin"],
        "destination": flight["destination"],
        "status": day["status"],
        "fare": day.get("prices", {}).get(cabin, 0),
    }


def route_of(tables, flights, cabin):
    legs = [leg_of(tables, leg, cabin) for leg in flights]
    stops = [leg["destination"] for leg in legs]
    return {"legs": legs, "departure": legs[0]["origin"], "stops": stops, "arrival": stops[-1]}


def user_of(tables, user_id):
    user = tables["users"][user_id]
    return {"tier": user["membership"], "wallet": list(user["payment_methods"])}


def kind_of(payment_id):
    return payment_id.rpartition("_")[0]  # As in gift_card_123.


def booking_of(tables, reservation_id, calls):
    booking = tables["reservations"][reservation_id]
    legs = [leg_of(tables, leg, booking["cabin"]) for leg in booking["flights"]]
    return user_of(tables, booking["user_id"]) | {
        "booking": booking,
        "booked_legs": [leg["id"] for leg in legs],
        "statuses": [leg["status"] for leg in legs],
        "booked_at": booking["created_at"] + ZONE,
        "now": NOW + ZONE,
        "seen": [seen["reservation_id"] for _, seen in bookings_in(calls)],
        "customers": [call.arguments.get("user_id") for call in calls if found_user(call)],
    }


def trips_of(tables, user_id, calls):
    """The user's reservations that came up, each in every state in which it was returned."""
    changing = ("cancel_reservation", "update_reservation_flights")
    bookings = list(bookings_in(calls))
    changed = {booking["reservation_id"] for tool, booking in bookings if tool in changing}
    trips = []
    for _, booking in bookings:
        if booking["user_id"] != user_id:
            continue
        trip = {
            "cabin": booking["cabin"],
            "insurance": booking["insurance"],
            "travellers": len(booking["passengers"]),
            "statuses": [leg_of(tables, leg, None)["status"] for leg in booking["flights"]],
            "changed": booking["reservation_id"] in changed,
        }
        trips.append(trip)
    return trips


def lookups(tables):
    """Each tool's facts function. `tables(calls)` gives the database at the time of a call."""

    def book(user_id, cabin, flights, payment_methods, calls):
        now = tables(calls)
        payments = [pay | {"kind": kind_of(pay["payment_id"])} for pay in payment_methods]
        return user_of(now, user_id) | route_of(now, flights, cabin) | {"payments": payments}

    def existing(reservation_id, calls):
        return booking_of(tables(calls), reservation_id, calls)

    def paid(reservation_id, payment_id, calls):
        payment = {"payment_id": payment_id, "kind": kind_of(payment_id)}
        return existing(reservation_id, calls) | {"payment": payment}

    def change(reservation_id, cabin, flights, payment_id, calls):
        return paid(reservation_id, payment_id, calls) | route_of(tables(calls), flights, cabin)

    def compensate(user_id, calls):
        now = tables(calls)
        return user_of(now, user_id) | {"trips": trips_of(now, user_id, calls)}

    return {
        "book_reservation": book,
        "update_reservation_flights": change,
        "update_reservation_baggages": paid,
        "update_reservation_passengers": existing,
        "cancel_reservation": existing,
        "send_certificate": compensate,
    }


def database():
    return load(os.environ.get("AIRLINE_DATA") or Path(__file__).with_name("data"))


live = lookups(lambda calls: database())
as_it_was = lookups(lambda calls: as_recorded(database(), calls))
