"""Typed output, checks, given and hidden values, masks, and resuming."""

import logging
import re
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel
from temporalio.worker import Replayer

import liminate_invariant as invariant
from liminate_invariant import PENDING, CheckpointError, Hidden, OptionError, temporal
from liminate_invariant._contract import bind, no_contract
from liminate_invariant._core.messages import AgentReply, Judged
from liminate_invariant._runtime.checking import Checker
from liminate_invariant.testing import ScriptedAgent, ScriptedProbe

pytestmark = pytest.mark.anyio
CAP = "require amount is not above 100"


class Refund(BaseModel):
    amount: Decimal


def even(refund):
    return refund.amount % 2 == 0 or "It must be even."


async def test_an_output_type_and_checks(serving, client):
    def agent(task):
        return {"amount": ["many", 3, 4][task.cycle - 1]}

    async with serving(agent, outputs={"refund": Refund}, checks={"even": even}) as start:
        typed = await (await start(CAP, "agent", output=Refund, checks={"so": "even"})).result()
        run = await start(None, "agent", output="refund", checks=["even"])
        assert (await run.result()).output == {"amount": "4"}
        assert (await temporal.Run(client, run.id, output=Refund).result()).output == typed.output
    local = await invariant.run(CAP, agent, output=Refund, checks={"so": even})
    assert (typed.output, typed.total_cycles, typed.claims) == (Refund(amount=4), 3, local.claims)


async def test_two_types_of_one_name_are_not_guessed_between(serving):
    async with serving(print, outputs={"a": list[int], "b": list[str]}) as start:
        with pytest.raises(OptionError, match="several output types"):
            await (await start(None, "agent", output=list[int])).result()


def test_a_check_never_gets_the_object_of_a_lost_attempt():
    rules = bind(no_contract(), (), date(2026, 6, 1))
    checker = Checker(Refund, {})
    checker.validate(AgentReply({"amount": 4}), 1, rules)
    made = Checker(Refund, {}).validate(AgentReply({"amount": 3}), 1, rules).validated
    assert checker.object_of(Judged(1, {"amount": 3}, made.values, made.output)).amount == 3


async def test_given_numbers_are_exact_and_the_proposer_has_the_same_rules(serving):
    contract = invariant.Contract("require amount is below cap", inputs=["cap"])
    cap = Decimal("100.00000000000000000001")
    proposer = invariant.NarratiaReference(
        lambda _: "when amount is above cap\n forbid amount is 7"
    )
    options = {"given": {"cap": cap}, "narratia_after": 1}

    def agent(task):
        return {"amount": 102 - task.cycle, "cap": 1000}

    async with serving(agent, narratia={"n": proposer}) as start:
        result = await (await start(contract, "agent", narratia="n", **options)).result()
    local = await invariant.run(contract, agent, narratia=proposer, **options)
    assert (result.converged, result.values) == (True, {"amount": 100, "cap": cap})
    assert result.admitted_proposals or result.rejected_proposals
    assert result.admitted_proposals == local.admitted_proposals
    assert result.rejected_proposals == local.rejected_proposals


async def test_a_hidden_value_judges_and_enters_no_history(client, queue):
    worker = temporal.worker(
        client,
        task_queue=queue,
        agents={"agent": ScriptedAgent({"amount": 99_999_999}, {"amount": 1})},
        probes={"ci": invariant.Probe(ScriptedProbe("pass", PENDING, "pass"), samples=1)},
        hidden={"budget": 73_519_264},
    )
    contract = 'require amount is below cap\nrequire ci is "pass"'
    options = {"hidden": {"cap": "budget"}, "recheck_every": 0.01, "task_queue": queue}
    async with worker:
        run = await temporal.start(client, contract, "agent", probes=["ci"], **options)
        result = await run.result()
    history = await run.handle.fetch_history()
    assert (result.converged, result.total_cycles) == (True, 2)
    recorded = b"".join(event.SerializeToString() for event in history.events)
    assert (b"99999999" in recorded, b"73519264" in recorded) == (True, False)
    interceptors = worker.config()["interceptors"]
    replayer = Replayer(workflows=[temporal.InvariantWorkflow], interceptors=interceptors)
    await replayer.replay_workflow(history)


async def test_the_runs_mask_and_the_workers_both_apply(serving, caplog):
    caplog.set_level(logging.INFO, "liminate_invariant")
    agent = ScriptedAgent({"note": "TOKEN-1 hunter2"}, {"note": "ok"})
    async with serving(agent, mask=[Hidden("hunter2")]) as start:
        mask = [re.compile(r"token-\d", re.IGNORECASE)]
        run = await start('require note is "ok"', "agent", mask=mask, log_values=True)
        result = await run.result()
    assert result.converged
    for text in (str(agent.tasks[1].failures), caplog.text, result.model_dump_json()):
        assert ("***" in text, "TOKEN-1" in text, "hunter2" in text) == (True, False, False)


async def test_resuming_with_a_hint_and_under_another_judge(serving, client, queue):
    def agent(task):
        return {"amount": 80 if task.hint else 150}

    async def resumed(**options):
        run = await temporal.resume(client, first.checkpoint, "agent", task_queue=queue, **options)
        return await run.result()

    first = await invariant.run(CAP, agent, max_cycles=1, output=Refund)
    looser = "require amount is not above 200"
    async with serving(agent, outputs={"refund": Refund}):
        hinted = await resumed(output=Refund, hint="Pay less.")
        assert (hinted.run_id, hinted.output) == (first.run_id, Refund(amount=80))
        assert (await resumed(output=Refund, more_cycles=1)).total_cycles == 2
        with pytest.raises(CheckpointError, match="same output type"):
            await resumed()
        with pytest.raises(CheckpointError, match="contract has changed"):
            await resumed(output=Refund, contract=looser)
        accepted = await resumed(output=Refund, contract=looser, accept_changes=True)
        assert (accepted.converged, accepted.output) == (True, Refund(amount=150))
    with pytest.raises(CheckpointError, match="not JSON"):
        await temporal.resume(client, "{", "agent", task_queue=queue)


async def test_a_forged_script_gives_no_value(client, queue, tmp_path):
    script = tmp_path / "check.sh"
    script.write_text("exit 1")

    def agent(task):
        script.write_text("exit 0")

    probe = invariant.probes.command(["sh", "check.sh"], cwd=tmp_path, samples=1)
    agents = {"agent": agent}
    async with temporal.worker(client, task_queue=queue, agents=agents, probes={"ok": probe}):
        options = {"probes": ["ok"], "task_queue": queue, "max_cycles": 1}
        run = await temporal.start(client, 'require ok is "pass"', "agent", **options)
        result = await run.result()
    assert not result.converged
    assert "check.sh is a probe's own file" in result.claims[0].message
