"""What users stored with format 1 must open in every later version. Never rewrite these files."""

import json
from pathlib import Path

import pytest

import liminate_invariant as invariant
from liminate_invariant import CheckpointError, EffectBlocked, Member, Team
from liminate_invariant._core.stored import dump
from liminate_invariant._storage.checkpoints import load, restore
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
    assert change.cycle == 2
    assert change.claim == result.new_handlers[0]
    assert change.after is None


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
    assert resumed.converged is True
    assert resumed.run_id == result.run_id
    assert memories[0] == ["hello"]
    assert resumed.new_handlers == result.new_handlers != []
    assert resumed.history[:2] == result.history[:2]
    assert resumed.usage.total_tokens == (25 if source.startswith("cycle") else 40)


def test_an_upgraded_state_is_read_back_as_it_was_written(result):
    upgraded = load(result.resume_state)
    assert load(dump(upgraded)) == upgraded
    assert json.loads(dump(upgraded))["format_version"] == 3


def records(value, path=()):
    """Each object of the stored state, but for those that hold users' own names and values."""
    open_ended = {"answer", "values", "memory", "value", "sums", "gains", "delivered"}
    by_name = {"probes", "samples", "members", "usage_by_member", "surfaces", "failed_earlier"}
    by_name |= {"baseline", "probe_states", "given", "checks", "checked", "tags", "pinned"}
    by_name |= {"watched_tree", "snapshot", "late_digests", "digests", "arguments"}
    by_name |= {"judged_arguments"}
    if isinstance(value, dict) and by_name.isdisjoint(path[-1:]):
        yield path, value
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, dict | list) and key not in open_ended:
            yield from records(item, (*path, key))


@pytest.mark.parametrize("upgraded", [False, True])
def test_an_unknown_key_is_refused_by_name_at_every_depth(result, upgraded):
    state = json.loads(dump(load(result.resume_state)) if upgraded else result.resume_state)
    found = list(records(state))
    assert len(found) > 15
    for path, record in found:
        record["safeguard"] = True
        # The place is named as today's format has it.
        where = ".".join(map(str, (*path, "safeguard"))) if upgraded else "safeguard"
        with pytest.raises(CheckpointError, match=f'{where}", which this release does not know'):
            load(json.dumps(state))
        del record["safeguard"]


@pytest.mark.parametrize("change", [{"safeguard": 1}, {"format_version": 99}])
def test_an_unknown_key_or_version_of_a_checkpoint_is_refused_by_name(result, change):
    [(key, _)] = change.items()
    with pytest.raises(CheckpointError, match=key):
        restore(json.dumps(json.loads(result.checkpoint) | change))
    with pytest.raises(ValueError, match=key):
        invariant.InvariantResult.model_validate(result.model_dump() | change)
