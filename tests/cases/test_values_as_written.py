"""Names, numbers and texts are judged as the contract's author reads them."""

import sys
from decimal import Decimal
from fractions import Fraction
from textwrap import dedent

import pytest

import liminate_invariant as invariant
from liminate_invariant import Contract, ContractError, InvariantResult
from liminate_invariant.testing import ScriptedAgent

pytestmark = pytest.mark.anyio

BANNED = 'remember a list called banned with "x" and "y"\n'
SKUS = "require each line in lines banned not includes sku of line"
PAID = "require each line in lines refund is not above paid"
LONG = "1.000000000000000001"


async def run(contract, answer, **probes):
    probes = {name: lambda value=value: value for name, value in probes.items()}
    agent = invariant.simple(lambda _: answer) if isinstance(answer, str) else ScriptedAgent(answer)
    return await invariant.run(contract, agent, probes=probes, max_cycles=1)


def lines(*items, **others):
    return {"lines": list(items), **others}


@pytest.mark.parametrize(
    ("contract", "answer", "passes"),
    [
        (BANNED + SKUS, lines({"sku": "x", "banned": []}), False),
        (BANNED + SKUS, lines({"sku": "ok"}), True),
        (BANNED + SKUS, lines({"sku": "ok", "banned": ["ok"]}), True),
        (BANNED + f"remember how to go: {SKUS}\ngo", lines({"sku": "ok"}), True),
        (BANNED + 'each lines require banned not includes "x"', lines({"banned": []}), False),
        (
            "remember a number called cap with 5\n"
            "require each line in lines cap is above cap of line",
            lines({"cap": 4}),
            True,
        ),
        (
            "remember a number called cap with 5\n"
            "require each line in lines qty is below 9 and qty is below cap plus 1",
            lines({"qty": 7, "cap": 100}),
            False,
        ),
        ("each lines forbid start is end", lines({"start": "JFK", "end": "JFK"}), False),
        ("each lines forbid start is end", lines({"start": "JFK", "End": "JFK"}), False),
        ("each lines forbid start is end", lines({"start": "JFK", "end": "LAX"}), True),
        ("each lines forbid start is end", lines({"start": "JFK", "end": "jfk"}), False),
        (
            "each lines forbid start is end",
            lines({"start": "A", "end": "B"}, {"start": "b", "end": "a"}),
            True,
        ),
        (
            "each lines forbid start is end",
            lines({"start": "A", "end": "a"}, {"start": "a", "end": "B"}),
            False,
        ),
        ("forbid start is end", {"start": "JFK", "end": "jfk"}, False),
        ("forbid start is end of trip", {"start": "JFK", "trip": {"end": "jfk."}}, False),
        (
            'require tags includes "a"\nforbid tags includes x of y',
            {"tags": ["A", "a"], "y": {"x": "b"}},
            True,
        ),
        ("require each i in lines x is z of y of i", lines({"x": "a", "y": {"z": "a"}}), True),
        (
            "define round: start is end\nforbid trip is round",
            {"trip": {"start": "A", "end": "A"}},
            False,
        ),
        (
            "define round: start is end\nforbid trip is round",
            {"trip": {"start": "A", "end": "B"}},
            True,
        ),
        (PAID, lines({"refund": 50, "paid": 10}, paid=100), False),
        (PAID, lines({"refund": 50, "paid": None}, paid=100), False),
        (PAID, lines({"refund": 5, "paid": 10}, {"refund": 50}, paid=100), True),
        (
            "remember a list called over-paid from keep lines where refund is above paid\n"
            "remember a number called n from count over-paid\nrequire n is 0",
            lines({"refund": 50, "paid": 10}, paid=100),
            False,
        ),
    ],
)
async def test_names_in_a_walk(contract, answer, passes):
    assert (await run(Contract(contract, strict=False), answer)).converged is passes


async def test_an_item_replaces_no_probe_and_no_declared_input():
    bad, good = lines({"sku": "x", "banned": []}), lines({"sku": "ok"})
    assert not await run(SKUS, bad, banned=["x"])
    assert await run(SKUS, good, banned=["x"])
    assert not await run(Contract(SKUS, inputs=["banned"]), bad | {"banned": ["x"]})
    assert await run(PAID, lines({"refund": 50, "paid": 10}), paid=100)


