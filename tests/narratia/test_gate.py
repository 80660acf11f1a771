"""The gate's verdicts, one proposal at a time."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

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
    assert (decision.code, decision.handler, decision.advisory) == ("ADMITTED", KEPT, False)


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
    assert (bool(decision), decision.code, decision.lines) == (False, "CONTRADICTION", lines)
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
        EU + "forbid total is above 5",
        EU + "forbid highest of payments is above 5",
        EU + "require each line in lines cost is below 5",
        EU + 'forbid labels includes "draft"',
        EU + "forbid area is above 5",
        EU + "forbid amount is above 1 divided by low",
        EU + "forbid amount is above 1 divided by 0",
        EU + "forbid due is above 2026-01-01 plus amount",
        EU + "forbid amount is above 0.5" + f" multiplied by {'9' * 59}" * 7,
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


def test_only_linked_lines_must_be_within_the_encoding():
    others = (
        "remember a number called total from sum payments\nrequire total is below 9\n"
        "each lines require cost is below 10\ncite quote from paper"
    )
    assert gate(KEPT, Contract(f"{SMALL}\n{others}", domain_packs=[PACK]))
    linked = f"{SMALL}\n{others}\nrequire amount is below fee\nrequire fee is below total"
    decision = gate(KEPT, Contract(linked, domain_packs=[PACK]))
    assert (decision.code, decision.lines) == ("UNDECIDABLE", [4])
    assert "'sum'" in decision.message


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
        ("require x is 1\nwhen x is 1\n  forbid y is 2\nrequire y is 2", [1, 2, 4]),
        (f"{WIDE}\nrequire amount is large", [1, 15]),
    ],
)
def test_a_contract_that_nothing_satisfies_is_found(contract, lines):
    assert find_conflict(bind(Contract(contract), (), date(2026, 6, 1))) == lines
