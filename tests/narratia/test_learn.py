"""Rules from the failures of many runs, and what each rule would have done to those runs."""

import contextlib
import gc
import weakref

import pytest

import liminate_invariant as invariant
from liminate_invariant import Hidden, Learning, NarratiaReference, OptionError
from liminate_invariant.testing import ScriptedAgent, ScriptedProbe

pytestmark = pytest.mark.anyio

CAP, REGION = "require amount is not above 100", 'forbid region is "cn"'
CONTRACT = f"{CAP}\n{REGION}"
EU = 'when region is "eu"\n  '
RULE = EU + "forbid amount is above 50"


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def run(*amounts, region="eu", contract=CONTRACT, more=None, **options):
    answers = ({"amount": amount, "region": region, **(more or {})} for amount in amounts)
    return await invariant.run(contract, ScriptedAgent(*answers), **options)


async def history(**options):
    """The cap fails in two runs. Of the five that pass, `RULE` would fail `b` and `d`."""
    return [
        await run(150, 40, run_id="a", **options),
        await run(160, 80, run_id="b", **options),
        await run(50, run_id="c", **options),
        await run(51, run_id="d", **options),
        await run(90, region="us", run_id="e", **options),
    ]


def counts(rule):
    unknown = {one.reason: one.runs for one in rule.not_replayed}
    return rule.would_fail, rule.unaffected, rule.already_failing, unknown


def recording(reply):
    prompts = []
    return prompts, NarratiaReference(lambda prompt: prompts.append(prompt) or reply)


