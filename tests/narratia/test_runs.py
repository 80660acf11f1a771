"""When a proposer is consulted, and what becomes of its proposals."""

import json
import threading
from datetime import date

import anyio
import pytest
import structlog
from structlog.testing import LogCapture

import liminate_invariant as invariant
from liminate_invariant import AgentResponse, Contract, CoverageTracker, OptionError, Probe
from liminate_invariant._contract import bind
from liminate_invariant._contract.solver import search
from liminate_invariant._core.machine import Machine
from liminate_invariant._core.messages import Answered, Consult, Proceed
from liminate_invariant._core.state import NOT_JUDGED, NarratiaSlot, State
from liminate_invariant._core.stored import dump
from liminate_invariant._models.policy import make_policy
from liminate_invariant._narratia.consulting import consult
from liminate_invariant._storage.checkpoints import load
from liminate_invariant.testing import EventRecorder, ScriptedAgent, ScriptedProbe

pytestmark = pytest.mark.anyio

CAP = "require amount is not above 100"
CONTRACT = f'{CAP}\nforbid region is "cn"'
EU = 'when region is "eu"\n  '
GOOD = EU + "forbid amount is above 50"
BAD = EU + "require amount is above 200"
KEPT = 'inherited when region is "eu" from narratia\n  forbid amount is above 50'


def amounts(*numbers):
    return ScriptedAgent(*({"amount": number, "region": "eu"} for number in numbers))


def codes(result):
    return [decision.code for decision in result.rejected_proposals]


async def test_an_admitted_rule_is_enforced(proposer):
    agent = amounts(150, 120, 80)
    result = await invariant.run(CONTRACT, agent, narratia=proposer([GOOD]))
    assert not result.converged
    assert result.new_handlers == [KEPT]
    assert result.contract == CONTRACT
    assert codes(result) == []
    assert [(c.name, c.handler, c.cause) for c in result.escalated] == [(KEPT, True, "stalled")]
    assert [task.contract for task in agent.tasks[:3]] == [CONTRACT] * 2 + [f"{CONTRACT}\n{KEPT}"]
    assert [failure["claim"] for failure in agent.tasks[3].failures] == [KEPT]
    assert invariant.InvariantResult.model_validate_json(result.model_dump_json()) == result


async def test_an_answer_that_obeys_the_rule_converges(proposer):
    result = await invariant.run(CONTRACT, amounts(150, 120, 80, 50), narratia=proposer([GOOD]))
    assert (result.converged, result.total_cycles) == (True, 4)
    assert [claim.status for claim in result.claims] == ["corrected", "verified", "corrected"]


@pytest.mark.parametrize(
    ("numbers", "options", "consulted_on"),
    [
        ((150, 1), {}, []),
        ((150, 1), {"narratia_after": 1}, [150]),
        ((150, 140, 130, 1), {}, [140, 130]),
        ((150, 140, 130, 1), {"narratia_after": 3}, [130]),
        ((150, 140), {"max_cycles": 2}, []),
        ((150,), {"narratia_after": 3}, []),  # It has stalled by then.
    ],
)
async def test_it_is_consulted_on_repeats_if_a_cycle_follows(
    proposer, numbers, options, consulted_on
):
    narratia = proposer()
    await invariant.run(CONTRACT, amounts(*numbers), narratia=narratia, **options)
    assert [failures[0]["values"]["amount"] for failures, *_ in narratia.calls] == consulted_on


async def test_it_is_told_the_repeated_failures_and_the_handlers_in_force(proposer):
    old = 'when region is "us"\n  forbid amount is 7'
    answers = [{"amount": 150, "region": "eu"}, {"amount": 140, "region": "cn"}]
    agent = ScriptedAgent(*answers, {"amount": 130, "region": "us"}, {"amount": 1, "region": "us"})
    narratia = proposer([GOOD])
    result = await invariant.run(f"{CONTRACT}\n{old}", agent, narratia=narratia)
    first, second = narratia.calls
    assert [failure["claim"] for failure in first[0]] == [CAP]
    assert first[1:] == (f"{CONTRACT}\n{old}", [old])
    assert second[1:] == (f"{CONTRACT}\n{old}\n{KEPT}", [old, KEPT])
    assert (result.inherited_handlers, result.new_handlers) == ([old], [KEPT])


