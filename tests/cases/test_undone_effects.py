"""A recorded result does not stand in for a call that a later one may have undone."""

import functools

import pytest

import liminate_invariant as invariant
from liminate_coverage import Bound, Edge, Graph, Node
from liminate_invariant import EffectBlocked, Guard

CONTRACT = "forbid count book-calls is above 2\nrequire done is true"
CHECKED = {"failed_if": lambda result: result == "no"}


class Airline:
    """Each turn of its agent is a text that names the steps to take."""

    def __init__(self, cancel_rule=CHECKED, ticket=None, cancelled=("12A",), book_rule=None):
        self.guard, self.ran, self.blocked = Guard(), [], []
        self.steps = {}
        self.add("book", book_rule or {}, ("12A",), ticket)
        self.add("cancel", cancel_rule, cancelled)
        self.add("look", {}, ("12A",))
        self.add("upgrade", CHECKED, ("30C",))

    def add(self, name, rule, arguments, result=None):
        def tool(*about, notify=True):
            self.ran.append(name)
            return result

        guarded = self.guard.tool(name=name, **rule)(tool)
        self.steps[name] = lambda: guarded(*arguments)

    def take(self, steps):
        for step in steps.split():
            try:
                self.steps[step]()
            except EffectBlocked as blocked:
                self.blocked.append(str(blocked))

    def agent(self, *turns):
        def agent(task):
            self.take(turns[task.cycle - 1])
            return {"done": task.cycle > 1}

        return agent

    def run(self, *turns, **options):
        agent = self.agent(*turns)
        return invariant.run_sync(
            CONTRACT, agent, guard=self.guard, max_cycles=len(turns), **options
        )


@pytest.mark.parametrize("cancel_rule", [CHECKED, {}, {"repeatable": True}])
@pytest.mark.parametrize(
    "turns",
    [
        ("book", "cancel book"),
        ("book", "cancel book book"),
        ("book cancel", "book"),
        ("book cancel", "cancel book"),
        ("book", "cancel book", "cancel book"),
        ("book", "cancel book", "book"),
    ],
)
def test_a_call_that_may_have_been_undone_neither_runs_again_nor_converges(turns, cancel_rule):
    airline = Airline(cancel_rule)
    result = airline.run(*turns)
    assert (result.converged, airline.ran.count("book")) == (False, 1)
    assert "cancel" in result.effect_failures[-1]["message"]


@pytest.mark.parametrize(
    ("ticket", "cancelled"),
    [
        (None, ("12a",)),
        (None, ([{"seat": "12A"}],)),
        (None, ()),
        ({"ticket": {"id": 7}}, ("7",)),
        ("Booked, as ticket BK-7.", ("BK-7",)),
    ],
)
def test_a_later_call_may_name_the_thing_in_another_way(ticket, cancelled):
    airline = Airline(ticket=ticket, cancelled=cancelled)
    assert not airline.run("book", "cancel book")
    assert (airline.ran, len(airline.blocked)) == (["book", "cancel"], 1)


@pytest.mark.parametrize(
    ("turns", "ran"),
    [
        (("book cancel", "book cancel"), "book cancel"),
        (("book cancel book", "book cancel book"), "book cancel book"),
        (("book cancel", "book cancel book"), "book cancel book"),
        (("book", "book cancel"), "book cancel"),
        (("book cancel", "cancel"), "book cancel"),
        (("book", "upgrade book"), "book upgrade"),
        (("book upgrade", "book"), "book upgrade"),
        (("look book", "look book"), "look book look"),
        (("look book look", "book"), "look book look"),
        (("book look", "book look"), "book look look"),
        (("book", "cancel book", ""), "book cancel"),
        (("book cancel", "book", "book cancel"), "book cancel"),
    ],
)
def test_an_agent_that_begins_again_or_does_as_it_is_told_converges(turns, ran):
    airline = Airline()
    result = airline.run(*turns)
    assert (result.converged, result.total_cycles) == (True, len(turns))
    assert airline.ran == ran.split()


def test_a_later_call_that_failed_undid_nothing():
    airline = Airline()
    airline.add("cancel", CHECKED, ("12A",), "no")
    assert airline.run("book", "cancel book")


@pytest.mark.parametrize("cancel_rule", [CHECKED, {}, {"repeatable": True}])
def test_each_of_two_like_later_calls_must_be_repeated(cancel_rule):
    assert not Airline(cancel_rule).run("cancel book cancel", "cancel book")


@pytest.mark.anyio
@pytest.mark.parametrize("mask", [None, ["12A"]])
@pytest.mark.parametrize(
    ("turns", "converges"),
    [
        (("book", "cancel book"), False),
        (("book cancel", "book"), False),
        (("book cancel", "book cancel"), True),
        (("look book", "look book"), True),
    ],
)
async def test_the_same_holds_after_a_resume(turns, converges, mask):
    before, after = Airline(book_rule=CHECKED), Airline(book_rule=CHECKED)
    contract = "require done is true"
    first = await invariant.run(
        contract, before.agent(*turns), guard=before.guard, max_cycles=1, mask=mask
    )
    result = await invariant.resume(
        first.checkpoint, after.agent(*turns), guard=after.guard, more_cycles=1, mask=mask
    )
    assert (result.converged, "book" in after.ran) == (converges, False)


def test_a_team_converges_though_the_later_call_is_another_members():
    airline = Airline()

    def seller(task):
        airline.take("book")
        return {"done": task.cycle > 1}

    def clerk(task):
        airline.take("cancel")
        return {"filed": True}

    members = {"a": invariant.Member(seller, ["done"]), "b": invariant.Member(clerk, ["filed"])}
    contract = f"{CONTRACT}\nrequire filed is true"
    result = invariant.run_sync(contract, invariant.Team(members), guard=airline.guard)
    assert (result.converged, airline.ran) == (True, ["book", "cancel"])


