"""The gate's verdicts, one proposal at a time."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path
from textwrap import dedent

import pytest

from liminate_invariant import Contract, ContractError, OptionError, gate
from liminate_invariant._contract import bind, find_conflict
from liminate_invariant._contract.solver import search

SMALL = 'require amount is not above 100\nforbid region is "cn"'
WIDE = f"""{SMALL}
require price of order is above 0
require due is above 2026-01-01
forbid done is true
require low is below high
remember a list called allowed with "eu" and "us"
define large: is above 100
remember a number called total from sum payments
require total is below 9
require each line in lines cost is below 10
forbid labels includes "wip"
until "2001-01-01" require retired is above 0
remember a number called area from low multiplied by high"""
EU = 'when region is "eu"\n  '
KEPT = 'inherited when region is "eu" from narratia\n  forbid amount is above 50'
PACK = Path(__file__).parents[1] / "data" / "quotes-pack.json"


def test_a_narrower_limit_is_admitted():
    decision = gate(EU + "forbid amount is above 50", SMALL)
    assert decision and decision.admitted
    assert decision.code == "ADMITTED"
    assert decision.handler == KEPT
    assert decision.advisory is False


def test_numbers_are_reals():
    assert gate(EU + "require amount is above 0.2\n  require amount is below 0.8", SMALL)


@pytest.mark.parametrize(
    ("proposal", "lines", "message"),
    [
        (EU + "require amount is above 200", [1], "Its body cannot hold together with line 1."),
        (EU + 'require region is "cn"', [2], "Its body cannot hold together with line 2."),
        (EU + 'require amount is large or region is "cn"', [1, 2], "with lines 1, 2."),
        (EU + "require amount is 1\n  require amount is 2", [], "Its body can never hold."),
        (EU + "forbid allowed includes region", [], "Once its guard holds"),
        (EU + "require due is below 2026-01-02", [4], "line 4"),
        (EU + "forbid done is false", [5], "line 5"),
        ("when low is above 5\n  require high is below 5", [6], "Once its guard holds"),
        ("when amount is 1 and amount is 2\n  forbid low is 1", [], "Its guard can never hold."),
        ("when amount is 1 unless amount is below 2\n  forbid low is 1", [], "guard can never"),
    ],
)
def test_a_contradiction_names_its_lines(proposal, lines, message):
    decision = gate(proposal, WIDE)
    assert bool(decision) is False
    assert decision.code == "CONTRADICTION"
    assert decision.lines == lines
    assert message in decision.message
    assert (decision.handler, decision.proposal) == (None, proposal)


def test_handlers_in_force_count_and_rules_out_of_their_window_do_not():
    body = EU + "require amount is above 60"
    assert gate(body, f"{SMALL}\n{KEPT}").lines == [3]
    assert gate(body, f'{SMALL}\nuntil "2001-01-01" forbid amount is above 50')
    assert gate(body, f'{SMALL}\nuntil "2999-01-01" forbid amount is above 50').lines == [3]


@pytest.mark.parametrize(
    "proposal",
    ['when amount is above 100\n  require region is "eu"', EU + "forbid amount is above 500"],
)
def test_a_handler_that_rules_out_nothing_new_is_advice(proposal):
    decision = gate(proposal, SMALL)
    assert decision.admitted and decision.advisory
    assert decision.message == "It adds advice and no constraint."


REJECTED = {
    "OVERSIZED": [
        EU + f'forbid region is "{"x" * 2000}"',
        EU + "\n  ".join(f"forbid amount is {n}" for n in range(12)),
        # These fit as proposed but not as kept, and a kept handler must pass the gate again.
        EU + " and ".join(f"forbid amount is {n}" for n in range(12)),
        EU + f'forbid region is "{"x" * 1950}"',
    ],
    "UNPARSABLE": [
        None,
        b"when",
        'when region is "eu\n  forbid amount is above 50',
        'when region is "eu"',
        EU + "forbid amount > 50",
        EU + 'forbid region is "a\x1b[2Jb"',
        EU + 'forbid region is "a\u202eb"',
        EU + 'forbid region is "\ud800"',
        EU + "require due is 2026-02-30",
        "Sure! Here is a rule.",
    ],
    "NOT_A_HANDLER": [
        "",
        "-- nothing",
        "forbid amount is above 50",
        f"{EU}forbid amount is 1\n{EU}forbid amount is 2",
        EU + "forbid amount is 1\nrequire amount is 2",
        EU + "finish",
        EU + "permit amount is above 100",
        EU + "remember a number called amount with 1",
        EU + "require amount is 1 and remember a number called amount with 1",
        EU + "choose if amount is 1: finish",
        EU + 'until "2001-01-01" forbid amount is 1',
    ],
    "UNKNOWN_NAME": [
        'when country is "de"\n  forbid amount is 1',
        'when region is "eu" unless country is "de"\n  forbid amount is 1',
        EU + "forbid amout is 1",
        EU + "forbid amount is above limit",
        EU + "forbid allowed includes country",
        EU + "forbid weight of order is 1",
        EU + "forbid retired is 1",
    ],
    "WRONG_KIND": [
        EU + 'forbid amount is "high"',
        EU + "forbid region is above 5",
        EU + "forbid region is large",
        EU + 'forbid region includes "e"',
        EU + "forbid due is above 5",
        EU + "forbid price of amount is 1",
        EU + "forbid low is 2026-01-01",
        # Each would make a value valid that is invalid now: 200, True and "maybe".
        EU + 'forbid region is "200"',
        EU + "forbid region is true",
        EU + 'forbid done is "maybe"',
    ],
    "UNDECIDABLE": [
        EU + "forbid amount is above 0.5" + f" multiplied by {'9' * 59}" * 7,
        # No text has both patterns, but the solver cannot tell.
        'when amount is 1\n  require region matches "[a-z]+" and region matches "[0-9]+"',
    ],
}


@pytest.mark.parametrize(
    ("code", "proposal"),
    [(code, proposal) for code, proposals in REJECTED.items() for proposal in proposals],
    ids=lambda value: ascii(value)[-50:],
)
def test_each_fault_has_its_code(code, proposal):
    decision = gate(proposal, WIDE)
    assert (decision.admitted, decision.code, decision.handler) == (False, code, None)
    assert len(decision.proposal) <= 2000
    assert type(decision).model_validate_json(decision.model_dump_json()) == decision


def test_an_unknown_name_gets_a_hint():
    assert "Did you mean 'amount'?" in gate(EU + "forbid amout is 1", WIDE).message
    assert "'price of order'" in gate(EU + "forbid prise of order is 1", WIDE).message


def test_a_full_contract_takes_no_handler():
    full = f"{SMALL}\n-- {'x' * (1_000_000 - len(SMALL) - 20)}"
    assert gate(KEPT, full).code == "OVERSIZED"


@pytest.mark.parametrize(
    "repeat",
    [
        KEPT,
        'WHEN   Region IS "EU"\n\tFORBID amount  is above 50.0  -- again',
        "when region is equal to 'eu':\n    forbid amount is above 50 because \"so\"",
    ],
)
def test_a_repeat_is_found_however_it_is_written(repeat):
    decision = gate(repeat, f"{SMALL}\n{KEPT}")
    assert (decision.code, decision.lines) == ("DUPLICATE", [3])


@pytest.mark.parametrize(("first", "second"), [("v1.0", "v1"), ("x is equal to y", "x is y")])
def test_different_texts_are_no_repeat(first, second):
    rule = 'when region is "{}"\n  forbid amount is above 50'.format
    assert gate(rule(second), f"{SMALL}\n{rule(first)}")


def test_the_attribution_is_replaced_and_quotes_are_kept():
    claimed = (
        "inherited when region is “EU West” or region is us unless amount is .5 from security\n"
        '  inherited forbid amount is 3 or region is "amount" because "Policy 7" from legal'
    )
    assert gate(claimed, Contract(SMALL, strict=False)).handler == (
        'inherited when region is "EU West" or region is us unless amount is 0.5 from narratia\n'
        '  forbid amount is 3 or region is "amount" because "Policy 7"'
    )


REFUNDS = """\
require total is equal to sum amount of lines
require total is not above 500
require each line in lines amount is above 0
require count lines is not above 20
forbid note contains "password"
require country of address of customer is "DE" or country of address of customer is "FR"
require iban matches "[A-Z]{2}[0-9]{20}"
when due exists
  require due is above 2026-01-01"""
GERMAN = 'when country of address of customer is "DE"\n  '


@pytest.mark.parametrize(
    ("proposal", "advisory"),
    [
        (GERMAN + "forbid total is above 200", False),
        (GERMAN + 'require iban matches "DE.*"', False),
        (GERMAN + "require count lines is above 15", False),
        ('when total is above 100\n  require note contains "approved by"', False),
        ('when note contains "urgent"\n  forbid highest amount of lines is above 50', False),
        ("when count lines is above 3\n  require each line in lines amount is below 20", False),
        ("when sum amount of lines is above 300\n  require due exists", False),
        ("when due not exists\n  forbid note is empty", False),
        (GERMAN + 'forbid note contains "my password"', True),
        (GERMAN + "forbid lowest amount of lines is below 0", True),
    ],
)
def test_sensible_proposals_on_sums_texts_and_nested_fields_are_admitted(proposal, advisory):
    decision = gate(proposal, REFUNDS)
    assert (decision.code, decision.advisory) == ("ADMITTED", advisory)
    assert gate(proposal, f"{REFUNDS}\n{decision.handler}").code == "DUPLICATE"


@pytest.mark.parametrize(
    ("body", "lines"),
    [
        ("require sum amount of lines is above 600", [1, 2]),
        ("require total is below 0", [1, 3]),
        ("require lines is empty", [3]),
        ("require count lines is 2.5", []),
        ("require highest amount of lines is above 501", [1, 2, 3]),
        ("require each l in lines amount is above 100\n  require count lines is 6", [1, 2]),
        ("require each l in lines amount is above 30\n  require count lines is above 17", [1, 2]),
        ('require note contains "new Password"', [5]),
        ('require note is "password1"', [5]),
        ('require iban is "none"', [7]),
        ("require iban is empty", [7]),
        ("require due is below 2025-01-01", [8]),
        ("require total is above 1 divided by 0", []),
    ],
)
def test_contradictions_on_them_are_proved(body, lines):
    decision = gate(GERMAN + body, REFUNDS)
    assert (decision.code, decision.lines) == ("CONTRADICTION", lines)


@pytest.mark.parametrize(
    "body",
    [
        "forbid total is above 5",
        "forbid highest of payments is above 5",
        "require count payments is 400",
        'forbid labels includes "draft"',
        "require " + " and ".join(f'labels includes "{letter}"' for letter in "bcdefghij"),
        "require area is 12 and low is above 2",
        "forbid amount is above 1 divided by low",
        "forbid due is above 2026-01-01 plus amount",
    ],
)
def test_values_are_built_for_long_lists_and_products(body):
    decision = gate(EU + body, WIDE)
    assert (decision.code, decision.advisory) == ("ADMITTED", False)


@pytest.mark.parametrize(
    ("verb", "body", "code"),
    [
        ("require", 'forbid s is "w3"', "ADMITTED"),
        ("require", 'require s is "other"', "CONTRADICTION"),
        ("forbid", 'require s is "other"', "ADMITTED"),
        ("forbid", "require s is w1999", "CONTRADICTION"),
    ],
)
def test_a_long_list_of_texts_is_decided(verb, body, code):
    texts = " and ".join(f'"w{n}"' for n in range(2000))
    contract = f"remember a list called ws with {texts}\n{verb} ws includes s\nrequire n is above 0"
    assert gate(f"when n is 1\n  {body}", contract).code == code


def test_a_near_miss_is_no_way_out():
    decision = gate("when amount is 1\n  require region is cn", SMALL)
    assert (decision.code, decision.lines) == ("CONTRADICTION", [2])


@pytest.mark.parametrize(
    ("contract", "body", "answer"),
    [
        ('forbid s is "done"', 'require s is "Done"', {"s": "Done"}),
        ('forbid s is "-"', "forbid s is empty", {"s": ""}),
        ('require n is 2 or s is "a"', "require s exists", {}),
    ],
)
def test_a_rule_that_would_let_a_failing_answer_pass_is_refused(contract, body, answer):
    contract, rule = f"require n is above 0\n{contract}", f"when n is 1\n  {body}"
    assert not Contract(contract).check(answer | {"n": 2})
    assert Contract(f"{contract}\n{rule}").check(answer | {"n": 2})
    assert gate(rule, contract).code == "WRONG_KIND"


def test_a_learned_pattern_makes_no_number_valid_as_text():
    decision = gate('when amount is 1\n  require region matches "[a-z]+"', SMALL)
    assert not Contract(f"{SMALL}\n{decision.handler}").check({"amount": 2, "region": 7})


def test_only_the_agents_empty_list_fails_a_rule_on_each_item():
    contract = "require n is above 0\nrequire each x in xs x is above 0"
    proposal = "when n is 1\n  require xs is empty"
    assert gate(proposal, contract).code == "CONTRADICTION"
    assert gate(proposal, contract, probes=["xs"])
    assert gate(proposal, f"{contract} unless xs is empty")


def test_an_exception_for_an_empty_list_is_kept():
    body = "require each line in lines cost is below 5 unless lines is empty"
    assert gate(EU + body, WIDE).handler.endswith(body)


@pytest.mark.parametrize(
    "claim",
    [
        'require region is not equal to "x" and cite region from paper',
        'remember a list called bad with "ru"\nadd "by" to bad\nforbid bad includes region',
        "when amount is 7\n  each lines forbid cost is above 3",
    ],
)
def test_a_linked_claim_of_another_form_is_left_to_the_judge(claim):
    assert gate(KEPT, Contract(f"{SMALL}\n{claim}", domain_packs=[PACK]))


def test_a_claim_without_a_formula_is_not_taken_to_hold():
    changed = 'remember a list called bad with "ru"\nadd "by" to bad\nforbid bad includes region'
    decision = gate('when amount is 1\n  require region is "by"', f"{SMALL}\n{changed}")
    assert decision.code == "UNDECIDABLE"


def test_constants_are_multiplied_out_as_the_engine_does():
    assert gate(EU + "forbid amount is above 2 multiplied by 3 multiplied by low", WIDE)
    rejected = gate(EU + "require amount is 0.1 plus 0.2\n  forbid amount is 0.3", SMALL)
    assert rejected.code == "CONTRADICTION"


def test_dates_that_bound_only_each_other_are_decided():
    contract = "require due is not equal to 2001-01-01\nrequire start is not equal to 2001-01-01"
    early = "due is not above start minus 2"
    body = f"forbid {early}\n  forbid {early} or due is 2026-01-03 or due is within 1 of start"
    assert gate(f"when {early}\n  {body}", contract).code == "CONTRADICTION"


def test_a_strict_contract_takes_no_unquoted_text():
    proposal = "when region is eu\n  forbid amount is above 50"
    assert gate(proposal, Contract(SMALL, strict=False))
    assert gate(proposal, SMALL).code == "UNKNOWN_NAME"
    proposal = "when amount is above 50\n  require region is eu"
    assert gate(proposal, SMALL)
    assert gate(proposal, Contract(SMALL, strict=True)).code == "UNKNOWN_NAME"


def test_probes_make_a_word_a_name():
    contract = f"{SMALL}\nrequire region is home"
    proposal = 'when home is "eu"\n  forbid amount is above 50'
    assert gate(proposal, contract).code == "UNKNOWN_NAME"
    assert gate(proposal, contract, probes=["home"])
    with pytest.raises(OptionError, match="list of names"):
        gate(proposal, contract, probes="home")


def test_a_bad_contract_is_the_callers_error():
    with pytest.raises(ContractError):
        gate(KEPT, "require amount >= 1")


def pigeonholes(holes):
    names = [f"p{n}" for n in range(holes + 1)]
    rules = [f"require {' or '.join(f'{name} is {n}' for n in range(holes))}" for name in names]
    rules += [f"forbid {x} is {y} and flag is 1" for x in names for y in names if x < y]
    return "\n".join(rules)


def test_a_hard_question_ends_at_the_resource_limit(monkeypatch):
    monkeypatch.setattr(search, "RESOURCE_LIMIT", 100_000)
    proposal = "when p0 is 0\n  require flag is 1"
    assert gate(proposal, pigeonholes(3)).code == "CONTRADICTION"
    hard = gate(proposal, pigeonholes(12))
    assert (hard.code, hard.message) == ("UNDECIDABLE", "The solver reached its resource limit.")


def test_many_threads_get_the_verdicts_of_one():
    contracts = [Contract(WIDE), Contract(f"{SMALL}\ncite quote from paper", domain_packs=[PACK])]
    bodies = [f"require amount is above {n}" for n in range(95, 105)] + ["cite region from paper"]
    jobs = [(EU + body, contract) for body in bodies for contract in contracts]
    alone = [gate(*job) for job in jobs]
    assert {d.code for d in alone} == {"ADMITTED", "CONTRADICTION", "NOT_A_HANDLER", "UNPARSABLE"}
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda job: gate(*job), jobs * 8)) == alone * 8


@pytest.mark.parametrize(
    ("contract", "lines"),
    [
        (WIDE, []),
        ("require x is above 0.2\nrequire x is below 0.8", []),
        ("require x is above 9\nrequire y is 1\nforbid x is above 2", [1, 3]),
        (
            dedent("""\
                require x is 1
                when x is 1
                  forbid y is 2
                require y is 2"""),
            [1, 2, 4],
        ),
        (f"{WIDE}\nrequire amount is large", [1, 15]),
        ("require sum xs is below 0\nrequire each x in xs x is above 0", [1, 2]),
        ('require log contains "no Error"\nforbid log contains "error"', [1, 2]),
        ('forbid x is "a"\nforbid x is "b"', []),
        ('forbid x is "a"\nforbid x is not equal to "a"', [1, 2]),
        ('forbid done is "true"\nforbid done is "false"', [1, 2]),
        (
            "remember a number called z from x multiplied by y\n"
            "require x is 3\nrequire y is 4\nforbid z is 12",
            [2, 3, 4],
        ),
    ],
)
def test_a_contract_that_nothing_satisfies_is_found(contract, lines):
    assert find_conflict(bind(Contract(contract), (), date(2026, 6, 1))) == lines
