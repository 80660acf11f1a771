"""A near miss never makes a rule pass, and an ordinary variant never makes it fail."""

import json

import pytest

import liminate_invariant as invariant
from liminate_invariant import Contract, EffectBlocked, Guard
from liminate_invariant.testing import ScriptedAgent

pytestmark = pytest.mark.anyio

SOURCES = ["agent", "probe", "given", "hidden", "fact", "argument", "check"]
COMPOSED, DECOMPOSED = "Caf\u00e9 Nord", "Cafe\u0301\u00a0Nord"


async def passes(rule, values, source):
    """Whether the rule passes when this source supplies all the values."""
    contract = Contract(rule, inputs=list(values))
    if source == "check":
        return bool(contract.check(values))
    if source == "fact":
        return runs(contract, {}, facts=lambda: values)
    if source == "argument":
        return runs(contract, values)
    answer, options = {}, {}
    if source == "agent":
        answer = values
    elif source == "probe":
        options["probes"] = {name: lambda v=value: v for name, value in values.items()}
    elif source == "given":
        options["given"] = values
    else:
        options["given"] = {name: invariant.Hidden(value) for name, value in values.items()}
    result = await invariant.run(contract, ScriptedAgent(answer), max_cycles=1, **options)
    return result.converged


def runs(contract, arguments, facts=None):
    guard = Guard()
    tool = guard.tool(contract, facts=facts, name="tool")(lambda **_: 1)
    try:
        with guard.session("one"):
            tool(**arguments)
    except EffectBlocked:
        return False
    return True


def message(rule, **values):
    (failure,) = Contract(rule).check(values).failures
    return failure["message"]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("rule", "bad", "good"),
    [
        ('forbid x is "failed"', "FAILED", "passed"),
        ('forbid x is "in progress"', "in_progress", "in review"),
        ('require x is not equal to "in-progress"', "InProgress.", "progress"),
        ('require x is "in progress"', "in_progress", "in\u00a0progress"),
        ('forbid x includes "shipped"', ["new", "SHIPPED"], ["new", "unshipped"]),
        ('forbid s of x is "shipped"', {"s": "SHIPPED"}, {"s": "new", "other": "SHIPPED"}),
        ('forbid x contains "error"', "line 1\nERROR: no disk", "to err or not"),
        ('forbid x contains "drop table"', "DROP__TABLE users", "droptable users"),
        ('require x contains "no errors"', "No errors", "saw no\u202ferrors"),
        ('forbid x matches "(?i)drop|delete"', "DROP TABLE users", "SELECT 1"),
        ('forbid x matches ".*DROP.*"', "select 1;\ndrop table users", "select 1"),
        ('require x matches "[a-z]+"', "abc!", "abc"),
        ("forbid x is empty", "\u200b", "empty"),
        ("require x is empty", "empty", " \u00a0\n"),
        (f'require x is "{COMPOSED}"', "Cafe Nord", DECOMPOSED),
        (f'require x is "{DECOMPOSED}"', "Cafe Nord", COMPOSED),
        (f'forbid x is "{COMPOSED}"', DECOMPOSED, "Cafe Nord"),
        (f'require x matches "{DECOMPOSED}"', "Cafe Nord", COMPOSED),
        (f'require x matches "{COMPOSED}"', "Cafe Nord", DECOMPOSED),
    ],
)
async def test_the_source_makes_no_difference(rule, bad, good, source):
    assert not await passes(rule, {"x": bad}, source)
    assert await passes(rule, {"x": good}, source)


@pytest.mark.parametrize("source", SOURCES)
async def test_two_values_of_one_source(source):
    assert not await passes("forbid x is y", {"x": "Ann Lee", "y": "ann_lee"}, source)
    assert not await passes("forbid p of x is q of x", {"x": {"p": "Ann", "q": "ann"}}, source)
    assert await passes("require x is y", {"x": COMPOSED, "y": DECOMPOSED}, source)
    assert await passes("require x includes y", {"x": [DECOMPOSED], "y": COMPOSED}, source)
    assert await passes("require x contains y", {"x": f"At {DECOMPOSED}.", "y": COMPOSED}, source)
    whole = 'compare x to y\n{} status of comparison is "match"'
    assert await passes(whole.format("require"), {"x": [COMPOSED], "y": [DECOMPOSED]}, source)
    assert not await passes(whole.format("forbid"), {"x": {"k": "a"}, "y": {"k": "A"}}, source)


