import json

import pytest

LINES = ("require amount is below 100", "require tier is gold")
PACK = {
    "name": "quotes",
    "vocabulary": [],
    "verbs": [
        {
            "word": "cite",
            "execution": {"type": "substring_check", "check_slot": "text", "against_slot": "doc"},
            "slots": [
                {"name": "text", "connective": None, "required": True, "value_type": "value"},
                {"name": "doc", "connective": "from", "required": True, "value_type": "name"},
            ],
        }
    ],
}


def test_claims_inputs_text_words_and_idle_rules_are_listed(cli):
    old = 'until "2001-01-01" require amount is below 5'
    done = cli("check", cli.contract(*LINES, "expect amount is above 1", old))
    assert (done.status, done.err) == (0, "")
    assert "1 require amount is below 100 amount 2 require tier is gold tier" in done.words
    assert "amount number tier text" in done.words
    assert "use --input) line 2: gold Notes line 3:" in done.words
    assert f"Not in force line 4: {old}" in done.words


def test_json_describes_the_contract(cli):
    report = cli("check", cli.contract(*LINES), "--json").json
    assert (report["passed"], report["conflict"]) == (None, [])
    assert [claim["name"] for claim in report["claims"]] == list(LINES)
    assert report["inputs"] == {"amount": "number", "tier": "text"}
    assert report["text_words"] == [{"word": "gold", "line": 2}]


@pytest.mark.parametrize(
    ("values", "verdicts"),
    [
        ({"Amount": "80", "tier": "gold"}, [True, True]),
        ({"amount": 120, "tier": "gold"}, [False, True]),
        ({"amount": 80}, [True, False]),
        ({"amount": "$60", "tier": None}, [False, False]),
    ],
)
def test_values_are_judged(cli, values, verdicts):
    done = cli("check", cli.contract(*LINES), "--values", "-", "--json", input=_bytes(values))
    assert [claim["passed"] for claim in done.json["claims"]] == verdicts
    assert (done.status, done.json["passed"]) == (0 if all(verdicts) else 1, all(verdicts))


def test_a_contract_that_nothing_satisfies_is_named_by_its_lines(cli):
    contract = cli.contract(*LINES, "require amount is above 200")
    done = cli("check", contract)
    assert done.status == 1
    assert done.words.endswith(f"together. line 1: {LINES[0]} line 3: require amount is above 200")
    done = cli("check", contract, "--json")
    assert done.status == 1
    assert done.json["passed"] is False
    assert done.json["conflict"] == [1, 3]


def test_failures_are_explained(cli):
    values = cli.file("v.json", '{"amount": 120, "tier": "gold"}')
    done = cli("check", cli.contract(*LINES), "--values", values)
    assert "below 100 fail 2 require tier is gold pass" in done.words
    assert "120" in done.words.partition("Failures line 1:")[2]
    assert done.words.endswith("1 of 2 claims passed.")


@pytest.mark.parametrize("declared", ["gold", "gold=text"])
def test_a_declared_input_is_a_name(cli, declared):
    report = cli("check", cli.contract(*LINES), "--input", declared, "--strict", "--json").json
    assert report["text_words"] == []
    assert report["claims"][1]["inputs"] == ["gold", "tier"]


def test_a_bare_input_takes_its_kind_from_the_contract(cli):
    contract = cli.contract("require allowed includes region", "require age of user is above 1")
    args = ("--input", "allowed", "--input", "user", "--input", "region=text", "--json")
    kinds = cli("check", contract, *args).json["inputs"]
    assert (kinds["allowed"][:4], kinds["user"]) == ("list", "record(age: number)")


def test_a_pack_adds_a_verb(cli):
    contract = cli.contract('cite "tea" from menu')
    args = ("--pack", cli.file("pack.json", _bytes(PACK)), "--values", "-")
    assert cli("check", contract, *args, input=_bytes({"menu": "tea, cake"})).status == 0
    assert cli("check", contract, *args, input=_bytes({"menu": "coffee"})).status == 1


@pytest.mark.parametrize(
    ("args", "causes"),
    [
        (("absent.limn",), ["absent.limn"]),
        (("bad.limn",), ["bad.limn: line 2", "is not below"]),
        (("c.limn", "--strict"), ["c.limn: line 2", "gold"]),
        (("c.limn", "--input", "amount=money"), ["'money' is not a kind"]),
        (("c.limn", "--input", "tier", "--input", "Tier"), ["declared twice"]),
        (("c.limn", "--pack", "absent.json"), ["absent.json"]),
        (("c.limn", "--values", "absent.json"), ["cannot read absent.json"]),
        ((), ["CONTRACT"]),
    ],
)
def test_bad_input_exits_with_2(cli, args, causes):
    cli.contract(*LINES)
    cli.file("bad.limn", "require x is above 1\nrequire y >= 2\n")
    cli("check", *args).refused(*causes)


def _bytes(data):
    return json.dumps(data).encode()