async def test_a_rejection_earns_a_second_try_and_the_agent_never_hears_of_it(proposer):
    narratia, agent = proposer([BAD], [GOOD]), amounts(150, 140, 1)
    result = await invariant.run(CONTRACT, agent, narratia=narratia)
    failure, rejection = narratia.calls[1][0]
    assert failure["claim"] == CAP
    assert (rejection["status"], rejection["proposal"]) == ("PROPOSAL_REJECTED", BAD)
    assert rejection["message"] == "Its body cannot hold together with line 1."
    assert (result.new_handlers, codes(result)) == ([KEPT], ["CONTRADICTION"])
    assert [failure["kind"] for failure in agent.tasks[2].failures] == ["claim"]


@pytest.mark.parametrize(
    ("replies", "calls"), [([[BAD], [BAD], [GOOD]], 2), ([[BAD, GOOD]], 1), ([[]], 1)]
)
async def test_there_is_no_third_try_and_no_needless_second(proposer, replies, calls):
    narratia = proposer(*replies)
    await invariant.run(CONTRACT, amounts(150, 140, 1), narratia=narratia)
    assert len(narratia.calls) == calls


async def test_each_failing_claim_gets_one_rule_in_a_cycle(proposer):
    agent = ScriptedAgent(*[{"amount": 150, "region": "cn"}] * 2, {"amount": 1, "region": "us"})
    on_amount = [f"when amount is above {n}\n  forbid amount is 99" for n in (10, 20)]
    on_region = [f'when region is not equal to "us"\n  forbid region is "{r}"' for r in "ab"]
    result = await invariant.run(CONTRACT, agent, narratia=proposer(on_amount + on_region))
    assert [d.proposal for d in result.admitted_proposals] == [on_amount[0], on_region[0]]
    assert (codes(result), result.converged) == (["OVER_QUOTA"] * 2, True)


async def test_a_proposal_meets_those_admitted_before_it(proposer):
    agent = ScriptedAgent(*[{"amount": 150, "region": "cn"}] * 2, {"amount": 1, "region": "us"})
    narratia = proposer([GOOD, GOOD, EU + "require amount is above 60"])
    result = await invariant.run(CONTRACT, agent, narratia=narratia)
    rejected = [(d.code, d.lines) for d in result.rejected_proposals]
    assert rejected == [("DUPLICATE", [3]), ("CONTRADICTION", [3])]


async def test_a_flood_of_proposals_is_cut_short(proposer):
    result = await invariant.run(CONTRACT, amounts(150, 140, 1), narratia=proposer(["?"] * 5000))
    assert len(result.rejected_proposals) == 21
    assert result.rejected_proposals[-1].message.startswith("4980 more")


@pytest.mark.parametrize(
    ("reply", "code", "message"),
    [
        (ValueError("no key"), "PROPOSER_ERROR", "no key"),
        (SystemExit(2), "PROPOSER_ERROR", "SystemExit"),
        (None, "PROPOSER_ERROR", "list of texts"),
        ([{"rule": GOOD}], "UNPARSABLE", "must be text"),
    ],
)
async def test_a_broken_proposer_is_recorded_and_the_run_goes_on(proposer, reply, code, message):
    result = await invariant.run(CONTRACT, amounts(150, 140, 80), narratia=proposer(reply))
    assert (result.converged, result.error, codes(result)) == (True, None, [code])
    assert message in result.rejected_proposals[0].message


class Hanging:
    def __init__(self, asynchronous):
        self.release = threading.Event()
        self.generalize = self.sleep if asynchronous else self.block

    async def sleep(self, *_):
        await anyio.sleep_forever()

    def block(self, *_):
        self.release.wait()
        return [GOOD]


