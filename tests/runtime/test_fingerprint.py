"""A run goes on only under the judge that it had, unless a person accepts the change."""

import contextlib
import json
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest
import structlog
from pydantic import BaseModel, Field
from structlog.testing import LogCapture

import liminate_invariant as invariant
from liminate_invariant import (
    PENDING,
    AgentResponse,
    Check,
    CheckpointError,
    Guard,
    Hidden,
    InvariantResult,
    Limit,
    Member,
    Probe,
    Reading,
    Team,
    probes,
)
from liminate_invariant.testing import EventRecorder, ScriptedAgent, ScriptedProbe
from tests.probes.repository import calc
from tests.repository import COMMIT, INIT, at_home, shell

pytestmark = pytest.mark.anyio

CAP = "require amount is not above 100"
LOOSE = "require amount is not above 200"
TIGHT = "require amount is not above 50"
GREEN = 'require ci is "pass"'
LIMITED = "require amount is not above limit"
FORMAT_2 = Path(__file__).parents[1] / "data" / "format-2"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def idle():
    """An agent that must not be asked."""
    agent = ScriptedAgent({})
    yield agent
    assert agent.tasks == []


@pytest.fixture
def store(tmp_path):
    with contextlib.closing(invariant.Store(tmp_path / "runs.db")) as store:
        yield store


def saying(*amounts):
    return ScriptedAgent(*({"amount": amount} for amount in amounts))


def outcomes(result):
    return [claim.cause or claim.status for claim in result.claims]


def read(path):
    return InvariantResult.model_validate_json(path.read_bytes())


def passing():
    return "pass"


def failing():
    return "fail"


def fine(answer):
    return True


async def accept(result, agent, probes=None, **options):
    return await invariant.resume(result.checkpoint, agent, probes, accept_changes=True, **options)


class Refund(BaseModel):
    amount: int


class SmallRefund(BaseModel):
    amount: int = Field(le=50)


class NotedRefund(BaseModel):
    amount: int
    note: str = "none"


def guard_of(contract=None, at_most=100, **options):
    guard = Guard(**options)
    guard.rule("pay", contract, limits=[Limit(total="amount", at_most=at_most, scope="session")])
    guard.attach("pay", ["amount"])
    return guard


def ci(probe):
    return {"contract": f"{CAP}\n{GREEN}", "probes": {"ci": probe}}


def limit(value):
    return {"contract": LIMITED, "given": {"limit": value}}


# What differs is named

CHANGES = {
    "contract": ({}, {"contract": LOOSE}, "contract has changed"),
    "command": (ci(probes.command(["true"])), ci(probes.command(["env"])), "ci has another `argv`"),
    "variable": (
        ci(probes.command(["true"], env={"LEVEL": "2"})),
        ci(probes.command(["true"], env={"LEVEL": "1"})),
        "ci has another `env`",
    ),
    "setting dropped": (
        ci(probes.command(["true"], pending=75)),
        ci(probes.command(["true"])),
        "ci had the setting `pending`",
    ),
    "function for a command": (ci(probes.command(["true"])), ci(passing), "ci is of another kind"),
    "pass rate": (
        ci(Probe(passing, pass_rate=0.6)),
        ci(Probe(passing, pass_rate=0.5)),
        "pass_rate=0.6",
    ),
    "probe added": ({}, {"probes": {"amount": lambda: 80}}, "no probe for: amount"),
    "check dropped": ({"checks": {"fair": fine}}, {}, "had 'fair', not none"),
    "check added": ({}, {"checks": {"fair": fine}}, "had none, not 'fair'"),
    "check renamed": ({"checks": {"fair": fine}}, {"checks": {"kind": fine}}, "not 'kind'"),
    "output changed": ({"output": Refund}, {"output": NotedRefund}, "output type"),
    "output dropped": ({"output": Refund}, {}, "output type"),
    "output added": ({}, {"output": Refund}, "output type"),
    "given value": (limit(100), limit(90), "another value for 'limit'"),
    "given value hidden": (limit(100), limit(Hidden(100)), "'limit', which is hidden now"),
    "guard's limit": ({"guard": guard_of()}, {"guard": guard_of(at_most=500)}, "rule for pay"),
    "guard's contract": ({"guard": guard_of(CAP)}, {"guard": guard_of(LOOSE)}, "rule for pay"),
    "guard's rule dropped": ({"guard": guard_of()}, {"guard": Guard()}, "had a rule for pay"),
    "guard's mode": ({"guard": guard_of()}, {"guard": guard_of(mode="shadow")}, "mode was enforce"),
}


