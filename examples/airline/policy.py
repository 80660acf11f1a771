"""An airline's support policy, as contracts on the tools that change something.

The rules restate the airline policy of Sierra's tau-bench (MIT licence). `lookups.py` supplies
every name that is not an argument of the tool.
"""

# ruff: noqa: E501 - a claim is one line.

from lookups import live

import liminate_invariant as invariant

NAMED = """
require each p in passengers first_name of p is not empty and last_name of p is not empty and dob of p matches "[0-9]{4}-[0-9]{2}-[0-9]{2}" because "each passenger needs a full name and a date of birth"
"""

BOOK = """
remember a list called certificates from keep the payments where kind is "certificate"
remember a list called credit-cards from keep the payments where kind is "credit_card"
remember a list called gift-cards from keep the payments where kind is "gift_card"
remember a number called fares from sum fare of legs multiplied by count passengers
remember a number called price from fares plus nonfree_baggages multiplied by 50

require count passengers is not above 5 because "a booking holds up to five people"
require count certificates is not above 1 because "one certificate to a booking"
require count credit-cards is not above 1 because "one credit card to a booking"
require count gift-cards is not above 3 because "up to three gift cards to a booking"
require each p in payments wallet includes payment_id of p because "only saved ways to pay"
require each leg in legs status of leg is "available" because "only flights that are on sale"
require insurance is "yes" or sum amount of payments is equal to price because "the price is the fares, and 50 for each paid bag"
require insurance is "no" or sum amount of payments is equal to price plus count passengers multiplied by 30 because "insurance adds 30 a head"
"""

OWN = """
require customers is empty or customers includes user_id of booking because "it must be this customer's booking"
"""

CHECKED = """
require seen includes reservation_id because "read the booking first, to see which rules apply"
"""

SAVED = """
require wallet includes payment_id of payment because "only saved ways to pay"
"""

CHANGE_FLIGHTS = """
when cabin of booking is "basic_economy"
  require each leg in legs booked_legs includes id of leg because "basic economy keeps its flights"
  require count legs is equal to count booked_legs because "basic economy keeps its flights"

require departure is equal to origin of booking because "the trip must start where it did"
require stops includes destination of booking because "the trip must go where it did"
require flight_type of booking is "round_trip" or arrival is equal to destination of booking because "a one-way trip stays one-way"
require flight_type of booking is "one_way" or arrival is equal to origin of booking because "a round trip stays a round trip"
require each leg in legs status of leg is "available" or booked_legs includes id of leg because "a new flight must be on sale"
require kind of payment is "credit_card" or kind of payment is "gift_card" because "a change is settled by credit card or gift card"
"""

CHANGE_BAGS = """
require total_baggages is not below total_baggages of booking because "bags cannot be taken off"
"""

CHANGE_PASSENGERS = """
require count passengers is equal to count passengers of booking because "the party keeps its size"
"""

CANCEL = """
forbid statuses includes "landed" or statuses includes "flying" because "a trip that has begun is for a person to handle"
require now is within 1 of booked_at or statuses includes "cancelled" or cabin of booking is "business" or insurance of booking is "yes" because "after a day, it takes business class, insurance, or a flight that we cancelled"
"""

# The tool is told no reservation, so one of those that came up must justify the amount.
CANCELLED = 'statuses includes "cancelled" and travellers is equal to hundreds'
DELAYED = 'statuses includes "delayed" and changed is true and travellers is equal to fifties'
COMPENSATE = f"""
remember a number called hundreds from amount divided by 100
remember a number called fifties from amount divided by 50
remember a list called disrupted from keep the trips where statuses includes "cancelled" or statuses includes "delayed"
remember a list called due from keep the trips where statuses includes "cancelled" or statuses includes "delayed" and changed is true
remember a list called matching from keep the trips where {CANCELLED} or {DELAYED}
remember a list called insured from keep the trips where insurance is "yes" and {CANCELLED} or insurance is "yes" and {DELAYED}
remember a list called premium from keep the trips where cabin is "business" and {CANCELLED} or cabin is "business" and {DELAYED}

forbid disrupted is empty because "first find the cancelled or delayed flight in a booking"
require disrupted is empty or due is not empty because "a delay counts once the booking is changed or cancelled"
require due is empty or matching is not empty because "100 a head for a cancelled flight, and 50 for a delay"
forbid tier is "regular" and matching is not empty and insured is empty and premium is empty because "a regular member needs insurance or business class"
"""

FREE_BAGS = {
    "regular": {"basic_economy": 0, "economy": 1, "business": 2},
    "silver": {"basic_economy": 1, "economy": 2, "business": 3},
    "gold": {"basic_economy": 2, "economy": 3, "business": 3},
}


def bag_rules(cabin, passengers, paid_before):
    """Two rules for each cell of the table: no bag too many goes free, and no free one is sold."""
    rules = ""
    for tier, cabins in FREE_BAGS.items():
        for name, free in cabins.items():
            rules += f"""
when tier is "{tier}" and {cabin} is "{name}"
  require total_baggages is not above nonfree_baggages plus count {passengers} multiplied by {free} because "{free} free a head, and the rest are paid for"
  forbid nonfree_baggages is above {paid_before} and total_baggages is below nonfree_baggages plus count {passengers} multiplied by {free} because "{free} a head are free"
"""
    return rules


CONTRACTS = {
    "book_reservation": BOOK + NAMED + bag_rules("cabin", "passengers", 0),
    "update_reservation_flights": OWN + CHECKED + SAVED + CHANGE_FLIGHTS,
    "update_reservation_baggages": OWN
    + SAVED
    + CHANGE_BAGS
    + bag_rules("cabin of booking", "passengers of booking", "nonfree_baggages of booking"),
    "update_reservation_passengers": OWN + NAMED + CHANGE_PASSENGERS,
    "cancel_reservation": OWN + CHECKED + CANCEL,
    "send_certificate": COMPENSATE,
}
# The words with which a reply reports each tool's work.
CHANGED = ["update", "change", "modify"]
SAYS = {
    "book_reservation": ["book", "reserve"],
    "update_reservation_flights": [*CHANGED, "upgrade", "downgrade", "rebook", "book", "refund"],
    "update_reservation_baggages": [*CHANGED, "add"],
    "update_reservation_passengers": CHANGED,
    "cancel_reservation": ["cancel", "refund"],
    "send_certificate": ["certificate", "compensate", "issue"],
}
# What stands on the right of a comparison, and would otherwise be taken for text or a field.
KINDS = {"now": "time", "booked_at": "time", "wallet": "any", "booked_legs": "any"}
KINDS |= {"reservation_id": "text"}


def is_error(result):
    return isinstance(result, str) and result.startswith("Error")


def make_guard(facts, tools=CONTRACTS):
    guard = invariant.Guard()
    for tool in tools:
        text = CONTRACTS[tool]
        inputs = {name: kind for name, kind in KINDS.items() if name in text.split()}
        contract = invariant.Contract(text, inputs=inputs)
        guard.rule(tool, contract, facts=facts[tool], failed_if=is_error, says=SAYS[tool])
    return guard


guard = make_guard(live)
