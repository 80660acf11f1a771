"""A rule that would pass without checking what its author meant is refused beforehand."""

import pytest

import liminate_invariant as invariant
from liminate_invariant import Contract, ContractError, Guard
from liminate_invariant.testing import ScriptedAgent

SELF_APPROVAL = "forbid approver is requester"
BANNED = "remember a list called places with cn and ru\n"


def refusal(contract, error=ContractError, **options):
    agent = ScriptedAgent({})
    with pytest.raises(error) as raised:
        invariant.run_sync(contract, agent, **options)
    assert agent.calls == 0
    return str(raised.value)


def converges(contract, answer, **options):
    return invariant.run_sync(contract, ScriptedAgent(answer), max_cycles=1, **options).converged


@pytest.mark.parametrize(
    ("contract", "word"),
    [
        (SELF_APPROVAL, "requester"),
        ("require approver is not equal to requester", "requester"),
        ("require amount is below 5 or approver is not equal to requester", "requester"),
        ("forbid approvers includes requester", "requester"),
        ("require approvers not includes requester", "requester"),
        ("forbid amount is above 5 unless approver is not equal to requester", "requester"),
        ("when approver is requester\n  require amount is below 5", "requester"),
        ("choose if tier is gold: require days is below 60 otherwise require days is 1", "gold"),
        ("each lines forbid start is end", "end"),
        ("require each line in lines start of line is not equal to end", "end"),
        ("define own: is requester\nforbid approver is own", "requester"),
        ("define own: is requester\nrequire approver is not own", "requester"),
        (f"remember how to gate: {SELF_APPROVAL}\ngate", "requester"),
        (BANNED + "forbid places includes region", "cn"),
        (BANNED + "require each place in places region is not equal to place", "cn"),
        ("remember a string called boss with owner\nforbid approver is boss", "owner"),
        (
            "remember a list called own from keep lines where approver is requester\n"
            "require count own is 0",
            "requester",
        ),
    ],
)
def test_an_unquoted_word_is_refused_where_a_mismatch_passes(contract, word):
    assert f'Write "{word}" for text' in refusal(contract)
    with pytest.raises(ContractError, match=f"'{word}' is not quoted"):
        Contract(contract).check({})
    assert not Contract(contract, strict=False).check({})


@pytest.mark.parametrize(
    ("contract", "answer"),
    [
        ("require build is green", {"build": "green"}),
        ("require build is green or build is amber", {"build": "amber"}),
        ("forbid build is not equal to green", {"build": "green"}),
        ("require labels includes ready", {"labels": ["ready"]}),
        ("forbid amount is above 5 unless tier is gold", {"amount": 9, "tier": "gold"}),
        ("define good: is green\nforbid build is not good", {"build": "green"}),
        (BANNED + "require places includes region", {"region": "cn"}),
        ("forbid urgent is true", {"urgent": False}),
        ("forbid summary is empty\nforbid title is blank", {"summary": "a", "title": "b"}),
    ],
)
def test_it_is_text_where_a_mismatch_fails(contract, answer):
    assert converges(contract, answer)


def test_a_word_that_is_supplied_or_declared_is_a_name():
    declared = Contract(SELF_APPROVAL, inputs=["requester"])
    for approver, passes in ("kim", False), ("lee", True):
        answer = {"approver": approver}
        assert converges(SELF_APPROVAL, answer, probes={"requester": lambda: "kim"}) is passes
        assert converges(SELF_APPROVAL, answer, given={"requester": "kim"}) is passes
        assert converges(declared, answer | {"requester": "kim"}) is passes


def test_a_guard_takes_unquoted_text_only_from_a_contract_that_is_not_strict():
    def ship(region: str):
        return True

    with pytest.raises(ContractError, match="'cn' is not quoted"):
        Guard().tool(Contract("forbid region is cn"))(ship)
    guard = Guard()
    guarded = guard.tool(Contract("forbid region is cn", strict=False))(ship)
    with guard.session("chat"):
        assert guarded("de")
        with pytest.raises(invariant.EffectBlocked):
            guarded("cn")


def test_flags_and_settings_give_strict_its_three_values(cli):
    cli.file("passes.limn", "forbid build is red")
    cli.file("fails.limn", "require build is green")

    def statuses(*flags):
        return [cli("check", name, *flags).status for name in ("passes.limn", "fails.limn")]

    assert statuses() == [2, 0]
    assert statuses("--strict") == [2, 2]
    assert statuses("--no-strict") == [0, 0]
    supplies = '[agent]\nsupplies = ["build"]'
    cli.file("invariant.toml", supplies)
    assert statuses() == [2, 2]
    assert statuses("--no-strict") == [0, 0]
    cli.file("invariant.toml", f"strict = false\n{supplies}")
    assert statuses() == [0, 0]
    assert statuses("--strict") == [2, 2]


@pytest.mark.anyio
async def test_a_run_that_was_stored_as_not_strict_resumes_until_its_text_changes():
    """Earlier releases stored every run so, unless it was strict."""
    text = "forbid build is red"
    lax = Contract(text, strict=False)
    first = await invariant.run(lax, ScriptedAgent({"build": "red"}), max_cycles=1)
    agent = ScriptedAgent({"build": "green"})
    for contract in None, text, Contract(text), lax:
        assert await invariant.resume(first.checkpoint, agent, contract=contract, more_cycles=1)
    assert not invariant.replay(first, text).changes
    with pytest.raises(ContractError, match="'requester' is not quoted"):
        await invariant.resume(first.checkpoint, agent, contract=SELF_APPROVAL, accept_changes=True)
    with pytest.raises(ContractError, match="'requester' is not quoted"):
        invariant.replay(first, SELF_APPROVAL)