@pytest.mark.parametrize(
    ("tracked", "turns", "converges"),
    [
        ("cancel", ("book cancel", "book cancel"), True),
        ("book", ("book cancel", "book cancel"), True),
        ("book", ("book cancel", "book"), False),
        ("book", ("book", "cancel book"), False),
    ],
)
def test_a_guard_hears_of_a_replay_by_a_tracker_above_it(tracked, turns, converges):
    graph = Graph(
        nodes=[Node(id="agent", type="agent"), Node(id=tracked, type="effect", repeatable=True)],
        edges=[Edge(source="agent", target=tracked, mode=mode) for mode in ("DIRECT", "RETRY")],
    )
    cap = Bound(id="cap", effect=tracked, field="seat", comparison="<=", value=40, scope="single")
    tracker, airline = invariant.CoverageTracker(graph, [cap]), Airline()
    airline.guard, tools = Guard(), {}
    for name in ("book", "cancel"):
        tool = airline.guard.tool(name=name, **CHECKED)(lambda seat: airline.ran.append(seat))
        tools[name] = tracker.effect(name)(tool) if name == tracked else tool
    airline.steps = {name: functools.partial(tool, 12) for name, tool in tools.items()}
    result = airline.run(*turns, coverage=tracker)
    assert (result.converged, result.error, airline.ran) == (converges, None, [12, 12])


def test_a_tool_may_undo_its_own_call():
    guard, states = Guard(), []

    @guard.tool(**CHECKED)
    def set_status(ticket, status):
        states.append(status)

    def agent(task):
        set_status("T1", "open")
        if task.cycle == 1:
            set_status("T1", "closed")
        return {"done": task.cycle > 1}

    result = invariant.run_sync("require done is true", agent, guard=guard, max_cycles=2)
    assert (result.converged, states) == (False, ["open", "closed"])


def verdict_on(contract, *calls):
    """Each call is a tool's name, its arguments, and perhaps its result."""
    guard, results = Guard(), []
    tools = {}
    for name in {call[0] for call in calls}:
        tools[name] = guard.tool(name=name)(lambda **arguments: results.pop())

    def agent(task):
        for name, arguments, *result in calls:
            results.append(result or None)
            tools[name](**arguments)

    return invariant.run_sync(contract, agent, guard=guard, max_cycles=1)


SEAT = {"seat": "12A"}
BOOKED = ("book_flight", {"user_id": "ann"}, "Booked as R-2.")


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (("book", SEAT), ("cancel", {"seat": "12a", "reason": "too dear"})),
        (("book", SEAT), ("cancel", {})),
        (("shop_book", SEAT), ("shop_cancel", SEAT)),
        (BOOKED, ("cancel_reservation", {"user_id": "ann", "reservation_id": "R-2"})),
        (("create_user", {"name": "ann"}, {"id": 7}), ("delete_users", {"ids": [6, 7]})),
        (("refund", {"order_id": "A1"}), ("cancel_refund", {"order_id": "A1"})),
        (("lock", SEAT), ("unlock", SEAT)),
    ],
)
def test_no_claim_rests_on_a_call_that_was_undone(first, later):
    contract = f"require count {first[0]}-calls is above 0"
    result = verdict_on(contract, first, later)
    assert f"a later call of {later[0]} has undone" in result.claims[0].message
    assert (result.converged, invariant.replay(result, contract).converged) == (False, False)
    assert verdict_on(contract, later, first)
    assert verdict_on(contract, first, later, first)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (("book", SEAT), ("pay", SEAT)),
        (("book", SEAT), ("cancel", {"seat": "30C"})),
        (BOOKED, ("cancel_reservation", {"user_id": "ann", "reservation_id": "R-1"})),
        (("refund", {"order_id": "A1"}), ("cancel_order", {"order_id": "A1"})),
        (("cancel_order", {"order_id": "A1"}), ("refund", {"order_id": "A1"})),
        (("create_ticket", {"user_id": "ann"}), ("delete_draft", {"user_id": "ann"})),
    ],
)
def test_other_work_on_the_same_thing_undoes_nothing(first, later):
    assert verdict_on(f"require count {first[0]}-calls is 1", first, later)


def test_an_undoing_excuses_no_call():
    assert not verdict_on("require book-calls is empty", ("book", SEAT), ("cancel", SEAT))


def test_a_contract_that_reads_the_undoing_decides_what_it_means():
    contract = "require count book-calls is 1\nrequire count cancel-calls is 1"
    assert verdict_on(contract, ("book", SEAT), ("cancel", SEAT))


@pytest.mark.parametrize(
    ("cancelled", "converges"),
    [
        ({"booking_id": "B1", "request_id": "zz9"}, False),
        ({"customer_name": "Ada", "booking_id": "B1"}, False),
        ({"booking_id": "B1", "hotel_id": "H1"}, False),
        ({"confirmation_number": "B1", "clerk_id": "c4"}, False),
        ({"booking_id": "B0", "hotel_id": "H1"}, True),
        ({"booking_id": "B1", "hotel_id": "H2"}, True),
        ({"confirmation_number": "B0", "hotel_id": "H1"}, True),
    ],
)
def test_an_unrelated_id_does_not_hide_a_cancellation(cancelled, converges):
    guard = Guard()

    @guard.tool()
    def book(hotel_id, request_id):
        return {"booking_id": "B1"}

    @guard.tool()
    def cancel_booking(**arguments):
        return "Cancelled."

    def agent(task):
        book("H1", "aa1")
        cancel_booking(**cancelled)
        return {}

    contract = "require count book-calls is above 0"
    result = invariant.run_sync(contract, agent, guard=guard, max_cycles=1)
    assert result.converged is converges
