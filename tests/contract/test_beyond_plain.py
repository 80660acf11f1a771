"""Paths, totals, patterns, times and optional values."""

import pickle
from datetime import UTC, datetime

import pytest
from pydantic import BaseModel

import liminate_invariant as invariant
from liminate_invariant import AgentResponse, Contract, ContractError, OptionError
from liminate_invariant.testing import ScriptedAgent

NOON = "2026-01-01T12:00:00Z"
LINES = [{"amount": 0.1, "paid": 1}, {"amount": 0.2, "paid": 1}]


def order(country):
    return {"order": {"address": {"country": country}}}


# A contract, values that pass, and values that fail.
FORMS = [
    ('require country of address of order is "DE"', order("DE"), order("FR")),
    ('forbid country of address of the order is "FR"', order("DE"), order("fr")),
    (
        "require total is equal to sum amount of lines",
        {"total": 0.3, "lines": LINES},
        {"total": 1, "lines": []},
    ),
    (
        "require sum amount of lines of o is below 1 and count lines of o is 2",
        {"o": {"lines": LINES}},
        {"o": {"lines": LINES[:1]}},
    ),
    (
        "require sum xs of o is 3\nrequire n of o is 1",
        {"o": {"xs": [1, 2], "n": 1}},
        {"o": {"xs": [], "n": 1}},
    ),
    (
        "require highest n of p of ls is 2\nforbid count ls is 0",
        {"ls": [{"p": {"n": 2}}]},
        {"ls": []},
    ),
    (
        "remember a number called r from count xs divided by count ys\nrequire r is 1 divided by 3",
        {"xs": [1], "ys": [1, 2, 3]},
        {"xs": [1], "ys": []},
    ),
    ("require count passengers is not above 1", {"passengers": [{"a": 1}]}, {"passengers": "ab"}),
    (
        "require each l in lines amount is not above paid of l",
        {"lines": LINES},
        {"lines": [{"amount": 2, "paid": 1}]},
    ),
    (
        "require each l in lines of o n of p of l is below count lines of o",
        {"o": {"lines": [{"p": {"n": 0}}]}},
        {"o": {"lines": [{"p": {"n": 1}, "n of p of l": 0}]}},
    ),
    (
        "each lines of o require amount is below 1",
        {"o": {"lines": LINES}},
        {"o": {"lines": [{"amount": 1}]}},
    ),
    (
        "require each o in orders sum amount of lines of o is 0.3",
        {"orders": [{"lines": LINES}]},
        {"orders": [{"lines": LINES}, {"lines": []}]},
    ),
    (
        "each orders require each l in lines amount is below 1",
        {"orders": [{}], "lines": LINES},
        {"orders": [{"lines": [{"amount": 1}]}], "lines": LINES},
    ),
    (
        "require each c in cites known includes c",
        {"cites": ["a"], "known": ["a"]},
        {"cites": ["a", "b"], "known": ["a"]},
    ),
    (
        "require methods of user includes method of payment",
        {"user": {"methods": ["a"]}, "payment": {"method": "a"}},
        {"user": {"methods": []}, "payment": {"method": "a"}},
    ),
    (
        "remember how to cap from o: require n of p of o is below 2\ncap from x\ncap from y",
        {"x": {"p": {"n": 1}}, "y": {"p": {"n": 1}}},
        {"x": {"p": {"n": 1}}, "y": {"p": {"n": 2}}},
    ),
    ('require iban matches "DE[0-9]{2}"', {"iban": "DE12"}, {"iban": "DE123"}),
    ('require iban matches "DE[0-9]{2}"', {"iban": "DE12"}, {"iban": "DE12\n"}),
    ('forbid s matches "bad"', {"s": "good "}, {"s": "bad "}),
    ('forbid s matches ".*key.*"', {"s": "a\nb"}, {"s": "a\nkey"}),
    ('require s not matches "^(a+)+$"', {"s": "a" * 50_000 + "!"}, {"s": "aa"}),
    ('require each s in xs matches "[a-z]+" and s is not empty', {"xs": ["a"]}, {"xs": ["a", "1"]}),
    (
        "require source contains quote",
        {"source": "a b", "quote": "b"},
        {"source": "a b", "quote": " "},
    ),
    (
        "require each q in qs source contains q",
        {"source": "a b", "qs": ["b"]},
        {"source": "a b", "qs": ["b", "c"]},
    ),
    ('forbid path contains ".." or path contains "etc"', {"path": "a.b"}, {"path": "/ETC"}),
    (
        "when due exists\n  require due is above issued",
        {"issued": 1, "due": None},
        {"issued": NOON, "due": NOON},
    ),
    (
        "require each l in lines note not exists or note is not empty",
        {"lines": [{}, {"note": "a"}]},
        {"lines": [{}, {"note": ""}]},
    ),
    ("forbid note of o exists", {"o": {}}, {"o": {"note": 0}}),
    (
        "require end is above start",
        {"start": "2026-01-01T13:00+02:00", "end": datetime(2026, 1, 1, 12, tzinfo=UTC)},
        {"start": NOON, "end": "2026-01-01T13:00+02:00"},
    ),
    (
        "forbid end is above start",
        {"start": NOON, "end": NOON},
        {"start": NOON, "end": "2026-01-01T12:00:00.000000001Z"},
    ),
    (
        "forbid end is above start",
        {"start": NOON, "end": NOON},
        {"start": NOON, "end": "2025-01-01T12:00:00"},
    ),
    ("forbid end is above start", {"start": 2, "end": 1}, {"start": NOON, "end": 1}),
    (
        f'require at is within 1 of "{NOON}"',
        {"at": "2026-01-02T12:00Z"},
        {"at": "2026-01-02T12:01Z"},
    ),
    (
        'require count of box is below 2 and to of mail is "a"',
        {"box": {"count": 1}, "mail": {"to": "a"}},
        {"box": {"count": 1}, "mail": {"to": "b"}},
    ),
    (
        "require to is below count and count is below 3",
        {"to": 1, "count": 2},
        {"to": 1, "count": 3},
    ),
    (
        "require each l in ls count is below sum count of ls",
        {"ls": [{"count": 1}] * 2},
        {"ls": [{"count": 1}]},
    ),
    (
        "require matches is above contains and exists is 1",
        {"matches": 2, "contains": 1, "exists": 1},
        {"matches": 1, "contains": 1, "exists": 1},
    ),
    (
        'require count matches is 1 and contains matches "a"',
        {"matches": [1], "contains": "a"},
        {"matches": [1], "contains": "b"},
    ),
]


