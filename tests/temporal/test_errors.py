"""What cannot work fails clearly, and is not retried."""

import subprocess
import sys
import time
from pathlib import Path

import pytest
from temporalio.exceptions import WorkflowAlreadyStartedError

import liminate_invariant as invariant
from liminate_invariant import ContractError, InvariantError, Member, OptionError, Team, temporal
from liminate_invariant._contract import Rules
from liminate_invariant.testing import ScriptedAgent

pytestmark = pytest.mark.anyio
CAP = "require amount is not above 100"
BOTH = f'{CAP}\nrequire ci is "pass"'
PACK = Path(__file__).parents[1] / "data" / "quotes-pack.json"


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"contract": "require x >= 1"}, ContractError, "line 1"),
        ({"agent": print}, OptionError, "agent must be a name"),
        ({"probes": {"ci": print}}, OptionError, "probes must be a list of names"),
        ({"probes": "ci"}, OptionError, "list of names"),
        ({"probes": ["cj"]}, OptionError, "No claim reads the probe 'cj'"),
        ({"goal": 1}, OptionError, "goal must be text"),
        ({"max_cycle": 1}, OptionError, "Did you mean 'max_cycles'"),
        ({"max_cycles": 0}, OptionError, "max_cycles must be"),
        ({"on_cycle": print}, OptionError, "Run.state"),
        ({"approve": "0" * 32}, OptionError, "takes no approval"),
        ({"guard": invariant.Guard()}, OptionError, "guard must be a name"),
        ({"checks": {"it runs": print}}, OptionError, "checks must be a list of names"),
        ({"given": {"ci": invariant.Hidden(1)}}, OptionError, r"worker\(hidden=.*start\(hidden="),
        ({"given": {"ci": 1}, "hidden": ["ci"]}, OptionError, "both in given and in hidden"),
        ({"mask": [invariant.Hidden("s")]}, OptionError, r"worker\(mask="),
        ({"mask": ["("]}, OptionError, "not a regular expression"),
        ({"store": "runs.db"}, OptionError, r"worker\(store="),
        ({"session": "chat"}, OptionError, "session belongs to a guard"),
        ({"attempts": 0}, OptionError, "attempts must be"),
        ({"max_wait": -1}, OptionError, "max_wait must be"),
        ({"heartbeat_timeout": 0.1}, OptionError, "at least 1 s"),
    ],
)
async def test_start_checks_before_it_needs_a_server(given, error, message):
    with pytest.raises(error, match=message):
        await temporal.start(None, **{"contract": BOTH, "agent": "a", **given}, task_queue="q")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"agents": print}, "agents must be a mapping"),
        ({"checks": {"c": 1}}, "checks must map"),
        ({"mask": [""]}, "can match no secret"),
        ({"agents": {"a": "text"}}, "must be a function"),
        ({"probes": {"ci": lambda a, b: 1}}, "requires a, b"),
        ({"narratia": {"n": print}}, "generalize"),
        ({"coverage": {"c": {}}}, "CoverageTracker"),
    ],
)
def test_a_worker_checks_what_it_registers(given, message):
    with pytest.raises(OptionError, match=message):
        temporal.worker(None, task_queue="q", **{"agents": {}, **given})


async def test_what_only_a_worker_knows_is_checked_before_the_agent_is_called(serving):
    agent = ScriptedAgent({"amount": 1})
    probes = {"ci": invariant.Probe(list, outcomes=["up", "down"]), "good": list}
    pack = {"name": "unheard-of", "vocabulary": [{"word": "zorble", "category": "noun"}]}
    async with serving(Team({"one": Member(agent, ["amount"])}), probes=probes) as start:
        for given, message in [
            ({"agent": "agnet"}, "no agent named 'agnet'. Did you mean 'agent'"),
            ({"probes": {"ci": "zzz"}}, "no probe named 'zzz'. It has: ci, good"),
            ({"narratia": "n"}, "no narratia named 'n'"),
            ({"coverage": "c"}, "no coverage named 'c'"),
            ({"checks": ["c"]}, "no check named 'c'"),
            ({"output": "o"}, "no output named 'o'"),
            ({"output": int}, "no output type named 'int'"),
            ({"hidden": ["ci"]}, "no hidden value named 'ci'"),
            ({"probes": ["ci"]}, 'can be only "up" or "down"'),
            ({}, "No member of the team owns 'ci'"),
            ({"domain_packs": [pack]}, "lacks the domain pack 'unheard-of'"),
        ]:
            run = await start(BOTH, **{"agent": "agent", **given})
            with pytest.raises(OptionError, match=message):
                await run.result()
    assert agent.calls == 0


async def test_a_name_that_a_later_worker_lacks_fails_the_run(serving, reaches):
    agent, probes = ScriptedAgent({"amount": 1}), {"ci": lambda: invariant.PENDING}
    async with serving(agent, probes=probes, max_cached_workflows=0) as start:
        run = await start(BOTH, "agent", probes=["ci"])
        await reaches(run, "waiting")
    async with serving(agent):
        await run.wake()
        with pytest.raises(OptionError, match="no probe named 'ci'"):
            await run.result()


async def test_a_contract_keeps_its_packs_and_declarations(serving):
    contract = invariant.Contract(
        "cite q from doc\nrequire q is r", inputs=["r"], domain_packs=[PACK]
    )
    agent = ScriptedAgent({"q": "a", "r": "a", "doc": "a"})
    async with serving(agent, domain_packs=[PACK]) as start:
        assert (await (await start(contract, "agent")).result()).converged


async def test_a_job_that_is_none_fails_the_workflow(serving, client, queue):
    async with serving(print):
        await client.start_workflow("liminate_invariant.run", "junk", id=queue, task_queue=queue)
        with pytest.raises(InvariantError, match="validation error"):
            await temporal.Run(client, queue).result()


async def test_large_values_end_in_a_result_or_a_clear_error(serving):
    def agent(task):
        return {"amount": 1, "notes": "é" * int(task.goal)}

    async with serving(agent, probes={"ci": lambda: "x" * 2_100_000}) as start:
        result = await (await start(CAP, "agent", "1100000")).result()
        assert result.claims[0].cause == "agent_error"
        assert "The agent's answer takes 2,200," in result.error.message
        result = await (await start(BOTH, "agent", "1", ["ci"])).result()
        assert result.claims[1].cause == "probe_error"
        assert "The probe's value takes 2,100," in result.claims[1].message


async def test_judging_that_is_too_slow_for_a_workflow_is_not_retried_for_ever(
    serving, monkeypatch
):
    def slow(*_):  # Whether any real contract is slow enough depends on the machine.
        for _ in range(1000):
            time.sleep(0.01)

    monkeypatch.setattr(Rules, "failures", slow)
    async with serving(ScriptedAgent({"amount": 1})) as start:
        run = await start(CAP, "agent")
        with pytest.raises(InvariantError, match="longer than the two seconds"):
            await run.result()


async def test_an_id_cannot_be_started_twice(serving, queue):
    agent = ScriptedAgent({"amount": 1})
    async with serving(agent) as start:
        assert await (await start(CAP, "agent", id=queue)).result()
        with pytest.raises(WorkflowAlreadyStartedError):
            await start(CAP, "agent", id=queue)
    assert agent.calls == 1


def test_without_the_extra_the_error_names_it():
    script = (
        "import sys; sys.modules['temporalio'] = None\n"
        "import liminate_invariant as i\n"
        "try: import liminate_invariant.temporal\n"
        "except i.MissingExtraError as error: print(error)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[temporal]"' in done.stdout, done.stderr