def test_a_walk_that_misses_its_item_is_refused_with_the_form_to_write():
    with pytest.raises(ContractError, match="sku of item"):
        Contract(BANNED + "each lines forbid banned includes sku")


@pytest.mark.parametrize(
    ("contract", "answer", "passes"),
    [
        *(
            (rule, answer, passes)
            for rule, passes in [
                ("require eth is not above 1", False),
                (f"require eth is {LONG}", True),
            ]
            for answer in ({"eth": Decimal(LONG)}, {"eth": LONG}, f'{{"eth": {LONG}}}')
        ),
        (f"require eth is below {LONG} and eth is not above 1.0", {"eth": 1}, True),
        ("require x is above 0", '{"x": 1e-400}', True),
        ("require x is not above 0", {"x": Decimal("1e-999999999")}, False),
        ("require x is 100000000000000000000000", {"x": 1e23}, True),
        ("require x is 1 divided by 3", {"x": Fraction(1, 3)}, True),
        ("require x is 1 divided by 3", {"x": 1 / 3}, False),
        ("require tax is below cents multiplied by 0.07", {"tax": 7, "cents": 100}, False),
        ("require x is 0.1 plus 0.2", {"x": 0.3}, True),
        ("require x is within 0.01 of 100", {"x": 100.01}, True),
        ("require x is within 0.01 of 100", {"x": "100.010000000000000001"}, False),
        ("remember a number called s from sum xs\nrequire s is 0.3", {"xs": [0.1, 0.2]}, True),
        (
            "remember a number called r from x divided by y multiplied by y\nrequire r is 1",
            {"x": 1, "y": 49},
            True,
        ),
        ("require highest p of lines is not above 1", lines({"p": 1}, {"p": Decimal(LONG)}), False),
        ("require x is y and y is x", {"x": Decimal(LONG), "y": 1}, False),
        ("require x is y and y is x", {"x": Decimal(LONG), "y": LONG + "0"}, True),
        ('forbid x is "red"', {"x": Decimal(LONG)}, False),
    ],
)
async def test_numbers_are_exact(contract, answer, passes):
    assert (await run(contract, answer)).converged is passes


async def test_long_digits_survive_a_store_and_a_resume():
    contract = 'require eth is not above 1 or review is "ok"'
    agent = ScriptedAgent({"eth": Decimal(LONG)})
    first = await invariant.run(contract, agent, probes={"review": lambda: invariant.PENDING})
    stored = InvariantResult.model_validate_json(first.model_dump_json())
    assert stored == first
    assert Decimal(stored.answer["eth"]) == Decimal(LONG)
    result = await invariant.resume(stored.checkpoint, agent, {"review": lambda: "no"})
    assert f"eth is {LONG} " in result.history[0].failures[0]["message"]
    assert result.values["eth"] == Decimal("1.000000000000000001")


async def test_a_change_in_the_last_digit_is_no_stall():
    answers = [{"eth": Decimal(f"1.00000000000000000{n}")} for n in (4, 3, 2, 1, 0)]
    agent = ScriptedAgent(*answers)
    assert await invariant.run("require eth is not above 1", agent, max_cycles=5)


async def test_a_probes_output_keeps_its_digits():
    probe = invariant.probes.output(
        [sys.executable, "-c", f"print('{LONG}')"], json=True, samples=1
    )
    agent = ScriptedAgent({})
    assert await invariant.run("require eth is above 1", agent, probes={"eth": probe})


def test_a_file_of_values_keeps_its_digits(cli, tmp_path):
    (values := tmp_path / "values.json").write_text(f'{{"eth": {LONG}}}')
    assert cli("check", cli.contract("require eth is above 1"), "--values", values).status == 0


@pytest.mark.parametrize(
    ("measured", "claimed", "same"),
    [
        ("3.10", 3.1, None),
        ("3.10", "3.10", True),
        ("3.10", "3.1", None),
        ("007", 7, None),
        ("007", 8, False),
        ("7", 7, True),
        (3.1, "3.10", True),
        ("seven", 7, None),
        ("yes", True, None),
    ],
)
async def test_the_probe_decides_the_kind(measured, claimed, same):
    for verb, passes in (("require", same is True), ("forbid", same is False)):
        result = await run(f"{verb} version is installed", {"version": claimed}, installed=measured)
        assert result.converged is passes