@pytest.mark.parametrize("change", CHANGES)
async def test_another_judge_is_refused_until_it_is_accepted(change, idle):
    before, after, named = CHANGES[change]
    first = await invariant.run(agent=saying(80), **{"contract": CAP} | before)
    assert first.converged
    with pytest.raises(CheckpointError, match=re.escape(named)):
        await invariant.resume(first.checkpoint, idle, **after)

    result = await accept(first, idle, **after)
    assert (result.converged, result.total_cycles) == (True, 2)
    assert named in " ".join(result.accepted_changes[0].differences)

    later = await invariant.resume(result.checkpoint, idle, **after)
    assert (later.converged, later.history) == (True, result.history)


async def test_a_refusal_names_every_difference_and_no_value(idle):
    first = await invariant.run(LIMITED, saying(80), given={"limit": 4321}, checks={"fair": fine})
    with pytest.raises(CheckpointError) as refusal:
        await invariant.resume(first.checkpoint, idle, given={"limit": 8765}, output=Refund)
    for part in "'limit'", "'fair'", "output type", "accept_changes=True":
        assert part in str(refusal.value)
    assert "8765" not in str(refusal.value)


async def test_a_hidden_value_under_which_a_pass_would_fail_is_refused(idle):
    first = await invariant.run(agent=saying(80), **limit(Hidden(100)))
    with pytest.raises(CheckpointError, match="hidden value"):
        await invariant.resume(first.checkpoint, idle, **limit(Hidden(50)))


async def test_a_hidden_value_under_which_a_failure_would_pass_is_refused():
    first = await invariant.run(agent=saying(150), max_cycles=1, **limit(Hidden(100)))
    with pytest.raises(CheckpointError, match="hidden value"):
        await invariant.resume(first.checkpoint, saying(150), more_cycles=1, **limit(Hidden(200)))


async def test_a_hidden_value_under_which_a_later_sample_would_fail_is_refused(idle):
    measured = {"amount": ScriptedProbe(10, 80)}
    first = await invariant.run(agent=ScriptedAgent({}), probes=measured, **limit(Hidden(100)))
    with pytest.raises(CheckpointError, match="hidden value"):
        await invariant.resume(first.checkpoint, idle, measured, **limit(Hidden(50)))


async def test_another_folder_is_refused(tmp_path, idle):
    here, there = tmp_path / "here", tmp_path / "there"
    here.mkdir()
    there.mkdir()
    first = await invariant.run(agent=saying(80), **ci(probes.command(["true"], cwd=here)))
    with pytest.raises(CheckpointError, match=r"ci measured .*here.*there"):
        await invariant.resume(first.checkpoint, idle, **ci(probes.command(["true"], cwd=there)))


async def test_a_refused_resume_leaves_the_stored_run_as_it_was(store, tmp_path, idle):
    file = tmp_path / "run.json"
    first = await invariant.run(CAP, saying(80), store=store, save=file)
    with pytest.raises(CheckpointError):
        await store.resume(first.run_id, idle, contract=TIGHT, save=file)
    assert await store.result(first.run_id) == read(file) == first


# What may differ


def with_env(**env):
    return ci(probes.command(["true"], env=env))


HARMLESS = {
    "a probe's function": (ci(failing), ci(passing)),
    "a probe's timeout": (
        ci(probes.command(["true"], timeout=60)),
        ci(probes.command(["true"], timeout=90)),
    ),
    "a check's function and timeout": (
        {"checks": {"fair": lambda answer: False}},
        {"checks": {"fair": Check(fine, timeout=5)}},
    ),
    "the run's timeouts": ({"timeout": 60}, {"timeout": 90, "agent_timeout": 30}),
    "a rotated token": (with_env(API_TOKEN="old"), with_env(API_TOKEN="new")),
    "a rotated password": (with_env(DB="db://me:old@db/x"), with_env(DB="db://me:new@db/x")),
    "the same given value": (limit(100), limit(100.0)),
    "a given value left out": (limit(100), {}),
    "the same hidden value": (limit(Hidden(100)), limit(Hidden(100))),
    "a new guard with the same rules": ({"guard": guard_of(CAP)}, {"guard": guard_of(CAP)}),
}


@pytest.mark.parametrize("change", HARMLESS)
async def test_what_is_no_part_of_the_judge_may_differ(change):
    before, after = HARMLESS[change]
    first = await invariant.run(agent=saying(150), max_cycles=1, **{"contract": CAP} | before)
    result = await invariant.resume(first.checkpoint, saying(80), more_cycles=1, **after)
    assert result.converged is True
    assert result.total_cycles == 2
    assert result.accepted_changes == []