@pytest.mark.parametrize(("text", "good", "bad"), FORMS)
def test_each_form_passes_and_fails(text, good, bad):
    contract = Contract(text)
    assert contract.check(good).failures == []
    assert not contract.check(bad)


def spoiled(value):
    """The value with one part, at any depth, made unreadable."""
    yield float("nan")
    if isinstance(value, dict):
        yield from (value | {key: bad} for key in value for bad in spoiled(value[key]))
    elif isinstance(value, list) and value:
        yield from ([bad, *value[1:]] for bad in spoiled(value[0]))


@pytest.mark.parametrize(
    "text",
    [
        'forbid country of address of order is "FR"',
        'forbid country of address of order matches "F."',
        'forbid country of address of order contains "F"',
        "when country of address of order not exists\n  require x is 1",
    ],
)
def test_no_missing_or_invalid_part_passes(text):
    good = order("DE")["order"]
    for bad in (*spoiled(good), None, {}, {"address": None}, {"address": []}, order(None)["order"]):
        assert not Contract(text).check({"order": bad, "x": 2})


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ({}, "o.lines[1].price (item 2) is missing, but it must be a plain number."),
        ({"price": "x"}, 'o.lines[1].price (item 2) is "x", but it must be a plain number.'),
        ({"price": 8}, "sum price of lines of o is 9, but it must be below 5."),
    ],
)
def test_a_failure_names_the_path(item, message):
    contract = Contract("require sum price of lines of o is below 5")
    assert contract.inputs == {"o": "record(lines: list of records(price: number))"}
    (failure,) = contract.check({"o": {"lines": [{"price": 1}, item]}}).failures
    assert failure["message"] == message


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ('require x matches "(?=a)"', "pattern is not valid"),
        ("each xs forbid x of y contains each", "require each"),
        ("require x matches y", "pattern in quotes"),
        ("require count xs exists", "for inputs and their fields"),
        ("require x of y is y", "inside itself"),
        ("require x of y of is 1", "path cannot be read"),
    ],
)
def test_refusals(text, why):
    with pytest.raises(ContractError, match=why):
        Contract(text)


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("require n is below 9 or ok is 1", True),
        ("require n is below 9 or ok is 2", False),
        ("forbid n is above 9 and ok is 2", True),
        ("forbid n is above 9 and ok is 1", False),
        ("forbid ok is above n plus 1", False),
        ("forbid n is 9 unless ok is 1", True),
        ("require ok is 2 unless n is not equal to 9", False),
        ("when ok is 2\n  require n is 1", True),
        ("when n is 2\n  require ok is 1", True),
        ("when n is 2\n  require ok is 2", False),
        ("when ok is 1 unless n is not equal to 2\n  require ok is 2", False),
        ("define big: is above 9\nforbid n is big and ok is 2", True),
        ("define big: is above n\nrequire ok is not big", False),
        ("choose if n is 1: require ok is 1 otherwise require ok is below 2", True),
        ("choose if n is 1: require ok is 2 otherwise require ok is 1", False),
        ("choose if n is 1: require ok is 1 otherwise require ok is 2", False),
        ("remember a number called m from n plus 1\nrequire m is 1 or ok is 1", True),
        ("remember a number called m from n plus 1\nforbid m is 1", False),
        ('forbid n includes "a"', False),
        ("forbid count n is above 1", False),
        ("forbid x of n is 1", False),
        ("forbid x of n is 1 and ok is 2", True),
        ("require each x in n x is 1", False),
        ("forbid n is empty", False),
        ('forbid n contains "a"', False),
        ('compare n to ok\nforbid status of comparison is "match"', False),
    ],
)
def test_an_absent_value_passes_only_where_it_cannot_matter(text, passes):
    contract = Contract(text, optional=["n"])
    assert bool(contract.check({"ok": 1})) is passes
    assert bool(contract.check({"ok": 1, "n": None})) is passes
    assert not contract.check({"ok": 1, "n": float("nan")})


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("require each l in ls n is below 2 or ok is 1", True),
        ("each ls forbid n is above 2", False),
        ("forbid sum n of ls is above 9", False),
        ("forbid highest n of ls is above 9", False),
        ("forbid sum n of ls is above 9 and sum ok of ls is 7", True),
        ("remember a list called k from keep ls where n is above 5\nrequire count k is 0", False),
        ("remember a list called k from keep ls where n exists\nrequire sum n of k is 1", True),
    ],
)
def test_an_absent_field(text, passes):
    contract = Contract(f"{text}\neach ls forbid ok is 0", optional=["ls.n"])
    verdict = contract.check({"ls": [{"n": 1, "ok": 2}, {"ok": 1}]})
    assert bool(verdict) is passes
    assert passes or "ls[1].n" in verdict.failures[0]["message"]


