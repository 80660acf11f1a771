"""Given values, and hidden ones."""

from datetime import UTC, datetime

import pytest

import liminate_invariant as invariant
from liminate_invariant import CheckpointError, Hidden, OptionError

pytestmark = pytest.mark.anyio

RULE = "require refund is not above total of order"


async def test_the_agent_cannot_replace_a_given_value_and_is_not_asked_for_it():
    order, tasks = {"total": 50}, []

    def agent(task):
        tasks.append(task)
        order["total"] = 1000
        return {"refund": 80, "order": {"total": 100}}

    text = f"{RULE}\nrequire total of order is above 0"
    result = await invariant.run(text, agent, given={"order": order})
    assert result.converged is False
    assert list(tasks[0].wanted) == ["refund"]
    assert tasks[0].given == ["order"]
    assert [claim.basis for claim in result.claims] == ["mixed", "given"]
    assert "50" in result.claims[0].message


async def test_a_given_name_is_never_a_word():
    result = await invariant.verify(
        "require city is home", {"city": "home"}, given={"home": "Oslo"}
    )
    assert not result


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"given": {"ordr": {}}}, "No claim reads the given value 'ordr'. Did you mean"),
        ({"given": {"order": {"total": "much"}}}, "does not fit.*much"),
        ({"given": {"order": Hidden({"total": "much"})}}, "does not fit(?!.*much)"),
        ({"given": {"order": {"total": Hidden(5)}}}, "type Hidden"),
        ({"given": {"order": {"total": 1}}, "probes": {"order": dict}}, "both supply"),
        ({"given": ["order"]}, "must map names"),
    ],
)
async def test_a_wrong_given_value_is_refused(options, why):
    with pytest.raises(OptionError, match=why):
        await invariant.verify(RULE, {}, **options)


async def test_a_resume_keeps_given_values_and_asks_for_hidden_ones():
    text = f"{RULE}\nrequire refund is not above cap"
    given = {"order": {"total": 50}, "cap": Hidden(45)}
    done = await invariant.verify(text, {"refund": 40}, given=given)

    def resume(**again):
        return invariant.resume(done.checkpoint, lambda task: {}, given=again)

    assert await resume(cap=Hidden(45))
    for again, why in [
        ({}, "Give it again"),
        ({"cap": 45}, "Give it again, as Hidden"),
        ({"cap": Hidden(5)}, "not the one that the run had"),
        ({"cap": Hidden(45), "order": {"total": 1}}, "another value"),
        ({"cap": Hidden(45), "refund": 1}, "given no value for 'refund'"),
    ]:
        with pytest.raises(CheckpointError, match=why):
            await resume(**again)
    with pytest.raises(OptionError, match="hidden value 'cap'"):
        invariant.replay(done, text)
    assert invariant.replay(done, text, given={"cap": Hidden(45)}).converged
    assert not invariant.replay(done, "require refund is above total of order").converged


NINE = datetime(2026, 12, 25, 9, tzinfo=UTC)


@pytest.mark.parametrize(
    ("booked", "slot", "same"),
    [
        (NINE, "2026-12-25T09:00:00Z", True),
        (NINE, "2026-12-25T10:00+01:00", True),
        (NINE, "2026-12-25T10:00:00Z", False),
        (NINE, "2026-12-25T09:00:00", None),
        (NINE.replace(tzinfo=None), "2026-12-25 09:00", True),
        (NINE.date(), "2026-12-25", True),
        (NINE.date(), "2026-12-26", False),
        (NINE.date(), "December 25, 2026", None),
        (NINE.date(), "2026-12-25T09:00:00Z", None),
    ],
)
@pytest.mark.parametrize("rule", ["slot is booked", "booked includes slot"])
async def test_a_given_date_or_time_is_not_compared_as_text(rule, booked, slot, same):
    contract = invariant.Contract(f"require {rule}\nforbid {rule}", inputs=["slot"])
    given = {"booked": [booked.replace(day=1), booked] if "includes" in rule else booked}
    result = await invariant.verify(contract, {"slot": slot}, given=given)
    assert [claim.status == "verified" for claim in result.claims] == [same is True, same is False]


@pytest.mark.parametrize(
    ("rule", "given"),
    [
        ("forbid banned includes country", {"banned": ["KP"]}),
        ("forbid banned of shop includes country or n is 1", {"shop": {"banned": ["KP"]}}),
    ],
)
async def test_a_word_that_is_looked_for_in_a_given_list_must_be_made_clear(rule, given):
    with pytest.raises(invariant.ContractError, match="'country' is looked for in a given list"):
        await invariant.verify(rule, {"n": 0}, given=given)
    named = invariant.Contract(rule, inputs=["country"])
    assert not await invariant.verify(named, {"n": 0, "country": "KP"}, given=given)
    assert await invariant.verify(named, {"n": 0, "country": "NO"}, given=given)
