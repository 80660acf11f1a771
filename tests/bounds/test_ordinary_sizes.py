"""What the bounds must let through, and what must not slip past them."""

import pytest

import liminate_invariant as invariant


def run(contract, answer):
    return invariant.run_sync(contract, lambda task: answer, max_cycles=1)


@pytest.mark.parametrize(
    "rule",
    [
        "require x is not above 1 divided by q minus 2 divided by q",
        "forbid x is above 1 divided by q minus 2 divided by q",
        "when x is above 1 divided by q minus 2 divided by q\n  forbid x is 5",
        "require each i in xs i is not above 1 divided by q minus 2 divided by q",
    ],
)
def test_arithmetic_that_overflows_is_no_pass(rule):
    answer = {"x": 5, "xs": [5], "q": 1e-320}
    assert "too large" in run(rule, answer).claims[0].message
    assert run(rule, answer | {"q": -1e-200}).converged


def test_a_slight_claim_is_judged_after_the_allowance_is_spent():
    heavy = "remember how to search: forbid highest of xs is 0\neach xs search\n"
    result = run(f"{heavy}require x is 1", {"xs": [1] * 50_000, "x": 1})
    assert [claim.status for claim in result.claims] == ["escalated", "verified"]


def test_ten_rules_on_ten_thousand_records_fit():
    rule = "require each line in lines price is below {} and units is above 0\n"
    lines = [{"price": 1, "units": 2, "sku": "a", "note": "n" * 80}] * 10_000
    assert run("".join(map(rule.format, range(2, 12))), {"lines": lines}).converged


@pytest.mark.parametrize(
    "contract",
    [
        "require each i in xs i is below top",
        "remember how to go from v: require each i in xs i is below v\ngo from top",
        "remember how to go from v: require each i in v i is above 0\ngo from xs",
        "remember a number called n from count xs then require each i in xs i is below n",
        "each xs add 1 to ys\nrequire ys includes 1",
    ],
)
def test_one_walk_over_a_long_list_fits(contract):
    assert run(contract, {"xs": [1] * 90_000, "ys": [2], "top": 2}).converged


def test_a_field_costs_the_same_however_large_its_record_is():
    contract = "".join(f"require failed of suite is below {n}\n" for n in range(1, 300))
    assert run(contract, {"suite": {"failed": 0, "names": ["t"] * 90_000}}).converged


def test_a_key_past_an_answers_limit_still_contradicts_an_earlier_one():
    filler = dict.fromkeys("abcde", "t" * 3_900_000)
    assert not run("require x is 1", {"x": 1, **filler, "X": 2}).converged


def test_a_timeout_beyond_a_float_is_refused():
    with pytest.raises(invariant.OptionError, match="too large"):
        invariant.run_sync("require x is 1", dict, timeout=10**400)
