"""Ways in which a call once got past `tracker.effect`."""

import asyncio
import multiprocessing
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

import liminate_invariant as invariant
from liminate_coverage import Bound, Cardinality, Membership, Sequence
from liminate_invariant import CoverageTracker, EffectBlocked, InvariantError

APPROVED = Sequence(id="approved", effect="pay", before="approve", after="pay")


def tracker_of(*invariants):
    nodes = [{"id": name, "type": "effect", "repeatable": True} for name in ("pay", "approve")]
    edges = [{"from": "agent", "to": node["id"], "mode": "DIRECT"} for node in nodes]
    graph = {"nodes": [{"id": "agent", "type": "agent"}, *nodes], "edges": edges}
    return CoverageTracker(graph, invariants)


def runs(tool, *args, **kwargs):
    try:
        tool(*args, **kwargs)
    except EffectBlocked:
        return False
    return True


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_cannot_spend_its_copy_of_the_ledger():
    tracker = tracker_of(
        Bound(id="c", effect="pay", field="amount", comparison="<=", value=100, scope="cumulative")
    )
    fork = multiprocessing.get_context("fork")
    said = fork.SimpleQueue()
    pay = tracker.effect("pay")(lambda amount: said.put(amount))

    def in_child():
        try:
            pay(90)
        except InvariantError as error:
            said.put(str(error))

    def agent(task):
        child = fork.Process(target=in_child)
        child.start()
        child.join()
        pay(90)
        return {"done": 1}

    invariant.run_sync("require done is 1", agent, coverage=tracker)
    assert "forked process" in said.get()
    assert (said.get(), said.empty()) == (90, True)


@pytest.mark.parametrize("saved", [False, True])
def test_a_contracts_count_limits_the_list_and_not_the_calls(saved, tmp_path):
    contract = "remember a number called n from count passengers\nrequire n is not above 5"
    tracker = CoverageTracker.from_contract(contract, "book")
    if saved:
        tracker.save(tmp_path / "t.json")
        tracker = CoverageTracker.load(tmp_path / "t.json")
    book = tracker.effect("book")(lambda passengers: None)
    with tracker.scope():
        assert [runs(book, ["x"] * 5) for _ in range(7)] == [True] * 7
        assert not any(runs(book, bad) for bad in (["x"] * 6, ("x",) * 9, "xx", None, iter("x")))
    assert {e.condition for e in tracker.request().evidence} == {"N", "N_PLUS_1"}


def test_a_declared_cardinality_holds_for_the_list_that_it_names_too():
    tracker = tracker_of(Cardinality(id="few", effect="pay", field="payees", value=2))
    pay = tracker.effect("pay")(lambda payees: None)
    with tracker.scope():
        assert [runs(pay, ["x"] * n) for n in (3, 2, 1, 1)] == [False, True, True, False]


@pytest.mark.parametrize("comparison", ["IN", "NOT_IN"])
@pytest.mark.parametrize(
    "near",
    ["Café", "CAFÉ.", "cafe\u0301", "ca\u200bfé", "\ufeffcafé", "\uff43afé", "café\ufe0f", "café."],
)
def test_a_near_miss_is_blocked_and_told_the_spelling(comparison, near):
    rule = Membership(id="m", effect="pay", field="to", comparison=comparison, values=["café"])
    tracker = tracker_of(rule)
    pay = tracker.effect("pay")(lambda to: None)
    with tracker.scope():
        assert runs(pay, "café" if comparison == "IN" else "cafés")
        with pytest.raises(EffectBlocked, match='spelled "café"'):
            pay(near)


@pytest.mark.parametrize(
    ("finish", "paid"),
    [
        (lambda future: None, False),
        (Future.cancel, False),
        (lambda future: future.set_exception(OSError()), False),
        (lambda future: future.set_result(Future()), False),
        (lambda future: future.set_result(True), True),
    ],
)
def test_a_future_satisfies_a_sequence_only_once_it_has_succeeded(finish, paid):
    tracker = tracker_of(APPROVED)
    approve, pay = tracker.effect("approve")(lambda: Future()), tracker.effect("pay")(lambda: 1)
    with tracker.scope():
        future = approve()
        assert not runs(pay)
        finish(future)
        assert runs(pay) is paid


@pytest.mark.parametrize("works", [True, False])
def test_so_does_a_task(works):
    tracker = tracker_of(APPROVED)
    pay = tracker.effect("pay")(lambda: 1)

    async def ask():
        return 1 / works

    @tracker.effect("approve")
    async def approve():
        return asyncio.create_task(ask())

    async def main():
        with tracker.scope():
            task = await approve()
            assert not runs(pay)
            await asyncio.wait([task])
            assert runs(pay) is works

    asyncio.run(main())


@pytest.mark.parametrize("works", [True, False])
def test_a_failed_future_does_not_reach_a_lower_bound(works):
    tracker = tracker_of(
        Bound(id="f", effect="pay", field="amount", comparison=">=", value=5, scope="cumulative")
    )
    with ThreadPoolExecutor() as pool:
        pay = tracker.effect("pay")(lambda amount: pool.submit(lambda: 1 / works))
        agent = lambda task: {"done": 1, "error": repr(pay(5).exception())}  # noqa: E731
        assert invariant.run_sync("require done is 1", agent, coverage=tracker).converged is works
