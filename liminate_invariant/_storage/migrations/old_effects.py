"""Finds the calls of a tracker's effects that a store of schema 1 has, and a run's state lacks.

They were kept in no session. The state has only those up to its last save, as the stand-ins that
`states.py` makes of its totals.
"""

from collections import Counter
from dataclasses import replace

import sqlalchemy as sa

from ..._core.state import GuardSlot
from ..._models.effect_notes import effect_notes
from ..._models.effects import Call
from ..._models.errors import CheckpointError
from ..call_records import load_call
from ..database import Database
from ..meters import digest, load_charges
from ..schema import calls
from .states import is_stand_in

_SUMMARY = "It stands for the calls that the run made without this store."
"""Release 0.3.0 stored this reason in a row that sums up several calls, as its only mark."""


def later_calls(database: Database, run_id: str, slot: GuardSlot) -> list[Call]:
    life = f"run:{run_id}"
    wanted = (calls.c.life == life, calls.c.outcome != "failed")
    query = sa.select(calls.c.record, calls.c.charges).where(*wanted).order_by(calls.c.number)
    counted = Counter(call.tool for call in slot.calls if is_stand_in(call))
    known = {call.id for call in slot.calls}
    found = []
    for row in database.read(query):
        _, call = load_call(row.record)
        charged = {charge.row.id: charge.amount for charge in load_charges(row.charges)}
        # One row may stand for all the calls that the run made before it was given the store.
        counted[call.tool] -= int(charged.get(_meter(call.tool, "calls", life), 1))
        watched = _meter(call.tool, "enforced", life) not in charged
        notes = effect_notes("DIRECT", watched=watched)
        call = replace(call, id=slot.call_prefix + call.id, digests=notes)
        if counted[call.tool] >= 0 or call.id in known:
            continue
        if call.reason == _SUMMARY:
            raise CheckpointError(
                "The run has made guarded calls since this checkpoint, and its limits would not "
                "count them. Resume from its latest result."
            )
        found.append(call)
    return found


def _meter(effect: str, total: str, life: str) -> str:
    return digest((effect, total, ""), None, None, life)
