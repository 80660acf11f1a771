"""Cells that are text, columns of mixed kinds, and what is said of input past a limit."""

import pytest

import liminate_invariant as invariant
from liminate_invariant import Contract, ContractError
from liminate_invariant.testing import ScriptedAgent

NUMERALS = [str(number) for number in range(10_000, 10_100)]


@pytest.mark.parametrize("cell", ["02134", "2134.00", "+2134", "2.134E3"])
@pytest.mark.parametrize(
    "rule",
    [
        "forbid banned includes code",
        "require each c in codes banned not includes c",
        "forbid code is equal to last",
    ],
)
def test_a_number_does_not_escape_a_ban_on_another_spelling_of_it(rule, cell):
    contract = Contract(rule, inputs=["codes"] if "codes" in rule else ["code"])
    given = {"last": cell} if "last" in rule else {"banned": [*NUMERALS, cell]}

    def verify(code):
        answer = {"codes": [1, code]} if "codes" in rule else {"code": code}
        return invariant.verify_sync(contract, answer, given=given)

    result = verify(2134)
    assert not result.converged
    assert f'the text "{cell}"' in result.claims[0].message
    assert not verify(cell).converged
    assert verify(2135).converged


def test_a_number_is_found_among_numerals_as_they_are_usually_spelled():
    rule = "require each c in codes known includes c"
    given = {"known": ["02134", "7.50", *NUMERALS]}
    assert invariant.verify_sync(rule, {"codes": [10_001, "02134"]}, given=given).converged


def test_a_hidden_spelling_is_not_shown():
    contract = Contract("forbid banned includes code", inputs=["code"])
    given = {"banned": invariant.Hidden(["02134"])}
    result = invariant.verify_sync(contract, {"code": 2134}, given=given)
    assert not result.converged
    assert '02134\\"' not in result.model_dump_json()


def test_a_column_of_mixed_kinds_is_not_the_agents_failure():
    rule, known = "require each c in codes known includes c", ["4WQ150", 123456]
    agent = ScriptedAgent({"codes": ["4WQ150"]})
    with pytest.raises(invariant.OptionError, match="one kind"):
        invariant.run_sync(rule, agent, given={"known": known})
    result = invariant.run_sync(rule, agent, probes={"known": lambda: known})
    assert result.claims[0].cause == "probe_error"
    assert len(result.history) == 1
    assert invariant.verify_sync(rule, {"codes": [7]}, given={"known": ["7", 8]}).converged


def test_a_failure_in_a_long_table_names_only_the_row():
    rows = [{"price": 1}] * 130_000 + [{"price": 9}]
    [failure] = Contract("require each r in rows price is below 5").check({"rows": rows}).failures
    assert failure["message"].startswith("rows[130000].price (item 130001) is 9, but")


def test_a_text_that_is_too_long_is_not_said_to_be_of_the_wrong_kind():
    result = invariant.verify_sync('require x contains "a"', {"x": "a" * 16_000_001})
    assert result.claims[0].message.endswith("16,000,000 characters, which is too much to read.")


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("require x is " + "1" * 61, "at most 60 characters"),
        ("require " + " or ".join(f"x is {n}" for n in range(130)), "'or' adds a level"),
    ],
    ids=["number", "alternatives"],
)
def test_a_rule_past_a_limit_is_refused_with_its_cause(rule, cause):
    with pytest.raises(ContractError, match=cause):
        Contract(rule)


@pytest.mark.parametrize(
    ("a", "b"), [("7", "7.00"), ("7.5", "7.50"), ("02134", "2134"), ("-7", "-7.0"), ("1e3", "1000")]
)
def test_two_numerals_for_one_number_are_a_near_miss(a, b):
    for verb in "forbid", "require":
        contract = Contract(f"{verb} a is equal to b", inputs=["a", "b"])
        assert not invariant.verify_sync(contract, {"a": a, "b": b}).converged
        assert not invariant.verify_sync(contract, {"a": a}, given={"b": b}).converged
        assert invariant.verify_sync(contract, {"a": a, "b": "8"}).converged is (verb == "forbid")
    contract = Contract("require each c in codes banned not includes c", inputs=["codes"])
    given = {"banned": [*NUMERALS, b]}
    assert not invariant.verify_sync(contract, {"codes": ["1", a]}, given=given).converged


@pytest.mark.parametrize("code", [2134, "2134", "002134"])
@pytest.mark.parametrize("ban", ['forbid code is "02134"', "forbid banned includes code"])
def test_a_number_that_is_read_as_text_does_not_escape_a_ban(ban, code):
    contract = Contract(f'require code matches "[0-9]+"\n{ban}', inputs=["code"])
    given = {"banned": ["02134"]} if "banned" in ban else {}
    assert not invariant.verify_sync(contract, {"code": code}, given=given).converged
    assert invariant.verify_sync(contract, {"code": 2135}, given=given).converged


def test_numerals_that_are_known_to_be_different_texts_stay_apart():
    assert invariant.verify_sync('forbid version is "3.1"', {"version": "3.10"}).converged
    both = 'require code is "007"\nforbid code is "7"'
    assert invariant.verify_sync(both, {"code": "007"}).converged
    contract = Contract("forbid new is equal to old", inputs={"new": "text"})
    assert invariant.verify_sync(contract, {"new": "3.10"}, given={"old": "3.1"}).converged
