import json

import pytest

SHOP = """
from decimal import Decimal
from pydantic import BaseModel
class Refund(BaseModel):
    amount: Decimal
def pay(task): return {"amount": ["lots", 7000, 20][task.cycle - 1], "paid": 9999}
"""
RUN = ("c.limn", "--agent", "shop:pay", "--output", "shop:Refund")
HIDDEN = ("--given-hidden", "paid=paid.json")


@pytest.fixture
def shop(cli):
    cli.contract("require amount is not above paid")
    cli.file("shop.py", SHOP)
    cli.file("paid.json", "4321.75")
    return cli


@pytest.mark.parametrize("strict", [(), ("--strict",)])
@pytest.mark.parametrize("flag", ["--given", "--given-hidden"])
def test_a_run_with_a_type_and_a_given_value_is_resumed_and_replayed(shop, flag, strict):
    given = (flag, "paid=paid.json")
    first = shop("run", *RUN, *given, *strict, "--max-cycles=2", "--save", "r.json")
    assert first.status == 1
    assert "fail      the answer is a valid Refund" in first.err
    said = first.out + first.err + (shop.folder / "r.json").read_text()
    assert ("4321.75" in said) == (flag == "--given")
    again = given if flag == "--given-hidden" else ()
    if again:
        shop("resume", "r.json", *RUN).refused("--given-hidden")
        shop("replay", "r.json", "c.limn").refused("--given-hidden")
    assert shop("resume", "r.json", *RUN, *again, *strict, "--more-cycles=1").status == 0
    assert shop("replay", "r.json", "c.limn", *again, *strict).status == 0
    shop.file("paid.json", "8000")
    assert shop("replay", "r.json", "c.limn", *given).status == 1


def test_the_settings_name_both(shop):
    shop.file(
        "invariant.toml",
        'contract = "c.limn"\noutput = "shop:Refund"\nagent.function = "shop:pay"\n'
        'given_hidden.paid = "paid.json"',
    )
    assert shop("run", "--json").json["total_cycles"] == 3
    shop("run", "--given", "paid=paid.json").refused("the settings hide")
    shop("run", "--save", "paid.json").refused("this command reads it")
    for amount, status in (5, 0), (5000, 1), ("lots", 1):
        values = json.dumps({"amount": amount, "paid": 9999}).encode()
        done = shop("check", "--values", "-", input=values)
        assert (done.status, "4321" in done.out) == (status, False)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_text_file_is_text(cli, encoding):
    cli.file("banned.txt", "Müller\r\n".encode(encoding))
    args = (cli.contract("forbid name is banned"), "--given", "banned=banned.txt", "--values", "-")
    assert cli("check", *args, input='{"name": "Müller"}'.encode()).status == 1
    assert cli("check", *args, input=b'{"name": "Meier"}').status == 0


@pytest.mark.parametrize(
    ("args", "why"),
    [
        (("--given", "paid"), "NAME=FILE"),
        (("--given", "paid=absent.json"), "cannot read absent.json"),
        (("--given", "payd=paid.json"), "No claim reads"),
        (("--given", "Paid=paid.json", *HIDDEN), "twice"),
        (("--given-hidden", "paid=shop.py"), "is not JSON.\n"),
        ((*HIDDEN, "--output", "shop:Refunds"), "--output: shop has no"),
    ],
)
def test_bad_input(shop, args, why):
    shop("run", *RUN, *args).refused(why)


def test_a_batch_keeps_no_pass_that_rested_on_other_values(shop):
    shop.file("jobs.jsonl", '{"id": 1, "goal": "Pay."}\n')
    batch = ("batch", "jobs.jsonl", *RUN, "--max-cycles=3")
    shown = (*batch, "--given", "paid=paid.json", "--out", "shown.jsonl")
    hidden = (*batch, *HIDDEN, "--out", "hidden.jsonl")
    assert [shop(*args).status for args in (shown, hidden, shown, hidden)] == [0] * 4
    assert not (shop.folder / "hidden.jsonl.old").exists()
    shop.file("paid.json", "1")
    shop(*shown).refused("was made under another")
    assert shop(*hidden).status == 1