@pytest.mark.parametrize(
    ("written", "value", "near"),
    [
        ("1-23", "12-3", False),
        ("1-23", "123", False),
        ("1-23", "1 23", True),
        ("1-23", "1_\u201323", True),
        ("-5", "5", False),
        ("-.5", ".5", False),
        ("at -5", "at 5", False),
        ("-5", "\u22125", True),
        ("W-5", "w5", True),
    ],
)
def test_separators_count_in_numbers(written, value, near):
    assert bool(Contract(f'forbid x is "{written}"').check({"x": value})) is not near


@pytest.mark.parametrize(
    ("rule", "value", "passed"),
    [
        ('forbid x matches "^drop"', "DROP it", False),
        ('forbid x matches "^drop"', "a drop", True),
        ('forbid x matches "^drop$"', "drops", True),
        ('forbid x matches "^drop$"', " drop\n", False),
        ('forbid x matches "(?-i)DROP"', "drop it", True),
        ('forbid x matches "(?-i)DROP"', "do DROP it", False),
        ('forbid x matches "[^a-z]"', "abC", False),
        ('forbid x matches "\\x{a0}"', "a\u00a0b", False),
        ('forbid x matches "[\u00a0-\u00ff]"', "a b", True),
        ('require x matches "[^a-z]+"', "ABC", True),
        ('require x matches "[a-z]+"', " abc", False),
        ('require x matches "[a-z ]+" and x is "abc"', " abc", True),
        ('require x matches "[0-9]+" or x matches "[A-Z0-9]+"', "AB12", True),
        ('forbid x contains "--"', "select a - b from c", True),
        ('forbid x contains "--no-verify"', "git commit --NO_VERIFY", False),
        ('forbid x contains "--force"', "use force", True),
        ('forbid x contains ".."', "a.b", True),
        ('forbid x contains "\u200b"', "ab", True),
        ('forbid x contains "done."', "Done", False),
    ],
)
def test_how_far_a_search_reaches(rule, value, passed):
    assert bool(Contract(rule).check({"x": value})) is passed


@pytest.mark.parametrize(
    ("rule", "values", "passed"),
    [
        ('forbid x is "a" unless y is "b"', {"x": "A", "y": "B"}, False),
        ('forbid x is "a" unless y is "b"', {"x": "A", "y": "b"}, True),
        ('forbid x contains "a" unless y contains "a"', {"x": "A", "y": "A!"}, False),
        ('forbid x matches "a" unless y matches "b"', {"x": "A", "y": "B"}, False),
        ('require x is not equal to "a" or x is "a" and n is 1', {"x": "A", "n": 1}, True),
        ('require x not contains "a" or x contains "a" and n is 1', {"x": "A", "n": 1}, True),
        *(
            (rule, {"x": "Gold", "n": n}, n == 20)
            for n in (20, 40)
            for rule in (
                'choose if x is "gold": require n is below 60 otherwise require n is below 30',
                'choose if x matches "gold": require n is below 30 otherwise require n is below 60',
            )
        ),
        *(
            (
                f'remember a list called bad from keep rows where note {test} "drop"\n'
                f"require count bad is not above {most}",
                {"rows": [{"note": "DROP"}, {"note": "keep"}]},
                most == 1,
            )
            for test in ("is", "contains", "matches")
            for most in (0, 1)
        ),
    ],
)
def test_a_claim_must_pass_in_every_reading_and_no_more(rule, values, passed):
    assert bool(Contract(rule).check(values)) is passed


async def test_a_text_that_is_exactly_in_a_trusted_list_is_no_near_miss_of_its_siblings():
    rule = 'require each u in users name of u is not equal to who or role of u is "admin"'
    contract = Contract(rule, inputs=["who"])
    users = [{"name": "ann", "role": "admin"}, {"name": "Ann", "role": "guest"}]
    assert await invariant.verify(contract, {"who": "ann"}, given={"users": users})
    assert not await invariant.verify(contract, {"who": "ANN"}, given={"users": users})
    assert not await invariant.verify(contract, {"users": users}, given={"who": "ann"})


