"""Release 0.3.0 kept a tracker's effects as totals, in a run's state and in its store."""

import contextlib
import json
import sqlite3
from pathlib import Path

import anyio
import pytest

import liminate_invariant as invariant
from liminate_coverage import Bound, Cardinality, Sequence
from liminate_invariant._storage.meters import digest

STORED = Path(__file__).parents[1] / "data" / "format-2"
TOTAL = {"effect": "payment", "field": "amount", "scope": "cumulative"}
CAP = Bound(id="cap", comparison="<=", value=100, **TOTAL)
# Paid: 30.5 and 20. Perhaps paid: 9.5. Taken back: 10.
MIXED = {"calls": 4, "sums": {"amount": "50"}, "delivered": {"amount": "101/2"}}


def resume(*given, **options):
    return anyio.run(lambda: invariant.resume(*given, **options))


def old_run(early=(), **totals):
    """It has paid 60 in one call, unless the totals say otherwise."""
    result = json.loads((STORED / "effects.json").read_text("utf-8"))
    state = json.loads(result["resume_state"])
    state["books"]["surfaces"]["payment"].update(totals)
    state["books"]["early"] = list(early)
    result["resume_state"] = json.dumps(state)
    return invariant.InvariantResult.model_validate_json(json.dumps(result))


def go_on(run, rule, amounts, store=None, **options):
    nodes = [{"id": name, "type": "effect", "repeatable": True} for name in ("payment", "ok")]
    edges = [{"from": "agent", "to": "payment", "mode": mode} for mode in ("DIRECT", "RETRY")]
    graph = {"nodes": [{"id": "agent", "type": "agent"}, *nodes], "edges": edges}
    tracker, paid = invariant.CoverageTracker(graph, [rule]), []
    pay = tracker.effect("payment", **options)(lambda amount: paid.append(amount))

    def agent(task):
        for amount in amounts:
            with contextlib.suppress(invariant.EffectBlocked):
                pay(amount)
        return {"receipt": "sent"}

    more = {"coverage": tracker, "store": store, "more_cycles": 1}
    return resume(run.checkpoint, agent, **more), paid


@pytest.mark.parametrize(("allow_negative", "room"), [(False, 40), (True, 50)])
def test_a_cap_counts_all_that_may_have_been_paid(allow_negative, room):
    result, paid = go_on(old_run(**MIXED), CAP, [room + 0.1, room], allow_negative=allow_negative)
    assert (paid, len(result.calls)) == ([room], 2)


def test_a_lower_bound_counts_only_what_was_surely_paid():
    result, _ = go_on(old_run(**MIXED), Bound(id="f", comparison=">=", value=50, **TOTAL), [])
    assert "is 40.5, but it must be at least 50" in result.effect_failures[0]["message"]


def test_a_count_goes_on():
    rule = Cardinality(id="few", effect="payment", field="calls", value=5)
    assert go_on(old_run(**MIXED), rule, [1, 2])[1] == [1]


def test_a_new_call_is_not_taken_for_a_repeat_of_a_total():
    assert go_on(old_run(), CAP.model_copy(update={"value": 200}), [60])[1] == [60]


def test_a_call_that_came_too_early_still_gives_its_evidence():
    early = {"invariant_id": "s", "mode": "DIRECT", "refused": True, "followed": False}
    rule = Sequence(id="s", effect="payment", before="ok", after="payment")
    result, _ = go_on(old_run([early]), rule, [])
    assert [(e.condition, e.result) for e in result.final_evidence] == [("B_ONLY", "PASS")]


def test_a_stores_calls_from_after_the_last_save_count_too(tmp_path):
    run, path = old_run(), tmp_path / "runs.db"
    path.write_bytes((STORED / "store.db").read_bytes())
    life = f"run:{run.run_id}"
    charges = [[digest(("payment", "calls", ""), None, None, life), life, None, "1", False]]
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        for amount, outcome in (60, "succeeded"), (5, "failed"), (30, "unknown"):
            call = {"tool": "payment", "arguments": {"amount": amount}, "outcome": outcome}
            call |= {"id": f"c{amount}", "run_id": run.run_id, "result": None, "session": None}
            db.execute(
                "INSERT INTO invariant_calls (id, life, run_id, reserved_at, outcome, charges, "
                "record) VALUES (?, ?, ?, 0, ?, ?, ?)",
                (call["id"], life, run.run_id, outcome, json.dumps(charges), json.dumps(call)),
            )
    with contextlib.closing(invariant.Store(path)) as store:
        result, paid = go_on(run, CAP, [11, 9], store)
        assert (paid, go_on(result, CAP, [2, 1], store)[1]) == ([9], [1])


@pytest.mark.parametrize("damage", [{"sums": {"amount": "1e999999999"}}, {"calls": 10**30}])
def test_damaged_totals_are_refused(damage):
    with pytest.raises(invariant.CheckpointError, match="damaged"):
        go_on(old_run(**damage), CAP, [])