def test_optional_is_part_of_the_contract():
    text = "require n of o is 1"
    contract = Contract(text, optional=["n of o"])
    assert pickle.loads(pickle.dumps(contract)) == contract != Contract(text)
    assert contract.inputs == {"o": "record(n: optional number)"}
    with pytest.raises(OptionError, match=r"'o\.n'"):
        Contract(text, optional=["n"])


REFUND = 'when decision is "pay"\n  require amount is below 9\nrequire review is "ok"'


class Refund(BaseModel):
    decision: str
    amount: int | None = None


@pytest.mark.parametrize(
    ("contract", "options"),
    [(Contract(REFUND, optional=["amount"]), {}), (Contract(REFUND), {"output": Refund})],
)
@pytest.mark.anyio
async def test_optional_lasts_through_resume_and_replay(contract, options):
    agent = ScriptedAgent({"decision": "deny"})
    waiting = {"review": lambda: invariant.PENDING}
    first = await invariant.run(contract, agent, probes=waiting, **options)
    for again in (None, contract):
        result = await invariant.resume(
            first.checkpoint, agent, {"review": lambda: "ok"}, contract=again, **options
        )
        assert (result.converged, result.values) == (True, {"decision": "deny", "review": "ok"})
    assert invariant.replay(result, REFUND.replace("9", "8")).converged


@pytest.mark.anyio
async def test_an_unreadable_reply_shows_nothing_to_be_absent():
    agent = ScriptedAgent(AgentResponse(problem="It is cut off."))
    assert not await invariant.run("forbid secret exists", agent)


def test_the_gate_reasons_about_paths_and_totals_and_makes_nothing_optional():
    contract = 'require n of p of o is below 5\nrequire count xs is 1\nrequire s is "a"'
    codes = [
        invariant.gate(f'when s is "a"\n  require {body}', contract).code
        for body in ("n of p of o is below 3", "n of p of o is 7", "count xs is 2", "s exists")
    ]
    assert codes == ["ADMITTED", "CONTRADICTION", "CONTRADICTION", "WRONG_KIND"]


def test_check_says_which_lines_go_beyond_plain_liminate(cli):
    lines = ("require matches is 1", "when x is 1", "  require count xs is 1", "forbid y exists")
    assert "Beyond plain Liminate: lines 3, 4" in cli("check", cli.contract(*lines)).words


@pytest.mark.parametrize(
    ("rule", "note", "passes"),
    [
        ('forbid note contains "I can\'t"', "Sorry, I can’t", False),
        ('forbid note contains "I can’t"', "Sorry, I can't", False),
        ('forbid note is "555-1234"', "555\u20111234", False),
        ('forbid note matches "^TODO"', "TODO: all\nof it", False),
        ('require note not matches "(?i)^todo"', "TODO: all", False),
        ('forbid note matches "[.]exe$"', "a.exe", False),
        ('forbid note matches "^TODO"', "No TODO", True),
        ('forbid note matches "^TODO$"', "TODO: all", True),
        ('require note matches "^DE"', "DE1", False),
    ],
)
def test_a_text_rule_is_not_escaped_by_typography_or_a_lone_anchor(rule, note, passes):
    assert bool(Contract(rule).check({"note": note})) == passes


def test_contains_takes_no_escape():
    with pytest.raises(ContractError, match="backslash"):
        Contract('forbid note contains "\\n"')
    assert not Contract('forbid note matches ".*\\n.*"').check({"note": "a\nb"})


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("refund_amount", {"refundAmount": 500}),
        ("refund_amount of order", {"order": {"refundAmount": 500}}),
    ],
)
def test_a_value_under_nearly_its_key_is_not_absent(name, values):
    verdict = Contract(f"when {name} exists\n  require {name} is below 100").check(values)
    assert "refundAmount" in verdict.failures[0]["message"]