def test_a_moved_project_resumes_with_another_agent(cli, tmp_path_factory):
    cli.file("invariant.toml", 'contract = "c.limn"\nprobes.ci.command = "test -e built"')
    cli.contract(GREEN)
    assert cli("run", "--agent-cmd", "true", "--max-cycles", "1", "--save", "run.json").status == 1
    cli.folder = cli.folder.rename(tmp_path_factory.mktemp("elsewhere") / "project")
    done = cli("resume", "run.json", "--agent-cmd", "touch built", "--more-cycles", "1", "--json")
    assert (done.status, done.json["accepted_changes"]) == (0, []), done.err


# No verdict of the old judge stands

STRICTER = {
    "contract": ({}, {"contract": TIGHT}),
    "rule added": ({}, {"contract": f"{TIGHT}\n{CAP}"}),
    "given value": (limit(100), limit(50)),
    "hidden value": (limit(Hidden(100)), limit(Hidden(50))),
    "output type": ({"output": Refund}, {"output": SmallRefund}),
    "output type added": ({}, {"output": SmallRefund}),
    "check added": ({}, {"checks": {"small": lambda answer: answer["amount"] <= 50}}),
    "check's function": (
        {"checks": {"small": fine}},
        {"checks": {"small": lambda answer: answer["amount"] <= 50}},
    ),
    "typed check": (
        {"output": Refund, "checks": {"small": fine}},
        {"output": Refund, "checks": {"small": lambda refund: refund.amount <= 50}},
    ),
    "probe's function": (
        ci(passing),
        ci(lambda answer: "fail" if answer["amount"] > 50 else "pass"),
    ),
}


@pytest.mark.parametrize("change", STRICTER)
async def test_a_pass_that_no_longer_holds_goes_back_to_the_agent(change):
    before, after = STRICTER[change]
    first = await invariant.run(agent=saying(80), **{"contract": CAP} | before)
    agent = saying(40)
    result = await accept(first, agent, **after)
    [task] = agent.tasks
    assert (task.cycle, task.previous) == (3, {"amount": 80})
    assert task.failures
    assert (result.converged, result.values["amount"]) == (True, 40)
    assert result.history[:1] == first.history


@pytest.mark.parametrize("change", STRICTER)
async def test_a_pass_that_no_longer_holds_is_not_kept_when_no_cycle_is_left(change, idle):
    before, after = STRICTER[change]
    first = await invariant.run(agent=saying(80), max_cycles=1, **{"contract": CAP} | before)
    result = await accept(first, idle, **after)
    assert (first.converged, result.converged) == (True, False)
    assert not (await invariant.resume(result.checkpoint, idle, **after)).converged


@pytest.mark.parametrize("settings", [{}, {"independent": True}, {"pass_rate": 0.5}])
async def test_the_ground_is_sampled_again(settings, idle):
    first = await invariant.run(agent=saying(80), max_cycles=1, **ci(Probe(passing, **settings)))
    result = await accept(first, idle, **ci(Probe(failing, **settings)))
    assert first.converged is True
    assert outcomes(result)[0] == "verified"
    assert result.converged is False
    assert result.values["ci"] == "fail"


async def test_a_stalled_answer_passes_under_a_looser_contract(idle):
    first = await invariant.run(CAP, saying(150))
    result = await accept(first, idle, contract=LOOSE)
    assert (outcomes(first), result.converged) == (["stalled"], True)


async def test_a_new_name_is_asked_of_the_agent():
    first = await invariant.run(CAP, saying(80))
    agent = ScriptedAgent({"amount": 80, "fee": 1})
    result = await accept(first, agent, contract=f"{CAP}\nforbid fee is above 5")
    assert (agent.calls, outcomes(result)) == (1, ["verified", "corrected"])


@pytest.mark.parametrize(("contract", "converged"), [(LOOSE, True), (TIGHT, False)])
async def test_a_pending_run_is_judged_again_whole(contract, converged, idle):
    first = await invariant.run(agent=saying(80), max_cycles=1, **ci(lambda: PENDING))
    assert outcomes(first) == ["verified", "pending"]
    result = await accept(first, idle, {"ci": passing}, contract=f"{contract}\n{GREEN}")
    assert (result.converged, outcomes(result)[1]) == (converged, "verified")


async def test_a_run_that_was_cut_off_keeps_no_pass():
    def contract(cap):
        return f"{cap}\nrequire fee is below 5"

    first = await invariant.run(contract(CAP), ScriptedAgent({"amount": 80, "fee": 9}, OSError()))
    assert outcomes(first) == ["verified", "agent_error"]
    still_down = await accept(first, ScriptedAgent(OSError()), contract=contract(TIGHT))
    assert still_down.passed == []
    agent = ScriptedAgent({"amount": 80, "fee": 1})
    result = await invariant.resume(still_down.checkpoint, agent)
    assert outcomes(result) == ["stalled", "corrected"]


