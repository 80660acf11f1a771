"""What users stored with format 1 must open in every later version. Never rewrite these files."""

import dataclasses
import json
from pathlib import Path

import pytest
from liminate_invariant._formats import checkpoint
from liminate_invariant._formats.checkpoint import freeze, load, restore

import liminate_invariant as invariant
from liminate_invariant import CheckpointError, EffectBlocked, Member, Team
from liminate_invariant._contract import StoredSettings
from liminate_invariant._core.state import ClaimProgress, Cycle, ProbeSpec, State
from liminate_invariant._models.evidence import Findings
from liminate_invariant.testing import ScriptedAgent, ScriptedProbe

STORED = Path(__file__).parents[1] / "data" / "format-1"


def holds(whole, part):
    """Whether nothing stored was lost or changed. Later versions may add fields."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.fixture
def result():
    return invariant.InvariantResult.model_validate_json((STORED / "result.json").read_text())


def test_a_result_opens_whole(result):
    assert holds(result.model_dump(mode="json"), json.loads((STORED / "result.json").read_text()))
    assert [claim.status for claim in result.claims] == [
        "corrected",
        "verified",
        "pending",
        "corrected",
    ]
    [change] = invariant.replay(result, result.contract).changes
    assert (change.cycle, change.claim, change.after) == (2, result.new_handlers[0], None)


def test_a_tracker_opens_whole():
    tracker = invariant.CoverageTracker.load(STORED / "tracker.json")
    assert holds(
        tracker.request().model_dump(mode="json"), json.loads((STORED / "tracker.json").read_text())
    )


@pytest.mark.anyio
@pytest.mark.parametrize("source", ["result", "checkpoint.json", "cycle-checkpoint.json"])
async def test_a_checkpoint_goes_on_with_its_ledger_memory_and_handlers(result, source):
    checkpoint = result.checkpoint if source == "result" else (STORED / source).read_text()
    tracker = invariant.CoverageTracker.load(STORED / "tracker.json")
    pay = tracker.effect("payment")(lambda amount: None)
    memories = []

    def pricing(task):
        memories.append(task.memory)
        if len(memories) == 1:
            with pytest.raises(EffectBlocked, match="after 60 so far"):
                pay(41)
        return {"amount": 80}

    team = Team(
        {
            "pricing": Member(pricing, ["amount", "ci"]),
            "routing": Member(ScriptedAgent({"region": "eu"}), ["region"]),
        }
    )
    probes = {"ci": ScriptedProbe("fail", "fail", "fail", "pass")}
    resumed = await invariant.resume(checkpoint, team, probes, coverage=tracker)
    assert (resumed.converged, resumed.run_id, memories[0]) == (True, result.run_id, ["hello"])
    assert resumed.new_handlers == result.new_handlers != []
    assert resumed.history[:2] == result.history[:2]
    assert resumed.usage.total_tokens == (25 if source.startswith("cycle") else 40)


def test_a_state_is_written_with_the_keys_that_it_was_read_with(result):
    again = freeze(load(result.resume_state))()
    assert holds(json.loads(again), json.loads(result.resume_state))


@pytest.mark.parametrize(
    ("kept", "schema"),
    [
        (State, checkpoint._StoredState),
        (Cycle, checkpoint._StoredCycle),
        (ClaimProgress, checkpoint._StoredProgress),
        (ProbeSpec, checkpoint._StoredProbe),
        (StoredSettings, checkpoint._StoredSettings),
        (Findings, checkpoint._StoredFindings),
    ],
)
def test_the_schema_has_each_field_of_the_state(kept, schema):
    written = {field.name for field in dataclasses.fields(kept)} - {"history", "secrets"}
    assert written == schema.model_fields.keys() - {"format_version", "no_history"}


def test_a_state_is_written_as_its_schema_would_write_it(result):
    text = freeze(load(result.resume_state))()
    by_schema = checkpoint._StoredState.model_validate_json(text).model_dump_json(by_alias=True)
    assert json.loads(text) == json.loads(by_schema)


def records(value, path=()):
    """Each object of the stored state, but for those that hold users' own names and values."""
    open_ended = {"answer", "values", "memory", "value", "sums", "gains", "delivered"}
    by_name = {"probes", "samples", "members", "usage_by_member", "surfaces", "failed_earlier"}
    if isinstance(value, dict) and by_name.isdisjoint(path[-1:]):
        yield path, value
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, dict | list) and key not in open_ended:
            yield from records(item, (*path, key))


def test_an_unknown_key_is_refused_by_name_at_every_depth(result):
    state = json.loads(result.resume_state)
    found = list(records(state))
    assert len(found) > 15
    for path, record in found:
        record["safeguard"] = True
        where = ".".join(map(str, (*path, "safeguard")))
        with pytest.raises(CheckpointError, match=f'"{where}", which this release does not know'):
            load(json.dumps(state))
        del record["safeguard"]


@pytest.mark.parametrize("change", [{"safeguard": 1}, {"format_version": 99}])
def test_an_unknown_key_or_version_of_a_checkpoint_is_refused_by_name(result, change):
    [(key, _)] = change.items()
    with pytest.raises(CheckpointError, match=key):
        restore(json.dumps(json.loads(result.checkpoint) | change))
    with pytest.raises(ValueError, match=key):
        invariant.InvariantResult.model_validate(result.model_dump() | change)