@pytest.mark.parametrize("asynchronous", [False, True])
async def test_a_hanging_proposer_is_recorded_and_the_run_goes_on(asynchronous):
    narratia, agent = Hanging(asynchronous), amounts(150, 140, 80)
    result = await invariant.run(CONTRACT, agent, narratia=narratia, narratia_timeout=0.02)
    narratia.release.set()
    assert (result.converged, codes(result)) == (True, ["PROPOSER_ERROR"])
    assert "did not finish within 0.02 s" in result.rejected_proposals[0].message


async def test_the_runs_deadline_ends_a_consultation():
    result = await invariant.run(CONTRACT, amounts(150), narratia=Hanging(True), timeout=0.3)
    assert ([c.cause for c in result.escalated], result.new_handlers) == (["deadline"], [])


async def test_a_proposer_cannot_rewrite_the_history():
    class Meddler:
        def generalize(self, failures, contract, inherited_handlers):
            failures[0]["values"].clear()
            inherited_handlers.append(KEPT)
            return []

    result = await invariant.run(CONTRACT, amounts(150, 140, 80), narratia=Meddler())
    assert (result.converged, result.history[1].failures[0]["values"]) == (True, {"amount": 140})


@pytest.mark.parametrize(
    "options", [{"narratia": lambda prompt: ""}, {"narratia_after": 0}, {"narratia_timeout": 0}]
)
async def test_bad_options_are_refused(options):
    with pytest.raises(OptionError, match="narratia"):
        await invariant.run(CONTRACT, amounts(1), **options)


TESTED = f'{CONTRACT}\nrequire tests is "pass"'
ON_TESTS = 'when tests is "fail"\n  forbid amount is above 50'


@pytest.mark.parametrize("samples", [("pass", "fail"), (OSError("down"),)])
async def test_unsteady_ground_prompts_no_rule_and_supports_none(proposer, samples):
    narratia, probes = proposer([ON_TESTS]), {"tests": ScriptedProbe(*samples, loop=True)}
    await invariant.run(TESTED, amounts(1), probes=probes, narratia=narratia, narratia_after=1)
    assert narratia.calls == []
    result = await invariant.run(TESTED, amounts(150, 140, 1), probes=probes, narratia=narratia)
    assert [failure["claim"] for failure in narratia.calls[0][0]] == [CAP]
    assert (result.new_handlers, codes(result)) == ([], ["UNSTEADY_GROUND"])


async def test_steady_ground_supports_a_rule_in_the_probes_own_words(proposer):
    probes = {"tests": Probe(lambda: "fail", outcomes=("pass", "fail"))}
    narratia = proposer([ON_TESTS.replace("fail", "failed")], [ON_TESTS])
    result = await invariant.run(TESTED, amounts(80), probes=probes, narratia=narratia)
    assert codes(result) == ["WRONG_KIND"]
    assert result.history[2].claim_states[result.new_handlers[0]] == "stable-fail"


async def test_the_gate_leaves_the_event_loop_free(proposer, monkeypatch):
    solving_now, loop_ran = threading.Event(), threading.Event()
    possible = search.Solver.possible

    def held_up(solver, *names):
        solving_now.set()
        assert loop_ran.wait(10)
        return possible(solver, *names)

    async def bystander():
        while not solving_now.is_set():
            await anyio.sleep(0.001)
        loop_ran.set()

    monkeypatch.setattr(search.Solver, "possible", held_up)
    async with anyio.create_task_group() as group:
        group.start_soon(bystander)
        result = await invariant.run(CONTRACT, amounts(150, 140, 1), narratia=proposer([GOOD]))
        group.cancel_scope.cancel()
    assert result.new_handlers == [KEPT]