async def test_a_run_that_was_cut_off_before_any_answer_goes_on():
    first = await invariant.run(CAP, ScriptedAgent(OSError()))
    result = await accept(first, saying(80, 40), contract=TIGHT)
    assert (outcomes(result), result.total_cycles) == (["corrected"], 2)


async def test_a_typed_output_is_of_the_new_type(idle):
    first = await invariant.run(CAP, saying(80), output=Refund, max_cycles=1)
    assert (await accept(first, idle, output=NotedRefund)).output == NotedRefund(amount=80)
    assert (await accept(first, idle, output=SmallRefund)).output is None


async def test_only_the_member_whose_pass_is_lost_is_asked(idle):
    def team(pricing, fees):
        return Team({"pricing": Member(pricing, ["amount"]), "fees": Member(fees, ["fee"])})

    fee = "require fee is below 5"
    first = await invariant.run(f"{CAP}\n{fee}", team(saying(80), ScriptedAgent({"fee": 1})))
    assert (await accept(first, team(idle, idle), contract=f"{LOOSE}\n{fee}")).converged
    result = await accept(first, team(saying(40), idle), contract=f"{TIGHT}\n{fee}")
    assert (result.converged, result.values) == (True, {"amount": 40, "fee": 1})


@pytest.mark.parametrize(
    "reply",
    [
        AgentResponse({"amount": 80, "ci": "fail"}),
        AgentResponse({}, declined="There is no such order."),
    ],
    ids=["false report", "declined"],
)
async def test_accepting_forgives_nothing(reply, idle):
    first = await invariant.run(agent=ScriptedAgent(reply), max_cycles=1, **ci(passing))
    result = await accept(first, idle, **ci(passing))
    assert (first.converged, result.converged) == (False, False)


async def test_accepting_does_not_forgive_a_blocked_call(idle):
    guard = guard_of()
    pay = guard.tool(name="pay")(lambda amount: None)

    def agent(task):
        with contextlib.suppress(invariant.EffectBlocked):
            pay(500)
        return {"amount": 80}

    first = await invariant.run(CAP, agent, guard=guard, max_cycles=1)
    result = await accept(first, idle, guard=guard)
    assert first.converged is False
    assert result.converged is False
    assert result.calls == first.calls


async def test_the_calls_made_so_far_count_under_the_new_judge(idle):
    rule = "each pay-calls require amount is not above 100"
    guard, new_guard = guard_of(), guard_of(at_most=90)
    pay = guard.tool(name="pay")(lambda amount: {})
    pay_again = new_guard.tool(name="pay")(lambda amount: {})
    first = await invariant.run(rule, lambda task: pay(80), guard=guard, max_cycles=1)
    result = await accept(first, idle, contract=rule.replace("100", "50"), guard=new_guard)
    assert (first.converged, result.converged) == (True, False)
    later = await invariant.resume(
        result.checkpoint, lambda task: pay_again(20), guard=new_guard, more_cycles=1
    )
    assert [call.outcome for call in later.calls] == ["succeeded", "blocked"]


async def test_a_flake_is_not_forgotten(idle):
    first = await invariant.run(agent=saying(80), **ci(ScriptedProbe("pass", "fail", "pass")))
    result = await accept(first, idle, {"ci": passing}, contract=f"{GREEN}\n{LOOSE}")
    assert [(c.was_flaky, c.flaky_samples) for c in result.claims] == [(True, 1), (False, 0)]
    assert result.claims[0].samples == 9


async def test_a_baseline_is_not_taken_from_the_agents_work(idle):
    rule = "require warnings is not above warnings-before"
    probe = Probe(ScriptedProbe(1, 5), baseline=True, samples=1)
    first = await invariant.run(rule, ScriptedAgent({}), probes={"warnings": probe}, max_cycles=1)
    result = await accept(first, idle, {"warnings": probe}, contract=f"\n{rule}")
    assert (result.converged, result.values) == (False, {"warnings": 5, "warnings-before": 1})


async def test_a_baseline_cannot_be_added_after_the_agent_has_worked(idle):
    first = await invariant.run(CAP, saying(80))
    rule = "require warnings is not above warnings-before"
    with pytest.raises(CheckpointError, match="start a new run"):
        await accept(first, idle, {"warnings": Probe(lambda: 5, baseline=True)}, contract=rule)


