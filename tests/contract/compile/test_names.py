"""Inputs, their kinds, and which unquoted words are names."""

from datetime import date

import pytest

import liminate_invariant as invariant
from liminate_invariant import Contract, ContractError, OptionError
from liminate_invariant._contract import bind

TODAY = date(2026, 6, 1)


@pytest.mark.parametrize(
    ("text", "inputs"),
    [
        ("require x is above cap", {"x": "number", "cap": "number"}),
        ("require x is above 0\nrequire x is limit", {"x": "number", "limit": "number"}),
        ("require x is green", {"x": "text"}),
        ("require x is y\nrequire y is x", {"x": "any", "y": "any"}),
        (
            "require due is below 2027-01-01\nrequire due is above start plus 3",
            {"due": "date", "start": "date"},
        ),
        ('remember a list called ok with "eu"\nrequire ok includes region', {"region": "text"}),
        ('remember a text called want with "a"\nrequire want is got', {"got": "text"}),
        ("forbid codes includes 500", {"codes": "list of numbers"}),
        ("remember a number called n from count calls\nrequire n is 1", {"calls": "list"}),
        ("require coverage of suite is 1", {"suite": "record(coverage: number)"}),
        ('forbid labels of pr includes "wip"', {"pr": "record(labels: list of texts)"}),
        (
            "require each l in lines price is below cap",
            {"lines": "list of records(price: number)", "cap": "number"},
        ),
        ("define big: total is above 9\nforbid order is big", {"order": "record(total: number)"}),
        ('define ok: is above 9 or tier is "a"\nrequire n is ok', {"n": "number", "tier": "text"}),
        ("remember how to gate from v: require v is above 1\ngate from n", {"n": "number"}),
        ("expect y is 1\nshow z\nrequire x is 1", {"x": "number"}),
    ],
)
def test_inputs_and_kinds_come_from_use(text, inputs):
    assert Contract(text).inputs == inputs


def test_a_probe_or_a_declaration_makes_a_word_a_name():
    text = "require build is expected"
    assert bind(Contract(text), (), TODAY).text_words == (("expected", 1),)
    assert list(bind(Contract(text), ("Expected",), TODAY).inputs) == ["build", "expected"]
    declared = Contract(text, inputs={"expected": "date"})
    assert declared.inputs == {"build": "date", "expected": "date"}


def test_strict_refuses_a_word_read_as_text():
    with pytest.raises(ContractError, match="'green' is not quoted"):
        Contract("require build is green", strict=True)
    assert Contract("require build is green", strict=True, inputs=["green"]).inputs


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('require x is 1\nrequire x is "a"', "a number (line 1) and as text (line 2)"),
        ("require x is above 1\nrequire x is true", "'true' is used as text"),
        ("require x is cap\nremember a number called cap with 1", "already uses it"),
        ("remember a number called n with 1\nremember a number called n with 2", "defined twice"),
        ("define p: is 1\ndefine p: is 2\nrequire x is p", "defined twice"),
        ("choose if x is 1: remember a number called n with 1\nrequire n is 1", "never be set"),
        ("remember a number called n from 1 divided by 0\nrequire x is n", "zero"),
        ('until "2030-01-01" remember a number called n with 1\nrequire x is n', "have dates"),
        ('when x is 1\n  until "2030-01-01" require y is 1', "start of a top-level line"),
        ("when x is 1\n  require y is 1 and remember a number called z with 1", "only require"),
        ("require a_b is 1\nrequire a-b is 1", "spelled in two ways"),
        ("require id of p is 1\nrequire p is q", "whole records"),
        ("require x is above y multiplied by z", "plain number"),
        ("require price is 1\neach lines forbid price is 2", "could be a field"),
        ("require x is 1 and finish", "finish"),
    ],
)
def test_what_could_be_misread_is_refused(text, cause):
    with pytest.raises(ContractError) as caught:
        Contract(text)
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    ("probes", "cause"),
    [
        (("test",), "Did you mean 'tests'"),
        (("cap",), "line 1 of the contract defines"),
        (("tests", "TESTS"), "both supply"),
        (("unjudged",), "No claim reads"),
    ],
)
def test_a_probe_must_feed_a_claim(probes, cause):
    text = "remember a number called cap with 1\nrequire tests is cap\nexpect unjudged is 1"
    with pytest.raises(OptionError, match=cause):
        bind(Contract(text), probes, TODAY)


@pytest.mark.parametrize("inputs", ["x", ["y"], {"x": "integer"}, [1], 5])
def test_bad_declarations_are_option_errors(inputs):
    with pytest.raises(OptionError, match="inputs"):
        Contract("require x is 1", inputs=inputs)


@pytest.mark.parametrize(("day", "in_force"), [(9, False), (10, True), (20, True), (21, False)])
def test_a_window_includes_both_its_days_and_covers_its_whole_line(day, in_force):
    text = (
        'require a1 is 1\nstarting "2026-06-10" until 2026-06-20 require b is 1 and require c is 1'
    )
    rules = bind(Contract(text), ("c",), date(2026, 6, day))
    assert (len(rules.claims), len(rules.out_of_window)) == ((2, 0) if in_force else (1, 1))
    assert list(rules.probes) == (["c"] if in_force else [])


def test_a_contract_with_no_claim_in_force_is_refused():
    with pytest.raises(ContractError, match="ended on 2020-01-01"):
        invariant.run_sync('until "2020-01-01" require x is 1', dict)


def test_claims_are_named_by_their_text_and_repeats_stay_apart():
    text = "require x is 1  # why\nrequire x is 1\nwhen x is 1\n\tforbid y is 2\npermit x is 1"
    rules = bind(Contract(text), (), TODAY)
    assert [(claim.name, claim.line, claim.handler) for claim in rules.claims] == [
        ("require x is 1", 1, False),
        ("require x is 1 (line 2)", 2, False),
        ("when x is 1\n  forbid y is 2", 3, True),
    ]
    assert [line for line, _ in rules.notes] == [5]
