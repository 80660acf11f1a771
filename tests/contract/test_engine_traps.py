"""What the engine passes and we must not. The engine's side is pinned, so an upgrade shows."""

import json
from datetime import date

import liminate
import pytest
from liminate.cli import load_pack_from_path

from liminate_invariant import Contract, ContractError

BANNED = 'remember a list called banned with "cn" and "ru"\n'


def engine_passes(source, values, **options):
    outcome = liminate.run(source, inject=values, **options)
    harmless = (liminate.ResultStatus.SUCCESS, liminate.ResultStatus.AMBER_PRECEDENCE)
    return all(result.status in harmless for result in outcome.results)


@pytest.mark.parametrize(
    ("contract", "values"),
    [
        ("require status is equal to passing", {"status": "failing", "passing": "failing"}),
        (
            "remember a list called good with passing and done\nrequire good includes status",
            {"status": "failing", "passing": "failing"},
        ),
        (BANNED + "forbid banned includes region", {}),
        ("forbid x is equal to 85", {"x": "85"}),
        ("forbid x is equal to 85", {"x": None}),
        ("forbid x is equal to true", {"x": True}),
        ("require x is not above 100", {"x": float("nan")}),
        ("require x is not above 100", {"x": True}),
        ('forbid log includes "error"', {"log": "an error"}),
        ('forbid log includes "error"', {"log": ("error",)}),
        ('forbid log includes "error"', {"log": {"error"}}),
        ("forbid x is above .5", {"x": 0.9}),
        ("forbid s is “dirty”", {"s": "dirty"}),
        ("forbid s is 'dirty'", {"s": "dirty"}),
        ("require x is 1 and y is 2 or z is 3", {"x": 0, "y": 0, "z": 0}),
    ],
)
def test_the_engine_passes_it_and_we_do_not(passes, contract, values):
    assert engine_passes(contract, values)
    assert not passes(contract, values)


@pytest.mark.parametrize(
    "contract",
    ["forbid x is 1,000", "forbid x is 1e3", "expect x is 1", "permit x is 1"],
)
def test_the_engine_passes_it_and_we_refuse_it(contract):
    assert engine_passes(contract, {"x": 1000})
    with pytest.raises(ContractError):
        Contract(contract)


def test_an_empty_quotation_is_no_citation(passes, quotes_pack):
    pack = load_pack_from_path(json.dumps(quotes_pack))
    source = 'remember a source called doc with "some text"\ncite q from doc'
    assert engine_passes(source, {"q": ""}, domain_packs=[pack])
    assert not passes(source, {"q": ""}, packs=[pack])
    assert passes(source, {"q": "some"}, packs=[pack])


def test_we_apply_the_dates_that_the_engine_ignores(judge):
    source = 'require y is 1\nuntil "2020-01-01" require x is 1'
    assert not engine_passes(source, {"x": 2, "y": 1})
    assert [v.passed for v in judge(source, {"x": 2, "y": 1})] == [True]
    assert [v.passed for v in judge(source, {"x": 2, "y": 1}, date(2019, 1, 1))] == [True, False]


@pytest.mark.parametrize(("x", "y", "z", "held"), [(1, 0, 0, True), (0, 1, 0, False)])
def test_and_binds_tighter_than_or(passes, x, y, z, held):
    assert passes("require x is 1 or y is 1 and z is 1", {"x": x, "y": y, "z": z}) is held


def test_the_engine_changes_a_callers_list_and_we_do_not(judge):
    source = (
        "filter xs where each is above 1\nremember a number called n from count xs\nforbid n is 1"
    )
    theirs, ours = [1, 2], [1, 2]
    table = {"xs": liminate.SymbolEntry("xs", theirs, "list_of_numbers")}
    liminate.execute(liminate.parse(liminate.tokenize(source.split("\n")[0])), table)
    assert theirs == [2]
    assert judge(source, {"xs": ours})[0].values == {"xs": [1, 2]}


def test_a_raw_engine_exception_fails_the_claim(judge):
    [verdict] = judge(
        "forbid due is above start plus 9999999", {"due": date.max, "start": date.max}
    )
    assert (verdict.passed, verdict.status) == (False, "ENGINE_ERROR")


def test_the_engine_cannot_order_fields_of_an_empty_list(passes):
    source = "require each line in lines price is below 10"
    assert not engine_passes(source, {"lines": []})
    assert passes(f"{source} unless lines is empty", {"lines": []})