@pytest.mark.slow
async def test_a_suite_whose_tests_the_agent_weakened_is_judged_by_the_old_ones(cli, idle):
    (cli.folder / "tests").mkdir()
    for name, text in calc.FILES.items():
        cli.file(name, text)
    shell(cli.folder, at_home(cli.env), INIT, COMMIT)

    def suite(**settings):
        return {"suite": probes.suite(calc.PYTEST, cwd=cli.folder, env=calc.ENV, **settings)}

    def weaken(task):
        cli.file(calc.T, calc.FILES[calc.T].replace("== 5", "is not None"))
        shell(cli.folder, at_home(cli.env), COMMIT)
        return {}

    once = {"max_cycles": 1, "stabilization_k": 1, "confirm_samples": 1}
    first = await invariant.run(calc.FAILED, weaken, probes=suite(editable=[calc.T]), **once)
    result = await accept(first, idle, suite())
    assert (first.converged, result.converged) == (True, False)
    assert "test_add" in result.history[-1].failures[0]["detail"]


@pytest.mark.process
def test_a_kill_just_after_the_accepting_save_leaves_no_pass(cli):
    cli.file(
        "judge.py",
        """
        import os, signal

        def ci():
            if os.path.exists("die"):
                os.remove("die")
                os.kill(os.getpid(), signal.SIGKILL)
            return "pass"
        """,
    )
    flags = [cli.contract(CAP, GREEN), "--agent-cmd", cli.saying('{"amount": 80}')]
    flags += ["--probe-python", "ci=judge.py:ci", "--save", "run.json"]
    assert cli("run", *flags, "--max-cycles", "1").status == 0
    cli.contract(TIGHT, GREEN)
    cli.file("die", "")
    assert cli("resume", "run.json", *flags, "--accept-changes").status == -signal.SIGKILL
    left = read(cli.folder / "run.json")
    assert (left.converged, left.passed, len(left.accepted_changes)) == (False, [], 1)

    done = cli("resume", "run.json", *flags, "--json")
    assert done.outcomes == [("escalated", "out_of_cycles"), ("verified", None)]
    assert (done.status, done.json["total_cycles"]) == (1, 2)


async def test_an_old_checkpoint_does_not_bring_back_the_stores_old_judge(store, idle):
    first = await invariant.run(CAP, saying(80), store=store, max_cycles=1)
    await store.resume(first.run_id, idle, contract=TIGHT, accept_changes=True)
    assert not (await invariant.resume(first.checkpoint, idle, store=store)).converged
    assert list(store.runs(status="converged")) == []


# What accepting costs, and what it leaves on record


@pytest.mark.parametrize("accepted", [1, 2])
async def test_the_agent_loses_no_cycle(accepted):
    result = await invariant.run(CAP, saying(80), max_cycles=3)
    for _ in range(accepted - 1):
        result = await accept(result, ScriptedAgent(OSError()), contract=LOOSE)
    agent = saying(*range(60, 70))
    result = await accept(result, agent, contract=TIGHT)
    assert (agent.calls, outcomes(result)) == (2, ["out_of_cycles"])


async def test_judging_again_is_not_counted_as_the_agent_repeating_itself():
    first = await invariant.run(CAP, saying(150), max_cycles=1, stall_after=2)
    judged = await accept(first, saying(80), checks={"fair": fine}, max_cycles=2)
    assert judged.converged


async def test_judging_again_spends_nothing_and_needs_no_usage():
    agent = ScriptedAgent(*(AgentResponse({"amount": n}, usage=10) for n in (80, 80, 40)))
    first = await invariant.run(CAP, agent, token_budget=100)
    result = await accept(first, agent, contract=TIGHT)
    assert result.converged is True
    assert result.error is None
    assert result.usage.total_tokens == 20


async def test_each_accepted_change_is_on_record_wherever_the_result_goes(cli, idle):
    first = await invariant.run(CAP, saying(150, 80))
    second = await accept(first, idle, contract=LOOSE)
    result = await accept(second, idle, checks={"fair": fine}, save=cli.folder / "run.json")
    assert [(change.cycle, change.differences) for change in result.accepted_changes] == [
        (3, ["The contract has changed."]),
        (4, ["These are not the same checks: the run had none, not 'fair'."]),
    ]
    assert (result.run_id, result.contract) == (first.run_id, LOOSE)
    assert result.history[:2] == first.history
    assert read(cli.folder / "run.json") == result


@pytest.mark.parametrize("writer", ["--markdown", "--html"])
async def test_a_report_shows_the_accepted_change(cli, writer, idle):
    first = await invariant.run(CAP, saying(150))
    await accept(first, idle, contract=LOOSE, save=cli.folder / "run.json")
    done = cli("report", "run.json", writer, "-")
    assert done.status == 0, done.err
    assert "The contract has changed." in done.words


def test_the_command_says_that_a_change_was_accepted(cli):
    flags = [cli.contract(CAP), "--agent-cmd", cli.saying('{"amount": 150}')]
    assert cli("run", *flags, "--save", "run.json").status == 1
    cli.contract(LOOSE)
    cli("resume", "run.json", *flags).refused("contract has changed", "--accept-changes")
    done = cli("resume", "run.json", *flags, "--accept-changes")
    assert done.status == 0
    assert "The contract has changed." in done.words