async def test_one_row_of_a_trusted_list_excuses_no_other():
    rows = [{"s": "failed", "known": True}, {"s": "FAILED", "known": False}]
    rule = 'each rows forbid s is "failed" unless known is true'
    assert not await invariant.verify(rule, {}, given={"rows": rows})


def test_many_near_misses_that_decide_nothing_are_no_fault():
    known = [f"{letter}{n}" for letter in "aA" for n in range(100)]
    cited = Contract("require each c in cites known includes c", inputs=["known"])
    assert cited.check({"cites": known, "known": known})
    rows = [{"note": f"ERROR {n}", "seen": True} for n in range(100)]
    rule = 'require each r in rows note of r not contains "error" or seen of r is true'
    assert Contract(rule).check({"rows": rows})


@pytest.mark.parametrize("size", [1, 6, 7, 1_000])
def test_one_bad_item_is_found_among_any_number_of_near_misses(size):
    contract = Contract("require each r in rows p of r is not equal to q of r or s of r is t of r")
    rows = [{"p": f"a{n}", "q": f"A{n}", "s": "same", "t": "same"} for n in range(size)]
    assert contract.check({"rows": rows})
    assert not contract.check({"rows": [*rows, {"p": "b", "q": "B", "s": "c", "t": "C"}]})


def test_a_rule_with_too_many_readings_fails():
    bans = "".join(f'x{n} is "a" and n is 1 or ' for n in range(7))
    values = {f"x{n}": "A" + "." * n for n in range(7)}
    assert "too many ways" in message(f"forbid {bans}n is 1", n=0, **values)


def test_the_word_empty_is_a_text_in_a_list():
    contract = Contract("require tags includes empty\nrequire note is empty", strict=False)
    assert contract.check({"tags": ["empty"], "note": ""})
    assert not contract.check({"tags": ["empty"], "note": "empty"})


def test_feedback_quotes_what_the_agent_wrote():
    assert message('forbid sql contains "DROP TABLE"', sql="drop table x") == (
        'sql is "drop table x", but it must not contain "DROP TABLE". '
        "The text that is looked for is there in another spelling, which counts too."
    )
    assert message('forbid status is "done"', status="Done.") == (
        'status is "Done.", but it must not be "done". status has "Done.", which counts as "done".'
    )
    assert 'is " A1"' in message('require each s in skus s matches "[A-Z][0-9]"', skus=[" A1"])


async def test_a_near_miss_reveals_no_text_of_a_given_list():
    banned = [*(f"name {n}" for n in range(100)), "Ann_Lee"]
    contract = Contract("forbid banned includes who", inputs=["who"])
    for given in (banned, invariant.Hidden(banned)):
        result = await invariant.verify(contract, {"who": "ann lee"}, given={"banned": given})
        assert not result.converged
        assert "Ann_Lee" not in result.claims[0].message


async def test_values_are_handed_back_as_they_were_given():
    result = await invariant.verify(f'require x is "{COMPOSED}"', {"x": DECOMPOSED})
    assert result.values == {"x": DECOMPOSED}


def test_a_file_of_values(cli, tmp_path):
    contract = cli.contract('forbid status is "in progress"')
    values = tmp_path / "values.json"
    for status, code in (("IN_PROGRESS", 1), ("done", 0)):
        values.write_text(json.dumps({"status": status}))
        assert cli("check", contract, "--values", values).status == code


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("name", [COMPOSED, DECOMPOSED])
async def test_a_pattern_finds_no_plain_letter_in_an_accented_one(name, source):
    assert await passes('forbid name matches "cafe"', {"name": name}, source)


@pytest.mark.parametrize("sql", ["DR\u200bOP TABLE users", "\uff24\uff32\uff2f\uff30 TABLE users"])
def test_a_forbidden_pattern_is_found_in_any_unicode_form(sql):
    assert not Contract('forbid sql matches "drop"').check({"sql": sql})


def test_terminal_colours_hide_no_forbidden_word():
    assert not Contract('forbid build is "failed"').check({"build": "\x1b[31mfailed\x1b[0m"})


def test_a_backspace_in_a_pattern_is_refused():
    with pytest.raises(invariant.ContractError, match="backspace"):
        Contract('forbid sql matches "\bdrop\b"')