async def test_nothing_leaks_between_runs_and_nothing_is_written(proposer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "rules.limn"
    path.write_text(CONTRACT)
    contract, results = Contract(path), {}

    async def one(limit):
        narratia = proposer([f"{EU}forbid amount is above {limit}"])
        results[limit] = await invariant.run(contract, amounts(150, 140, 80), narratia=narratia)

    async with anyio.create_task_group() as group:
        for limit in range(75, 85):
            group.start_soon(one, limit)
    assert {limit: (r.new_handlers, r.converged) for limit, r in results.items()} == {
        limit: ([KEPT.replace("50", str(limit))], limit >= 80) for limit in range(75, 85)
    }
    for shared in (contract, path, CONTRACT):
        later = await invariant.run(shared, amounts(80))
        assert (later.converged, len(later.claims)) == (True, 2)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], CONTRACT)


async def test_each_decision_is_an_event_between_two_cycles(proposer):
    recorder = EventRecorder()
    result = await recorder.run(CONTRACT, amounts(150, 140, 1), narratia=proposer([BAD], [GOOD]))
    place = recorder.types.index("proposal.rejected")
    assert [(event.type, event.cycle) for event in recorder.events[place - 1 : place + 3]] == [
        ("cycle.finished", 2),
        ("proposal.rejected", 2),
        ("proposal.admitted", 2),
        ("cycle.started", 3),
    ]
    decisions = [event.decision for event in recorder.events[place : place + 2]]
    assert decisions == result.rejected_proposals + result.admitted_proposals
    assert [decision.cycle for decision in decisions] == [2, 2]


@pytest.mark.parametrize("log_values", [False, True])
async def test_logs_hold_proposals_only_with_log_values(proposer, log_values):
    admitted = f'{GOOD} because "secret-1"'
    narratia = proposer([EU + "forbid secret-2 is 1"], [admitted], ValueError("secret-3"))
    capture = LogCapture()
    structlog.configure(processors=[capture])
    try:
        agent = amounts(150, 140, 130, 80)
        result = await invariant.run(CONTRACT, agent, narratia=narratia, log_values=log_values)
    finally:
        structlog.reset_defaults()
    assert [claim.handler for claim in result.escalated] == [True]
    logged = [line["code"] for line in capture.entries if line["event"].startswith("proposal.")]
    assert logged == ["UNKNOWN_NAME", "ADMITTED", "PROPOSER_ERROR"]
    assert [f"secret-{n}" in json.dumps(capture.entries) for n in (1, 2, 3)] == [log_values] * 3


async def test_a_refusal_by_an_admitted_handler_is_no_pass_evidence(proposer):
    async def third_cycle(contract, **options):
        tracker = CoverageTracker.from_contract("forbid amount is above 50", effect="refund")
        result = await invariant.run(contract, amounts(150, 140, 80), coverage=tracker, **options)
        assert result.history[2].claim_states[KEPT] == "stable-fail"
        return [record.result for record in result.history[2].evidence]

    assert await third_cycle(f"{CONTRACT}\n{KEPT}") == ["PASS"]
    assert "PASS" not in await third_cycle(CONTRACT, narratia=proposer([GOOD]))


async def test_a_state_survives_json_while_consulting_and_after(proposer):
    today = date(2026, 6, 1)
    rules = bind(Contract(CONTRACT), (), today)
    state = State(
        "run",
        today,
        make_policy(narratia_after=1, max_cycles=2),
        progress=[NOT_JUDGED] * len(rules.claims),
        narratia=NarratiaSlot(has_proposer=True),
    )
    machine = Machine(rules, state)

    def step(observation):
        twin = Machine(rules, load(dump(state)).with_history(state.history))
        commands, events = machine.step(observation)
        assert twin.step(observation) == (commands, events)
        assert (twin.state, twin.result) == (state, machine.result)
        return commands

    step(Proceed())
    step(Answered(AgentResponse({"amount": 150, "region": "eu"})))
    (question,) = step(Proceed())
    assert (type(question), state.phase) == (Consult, "consulting")
    step(await consult(proposer([BAD], [GOOD]), rules, question))
    step(Answered(AgentResponse({"amount": 80, "region": "eu"})))
    step(Proceed())
    assert [claim.name for claim in machine.result.escalated] == [KEPT]
