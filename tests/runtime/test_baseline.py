"""The baseline phase: `NAME-before`, stateful probes and the judge's own files."""

import itertools

import pytest

import liminate_invariant as invariant
from liminate_invariant import Contract, Finding, InvariantResult, OptionError, Probe, Reading
from liminate_invariant._models.probe import StatefulProbe

pytestmark = pytest.mark.anyio

RULE = "require warnings is not above warnings-before"


class World:
    def __init__(self, *steps):
        self.warnings, self.steps, self.asked = 5, iter(steps), 0

    def agent(self, task):
        self.asked += 1
        self.warnings = next(self.steps, self.warnings)
        return {"warnings-before": 1000} if task.cycle == 1 and self.warnings > 5 else {}

    @property
    def probes(self):
        return {"warnings": Probe(lambda: self.warnings, baseline=True)}


class Growth(StatefulProbe):
    guards_judge = True

    def __init__(self, world):
        self.world = world

    async def begin(self, fields):
        return {"was": self.world.warnings, "fields": sorted(fields), "calls": 0}

    async def begin_again(self, state, fields):
        return state | {"fields": sorted(fields), "calls": 0}

    async def measure(self, context):
        state = context.state | {"calls": context.state["calls"] + 1}
        found = [Finding(subject=state["fields"][0], kind="call", note=str(state["calls"]))]
        return Reading({"more": self.world.warnings - state["was"]}, findings=found, state=state)


async def test_the_baseline_is_from_before_the_agent_who_cannot_supply_it():
    world = World(7, 6, 5)
    result = await invariant.run(RULE, world.agent, probes=world.probes)
    assert (result.converged, result.total_cycles) == (True, 3)
    assert result.values == {"warnings": 5, "warnings-before": 5}
    assert result.claims[0].basis == "probe"
    assert [report.probe_runs for report in result.history] == [3, 3, 3]


async def test_a_resumed_run_keeps_its_baseline():
    world = World(7)
    first = await invariant.run(RULE, world.agent, probes=world.probes, max_cycles=1)
    stored = InvariantResult.model_validate_json(first.model_dump_json())
    again = await invariant.resume(stored.checkpoint, world.agent, world.probes, more_cycles=1)
    assert not again.converged
    assert again.values == {"warnings": 7, "warnings-before": 5}
    assert invariant.replay(again, RULE + " plus 2").converged


async def test_a_baseline_that_varies_must_be_met_in_every_sample():
    values = itertools.chain([9, 5, 9], itertools.repeat(7))
    probes = {"warnings": Probe(lambda: next(values), baseline=True)}
    assert not await invariant.run(RULE, lambda task: {}, probes=probes)


@pytest.mark.parametrize("first", [lambda: 1 / 0, lambda: "many", lambda: invariant.PENDING])
async def test_without_a_baseline_the_agent_is_not_asked_until_a_resume_has_one(first):
    world = World(4)
    result = await invariant.run(
        RULE, world.agent, probes={"warnings": Probe(first, baseline=True)}
    )
    claim = result.claims[0]
    assert world.asked == 0
    assert claim.cause == "probe_error"
    assert claim.escalation_reason.name == "GROUND"
    assert "baseline could not be measured" in claim.message
    again = await invariant.resume(result.checkpoint, world.agent, world.probes)
    assert (again.converged, again.values["warnings-before"]) == (True, 5)


async def test_the_agent_may_not_vouch_for_a_baseline():
    text, world = f"{RULE}\nrequire errors is errors-before", World()
    probes = world.probes | {"errors": lambda: 0}
    with pytest.raises(OptionError, match="Nothing measures errors-before"):
        await invariant.run(text, world.agent, probes=probes)
    declared = Contract(text, inputs=["errors-before"])
    with pytest.raises(OptionError, match="Nothing measures errors-before"):
        await invariant.run(declared, lambda task: {"errors-before": 0}, probes=probes)


@pytest.mark.parametrize(
    ("probes", "why"),
    [
        ({"warnings": Probe(lambda answer: 1, baseline=True)}, "needs an answer"),
        ({"warnings": Probe(int, baseline=True), "warnings-before": int}, "both a probe and"),
        ({"warnings": Probe(int, baseline=True, after=["n"]), "n": int}, "does not run before"),
    ],
)
async def test_a_baseline_that_would_mislead_is_refused(probes, why):
    with pytest.raises(OptionError, match=why):
        await invariant.run(f"{RULE}\nrequire n is 0", lambda task: {}, probes=probes)


async def test_a_stateful_probe_goes_on_from_its_state_after_a_resume():
    world, text = World(7, 5), "require more of growth is 0"
    probes = {"growth": Probe(Growth(world), samples=1)}
    first = await invariant.run(text, world.agent, probes=probes, max_cycles=1)
    again = await invariant.resume(first.checkpoint, world.agent, probes, more_cycles=1)
    assert (first.converged, again.converged) == (False, True)
    assert again.findings == {"growth": [Finding(subject="more", kind="call", note="2")]}
    with pytest.raises(invariant.CheckpointError, match="another kind"):
        await invariant.resume(first.checkpoint, world.agent, {"growth": lambda: {"more": 0}})


@pytest.mark.parametrize("load", [lambda path: path, Contract])
async def test_a_run_does_not_converge_while_its_contract_is_edited(tmp_path, load):
    path, text = tmp_path / "rules.limn", "require more of growth is 0"
    path.write_text(text)

    def agent(task):
        path.write_text(text if task.cycle == 2 else "require 1 is 1")

    probes = {"growth": Probe(Growth(World()), samples=1)}
    first = await invariant.run(load(path), agent, probes=probes, max_cycles=1)
    assert not first.converged
    assert [edit.file for edit in first.review.edits] == [str(path)]
    assert await invariant.resume(first.checkpoint, agent, probes, more_cycles=1)