@pytest.mark.parametrize("status", ["Done", "done.", "do\u200bne", "\uff44one", "DONE\u2060."])
async def test_a_near_miss_makes_no_rule_pass(status):
    contract = 'when tests is "fail"\n  forbid status is "done"'
    (claim,) = (await run(contract, {"status": status}, tests="fail")).escalated
    assert 'counts as "done"' in claim.message
    assert await run(contract, {"status": status}, tests="pass")
    assert not await run('require status is "done"', {"status": status})
    assert not await run(Contract("forbid status is done", strict=False), {"status": status})
    assert not await run('forbid tags includes "done"', {"tags": ["a", status]})
    assert not await run('each lines forbid s is "done"', lines({"s": "a"}, {"s": status}))
    listed = Contract("forbid banned includes status", inputs=["status"])
    assert not await run(listed, {"status": status}, banned=["done"])
    assert not await run("forbid log contains status", {"status": status}, log="It is done.")
    assert not await run("forbid status is last", {"status": status}, last="done")
    assert not await run("forbid seen includes last", {"seen": [status]}, last="done")
    assert not await run('when s is "done"\n  require n is 1', {"s": status, "n": 0})
    assert not await run('forbid status is "done"', {}, status=status)


async def test_near_misses_are_tried_together_and_spare_an_exact_text():
    rule = 'forbid x is "a" and y is "b" and z is not equal to "c"'
    assert not await run(rule, {"x": "A", "y": "B", "z": "C"})
    assert await run('require unit is "mb"\nforbid unit is "MB"', {"unit": "mb"})
    assert not await run('forbid city is "Z\u00fcrich"', {"city": "Zu\u0308rich"})


@pytest.mark.parametrize(
    ("value", "empty"),
    [("", True), (" ", True), ([], True), ("x", False), ([0], False), (0, None), (None, None)],
)
async def test_is_empty(value, empty):
    for verb, passes in (("require", empty is True), ("forbid", empty is False)):
        contract = Contract(f"{verb} dob is empty", strict=True)
        assert (await run(contract, {"dob": value})).converged is passes
        assert (await run(f"each lines {verb} d is empty", lines({"d": value}))).converged is passes


async def test_invisible_text_is_not_something_and_empty_may_be_a_name():
    assert not await run("forbid dob is empty", {"dob": "\u200b"})
    assert await run("require full is empty\nrequire empty is above 1", {"full": 2, "empty": 2})


async def test_a_name_in_arithmetic_is_not_both_an_input_and_a_field():
    contract = "require cap is below 100\nrequire each line in lines qty is below cap plus 1"
    answer = lines({"qty": 500, "cap": 999}, cap=10)
    with pytest.raises(ContractError, match="could be a field"):
        await run(contract, answer)
    assert not await run(contract, answer, cap=10)
    assert not await run(Contract(contract, inputs=["cap"]), answer)
    assert await run(contract.replace("cap plus", "cap of line plus"), answer)


@pytest.mark.parametrize("left", ["mass of part", "mass of part of box", "count parts"])
def test_a_path_that_starts_outside_the_item_is_no_rule_on_it(left):
    with pytest.raises(ContractError, match="reads nothing of the items"):
        Contract(f"require each line in lines {left} is below 10")


async def test_a_when_that_only_shows_is_no_claim():
    result = await run(
        dedent("""\
            when x is 1
              show "one"
            when y is 1
              show y
              require z is 1"""),
        {"y": 1, "z": 1},
    )
    assert [(claim.line, claim.status) for claim in result.claims] == [(3, "verified")]


@pytest.mark.parametrize("walk", ["each lines require", "require each line in lines"])
async def test_a_failure_names_the_item_and_gives_the_reason(walk):
    answer = lines(*({"price": 50 if n == 31 else 5} for n in range(1, 60)))
    (claim,) = (await run(f'{walk} price is below 10 because "Offer credit"', answer)).claims
    assert claim.message.startswith("lines[30].price (item 31) is 50, but ")
    assert claim.message.endswith("Reason: Offer credit.")


async def test_a_hidden_text_is_in_doubt_only_for_claims_that_read_it():
    contract = Contract('require code is "abc"\nforbid code is secret', inputs=["secret"])
    agent, given = ScriptedAgent({"code": "abc"}), {"secret": invariant.Hidden("ABC")}
    result = await invariant.run(contract, agent, given=given)
    assert [claim.status for claim in result.claims] == ["verified", "escalated"]
    assert "ABC" not in result.model_dump_json()