async def test_a_run_with_an_accepted_change_replays(idle):
    first = await invariant.run(CAP, saying(80))
    result = await accept(first, idle, contract=f"{LOOSE}\nrequire amount is above 0")
    same, tight = invariant.replay(result, result.contract), invariant.replay(result, TIGHT)
    assert (same.converged, same.changes) == (True, [])
    assert (tight.converged, tight.first_passing_cycle) == (False, None)


async def test_a_run_that_gained_a_probe_replays(idle):
    first = await invariant.run(CAP, saying(80))
    result = await accept(first, idle, **ci(passing))
    replay = invariant.replay(result, result.contract)
    assert (replay.converged, replay.first_passing_cycle) == (True, 2)


# What was measured or trusted never becomes the agent's word


@pytest.mark.parametrize("accept_changes", [False, True])
@pytest.mark.parametrize("contract", [None, 'require CI is "pass"'])
async def test_a_probe_cannot_be_left_out(accept_changes, contract, idle):
    liar = ScriptedAgent({"ci": "pass"})
    first = await invariant.run(GREEN, liar, probes={"ci": failing}, max_cycles=1)
    with pytest.raises(CheckpointError):
        await invariant.resume(
            first.checkpoint, idle, contract=contract, accept_changes=accept_changes
        )


async def test_a_hidden_value_cannot_be_left_out(idle):
    liar = ScriptedAgent({"amount": 150, "limit": 999})
    first = await invariant.run(agent=liar, max_cycles=1, **limit(Hidden(100)))
    with pytest.raises(CheckpointError, match="hidden value 'limit'"):
        await accept(first, idle)


async def test_a_given_value_that_is_left_out_is_still_the_runs(idle):
    liar = ScriptedAgent({"amount": 150, "limit": 999})
    first = await invariant.run(agent=liar, max_cycles=1, **limit(100))
    result = await accept(first, idle, contract=f"{LIMITED}\nrequire amount is above 0")
    assert (result.converged, result.values["limit"]) == (False, 100)


async def test_a_probe_cannot_be_left_out_in_two_steps(idle):
    liar = ScriptedAgent({"amount": 80, "ci": "pass"})
    first = await invariant.run(agent=liar, max_cycles=1, **ci(failing))
    without = await accept(first, idle, contract=CAP)
    with pytest.raises(CheckpointError, match="ci"):
        await accept(without, idle, contract=first.contract)


async def test_a_guards_calls_cannot_become_the_agents_word(idle):
    rule = "each pay-calls require amount is below 50"
    guard = guard_of()
    pay = guard.tool(name="pay")(lambda amount: {"pay-calls": [{"amount": 1}]})
    first = await invariant.run(rule, lambda task: pay(80), guard=guard, max_cycles=1)
    with pytest.raises(invariant.InvariantError, match="pay"):
        await accept(first, idle, guard=Guard())


# A run of format 2


def stored(name):
    return read(FORMAT_2 / f"{name}.json")


async def test_an_old_run_is_compared_on_what_it_recorded(idle):
    with pytest.raises(CheckpointError, match="contract has changed"):
        await invariant.resume(
            stored("converged").checkpoint, idle, {"ci": passing}, contract=GREEN
        )
    with pytest.raises(CheckpointError, match="the note is short"):
        await invariant.resume(stored("typed").checkpoint, idle, {"ci": passing})


async def test_an_old_run_takes_any_command_once_and_is_then_held_to_it(idle):
    def built_by(program):
        return {"build": probes.command([program])}

    old = stored("command")
    result = await invariant.resume(
        old.checkpoint, ScriptedAgent({}), built_by("false"), more_cycles=1
    )
    assert (result.total_cycles, result.accepted_changes) == (old.total_cycles + 1, [])
    with pytest.raises(CheckpointError, match="`argv`"):
        await invariant.resume(result.checkpoint, idle, built_by("true"), more_cycles=1)


async def test_an_old_pass_is_judged_again_on_request():
    old = stored("converged")
    agent = saying(40)
    result = await accept(old, agent, {"ci": passing}, contract=old.contract.replace("100", "50"))
    assert (agent.calls, result.converged, result.values["amount"]) == (1, True, 40)
    assert result.history[:2] == old.history


# mask=

SECRET = "tok_8f3a91c2"
MASKS = {
    "pattern": [r"tok_\w+"],
    "compiled": [re.compile(r"TOK_\w+", re.IGNORECASE)],
    "hidden": [Hidden(SECRET)],
}