async def test_a_rule_with_the_runs_that_it_would_fail(proposer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs = [*await history(), await run(70, region="cn", max_cycles=1)]
    learning = await invariant.learn(runs, CONTRACT, narratia=proposer([RULE]))
    [group], [rule] = learning.groups, learning.rules
    assert (learning.runs, learning.passed) == (6, 5)
    assert (group.kind, group.name, group.runs) == ("claim", CAP, 2)
    assert counts(rule) == (2, 3, 0, {})
    assert [(one.run_id, one.values) for one in rule.examples] == [
        ("b", {"region": "eu", "amount": 80}),
        ("d", {"region": "eu", "amount": 51}),
    ]
    stricter = f"{CONTRACT}\n{rule.handler}"
    assert [r.run_id for r in runs[:5] if not invariant.replay(r, stricter).converged] == ["b", "d"]
    assert Learning.model_validate_json(learning.model_dump_json()) == learning
    assert list(tmp_path.iterdir()) == []


async def test_every_kind_of_source(proposer, tmp_path):
    with contextlib.closing(invariant.Store(tmp_path / "runs.db")) as store:
        runs = await history(store=store)

        async def later():
            for result in runs:
                yield result

        for source in (store, store.runs(), iter(runs), later(), tuple(runs)):
            learning = await invariant.learn(source, CONTRACT, narratia=proposer([RULE]))
            assert counts(learning.rules[0]) == (2, 3, 0, {})


async def test_runs_that_are_gone_at_the_second_reading_are_not_unaffected(proposer):
    once = iter(await history())

    class Drained:
        def __iter__(self):
            return once

    learning = await invariant.learn(Drained(), CONTRACT, narratia=proposer([RULE]))
    assert counts(learning.rules[0]) == (0, 0, 0, {"unreadable": 5})


async def test_few_runs_are_in_memory_if_the_source_can_be_read_twice(proposer):
    original, alive, most = await run(150, 80), weakref.WeakValueDictionary(), []

    class Copies:
        def __iter__(self):
            for number in range(450):
                alive[number] = copy = original.model_copy(update={"run_id": str(number)})
                yield copy
            gc.collect()
            most.append(len(alive))

    learning = await invariant.learn(Copies(), CONTRACT, narratia=proposer([RULE]))
    assert (learning.rules[0].would_fail, len(learning.rules[0].examples)) == (450, 5)
    assert max(most) <= 100


async def test_claims_checks_and_calls_are_grouped_and_the_commonest_is_first(proposer):
    guard = invariant.Guard()

    @guard.tool("require amount is below 30")
    def pay(amount): ...

    def paying(task):
        with contextlib.suppress(invariant.EffectBlocked):
            pay(35)
        return {"amount": 35, "region": "eu"}

    checks = {"in stock": lambda answer: "It is sold out."}
    runs = [await invariant.run(CONTRACT, paying, guard=guard, max_cycles=2) for _ in range(4)]
    runs += [await run(n, checks=checks, max_cycles=1) for n in range(3)] + await history()
    narratia = proposer()
    learning = await invariant.learn(runs, CONTRACT, narratia=narratia)
    assert [(g.kind, g.tool, g.name, g.runs, len(g.examples)) for g in learning.groups] == [
        ("call", "pay", "require amount is below 30", 4, 1),
        ("check", None, "in stock", 3, 3),
        ("claim", None, CAP, 2, 2),
    ]
    assert [{one["runs"] for one in failures} for failures, *_ in narratia.calls] == [{4}, {3}, {2}]
    fewer = await invariant.learn(runs, CONTRACT, narratia=narratia, min_runs=3, max_groups=1)
    assert (len(fewer.groups), fewer.other_groups) == (1, 1)


async def test_what_is_not_the_agents_failure_is_no_lesson(proposer):
    guard, narratia = invariant.Guard(), proposer()

    @guard.tool(approve_if="amount is above 10")
    def pay(amount): ...

    def paying(task):
        with contextlib.suppress(invariant.EffectBlocked):
            pay(35)
        return {"amount": 35, "region": "eu"}

    def down():
        raise ConnectionError

    contract = f'{CONTRACT}\nrequire ci is "pass"'
    flaky = ScriptedProbe("pass", "fail", loop=True)
    runs = [await run(1, contract=contract, probes={"ci": probe}) for probe in (flaky, down)]
    runs.append(await invariant.run(CONTRACT, paying, guard=guard, session="s"))
    learning = await invariant.learn(runs, contract, narratia=narratia, min_runs=1)
    assert learning.runs == 3
    assert learning.passed == 0
    assert learning.groups == []
    assert narratia.calls == []


async def test_each_proposal_meets_the_rules_before_it_and_is_replayed_alone(proposer):
    runs = [*await history(), *[await run(1, region="cn", max_cycles=1)] * 2]
    other = 'when region is "us"\n  require amount is below 5'
    narratia = proposer([RULE], [RULE, EU + "require amount is above 60", other])
    learning = await invariant.learn(runs, CONTRACT, narratia=narratia)
    assert [one.code for one in learning.groups[1].rejected] == ["DUPLICATE", "CONTRADICTION"]
    assert [(rule.group, rule.would_fail) for rule in learning.rules] == [(0, 2), (1, 1)]
    assert len(narratia.calls) == 2


async def test_a_broken_proposer_is_recorded(proposer):
    learning = await invariant.learn(await history(), CONTRACT, narratia=proposer(OSError("down")))
    assert ([one.code for one in learning.groups[0].rejected], learning.rules) == (
        ["PROPOSER_ERROR"],
        [],
    )


async def test_the_prompt_is_bounded_and_its_examples_differ():
    contract = f'{CONTRACT}\nforbid note is "x"'
    more = {"note": "long " * 5_000, "unread": "other"}
    runs = [await run(101 + n % 20, contract=contract, more=more, max_cycles=1) for n in range(60)]
    prompts, narratia = recording("NONE")
    [group] = (await invariant.learn(runs, contract, narratia=narratia)).groups
    [prompt] = prompts
    assert len({example.values["amount"] for example in group.examples}) == 5
    assert len(prompt) < 4_000
    assert "failed in 60 runs" in prompt
    assert '"eu"' in prompt
    assert "unread" not in prompt


async def test_runs_of_an_earlier_contract(proposer):
    runs = await history()
    runs.append(await invariant.run(CAP, lambda task: {"amount": 80}, run_id="no region"))
    runs.append(await run(10, region="cn", contract=CAP))
    runs.append(runs[2].model_copy(update={"resume_state": "{}"}))
    runs.append(runs[2].model_copy(update={"finished": False}))
    learning = await invariant.learn(runs, CONTRACT, narratia=proposer([RULE]))
    [rule] = learning.rules
    assert counts(rule) == (2, 3, 1, {"missing_input": 1, "unreadable": 1})
    assert (rule.not_replayed[0].run_ids, learning.unfinished) == (["no region"], 1)


async def test_a_rule_on_a_probe_and_on_a_list_of_calls(proposer):
    guard = invariant.Guard()

    @guard.tool()
    def pay(amount): ...

    def agent(task):
        pay(5)
        return {"amount": 200 - 70 * task.cycle, "region": "eu"}

    contract = f"{CONTRACT}\nrequire latency is below 500\nrequire count pay-calls is below 9"
    runs = [
        await invariant.run(contract, agent, probes={"latency": probe}, guard=guard)
        for probe in (ScriptedProbe(100), ScriptedProbe(300))
    ]
    narratia = proposer([EU + "require latency is below 200"])
    learning = await invariant.learn(runs, contract, narratia=narratia)
    assert learning.supplied == ["latency", "pay-calls"]
    assert counts(learning.rules[0]) == (1, 1, 0, {})


@pytest.mark.parametrize("stored", [Hidden(98.765), 98.765])
async def test_a_hidden_value_is_shown_to_nobody(stored):
    contract = f"require amount is not above ceiling\n{REGION}"
    runs = await history(contract=contract, given={"ceiling": stored})
    prompts, narratia = recording(f"{EU}require ceiling is above 5\n{RULE}")
    given = {"ceiling": Hidden(98.765)}
    learning = await invariant.learn(runs, contract, narratia=narratia, given=given)
    assert counts(learning.rules[0]) == (2, 3, 0, {})
    assert [one.code for one in learning.groups[0].rejected] == ["UNKNOWN_NAME"]
    assert "98.765" not in prompts[0] + learning.model_dump_json()


async def test_a_run_whose_hidden_value_is_not_given_is_not_unaffected(proposer):
    contract = f"require amount is not above ceiling\n{REGION}"
    runs = await history(contract=contract, given={"ceiling": Hidden(99)})
    narratia = proposer([EU + "require ceiling is above 5", RULE])
    learning = await invariant.learn(runs, contract, narratia=narratia)
    assert [one.code for one in learning.groups[0].rejected] == ["UNKNOWN_NAME"]
    assert counts(learning.rules[0]) == (0, 0, 0, {"hidden_value": 5})


@pytest.mark.parametrize("way", ["more", "given", "probes"])
async def test_a_run_with_a_masked_value_is_not_unaffected(proposer, way):
    contract = f'{CONTRACT}\nforbid card is "none"'
    card = {"card": (lambda: "card-4242") if way == "probes" else "card-4242"}
    runs = await history(contract=contract, mask=[r"card-\d+"], **{way: card})
    learning = await invariant.learn(runs, contract, narratia=proposer([RULE]))
    assert counts(learning.rules[0]) == (0, 0, 0, {"masked_value": 5})
    assert "4242" not in learning.model_dump_json()


async def test_secrets_in_answers_are_shown_to_nobody(monkeypatch):
    key, password = "sk-4f9a8b7c6d5e4f3a2b1c", "hunter"
    monkeypatch.setenv("SHOP_API_KEY", key)
    contract = f'{CAP}\nforbid note is "x"\nforbid password is "x" or amount is above 155'
    runs = await history(contract=contract, more={"password": password, "note": f"Use {key}."})
    rule = 'when note is not equal to "y"\n  require password is "z" or amount is below 51'
    prompts, narratia = recording(rule)
    learning = await invariant.learn(runs, contract, narratia=narratia, min_runs=1)
    assert learning.rules[0].examples[0].values["password"] == "***"
    shown = "".join(prompts) + learning.model_dump_json()
    assert (key in shown, password in shown) == (False, False)


async def test_no_runs(proposer):
    learning = await invariant.learn([], CONTRACT, narratia=proposer())
    assert (learning.runs, learning.groups, learning.rules) == (0, [], [])


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"runs": "runs.db"}, "runs must be a Store"),
        ({"runs": [1]}, "only results, not int"),
        ({"narratia": print}, "narratia must be"),
        ({"min_runs": 0}, "min_runs must be"),
        ({"given": {"amont": 1}}, "No claim reads"),
        ({"given": {"amount": "much"}}, "does not fit"),
    ],
)
async def test_bad_arguments(proposer, options, said):
    usual = {"runs": await history(), "contract": CONTRACT, "narratia": proposer([RULE])}
    with pytest.raises(OptionError, match=said):
        await invariant.learn(**usual | options)