def raising(*_):
    raise OSError(f"refused {SECRET}")


LEAKS = {
    "answer": {"agent": ScriptedAgent({"amount": 150, "note": SECRET})},
    "key of the answer": {"agent": ScriptedAgent({"amount": 150, "notes": {SECRET: 1}})},
    "value that does not fit": {"agent": saying(SECRET)},
    "memory": {"agent": ScriptedAgent(AgentResponse({"amount": 150}, memory=[SECRET]))},
    "unreadable reply": {
        "agent": invariant.simple(lambda prompt: f'{{"{SECRET}": 1, "{SECRET}": 2}}')
    },
    "reason to decline": {"agent": ScriptedAgent(AgentResponse({}, declined=f"{SECRET} is old"))},
    "agent's error": {"agent": raising},
    "goal and tags": {"goal": f"Use {SECRET}", "tags": {"token": SECRET}},
    "probe's value": ci(lambda: SECRET),
    "probe's detail": ci(lambda: Reading("fail", f"bad {SECRET}", failing=[f"test[{SECRET}]"])),
    "probe's error": ci(raising),
    "command's output": ci(probes.command([sys.executable, "-Sc", f"raise OSError({SECRET!r})"])),
    "false report": {"agent": ScriptedAgent({"amount": 80, "ci": SECRET}), **ci(passing)},
    "check's message": {"checks": {"fair": lambda answer: f"not with {SECRET}"}},
    "check's error": {"checks": {"fair": raising}},
    "typed output": {"agent": ScriptedAgent({"amount": 1, "note": SECRET}), "output": NotedRefund},
    "invalid output": {"agent": saying(SECRET), "output": Refund},
    "given value": {"contract": f'{CAP}\nrequire token is "none"', "given": {"token": SECRET}},
}


@pytest.fixture
def logged():
    capture = LogCapture()
    structlog.configure(processors=[capture])
    yield capture.entries
    structlog.reset_defaults()


@pytest.mark.parametrize("leak", LEAKS)
async def test_a_secret_is_in_nothing_that_leaves_a_run(leak, logged, store, tmp_path):
    recorder, cycles = EventRecorder(), []
    result = await recorder.run(
        **{"contract": CAP, "agent": saying(80)} | LEAKS[leak],
        mask=MASKS["pattern"],
        max_cycles=2,
        log_values=True,
        on_cycle=cycles.append,
        store=store,
        save=tmp_path / "run.json",
    )
    places = {
        "result": result.model_dump_json() + repr(result),
        "checkpoints": result.checkpoint + "".join(cycle.checkpoint for cycle in cycles),
        "cycles": repr(cycles),
        "events": "".join(event.model_dump_json() for event in recorder.events),
        "logs": json.dumps(logged),
        **{file.name: file.read_text("latin-1") for file in tmp_path.iterdir()},
    }
    assert [place for place, text in places.items() if SECRET in text] == []
    assert "***" in places["result"]


@pytest.mark.parametrize("mask", MASKS)
async def test_the_agent_hears_no_secret(mask):
    agent = saying(80)
    job = ci(lambda: Reading(SECRET, f"bad {SECRET}"))
    await invariant.run(agent=agent, mask=MASKS[mask], max_cycles=2, **job)
    assert "bad ***" in invariant.render_prompt(agent.tasks[1])
    assert SECRET not in agent.tasks[1].model_dump_json()


async def test_a_guarded_calls_secret_reaches_the_tool_but_not_the_store(store, tmp_path):
    guard, got = Guard(store=store), []
    log_in = guard.tool(name="log_in")(lambda token: got.append(token))

    def agent(task):
        log_in(SECRET)
        return {"amount": 80}

    result = await invariant.run(CAP, agent, guard=guard, store=store, mask=MASKS["pattern"])
    assert (got, len(result.calls)) == ([SECRET], 1)
    assert SECRET not in result.model_dump_json()
    assert [file.name for file in tmp_path.iterdir() if SECRET.encode() in file.read_bytes()] == []


async def test_two_masked_secrets_are_never_equal(idle):
    rule, mask = "require token is equal to expected", MASKS["pattern"]
    job = {"probes": {"expected": lambda: "tok_other"}, "mask": mask}
    first = await invariant.run(rule, ScriptedAgent({"token": SECRET}), max_cycles=1, **job)
    assert not first.converged
    assert not invariant.replay(first, rule).converged
    assert not (await accept(first, idle, **job)).converged


@pytest.mark.parametrize(
    "judge",
    [
        {"contract": f'{CAP}\nforbid note includes "tok_"'},
        {"checks": {"clean": lambda answer: "tok_" not in answer["note"]}},
        {"output": NotedRefund, "checks": {"clean": lambda refund: "tok_" not in refund.note}},
        ci(lambda answer: "fail" if "tok_" in answer["note"] else "pass"),
    ],
    ids=["rule", "check", "typed check", "probe"],
)
async def test_an_answer_that_failed_for_its_secret_does_not_pass_once_masked(judge, idle):
    job = {"contract": CAP, "mask": MASKS["pattern"]} | judge
    agent = ScriptedAgent({"amount": 80, "note": f"use {SECRET}"})
    first = await invariant.run(agent=agent, max_cycles=1, **job)
    result = await accept(first, idle, **job)
    assert (first.converged, result.converged) == (False, False)


async def test_a_probe_that_was_pending_does_not_pass_on_a_masked_answer():
    def scan(answer):
        return "fail" if "tok_" in answer["note"] else "pass"

    agent, mask = ScriptedAgent({"amount": 80, "note": f"use {SECRET}"}), MASKS["pattern"]
    first = await invariant.run(agent=agent, mask=mask, **ci(lambda answer: PENDING))
    result = await invariant.resume(first.checkpoint, agent, mask=mask, **ci(scan))
    assert not result.converged


async def test_a_run_with_a_masked_given_value_resumes_when_it_is_given_again():
    job = {"given": {"expected": SECRET}, "mask": MASKS["pattern"]}
    rule = "require token is equal to expected"
    first = await invariant.run(rule, ScriptedAgent({"token": "no"}), max_cycles=1, **job)
    agent = ScriptedAgent({"token": SECRET})
    assert (await invariant.resume(first.checkpoint, agent, more_cycles=1, **job)).converged


async def test_a_resume_cannot_drop_the_mask_unnoticed():
    job = ci(lambda: Reading("fail", f"bad {SECRET}"))
    first = await invariant.run(agent=saying(80), mask=MASKS["pattern"], max_cycles=1, **job)
    with pytest.raises(CheckpointError, match="mask"):
        await invariant.resume(first.checkpoint, saying(80), more_cycles=1, **job)


@pytest.mark.parametrize("mask", [r"tok_\w+", ["("], [".*"], ["\btok"], [Hidden("")], [1]])
async def test_a_mask_that_cannot_work_is_refused(mask, idle):
    with pytest.raises(invariant.OptionError, match="mask"):
        await invariant.run(CAP, idle, mask=mask)


# save=


async def test_the_file_follows_the_run_and_can_be_resumed(tmp_path):
    file, during = tmp_path / "run.json", tmp_path / "copy.json"

    def agent(task):
        shutil.copy(file, during)
        return {"amount": 150 if task.cycle == 1 else 80}

    result = await invariant.run(CAP, agent, save=str(file))
    assert read(file) == result
    copy = read(during)
    assert (copy.finished, copy.converged, copy.total_cycles) == (False, False, 1)
    resumed = await invariant.resume(copy.checkpoint, saying(80), save=during)
    assert resumed.claims == read(during).claims == result.claims


async def test_a_new_run_replaces_an_old_pass_before_its_agent_works(tmp_path):
    file, seen = tmp_path / "run.json", []
    await invariant.run(CAP, saying(80), save=file)
    await invariant.run(CAP, lambda task: seen.append(read(file)), save=file, max_cycles=1)
    assert [result.converged for result in seen] == [False]


@pytest.mark.parametrize("name", ["missing/run.json", "."])
async def test_a_file_that_cannot_be_written_keeps_the_run_from_starting(tmp_path, name, idle):
    with pytest.raises(invariant.InvariantError, match="cannot write"):
        await invariant.run(CAP, idle, save=tmp_path / name)


async def test_the_contracts_file_is_not_overwritten(tmp_path):
    contract = tmp_path / "c.limn"
    contract.write_text(CAP)
    with contextlib.suppress(invariant.InvariantError):
        await invariant.run(contract, saying(80), save=contract)
    assert contract.read_text() == CAP


@pytest.mark.parametrize("changed", [lambda answer: False, lambda answer: 1 / 0])
async def test_a_converged_run_is_refused_if_a_check_no_longer_passes(changed):
    agent = ScriptedAgent({"amount": 80})
    same = {"is even": lambda answer: answer["amount"] % 2 == 0}
    first = await invariant.run(CAP, agent, checks=same)
    again = await invariant.resume(first.checkpoint, agent, checks=same)
    assert (again.converged, again.total_cycles) == (True, 1)
    checks = {"is even": changed}
    with pytest.raises(CheckpointError, match="The check 'is even' no longer passes"):
        await invariant.resume(first.checkpoint, agent, checks=checks)
    judged = await invariant.resume(first.checkpoint, agent, checks=checks, accept_changes=True)
    assert not judged.converged