async def test_a_run_with_too_few_samples_for_the_rule_is_not_unaffected(proposer):
    contract = f"{CONTRACT}\nrequire latency is below 500"
    latency = invariant.Probe(ScriptedProbe(100, 100, 300, loop=True), pass_rate=0.5)
    runs = [await run(150, 40, contract=contract, probes={"latency": latency})] * 2
    narratia = proposer([EU + "require latency is below 200"])
    learning = await invariant.learn(runs, contract, narratia=narratia)
    assert counts(learning.rules[0]) == (0, 0, 0, {"unmeasured": 2})


async def test_a_run_that_may_have_had_another_hidden_value_is_not_replayed():
    contract = f"require amount is not above paid\n{REGION}"
    runs = [await run(999, n, contract=contract, given={"paid": Hidden(n)}) for n in (50, 90)]
    _, narratia = recording(EU + "forbid amount is above 40")
    learned = await invariant.learn(runs, contract, narratia=narratia, given={"paid": Hidden(50)})
    assert counts(learned.rules[0]) == (1, 0, 0, {"hidden_value": 1})


async def test_a_calls_secret_that_an_answer_repeats_stays_out_of_the_prompt():
    guard, contract = invariant.Guard(), 'require memo is "ok"'
    pay = guard.tool("require amount is not above 10", name="pay")(lambda amount, password: None)

    def agent(task):
        with contextlib.suppress(invariant.EffectBlocked):
            pay(50, "s3cr3t-xyz9")
        return {"memo": "s3cr3t-xyz9"}

    runs = [await invariant.run(contract, agent, guard=guard, max_cycles=1) for _ in range(2)]
    prompts, narratia = recording("")
    await invariant.learn(runs, contract, narratia=narratia)
    assert prompts
    assert "s3cr3t" not in str(prompts)
